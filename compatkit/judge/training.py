"""Compares layers' weights, and their gradients."""

from __future__ import annotations

import math

from ..core.messages import Node, Weight
from ..core.observation import Observation
from ..core.tensors import to_array
from ..views import wording
from .trees import TreeDiff


def gradient(trees: TreeDiff, a: Node, b: Node, path: str) -> None:
    """No gradient and a zero gradient train alike."""
    if a["kind"] != b["kind"] and "data" in (given := a if "data" in a else b):
        zeros: Node = {**given, "data": bytes(len(given["data"]))}
        filled = [each if each is given else zeros for each in (a, b)]
        if not trees.apart(filled[0], filled[1], path, "grad"):
            return
    trees.found += trees.apart(a, b, path, "grad")


def shaped_like(node: Node, model: Node) -> Node:
    """Paddle keeps some weights flat, or with axes of length 1."""
    shapes = node.get("shape", ()), model.get("shape", ())
    flat = any(sum(length > 1 for length in shape) <= 1 for shape in shapes)
    if (
        "shape" in node
        and "shape" in model
        and flat
        and math.prod(shapes[0]) == math.prod(shapes[1])
    ):
        return {**node, "shape": model["shape"]}
    return node


def _is_neutral(weight: Weight) -> bool:
    """Whether it is a norm's scale of one or shift of zero, which a layer may as well lack."""
    values = to_array(weight["value"]) if "data" in weight["value"] else None
    role = weight["label"].rpartition(".")[2]
    neutral = {"weight": 1, "bias": 0}.get(role)
    return values is not None and not weight["drawn"] and bool((values == neutral).all())


def paired(a: Observation, b: Observation) -> tuple[dict[str, tuple[Weight, Weight]], list[Weight]]:
    """The weights that belong together, by the reference's key, and those left over."""
    # A layer that one side writes by hand has no family, so it is known by its variable.
    spare = {weight["label"]: key for key, weight in a.weights.items() if key not in b.weights}
    right = {k if k in a.weights else spare.get(w["label"], k): w for k, w in b.weights.items()}
    labels = {w["label"] for w in a.weights.values()} & {w["label"] for w in right.values()}
    pairs: dict[str, tuple[Weight, Weight]] = {}
    unmatched: list[Weight] = []
    for key in dict.fromkeys([*a.weights, *right]):
        ours, theirs = a.weights.get(key), right.get(key)
        if not (ours and theirs):
            unmatched += [each for each in (ours, theirs) if each and not _is_neutral(each)]
            continue
        value, grad = (
            shaped_like(each, ours["value"]) for each in (theirs["value"], theirs["grad"])
        )
        shared = [
            each.get("start", "shared" if each["drawn"] else "") == "shared"
            for each in (ours, theirs)
        ]
        # One name for two layers: the sides built their layers in another order.
        swapped = ours["label"] != theirs["label"] and ours["label"] in labels
        if (
            swapped
            or value.get("shape") != ours["value"].get("shape")
            or (any(shared) and ours["drawn"] != theirs["drawn"])
        ):
            unmatched += [ours, theirs]
        else:
            pairs[key] = ours, {**theirs, "value": value, "grad": grad}
    return pairs, unmatched


def weights(trees: TreeDiff, a: Observation, b: Observation) -> bool:
    """Compares layers' state. True if random starting weights could not be matched."""
    pairs, unmatched = paired(a, b)
    for ours, theirs in pairs.values():
        trees.found += trees.apart(ours["value"], theirs["value"], ours["label"])
        gradient(trees, ours["grad"], theirs["grad"], f"grad of {ours['label']}")
    if unmatched:
        names = wording.join(dict.fromkeys(weight["label"] for weight in unmatched), 12)
        trees.doubt("unmatched", names=names)
    other_starts = [
        (ours["label"], ours["init"][1], theirs["init"][1])
        for ours, theirs in pairs.values()
        if ours.get("start") == theirs.get("start") == "shared"
        and "init" in ours
        and "init" in theirs
        if not math.isclose(ours["init"][1], theirs["init"][1], rel_tol=0.05)
    ]
    if other_starts:
        (name, left, right), *rest = other_starts
        others = f"; likewise for {wording.count(len(rest), 'more weight')}" if rest else ""
        trees.report("init", "init", name=name, left=left, right=right, others=others)
    return any(weight["drawn"] for weight in unmatched)
