"""The rules of a trace: how to mark each value that a line makes, and which line to blame.

Whether a value differs is settled as for `compare`, by the same comparison and the same float64
driver. What is new here is telling a line that makes a difference from one that is given it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ..core.case import Case
from ..core.messages import NONE, Node
from ..core.observation import Observation
from ..core.outcome import together
from ..core.record import Record
from ..core.tensors import Tolerance, comparable, largest, mismatch, to_array, transposed, widen
from ..core.wire import is_inexact
from . import float64
from .diff import judge_without_reruns
from .trees import TreeDiff, differ

MARKS = ("same", "drift", "inherited", "jump")
"""In rising order. A line that runs many times keeps its highest."""

_RELATIVE_GROWTH, _ABSOLUTE_GROWTH = 100, 10
"""One line may widen a gap by either of these factors. More is a jump."""


class Deviation(NamedTuple):
    """How far apart the sides are on one value."""

    mark: str = "same"
    relative: float = 0.0
    """The largest gap over the largest element."""
    absolute: float = 0.0
    is_transposed: bool = False
    """Whether the value comes from a weight that one side stores transposed."""
    is_in_doubt: bool = False
    """Whether it is apart, and rounding has been neither shown nor ruled out as the cause."""


class SecondRuns(NamedTuple):
    """Which runs are traced beside the two plain ones, and what is known of them."""

    in_float64: bool = False
    """Whether both sides run in float64."""
    repeated: bool = False
    """Whether the reference runs once more, with other addresses and entropy."""
    is_void: bool = False
    """Whether the float64 runs have turned out to be those of another program."""
    halves: tuple[Sequence[str], Sequence[str]] = ([], [])
    """The half-precision dtypes that each side's code asks for."""


class Value(NamedTuple):
    """One value of a program in each run. It is None where a run does not have it."""

    reference: Node
    candidate: Node
    in_float64: tuple[Node, Node] | None = None
    repeated: Node | None = None


@dataclass
class Parting:
    """A line after which the sides differ."""

    line: int
    kind: str
    """jump, drift, flow (the sides run other code from here) or error (one side stops)."""
    reason: str
    """values, arguments, condition, loop, next-line, error or ended."""
    data: dict[str, Any] = field(default_factory=dict)
    where: Sequence[Any] = ()
    """The calls and iterations that led here, outermost first."""
    values: dict[str, tuple[Node, Node]] = field(default_factory=dict)
    """What the line made, on both sides."""
    inputs: dict[str, Node] = field(default_factory=dict)
    """What the line read, on the reference's side."""


# One value


def worst(deviations: Iterable[Deviation]) -> Deviation:
    """Gives the highest mark and the widest gaps of several values."""
    marks, *others = zip(Deviation(), *deviations)
    return Deviation(max(marks, key=MARKS.index), *map(max, others))


def are_identical(a: Node, b: Node) -> bool:
    """A quick yes for values that need no ruling."""
    if a["kind"] == "tensor" and "data" in a:
        return all(a.get(key) == b.get(key) for key in ("dtype", "shape", "data"))
    return a == b


def are_zero_and_none(a: Node, b: Node) -> bool:
    """Whether one gradient is missing and the other is all zeros. They train alike."""
    data = a.get("data") or b.get("data")
    return {a["kind"], b["kind"]} == {"None", "tensor"} and not any(data or b"")


