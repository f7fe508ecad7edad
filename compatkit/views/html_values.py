"""The part of the HTML painter that shows values: grids of numbers, and the sides' panes."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from . import heat
from .blocks import Box, Boxes, Row, Sides
from .grids import Cell, Grid
from .markup import COLOURS, FAINT, LEFT, RULE, WRAPPING, folded_text
from .panes import Pane

_CLEAR = 'style="background-color:rgba(0,0,0,0)"'
_INDEX = f"{FAINT};font-size:10px;padding:1px 3px;white-space:nowrap"
_CHARACTER, _PHONE = 7.3, 240
"""In pixels: a digit of a grid, and what is left for a grid in JupyterLab on a 390 px screen."""
_MAX_BYTES, _MAX_DRAWINGS = 142_000, 2

_VIEW = "background-color:rgba(0,114,178,0.3);border:1px solid rgb(0,114,178)"
_COPY = "background-color:rgba(0,158,115,0.2);border:1px dashed rgb(0,158,115)"
_UNUSED = "border:1px solid rgba(128,128,128,0.4);color:rgb(128,128,128)"
_BOX = "text-align:center;vertical-align:top;padding:2px;min-width:30px"


def _cell(cell: Cell) -> str:
    text = f"<b>{escape(cell.text)}&nbsp;≠</b>" if cell.marked else escape(cell.text)
    shade = cell.shade or (COLOURS["differs"] if cell.marked else "")
    style = "padding:3px 4px" + (f";background-color:{shade}" if shade else "")
    if cell.marked:  # or its ≠ would seem to stand between two neighbours
        style += ";border-right:1px solid gray"
    if len(cell.text) * _CHARACTER > _PHONE - 70:
        style += ";word-break:break-all;text-align:left"
    return f'<td style="{style}">{text}</td>'


def _widths(shown: Grid) -> list[float]:
    """About how many pixels each column takes, the row numbers first."""
    numbers = [(len(number) + 2) * 6.1 + 6 for number in (*shown.rows[-1:], *shown.columns)]
    cells = (max(len(c.text) + 2 * c.marked for c in column) for column in zip(*shown.cells))
    first, *least = numbers if shown.rows else [0, *(numbers or [0])]
    return [first, *(max(length * _CHARACTER + 9, low) for length, low in zip(cells, least))]


def _columns(shown: Grid, start: int, stop: int) -> str:
    """Some of a grid's columns, as a table."""
    labels = shown.rows if start == 0 else []
    numbers = "".join(f'<th style="{_INDEX}">[{n}]</th>' for n in shown.columns[start:stop])
    corner = "<th></th>" if labels else ""
    rows = [f"<tr {_CLEAR}>{corner}{numbers}</tr>"] if numbers else []
    for at, cells in enumerate(shown.cells):
        number = f'<th style="{_INDEX}">[{labels[at]}]</th>' if labels else ""
        rows.append(f"<tr>{number}{''.join(map(_cell, cells[start:stop]))}</tr>")
    style = "margin:0 0 4px;font-family:monospace;font-size:12px;table-layout:auto"
    return f'<table style="{style}">{"".join(rows)}</table>'


def _grid(shown: Grid) -> str:
    """Paints groups of columns that look like one table, and wrap on a narrow screen."""
    taken, *widths = _widths(shown)
    starts = [0]
    for at, width in enumerate(widths):
        if at and taken + width > _PHONE:
            starts.append(at)
            taken = 0
        taken += width
    blocks = "".join(_columns(shown, *span) for span in zip(starts, [*starts[1:], len(widths)]))
    caption = f'<div style="{FAINT}">{shown.caption}</div>' if shown.caption else ""
    return f'{caption}<div style="{WRAPPING}">{blocks}</div>'


def _pane(pane: Pane) -> str:
    heading = escape(pane.heading)
    if pane.marked:
        heading = f'<b style="background-color:{COLOURS["differs"]};padding:0 4px">{heading} ≠</b>'
    parts = [f'<div style="font-family:monospace">{heading}</div>'] if heading else []
    parts += map(_grid, pane.grids)
    parts += (f'<div style="max-width:36em">{escape(line)}</div>' for line in pane.lines)
    if pane.folded:
        title, words = pane.folded
        parts.append(f'<div style="max-width:36em;{FAINT}">{folded_text(title, words)}</div>')
    return "".join(parts)


