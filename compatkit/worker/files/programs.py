"""Watches the programs that a run starts, which know nothing of the private tree.

They start in the private working directory. Under Landlock a write to any other path fails, so a
program that fails, or is given such a path, leaves the run in doubt. Without Landlock nothing could
stop that write, so the user's own programs are not started, and nor is a package's if it is given
such a path.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import types
from collections.abc import Callable, Iterator
from multiprocessing.process import BaseProcess
from typing import Any

from ..frames import is_wrapper, owner
from ..patches import FOR_LIFE, Function
from .python import redirected
from .tree import TREE

_LAUNCHERS = (
    "os", "subprocess", "asyncio", "threading", "concurrent", "IPython", "ipykernel", "pexpect",
    "ptyprocess",
)  # fmt: skip
"""These start what they are told to. IPython does so for a notebook's `!` and `%%bash`."""

stderr_is_output = False
"""Whether the user's programs get this process's standard output as their standard error."""

_started: list[tuple[str, Callable[[], bool]]] = []
"""The user's commands in this run, each with a function that says whether it has ended well."""
_run_pid = 0
"""The process in which the run began."""


def install() -> None:
    """Wraps the ways of starting a program."""
    FOR_LIFE.wrap(subprocess.Popen, "__init__", _watching_popen)
    FOR_LIFE.wrap(os, "system", _watching_system)
    FOR_LIFE.wrap(BaseProcess, "start", _watching_child)
    for name in ("posix_spawn", "posix_spawnp", "execv", "execve"):  # `os.spawnv` calls `execv`
        FOR_LIFE.wrap(os, name, _watching_launch)


def begin() -> None:
    """Forgets the programs of the run before."""
    global _run_pid
    _run_pid = os.getpid()
    _started.clear()


def doubtful() -> list[str]:
    """Names the programs that may have missed a private file, or been refused a write."""
    if not (_started or TREE.is_used):
        return []
    commands = [
        command
        for command, has_ended_well in _started
        if not has_ended_well() or _names_a_real_path(command)
    ]
    commands += TREE.notes("started")
    return sorted({os.path.basename(command.strip().partition(" ")[0]) for command in commands})


def is_the_users(through: tuple[str, ...] = _LAUNCHERS) -> bool:
    """Whether the present call came from the user's own code, through nothing but those modules."""
    return _asker(through) == "user"


def may_do_harm(arguments: object) -> bool:
    """Whether a program that is about to start could write to a file of the user's."""
    asker = _asker(_LAUNCHERS)
    return asker == "user" or (asker == "package" and _names_a_real_path(_as_text(arguments)))


def _asker(through: tuple[str, ...]) -> str:
    """Says whose code made the present call, passing over those modules. See `frames.owner`."""
    frame: types.FrameType | None = sys._getframe()
    while frame:
        module = str(frame.f_globals.get("__name__"))
        is_passing_on = is_wrapper(frame) or module.startswith(str(__package__))
        if not is_passing_on and module.partition(".")[0] not in through:
            return owner(frame)
        frame = frame.f_back
    return "user"


def _as_text(command: object) -> str:
    words = command if isinstance(command, (list, tuple)) else [command]
    return " ".join(os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in words)


def _names_a_real_path(command: str) -> bool:
    """Whether a word after the program's name is a path that leads past the private tree."""
    for mark in "\"'<>=;,()":
        command = command.replace(mark, " ")
    paths = (os.path.expanduser(os.path.expandvars(word)) for word in command.split()[1:])
    return any(
        TREE.original(path) == os.path.normpath(path) != os.sep
        and os.path.isdir(os.path.dirname(path))
        for path in paths
    )


def _note(command: object, has_ended_well: Callable[[], bool]) -> None:
    if os.getpid() == _run_pid:
        _started.append((_as_text(command), has_ended_well))
    elif TREE.root:  # this is a child of the run, which nobody will ask how the program ended
        TREE.note("started", _as_text(command))


@contextlib.contextmanager
def _starting(by_user: bool) -> Iterator[None]:
    """Readies the working directory and the streams that a new program inherits."""
    TREE.fill()
    with contextlib.ExitStack() as stack:
        if by_user and stderr_is_output:
            log = os.dup(2)
            stack.callback(os.close, log)
            stack.callback(os.dup2, log, 2)
            os.dup2(1, 2)
        yield


def _watching_popen(original: Function) -> Function:
    in_private_folder = redirected(TREE.enter, 10, "cwd")(original)

    def wrapped(process: Any, *args: Any, **kwargs: Any) -> None:
        with _starting(by_user := is_the_users()):
            in_private_folder(process, *args, **kwargs)
        if by_user:
            _note(process.args, lambda: process.poll() == 0)

    return wrapped


def _watching_system(original: Function) -> Function:
    def wrapped(command: Any) -> Any:
        with _starting(by_user := is_the_users()):
            status = original(command)
        if by_user:
            _note(command, lambda: status == 0)
        return status

    return wrapped


def _watching_launch(original: Function) -> Function:
    """Leaves the run in doubt, as these functions do not tell how the program ended."""

    def wrapped(path: Any, *args: Any, **kwargs: Any) -> Any:
        if is_the_users(("os",)):  # not through `subprocess`, which does tell
            _note(path, lambda: False)
        return original(path, *args, **kwargs)

    return wrapped


def _watching_child(original: Function) -> Function:
    """Notes a child of `multiprocessing`, whose exception would otherwise reach nobody."""

    def wrapped(process: Any) -> None:
        original(process)
        if is_the_users((*_LAUNCHERS, "multiprocessing")):
            exit_code = process._popen.poll
            # A daemon may still be running, and a pool terminates its workers.
            _note("multiprocessing", lambda: exit_code() in (0, None, -signal.SIGTERM))

    return wrapped
