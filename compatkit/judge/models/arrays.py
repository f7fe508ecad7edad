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
from ...core.targets import Target
from ...core.tensors import Tolerance, excess, largest, sampled, widen
from ..diff import NUMERIC
from ..findings import doubt
from ..inquiry import inquire
from ..verdicts import decide, withdraw
from .matching import as_real, is_float
from .recording import Models

ArrayPair = tuple[np.ndarray, np.ndarray]


class Compared(NamedTuple):
    """The reference's and the port's arrays by name, and each side's error."""

    arrays: Mapping[str, ArrayPair]
    errors: Sequence[Error | None] = (None, None)


Source = Callable[[str], Compared]
"""Gives what is to be compared, in a precision, or in the models' own for ""."""

_FLOAT64_TOLERANCE = 1e-10
"""Far above float64's rounding, and below what a wrong epsilon does."""
_LONG_SUM = 1e-5
"""The part of its largest element by which the order of a long float32 sum may move a result."""
_ANY_FINITE_GAP = 1e30
_AS_FAR, _MUCH_FURTHER = 4, 30
"""An export's error, in multiples of the other model's rounding error."""
_COMPILER_ROUNDINGS, _RESOLUTION = 10, 1e-6
"""A compiler may move a value by this many rounding errors, or this part of its largest element."""


def compare_arrays(
    models: Models, source: Source, code: str = "", *, may_drift: bool = False, rounds: bool = False
) -> Record:
    """Rules on what `source` gives. `code` is only shown.

    `may_drift` is for values that came through many layers, each of which has its own check. Any
    gap that vanishes in float64 then passes. `rounds` says that a gap has no cause to be anything
    but rounding, so that a small one in float32 needs no second run.
    """
    source = functools.cache(source)
    if rounds and all(map(_is_as_near_as_sums_are, source("").arrays.values())):
        return _inquire(models, code, source, tolerance=_ANY_FINITE_GAP)
    record = _inquire(models, code, source)
    for each in record.differences:
        if may_drift and each.data.get("second_run") == "precision":
            each.aspect, each.reason = "rounding", "drift"
            del each.data["second_run"]
        elif each.data.get("second_run") == "no-second-opinion":
            record.outcomes[0].differences.remove(each)
            record.outcomes[0].doubts.append(doubt("no-float64", name=each.path))
    blank = [name for name, pair in source("").arrays.items() if all(map(_is_all_nan, pair))]
    return amend(record, doubts=[doubt("all-nan", names=blank)] if blank else [])


def _is_as_near_as_sums_are(pair: ArrayPair) -> bool:
    if not pair[0].dtype == pair[1].dtype == np.float32:
        return identical(*pair)
    return relative_gap(*pair) <= _LONG_SUM and not _is_all_nan(pair[0])


def difference_in_float64(models: Models, source: Source, code: str) -> Record | None:
    """Finds a fault that is too small for the models' own precision, such as a wrong epsilon."""
    wide = source("float64")
    if any(wide.errors):
        return None
    record = _inquire(models, code, lambda precision: wide, _FLOAT64_TOLERANCE)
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


def with_borrowed_second_runs(source: Source, export: int) -> Source:
    """Gives the source for an export and a model. An export runs in its own precision only.

    The model's run in another precision speaks for the export's value too, if that is about as far
    from it as the model's own. One that is much further stands as it is, so its gap stays. One in
    between gets no second run.
    """

    def chosen(plain: ArrayPair, other: ArrayPair) -> ArrayPair | None:
        own, wide = plain[1 - export], other[1 - export]
        rounding = max(_distance(own, wide), _RESOLUTION * largest(own) / _AS_FAR)
        distance = _distance(plain[export], wide)
        if _AS_FAR * rounding < distance <= _MUCH_FURTHER * rounding:
            return None
        is_near = plain[export].shape == wide.shape and distance <= _AS_FAR * rounding
        borrowed = wide if is_near else plain[export].astype(wide.dtype)
        return (wide, borrowed) if export else (borrowed, wide)

    def borrowing(precision: str) -> Compared:
        plain, other = source(""), source(precision)
        if not precision:
            return plain
        names = (name for name in plain.arrays if name in other.arrays)
        pairs = {name: chosen(plain.arrays[name], other.arrays[name]) for name in names}
        return Compared({name: pair for name, pair in pairs.items() if pair}, other.errors)

    return borrowing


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
    return (a.dtype, a.shape) == (b.dtype, b.shape) and to_node(a) == to_node(b)


def _case(code: str, frameworks: Sequence[str], labels: Sequence[str]) -> Case:
    names = [None if label == framework else label for framework, label in zip(frameworks, labels)]
    targets = tuple(Target(framework, name=name) for framework, name in zip(frameworks, names))
    is_one = frameworks[0] == frameworks[1]
    return Case(code, targets, {} if is_one else {frameworks[1]: f"{code}  # the port's"})


def _observations(case: Case, compared: Compared) -> list[Observation]:
    """Presents the arrays as a snippet's variables."""
    found = []
    for side, (target, error) in enumerate(zip(case.targets, compared.errors)):
        status = "raised" if error else "returned"
        seen = Observation(str(target), status, error=error, device="cpu")
        if not error:
            seen.variables = {name: to_node(pair[side]) for name, pair in compared.arrays.items()}
            seen.result, seen.computed = {"kind": "None", "value": None}, True
        found.append(seen)
    return found


def _inquire(models: Models, code: str, source: Source, tolerance: float | None = None) -> Record:
    """Answers the inquiry's requests for more runs from `source`, as a worker would."""
    # To the inquiry a port is hand-written code, which it knows only in another framework.
    case = _case(code, ("torch", "paddle"), models.labels).replace(rtol=tolerance, atol=tolerance)
    observe = functools.cache(lambda precision: _observations(case, source(precision)))
    inquiry = inquire(case, observe(""))
    try:
        setup = next(inquiry).setup
        while True:
            seen = observe(setup.get("precision", ""))
            setup = inquiry.send([_sampled(each, setup.get("focus", [])) for each in seen]).setup
    except StopIteration as end:
        record: Record = end.value[0]
        record.case = _case(code, [side.framework for side in models.conditions], models.labels)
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
