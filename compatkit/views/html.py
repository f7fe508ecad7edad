"""Paints a picture as HTML.

An untrusted notebook loses style sheets and GitHub loses all CSS, so the markup is real tables,
colours are inline and translucent (they suit both themes), and every mark is bold with a glyph.
"""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from .copying import copyable
from .grids import Cell, Grid
from .picture import GLYPHS, Pane, Picture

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
_FAINT = "color:rgb(128,128,128);font-weight:normal"
_INDEX = f"{_FAINT};font-size:10px;padding:1px 5px"


def pre(text: str) -> str:
    style = "white-space:pre-wrap;word-break:normal;text-align:left;margin:2px 0"
    return f'<pre style="{style};background-color:rgba(0,0,0,0)">{escape(text)}</pre>'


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
    return f'<div class="{classes}" style="overflow-x:auto;line-height:1.35">{body}</div>'


def _cell(cell: Cell) -> str:
    text = f"<b>{escape(cell.text)}&nbsp;≠</b>" if cell.marked else escape(cell.text)
    shade = cell.shade or (COLOURS["differs"] if cell.marked else "")
    return f'<td style="background-color:{shade}">{text}</td>' if shade else f"<td>{text}</td>"


def grid(shown: Grid) -> str:
    numbers = "".join(f'<th style="{_INDEX}">[{number}]</th>' for number in shown.columns)
    rows = [f"<tr {_CLEAR}>{'<th></th>' * bool(shown.rows)}{numbers}</tr>"] if numbers else []
    for at, cells in enumerate(shown.cells):
        number = f'<th style="{_INDEX}">[{shown.rows[at]}]</th>' if shown.rows else ""
        rows.append(f"<tr>{number}{''.join(map(_cell, cells))}</tr>")
    caption = f'<div style="{_FAINT}">{shown.caption}</div>' if shown.caption else ""
    style = "margin:0 0 4px;font-family:monospace;font-size:13px;white-space:nowrap"
    return f'{caption}<table style="{style}">{"".join(rows)}</table>'


def _pane(pane: Pane) -> str:
    heading = escape(pane.heading)
    if pane.marked:
        heading = f'<b style="background-color:{COLOURS["differs"]};padding:0 4px">{heading} ≠</b>'
    parts = [f'<div style="font-family:monospace">{heading}</div>'] if heading else []
    parts += map(grid, pane.grids)
    parts += (f'<div style="max-width:36em">{escape(line)}</div>' for line in pane.lines)
    if pane.folded:
        title, words = pane.folded
        parts.append(f'<div style="max-width:36em;{_FAINT}">{fold(title, pre(words))}</div>')
    return "".join(parts)


def paint(picture: Picture) -> str:
    def line(tag: str, cells: list[str]) -> str:
        styles = [
            f"{_LEFT};padding:3px 14px 3px 8px" + f";border-left:{_RULE}" * bool(at)
            for at in range(len(cells))
        ]
        inner = "".join(f'<{tag} style="{s}">{c}</{tag}>' for s, c in zip(styles, cells))
        return f"<tr {_CLEAR}>{inner}</tr>"

    names = [
        f'{escape(name)} <span style="{_FAINT}">{escape(more)}</span>'
        for name, more in picture.columns
    ]
    rows = [line("th", names)]
    for row in picture.rows:
        if row.title:
            rows.append(
                f'<tr {_CLEAR}><th colspan="{len(names)}" style="{_LEFT};padding:3px 8px;'
                f'border-top:{_RULE}">{escape(row.title)}</th></tr>'
            )
        rows.append(line("td", ["".join(map(_pane, panes)) for panes in row.sides]))
    findings = "".join(
        f"<div><b>{escape(tag)}:</b> {escape(sentence)}</div>" for tag, sentence in picture.findings
    )
    listings = "".join(fold(title, pre(code[:8000]), True) for title, code in picture.listings)
    caption = f"<div>with <code>{escape(picture.caption)}</code></div>" if picture.caption else ""
    above = "".join(
        f'<div style="display:inline-block;vertical-align:top;padding:4px 8px">{_pane(pane)}</div>'
        for pane in picture.above
    )
    return scrolling(
        f"{banner(picture.verdict, picture.headline)}{caption}{above}"
        f'<table style="margin:4px 0;font-size:13px;table-layout:auto">{"".join(rows)}</table>'
        f"{findings}{listings}"
    )


def code(source: str, whole: str = "") -> str:
    """A snippet as a block of its own. If it is part of a `whole`, that is what gets copied."""
    body = pre(source.strip("\n"))
    if whole:
        body += fold("The whole script, with its helpers", pre(whole.strip("\n")))
    style = f"border-left:3px solid {COLOURS['inconclusive']};padding:2px 10px;margin:6px 0"
    return scrolling(f'<div style="{style}">{copyable(body)}</div>')
