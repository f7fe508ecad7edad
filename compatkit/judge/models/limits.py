"""The doubts about what the user's models have and their copies lack."""

from __future__ import annotations

from collections.abc import Iterator

from ...core.outcome import Doubt
from ...core.record import Record
from ..findings import doubt
from ..verdicts import withdraw
from .recording import Conditions, Models, Run


def of_the_forward_pass(models: Models) -> Iterator[Doubt]:
    """Yields what the copies have run without."""
    for side in models.conditions:
        if side.is_under_autocast:
            yield doubt("under-autocast")
        if side.device:
            yield _other_device(side)
        if side.is_compiled_in_place:
            yield doubt("compiled-in-place")


def of_the_backward_pass(models: Models) -> Iterator[Doubt]:
    """Yields the gradient hooks that the copies have run without."""
    for side in models.conditions:
        if side.hooked_parameter:
            yield doubt("gradient-hook", side=side.framework, name=side.hooked_parameter)


def of_the_float64_runs(models: Models) -> Iterator[Doubt]:
    """Yields what a run in float64 may have taken away, beside rounding."""
    reference, port = models.conditions
    if reference.half_dtypes != port.half_dtypes:
        left, right = (sorted(side.half_dtypes) or ["none"] for side in models.conditions)
        yield doubt("other-halves", left=left, right=right)
    elif reference.asks_half_epsilon or port.asks_half_epsilon:
        yield doubt("half-epsilon")


def excuse_the_ports_error(models: Models, run: Run, record: Record) -> None:
    """Takes back an error that comes from running the port's copy on the CPU."""
    error, port = models.port(run).error, models.conditions[1]
    if not (error and record.observations[1].error):
        return
    if port.device:
        why = _other_device(port)
    elif error["kind"] == "unsupported" and port.dtypes & {"float16", "bfloat16"}:
        why = doubt("no-half-kernel")
    else:
        return
    withdraw(record.outcomes[0], why, lambda each: each.aspect in ("raises", "missing"))


def _other_device(side: Conditions) -> Doubt:
    return doubt("other-device", side=side.framework, device=side.device)
