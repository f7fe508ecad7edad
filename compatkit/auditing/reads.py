"""Tells of each attribute that the program reads or sets on torch's modules and objects."""

from __future__ import annotations

import contextlib
import ctypes
import dis
import gc
from collections.abc import Callable, Iterable, Iterator
from sys import _getframe
from types import FrameType
from typing import Any

from ..worker.patches import Function, Patches
from .frames import NOT_PROGRAMS, is_programs

WRAPS_TORCH = True
UNSET = object()
_WRITTEN_OUT = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR", "IMPORT_FROM"}

Note = Callable[[Any, str, FrameType, Any], None]
"""Is given the object, the name, the program's frame, and the new value or UNSET."""


def watch(patches: Patches, kind: type, note: Note) -> None:
    """Calls `note` before each access to an instance of `kind`, unless the name is special."""

    def tell(owner: Any, name: str, frame: FrameType, value: Any) -> None:
        if is_programs(frame) and name[:2] != "__":
            note(owner, name, frame, value)

    def getting(real: Function) -> Function:
        def relay(owner: Any, name: str) -> Any:
            frame = _getframe().f_back
            if frame and frame.f_code.co_filename not in NOT_PROGRAMS:
                tell(owner, name, frame, UNSET)
            return real(owner, name)

        return relay

    def setting(real: Function) -> Function:
        def relay(owner: Any, name: str, value: Any) -> None:
            if frame := _getframe().f_back:
                tell(owner, name, frame, value)
            real(owner, name, value)

        return relay

    patches.wrap(kind, "__getattribute__", getting)
    patches.wrap(kind, "__setattr__", setting)


@contextlib.contextmanager
def watching_fields(kind: type, names: Iterable[str], note: Note) -> Iterator[None]:
    """As `watch`, for some fields of a class that is written in C."""

    def noting(name: str, real: Any) -> property:
        def relay(owner: Any) -> Any:
            if is_programs(frame := _getframe(1)):
                note(owner, name, frame, UNSET)
            return real.__get__(owner)

        return property(relay)

    def put(members: dict[str, Any]) -> None:  # such a class refuses `setattr`
        gc.get_referents(vars(kind))[0].update(members)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))

    fields = {name: vars(kind)[name] for name in names if name in vars(kind)}
    put({name: noting(name, real) for name, real in fields.items()})
    try:
        yield
    finally:
        put(fields)


def _operation(frame: FrameType) -> str:
    """The running instruction. Python 3.12 may point at the cache that follows it."""
    earlier = (dis.opname[each] for each in frame.f_code.co_code[frame.f_lasti :: -2])
    return next(each for each in earlier if each != "CACHE")


def is_written_out(frame: FrameType) -> bool:
    """Whether the frame runs `a.b`. With `hasattr` and the like, an absent name may be no error."""
    return _operation(frame) in _WRITTEN_OUT


def is_dot(frame: FrameType) -> bool:
    """Whether the frame runs `a.b`, and not `from a import b`."""
    return is_written_out(frame) and _operation(frame) != "IMPORT_FROM"
