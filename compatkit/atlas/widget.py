"""The atlas's table with a search box, in which a click opens the side-by-side view."""

from __future__ import annotations

import functools
from html import escape

import ipywidgets

from ..views import html, matrix
from ..views.widgets import Panel
from . import view

_PAGE = 10


class AtlasView(Panel):
    def __init__(self, table: view.Table) -> None:
        self._table = table
        self._shown: list[view.Row] = []
        self._styles = {
            kind: ipywidgets.ButtonStyle(button_color=colour)
            for kind, colour in {**html.COLOURS, "": "transparent"}.items()
        }
        self.search = ipywidgets.Text(placeholder="An op or a finding: narrow, NaN")
        self.pager = ipywidgets.Dropdown(layout={"width": "auto"})
        self.detail = ipywidgets.HTML(f"<i>Click an op, or one of its cells. {view.BLANK}</i>")
        fit = ipywidgets.Layout(width="auto", height="24px", margin="1px", padding="0 6px")
        self._heads = [
            ipywidgets.HTML(f'<div style="text-align:center">{escape(name)}</div>')
            for name in ("", *map(view.DTYPES.__getitem__, table.dtypes))
        ]
        # One page of buttons, relabelled on each keystroke: making widgets is slow.
        self.buttons = [
            [ipywidgets.Button(layout=fit, style=self._styles[""]) for _ in self._heads]
            for _ in table.rows[:_PAGE]
        ]
        for at, line in enumerate(self.buttons):
            for button, dtype in zip(line, (None, *table.dtypes)):
                button.on_click(functools.partial(self._open, at, dtype))
        columns = f"max-content repeat({len(table.dtypes)}, 42px)"
        self._grid = ipywidgets.GridBox(
            layout={"grid_template_columns": columns, "overflow": "auto"}
        )
        self.search.observe(lambda _: self._find(), "value")
        self.pager.observe(lambda _: self._fill(), "value")
        self._find()
        top = ipywidgets.HTML(html.scrolling(view.heading_html(table)))
        controls = ipywidgets.HBox([self.search, self.pager])
        super().__init__([top, controls, self._grid, ipywidgets.HTML(matrix.legend()), self.detail])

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

    def _fill(self) -> None:
        start = self.pager.value or 0
        self._shown = self._found[start : start + _PAGE]
        for row, (name, *cells) in zip(self._shown, self.buttons):
            name.description = row.title
            for button, cell in zip(cells, map(row.cell, self._table.dtypes)):
                button.description, button.style = view.glyph(cell), self._styles[cell]
        lines = self.buttons[: len(self._shown)]
        self._grid.children = [*self._heads, *(button for line in lines for button in line)]

    def _open(self, at: int, dtype: str | None, _: object) -> None:
        self.detail.value = view.detail_html(self._shown[at], dtype)

    def text_form(self) -> str:
        return view.as_text(self._table)

    def html_form(self) -> str:
        return view.as_html(self._table)
