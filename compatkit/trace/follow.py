"""Walks through the steps of several runs together, and has the judge mark each new value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..core import paths
from ..core.case import Case
from ..core.messages import Node
from ..core.tensors import comparable
from ..judge import tracing
from ..judge.tracing import MARKS, Deviation, Parting, SecondRuns
from ..judge.training import shaped_like
from .probes.instrument import Site
from .probes.messages import GRAD, WEIGHTS, Key, Step

_Pairs = dict[Key, tuple[Node, Node]]


class Call(NamedTuple):
    """A call on the way to a line."""

    function: str
    line: int


class Iteration(NamedTuple):
    """An iteration, counted from 1, on the way to a line."""

    number: int
    line: int


class Stop(NamedTuple):
    """Why a trace does not vouch for the rest of a program."""

    reason: str
    """tracer (which says why), weights (that could not be matched), chance or rounding."""
    data: dict[str, Any]


class _Run:
    """One run's steps, and the present value of each of its variables."""

    def __init__(self, steps: Iterator[Step]) -> None:
        self.steps = steps
        self.values: dict[Key, Node] = {}

    def keep_up_with(self, step: Step) -> str | None:
        """Takes a second run one step on, and says why if its tracer stops there.

        Once the run has gone another way, it has no values.
        """
        own = next(self.steps, None)
        if not own or own["site"] != step["site"]:
            self.steps, self.values = iter(()), {}
            return None
        if "stop" not in own:
            self.values.update(_changes(own))
        return own.get("stop")


