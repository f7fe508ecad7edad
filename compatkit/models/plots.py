"""Draws the pictures of a model's report: the gap at each layer, and the losses of training."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..views import curves, figures, wording

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FLOOR = 1e-9
"""Where a gap of zero is drawn, on the logarithmic axis."""


class Point(NamedTuple):
    """One call of a layer, with its `gap` by itself and its `drift` end to end."""

    name: str
    gap: float
    drift: float
    is_wrong: bool
    is_blamed: bool


def gaps_by_depth(points: Sequence[Point]) -> str:
    """Gives an HTML image of both gaps at each layer, in which the first at fault is named."""
    at = np.arange(len(points)) + 1
    own, drift = np.array([(each.gap, each.drift) for each in points]).clip(_FLOOR, 1e3).T
    wrong = np.array([each.is_wrong for each in points])
    blamed = [i for i, each in enumerate(points) if each.is_blamed]

    def draw(figure: Figure) -> None:
        axes = figure.add_subplot(yscale="log", xlabel="layers, in the order in which they finish")
        axes.set_ylabel("relative gap")
        axes.plot(at, drift, color=figures.BLUE, linewidth=1.8, label="end to end")
        axes.plot(at[~wrong], own[~wrong], ".", color=figures.INK, markersize=4, label="by itself")
        if wrong.any():
            heights = np.nan_to_num(own[wrong], nan=1)
            axes.plot(at[wrong], heights, "x", color=figures.VERMILION, mew=1.8, label="at fault")
        if blamed:
            i = max(blamed, key=lambda call: wrong[call])
            axes.axvline(at[i], color=figures.VERMILION, linewidth=0.8, linestyle="dotted")
            side = "left" if i < len(points) / 2 else "right"
            words = f" {wording.shorten(points[i].name, 36)} "
            axes.text(at[i], 1, words, ha=side, va="top", transform=axes.get_xaxis_transform())
        axes.set_ylim(_FLOOR / 2, 30 * max(np.nanmax([*own, *drift, 0]), 1e-5))
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        ticks = [10.0**power for power in range(-9, 4, 3) if 10.0**power < axes.get_ylim()[1]]
        axes.set_yticks(ticks, ["0" if tick == _FLOOR else f"{tick:.0e}" for tick in ticks])
        axes.minorticks_off()
        figure.legend(loc="outside upper left", ncols=3)

    alt = f"The gap at each of {len(at)} layers, by itself and end to end. {wrong.sum()} at fault."
    return figures.image(draw, alt, 520, 240)


def losses(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """Gives an HTML image of both sides' losses, step by step."""
    values = {"torch": np.array(ours), "paddle": np.array(theirs)}
    found = {"loss": curves.Curves(np.arange(len(ours)) + 1, values, {})}
    ends = f"{ours[-1]:.3g} in torch and {theirs[-1]:.3g} in paddle"
    return curves.chart("step", found, [*values], f"Both losses, which end at {ends}")
