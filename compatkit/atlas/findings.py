"""An atlas's findings, and those that ship with compatkit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..core import storage
from ..core.errors import UsageError
from ..core.record import Record
from ..results import Results
from . import lookup, shipped, view, webpage
from .card import Card, concerning
from .plan import listed

if TYPE_CHECKING:
    from .widget import AtlasView

_MAX_NAMESAKES = 12
_NO_CASES: dict[str, Any] = {"aliases": [], "samples": 0, "left_out": {}, "cases": {}}


class _Tabled(Results):
    """Results that display as ops by dtypes. `about["ops"]` has each op's summary."""

    table: view.Table

    def __str__(self) -> str:
        return view.as_text(self.table)

    def _repr_html_(self) -> str:
        return view.as_html(self.table)

    def to_html(self, path: storage.PathLike) -> None:
        """Writes the findings as one page that needs nothing else."""
        with storage.replacing(path) as partial:
            partial.write_text(page(self), encoding="utf-8")

    def browse(self) -> AtlasView:
        """The searchable widget, which is also how several ops display in a notebook."""
        from .widget import AtlasView

        def card(query: str) -> str:
            is_shipped = "scopes" in self.about and lookup.find(query)
            return known(query).card.html() if is_shipped else ""

        return AtlasView(self.table, card)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return self.browse()._repr_mimebundle_() if len(self.table.rows) > 1 else {}


class Findings(_Tabled):
    """One confirmed example for each way in which an op differs, silent ones first.

    Beyond a case's labels each has `finding` (its kind), `dtypes` (where it shows) and `cases`.
    The shipped ones also have a `cause` and, if a fix is known, its code as `paddle`.
    """

    def __init__(self, records: Iterable[Record], about: dict[str, Any]) -> None:
        self.table = view.Table(list(records), about)
        super().__init__(self.table.findings, about)

    @property
    def card(self) -> Card:
        if "card" not in self.about:
            raise UsageError("only what ck.known gives for one API has a card and a state")
        api = self.about["card"]
        return Card(api, self.about["names"].get(api), self, self.about)

    @property
    def state(self) -> str:
        """One of `card.STATES`."""
        return self.card.state

    def __str__(self) -> str:
        return str(self.card) if "card" in self.about else super().__str__()

    def _repr_html_(self) -> str:
        return self.card.html() if "card" in self.about else super()._repr_html_()


class Atlas(_Tabled):
    """Every case of a run, read from its file as it is needed, and the `findings` among them."""

    def __init__(self, cases: Iterable[Record], findings: Findings) -> None:
        super().__init__(cases, findings.about)
        self.findings, self.table = findings, findings.table

    def save(self, path: storage.PathLike) -> None:
        """Writes every case and the findings, so that `load` gives the atlas back."""
        batch = {"ops": {}, "findings": [each.to_dict() for each in self.findings]}
        storage.write(path, self, self.about, batch)


def _card(api: str, whole: bool = False) -> Card:
    name, about = shipped.names().get(api), shipped.about()
    op = api if api in about["ops"] else name and name.get("op")
    found = concerning(api, shipped.findings_of(op), whole) if op else []
    own = {"ops": {op: about["ops"][op]} if op else {}, "names": {api: name} if name else {}}
    kept = {key: value for key, value in about.items() if key not in ("modules", "scopes")}
    return Card(api, name, found, {**kept, **own, "card": api})


def _answer(given: Any) -> Findings:
    api = lookup.require(given)
    card = _card(api, whole=isinstance(given, str) and "." not in given)
    others = {each: _card(each).state for each in lookup.namesakes(api)[:_MAX_NAMESAKES]}
    return Findings(card.findings, {**card.about, "see_also": others, "count": len(card.findings)})


def known(op: Any = None) -> Findings:
    """What the whole atlas found with the pinned versions. Nothing runs.

    One API, by name or as the object itself, displays as a card, and has a `.state`. Several, or
    all, display as a table. `ck.compare(finding.code)` tries a finding on the installed versions.
    """
    about = shipped.about()
    if op is None:
        return Findings((f for each in about["ops"] for f in shipped.findings_of(each)), about)
    if isinstance(op, str) and (lookup.find(op) or "(" in op):
        return _answer(op)
    if len(given := listed(op, "the list of ops")) == 1:
        return _answer(given[0])
    ops: dict[str, Any] = {}
    for card in (_card(lookup.require(each)) for each in given):
        unmeasured = {"status": "skipped", "reason": card.headline.partition(": ")[2]}
        ops |= card.about["ops"] or {card.api: {**_NO_CASES, **unmeasured}}
    found = (finding for each in ops for finding in shipped.findings_of(each))
    kept = {key: value for key, value in about.items() if key not in ("names", "modules", "scopes")}
    return Findings(found, {**kept, "ops": ops})


def page(results: Results | None = None) -> str:
    """One self-contained HTML page: of an atlas, of saved findings, or of the shipped ones."""
    results = known() if results is None else results
    if isinstance(results, _Tabled):
        unmeasured = (
            api for api, name in results.about.get("names", {}).items() if "op" not in name
        )
        return webpage.page(results.table, [_card(api).headline for api in unmeasured])
    if "ops" not in getattr(results, "about", ()) or any(
        "finding" not in r.labels for r in results
    ):
        raise UsageError("a page is made from ck.atlas(), ck.known(), or saved .findings")
    return webpage.page(view.Table(results, results.about))
