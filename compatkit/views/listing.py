"""Many records as one list, silent differences first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..core.record import Record
from ..judge.verdicts import together
from . import html, table, wording
from .picture import picture
from .table import KINDS as KINDS

_MAX_ROWS, _MAX_PICTURES = 200, 12


def kind(record: Record) -> str:
    return "loud" if record.verdict == "differs" and not record.silent else record.verdict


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


def _rows(records: Sequence[Record], pictures: int = 0) -> list[table.Row]:
    ordered = sorted(enumerate(records), key=lambda pair: rank(pair[1]))[:_MAX_ROWS]
    rows: list[table.Row] = []
    for at, record in ordered:
        inside = html.paint(picture(record), drawings=False) if len(rows) < pictures else ""
        number = table.Cell(f"[{at}]", str(at))
        rows.append([number, badge(record), table.snippet(_snippet(record), inside)])
    return rows


def _snippet(record: Record) -> str:
    sides = (f"{name}: {wording.one_line(code, 70)}" for name, code in record.case.sides.items())
    return "  against ".join([wording.one_line(record.code), *sides])


def _rest(records: Sequence[Record]) -> str:
    more = len(records) - _MAX_ROWS
    return f"… and {more:,} more; see .to_frame()" if more > 0 else ""


def as_text(records: Sequence[Record]) -> str:
    return "\n".join([tally(records), *table.as_text(_rows(records)), _rest(records)]).rstrip()


def as_html(records: Sequence[Record]) -> str:
    rows = table.as_html([["", "verdict", "snippet"], *_rows(records, _MAX_PICTURES)])
    return html.scrolling(html.banner(overall(records), tally(records)) + rows + _rest(records))
