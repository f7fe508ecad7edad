"""A chart of one curve a side, with a place of its own for each NaN and infinity."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.tensors import widen
from . import figures, wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

_MARKERS = "ox+1"
_STEP, _HUGE, _FEW, _STRETCHES = 0.14, 1e300, 20, 400
_BESIDE, _ABOVE = 22, 46
"""The characters that fit in one line beside a panel, and above it."""


@dataclass
class Curves:
    """Each side's value at some points."""

    points: np.ndarray
    values: dict[str, np.ndarray]
    """By target, for those that gave a number for each point."""
    apart: dict[str, np.ndarray]
    """By target, for those that differ: at which points the judge holds that they do."""

    def gap(self, target: str) -> np.ndarray:
        """A candidate's values minus the reference's."""
        reference = next(iter(self.values.values()))
        with np.errstate(all="ignore"):
            return np.asarray(self.values[target].astype(float) - reference.astype(float))

    def widest(self, target: str) -> int:
        """The point of the largest gap. Three digits decide, so that rounding cannot change it."""
        places = np.flatnonzero(self.apart[target])
        gaps = np.nan_to_num(np.abs(self.gap(target)[places]), nan=np.inf, posinf=np.inf)
        return int(places[np.argmax(gaps >= gaps.max() * 0.999)])


def real(array: np.ndarray) -> np.ndarray:
    """An array as float64 that can be plotted: complex numbers by their size, and none huge."""
    wide = np.abs(widen(array)) if array.dtype.kind == "c" else array.astype(np.float64)
    return wide if array.itemsize < 8 else np.where(np.isinf(wide), wide, wide.clip(-_HUGE, _HUGE))


def outline(values: dict[str, np.ndarray], apart: dict[str, np.ndarray]) -> Curves:
    """Thins long arrays to curves. Each stretch keeps its extremes, so no spike is lost."""
    size = len(next(iter(values.values())))
    step, kept = -(-size // _STRETCHES), {0, size - 1}
    for start in range(0, size, step):
        parts = [real(each[start : start + step]) for each in values.values()]
        scores = [mask[start : start + step] for mask in apart.values()]
        with np.errstate(invalid="ignore"):
            scores += [np.abs(part - parts[0]) for part in parts[1:]]
        for part in parts:
            scores += [part, -part]
            if not (finite := np.isfinite(part)).all():
                scores += [np.where(finite, side, -np.inf) for side in (part, -part)]
                scores += [part == np.inf, part == -np.inf]
        kept.update(start + int(score.argmax()) for score in scores)
    at = np.array(sorted(kept))
    thinned = {side: real(each[at]) for side, each in values.items()}
    return Curves(at, thinned, {side: mask[at] for side, mask in apart.items()})


class _Scale:
    """An axis with the ordinary numbers from 0 to 1, and NaN and each infinity a step beyond."""

    def __init__(self, ordinary: np.ndarray, everything: np.ndarray) -> None:
        ordinary = ordinary[np.abs(ordinary) < _HUGE]
        ordinary = ordinary if ordinary.size else np.zeros(1)
        self.low, self.high = float(ordinary.min()), float(ordinary.max())
        if self.high - self.low <= abs(self.high) * 1e-6:
            room = max(abs(self.high) * 1e-3, 1 if abs(self.high) < 1e3 else 0)
            self.low, self.high = self.low - room, self.high + room
        odd = np.unique(everything[~self.holds(everything)])
        below, above = odd[odd < self.low][::-1], odd[~(odd < self.low)]
        self.odd = [(value, -_STEP * n) for n, value in enumerate(below, 1)]
        self.odd += [(value, 1 + _STEP * n) for n, value in enumerate(above, 1)]

    def holds(self, values: np.ndarray) -> np.ndarray:
        """Which values lie on the ordinary part of the axis."""
        return np.asarray((values >= self.low) & (values <= self.high))

    def place(self, values: np.ndarray) -> np.ndarray:
        """Where each value lies on the axis."""
        places = (np.clip(values, self.low, self.high) - self.low) / (self.high - self.low)
        for value, place in self.odd:
            places[np.isnan(values) if np.isnan(value) else values == value] = place
        return np.asarray(places)

    def label(self, axis: Axis, whole: bool) -> None:
        """Sets the ticks; only at integers if `whole`."""
        from matplotlib.ticker import MaxNLocator

        ticks = np.asarray(
            MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole).tick_values(self.low, self.high)
        )
        ticks = ticks[self.holds(ticks)]
        digits = max(map(wording.digits_to_tell, ticks.tolist(), ticks[1:].tolist()), default=5)
        names = [f"{tick + 0.0:.{digits}g}" for tick in ticks]
        names += [f"{value:.2g}".replace("nan", "NaN") for value, _ in self.odd]
        axis.set_ticks([*self.place(ticks), *(place for _, place in self.odd)], names)