def rule_on_value(
    case: Case, value: Value, runs: SecondRuns, given: Deviation
) -> Deviation | SecondRuns:
    """Marks a value, or gives the runs that this takes if they have not all been made.

    `given` is the worst of what its line has read.
    """
    diff = _compared(case, value.reference, value.candidate)
    found = [each for each in diff.found if each.counts(case.strict) and "excuse" not in each.data]
    if not (found or diff.borderline):
        return Deviation("same", *_distance(diff)[:2])
    if value.repeated and differ(value.reference, value.repeated, 0, 0):  # it comes by chance
        return Deviation()
    if given.mark in ("jump", "inherited"):  # its line gets no blame, so no run is spent on it
        return Deviation("inherited", math.inf, math.inf)

    in_gaps = {id(each) for gap in float64.find_gaps(diff).values() for each in gap}
    certain = [each for each in found if id(each) not in in_gaps]
    if not (certain or runs.in_float64):
        return runs._replace(in_float64=True)
    gaps = [] if certain else _gaps(case, diff, value, runs)
    faults = [gap for gap in gaps if gap.verdict == "differs"]
    if not (certain or faults):  # no line is blamed for what may be rounding
        is_in_doubt = not value.in_float64 and any(gap.verdict != "same" for gap in gaps)
        return Deviation("same", *_distance(diff)[:2], is_in_doubt=is_in_doubt)
    if not runs.repeated and (certain or not all(gap.is_steady for gap in faults)):
        return runs._replace(repeated=True)
    if not all("rtol" in each.details for each in found):  # more than floats are apart
        return Deviation("jump", math.inf, math.inf)

    relative, absolute, epsilon = _distance(diff)
    loses_precision = {gap.reason for gap in faults} == {"precision"}
    is_drift = loses_precision or _only_widens(given, relative, absolute, epsilon)
    # Rounding in what a line is given can tip a ReLU over, on one side only.
    is_in_doubt = loses_precision and bool(given.absolute)
    return Deviation("drift" if is_drift else "jump", relative, absolute, is_in_doubt=is_in_doubt)


def _compared(case: Case, a: Node, b: Node) -> TreeDiff:
    diff = TreeDiff(rtol=case.rtol, atol=case.atol, same_code=not case.sides, same_device=False)
    diff.compare(a, b, "")
    return diff


def _gaps(case: Case, diff: TreeDiff, value: Value, runs: SecondRuns) -> list[float64.Gap]:
    wide = _compared(case, *value.in_float64).compared if value.in_float64 else {}
    reruns = float64.Reruns(wide, halves=runs.halves, is_repeatable=True)
    return float64.rule_by_reruns(case, diff, reruns, float64.worst_positions([diff]))


def _only_widens(given: Deviation, relative: float, absolute: float, epsilon: float) -> bool:
    """Whether a line's gap may have grown from the one that it was given."""
    if not given.absolute:
        return False
    in_proportion = relative <= _RELATIVE_GROWTH * max(given.relative, epsilon) and relative < 0.5
    return in_proportion or absolute <= _ABSOLUTE_GROWTH * given.absolute


def _distance(diff: TreeDiff) -> tuple[float, float, float]:
    """Gives the largest relative and absolute gaps between the floats, and their epsilon."""
    relative = absolute = epsilon = 0.0
    for a, b in diff.compared.values():
        dtype = a.get("dtype", "float32" if a["kind"] in ("float", "complex") else "")
        if a["kind"] != b["kind"] or not is_inexact(dtype) or not comparable(a, b):
            continue
        if found := mismatch(to_array(a), to_array(b), Tolerance()):
            relative = max(relative, found.gap / (largest(to_array(a)) or found.gap))
            absolute = max(absolute, found.gap)
            limits = ml_dtypes.finfo(np.dtype("float16" if dtype == "complex32" else dtype))
            epsilon = max(epsilon, float(limits.eps))
    return relative, absolute, epsilon


def in_layout_of(reference: Node, node: Node) -> Node:
    """Transposes each matrix in `node` that is the transpose of the reference's.

    Paddle stores a Linear's weight transposed, and a variable that merely holds one is no fault.
    If there is no such matrix, the result is `node` itself.
    """
    if "items" in node and len(node["items"]) == len(reference.get("items", ())):
        items = list(map(in_layout_of, reference["items"], node["items"]))
        return node if items == node["items"] else {**node, "items": items}
    shape = node.get("shape", ())
    if len(shape) != 2 or reference.get("shape") != shape[::-1] or node["dtype"] == "complex32":
        return node
    if shape[0] == shape[1]:
        wanted, values = widen(to_array(reference)) + 0.0, widen(to_array(node)) + 0.0
        with np.errstate(all="ignore"):
            if not np.abs(wanted - values.T).sum() < np.abs(wanted - values).sum() / 10:
                return node
    return transposed(node)


