"""Tells chance from a fault: a difference counts only if it shows again in another run."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from ..core.messages import Node
from ..core.observation import Observation
from ..core.outcome import ASPECTS, Difference
from ..core.tensors import sampled, to_python
from . import rounding, text
from .diff import NUMERIC, Pair
from .reruns import Ask, Asking, Trial
from .trees import differ

_RERUNS = 5
"""When a run draws numbers that are not shared, a finding must repeat this often."""
_ORDERS = 6
"""How many other orders of a port's draws are tried."""
_CERTAIN = ("dtype", "missing", "crash", "hang")
"""The aspects in which chance has no part."""


def rule_out_chance(trial: Trial, confirmed: Iterable[Difference] = ()) -> Asking[None]:
    """Withdraws what changes from run to run. `confirmed` has shown twice already."""
    known = set(map(id, confirmed))
    for salt in range(1, 1 + _RERUNS):
        waiting = [at for at, pair in enumerate(trial.pairs) if _needs_a_rerun(trial, pair, known)]
        if not waiting:
            return
        again = yield from trial.again({"salt": salt})
        for at in waiting:
            _Rerun(trial.pairs[at], again[at], trial.focus).withdraw_unsteady()
        if not (trial.is_random or any(pair.a.entropy or pair.b.entropy for pair in again)):
            return


def _needs_a_rerun(trial: Trial, pair: Pair, confirmed: Collection[int]) -> bool:
    may_agree_by_luck = trial.is_random and pair.returned and not pair.diff.doubts
    return may_agree_by_luck or any(id(each) not in confirmed for each in _open_to_chance(pair))


def _open_to_chance(pair: Pair) -> list[Difference]:
    return [d for d in pair.diff.found if d.aspect in ASPECTS and d.aspect not in _CERTAIN]


class _Rerun:
    """A pair beside the same pair in a run with other addresses, memory and unshared draws."""

    def __init__(self, first: Pair, again: Pair, focus: Sequence[int]) -> None:
        self._first, self._again, self._focus = first, again, focus
        self._apart_again = {d.path for d in again.diff.found if d.aspect in ASPECTS}
        self._apart_again.update(again.diff.borderline)

    def withdraw_unsteady(self) -> None:
        """Turns the differences that did not repeat into a doubt."""
        first, diff = self._first, self._first.diff
        unsteady = {id(d): d for d in _open_to_chance(first) if not self._repeats(d)}
        diff.withdraw(lambda difference: id(difference) in unsteady)
        if first.random_sides and first.returned:
            if unsteady or not self._again.returned or self._first_path_that_moved():
                diff.doubt("random", sides=first.random_sides)
                diff.borderline.clear()
        elif unsteady:
            diff.doubt("unsteady", name=next(iter(unsteady.values())).path)
        elif first.a.entropy and (path := self._first_path_that_moved()):
            diff.doubt("unsteady", name=path)

    def _repeats(self, difference: Difference) -> bool:
        """Says whether the reference did as before, and the candidate differs again in any way."""
        first, again = self._first, self._again
        if again.a.status != first.a.status:
            return False
        if again.b.status != first.b.status:
            return again.b.status in ("crash", "hang")
        if first.a.error and first.b.error and not difference.path:
            return _stacks(first) == _stacks(again)
        return difference.path in self._apart_again and not self._is_explained(difference)

    def _is_explained(self, difference: Difference) -> bool:
        """Says whether a side's own value has moved in a way that could cause the difference."""
        if difference.path not in self._first.diff.compared:
            return False
        causes = {"shape", "structure"}
        if difference.aspect in NUMERIC:
            causes.add("value")
        # A candidate that moves without drawing anything has read uninitialised memory: a fault.
        sides = (0, 1) if self._first.b.random else (0,)
        return any(self._moved(difference.path, side) & causes for side in sides)

    def _first_path_that_moved(self) -> str | None:
        paths = self._first.diff.compared
        return next((p for p in paths if self._moved(p, 0) or self._moved(p, 1)), None)

    def _moved(self, path: str, side: int) -> set[str]:
        """Gives the aspects in which one side's own value is not what it was."""
        if path not in self._again.diff.compared:
            return {"structure"}
        before, now = self._first.diff.compared[path][side], self._again.diff.compared[path][side]
        if _holds_an_address(now, (self._again.a, self._again.b)[side]):
            return {"value", "structure"}
        # The members of a container, and the values in a text, have paths of their own.
        if "items" in before and _are_alike_containers(before, now):
            return {"structure"} if before.get("keys") != now.get("keys") else set()
        if "text" in (before["kind"], now["kind"]):
            is_reworded = text.first_change(text.read(before, ""), text.read(now, ""))
            return {"value"} if is_reworded else set()
        return differ(sampled(before, self._focus), now, 0, 0)


def _stacks(pair: Pair) -> list[object]:
    return [seen.error.get("stack") for seen in (pair.a, pair.b) if seen.error]


def _are_alike_containers(a: Node, b: Node) -> bool:
    same_type = (a["kind"], a.get("container")) == (b["kind"], b.get("container"))
    return same_type and len(a["items"]) == len(b["items"])


def _holds_an_address(node: Node, seen: Observation) -> bool:
    """An address may be the same in two runs, since memory is used again."""
    if not seen.addresses:
        return False
    if "int" in node.get("dtype", node["kind"]):
        return not set(seen.addresses).isdisjoint(np.ravel(to_python(node)).tolist())
    words = node["value"] if node["kind"] in ("str", "text") else " ".join(node.get("keys", ()))
    return any(f"{address}" in words or f"{address:x}" in words for address in seen.addresses)


def rule_out_swapped_draws(trial: Trial, at: int) -> Asking[None]:
    """Doubts a port's values if they agree once it gets its random tensors in another order."""
    pair = trial.pairs[at]
    before = pair.diff.compared
    paths = {d.path for d in pair.diff.found if d.aspect in NUMERIC and d.path in before}
    if pair.diff.same_code or not paths:
        return
    for order in _other_orders(pair):
        seen = yield Ask(trial.case, {**trial.setup, "order": order})
        now = Pair(trial.case, at + 1, [pair.a, *seen[1:]], trial.setup).diff.compared
        if all(path in now and rounding.is_gone(before[path], now[path]) for path in paths):
            pair.diff.doubt("draws-apart")
            pair.forget_values()
            return


def _other_orders(pair: Pair) -> list[list[int]]:
    """Gives the ways in which draws of one shape can change places, the smallest change first."""
    shapes = pair.a.first_draws
    swappable = sum(shapes.count(shape) > 1 for shape in shapes)
    if shapes != pair.b.first_draws or _count_agreeing_draws(pair) >= swappable:
        return []
    orders = itertools.permutations(range(len(shapes)))
    fitting = [list(order) for order in orders if [shapes[at] for at in order] == shapes]
    fitting.sort(key=lambda order: sum(at != each for at, each in enumerate(order)))
    return fitting[1 : 1 + _ORDERS]


def _count_agreeing_draws(pair: Pair) -> int:
    """Counts the variables that have the shape of a draw, and the same values on both sides."""
    ours, theirs = pair.a.tensors, pair.b.tensors
    return sum(
        [length for length in ours[name].get("shape", ()) if length != 1] in pair.a.first_draws
        and not differ(ours[name], theirs[name])
        for name in ours.keys() & theirs.keys()
    )
