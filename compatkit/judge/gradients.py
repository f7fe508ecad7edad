"""`grad=True`: pairs the two sides' leaves, and compares their gradients.

A leaf is a tensor with respect to which the result is differentiated. In one text, leaves pair by
name. A port may name and order them otherwise, so there they pair by the values that they held.
"""

from __future__ import annotations

import math

from ..core import paths
from ..core.messages import LATER, NONE, Node, Start
from ..core.observation import Observation
from .findings import error_data
from .training import gradient, shaped_like
from .trees import TreeDiff, differ

_RTOL = 1e-5
"""How close the summaries of two leaves must be, for them to count as holding the same values."""


def compare_gradients(diff: TreeDiff, a: Observation, b: Observation, marks: str) -> None:
    """Adds the findings on the leaves' gradients to `diff`. `marks` is that of the run's setup."""
    if a.grad_error or b.grad_error:
        _compare_failures(diff, a, b, marks)
        return
    _LeafPairs(diff, a, b).compare()
    if a.bypassed:
        diff.doubt("bypassed")
    gradients = (*a.grads.values(), *(weight["grad"] for weight in a.weights.values()))
    if a.untracked:
        diff.doubt("untracked", names=a.untracked)
    elif all(each == NONE for each in gradients):
        diff.doubt("no-gradient")


def _compare_failures(diff: TreeDiff, a: Observation, b: Observation, marks: str) -> None:
    """Rules on a backward pass that raised on one side, or on both."""
    if marks == "inner":  # the code writes to its inputs, and each later value is marked as x'
        marked = set(a.marked)
        written = [name for name in a.marked if f"{name}'" in marked]
        diff.doubt("written", names=written or a.marked)
        return
    # Where the inputs are of our marking, only the candidate's failure can be its own.
    is_a_difference = not a.grad_error or not (b.grad_error or a.marked)
    for seen in (a, b):
        if seen.grad_error:
            error = error_data(seen.grad_error)
            if is_a_difference:
                diff.report("grad", "backward-fails", side=seen.target, error=error)
            else:
                diff.doubt("backward-fails", side=seen.target, error=error)


