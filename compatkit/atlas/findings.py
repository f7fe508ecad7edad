"""The results of an atlas, and `known`, which gives the findings that ship with compatkit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, overload

from ..core import storage
from ..core.errors import UsageError
from ..core.record import Record
from ..knowledge import lookup, shipped
from ..knowledge.findings import concerning
from ..results import Results
from ..views.blocks import Block
from . import report
from .card import Card
from .plan import listed
from .table import Summary, Table
from .ways import ways_to_call

if TYPE_CHECKING:
    from .widget import AtlasView

_MAX_NAMESAKES = 12


class _Tabled(Results):
    """Results that display as ops by dtypes. `about["ops"]` has each op's summary."""

    table: Table

    def blocks(self) -> Iterable[Block]:
        return report.table_blocks(self.table)

    @overload
    def to_html(self, path: None = None) -> str: ...
    @overload
    def to_html(self, path: storage.PathLike) -> None: ...
    def to_html(self, path: storage.PathLike | None = None) -> str | None:
        """Writes the findings as one page that needs nothing else. With no path, returns it."""
        names = self.about.get("names", {})
        unmeasured = [_card(api).headline for api, name in names.items() if "op" not in name]
        page = report.page(self.table, unmeasured)
        if path is None:
            return page
        with storage.replacing(path) as partial:
            partial.write_text(page, encoding="utf-8")
        return None

    def browse(self) -> AtlasView:
        """The searchable widget, which is also how several ops display in a notebook."""
        from .widget import AtlasView

        def card(query: str) -> Card | None:
            is_shipped = "scopes" in self.about
            return known(query).card if is_shipped and lookup.find(query) else None

        return AtlasView(self.table, card)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return self.browse()._repr_mimebundle_() if len(self.table.rows) > 1 else {}


class Findings(_Tabled):
    """One confirmed example for each way in which an op differs, silent ones first.

    Beyond a case's labels each has `finding` (its title), `dtypes` (where it shows) and `cases`.
    The shipped ones also have a `cause` and, if a fix is known, its code as `paddle`.
    """

    def __init__(self, records: Iterable[Record], about: dict[str, Any]) -> None:
        self.table = Table(list(records), about)
        super().__init__(self.table.findings, about)

    @property
    def card(self) -> Card:
        """The answer for the one API that `known` was asked about."""
        if "card" not in self.about:
            raise UsageError("only what ck.known gives for one API has a card and a state")
        api = self.about["card"]
        return Card(api, self.about["names"].get(api), self, self.about)

    @property
    def state(self) -> str:
        """One of `card.STATES`."""
        return self.card.state

    def blocks(self) -> Iterable[Block]:
        return self.card.blocks() if "card" in self.about else super().blocks()

    def _cases_to_test(self) -> Iterable[Record]:
        """A card's findings come after a case for each way to call its API, which is run now."""
        ops = self.about["ops"] if "card" in self.about else ()
        return [*(each for op in ops for each in ways_to_call(op, self.about["card"])), *self]


class Atlas(_Tabled):
    """Every case of a run, read from its file as it is needed, and the `findings` among them."""

    def __init__(self, cases: Iterable[Record], findings: Findings) -> None:
        super().__init__(cases, findings.about)
        self.findings, self.table = findings, findings.table

    def save(self, path: storage.PathLike) -> None:
        """Writes every case and the findings, so that `load` gives the atlas back."""
        batch = {"ops": {}, "findings": [each.to_dict() for each in self.findings]}
        storage.write(path, self, self.about, batch)


def _settings() -> dict[str, Any]:
    """What the shipped atlas was run with, without its lists of ops and names."""
    lists = ("ops", "names", "modules", "scopes")
    return {key: value for key, value in shipped.about().items() if key not in lists}


def _card(api: str, every_spelling: bool = False) -> Card:
    name, ops = shipped.names().get(api), shipped.about()["ops"]
    op = api if api in ops else shipped.op_of(api)
    found = concerning(api, shipped.findings_of(op), every_spelling)
    own = {"ops": {op: ops[op]} if op else {}, "names": {api: name} if name else {}, "card": api}
    return Card(api, name, found, _settings() | own)


def _of_one(given: Any) -> Findings:
    """The findings of one API. A bare name, such as "transpose", stands for all its spellings."""
    api = lookup.require(given)
    card = _card(api, every_spelling=isinstance(given, str) and "." not in given)
    others = {each: _card(each).state for each in lookup.namesakes(api)[:_MAX_NAMESAKES]}
    return Findings(card.findings, {**card.about, "see_also": others, "count": len(card.findings)})


def _of_several(given: Iterable[Any]) -> Findings:
    """The findings of the ops of some APIs. One that was not measured is a skipped op."""
    ops: dict[str, Summary] = {}
    for card in (_card(lookup.require(each)) for each in given):
        skipped = Summary(
            status="skipped", reason=card.answer, aliases=[], samples=0, left_out={}, cases={}
        )
        ops |= card.about["ops"] or {card.api: skipped}
    found = (finding for op in ops for finding in shipped.findings_of(op))
    return Findings(found, _settings() | {"ops": ops})


def known(op: Any = None) -> Findings:
    """What the whole atlas found with the pinned versions. Nothing runs.

    One API, by name or as the object itself, displays as a card, and has a `.state`. Several, or
    all, display as a table. `ck.compare(finding.code)` tries a finding on the installed versions.
    """
    if op is None:
        about = shipped.about()
        return Findings((f for each in about["ops"] for f in shipped.findings_of(each)), about)
    if isinstance(op, str) and (lookup.find(op) or "(" in op):
        return _of_one(op)
    given = listed(op, "the list of ops")
    return _of_one(given[0]) if len(given) == 1 else _of_several(given)
