"""Runs the user's code, script, notebook or module in this process, as Python itself would."""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import linecache
import os
import runpy
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...core.errors import UsageError
from ...preparing import sources
from ...preparing.sources import Code
from ...worker.files import TREE
from ...worker.frames import OURS
from ..log import Log
from ..places import SHOWN_AS, place
from .watching import note_stop, watching

_NUMBERS = itertools.count(1)


def record(run: Callable[[], None], log: Log, repeats: float) -> None:
    """Runs a program, and fills the log. If it fails, its traceback is printed as Python would."""
    with watching(log, repeats, block=None):
        try:
            run()
        except BaseException as error:
            note_stop(log, error)
            if isinstance(error, Exception):
                shown = traceback.TracebackException.from_exception(error)
                shown.stack[:] = [at for at in shown.stack if not at.filename.startswith(OURS)]
                shown.print()


@contextlib.contextmanager
def _as_main(argv: list[str], folder: str, main: types.ModuleType) -> Iterator[None]:
    """Sets the arguments, the import path and the main module as `python` does."""
    before = sys.argv, sys.modules["__main__"]
    sys.argv, sys.modules["__main__"] = argv, main
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.argv, sys.modules["__main__"] = before
        with contextlib.suppress(ValueError):
            sys.path.remove(folder)


def of_module(name: str, args: Sequence[str]) -> Callable[[], None]:
    """Returns a function that runs the module as `python -m` does."""
    with _as_main(sys.argv, os.getcwd(), sys.modules["__main__"]):
        top = name.partition(".")[0]
        if not top.isidentifier() or not importlib.util.find_spec(top):
            raise UsageError(f"there is no module named {name!r}")

    def run() -> None:
        with _as_main([name, *args], os.getcwd(), sys.modules["__main__"]):
            runpy.run_module(name, run_name="__main__", alter_sys=True)

    return run


def of_code(
    code: Code, args: Sequence[str], namespace: dict[str, Any] | None, log: Log
) -> Callable[[], None]:
    """Returns a function that runs text, a script or a notebook. The log is told of its magics."""
    source = sources.read(code, "python")[""]
    log.remarks += sources.remarks({"": source})
    name, path = "<code>", None
    if isinstance(code, os.PathLike):
        name = os.fspath(code)
        absolute = Path(name).expanduser().absolute()
        path = Path(TREE.original(absolute) or absolute)
    compiled = _compile(source, name, path)
    main = types.ModuleType("__main__")
    scope = vars(main) if namespace is None else namespace
    scope.setdefault("torch", torch)
    scope.setdefault("np", np)
    if source.spans:  # a notebook
        scope.setdefault("display", print)
    if path:  # what it saves beside itself is private too
        scope["__file__"] = os.path.join(TREE.enter(path.parent), path.name)

    def run() -> None:
        with _as_main([name, *args], str(path.parent), main) if path else contextlib.nullcontext():
            exec(compiled, scope)

    return run


def _compile(source: sources.Source, name: str, path: Path | None) -> types.CodeType:
    """Compiles it so that its lines can be found again, and are reported under `name`."""
    if path and not source.spans:
        filename = str(path)
    else:  # by "<input", the file protection knows the code for the user's own
        filename = f"<input {next(_NUMBERS)} of audit>"
        SHOWN_AS[filename] = name, source.spans
    linecache.cache[filename] = len(source.code), None, source.code.splitlines(True), filename
    try:
        return compile(source.code, filename, "exec", dont_inherit=True)
    except SyntaxError as error:
        where = place(filename, error.lineno or 1)
        raise UsageError(f"{where} is not Python: {error.msg}") from None
