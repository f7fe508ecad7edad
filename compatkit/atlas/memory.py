"""Finds the APIs whose results have the same values on both sides, and lie otherwise in memory.

A verdict does not count that, but `view`, `stride` or a later write can show it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ..core.targets import DEFAULT
from ..running.runner import run_many
from .plan import Plan
from .samples import Trial

_SAMPLES = 20
_STRIDES = """\
first = first[0] if isinstance(first, (tuple, list)) else first
[step for step, n in zip(first.stride(), first.shape) if n > 1 and 0 not in first.shape]"""


def _trials(plan: Plan, api: str, op: str) -> Iterator[Trial]:
    """Plain calls on tensors that are large enough to have a layout."""
    for dtype in plan.dtypes_of(plan.catalog()["ops"][op])[:1]:
        for sample in plan.samples(op, dtype).samples:
            for trial in (Trial(sample, form, "plain") for form in sample.calls):
                is_one_call = trial.form != "own" or re.fullmatch(
                    r"[\w.]+\([\w., ()]*\)", trial.call
                )
                if trial.api == api and is_one_call and trial.size > 1 and not sample.is_drawn:
                    yield trial


def differences(ops: Mapping[str, str]) -> dict[str, list[str]]:
    """For those of the APIs that have any, words for each. `ops` gives each API's op."""
    plan = Plan.of(None, _SAMPLES, False, DEFAULT)
    cases = [
        Trial(trial.sample, trial.form, variant).case(plan.template)
        for api, op in ops.items()
        for trial in _trials(plan, api, op)
        for variant in ("plain", "strided")
    ]
    split = (case.code.rpartition("\n") for case in cases)
    asking = [
        case.replace(code=f"{start}\nfirst = {call}\n{_STRIDES}")
        for case, (start, _, call) in zip(cases, split)
    ]
    found: dict[str, set[str]] = {}
    for record in run_many(asking):
        if "value" in record.aspects:
            found.setdefault(record.labels["api"], set()).add("can have other strides")
    for record in run_many(cases):
        if "alias" in record.notes:
            found.setdefault(record.labels["api"], set()).add("is a copy on one side only")
    return {api: sorted(words) for api, words in found.items()}
