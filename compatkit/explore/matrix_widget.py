"""The sweep's matrix, in which a click opens a case."""

from __future__ import annotations

from html import escape

import ipywidgets

from ..core.record import Record
from ..views import html, listing, matrix
from ..views.picture import picture
from ..views.widgets import Panel

_CELLS_A_PAGE = 160


class MatrixView(Panel):
    def __init__(self, shown: matrix.Matrix) -> None:
        self._shown = shown
        self._styles = {k: ipywidgets.ButtonStyle(button_color=c) for k, c in html.COLOURS.items()}
        self._fit = ipywidgets.Layout(width="auto", height="24px", margin="1px")
        columns = f"repeat({len(shown.row_axes) + len(shown.columns)}, max-content)"
        self.grid = ipywidgets.GridBox(
            layout={"grid_template_columns": columns, "overflow": "auto"}
        )
        self.detail = ipywidgets.HTML("<i>Click a cell to see that case.</i>")
        size = _CELLS_A_PAGE // len(shown.columns)
        pages = [
            (f"{start + 1} to {min(start + size, len(shown.rows))}", slice(start, start + size))
            for start in range(0, len(shown.rows) or 1, size)
        ]
        pager = ipywidgets.Dropdown(options=pages, description="rows")
        pager.observe(lambda change: self._fill(change.new), "value")
        self._fill(pager.value)
        top = ipywidgets.HTML(html.scrolling(matrix.heading(shown)))
        legend = ipywidgets.HTML(matrix.legend())
        super().__init__([top, *[pager] * (len(pages) > 1), self.grid, legend, self.detail])

    def _fill(self, rows: slice) -> None:
        def words(text: str, tag: str = "span") -> ipywidgets.HTML:
            padded = f'<{tag} style="padding:0 8px;line-height:24px">{escape(text)}</{tag}>'
            return ipywidgets.HTML(padded, layout=self._fit)

        old = self.grid.children
        cells = [words(name, "b") for name in (*self._shown.row_axes, *self._shown.columns)]
        for key, records in self._shown.rows[rows]:
            cells += map(words, key)
            cells += (self._button(record) if record else words("not run") for record in records)
        self.grid.children = cells
        for widget in old:
            widget.close()

    def _button(self, record: Record) -> ipywidgets.Button:
        style = self._styles[listing.kind(record)]
        button = ipywidgets.Button(description=listing.label(record), style=style, layout=self._fit)

        def show(_: object) -> None:
            self.detail.value = html.paint(picture(record)) + html.code(record.code)

        button.on_click(show)
        return button

    def text_form(self) -> str:
        return matrix.as_text(self._shown)

    def html_form(self) -> str:
        return matrix.as_html(self._shown)
