"""Pairs a torch model with its Paddle port, and makes the runs that the judge asks for."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ..core.errors import UsageError
from ..judge.models.matching import Matcher, is_float, is_mask
from ..judge.models.recording import (
    END_TO_END,
    EVERY_LAYER,
    MODEL_OUTPUT,
    Boundary,
    Correspondence,
    Recording,
    Run,
)
from ..views import wording
from . import backward, settings
from .conditions import conditions_of, has_stepped, hooked_parameter
from .copies import Inputs, Original
from .pairing import Given, parent
from .recorder import Recorder, Tensors
from .tensors import PADDLE, TORCH, build, is_parameter
from .weight_plan import Plan, read_weights


class LiveModels:
    """Two models in this process. It is what the judge knows as `recording.Models`."""

    def __init__(
        self,
        models: tuple[Any, Any],
        inputs: Inputs,
        given: Given | None,
        train: bool | None,
        copies_weights: bool,
    ) -> None:
        self.plan = Plan(*models, given)
        self._originals = [
            Original(adapter, model, inputs, train, conditions_of(adapter, model, inputs))
            for adapter, model in zip((TORCH, PADDLE), models)
        ]
        self.conditions = self._originals[0].conditions, self._originals[1].conditions
        if self.plan.pairing.by_order:  # the order in which layers run says more than their listing
            order = list(map(_running_order, self._originals, self.plan.modules))
            self.plan = Plan(*models, given, order)
        if copies_weights:
            links = reversed(self.plan.links)  # the first of tied weights is to stand
            self._originals[1].loaded = {id(e.theirs.tensor): e.converted() for e in links}
        self._copies_weights = copies_weights
        self._trained = [link for link in self.plan.links if link.is_trained]
        self._layers = _separate_layers(self.plan)
        self.reference, self.port = functools.cache(self._reference), functools.cache(self._port)
        self.train = functools.cache(self._train)
        self.uneven = self._leave_out_uneven_layers()
        """The layers that the models call unequally often, with both counts."""
        called = self.reference(END_TO_END).counts()
        self.correspondence = Correspondence(
            {name: other for name, other in self._layers.items() if called[name]},
            [link.described() for link in self.plan.links],
            [link.described() for link in self.plan.misfits],
            self.plan.unpaired(),
            self.plan.pairing.interchangeable,
            copies_weights,
        )

    def prepare_backward(self, training: backward.Training | None) -> None:
        """Notes what bears on a backward pass, and which training steps are to be taken."""
        self._training = training
        for original in self._originals:
            original.conditions.hooked_parameter = hooked_parameter(
                original.adapter, original.model
            )
        for side, optimiser in zip(self.conditions, training.optimisers if training else ()):
            side.optimiser = settings.of_optimiser(optimiser)
            side.optimiser_has_stepped = has_stepped(optimiser)

    def _leave_out_uneven_layers(self) -> dict[str, tuple[int, int]]:
        """Makes each layer whose calls cannot be paired a part of its caller."""
        reference = self.reference(END_TO_END)
        if reference.error:
            cause = wording.error_sentence(reference.error)
            raise UsageError(f"the torch model itself fails on these inputs: {cause}")
        port = self.port(END_TO_END)
        ours, theirs = reference.counts(), port.counts()
        uneven = {
            name: (ours[name], theirs[name])
            for name in self._layers
            if ours[name] < theirs[name] or (ours[name] > theirs[name] and not port.error)
        }
        if uneven:
            self._layers = {k: v for k, v in self._layers.items() if k not in uneven}
            self.reference.cache_clear()
            self.port.cache_clear()
        return uneven

    def _names(self, side: int) -> dict[str, str]:
        """Gives the reference's name for each of this side's layers that is checked by itself."""
        return {pair[side]: pair[0] for pair in self._layers.items()}

    def _reference(self, run: Run) -> Recording:
        visit = functools.partial(_changed_masks, run) if run.changed else None
        recorder = Recorder(self._originals[0], self._names(0), run, visit)
        is_constant = self._copies_weights and not recorder.model.training
        links = [e for e in self.plan.links if not (is_constant and is_parameter(e.ours.tensor))]
        recorder.recording.weights = read_weights(recorder.model, links)
        return recorder.recording

    def _port(self, run: Run) -> Recording:
        reference = self.reference(run.of_reference)
        visit = functools.partial(_steer, run, reference, Matcher())
        recorder = Recorder(self._originals[1], self._names(1), run, visit)
        if run == Run(run.precision, fed_depth=EVERY_LAYER):
            links = [link for link in self.plan.links if link.name in reference.weights]
            recorder.recording.weights = read_weights(recorder.model, links)
        return recorder.recording

    def backward(self, run: Run, at_every_layer: bool) -> tuple[Recording, Recording]:
        """Runs both forward and backward, from the same random gradient of each output."""
        run_forward = Run(compiled=run.compiled)
        outputs, random = self.reference(run_forward).values(MODEL_OUTPUT), np.random.default_rng(0)
        starts: list[dict[Any, np.ndarray]] = [{}, {}]
        for keys, match in self.port(run_forward).crossings[MODEL_OUTPUT].matches.items():
            noise = np.asarray(random.standard_normal(outputs[keys].shape, np.float32))
            starts[0][keys] = starts[1][match.keys] = noise
        names = [self._names(side) if at_every_layer else {} for side in (0, 1)]
        ours, theirs = (
            backward.gradients(original, layers, run, start, self._trained)
            for original, layers, start in zip(self._originals, names, starts)
        )
        return ours, theirs

    def _train(self, run: Run) -> tuple[Recording, Recording]:
        assert self._training
        return backward.train(self._originals, self._training, run, self._trained)


def _separate_layers(plan: Plan) -> dict[str, str]:
    """Gives the pairs of layers that can be checked one by one, the models' own among them."""
    ours, theirs = plan.modules
    found = {"": ""}
    for name, other in plan.pairing.pairs.items():
        # torch's attention reads its projection's weights, and never calls it.
        is_called = not isinstance(ours.get(parent(name)), torch.nn.MultiheadAttention)
        if name and other and name in ours and other in theirs and is_called:
            found[name] = other
    return found


