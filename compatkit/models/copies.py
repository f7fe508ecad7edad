"""Copies a user's model, optimiser and inputs for each run, so that none of them ever changes."""

from __future__ import annotations

import contextlib
import copy
import functools
import types
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import paddle
import torch

from ..core.errors import UsageError
from ..judge.models.recording import Conditions
from ..worker.adapters.base import Adapter
from .conditions import is_static
from .tensors import PADDLE, build, flatten, is_parameter, is_sparse, is_tensor, read, tensors_in

Inputs = tuple[tuple[Any, ...], dict[str, Any]]
"""A model's arguments and keywords."""

_OPTIMISER_STATE = "state", "_accumulators", "_learning_rate_map"


@dataclass
class Original:
    """One of the user's two models, and what it is to be run with."""

    adapter: Adapter
    model: Any
    inputs: Inputs
    train: bool | None
    conditions: Conditions
    loaded: dict[int, Any] = field(default_factory=dict)
    """The copies' values for some of the model's tensors, by their ids."""

    def copy(self, precision: str, grad: bool, optimiser: Any = None) -> tuple[Any, Any]:
        """Copies the model and its optimiser, weights and all, as a run may write to them."""
        layers = [layer for _, layer in self.adapter.submodules(self.model)]
        memo = self._tensor_copies(layers, optimiser, precision)
        model, optimiser = _deepcopy(
            (self.model, optimiser), memo, f"the {self.adapter.name} model"
        )
        layers = [memo[id(each)] for each in layers]
        copies = [each for at, each in memo.items() if at != id(memo)]  # that has the originals
        _redirect_closures([*map(vars, layers), *copies], memo)
        if precision and optimiser and self.adapter is PADDLE:
            optimiser._dtype = self.adapter.dtype(precision)
        if self.train:
            model.train()
        elif self.train is not None:
            model.eval()
        for layer in layers:
            if grad and isinstance(layer, paddle.nn.layer.rnn.RNNBase) and not layer.training:
                layer.training, layer.dropout = True, 0.0  # the same values, and a backward pass
        return model, optimiser

    def copy_inputs(self, precision: str) -> Inputs:
        """Copies the inputs throughout, with tensors of this framework for tensors and arrays."""
        memo: dict[int, Any] = {}
        for _, old in flatten(self.inputs):
            if is_sparse(old):
                raise UsageError("an input is sparse; pass it dense, and convert it in the models")
            if is_tensor(old) or (isinstance(old, np.ndarray) and old.dtype.kind not in "OSUMm"):
                values = read(old) if is_tensor(old) else old
                memo[id(old)] = self._cast(build(self.adapter, values), precision)
        args, kwargs = _deepcopy(self.inputs, memo, "each input")
        return args, kwargs

    def _tensor_copies(self, layers: list[Any], optimiser: Any, precision: str) -> dict[int, Any]:
        """Gives by id what `deepcopy` is to put in the place of each tensor."""
        held = tensors_in([getattr(optimiser, name, None) for name in _OPTIMISER_STATE])
        for layer in layers:
            held += [*layer._parameters.values(), *layer._buffers.values(), *vars(layer).values()]
        memo = {}
        for old in held:
            if is_static(old) and old.class_instance is None:
                memo[id(old)] = old  # a copy of it would be the eager function
            elif self.adapter.is_tensor(old) and id(old) not in memo and all(old.shape):
                is_scratch = self.adapter is PADDLE and not old._is_initialized()  # an RNN's
                memo[id(old)] = old if is_scratch else self._copy_tensor(old, precision)
        return memo

    def _copy_tensor(self, old: Any, precision: str) -> Any:
        values = self.loaded.get(id(old), old).detach().cpu()
        cast = self._cast(values, precision)
        values = cast.clone() if cast.dtype == values.dtype else cast
        if not is_parameter(old):
            return values
        if self.adapter is PADDLE:  # whose optimisers know a parameter by its name
            made = type(old).from_tensor(values, name=old.name, **vars(old))
            made.stop_gradient = old.stop_gradient
        else:
            made = torch.nn.Parameter(values, old.requires_grad)
            vars(made).update(vars(old))
        return made

    def _cast(self, tensor: Any, precision: str) -> Any:
        is_cast = precision and tensor.is_floating_point()
        return tensor.to(self.adapter.dtype(precision)) if is_cast else tensor


def _deepcopy(value: Any, memo: dict[int, Any], what: str) -> Any:
    try:
        return copy.deepcopy(value, memo)
    except Exception as error:
        raise UsageError(
            f"{what} is checked on a copy, and copy.deepcopy fails: {error}"
        ) from error


def _redirect_closures(containers: Iterable[Any], memo: dict[int, Any]) -> None:
    """Points lambdas and hooks at the copy's layers. `deepcopy` leaves them at the original's."""
    for container in containers:
        if isinstance(container, (dict, list)):
            members = container.items() if isinstance(container, dict) else enumerate(container)
            for key, member in list(members):
                if isinstance(member, types.FunctionType) and member.__closure__:
                    container[key] = _closed_over_copies(member, memo)


def _closed_over_copies(function: Any, memo: dict[int, Any]) -> Any:
    cells = list(function.__closure__)
    for at, cell in enumerate(cells):
        with contextlib.suppress(KeyError, ValueError):  # not of the model, or never assigned
            cells[at] = types.CellType(memo[id(cell.cell_contents)])
    made = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, tuple(cells)
    )
    made.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(made, function)
