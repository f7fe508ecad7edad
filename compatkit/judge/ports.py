"""Decides whether a port matches its original: in a trial of one call, and as a whole program.

In each record the first side is the original on torch, and the second is the port.
"""

from __future__ import annotations

from ..core.messages import Error
from ..core.record import Record

_MAY_BE_ROUNDING = ("precision", "no-second-opinion")


def _reasons(record: Record) -> set[str]:
    return {doubt.reason for doubt in record.outcomes[0].doubts}


def program_matches(proof: Record, stops_alike: bool) -> bool:
    """Whether the whole port does what the original does.

    Two texts' errors cannot be placed against each other without the map of their lines, so the
    caller says whether the port `stops_alike`. That only counts if both raise.
    """
    both_raise = all(seen.error for seen in proof.observations)
    return proof.verdict == "same" and (stops_alike or not both_raise)


def has_no_result(proof: Record) -> bool:
    """Whether the program ran alike on both sides, and left nothing to compare.

    Its models can still be compared in use.
    """
    return proof.verdict == "inconclusive" and _reasons(proof) == {"nothing"}


def may_be_mended(proof: Record) -> bool:
    """Whether another port could match. None can if the program is at fault, or is random."""
    original, port = proof.observations
    is_broken = "broken" in _reasons(proof) and not port.error
    return original.status in ("returned", "raised") and not original.random and not is_broken


def has_no_gradient(proof: Record) -> bool:
    """Whether a run with gradients found none to compare, and so says nothing."""
    return _reasons(proof) == {"no-gradient"}


def is_verified(proof: Record, matches: bool, has_wrong_call: bool, has_blocker: bool) -> bool:
    """Whether a port may be called verified, given its whole run and the trials of its calls.

    A program that ends in an error shows no result, so there every call must be right by itself.
    A blocker is a call that matches only by luck, or a line that would fail if it ran.
    """
    is_unseen = has_wrong_call and bool(proof.observations[0].error)
    return matches and not is_unseen and not has_blocker


def has_wrong_values(trial: Record) -> bool:
    """Whether the port returns values that rounding cannot explain."""
    gaps = (each for each in trial.differences if each.aspect == "value")
    return any(each.data.get("second_run") not in _MAY_BE_ROUNDING for each in gaps)


def _is_deliberate(original: Error, port: Error) -> bool:
    """Whether an error inside a helper is of torch's type, and not for want of a kernel."""
    is_a_check = port.get("by") == "user" or port["kind"] == "rejected"
    return port["type"] == original["type"] and is_a_check


def call_fails(
    trial: Record, expected: Error | None, uses_helper: bool, is_layer: bool
) -> bool | None:
    """Whether the port of one call differs. None if torch cannot run the trial, which says nothing.

    `expected` is an error that the program itself met, and that the port must then raise too.
    """
    original, port = trial.observations
    if original.status == "returned":
        ignored = {"mutation"} if is_layer else set()
        return bool(set(trial.aspects) - ignored or port.error)
    if not (original.error and expected and original.error["message"] == expected["message"]):
        return None
    if uses_helper and port.error and not _is_deliberate(original.error, port.error):
        return True
    return trial.verdict != "same"


def use_differs(use: Record) -> bool:
    """Whether the port's models part from torch's, by more than rounding, when they are used."""
    is_a_fault = use.aspects != ["value"] or has_wrong_values(use)
    return use.verdict == "differs" and use.observations[0].status == "returned" and is_a_fault


def use_is_settled(use: Record) -> bool:
    """Whether that run says anything. If not, the models may still be compared in a simpler use."""
    is_untested = any(e.data.get("second_run") == "no-second-opinion" for e in use.differences)
    has_run = use.verdict != "inconclusive" and not use.observations[0].error
    return use_differs(use) or (has_run and not is_untested)
