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


class Cell(NamedTuple):
    text: str
    html: str


Row = Sequence[Cell | str]
"""Plain strings are text, and never markup."""


def badge(kind: str, words: str = "", title: str = "") -> Cell:
    """The kind's glyph and `words`, on its colour. `title` shows on hovering."""
    label = f"{KINDS[kind][0]} {words}".rstrip()
    style = f"background-color:{html.COLOURS[kind]};padding:1px 6px;white-space:nowrap"
    hover = f' title="{escape(title)}"' if title else ""
    return Cell(label, f'<span style="{style}"{hover}>{escape(label)}</span>')


def snippet(code: str, inside: str = "") -> Cell:
    """A line of code that opens into `inside`, which is HTML."""
    line = f"<code>{escape(code)}</code>"
    return Cell(code, f"<details><summary>{line}</summary>{inside}</details>" if inside else line)


_KEYS = [badge(kind, words) for kind, (_, words) in KINDS.items()]
LEGEND = Cell("   ".join(key.text for key in _KEYS), " ".join(key.html for key in _KEYS))


def as_text(rows: Iterable[Row]) -> list[str]:
    return text.table([[c if isinstance(c, str) else c.text for c in row] for row in rows])


def as_html(rows: Iterable[Row]) -> str:
    """The first row is the header. With no other, there is no table."""
    header, *body = ([escape(c) if isinstance(c, str) else c.html for c in row] for row in rows)
    return html.table(header, body) if body else ""
