"""Paints a picture as plain text. This is what nbval checks, so nothing in it varies by machine."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Sequence

from .grids import Grid
from .panes import Pane
from .picture import GLYPHS, Picture

_WIDTH = 110


def _grid(grid: Grid) -> list[str]:
    table = [[f"{c.text}{'*' if c.marked else ' '}" for c in row] for row in grid.cells]
    if grid.columns:
        table.insert(0, [f"[{number}] " for number in grid.columns])
    if grid.rows:
        table = [[f"[{n}]" if n else "", *row] for n, row in zip(["", *grid.rows], table)]
    widths = [max(map(len, column)) for column in zip(*table)]
    lines = [" ".join(map(str.rjust, row, widths)).rstrip() for row in table]
    return [grid.caption, *lines] if grid.caption else lines


def _pane(pane: Pane, width: int) -> list[str]:
    lines = [pane.heading + " *" * pane.marked] if pane.heading else []
    lines += [line for grid in pane.grids for line in _grid(grid)]
    return lines + [part for line in pane.lines for part in textwrap.wrap(line, width)]


def table(rows: list[list[str]]) -> list[str]:
    """Left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def paint(picture: Picture, more: Sequence[str] = ()) -> str:
    """`more` are lines to show between the explanation and the notes."""
    count = len(picture.columns)
    width = max(_WIDTH // count - 3, 30)
    blocks = [
        (
            row.title,
            [[line for pane in panes for line in _pane(pane, width)] for panes in row.sides],
        )
        for row in picture.rows
    ]
    blocks = [(title, sides) for title, sides in blocks if any(sides)]
    names = [name for name, _ in picture.columns]
    widths = [
        max(len(line) for line in (name, *(line for _, sides in blocks for line in sides[at])))
        for at, name in enumerate(names)
    ]
    lines = [f"{GLYPHS.get(picture.verdict, '')} {picture.headline}".strip()]
    lines += [f"with {picture.caption}"] if picture.caption else []
    lines += [f"{tag}: {sentence}" for tag, sentence in picture.findings]
    lines += [line for pane in picture.above for line in _pane(pane, _WIDTH)]
    if picture.rows and sum(widths) + 3 * count <= _WIDTH + 10:
        for title, sides in [("", [[name] for name in names]), *blocks]:
            lines += [f"-- {title}"] if title else []
            for parts in itertools.zip_longest(*sides, fillvalue=""):
                lines.append(" | ".join(map(str.ljust, parts, widths)).rstrip())
    else:  # too wide to stand side by side
        for title, sides in blocks:
            for name, side in zip(names, sides):
                lines += [f"-- {f'{title} in ' if title else ''}{name}", *side] if side else []
    lines += [*more, *(f"{tag}: {sentence}" for tag, sentence in picture.notes)]
    for title, code in picture.listings:
        lines += [f"{title}:", textwrap.indent(code.strip("\n"), "    ")]
    return "\n".join(lines)
