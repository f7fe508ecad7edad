"""Turns findings into a verdict. No other code does."""

from __future__ import annotations

from collections.abc import Callable

from ..core.case import Case
from ..core.observation import Observation
from ..core.outcome import ASPECTS, NOTES, Difference, Doubt, Outcome
from ..core.record import Record
from . import findings

_ORDER = {name: at for at, name in enumerate((*ASPECTS, *NOTES))}
_MAX_DIFFERENCES, _MAX_DOUBTS = 200, 10


def decide(target: str, found: list[Difference], doubts: list[Doubt], strict: bool) -> Outcome:
    """Gives the verdict on one candidate's findings. Nothing unchecked is ever `same`."""
    found = sorted(found, key=lambda difference: _ORDER[difference.aspect])
    if len(found) > _MAX_DIFFERENCES:  # keep some of every aspect
        found = [d for name in _ORDER for d in [d for d in found if d.aspect == name][:20]]
    differs = any(difference.counts(strict) for difference in found)
    verdict = "differs" if differs else "inconclusive" if doubts else "same"
    return Outcome(target, verdict, found, list(dict.fromkeys(doubts))[:_MAX_DOUBTS])


def unjudged(case: Case, observations: list[Observation], error: Exception) -> Record:
    """Gives the record of a case on which compatkit's own code failed."""
    why = findings.doubt("our-failure", error=f"{error!r:.300}")
    outcomes = [decide(seen.target, [], [why], strict=False) for seen in observations[1:]]
    return Record(case, observations, outcomes)


def withdraw(outcome: Outcome, why: Doubt, which: Callable[[Difference], bool] = bool) -> None:
    """Takes back differences that turn out to be no fault of the code under test."""
    kept = [d for d in outcome.differences if d.aspect not in ASPECTS or not which(d)]
    revised = decide(outcome.target, kept, [why, *outcome.doubts], strict=False)
    vars(outcome).update(vars(revised), remarks=outcome.remarks)


def paddle_differs_from_torch(record: Record) -> bool:
    """Says whether a record has the kind of difference that a fix is for."""
    reference, *candidates = record.case.targets
    return (record.case.language, reference.framework) == ("python", "torch") and any(
        target.framework == "paddle" and outcome.verdict == "differs"
        for target, outcome in zip(candidates, record.outcomes)
    )
