"""Gathers an audit's records into findings, each with a small example and what to write instead."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from ..core import storage
from ..core.journal import Journal
from ..core.record import Record
from ..fix.porter import fix
from ..judge import audit as rules
from ..knowledge.renames import Renames
from ..views import listing
from ..views.headline import kind
from .examples import smallest
from .log import LOADING, Site, Usage
from .places import Place
from .summary import Advice, Listed, Row


@dataclass
class Finding:
    """The first record that was not `same` in some way, for an API on a line."""

    record: Record
    row: Row
    usage: Usage
    renamed: Record | None = None
    """The same call under Paddle's names."""


class Findings:
    """Keeps every record in a journal on disk, and one for each finding in memory."""

    def __init__(self, renames: Renames | None) -> None:
        self.journal = Journal(None, {})
        self.kinds: Counter[str] = Counter()
        self.notes: dict[Hashable, Listed] = {}
        self._renames = renames
        self._found: dict[Hashable, Finding] = {}
        self._unexplained: list[Finding] = []
        self._advice: dict[Hashable, Advice | None] = {}

    def add(self, record: Record, usage: Usage, place: Place | None = None) -> Finding | None:
        """Returns the finding, if it is a new one. `place` is where to report it, if elsewhere."""
        own_place, api = usage.site
        place = place or own_place
        record.case = record.case.replace(labels=_labels(place, api))
        self.journal.add([storage.line(record)], None)
        self.kinds[kind(record)] += 1
        if record.verdict == "same":
            for note in record.differences:
                if rules.is_worth_a_note(note.aspect):
                    self.notes[place, api, note.aspect] = Listed(place, api, usage.ran, note.text)
            return None
        key = place, api, record.verdict, *record.aspects, bool(record.case.sides)
        if key in self._found:
            return None
        via = usage.via or (own_place if place != own_place else None)
        row = Row(place, api, via, usage.ran, None, len(self.journal) - 1)
        finding = self._found[key] = Finding(record, row, usage)
        if record.verdict == "differs":
            self._unexplained.append(finding)
        return finding

    def add_uncounted(self, record: Record, usage: Usage) -> None:
        """Adds a record for a name or an attribute, which only counts as a call if it differs."""
        usage.checked += 1
        usage.ran = max(usage.ran, usage.settled)
        self.add(record, usage)

    def has(self, api: str, or_below: bool = False) -> bool:
        """Whether this API was found to differ, `or_below` one whose name starts with it."""
        apis = (each.row.api for each in self._found.values() if each.record.verdict == "differs")
        return any(each == api or (or_below and each.startswith(f"{api}.")) for each in apis)

    def has_at(self, site: Site) -> bool:
        """Whether a call at this site was found to differ silently."""
        return any(each.usage.site == site and each.record.silent for each in self._found.values())

    def in_order(self) -> list[Finding]:
        """Silent differences first, and then by place."""
        found = self._found.values()
        return sorted(found, key=lambda each: (listing.rank(each.record), each.row.place))

    def explain(self) -> None:
        """Gives each new finding its small example and its advice. This runs more cases."""
        while self._unexplained:
            finding = self._unexplained.pop(0)
            small = smallest(finding.record)
            finding.row = finding.row._replace(advice=self._advise(small, finding))
            finding.record = small

    def _advise(self, small: Record, finding: Finding) -> Advice | None:
        renamed, site = finding.renamed, finding.usage.site
        if renamed and renamed.verdict == "same":
            lines = _changed_lines(small.code, renamed.case.sides["paddle"])
            return Advice(lines, "Paddle spells it otherwise. The values agree.", "")
        key = site, finding.record.code
        if not (small.case.sides and key in self._advice):
            self._advice[key] = None
            if self._renames and (port := fix(small)):
                self._advice[key] = Advice(port.changed, port.explanation, port.code)
        if not self._advice[key] and self._renames and finding.usage.by_name:
            name = self._renames.other_name(site.api)
            return Advice(name, "Paddle's name for it. Nothing was compared.", "") if name else None
        return self._advice[key]


def _labels(place: Place, api: str) -> dict[str, Any]:
    cell = {"cell": place.cell} if place.cell else {}
    return {"file": place.file, **cell, "line": place.line, "api": api}


def _changed_lines(before: str, after: str) -> str:
    """The lines of a port that say more than `paddle` for `torch`."""

    def plain(line: str) -> str:
        return line.replace("torch.", "paddle.").replace("'", '"')

    old = {LOADING, *map(plain, before.split("\n"))}
    return "\n".join(line.strip() for line in after.split("\n") if plain(line) not in old)
