"""Settles a verdict, by asking for more runs where one run leaves a question open.

An inquiry is a generator: it yields what it wants run, and is sent the observations. So the judge
starts no process, and the runner can put many cases' questions to one worker.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator

import numpy as np

from ..core.case import Case
from ..core.messages import Node, Setup
from ..core.observation import Observation
from ..core.outcome import ASPECTS, Difference
from ..core.record import Record
from ..core.tensors import dtype_for_tolerance, to_python
from ..views import wording
from ..views.reasons import sentence
from ..worker.values import sampled
from . import distributions, fairness, rounding, text
from .diff import NUMERIC, Pair, at_first_sight
from .fairness import Ask
from .trees import differ

Inquiry = Generator[Ask, list[Observation], tuple[Record, Setup]]
_Step = Generator[Ask, list[Observation], None]

_RERUNS = 5
"""When a run draws numbers that are not shared, a finding must repeat this often."""
_ORDERS = 6
"""How many other orders of a port's draws are tried."""
_CERTAIN = ("dtype", "missing", "crash", "hang")
"""Chance has no part in these."""


def inquire(case: Case, observations: list[Observation]) -> Inquiry:
    """The record, and the setup under which its observations were made."""
    if len(observations) == 1:
        return Record(case, observations, []), {}
    if case.distribution:
        own: Setup = {"own_draws": True}
        return distributions.judged(case, (yield Ask(case, own))), own
    if case.language != "python" and any(seen.random for seen in observations):
        return at_first_sight(case, observations), {}
    case, setup, observations = yield from fairness.fair_run(case, observations)
    trial = _Trial(case, setup, observations)
    yield from trial.confirm()
    if trial.reads_the_clock:
        real, setup = trial, {**setup, "clock": True}
        trial = _Trial(case, setup, (yield Ask(case, setup)))
        yield from trial.confirm()
        for pair, before in zip(trial.pairs, real.pairs):
            _discount_the_clock(pair, before)
    for pair in trial.pairs if case.cuda_as_cpu else ():
        pair.remarks.append(sentence("cuda-as-cpu", {}))
    return Record(case, trial.observations, [pair.outcome() for pair in trial.pairs]), setup


def _discount_the_clock(pair: Pair, real: Pair) -> None:
    pair.remarks.append(sentence("shared-clock", {}))
    now, before = pair.trees.pairs, real.trees.pairs
    leaves = [p for p in now.keys() & before.keys() if not now[p][0].keys() & {"items", "values"}]
    if pair.returned and all(differ(now[path][0], before[path][0]) for path in leaves):
        pair.trees.doubt("only-clock")


def _open(pair: Pair) -> list[Difference]:
    """The differences that chance could explain."""
    return [d for d in pair.trees.found if d.aspect in ASPECTS and d.aspect not in _CERTAIN]


def _stops(pair: Pair) -> list[object]:
    return [seen.error.get("stack") for seen in (pair.a, pair.b) if seen.error]


def _holds_address(node: Node, seen: Observation) -> bool:
    if not seen.addresses:
        return False
    if "int" in node.get("dtype", node["kind"]):
        return not set(seen.addresses).isdisjoint(np.ravel(to_python(node)).tolist())
    return not set(map(str, seen.addresses)).isdisjoint(node.get("keys", ()))


def _other_orders(pair: Pair) -> list[list[int]]:
    """The ways to give a few draws one another's numbers, unless their variables agree."""
    shapes, a, b = pair.a.first_draws, pair.a.tensors, pair.b.tensors
    alike = [at for at, shape in enumerate(shapes) if shapes.count(shape) > 1]
    if shapes != pair.b.first_draws or not alike:
        return []
    drawn = [name for name in a.keys() & b.keys() if _axes(a[name]) in shapes]
    if sum(not differ(a[name], b[name]) for name in drawn) >= len(alike):
        return []
    orders = itertools.permutations(range(len(shapes)))
    fitting = [list(order) for order in orders if [shapes[at] for at in order] == shapes]
    fitting.sort(key=lambda order: sum(at != each for at, each in enumerate(order)))
    return fitting[1 : 1 + _ORDERS]


def _axes(node: Node) -> list[int]:
    return [length for length in node.get("shape", ()) if length != 1]


