"""Rules on one value of a trace, as an inquiry does on a whole result."""

from __future__ import annotations

from typing import NamedTuple

from ..core.case import Case
from ..core.messages import Node
from . import rounding
from .trees import TreeDiff, differ

_PASSING = ("rounding", "unsure", "noise")
"""No line is blamed for a gap that may be rounding. The whole program's verdict has the doubt."""


class Ruling(NamedTuple):
    differs: bool
    numeric: bool
    """Whether the sides are apart in nothing but floats."""
    is_open: bool = False
    """Whether more runs could change this ruling."""
    is_precision: bool = False
    unsteady: bool = False


def _compared(case: Case, a: Node, b: Node) -> TreeDiff:
    trees = TreeDiff(rtol=case.rtol, atol=case.atol, same_code=not case.sides, same_device=False)
    trees.compare(a, b, "")
    return trees


def rule(
    case: Case, a: Node, b: Node, wide_a: Node | None, wide_b: Node | None, again: Node | None
) -> Ruling:
    """The last three are the value in the two float64 runs and in a second run of the reference."""
    trees = _compared(case, a, b)
    found = [d for d in trees.found if d.counts(case.strict) and "excuse" not in d.data]
    numeric = all("rtol" in difference.details for difference in found)
    if not (found or trees.suspects):
        return Ruling(False, numeric)
    if again and differ(a, again, 0, 0):
        return Ruling(False, False, unsteady=True)
    if not numeric or (case.rtol, case.atol) != (None, None):
        return Ruling(True, numeric, is_open=True)
    wide = _compared(case, wide_a, wide_b).pairs if wide_a and wide_b else {}
    beyond = {difference.path for difference in found}
    kinds = {
        path: rounding.weigh(trees.pairs[path], wide.get(path), path not in beyond).kind
        for path in (*beyond, *trees.suspects)
    }
    passing = {path: _PASSING if path in beyond else (*_PASSING, "unchanged") for path in kinds}
    left = {kind for path, kind in kinds.items() if kind not in passing[path]}
    return Ruling(bool(left), True, is_open=True, is_precision=left == {"precision"})
