"""Lets a case import the user's modules as Python would, and forgets them afterwards."""

from __future__ import annotations

import os
import sys
import types

from .frames import is_users

_NEVER_SHADOWED = {
    "torch", "paddle", "numpy", "os", "io", "abc", "site", "codecs", "encodings", "__main__",
    *sys.builtin_module_names,
}  # fmt: skip
"""The frameworks, and what Python has loaded before it looks beside a script."""
_OURS = __name__.partition(".")[0] + "."


class UserModules:
    """Makes the user's folders importable for each case of a job, between `begin` and `end`."""

    def __init__(self, cwd: str) -> None:
        self._cwd, self._folder = cwd, ""
        self._path, self._entries = sys.path[:], frozenset(sys.path)
        self._shadowing: list[str] = []
        self._above: list[str] = []
        """The entries of the path that hold the user's folders."""
        self._shadowed: list[str] = []
        """The loaded modules that have those names, with their submodules."""
        self._hidden: dict[str, types.ModuleType] = {}
        self._module_count = 0

    def begin(self, folder: str) -> None:
        """Puts a script's folder first on the path, and hides the modules that it shadows."""
        if folder != self._folder:
            self._folder, self._shadowing = folder, _shadowing(folder)
            self._shadowed = []
            self._above = [
                each for each in self._path if folder.startswith(each) or self._cwd.startswith(each)
            ]
        if self._shadowing:
            self._hide()
        # Python lists a folder again when its time changes, which a private folder's does not.
        for entry in self._above:
            sys.path_importer_cache.pop(entry, None)
        sys.path[:] = [folder, *self._path, self._cwd]
        self._module_count = len(sys.modules)

    def _hide(self) -> None:
        self._shadowed = self._shadowed or [
            name for name in sys.modules if name.partition(".")[0] in self._shadowing
        ]
        self._hidden = {
            each: sys.modules.pop(each) for each in self._shadowed if each in sys.modules
        }

    def end(self) -> list[types.ModuleType]:
        """Undoes `begin`, and forgets the user's modules. Returns what the case imported."""
        imported = []
        if len(sys.modules) > self._module_count:
            self._shadowed = []
            for name, module in list(sys.modules.items())[self._module_count :]:
                if isinstance(module, types.ModuleType) and not name.startswith(_OURS):
                    imported.append(module)
                    is_plain_folder = vars(module).get("__file__", "") is None
                    if is_plain_folder or is_users(module):
                        del sys.modules[name]
        for entry in sys.path:
            if entry not in self._entries:
                sys.path_importer_cache.pop(entry, None)
        sys.path[:] = self._path
        sys.modules.update(self._hidden)
        self._hidden = {}
        return imported


def _shadowing(folder: str) -> list[str]:
    """Names the modules in `folder` that have the name of one that is loaded already."""
    try:
        entries = os.listdir(folder)
    except OSError:
        return []
    found = []
    for entry in entries:
        name = entry.removesuffix(".py")
        is_taken = name in sys.modules and name not in _NEVER_SHADOWED
        if is_taken and (
            name != entry or os.path.exists(os.path.join(folder, name, "__init__.py"))
        ):
            found.append(name)
    return found
