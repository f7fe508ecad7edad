"""Withdraws the differences in a single call's result that are no fault of its op.

The atlas and the fixer run one call on literal tensors, and ask only what the op does with them.
A case that did not ask that is inconclusive, and never `same`.
"""

from __future__ import annotations

import re

from ..core.observation import Observation
from ..core.outcome import Difference, Doubt, Outcome
from ..core.record import Record
from .diff import NUMERIC
from .findings import doubt, error_data
from .trees import differ
from .unspecified import Call, what_is_unspecified
from .verdicts import withdraw

_NO_ATTRIBUTE = re.compile(r"has no attribute '(\w+)'")


def missing_name(seen: Observation) -> str | None:
    """The attribute for want of which a side stopped."""
    if not seen.error or seen.error["kind"] != "absent":
        return None
    found = _NO_ATTRIBUTE.search(seen.error["message"])
    return found[1] if found else None


def _stop_before_the_op(call: Call, seen: Observation) -> Doubt | None:
    """Why a side never reached the op. The snippet's first lines build one tensor each."""
    is_converted = bool(seen.code)  # its lines are then not the snippet's
    if seen.error and not is_converted and (seen.error["line"] or 0) <= len(call.tensors):
        return doubt("inputs-fail", side=seen.target)
    name = missing_name(seen)
    if name and re.search(rf"[(=, ]torch\.{name}(?=[,)])", call.code):
        return doubt("lacks-constant", side=seen.target, name=name)
    return None


def _have_other_inputs(call: Call, reference: Observation, candidate: Observation) -> bool:
    """Whether the sides built different tensors from the same literals."""
    for name in call.tensors:
        left, right = reference.tensors.get(name), candidate.tensors.get(name)
        if not left or not right or left["changed"] or right["changed"]:
            continue
        if differ(left, right, 0, 0):
            return True
    return False


def _other_question(
    call: Call, reference: Observation, candidate: Observation, is_own_sample: bool
) -> Doubt | None:
    """Why the two sides did not put the same question to the op, if they did not."""
    if why := _stop_before_the_op(call, reference) or _stop_before_the_op(call, candidate):
        return why
    if is_own_sample and reference.error:
        return doubt("reference-lacks", error=error_data(reference.error))
    if not is_own_sample and _have_other_inputs(call, reference, candidate):
        return doubt("other-inputs", side=candidate.target)
    return None


def _is_numeric(difference: Difference) -> bool:
    return difference.aspect in NUMERIC


def _differs_in_elements(outcome: Outcome) -> bool:
    return any(each.aspect in ("value", "grad") and each.details for each in outcome.differences)


def review(
    record: Record, call: Call, is_random: bool = False, is_own_sample: bool = False
) -> None:
    """Corrects the outcomes of a record of `call`, in place.

    A sample of the kit's own is valid in the pinned torch, and may write to its inputs through a
    view or an array, which is not seen as a change.
    """
    reference, *candidates = record.observations
    for outcome, candidate in zip(record.outcomes, candidates):
        if why := _other_question(call, reference, candidate, is_own_sample):
            withdraw(outcome, why)
        elif is_random and reference.result and candidate.result:
            withdraw(outcome, doubt("random-op"), _is_numeric)
        elif _differs_in_elements(outcome):
            what = what_is_unspecified(call, reference, candidate)
            if what:
                withdraw(outcome, doubt("unspecified", what=what), _is_numeric)


def withdraw_unconfirmed(record: Record) -> None:
    """Takes back the differences of a case whose like did not repeat in a fresh process."""
    for outcome in record.outcomes:
        if outcome.verdict == "differs":
            withdraw(outcome, doubt("unconfirmed"))
