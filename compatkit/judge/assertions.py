"""Rules on C++ code with googletest's assertions. What they saw is among its variables."""

from __future__ import annotations

import dataclasses
from typing import cast

from ..core.messages import THROWS, Checks, Origin
from ..core.observation import Observation
from ..core.outcome import ASPECTS
from ..views import wording
from ..views.reasons import sentence
from .trees import TreeDiff


def _checks(seen: Observation) -> Checks:
    return cast(Checks, seen.extra) if seen.extra and "failures" in seen.extra else Checks()


def _alone(seen: Observation, other: Observation) -> list[str]:
    """What only this side saw, under an #if."""
    names = _checks(seen).get("branched", []) if other.variables is not None else []
    return [name for name in names if name not in (other.variables or {})]


def _is_one_call(ours: Origin, theirs: Origin, same_code: bool) -> bool:
    """Whether two exceptions are known to come from the same call of a statement."""
    places = [[tuple(place[1:]) for place in each["helpers"]] for each in (ours, theirs)]
    if same_code and places[0] != places[1]:
        return False
    if ours["is_one_call"] and theirs["is_one_call"]:
        return True
    return ours["callee"] is not None and ours["callee"] == theirs["callee"]


def _doubt_exceptions(trees: TreeDiff, ours: Checks, theirs: Checks) -> None:
    for name, origin in ours.get("origins", {}).items():
        other = theirs.get("origins", {}).get(name)
        if other and not _is_one_call(origin, other, trees.same_code):
            trees.doubt("vague", why=f"{name.removesuffix(THROWS)} makes several calls")
    if ours.get("failures") or theirs.get("failures"):
        return
    worded = {*ours.get("after_a_throw", ())} & {*theirs.get("after_a_throw", ())}
    for each in [each for each in trees.found if each.path in worded]:
        left, right = (node.get("value") for node in trees.pairs[each.path])
        trees.found.remove(each)
        trees.doubt("wording", name=each.path, left=left, right=right)


def aligned(a: Observation, b: Observation) -> tuple[Observation, Observation]:
    """Without what one side went on to do after an assertion had stopped the other."""
    ends = (_checks(seen) for seen in (a, b))
    if not any("skipped" in c or any(f["fatal"] for f in c.get("failures", ())) for c in ends):
        return a, b
    if a.variables is None or b.variables is None:
        return a, b
    both = a.variables.keys() & b.variables.keys()
    first, second = (
        dataclasses.replace(
            seen,
            variables={name: node for name, node in (seen.variables or {}).items() if name in both},
            result={"kind": "None", "value": None},
            output=None,
            files={},
        )
        for seen in (a, b)
    )
    return first, second


def judge(trees: TreeDiff, a: Observation, b: Observation) -> list[str]:
    """Adds to what the values have shown. Returns remarks."""
    ours, theirs = _checks(a), _checks(b)
    if not trees.same_code and a.variables and b.variables and (a.has_value or b.has_value):
        for name in (each for each in a.variables if each in b.variables):
            trees.compare(a.variables[name], b.variables[name], name)
    for each in trees.found:
        if each.path.endswith(THROWS) and each.aspect == "value":
            each.aspect = "accepts" if trees.pairs[each.path][0]["value"] else "raises"
    _doubt_exceptions(trees, ours, theirs)
    wrong = [f"at {each['place']}: {each['message']}" for each in ours.get("failures", ())]
    if ours.get("is_test") and a.error and a.error["kind"] != "broken" and "lacks" not in ours:
        wrong.append(f"with {wording.error_sentence(a.error)}")
    if wrong:
        trees.doubts.clear()
        trees.doubt("wrong-expectation", how=wording.shorten(wrong[0], 300))
    for seen in (each for each in (a, b) if "skipped" in _checks(each)):
        trees.doubts[:] = [each for each in trees.doubts if each.reason != "no-assertion"]
        trees.doubt("skipped", side=seen.target, why=_checks(seen)["skipped"] or "no reason given")
    if alone := [*_alone(a, b), *_alone(b, a)]:
        trees.found[:] = [each for each in trees.found if each.path not in alone]
        trees.doubt("unchecked", side=b.target, why=f"only one side has {alone[0]}, under an #if")
    failures = [] if b.error else theirs.get("failures", [])
    places = {each["place"] for each in ours.get("failures", ())}
    for failure in [each for each in failures if each["place"] not in places][:1]:
        if wrong and any(each["fatal"] for each in ours["failures"]):
            break
        if any(each.aspect in ASPECTS for each in trees.found):
            return [sentence("assertion", dict(failure), trees.names)]
        is_about_throwing = any(
            name.startswith(f"{failure['place']}:") and name.endswith(THROWS)
            for name in trees.pairs
        )
        trees.report(
            "raises" if is_about_throwing else "value", "assertion", "assertion", **failure
        )
    return []