class _LeafPairs:
    """Finds the candidate's leaf for each of the reference's, and compares their gradients."""

    def __init__(self, diff: TreeDiff, a: Observation, b: Observation) -> None:
        self._diff, self._a, self._b = diff, a, b

    def compare(self) -> None:
        a, b = self._a, self._b
        names = [name for name in a.grads if name not in a.refused]
        partners = self._pair_by_values([name for name in names if self._may_be_elsewhere(name)])
        constants = self._spelt_as_numbers(partners)
        for name in (each for each in names if each not in constants):
            partner = partners.get(name, name)
            if partner is not None and partner in b.grads:
                self._compare_leaves(name, partner)
            elif partner is None or a.grads[name] != NONE:
                self._diff.doubt("no-leaf", name=name)
        for name in sorted(a.tensors.keys() - a.grads.keys()):
            if _is_parameter(b, name):
                self._diff.doubt("not-marked", name=name, side=b.target, other=a.target)

    def _may_be_elsewhere(self, name: str) -> bool:
        """Says whether a port may have this leaf under another name."""
        if self._diff.same_code:
            return False
        has_other_values = name in self._a.starts and not self._start_alike(name, name)
        return has_other_values or _is_nameless(self._a, name)

    def _start_alike(self, name: str, other: str) -> bool:
        return _are_alike(self._a.starts.get(name), self._b.starts.get(other))

    def _pair_by_values(self, names: list[str]) -> dict[str, str | None]:
        """Gives each of these leaves its partner: "" if it has none, and None if that is open."""
        a, b = self._a, self._b
        taken = a.grads.keys() - names
        free = dict.fromkeys(name for name in b.grads if name not in taken)
        partners: dict[str, str | None] = {}
        for name in names:  # first those that agree, since several leaves may start alike
            alike = (other for other in free if self._start_alike(name, other))
            if partner := next((n for n in alike if not differ(a.grads[name], b.grads[n])), None):
                partners[name] = partner
                del free[partner]
        in_step = _nameless_shapes(a) == _nameless_shapes(b)
        for name in names:
            if name not in partners:
                alike_leaves = [other for other in free if self._start_alike(name, other)]
                partners[name] = self._likeliest(name, alike_leaves, in_step)
        return partners

    def _likeliest(self, name: str, alike: list[str], in_step: bool) -> str | None:
        """Chooses the partner of a leaf whose gradient agrees with none that starts `alike`.

        `in_step` says that both sides make nameless leaves of the same shapes in the same order.
        """
        is_nameless = _is_nameless(self._a, name)
        # Two tensors of ones may have quite other parts to play.
        is_distinctive = name in self._a.starts and self._a.starts[name]["range"] > 0
        if alike and (is_distinctive or (is_nameless and in_step)):
            return name if name in alike else alike[0]
        if in_step or not is_nameless:
            return name
        return None if alike else ""

    def _spelt_as_numbers(self, partners: dict[str, str | None]) -> set[str]:
        """Gives the constants that need no partner, as in `x * torch.ones(2)` against `x * 1`."""
        a, b = self._a, self._b
        unpaired = (name for name, partner in partners.items() if partner == "")
        constants = {name for name in unpaired if name in a.starts and not a.starts[name]["range"]}
        # A tensor of the port's that is left over may be such a constant, in another shape.
        has_spare = _nameless_shapes(b).keys() - partners.values()
        has_others = a.weights or any(a.grads[name] != NONE for name in a.grads.keys() - constants)
        return constants if has_others and not has_spare else set()

    def _compare_leaves(self, name: str, partner: str) -> None:
        diff, a, b = self._diff, self._a, self._b
        ours, theirs, path = a.grads[name], b.grads[partner], paths.of_gradient(name)
        if not diff.same_code and name in a.starts and partner in b.starts:
            if not self._start_alike(name, partner):
                if _are_apart(ours, theirs):
                    diff.doubt("other-leaf", name=name)
                return
            # A port may add a mask where the reference fills by it.
            if a.starts[name]["is_mask"] and len(a.grads) > 1 and differ(ours, theirs):
                diff.compared[path] = ours, theirs  # a run in float64 is asked for these
                diff.doubt("mask-leaf", name=name)
                return
        if not diff.same_code and _is_parameter(a, name) and partner in b.marked:
            diff.doubt("not-marked", name=name, side=a.target, other=b.target)
        if name.endswith(LATER):  # it may be a weight's, which Paddle keeps in another shape
            theirs = shaped_like(theirs, ours)
        gradient(diff, ours, theirs, path)


def _is_nameless(seen: Observation, name: str) -> bool:
    """Says whether we marked this leaf where it was made, and no variable holds it."""
    name = name.removesuffix(LATER)
    return name not in seen.tensors and name in seen.marked


def _nameless_shapes(seen: Observation) -> dict[str, list[int] | None]:
    """Gives the shapes of the nameless leaves' gradients."""
    grads = seen.grads.items()
    return {name: grad.get("shape") for name, grad in grads if _is_nameless(seen, name)}


def _is_parameter(seen: Observation, name: str) -> bool:
    """Says whether a tensor has a gradient although neither we nor the code have marked it."""
    return not seen.own_leaves and name not in seen.marked and seen.grads.get(name, NONE) != NONE


def _are_alike(ours: Start | None, theirs: Start | None) -> bool:
    """Says whether two leaves held the same values, as far as their summaries show."""
    if not (ours and theirs and ours["shape"] == theirs["shape"]):
        return False
    atol = _RTOL * ours["range"]
    numbers = (ours["range"], theirs["range"]), (ours["sum"], theirs["sum"])
    return all(math.isclose(x, y, rel_tol=_RTOL, abs_tol=atol) for x, y in numbers)


def _are_apart(ours: Node, theirs: Node) -> bool:
    """Says whether two gradients differ for their size, as the tolerance passes any tiny ones."""
    diff = TreeDiff()
    return bool(diff.apart(ours, theirs, "") or diff.borderline or diff.doubts)
