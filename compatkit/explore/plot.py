"""`plot`: an elementwise op over a range, on each side."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..comparison import Comparison
from ..core.errors import UsageError
from ..core.inputs import as_array
from ..core.messages import Node
from ..core.outcome import ASPECTS
from ..core.paths import of_gradient
from ..core.targets import DEFAULT, Targets
from ..core.tensors import marks, to_array, widen
from ..core.wire import is_inexact
from ..preparing.namespace import notebook_case
from ..running.runner import run
from ..views import wording
from ..views.blocks import Block, Drawing
from ..views.curves import Curves, chart
from ..views.labels import label_of
from ..views.picture import WEIGHTED, findings, picture
from ..views.values import name_of
from ..worker.adapters.base import NUMPY
from ..worker.probes.gradients import cotangent
from .axes import check_used, named_dtype, split_keywords

_POINTS, _MAX_POINTS, _MAX_SPANS = 256, 10_000, 4
_DIGITS = 4
"""Few, as the last ones of a transcendental function vary from one processor to the next."""


def _spaced(name: str, given: tuple[Any, ...], whole: bool) -> np.ndarray:
    """The points of (low, high) or (low, high, step); only integers if `whole`."""
    low, high, *step = map(float, given)
    if not (low < high and math.isfinite(high - low) and min(step, default=1) > 0):
        raise UsageError(
            f"{name}={given!r} is read as (low, high) or (low, high, step), and must rise between "
            "finite ends. For those very points, give a list."
        )
    if step:
        count = min((high - low) / step[0] + 1e-9, _MAX_POINTS)
        return low + step[0] * np.arange(int(count) + 1)
    # A power of two lands exactly on 0 and the whole numbers, where ops have their kinks.
    gap = max(2.0 ** math.floor(math.log2((high - low) / _POINTS)), float(whole))
    inner = np.arange(math.ceil(low / gap), math.floor(high / gap) + 1) * gap
    return np.unique([low, *inner, high])


def _points(name: str, given: Any, dtype: Any, special: bool) -> np.ndarray:
    """Checks the caller's points, and gives them in the input's dtype."""
    dtype = None if dtype is None else str(named_dtype("dtype", str(label_of(dtype))))
    if (
        isinstance(given, tuple)
        and len(given) in (2, 3)
        and all(isinstance(end, numbers.Real) for end in given)
    ):
        dtype = dtype or "float32"
        points = _spaced(name, given, not is_inexact(dtype))
    else:
        given = given.detach() if hasattr(given, "detach") else given
        try:
            points = np.asarray(given[: _MAX_POINTS + 1] if isinstance(given, range) else given)
        except (ValueError, TypeError, RuntimeError):
            points = np.array(None)
        is_pythons = points.dtype == np.float64 and not hasattr(given, "dtype")
        dtype = dtype or ("float32" if is_pythons else points.dtype.name)
    if points.ndim != 1 or points.dtype.kind not in "biuf" or "complex" in dtype:
        raise UsageError(
            f"{name}= must be (low, high), a range or a list of real numbers; other values go in "
            "inputs="
        )
    if not 0 < len(points) <= _MAX_POINTS:
        raise UsageError(f"{name}= must give from 1 to {_MAX_POINTS:,} points")
    if special:
        points = np.append(points, [-math.inf, math.inf, math.nan])
    with np.errstate(all="ignore"):
        held = points.astype(NUMPY.dtype(dtype))
    if not is_inexact(dtype) and (lost := points[held != points]).size:
        raise UsageError(
            f"{dtype} cannot hold {wording.number(lost[0].item())}, a point of {name}="
        )
    return held


def _numbers(node: Node | None, count: int) -> np.ndarray | None:
    """One real number for each point, if that is what the node holds."""
    if not node or "data" not in node or "complex" in node["dtype"]:
        return None
    return to_array(node).reshape(-1) if math.prod(node["shape"]) == count else None


class Plot(Comparison):
    """A Comparison that displays as each side's curve. Its last input is the one plotted over."""

    def _input(self) -> tuple[str, str, np.ndarray]:
        """The name, dtype and points of the input."""
        assert self.case.inputs
        name, node = list(self.case.inputs["values"].items())[-1]
        points = as_array(node, self.case.inputs["storages"]).view(NUMPY.dtype(node["dtype"]))
        return name, node["dtype"], widen(points)

    @property
    def curves(self) -> dict[str, Curves]:
        """By path: "result", and with `grad=True` "grad of x", which holds the derivative."""
        name, _, points = self._input()
        paths = {"result": [seen.result for seen in self.observations]}
        if self.case.grad and not self.observations[0].own_leaves:
            paths[of_gradient(name)] = [seen.grads.get(name) for seen in self.observations]
        found = {}
        for path, nodes in paths.items():
            sides = [_numbers(node, len(points)) for node in nodes]
            apart = {}
            for outcome, theirs in zip(self.outcomes, sides[1:]):
                for d in outcome.differences:  # the judge's rule, and only where it found a fault
                    counts = d.path == path and d.aspect in ASPECTS and "position" in d.details
                    if counts and sides[0] is not None and theirs is not None:
                        apart[outcome.target] = marks(sides[0], theirs, d.details)
            values = {
                seen.target: widen(side)
                for seen, side in zip(self.observations, sides)
                if side is not None
            }
            if path != "result":  # the backward pass starts from uneven weights
                values = {side: v / cotangent(len(points), 0) for side, v in values.items()}
            if values:
                found[path] = Curves(points, values, apart)
        return found

    def _extent(self) -> tuple[str, str]:
        """The input's name, and a sentence on its points."""
        name, dtype, points = self._input()
        finite, parts = points[np.isfinite(points)], []
        if finite.size:
            parts.append(f"from {_number(finite.min(), points)} to {_number(finite.max(), points)}")
        if odd := dict.fromkeys(map(wording.number, points[~np.isfinite(points)].tolist())):
            parts.append(wording.join(odd))
        return name, f"{wording.count(len(points), f'{dtype} point')}, {', and also '.join(parts)}"

    def _parting(self, path: str, curves: Curves, target: str) -> tuple[str, str]:
        """A sentence on where a candidate's curve leaves the reference's, and how far."""
        name, _, points = self._input()
        reference, at = self.observations[0].target, curves.widest(target)
        ours, theirs = (curves.values[side][at].item() for side in (reference, target))
        is_clear = wording.number(ours, _DIGITS) != wording.number(theirs, _DIGITS)
        digits = _DIGITS if is_clear else wording.digits_to_tell(ours, theirs)
        tag, noun = ("value", "result") if path == "result" else ("grad", "gradient")
        return tag, (
            f"{target} parts from {reference} {_spans(name, points, curves.apart[target])}. "
            f"At {name} = {_number(points[at], points)} the {noun} is "
            f"{wording.number(ours, digits)} in {reference} and "
            f"{wording.number(theirs, digits)} in {target}."
        )

    def _findings(self, curves: dict[str, Curves]) -> list[tuple[str, str]]:
        """Sentences about points, in place of the usual ones about elements."""
        found = [self._extent()]
        for seen in self.observations:
            if seen.error:
                found.append((seen.target, f"raises {wording.error_sentence(seen.error)}"))
        for path, each in curves.items():
            found += [self._parting(path, each, target) for target in each.apart]
        told = [
            d
            for outcome in self.outcomes
            for d in outcome.differences
            if d.path in curves and outcome.target in curves[d.path].apart
            if "position" in d.details and "second_run" not in d.data
        ]
        return found + findings(self, without=told)

    def blocks(self) -> Iterable[Block]:
        if not (curves := self.curves):
            return super().blocks()
        shown = picture(self)
        shown.rows, shown.findings = [], self._findings(curves)
        shown.brief.pop(WEIGHTED, None)  # a curve is the plain derivative
        shown = self._advised(shown)
        alt = f"Curves of {wording.one_line(self.code)}. {shown.headline}. "
        alt += " ".join(f"{tag}: {words.rstrip('.')}." for tag, words in shown.findings[:4])
        name = self._input()[0]
        titled = {
            name_of(self, path) if path == "result" else f"gradient for {name}": each
            for path, each in curves.items()
        }
        targets = [seen.target for seen in self.observations]
        return shown.blocks(more=[Drawing(lambda: chart(name, titled, targets, alt))])


