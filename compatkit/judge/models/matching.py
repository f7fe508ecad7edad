"""Finds which of the port's arrays stands for which of the reference's, and in what layout."""

from __future__ import annotations

import itertools

import numpy as np

from ...core.tensors import widen
from ...core.wire import is_inexact
from .recording import MODEL, Arrays, Boundary, Keys, Layout, Match

_NEAR = 1e-2
"""Arrays that are this close, in proportion, are taken for each other. That judges nothing."""
_SAMPLE, _MAX_AXES = 512, 5
_HIDDEN = -1e4
"""A mask that is added to attention scores hides them with this number, or a lower one."""


def spelled(keys: Keys) -> str:
    """Writes the keys as subscripts, such as "['logits'][0]"."""
    return "".join(f"[{key!r}]" for key in keys)


def is_float(array: np.ndarray) -> bool:
    return is_inexact(array.dtype.name)


def is_mask(array: np.ndarray) -> bool:
    """Says whether an array is boolean, or is zero at most and hides some scores."""
    if array.dtype == bool:
        return True
    return bool(array.size and is_float(array) and not array.max() and array.min() <= _HIDDEN)


def may_be_a_mask(array: np.ndarray) -> bool:
    """Takes in zeros and ones of any dtype too, as tokenisers give them."""
    return is_mask(array) or bool(array.any() and not array.all() and np.isin(array, (0, 1)).all())


def as_real(array: np.ndarray) -> np.ndarray:
    """Gives float64 numbers, and complex ones by their size."""
    wide = widen(array)
    return np.abs(wide) if wide.dtype.kind == "c" else wide.astype(np.float64, copy=False)


class Matcher:
    """Matches the values at one boundary after another, and remembers the layouts that it finds."""

    def __init__(self) -> None:
        self._usual_axes: dict[object, tuple[int, ...]] = {}
        """For two shapes, the order of axes in which such arrays last agreed."""

    def match(self, at: Boundary, reference: Arrays, port: Arrays) -> dict[Keys, Match]:
        """Gives the port's array for each of the reference's that has one."""
        if at.call == MODEL:  # by keys or else in order, and in no other layout
            partners = {keys: keys for keys in reference if keys in port}
            partners |= _in_order(reference, port, partners, len(reference) == len(port))
            return {k: Match(partners[k], None, True) for k in reference if k in partners}
        reference, port = dict(reference), dict(port)  # each is read once
        if at.end == "output":
            return self._inside(reference, port, all_in_order=len(reference) == len(port))
        # torch's masks say what to hide and Paddle's what to keep, so only their effect counts.
        first = next(iter(reference), None)
        return {
            keys: match
            for keys, match in self._inside(reference, port, all_in_order=False).items()
            if keys == first or not (is_mask(reference[keys]) or is_mask(port[match.keys]))
        }

    def _inside(self, reference: Arrays, port: Arrays, all_in_order: bool) -> dict[Keys, Match]:
        """Matches arrays by their keys, or else by their values first and then by their order.

        Inside a model, layers may take and give other extras, under other keys.
        """

        def tried(keys: Keys, other: Keys) -> Match:
            ours, theirs = reference[keys], port[other]
            return Match(other, *self._fit(ours, theirs), (ours.dtype.name, theirs.dtype.name))

        by_keys = {keys: tried(keys, keys) for keys in reference if keys in port}
        if reference.keys() == port.keys():
            return by_keys
        found = {keys: match for keys, match in by_keys.items() if match.is_near}
        for keys in [each for each in reference if each not in found]:
            taken = {match.keys for match in found.values()}
            options = (tried(keys, other) for other in port if other not in taken)
            if near := next((match for match in options if match.is_near), None):
                found[keys] = near
        partners = {keys: match.keys for keys, match in found.items()}
        rest = _in_order(reference, port, partners, all_in_order) or {
            keys: keys for keys in by_keys if keys not in partners and keys not in partners.values()
        }
        found |= {keys: tried(keys, other) for keys, other in rest.items()}
        return {keys: found[keys] for keys in reference if keys in found}

    def _fit(self, reference: np.ndarray, port: np.ndarray) -> tuple[Layout | None, bool]:
        """Gives the layout that suits best, and whether the values are then near."""
        if reference.size != port.size:
            return None, False
        shapes = port.shape, reference.shape
        distances = _distances(reference, port)
        best = min(distances, key=distances.__getitem__)
        if distances[best] <= _NEAR:
            if not is_mask(reference):
                self._usual_axes[shapes] = best
            return Layout(best, *shapes), True
        fitting = [axes for axes in distances if port.transpose(axes).shape == reference.shape]
        usual = self._usual_axes.get(shapes, ())
        if not fitting:  # they may still be reshaped as others of these shapes were
            return Layout(usual, *shapes) if usual else None, False
        # Where the values are wrong anyway, the least bad order means nothing unless it stands out.
        likely = usual if usual in distances else fitting[0]
        best = min(fitting, key=distances.__getitem__)
        return Layout(best if distances[best] < distances[likely] / 3 else likely, *shapes), False


def match_flattened(reference: Arrays, port: Arrays) -> dict[Keys, Match]:
    """Matches the outputs of a model with those of an export, which are one flat list.

    Paddle lists a dict's values by their sorted keys, and a tuple's as they come.
    """

    def by_keys(arrays: Arrays) -> list[Keys]:
        return sorted(arrays, key=lambda keys: [(isinstance(key, str), key) for key in keys])

    def distance(pairs: dict[Keys, Keys]) -> float:
        sides = ((reference[ours], port[theirs]) for ours, theirs in pairs.items())
        return sum(min(_distances(a, b).values()) if a.shape == b.shape else 1e9 for a, b in sides)

    orders = dict(zip(reference, port)), dict(zip(by_keys(reference), by_keys(port)))
    return {ours: Match(theirs, None, True) for ours, theirs in min(orders, key=distance).items()}


def _in_order(
    reference: Arrays, port: Arrays, partners: dict[Keys, Keys], all_of_them: bool
) -> dict[Keys, Keys]:
    """Pairs the arrays that have no partner yet: all of them, or else only each side's first."""
    if not all_of_them:
        reference, port = (dict(itertools.islice(each.items(), 1)) for each in (reference, port))
    free = [keys for keys in port if keys not in partners.values()]
    return dict(zip((keys for keys in reference if keys not in partners), free))


def _distances(reference: np.ndarray, port: np.ndarray) -> dict[tuple[int, ...], float]:
    """Says how far a sample of the values is apart, for each order of axes that is worth trying."""
    plain = tuple(range(port.ndim))
    if not reference.size:
        return {plain: 0.0}
    places = np.random.default_rng(0).integers(0, reference.size, _SAMPLE)
    places[0] = reference.argmax()  # or a sample of sparse values would be all zeros

    def sample(array: np.ndarray) -> np.ndarray:
        values = np.nan_to_num(as_real(array.flat[places]), posinf=0, neginf=0)
        return np.asarray(values.clip(-1e300, 1e300))  # so that their sum is finite

    wanted = sample(reference)

    def distance(axes: tuple[int, ...]) -> float:
        apart = np.abs(sample(port.transpose(axes)) - wanted).sum()
        return float(apart / (np.abs(wanted).sum() or 1))

    as_it_is = distance(plain)
    if as_it_is <= _NEAR / 100 or port.ndim > _MAX_AXES:
        return {plain: as_it_is}
    return {axes: distance(axes) for axes in itertools.permutations(plain)}
