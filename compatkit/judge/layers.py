"""Rules on the layers of two live models, with the inquiry that rules on a snippet."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from ..core.case import Case
from ..core.messages import Node
from ..core.observation import Observation
from ..core.outcome import Difference, Doubt
from ..core.record import Record
from ..core.tensors import Tolerance, excess, largest, to_array, widen
from ..views.reasons import sentence
from ..worker.values import sampled
from .diff import NUMERIC
from .inquiry import inquire
from .verdicts import decide, doubt, withdraw

Seen = list[Observation]
Runs = Callable[[str], Seen]
"""Gives both sides' observations in a precision, or in their own for ""."""

_NAMES = ("torch", "paddle")
_FEW = 1024
_CLOSELY = 1e-10
"""Far above float64's rounding, and below what a wrong epsilon does."""
_NOISES, _RESOLUTION = 10, 1e-6
"""A compiler may move a value by this many rounding errors, or this part of its largest element."""


def _nodes(seen: Observation) -> dict[str, Node]:
    return {**(seen.variables or {}), **seen.grads}


def _with(seen: Observation, change: Callable[[str, Node], Node]) -> Observation:
    variables = seen.variables and {k: change(k, v) for k, v in seen.variables.items()}
    grads = {k: change(k, v) for k, v in seen.grads.items()}
    return dataclasses.replace(seen, variables=variables, grads=grads)


def _inquire(case: Case, runs: Runs) -> Record:
    inquiry = inquire(case, runs(""))
    try:
        setup = next(inquiry).setup
        while True:
            seen, focus = runs(setup.get("precision", "")), setup.get("focus", [])
            few = [_with(each, lambda _, node, at=focus: sampled(node, at)) for each in seen]  # type: ignore[misc]
            setup = inquiry.send(few).setup
    except StopIteration as end:
        record: Record = end.value[0]
        return record


def _extremes(runs: Runs) -> Runs:
    """The same runs, with large tensors cut down to a few elements and those that decide.

    A network has millions of activations, and the rule rests on the largest element and gaps.
    """
    places: dict[str, tuple[list[int], np.ndarray]] = {}
    first = [_nodes(seen) for seen in runs("")]
    for name, node in first[0].items():
        if len(node.get("data", b"")) < 16 * _FEW or node == first[1].get(name):
            continue
        nodes = [each.get(name) for each in (*first, *map(_nodes, runs("float64")))]
        if all(n and n.get("shape") == node["shape"] and n["dtype"][:5] == "float" for n in nodes):
            a, b, wide_a, wide_b = (to_array(each).reshape(-1) for each in nodes if each)
            with np.errstate(all="ignore"):
                sizes = [np.abs(each) for each in (a, a - b, wide_a - wide_b)]
            worst = [size.argmax() for size in sizes]
            if all(np.isfinite(size[at]) for size, at in zip(sizes, worst)):
                spread = np.arange(0, a.size, a.size // _FEW | 1)
                places[name] = node["shape"], np.append(spread, worst)

    def cut(name: str, node: Node) -> Node:
        if name not in places or node.get("shape") != places[name][0]:
            return node
        values = to_array(node).reshape(-1)[places[name][1]]
        return {**node, "shape": [len(values)], "data": values.tobytes()}

    return lambda precision: [_with(seen, cut) for seen in runs(precision)]


def compiled(runs: Runs, eager: Seen) -> Runs:
    """The runs of compiled models, which are run eagerly in any other precision.

    Those second runs speak only for values that the compiler has moved by no more than rounding
    does. Any other value stands as it is, so its gap stays.
    """

    def second_opinion(precision: str) -> Seen:
        if not precision:
            return runs("")
        plain, wide = ([_nodes(each) for each in seen] for seen in (eager, runs(precision)))

        def chosen(first: dict[str, Node], side: int, name: str, node: Node) -> Node:
            now, before = first.get(name), plain[side].get(name)
            if not now or now == before or now["shape"] != node["shape"]:
                return node
            noise = max(_apart(a.get(name), b.get(name), 0) for a, b in zip(plain, wide))
            floor = _RESOLUTION * largest(widen(to_array(now)))
            if _apart(now, before, np.inf) <= max(_NOISES * noise, floor):
                return node
            return {**node, "data": to_array(now).astype(to_array(node).dtype).tobytes()}

        return [
            _with(seen, functools.partial(chosen, _nodes(runs("")[side]), side))
            for side, seen in enumerate(runs(precision))
        ]

    return functools.cache(second_opinion)


def _apart(a: Node | None, b: Node | None, unknown: float) -> float:
    if not (a and b and a["shape"] == b["shape"]):
        return unknown
    left, right = (widen(to_array(each)) + 0.0 for each in (a, b))
    return float(excess(left, right, Tolerance()).max(initial=0))


def rule(case: Case, runs: Runs, may_drift: bool = False, closely: bool = False) -> Record:
    """`may_drift` is for values that come through many layers, each of which is ruled on too.

    `closely` is for layers with a setting that differs, by too little for their own precision.
    """
    record = _inquire(case, _extremes(runs))
    if record.verdict != "same":
        record = _inquire(case, runs)
    elif closely and all(seen.status == "returned" for seen in runs("float64")):
        wide = _inquire(case.replace(rtol=_CLOSELY, atol=_CLOSELY), lambda _: runs("float64"))
        if wide.verdict == "differs":
            return wide
    record.observations, outcome = runs(""), record.outcomes[0]
    for each in list(outcome.differences):
        second = each.data.get("second_run")
        if second == "precision" and may_drift:
            each.aspect, each.reason = "rounding", "drift"
            each.text = sentence("drift", {"name": each.path})
        elif second == "no-second-opinion":
            withdraw(outcome, doubt("no-float64", name=each.path), lambda d, e=each: d is e)  # type: ignore[misc]
    return amend(record)


def amend(record: Record, found: Sequence[Difference] = (), doubts: Sequence[Doubt] = ()) -> Record:
    old = record.outcomes[0]
    record.outcomes = [
        decide(old.target, [*old.differences, *found], [*old.doubts, *doubts], False)
    ]
    record.outcomes[0].remarks = old.remarks
    return record


def difference(aspect: str, reason: str, path: str, **data: str) -> Difference:
    words = sentence(reason, {"subject": f"{path}: ", **data}, _NAMES)
    return Difference(aspect, words, path, {}, reason, data)


def discount(record: Record, reason: str, **data: str) -> None:
    """Values that rest on random numbers, or on weights that were not copied, show nothing."""
    set_aside(record, doubt(reason, _NAMES, **data))


def set_aside(record: Record, why: Doubt) -> None:
    """Takes back the differences in values. Shapes, dtypes and errors still count."""
    withdraw(record.outcomes[0], why, lambda each: each.aspect in NUMERIC)


def excuse_errors(record: Record, why: Doubt) -> None:
    """Takes back an error of the port's that comes from where it was run."""
    if record.observations[1].error:
        withdraw(record.outcomes[0], why, lambda each: each.aspect in ("raises", "missing"))
