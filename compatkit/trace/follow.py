"""Compares two sides' steps as they arrive, keeping only the present value of each variable."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ..core.case import Case
from ..core.messages import Node, Step
from ..core.tensors import Tolerance, comparable, leaves, mismatch, to_array, widen
from ..core.wire import is_inexact
from ..judge import lines
from ..judge.training import shaped_like
from ..views import wording
from .layout import turned
from .probes.instrument import Site

MARKS = ("same", "drift", "inherited", "jump")
"""In rising order; a line that runs many times keeps its highest."""

_GROWTH = 100
"""One line may grow a relative rounding error this much. More is a jump."""
_Key = tuple[int, str]  # a frame's depth (-1 for modules' weights) and a name


class _Error(NamedTuple):
    """How far apart the sides are on one value."""

    mark: str = "same"
    relative: float = 0.0
    absolute: float = 0.0
    turned: bool = False
    """Whether it comes from a weight that one side stores transposed."""


@dataclass
class Culprit:
    line: int
    kind: str
    """jump, drift, or flow (the sides run different code from here)."""
    where: list[str]
    """The calls and iterations that led here, outermost first."""
    values: dict[str, tuple[Node, Node]] = field(default_factory=dict)
    inputs: dict[str, Node] = field(default_factory=dict)
    words: str = ""


def _distance(a: Node, b: Node) -> tuple[float, float, float]:
    """The largest relative and absolute gaps between two trees' floats, and their precision."""
    relative = absolute = epsilon = 0.0
    for (_, left), (_, right) in zip(leaves(a, ""), leaves(b, "")):
        if left == right:
            continue
        dtype = left.get("dtype", "float32" if left["kind"] in ("float", "complex") else "")
        if left["kind"] != right["kind"] or not is_inexact(dtype) or not comparable(left, right):
            continue
        x, y = to_array(left), to_array(right)
        if found := mismatch(x, y, Tolerance()):
            flat = x.reshape(-1)
            parts = (np.abs(widen(flat[at : at + 2**18])) for at in range(0, flat.size, 2**18))
            scale = max(float(part[np.isfinite(part)].max(initial=0)) for part in parts)
            relative = max(relative, found.gap / (scale or found.gap))
            absolute = max(absolute, found.gap)
            epsilon = max(
                epsilon, float(ml_dtypes.finfo(np.dtype(dtype.replace("x32", "x64"))).eps)
            )
    return relative, absolute, epsilon


