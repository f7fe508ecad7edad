"""Many records as one list, silent differences first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from ..core.outcome import together
from ..core.record import Record
from . import wording
from .blocks import KINDS, Badge, Banner, Block, Entries, Entry, Sentence, Span
from .headline import kind
from .picture import picture

_MAX_ROWS, _MAX_PICTURES = 200, 12


def rank(record: Record) -> int:
    """A key that sorts silent differences first, and `same` last."""
    return list(KINDS).index(kind(record))


def label(record: Record) -> str:
    """Such as "≠ value, dtype" or "= both raise"."""
    return str(verdict_badge(record))


def tally(records: Sequence[Record]) -> str:
    """Counts the kinds of verdict: "3 cases: 1 differs silently, 2 same"."""
    counts = Counter(map(kind, records))
    parts = [
        f"{counts[name]:,} {words if counts[name] == 1 else words.replace('differs', 'differ')}"
        for name, (_, words) in KINDS.items()
        if counts[name]
    ]
    return f"{wording.count(len(records), 'case')}{': ' if parts else ''}{', '.join(parts)}"


def overall(records: Sequence[Record]) -> str:
    """The verdict that stands for many records."""
    return together(record.verdict for record in records)


def worst(records: Sequence[Record]) -> str:
    """The kind that gives many records one colour."""
    return kind(min(records, key=rank)) if records else overall(records)


def _ordered(records: Sequence[Record]) -> list[tuple[int, Record]]:
    return sorted(enumerate(records), key=lambda pair: rank(pair[1]))[:_MAX_ROWS]


def _is_a_test(record: Record) -> bool:
    return record.case.language == "cpp" and "test" in record.labels


def _test(record: Record) -> str:
    """A C++ test's name, and the first thing to know of it."""
    doubts = [doubt for each in record.outcomes for doubt in each.doubts]
    errors = [seen.error["message"] for seen in record.observations[1:] if seen.error]
    found = (each.text for each in record.differences if each.counts(record.case.strict))
    words = next(iter([*doubts, *errors, *found]), "")
    return wording.shorten(" ".join(f"{record.labels['test']}{words and ': '}{words}".split()), 140)


def _snippet(record: Record) -> str:
    """A record's code on one line."""
    if _is_a_test(record):
        return _test(record)
    sides = (f"{name}: {wording.one_line(code, 70)}" for name, code in record.case.sides.items())
    return "  against ".join([wording.one_line(record.code), *sides])


def _rest(records: Sequence[Record]) -> str:
    """What to say under the list."""
    more = len(records) - _MAX_ROWS
    remarks = records[0].case.remarks if records and _is_a_test(records[0]) else ()
    return "\n".join([*remarks, *([f"… and {more:,} more; see .to_frame()"] if more > 0 else [])])


def verdict_badge(record: Record, tooltip: str = "") -> Badge:
    """Such as "≠ value, dtype" or "= both raise"."""
    agreed = "both raise" if record.observations[0].error else "same"
    words = ", ".join(record.aspects) or (agreed if record.verdict == "same" else record.verdict)
    return Badge(kind(record), words, tooltip)


def _inside(record: Record, drawings: bool) -> Iterator[Block]:
    yield from picture(record).blocks(drawings)


def blocks(records: Sequence[Record], remark: str = "") -> list[Block]:
    """A tally, and a line for each record. The first few open into their pictures."""
    entries = [
        Entry(
            [f"[{at}]", verdict_badge(record), Span(_snippet(record), "code")],
            _inside(record, drawings=place == 0) if place < _MAX_PICTURES else None,
        )
        for place, (at, record) in enumerate(_ordered(records))
    ]
    last = (remark or _rest(records)).splitlines()
    banner = Banner(worst(records), tally(records), glyph_in_text=False)
    return [banner, Entries(entries), *map(Sentence, last)]
