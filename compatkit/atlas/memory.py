"""Finds the APIs whose results have the same values on both sides, and lie otherwise in memory.

A verdict does not count that, but `view`, `stride` or a later write can show it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..calls.call import Call
from ..core.targets import DEFAULT
from ..running.runner import run_many
from .plan import Plan

_SAMPLES = 20
_ONE_CALL = re.compile(r"[\w.]+\([\w., ()]*\)")
_STRIDES = """\
first = first[0] if isinstance(first, (tuple, list)) else first
[step for step, n in zip(first.stride(), first.shape) if n > 1 and 0 not in first.shape]"""


def _calls(plan: Plan, api: str, op: str) -> Iterator[Call]:
    """An API's calls on tensors that are large enough to have a layout, contiguous and not."""
    for dtype in plan.dtypes_of(plan.catalog()["ops"][op])[:1]:
        for sample in plan.samples(op, dtype).samples:
            for trial in sample.plain_trials():
                is_one_call = trial.form != "own" or _ONE_CALL.fullmatch(trial.call.code)
                if trial.api == api and is_one_call and trial.call.size > 1 and not sample.is_drawn:
                    yield trial.call
                    yield from (call for _, call in trial.call.variants(["strided"]))


def _giving_strides(call: Call) -> Call:
    *before, last = call.code.split("\n")
    return call.replace(code="\n".join([*before, f"first = {last}", _STRIDES]))


def differences(ops: Mapping[str, str]) -> dict[str, list[str]]:
    """For those of the APIs that have any, words for each. `ops` gives each API's op."""
    plan = Plan.of(None, _SAMPLES, False, DEFAULT)
    calls = [(api, call) for api, op in ops.items() for call in _calls(plan, api, op)]
    results = run_many([call.case(plan.template) for _, call in calls])
    strides = run_many([_giving_strides(call).case(plan.template) for _, call in calls])
    found: dict[str, set[str]] = defaultdict(set)
    for (api, _), of_result, of_strides in zip(calls, results, strides):
        if "value" in of_strides.aspects:
            found[api].add("can have other strides")
        if "alias" in of_result.notes:
            found[api].add("is a copy on one side only")
    return {api: sorted(words) for api, words in found.items()}
