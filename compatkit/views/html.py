"""Paints blocks as HTML. `markup` says why it uses inline styles and real tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from html import escape

from . import blocks as b
from . import html_values
from .markup import COLOURS, FAINT, LEFT, RULE, WRAPPING, copyable
from .text import plain

_WIDEST = 60
"""The most letters by which a table's column is measured."""
_TRIANGLE = "1.06em"
"""The width of the mark before a fold's title."""
_STYLES = {
    "plain": "{}",
    "prose": "{}",
    "bold": "<b>{}</b>",
    "faint": f'<span style="{FAINT}">{{}}</span>',
    "code": '<code style="white-space:pre-wrap;word-wrap:break-word">{}</code>',
    "live": '<span class="needs-kernel">{}</span>',
    "old": f'<b style="background-color:{COLOURS["differs"]}">{{}}</b>',
    "new": f'<b style="background-color:{COLOURS["same"]}">{{}}</b>',
}
_TOO_LONG_FOR_A_NAME = re.compile(r"[^\s()\[\]]{72}")
"""The longest name of an API, with its modules, has 63 characters."""
_LONG_RUN = re.compile(r"\S{29}")
"""More letters without a space than fit on a phone."""
_TAG_OR_BRACKET = re.compile(r"(<[^>]*>)|\((?=(?:<[^>]*>)*[A-Za-z_])|[)\]](?=(?:<[^>]*>)*\.)")
"""A tag, or a bracket that an argument's name or a method call follows."""


def to_html(blocks: Iterable[b.Block]) -> str:
    """The blocks as one element, for a notebook's output, a widget or a page."""
    # JupyterLab's classes: its table style, inside widgets too, and no maths in users' `$`.
    classes = "jp-RenderedHTMLCommon tex2jax_ignore mathjax_ignore"
    style = "overflow-x:auto;overflow-wrap:break-word;line-height:1.35;padding-right:0"
    return f'<div class="{classes}" style="{style}">{_blocks(blocks)}</div>'


def _blocks(blocks: Iterable[b.Block]) -> str:
    return "".join(map(_block, blocks))


def _block(block: b.Block) -> str:
    """Paints one block."""
    match block:
        case b.Banner(kind, words):
            style = f"background-color:{COLOURS[kind]};padding:5px 10px;border-radius:4px"
            title = f"<b>{b.GLYPHS[kind]} {escape(words)}</b>"
            return f'<div style="{style};margin:2px 0">{title}</div>'
        case b.Heading(words):
            style = f"font-size:1.4em;margin:18px 0 8px;padding-bottom:3px;border-bottom:{RULE}"
            return f'<h2 style="{style}">{escape(words)}</h2>'
        case b.Sentence(text, tag):
            return f"<div>{f'<b>{escape(tag)}:</b> ' if tag else ''}{inline(text)}</div>"
        case b.Gap():
            return '<div style="height:6px"></div>'
        case b.Table(rows):
            return _table(rows)
        case b.Entries(entries):
            return _entries(entries)
        case b.Code():
            return _code(block)
        case b.Verbatim(text):
            return _pre(text)
        case b.Listing():
            return _listing(block)
        case b.Fold():
            return _fold(block)
        case b.Columns(columns):
            column = '<div style="flex:1 1 20em;min-width:0;overflow-wrap:anywhere">{}</div>'
            inside = "".join(column.format(_blocks(each)) for each in columns)
            return f'<div style="{WRAPPING};gap:0 16px;font-size:13px">{inside}</div>'
        case b.Drawing(draw):
            style = "display:inline-block;vertical-align:top;max-width:100%"
            return f'<div style="{style}">{draw()}</div>'
        case b.Boxes():
            return html_values.boxes(block)
        case b.Panes(panes):
            return html_values.panes(panes)
        case b.Sides():
            return html_values.sides(block)
        case b.Either(html=blocks):
            return _blocks(blocks)


def inline(text: b.Text) -> str:
    """A line's words, in their styles."""
    if isinstance(text, str):
        return escape(text)
    if isinstance(text, b.Badge):
        return _badge(text)
    if not isinstance(text, b.Span):
        return "".join(map(inline, text))
    words = escape(text.words)
    if text.style == "prose":
        words = re.sub(r"`([^`\n]+)`", r"<code>\1</code>", words)
    words = _STYLES[text.style].format(words)
    link = escape(text.link, quote=False).replace('"', "&quot;")
    return f'<a href="{link}">{words}</a>' if link else words


def _badge(badge: b.Badge) -> str:
    style, inside = f"background-color:{COLOURS[badge.kind]}", b.GLYPHS[badge.kind]
    if badge.words:  # in too narrow a place they drop to a second line, which is hidden
        style += ";display:inline-block;vertical-align:top;max-width:100%;height:1.4em"
        style += ";line-height:1.4;overflow:hidden;text-indent:6px"
        inside += (
            f' <span style="white-space:nowrap;padding-right:6px">{escape(badge.words)}</span>'
        )
    else:
        style += ";padding:1px 6px"
    tooltip = f' title="{escape(badge.tooltip)}"' if badge.tooltip else ""
    return f'<span style="{style}"{tooltip}>{inside}</span>'


