"""The runs that go backward too: one for the gradients, and the steps of training."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle
import torch

from ..core.errors import UsageError
from ..judge.models.matching import is_mask
from ..judge.models.recording import MODEL, MODEL_INPUT, Arrays, Boundary, Keys, Recording, Run
from ..views import wording
from ..views.progress import progress
from ..worker import failures
from ..worker.adapters.base import Adapter
from .copies import Original
from .environment import running
from .recorder import Recorder, Tensors
from .tensors import TORCH, build, read, tensors_in
from .weight_plan import Link, read_weights, weights_of


def gradients(
    original: Original, names: Mapping[str, str], run: Run, starts: Arrays, links: Sequence[Link]
) -> Recording:
    """Records the gradients of these weights, of the inputs, and at the layers in `names`.

    `starts` has the gradient of each output.
    """
    adapter = original.adapter
    zeros: dict[tuple[Boundary, Keys], Any] = {}

    def add_zeros(recording: Recording, at: Boundary, tensors: Tensors) -> Tensors:
        """A zero that is added at a boundary collects the gradient that passes there."""
        new = {}
        for keys, tensor in tensors.items() if names or at == MODEL_INPUT else ():
            if tensor.is_floating_point() and not is_mask(recording.values(at)[keys]):
                zeros[at, keys] = zero = adapter.lib.zeros_like(tensor)
                adapter.require_grad(zero)
                new[keys] = tensor + zero
        return new

    recorder = Recorder(original, names, run, add_zeros, grad=True)
    recording, weights = recorder.recording, weights_of(recorder.model, links)
    found = {}
    try:
        with running(original, run, grad=True):
            found = _differentiate(adapter, recorder.result, starts, [*zeros.values(), *weights])
    except Exception as error:
        recording.error = failures.describe(error)

    def gradient_of(leaf: Any) -> np.ndarray:
        gradient = found.get(id(leaf))
        if gradient is None:
            return np.zeros_like(read(leaf))
        return read(gradient.to_dense() if adapter is TORCH else gradient)

    for (at, keys), zero in zeros.items():
        recording.crossings[at].gradients[keys] = gradient_of(zero)
    for link, weight in zip(links, weights):
        recording.gradients[link.name] = link.aligned(gradient_of(weight), adapter)
    return recording


def _differentiate(
    adapter: Adapter, result: Tensors, starts: Arrays, leaves: list[Any]
) -> dict[int, Any]:
    """Gives the gradient of each leaf that takes one, by its id."""
    wanted = {id(each): each for each in leaves if adapter.requires_grad(each)}
    outputs = {
        keys: each
        for keys, each in result.items()
        if keys in starts and adapter.is_tensor(each) and adapter.requires_grad(each)
    }
    if not (outputs and wanted):
        return {}
    given = [build(adapter, starts[keys]).to(each.dtype) for keys, each in outputs.items()]
    return dict(zip(wanted, adapter.gradients([*outputs.values()], [*wanted.values()], given)))


class Training(NamedTuple):
    """The steps to take, with each side's optimiser and loss."""

    optimisers: Sequence[Any]
    losses: Sequence[Callable[[Any], Any] | None]
    steps: int


def checked_training(
    models: Sequence[Any], optimizers: Any, loss: Any, steps: Any
) -> Training | None:
    """Gives the training that the caller asks for, if any. Raises UsageError for bad arguments."""
    if optimizers is None:
        if loss is not None:
            raise UsageError("loss= is for training steps, which need optimizers= too")
        return None
    kinds = torch.optim.Optimizer, paddle.optimizer.Optimizer
    is_pair = isinstance(optimizers, (tuple, list)) and len(optimizers) == 2
    if not (is_pair and all(map(isinstance, optimizers, kinds))):
        raise UsageError("optimizers= is a pair: torch's optimiser, and then Paddle's")
    groups = optimizers[0].param_groups, optimizers[1]._param_groups
    for name, model, held in zip(("torch", "Paddle"), models, groups):
        if not set(map(id, tensors_in(held))) & set(map(id, model.parameters())):
            raise UsageError(f"the {name} optimiser holds no parameter of the {name} model")
    losses = loss if isinstance(loss, (tuple, list)) else (loss, loss)
    if len(losses) != 2 or not all(each is None or callable(each) for each in losses):
        raise UsageError("loss= is a function of the model's output, or one for each side")
    if type(steps) is not int or steps < 1:
        raise UsageError(f"steps= must be a whole number above 0, not {steps!r}")
    return Training(optimizers, losses, steps)


def train(
    originals: Sequence[Original], training: Training, run: Run, links: Sequence[Link]
) -> tuple[Recording, Recording]:
    """Trains copies of both models, and records their losses and then these weights."""
    recordings = Recording(), Recording()
    copies = [o.copy(run.precision, True, each) for o, each in zip(originals, training.optimisers)]
    with progress(training.steps, "step") as advance:
        for done in range(training.steps):
            for side in zip(originals, copies, training.losses, recordings):
                _step(*side, run)
            if any(each.error for each in recordings):
                break
            advance(done + 1)
    if recordings[0].error and not run.precision:
        cause = wording.error_sentence(recordings[0].error)
        raise UsageError(f"the torch model cannot take a step: {cause}")
    for recording, (model, _) in zip(recordings, copies):
        recording.weights = read_weights(model, links)
    return recordings


def _step(
    original: Original, copies: tuple[Any, Any], loss_of: Any, recording: Recording, run: Run
) -> None:
    adapter, (model, optimiser) = original.adapter, copies
    args, kwargs = original.copy_inputs(run.precision)
    with running(original, run, grad=True):
        try:
            if adapter is TORCH:
                optimiser.zero_grad()
            else:
                optimiser.clear_grad(False)
            output = model(*args, **kwargs)
            loss = loss_of(output) if loss_of else _default_loss(adapter, output)
            loss.backward()
            optimiser.step()
            recording.losses.append(read(loss).reshape(()))
        except Exception as error:
            recording.error = failures.describe(error)
        if adapter.drew():
            recording.random_calls.add(MODEL)


def _default_loss(adapter: Adapter, output: Any) -> Any:
    """Gives the first output if it is one number, or else its squared distance from fixed noise."""
    first = next(each for each in tensors_in(output) if each.is_floating_point())
    if not first.shape:
        return first
    target = np.random.default_rng(0).standard_normal(tuple(first.shape), np.float32)
    return ((first - build(adapter, target).to(first.dtype)) ** 2).mean()
