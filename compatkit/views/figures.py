"""Turns a matplotlib drawing into an `<img>` that reads in a light and in a dark notebook.

It is a PNG because an untrusted notebook loses inline SVG. The background is clear and the ink is
a middle grey, so one picture serves both themes.
"""

from __future__ import annotations

import base64
import io
import textwrap
import threading
from collections.abc import Callable
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INK = "#7b7b7b"
"""Has a contrast of 4 to 1 or more against both white and JupyterLab's dark background."""
BLUE, VERMILION, GREEN, PURPLE = "#1c86c8", "#d55e00", "#009e73", "#cc79a7"
"""After the Okabe-Ito palette, which stays distinct under the common colour deficiencies."""
SIDES = ((BLUE, "solid"), (VERMILION, "dashed"), (GREEN, "dotted"), (PURPLE, "dashdot"))
"""Each side's colour and line style, so that colour is never the only cue."""

_SHARPNESS = 2
"""Pixels of the PNG for each pixel of the page."""
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
    "axes.unicode_minus": False,
    "legend.frameon": False,
    "text.parse_math": False,  # users' names may hold a `$`
    **dict.fromkeys(("figure.facecolor", "axes.facecolor"), "none"),
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), INK),
}
_LOCK = threading.RLock()  # matplotlib's settings and fonts are shared, and widgets draw in threads


def caption(text: str, width: int) -> str:
    """Wraps a title to two lines of `width` characters, leaving out its middle if it is longer."""
    if len(textwrap.wrap(text, width)) <= 2:
        return textwrap.fill(text, width)
    if len(text) <= 2 * width:
        return f"{text[:width]}\n{text[width:]}"
    return f"{text[: width - 1]}…\n…{text[1 - width :]}"


def image(draw: Callable[[Figure], object], alt: str, width: int = 480, height: int = 260) -> str:
    """Has `draw` fill a new figure, whatever the user's rcParams. Sizes are in CSS pixels."""
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from PIL import Image

    defaults: Any = matplotlib.rcParamsDefault
    settings: Any = {key: defaults[key] for key in defaults if not key.startswith("backend")}
    with _LOCK, matplotlib.rc_context({**settings, **_STYLE}), np.errstate(all="ignore"):
        figure = Figure((width / 100, height / 100), dpi=100 * _SHARPNESS, layout="constrained")
        draw(figure)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        pixels = np.asarray(canvas.buffer_rgba())
    # At most 256 colours keep it small, and Pillow writes no date.
    file = io.BytesIO()
    reduced = Image.fromarray(pixels).quantize(256, Image.Quantize.FASTOCTREE)
    reduced.save(file, "png", optimize=True)
    source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    style = "max-width:100%;height:auto;margin:0"
    return f'<img src="{source}" alt="{escape(alt)}" width="{width}" style="{style}">'
