"""Lets a case import the user's modules as Python would, and forgets them afterwards."""

from __future__ import annotations

import contextlib
import os
import sys
import types
from collections.abc import Iterator

from .frames import is_users

_NEVER_SHADOWED = {"torch", "paddle", "numpy", "os", "io", "abc", "site", "codecs", "encodings"}
"""The frameworks, and what Python has loaded before it looks beside a script."""


def shadowing(folder: str) -> list[str]:
    """The modules in `folder` that have the name of one that is loaded already."""
    found = []
    with contextlib.suppress(OSError):
        for entry in os.listdir(folder):
            name = entry.removesuffix(".py")
            if name in sys.modules and name not in (*_NEVER_SHADOWED, *sys.builtin_module_names):
                package = os.path.join(folder, entry, "__init__.py")
                found += [name] if name != entry or os.path.exists(package) else []
    return [name for name in found if name != "__main__"]


@contextlib.contextmanager
def beside(folder: str, cwd: str, shadowed: list[str]) -> Iterator[list[types.ModuleType]]:
    """Gives a list that ends up holding the modules that were newly imported."""
    hidden = {}
    if shadowed:
        names = [name for name in sys.modules if name.partition(".")[0] in shadowed]
        hidden = {name: sys.modules.pop(name) for name in names}
    path, count = sys.path[:], len(sys.modules)
    # Python lists a folder again when its time changes, which a private folder's does not.
    for entry in path:
        if folder.startswith(entry) or cwd.startswith(entry):
            sys.path_importer_cache.pop(entry, None)
    sys.path[:] = [folder, *path, cwd]
    imported: list[types.ModuleType] = []
    try:
        yield imported
    finally:
        for name in list(sys.modules)[count:] if len(sys.modules) > count else ():
            module = sys.modules[name]
            if not isinstance(module, types.ModuleType):
                continue
            if is_users(module) or vars(module).get("__file__", "") is None:  # or a plain folder
                del sys.modules[name]
            imported.append(module)
        for entry in set(sys.path).difference(path):
            sys.path_importer_cache.pop(entry, None)
        sys.path[:] = path
        sys.modules.update(hidden)
