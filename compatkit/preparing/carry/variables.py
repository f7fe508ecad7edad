"""Names the variables of the program, which has one namespace for all its functions.

A thing keeps the name that the user gave it. Only if that is taken, as when two closures each have
a `count`, does the later one become `count__2`.
"""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import itertools
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...core.syntax import parse

PREBOUND = {"torch": "torch", "paddle": "paddle", "np": "numpy"}
"""The names that every snippet starts with, and their modules."""


class Variables:
    """Gives each name to one owner: the `id` of a value, or a key for one of the user's variables.

    `codes` are the snippets that will follow the program, and `taken` the names of earlier steps.
    """

    def __init__(
        self,
        inputs: Mapping[str, Any],
        notebook: dict[str, Any] | None,
        codes: Iterable[str],
        taken: Iterable[str],
    ) -> None:
        self._inputs, self.notebook, self._codes, self._taken = inputs, notebook, codes, taken
        self._suggested = {id(value): name for name, value in reversed([*inputs.items()])}
        self.read_by_functions: dict[str, None] = {}
        """The variables that carried functions use, in order."""

    @functools.cached_property
    def _owners(self) -> dict[str, object]:
        """Starts with the names that mean something to the snippet. None owns those it assigns."""
        modules = {name: sys.modules.get(module) for name, module in PREBOUND.items()}
        known = {**vars(builtins), **modules, **self._inputs}
        owners: dict[str, object] = {name: id(value) for name, value in known.items()}
        owners |= dict.fromkeys(name for code in self._codes for name in _assigned_names(code))
        owners |= {name: id(value) for name, value in (self.notebook or {}).items()}
        return owners | dict.fromkeys(self._taken)

    def claim(self, name: str, owner: object) -> str:
        """`name`, or if another owner has that, the first numbered form of it that is free."""
        forms = itertools.chain([name], (f"{name}__{number}" for number in itertools.count(2)))
        return next(form for form in forms if self._owners.setdefault(form, owner) == owner)

    def suggestion(self, value: Any) -> str | None:
        """The input or variable that holds `value`, if the program may use its name."""
        name: str | None = self._suggested.get(id(value))
        if name and (name in self.read_by_functions or self._owners[name] == id(value)):
            return name
        return None

    def for_global(self, scope: dict[str, Any], name: str) -> str:
        """The variable that stands for `name` among a function's globals, which may lack it."""
        if scope is self.notebook:
            self._owners.setdefault(name, None)
            return self._used(name, scope.get(name))
        value = scope.get(name, vars(builtins).get(name))
        is_input = name in self._inputs and self._inputs[name] is value
        if isinstance(value, (np.ndarray, np.generic)):  # the input becomes the framework's
            is_input = False
        owner = id(value) if is_input or _is_definition(value) else (id(scope), name)
        return self._used(self.claim(name, owner), value)

    def for_cell(self, cell: types.CellType, name: str) -> str:
        """The variable that stands for one of a closure's."""
        value = None if cell == types.CellType() else cell.cell_contents
        if name == "__class__":
            name = getattr(value, "__name__", "owner")
        return self._used(self.claim(name, id(value if _is_definition(value) else cell)), value)

    def _used(self, name: str, value: Any) -> str:
        self.read_by_functions[name] = None
        self._suggested.setdefault(id(value), name)
        return name


def _is_definition(value: Any) -> bool:
    """Whether it is a module, class or function. All that know it by one name share a variable."""
    return isinstance(value, (type, types.ModuleType)) or inspect.isroutine(value)


def _assigned_names(code: str) -> Iterator[str]:
    for node in ast.walk(parse(code) or ast.Pass()):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name
