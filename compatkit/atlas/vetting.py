"""Withdraws the differences that are no fault of the op. Such a case is inconclusive, not same."""

from __future__ import annotations

import contextlib
import re
import subprocess
import sys
from collections.abc import Sequence

from ..core.observation import Observation
from ..core.outcome import Difference, Doubt
from ..core.record import Record
from ..judge.diff import NUMERIC
from ..judge.findings import doubt, error_data
from ..judge.trees import differ
from ..judge.verdicts import withdraw
from ..views.export import side_script
from ..views.reasons import worded
from .invariants import also_valid
from .samples import Trial

_SCRIPT_SECONDS = 120
_LACKED = re.compile(r"has no attribute '(\w+)'")


def lacked_name(seen: Observation) -> str | None:
    found = seen.error and seen.error["kind"] == "absent" and _LACKED.search(seen.error["message"])
    return found[1] if found else None


def _before_the_op(trial: Trial, reference: Observation, candidate: Observation) -> Doubt | None:
    """Why the two sides did not put the same question to the op, if they did not."""
    for seen in (reference, candidate):
        if seen.error and (seen.error["line"] or 0) <= len(trial.sample.tensors) and not seen.code:
            return doubt("inputs-fail", side=seen.target)
        name = lacked_name(seen)
        if name and re.search(rf"[(=, ]torch\.{name}(?=[,)])", trial.call):
            return doubt("lacks-constant", side=seen.target, name=name)
    if reference.error and not trial.sample.invalid and trial.form == "own":
        return doubt("reference-lacks", error=error_data(reference.error))
    # Our own have plain inputs, and may write to them through a view or an array.
    for name in trial.sample.tensors if trial.form != "own" else ():
        left, right = reference.tensors.get(name), candidate.tensors.get(name)
        if (
            left
            and right
            and not (left["changed"] or right["changed"])
            and differ(left, right, 0, 0)
        ):
            return doubt("other-inputs", side=candidate.target)
    return None


def _is_numeric(difference: Difference) -> bool:
    return difference.aspect in ("value", "grad") and bool(difference.details)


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


def vet(pairs: Sequence[tuple[Trial, Record]]) -> None:
    """Corrects the records in place."""
    for trial, record in pairs:
        reference = record.observations[0]
        for outcome, seen in zip(record.outcomes, record.observations[1:]):
            if why := _before_the_op(trial, reference, seen):
                withdraw(outcome, why)
            elif trial.sample.random and reference.result and seen.result:
                withdraw(outcome, doubt("random-op"), lambda d: d.aspect in NUMERIC)
            elif any(map(_is_numeric, outcome.differences)) and (
                what := also_valid(trial, reference, seen)
            ):
                withdraw(outcome, doubt("unspecified", what=what), lambda d: d.aspect in NUMERIC)
        worded(record)