def _bands(axes: Axes, x: np.ndarray, apart: np.ndarray) -> None:
    """Shades the stretches in which the curves part."""
    steps = np.pad(np.diff(x), 1, "edge") if len(x) > 1 else np.ones(2)
    reach = np.clip(steps / 2, 0.012, _STEP / 2)
    bands: list[list[float]] = []
    for start, stop in zip((x - reach[:-1])[apart], (x + reach[1:])[apart]):
        if bands and start <= bands[-1][1] + 1e-9:
            bands[-1][1] = stop
        else:
            bands.append([start, stop])
    axes.broken_barh(
        [(start, stop - start) for start, stop in bands], (0, 1), label="they differ",
        transform=axes.get_xaxis_transform(), facecolor=figures.VERMILION, alpha=0.2, linewidth=0,
    )  # fmt: skip


def _panel(axes: Axes, curves: Curves, targets: list[str]) -> None:
    """Draws each side's curve in one panel."""
    order = np.argsort(curves.points, kind="stable")
    points = curves.points[order].astype(float)
    values = {side: each[order].astype(float) for side, each in curves.values.items()}
    across = _Scale(points, points)
    usual, everything = across.holds(points), np.array(list(values.values()))
    up = _Scale(everything[:, usual].ravel(), everything.ravel())
    x, is_sparse = across.place(points), len(points) <= _FEW
    apart = np.any([np.zeros(len(x), bool), *curves.apart.values()], axis=0)[order]
    for side, each in values.items():
        at = targets.index(side)
        colour, dashes = figures.SIDES[at % len(figures.SIDES)]
        y = up.place(each)
        # A line is cut where it leaves the ordinary numbers. A point left alone needs a marker.
        lane = np.where(up.holds(each), 0.5, y) + 10 * np.where(usual, 0, x)
        cuts = np.flatnonzero(np.diff(lane)) + 1
        alone = [run[0] for run in np.split(np.arange(len(x)), cuts) if len(run) == 1]
        dots = np.arange(len(x)) if is_sparse else np.array([*alone, *_isolated(apart)], int)
        dots = dots + np.searchsorted(cuts, dots, "right")
        axes.plot(
            np.insert(x, cuts, np.nan), np.insert(y, cuts, np.nan), label=side,
            color=colour, linestyle=dashes,
            linewidth=0.7 if is_sparse else 1.6 if at else 3.6,  # it shows under the others
            marker=_MARKERS[at % len(_MARKERS)], markersize=6 if at else 9, markeredgewidth=1.6,
            fillstyle="none", markevery=dots[:200].tolist(),
        )  # fmt: skip
    if apart.any():
        _bands(axes, x, apart)
    for scale, fence, limit in (
        (across, axes.axvline, axes.set_xlim),
        (up, axes.axhline, axes.set_ylim),
    ):
        ends = [0, 1, *(place for _, place in scale.odd)]
        limit(min(ends) - 0.07, max(ends) + 0.07)
        for place in (-_STEP / 2, 1 + _STEP / 2):
            if min(ends) < place < max(ends):
                fence(place, color=figures.INK, linewidth=0.8, linestyle="dotted")
    across.label(axes.xaxis, curves.points.dtype.kind != "f")
    up.label(axes.yaxis, all(each.dtype.kind != "f" for each in curves.values.values()))


def _isolated(apart: np.ndarray) -> np.ndarray:
    """The points that differ while their neighbours agree."""
    padded = np.pad(apart, 1)
    return np.flatnonzero(apart & ~padded[:-2] & ~padded[2:])


def _is_faint(curves: Curves) -> bool:
    """Whether the curves part by too little to see."""
    values = np.array(list(curves.values.values()), float)
    finite = values[np.abs(values) < _HUGE]
    gaps = [np.abs(curves.gap(side)[apart]).max() for side, apart in curves.apart.items()]
    return bool(gaps and finite.size and np.max(gaps) <= np.ptp(finite) / 50)


def chart(name: str, found: dict[str, Curves], targets: list[str], alt: str) -> str:
    """An HTML image, with a panel for each entry of `found`, and one for a gap too small to see.

    `name` says what the horizontal axis shows, and each key of `found` what its vertical one does.
    """
    panels = []
    for title, curves in found.items():
        panels.append((title, curves))
        if _is_faint(curves):
            gaps = {side: curves.gap(side) for side in curves.apart}
            panels.append(
                (f"difference from {targets[0]}", Curves(curves.points, gaps, curves.apart))
            )

    def draw(figure: Figure) -> None:
        keys: dict[str, Any] = {}
        for at, (title, curves) in enumerate(panels, 1):
            axes = figure.add_subplot(len(panels), 1, at, ylabel=title)
            if len(title) > _BESIDE:
                axes.set_ylabel("value")
                axes.set_title(figures.caption(title, _ABOVE), loc="left")
            _panel(axes, curves, targets)
            handles, labels = axes.get_legend_handles_labels()
            keys |= dict(zip(labels, handles))
        axes.set_xlabel(name)
        figure.legend(
            [*keys.values()], [*keys], loc="outside upper left", ncols=3, handlelength=2.6
        )

    heights = (180 if len(title) > _BESIDE else 150 for title, _ in panels)
    return figures.image(draw, alt, 380, 80 + sum(heights))
