"""Paints blocks as plain text. This is what nbval checks, so nothing in it varies by machine."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from . import blocks as b
from .grids import Grid
from .panes import Pane

_WIDTH = 110


def to_text(blocks: Iterable[b.Block]) -> str:
    """The blocks as lines of text."""
    return "\n".join(_lines(blocks))


def plain(text: b.Text) -> str:
    """A line's words, without their styles."""
    if isinstance(text, b.Span):
        return text.words
    return str(text) if isinstance(text, (str, b.Badge)) else "".join(map(plain, text))


def _lines(blocks: Iterable[b.Block]) -> Iterator[str]:
    """Paints each block. Drawings, boxes and most folds give no line."""
    for block in blocks:
        match block:
            case b.Banner(kind, words, has_glyph):
                yield f"{b.GLYPHS[kind]} {words}" if has_glyph else words
            case b.Heading(words):
                yield f"## {words}"
            case b.Sentence(text, tag):
                yield (f"{tag}: {plain(text)}" if tag else plain(text)).rstrip(" ")
            case b.Gap():
                yield ""
            case b.Table(rows):
                yield from table(rows)
            case b.Entries(entries, header):
                cells = [entry.cells for entry in entries]
                yield from table([header, *cells] if header and cells else cells)
            case b.Code(source, _, indent):
                yield textwrap.indent(source.strip("\n"), " " * indent)
            case b.Verbatim(text):
                yield plain(text)
            case b.Listing(lines):
                for line in lines:
                    yield line.text.rstrip()
                    yield from (f"  ^ {plain(note)}" for note in line.notes)
            case b.Fold(title, inside, in_text="everything"):
                yield plain(title)
                yield from (textwrap.indent(line, "    ") for line in _lines(inside))
            case b.Fold(title, in_text="title"):
                yield plain(title)
            case b.Columns(columns):
                yield from _lines(itertools.chain(*columns))
            case b.Panes(panes):
                yield from _panes(panes, _WIDTH)
            case b.Sides():
                yield from _sides(block)
            case b.Either(text=inside):
                yield from _lines(inside)


def table(rows: Iterable[Sequence[b.Text]]) -> list[str]:
    """Left-aligned columns."""
    words = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*words)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in words]


def _grid(grid: Grid) -> list[str]:
    table = [[f"{c.text}{'*' if c.marked else ' '}" for c in row] for row in grid.cells]
    if grid.columns:
        table.insert(0, [f"[{number}] " for number in grid.columns])
    if grid.rows:
        table = [[f"[{n}]" if n else "", *row] for n, row in zip(["", *grid.rows], table)]
    widths = [max(map(len, column)) for column in zip(*table)]
    lines = [" ".join(map(str.rjust, row, widths)).rstrip() for row in table]
    return [grid.caption, *lines] if grid.caption else lines


def _panes(panes: Iterable[Pane], width: int) -> Iterator[str]:
    for pane in panes:
        if pane.heading:
            yield f"{pane.heading} *" if pane.marked else pane.heading
        for grid in pane.grids:
            yield from _grid(grid)
        for line in pane.lines:
            yield from textwrap.wrap(line, width)


def _sides(block: b.Sides) -> Iterator[str]:
    """The sides in columns, or one under another if they are too wide for that."""
    if not block.rows:
        return
    names = [name for name, _ in block.columns]
    width = max(_WIDTH // len(names) - 3, 30)
    rows = [(row.title, [list(_panes(side, width)) for side in row.sides]) for row in block.rows]
    rows = [(title, sides) for title, sides in rows if any(sides)]
    widths = [
        max(len(line) for line in (name, *(line for _, sides in rows for line in sides[at])))
        for at, name in enumerate(names)
    ]
    if sum(widths) + 3 * len(names) <= _WIDTH + 10:
        for title, sides in [("", [[name] for name in names]), *rows]:
            if title:
                yield f"-- {title}"
            for parts in itertools.zip_longest(*sides, fillvalue=""):
                yield " | ".join(map(str.ljust, parts, widths)).rstrip()
        return
    for title, sides in rows:
        for name, side in zip(names, sides):
            if side:
                yield f"-- {title} in {name}" if title else f"-- {name}"
                yield from side
