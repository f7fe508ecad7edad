"""Carries what a worker can import for itself, as an import under its most public name."""

from __future__ import annotations

import builtins
import os
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core.syntax import package
from .steps import Refused, Steps

# torch's compiled functions do not say where they are public. `F.conv2d` is `torch.conv2d` too.
_TORCH_HOMES = ("torch.nn.functional", "torch", "torch.linalg", "torch.fft", "torch.special")


def _folder(name: str) -> Path | None:
    """What must be on `sys.path` for a module that is not installed."""
    top = sys.modules.get(package(name))
    places = list(getattr(top, "__path__", None) or [getattr(top, "__file__", None)])
    if not places[0] or package(name) in ("torch", "paddle", "compatkit"):
        return None
    folder = Path(places[0]).resolve().parent
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return None if any(folder.is_relative_to(Path(p).resolve()) for p in installed) else folder


def is_importable(name: str | None) -> bool:
    """Whether a worker may import this module. A notebook or the calling script would run again."""
    module = sys.modules.get(name or "")
    if not name or name == "__main__" or not getattr(module, "__spec__", module):
        return False
    if not _folder(name):
        return True
    frame: types.FrameType | None = sys._getframe()
    while frame and frame.f_globals is not vars(module):
        frame = frame.f_back
    return frame is None


def _step_kind(steps: Steps, module: str, subject: str) -> str:
    """The kind of step that imports from this module. Lets the worker find the module first."""
    if not (folder := _folder(module)):
        return "framework" if package(module) == "torch" else "data"
    if folder != (here := Path.cwd().resolve()):
        path = str(folder.relative_to(here) if folder.is_relative_to(here) else folder)
        steps.add(subject, f"__import__('sys').path.insert(0, {path.replace(os.sep, '/')!r})")
    return "code"


def _import(steps: Steps, value: Any, module: str, member: str | None = None) -> str:
    """Writes an import of a module, or of a `member` of it. Returns the variable."""
    wanted = member or module
    name = steps.variable_for(
        value, None if steps.variables.suggestion(value) else wanted.rpartition(".")[2]
    )
    if name not in vars(builtins) or vars(builtins)[name] is not value:
        statement = f"from {module} import {member}" if member else f"import {module}"
        alias = "" if name == wanted else f" as {name}"
        steps.add(name, statement + alias, _step_kind(steps, module, name))
    return name


def is_installed(module: types.ModuleType) -> bool:
    """Whether the module is a library, and not one of the user's files."""
    return is_importable(module.__name__) and not _folder(module.__name__)


def carry_module(steps: Steps, module: types.ModuleType) -> str:
    """Writes the import of a module, and returns its variable."""
    name = module.__name__
    if name == "__main__" or name not in sys.modules:
        raise Refused(f"the module {name} cannot be imported by another process")
    return _import(steps, module, name)


def _homes(value: Any) -> Iterator[str]:
    """The modules that may hold `value`, the most public first."""
    owner = getattr(value, "__objclass__", type(value))
    home = getattr(value, "__module__", None) or owner.__module__
    if package(home) == "torch" and not isinstance(value, (type, types.FunctionType)):
        yield from _TORCH_HOMES
    if is_importable(home):
        parts = home.split(".")
        yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))
    if package(home) == "torch":
        yield from _TORCH_HOMES


def carry_import(steps: Steps, value: Any) -> str | None:
    """An expression for `value`, if a module holds it under some name."""
    own, *path = str(getattr(value, "__qualname__", "")).split(".")
    title = getattr(value, "__name__", "")
    for home in _homes(value):
        members = getattr(sys.modules.get(home), "__dict__", {})
        names = [name for name, member in list(members.items()) if member is value]
        names.sort(key=lambda name: (name != title, name[0] == "_"))
        if names and (names[0][0] != "_" or names[0] in (own, title)):
            return _import(steps, value, home, names[0])
        holder = members.get("Tensor" if home == "torch" and own == "TensorBase" else own)
        for name in path[:-1]:
            holder = getattr(holder, name, None)
        if path and isinstance(holder, type) and getattr(holder, path[-1], None) is value:
            kind = "framework" if package(home) == "torch" else "data"
            return steps.make(value, f"{steps.text(holder)}.{path[-1]}", kind)
    return None
