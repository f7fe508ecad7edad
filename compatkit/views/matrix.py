"""A sweep as a matrix of verdicts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from ..core.record import Record
from . import html, listing, table, wording
from .summary import Axes, sentences

_MAX_COLUMNS, _MAX_HTML_ROWS = 8, 100


@dataclass
class Matrix:
    title: str
    verdict: str
    """The kind, of `listing.KINDS`, that stands for all the cases."""
    sentences: list[str]
    row_axes: list[str]
    columns: list[str]
    rows: list[tuple[list[str], list[Record | None]]]
    """Each row's labels and cells; None for a case that was not run."""


def matrix(axes: Axes, records: Sequence[Record], total: int) -> Matrix:
    narrow = [name for name, labels in axes.items() if len(labels) <= _MAX_COLUMNS]
    across = narrow[-1] if narrow and len(axes) > 1 else None
    row_axes = [name for name in axes if name != across]
    columns = [str(label) for label in axes[across]] if across else [""]
    found: dict[tuple[str, ...], dict[str, Record]] = {}
    for record in records:
        cells = found.setdefault(tuple(str(record.labels[name]) for name in row_axes), {})
        cells[str(record.labels[across]) if across else ""] = record
    ordered = sorted(found, key=lambda key: min(map(listing.rank, found[key].values())))
    title, verdict = listing.tally(records), listing.worst(records)
    if len(records) < total:
        title = f"interrupted with {total - len(records):,} not run; {title}"
        verdict = verdict.replace("same", "inconclusive")
    return Matrix(
        title,
        verdict,
        sentences(axes, records, total),
        row_axes,
        [f"{across}={label}" if across else "verdict" for label in columns],
        [(list(key), [found[key].get(label) for label in columns]) for key in ordered],
    )


def _rows(shown: Matrix, most: int | None = None) -> list[table.Row]:
    rows: list[table.Row] = [[*shown.row_axes, *shown.columns]]
    for key, cells in shown.rows[:most]:
        rows.append([*key, *(listing.badge(r) if r else "not run" for r in cells)])
    return rows


def as_text(shown: Matrix) -> str:
    lines = table.as_text(_rows(shown))
    return "\n".join([shown.title, *shown.sentences, *lines, table.LEGEND.text])


def heading(shown: Matrix) -> str:
    lines = "".join(f"<div>{escape(line)}</div>" for line in shown.sentences)
    return html.banner(shown.verdict, shown.title) + lines


def legend() -> str:
    return table.LEGEND.html


def as_html(shown: Matrix) -> str:
    header, *body = _rows(shown, _MAX_HTML_ROWS)
    if shown.columns != ["verdict"]:  # the axis is named once, which leaves room on a phone
        across = shown.columns[0].partition("=")[0]
        corner = f"{shown.row_axes[-1]}\u00a0↓ {across}\u00a0→"
        header = [*shown.row_axes[:-1], corner, *(c.partition("=")[2] for c in shown.columns)]
    rows = table.as_html([header, *body])
    rest = len(shown.rows) - _MAX_HTML_ROWS
    more = (
        f"<div>… and {wording.count(rest, 'more row')}; see .to_frame()</div>" if rest > 0 else ""
    )
    return html.scrolling(f"{heading(shown)}{rows}{more}<div>{legend()}</div>")
