"""Runs the user's code, script, notebook or module in this process, as Python itself would."""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import linecache
import os
import runpy
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core.errors import UsageError
from ..preparing import sources
from ..preparing.sources import Code
from ..worker.files import TREE
from .places import SHOWN_AS, place

_NUMBERS = itertools.count(1)


@contextlib.contextmanager
def _as_main(argv: list[str], folder: str, main: types.ModuleType) -> Iterator[None]:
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
    with _as_main(sys.argv, os.getcwd(), sys.modules["__main__"]):
        top = name.partition(".")[0]
        if not top.isidentifier() or not importlib.util.find_spec(top):
            raise UsageError(f"there is no module named {name!r}")

    def run() -> None:
        with _as_main([name, *args], os.getcwd(), sys.modules["__main__"]):
            runpy.run_module(name, run_name="__main__", alter_sys=True)

    return run


def of_code(
    code: Code, args: Sequence[str], namespace: dict[str, Any] | None
) -> tuple[Callable[[], None], list[str]]:
    """What runs it, and remarks on the magics that are left out."""
    found = sources.read(code, "python")
    source, given = found[""], os.fspath(code) if isinstance(code, os.PathLike) else "<code>"
    path = None
    if isinstance(code, os.PathLike):
        path = Path(TREE.original(full := Path(given).expanduser().absolute()) or full)
    # By "<input", the file protection knows the code for the user's own.
    filename = str(path) if path and not source.spans else f"<input {next(_NUMBERS)} of audit>"
    if filename != str(path):
        SHOWN_AS[filename] = given, source.spans
    linecache.cache[filename] = len(source.code), None, source.code.splitlines(True), filename
    try:
        compiled = compile(source.code, filename, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise UsageError(
            f"{place(filename, error.lineno or 1)} is not Python: {error.msg}"
        ) from None
    main = types.ModuleType("__main__")
    scope = vars(main) if namespace is None else namespace
    if path:  # what it saves beside itself is private too
        scope["__file__"] = os.path.join(TREE.enter(path.parent), path.name)
    for name, value in {"torch": torch, "np": np, "display": print}.items():
        if name != "display" or source.spans:
            scope.setdefault(name, value)

    def run() -> None:
        if not path:
            return exec(compiled, scope)
        with _as_main([given, *args], str(path.parent), main):
            exec(compiled, scope)

    return run, list(sources.remarks({"": source}))
