"""Carries a function as its source, with the globals, cells and defaults that it has now."""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import dis
import functools
import importlib
import inspect
import linecache
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any

from .imports import package
from .steps import Refused, Steps, inside

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _codes(inner)


@functools.lru_cache(64)
def _definitions(text: str) -> list[tuple[_Definition, str]]:
    """Each function in a file, outer ones first, with the name of the class around it."""
    with warnings.catch_warnings(action="ignore"):
        nodes: list[tuple[ast.AST, str]] = [(ast.parse(text), "_")]
    for node, owner in nodes:
        inner = node.name if isinstance(node, ast.ClassDef) else owner
        nodes += [(child, inner) for child in ast.iter_child_nodes(node)]
    return [(node, owner) for node, owner in nodes if isinstance(node, _Definition)]


@functools.lru_cache(16)
def _compiled(text: str) -> set[types.CodeType]:
    with warnings.catch_warnings(action="ignore"):
        return set(_codes(compile(text, "", "exec", dont_inherit=True)))


def _defines(node: _Definition, code: types.CodeType) -> bool:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    if (getattr(node, "name", "<lambda>"), first) != (code.co_name, code.co_firstlineno):
        return False
    if not isinstance(node, ast.Lambda):
        return True
    body = node.body  # a line may hold several lambdas
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = [i.positions for i in dis.get_instructions(code) if i.opname != "RETURN_VALUE"]
    spans = [
        ((p.lineno or 0, p.col_offset or 0), (p.end_lineno or 0, p.end_col_offset))
        for p in places
        if p and p.end_col_offset
    ]
    return all(start <= first and last <= end for first, last in spans)


def _find(function: types.FunctionType) -> tuple[_Definition, str]:
    code, name = function.__code__, function.__qualname__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    # A cell's text never changes, and pytest compiles something other than the file.
    may_change = text and linecache.cache[code.co_filename][1:2] != (None,)
    try:
        if may_change and "@pytest_ar" not in function.__globals__ and code not in _compiled(text):
            raise Refused(f"the file of {name} has changed since it ran; run it again")
        found = [pair for pair in _definitions(text) if _defines(pair[0], code)]
    except SyntaxError:
        found = []
    if not found:
        raise Refused(
            f"Python has kept no source for {name}. Define it in a file or an ordinary cell, "
            "not with exec, at the plain prompt, or under a magic such as %%time"
        )
    return found[-1]


def _source(node: _Definition, owner: str, code: types.CodeType) -> str:
    """Without what the `def` line evaluates, as the names in it may since have changed or gone."""
    node = copy.deepcopy(node)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    if not isinstance(node, ast.Lambda):
        vars(node).update(decorator_list=[], returns=None, type_params=[])
    free = ", ".join(name for name in code.co_freevars if name != "__class__")
    tree: Any = ast.parse(f"def _({free}):\n class {owner}: pass")
    tree.body[0].body[0].body = [ast.Expr(node) if isinstance(node, ast.Lambda) else node]
    if code.co_flags & __future__.annotations.compiler_flag:
        tree.body[:0] = ast.parse("from __future__ import annotations").body
    return ast.unparse(tree).replace("):\n\n", "):\n", 1) + "\n"


def _bind_globals(steps: Steps, function: types.FunctionType, scope: str) -> None:
    codes, known = list(_codes(function.__code__)), function.__globals__
    reads = (i for code in codes for i in dis.get_instructions(code))
    for name in (i.argval for i in reads if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")):
        if name not in known or name == "__name__" or not name.isidentifier():
            continue
        if (scope, name) not in steps.bound:
            steps.bound.add((scope, name))
            with inside(f"its global {name}"):
                steps.add(scope, f"{scope}[{name!r}] = {steps.text(known[name])}")
            if known is steps.notebook and not isinstance(known[name], types.ModuleType):
                steps.shared[name] = {"kind": "built", "value": f"{scope}[{name!r}]"}
        if isinstance(known[name], types.ModuleType) and package(known[name].__name__) != "torch":
            # `import xml.dom` binds only `xml`.
            modules, words = [known[name].__name__], {w for code in codes for w in code.co_names}
            for module in modules:
                modules += [m for w in sorted(words) if (m := f"{module}.{w}") in sys.modules]
            for module in modules[1:]:
                with contextlib.suppress(Refused):
                    steps.add(scope, f"{steps.text(importlib.import_module)}({module!r})")


def _fill(steps: Steps, function: types.FunctionType, name: str, scope: str) -> None:
    _bind_globals(steps, function, scope)
    for free, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        variable = steps.name_of(cell) or ""
        if (variable, "") not in steps.bound and cell != types.CellType():
            steps.bound.add((variable, ""))
            with inside(f"its variable {free}"):
                steps.add(variable, f"{variable}.cell_contents = {steps.text(cell.cell_contents)}")
    for attribute in ("__defaults__", "__kwdefaults__", "__dict__"):
        if value := getattr(function, attribute):
            steps.add(name, f"{name}.{attribute} = {steps.text(value)}")


def carry_function(steps: Steps, function: types.FunctionType) -> str:
    code, known = function.__code__, function.__globals__
    if package(known.get("__name__")) in ("torch", "paddle"):
        raise Refused(f"{function.__qualname__} is private to {package(known['__name__'])}")
    source = _source(*_find(function), code)
    scope = steps.make(
        known, "globals()" if known is steps.notebook else "{'__name__': '__main__'}"
    )
    cells = ", ".join(
        f"{free!r}: {steps.make(cell, f'{steps.text(types.CellType)}()')}"
        for free, cell in zip(code.co_freevars, function.__closure__ or ())
    )
    filename = f"<input {code.co_name} #{len(steps.steps)}>"
    lines = "".join(f"    {line!r}\n" for line in source.splitlines(True))
    made = f"_Rebuild.function({filename!r}, {scope}, {{{cells}}},\n{lines})"
    name = steps.make(function, made, "code")
    names = function.__name__, function.__qualname__
    steps.add(name, f"{name}.__name__, {name}.__qualname__ = {names!r}")
    steps.later(function.__qualname__, lambda: _fill(steps, function, name, scope))
    return name


def carry_wrapper(steps: Steps, wrapper: Any) -> str | None:
    """Applies a library's decorator again, as the wrapper's own code is of no use elsewhere."""
    inner = getattr(wrapper, "__dict__", {}).get("__wrapped__")
    home = getattr(wrapper, "__globals__", {}).get("__name__", type(wrapper).__module__)
    if inner is None or package(home) not in ("functools", "contextlib", "torch"):
        return None
    cells = inspect.getclosurevars(wrapper).nonlocals if inspect.isfunction(wrapper) else {}
    context = getattr(cells.get("ctx_factory"), "__self__", None)
    if hasattr(wrapper, "cache_parameters"):
        decorator = f"{steps.text(functools.lru_cache)}(**{wrapper.cache_parameters()})"
    elif home == "contextlib" and "_GeneratorContextManager" in wrapper.__code__.co_names:
        decorator = steps.text(contextlib.contextmanager)
    elif type(context).__module__ == "torch.autograd.grad_mode":
        mode = getattr(context, "mode", "")
        decorator = f"{steps.text(type(context))}({mode})"
    else:
        name = getattr(inner, "__qualname__", "a function")
        raise Refused(f"{name} has a decorator from {home}; apply that in the compared code")
    return steps.make(
        wrapper, f"{decorator}({steps.text(inner)})", "framework" if context else "data"
    )
