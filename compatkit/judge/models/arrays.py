"""Rules on two models' arrays, by putting them to the inquiry that rules on a snippet."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...core.case import Case
from ...core.messages import Error, Node
from ...core.observation import Observation
from ...core.outcome import Difference, Doubt
from ...core.record import Record
from ...core.targets import DEFAULT, parse_targets
from ...core.tensors import Tolerance, excess, largest, sampled, widen
from ..diff import NUMERIC
from ..findings import doubt
from ..inquiry import inquire
from ..verdicts import decide, withdraw
from .matching import as_real, is_float

ArrayPair = tuple[np.ndarray, np.ndarray]


class Compared(NamedTuple):
    """The reference's and the port's arrays by name, and each side's error."""

    arrays: Mapping[str, ArrayPair]
    errors: Sequence[Error | None] = (None, None)


Source = Callable[[str], Compared]
"""Gives what is to be compared, in a precision, or in the models' own for ""."""

_FLOAT64_TOLERANCE = 1e-10
"""Far above float64's rounding, and below what a wrong epsilon does."""
_COMPILER_ROUNDINGS, _RESOLUTION = 10, 1e-6
"""A compiler may move a value by this many rounding errors, or this part of its largest element."""


def compare_arrays(source: Source, code: str = "", *, may_drift: bool = False) -> Record:
    """Rules on what `source` gives. `code` is only shown.

    `may_drift` is for values that came through many layers, each of which has its own check. Any
    gap that vanishes in float64 then passes.
    """
    source = functools.cache(source)
    record = _inquire(_case(code), source)
    for each in record.differences:
        if may_drift and each.data.get("second_run") == "precision":
            each.aspect, each.reason = "rounding", "drift"
            del each.data["second_run"]
        elif each.data.get("second_run") == "no-second-opinion":
            record.outcomes[0].differences.remove(each)
            record.outcomes[0].doubts.append(doubt("no-float64", name=each.path))
    blank = [name for name, pair in source("").arrays.items() if all(map(_is_all_nan, pair))]
    return amend(record, doubts=[doubt("all-nan", names=blank)] if blank else [])


def difference_in_float64(source: Source, code: str) -> Record | None:
    """Finds a fault that is too small for the models' own precision, such as a wrong epsilon."""
    wide = source("float64")
    if any(wide.errors):
        return None
    case = _case(code).replace(rtol=_FLOAT64_TOLERANCE, atol=_FLOAT64_TOLERANCE)
    record = _inquire(case, lambda precision: wide)
    return record if record.verdict == "differs" else None


def with_eager_second_runs(compiled: Compared, eager: Source) -> Source:
    """Gives the source for compiled models, which run in their own precision only.

    The eager models' runs in other precisions speak only for values that the compiler has moved
    by no more than rounding does. Any other value stands as it is, so its gap stays.
    """

    def chosen(name: str, side: int, other: Compared) -> np.ndarray:
        now, before, wide = (each.arrays[name] for each in (compiled, eager(""), other))
        if not now[side].shape == before[side].shape == wide[side].shape:
            return now[side].astype(wide[side].dtype)
        rounding = max(_distance(*pair) for pair in zip(before, wide))
        allowed = max(_COMPILER_ROUNDINGS * rounding, _RESOLUTION * largest(now[side]))
        is_unmoved = _distance(now[side], before[side]) <= allowed
        return wide[side] if is_unmoved else now[side].astype(wide[side].dtype)

    def source(precision: str) -> Compared:
        if not precision:
            return compiled
        other = eager(precision)
        names = (n for n in compiled.arrays if n in other.arrays and n in eager("").arrays)
        return Compared(
            {n: (chosen(n, 0, other), chosen(n, 1, other)) for n in names}, other.errors
        )

    return source


