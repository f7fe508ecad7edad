"""The atlas's table with a search box, in which a click opens the side-by-side view."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from html import escape

import ipywidgets

from ..core.record import Record
from ..fix.widget import CaseView
from ..views import html, listing, matrix
from ..views.widgets import Panel, row
from . import view

_PAGE = 10
_HINT = f"<i>Click an op, or one of its cells. {view.BLANK}</i>"
_BLANK = "\N{NO-BREAK SPACE}"  # a button whose description becomes empty keeps its old one


class AtlasView(Panel):
    def __init__(self, table: view.Table, card: Callable[[str], str]) -> None:
        """`card` gives HTML for a search that names one API."""
        self._table, self._card = table, card
        self._shown: list[view.Row] = []
        self._styles = {
            kind: ipywidgets.ButtonStyle(button_color=colour)
            for kind, colour in {**html.COLOURS, "": "transparent"}.items()
        }
        self.search = ipywidgets.Text(placeholder="An API or a finding: F.pad, NaN")
        self.pager = ipywidgets.Dropdown(layout={"width": "auto"})
        self.opened = CaseView()
        self.detail = self.opened.picture
        self.findings = ipywidgets.Select(description="findings", layout={"width": "auto"})
        self.findings.observe(lambda _: self._show(), "index")
        fit = ipywidgets.Layout(width="auto", height="24px", margin="1px", padding="0 4px")
        self._heads = [
            ipywidgets.HTML(f'<div class="compatkit-head">{name}</div>', layout={"margin": "0"})
            for name in ("", *map(view.DTYPES.__getitem__, table.dtypes))
        ]
        self._heads[0].add_class("compatkit-name")
        # One page of buttons, relabelled on each keystroke: making widgets is slow.
        self.buttons = [
            [ipywidgets.Button(layout=fit, style=self._styles[""]) for _ in self._heads]
            for _ in table.rows[:_PAGE]
        ]
        for at, line in enumerate(self.buttons):
            line[0].add_class("compatkit-name")
            for button, dtype in zip(line, (None, *table.dtypes)):
                button.on_click(functools.partial(self._open, at, dtype))
        # Where room is short, the style sheet gives each name a line, and drops their column.
        columns = f"var(--names, max-content) repeat({len(table.dtypes)}, minmax(0, 42px))"
        self._grid = ipywidgets.GridBox(layout={"grid_template_columns": columns})
        self._grid.add_class("compatkit-crowded")
        self.search.observe(lambda _: self._find(), "value")
        self.pager.observe(lambda _: self._fill(), "value")
        self._find()
        top = ipywidgets.HTML(html.scrolling(view.heading_html(table)))
        controls, legend = row([self.search, self.pager]), ipywidgets.HTML(matrix.legend())
        super().__init__([top, controls, self._grid, legend, self.findings, self.opened])

    def _find(self) -> None:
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
            self.opened.show(card)

    def _fill(self) -> None:
        start = self.pager.value or 0
        self._shown = self._found[start : start + _PAGE]
        for op, (name, *cells) in zip(self._shown, self.buttons):
            name.description = op.title
            for button, cell in zip(cells, map(op.cell, self._table.dtypes)):
                button.description, button.style = view.glyph(cell) or _BLANK, self._styles[cell]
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
            (f"{view.glyph(listing.kind(each))} {each.labels['finding']}", at)
            for at, each in enumerate(findings)
        ]
        self.findings.index = 0 if findings else None
        self.findings.rows = min(len(findings), 6)
        self.findings.layout.display = None if len(findings) > 1 else "none"
        self._show()

    def _show(self) -> None:
        finding = self._offered[self.findings.index or 0] if self._offered else None
        words = f"<div><b>{escape(self._sentence)}</b></div>" if self._sentence else _HINT
        body = view.finding_html(finding, opened=True) if finding else ""
        self.opened.show(html.scrolling(words + body), finding)

    def text_form(self) -> str:
        return view.as_text(self._table)

    def html_form(self) -> str:
        table, before = self._table, self.opened.html_form() if self._sentence else ""
        if self._found and (self.search.value or self.pager.value):
            table = copy.copy(table)
            table.rows = self._shown
            table.findings = [each for op in self._shown for each in op.findings]
        return before + view.as_html(table)