def _letters(rows: Iterable[Sequence[b.Text]]) -> list[int]:
    """The length of each column's longest cell."""
    return [max(len(plain(cell)) for cell in column) for column in zip(*rows)]


def _table(rows: Sequence[Sequence[b.Text]]) -> str:
    """Paints a table that is as wide as its text, or else as the page.

    Its words then wrap, and a badge shows only its glyph. That takes fixed shares of the width, as
    an untrusted notebook has no style sheet.
    """
    if len(rows) < 2:
        return ""
    widths = [0.6 * min(count, _WIDEST) + 2 for count in _letters(rows)]
    style = f"{LEFT};padding:4px 2px;overflow:hidden"
    head = "".join(
        f'<th style="{style};width:{width / sum(widths):.1%}">{inline(cell)}</th>'
        for cell, width in zip(rows[0], widths)
    )
    lines = ("".join(f'<td style="{style}">{inline(c)}</td>' for c in row) for row in rows[1:])
    return (
        f'<div style="max-width:{sum(widths):.0f}em;font-size:12px">'
        '<table style="margin:4px 0;width:100%;table-layout:fixed;word-wrap:break-word">'
        f"<thead><tr>{head}</tr></thead>"
        f"<tbody>{''.join(f'<tr>{line}</tr>' for line in lines)}</tbody></table></div>"
    )


def _entries(entries: Sequence[b.Entry]) -> str:
    """Paints each entry as a line, whose cells line up with those of the others."""
    widths = [min(0.6 * count + 1.2, 13) for count in _letters(each.cells for each in entries)]
    painted = []
    for cells, blocks, opened in entries:
        padded = [
            f'<span style="display:inline-block;min-width:{width:.1f}em">{inline(cell)}</span>'
            for cell, width in zip(cells[:-1], widths)
        ]
        line = " ".join([*padded, inline(cells[-1])])
        if blocks is None:
            line = f'<div style="padding-left:{_TRIANGLE}">{line}</div>'
        else:
            line = _details(line, _blocks(blocks), opened)
        painted.append(f'<div style="padding:3px 0;font-size:13px">{line}</div>')
    return "".join(painted)


def _details(title: str, body: str, opened: bool, attributes: str = "") -> str:
    state = " open" if opened else ""
    return f"<details{state}{attributes}><summary>{title}</summary>{body}</details>"


def _fold(fold: b.Fold) -> str:
    attributes = "".join(f' data-{name}="{escape(value)}"' for name, value in fold.data.items())
    if fold.boxed:
        attributes += (
            ' style="border:1px solid gray;border-radius:4px;padding:3px 8px;margin:4px 0"'
        )
    body = f'<div style="margin:0 0 4px min({_TRIANGLE},1vw)">{_blocks(fold.blocks)}</div>'
    return _details(inline(fold.title), body, fold.opened, attributes)


def _wrapping(code: b.Text) -> str:
    """The style of code, which wraps between names. On a phone, an API's long name scrolls.

    Code with a word that is longer than any such name, such as a digest, wraps inside that word.
    """
    inside = "break-word" if _TOO_LONG_FOR_A_NAME.search(plain(code)) else "normal"
    return f"white-space:pre-wrap;word-break:normal;overflow-wrap:{inside};overflow-x:auto"


def _breakable(code: b.Text) -> str:
    """Paints code. If spaces are too few to wrap it at, it may also wrap after a bracket."""
    if not _LONG_RUN.search(plain(code)):
        return inline(code)
    return _TAG_OR_BRACKET.sub(lambda found: found[1] or f"{found[0]}<wbr>", inline(code))


def _pre(code: b.Text) -> str:
    style = f"{_wrapping(code)};text-align:left;margin:2px 0;background-color:rgba(0,0,0,0)"
    return f'<pre style="{style}">{_breakable(code)}</pre>'


def _code(code: b.Code) -> str:
    body = _pre(code.source.strip("\n"))
    if code.whole:
        body += _details("The whole script, with its helpers", _pre(code.whole.strip("\n")), False)
    style = f"border-left:3px solid {COLOURS['inconclusive']};padding:2px 10px;margin:6px 0"
    return f'<div style="{style}">{copyable(body)}</div>'


def _listing(listing: b.Listing) -> str:
    """Paints marked lines of code, with their notes beside them where there is room."""
    has_notes = any(line.notes for line in listing.lines)
    rows = []
    for line in listing.lines:
        style = f"font-family:monospace;{_wrapping(line.text)};flex:3 1 40em;min-width:0"
        style += ";padding:0 4px"
        if line.kind:
            style += f";background-color:{COLOURS[line.kind]}"
        words = _breakable(b.Span(line.text, "bold" if line.bold else "plain"))
        row = f'<div style="{style}">{words}</div>'
        if has_notes:
            notes = " ".join(map(inline, line.notes))
            row += f'<div style="flex:1 1 18em;padding-left:8px">{notes}</div>'
        rows.append(f'<div style="display:flex;flex-wrap:wrap;font-size:12px">{row}</div>')
    body = f'<div style="margin:4px 0">{"".join(rows)}</div>'
    if listing.whole:
        return copyable(body + _details("The whole script", _pre(listing.whole), False))
    return body
