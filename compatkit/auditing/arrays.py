"""Notices a write that passes between a tensor and a NumPy array. Paddle's would be copies."""

from __future__ import annotations

import dataclasses
import sys
import weakref
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..worker.values import find
from .spelling import Spelt

WHY = "a write passes between a tensor and a NumPy array, which share no memory on Paddle"
_SAMPLE = 2**16


@dataclasses.dataclass
class _Link:
    arrays: list[tuple[weakref.ref[np.ndarray], int]]
    """Each with the references to it that are not the program's."""
    content: int | None
    """None if the last write was torch's."""


def _content(storage: Any) -> int:
    """Of a large storage, a hash of every so many bytes."""
    data = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)
    return hash(data[:: len(data) // _SAMPLE | 1].contiguous().numpy().tobytes())


def _is_held(link: _Link) -> bool:
    alive = (each for each in link.arrays if each[0]() is not None)
    return any(sys.getrefcount(array()) - 1 > kept for array, kept in alive)


class Arrays:
    def __init__(self) -> None:
        self._links = WeakIdKeyDictionary()

    def note(self, spelt: Spelt, result: Any) -> None:
        first = next(iter((*spelt.args, *spelt.kwargs.values())), None)
        is_array = isinstance(result, np.ndarray)
        tensor, array = (first, result) if is_array else (result, first)
        if not (isinstance(tensor, torch.Tensor) and isinstance(array, np.ndarray)):
            return
        if array.size and tensor.data_ptr() == array.ctypes.data:
            storage = tensor.untyped_storage()
            link = self._links.setdefault(storage, _Link([], None))
            link.arrays = [each for each in link.arrays if each[0]() is not None]
            link.arrays.append((weakref.ref(array), int(not is_array)))
            if isinstance(array.base, np.ndarray):
                link.arrays.append((weakref.ref(array.base), 1))
            link.content = _content(storage)

    def cross(self, spelt: Spelt) -> bool:
        """Whether the call reads what an array was given, or writes where one is still held."""
        if not self._links:
            return False
        state = list(spelt.owner.parameters()) if isinstance(spelt.owner, torch.nn.Module) else []
        for _, tensor in find((torch.Tensor,), (spelt.args, spelt.kwargs, state)):
            if not torch._C._has_storage(tensor):
                continue
            if not (link := self._links.get(storage := tensor.untyped_storage())):
                continue
            before, link.content = link.content, _content(storage)
            crosses = before not in (None, link.content)
            if tensor is spelt.target:
                link.content, crosses = None, crosses or _is_held(link)
            if crosses:
                return True
        return False
