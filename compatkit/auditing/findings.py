"""Gathers an audit's records into findings, each with a small example and what to write instead."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from ..core import storage
from ..core.case import Case
from ..core.journal import Journal
from ..core.record import Record
from ..fix.port import Fix
from ..fix.porter import fix
from ..fix.statements import PortedStatement, port_statement, statement_at
from ..judge import audit as rules
from ..knowledge.renames import Renames
from ..views import listing
from ..views.headline import kind
from .examples import smallest
from .log import Site, Usage
from .places import Place
from .summary import AT, Advice, Listed, Row


@dataclass
class Finding:
    """The first record that was not `same` in some way, for an API on a line."""

    record: Record
    row: Row
    usage: Usage
    to_change: Place
    """Where its layer or optimiser is built, or else the place of the call."""
    port: Fix | None = None
    """A verified one, of the record."""


class Findings:
    """Keeps every record in a journal on disk, and one for each finding in memory."""

    def __init__(self, renames: Renames | None) -> None:
        self.journal = Journal(None, {})
        self.kinds: Counter[str] = Counter()
        self.notes: dict[Hashable, Listed] = {}
        self._renames = renames
        self._found: dict[Hashable, Finding] = {}
        self._unexplained: list[Finding] = []
        self._ports: dict[Hashable, Fix | None] = {}

    def add(
        self,
        record: Record,
        usage: Usage,
        built_at: Place | None = None,
        place: Place | None = None,
    ) -> None:
        """`built_at` is where the call's object was built, and `place` where to report it."""
        own_place, api = usage.site
        place = place or own_place
        record.case = record.case.replace(labels=_labels(place, api))
        self.journal.add([storage.line(record)], None)
        self.kinds[kind(record)] += 1
        if record.verdict == "same":
            for note in record.differences:
                if rules.is_worth_a_note(note.aspect):
                    self.notes[place, api, note.aspect] = Listed(place, api, usage.ran, note.text)
            return
        key = place, api, record.verdict, *record.aspects, bool(record.case.sides)
        if key in self._found:
            return
        via = usage.via or (own_place if place != own_place else None)
        row = Row(place, api, via, usage.ran, None, len(self.journal) - 1)
        finding = self._found[key] = Finding(record, row, usage, built_at or place)
        if record.verdict == "differs":
            self._unexplained.append(finding)

    def add_uncounted(self, record: Record, usage: Usage, built_at: Place | None = None) -> None:
        """Adds a record for a name or an attribute, which only counts as a call if it differs."""
        usage.checked += 1
        usage.ran = max(usage.ran, usage.settled)
        self.add(record, usage, built_at)

    def has(self, api: str, or_below: bool = False) -> bool:
        """Whether this API was found to differ, `or_below` one whose name starts with it."""
        apis = (each.row.api for each in self._found.values() if each.record.verdict == "differs")
        return any(each == api or (or_below and each.startswith(f"{api}.")) for each in apis)

    def has_at(self, site: Site) -> bool:
        """Whether a call at this site was found to differ silently."""
        return any(each.usage.site == site and each.record.silent for each in self._found.values())

    def in_order(self) -> list[Finding]:
        """By cause, the most harmful first: silent before loud, and then by how often it ran."""
        causes: dict[Hashable, list[Finding]] = {}
        for each in sorted(
            self._found.values(), key=lambda f: (listing.rank(f.record), f.row.place)
        ):
            causes.setdefault(each.row.cause(each.record), []).append(each)

        def harm(group: list[Finding]) -> tuple[int, bool, int]:
            record = group[0].record
            return (
                listing.rank(record),
                "value" not in record.aspects,
                -sum(f.usage.ran for f in group),
            )

        return [each for group in sorted(causes.values(), key=harm) for each in group]

    def explain(self) -> None:
        """Gives each new finding its small example, and a port of that. This runs more cases."""
        while self._unexplained:
            finding = self._unexplained.pop(0)
            finding.record = small = smallest(finding.record)
            if self._renames and not finding.usage.by_name:
                key = finding.row.api, small.code
                self._ports[key] = self._ports[key] if key in self._ports else fix(small)
                finding.port = self._ports[key]

    def advise(self, origins: Mapping[Place, tuple[list[str], int]], template: Case) -> None:
        """Ports each statement that must change, for all its findings at once."""
        by_place: dict[Place, list[Finding]] = {}
        for each in self._found.values():
            if each.record.verdict == "differs" and (each.port or each.usage.by_name):
                by_place.setdefault(each.to_change, []).append(each)
        for place, findings in by_place.items() if self._renames else ():
            lines, number = origins.get(place, ([place.source], 1))
            ports = {each.row.api: each.port for each in sorted(findings, key=_cost)}
            statement = statement_at("".join(lines), number)
            ported = port_statement(statement, ports, self._renames, template)  # type: ignore[arg-type]
            for each in findings:
                each.row = each.row._replace(advice=_advice(each, ported))


def _cost(finding: Finding) -> int:
    return len(finding.port.code) if finding.port else 0


def _advice(finding: Finding, ported: PortedStatement) -> Advice | None:
    """If the statement does not name the API, as in `op(x)`, the replay's port is given."""
    port, place = finding.port, finding.to_change
    if not (option := ported.options.get(finding.row.api)):
        return Advice(port.changed, port.explanation, port.code) if port and port.remedies else None
    why = " ".join(dict.fromkeys(f"{each.why} {each.link}".strip() for each in option.remedies))
    why += "" if port else " Nothing was compared."
    comment = "" if place == finding.row.place else f"{AT}{' '.join(str(place).splitlines())}\n"
    return Advice(ported.text, why, comment + ported.code)


def _labels(place: Place, api: str) -> dict[str, Any]:
    cell = {"cell": place.cell} if place.cell else {}
    return {"file": place.file, **cell, "line": place.line, "api": api}
