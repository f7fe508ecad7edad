"""Compares what training touches: layers' weights, and gradients."""

from __future__ import annotations

import math

import numpy as np

from ..core.observation import Observation
from ..core.tensors import to_array
from ..views import wording
from ..worker.messages import NONE, Node, Weight
from ..worker.probes.gradients import LATER
from .trees import TreeDiff, differ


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


def _is_alike(ours: list[float] | None, theirs: list[float] | None) -> bool:
    if not (ours and theirs and ours[2:] == theirs[2:]):
        return False
    return bool(np.allclose(ours[:2], theirs[:2], rtol=1e-5, atol=1e-5 * ours[0]))


def _leaf(trees: TreeDiff, a: Observation, b: Observation, name: str, other: str) -> None:
    ours, theirs = a.grads[name], b.grads[other]
    starts = a.starts.get(name), b.starts.get(other)
    is_ported = not trees.same_code
    if is_ported and all(starts) and not _is_alike(*starts) and differ(ours, theirs):
        return trees.doubt("other-leaf", name=name)
    is_parameter = not a.own_leaves and name not in a.marked and ours["kind"] != "None"
    if is_ported and is_parameter and other in b.marked:
        trees.doubt("not-marked", name=name)
    theirs = shaped_like(theirs, ours) if name.endswith(LATER) else theirs
    gradient(trees, ours, theirs, f"grad of {name}")


def _nameless(trees: TreeDiff, a: Observation, b: Observation, names: list[str]) -> None:
    """A hand-written side may make these inputs in another order, and constants of its own."""
    free = [name for name in b.grads if name.startswith("input ")]
    shapes = [{n: s.grads[n].get("shape") for n in each} for s, each in ((a, names), (b, free))]
    in_step = shapes[0] == shapes[1]

    def alike(name: str) -> list[str]:
        return [each for each in free if _is_alike(a.starts.get(name), b.starts.get(each))]

    partners = {}
    for name in names:
        if other := next((n for n in alike(name) if not differ(a.grads[name], b.grads[n])), None):
            partners[name] = other
            free.remove(other)
    for name in (each for each in names if each not in a.refused):
        others = [partners[name]] if name in partners else alike(name)
        # Two tensors of ones may have quite other parts to play.
        is_sure = in_step or name in partners or (others and a.starts[name][0])
        if is_sure:
            other = others[0] if others and name not in others else name
            _leaf(trees, a, b, name, other)
        elif others or (" in " in name and a.grads[name]["kind"] != "None"):
            trees.doubt("no-leaf", name=name)  # else it is a constant of one expression


def gradients(trees: TreeDiff, a: Observation, b: Observation, marks: str) -> None:
    if marks == "inner" and (a.grad_error or b.grad_error):
        written = [name[:-1] for name in a.marked if name.endswith("'")]
        return trees.doubt("written", names=wording.join(written or a.marked))
    if failed := [seen for seen in (a, b) if seen.grad_error]:
        # Where the inputs are of our marking, only the candidate's failure can be its own.
        counts = len(failed) == 1 and not (failed[0] is a and a.marked)
        for seen in failed:
            assert seen.grad_error
            data = {"side": seen.target, "error": wording.error_sentence(seen.grad_error)}
            if counts:
                trees.report("grad", "backward-fails", **data)
            else:
                trees.doubt("backward-fails", **data)
        return None
    nameless = [] if trees.same_code else [n for n in a.grads if n.startswith("input ")]
    _nameless(trees, a, b, nameless)
    for name, grad in a.grads.items():
        if name in a.refused or name in nameless:
            continue
        if name in b.grads:
            _leaf(trees, a, b, name, name)
        elif grad["kind"] != "None":
            trees.doubt("no-leaf", name=name)
    if a.untracked:
        trees.doubt("untracked", names=wording.join(a.untracked))
    elif all(
        each == NONE for each in (*a.grads.values(), *(w["grad"] for w in a.weights.values()))
    ):
        trees.doubt("no-gradient")
