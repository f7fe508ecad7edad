"""The programs that a run starts, which know nothing of the private tree.

They start in the private working directory. Under Landlock a write to any other path fails, and
so does the program. Without Landlock nothing could stop that write, so the user's own programs
are not started.
"""

from __future__ import annotations

import multiprocessing.process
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

_LAUNCHERS = ("os", "subprocess", "asyncio", "multiprocessing", "concurrent")
_NOT_FOUND = 127
"""A shell's exit code for a command that does not exist."""

started: list[tuple[str, Callable[[], int | None]]] = []
"""The user's commands in this run, each with a function that gives its exit code."""


def install() -> None:
    FOR_LIFE.wrap(subprocess.Popen, "__init__", _starting)
    FOR_LIFE.wrap(subprocess.Popen, "__init__", redirected(TREE.enter, 10, "cwd"))
    FOR_LIFE.wrap(os, "system", _running)
    FOR_LIFE.wrap(multiprocessing.process.BaseProcess, "start", _multiprocessing)


def is_the_users(through: tuple[str, ...] = _LAUNCHERS) -> bool:
    """Whether the present call came from the user's own code, through nothing but those modules."""
    frame: types.FrameType | None = sys._getframe()
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if owner(frame) != "kit" and package not in through:
            return owner(frame) == "user" and package != "compatkit"
        frame = frame.f_back
    return False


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


def _multiprocessing(real: Function) -> Function:
    def relay(process: Any) -> None:
        method = getattr(process, "_start_method", None) or multiprocessing.get_start_method()
        if method == "fork":  # the child has the private tree too
            return real(process)  # type: ignore[no-any-return]
        TREE.fill()
        sys.audit("compatkit.spawn", process.name)
        real(process)
        # A pool ends its workers with a signal.
        _note(process.name, lambda: max(process.exitcode or 0, 0))

    return relay
