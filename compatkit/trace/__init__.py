"""`trace`: the first line of a program after which the frameworks part."""

from __future__ import annotations

from typing import Any

from ..comparison import Comparison
from ..core.case import make_case
from ..core.errors import UsageError
from ..core.snippets import parse
from ..core.targets import DEFAULT, Targets, labels
from ..running.runner import run_in_step
from ..worker.probes.instrument import instrument
from .follow import Follower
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
    first, second = labels(case.targets)
    follower = Follower(case, (first, second), sites[0])
    record = run_in_step(case, lambda *_: {"name": "lines", "seconds": case.timeout}, follower)
    return Trace(Comparison.of(record), follower, sites[0])