# The whole program


def runs_needed(asked: SecondRuns, wide: Sequence[Observation], has_parted: bool) -> SecondRuns:
    """Adds to the runs that the values have `asked` for what only a run's end can show.

    `wide` has the observations of the float64 runs, if they have been made.
    """
    if not wide:  # they would have shown whether the flow parts by chance
        return asked._replace(repeated=True) if has_parted else asked
    return asked._replace(
        repeated=asked.repeated or any(seen.entropy for seen in wide),
        is_void=any(seen.status == "unchecked" for seen in wide),
        halves=float64.halves_of(*wide),
    )


def with_the_ending(
    partings: list[Parting],
    record: Record,
    ended: Parting | None,
    statements: Iterable[tuple[int, int]],
) -> list[Parting]:
    """Adds the place where one side stopped and the other did not.

    `ended` is where one side's steps went on after the other's had ended, and `statements` has
    each statement's first and last line.
    """
    if line := _failing_line(record, ended):
        line = max((first for first, last in statements if first <= line <= last), default=line)
        where = ended.where if ended and ended.line == line else ()
        ending = Parting(line, "error", "error", where=where)
    elif ended and all(seen.result for seen in record.observations):
        ending = ended
    else:
        return partings
    return [*(p for p in partings if (p.kind, p.line) != ("flow", ending.line)), ending]


def _failing_line(record: Record, ended: Parting | None) -> int | None:
    """Gives the line at which one side raised, crashed or hung and the other did not."""
    aspects, (first, second) = set(record.aspects), record.observations
    has_died = bool(aspects & {"crash", "hang"})
    if not (has_died or aspects & {"accepts", "raises", "missing"}):
        return None
    error = first.error if "accepts" in aspects else second.error
    if error and error["line"] and not has_died:
        return error["line"]
    if ended:
        return ended.line
    error = first.error or second.error
    return error["line"] if error else None


def to_blame(partings: Sequence[Parting]) -> Parting | None:
    """Picks the culprit. Drift is that only if no jump or error follows it."""
    if not partings:
        return None
    if partings[0].kind == "flow":
        return partings[0]
    return next((each for each in partings if each.kind in ("jump", "error")), partings[0])


def may_be_chance(record: Record, second_runs: Iterable[Observation]) -> bool:
    """Whether no line may be blamed, as the code uses entropy and its results do not differ.

    One more traced run may well repeat the toss of a coin. `compare` has asked more often.
    """
    return record.verdict != "differs" and any(seen.entropy for seen in second_runs)


def may_be_rounding(record: Record, partings: Iterable[Parting]) -> bool:
    """Whether no line may be blamed, as there is only drift and the results do not differ."""
    return record.verdict != "differs" and all(each.kind == "drift" for each in partings)


def verdict(record: Record, has_culprit: bool, is_cut_short: bool) -> str:
    """Gives a trace's verdict. A line that differs counts even where the final results agree."""
    if has_culprit:
        return "differs"
    return together([record.verdict, "inconclusive" if is_cut_short else "same"])


def record_at(parting: Parting, whole: Record) -> Record:
    """Compares what one line made, as if it were all that the program left behind."""
    sides = [
        Observation(
            seen.target,
            "returned",
            result=NONE,
            variables={name: pair[at] for name, pair in parting.values.items()},
            version=seen.version,
            used_gpu=True,
            computed=True,
        )
        for at, seen in enumerate(whole.observations)
    ]
    case = whole.case.replace(grad=False, inputs=None, remarks=())
    record = judge_without_reruns(case, sides)
    if record.verdict != "differs":  # it is within the tolerance, and yet no rounding
        record = judge_without_reruns(case.replace(rtol=0, atol=0), sides)
    return record