def amend(record: Record, found: Iterable[Difference] = (), doubts: Iterable[Doubt] = ()) -> Record:
    """Adds findings to a record, and decides its verdict again."""
    old = record.outcomes[0]
    new = decide(old.target, [*old.differences, *found], [*old.doubts, *doubts], False)
    new.remarks, record.outcomes = old.remarks, [new]
    return record


def set_values_aside(record: Record, why: Doubt) -> None:
    """Puts a doubt in the place of differences in values. Shapes, dtypes and errors still count."""
    withdraw(record.outcomes[0], why, lambda each: each.aspect in NUMERIC)


def relative_gap(reference: np.ndarray, port: np.ndarray) -> float:
    """Gives the largest difference over the largest element, or NaN for other shapes."""
    if reference.shape != port.shape:
        return math.nan
    if not (reference.dtype == port.dtype and reference.dtype.char in "fd"):
        reference, port = as_real(reference), as_real(port)
    with np.errstate(all="ignore"):
        apart = np.abs(reference - port).max(initial=0)
        if not np.isfinite(apart):
            reference, port = np.nan_to_num(reference), np.nan_to_num(port)
            apart = np.abs(reference - port).max()
        if not apart:
            return 0.0
        return float(apart / (max(reference.max(), -reference.min()) or apart))


def widest_gap(pairs: Iterable[ArrayPair]) -> float:
    """Gives the largest relative gap, or NaN if there is nothing to measure or shapes differ."""
    gaps = [relative_gap(*pair) for pair in pairs]
    return float(np.max(gaps)) if gaps else math.nan


def to_node(array: np.ndarray) -> Node:
    """Makes a tensor node. It shares the bytes of an array that is a plain view of some."""
    base: object = array
    while isinstance(base, np.ndarray):
        base = base.base
    if not (isinstance(base, bytes) and array.flags.c_contiguous and len(base) == array.nbytes):
        base = array.tobytes()
    return {"kind": "tensor", "dtype": array.dtype.name, "shape": [*array.shape], "data": base}


def identical(a: np.ndarray, b: np.ndarray) -> bool:
    """Says whether two arrays have the same dtype, shape and bytes."""
    return to_node(a) == to_node(b)


def _case(code: str) -> Case:
    return Case(code, parse_targets(DEFAULT), {"paddle": f"{code}  # the port's"})


def _observations(case: Case, compared: Compared) -> list[Observation]:
    """Presents the arrays as a snippet's variables."""
    found = []
    for side, (target, error) in enumerate(zip(case.targets, compared.errors)):
        status = "raised" if error else "returned"
        seen = Observation(target.framework, status, error=error, device="cpu")
        if not error:
            seen.variables = {name: to_node(pair[side]) for name, pair in compared.arrays.items()}
            seen.result, seen.computed = {"kind": "None", "value": None}, True
        found.append(seen)
    return found


def _inquire(case: Case, source: Source) -> Record:
    """Answers the inquiry's requests for more runs from `source`, as a worker would."""
    observe = functools.cache(lambda precision: _observations(case, source(precision)))
    inquiry = inquire(case, observe(""))
    try:
        setup = next(inquiry).setup
        while True:
            seen = observe(setup.get("precision", ""))
            setup = inquiry.send([_sampled(each, setup.get("focus", [])) for each in seen]).setup
    except StopIteration as end:
        record: Record = end.value[0]
        return record


def _sampled(seen: Observation, focus: Sequence[int]) -> Observation:
    variables = seen.variables and {k: sampled(v, focus) for k, v in seen.variables.items()}
    return dataclasses.replace(seen, variables=variables)


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    if a.shape != b.shape:
        return 0.0
    return float(excess(widen(a) + 0.0, widen(b) + 0.0, Tolerance()).max(initial=0))


def _is_all_nan(array: np.ndarray) -> bool:
    # The first element spares us a pass over nearly every array.
    return bool(
        array.size and is_float(array) and np.isnan(array.flat[0]) and np.isnan(array).all()
    )
