"""Draws a large value: as curves, as images or as heat maps, and then the sides' difference."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.tensors import widen
from . import figures, wording
from .curves import chart, outline, real
from .values import Index, Values, plane

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CELLS, _PIXELS = 64, 112
"""The most cells along a heat map, each then a few pixels wide, and along an image."""
_NOT_FINITE = (("NaN", "#ff9fdc", "X"), ("inf", "#ffffff", "^"), ("-inf", "#000000", "v"))
_LEFT, _PANEL, _GAP, _BAR, _HIGH = 60, 160, 14, 72, 276
_BELOW = 62
"""The layout, in pixels. It is fixed, as fitting it would take a second drawing."""
_AGREES = (0.5, 0.5, 0.5, 0.15)


def draw(values: Values, focus: Index) -> str:
    """Draws the slice that holds `focus`, on each side and as a difference. Gives HTML."""
    if sum(length > 1 for length in values.reference.shape) < 2:
        return _curves(values)
    cut = _cut(values, focus)
    names = [side.name for side in values.sides.values()]
    what = f"{values.path}{cut.label}"
    alt = f"{'Images' if cut.is_image else 'Heat maps'} of {what} in {wording.join(names)}"
    wide = _LEFT + (_PANEL + _GAP) * len(names) + (0 if cut.is_image else _BAR)
    images = [figures.image(lambda f: _sides(f, values, cut), f"{alt}, on one scale", wide, _HIGH)]
    for at in values.differing:
        alt = f"Heat map of where {values.sides[at].name} differs from {names[0]} in {what}"
        gap = functools.partial(_gap, values=values, cut=cut, at=at)
        images.append(figures.image(gap, alt, _LEFT + _PANEL + _GAP + _BAR, _HIGH))
    return " ".join(images)


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return real(np.abs((widen(b) + 0.0) - widen(a)))


def _along(dimension: int) -> str:
    return f"index along dimension {dimension}"


def _curves(values: Values) -> str:
    """Draws a vector as one curve a side."""
    sides = {side.name: side.array.reshape(-1) for side in values.sides.values()}
    apart = {values.sides[at].name: values.marked(at).reshape(-1) for at in values.differing}
    name = f"|{values.name}|" if values.reference.dtype.kind == "c" else values.name
    unit = "index in the list" if values.is_list else _along(int(np.argmax(values.reference.shape)))
    alt = f"Curves of {name} in {wording.join(sides)}, by {unit}"
    return chart(unit, {name: outline(sides, apart)}, list(sides), alt)


@dataclass
class _Cut:
    """A slice, thinned to what a figure can show. Arrays are rows by columns by channels."""

    label: str
    is_image: bool
    dimensions: tuple[int, int]
    """Those of the value that run down and across."""
    shape: tuple[int, int]
    """Before thinning."""
    step: tuple[int, int]
    arrays: dict[int, np.ndarray]
    marked: dict[int, np.ndarray]


def _cut(values: Values, focus: Index) -> _Cut:
    """Takes the matrix or colour image that holds `focus`, and thins it."""
    shape = values.reference.shape
    rows, columns, channels = plane(shape)
    if shape[rows] * shape[columns] < 16:
        rows, columns = sorted(np.argsort(shape, kind="stable")[-2:].tolist())

    def part(*whole: int | None) -> tuple[slice, ...]:
        return tuple(slice(None) if a in whole else slice(i, i + 1) for a, i in enumerate(focus))

    is_image = (
        channels is not None
        and shape[channels] == 3
        and min(shape[rows], shape[columns]) >= 8
        and all(_is_picture(s.array[part(rows, columns, channels)]) for s in values.sides.values())
    )
    whole = (rows, columns, channels) if is_image else (rows, columns)

    def rows_first(array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, (rows, columns), (0, 1)).reshape(shape[rows], shape[columns], -1)

    arrays = {at: rows_first(side.array[part(*whole)]) for at, side in values.sides.items()}
    marked = {at: rows_first(values.marked(at, part(*whole))) for at in values.differing}
    down, across = (-(-shape[a] // (_PIXELS if is_image else _CELLS)) for a in (rows, columns))
    spot = focus[rows], focus[columns]
    picks = _picks(arrays, marked, (down, across), spot)
    label = ", ".join(":" if axis in whole else str(i) for axis, i in enumerate(focus))
    return _Cut(
        f"[{label}]" if len(shape) > 2 else "", is_image, (rows, columns),
        (shape[rows], shape[columns]), (down, across),
        {at: array[picks] for at, array in arrays.items()},
        {at: mask[picks] for at, mask in marked.items()},
    )  # fmt: skip


def _is_picture(array: np.ndarray) -> bool:
    """Whether the values are an image's: bytes, or floats from about 0 to about 1."""
    if array.dtype.kind in "biuc":
        return bool(array.dtype == np.uint8)
    with np.errstate(invalid="ignore"):
        return bool(array.min() >= -0.25 and array.max() <= 1.25)


