"""A record's verdict in one line of plain words."""

from __future__ import annotations

from ..core.outcome import Difference, Outcome
from ..core.record import Record
from . import wording

_ERRORS = {"raises", "missing", "crash", "hang", "error-type"}
_PHRASES = {
    "value": "gives other values",
    "shape": "gives another shape",
    "dtype": "gives another dtype",
    "structure": "returns another kind or length of result",
    "mutation": "differs in what it changes in place",
    "grad": "gives other gradients",
    "accepts": "accepts what {reference} rejects",
    "raises": "rejects what {reference} accepts",
    "missing": "lacks an API, keyword or kernel",
    "container": "returns another container",
    "alias": "differs in which tensors share memory",
    "requires_grad": "differs in requires_grad",
    "error-type": "raises another type of error",
    "rounding": "rounds differently",
}
_WHEN_BOTH_RAISE = {
    "accepts": "accepts {call}, which {reference} rejects, and then raises at a later call",
    "raises": "rejects {call}, which {reference} accepts; {reference} raises at a later call",
    "missing": "lacks what {call} needs; {reference} raises at a later call",
}


def kind(record: Record) -> str:
    """The verdict, or "loud" for a difference that comes with an error."""
    is_loud = not record.silent and not {*_ERRORS, "grad"}.isdisjoint(record.aspects)
    return "loud" if record.verdict == "differs" and is_loud else record.verdict


def _first_to_fail(record: Record, found: Difference) -> str:
    """Names the call at which one side stops, while the other goes on to a later error."""
    error = next(seen.error for seen in record.observations if seen.target == found.data["side"])
    if error and error.get("expression"):
        return f"`{wording.shorten(error['expression'], 80)}`"
    return f"the call at {record.case.place(line)}" if (line := found.data["line"]) else "a call"


def _phrase(record: Record, found: Difference, phrases: dict[str, str]) -> str:
    """What a candidate does, for one difference."""
    reference = record.observations[0].target
    if found.data.get("both"):
        call = _first_to_fail(record, found)
        return _WHEN_BOTH_RAISE[found.aspect].format(reference=reference, call=call)
    return phrases[found.aspect].format(reference=reference)


def _clause(record: Record, outcome: Outcome, phrases: dict[str, str]) -> str:
    """What the headline says of one candidate."""
    reference = record.observations[0]
    if outcome.verdict == "inconclusive":
        return outcome.doubts[0]
    if outcome.verdict == "same":
        agrees = "raises too" if reference.error else f"agrees with {reference.target}"
        return f"{outcome.target} {agrees}"
    counted = [d for d in outcome.differences if d.counts(record.case.strict)]
    if counted[0].aspect in ("crash", "hang"):
        return counted[0].text
    words = dict.fromkeys(_phrase(record, each, phrases) for each in counted)
    return f"{outcome.target} {wording.join(words)}"


def clauses(record: Record, **phrases: str) -> str:
    """Says what each candidate does, such as "paddle gives another shape"."""
    outcomes = sorted(record.outcomes, key=lambda outcome: outcome.verdict != record.verdict)
    return "; ".join(dict.fromkeys(_clause(record, each, _PHRASES | phrases) for each in outcomes))


def headline(record: Record, **phrases: str) -> str:
    """The verdict as one line of plain words. `phrases` replaces the words for an aspect."""
    if record.verdict != "same":
        return (
            f"{record.verdict}{' silently' if record.silent else ''}: {clauses(record, **phrases)}"
        )
    first = record.observations[0]
    # That a rewrite agrees says nothing of the torch spelling, so the line must not seem to.
    names = wording.join(
        f"the {seen.target} rewrite"
        if target.framework == "paddle" and record.case.is_hand_written(target)
        else seen.target
        for target, seen in zip(record.case.targets, record.observations)
    )
    if first.error:
        return f"same: {'both' if len(record.observations) == 2 else 'all'} raise"
    kept = [*(first.variables or ()), *(["what is printed"] if first.output else ()), *first.files]
    scope = f" on {wording.join(kept)}" if kept and not first.has_value else ""
    if scope and record.case.language == "cpp":
        scope = f" on {wording.count(len(kept), 'value')}"
    if record.case.distribution:
        scope = " in distribution"
    if record.case.grad:
        scope += ", gradients included" + (" for the marked leaves" if first.own_leaves else "")
    return f"same: {names} agree{scope}"