def _number(value: Any, points: np.ndarray) -> str:
    """With the digits that tell it from its neighbours among the points."""
    near = [*np.sort(points[points < value])[-1:], *np.sort(points[points > value])[:1]]
    digits = max([7, *(wording.digits_to_tell(value.item(), each.item()) for each in near)])
    return wording.number(value.item(), digits).removesuffix(".0")


def _spans(name: str, points: np.ndarray, apart: np.ndarray) -> str:
    """Such as "for x from -100 to -64.25, and at x = 0 and nan"."""
    if apart.all() and len(points) > 1:
        return "at every point"
    runs: list[list[Any]] = []
    joined = False
    for at in np.argsort(points, kind="stable"):
        is_finite = bool(np.isfinite(points[at]))
        if apart[at]:
            runs += [] if joined and is_finite else [[]]
            runs[-1].append(points[at])
        joined = bool(apart[at]) and is_finite
    long = [run for run in runs if len(run) > 2]
    lone = {str(point): point for run in runs if len(run) <= 2 for point in run}
    if len(long) > _MAX_SPANS or len(lone) > 2 * _MAX_SPANS:
        first, last = _number(runs[0][0], points), _number(runs[-1][-1], points)
        return f"at {int(apart.sum()):,} points, the first {first} and the last {last}"
    spans = [f"from {_number(run[0], points)} to {_number(run[-1], points)}" for run in long]
    singles = [_number(point, points) for point in lone.values()]
    parts = [f"for {name} {wording.join(spans)}"] if spans else []
    return ", and ".join(parts + ([f"at {name} = {wording.join(singles, 8)}"] if singles else []))


def plot(
    code: str,
    /,
    targets: Targets = DEFAULT,
    *,
    dtype: Any = None,
    special: bool = False,
    **keywords: Any,
) -> Plot:
    """Draws an elementwise op on each side, and where they part: `plot("x.sign()", x=(-2, 2))`.

    Args:
        dtype: Of the input. By default float32, or that of a range, a list or an array.
        special: Also try -inf, inf and NaN.
        keywords: The options of `compare`, and one name with its points: (low, high),
            (low, high, step), a range, a list or an array. `grad=True` draws the derivative too.
    """
    options, given = split_keywords(keywords)
    if len(given) != 1:
        raise UsageError(
            "give one name to plot over, such as x=(-4, 4); other values go in inputs="
        )
    ((name, spec),) = given.items()
    points = _points(name, spec, dtype, special)
    others = {
        key: value for key, value in (options.pop("inputs", None) or {}).items() if key != name
    }
    case = notebook_case(code, targets, inputs={**others, name: points}, **options)
    check_used(case, [name])
    drawn = Plot.of(run(case))
    result = drawn.observations[0].result
    if result and _numbers(result, len(points)) is None:
        raise UsageError(
            f"to be plotted, the snippet must end in a tensor with one real number for each of the "
            f"{len(points):,} points of {name}; it gives {wording.kind_of(result)}"
        )
    return drawn
