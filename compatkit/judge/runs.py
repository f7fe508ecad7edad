"""Rules on a run of a ported project. The first side is the original, and the second the port."""

from __future__ import annotations

import numpy as np

from ..core.case import Case
from ..core.observation import Observation
from ..core.outcome import Difference
from ..core.record import Record
from ..core.tensors import leaves
from . import inquiry
from .diff import judge_without_reruns
from .reruns import Ask, Asking

MATCHES, DRIFTS = VERIFIED = "matches", "drifts"
"""The second is where rounding parts the sides in float32, and they agree in float64."""
FAILS, DIFFERS, UNSURE, PARTS = "fails", "differs", "unsure", "parts"
"""The port does not end; it gives other values; the judge cannot tell; the losses part far."""
EMPTY = "empty"
"""The run leaves nothing to compare."""
CHAOTIC = "chaotic"
"""Rounding alone moves torch's own losses far, so that a difference says nothing."""
_MODEST = 1e-3
"""What drift may leave in float64, as Paddle's kernels keep some constants in float32. Without
training, rounding leaves no more than this in float32."""
_FAR = 0.25
"""Of the range of torch's losses."""


def inquire(case: Case) -> Asking[tuple[Record, str]]:
    """Asks for the runs that it takes, and gives the record with the ruling."""
    first = yield Ask(case, {})
    if any(seen.status != "returned" for seen in first):
        return judge_without_reruns(case, first), FAILS
    if _is_empty(first[0]):
        return judge_without_reruns(case, first), EMPTY
    steps, wide = inquiry.inquire(case, first), None
    try:
        ask = next(steps)
        while True:
            seen = yield ask
            wide = seen if ask.setup.get("precision") == "float64" else wide
            ask = steps.send(seen)
    except StopIteration as end:
        record, _ = end.value
    if record.verdict == "same":
        return record, MATCHES
    if wide and _may_be_drift(record):
        again = judge_without_reruns(case.replace(rtol=_MODEST, atol=_MODEST / 10), wide)
        if again.verdict == "same":
            return record, DRIFTS
    if wide and _is_chaotic(record.observations[0], wide[0]):
        return record, CHAOTIC
    return record, DIFFERS if record.verdict == "differs" else UNSURE


def _is_empty(seen: Observation) -> bool:
    values = (leaf for _, leaf in leaves(seen.result, "")) if seen.result else ()
    return not (seen.output or seen.files or any(each.get("data") for each in values))


def _is_chaotic(original: Observation, in_float64: Observation) -> bool:
    if original.status != "returned" or in_float64.status != "returned":
        return False
    plain, wide = (np.array(each.extra["losses"]) for each in (original, in_float64))
    if not plain.size or plain.shape != wide.shape:
        return False
    return bool(np.abs(plain - wide).max() > 10 * _MODEST * np.abs(plain).max())


def _may_be_drift(record: Record) -> bool:
    """Whether only values are apart, and no float among them by a gap that stays in float64."""
    counted = (each for each in record.differences if each.counts(record.case.strict))
    is_noise = all(each.reason == "noise" for each in record.outcomes[0].doubts)
    most = np.inf if record.observations[0].extra["losses"] else _MODEST
    return is_noise and all(_may_have_drifted(each, most) for each in counted)


def _may_have_drifted(difference: Difference, most: float) -> bool:
    """Drift also changes what is made of floats, such as a count of right answers, or a sample."""
    is_float = "rtol" in difference.details
    has_vanished = (
        difference.data.get("second_run") == "precision" and difference.data["size"] <= most
    )
    return difference.aspect == "value" and (has_vanished or not is_float)


def has_drifted(free: Record, ruling: str) -> bool:
    """Whether a run of free training says nothing, as its losses have parted on the way."""
    if ruling in (*VERIFIED, FAILS):
        return False
    ours, theirs = (np.array(each.extra["losses"]) for each in free.observations)
    return ours.shape != theirs.shape or not np.allclose(ours, theirs, _MODEST, _MODEST / 10)


def rule_on_the_whole(original: Observation, port: Observation) -> str:
    """A ruling against a port whose every stretch matches, from a run of free training; or ""."""
    if port.status != "returned":
        return FAILS
    if original.status != "returned":
        return UNSURE
    ours, theirs = (np.array(each.extra["losses"]) for each in (original, port))
    if not np.isfinite(ours).all():
        return ""
    # Drift may stop a run at another step, but it does not change where the losses end up.
    ends = [each[-(len(each) // 4 or 1) :].mean() for each in (ours, theirs)]
    allowed = _FAR * np.ptp(ours) + 1e-3 * abs(ends[0])
    return "" if np.isfinite(theirs).all() and abs(ends[0] - ends[1]) <= allowed else PARTS
