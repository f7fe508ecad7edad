"""Rules on C++ code with googletest's assertions. What they saw is among its variables."""

from __future__ import annotations

import dataclasses
from typing import cast

from ..core.messages import NONE, THROWS, AssertionResults, Origin
from ..core.observation import Observation
from ..core.outcome import ASPECTS, Remark
from . import findings
from .trees import TreeDiff


def _checks(seen: Observation) -> AssertionResults:
    return (
        cast(AssertionResults, seen.extra)
        if seen.extra and "failures" in seen.extra
        else AssertionResults()
    )


def _ended_early(checks: AssertionResults) -> bool:
    return "skipped" in checks or any(each["fatal"] for each in checks.get("failures", ()))


def aligned(a: Observation, b: Observation) -> tuple[Observation, Observation]:
    """Leaves out what one side went on to do after an assertion had stopped the other."""
    if a.variables is None or b.variables is None:
        return a, b
    if not (_ended_early(_checks(a)) or _ended_early(_checks(b))):
        return a, b
    both = a.variables.keys() & b.variables.keys()

    def cut(seen: Observation) -> Observation:
        kept = {name: node for name, node in (seen.variables or {}).items() if name in both}
        return dataclasses.replace(seen, variables=kept, result=NONE, output=None, files={})

    return cut(a), cut(b)


def judge(diff: TreeDiff, a: Observation, b: Observation) -> list[Remark]:
    """Adds what the assertions show to what the values have shown. Returns remarks."""
    ours, theirs = _checks(a), _checks(b)
    if not diff.same_code and a.variables and b.variables and (a.has_value or b.has_value):
        for name in (each for each in a.variables if each in b.variables):
            diff.compare(a.variables[name], b.variables[name], name)
    for each in diff.found:
        if each.path.endswith(THROWS) and each.aspect == "value":
            each.aspect = "accepts" if diff.compared[each.path][0]["value"] else "raises"
    _doubt_exceptions_apart(diff, ours, theirs)
    if not (ours.get("failures") or theirs.get("failures")):
        _doubt_messages(diff, ours, theirs)
    _doubt_wrong_expectation(diff, a)
    _doubt_skips(diff, a, b)
    _doubt_one_sided(diff, a, b)
    return [] if b.error else _report_failure(diff, ours, theirs)


def _is_one_call(ours: Origin, theirs: Origin, same_code: bool) -> bool:
    """Whether two exceptions are known to come from the same call of a statement."""
    places = [[tuple(place[1:]) for place in each["helpers"]] for each in (ours, theirs)]
    if same_code and places[0] != places[1]:
        return False
    if ours["is_one_call"] and theirs["is_one_call"]:
        return True
    return ours["callee"] is not None and ours["callee"] == theirs["callee"]


def _doubt_exceptions_apart(
    diff: TreeDiff, ours: AssertionResults, theirs: AssertionResults
) -> None:
    """Doubts an expected exception that each side may have thrown from another call."""
    for name, origin in ours.get("origins", {}).items():
        other = theirs.get("origins", {}).get(name)
        if other and not _is_one_call(origin, other, diff.same_code):
            diff.doubt("several-calls", statement=name.removesuffix(THROWS))


def _doubt_messages(diff: TreeDiff, ours: AssertionResults, theirs: AssertionResults) -> None:
    """Turns into a doubt each difference that may come from the wording of an exception."""
    names = {*ours.get("after_a_throw", ())} & {*theirs.get("after_a_throw", ())}
    for each in diff.found:
        if each.path in names:
            left, right = (node.get("value") for node in diff.compared[each.path])
            diff.doubt("wording", name=each.path, left=left, right=right)
    diff.withdraw(lambda each: each.path in names)


def _doubt_wrong_expectation(diff: TreeDiff, reference: Observation) -> None:
    """Says, in place of any other doubt, that the test fails on the reference."""
    checks, error = _checks(reference), reference.error
    if failures := checks.get("failures"):
        diff.doubts.clear()
        place, message = failures[0]["place"], failures[0]["message"]
        diff.doubt("fails-in-reference", place=place, message=message)
    elif checks.get("is_test") and error and error["kind"] != "broken" and "lacks" not in checks:
        diff.doubts.clear()
        diff.doubt("throws-in-reference", error=findings.error_data(error))


def _doubt_skips(diff: TreeDiff, *sides: Observation) -> None:
    for seen in sides:
        if (why := _checks(seen).get("skipped")) is not None:
            diff.doubts[:] = [each for each in diff.doubts if each.reason != "no-assertion"]
            diff.doubt("skipped", side=seen.target, why=why or "no reason given")


def _doubt_one_sided(diff: TreeDiff, a: Observation, b: Observation) -> None:
    """Doubts the values that an #if gives to only one side."""
    names = [
        name
        for seen, other in ((a, b), (b, a))
        for name in _checks(seen).get("branched", ())
        if other.variables is not None and name not in other.variables
    ]
    if names:
        diff.withdraw(lambda each: each.path in names)
        diff.doubt("one-sided", name=names[0])


def _report_failure(
    diff: TreeDiff, ours: AssertionResults, theirs: AssertionResults
) -> list[Remark]:
    """Reports the first assertion that only the candidate fails, unless a value explains it."""
    places = {each["place"] for each in ours.get("failures", ())}
    own = [each for each in theirs.get("failures", ()) if each["place"] not in places]
    if not own or any(each["fatal"] for each in ours.get("failures", ())):
        return []
    failure = own[0]
    if any(each.aspect in ASPECTS for each in diff.found):
        return [findings.remark("assertion", **failure)]
    is_about_throwing = any(
        name.startswith(f"{failure['place']}:") and name.endswith(THROWS) for name in diff.compared
    )
    diff.report("raises" if is_about_throwing else "value", "assertion", "assertion", **failure)
    return []
