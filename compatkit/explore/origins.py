"""`origins`: where each element of a result came from, found by running the op.

The op runs twice on inputs whose elements are all different. An output element came from an
input element only if it carries that element's tag both times, so arithmetic cannot pose as a copy.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core.errors import UsageError
from ..core.observation import Observation
from ..core.paths import PRINT, in_text
from ..core.record import Record
from ..core.targets import DEFAULT, Targets
from ..core.tensors import leaves, to_array
from ..preparing.namespace import notebook_case
from ..running.runner import run_many
from ..views import wording
from ..views.blocks import Block, Row
from ..views.grids import Cell, describe_window, grids, window
from ..views.headline import headline
from ..views.listing import overall
from ..views.panes import Pane
from ..views.picture import Picture, findings, picture
from ..views.report import Report
from .axes import check_used, split_keywords

_MAX_ELEMENTS, _MAX_OUTPUTS = 2000, 6
_OKABE_ITO = (
    "0,114,178",
    "230,159,0",
    "0,158,115",
    "204,121,167",
    "86,180,233",
    "213,94,0",
    "240,228,66",
)


def _tags(count: int, second: bool) -> np.ndarray:
    """Numbers that tell elements apart. They rise, so that sorting moves both sets alike."""
    number = np.arange(count)
    return (70_001 + number * (number + 5) if second else 10_007 + number).astype(np.float32)


def _outputs(seen: Observation) -> dict[str, np.ndarray]:
    """The tensors that a side gave, by path."""
    trees = {"": seen.result} if seen.result else {}
    if seen.variables is not None:
        printed = seen.output.get("values", []) if seen.output else []
        trees = {
            **seen.variables,
            **{in_text(PRINT, at): node for at, node in enumerate(printed, 1)},
        }
    found = (leaf for name, tree in trees.items() for leaf in leaves(tree, name))
    return {path: to_array(node) for path, node in found if node["kind"] == "tensor"}


class Origins(Report):
    """Shows each side's result as the names of the input elements that it holds."""

    def __init__(self, shapes: dict[str, tuple[int, ...]], runs: list[Record]) -> None:
        self._shapes, self.verdict = shapes, overall(runs)
        self._record = next(run for run in runs if run.verdict == self.verdict)
        self._shades: dict[str, str] = {}
        names, colour = [], 0
        for name, shape in shapes.items():
            width = shape[-1] if len(shape) > 1 else 1  # a hue for each row, deeper along it
            for at, index in enumerate(np.ndindex(shape)):
                names.append(f"{name}[{','.join(map(str, index))}]" if shape else name)
                depth = 0.25 + 0.35 * (at % width) / (width - 1) if width > 1 else 0.45
                hue = _OKABE_ITO[(colour + at // width) % len(_OKABE_ITO)]
                self._shades[names[-1]] = f"rgba({hue},{depth:.2f})"
            colour += math.prod(shape) // (width or 1)
        by_tags = dict(zip(zip(*(_tags(len(names), n).tolist() for n in (False, True))), names))

        def source(first: Any, second: Any) -> str:
            return by_tags.get((first, second)) or (
                wording.number(first) if first == second else "computed"
            )

        self.sources: dict[str, dict[str, np.ndarray]] = {}
        """By target and output, an array of names such as "x[1,2]", a constant, or "computed"."""
        for once, again in zip(*(run.observations for run in runs[:2])):
            self.sources[once.target] = found = {}
            for path, values in _outputs(once).items():
                other = _outputs(again).get(path)
                if other is None or other.shape != values.shape:
                    raise UsageError("the result's shape depends on the input's values")
                pairs = zip(values.ravel().tolist(), other.ravel().tolist())
                found[path] = np.array([source(*p) for p in pairs], object).reshape(values.shape)
        self._inputs = np.array(names, object)

    def _pane(self, heading: str, names: np.ndarray, others: list[np.ndarray]) -> Pane:
        """A grid of elements' names, marked where any of `others` has another."""
        if not names.size:
            return Pane(f"{heading} shape {list(names.shape)}".strip(), lines=["(no elements)"])
        marked = np.zeros(names.shape, bool)
        for other in others:
            marked |= other != names if other.shape == names.shape else False
        shown = window(names.shape, np.unravel_index(marked.argmax(), names.shape), 120)  # type: ignore[arg-type]
        part, marks = np.asarray(names[shown]), np.asarray(marked[shown])
        cells = grids(
            shown,
            lambda at: Cell(str(part[at]), bool(marks[at]), self._shades.get(str(part[at]), "")),
        )
        note = describe_window(names.shape, shown)
        reshaped = any(other.shape != names.shape for other in others)
        return Pane(
            f"{heading} shape {list(names.shape)}".strip(), cells, [note] if note else [], reshaped
        )

    def _picture(self) -> Picture:
        """The usual picture, with names of elements in place of values."""
        plain = picture(self._record)
        inputs, start = [], 0
        for name, shape in self._shapes.items():
            names = self._inputs[start : (start := start + math.prod(shape))]
            inputs.append(self._pane(name, names.reshape(shape), []))
        sides, everything = [], list(self.sources.values())
        for at, outputs in enumerate(everything):
            others = [everything[0]] if at else everything[1:]
            panes = [
                self._pane(path, names, [each[path] for each in others if path in each])
                for path, names in list(outputs.items())[:_MAX_OUTPUTS]
            ]
            if len(outputs) > _MAX_OUTPUTS:
                panes.append(Pane("…"))
            sides.append(panes or plain.rows[0].sides[at])
        plain.above, plain.rows = inputs, [Row("", sides)]
        plain.headline = headline(self._record, value="takes other elements")
        in_value = [each for each in self._record.differences if each.aspect == "value"]
        plain.findings = findings(self._record, without=in_value)
        return plain

    def blocks(self) -> Iterable[Block]:
        return self._picture().blocks()


def read_shapes(given: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    """Checks that each keyword gives a shape, and that the inputs are small enough to draw."""
    shapes = {}
    for name, shape in given.items():
        shape = getattr(shape, "shape", [shape] if isinstance(shape, int) else shape)
        if not isinstance(shape, (tuple, list)) or not all(
            isinstance(n, int) and n >= 0 for n in shape
        ):
            raise UsageError(f"{name}= must be a shape, such as (3, 4); other values go in inputs=")
        shapes[name] = tuple(shape)
    if sum(map(math.prod, shapes.values())) > _MAX_ELEMENTS:
        raise UsageError(
            f"give input shapes, such as x=(3, 4), of {_MAX_ELEMENTS:,} elements at most"
        )
    return shapes


def origins(code: str, /, targets: Targets = DEFAULT, **keywords: Any) -> Origins:
    """Draws which input element each output element is: `origins("x.roll(1, 0)", x=(3, 4))`.

    Each keyword that is not an option of `compare` gives the shape of a float32 input.
    """
    options, given = split_keywords(keywords)
    shapes = read_shapes(given)
    if not shapes:
        raise UsageError("give input shapes, such as x=(3, 4)")
    total = sum(map(math.prod, shapes.values()))
    cases = []
    # Half precision and small integers cannot tell the tags apart, so the verdict gets a third run.
    small = np.arange(total, dtype=np.float32) % 101 + 1
    for values in (_tags(total, False), _tags(total, True), small):
        parts = np.split(values, np.cumsum([math.prod(s) for s in shapes.values()]))
        tagged = {
            name: part.reshape(shape).copy() for (name, shape), part in zip(shapes.items(), parts)
        }
        inputs = {**(options.get("inputs") or {}), **tagged}
        cases.append(notebook_case(code, targets, **{**options, "inputs": inputs}))
    check_used(cases[0], shapes)
    return Origins(shapes, run_many(cases))