def _row(block: Sides, row: Row, width: int) -> str:
    """Paints one value's sides. Each has its name, as they stack where they lack `width`."""
    style = f"{LEFT};display:block;flex:1 1 {width}px;min-width:0;box-sizing:border-box"
    style += f";padding:2px 8px;margin:2px 0;border-left:{RULE}"
    cells = ""
    for (name, more), panes in zip(block.columns, row.sides):
        label = f"<b>{escape(name)}</b>" if row is block.rows[0] else ""
        label += f' <span style="{FAINT}">{escape(more if label else name)}</span>'
        cells += f'<td style="{style}"><div>{label}</div>{"".join(map(_pane, panes))}</td>'
    outer = "display:block;margin:2px 0;font-size:13px"
    return (
        f'<table style="{outer};max-width:{max(width, 380) * len(row.sides)}px">'
        '<tbody style="display:block">'
        f'<tr style="display:flex;flex-wrap:wrap;padding:0;background-color:rgba(0,0,0,0)">'
        f"{cells}</tr></tbody></table>"
    )


def _drawings(block: Sides, room: int) -> dict[int, str]:
    """Draws the rows that differ, or else the first large one, in at most `room` bytes."""
    large = {at: row.drawn for at, row in enumerate(block.rows) if row.drawn}
    chosen = [at for at, values in large.items() if values.differing] or list(large)[:1]
    drawn: dict[int, str] = {}
    for at in chosen[:_MAX_DRAWINGS]:
        focus = block.rows[at].focus
        try:
            images = heat.draw(large[at], focus or large[at].focus)
        except Exception as error:  # the numbers are shown all the same
            images = escape(f"It could not be drawn: {error!r:.300}")
        if (room := room - len(images)) < 0:
            break
        drawn[at] = f'<div style="{WRAPPING};gap:4px 12px;margin:4px 0">{images}</div>'
    return drawn


def panes(shown: Iterable[Pane]) -> str:
    """Panes that stand beside each other, on as many lines as they need."""
    inside = "".join(f'<div style="min-width:0;padding:4px 8px">{_pane(p)}</div>' for p in shown)
    return f'<div style="{WRAPPING}">{inside}</div>' if inside else ""


def sides(block: Sides) -> str:
    """Each row's title, its drawing if it has one, and its numbers on each side."""
    everything = [pane for row in block.rows for side in row.sides for pane in side]
    needed = [sum(_widths(grid)) for pane in everything for grid in pane.grids]
    needed += [220 for pane in everything if pane.folded]
    width = int(min(max([110, *needed]), 470)) + 20
    tables = [_row(block, row, width) for row in block.rows]
    room = _MAX_BYTES - len("".join(tables).encode(errors="replace"))
    drawn = _drawings(block, room) if block.drawings else {}
    rule = f"border-top:{RULE};margin-top:4px;padding-top:2px"
    parts = []
    for at, row in enumerate(block.rows):
        if row.title:
            parts.append(f'<div style="{rule}"><b>{escape(row.title)}</b></div>')
        parts += [drawn.get(at, ""), tables[at]]
    return "".join(parts)


def _box(box: Box, style: str) -> str:
    value = f"<b>{escape(box.value)}</b>" if box.elements else escape(box.value)
    elements = "<br>".join(map(escape, box.elements)) or "&nbsp;"
    return (
        f'<td style="{style if box.elements else _UNUSED};{_BOX}">{escape(box.place)}<br>'
        f'<span style="font-size:14px">{value}</span><br>{elements}</td>'
    )


def boxes(block: Boxes) -> str:
    """Small tables, so that the memory wraps like a line of text."""
    style = _VIEW if block.is_shared else _COPY
    tables = (
        '<div style="display:inline-block;vertical-align:top;margin:2px 4px 6px 0">'
        '<table style="margin:0;font-size:10px;font-family:monospace;line-height:1.3">'
        f"<tr {_CLEAR}>{''.join(_box(box, style) for box in group)}</tr></table></div>"
        for group in block.groups
    )
    return f"<div>{''.join(tables)}</div>"
