"""Turns a record into what one test needs: Paddle code that runs by itself, and torch's result."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core import paths
from ...core.literals import dict_source
from ...core.messages import Node
from ...core.observation import Observation
from ...core.outcome import Outcome
from ...core.record import Record
from ...core.syntax import called, parse
from ...core.targets import Target
from ...core.tensors import TOLERANCES, Tolerance, leaves, mismatch, to_array
from .. import wording
from ..export import program_of
from .code import assigned, calls_in_place, statements_of, with_the_same_numbers
from .values import NotExportable, expected_source, is_writable


@dataclass
class Test:
    """One case. It expects a result, or else an error."""

    body: list[str]
    """The lines of a function that returns what is to be checked."""
    expected: str = ""
    error: str = ""
    """What torch raises."""
    tolerance: Tolerance = TOLERANCES["float32"]
    no_static: str = ""
    """Why it has no static form, if it has none."""
    is_risky: bool = False
    """Whether it may take the process with it."""
    errors: str = ""
    """What `assertRaises` is given."""


def _candidate(record: Record) -> tuple[Target, Observation, Outcome]:
    """Picks the Paddle side: an eager one, if there is one."""
    sides = zip(record.case.targets[1:], record.observations[1:], record.outcomes)
    paddles = [each for each in sides if each[0].framework == "paddle"]
    if record.case.language != "python" or record.case.targets[0].framework != "torch":
        raise NotExportable("it is no Python code with torch as the reference")
    if not paddles:
        raise NotExportable("it was not run on Paddle")
    return min(paddles, key=lambda each: each[0].route)


def _gradients(record: Record, statements: list[ast.stmt], theirs: Observation) -> dict[str, Node]:
    """Marks the leaves in `statements`, and gives torch's gradient of each, by its source."""
    ours, found = record.observations[0], {}
    differing = {each.path for each in record.differences}
    for name, node in ours.grads.items():
        makers = [at for at, each in enumerate(statements) if assigned(each) == name]
        is_alike = node["kind"] == theirs.grads.get(name, node)["kind"]
        if len(makers) == 1 and (is_alike or paths.of_gradient(name) in differing):
            if name in ours.marked:
                statements.insert(makers[0] + 1, ast.parse(f"{name}.stop_gradient = False").body[0])
            found[f"{name}.grad"] = node
    return found


def _others(ours: Observation, theirs: Observation) -> Iterator[tuple[str, Node]]:
    """Yields the values to check beside the result: variables, and tensors that were written to."""
    for name, node in (ours.variables or {}).items():
        if is_writable(node) and name in (theirs.variables or [name]):
            yield name, node
    for name, node in ours.tensors.items():
        is_written = node["changed"] or theirs.tensors.get(name, node)["changed"]
        if is_written and name in (theirs.tensors or [name]) and parse(name):
            yield name, node


def _tolerance(
    record: Record, checked: list[Node], theirs: Observation, outcome: Outcome
) -> Tolerance:
    """torch's default, or the one by which the kit found a difference, or excused rounding."""
    if found := [e.details for e in outcome.differences if e.counts(False) and "rtol" in e.details]:
        return min(Tolerance(each["rtol"], each["atol"]) for each in found)
    dtypes = (leaf.get("dtype", "") for node in checked for _, leaf in leaves(node, ""))
    rtol, atol = max(filter(None, map(TOLERANCES.get, dtypes)), default=TOLERANCES["float32"])
    case = record.case
    usual = Tolerance(
        rtol if case.rtol is None else case.rtol, atol if case.atol is None else case.atol
    )
    if all(each.aspect != "rounding" for each in outcome.differences):
        return usual
    widest = _widest_gap(record.observations[0], theirs, usual)
    return usual._replace(atol=max(usual.atol, float(f"{4 * widest:.1g}")))


def _widest_gap(ours: Observation, theirs: Observation, usual: Tolerance) -> float:
    """Gives the widest finite gap between two sides' numbers that exceeds the usual tolerance."""
    left, right = (
        {
            path: to_array(leaf)
            for name, node in seen.named_values()
            for path, leaf in leaves(node, name)
            if "data" in leaf or leaf["kind"] == "float"
        }
        for seen in (ours, theirs)
    )
    pairs = ((a, right[path]) for path, a in left.items() if path in right)
    gaps = (mismatch(a, b, usual) for a, b in pairs if a.shape == b.shape)
    return max((each.gap for each in gaps if each and np.isfinite(each.gap)), default=0)