class Follower:
    """Marks a program's lines, keeping only the present values."""

    def __init__(self, case: Case, sites: list[Site], second_runs: SecondRuns) -> None:
        self._case, self._sites, self._second_runs = case, sites, second_runs
        self.marks: dict[int, str] = {}
        self.partings: dict[str, Parting] = {}
        """The first jump, drift and parting of the flow, in the order in which they came."""
        self.ended: Parting | None = None
        """Where one side went on after the other's steps had ended."""
        self.stop: Stop | None = None
        self.line_in_doubt: int | None = None
        """The first line with a gap that could not be settled."""
        self.asked = second_runs
        """The runs that it needs. It gives up at the first value that takes one more."""
        self._runs: list[_Run] = []
        self._deviations: dict[Key, Deviation] = {}
        """Of the present values on which the sides are not identical."""
        self._from_calls: dict[int, Deviation] = {}
        """By depth, the worst that the present line's calls have made."""
        self._iterations: dict[tuple[int, int], int] = {}
        """By depth and the number of a loop's site, its present iteration."""
        self._stack: list[tuple[str, int]] = []
        self._last_line: tuple[int, list[tuple[str, int]]] = (1, [])
        """The last line that both sides ran, and their stack there."""

    @property
    def has_given_up(self) -> bool:
        """Whether it has met a value that takes a run which it was not given."""
        return self.asked != self._second_runs

    def follow(self, runs: Sequence[Iterator[Step]]) -> None:
        """Reads the steps of both sides, both in float64, and the repeated reference."""
        self._runs = [_Run(steps) for steps in runs]
        while not (self.stop or self.has_given_up or "flow" in self.partings):
            a, b = (next(run.steps, None) for run in self._runs[:2])
            if a is None or b is None:
                if step := a or b:
                    line, where = self._sites[step["site"]].line, self._where(step.get("stack", []))
                    self.ended = Parting(line, "flow", "ended", where=where)
                return
            if why := a.get("stop") or b.get("stop"):
                self.stop = Stop("tracer", {"line": self._sites[a["site"]].line, "why": why})
            elif a["site"] != b["site"] or len(a["stack"]) != len(b["stack"]):
                self.partings["flow"] = self._parting_of_ways(a, b)
            else:
                self._step(a, b)

    # Where the program is

    def _parting_of_ways(self, a: Step, b: Step) -> Parting:
        for side, step in ((1, b), (0, a)):
            if (site := self._sites[step["site"]]).kind == "iteration":
                where = self._where(step["stack"])
                return Parting(site.line, "flow", "loop", {"goes_on": side}, where)
        line, stack = self._last_line
        lines = [self._sites[step["site"]].line for step in (a, b)]
        return Parting(line, "flow", "next-line", {"lines": lines}, self._where(stack))

    def _where(self, stack: list[tuple[str, int]]) -> list[Call | Iteration]:
        where: list[Call | Iteration] = []
        for depth, (function, line) in enumerate(stack):
            if depth and not function.startswith("<"):  # as a comprehension's name does
                where.append(Call(function, stack[depth - 1][1]))
            for (at, number), count in sorted(self._iterations.items()):
                loop = self._sites[number]
                if at == depth and count and loop.line <= line <= loop.end:
                    where.append(Iteration(count, loop.line))
        return where

    def _move_to(self, step: Step) -> None:
        """Forgets the frames that have returned, and counts an iteration that begins."""
        if step["kept"] < len(self._stack):
            tables: list[dict[Any, Any]] = [self._deviations, self._iterations]
            for table in (*tables, *(run.values for run in self._runs)):
                for key in [key for key in table if key[0] >= step["kept"]]:
                    del table[key]
        self._stack = step["stack"]
        number, depth = step["site"], len(self._stack) - 1
        if self._sites[number].kind == "loop":
            self._iterations[depth, number] = 0
        elif self._sites[number].kind == "iteration":
            loop = next(n for n in range(number, -1, -1) if self._sites[n].kind == "loop")
            self._iterations[depth, loop] = self._iterations.get((depth, loop), 0) + 1

    def _maker(self, site: Site) -> tuple[Site, int]:
        """Gives the site and depth that answer for a step. For arguments, that is the caller."""
        depth = len(self._stack) - 1
        if site.kind != "call" or not depth:
            return site, depth
        line = self._stack[-2][1]
        around = (each for each in self._sites if each.line <= line <= each.end and each.calls)
        return max(around, key=lambda each: each.line, default=site._replace(line=line)), depth - 1

    # What one step has made

    def _step(self, a: Step, b: Step) -> None:
        self._move_to(a)
        site, depth = self._sites[a["site"]], len(self._stack) - 1
        for run in self._runs[2:]:
            if why := run.keep_up_with(a):
                self.stop = Stop("tracer", {"line": site.line, "why": why})
                return
        maker, makers_depth = self._maker(site)
        changes = _changes(a), _changes(b)
        pairs = self._paired(*changes)
        if self.stop:
            return
        from_calls = [self._from_calls.pop(at) for at in list(self._from_calls) if at >= depth]
        apart = {key: pair for key, pair in pairs.items() if not _agree_plainly(key, *pair)}
        made: dict[Key, Deviation] = {}
        if apart:
            read = (self._deviations.get(key) for key in self._inputs(maker, makers_depth))
            given = tracing.worst([*filter(None, read), *from_calls])
            made = self._deviations_of(apart, maker, given, is_result="value" in a and not depth)
        worst = tracing.worst(made.values())
        if worst.is_in_doubt and not self.line_in_doubt:
            self.line_in_doubt = maker.line
        if depth:
            earlier = self._from_calls.get(depth - 1, Deviation())
            self._from_calls[depth - 1] = tracing.worst([worst, earlier])

        if site.kind != "loop" and (site.kind != "call" or worst.mark != "same"):
            old_mark = self.marks.get(maker.line, "same")
            self.marks[maker.line] = max(worst.mark, old_mark, key=MARKS.index)
        if worst.mark in ("jump", "drift") and worst.mark not in self.partings:
            values = {key: apart[key] for key, each in made.items() if each.mark == worst.mark}
            self.partings[worst.mark] = self._parting(worst.mark, site, values)
        if a.get("taken") != b.get("taken"):
            self.partings["flow"] = self._parting("flow", site, {}, taken=[a["taken"], b["taken"]])
        elif site.kind != "loop":
            self._last_line = maker.line, self._stack

        for key in pairs:
            self._deviations.pop(key, None)
        self._deviations.update(made)
        for run, changed in zip(self._runs, changes):
            run.values.update(changed)

    def _paired(self, ours: dict[Key, Node], theirs: dict[Key, Node]) -> _Pairs:
        """Gives both sides of all that has changed on either. Stops at a weight with no partner."""
        pairs, unmatched = {}, []
        for key, node in {**ours, **theirs}.items():
            a = ours.get(key) or self._runs[0].values.get(key)
            b = theirs.get(key) or self._runs[1].values.get(key)
            if a and b:
                pairs[key] = a, b
            is_drawn_weight = key[0] == WEIGHTS and key[2] != GRAD and (a or node)["drawn"]
            if is_drawn_weight and not (a and b and comparable(a, b)):
                unmatched.append((a or node)["label"])
        if unmatched:
            self.stop = Stop("weights", {"names": unmatched})
        return pairs

    def _inputs(self, site: Site, depth: int) -> list[Key]:
        """Gives what a line reads: its frame's variables, else globals, and a module's weights."""
        values = self._runs[0].values
        local = {variable for at, variable, _ in values if at == depth}
        wanted = {(depth if variable in local else 0, variable) for variable in site.reads}
        read = [key for key in values if key[:2] in wanted]
        if any(values[key]["kind"] == "module" for key in read):
            # Buffers and gradients count only for a line that writes, as `step()` does.
            weights = (key for key in values if key[0] == WEIGHTS)
            read += [key for key in weights if site.writes or values[key].get("requires_grad")]
        return read

    def _deviations_of(
        self, pairs: _Pairs, maker: Site, given: Deviation, is_result: bool
    ) -> dict[Key, Deviation]:
        """Has each pair ruled on. One that holds a weight is put in the reference's layout."""
        made = {}
        for key, (a, b) in pairs.items():
            in_float64, repeated = self._in_second_runs(key)
            tensor = self._deviations.get((*key[:2], ""), Deviation())  # if this is its gradient
            holds_weights = maker.takes_weights or given.is_transposed or tensor.is_transposed
            if key[0] == WEIGHTS:
                pairs[key] = a, shaped_like(b, a)
            elif holds_weights and not is_result:
                pairs[key] = a, tracing.in_layout_of(a, b)
            is_transposed = key[0] != WEIGHTS and pairs[key][1] is not b
            if is_transposed and in_float64:
                in_float64 = in_float64[0], tracing.in_layout_of(*in_float64)
            value = tracing.Value(*pairs[key], in_float64, repeated)
            ruling = tracing.rule_on_value(self._case, value, self._second_runs, given)
            if isinstance(ruling, SecondRuns):
                self.asked = ruling
                return {}
            made[key] = ruling._replace(is_transposed=is_transposed)
        return made

    def _in_second_runs(self, key: Key) -> tuple[tuple[Node, Node] | None, Node | None]:
        """Gives a value on both sides in float64, and in the repeated run."""
        wide_a, wide_b, repeated = (run.values.get(key) for run in self._runs[2:])
        return (wide_a, wide_b) if wide_a and wide_b else None, repeated

    def _parting(self, kind: str, site: Site, pairs: _Pairs, **data: Any) -> Parting:
        maker, depth = self._maker(site)
        reason = "condition" if kind == "flow" else "values"
        if maker is not site:
            reason, data = "arguments", {"function": self._stack[-1][0]}
        read = {key: self._runs[0].values[key] for key in self._inputs(maker, depth)}
        inputs = {
            _name(key, node): node
            for key, node in read.items()
            if key[0] != WEIGHTS and node["kind"] != "module"
        }
        values = {_name(key, pair[0]): pair for key, pair in pairs.items()}
        where = self._where(self._stack[: depth + 1])
        return Parting(maker.line, kind, reason, data, where, values, inputs)


def _changes(step: Step) -> dict[Key, Node]:
    """Gives the new values of a step, with what it returns."""
    changes = dict(step["changes"])
    if "value" in step:
        depth = len(step["stack"]) - 1
        changes[depth, "returned value" if depth else "result", ""] = step["value"]
    return changes


def _agree_plainly(key: Key, a: Node, b: Node) -> bool:
    return tracing.are_identical(a, b) or (key[0] == WEIGHTS and tracing.are_zero_and_none(a, b))


def _name(key: Key, node: Node) -> str:
    """Gives the name by which the user knows a value."""
    depth, variable, member = key
    if depth != WEIGHTS:
        return variable + member
    return paths.of_gradient(node["label"]) if member == GRAD else node["label"]
