"""Runs the models again with one thing changed, to learn whose fault a difference is."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from .arrays import Compared, compare_arrays, identical, widest_gap
from .evidence import aligned, both, is_standard, values_at
from .matching import Matcher, is_float, is_mask, may_be_a_mask, spelled
from .recording import END_TO_END, LAYER_BY_LAYER, MODEL, Boundary, CallId, Models, Run

_FAR = 0.1
"""No rounding makes a gap of this part of the largest element."""
_MADE_UP = 1e-5
"""How much of a gap may be left at a block's output, for the block to have made up for it."""
_FLOAT64_ROUNDING = 1e-12
_NO_EFFECT = 1e-4


class WrongInput(NamedTuple):
    """A call that is right in itself, and was given its input in a wrong form."""

    call: CallId
    culprit: CallId
    """The call whose own code should have passed another."""
    reason: str


def masks_given(models: Models, call: CallId) -> list[bool]:
    """Says for each side whether this call is given a mask."""
    given = (each.values(Boundary(call, "input")) for each in both(models, LAYER_BY_LAYER))
    return [any(map(is_mask, each.values())) for each in given]


def has_other_layout(models: Models, call: CallId) -> bool:
    """Says whether the port's call takes an input with its axes in another order."""
    matches = models.port(LAYER_BY_LAYER).crossings[Boundary(call, "input")].matches
    return any(each.layout and not each.layout.is_plain for each in matches.values())


def wrong_input(models: Models, call: CallId) -> WrongInput | None:
    """For a call whose output differs, finds the form of its inputs with which it would agree."""
    calls = models.reference(END_TO_END).calls
    caller = calls[call].caller
    if not caller:
        return None
    # Swapped axes are no fault until they reach a layer that computes with them.
    if has_other_layout(models, call) and all(each.caller != call for each in calls.values()):
        run = LAYER_BY_LAYER._replace(changed=(call, "reference-layout"))
        if _outputs_agree(models, call, END_TO_END, run):
            return WrongInput(call, caller, "wrong-layout")

    in_reference, in_port = masks_given(models, call)
    if in_reference and not in_port and _lacks_only_the_mask(models, call):
        reason = "mask-left-out"
    # A user's layer may take either convention, so its caller is not to blame.
    elif in_reference and _is_library(models, call) and agrees_if_inverted(models, call):
        reason = "mask-inverted"
    else:
        return None
    while caller != MODEL and _only_hands_masks_on(models, caller):
        caller = calls[caller].caller or MODEL
    return WrongInput(call, caller, reason)


def _lacks_only_the_mask(models: Models, call: CallId) -> bool:
    if is_standard(models, call):
        return True
    return _outputs_agree(models, call, Run(changed=(call, "drop-masks")), LAYER_BY_LAYER)


def agrees_if_inverted(models: Models, call: CallId) -> bool:
    """Says whether the port's call gives the reference's output once its masks are inverted."""
    given = models.port(LAYER_BY_LAYER).values(Boundary(call, "input"))
    run = LAYER_BY_LAYER._replace(changed=(call, "invert-masks"))
    return any(map(may_be_a_mask, given.values())) and _outputs_agree(models, call, END_TO_END, run)


def _is_library(models: Models, call: CallId) -> bool:
    name = models.correspondence.layers[call.layer]
    return bool(models.port(LAYER_BY_LAYER).settings[name].family)


def _only_hands_masks_on(models: Models, call: CallId) -> bool:
    in_reference, in_port = masks_given(models, call)
    return in_reference != in_port or _is_library(models, call)


def _outputs_agree(models: Models, call: CallId, reference_run: Run, port_run: Run) -> bool:
    """Says whether a call returns the same floats in these two runs, but for rounding."""
    at = Boundary(call, "output")

    def source(precision: str) -> Compared:
        reference = models.reference(reference_run._replace(precision=precision))
        port = models.port(port_run._replace(precision=precision))
        matches = Matcher().match(at, reference.values(at), port.values(at))
        pairs = aligned(at, reference, port, matches)
        return Compared({f"output{spelled(keys)}": pair for keys, pair in pairs.items()})

    pairs = source("").arrays.values()
    if not any(is_float(a) for a, _ in pairs) or widest_gap(pairs) > _FAR:
        return False
    return compare_arrays(models, source, may_drift=True).verdict == "same"


def block_that_makes_up(models: Models, at: Boundary) -> CallId | None:
    """Finds the block that reaches the reference's output from other values at this boundary.

    A port may move a step from one layer to the next. But the output must depend on those values:
    a branch that is scaled by zero makes up for nothing.
    """
    calls = models.reference(END_TO_END).calls
    block = calls[at.call].caller
    while block:
        run = Run(fed_depth=calls[block].depth)
        if _outputs_agree(models, block, END_TO_END, run) and any(
            _gap_is_gone(models, at, block, run._replace(precision=each))
            for each in ("", "float64")
        ):
            perturbed = values_at(models, Boundary(block, "output"), run._replace(perturbed=at))
            return None if widest_gap(perturbed.values()) < _NO_EFFECT else block
        block = calls[block].caller
    return None


def _gap_is_gone(models: Models, at: Boundary, block: CallId, run: Run) -> bool:
    """Says whether next to nothing of the gap at a boundary is left at the block's output."""
    fed = LAYER_BY_LAYER._replace(precision=run.precision)
    gap = widest_gap(values_at(models, at, fed).values())
    if gap < _FLOAT64_ROUNDING:  # it was a loss of precision, which only float64 makes up for
        return False
    left = widest_gap(values_at(models, Boundary(block, "output"), run).values())
    return left <= _MADE_UP * (gap if gap < 1 else 1)  # the gap is NaN for other shapes


def swappable(models: Models, call: CallId) -> tuple[str, str] | None:
    """Finds two layers that may be paired the wrong way round, and would show so in this call.

    Only their order has paired them, and the port could run them in another.
    """
    if models.port(END_TO_END).error:  # no choice among weights of one shape mends that
        return None
    for layers in models.correspondence.interchangeable:
        for pair in itertools.pairwise(layers):
            first, second = (_callers(models, layer) for layer in pair)
            shared = sum(a == b for a, b in zip(first, second))
            if call.layer not in {each.layer for each in first[shared - 1 :] + second[shared:]}:
                continue
            branches = first[shared : shared + 1] + second[shared : shared + 1]
            if len(branches) < 2 or not _feeds(models, *branches):
                return pair
    return None


def _callers(models: Models, layer: str) -> list[CallId]:
    """Gives the calls from the model's own down to the first that uses this layer."""
    calls = models.reference(END_TO_END).calls
    found = [CallId(models.correspondence.owner(layer), 1)]
    while caller := calls[found[0]].caller:
        found.insert(0, caller)
    return found


def _feeds(models: Models, first: CallId, second: CallId) -> bool:
    """Says whether the port's second call takes what the first gives, which fixes their order."""
    if not models.can_feed:
        return False
    at = Boundary(second, "input")
    before = models.port(END_TO_END).values(at)
    after = models.port(Run(perturbed=Boundary(first, "output"))).values(at)
    return any(keys not in after or not identical(before[keys], after[keys]) for keys in before)
