"""Collects what a run computes on the way: its losses, its layers' outputs and its last weights.

It also keeps a long run from drifting. Training magnifies rounding until two right programs part
for good, so each model may be given its first weights back after every stretch of steps.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...fix.probes.using import weights_of
from ...worker.adapters.base import Adapter
from ...worker.files import FILES
from ...worker.frames import is_users, owner
from ...worker.objects import own_attributes
from ...worker.patches import FOR_LIFE, Function
from ...worker.values import find
from .messages import CALL, LOSSES, VARIABLE, WEIGHT, Launch, Shown

_MOST_ELEMENTS, _MOST_CALLS, _MOST_OUTPUTS = 2000, 1000, 8
_MOMENTA = ("momentum_buffer", "exp_avg")
_CONTAINERS = ("Sequential", "DataParallel")


class TooLong(BaseException):
    """Ends a run that trains until it has learnt, which it never will in stretches."""


def _sample(adapter: Adapter, tensor: Any) -> list[Any]:
    """A tensor's shape, and some evenly spread elements with the mean size of all."""
    dtype = adapter.dtype_name(tensor.dtype)
    if dtype == "bfloat16":
        values = adapter.as_floats(tensor).ravel().astype(np.float32)
    else:
        values = np.frombuffer(adapter.read(tensor), dtype)
    some = values[:: values.size // _MOST_ELEMENTS | 1]
    if some.size < values.size and values.dtype.kind == "f":
        some = np.append(some, np.abs(values).mean(dtype=float).astype(values.dtype))
    return [list(tensor.shape), some.copy()]


def summary(adapter: Adapter, checkpoint: Any) -> Any:
    """A checkpoint with a sample for each tensor. The objects of libraries are left out."""
    seen: dict[int, tuple[Any, Any]] = {}
    """Each value and its summary, by its id. One that holds itself finds None here."""

    def once(value: Any) -> Any:
        if id(value) not in seen:
            seen[id(value)] = value, None
            seen[id(value)] = value, summarise(value)
        return seen[id(value)][1]

    def summarise(value: Any) -> Any:
        if adapter.is_tensor(value):
            return _sample(adapter, value)
        if members := value if isinstance(value, Mapping) else own_attributes(value):
            found = {str(key): once(each) for key, each in sorted(members.items(), key=_key)}
            return None if all(each is None for each in found.values()) else found
        if isinstance(value, (list, tuple)):
            return list(map(once, value))
        return value if isinstance(value, (int, float, str, np.ndarray, np.generic)) else None

    return once(checkpoint)


def _key(item: tuple[Any, Any]) -> str:
    return str(item[0])


def _users_line() -> tuple[str, int]:
    frame = sys._getframe(1)
    while owner(frame) != "user" and frame.f_back:
        frame = frame.f_back
    return FILES.public(frame.f_code.co_filename), frame.f_lineno


@dataclass
class _Model:
    """A layer that the program calls from outside any other."""

    layer: Any
    step: int = 0
    """The step at which it was last called for training."""
    start: list[tuple[Any, Any]] = field(default_factory=list)
    """Each parameter, with a copy of its first values."""


class Results:
    """Watches the calls of layers, and of `backward`."""

    def __init__(self, adapter: Adapter, tool: Launch, shown: Shown) -> None:
        self._adapter, self._tool, self._shown = adapter, tool, shown
        self._outputs: dict[str, Any] = {}
        self._models: dict[int, _Model] = {}
        self._stack: list[Any] = []
        """The layers that are being called."""
        self._optimisers: list[Any] = []
        self._loss_dtype = "float32"
        FOR_LIFE.wrap(adapter.module_types[0], "__call__", self._noting_calls)
        FOR_LIFE.wrap(adapter.lib.Tensor, "backward", self._noting_losses)
        FOR_LIFE.wrap(adapter.optimiser_types[0], "__init__", self._noting_optimisers)

    def _noting_optimisers(self, real: Function) -> Function:
        def init(optimiser: Any, /, *args: Any, **kwargs: Any) -> None:
            self._optimisers.append(optimiser)
            real(optimiser, *args, **kwargs)

        return init

    def _noting_losses(self, real: Function) -> Function:
        def backward(loss: Any, *args: Any, **kwargs: Any) -> Any:
            if self._tool["stretch"] and len(self._shown["losses"]) >= self._tool["steps"]:
                raise TooLong
            self._shown["losses"].append(float(self._adapter.as_floats(loss).real.mean()))
            if self._adapter.dtype_name(loss.dtype) == "float64":
                self._loss_dtype = "float64"
            return real(loss, *args, **kwargs)

        return backward

    def _noting_calls(self, real: Function) -> Function:
        calls: dict[tuple[int, bool], int] = {}
        alive = []  # so that no other layer gets the same id

        def call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            if type(layer).__module__.startswith("torchvision.transforms"):  # no layer in a port
                return real(layer, *args, **kwargs)
            key = id(layer), bool(layer.training)
            count = calls[key] = calls.get(key, 0) + 1
            if count == 1:
                alive.append(layer)
            is_model = not self._stack
            if is_model:
                self._start_call(layer, is_new=count == 1)
            self._stack.append(layer)
            try:
                output = real(layer, *args, **kwargs)
            finally:
                self._stack.pop()
            is_due = not count & (count - 1) if is_model else count == 1  # 1, 2, 4, 8 and so on
            if is_due and (is_model or self._is_the_users(self._stack[-1])):
                self._keep(output)
            return output

        return call

    def _is_the_users(self, layer: Any) -> bool:
        """Whether the user chose which layers this one calls. Each framework has its own ways."""
        forward = type(layer).forward
        is_written = is_users(forward) and forward.__module__ not in ("", self._tool["helpers"])
        return is_written or type(layer).__name__ in _CONTAINERS

    def _floats(self, value: Any) -> list[Any]:
        tensors = (each for _, each in find(self._adapter.tensor_types, value))
        return [each for each in tensors if "float" in self._adapter.dtype_name(each.dtype)]

    def _keep(self, output: Any) -> None:
        if len(self._outputs) < _MOST_CALLS:
            key, tensors = f"{CALL}{len(self._outputs)}", self._floats(output)[:_MOST_OUTPUTS]
            self._outputs[key] = [_sample(self._adapter, each) for each in tensors]
            self._shown["places"][key] = _users_line()

    def _start_call(self, layer: Any, is_new: bool) -> None:
        """Gives a model its first weights back, if it is to be trained in a new stretch."""
        if is_new and id(layer) not in self._models:
            self._models[id(layer)] = _Model(layer)
        model, stretch = self._models.get(id(layer)), self._tool["stretch"]
        if not (model and stretch and self._adapter.lib.is_grad_enabled()):
            return
        step = len(self._shown["losses"])
        if not model.start:
            trained = filter(self._adapter.requires_grad, weights_of(self._adapter, layer).values())
            model.start = [(each, each.detach().clone()) for each in trained]
        elif step // stretch > model.step // stretch:
            for parameter, values in model.start:
                parameter.data = values.clone()
                self._stop(parameter)
        model.step = step

    def _stop(self, parameter: Any) -> None:
        """Takes away a parameter's momentum, which would carry drift into the next stretch."""
        for optimiser in self._optimisers:
            state = getattr(optimiser, "state", {}).get(parameter, {})
            state.update({key: state[key] * 0 for key in _MOMENTA if state.get(key) is not None})

    def found(self, variables: dict[str, Any]) -> dict[str, Any]:
        """All that is to be compared. A program without layers gives its `variables`."""
        adapter, found = self._adapter, dict(self._outputs)
        found[LOSSES] = np.array(self._shown["losses"], self._loss_dtype)
        weights = (weights_of(adapter, each.layer) for each in self._models.values())
        for at, own in enumerate(filter(None, weights), 1):
            found |= {f"{WEIGHT}{n} of model {at}": _sample(adapter, w) for n, w in own.items()}
        for name, value in () if self._outputs else variables.items():
            if tensors := self._floats(value)[:_MOST_OUTPUTS]:
                found[f"{VARIABLE}{name}"] = [_sample(adapter, each) for each in tensors]
        return found
