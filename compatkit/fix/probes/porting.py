"""Runs a port in a worker: with its text for the user's files, and with no torch to import."""

from __future__ import annotations

import importlib.machinery
import os
import sys
import types
from typing import TYPE_CHECKING, Any

from ...worker.patches import Function, Patches

if TYPE_CHECKING:
    from ...worker.execute import Run
    from ...worker.program import Program


class _NoTorch:
    """An import hook that refuses torch."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name.partition(".")[0] == "torch":
            raise ModuleNotFoundError("a port must run without torch", name="torch")


def serve_files(run: Run) -> None:
    """Until the run ends, imports get the tool's `files`, by path, in place of those on disk."""
    files = (run.request["tool"] or {})["files"]

    def serving(real: Function) -> Function:
        def get_code(loader: Any, name: str) -> Any:
            text = files.get(os.path.abspath(loader.path))
            if text is None:
                return real(loader, name)
            return compile(text, loader.path, "exec", dont_inherit=True)

        return get_code

    if files:
        patches = Patches()
        patches.wrap(importlib.machinery.SourceFileLoader, "get_code", serving)
        run.at_end.append(patches.undo)


def _provide(run: Run, name: str, text: str) -> None:
    """Lets the port import the module of its helpers, which is not on disk."""
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(text, f"{name}.py", "exec", dont_inherit=True), vars(module))
    run.leaky = True


def attach(run: Run, program: Program) -> None:
    """Serves the ported files, and hides torch until the run ends."""
    serve_files(run)
    for name, text in (run.request["tool"] or {})["modules"].items():
        _provide(run, name, text)
    run.namespace.pop("torch", None)
    names = [name for name in sys.modules if name.partition(".")[0] == "torch"]
    hidden, finder = {name: sys.modules.pop(name) for name in names}, _NoTorch()
    sys.meta_path.insert(0, finder)
    run.at_end += lambda: sys.modules.update(hidden), lambda: sys.meta_path.remove(finder)
