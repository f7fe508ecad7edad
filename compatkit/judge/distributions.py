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
from ..core.tensors import TOLERANCES, leaves, to_array, widen
from ..views.reasons import sentence
from .diff import Pair

FALSE_ALARMS = 1e-6
"""The chance that a case differs although every distribution in it is the same."""
_FEW = 1000
"""Fewer elements can show a difference, and cannot show that there is none."""
_DEVIATIONS = 6
"""How far from zero, in standard deviations, the correlation of neighbours may be by chance."""
_LEVELS = np.linspace(0, 1, 11)


def _reals(node: Node) -> np.ndarray:
    values = widen(to_array(node))
    # With unequal weights, the real and imaginary parts cannot pass for each other.
    return values.real + 2 * values.imag if values.dtype.kind == "c" else values.astype(float)


def _values(node: Node) -> np.ndarray:
    return np.sort(_reals(node), axis=None)


def _is_patterned(node: Node) -> bool:
    """Whether neighbours along some axis are more or less alike than independent draws would be.

    They are if elements are drawn in blocks, or if each row or column has its own distribution.
    """
    values, ordered = _reals(node), _values(node)
    ranks = sum(np.searchsorted(ordered, values, side) for side in ("left", "right"))
    for scores in (ranks, np.abs(ranks - values.size)):  # the second shows a scale
        centred = scores - np.mean(scores)
        for axis in range(values.ndim):
            along = np.moveaxis(centred, axis, 0)
            products = along[1:] * along[:-1]
            if abs(products.sum()) > _DEVIATIONS * math.sqrt(np.square(products).sum()):
                return True
    return False


def distance(a: np.ndarray, b: np.ndarray, rtol: float) -> float:
    """The largest gap between two sorted samples' shares of values up to some bound.

    Values within `rtol` count as one, as dropout's 1 / 0.7 may be rounded either way.
    """

    def lead(first: np.ndarray, second: np.ndarray) -> float:
        reach = first + rtol * np.abs(np.nan_to_num(first))
        ours, theirs = (
            np.searchsorted(s, at, "right") for s, at in ((first, first), (second, reach))
        )
        return float((ours / first.size - theirs / second.size).max())

    return max(lead(a, b), lead(b, a), 0.0)


def _sticks_out(a: np.ndarray, b: np.ndarray, rtol: float, odds: float) -> bool:
    """By chance, the k largest of all values are `a`'s at most `share ** k` of the time."""
    low, high = (b[at] + sign * rtol * abs(np.nan_to_num(b[at])) for at, sign in ((0, -1), (-1, 1)))
    beyond = max(np.searchsorted(a, low), a.size - np.searchsorted(a, high, "right"))
    return bool(beyond * math.log1p(b.size / a.size) > odds)


def _summary(node: Node) -> Node:
    if "items" in node:
        return {**node, "items": list(map(_summary, node["items"]))}
    if "data" not in node or math.prod(node.get("shape", ())) <= len(_LEVELS):
        return node
    # Processors sort 0.0 and -0.0 in different orders. Adding zero leaves only the first.
    deciles = np.quantile(_values(node), _LEVELS, method="inverted_cdf") + 0.0
    return {
        "kind": "tensor",
        "dtype": "float64",
        "shape": [deciles.size],
        "data": deciles.tobytes(),
    }


def _test(pair: Pair) -> None:
    trees = pair.trees
    found = leaves(pair.a.result, "result") if pair.a.result else ()
    paths = [path for path, node in found if node["kind"] == "tensor"]
    samples = {path: trees.pairs[path] for path in paths if path in trees.pairs}
    trees.found[:] = [d for d in trees.found if d.aspect != "value" or d.path not in samples]
    trees.suspects.clear()
    if not samples:
        trees.doubt("no-sample")
    for path, nodes in samples.items():
        if not all("data" in each for each in nodes):
            trees.doubt("too-large", name=path)
            continue
        a, b = map(_values, nodes)
        if min(a.size, b.size) < _FEW:
            trees.doubt("small-sample", name=path, least=_FEW)
        if not (a.size and b.size):
            continue
        if nodes[0]["data"] != nodes[1]["data"] and any(map(_is_patterned, nodes)):
            trees.doubt("patterned-sample", name=path)
            continue
        allowed = TOLERANCES.get(nodes[0]["dtype"])
        gap = distance(a, b, rtol := allowed.rtol if allowed else 0)
        odds = math.log(6 * len(samples) / FALSE_ALARMS)  # two signs of the gap, and four tails
        is_apart = gap > math.sqrt(odds * (a.size + b.size) / (2 * a.size * b.size))
        if is_apart or _sticks_out(a, b, rtol, odds) or _sticks_out(b, a, rtol, odds):
            words = "mean {:.2g} and deviation {:.2g}" if is_apart else "from {2:.4g} to {3:.4g}"
            with np.errstate(all="ignore"):
                left, right = (words.format(s.mean(), s.std(), s[0], s[-1]) for s in (a, b))
            trees.report("value", "distribution", path, left=left, right=right, share=gap)


def judged(case: Case, observations: list[Observation]) -> Record:
    """Only the result counts. The record keeps each sample's deciles, and not its elements."""
    seen = [
        dataclasses.replace(
            each,
            variables=None,
            private={},
            tensors={},
            weights={},
            grads={},
            draws={},
            random=False,
        )
        for each in observations
    ]
    pairs = [Pair(case, at, seen) for at in range(1, len(seen))]
    for pair in pairs:
        if pair.returned:
            _test(pair)
    if not any(d.aspect in ("shape", "dtype") for pair in pairs for d in pair.trees.found):
        whole = seen[0].result
        seen = [dataclasses.replace(s, result=s.result and _summary(s.result)) for s in seen]
        for pair in (each for each in pairs if each.returned and seen[0].result != whole):
            pair.remarks.append(sentence("deciles", {}))
    return Record(case, seen, [pair.outcome() for pair in pairs])
