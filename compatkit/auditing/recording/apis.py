"""Gives torch's functions and classes their public names, and finds them by those."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import torch

FUNCTION_MODULES = ("torch", "torch.nn.functional", "torch.linalg", "torch.fft", "torch.special")


def is_torchs(thing: Any) -> bool:
    """Whether torch defines this class or function."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "torch"


def is_definition(thing: Any) -> bool:
    """Whether it is a class or a function, and so may have a `public_name`."""
    return inspect.isclass(thing) or inspect.isroutine(thing)


def torchs_class(owner: Any) -> Any:
    """An object's class, or the one of torch's that the user's own is derived from."""
    return next(filter(is_torchs, type(owner).__mro__))


@functools.lru_cache(4096)
def public_name(thing: Any) -> str:
    """The shortest name of one of torch's functions or classes; "" if it has none."""
    modules = []
    if is_torchs(thing):
        parts = thing.__module__.split(".")
        modules = [".".join(parts[: end + 1]) for end in range(len(parts))]
    if not inspect.isclass(thing):
        modules = [*FUNCTION_MODULES, *modules]
    own = getattr(thing, "__name__", "")
    for module in modules:
        members = getattr(sys.modules.get(module), "__dict__", {})
        if names := [name for name, member in members.items() if member is thing]:
            return f"{module}.{own if own in names else names[0]}"
    return ""


def written_name(node: Any, scope: Mapping[str, Any]) -> str:
    """Such as "torch.nn.functional.pad" for the node of `F.pad`; "" if it is not under torch."""
    path: list[str] = []
    while isinstance(node, ast.Attribute):
        path, node = [node.attr, *path], node.value
    root: Any = scope.get(node.id) if isinstance(node, ast.Name) else None
    name = ""
    if isinstance(root, ModuleType):
        name = root.__name__
    elif is_definition(root):
        name = public_name(root)
    return ".".join([name, *path]) if name.partition(".")[0] == "torch" else ""


def resolve(api: str) -> Any:
    """The object behind a dotted name, or None. Nothing is imported for it."""
    found: Any = torch
    for part in api.split(".")[1:]:
        found = inspect.getattr_static(found, part, None)
    return found


def module_of(api: str) -> str:
    """The module that is or has this name; "" if a class has it, or torch itself."""
    names = (api, api.rpartition(".")[0])
    return next((each for each in names if each.startswith("torch.") and each in sys.modules), "")
