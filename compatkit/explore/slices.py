"""`slices`: moves through a large result, a slice at a time, and shows its exact values."""

from __future__ import annotations

import ipywidgets
import numpy as np

from ..core.errors import UsageError
from ..core.record import Record
from ..views import wording
from ..views.blocks import Row
from ..views.html import to_html
from ..views.panes import paired_pane
from ..views.picture import Picture, picture
from ..views.rows import aligned
from ..views.text import to_text
from ..views.values import Values, pair_up
from ..views.widgets import Panel


class Slices(Panel):
    """A menu of a result's tensors, and a slider for each axis of the chosen one."""

    def __init__(self, record: Record) -> None:
        self._whole = picture(record)
        paired = (pair_up(record, path, nodes) for path, nodes in aligned(record))
        self._values = {each.path: each for each in paired if each and each.reference.ndim}
        if not self._values:
            raise UsageError(
                f"there is no tensor to slice: {record.observations[0].target} gave none "
                "with an axis and elements."
            )
        first = min(self._values.values(), key=lambda each: not each.differing)
        self.menu = ipywidgets.Dropdown(
            options=list(self._values), value=first.path, description="value"
        )
        self.menu.layout.display = "none" if len(self._values) == 1 else None
        self.menu.observe(self._choose, "value")
        self._axes = ipywidgets.Box(layout={"flex_flow": "row wrap"})
        self.view = ipywidgets.HTML()
        self._choose()
        super().__init__([self.menu, self._axes, self.view])

    @property
    def values(self) -> Values:
        return self._values[self.menu.value]

    def _choose(self, _: object = None) -> None:
        """Makes a slider for each axis of the chosen tensor."""
        self.sliders = [
            ipywidgets.IntSlider(
                at, 0, length - 1, description=f"dimension {axis}", continuous_update=False,
                layout={"display": None if length > 1 else "none", "width": "250px"},
                style={"description_width": "initial"},
            )
            for axis, (at, length) in enumerate(zip(self.values.focus, self.values.reference.shape))
        ]  # fmt: skip
        for slider in self.sliders:
            slider.observe(self._redraw, "value")
        self._axes.children = self.sliders
        self._redraw()

    def _redraw(self, _: object = None) -> None:
        self.view.value = to_html(self._picture().blocks())

    def _picture(self) -> Picture:
        """The numbers around the chosen element, with all their digits."""
        values, focus = self.values, tuple(slider.value for slider in self.sliders)
        sides = [
            [paired_pane(values, at, 12, focus)] if at in values.sides else []
            for at in range(len(self._whole.columns))
        ]
        read = ", ".join(
            f"{wording.exact(side.array[focus])} in {side.name}" for side in values.sides.values()
        )
        differs = any(np.any(values.marked(at, focus)) for at in values.differing)
        return Picture(
            self._whole.verdict,
            self._whole.headline,
            self._whole.columns,
            [Row("", sides, values if values.is_large else None, focus)],
            [(f"{values.path}{list(focus)}", read + (", which differ" if differs else ""))],
        )

    def text_form(self) -> str:
        """Without the exact values, whose last digits depend on the processor."""
        return to_text(self._whole.blocks())

    def html_form(self) -> str:
        return str(self.view.value)


def slices(result: Record) -> Slices:
    """Sliders that pick an element of a comparison's tensors. Its slice is drawn, and the values
    around it are shown with all their digits."""
    if not isinstance(result, Record):
        raise UsageError(f"slices takes what compare returns, not a {type(result).__name__}.")
    return Slices(result)
