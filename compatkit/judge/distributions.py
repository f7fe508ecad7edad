"""Rules on results that are samples: do both sides draw from one distribution?

It is the two-sample Kolmogorov-Smirnov test, with the bound of Dvoretzky, Kiefer and Wolfowitz,
which holds for discrete values too. It is blind to thin tails, so the values of one sample that lie
beyond all of the other's are counted as well.
"""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from ..core.case import Case
from ..core.messages import Node
from ..core.observation import Observation
from ..core.record import Record
from ..core.tensors import TOLERANCES, Tolerance, leaves, to_array, widen
from .diff import Pair, pairs_of
from .findings import remark
from .trees import TreeDiff

FALSE_ALARMS = 1e-6
"""The chance that a case differs although every distribution in it is the same."""
_TESTS_PER_SAMPLE = 6
"""The two signs of the gap, and the two tails of each side."""
_MIN_SAMPLE = 1000
"""Fewer elements can show a difference, and cannot show that there is none."""
_DEVIATIONS = 6
"""How far from zero, in standard deviations, the correlation of neighbours may be by chance."""
_DECILES = np.linspace(0, 1, 11)


def judged(case: Case, observations: list[Observation]) -> Record:
    """Gives the record of a run in which each side drew its own numbers. Only the result counts."""
    seen = list(map(_only_the_result, observations))
    pairs = pairs_of(case, seen)
    returned = [pair for pair in pairs if pair.returned]
    for pair in returned:
        _compare_as_samples(pair)
    # Samples are large, so the record keeps their deciles, unless those would hide what differs.
    if not any(d.aspect in ("shape", "dtype") for pair in pairs for d in pair.diff.found):
        whole = seen[0].result
        seen = [dataclasses.replace(s, result=s.result and _deciles(s.result)) for s in seen]
        if seen[0].result != whole:
            for pair in returned:
                pair.remarks.append(remark("deciles"))
    return Record(case, seen, [pair.outcome() for pair in pairs])


def _only_the_result(seen: Observation) -> Observation:
    return dataclasses.replace(
        seen, variables=None, private={}, tensors={}, weights={}, grads={}, draws={}, random=False
    )


def _compare_as_samples(pair: Pair) -> None:
    """Replaces the findings on the elements of the result's tensors by those on their spread."""
    diff = pair.diff
    assert pair.a.result
    paths = (path for path, node in leaves(pair.a.result, "result") if node["kind"] == "tensor")
    samples = {path: diff.compared[path] for path in paths if path in diff.compared}
    diff.withdraw(lambda difference: difference.aspect == "value" and difference.path in samples)
    diff.borderline.clear()
    if not samples:
        diff.doubt("no-sample")
    for path, (a, b) in samples.items():
        if _can_be_tested(diff, a, b, path):
            _test(diff, a, b, path, math.log(_TESTS_PER_SAMPLE * len(samples) / FALSE_ALARMS))


def _can_be_tested(diff: TreeDiff, a: Node, b: Node, path: str) -> bool:
    """Says whether a test can show two tensors to differ. Doubts those that it cannot pass."""
    if "data" not in a or "data" not in b:
        diff.doubt("too-large", name=path)
        return False
    size = min(to_array(a).size, to_array(b).size)
    if size < _MIN_SAMPLE:
        diff.doubt("small-sample", name=path, least=_MIN_SAMPLE)
    if size and a["data"] != b["data"] and (_is_patterned(a) or _is_patterned(b)):
        diff.doubt("patterned-sample", name=path)
        return False
    return size > 0


def _test(diff: TreeDiff, ours: Node, theirs: Node, path: str, log_odds: float) -> None:
    """Reports two samples that are further apart than chance allows, against these odds."""
    a, b = _sorted(ours), _sorted(theirs)
    rtol = TOLERANCES.get(ours["dtype"], Tolerance()).rtol
    gap = distance(a, b, rtol)
    if gap > math.sqrt(log_odds * (a.size + b.size) / (2 * a.size * b.size)):
        left, right = _moments(a), _moments(b)
    elif _sticks_out(a, b, rtol, log_odds) or _sticks_out(b, a, rtol, log_odds):
        left, right = _extent(a), _extent(b)
    else:
        return
    diff.report("value", "distribution", path, left=left, right=right, share=gap)


def distance(a: np.ndarray, b: np.ndarray, rtol: float) -> float:
    """Gives the largest gap between two sorted samples' shares of values up to some bound.

    Values within `rtol` count as one, as dropout's 1 / 0.7 may be rounded either way.
    """
    return max(_lead(a, b, rtol), _lead(b, a, rtol), 0.0)


def _lead(a: np.ndarray, b: np.ndarray, rtol: float) -> float:
    ours = np.searchsorted(a, a, "right") / a.size
    theirs = np.searchsorted(b, a + rtol * np.abs(np.nan_to_num(a)), "right") / b.size
    return float((ours - theirs).max())


def _sticks_out(a: np.ndarray, b: np.ndarray, rtol: float, log_odds: float) -> bool:
    """Says whether too many values of `a` lie beyond all of `b`, at either end."""
    low = b[0] - rtol * abs(np.nan_to_num(b[0]))
    high = b[-1] + rtol * abs(np.nan_to_num(b[-1]))
    beyond = max(np.searchsorted(a, low), a.size - np.searchsorted(a, high, "right"))
    # By chance, the k largest of all values are those of `a` at most (its share) ** k of the time.
    return bool(beyond * math.log1p(b.size / a.size) > log_odds)


def _is_patterned(node: Node) -> bool:
    """Says whether neighbours along some axis are more or less alike than independent draws.

    They are if elements are drawn in blocks, or if each row or column has its own distribution.
    """
    values, ordered = _reals(node), _sorted(node)
    ranks = sum(np.searchsorted(ordered, values, side) for side in ("left", "right"))
    for scores in (ranks, np.abs(ranks - values.size)):  # the second shows a scale
        centred = scores - np.mean(scores)
        for axis in range(values.ndim):
            along = np.moveaxis(centred, axis, 0)
            products = along[1:] * along[:-1]
            if abs(products.sum()) > _DEVIATIONS * math.sqrt(np.square(products).sum()):
                return True
    return False


def _reals(node: Node) -> np.ndarray:
    values = widen(to_array(node))
    # With unequal weights, the real and imaginary parts cannot pass for each other.
    return values.real + 2 * values.imag if values.dtype.kind == "c" else values.astype(float)


def _sorted(node: Node) -> np.ndarray:
    return np.sort(_reals(node), axis=None)


def _moments(sample: np.ndarray) -> dict[str, float]:
    with np.errstate(all="ignore"):
        return {"mean": float(sample.mean()), "deviation": float(sample.std())}


def _extent(sample: np.ndarray) -> dict[str, float]:
    return {"least": float(sample[0]), "greatest": float(sample[-1])}


def _deciles(node: Node) -> Node:
    """Gives a result with each sample replaced by its least value, deciles and greatest value."""
    if "items" in node:
        return {**node, "items": list(map(_deciles, node["items"]))}
    if "data" not in node or math.prod(node.get("shape", ())) <= len(_DECILES):
        return node
    # Processors sort 0.0 and -0.0 in different orders. Adding zero leaves only the first.
    values = np.quantile(_sorted(node), _DECILES, method="inverted_cdf") + 0.0
    return {"kind": "tensor", "dtype": "float64", "shape": [values.size], "data": values.tobytes()}
