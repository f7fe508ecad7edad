"""Reads the remedies as text, so that the caller's process needs no Paddle."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.snippets import parse
from .tidy import free_names, import_line, unannotated

_NOT_WRAPPED = re.compile(r"^Module\.|\.[A-Z]\w*$|[^_]_$|\.(size|__setitem__)$")
"""What "*" leaves out: modules, classes, writes, and what in Paddle is no plain function."""


@dataclass(frozen=True)
class Remedy:
    name: str
    """What emitted code calls: a definition of the catalogue, or a dotted name in Paddle."""
    apis: tuple[str, ...]
    why: str
    kind: str
    link: str = ""
    when: str = ""
    wraps: bool = False

    @property
    def is_paddles(self) -> bool:
        """Whether it is only another spelling of something in Paddle."""
        return "." in self.name


@dataclass
class Catalogue:
    remedies: list[Remedy]
    definitions: dict[str, str]
    """Each top-level name's source."""
    _found: dict[str, list[Remedy]] = field(default_factory=dict)

    def for_api(self, api: str) -> list[Remedy]:
        """The most exact stand-in comes first: one that names `api` itself, and one of our own
        before Paddle's. Wrappers are listed innermost first."""
        if api not in self._found:
            names = {api, api.removeprefix("Tensor."), *["*"] * (not _NOT_WRAPPED.search(api))}
            fitting = [remedy for remedy in self.remedies if names.intersection(remedy.apis)]
            self._found[api] = sorted(
                fitting, key=lambda r: (not r.wraps and api not in r.apis, r.is_paddles)
            )
        return self._found[api]

    def source(self, names: Iterable[str]) -> tuple[list[str], list[str]]:
        """The imports and the definitions that `names` need, each after those it uses."""
        needed: dict[str, str] = {}

        def need(name: str, parents: tuple[str, ...] = ()) -> None:
            if name in self.definitions and name not in parents and name not in needed:
                text, uses = _as_emitted(self.definitions[name])
                for used in uses:
                    need(used, (*parents, name))
                needed[name] = text

        for name in names:
            need(name)
        imports = [text for text in needed.values() if text.startswith(("import ", "from "))]
        return imports, [text for text in needed.values() if text not in imports]


@functools.cache
def _as_emitted(source: str) -> tuple[str, list[str]]:
    """A definition as users read it, and the names that it uses."""
    text = unannotated(source)
    return text, [name.id for name in free_names(ast.parse(text).body[0])]


def _declare(found: Catalogue, call: ast.Call, name: str = "", why: str = "") -> None:
    words = " ".join(ast.literal_eval(argument) for argument in call.args)
    apis = re.sub(r"\bF\.", "nn.functional.", words).split()
    fields: dict[str, Any] = {"why": why}
    fields.update({str(each.arg): ast.literal_eval(each.value) for each in call.keywords})
    name = name or apis.pop(0)
    if "{n}" not in words:
        found.remedies.append(Remedy(name, tuple(apis), **fields))
        return
    for n in (1, 2, 3):
        found.definitions[f"{name}{n}d"] = f"{name}{n}d = functools.partial({name}, {n})"
        found.remedies.append(Remedy(f"{name}{n}d", tuple(a.format(n=n) for a in apis), **fields))


@functools.cache
def catalogue() -> Catalogue:
    found = Catalogue([], {name: f"import {name}" for name in ("functools", "operator")})
    for path in sorted(Path(__file__).with_name("remedies").glob("[!_]*.py")):
        text = path.read_text(encoding="utf-8")
        lines = text.split("\n")
        for node in ast.parse(text).body:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    found.definitions[alias.asname or alias.name] = import_line(node, alias)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                _declare(found, node.value)
            elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Assign):
                name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else node.name
                assert name not in found.definitions, f"{name} is defined twice in the catalogue"
                found.definitions[name] = "\n".join(lines[node.lineno - 1 : node.end_lineno])
                for mark in getattr(node, "decorator_list", ()):
                    why = (ast.get_docstring(node) or "").partition("\n\n")[0]  # type: ignore[arg-type]
                    _declare(found, mark, name, " ".join(why.split()))
    return found


def may_help(code: str) -> bool:
    """Whether `code` seems to use something that has a remedy. It only decides on a hint."""
    known = {api.rpartition(".")[2] for remedy in catalogue().remedies for api in remedy.apis}
    return any(
        isinstance(node, ast.BinOp | ast.AugAssign | ast.Compare | ast.Subscript)
        or getattr(node, "attr", getattr(node, "id", None)) in known
        for node in ast.walk(parse(code) or ast.Pass())
    )