class _Trial:
    def __init__(self, case: Case, setup: Setup, observations: list[Observation]) -> None:
        self.case, self.setup, self.observations = case, setup, observations
        self.pairs = self._pair(observations)
        self.reads_the_clock = False
        self._confirmed: set[int] = set()
        """The ids of the differences that have shown again."""
        worst = (
            np.ravel_multi_index(d.details["index"], pair.trees.pairs[d.path][0]["shape"])
            for pair in self.pairs
            for d in pair.trees.found
            if d.details.get("index")
        )
        suspects = (each.worst for pair in self.pairs for each in pair.trees.suspects.values())
        self._focus = sorted({*map(int, worst), *suspects})

    def _pair(self, observations: list[Observation]) -> list[Pair]:
        return [Pair(self.case, at, observations, self.setup) for at in range(1, len(observations))]

    def _again(self, more: Setup) -> Generator[Ask, list[Observation], list[Pair]]:
        seen = yield Ask(self.case, {**self.setup, "focus": self._focus, **more})
        self.reads_the_clock |= "clock" not in self.setup and any(each.clock for each in seen)
        return self._pair(seen)

    def confirm(self) -> _Step:
        random = any(seen.random or seen.entropy for seen in self.observations)
        if random:  # first, as it leaves less to ask about
            yield from self._rule_out_chance(random)
        if not self.reads_the_clock and any(map(self._gaps, self.pairs)):
            yield from self._rule_out_rounding()
        if not (random or self.reads_the_clock):
            yield from self._rule_out_chance(random)
        for at in range(0 if self.reads_the_clock else len(self.pairs)):
            yield from self._rule_out_swapped_draws(at)

    # Chance

    def _rule_out_swapped_draws(self, at: int) -> _Step:
        """A port may make its random tensors in another order, which equal shapes do not show."""
        pair = self.pairs[at]
        paths = {d.path for d in pair.trees.found if d.aspect in NUMERIC} & pair.trees.pairs.keys()
        for order in _other_orders(pair) if paths and not pair.trees.same_code else ():
            seen = yield Ask(self.case, {**self.setup, "order": order})
            seen[0] = pair.a
            before, now = pair.trees.pairs, Pair(self.case, at + 1, seen, self.setup).trees.pairs
            if all(path in now and rounding.is_gone(before[path], now[path]) for path in paths):
                pair.trees.doubt("draws-apart")
                pair.forget_values()
                return

    def _rule_out_chance(self, random: bool) -> _Step:
        """Withdraws what changes from run to run."""
        for salt in range(1, 1 + _RERUNS):
            waiting = [
                at
                for at, pair in enumerate(self.pairs)
                if any(id(d) not in self._confirmed for d in _open(pair))
                or (random and pair.returned and not pair.trees.doubts)
            ]
            if not waiting:
                return
            again = yield from self._again({"salt": salt})
            if self.reads_the_clock:
                return
            for at in waiting:
                self._compare_runs(self.pairs[at], again[at])
            if not (random or any(pair.a.entropy or pair.b.entropy for pair in again)):
                return

    def _compare_runs(self, pair: Pair, again: Pair) -> None:
        trees = pair.trees
        random = [seen.target for seen in (pair.a, pair.b) if seen.random]
        unsteady = [d for d in _open(pair) if not self._recurs(d, pair, again)]
        trees.found[:] = [d for d in trees.found if not any(d is each for each in unsteady)]
        moved = (p for p in trees.pairs for side in (0, 1) if self._moved(pair, again, p, side))
        if random and pair.returned:
            if unsteady or any(moved) or not again.returned:
                trees.doubt("random", sides=wording.join(random))
                trees.suspects.clear()
        elif unsteady:
            trees.doubt("unsteady", name=_named(unsteady[0].path))
        elif pair.a.entropy and (path := next(moved, None)):
            trees.doubt("unsteady", name=_named(path))

    def _moved(self, pair: Pair, again: Pair, path: str, side: int) -> set[str]:
        """The aspects in which one side's own value is not what it was."""
        if path not in again.trees.pairs:
            return {"structure"}
        before, now = pair.trees.pairs[path][side], again.trees.pairs[path][side]
        if _holds_address(now, (again.a, again.b)[side]):
            return {"value", "structure"}
        if "items" in before and wording.kind_of(before) == wording.kind_of(now):
            # Its members have paths of their own.
            return {"structure"} if before.get("keys") != now.get("keys") else set()
        if "text" in (before["kind"], now["kind"]):  # and so have its values
            return {"value"} if text.parting(text.read(before, ""), text.read(now, "")) else set()
        return differ(sampled(before, self._focus), now, 0, 0)

    def _recurs(self, difference: Difference, pair: Pair, again: Pair) -> bool:
        """The reference must do as it did, and the candidate differ again, in whatever way."""
        if again.a.status != pair.a.status:
            return False
        if again.b.status != pair.b.status:
            return again.b.status in ("crash", "hang")
        if pair.a.error and pair.b.error and not difference.path:
            return _stops(pair) == _stops(again)
        if difference.path in pair.trees.pairs:
            causes = {"shape", "structure", *["value"] * (difference.aspect in NUMERIC)}
            for side in (0, 1) if pair.b.random else (0,):
                if self._moved(pair, again, difference.path, side) & causes:
                    return False
        found = {d.path for d in again.trees.found if d.aspect in ASPECTS}
        return difference.path in found.union(again.trees.suspects)

    # Rounding

    def _gaps(self, pair: Pair) -> dict[str, list[Difference]]:
        """By path, the floats to ask about, each with the differences that it has caused."""
        if (self.case.rtol, self.case.atol) != (None, None):  # the caller has decided
            return {}
        gaps: dict[str, list[Difference]] = {path: [] for path in pair.trees.suspects}
        retyped = {d.path for d in pair.trees.found if d.aspect in ("dtype", "shape")}
        for difference in pair.trees.found:
            if _may_be_rounding(difference, pair):
                gaps.setdefault(difference.path, []).append(difference)
        return {path: found for path, found in gaps.items() if found or path not in retyped}

    def _rule_out_rounding(self) -> _Step:
        wide: list[Pair | None] = [None] * len(self.pairs)
        if self.case.language == "python":
            asked = (pair.trees.pairs[path][0] for pair in self.pairs for path in self._gaps(pair))
            is_double = {*map(dtype_for_tolerance, asked)} <= {"float64", "complex128"}
            limits = "float64" if is_double else "float32"
            wide[:] = yield from self._again({"salt": 1, "precision": "float64", "limits": limits})
            if self.reads_the_clock:
                return
        narrow: list[Pair] = []
        noise = rounding.noise_of(self.case.inputs)
        for at, (pair, second) in enumerate(zip(self.pairs, wide)):
            passed: dict[str, list[tuple[float, str]]] = {}
            scale = rounding.scale_of(pair.trees.pairs.values())
            ours, theirs = (second.a.halves, second.b.halves) if second else ([], [])
            is_ported = bool(second and second.returned) and not pair.trees.same_code
            drift = rounding.drift_of(pair.trees.pairs, second.trees.pairs if second else {})
            setting = rounding.Setting(
                noise, scale, bool(ours), is_ported and ours != theirs, drift
            )
            for path, found in self._gaps(pair).items():
                first = pair.trees.pairs[path]
                there = second.trees.pairs.get(path) if second else None
                kind, size, steady = rounding.weigh(first, there, not found, self._focus, setting)
                dtype = "float64"
                if kind == "unchanged" and not found:
                    narrow = narrow or (yield from self._again({"precision": "float32"}))
                    there = narrow[at].trees.pairs.get(path)
                    kind, dtype = (
                        rounding.weigh_double(first, there, self._focus),
                        "exact arithmetic",
                    )
                if kind in ("rounding", "unsure", "noise"):
                    pair.trees.found[:] = [
                        d for d in pair.trees.found if all(d is not f for f in found)
                    ]
                    if kind == "rounding":
                        passed.setdefault(dtype, []).append((size, path))
                    else:
                        reason = "noise" if kind == "noise" else "no-float64"
                        pair.trees.doubt(reason, name=_named(path), size=size)
                    continue
                found = _explain(pair, path, found, kind, size)
                if steady and second and not (second.a.entropy or second.b.entropy):
                    self._confirmed.update(map(id, found))
            for dtype, sizes in passed.items():
                _note(pair, dtype, sizes)


