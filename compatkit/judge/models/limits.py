"""The doubts about what the user's models have and their copies lack."""

from __future__ import annotations

from collections.abc import Iterator

from ...core.outcome import Difference, Doubt
from ...core.record import Record
from ...core.wire import is_inexact
from ..findings import difference, doubt
from ..verdicts import withdraw
from .evidence import both
from .recording import HALVES, LAYER_BY_LAYER, Models


def of_the_forward_pass(models: Models) -> Iterator[Doubt]:
    """Yields what the copies have run without."""
    for side in models.conditions:
        if side.is_under_autocast:
            yield doubt("under-autocast")
        if side.is_compiled_in_place:
            yield doubt("compiled-in-place")


def other_precision(models: Models) -> Iterator[Difference]:
    """Yields the difference that running both in one precision has hidden, if there is one."""
    left, right = (sorted(filter(is_inexact, side.weight_dtypes)) for side in models.conditions)
    if models.precision and left != right:
        yield difference("dtype", "other-precision", left=left, right=right)


def of_the_backward_pass(models: Models) -> Iterator[Doubt]:
    """Yields the gradient hooks that the copies have run without."""
    for label, side in zip(models.labels, models.conditions):
        if side.hooked_parameter:
            yield doubt("gradient-hook", side=label, name=side.hooked_parameter)


def of_the_float64_runs(models: Models) -> Iterator[Doubt]:
    """Yields what a run in float64 may have taken away, beside rounding."""
    reference, port = models.conditions
    if not models.sees_layers:  # an export's casts cannot be seen
        return
    if reference.half_dtypes or port.half_dtypes:  # only such a run shows a side's casts
        both(models, LAYER_BY_LAYER._replace(precision="float64"))
    if reference.half_dtypes != port.half_dtypes:
        left, right = (sorted(side.half_dtypes) or ["none"] for side in models.conditions)
        yield doubt("other-halves", left=left, right=right)
    elif reference.asks_half_epsilon or port.asks_half_epsilon:
        yield doubt("half-epsilon")


def excuse_the_ports_error(models: Models, record: Record) -> None:
    """Takes back an error that comes from a lacking kernel in half precision."""
    error = record.observations[1].error
    if error and error["kind"] == "unsupported" and models.conditions[1].dtypes & HALVES:
        why = doubt("no-half-kernel")
        withdraw(record.outcomes[0], why, lambda each: each.aspect in ("raises", "missing"))
