"""Withdraws the differences that are no fault of the op. Such a case is inconclusive, not same."""

from __future__ import annotations

import contextlib
import re
import subprocess
import sys
from collections.abc import Callable, Sequence

import numpy as np

from ..core.observation import Observation
from ..core.record import Record
from ..core.tensors import excess, to_array, tolerance, widen
from ..judge.diff import ASPECTS, Outcome, leaves
from ..judge.trees import Difference, TreeDiff
from ..running.runner import run, run_many
from ..views.export import side_script
from ..worker.wire import Node
from .invariants import also_valid
from .samples import EPSILON, Trial

_NUMERIC = ("value", "grad", "mutation")
_NUDGES, _AMPLIFIED = 4, 8
"""A gap is noise within this many times what the largest of this many nudges does."""
_SINGLE = 8 * EPSILON["float32"]
"""A float64 kernel that keeps a constant or a coordinate in float32 is off by this much."""
_POISON = "torch._C._set_deterministic_algorithms(True, warn_only=True)"
"""Fills new memory with NaN or the largest integer. The public spelling imports for seconds."""
_SCRIPT_SECONDS = 120
_LACKED = re.compile(r"has no attribute '(\w+)'")


def withdraw(outcome: Outcome, doubt: str, which: Callable[[Difference], bool] = bool) -> None:
    outcome.differences = [
        d for d in outcome.differences if d.aspect not in ASPECTS or not which(d)
    ]
    outcome.doubts = list(dict.fromkeys([doubt, *outcome.doubts]))
    if not any(difference.aspect in ASPECTS for difference in outcome.differences):
        outcome.verdict = "inconclusive"


def lacked_name(seen: Observation) -> str | None:
    found = seen.error and seen.error["kind"] == "absent" and _LACKED.search(seen.error["message"])
    return found[1] if found else None


def _before_the_op(trial: Trial, reference: Observation, candidate: Observation) -> str | None:
    """Why the two sides did not put the same question to the op, if they did not."""
    for seen in (reference, candidate):
        if seen.error and (seen.error["line"] or 0) <= len(trial.sample.tensors) and not seen.code:
            return f"{seen.target} cannot build the inputs"
        if (name := lacked_name(seen)) and re.search(rf"[(=, ]torch\.{name}\b", trial.call):
            return f"{seen.target} lacks the constant torch.{name}"
    for name, left in reference.tensors.items():
        right = candidate.tensors.get(name)
        if right and not left["changed"] and not right["changed"]:
            trees = TreeDiff(("", ""), 0, 0)
            trees.compare(left, right, name)
            if any(difference.aspect in ASPECTS for difference in trees.found):
                return f"{candidate.target} builds other inputs from the same literals"
    return None


def _nodes(seen: Observation) -> dict[str, Node]:
    """An observation's values, by the paths that differences use."""
    grads = {f"grad of {name}": node for name, node in seen.grads.items()}
    return {**seen.tensors, **grads, **(dict(leaves(seen.result, "result")) if seen.result else {})}


def _numbers(node: Node) -> np.ndarray:
    return widen(to_array(node)).reshape(-1)


def _is_numeric(difference: Difference) -> bool:
    return difference.aspect in ("value", "grad") and bool(difference.details)


def _is_rounding(trial: Trial, a: Node, b: Node, nudged: Sequence[Node] = ()) -> bool:
    """Whether every gap is in the lower half of the largest element's digits, or is no more than
    the reference's own result moves when its inputs are nudged."""
    dtypes = [a.get("dtype"), b.get("dtype"), *(d for d, _ in trial.sample.tensors.values())]
    epsilon = max(EPSILON.get(dtype or "", 0) for dtype in dtypes)
    allowed = tolerance(a, b, None, None)
    left = _numbers(a)
    gaps = excess(left, _numbers(b), allowed)
    room = np.zeros(left.shape)
    if allowed:
        room += max(epsilon**0.5, _SINGLE) * np.abs(left[np.isfinite(left)]).max(initial=0)
    for node in nudged:
        if node.get("shape") == a.get("shape") and node["kind"] == a["kind"]:
            exact = tolerance(a, node, 0, 0)
            room = np.maximum(
                room, excess(left, _numbers(node), exact) * (_AMPLIFIED if exact else 1)
            )
    return bool((gaps <= room).all())


