"""The atlas's table with a search box, in which a click opens the side-by-side view."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable

import ipywidgets

from ..core.record import Record
from ..fix.widget import CaseView
from ..knowledge.findings import DTYPES
from ..views import headline
from ..views.blocks import GLYPHS, LEGEND, Badge, Block, Sentence, Span
from ..views.html import to_html
from ..views.markup import COLOURS
from ..views.text import to_text
from ..views.widgets import Panel, row
from . import report
from .card import Card
from .table import Row, Table

_PAGE = 10
_HINT = Span(f"Click an op, or one of its cells. {report.BLANK}", "faint")
_BLANK = "\N{NO-BREAK SPACE}"  # a button whose description becomes empty keeps its old one


class AtlasView(Panel):
    """The widget of an atlas: a search box, a page of its table, and the opened finding."""

    def __init__(self, table: Table, card: Callable[[str], Card | None]) -> None:
        """`card` answers a search that names one API."""
        self._table, self._card = table, card
        self._shown: list[Row] = []
        self._styles = {
            kind: ipywidgets.ButtonStyle(button_color=colour)
            for kind, colour in {**COLOURS, "": "transparent"}.items()
        }
        self.search = ipywidgets.Text(placeholder=report.SEARCH_HINT)
        self.pager = ipywidgets.Dropdown(layout={"width": "auto"})
        self.opened = CaseView()
        self.detail = self.opened.picture
        self.findings = ipywidgets.Select(description="findings", layout={"width": "auto"})
        self._make_grid()
        self.findings.observe(lambda _: self._show(), "index")
        self.search.observe(lambda _: self._find(), "value")
        self.pager.observe(lambda _: self._fill(), "value")
        self._find()
        top = ipywidgets.HTML(to_html(report.heading(table)))
        controls, legend = row([self.search, self.pager]), ipywidgets.HTML(to_html([LEGEND]))
        super().__init__([top, controls, self._grid, legend, self.findings, self.opened])

    def _make_grid(self) -> None:
        """Makes one page of buttons. Each keystroke relabels them, as making widgets is slow."""
        dtypes = self._table.dtypes
        fit = ipywidgets.Layout(width="auto", height="24px", margin="1px", padding="0 4px")
        self._heads = [
            ipywidgets.HTML(f'<div class="compatkit-head">{name}</div>', layout={"margin": "0"})
            for name in ("", *(DTYPES[dtype] for dtype in dtypes))
        ]
        self._heads[0].add_class("compatkit-name")
        self.buttons = [
            [ipywidgets.Button(layout=fit, style=self._styles[""]) for _ in self._heads]
            for _ in self._table.rows[:_PAGE]
        ]
        for at, line in enumerate(self.buttons):
            line[0].add_class("compatkit-name")
            for button, dtype in zip(line, (None, *dtypes)):
                button.on_click(functools.partial(self._open, at, dtype))
        # Where room is short, the style sheet gives each name a line, and drops their column.
        columns = f"var(--names, max-content) repeat({len(dtypes)}, minmax(0, 42px))"
        self._grid = ipywidgets.GridBox(layout={"grid_template_columns": columns})
        self._grid.add_class("compatkit-crowded")

    def _find(self) -> None:
        """Searches, and shows the first page of what is found."""
        self._found = self._table.search(self.search.value)
        count = len(self._found)
        pages = [
            (f"{at + 1} to {min(at + _PAGE, count)} of {count}", at)
            for at in range(0, count, _PAGE)
        ]
        self.pager.options = pages or [("no op matches", 0)]
        self.pager.value = 0
        self._fill()
        if card := self._card(self.search.value):
            self.opened.show(to_html(card.blocks()))

    def _fill(self) -> None:
        """Labels the buttons for the chosen page."""
        start = self.pager.value or 0
        self._shown = self._found[start : start + _PAGE]
        for op, (name, *cells) in zip(self._shown, self.buttons):
            name.description = op.title
            for button, kind in zip(cells, map(op.cell, self._table.dtypes)):
                button.description, button.style = GLYPHS.get(kind, _BLANK), self._styles[kind]
        self._offer("", [])
        lines = self.buttons[: len(self._shown)]
        self._grid.children = [*self._heads, *(button for line in lines for button in line)]

    def _open(self, at: int, dtype: str | None, _: object) -> None:
        if at < len(self._shown):  # a click may cross a keystroke
            self._offer(self._shown[at].sentence(dtype), self._shown[at].findings_in(dtype))
            self.opened.reveal()

    def _offer(self, sentence: str, findings: list[Record]) -> None:
        """Lists the findings to choose from, and shows the first."""
        self._sentence, self._offered = sentence, findings
        self.findings.options = [
            (str(Badge(headline.kind(each), each.labels["finding"])), at)
            for at, each in enumerate(findings)
        ]
        self.findings.index = 0 if findings else None
        self.findings.rows = min(len(findings), 6)
        self.findings.layout.display = None if len(findings) > 1 else "none"
        self._show()

    def _show(self) -> None:
        finding = self._offered[self.findings.index or 0] if self._offered else None
        blocks: list[Block] = [Sentence(Span(self._sentence, "bold") if self._sentence else _HINT)]
        if finding:
            blocks.append(report.finding_fold(finding, opened=True))
        self.opened.show(to_html(blocks), finding)

    def text_form(self) -> str:
        return to_text(report.table_blocks(self._table))

    def html_form(self) -> str:
        table = self._table
        if self._found and (self.search.value or self.pager.value):
            table = copy.copy(table)
            table.rows = self._shown
            table.findings = [each for op in self._shown for each in op.findings]
        opened = self.opened.html_form() if self._sentence else ""
        return opened + to_html(report.table_blocks(table))
