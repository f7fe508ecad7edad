"""What an audit has to say beside its records. It is plain data, and is saved with them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from ..core.record import Record
from .places import Place

AT = "# At "
"""Opens the comment with which an advice's code names its place."""


class Advice(NamedTuple):
    """The user's statement, ported in the way that was seen to match on the real call."""

    lines: str
    why: str
    code: str
    """With the helpers that `lines` need, if any."""

    @property
    def where(self) -> str:
        """The statement's place, if it is not the finding's: that of a layer's constructor."""
        first = self.code.partition("\n")[0]
        return first.removeprefix(AT) if first.startswith(AT) else ""


class Row(NamedTuple):
    """Says where a record that is not `same` came from, and what to write instead."""

    place: Place
    api: str
    via: Place | None
    ran: int
    advice: Advice | None
    at: int
    """The position of the real call's record, of which the finding may be a smaller copy."""

    def cause(self, record: Record) -> Hashable:
        """What the findings share that are told together. `record` is this row's."""
        return self.advice.why if self.advice else (self.api, record.verdict, *record.aspects)


class Listed(NamedTuple):
    """An API on a line that is no finding, with how many calls the words are about."""

    place: Place
    api: str
    times: int
    words: str


class Summary(NamedTuple):
    """An audit's counts of calls, its findings' rows, and its lists of all other calls."""

    calls: int
    checked: int
    kinds: dict[str, int]
    """How many records have each of `views.blocks.KINDS`."""
    rows: list[Row]
    unchecked: list[Listed]
    passed_over: list[Listed]
    """Skipped too, but with no value left unchecked."""
    notes: list[Listed]
    """Calls that agree, but for a view against a copy, or a layer's default weights."""
    not_run: list[Listed]
    remarks: list[str]
    stops: list[str]
    """Why the program or its check did not get to the end."""

    @property
    def skipped(self) -> int:
        return sum(each.times for each in (*self.unchecked, *self.passed_over))

    @property
    def repeats(self) -> int:
        return self.calls - self.checked - self.skipped

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Summary:
        """Reads what a results file has stored."""
        rows = [
            Row(Place(*place), api, via and Place(*via), ran, advice and Advice(*advice), at)
            for place, api, via, ran, advice, at in data["rows"]
        ]
        lists: dict[str, Any] = {
            name: [Listed(Place(*place), *rest) for place, *rest in data[name]]
            for name in ("unchecked", "passed_over", "notes", "not_run")
        }
        fields: dict[str, Any] = {**data, "rows": rows, **lists}
        return cls(**{name: fields[name] for name in cls._fields})
