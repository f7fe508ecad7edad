"""The table of verdicts that lists, matrices, changes and the atlas show, as text or as HTML."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from . import html, text

KINDS = {
    "differs": ("≠", "differs silently"),
    "loud": ("!", "differs with an error"),
    "inconclusive": ("?", "inconclusive"),
    "same": ("=", "same"),
}
"""The glyph and the words for each kind of verdict, in the order in which to show them."""
_WIDEST = 60


class Cell(NamedTuple):
    text: str
    html: str
    room: int = 0
    """The letters that it needs across in HTML, if more than its text."""


Row = Sequence[Cell | str]
"""Plain strings are text, and never markup."""


def badge(kind: str, words: str = "", title: str = "") -> Cell:
    """The kind's glyph and `words`, on its colour. `title` shows on hovering."""
    label = f"{KINDS[kind][0]} {words}".rstrip()
    style, inside = f"background-color:{html.COLOURS[kind]}", escape(label)
    if words:  # in too narrow a place they drop to a second line, which is hidden
        style += ";display:inline-block;vertical-align:top;max-width:100%;height:1.4em"
        style += ";line-height:1.4;overflow:hidden;text-indent:6px"
        inside = (
            f'{label[0]} <span style="white-space:nowrap;padding-right:6px">{inside[2:]}</span>'
        )
    else:
        style += ";padding:1px 6px"
    hover = f' title="{escape(title)}"' if title else ""
    return Cell(label, f'<span style="{style}"{hover}>{inside}</span>')


def snippet(code: str, inside: str = "") -> Cell:
    """A line of code that opens into `inside`, which is HTML."""
    line = f'<code style="white-space:pre-wrap;word-wrap:break-word">{escape(code)}</code>'
    if not inside:
        return Cell(code, line)
    return Cell(code, f"<details><summary>{line}</summary>{inside}</details>", room=48)


_KEYS = [badge(kind, words) for kind, (_, words) in KINDS.items()]
LEGEND = Cell("   ".join(key.text for key in _KEYS), " ".join(key.html for key in _KEYS))


def as_text(rows: Iterable[Row]) -> list[str]:
    return text.table([[c if isinstance(c, str) else c.text for c in row] for row in rows])


def ems(letters: int) -> float:
    """Room for that many letters, and some padding."""
    return round(0.6 * letters + 2, 1)


def as_html(rows: Iterable[Row]) -> str:
    """The first row is the header. With no other, there is no table.

    It is as wide as its text, or else as the page: then words wrap, and a badge shows only
    its glyph. That takes fixed shares, as an untrusted notebook has no style sheet to ask.
    """
    header, *body = ([Cell(c, escape(c)) if isinstance(c, str) else c for c in row] for row in rows)
    if not body:
        return ""
    letters = (max(max(len(c.text), c.room) for c in column) for column in zip(header, *body))
    widths = [ems(min(count, _WIDEST)) for count in letters]
    style = "text-align:left;vertical-align:top;padding:4px 2px;overflow:hidden"
    head = "".join(
        f'<th style="{style};width:{width / sum(widths):.1%}">{cell.html}</th>'
        for cell, width in zip(header, widths)
    )
    lines = ("".join(f'<td style="{style}">{cell.html}</td>' for cell in row) for row in body)
    return (
        f'<div style="max-width:{sum(widths):.0f}em;font-size:12px">'
        '<table style="margin:4px 0;width:100%;table-layout:fixed;word-wrap:break-word">'
        f"<thead><tr>{head}</tr></thead>"
        f"<tbody>{''.join(f'<tr>{line}</tr>' for line in lines)}</tbody></table></div>"
    )
