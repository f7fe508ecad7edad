"""Copies a user's model, optimiser and inputs for each run, so that none of them ever changes."""

from __future__ import annotations

import contextlib
import copy
import functools
import types
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..core.arrays import numpy_dtype
from ..core.errors import UsageError
from ..judge.models.matching import is_float
from .frameworks import framework_of, is_tensor, to_array
from .frameworks.base import Framework
from .nested import flatten, tensors_in

Inputs = tuple[tuple[Any, ...], dict[str, Any]]
"""A model's arguments and keywords."""


def copy_model(
    framework: Framework,
    model: Any,
    optimiser: Any,
    precision: str,
    weights: Mapping[str, np.ndarray],
) -> tuple[Any, Any]:
    """Copies a model and its optimiser. `weights` has other values for some of its keys."""
    layers = [layer for _, layer in framework.submodules(model)]
    keys = {id(each): key for key, each in framework.state_of(model).items() if key in weights}
    held = tensors_in([getattr(optimiser, name, None) for name in framework.optimiser_state])
    memo: dict[int, Any] = {}
    for layer in layers:
        held += [*layer._parameters.values(), *layer._buffers.values(), *vars(layer).values()]
        memo.update(framework.not_to_copy(layer))
    for old in held:
        if framework.is_tensor(old) and id(old) not in memo and all(old.shape):
            given = weights[keys[id(old)]] if id(old) in keys else None
            memo[id(old)] = _copy_tensor(framework, old, precision, given)
    made, optimiser = _deepcopy((model, optimiser), memo, f"the {framework.name} model")
    copies = [each for at, each in memo.items() if at != id(memo)]  # that has the originals
    _redirect_closures([*(vars(memo[id(each)]) for each in layers), *copies], memo)
    return made, optimiser


def _copy_tensor(framework: Framework, old: Any, precision: str, given: np.ndarray | None) -> Any:
    own = framework.dtype_name(old.dtype)
    dtype = precision if precision and old.is_floating_point() else own
    if given is not None:
        array = given.astype(numpy_dtype(dtype), "C", copy=False)
        values = framework.to_tensor(array, framework.device_of(old))
    elif dtype == own:
        values = old.detach().clone()
    else:
        values = old.detach().to(framework.dtype(dtype))
    return framework.parameter_like(old, values) if framework.is_parameter(old) else values


def copy_inputs(framework: Framework, device: str, inputs: Inputs, precision: str = "") -> Inputs:
    """Copies inputs throughout, with this framework's tensors on `device` for tensors and arrays.

    If some are on that device already, its other tensors stay where they are, as lengths must.
    """
    own = {id(e): framework.device_of(e) for e in tensors_in(inputs) if framework.is_tensor(e)}
    devices = own if device in own.values() else {}
    memo: dict[int, Any] = {}
    for _, old in flatten(inputs):
        if is_tensor(old) and (home := framework_of(old)) and home.is_sparse(old):
            raise UsageError("an input is sparse; pass it dense, and convert it in the models")
        if is_numeric(old):
            array = to_array(old)
            if precision and is_float(array) and array.dtype.kind != "c":
                array = array.astype(precision)
            memo[id(old)] = framework.to_tensor(array, devices.get(id(old), device))
    args, kwargs = _deepcopy(inputs, memo, "each input")
    return args, kwargs


def is_numeric(value: Any) -> bool:
    """Says whether a value is a tensor, or an array that can become one."""
    return is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype.kind not in "OSUMm")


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
