"""Carries a function as its source, with the globals, closure and defaults that it has now."""

from __future__ import annotations

import ast
import builtins
import contextlib
import dis
import functools
import inspect
import linecache
import os
import sys
import types
from typing import Any

from ...core.syntax import package
from . import source
from .imports import is_importable
from .steps import Refused, Steps, inside


def undecorated(value: Any) -> Any:
    """What a decorator of Python's or torch's has wrapped in `value`, or else None."""
    if type(value) in (staticmethod, classmethod):
        return value.__func__
    if inspect.ismethod(value):  # it only shows its function's attributes
        return None
    if type(value) is property:
        return None if value.fset or value.fdel else value.fget
    home = getattr(value, "__globals__", {}).get("__name__", type(value).__module__)
    if callable(value) and package(home) in ("functools", "contextlib", "torch"):
        return getattr(value, "__dict__", {}).get("__wrapped__")
    return None


def _decorator(steps: Steps, wrapper: Any) -> str:
    """An expression for the decorator that made `wrapper`, whose own code is of no use."""
    if type(wrapper) in (staticmethod, classmethod, property):
        return steps.text(type(wrapper))
    if hasattr(wrapper, "cache_parameters"):
        options = (f"{name}={value}" for name, value in wrapper.cache_parameters().items())
        return f"{steps.text(functools.lru_cache)}({', '.join(options)})"
    home = getattr(wrapper, "__globals__", {}).get("__name__", type(wrapper).__module__)
    if home == "contextlib" and "_GeneratorContextManager" in wrapper.__code__.co_names:
        return steps.text(contextlib.contextmanager)
    cells = inspect.getclosurevars(wrapper).nonlocals if inspect.isfunction(wrapper) else {}
    context = getattr(cells.get("ctx_factory"), "__self__", None)
    if type(context).__module__ == "torch.autograd.grad_mode":
        return f"{steps.text(type(context))}({getattr(context, 'mode', '')})"
    name = getattr(wrapper, "__qualname__", "a function")
    raise Refused(f"{name} has a decorator from {home}; apply that in the compared code")


def has_own_def(value: Any) -> bool:
    """Whether `value`, under its decorators, is a `def` of the notebook or the calling script."""
    while (inner := undecorated(value)) is not None:
        value = inner
    if not isinstance(value, types.FunctionType) or value.__code__.co_name == "<lambda>":
        return False
    return not is_importable(value.__globals__.get("__name__"))


