"""Puts other values at a model's boundaries as it runs: the reference's, or changed ones."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..judge.models.matching import Matcher, is_float, is_mask, may_be_a_mask
from ..judge.models.recording import Arrays, Boundary, Keys, Recording, Run
from .frameworks.base import Framework
from .recorder import Tensors


class Steering:
    """A `recorder.Visitor` that does what a `Run` says.

    `names` gives the reference's name for each of this model's layers that has a partner.
    """

    def __init__(
        self, framework: Framework, run: Run, reference: Recording, names: Mapping[str, str]
    ) -> None:
        self._framework, self._run, self._reference, self._names = framework, run, reference, names
        self._matcher = Matcher()

    def __call__(self, recording: Recording, own: Boundary, tensors: Tensors) -> Tensors:
        if own.call.layer not in self._names:
            return {}
        run, crossing = self._run, recording.crossings[own]
        at = own._replace(call=own.call._replace(layer=self._names[own.call.layer]))
        ours, theirs = dict(self._reference.values(at)), dict(crossing.values)
        matches = crossing.matches = self._matcher.match(at, ours, theirs)
        change = run.changed[1] if run.changed and at == (run.changed[0], "input") else None
        new = {}
        if at == run.perturbed:
            new = {keys: _perturbed(each) for keys, each in theirs.items() if each.dtype != bool}
        elif change == "reference-layout":
            new = {match.keys: ours[keys] for keys, match in matches.items()}
        elif matches and 0 < self._reference.calls[at.call].depth <= run.fed_depth:
            new = {m.keys: m.layout.to_port(ours[keys]) for keys, m in matches.items() if m.layout}
        if change == "invert-masks":
            new |= _inverted_masks(theirs)
        made = {
            keys: self._framework.to_tensor(
                each.astype(theirs[keys].dtype, copy=False),
                self._framework.device_of(tensors[keys]),
            )
            for keys, each in new.items()
            if keys in tensors
        }
        if change == "drop-masks":
            made |= {keys: None for keys in tensors if is_mask(theirs[keys])}
        return made


def _inverted_masks(arrays: Arrays) -> dict[Keys, np.ndarray]:
    """A mask of floats is added to the scores, and has zeros where it keeps them."""
    return {
        keys: np.where(each == 0, each.min(), 0) if is_mask(each) and is_float(each) else each == 0
        for keys, each in arrays.items()
        if may_be_a_mask(each)
    }


def _perturbed(array: np.ndarray) -> np.ndarray:
    if not is_float(array):
        return np.zeros_like(array)
    size = np.abs(array[np.isfinite(array)]).max(initial=0) or 1
    return np.asarray(array + np.random.default_rng(0).random(array.shape) * size)
