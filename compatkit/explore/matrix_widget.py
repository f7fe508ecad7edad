"""The sweep's matrix, in which a click opens a case under its row."""

from __future__ import annotations

from html import escape

import ipywidgets

from ..core.record import Record
from ..fix.widget import CaseView
from ..views import html, listing, matrix
from ..views.picture import picture
from ..views.widgets import Panel

_CELLS_A_PAGE = 160


class MatrixView(Panel):
    def __init__(self, shown: matrix.Matrix) -> None:
        self._shown = shown
        self._styles = {k: ipywidgets.ButtonStyle(button_color=c) for k, c in html.COLOURS.items()}
        self._fit = ipywidgets.Layout(width="auto", height="auto", margin="1px", padding="3px 8px")
        self._text = ipywidgets.Layout(margin="1px 6px")
        self._first = ipywidgets.Layout(margin="1px 6px", grid_area="auto / 1")
        # The last column stays empty, and lends its width to the open case.
        columns = (
            f"repeat({len(shown.row_axes)}, minmax(3em, max-content)) "
            f"repeat({len(shown.columns)}, minmax(0, max-content)) 1fr"
        )
        self.grid = ipywidgets.GridBox(layout={"grid_template_columns": columns})
        self.grid.add_class("compatkit-sweep")
        if len(shown.columns) > 2:
            self.grid.add_class("compatkit-crowded")
        self.opened = CaseView()
        self.opened.layout = {"width": "0", "min_width": "100%"}
        self.detail = self.opened.picture
        size = _CELLS_A_PAGE // len(shown.columns)
        pages = [
            (f"{start + 1} to {min(start + size, len(shown.rows))}", slice(start, start + size))
            for start in range(0, len(shown.rows) or 1, size)
        ]
        pager = ipywidgets.Dropdown(options=pages, description="rows")
        pager.observe(lambda change: self._fill(change.new), "value")
        self._fill(pager.value)
        top = ipywidgets.HTML(html.scrolling(matrix.heading(shown)))
        legend = ipywidgets.HTML(f"{matrix.legend()} <i>Click a cell to see that case.</i>")
        super().__init__([top, *[pager] * (len(pages) > 1), self.grid, legend])

    def _words(self, text: str, first: bool = False, head: bool = False) -> ipywidgets.HTML:
        style = "line-height:22px;overflow-wrap:anywhere"
        words = f'<b class="compatkit-head">{escape(text)}</b>' if head else escape(text)
        body = f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{words}</div>'
        return ipywidgets.HTML(body, layout=self._first if first else self._text)

    def _fill(self, rows: slice) -> None:
        old = self.grid.children[:-1]
        names = (*self._shown.row_axes, *self._shown.columns)
        cells = [self._words(name, head=True) for name in names]
        for line, (key, records) in enumerate(self._shown.rows[rows], start=2):
            cells += (self._words(label, first=not at) for at, label in enumerate(key))
            cells += (self._button(r, line) if r else self._words("not run") for r in records)
        self.opened.show("")
        self.opened.layout.grid_area = "auto / 1 / auto / -1"
        self.grid.children = [*cells, self.opened]
        for widget in old:
            widget.close()

    def _button(self, record: Record, line: int) -> ipywidgets.Button:
        style = self._styles[listing.kind(record)]
        words = listing.label(record)
        button = ipywidgets.Button(description=words, tooltip=words, style=style, layout=self._fit)
        button.add_class(f"compatkit-{listing.kind(record)}")

        def show(_: object) -> None:
            self.opened.layout.grid_area = f"{line + 1} / 1 / auto / -1"
            self.opened.show(html.paint(picture(record)) + html.code(record.code), record)
            self.opened.reveal()

        button.on_click(show)
        return button

    def text_form(self) -> str:
        return matrix.as_text(self._shown)

    def html_form(self) -> str:
        return matrix.as_html(self._shown) + self.opened.html_form()
