"""Many records as one list, silent differences first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from html import escape

from ..core.record import Record
from ..judge.diff import VERDICTS
from . import html, text, wording
from .picture import picture

KINDS = {
    "differs": ("≠", "differs silently"),
    "loud": ("!", "differs with an error"),
    "inconclusive": ("?", "inconclusive"),
    "same": ("=", "same"),
}
"""The glyph and the words for each kind of verdict, in the order in which to show them."""

_MAX_ROWS, _MAX_PICTURES = 200, 12


def kind(record: Record) -> str:
    return "loud" if record.verdict == "differs" and not record.silent else record.verdict


def rank(record: Record) -> int:
    return list(KINDS).index(kind(record))


def label(record: Record) -> str:
    """Such as "≠ value, dtype" or "= both raise"."""
    agreed = "both raise" if record.observations[0].error else "same"
    words = ", ".join(record.aspects) or (agreed if record.verdict == "same" else record.verdict)
    return f"{KINDS[kind(record)][0]} {words}"


def tally(records: Sequence[Record]) -> str:
    counts = Counter(map(kind, records))
    parts = [
        f"{counts[name]:,} {words if counts[name] == 1 else words.replace('differs', 'differ')}"
        for name, (_, words) in KINDS.items()
        if counts[name]
    ]
    return f"{wording.count(len(records), 'case')}{': ' if parts else ''}{', '.join(parts)}"


def overall(records: Sequence[Record]) -> str:
    verdicts = {record.verdict for record in records}
    return next((each for each in VERDICTS if each in verdicts), "inconclusive")


def _rows(records: Sequence[Record]) -> list[tuple[int, Record, str]]:
    ordered = sorted(enumerate(records), key=lambda pair: rank(pair[1]))[:_MAX_ROWS]
    return [(at, record, _snippet(record)) for at, record in ordered]


def _snippet(record: Record) -> str:
    sides = (f"{name}: {wording.one_line(code, 70)}" for name, code in record.case.sides.items())
    return "  against ".join([wording.one_line(record.code), *sides])


def _rest(records: Sequence[Record]) -> str:
    return f"… and {len(records) - _MAX_ROWS:,} more; see .to_frame()" * (len(records) > _MAX_ROWS)


def as_text(records: Sequence[Record]) -> str:
    rows = [[f"[{at}]", label(record), code] for at, record, code in _rows(records)]
    return "\n".join([tally(records), *text.table(rows), _rest(records)]).rstrip()


def badge(record: Record) -> str:
    style = f"background-color:{html.COLOURS[kind(record)]};padding:1px 6px;white-space:nowrap"
    return f'<span style="{style}">{escape(label(record))}</span>'


def as_html(records: Sequence[Record]) -> str:
    rows = []
    for place, (at, record, code) in enumerate(_rows(records)):
        cell = f"<code>{escape(code)}</code>"
        if place < _MAX_PICTURES:
            cell = f"<details><summary>{cell}</summary>{html.paint(picture(record))}</details>"
        rows.append([str(at), badge(record), cell])
    table = html.table(["", "verdict", "snippet"], rows) if rows else ""
    return html.scrolling(html.banner(overall(records), tally(records)) + table + _rest(records))