class Definition:
    """A function that is being written as a `def` with its decorators, or as a lambda."""

    def __init__(self, steps: Steps, value: Any) -> None:
        self._steps, self._wrappers = steps, []
        while (inner := undecorated(value)) is not None:
            self._wrappers.append(value)
            value = inner
        self.function: types.FunctionType = value
        self._scope = self.function.__globals__
        if (home := package(self._scope.get("__name__"))) in ("torch", "paddle"):
            raise Refused(f"{value.__qualname__} is private to {home}")
        self._source = source.find(value)
        self._code = list(source.nested_code(value.__code__))
        self._cells = dict(zip(value.__code__.co_freevars, value.__closure__ or ()))
        self._variables: dict[str, str] = {}
        """The program's variable for each of the function's globals and closure variables."""

    def text(self, name: str, owner: type | None = None) -> str:
        """The statement that defines it as `name`; with `owner`, indented for that class's body."""
        node = self._source.node
        source.drop_annotations(node, self.function.__code__)
        if self._is_in_own_class(owner):
            self._cells.pop("__class__", None)
        elif self._source.class_name:
            source.take_out_of_class(self._source)
        with inside(self.function.__qualname__):
            self._name_variables()
            source.use_globals(node, self._variables)
            self._write_defaults()
        if isinstance(node, ast.Lambda):
            return f"{name} = {ast.unparse(node)}"
        node.name = name
        node.decorator_list = [ast.Name(_decorator(self._steps, each)) for each in self._wrappers]
        return source.statement_text(self._source, "    " if owner else "")

    def places(self, text: str, lines_before: int = 0) -> dict[str, str]:
        """Where the user wrote each line of `text`, which is what `self.text` gave."""
        file = self.function.__code__.co_filename
        is_cell = linecache.cache.get(file, ())[1:2] == (None,)
        home = "its cell" if is_cell else os.path.basename(file)
        lines = source.original_lines(self._source.node, text)
        return {str(lines_before + new): f"line {old} of {home}" for new, old in lines.items()}

    def _is_in_own_class(self, owner: type | None) -> bool:
        if not owner or self._steps.expression_for(owner) != self._source.class_name:
            return False
        return "__class__" not in self._cells or self._cells["__class__"].cell_contents is owner

    def _name_variables(self) -> None:
        variables = self._steps.variables
        for each in (each for code in self._code for each in dis.get_instructions(code)):
            # LOAD_NAME is in the body of an inner class, which may set the name itself.
            is_global = each.opname.endswith("_GLOBAL") or (
                each.opname == "LOAD_NAME" and each.argval in self._scope
            )
            if is_global and each.argval.isidentifier() and each.argval != "__name__":
                self._variables[each.argval] = variables.for_global(self._scope, each.argval)
        for name, cell in self._cells.items():
            self._variables[name] = variables.for_cell(cell, name)

    def _write_defaults(self) -> None:
        """Puts in their present values, as the names in the `def` line may have changed since."""
        arguments, by_keyword = self._source.node.args, self.function.__kwdefaults__ or {}
        arguments.defaults = [
            ast.Name(self._steps.text(value)) for value in self.function.__defaults__ or ()
        ]
        arguments.kw_defaults = [
            ast.Name(self._steps.text(by_keyword[each.arg])) if each.arg in by_keyword else None
            for each in arguments.kwonlyargs
        ]

    def finish(self, subject: str, expression: str) -> None:
        """Arranges for all that the function reads. `expression` gives the function."""
        self._steps.postpone(self.function.__qualname__, self._assign_variables)
        if vars(self.function) and not self._wrappers:

            def write_attributes() -> None:
                attributes = self._steps.text(dict(vars(self.function)))
                self._steps.add(subject, f"vars({expression}).update({attributes})")

            self._steps.postpone(self.function.__qualname__, write_attributes)

    def _assign_variables(self) -> None:
        steps = self._steps
        for name, variable in self._variables.items():
            if name in self._cells:
                if self._cells[name] != types.CellType():
                    with inside(f"its variable {name}"):
                        self._assign(variable, self._cells[name].cell_contents)
            elif name in self._scope:
                with inside(f"its global {name}"):
                    self._assign(variable, value := self._scope[name])
                if isinstance(value, types.ModuleType):
                    self._import_submodules(variable, value)
                elif self._scope is steps.variables.notebook:
                    steps.from_notebook.append(name)
            elif variable != name and hasattr(builtins, name):  # the snippet hides that one
                self._assign(variable, getattr(builtins, name))

    def _assign(self, variable: str, value: Any) -> None:
        if variable not in self._steps.assigned:
            self._steps.assigned.add(variable)
            if (text := self._steps.text(value)) != variable:
                self._steps.add(variable, f"{variable} = {text}")

    def _import_submodules(self, variable: str, module: types.ModuleType) -> None:
        """`import xml.dom` binds only `xml`, so this looks for `dom` among the function's words."""
        if package(module.__name__) == "torch":
            return
        words = sorted({word for code in self._code for word in code.co_names})
        names = [module.__name__]
        for name in names:
            names += [f"{name}.{word}" for word in words if f"{name}.{word}" in sys.modules]
        for name in names[1:]:
            self._steps.add(variable, f"__import__({name!r})")


def carry_function(steps: Steps, value: Any) -> str:
    """Writes a function, or what a library's decorator has made of one. Returns its variable."""
    inner = undecorated(value)
    if inner is not None and not has_own_def(value):
        return steps.make(value, f"{_decorator(steps, value)}({steps.text(inner)})")
    definition = Definition(steps, value)
    own_name = definition.function.__name__
    name = steps.variable_for(value, own_name)
    text = definition.text(name)
    steps.add(name, text, "code", definition.places(text))
    if own_name not in (name, "<lambda>") and inspect.isfunction(value):
        steps.set_attribute(name, "__name__", repr(own_name))
    definition.finish(name, name)
    return name
