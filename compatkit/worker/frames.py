"""Tells whose code a frame runs: the user's, a framework's, another package's, Python's or ours."""

from __future__ import annotations

import functools
import os
import sys
import types
from builtins import id as _id  # a probe may wrap the built-in one
from typing import Any, TypeVar

SNIPPET = "<snippet>"
"""The file name of the code under test."""
INPUT = "<input "
"""How the file name begins of the code that rebuilds an input."""
PLACES: dict[tuple[str, int], str] = {}
"""For a file and line of that code, where the user wrote it: "line 3 of its cell"."""
OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
"""The folder of this package."""
FRAMEWORKS = ("torch", "paddle")

_PYTHON = os.path.dirname(os.__file__) + os.sep
_Value = TypeVar("_Value")
_WRAPPERS: dict[int, types.CodeType] = {}
"""The code of each of our wrappers, by its id."""


@functools.lru_cache(4096)
def owner_of(file: str, module: str) -> str:
    """Whose a module is: "user", "framework", "package", "python" or, if ours, "kit"."""
    package = module.partition(".")[0]
    if file == SNIPPET or file.startswith(INPUT):
        return "user"
    if package in (*FRAMEWORKS, "decorator"):  # the last wraps much of Paddle's API
        return "framework"
    if file.startswith(OURS):
        return "kit"
    if "site-packages" in file or "dist-packages" in file or package == "numpy":
        return "package"
    return "python" if file.startswith((_PYTHON, "<")) else "user"


def owner(frame: types.FrameType) -> str:
    """Whose code the frame runs, in the words of `owner_of`."""
    return owner_of(frame.f_code.co_filename, str(frame.f_globals.get("__name__")))


def is_ours(frame: types.FrameType) -> bool:
    return owner(frame) == "kit"


def is_outside(frame: types.FrameType) -> bool:
    """Whether the frame is neither a framework's nor ours."""
    return owner(frame) not in ("framework", "kit")


def is_users(thing: object) -> bool:
    """Whether the user wrote this module, class or function."""
    if isinstance(thing, types.FunctionType):
        return owner_of(thing.__code__.co_filename, str(thing.__module__)) == "user"
    if not isinstance(thing, types.ModuleType):
        name = str(getattr(thing, "__module__", ""))
        return name not in sys.modules or name == "__main__" or is_users(sys.modules[name])
    file = vars(thing).get("__file__")
    return isinstance(file, str) and owner_of(file, thing.__name__) == "user"


def is_users_module(value: object) -> bool:
    return isinstance(value, types.ModuleType) and is_users(value)


def framework_classes(kind: type) -> list[type]:
    """Those of a class and its bases that a framework defines, the nearest first."""
    return [each for each in kind.__mro__ if str(each.__module__).partition(".")[0] in FRAMEWORKS]


def is_layer_class(kind: type) -> bool:
    """Whether it inherits from either framework's base class of layers."""
    return any("forward" in vars(each) for each in framework_classes(kind))


def wrapper(value: _Value) -> _Value:
    """Marks a function of ours as one that passes on somebody else's call.

    `Patches` marks what it installs, so this decorator is only for a wrapper that gets its calls
    in another way. Whatever a wrapper calls directly counts as called by the wrapper's caller, so
    it should do its own work with a framework in a helper function.
    """
    function: Any = value
    if callable(value) and not isinstance(value, (types.FunctionType, types.MethodType)):
        function = type(value).__call__
    if isinstance(function, (types.FunctionType, types.MethodType)):
        code = getattr(function, "__code__", None)
        if code and code.co_filename.startswith(OURS):
            _WRAPPERS[_id(code)] = code
    return value


def is_wrapper(frame: types.FrameType) -> bool:
    """Whether the frame runs a function that `wrapper` has marked."""
    return _id(frame.f_code) in _WRAPPERS


def wraps_the_framework(frame: types.FrameType) -> bool:
    """Whether the frame's module has declared `WRAPS_THE_FRAMEWORK = True`.

    Native code has no frame. The declaration says that what this module calls is a framework.
    """
    return "WRAPS_THE_FRAMEWORK" in frame.f_globals


def caller() -> types.FrameType:
    """The frame that called the calling wrapper, passing over any other wrappers."""
    frame = sys._getframe(2)
    while is_wrapper(frame) and frame.f_back:
        frame = frame.f_back
    return frame
