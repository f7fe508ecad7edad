"""Notices a write that passes between a tensor and a NumPy array. Paddle's would be copies."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from ...judge.audit import Reason
from ...worker.probes.sharing import SharedArray
from ..log import Usage
from .session import Session

_BUDGET, _LEAST = 2**24, 2**12
"""In bytes: how much of an array is read before checks get rarer, and the least for a check."""


@dataclass(eq=False)
class _Link:
    """One array over a tensor's memory."""

    usage: Usage
    """Of the call that made it."""
    shared: SharedArray | None
    """None once the array or the tensor is gone."""
    was_written: bool = False
    uses: int = 0
    is_used: bool = False
    """Whether the tensor was used since the array was last checked."""

    def check(self) -> None:
        self.was_written |= bool(self.shared and self.shared.was_written())
        if self.was_written and self.is_used:
            self.usage.doubts.add(Reason("numpy-write"))
        self.is_used = False

    def use(self) -> None:
        """Checks each use of a small array, and ever fewer of a large one."""
        self.uses += 1
        self.is_used = True
        size = max(self.shared.array.nbytes, _LEAST) if self.shared else 0
        if self.uses * size < _BUDGET or self.uses < 4 or self.uses.bit_count() == 1:
            self.check()

    def close(self) -> None:
        self.check()
        self.shared = None


class Arrays:
    """Watches each array that shares a tensor's memory, for as long as both live."""

    def __init__(self, session: Session) -> None:
        self._links = WeakIdKeyDictionary()
        """By storage."""
        self._closers: dict[_Link, weakref.finalize[Any, Any]] = {}
        session.at_end.callback(self._close_all)

    def __bool__(self) -> bool:
        return bool(self._links)

    def note_result(self, usage: Usage, first: Any, result: Any) -> None:
        """Looks for shared memory between a call's first argument and its result."""
        gives_array = isinstance(result, np.ndarray)
        tensor, array = (first, result) if gives_array else (result, first)
        if not (torch.is_tensor(tensor) and (shared := SharedArray.of(tensor, array))):
            return
        storage = tensor.untyped_storage()
        if gives_array:  # ours must not keep the program's array alive
            shared.array = tensor.numpy(force=True)
        link = _Link(usage, shared)
        links = self._links.setdefault(storage, [])
        links[:] = [*(each for each in links if each.shared or each.was_written), link]
        self._closers[link] = weakref.finalize(array if gives_array else storage, self._close, link)

    def note_use(self, tensors: list[Any] | None) -> None:
        """Is told before and after each call. None stands for all tensors, as in `backward`."""
        found = list(self._links.values()) if tensors is None else map(self._links_of, tensors)
        for links in found:
            for link in links:
                link.use()

    def note_write(self, tensor: Any) -> None:
        """A write counts even if it leaves the bytes as they were this time."""
        for link in self._links_of(tensor):
            if link.shared:
                link.usage.doubts.add(Reason("numpy-write"))

    def _links_of(self, tensor: Any) -> Any:
        has_storage = torch._C._has_storage(tensor)
        return self._links.get(tensor.untyped_storage(), ()) if has_storage else ()

    def _close(self, link: _Link) -> None:
        del self._closers[link]
        link.close()

    def _close_all(self) -> None:
        for closer in list(self._closers.values()):
            closer()
