"""Stands in for Landlock: stops a run when Python can see it going past the private tree."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import programs
from .python import WRITING
from .tree import TREE

# Python's audit events
_STARTS_A_PROGRAM = {
    "subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.startfile",
}  # fmt: skip
_CHANGES_A_FILE = {"os.remove", "os.rmdir", "os.rename", "os.truncate"}


def install() -> None:
    """Watches this process for the rest of its life."""
    sys.addaudithook(_check)


def _check(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _STARTS_A_PROGRAM:
        if programs.may_do_harm(arguments[1] if len(arguments) > 1 else arguments[0]):
            TREE.refuse("it starts a program, whose writes cannot be kept private on this system")
    elif event in _CHANGES_A_FILE or (event == "open" and arguments[2] & WRITING):
        path = TREE.original(arguments[0])
        if path and path == os.path.abspath(os.fsdecode(arguments[0])):  # no wrapper led it away
            TREE.refuse(f"it changes {path} in a way that cannot be kept private on this system")
