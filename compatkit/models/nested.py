"""Finds and replaces the tensors inside other values."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from ..judge.models.recording import Keys
from ..worker import objects
from ..worker.values import children
from .frameworks import is_tensor

_MAX_DEPTH = 8


def flatten(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yields all that is inside containers, dataclasses and the user's objects, but for None."""
    members = children(value)
    if members is None and not is_tensor(value):
        members = list(objects.own_attributes(value).items()) or None
    if members is not None and len(keys) <= _MAX_DEPTH:
        for key, member in members:
            yield from flatten(member, (*keys, key if type(key) is int else str(key)))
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