class Follower:
    def __init__(self, case: Case, names: tuple[str, str], sites: list[Site]) -> None:
        self._case, self._names, self._sites = case, names, sites
        self.marks: dict[int, str] = {}
        self.first: dict[str, Culprit] = {}
        """The first jump, drift and parting of the flow, in the order in which they came."""
        self.stopped = ""
        """Why the rest was not traced."""
        self.ended_alone: Culprit | None = None
        """Where one side went on after the other's steps had ended."""
        self.wants_witnesses = False
        """Whether a value was seen that only more runs can rule on."""
        self.unsteady: set[str] = set()
        self._witnesses: dict[int, dict[_Key, Node] | None] = {}
        self._values: tuple[dict[_Key, Node], dict[_Key, Node]] = ({}, {})
        self._errors: dict[_Key, _Error] = {}
        self._iterations: dict[tuple[int, int], int] = {}
        self._from_calls: dict[int, _Error] = {}
        """By depth, the worst that the present line's calls made."""
        self._last: tuple[int, Step] = (1, {})

    def __call__(self, sides: list[Iterator[Step]]) -> None:
        """After the two sides may come the same two in float64, and the reference once more."""
        while not self.stopped and "flow" not in self.first:
            a, b, *more = (next(side, None) for side in sides)
            if a is None or b is None:
                if step := a or b:
                    self.ended_alone = Culprit(
                        self._sites[step["site"]].line, "flow", self._where(step)
                    )
                return
            if reason := a.get("stop") or b.get("stop"):
                place = self._case.place(self._sites[a["site"]].line)
                self.stopped = f"not traced from {place} on: {reason}"
            elif a["site"] != b["site"] or len(a["stack"]) != len(b["stack"]):
                self._part(a, b)
            else:
                self._witness(a, more)
                self._step(a, b)

    def _witness(self, step: Step, more: list[Step | None]) -> None:
        """Keeps the present values of the other runs, for as long as they keep in step."""
        for at, other in enumerate(more):
            values = self._witnesses.setdefault(at, {})
            if values is None or not other or other["site"] != step["site"] or "stop" in other:
                self._witnesses[at] = None
                continue
            values.update({(depth, name): node for depth, name, node in other["changes"]})
            if "value" in other:
                values[_value_key(step)] = other["value"]

    def _part(self, a: Step, b: Step) -> None:
        sites = [self._sites[step["site"]] for step in (a, b)]
        line, where = self._last[0], self._where(self._last[1])
        words = ", ".join(
            f"{name} goes on to {self._case.place(s.line)}" for name, s in zip(self._names, sites)
        )
        for at, site in enumerate(sites):
            if site.kind == "iteration":
                line, where = site.line, self._where((a, b)[at])
                stays, leaves_loop = self._names[at], self._names[1 - at]
                words = f"{stays} starts another iteration, and {leaves_loop} leaves the loop"
        self.first["flow"] = Culprit(line, "flow", where, words=words)

    def _where(self, step: Step) -> list[str]:
        stack, parts = step.get("stack", []), []
        for depth, (name, line) in enumerate(stack):
            if depth and not name.startswith("<"):
                parts.append(f"in {name}() called from {self._case.place(stack[depth - 1][1])}")
            parts += (
                f"iteration {count} of the loop at {self._case.place(self._sites[loop].line)}"
                for (at, loop), count in sorted(self._iterations.items())
                if at == depth and count and self._sites[loop].line <= line <= self._sites[loop].end
            )
        return parts if len(parts) <= 8 else [*parts[:4], "…", *parts[-3:]]

    def _count(self, number: int, depth: int) -> None:
        site = self._sites[number]
        if site.kind == "loop":
            self._iterations[depth, number] = 0
        elif site.kind == "iteration":
            loop = next(n for n in range(number, -1, -1) if self._sites[n].kind == "loop")
            self._iterations[depth, loop] = self._iterations.get((depth, loop), 0) + 1

    def _step(self, a: Step, b: Step) -> None:
        site, depth = self._sites[a["site"]], len(a["stack"]) - 1
        tables: list[dict[Any, Any]] = [*self._values, self._errors, self._iterations]
        for table in tables:
            for stale in [key for key in table if key[0] >= a["kept"]]:
                del table[stale]
        self._count(a["site"], depth)
        reader, reads_at = site, depth
        if site.kind == "call" and depth:  # arguments that differ were made by the caller's line
            reads_at, line = depth - 1, a["stack"][-2][1]
            around = (s for s in self._sites if s.line <= line <= s.end and s.calls)
            reader = max(around, key=lambda s: s.line, default=site._replace(line=line))
        inputs = self._inputs(reader, reads_at)
        before = {
            key[1]: self._values[0][key]
            for key in inputs
            if key[0] >= 0 and self._values[0][key]["kind"] != "module"
        }
        from_calls = [self._from_calls.pop(at) for at in list(self._from_calls) if at >= depth]
        carried = [*(self._errors.get(key, _Error()) for key in inputs), *from_calls]
        worst = _worst(carried)

        pairs = self._apply(a, b)
        if "value" in a:
            pairs[_value_key(a)] = a["value"], b["value"]
        errors = {}
        for key, (left, right) in pairs.items():
            owner = self._errors.get((key[0], key[1].removesuffix(".grad")), _Error())
            from_weights = reader.weights or worst.turned or owner.turned
            if from_weights and key[0] >= 0 and (depth or "value" not in a):
                pairs[key] = left, turned(left, right)
            was_turned = pairs[key][1] is not right
            errors[key] = self._judge(key, *pairs[key], worst)._replace(turned=was_turned)
        self._errors.update(errors)
        made = _worst(list(errors.values()))
        if depth:
            self._from_calls[depth - 1] = _worst([made, self._from_calls.get(depth - 1, _Error())])
        if (
            site.kind != "loop"
            and (site.kind != "call" or made.mark != "same")
            and not self.stopped
        ):
            self.marks[reader.line] = max(
                made.mark, self.marks.get(reader.line, "same"), key=MARKS.index
            )
        if made.mark in ("jump", "drift") and made.mark not in self.first and not self.stopped:
            values = {
                pairs[key][0].get("label", key[1]): pairs[key]
                for key, error in errors.items()
                if error.mark == made.mark
            }
            where = self._where({"stack": a["stack"][: reads_at + 1]})
            culprit = self.first[made.mark] = Culprit(reader.line, made.mark, where, values, before)
            if reader is not site:
                culprit.words = f"the arguments that it passes to {a['stack'][-1][0]}() differ"
        if a.get("taken") != b.get("taken"):
            sides = (f"{step['taken']} in {name}" for step, name in zip((a, b), self._names))
            words = f"the condition is {wording.join(sides)}"
            self.first["flow"] = Culprit(site.line, "flow", self._where(a), {}, before, words)
        elif site.kind != "loop":
            self._last = reader.line, a

    def _inputs(self, site: Site, depth: int) -> list[_Key]:
        """What a line reads: its frame's variables, else the globals; weights, via a module."""
        known, roots = self._values[0], set(site.reads)
        local = {_variable(name) for at, name in known if at == depth}
        read = [
            (at, name)
            for at, name in known
            if (root := _variable(name)) in roots and at == (depth if root in local else 0)
        ]
        if any(known[key]["kind"] == "module" for key in read):
            read += [key for key in known if key[0] < 0 and _is_parameter(known[key], site)]
        return read

    def _apply(self, a: Step, b: Step) -> dict[_Key, tuple[Node, Node]]:
        """Updates the present values, and gives both sides of all that changed on either."""
        left, right = self._values
        changed: dict[_Key, None] = {}
        for values, step in ((left, a), (right, b)):
            for depth, name, node in step["changes"]:
                values[depth, name], changed[depth, name] = node, None
        weights = {key: left.get(key) or right[key] for key in changed if key[0] < 0}
        unmatched = [
            weight["label"]
            for key, weight in weights.items()
            if weight["drawn"]
            and not key[1].startswith("grad of ")
            and (key not in left or key not in right or not comparable(left[key], right[key]))
        ]
        if unmatched:
            self.stopped = f"these weights could not be matched: {wording.join(unmatched)}"
        return {key: (left[key], right[key]) for key in changed if key in left and key in right}

    def _judge(self, key: _Key, a: Node, b: Node, carried: _Error) -> _Error:
        if a == b or (
            a["kind"] == "tensor" and all(a.get(k) == b.get(k) for k in ("data", "dtype", "shape"))
        ):
            return _Error()
        if (
            "drawn" in a
            and {a["kind"], b["kind"]} == {"None", "tensor"}
            and not any(a.get("data") or b["data"])
        ):
            return _Error()  # no gradient and a zero gradient
        others = [(self._witnesses.get(at) or {}).get(key) for at in range(3)]
        if others[0] and others[1] and b is not self._values[1].get(key, b):
            others[1] = turned(others[0], others[1])
        ruling = lines.rule(self._case, a, shaped_like(b, a) if key[0] < 0 else b, *others)
        self.wants_witnesses |= ruling.is_open
        if ruling.unsteady:
            self.unsteady.add(key[1])
        relative, absolute, epsilon = _distance(a, b) if ruling.numeric else (np.inf, np.inf, 0)
        if not ruling.differs:
            return _Error("same", relative, absolute) if ruling.numeric else _Error()
        if carried.mark in ("jump", "inherited"):
            return _Error("inherited", relative, absolute)
        # Whether it differs is settled. This only tells a line that makes a gap from one that
        # widens the gap that it was given.
        small = relative <= _GROWTH * max(carried.relative, epsilon) and relative < 0.5
        grown = ruling.numeric and carried.absolute and (small or absolute <= 10 * carried.absolute)
        return _Error("drift" if grown or ruling.is_precision else "jump", relative, absolute)


def _variable(name: str) -> str:
    """The variable whose attribute or part this names."""
    return name.partition(".")[0].partition("[")[0]


def _value_key(step: Step) -> _Key:
    depth = len(step["stack"]) - 1
    return depth, "returned value" if depth else "result"


def _is_parameter(weight: Node, site: Site) -> bool:
    """Buffers and gradients count as a line's inputs only if it writes, as `step()` does."""
    return site.writes or bool(weight.get("requires_grad"))


def _worst(errors: list[_Error]) -> _Error:
    return _Error(
        max((error.mark for error in errors), key=MARKS.index, default="same"),
        max((error.relative for error in errors), default=0),
        max((error.absolute for error in errors), default=0),
        any(error.turned for error in errors),
    )
