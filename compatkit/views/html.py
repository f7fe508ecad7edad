"""Paints a picture as HTML.

An untrusted notebook loses style sheets and GitHub loses all CSS, so the markup is real tables,
colours are inline and translucent (they suit both themes), and every mark is bold with a glyph.
Nor is there a media query, so whatever may not fit is a flex item, which moves to the next line.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from html import escape

from . import heat
from .copying import copyable
from .grids import Cell, Grid
from .panes import Pane
from .picture import GLYPHS, Picture, Row

# From the Okabe-Ito palette, which stays distinct under the common colour deficiencies.
COLOURS = {
    "same": "rgba(0,114,178,0.22)",
    "differs": "rgba(213,94,0,0.38)",
    "loud": "rgba(230,159,0,0.22)",
    "inconclusive": "rgba(128,128,128,0.22)",
}
_LEFT = "text-align:left;vertical-align:top"
_CLEAR = 'style="background-color:rgba(0,0,0,0)"'
_RULE = "1px solid rgba(128,128,128,0.4)"
FAINT = "color:rgb(128,128,128);font-weight:normal"
_INDEX = f"{FAINT};font-size:10px;padding:1px 3px;white-space:nowrap"
_WRAPPING = "display:flex;flex-wrap:wrap;align-items:flex-start"
_CHARACTER, _PHONE = 7.3, 240
"""In pixels: a digit of a grid, and what is left for a grid in JupyterLab on a 390 px screen."""
_MAX_BYTES, _MAX_DRAWINGS = 140_000, 2


def pre(text: str) -> str:
    style = "white-space:pre-wrap;word-break:normal;overflow-wrap:break-word"
    style += ";text-align:left;margin:2px 0"
    return f'<pre style="{style};background-color:rgba(0,0,0,0)">{escape(text)}</pre>'


def prose(text: str) -> str:
    """A sentence of the kit's or a teacher's, in which backticks mark code."""
    return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text))


def fold(title: str, body: str, opened: bool = False) -> str:
    """`body` is HTML."""
    return f"<details{' open' * opened}><summary>{escape(title)}</summary>{body}</details>"


def banner(verdict: str, text: str) -> str:
    colour = COLOURS.get(verdict, COLOURS["inconclusive"])
    return (
        f'<div style="background-color:{colour};padding:5px 10px;border-radius:4px;margin:2px 0">'
        f"<b>{GLYPHS.get(verdict, '')} {escape(text)}</b></div>"
    )


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """A left-aligned table; the cells are HTML."""
    head = "".join(f'<th style="{_LEFT}">{cell}</th>' for cell in header)
    lines = ("".join(f'<td style="{_LEFT}">{cell}</td>' for cell in row) for row in rows)
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return (
        f'<table style="margin:4px 0"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    )


def scrolling(body: str) -> str:
    # JupyterLab's classes: its table style, inside widgets too, and no maths in users' `$`.
    classes = "jp-RenderedHTMLCommon tex2jax_ignore mathjax_ignore"
    style = "overflow-x:auto;overflow-wrap:break-word;line-height:1.35;padding-right:0"
    return f'<div class="{classes}" style="{style}">{body}</div>'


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


def _block(shown: Grid, start: int, stop: int) -> str:
    labels = shown.rows if start == 0 else []
    numbers = "".join(f'<th style="{_INDEX}">[{n}]</th>' for n in shown.columns[start:stop])
    rows = [f"<tr {_CLEAR}>{'<th></th>' * bool(labels)}{numbers}</tr>"] if numbers else []
    for at, cells in enumerate(shown.cells):
        number = f'<th style="{_INDEX}">[{labels[at]}]</th>' if labels else ""
        rows.append(f"<tr>{number}{''.join(map(_cell, cells[start:stop]))}</tr>")
    style = "margin:0 0 4px;font-family:monospace;font-size:12px;table-layout:auto"
    return f'<table style="{style}">{"".join(rows)}</table>'


def grid(shown: Grid) -> str:
    """Blocks of columns that look like one table, and break into lines on a narrow screen."""
    taken, *widths = _widths(shown)
    starts = [0]
    for at, width in enumerate(widths):
        if at and taken + width > _PHONE:
            starts.append(at)
            taken = 0
        taken += width
    blocks = "".join(_block(shown, *span) for span in zip(starts, [*starts[1:], len(widths)]))
    caption = f'<div style="{FAINT}">{shown.caption}</div>' if shown.caption else ""
    return f'{caption}<div style="{_WRAPPING}">{blocks}</div>'


def _pane(pane: Pane) -> str:
    heading = escape(pane.heading)
    if pane.marked:
        heading = f'<b style="background-color:{COLOURS["differs"]};padding:0 4px">{heading} ≠</b>'
    parts = [f'<div style="font-family:monospace">{heading}</div>'] if heading else []
    parts += map(grid, pane.grids)
    parts += (f'<div style="max-width:36em">{escape(line)}</div>' for line in pane.lines)
    if pane.folded:
        title, words = pane.folded
        parts.append(f'<div style="max-width:36em;{FAINT}">{fold(title, pre(words))}</div>')
    return "".join(parts)


def sentences(pairs: list[tuple[str, str]]) -> str:
    return "".join(f"<div><b>{escape(tag)}:</b> {escape(words)}</div>" for tag, words in pairs)


def _sides(picture: Picture, row: Row, width: int) -> str:
    """Each side has its name over it, since the sides stack where they lack `width` each."""
    style = f"{_LEFT};display:block;flex:1 1 {width}px;min-width:0;box-sizing:border-box"
    style += f";padding:2px 8px;margin:2px 0;border-left:{_RULE}"
    cells = ""
    for (name, more), panes in zip(picture.columns, row.sides):
        label = f"<b>{escape(name)}</b>" if row is picture.rows[0] else ""
        label += f' <span style="{FAINT}">{escape(more if label else name)}</span>'
        cells += f'<td style="{style}"><div>{label}</div>{"".join(map(_pane, panes))}</td>'
    block = "display:block;margin:2px 0;font-size:13px"
    return (
        f'<table style="{block};max-width:{max(width, 380) * len(row.sides)}px">'
        '<tbody style="display:block">'
        f'<tr style="display:flex;flex-wrap:wrap;padding:0;background-color:rgba(0,0,0,0)">'
        f"{cells}</tr></tbody></table>"
    )


def _drawings(picture: Picture, room: int) -> dict[int, str]:
    """By row, for as many as `room` has the bytes: those that differ, or else the first."""
    large = {at: row.drawn for at, row in enumerate(picture.rows) if row.drawn}
    chosen = [at for at, values in large.items() if values.differing] or list(large)[:1]
    drawn: dict[int, str] = {}
    for at in chosen[:_MAX_DRAWINGS]:
        focus = picture.rows[at].focus
        try:
            images = heat.draw(large[at], focus or large[at].focus)
        except Exception as error:  # the numbers are shown all the same
            images = escape(f"It could not be drawn: {error!r:.300}")
        if (room := room - len(images)) < 0:
            break
        hint = "<code>ck.slices(result)</code> picks a slice and reads exact values."
        drawn[at] = f'<div style="{_WRAPPING};gap:4px 12px;margin:4px 0">{images}</div>'
        drawn[at] += (
            f'<div class="needs-kernel" style="{FAINT}">{hint}</div>'
            if at == chosen[0] and not focus
            else ""
        )
    return drawn


def paint(picture: Picture, drawings: bool = True, more: str = "") -> str:
    """A page of many pictures may do without `drawings`, which take time and space.

    `more` is HTML to show between the explanation and the notes.
    """
    panes = [pane for row in picture.rows for side in row.sides for pane in side]
    widths = [sum(_widths(each)) for pane in panes for each in pane.grids]
    width = int(min(max([110, *widths, *(220 for pane in panes if pane.folded)]), 470)) + 20
    tables = [_sides(picture, row, width) for row in picture.rows]
    caption = f"<div>with <code>{escape(picture.caption)}</code></div>" if picture.caption else ""
    above = "".join(
        f'<div style="min-width:0;padding:4px 8px">{_pane(pane)}</div>' for pane in picture.above
    )
    head = banner(picture.verdict, picture.headline) + caption + sentences(picture.findings)
    head += f'<div style="{_WRAPPING}">{above}</div>' if above else ""
    foot = sentences(picture.notes)
    foot += "".join(fold(title, pre(code[:8000]), True) for title, code in picture.listings)
    if picture.small_print:
        tags = ", ".join(tag for tag, _ in picture.small_print)
        foot += f'<div style="{FAINT}">{fold(tags, sentences(picture.small_print))}</div>'
    room = _MAX_BYTES - len("".join([head, *tables, foot]).encode(errors="replace"))
    drawn = _drawings(picture, room) if drawings else {}
    rule = f"border-top:{_RULE};margin-top:4px;padding-top:2px"
    titles = (
        row.title and f'<div style="{rule}"><b>{escape(row.title)}</b></div>'
        for row in picture.rows
    )
    body = "".join(t + drawn.get(at, "") + tables[at] for at, t in enumerate(titles))
    return scrolling(head + body + more + foot)


def code(source: str, whole: str = "") -> str:
    """A snippet as a block of its own. If it is part of a `whole`, that is what gets copied."""
    body = pre(source.strip("\n"))
    if whole:
        body += fold("The whole script, with its helpers", pre(whole.strip("\n")))
    style = f"border-left:3px solid {COLOURS['inconclusive']};padding:2px 10px;margin:6px 0"
    return scrolling(f'<div style="{style}">{copyable(body)}</div>')
