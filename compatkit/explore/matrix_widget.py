"""The sweep's matrix, in which a click opens a case under its row."""

from __future__ import annotations

from html import escape

import ipywidgets

from ..core.record import Record
from ..fix.widget import CaseView
from ..views import headline, listing
from ..views.blocks import LEGEND, Code, Sentence, Span
from ..views.html import to_html
from ..views.markup import COLOURS
from ..views.picture import picture
from ..views.text import to_text
from ..views.widgets import Panel
from . import matrix

_CELLS_A_PAGE = 160


class MatrixView(Panel):
    """A button for each case, a page of rows at a time."""

    def __init__(self, shown: matrix.Matrix) -> None:
        self._shown = shown
        self._styles = {k: ipywidgets.ButtonStyle(button_color=c) for k, c in COLOURS.items()}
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
        top = ipywidgets.HTML(to_html(shown.heading()))
        legend = ipywidgets.HTML(
            to_html([Sentence([LEGEND.text, Span("Click a cell to see that case.", "faint")])])
        )
        parts = [top, pager] if len(pages) > 1 else [top]
        super().__init__([*parts, self.grid, legend])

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
        style = self._styles[headline.kind(record)]
        words = listing.label(record)
        button = ipywidgets.Button(description=words, tooltip=words, style=style, layout=self._fit)
        button.add_class(f"compatkit-{headline.kind(record)}")

        def show(_: object) -> None:
            self.opened.layout.grid_area = f"{line + 1} / 1 / auto / -1"
            self.opened.show(to_html([*picture(record).blocks(), Code(record.code)]), record)
            self.opened.reveal()

        button.on_click(show)
        return button

    def text_form(self) -> str:
        return to_text(self._shown.blocks())

    def html_form(self) -> str:
        return to_html(self._shown.blocks()) + self.opened.html_form()