def _may_be_rounding(difference: Difference, pair: Pair) -> bool:
    """A finite gap between floats, or one integer in a thousand, as after a cast or an argmax."""
    if "rtol" in difference.details:
        return difference.reason not in ("pair", "elements")
    if "count" not in difference.details:
        return False
    size = math.prod(pair.trees.pairs[difference.path][0].get("shape", ()))
    return bool(difference.details["count"] <= size / 1000)


def _explain(
    pair: Pair, path: str, found: list[Difference], kind: str, size: float
) -> list[Difference]:
    """Adds to the differences what the second run showed. A suspect becomes one now."""
    reason = {"precision": "precision", "unknown": "no-second-opinion"}.get(kind)
    if not found:
        suspect = pair.trees.suspects[path]
        if difference := pair.trees.beyond(*pair.trees.pairs[path], path, suspect.allowed):
            difference.aspect, found, reason = (
                suspect.aspect,
                [difference],
                reason or "small-but-real",
            )
    if reason == "no-second-opinion" and size > rounding.LARGEST:  # it would hardly have helped
        return found
    for difference in found if reason else ():
        difference.text += sentence(str(reason), {"size": size})
        difference.data["second_run"] = reason
    return found


def _note(pair: Pair, dtype: str, sizes: list[tuple[float, str]]) -> None:
    size, path = max(sizes, key=lambda each: (each[0] < rounding.LARGEST, each[0]))
    words = f"{size:.0e} of its largest element" if size < rounding.LARGEST else "noise around zero"
    if pair.trees.pairs[path][0].get("dtype", "").startswith(("int", "uint", "bool")):
        words = f"{size:.0e} of its elements"
    others = f"; likewise {wording.count(len(sizes) - 1, 'more value')}" if sizes[1:] else ""
    name = _named(path)
    pair.trees.report("rounding", "rounding", name=name, size=words, others=others, dtype=dtype)


def _named(path: str) -> str:
    return {"": "the outcome", "result": "the result", "print": "the printed text"}.get(path, path)
