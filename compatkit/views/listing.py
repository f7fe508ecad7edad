"""Many records as one list, silent differences first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from html import escape

from ..core.record import Record
from ..judge.verdicts import together
from . import html, table, wording
from .picture import kind as kind
from .picture import picture
from .table import KINDS as KINDS

_MAX_ROWS, _MAX_PICTURES = 200, 12


def rank(record: Record) -> int:
    return list(KINDS).index(kind(record))


def badge(record: Record, title: str = "") -> table.Cell:
    agreed = "both raise" if record.observations[0].error else "same"
    words = ", ".join(record.aspects) or (agreed if record.verdict == "same" else record.verdict)
    return table.badge(kind(record), words, title)


def label(record: Record) -> str:
    """Such as "≠ value, dtype" or "= both raise"."""
    return badge(record).text


def tally(records: Sequence[Record]) -> str:
    counts = Counter(map(kind, records))
    parts = [
        f"{counts[name]:,} {words if counts[name] == 1 else words.replace('differs', 'differ')}"
        for name, (_, words) in KINDS.items()
        if counts[name]
    ]
    return f"{wording.count(len(records), 'case')}{': ' if parts else ''}{', '.join(parts)}"


def overall(records: Sequence[Record]) -> str:
    return together(record.verdict for record in records)


def worst(records: Sequence[Record]) -> str:
    """The kind that gives many records one colour."""
    return kind(min(records, key=rank)) if records else overall(records)


def _ordered(records: Sequence[Record]) -> list[tuple[int, Record]]:
    return sorted(enumerate(records), key=lambda pair: rank(pair[1]))[:_MAX_ROWS]


def _is_a_test(record: Record) -> bool:
    return record.case.language == "cpp" and "test" in record.labels


def _test(record: Record) -> str:
    """Its name, and the first thing to know of it."""
    doubts = [doubt for each in record.outcomes for doubt in each.doubts]
    errors = [seen.error["message"] for seen in record.observations[1:] if seen.error]
    found = (each.text for each in record.differences if each.counts(record.case.strict))
    words = next(iter([*doubts, *errors, *found]), "")
    return wording.shorten(" ".join(f"{record.labels['test']}{words and ': '}{words}".split()), 140)


def _snippet(record: Record) -> str:
    if _is_a_test(record):
        return _test(record)
    sides = (f"{name}: {wording.one_line(code, 70)}" for name, code in record.case.sides.items())
    return "  against ".join([wording.one_line(record.code), *sides])


def _rest(records: Sequence[Record]) -> str:
    more = len(records) - _MAX_ROWS
    remarks = records[0].case.remarks if records and _is_a_test(records[0]) else ()
    return "\n".join([*remarks, *([f"… and {more:,} more; see .to_frame()"] if more > 0 else [])])


def as_text(records: Sequence[Record], remark: str = "") -> str:
    rows = [[f"[{at}]", label(record), _snippet(record)] for at, record in _ordered(records)]
    return "\n".join([tally(records), *table.as_text(rows), remark or _rest(records)]).rstrip()


def as_html(records: Sequence[Record], remark: str = "") -> str:
    """Lines and not a table, so that they wrap, and a picture opens at the page's full width."""
    ordered = _ordered(records)
    width = table.ems(max((len(label(record)) for _, record in ordered), default=0))
    items = []
    for place, (at, record) in enumerate(ordered):
        line = (
            f'<span style="display:inline-block;min-width:2.2em">[{at}]</span> '
            f'<span style="display:inline-block;min-width:{min(width, 12)}em">'
            f"{badge(record).html}</span> {table.snippet(_snippet(record)).html}"
        )
        if place < _MAX_PICTURES:
            inside = html.paint(picture(record), drawings=place == 0)
            line = f"<details><summary>{line}</summary>{inside}</details>"
        indent = 0 if place < _MAX_PICTURES else 1.06  # as wide as the triangle of a summary
        items.append(f'<div style="padding:3px 0 3px {indent}em;font-size:13px">{line}</div>')
    top = html.banner(worst(records), tally(records))
    return html.scrolling(top + "".join(items) + escape(remark or _rest(records)))
