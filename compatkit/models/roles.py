"""Pairs the weights of two layers by what their names mean. Their order says nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

_SYNONYMS = {
    "weight": ("gamma", "scale", "gain", "g"),
    "bias": ("beta", "shift", "offset", "biases", "b"),
    "running_mean": ("mean", "moving_mean"),
    "running_var": ("var", "variance", "moving_var", "moving_variance", "running_variance"),
}
_MEANINGS = {word: role for role, words in _SYNONYMS.items() for word in words}

Shapes = Mapping[str, Sequence[int]]
"""A layer's weights, by name."""


class Roles(NamedTuple):
    """How the weights of two layers belong together."""

    pairs: dict[str, str]
    """From the first layer's name to the second's."""
    by_shape: set[str]
    """Those of the first that only their shape has paired."""
    ambiguous: tuple[list[str], list[str]]
    """Each side's weights that could be paired in several ways, and so are not."""


def meaning(name: str) -> str:
    """Gives torch's word for a role. An RNN's first layer has the weights of a lone cell."""
    word = name.lower().lstrip("_").removesuffix("_l0")
    return _MEANINGS.get(word, word)


def fits(ours: Sequence[int], theirs: Sequence[int]) -> bool:
    """Says whether two shapes agree. Paddle keeps some weights flat, or with axes of length 1."""
    left, right = ([length for length in shape if length != 1] for shape in (ours, theirs))
    return left == right or (1 in (len(ours), len(theirs)) and np.prod(left) == np.prod(right))


def is_known(name: str) -> bool:
    """Says whether a name is one that standard layers have, such as `weight` or `gamma`."""
    return meaning(name).startswith(tuple(_SYNONYMS))


def _sole(options: list[tuple[str, str]]) -> dict[str, str]:
    """Gives the pairs whose members are in no other."""
    ours, theirs = [a for a, _ in options], [b for _, b in options]
    return {a: b for a, b in options if ours.count(a) == theirs.count(b) == 1}


def pair(ours: Shapes, theirs: Shapes) -> Roles:
    """Pairs weights by name, then by meaning, and then by shape where that leaves no choice."""
    pairs = {name: name for name in ours if name in theirs}

    def free() -> list[tuple[str, str]]:
        return [(a, b) for a in ours for b in theirs if a not in pairs and b not in pairs.values()]

    pairs |= _sole([(a, b) for a, b in free() if meaning(a) == meaning(b)])
    options = [
        (a, b)
        for a, b in free()
        if fits(ours[a], theirs[b])
        and (meaning(a) == meaning(b) or not (is_known(a) and is_known(b)))
    ]
    by_shape = _sole(options)
    rest = [(a, b) for a, b in options if a not in by_shape]
    ambiguous = sorted({a for a, _ in rest}), sorted({b for _, b in rest})
    return Roles(pairs | by_shape, set(by_shape), ambiguous)
