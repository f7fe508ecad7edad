"""`trace`: the first line of a program after which the frameworks part."""

from __future__ import annotations

from typing import Any

from ..comparison import Comparison
from ..core.case import Case
from ..core.errors import UsageError
from ..core.messages import Setup
from ..core.observation import Observation
from ..core.targets import DEFAULT, Targets, labels
from ..judge.fairness import Ask
from ..preparing.make import make_case
from ..preparing.snippets import parse
from ..running.runner import run_in_step, settle
from .follow import Follower
from .probes.instrument import Site, instrument
from .report import Trace


def trace(code: str | bytes, targets: Targets = DEFAULT, **options: Any) -> Trace:
    """Runs `code` once on each of two targets, comparing their values after every statement.

    The options are those of `compare`. A hand-written side must match statement for statement.
    """
    case = make_case(code, targets, **options)
    if len(case.targets) != 2 or any(t.route in ("static", "convert") for t in case.targets):
        raise UsageError(
            "trace needs exactly two targets that run the code line by line; "
            "paddle:static and paddle:convert do not"
        )
    trees = [parse(case.code_for(target)) for target in case.targets]
    sites = [instrument(tree) if tree else [] for tree in trees]
    if all(trees) and [site.kind for site in sites[0]] != [site.kind for site in sites[1]]:
        raise UsageError("to be traced, a hand-written side must match statement for statement")
    follower, observations = _follow(case, {"clock": True}, sites[0])
    if any(seen.clock for seen in observations):  # the judge starts from the real one
        observations = run_in_step([(Ask(case, {}), at) for at in (0, 1)], None, lambda _: None)
    record, setup = settle(case, observations)
    setup.pop("dropped", None)  # a trace sees those values anyway
    is_open = follower.wants_witnesses or follower.first
    if record.case is not case or setup.keys() - {"clock"} or is_open:
        follower, seen = _follow(record.case, {**setup, "clock": True}, sites[0], witnesses=True)
        # One witness may well repeat the toss of a coin. The judge has asked more often.
        if seen[-1].entropy and follower.first and record.verdict != "differs":
            place = case.place(next(iter(follower.first.values())).line)
            follower.first.clear()
            follower.stopped = f"the sides part at {place}, but chance may be why"
    return Trace(Comparison.of(record), follower, sites[0])


def _follow(
    case: Case, setup: Setup, sites: list[Site], witnesses: bool = False
) -> tuple[Follower, list[Observation]]:
    """The witnesses tell rounding and chance from a difference, line by line."""
    runs = [(Ask(case, setup), at) for at in (0, 1)]
    if witnesses:
        runs += [(Ask(case, {**setup, "precision": "float64"}), at) for at in (0, 1)]
        runs.append((Ask(case, {**setup, "salt": 1}), 0))
    first, second = labels(case.targets)
    follower = Follower(case, (first, second), sites)
    tool = {"name": "trace.probes.lines", "seconds": case.timeout}
    return follower, run_in_step(runs, lambda case, at: tool, follower)
