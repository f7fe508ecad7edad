"""The programs that a run starts, which know nothing of the private tree.

They start in the private working directory. Under Landlock a write to any other path fails, and
so does the program. Without Landlock nothing could stop that write, so the user's own programs are
not started, and nor is a package's if it is given such a path.
"""

from __future__ import annotations

import os
import subprocess
import sys
import types
from collections.abc import Callable
from typing import Any

from ..frames import owner
from ..patches import FOR_LIFE, Function
from .python import redirected
from .tree import TREE

_LAUNCHERS = (
    "os", "subprocess", "asyncio", "threading", "concurrent", "IPython", "ipykernel", "pexpect",
    "ptyprocess",
)  # fmt: skip
"""These start what they are told to. IPython does so for a notebook's `!` and `%%bash`."""
_NOT_FOUND = 127
"""A shell's exit code for a command that does not exist."""

started: list[tuple[str, Callable[[], int | None]]] = []
"""The user's commands in this run, each with a function that gives its exit code."""


def install() -> None:
    FOR_LIFE.wrap(subprocess.Popen, "__init__", _starting)
    FOR_LIFE.wrap(subprocess.Popen, "__init__", redirected(TREE.enter, 10, "cwd"))
    FOR_LIFE.wrap(os, "system", _running)


def _asker(through: tuple[str, ...]) -> str:
    """Whose code made the present call, passing over those modules. See `frames.owner`."""
    frame: types.FrameType | None = sys._getframe()
    while frame:
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        is_wrapper = module.startswith(str(__package__)) or frame.f_code.co_name == "relay"
        if not (is_wrapper and owner(frame) == "kit") and package not in through:
            return "kit" if package == "compatkit" else owner(frame)
        frame = frame.f_back
    return "user"


def is_the_users(through: tuple[str, ...] = _LAUNCHERS) -> bool:
    """Whether the present call came from the user's own code, through nothing but those modules."""
    return _asker(through) == "user"


def may_do_harm(arguments: object) -> bool:
    """Whether a program that is about to start could write to a file of the user's."""
    asker = _asker(_LAUNCHERS)
    words = arguments if isinstance(arguments, (list, tuple)) else [arguments]
    return asker == "user" or (asker == "package" and _names_a_real_path(" ".join(map(str, words))))


def doubtful() -> list[str]:
    """The commands that may have missed a private file, or been refused a write."""
    return [
        command
        for command, exit_code in started
        if exit_code() not in (0, _NOT_FOUND) or _names_a_real_path(command)
    ]


def _names_a_real_path(command: str) -> bool:
    """Whether a word after the program's name is a path that leads past the private tree."""
    for mark in "\"'<>=;,()":
        command = command.replace(mark, " ")
    paths = (os.path.expanduser(word) for word in command.split()[1:])
    return any(
        TREE.original(path) == os.path.normpath(path) != os.sep
        and os.path.isdir(os.path.dirname(path))
        for path in paths
    )


def _note(command: Any, exit_code: Callable[[], int | None]) -> None:
    if TREE.root and is_the_users():
        words = command if isinstance(command, (list, tuple)) else [command]
        started.append((" ".join(map(os.fsdecode, words)), exit_code))


def _starting(real: Function) -> Function:
    def relay(process: Any, *args: Any, **kwargs: Any) -> None:
        TREE.fill()
        real(process, *args, **kwargs)
        _note(process.args, process.poll)

    return relay


def _running(real: Function) -> Function:
    def relay(command: Any) -> Any:
        TREE.fill()
        status = real(command)
        _note(command, lambda: status if os.name == "nt" else os.waitstatus_to_exitcode(status))
        return status

    return relay
