"""An atlas's findings, and those that ship with compatkit."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core import storage
from ..core.errors import UsageError
from ..core.record import Record
from ..results import Results
from . import view, webpage
from .plan import Names, find_ops

if TYPE_CHECKING:
    from .widget import AtlasView

SHIPPED = Path(__file__).with_name("findings.jsonl.xz")


class _Tabled(Results):
    """Results that display as ops by dtypes. `about["ops"]` has each op's summary."""

    table: view.Table

    def __str__(self) -> str:
        return view.as_text(self.table)

    def _repr_html_(self) -> str:
        return view.as_html(self.table)

    def browse(self) -> AtlasView:
        """The searchable widget, which is also how several ops display in a notebook."""
        from .widget import AtlasView

        return AtlasView(self.table)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return self.browse()._repr_mimebundle_() if len(self.table.rows) > 1 else {}


class Findings(_Tabled):
    """One confirmed example for each way in which an op differs, silent ones first.

    Beyond a case's labels each has `finding` (its kind), `dtypes` (where it shows) and `cases`.
    """

    def __init__(self, records: Iterable[Record], about: dict[str, Any]) -> None:
        self.table = view.Table(list(records), about)
        super().__init__(self.table.findings, about)


class Atlas(_Tabled):
    """Every case of a run, read from its file as it is needed, and the `findings` among them."""

    def __init__(self, cases: Iterable[Record], findings: Findings) -> None:
        super().__init__(cases, findings.about)
        self.findings, self.table = findings, findings.table

    def save(self, path: storage.PathLike) -> None:
        """Writes every case and the findings, so that `load` gives the atlas back."""
        batch = {"ops": {}, "findings": [each.to_dict() for each in self.findings]}
        storage.write(path, self, self.about, batch)


@functools.cache
def _shipped() -> tuple[list[Record], dict[str, Any]]:
    return list(storage.read(SHIPPED)), storage.read_header(SHIPPED)


def known(op: Names = None) -> Findings:
    """What the whole atlas found with the pinned versions, for one op, several or all.

    Nothing runs. For an op without findings, the result's text says whether it agreed or was
    skipped. `ck.compare(finding.code)` tries one on the versions that are installed.
    """
    records, about = _shipped()
    ops = {name: about["ops"][name] for name in find_ops(op, about["ops"])}
    return Findings((each for each in records if each.labels["op"] in ops), {**about, "ops": ops})


def page(results: Results | None = None) -> str:
    """One self-contained HTML page: of an atlas, of saved findings, or of the shipped ones."""
    results = known() if results is None else results
    if isinstance(results, _Tabled):
        return webpage.page(results.table)
    if "ops" not in getattr(results, "about", ()) or any(
        "finding" not in r.labels for r in results
    ):
        raise UsageError("a page is made from ck.atlas(), ck.known(), or saved .findings")
    return webpage.page(view.Table(results, results.about))
