"""An atlas's findings as a table of ops by dtypes, which its report, widget and page all show."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

from ..core.record import Record
from ..knowledge import lookup, shipped
from ..knowledge.findings import DTYPES, dtypes_of, rank
from ..views import listing, wording

STATES = {
    "differs": ("differs silently", "differ silently"),
    "loud": ("differs with an error", "differ with an error"),
    "same": ("agrees", "agree"),
    "absent": ("absent", "absent"),
    "skipped": ("skipped", "skipped"),
}
"""What became of an op, in the order in which to show them, with words for one op and for many."""


class Summary(TypedDict):
    """What became of one op. docs/reference/atlas.md describes the fields."""

    status: Literal["compared", "absent", "skipped"]
    reason: str
    aliases: list[str]
    samples: int
    left_out: dict[str, int]
    cases: dict[str, dict[str, int]]
    apis: NotRequired[dict[str, dict[str, int]]]


@dataclass
class Row:
    """One op, with its findings in the order of `rank`."""

    op: str
    summary: Summary
    findings: list[Record]

    @property
    def is_compared(self) -> bool:
        return self.summary["status"] == "compared"

    @functools.cached_property
    def state(self) -> str:
        """One of `STATES`."""
        if not self.is_compared:
            return self.summary["status"]
        return listing.worst(self.findings) if self.findings else "same"

    @property
    def title(self) -> str:
        return self.op if self.is_compared else f"{self.op} ({self.state})"

    def findings_in(self, dtype: str | None) -> list[Record]:
        return [each for each in self.findings if dtype is None or dtype in dtypes_of(each)]

    def cell(self, dtype: str) -> str:
        """The kind of verdict in one dtype; empty where nothing was run."""
        if not self.is_compared:
            return ""
        if found := self.findings_in(dtype):
            return listing.worst(found)
        counts = self.summary["cases"].get(dtype, {})
        if counts.get("same") and not counts.get("unconfirmed"):
            return "same"
        return "inconclusive" if counts else ""

    @functools.cached_property
    def search_text(self) -> str:
        """What a search looks through."""
        titles = (each.labels["finding"] for each in self.findings)
        names = [self.op, *self.summary["aliases"], *self.summary.get("apis", ())]
        return " ".join(dict.fromkeys([*names, *titles, self.state])).lower()

    def sentence(self, dtype: str | None = None) -> str:
        """What became of the op, in one dtype or in all."""
        if self.state == "skipped":
            return f"{self.op} was skipped: {self.summary['reason']}"
        if self.state == "absent":
            return f"{self.op} is absent from {self.findings[0].observations[-1].target}"
        counts: Counter[str] = Counter()
        for each, tally in self.summary["cases"].items():
            if dtype in (None, each):
                counts.update(tally)
        unconfirmed = counts.pop("unconfirmed", 0)
        if found := self.findings_in(dtype):
            amount = wording.count(len(found), "finding")
        else:
            amount = "no difference that repeats" if unconfirmed else "no difference"
        name = f"{self.op} in {dtype}" if dtype else self.op
        words = f"{name}: {amount} in {wording.count(counts.total(), 'case')}"
        if counts["inconclusive"]:
            words += f", {counts['inconclusive']:,} of them inconclusive"
        return words


def _place(row: Row) -> tuple[object, ...]:
    worst = rank(row.findings[0]) if row.state == "differs" else ()
    return list(STATES).index(row.state), worst, row.op.startswith("_"), row.op.lower()


class Table:
    """The ops of an atlas, the worst first, and the dtypes in which any was compared."""

    def __init__(self, findings: Sequence[Record], about: dict[str, Any]) -> None:
        self.about = about
        by_op = {op: Row(op, summary, []) for op, summary in about["ops"].items()}
        for finding in sorted(findings, key=rank):
            by_op[finding.labels["op"]].findings.append(finding)
        self.rows = sorted(by_op.values(), key=_place)
        self.findings = sorted((f for row in self.rows for f in row.findings), key=listing.rank)
        self.dtypes = [
            dtype
            for dtype in DTYPES
            if any(row.cell(dtype) not in ("", "inconclusive") for row in self.rows)
        ]

    @property
    def kind(self) -> str:
        """The kind of verdict whose colour its heading has."""
        if self.findings:
            return "differs"
        return "same" if all(row.state == "same" for row in self.rows) else "inconclusive"

    @property
    def title(self) -> str:
        if len(self.rows) == 1:
            return self.rows[0].sentence()
        counts = Counter(row.state for row in self.rows)
        parts = (
            f"{counts[state]:,} {one if counts[state] == 1 else many}"
            for state, (one, many) in STATES.items()
            if counts[state]
        )
        return f"{len(self.rows):,} ops: {', '.join(parts)}"

    @property
    def subtitle(self) -> str:
        tallies = (tally for row in self.rows for tally in row.summary["cases"].values())
        cases = sum(n for tally in tallies for kind, n in tally.items() if kind != "unconfirmed")
        silent = sum(each.silent for each in self.findings)
        found = wording.count(len(self.findings), "finding")
        return f"{found} ({silent:,} silent) from {wording.count(cases, 'case')}"

    @property
    def versions(self) -> str:
        return " against ".join(f"{name} {v}" for name, v in self.about["versions"].items())

    def search(self, query: str) -> list[Row]:
        """The rows that have every word. An API may be in any spelling, and its op comes first."""
        ops = [shipped.op_of(lookup.find(word) or "") for word in query.split()]
        words = [re.sub(r"^torch\.|\(.*", "", word) for word in query.lower().split()]

        def fits(row: Row) -> bool:
            return all(word in row.search_text or op == row.op for word, op in zip(words, ops))

        return sorted(filter(fits, self.rows), key=lambda row: row.op not in ops)
