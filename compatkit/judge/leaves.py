"""`grad=True`: pairs the two sides' leaves, and compares their gradients."""

from __future__ import annotations

import numpy as np

from ..core.messages import NONE, Node, Start
from ..core.observation import Observation
from ..views import wording
from ..worker.probes.gradients import LATER
from .training import gradient, shaped_like
from .trees import TreeDiff, differ


def _is_nameless(name: str) -> bool:
    return name.startswith("input ")


def _is_parameter(seen: Observation, name: str) -> bool:
    """Whether it has a gradient although neither we nor the code have marked it."""
    return not seen.own_leaves and name not in seen.marked and seen.grads.get(name, NONE) != NONE


def _is_alike(ours: Start | None, theirs: Start | None) -> bool:
    if not (ours and theirs and ours["shape"] == theirs["shape"]):
        return False
    left, right = ([each["range"], each["sum"]] for each in (ours, theirs))
    return bool(np.allclose(left, right, rtol=1e-5, atol=1e-5 * ours["range"]))


def _are_apart(ours: Node, theirs: Node) -> bool:
    """By the measure of their own size, as the tolerance passes any two that are tiny."""
    trees = TreeDiff()
    return bool(trees.apart(ours, theirs, "") or trees.suspects or trees.doubts)


def _leaf(trees: TreeDiff, a: Observation, b: Observation, name: str, other: str) -> None:
    ours, theirs = a.grads[name], b.grads[other]
    start, their_start = a.starts.get(name), b.starts.get(other)
    if start and their_start and not trees.same_code:
        if not _is_alike(start, their_start):
            return trees.doubt("other-leaf", name=name) if _are_apart(ours, theirs) else None
        if start["is_mask"] and len(a.grads) > 1 and differ(ours, theirs):
            trees.pairs[f"grad of {name}"] = ours, theirs  # a run in float64 is asked for these
            return trees.doubt("mask-leaf", name=name)
    if not trees.same_code and _is_parameter(a, name) and other in b.marked:
        trees.doubt("not-marked", name=name, side=a.target, other=b.target)
    theirs = shaped_like(theirs, ours) if name.endswith(LATER) else theirs
    gradient(trees, ours, theirs, f"grad of {name}")


def _by_values(trees: TreeDiff, a: Observation, b: Observation, names: list[str]) -> None:
    """A port may name and order its inputs otherwise, and have constants of its own."""
    free = [name for name in b.grads if name in names or name not in a.grads]
    shapes = [{n: g.get("shape") for n, g in s.grads.items() if _is_nameless(n)} for s in (a, b)]

    def alike(name: str) -> list[str]:
        return [each for each in free if _is_alike(a.starts.get(name), b.starts.get(each))]

    partners = {}
    for name in names:
        if other := next((n for n in alike(name) if not differ(a.grads[name], b.grads[n])), None):
            partners[name] = other
            free.remove(other)
    constants = []
    for name in names:
        others = [partners[name]] if name in partners else alike(name)
        in_step = _is_nameless(name) and shapes[0] == shapes[1]
        # Two tensors of ones may have quite other parts to play.
        is_varied = name in a.starts and a.starts[name]["range"] > 0
        is_constant = _is_nameless(name) and " in " not in name and not is_varied
        if in_step or name in partners or (others and is_varied):
            _leaf(trees, a, b, name, others[0] if others and name not in others else name)
        elif not _is_nameless(name) and name in b.grads:
            _leaf(trees, a, b, name, name)
        elif (others and _is_nameless(name)) or (a.grads[name] != NONE and not is_constant):
            trees.doubt("no-leaf", name=name)
        elif a.grads[name] != NONE:
            constants.append(name)
    are_all = len(constants) == sum(each != NONE for each in a.grads.values())
    # A constant that the port spells as a number has no gradient there. But a tensor of the
    # port's that is left over may be that constant, in another shape.
    taken = {other for name in names for other in alike(name)}
    spare = any(_is_nameless(n) and n not in taken and b.grads[n] != NONE for n in free)
    if constants and (spare or (are_all and not a.weights)):
        trees.doubt("no-leaf", name=constants[0])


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
    names = [name for name in a.grads if name not in a.refused]
    moved = {name for name, start in a.starts.items() if not _is_alike(start, b.starts.get(name))}
    loose = [] if trees.same_code else [n for n in names if _is_nameless(n) or n in moved]
    _by_values(trees, a, b, loose)
    for name in (each for each in names if each not in loose):
        if name in b.grads:
            _leaf(trees, a, b, name, name)
        elif a.grads[name] != NONE:
            trees.doubt("no-leaf", name=name)
    for name in sorted(a.tensors.keys() - a.grads.keys()):
        if _is_parameter(b, name):
            trees.doubt("not-marked", name=name, side=b.target, other=a.target)
    if a.bypassed:
        trees.doubt("bypassed")
    if a.untracked:
        trees.doubt("untracked", names=wording.join(a.untracked))
    elif all(
        each == NONE for each in (*a.grads.values(), *(w["grad"] for w in a.weights.values()))
    ):
        trees.doubt("no-gradient")
