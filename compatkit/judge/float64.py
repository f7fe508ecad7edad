"""Tells rounding from a fault, by running the code again in float64.

This module finds the gaps that need such a run, asks for it, and rules on each gap. The rule
itself is in `rounding.py`. `compare` and `compare_models` come here through `rule_on_gaps`, and
`trace`, which makes its runs side by side, through `rule_by_reruns`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core.case import Case
from ..core.messages import Node, Setup
from ..core.observation import Observation
from ..core.outcome import Difference
from ..core.tensors import dtype_for_tolerance
from . import rounding

if TYPE_CHECKING:
    from .diff import Pair
    from .trees import TreeDiff

Values = dict[str, tuple[Node, Node]]
"""The reference's and the candidate's values, by path."""
SETUP: Setup = {"precision": "float64", "limits": "float32", "salt": 1}
"""The float64 run. It has other addresses too, so it can stand for one that rules out chance."""


class Gap(NamedTuple):
    """The ruling on one value on which the sides are apart."""

    path: str
    differences: list[Difference]
    """What was reported of it. That is nothing if it is within the tolerance."""
    verdict: str
    reason: str
    """`rounding` for same; `noise` or `no-float64` for inconclusive; and for differs `precision`,
    `small-but-real`, `no-second-opinion`, or "" where there is nothing to add."""
    size: float
    """The largest difference over the largest element; of integers, the share that differs."""
    vanishes_in: str = "float64"
    is_steady: bool = False
    """Whether each side gave much the same values again, which rules out chance as well."""


class Reruns(NamedTuple):
    """What the runs in other precisions gave. A value that they lack has no second opinion."""

    float64: Values
    float32: Values | None = None
    halves: tuple[Sequence[str], Sequence[str]] = ((), ())
    """The half-precision dtypes that each side's code asked for."""
    is_repeatable: bool = False
    """Whether the code used no unseeded generator and no address."""


def find_gaps(diff: TreeDiff) -> dict[str, list[Difference]]:
    """Gives the paths of the values that rounding may have moved, each with its differences."""
    if (diff.rtol, diff.atol) != (None, None):  # the caller's tolerance decides
        return {}
    retyped = {each.path for each in diff.found if each.aspect in ("dtype", "shape")}
    gaps: dict[str, list[Difference]] = {p: [] for p in diff.borderline if p not in retyped}
    for difference in diff.found:
        if _may_be_rounding(difference, diff):
            gaps.setdefault(difference.path, []).append(difference)
    return gaps


def _may_be_rounding(difference: Difference, diff: TreeDiff) -> bool:
    """Whether it is a finite gap between floats, or one in very few integers (after an argmax)."""
    if "rtol" in difference.details:
        return difference.reason not in ("pair", "elements")
    if "count" not in difference.details:
        return False
    size = math.prod(diff.compared[difference.path][0].get("shape", ()))
    return bool(difference.details["count"] <= size / 1000)


def worst_positions(compared: Iterable[TreeDiff]) -> list[int]:
    """Gives the position of each widest gap. A sample of a large tensor must include them."""
    positions = set()
    for diff in compared:
        positions |= {floats.worst for floats in diff.borderline.values()}
        for each in diff.found:
            if index := each.details.get("index"):
                positions.add(
                    int(np.ravel_multi_index(index, diff.compared[each.path][0]["shape"]))
                )
    return sorted(positions)


def halves_of(reference: Observation, candidate: Observation) -> tuple[list[str], list[str]]:
    """Gives the half-precision dtypes that each side asked for in its float64 run."""
    has_finished = reference.status == candidate.status == "returned"
    return reference.halves, candidate.halves if has_finished else reference.halves


def _setup_for(values: Iterable[Node]) -> Setup:
    """Code that computes in float64 anyway keeps that dtype's epsilon."""
    is_double = set(map(dtype_for_tolerance, values)) <= {"float64", "complex128"}
    return {**SETUP, "limits": "float64"} if is_double else SETUP


def rule_on_gaps(
    case: Case,
    pairs: Sequence[Pair],
    again: Callable[[Setup], Generator[Any, Any, Sequence[Pair]]],
    focus: Sequence[int],
) -> Generator[Any, Any, list[list[Gap]]]:
    """Asks for the runs that are needed, through `again`, and rules on each candidate's gaps.

    `focus` has the positions that the samples of large tensors include.
    """
    values = [pair.diff.compared[path][0] for pair in pairs for path in find_gaps(pair.diff)]
    reruns = [Reruns({}) for _ in pairs]
    if values and case.language == "python":
        reruns = list(map(_reruns_from, (yield from again(_setup_for(values)))))
    if any(_needs_float32(pair.diff, each, focus) for pair, each in zip(pairs, reruns)):
        narrow = yield from again({"precision": "float32"})
        reruns = [each._replace(float32=pair.diff.compared) for each, pair in zip(reruns, narrow)]
    return [rule_by_reruns(case, pair.diff, each, focus) for pair, each in zip(pairs, reruns)]


def _reruns_from(wide: Pair) -> Reruns:
    halves = halves_of(wide.a, wide.b)
    return Reruns(wide.diff.compared, None, halves, not (wide.a.entropy or wide.b.entropy))


def _needs_float32(diff: TreeDiff, reruns: Reruns, focus: Sequence[int]) -> bool:
    """Whether there is a tiny gap in a value that was in float64 from the start."""
    paths = (path for path, differences in find_gaps(diff).items() if not differences)
    values = (rounding.measure(diff.compared[p], reruns.float64.get(p), True, focus) for p in paths)
    return any(map(rounding.was_float64_already, values))


def rule_by_reruns(
    case: Case, diff: TreeDiff, reruns: Reruns, focus: Sequence[int] = ()
) -> list[Gap]:
    """Rules on each gap that `find_gaps` gives, from runs that have been made already."""
    if not (gaps := find_gaps(diff)):
        return []
    ours, theirs = reruns.halves
    context = rounding.Context(
        input_noise=rounding.input_noise(case.inputs),
        error_of_single_numbers=rounding.error_of_single_numbers(diff.compared, reruns.float64),
        casts_to_half=bool(ours),
        port_has_other_halves=not diff.same_code and ours != theirs,
    )
    ruled = []
    for path, differences in gaps.items():
        plain = diff.compared[path]
        value = rounding.measure(plain, reruns.float64.get(path), not differences, focus)
        if value.is_within_tolerance and rounding.was_float64_already(value):
            narrow = (reruns.float32 or {}).get(path)
            ruling, vanishes_in = rounding.rule_by_float32(plain, narrow, focus), "exact arithmetic"
        else:
            ruling, vanishes_in = rounding.rule(value, context), "float64"
        size = value.share_off if value.is_integer else value.size
        is_steady = reruns.is_repeatable and rounding.is_steady(value)
        ruled.append(Gap(path, differences, *ruling, size, vanishes_in, is_steady))
    return ruled