def _picks(
    arrays: dict[int, np.ndarray],
    marked: dict[int, np.ndarray],
    step: tuple[int, int],
    spot: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """The element that stands for each block: one that differs or is not finite, if any is.

    An average would wash a lone element out.
    """
    height, width, _ = arrays[0].shape
    down, across = step
    tall, wide = -(-height // down), -(-width // across)
    rank = np.zeros((tall * down, wide * across), np.uint8)
    for weight, masks in ((1, (~np.isfinite(a) for a in arrays.values())), (2, marked.values())):
        for mask in masks:
            rank[:height, :width] |= mask.any(2).view(np.uint8) * np.uint8(weight)
    rank[spot] += 4 * (rank[spot] > 1)
    blocks = rank.reshape(tall, down, wide, across).swapaxes(1, 2).reshape(tall, wide, -1)
    row, column = np.divmod(blocks.argmax(2), across)
    return row + np.arange(tall)[:, None] * down, column + np.arange(wide) * across


def _axes(figure: Figure, place: int, width: int = _PANEL) -> Axes:
    """Adds a panel at a fixed place in the row."""
    figure.set_layout_engine("none")
    wide, left = figure.get_figwidth() * 100, _LEFT + place * (_PANEL + _GAP)
    axes = figure.add_axes((left / wide, _BELOW / _HIGH, width / wide, _PANEL / _HIGH))
    axes.tick_params(labelleft=not place)
    return axes


def _scale(figure: Figure, place: int, shown: Any, label: str) -> None:
    """Adds a colour bar, and says what its colours show."""
    bar = figure.colorbar(
        shown, _axes(figure, place, 9), format=lambda value, _: f"{value + 0:.5g}"
    )
    bar.outline.set_visible(False)
    bar.ax.set_title(label, loc="left", y=1)


def _show(axes: Axes, cut: _Cut, cells: np.ndarray, title: str, **style: Any) -> Any:
    """Draws cells in a panel, whose axes count the elements before thinning."""
    (height, width), (down, across) = cut.shape, cut.step
    extent = (-0.5, cells.shape[1] * across - 0.5, cells.shape[0] * down - 0.5, -0.5)
    style.update(extent=extent, interpolation="nearest")
    style.update(aspect="equal" if 0.5 <= height / width <= 2 else "auto")
    shown = axes.imshow(cells, **style)
    axes.set_title(wording.shorten(title, 24), y=1)
    axes.set_xlabel(_along(cut.dimensions[1]))
    if axes is axes.figure.axes[0]:
        axes.set_ylabel(_along(cut.dimensions[0]))
    axes.locator_params(integer=True, nbins=3)
    axes.spines[:].set_visible(False)
    if cells.ndim == 2 and not np.isfinite(plain := np.ma.filled(cells, 0)).all():
        _show_not_finite(axes, cut, plain, style)
    return shown


def _show_not_finite(axes: Axes, cut: _Cut, cells: np.ndarray, style: dict[str, Any]) -> None:
    """NaN and the infinities each get a colour outside the scale, and a sign on some cells."""
    from matplotlib.colors import to_rgba

    cover = np.zeros((*cells.shape, 4))
    masks = np.isnan(cells), cells == np.inf, cells == -np.inf
    for (name, colour, sign), mask in zip(_NOT_FINITE, masks):
        cover[mask] = to_rgba(colour)
        if (spots := np.argwhere(mask)).size:
            spread = np.unique(spots * 4 // cells.shape, axis=0, return_index=True)[1]
            rows, columns = ((spots[spread] + 0.5) * cut.step - 0.5).T
            axes.plot(
                columns, rows, sign, label=name, markersize=6, clip_on=False,
                color=colour, markeredgecolor=figures.INK, markeredgewidth=0.7,
            )  # fmt: skip
    axes.imshow(cover, **{key: style[key] for key in ("extent", "interpolation", "aspect")})
    axes.legend(
        loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=3.3, ncols=3, handlelength=0.8,
        handletextpad=0.3, columnspacing=0.7,
    )  # fmt: skip


def _sides(figure: Figure, values: Values, cut: _Cut) -> None:
    """Draws each side's slice, on one colour scale."""
    panels = [_axes(figure, place) for place in range(len(cut.arrays))]
    cells = {at: real(array) for at, array in cut.arrays.items()}
    finite = np.concatenate([each[np.isfinite(each)] for each in cells.values()])
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    low, high = (low, high) if low < high else (low - abs(low) - 1, high + abs(high) + 1)
    for axes, (at, array) in zip(panels, cells.items()):
        name = values.sides[at].name
        title = (f"|{name}|" if cut.arrays[at].dtype.kind == "c" else name) + f" {cut.label}"
        if cut.is_image:
            top = 255 if cut.arrays[at].dtype == np.uint8 else 1
            _show(axes, cut, np.clip(array / top, 0, 1), title)
        else:
            shown = _show(axes, cut, array[..., 0], title, cmap="viridis", vmin=low, vmax=high)
    if not cut.is_image:
        _scale(figure, len(panels), shown, "value")
    title = figures.caption(values.name, (_PANEL + _GAP) * len(panels) // 8)
    left, above = _LEFT / figure.get_figwidth() / 100, (_BELOW + _PANEL + 24) / _HIGH
    figure.text(left, above, title, va="bottom", fontweight="bold")


def _gap(figure: Figure, values: Values, cut: _Cut, at: int) -> None:
    """Draws one candidate's difference, on a scale where the smallest is still plain to see."""
    from matplotlib.colors import LinearSegmentedColormap

    axes, marked = _axes(figure, 0), cut.marked[at]
    gap = np.where(marked, _distance(cut.arrays[0], cut.arrays[at]), 0).max(2)
    colours = LinearSegmentedColormap.from_list("", ["#f5b942", figures.VERMILION, "#c4122f"])
    shown = _show(
        axes, cut, np.ma.array(gap, mask=~marked.any(2)),
        f"|{values.sides[at].name} - {values.sides[0].name}|",
        cmap=colours.with_extremes(bad=_AGREES), vmin=0,
        vmax=gap[np.isfinite(gap)].max(initial=0) or 1,
    )  # fmt: skip
    spots = (np.argwhere(marked.any(2)) + 0.5) * cut.step - 0.5
    if len(spots) <= 4 and marked[..., 0].size > 400:  # a few small cells are easy to miss
        ring: dict[str, Any] = {"markersize": 11, "fillstyle": "none", "clip_on": False}
        axes.plot(spots[:, 1], spots[:, 0], "o", color=figures.BLUE, markeredgewidth=1.5, **ring)
    _scale(figure, 1, shown, "gap")
