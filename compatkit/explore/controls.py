"""Controls made from arguments, as `ipywidgets.interact` makes them, and the target pickers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import ipywidgets
import numpy as np

from ..core.errors import UsageError
from ..core.targets import NAMES, Target
from .axes import DEVICES, SHAPES, labelled

_STYLE = {"description_width": "90px"}
_STOPS = 13
"""The most positions of one slider that "Find a difference" tries."""


class Control:
    """A widget, and the way between its value and the snippet's."""

    def __init__(self, name: str, given: Any) -> None:
        self.name = name
        self._choices: list[Any] | None = None
        self._is_shape = (
            "shape" in name and isinstance(given, tuple) and all(isinstance(n, int) for n in given)
        )
        ranged = (
            isinstance(given, tuple)
            and len(given) in (2, 3)
            and all(type(n) in (int, float) for n in given)
        )
        if isinstance(given, ipywidgets.ValueWidget):
            self.widget = given
        elif self._is_shape:
            self.widget = ipywidgets.Text(", ".join(map(str, given)), placeholder="such as 2, 3")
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
        if self._is_shape:
            if not re.fullmatch(r"[\d\s,x()\[\]]*", position):
                raise UsageError(f"{self.name} takes sizes such as 2, 3")
            return tuple(map(int, re.findall(r"\d+", position)))
        return position if self._choices is None else self._choices[position]

    def position_of(self, value: Any) -> Any:
        if self._is_shape:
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
        if self._is_shape:
            others = [self.position_of(shape) for shape in SHAPES]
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
                    layout={"width": "230px"},
                ),
                ipywidgets.Dropdown(
                    options=list(dict.fromkeys([*DEVICES, target.device])),
                    value=target.device,
                    tooltip="device",
                    layout={"width": "70px"},
                ),
            )
            for at, target in enumerate(targets)
        ]
        self.pickers = [picker for pair in self.pairs for picker in pair]
        super().__init__(self.pickers, layout={"flex_flow": "row wrap"})

    def read(self) -> tuple[Target, ...]:
        return tuple(kind.value.on(device.value) for kind, device in self.pairs)
