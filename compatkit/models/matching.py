"""Which of the port's tensors stands for which of torch's, at one boundary."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .arrays import Layout, Values, fit, is_mask
from .taps import ROOT, Boundary

Habits = dict[object, Layout]
"""For two shapes, the layout in which a pass last found such arrays to agree."""


class Match(NamedTuple):
    path: str
    """On Paddle's side."""
    layout: Layout | None
    """None if the shapes cannot be reconciled."""
    near: bool

    def seen(self, theirs: Values) -> np.ndarray:
        return self.layout.to_torch(theirs[self.path]) if self.layout else theirs[self.path]


def match(
    at: Boundary, ours: Values, theirs: Values, habits: Habits | None = None
) -> dict[str, Match]:
    """By torch's path. Inside a model, layers may take and give other extras, in other layouts."""
    is_inside, known = at.call != ROOT, {} if habits is None else habits

    def tried(path: str, other: str) -> Match:
        shapes = ours[path].shape, theirs[other].shape
        layout, near = fit(ours[path], theirs[other], is_inside, known.get(shapes))
        if layout and near and not is_mask(ours[path]):
            known[shapes] = layout
        return Match(other, layout, near)

    found = {path: tried(path, path) for path in ours if path in theirs}
    if ours.keys() != theirs.keys() and is_inside:
        found = {path: each for path, each in found.items() if each.near}
        for path in (each for each in ours if each not in found):
            free = (o for o in theirs if all(o != each.path for each in found.values()))
            found |= next(({path: m} for other in free if (m := tried(path, other)).near), {})
    taken = {each.path for each in found.values()}
    left = [p for p in ours if p not in found], [p for p in theirs if p not in taken]
    if len(ours) == len(theirs) and not (is_inside and at.end == "input"):
        found |= {path: tried(path, other) for path, other in zip(*left)}
    elif all(left) and left[0][0] == next(iter(ours)) and left[1][0] == next(iter(theirs)):
        found[left[0][0]] = tried(left[0][0], left[1][0])
    elif is_inside:
        found |= {path: tried(path, path) for path in left[0] if path in left[1]}

    def counts(path: str, each: Match) -> bool:
        is_extra = at.end == "input" and path != next(iter(ours))
        return not (is_extra and (is_mask(ours[path]) or is_mask(theirs[each.path])))

    return {path: found[path] for path in ours if path in found and counts(path, found[path])}
