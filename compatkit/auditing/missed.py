"""Whether the program goes on to read a tensor or a variable that would have missed a write."""

from __future__ import annotations

import ast
import dataclasses
import functools
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any

from torch.utils.weak import WeakIdKeyDictionary

from .ledger import Entry
from .places import is_own, tree

_Variable = tuple[Any, str]
"""The function's code, or None for a global; and the name."""


@dataclasses.dataclass
class _Write:
    entry: Entry
    relatives: list[weakref.ref[Any]]
    """The other tensors over the same memory."""
    variables: set[_Variable]
    """The other variables that hold the very tensor that was written into."""
    is_last: bool = True
    """Whether the program has left that tensor alone since."""


@functools.lru_cache(16)
def _names(module: ast.Module) -> set[tuple[int, str, type]]:
    found = (node for node in ast.walk(module) if isinstance(node, ast.Name))
    return {(node.lineno, node.id, type(node.ctx)) for node in found}


def _variables(frame: FrameType, tensor: Any, use: type | None = None) -> Iterator[_Variable]:
    """Those that hold the tensor; with `use`, only those that the frame's line loads or stores."""
    names = _names(tree(frame.f_code.co_filename))
    local = frame.f_locals if frame.f_locals is not frame.f_globals else {}
    for code, scope in ((frame.f_code, local), (None, frame.f_globals)):
        for name, value in list(scope.items()):
            is_visible = code or name not in local
            if value is tensor and is_visible and (not use or (frame.f_lineno, name, use) in names):
                yield code, name


class Missed:
    def __init__(self) -> None:
        self._writes = WeakIdKeyDictionary()
        """By each tensor that they concern."""

    def __bool__(self) -> bool:
        return bool(self._writes)

    def note(self, entry: Entry, target: Any, relatives: list[Any], caller: FrameType) -> None:
        """To be called once the write is done."""
        variables: set[_Variable] = set()
        assigned: set[_Variable] = set()  # these are about to get the new tensor
        frame: FrameType | None = caller
        while frame and not relatives:
            if frame is caller or is_own(frame.f_code.co_filename):
                variables.update(_variables(frame, target))
                assigned.update(_variables(frame, target, ast.Store))
            frame = frame.f_back
        write = _Write(entry, list(map(weakref.ref, relatives)), variables - assigned)
        for tensor in (target, *relatives):
            self._writes.setdefault(tensor, []).append(write)

    def read(self, tensors: list[Any], caller: FrameType) -> None:
        for tensor in tensors:
            for write in self._writes.get(tensor, ()):
                if write.entry.is_write_missed:
                    continue
                is_relative = any(each() is tensor for each in write.relatives)
                loaded = _variables(caller, tensor, ast.Load) if write.variables else ()
                write.entry.is_write_missed = is_relative or not write.variables.isdisjoint(loaded)
                write.is_last = False

    def finish(self) -> None:
        """Where the write was the program's last use of a tensor, what it leaves is its result."""
        for writes in list(self._writes.values()):
            for write in (each for each in writes if each.is_last):
                is_global = any(code is None for code, _ in write.variables)
                if is_global or any(each() is not None for each in write.relatives):
                    write.entry.is_write_missed = True
