"""Finds the first fault where the port cannot be given the reference's values.

Each layer has then worked on what the layers before it gave, so one fault shows in all that follow.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..findings import doubt
from ..verdicts import withdraw
from .by_layer import LayerCheck
from .recording import MODEL_OUTPUT, Boundary, Recording


def keep_the_first_fault(reference: Recording, checks: Sequence[LayerCheck]) -> None:
    """Puts a doubt in the place of every other difference between layers. Weights still count."""
    wrong = {at: check for check in checks for at in check.wrong.values()}
    in_order = sorted(wrong, key=lambda at: reference.crossings[at].time)

    def reaches_the_result(at: Boundary) -> bool:
        call = reference.calls[at.call].caller
        while call and Boundary(call, "output") in wrong:
            call = reference.calls[call].caller
        return call is None

    def has_a_cause(at: Boundary) -> bool:
        return any(cause.reason == "setting" for cause in wrong[at].causes)

    first = next((at for at in in_order if reaches_the_result(at) or has_a_cause(at)), None)
    start = reference.crossings[first or MODEL_OUTPUT].time
    for check in checks:
        for name, at in check.wrong.items():
            if at != first:
                why = doubt("after-a-fault" if reference.crossings[at].time > start else "not-fed")
                withdraw(check.record.outcomes[0], why, lambda each: each.path == name)  # noqa: B023
        if first in check.wrong.values():
            check.time = start
