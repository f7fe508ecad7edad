"""The atlas as a table of ops by dtypes: what the text, the widget and the page all show."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NotRequired, TypedDict

from ..core.record import Record
from ..views import html, listing, wording
from ..views import table as tables
from ..views.picture import picture
from . import lookup, shipped
from .samples import FORMS

DTYPES = {
    "float32": "f32", "float64": "f64", "float16": "f16", "bfloat16": "bf16",
    "int64": "i64", "int32": "i32", "int16": "i16", "int8": "i8", "uint8": "u8", "bool": "bool",
    "complex64": "c64", "complex128": "c128", "complex32": "c32",
    "uint16": "u16", "uint32": "u32", "uint64": "u64",
    "float8_e4m3fn": "f8e4", "float8_e4m3fnuz": "e4uz",
    "float8_e5m2": "f8e5", "float8_e5m2fnuz": "e5uz",
}  # fmt: skip
"""Each dtype's column heading, the most used first."""

STATES = {
    "differs": "differ silently",
    "loud": "differ with an error",
    "same": "agree",
    "absent": "absent",
    "skipped": "skipped",
}
"""What became of an op, in the order in which to show them."""

BLANK = "Blank: not run."

_MAX_OPS, _MAX_FINDINGS = 40, 60


class Summary(TypedDict):
    """What became of one op. docs/atlas.md describes the fields."""

    status: str
    reason: str
    aliases: list[str]
    samples: int
    left_out: dict[str, int]
    cases: dict[str, dict[str, int]]
    apis: NotRequired[dict[str, dict[str, int]]]


@dataclass
class Row:
    op: str
    summary: Summary
    findings: list[Record]

    @functools.cached_property
    def state(self) -> str:
        if self.summary["status"] != "compared":
            return self.summary["status"]
        return listing.kind(min(self.findings, key=listing.rank)) if self.findings else "same"

    @property
    def title(self) -> str:
        return self.op + f" ({self.state})" * (self.state in ("absent", "skipped"))

    def findings_in(self, dtype: str | None) -> list[Record]:
        return [each for each in self.findings if dtype is None or dtype in dtypes_of(each)]

    def cell(self, dtype: str) -> str:
        """One of `listing.KINDS`; empty where nothing was run."""
        if self.state in ("absent", "skipped"):
            return ""
        if found := self.findings_in(dtype):
            return listing.kind(min(found, key=listing.rank))
        counts = self.summary["cases"].get(dtype, {})
        if counts.get("same") and not counts.get("unconfirmed"):
            return "same"
        return "inconclusive" if counts else ""

    @functools.cached_property
    def words(self) -> str:
        """What a search looks through."""
        titles = (each.labels["finding"] for each in self.findings)
        names = [self.op, *self.summary["aliases"], *self.summary.get("apis", ())]
        return " ".join(dict.fromkeys([*names, *titles, self.state])).lower()

    def sentence(self, dtype: str | None = None) -> str:
        name = f"{self.op} in {dtype}" if dtype else self.op
        if self.state == "skipped":
            return f"{self.op} was skipped: {self.summary['reason']}"
        if self.state == "absent":
            return f"{self.op} is absent from {self.findings[0].observations[-1].target}"
        counts: Counter[str] = Counter()
        for each, tally in self.summary["cases"].items():
            counts.update(tally if dtype in (None, each) else {})
        unconfirmed, open_ = counts.pop("unconfirmed", 0), counts["inconclusive"]
        found = len(self.findings_in(dtype))
        amount = wording.count(found, "finding") if found else "no difference"
        if unconfirmed and not found:
            amount = "no difference that repeats"
        doubt = f", {open_:,} of them inconclusive" * bool(open_)
        return f"{name}: {amount} in {wording.count(counts.total(), 'case')}{doubt}"


def dtypes_of(finding: Record) -> list[str]:
    return list(finding.labels["dtypes"].split())


def rank(finding: Record) -> tuple[bool, ...]:
    """Silent first; within that, those on valid input, in the usual spelling, and ordinary."""
    labels = finding.labels
    is_minor = "last digits" in labels["finding"] or "accepts" in finding.aspects
    is_unusual = "alias" in labels or labels.get("form") in FORMS
    is_rare = not {"float32", "int64"} & {*dtypes_of(finding)}
    is_varied = labels["variant"] != "plain"
    return not finding.silent, is_minor, is_rare, is_unusual, is_varied, bool(finding.case.sides)


def _place(row: Row) -> tuple[object, ...]:
    worst = rank(row.findings[0]) if row.state == "differs" else ()
    return list(STATES).index(row.state), worst, row.op.startswith("_"), row.op.lower()


