"""Controls made from arguments, as `ipywidgets.interact` makes them, and the target pickers."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from typing import Any

import ipywidgets
import numpy as np

from ..core.case import Case
from ..core.errors import UsageError
from ..core.record import Record
from ..core.targets import NAMES, Target
from ..running.runner import run
from .axes import DEVICES, SHAPES, bind, labelled

_STYLE = {"description_width": "90px"}
_STOPS = 13
"""The most positions of one slider that "Find a difference" tries."""
_READINGS = 16
"""The most ways of reading the tuples that are tried."""


def _is_numbers(given: Any) -> bool:
    return isinstance(given, tuple) and all(type(n) in (int, float) for n in given)


def _is_shape(name: str, given: Any) -> bool:
    return "shape" in name and isinstance(given, tuple) and all(isinstance(n, int) for n in given)


def _looks_whole(numbers: tuple[float, ...]) -> bool:
    """Whether a tuple is one value: as a range or a menu, it would make no sense."""
    if len(numbers) in (2, 3):
        low, high, *step = numbers
        return not (low < high and all(0 < each <= high - low for each in step))
    return not numbers or len(set(map(repr, numbers))) < len(numbers)


class Control:
    """A widget, and the way between its value and the snippet's."""

    def __init__(self, name: str, given: Any, whole: bool = False) -> None:
        """`whole` asks for a box in which to type a tuple of numbers."""
        self.name, self._whole = name, whole
        self._choices: list[Any] | None = None
        ranged = _is_numbers(given) and len(given) in (2, 3)
        if isinstance(given, ipywidgets.ValueWidget):
            self.widget = given
        elif whole:
            self.widget = ipywidgets.Text(self.position_of(given), placeholder="such as 2, 3")
        elif isinstance(given, Iterable) and not isinstance(given, str) and not ranged:
            pairs = labelled(name, given)
            if not pairs:
                raise UsageError(f"{name}= has no values")
            self._choices = [value for _, value in pairs]
            self.widget = ipywidgets.Dropdown(
                options=[(str(k), at) for at, (k, _) in enumerate(pairs)]
            )
        else:
            try:
                self.widget = ipywidgets.interactive.widget_from_abbrev(given)
            except Exception as error:
                raise UsageError(f"no control can be made from {name}={given!r}: {error}") from None
            if self.widget is None:
                raise UsageError(
                    f"no control can be made from {name}={given!r}; for a fixed value use inputs="
                )
        self.widget.description = self.widget.description or name
        self.widget.style.description_width = _STYLE["description_width"]

    def read(self, position: Any) -> Any:
        """The snippet's value for a position of the widget."""
        if self._whole:
            words = re.findall(r"[^\s,x()\[\]]+", position)
            try:
                return tuple(int(n) if n.lstrip("+-").isdigit() else float(n) for n in words)
            except ValueError:
                raise UsageError(f"{self.name} takes sizes or numbers such as 2, 3") from None
        return position if self._choices is None else self._choices[position]

    def position_of(self, value: Any) -> Any:
        """The position of the widget for a value of the snippet's."""
        if self._whole:
            if isinstance(value, str) or not isinstance(value, Iterable):
                raise UsageError(f"{self.name} takes a tuple such as (2, 3), not {value!r}")
            return ", ".join(map(str, value))
        if self._choices is None:
            return value
        for (label, at), choice in zip(self.widget.options, self._choices):
            if choice is value or label == str(value):
                return at
        raise UsageError(f"{value!r} is not among the choices for {self.name}")

    def positions(self) -> list[Any]:
        """Where the control could stand, its present position first."""
        widget, others = self.widget, []
        if self._whole and "shape" in self.name:
            others = [self.position_of(shape) for shape in SHAPES]
        elif self._whole:
            now = self.read(widget.value)
            others = [
                self.position_of((*now[:at], n + step, *now[at + 1 :]))
                for step in (1, -1, 2, -2)
                for at, n in enumerate(now)
            ]
        elif hasattr(widget, "_options_values"):
            others = list(widget._options_values)
        elif isinstance(widget.value, bool):
            others = [False, True]
        elif hasattr(widget, "max") and isinstance(widget.value, (int, float)):
            step = widget.step or (widget.max - widget.min) / _STOPS
            stops = np.linspace(0, (widget.max - widget.min) // step, _STOPS).round()
            grid = [type(widget.value)(round(widget.min + step * n, 10)) for n in stops.tolist()]
            near_zero = [type(widget.value)(n) for n in (-1, 0, 1) if widget.min <= n <= widget.max]
            others = sorted({*grid, *near_zero}, key=lambda v: (abs(v - widget.value), v))
        return [widget.value, *(each for each in others if each != widget.value)]


def make_controls(base: Case, axes: dict[str, Any]) -> tuple[list[Control], Record]:
    """A control for each keyword, and the run at their first positions.

    `(2, 3)` may be a range or one value. It is taken for what it looks like, unless the reference
    then raises a TypeError that another reading does not.
    """

    def attempt(whole: set[str]) -> tuple[list[Control], Record]:
        controls = [Control(name, given, name in whole) for name, given in axes.items()]
        return controls, run(bind(base, {c.name: c.read(c.widget.value) for c in controls}))

    shapes = {name for name, given in axes.items() if _is_shape(name, given)}
    tuples = [name for name, given in axes.items() if _is_numbers(given) and name not in shapes]
    likely = shapes | {name for name in tuples if _looks_whole(axes[name])}
    first = attempt(likely)
    error = first[1].observations[0].error
    if error and error["type"] == "TypeError":
        sizes = range(1, len(tuples) + 1)
        changes = (each for size in sizes for each in itertools.combinations(tuples, size))
        refused = None
        for changed in itertools.islice(changes, _READINGS):
            try:
                other = attempt(likely ^ set(changed))
            except UsageError as reason:  # such as a range that runs backwards
                refused = reason
                continue
            if not other[1].observations[0].error:
                return other
        if refused:
            raise refused
    return first


class TargetPickers(ipywidgets.Box):
    """A framework and a device for each side."""

    def __init__(self, targets: tuple[Target, ...], with_numpy: bool) -> None:
        offered = [Target(name) for name in NAMES if name != "numpy" or with_numpy]
        offered = list(dict.fromkeys([*offered, *(target.on("cpu") for target in targets)]))
        self.pairs = [
            (
                ipywidgets.Dropdown(
                    options=[(str(each), each) for each in offered],
                    value=target.on("cpu"),
                    description="against" if at else "reference",
                    style=_STYLE,
                    layout={"width": "230px", "min_width": "0", "flex": "0 1 auto"},
                ),
                ipywidgets.Dropdown(
                    options=list(dict.fromkeys([*DEVICES, target.device])),
                    value=target.device,
                    tooltip="device",
                    layout={"width": "70px", "flex": "none"},
                ),
            )
            for at, target in enumerate(targets)
        ]
        self.pickers = [picker for pair in self.pairs for picker in pair]
        sides = [ipywidgets.HBox(pair, layout={"max_width": "100%"}) for pair in self.pairs]
        super().__init__(sides, layout={"flex_flow": "row wrap"})

    def read(self) -> tuple[Target, ...]:
        return tuple(kind.value.on(device.value) for kind, device in self.pairs)
