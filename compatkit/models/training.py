"""Trains copies of both models for some steps, each with a copy of its optimiser."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle
import torch

from ..core.errors import UsageError
from ..core.messages import Error
from ..core.record import Record
from ..judge import layers as judge
from ..views import wording
from ..views.progress import progress
from ..worker import failures
from . import settings
from .alone import role
from .arrays import TORCH, build, flatten, read
from .observing import Paired, judged
from .sides import Side
from .twins import Twins

Loss = Callable[[Any], Any]


class Training(NamedTuple):
    optimizers: Sequence[Any]
    losses: Sequence[Loss | None]
    steps: int


def plan(models: Sequence[Any], optimizers: Any, loss: Any, steps: Any) -> Training | None:
    """Checks the caller's arguments before anything runs."""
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
        if not {id(each) for _, each in flatten(held, "")} & set(map(id, model.parameters())):
            raise UsageError(f"the {name} optimiser holds no parameter of the {name} model")
    losses = loss if isinstance(loss, (tuple, list)) else (loss, loss)
    if len(losses) != 2 or not all(each is None or callable(each) for each in losses):
        raise UsageError(
            "loss= is a function of the model's output, or a pair with one for each side"
        )
    if type(steps) is not int or steps < 1:
        raise UsageError(f"steps= must be a whole number above 0, not {steps!r}")
    return Training(optimizers, losses, steps)


def _default_loss(side: Side, output: Any) -> Any:
    """The first output if it is one number, or else its squared distance from fixed noise."""
    tensors = (each for _, each in flatten(output, "") if side.adapter.is_tensor(each))
    first = next(each for each in tensors if each.is_floating_point())
    if not first.shape:
        return first
    target = np.random.default_rng(0).standard_normal(tuple(first.shape), np.float32)
    return ((first - build(side.adapter, target).to(first.dtype)) ** 2).mean()


class _Learner:
    def __init__(self, side: Side, optimizer: Any, loss: Loss | None, precision: str) -> None:
        self.side, self._precision = side, precision
        self.model, self._optimizer = side.copy(precision, True, optimizer)
        self._loss = loss or functools.partial(_default_loss, side)
        self.losses: list[np.ndarray] = []
        self.error: Error | None = None
        self.drew = False

    def step(self) -> None:
        args, kwargs = self.side.inputs(self._precision)
        is_torch = self.side.adapter is TORCH
        with self.side.running(self._precision, grad=True):
            try:
                self._optimizer.zero_grad() if is_torch else self._optimizer.clear_grad(False)
                loss = self._loss(self.model(*args, **kwargs))
                loss.backward()
                self._optimizer.step()
                self.losses.append(read(loss).reshape(()))
            except Exception as error:
                self.error = failures.describe(error)
            self.drew |= self.side.adapter.drew()


def _have_stepped(ours: Any, theirs: Any) -> tuple[bool, bool]:
    """Whether each keeps something from earlier steps."""
    steps = (state.get("step", 1) for state in ours.state.values() if state)
    return any(steps), any(theirs._accumulators.values())


def check(
    twins: Twins, training: Training, eager: Record | None = None
) -> tuple[Record, dict[str, Any]]:
    """Also gives both sides' losses, and the optimisers' settings that differ."""

    @functools.cache
    def trained(precision: str) -> list[_Learner]:
        sides = zip(twins.sides, training.optimizers, training.losses)
        learners = [_Learner(*each, precision) for each in sides]
        with progress(training.steps, "step") as advance:
            for done in range(training.steps):
                for each in learners:
                    each.step()
                if any(each.error for each in learners):
                    break
                advance(done + 1)
        return learners

    def look(precision: str) -> tuple[Paired, Any]:
        ours, theirs = trained(precision)
        paired = {"losses": (np.array(ours.losses), np.array(theirs.losses))}
        states = ours.model.state_dict(), theirs.model.state_dict()
        for link in twins.plan.links:
            if link.ours.tensor.requires_grad or not link.theirs.tensor.stop_gradient:
                a, b = read(states[0][link.ours.key]), read(states[1][link.theirs.key])
                paired[role(link)] = link.from_torch(a), link.from_paddle(b)
        return paired, (ours.error, theirs.error)

    if error := trained("")[0].error:
        raise UsageError(f"the torch model cannot take a step: {wording.error_sentence(error)}")
    record = judged(look, "optimizer.step()", may_drift=True, eager=eager)
    if trained("")[0].drew:
        judge.discount(record, "random", sides="torch")
    elif record.verdict == "differs":
        used = _have_stepped(*training.optimizers)
        if any(used) and (twins.copies_weights or not all(used)):
            judge.discount(record, "used-optimiser")
    apart = settings.differing(settings.of_optimizers(*training.optimizers))
    return record, {
        "losses": [[float(loss) for loss in each.losses] for each in trained("")],
        "causes": [settings.plainly(name, *pair) for name, pair in apart.items()],
    }
