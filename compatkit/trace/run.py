"""`trace`: finds the first line of a program after which the frameworks differ."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ..comparison import Comparison
from ..core.case import Case
from ..core.errors import UsageError
from ..core.messages import Setup
from ..core.observation import Observation
from ..core.syntax import parse
from ..core.targets import DEFAULT, Targets
from ..judge import float64, tracing
from ..judge.reruns import Ask
from ..judge.tracing import SecondRuns
from ..preparing.make import make_case
from ..running.runner import judge_observations, run_in_step
from .follow import Follower, Stop
from .probes.instrument import Site, instrument
from .probes.messages import Step
from .report import Trace

_MOST_BYTES = 2**26
"""The steps of one run are kept for replaying only if they take less memory than this."""
_BYTES_PER_VALUE = 1000
"""About what a value takes beside its data."""


def trace(code: str | bytes, targets: Targets = DEFAULT, **options: Any) -> Trace:
    """Runs `code` once on each of two targets, comparing their values after every statement.

    The options are those of `compare`. A hand-written side must match statement for statement.
    """
    case = make_case(code, targets, **options)
    sites = _sites(case)
    follower, observations, second = _follow(case, {}, sites)
    if any(seen.clock for seen in observations):  # the judge starts from the real clock
        observations = run_in_step([(Ask(case, {}), at) for at in (0, 1)], None, lambda _: None)
    record, setup = judge_observations(case, observations)
    # A trace has the shared clock already, and sees the variables of functions anyway.
    if record.case is not case or setup.keys() - {"clock", "dropped"}:
        setup.pop("dropped", None)
        follower, _, second = _follow(record.case, setup, sites)
    if follower.partings and tracing.may_be_chance(record, second):
        follower.stop = Stop("chance", {"line": next(iter(follower.partings.values())).line})
        follower.partings.clear()
    if follower.line_in_doubt and tracing.may_be_rounding(record, follower.partings.values()):
        follower.partings.clear()
    if follower.line_in_doubt and not (follower.stop or follower.partings):
        follower.stop = Stop("rounding", {"line": follower.line_in_doubt})
    return Trace(Comparison.of(record), follower, sites)


def _sites(case: Case) -> list[Site]:
    """Gives the places of the probes. Raises UsageError if the case cannot be traced."""
    if len(case.targets) != 2 or any(t.is_a_graph or t.route == "convert" for t in case.targets):
        raise UsageError(
            "trace needs exactly two targets that run the code line by line; "
            "paddle:static, paddle:to_static and paddle:convert do not"
        )
    trees = [parse(case.code_for(target)) for target in case.targets]
    ours, theirs = (instrument(tree) if tree else [] for tree in trees)
    if all(trees) and [site.kind for site in ours] != [site.kind for site in theirs]:
        raise UsageError("to be traced, a hand-written side must match statement for statement")
    return ours


class _Abandoned(Exception):
    """Ends runs that would have to be made again anyway."""


class _TracedRun:
    """One run of one side. If its steps are few, they are kept, so that it is made only once."""

    def __init__(self, case: Case, side: int, setup: Setup) -> None:
        self.ask, self.side = Ask(case, setup), side
        self.seen: Observation | None = None
        self.kept: list[Step] | None = None
        self.is_too_long = False

    def keeping(self, steps: Iterator[Any]) -> Iterator[Step]:
        kept, size = [], 0
        for step in steps:
            size += step.get("size", 0) + _BYTES_PER_VALUE * (1 + len(step.get("changes", ())))
            kept.append(step)
            if size > _MOST_BYTES:
                self.is_too_long = True
                kept.clear()
            yield step
        self.kept = None if self.is_too_long else kept


def _follow(
    case: Case, setup: Setup, sites: list[Site]
) -> tuple[Follower, list[Observation], list[Observation]]:
    """Traces both sides, with second runs if a line needs them, as `compare` does for a result.

    Gives the follower, the observations of the two plain runs, and those of the second runs.
    """
    setup = {**setup, "clock": True}
    plain = [_TracedRun(case, side, setup) for side in (0, 1)]
    wide = [_TracedRun(case, side, {**setup, **float64.SETUP}) for side in (0, 1)]
    repeated = _TracedRun(case, 0, {**setup, "salt": 1})
    runs = SecondRuns()
    while True:
        follower = Follower(case, sites, runs)
        in_float64 = wide if runs.in_float64 and not runs.is_void else [None, None]
        _play(follower, [*plain, *in_float64, repeated if runs.repeated else None])
        needed = tracing.runs_needed(follower.asked, _seen(wide), bool(follower.partings))
        if needed == runs:
            return follower, _seen(plain), _seen([*wide, repeated])
        runs = needed


def _seen(runs: list[_TracedRun]) -> list[Observation]:
    return [run.seen for run in runs if run.seen]


def _play(follower: Follower, runs: Sequence[_TracedRun | None]) -> None:
    """Gives the follower each run's steps: kept ones, or those of a run that starts now."""
    starting = [run for run in runs if run and run.kept is None]

    def follow(streams: list[Iterator[Any]]) -> None:
        live = {run: run.keeping(steps) for run, steps in zip(starting, streams)}
        follower.follow([live.get(run, iter(run.kept or ())) if run else iter(()) for run in runs])
        for _ in itertools.zip_longest(*live.values()):  # the next follower may read further
            if follower.has_given_up and all(run.is_too_long for run in starting):
                raise _Abandoned

    def tool(case: Case, side: int) -> dict[str, Any]:
        return {"name": "trace.probes.lines", "seconds": case.timeout}

    with contextlib.suppress(_Abandoned):
        observations = run_in_step([(run.ask, run.side) for run in starting], tool, follow)
        for run, seen in zip(starting, observations):
            run.seen = seen
