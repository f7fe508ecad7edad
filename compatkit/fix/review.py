"""Says which of a port's lines are wrong, which did not run, and why each has changed."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..core.record import Record
from ..views import blocks as b
from ..views import wording
from ..views.headline import headline
from .classes import Chosen
from .rewritten import Rewritten
from .sites import Site
from .trials import REAL, Choice

_KINDS = {
    "intended": "looks intended",
    "fault": "looks like a fault",
    "missing": "not in Paddle",
    "runtime": "only for torch's runtime",
}
_UNKNOWN = "did not run, and is not ported, as nothing shows that its objects are torch's"
_COLOURS = {"+": "same", "-": "inconclusive", " ": ""}
"""The kind of verdict whose colour each sign of a diff has."""


class Line(NamedTuple):
    """A line of the original, and what is to be said of it."""

    file: str
    """Empty for the snippet."""
    line: int
    source: str
    why: str

    def __str__(self) -> str:
        return f"{self.place}: {self.why}"

    @property
    def place(self) -> str:
        name = os.path.basename(self.file) if os.path.isabs(self.file) else self.file
        return ", ".join(filter(None, [name, f"line {self.line}" if self.line or not name else ""]))


def told(record: Record) -> str:
    """A sentence on why a run of a port does not match."""
    error = record.observations[1].error
    if error and not record.observations[0].error:
        target = str(record.case.targets[1])
        return (
            f"{'Paddle' if target == 'paddle' else target} raises {wording.error_sentence(error)}"
        )
    found = (each.text for each in record.differences if each.counts(record.case.strict))
    return next(found, headline(record))


class Review:
    """Lists lines of the original. `at` makes a Line of a file, a line's number and a sentence."""

    def __init__(
        self, chosen: Chosen, choices: Sequence[Choice], at: Callable[[str, int, str], Line]
    ) -> None:
        self._chosen, self._choices, self._at = chosen, choices, at

    def lines(self, whys: Mapping[Site, str]) -> list[Line]:
        return [self._at(site.file, site.line, why) for site, why in whys.items()]

    def wrong(self) -> list[Line]:
        """Those whose own call differs."""
        failed = ((c.site, c.tried.get(self._chosen[c.site], {})) for c in self._choices)
        return self.lines({s: f"{s.api}: {told(f[REAL])}" for s, f in failed if REAL in f})

    def lucky(self) -> list[Line]:
        """Those that match here, and compute something else."""
        sites = (c.site for c in self._choices if c.is_lucky(self._chosen[c.site]))
        why = "matches only by luck, and is wrong at another size"
        return self.lines({site: f"{site.api} {why}" for site in sites})

    def not_run(self, sites: Sequence[Site], blocked: Collection[Site]) -> list[Line]:
        """Those that never ran, and may work on torch's objects. The `blocked` are left out."""
        idle = {
            (s.file, s.line): f"{s.api} did not run" if s.owner else _UNKNOWN
            for s in sorted(sites, key=lambda s: (s.file, s.line, bool(s.owner)))
            if s.may_be_torchs and not (s.seen or s.kind in ("name", "setting") or s in blocked)
        }
        return [self._at(*place, why) for place, why in idle.items()]


def reasons(chosen: Chosen) -> list[tuple[str, str]]:
    """A sentence for each reason, with the APIs that it is about, and its link."""
    by_why: dict[tuple[str, str, str], list[str]] = {}
    for site, option in chosen.items():
        for remedy in option.remedies:
            by_why.setdefault((remedy.kind, remedy.why, remedy.link), []).append(site.api)
    return [
        (f"{wording.join(dict.fromkeys(apis))} ({_KINDS[kind]}): {why}", link)
        for (kind, why, link), apis in by_why.items()
    ]


def diff_lines(draft: Rewritten, file: str) -> Iterator[b.Line]:
    """The diff of one file, with the reasons beside each change."""
    for sign, text, remedies in draft.rows(file):
        notes = [b.Span(each.why, "prose", each.link) for each in remedies]
        yield b.Line(f"{sign} {text}", _COLOURS[sign], notes=notes)
