"""Shrinks the example of each group of differing cases, and confirms it in a fresh process."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence

from ..core.case import Case
from ..core.record import Record
from ..knowledge.findings import MISSING, error_messages, is_slight, kind
from ..running.runner import run, run_many
from ..views.export import side_script
from .grouping import EXAMPLES, Group
from .samples import Trial

_FEW_ELEMENTS = 8
_PATIENCE = 3
"""A hang is confirmed with this many times the timeout, as a busy machine can fake one."""
_SCRIPT_SECONDS = 120

Simplifier = Callable[[Trial, Record], Iterable[Trial]]
"""Gives simpler forms of an example, the best first."""


def _smaller(trial: Trial, record: Record) -> Iterable[Trial]:
    is_costly = kind(record) in ("crash", "hang")
    if trial.call.size <= _FEW_ELEMENTS or is_costly or trial.sample.is_drawn:
        return []
    return trial.smaller(thorough=record.silent)


def _self_contained(trial: Trial, record: Record) -> Iterable[Trial]:
    """The example with constant weights, if it rests on those that compatkit shared."""
    starts = {weight.get("start") for weight in record.observations[0].weights.values()}
    is_needed = "shared" in starts and not {"value", "grad"}.isdisjoint(record.aspects)
    return [trial.with_fixed_weights()] if is_needed and "state_dict" not in trial.call.code else []


_SIMPLIFIERS: tuple[Simplifier, ...] = _smaller, _self_contained


def _symptoms(record: Record) -> list[object]:
    """What a simpler example must keep, to show the same fault and not another."""
    is_infinite = any("rtol" in d.details and "gap" not in d.data for d in record.differences)
    return [kind(record), is_infinite, is_slight(record), *error_messages(record)]


def _simplify(groups: Sequence[Group], simplifier: Simplifier) -> None:
    """Puts before each group's examples the first simpler one that has the same symptoms."""
    guesses = [
        (group, simpler, original)
        for group in groups
        for trial, original in group.examples[:1]
        for simpler in simplifier(trial, original)
    ]
    records = run_many([trial.case(original.case, packed=True) for _, trial, original in guesses])
    for (group, trial, original), record in zip(guesses, records):
        if group.examples[0][1] is original and _symptoms(record) == _symptoms(original):
            group.examples.insert(0, (trial, record))


def _survives_as_a_script(record: Record) -> bool:
    """Whether a side that crashed comes through as a plain script in a new interpreter.

    A stray read may only crash when memory lies just so, and all forks of a server lie alike.
    """
    for at, (target, seen) in enumerate(zip(record.case.targets, record.observations)):
        if seen.status != "crash":
            continue
        command, script = [target.python or sys.executable, "-"], side_script(record, at).encode()
        try:
            ran = subprocess.run(
                command, input=script, capture_output=True, timeout=_SCRIPT_SECONDS
            )
        except subprocess.TimeoutExpired:
            continue
        if ran.returncode in (0, 1):
            return True
    return False


def _case(group: Group, attempt: int) -> Case:
    trial, record = group.examples[attempt]
    timeout = record.case.timeout * (_PATIENCE if group.key.kind == "hang" else 1)
    return trial.case(record.case.replace(timeout=timeout))


def _accept_if_alike(group: Group, attempt: int, record: Record) -> None:
    trial, _ = group.examples[attempt]
    trial.review(record)
    if kind(record) == group.key.kind and not _survives_as_a_script(record):
        group.accept(trial, record)


def confirm(groups: Sequence[Group]) -> None:
    """Gives each group its `finding`: an example that differs alike in a fresh process.

    Each has a process to itself, except that the examples of what is missing share one.
    """
    for simplifier in _SIMPLIFIERS:
        _simplify(groups, simplifier)
    for attempt in range(EXAMPLES + len(_SIMPLIFIERS)):
        waiting = [group for group in groups if not group.finding and group.examples[attempt:]]
        missing = [group for group in waiting if group.key.kind in MISSING]
        for group, record in zip(missing, run_many([_case(each, attempt) for each in missing])):
            _accept_if_alike(group, attempt, record)
        for group in waiting:
            if group.key.kind not in MISSING:
                _accept_if_alike(group, attempt, run(_case(group, attempt)))