def _excuse_rounding(trial: Trial, record: Record, nudged: Sequence[Record] = ()) -> None:
    if record.case.rtol is not None or record.case.atol is not None:  # the caller has decided
        return
    first, others = _nodes(record.observations[0]), [_nodes(r.observations[0]) for r in nudged]
    for outcome, seen in zip(record.outcomes, record.observations[1:]):
        second = _nodes(seen)
        noise = [
            d
            for d in filter(_is_numeric, outcome.differences)
            if d.path in first.keys() & second.keys()
            and _is_rounding(
                trial, first[d.path], second[d.path], [n[d.path] for n in others if d.path in n]
            )
        ]
        if noise:
            doubt = "the values are further apart than the tolerance, but within rounding error"
            withdraw(outcome, doubt, noise.__contains__)


def is_uninitialised(record: Record) -> bool:
    """Whether torch's own values are whatever was in memory, as for a circular pad past the end."""
    reference, result = record.case.targets[0], record.observations[0].result
    if "value" not in record.aspects or reference.framework != "torch" or not result:
        return False
    case = record.case.replace(code=f"{_POISON}\n{record.code}", targets=(reference,))
    trees = TreeDiff(("", ""))
    trees.compare(result, run(case).observations[0].result or result, "result")
    return any(difference.aspect == "value" for difference in trees.found)


def is_lucky_crash(record: Record) -> bool:
    """Whether a plain script in a new interpreter survives it.

    A stray read may only crash when memory lies just so, and all forks of a server lie alike.
    """
    for at, (target, seen) in enumerate(zip(record.case.targets, record.observations)):
        if seen.status == "crash":
            with contextlib.suppress(subprocess.TimeoutExpired):
                command, script = [target.python or sys.executable, "-"], side_script(record, at)
                ran = subprocess.run(
                    command, input=script.encode(), capture_output=True, timeout=_SCRIPT_SECONDS
                )
                if ran.returncode in (0, 1):
                    return True
    return False


def _vet(trial: Trial, record: Record) -> None:
    reference = record.observations[0]
    for outcome, seen in zip(record.outcomes, record.observations[1:]):
        if doubt := _before_the_op(trial, reference, seen):
            withdraw(outcome, doubt)
        elif trial.sample.random and reference.result and seen.result:
            doubt = "the values are random, so only dtypes and shapes were compared"
            withdraw(outcome, doubt, lambda d: d.aspect in _NUMERIC)
        elif any(map(_is_numeric, outcome.differences)) and (
            what := also_valid(trial, reference, seen)
        ):
            doubt = f"both results are valid: they differ in {what}, which is unspecified"
            withdraw(outcome, doubt, lambda d: d.aspect in _NUMERIC)
    if record.verdict == "differs":
        _excuse_rounding(trial, record)


def vet(pairs: Sequence[tuple[Trial, Record]]) -> None:
    """Corrects the records in place. Doubtful values cost a few more runs of the reference."""
    for trial, record in pairs:
        _vet(trial, record)
    doubtful = [
        (trial, record)
        for trial, record in pairs
        if any(map(_is_numeric, record.differences))
        and any(dtype in EPSILON for dtype, _ in trial.sample.tensors.values())
    ]
    nudged = run_many(
        [
            trial.nudged(seed).case(record.case.replace(targets=record.case.targets[:1]), True)
            for trial, record in doubtful
            for seed in range(_NUDGES)
        ]
    )
    for at, (trial, record) in enumerate(doubtful):
        _excuse_rounding(trial, record, nudged[at * _NUDGES : (at + 1) * _NUDGES])
