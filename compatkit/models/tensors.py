"""Reads and builds either framework's tensors, and finds them inside other values."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..core.errors import UsageError
from ..core.tensors import to_array
from ..core.wire import Unchecked
from ..judge.models.arrays import to_node
from ..judge.models.recording import Keys
from ..worker import objects
from ..worker.adapters.base import Adapter
from ..worker.adapters.paddle import Paddle
from ..worker.adapters.torch import Torch
from ..worker.values import children

TORCH, PADDLE = Torch(), Paddle()

_MAX_DEPTH = 8


def read(tensor: Any) -> np.ndarray:
    """Copies either framework's tensor into an array."""
    adapter: Adapter = TORCH if TORCH.is_tensor(tensor) else PADDLE
    try:
        return to_array({**adapter.describe(tensor), "data": adapter.read(tensor)})
    except Unchecked as error:
        raise UsageError(str(error)) from None


def build(adapter: Adapter, array: np.ndarray) -> Any:
    """Copies an array into a tensor of this framework."""
    return adapter.build(array.dtype.name, array.shape, to_node(array)["data"])


def is_tensor(value: Any) -> bool:
    return TORCH.is_tensor(value) or PADDLE.is_tensor(value)


def is_sparse(tensor: Any) -> bool:
    if TORCH.is_tensor(tensor):
        return bool(tensor.layout != TORCH.lib.strided)
    return bool(PADDLE.is_tensor(tensor) and tensor.is_sparse())


def is_parameter(tensor: Any) -> bool:
    """Says whether a tensor is a parameter, frozen or not, and no buffer."""
    return isinstance(tensor, (TORCH.lib.nn.Parameter, PADDLE.lib.base.framework.EagerParamBase))


def flatten(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yields all that is inside containers, dataclasses and the user's objects, but for None."""
    members = children(value)
    if members is None and not is_tensor(value):
        members = list(objects.own_attributes(value).items()) or None
    if members is not None and len(keys) <= _MAX_DEPTH:
        for key, member in members:
            yield from flatten(member, (*keys, key))
    elif value is not None:
        yield keys, value


def tensors_in(value: Any) -> list[Any]:
    return [each for _, each in flatten(value) if is_tensor(each)]


def replace(value: Any, new: Mapping[int, Any]) -> Any:
    """Gives `value` with `new[id(old)]` for each `old` in it. Only what holds one is copied."""
    if id(value) in new:
        return new[id(value)]
    if not any(id(leaf) in new for _, leaf in flatten(value)):
        return value
    if isinstance(value, tuple):
        members = [replace(each, new) for each in value]
        return type(value)(*members) if hasattr(value, "_fields") else tuple(members)
    if not (isinstance(value, (list, dict)) or dataclasses.is_dataclass(value)):
        return value  # such as a cache, which its owner goes on to read
    made: Any = copy.copy(value)
    for key, member in children(value) or ():
        made[key] = replace(member, new)
    if dataclasses.is_dataclass(value):
        for key, member in vars(value).items():
            object.__setattr__(made, key, replace(member, new))
    return made
