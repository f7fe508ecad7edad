"""A tool that lists a framework's public names, and reads their signatures."""

from __future__ import annotations

import ast
import contextlib
import dis
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...worker.execute import Run
    from ...worker.program import Program

_OPERATORS = re.compile(
    r"__([ri]?(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor|lshift|rshift)"
    r"|eq|ne|lt|le|gt|ge|neg|pos|abs|invert|[gs]etitem|len|iter|contains|bool|int|float)__"
)

_FALLS_BACK = re.compile(r"(?<=__)i(?=(add|sub|mul|\w+div|mod|pow|matmul|and|x?or|.shift)__)")
"""Without an `__iadd__`, Python calls `__add__`."""


def _attributes(owner: Any) -> set[str]:
    """Those that only a class's instances have, such as `training` and `param_groups`."""
    if not (inspect.isclass(owner) and inspect.isfunction(make := inspect.unwrap(owner.__init__))):
        return set()
    stored = {each.argval for each in dis.get_instructions(make) if each.opname == "STORE_ATTR"}
    return {*stored, *inspect.get_annotations(owner)} - {*dir(owner)}


def _find(lib: Any, name: str) -> Any:
    """None if it is absent, which is also how `paddle.compat` answers for any name."""
    for part in name.split(".") if name else ():
        if not hasattr(lib, part) and isinstance(lib, ModuleType):
            with contextlib.suppress(Exception):
                importlib.import_module(f"{lib.__name__}.{part}")
        if not hasattr(lib, part):
            if part in _attributes(lib):
                return part
            part = (
                "__getitem__" if part in ("__iter__", "__contains__") else _FALLS_BACK.sub("", part)
            )
        if (lib := getattr(lib, part, None)) is None:
            break
    return lib


def _documented(thing: Any) -> list[str] | None:
    """A function in C++ opens its docstring with its signature."""
    found = re.match(r"\s*(?:[\w.]+)\((.*?)\)(?: ->|\s*$)", str(thing.__doc__), re.S | re.M)
    if not found:
        return None
    try:
        function: Any = ast.parse(f"def f({found[1].replace(chr(92), '')}): pass").body[0]
    except SyntaxError:
        return found[1].split(", ")
    for each in ast.walk(function.args):
        if isinstance(each, ast.arg):
            each.annotation = None
    return re.split(r", (?=\*|\w+=|\w+(?:,|$))(?![^(\[]*[)\]])", ast.unparse(function.args))


def _parameters(thing: Any) -> list[str] | None:
    """Such as ["x", "dim=-1", "*", "out=None"]. None if there is no signature to be had."""
    if not callable(thing):
        return None
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        parameters = None
    if parameters is None or (parameters and all("VAR" in each.kind.name for each in parameters)):
        return _documented(thing)
    found: list[str] = []
    for each in parameters:
        if each.kind is each.KEYWORD_ONLY and not any(text[0] == "*" for text in found):
            found.append("*")
        text = str(each.replace(annotation=each.empty))
        found.append(re.sub(r"<(?:built-in )?(?:function|class) '?([\w.]+).*>", r"\1", text))
    return [re.sub(r" at 0x\w+| from '.*'", "", text) for text in found if text != "self"]


def _members(owner: Any) -> Iterator[str]:
    """Without what a module has only imported for its own use."""
    for name in [*dir(owner), *sorted(_attributes(owner))]:
        member = getattr(owner, name, None)
        home = str(getattr(member, "__module__", None) or type(member).__module__)
        is_ours = not isinstance(owner, ModuleType) or home.startswith("torch")
        is_listed = name in getattr(owner, "__all__", ()) and name != "torch"
        if (is_ours or is_listed) and (
            name[0] != "_" or (_OPERATORS.fullmatch(name) and owner.__name__ == "Tensor")
        ):
            yield name


def _rejects(function: Any, keyword: str) -> bool:
    """A signature does not show the aliases that a decorator adds, so this tries it."""
    try:
        function(**{keyword: None})
    except Exception as error:
        return bool(re.search(rf"unexpected keyword argument.*'{keyword}'", str(error)))
    return False


def attach(run: Run, program: Program) -> None:
    """Gives the parameters of each of the tool's `names` that exists, and of all in its `scopes`.

    `modules` are the other public modules, which are not looked into. `rejected` has those of the
    tool's `keywords`, each written "name:keyword", that the name does not take.
    """
    lib, tool = run.adapter.lib, run.request["tool"] or {}
    names, modules = list(tool.get("names", ())), []
    for scope in tool.get("scopes", ()):
        owner, prefix = _find(lib, scope), f"{scope}." if scope else ""
        names += [prefix + name for name in _members(owner)]
        inside = pkgutil.iter_modules(getattr(owner, "__path__", ()))
        modules += [prefix + each.name for each in inside if each.name[0] != "_"]
    things = {}
    for name in names:
        with contextlib.suppress(Exception):  # `paddle.classes` raises for a name that it lacks
            things[name] = _find(lib, name)
    constants = {"newaxis"} & set(dir(lib))  # which is None
    signatures = {n: _parameters(e) for n, e in things.items() if e is not None or n in constants}
    pairs = (each.split(":") for each in tool.get("keywords", ()))
    rejected = [[name, keyword] for name, keyword in pairs if _rejects(_find(lib, name), keyword)]
    run.report["extra"] = {"signatures": signatures, "modules": modules, "rejected": rejected}
    run.leaky = True
