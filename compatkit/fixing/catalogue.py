"""Reads the remedies as text, so that the caller's process needs no Paddle."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .tidy import free_names, import_line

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
    rank: int | None = None
    """What the definition takes first, if it serves an API such as "F.max_pool{n}d"."""

    @property
    def is_paddles(self) -> bool:
        """Whether it is only another spelling of something in Paddle."""
        return "." in self.name


@dataclass
class Catalogue:
    remedies: list[Remedy]
    definitions: dict[str, tuple[str, list[str]]]
    """Each top-level name's source, and the names that it uses."""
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
                text, uses = self.definitions[name]
                for used in uses:
                    need(used, (*parents, name))
                needed[name] = text

        for name in names:
            need(name)
        imports = [text for text in needed.values() if text.startswith(("import ", "from "))]
        return imports, [text for text in needed.values() if text not in imports]


def _declared(call: ast.Call, name: str = "", why: str = "") -> list[Remedy]:
    words = " ".join(ast.literal_eval(argument) for argument in call.args)
    apis = re.sub(r"\bF\.", "nn.functional.", words).split()
    fields: dict[str, Any] = {
        "why": why,
        **{str(k.arg): ast.literal_eval(k.value) for k in call.keywords},
    }
    name = name or apis.pop(0)
    ranks = (1, 2, 3) if "{n}" in words else (None,)
    return [Remedy(name, tuple(api.format(n=n) for api in apis), **fields, rank=n) for n in ranks]


@functools.cache
def catalogue() -> Catalogue:
    found = Catalogue([], {name: (f"import {name}", []) for name in ("functools", "operator")})
    for path in sorted(Path(__file__).with_name("remedies").glob("[!_]*.py")):
        text = path.read_text(encoding="utf-8")
        lines = text.split("\n")
        for node in ast.parse(text).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names if not getattr(node, "level", 0) else ():
                    found.definitions[alias.asname or alias.name] = import_line(node, alias), []
                continue
            if isinstance(node, ast.Expr):
                if isinstance(node.value, ast.Call):
                    found.remedies += _declared(node.value)
                continue
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                name, why = node.name, (ast.get_docstring(node) or "").partition("\n\n")[0]
                marks = [mark for mark in node.decorator_list if isinstance(mark, ast.Call)]
                for mark in marks:
                    found.remedies += _declared(mark, name, " ".join(why.split()))
            else:
                assert isinstance(node, ast.Assign), f"{path}:{node.lineno}"
                name = ast.unparse(node.targets[0])
            assert name not in found.definitions, f"{name} is defined twice in the catalogue"
            body = "\n".join(lines[node.lineno - 1 : node.end_lineno])
            found.definitions[name] = body, [each.id for each in free_names(node)]
    return found
