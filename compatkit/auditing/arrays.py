"""Notices a write that passes between a tensor and a NumPy array. Paddle's would be copies.

The shared bytes are hashed when they become shared, and again around each call on the tensor.
"""

from __future__ import annotations

import dataclasses
import sys
import weakref
import zlib
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from .ledger import Entry

WHY = "a write passes between a tensor and a NumPy array, which share no memory on Paddle"
_BUDGET, _LEAST = 2**24, 2**12
"""In bytes: how much of a storage is hashed before checks get rarer, and the least for a hash."""


@dataclasses.dataclass
class _Share:
    entry: Entry
    """The call that made it."""
    arrays: list[tuple[weakref.ref[np.ndarray], int]]
    """Each with the references to it that are not the program's."""
    span: slice
    content: int

    def is_held(self) -> bool:
        alive = (each for each in self.arrays if each[0]() is not None)
        return any(sys.getrefcount(array()) - 1 > kept for array, kept in alive)


@dataclasses.dataclass
class _Link:
    """All that one storage shares."""

    shares: list[_Share] = dataclasses.field(default_factory=list)
    uses: int = 0
    hashed: int = 0


def _content(storage: Any, span: slice) -> int:
    data = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)
    return zlib.crc32(data.numpy()[span].data)


class Arrays:
    def __init__(self) -> None:
        self._links = WeakIdKeyDictionary()
        self._put_off: dict[int, Any] = {}
        """By id, the storages that have been used since they were last checked."""

    def __bool__(self) -> bool:
        return bool(self._links)

    def note(self, entry: Entry, first: Any, result: Any) -> None:
        """Looks for shared memory between a call's first argument and its result."""
        is_array = isinstance(result, np.ndarray)
        tensor, array = (first, result) if is_array else (result, first)
        if not (isinstance(tensor, torch.Tensor) and isinstance(array, np.ndarray)):
            return
        if not array.size or tensor.data_ptr() != array.ctypes.data:
            return
        storage = tensor.untyped_storage()
        for other in list(self._put_off.values()):  # so that they do not pile up in memory
            if other is not storage and not any(s.is_held() for s in self._links[other].shares):
                self._check(other)
        span = slice(*(at - storage.data_ptr() for at in np.lib.array_utils.byte_bounds(array)))
        arrays = [(weakref.ref(array), int(not is_array))]
        if isinstance(array.base, np.ndarray):
            arrays.append((weakref.ref(array.base), 1))
        share = _Share(entry, arrays, span, _content(storage, span))
        self._links.setdefault(storage, _Link()).shares.append(share)

    def use(self, tensors: list[Any] | None) -> None:
        """To be called before and after a call. None stands for all tensors, as in `backward`."""
        if tensors is None:
            storages = list(self._links.keys())
        else:
            storages = [t.untyped_storage() for t in tensors if torch._C._has_storage(t)]
        for storage in storages:
            if link := self._links.get(storage):
                link.uses += 1
                if link.hashed < _BUDGET or link.uses.bit_count() == 1 or link.uses < 4:
                    self._check(storage)
                else:
                    self._put_off[id(storage)] = storage

    def write(self, tensor: Any) -> None:
        """Notes a write, which counts even if it leaves the bytes as they were this time."""
        link = torch._C._has_storage(tensor) and self._links.get(tensor.untyped_storage())
        for share in link.shares if link else ():
            if share.is_held():
                share.entry.doubt(WHY)

    def finish(self) -> None:
        for storage in list(self._put_off.values()):
            self._check(storage)

    def _check(self, storage: Any) -> None:
        """Forgets a share once it has changed, or the program has dropped its array."""
        self._put_off.pop(id(storage), None)
        link, remaining = self._links[storage], []
        for share in link.shares:
            link.hashed += max(share.span.stop - share.span.start, _LEAST)
            if _content(storage, share.span) != share.content:
                share.entry.doubt(WHY)
            elif share.is_held():
                remaining.append(share)
        link.shares = remaining
        if not remaining:
            del self._links[storage]
