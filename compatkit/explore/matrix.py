"""A sweep as a matrix of verdicts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.record import Record
from ..views import listing, wording
from ..views.blocks import LEGEND, Banner, Block, Either, Sentence, Table, Text
from .summary import Axes, sentences

_MAX_COLUMNS, _MAX_HTML_ROWS = 8, 100


@dataclass
class Matrix:
    """One axis runs across, if any is short enough, and the others make the rows."""

    title: str
    verdict: str
    """The kind, of `blocks.KINDS`, that stands for all the cases."""
    sentences: list[str]
    row_axes: list[str]
    across: str | None
    labels: list[str]
    """Those of the axis that runs across."""
    rows: list[tuple[list[str], list[Record | None]]]
    """Each row's labels and cells; None for a case that was not run."""

    @property
    def columns(self) -> list[str]:
        """The heading of each column of verdicts."""
        return [f"{self.across}={label}" for label in self.labels] if self.across else ["verdict"]

    def heading(self) -> list[Block]:
        """The tally, and the sentences on which cases differ."""
        return [
            Banner(self.verdict, self.title, glyph_in_text=False),
            *map(Sentence, self.sentences),
        ]

    def blocks(self) -> list[Block]:
        """The heading, the table and its legend. The HTML has only the first rows."""
        body: list[list[Text]] = [
            [*key, *(listing.verdict_badge(each) if each else "not run" for each in cells)]
            for key, cells in self.rows
        ]
        header = narrow = [*self.row_axes, *self.columns]
        if self.across:  # the axis is named once, which leaves room on a phone
            corner = f"{self.row_axes[-1]}\u00a0↓ {self.across}\u00a0→"
            narrow = [*self.row_axes[:-1], corner, *self.labels]
        first: list[Block] = [Table([narrow, *body[:_MAX_HTML_ROWS]])]
        if (rest := len(body) - _MAX_HTML_ROWS) > 0:
            first.append(Sentence(f"… and {wording.count(rest, 'more row')}; see .to_frame()"))
        return [*self.heading(), Either(text=[Table([header, *body])], html=first), LEGEND]


def matrix(axes: Axes, records: Sequence[Record], total: int) -> Matrix:
    """Lays out a sweep's records, the rows that differ first. `total` were planned."""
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
        across,
        columns,
        [(list(key), [found[key].get(label) for label in columns]) for key in ordered],
    )
