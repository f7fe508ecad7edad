"""Runs a port in a worker: with its text for the user's files, and with no torch to import."""

from __future__ import annotations

import io
import sys
from typing import TYPE_CHECKING, Any

from ...worker.files import TREE

if TYPE_CHECKING:
    from ...worker.execute import Run
    from ...worker.program import Program


class _NoTorch:
    """An import hook that refuses torch."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name.partition(".")[0] == "torch":
            raise ModuleNotFoundError("a port must run without torch", name="torch")


def give_files(run: Run) -> None:
    """Puts the tool's `files`, texts or bytes, at their paths among the run's private files."""
    for path, content in (run.request["tool"] or {})["files"].items():
        TREE.give(path, io.BytesIO(content.encode() if isinstance(content, str) else content))


def hide_torch(run: Run) -> None:
    """Until the run ends."""
    run.namespace.pop("torch", None)
    names = [name for name in sys.modules if name.partition(".")[0] == "torch"]
    hidden, finder = {name: sys.modules.pop(name) for name in names}, _NoTorch()
    sys.meta_path.insert(0, finder)
    run.at_end += lambda: sys.modules.update(hidden), lambda: sys.meta_path.remove(finder)


def attach(run: Run, program: Program) -> None:
    give_files(run)
    hide_torch(run)
