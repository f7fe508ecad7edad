"""The blocks that every report is made of. They are plain data, and hold no markup.

A report lists its blocks once. `text.to_text` and `html.to_html` paint them, and escape whatever
they are given. nbval checks the text, so what varies by machine goes in a `Fold` or a `Drawing`,
which the text leaves out. The blocks inside a `Fold` or an `Entry` may be a generator, and are then
made only by a painter that shows them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .panes import Pane
from .values import Index, Values

KINDS = {
    "differs": ("≠", "differs silently"),
    "loud": ("!", "differs with an error"),
    "inconclusive": ("?", "inconclusive"),
    "same": ("=", "same"),
}
"""The glyph and the words for each kind of verdict, in the order in which to show them."""
GLYPHS = {kind: glyph for kind, (glyph, _) in KINDS.items()}


@dataclass(frozen=True)
class Span:
    """Some words within a line, in one style."""

    words: str
    style: Literal["plain", "bold", "faint", "code", "prose", "live", "old", "new"] = "plain"
    """In `prose`, backticks mark code. `live` words are dropped from a page with no kernel.
    `old` and `new` mark what a rewrite takes out and puts in."""
    link: str = ""


@dataclass(frozen=True)
class Badge:
    """A kind of verdict's glyph and some words, on its colour."""

    kind: str
    words: str = ""
    tooltip: str = ""

    def __str__(self) -> str:
        return f"{GLYPHS[self.kind]} {self.words}".rstrip()


Text = str | Span | Badge | Sequence["Text"]
"""One line. The parts of a sequence are joined with nothing between them."""


@dataclass
class Banner:
    """A report's headline, on the colour of a kind of verdict."""

    kind: str
    words: str
    glyph_in_text: bool = True


@dataclass
class Heading:
    """The title of a section. In the text it starts with `##`, as in Markdown."""

    words: str


@dataclass
class Sentence:
    """A line of text, after a bold tag if there is one: "value: 3 of 6 elements differ"."""

    text: Text
    tag: str = ""


@dataclass
class Gap:
    """An empty line in the text, and a little space in HTML."""


@dataclass
class Table:
    """Rows of cells, the header first. The HTML shows no table that has only a header."""

    rows: Sequence[Sequence[Text]]


@dataclass
class Code:
    """Source code, with a Copy button in HTML."""

    source: str
    whole: str = ""
    """The script that the source is a part of. The HTML folds it, and it is what gets copied."""
    indent: int = 4
    """In the text."""


@dataclass
class Verbatim:
    """Lines in a fixed-width font, such as a traceback or a list of names."""

    text: Text


class Line(NamedTuple):
    """A line of a `Listing`."""

    text: str
    kind: str = ""
    """The kind of verdict whose colour it has."""
    bold: bool = False
    notes: Sequence[Text] = ()
    """Shown beside the line in HTML, and under it in the text, after a `^`."""


@dataclass
class Listing:
    """Source code whose lines are marked one by one, as in a trace or a diff."""

    lines: Sequence[Line]
    whole: str = ""
    """A script for the HTML to fold, with a Copy button."""


@dataclass
class Fold:
    """A title that opens into more blocks."""

    title: Text
    blocks: Iterable[Block]
    opened: bool = False
    in_text: Literal["nothing", "title", "everything"] = "nothing"
    """How much the text shows. It indents the blocks under the title."""
    boxed: bool = False
    data: Mapping[str, str] = field(default_factory=dict)
    """The element's `data-` attributes, for a page's script."""


class Entry(NamedTuple):
    """A row of `Entries`, and the blocks that it opens into."""

    cells: Sequence[Text]
    blocks: Iterable[Block] | None = None
    opened: bool = False


@dataclass
class Entries:
    """A table in the text. In HTML its rows are lines that wrap, and open at the page's width."""

    rows: Sequence[Entry]
    header: Sequence[str] = ()
    """Only the text has it."""


@dataclass
class Columns:
    """Blocks side by side where there is room, and else one after another, as in the text."""

    columns: Sequence[Sequence[Block]]


@dataclass
class Drawing:
    """A picture, which only the HTML has. It is drawn by a function of `views`, when painted."""

    draw: Callable[[], str]


class Box(NamedTuple):
    """One place in memory."""

    place: str
    value: str
    elements: Sequence[str]
    """The indices of the result's elements that lie there."""


@dataclass
class Boxes:
    """A stretch of memory, in groups that wrap like words. Only the HTML has it."""

    groups: Sequence[Sequence[Box]]
    is_shared: bool


@dataclass
class Panes:
    """Values that belong to no one side, such as inputs."""

    panes: Sequence[Pane]


@dataclass
class Row:
    """One value of `Sides`: its title, and each side's panes."""

    title: str
    sides: list[list[Pane]]
    drawn: Values | None = None
    """A value too large to read as numbers. Only the HTML draws it."""
    focus: Index | None = None
    """The element whose slice to draw, if not the one that the text names."""


@dataclass
class Sides:
    """Each target's values, side by side."""

    columns: Sequence[tuple[str, str]]
    """Each side's label, and its version and device."""
    rows: Sequence[Row]
    drawings: bool = True
    """Whether to draw large values, which takes time and space."""


@dataclass
class Either:
    """For the rare part of a report that must read otherwise in text than in HTML."""

    text: Iterable[Block] = ()
    html: Iterable[Block] = ()


Block = (
    Banner | Heading | Sentence | Gap | Table | Code | Verbatim | Listing | Fold | Entries
    | Columns | Drawing | Boxes | Panes | Sides | Either
)  # fmt: skip

LEGEND = Sentence([[Badge(kind, words), "   "] for kind, (_, words) in KINDS.items()])


def tagged(pairs: Iterable[tuple[str, str]]) -> list[Block]:
    """A Sentence for each tag and its words."""
    return [Sentence(words, tag) for tag, words in pairs]
