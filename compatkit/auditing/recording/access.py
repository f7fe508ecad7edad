"""Tells of each attribute that the program reads or sets on the instances of a class."""

from __future__ import annotations

import contextlib
import ctypes
import gc
from collections.abc import Callable, Iterable, Iterator
from sys import _getframe
from types import FrameType
from typing import Any

from ...worker.patches import Function, Patches
from .frames import NOT_PROGRAMS, is_programs

READ = object()
OnAccess = Callable[[Any, str, FrameType, Any], None]
"""Is given the object, the name, the program's frame, and the new value or else READ."""


def watch(patches: Patches, kind: type, on_access: OnAccess) -> None:
    """Calls `on_access` before each access to an instance of `kind`, unless the name is special."""

    def getting(real: Function) -> Function:
        def wrapped(owner: Any, name: str) -> Any:
            frame = _getframe().f_back
            is_ruled_out = not frame or frame.f_code.co_filename in NOT_PROGRAMS  # the quick test
            if not is_ruled_out and frame and is_programs(frame) and name[:2] != "__":
                on_access(owner, name, frame, READ)
            return real(owner, name)

        return wrapped

    def setting(real: Function) -> Function:
        def wrapped(owner: Any, name: str, value: Any) -> None:
            frame = _getframe().f_back
            if frame and is_programs(frame) and name[:2] != "__":
                on_access(owner, name, frame, value)
            real(owner, name, value)

        return wrapped

    patches.wrap(kind, "__getattribute__", getting)
    patches.wrap(kind, "__setattr__", setting)


@contextlib.contextmanager
def watching_fields(kind: type, names: Iterable[str], on_access: OnAccess) -> Iterator[None]:
    """As `watch`, for some fields of a class that is written in C."""

    def watched(name: str, field: Any) -> property:
        def get(owner: Any) -> Any:
            if is_programs(frame := _getframe(1)):
                on_access(owner, name, frame, READ)
            return field.__get__(owner)

        return property(get)

    def put(members: dict[str, Any]) -> None:  # such a class refuses `setattr`
        gc.get_referents(vars(kind))[0].update(members)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))

    fields = {name: vars(kind)[name] for name in names if name in vars(kind)}
    put({name: watched(name, field) for name, field in fields.items()})
    try:
        yield
    finally:
        put(fields)
