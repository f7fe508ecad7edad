"""Compares the weights of the layers that a snippet builds, and their gradients."""

from __future__ import annotations

import math

from ..core import paths
from ..core.messages import Node, Weight
from ..core.observation import Observation
from ..core.tensors import to_array
from .trees import TreeDiff

WeightPairs = dict[str, tuple[Weight, Weight]]
"""The reference's weight and the candidate's, by the reference's key."""

_NEUTRAL = {"weight": 1, "bias": 0}
"""The scale and the shift with which a norm does nothing."""
_SAME_SPREAD = 0.05
"""Two initialisers count as one if their standard deviations are this close, in proportion."""


def weights(diff: TreeDiff, a: Observation, b: Observation) -> bool:
    """Compares both sides' weights, and says whether a random one was left without a partner."""
    pairs, unmatched = paired(a, b)
    for ours, theirs in pairs.values():
        diff.found += diff.apart(ours["value"], theirs["value"], ours["label"])
        gradient(diff, ours["grad"], theirs["grad"], paths.of_gradient(ours["label"]))
    if unmatched:
        diff.doubt("unmatched", names=list(dict.fromkeys(each["label"] for each in unmatched)))
    _note_other_initialisers(diff, pairs)
    return any(weight["drawn"] for weight in unmatched)


def gradient(diff: TreeDiff, a: Node, b: Node, path: str) -> None:
    """Compares two gradients. A missing one equals one of zeros, since they train alike."""
    given = a if "data" in a else b
    if a["kind"] != b["kind"] and "data" in given:
        zeros: Node = {**given, "data": bytes(len(given["data"]))}
        filled = (a, zeros) if given is a else (zeros, b)
        if not diff.apart(*filled, path, "grad"):
            return
    diff.found += diff.apart(a, b, path, "grad")


def shaped_like(node: Node, model: Node) -> Node:
    """Gives a vector the shape of `model`: Paddle keeps some flat, or with axes of length 1."""
    if "shape" not in node or "shape" not in model:
        return node
    shapes = node["shape"], model["shape"]
    is_vector = any(sum(length > 1 for length in shape) <= 1 for shape in shapes)
    if is_vector and math.prod(shapes[0]) == math.prod(shapes[1]):
        return {**node, "shape": model["shape"]}
    return node


def paired(a: Observation, b: Observation) -> tuple[WeightPairs, list[Weight]]:
    """Gives the weights that belong together, and those that are left over."""
    candidates = _by_reference_key(a, b)
    shared_labels = {each["label"] for each in a.weights.values()}
    shared_labels &= {each["label"] for each in candidates.values()}
    pairs: WeightPairs = {}
    unmatched: list[Weight] = []
    for key in dict.fromkeys([*a.weights, *candidates]):
        ours, theirs = a.weights.get(key), candidates.get(key)
        if not (ours and theirs):
            unmatched += [each for each in (ours, theirs) if each and not _is_neutral(each)]
            continue
        value = shaped_like(theirs["value"], ours["value"])
        grad = shaped_like(theirs["grad"], ours["value"])
        # Another of the candidate's layers has this name, so the sides built them in another order.
        is_swapped = ours["label"] != theirs["label"] and ours["label"] in shared_labels
        fits = value.get("shape") == ours["value"].get("shape")
        if is_swapped or not fits or _only_one_is_drawn(ours, theirs):
            unmatched += [ours, theirs]
        else:
            pairs[key] = ours, {**theirs, "value": value, "grad": grad}
    return pairs, unmatched


def _by_reference_key(a: Observation, b: Observation) -> dict[str, Weight]:
    """Gives the candidate's weights, under the reference's keys where that is possible.

    A key counts a framework's own layers, so a hand-written layer is known by its variable instead.
    """
    spare = {weight["label"]: key for key, weight in a.weights.items() if key not in b.weights}
    return {
        key if key in a.weights else spare.get(weight["label"], key): weight
        for key, weight in b.weights.items()
    }


def _is_neutral(weight: Weight) -> bool:
    """Says whether it is a norm's scale of one or shift of zero, which a layer may as well lack."""
    if weight["drawn"] or "data" not in weight["value"]:
        return False
    role = weight["label"].rpartition(".")[2]
    return bool((to_array(weight["value"]) == _NEUTRAL.get(role)).all())


def _only_one_is_drawn(ours: Weight, theirs: Weight) -> bool:
    """Says whether one side's weight got shared random numbers, and the other's got none."""
    if ours["drawn"] == theirs["drawn"]:
        return False
    starts = (each.get("start", "shared" if each["drawn"] else "") for each in (ours, theirs))
    return "shared" in starts


def _note_other_initialisers(diff: TreeDiff, pairs: WeightPairs) -> None:
    """Notes the weights that we started alike, and that the frameworks would not have."""
    spreads = [
        (ours["label"], ours["init"][1], theirs["init"][1])
        for ours, theirs in pairs.values()
        if all(each.get("start") == "shared" and "init" in each for each in (ours, theirs))
    ]
    apart = [each for each in spreads if not math.isclose(each[1], each[2], rel_tol=_SAME_SPREAD)]
    if apart:
        name, left, right = apart[0]
        diff.report("init", "init", name=name, left=left, right=right, more=len(apart) - 1)