def _check_is_covered(outcome: Outcome, sources: list[str]) -> None:
    """Raises NotExportable if the test would pass where the kit found a difference."""
    roots = [
        paths.of_gradient(e.removesuffix(".grad")) if e.endswith(".grad") else e for e in sources
    ]
    found = [each for each in outcome.differences if each.counts(False)]
    covered = re.compile("|".join(rf"(variable )?{re.escape(each)}(\[.*)?" for each in roots))
    if found and not any(not each.path or covered.fullmatch(each.path) for each in found):
        raise NotExportable(f"it differs in {found[0].path}, which a test does not check")


def _deciles_part(ours: Observation, theirs: Observation) -> bool:
    """Whether one of Paddle's deciles lies beyond the neighbours of torch's."""
    pairs = (
        map(to_array, pair) for pair in zip(ours.returned_tensors(), theirs.returned_tensors())
    )
    return any(
        a.shape == b.shape == (11,) and bool(((b[1:-1] < a[:-2]) | (b[1:-1] > a[2:])).any())
        for a, b in pairs
    )


def test_of(record: Record) -> Test:
    """Raises NotExportable if no test can pass and fail as the case's verdict says."""
    target, theirs, outcome = _candidate(record)
    case, ours = record.case, record.observations[0]
    lacks_the_call = ours.error and theirs.error and theirs.error["kind"] in ("absent", "keyword")
    if outcome.verdict == "inconclusive" and not (lacks_the_call or target.is_a_graph):
        raise NotExportable(f"it is inconclusive: {outcome.doubts[0]}")
    if ours.status not in ("returned", "raised") or (ours.random and not case.distribution):
        raise NotExportable("torch gave no result that it would give again")
    statements = statements_of(
        program_of(case, target if target.takes_a_port else Target("paddle"))
    )
    if not (case.distribution or ours.error):
        statements = with_the_same_numbers(statements, ours)
    test = Test([], is_risky=bool({"crash", "hang", "accepts"} & {*record.aspects}))
    has_changed = any(each["changed"] for each in ours.tensors.values())
    if has_changed or calls_in_place(statements):
        test.no_static = "a static graph has no in-place writes"
    if ours.error:
        test.error = wording.error_sentence(ours.error)
        # A name or a keyword that Paddle lacks must not pass for a rejection.
        test.errors = "ERRORS" if lacks_the_call else "ANY_ERROR"
        if lacks_the_call and ours.error["type"] == "TypeError":
            test.errors = "TypeError"
        test.body = "\n".join(map(ast.unparse, statements)).split("\n")
        return test
    checked: dict[str, Any] = dict(_others(ours, theirs))
    gradients = _gradients(record, statements, theirs)
    if ours.has_value and statements and isinstance(last := statements[-1], ast.Expr):
        name = "result_" if "result" in checked else "result"
        statements[-1] = ast.parse(f"{name} = {ast.unparse(last.value)}").body[0]
        checked = {name: ours.result, **checked}
        if gradients and not ours.own_backward:
            statements.append(ast.parse(f"backward({name})").body[0])
    elif not ours.own_backward:
        gradients = {}
    if gradients or "backward" in called(*statements):
        test.no_static = test.no_static or "gradients are taken in dygraph mode"
    if not (checked := checked | gradients):
        raise NotExportable("it leaves no value to check")
    if case.distribution and record.aspects == ["value"] and not _deciles_part(ours, theirs):
        raise NotExportable("its distributions differ by less than their deciles show")
    _check_is_covered(outcome, [paths.RESULT, *checked])
    values = {source: expected_source(node, case.distribution) for source, node in checked.items()}
    test.body = "\n".join(map(ast.unparse, statements)).split("\n")
    if list(values) == ["result"] and test.body[-1].startswith("result = "):
        test.body[-1], test.expected = (
            test.body[-1].replace("result =", "return", 1),
            values["result"],
        )
    else:
        test.body.append(f"return {dict_source((repr(each), each) for each in values)}")
        test.expected = dict_source((repr(source), each) for source, each in values.items())
    test.tolerance = _tolerance(record, list(checked.values()), theirs, outcome)
    return test