class Table:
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
    def verdict(self) -> str:
        if self.findings:
            return "differs"
        return "same" if all(row.state == "same" for row in self.rows) else "inconclusive"

    @property
    def title(self) -> str:
        if len(self.rows) == 1:
            return self.rows[0].sentence()
        counts = Counter(row.state for row in self.rows)
        parts = ", ".join(f"{counts[s]:,} {words}" for s, words in STATES.items() if counts[s])
        parts = re.sub(r"(?<![\d,])1 (differ|agree)", r"\g<0>s", parts)
        return f"{len(self.rows):,} ops: {parts}"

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
        apis = (shipped.names().get(lookup.find(word) or "") for word in query.split())
        named = [name and name.get("op") for name in apis]
        words = [re.sub(r"^torch\.|\(.*", "", word) for word in query.lower().split()]

        def fits(row: Row) -> bool:
            return all(word in row.words or op == row.op for word, op in zip(words, named))

        return sorted(filter(fits, self.rows), key=lambda row: row.op not in named)


def glyph(cell: str) -> str:
    return listing.KINDS[cell][0] if cell else ""


def dtype_names(finding: Record) -> str:
    return " ".join(DTYPES[each] for each in dtypes_of(finding))


def call_of(finding: Record) -> str:
    """The example without the lines that make its tensors, or a layer's weights."""
    setup = r"(?m)^(\w+ = torch\.(tensor|zeros)\(\[?.*dtype=|for weight in |.*\(weight, 0.5\)).*\n"
    lines = re.sub(setup, "", finding.code).split("\n")
    is_long = len(lines) > 3
    shown = (
        [line for line in lines if f"torch.{finding.labels['op']}" in line] if is_long else lines
    )
    return wording.shorten("; ".join(map(str.strip, shown or lines)), 110)


def more(count: int, most: int, noun: str) -> list[str]:
    return [f"… and {wording.count(count - most, f'more {noun}')}"] * (count > most)


def _grid(table: Table) -> list[tables.Row]:
    grid: list[tables.Row] = [["", *map(DTYPES.__getitem__, table.dtypes)]]
    for row in table.rows[:_MAX_OPS]:
        cells = (tables.badge(kind) if kind else "" for kind in map(row.cell, table.dtypes))
        grid.append([tables.Cell(row.op, escape(row.title)), *cells])
    return grid


def as_text(table: Table) -> str:
    lines = [table.title]
    if len(table.rows) > 1:
        shown = table.rows[:_MAX_OPS]
        lines += [table.subtitle, *tables.as_text(_grid(table))]
        lines += [*more(len(table.rows), _MAX_OPS, "op"), tables.LEGEND.text]
        lines += [row.sentence() for row in shown if row.state in ("absent", "skipped")]
    for at, each in enumerate(table.findings[:_MAX_FINDINGS]):
        op = f"{each.labels['op']}: " * (len(table.rows) > 1)
        title = f"[{at}] {glyph(listing.kind(each))} {op}{each.labels['finding']}"
        lines += [f"{title} ({dtype_names(each)})", f"      {call_of(each)}"]
    return "\n".join(lines + more(len(table.findings), _MAX_FINDINGS, "finding"))


def finding_html(
    finding: Record, prefix: str = "", opened: bool = False, brief: bool = False, more: str = ""
) -> str:
    """A line that opens into the snippet, its side-by-side view, and what to write instead.

    A `brief` one leaves out its cause. `more` is HTML to end with.
    """
    kind, shown, labels = listing.kind(finding), picture(finding), finding.labels
    shown.caption = ""
    cause = "" if brief else html.prose(labels.get("cause", ""))
    body = html.code(finding.code)
    if side := finding.case.sides.get("paddle"):
        body += html.fold("The same under Paddle's names", html.code(side))
    body += html.paint(shown, drawings=opened)
    if "instead" in labels:
        helper = ", with the helper below it" if "\ndef " in labels["paddle"] else ""
        body += f"<div><b>In Paddle, write</b> this{helper}. It has been run, and matches.</div>"
        body += html.code(labels["instead"], whole=labels["paddle"])
    elif cause:
        body += f'<div style="{html.FAINT}">No Paddle code that matches is known.</div>'
    return (
        f'<details data-dtypes="{" ".join(dtypes_of(finding))}"{" open" * opened} '
        f'style="padding:3px 0"><summary>{escape(prefix)}'
        f"<b>{tables.badge(kind, labels['finding']).html}</b> "
        f"<small>{dtype_names(finding)}</small> "
        f"{cause or f'<code>{escape(call_of(finding))}</code>'}</summary>"
        f'<div style="margin-left:1.06em">{body}{more}</div></details>'
    )


def heading_html(table: Table) -> str:
    line = f"{table.subtitle}; {table.versions}" if len(table.rows) > 1 else table.versions
    return f"{html.banner(table.verdict, table.title)}<div>{escape(line)}</div>"


def as_html(table: Table) -> str:
    most = _MAX_FINDINGS // 3
    parts = [heading_html(table), tables.as_html(_grid(table)) if table.dtypes else ""]
    parts += more(len(table.rows), _MAX_OPS, "op")
    for at, each in enumerate(table.findings[:most]):
        op = f"{each.labels['op']} " * (len(table.rows) > 1)
        parts.append(finding_html(each, f"[{at}] {op}", opened=not at and not op))
    return html.scrolling("".join(parts + more(len(table.findings), most, "finding")))
