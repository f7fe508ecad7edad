"""Whether a run without a final value left a result behind, or only its inputs.

Two sides agree on their inputs whatever they go on to do with them, so that is no agreement.
"""

from __future__ import annotations

import dis
import functools
import io
import itertools
import opcode
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .adapters.base import Adapter
from .frames import is_users, owner
from .objects import own_attributes
from .program import has_loop, nested
from .values import children, find

_IMPORT = opcode.opmap["IMPORT_NAME"]
_NOTHING, _INPUTS, _RESULTS, _SHOWN = range(4)
_PLAIN = (bool, int, str, bytes, type(None))
_CODE = (types.FunctionType, types.BuiltinFunctionType, types.ModuleType, type)


@functools.lru_cache(1024)
def _imports_more(code: types.CodeType) -> bool:
    """Whether it imports anything but a framework or NumPy."""
    if _IMPORT not in code.co_code[::2]:
        return False
    names = (each.argval for each in dis.get_instructions(code) if each.opcode == _IMPORT)
    return any(name.partition(".")[0] not in ("torch", "paddle", "numpy") for name in names)


class Evidence:
    """Follows the top-level statements. `shown` counts what has been printed, saved or trained."""

    def __init__(
        self, adapter: Adapter, namespace: dict[str, Any], shown: Callable[[], object]
    ) -> None:
        self._adapter, self._namespace, self._shown = adapter, namespace, shown
        self._data = (*adapter.tensor_types, *adapter.module_types)
        self._kept = _NOTHING
        self._code: types.CodeType | None = None
        self._stamps: dict[str, object] | None = None
        self.last = ""
        """The one variable that the latest statement set, if it set just one."""
        self.uses = False
        """Whether the present statement reaches the framework."""
        self.reads = False
        """Whether the present statement reaches a tensor that existed before it."""
        self.touched = False
        """Whether any statement has reached the framework."""
        self.may_drop = False
        """Whether one has done so inside a function, and set no variable but a plain one."""

    @property
    def computed(self) -> bool:
        return self._kept != _NOTHING

    def begin(self, code: types.CodeType) -> None:
        """Ends the statement before, as `code` is about to run."""
        self.end()
        if self._stamps is None:
            self._stamps = self._stamp_all()
        self._code, self._before = code, self._shown()
        self.uses = self.reads = self._deep = False
        names = {name for each in nested(code) for name in each.co_names}
        reached = [self._namespace[name] for name in names if name in self._namespace]
        self._look(reached)
        if not all(map(self._is_inert, reached)) or _imports_more(code):
            sys.setprofile(self._called)

    def _is_inert(self, value: Any) -> bool:
        """Whether using it cannot run code of the user's."""
        if isinstance(value, types.ModuleType):
            return self._is_framework(value) or value is np
        return isinstance(value, (*_PLAIN, float, *self._adapter.tensor_types))

    def _is_framework(self, value: Any) -> bool:
        name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
        return str(name).partition(".")[0] == self._adapter.name

    def _look(self, values: Iterable[Any]) -> bool:
        """Notes whether these values give access to the framework, and to existing tensors."""
        uses = False
        for value in values:
            if isinstance(value, _CODE):
                uses |= self._is_framework(value)
            elif not isinstance(value, _PLAIN) and next(find(self._data, value), None):
                uses = self.reads = True
        self.uses |= uses
        return uses

    def _called(self, frame: types.FrameType, event: str, argument: Any) -> None:
        if event != "call" or frame.f_code.co_name.endswith("comp>") or owner(frame) != "user":
            return
        if frame.f_locals is self._namespace:
            return
        names, known = frame.f_code.co_names, frame.f_globals
        values = [*frame.f_locals.values(), *(known[name] for name in names if name in known)]
        if self._look(values) or "torch" in names:
            self.uses = self._deep = True
            sys.setprofile(None)

    def end(self) -> None:
        if self._code is None:
            return
        sys.setprofile(None)
        code, self._code = self._code, None
        before, self._stamps = self._stamps or {}, self._stamp_all()
        changed = [name for name, stamp in self._stamps.items() if before.get(name, ()) != stamp]
        if changed and self.uses and has_loop(code):  # its counter is no result
            changed = [n for n in changed if n in before or not _is_plain(self._stamps[n])]
        self.last = changed[0] if len(changed) == 1 else ""
        self.touched |= self.uses
        self.may_drop |= self._deep and all(_is_plain(self._stamps[name]) for name in changed)
        if self.uses and self._kept != _SHOWN:
            self._kept = self._after(bool(changed), self._shown() != self._before)

    def _after(self, changed: bool, shown: bool) -> int:
        if shown:
            return _SHOWN if self._deep or self._kept == _RESULTS else _RESULTS
        if changed:
            return _RESULTS if self.reads else max(self._kept, _INPUTS)
        # A check of a result at the top level takes nothing away from it.
        return _RESULTS if self._kept == _RESULTS and not self._deep else _NOTHING

    def stop(self) -> None:
        """Instead of `end`, when the run has a value or an error and needs no evidence."""
        sys.setprofile(None)
        self.touched |= bool(self._code and self.uses)
        self.may_drop |= bool(self._code and self._deep)

    def _stamp_all(self) -> dict[str, object]:
        stamps = {}
        for name, value in self._namespace.items():
            if name[0] != "_" and value is not np and value is not self._adapter.lib:
                stamps[name] = self._stamp(value)
        return {name: stamp for name, stamp in stamps.items() if stamp is not None}

    def _stamp(self, value: Any, depth: int = 0) -> object:
        """Something small that changes when the value does. None if it holds no data."""
        adapter = self._adapter
        if isinstance(value, (*_PLAIN, float, complex)):
            return type(value), value if value == value else "nan"
        if isinstance(value, np.ndarray):
            return id(value), value.flat[:64].tobytes()
        if isinstance(value, adapter.tensor_types):
            if not adapter.eager:
                return id(value), 0
            return id(value), adapter.version_of(value), adapter.grad_of(value) is None
        if isinstance(value, _CODE):
            if isinstance(value, types.ModuleType) and is_users(value) and not depth:
                public = (each for name, each in vars(value).items() if name[0] != "_")
                return id(value), [self._stamp(each, 2) for each in public]
            holds = getattr(value, "__closure__", None) and is_users(value)
            return (id(value), 0) if holds else None
        if isinstance(value, io.StringIO):
            return id(value), value.closed or value.tell()
        if depth > 3:
            return id(value)
        if isinstance(value, (list, tuple)) and not own_attributes(value):
            return id(value), len(value), [self._stamp(each, depth + 1) for each in value[-8:]]
        if isinstance(value, adapter.module_types):
            members: Any = [(k, v) for k, v in vars(value).items() if k != "training"]
        else:
            members = [*(children(value) or ()), *own_attributes(value).items()]
        last = itertools.islice(reversed(members), 40)
        return id(value), len(members), [self._stamp(each, depth + 1) for _, each in last]


def _is_plain(stamp: Any) -> bool:
    return isinstance(stamp, tuple) and stamp[0] in _PLAIN