def _running_order(original: Original, modules: Mapping[str, Any]) -> list[str]:
    """Lists the layers as they first run. One that never does, such as a list, keeps its place."""
    recording = Recorder(original, {name: name for name in modules}, END_TO_END).recording
    ran = {name: at for at, name in enumerate(recording.counts())}
    places, last = {}, 0
    for name in modules:
        places[name] = last = ran.get(name, last)
    return sorted(modules, key=places.__getitem__)


def _steer(
    run: Run,
    reference: Recording,
    matcher: Matcher,
    port: Recording,
    at: Boundary,
    tensors: Tensors,
) -> Tensors:
    """Matches the port's values at a boundary, and gives those that this run puts there."""
    ours, theirs = reference.values(at), port.values(at)
    matches = port.crossings[at].matches = matcher.match(at, ours, theirs)
    new = {}
    if at == run.perturbed:
        new = {keys: _perturbed(each) for keys, each in theirs.items() if each.dtype != bool}
    elif at.end == "input" and run.changed == (at.call, "reference-layout"):
        new = {match.keys: ours[keys] for keys, match in matches.items()}
    elif 0 < port.calls[at.call].depth <= run.fed_depth:
        new = {m.keys: m.layout.to_port(ours[keys]) for keys, m in matches.items() if m.layout}
    made = {k: build(PADDLE, each.astype(theirs[k].dtype, copy=False)) for k, each in new.items()}
    return made | _changed_masks(run, port, at, tensors)


def _changed_masks(run: Run, recording: Recording, at: Boundary, tensors: Tensors) -> Tensors:
    """Gives the masks of the call for which this run drops or inverts them."""
    if not run.changed or at != (run.changed[0], "input") or run.changed[1] == "reference-layout":
        return {}
    masks = {keys: each for keys, each in tensors.items() if is_mask(recording.values(at)[keys])}
    if run.changed[1] == "drop-masks":
        return dict.fromkeys(masks)
    # A mask of floats is added to the scores, and has zeros where it keeps them.
    return {
        keys: (mask == 0).astype(mask.dtype) * -1e9 if mask.is_floating_point() else ~mask
        for keys, mask in masks.items()
    }


def _perturbed(array: np.ndarray) -> np.ndarray:
    if not is_float(array):
        return np.zeros_like(array)
    size = np.abs(array[np.isfinite(array)]).max(initial=0) or 1
    return np.asarray(array + np.random.default_rng(0).random(array.shape) * size)
