"""Whose code a frame runs: the user's, a framework's, another package's, Python's or ours."""

from __future__ import annotations

import functools
import os
import sys
import types

SNIPPET = "<snippet>"
OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_PYTHON = os.path.dirname(os.__file__) + os.sep


@functools.lru_cache(4096)
def owner_of(file: str, module: str) -> str:
    if file == SNIPPET or file.startswith("<input "):
        return "user"
    if module.partition(".")[0] in ("torch", "paddle", "decorator"):  # it wraps Paddle's API
        return "framework"
    if file.startswith(OURS):
        return "kit"
    if "site-packages" in file or "dist-packages" in file or module.partition(".")[0] == "numpy":
        return "package"
    return "python" if file.startswith((_PYTHON, "<")) else "user"


def owner(frame: types.FrameType) -> str:
    return owner_of(frame.f_code.co_filename, str(frame.f_globals.get("__name__")))


def is_users(thing: object) -> bool:
    """Whether the user wrote this module, class or function."""
    if isinstance(thing, types.FunctionType):
        return owner_of(thing.__code__.co_filename, str(thing.__module__)) == "user"
    if not isinstance(thing, types.ModuleType):
        name = str(getattr(thing, "__module__", ""))
        return name not in sys.modules or name == "__main__" or is_users(sys.modules[name])
    file = vars(thing).get("__file__")
    return isinstance(file, str) and owner_of(file, thing.__name__) == "user"


def caller() -> types.FrameType:
    """Who called the calling wrapper. Our functions named `relay` only pass a call on."""
    frame = sys._getframe(2)
    while frame.f_code.co_name == "relay" and frame.f_back and owner(frame) == "kit":
        frame = frame.f_back
    return frame


def is_outside(frame: types.FrameType) -> bool:
    """Whether the frame is neither a framework's nor ours."""
    return owner(frame) not in ("framework", "kit")
