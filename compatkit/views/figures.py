"""Turns a matplotlib drawing into an `<img>` that reads in a light and in a dark notebook.

It is a PNG because an untrusted notebook loses inline SVG. The background is clear and the ink is
a middle grey, so one picture serves both themes.
"""

from __future__ import annotations

import base64
import io
import threading
from collections.abc import Callable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK = "#7b7b7b"
"""Has a contrast of 4 to 1 or more against both white and JupyterLab's dark background."""
BLUE, VERMILION, GREEN, ORANGE, PURPLE = "#1c86c8", "#d55e00", "#009e73", "#e69f00", "#cc79a7"
"""After the Okabe-Ito palette, which stays distinct under the common colour deficiencies."""
SIDES = ((BLUE, "solid"), (VERMILION, "dashed"), (GREEN, "dotted"), (PURPLE, "dashdot"))
"""Each side's colour and line style, so that colour is never the only cue."""

_SHARPNESS = 2
"""Pixels of the PNG for each pixel of the page."""
_MAX_POINTS, _MAX_DOTS = 1200, 40
_STYLE = {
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


def image(draw: Callable[[Figure], object], alt: str, width: int = 480, height: int = 260) -> str:
    """Has `draw` fill a new figure, whatever the user's rcParams. Sizes are in CSS pixels."""
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    defaults: Any = matplotlib.rcParamsDefault
    settings: Any = {key: defaults[key] for key in defaults if not key.startswith("backend")}
    with _LOCK, matplotlib.rc_context({**settings, **_STYLE}), np.errstate(all="ignore"):
        figure = Figure((width / 100, height / 100), dpi=100 * _SHARPNESS, layout="constrained")
        draw(figure)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return png(np.asarray(canvas.buffer_rgba()), alt, width)


def png(pixels: np.ndarray, alt: str, width: int) -> str:
    """RGBA bytes as an `<img>`. At most 256 colours keep it small, and it holds no date."""
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels).quantize(256, Image.Quantize.FASTOCTREE).save(file, "png")
    source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    style = "max-width:100%;height:auto;margin:0"
    return f'<img src="{source}" alt="{escape(alt)}" width="{width}" style="{style}">'


def curves(axes: Axes, x: np.ndarray, sides: Sequence[tuple[str, np.ndarray]]) -> None:
    """A labelled curve for each side. NaN and infinity are marked along the top and bottom."""
    for at, (label, values) in enumerate(sides):
        colour, dashes = SIDES[at % len(SIDES)]
        y = np.asarray(values, np.float64)
        kept = _outline(y)
        # The reference is wider, so that it still shows where another curve lies on it.
        style: dict[str, Any] = {"color": colour, "markersize": 4 if at else 6.5}
        axes.plot(
            x[kept], np.where(np.isfinite(y[kept]), y[kept], np.nan), label=label,
            linestyle=dashes, linewidth=1.3 if at else 2.6,
            marker="o" if len(y) <= _MAX_DOTS else "", **style,
        )  # fmt: skip
        odd = (("NaN", "x", np.isnan(y)), ("inf", "^", y == np.inf), ("-inf", "v", y == -np.inf))
        for name, marker, mask in odd:
            if (where := np.flatnonzero(mask)).size:
                where = where[np.unique(where * _MAX_DOTS // len(y), return_index=True)[1]]
                level = 0.03 + 0.06 * at if name == "-inf" else 0.97 - 0.06 * at
                axes.plot(
                    x[where], np.full(where.size, level), marker, label=f"{name} in {label}",
                    transform=axes.get_xaxis_transform(), color=colour, markersize=5,
                )  # fmt: skip
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.1)


def _outline(y: np.ndarray) -> np.ndarray:
    """The positions to draw: the lowest and highest of each stretch, so that no spike is lost."""
    if len(y) <= _MAX_POINTS:
        return np.arange(len(y))
    step = -(-len(y) // (_MAX_POINTS // 2))
    kept = {0, len(y) - 1}
    for start in range(0, len(y), step):
        part = y[start : start + step]
        finite = np.isfinite(part)
        kept.add(start + int(np.where(finite, part, np.inf).argmin()))
        kept.add(start + int(np.where(finite, part, -np.inf).argmax()))
    return np.array(sorted(kept))
