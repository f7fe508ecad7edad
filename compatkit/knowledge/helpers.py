"""Reads the helpers in `topics/*.py` as text, so that the caller's process needs no Paddle."""

from __future__ import annotations

import ast
import collections
import functools
import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..core.syntax import parse
from .entries import TOPICS, entries
from .remedy import Remedy, apis_in

_NOT_WRAPPED = re.compile(r"^Module\.|\.[A-Z]\w*$|[^_]_$|\.(size|__setitem__)$")
"""What "*" leaves out: modules, classes, writes, and what in Paddle is no plain function."""
_SHORT_DOCSTRING = re.compile(r'(.*:)\n    """(.*)"""\n+(?=    )')
"""One that fits beside the first line is emitted there, as a comment."""


def bound_names(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(
            name := getattr(node, "arg" if isinstance(node, ast.arg) else "name", 0), str
        ):
            names.add(name)  # a parameter, def, class, `except ... as` or a pattern
    return names


def free_names(definition: ast.AST) -> list[str]:
    """The globals and builtins that a top-level definition reads."""
    local = bound_names(definition) - {getattr(definition, "name", "")}
    return [n.id for n in ast.walk(definition) if isinstance(n, ast.Name) and n.id not in local]


@functools.cache
def _as_emitted(source: str) -> tuple[str, list[str]]:
    """A definition without its annotations, which would double a signature; and what it uses."""
    lines = source.split("\n")
    nodes = ast.walk(ast.parse(source))
    typed: list[Any] = [n for n in nodes if isinstance(n, ast.AnnAssign) or vars(n).get("returns")]
    for node in sorted(typed, key=lambda node: -node.lineno):
        first, indent = node.lineno - 1, " " * node.col_offset
        if isinstance(node, ast.AnnAssign):
            lines[first] = f"{indent}{ast.unparse(node.target)} ={lines[first].partition(' =')[2]}"
            continue
        for each in ast.walk(node.args):
            if isinstance(each, ast.arg):
                each.annotation = None
        start = f"{indent}def {node.name}("
        last = next(at for at in range(first, len(lines)) if lines[at].endswith((":", ": ...")))
        text = (
            start + ast.unparse(node.args).replace("'", '"') + "):" + lines[last].rpartition(":")[2]
        )
        lines[first : last + 1] = textwrap.wrap(
            text, 100, subsequent_indent=" " * len(start), break_on_hyphens=False
        )
    text = re.sub(r"\(dict\[.*\]\):", "(dict):", "\n".join(lines))
    text = re.sub(r"  # (type: ignore|noqa).*", "", text)
    if (found := _SHORT_DOCSTRING.match(text)) and len(found[1] + found[2]) <= 96:
        text = f"{found[1]}  # {found[2]}\n{text[found.end() :]}"
    return text, free_names(ast.parse(text).body[0])


@dataclass
class Catalogue:
    """Every remedy, and the source of the helpers that a port may copy."""

    remedies: list[Remedy]
    definitions: dict[str, str]
    """Each top-level name's source."""
    _found: dict[str, list[Remedy]] = field(default_factory=dict)

    def for_api(self, api: str, op: str = "") -> list[Remedy]:
        """Also those of the `op` that it is another name for. Wrappers come innermost first."""
        if api not in self._found:
            names = {api, api.removeprefix("Tensor."), op, "" if _NOT_WRAPPED.search(api) else "*"}
            self._found[api] = [each for each in self.remedies if names.intersection(each.apis)]
        return self._found[api]

    def source(self, names: Iterable[str], more: Mapping[str, str] | None = None) -> dict[str, str]:
        """The imports and the definitions that `names` need, each after those it uses.

        `more` are further definitions, which may use the catalogue's.
        """
        needed, definitions = (
            dict[str, str](),
            collections.ChainMap({**(more or {})}, self.definitions),
        )

        def need(name: str, parents: tuple[str, ...] = ()) -> None:
            if name in definitions and name not in parents and name not in needed:
                text, uses = _as_emitted(definitions[name])
                for used in uses:
                    need(used, (*parents, name))
                needed[name] = text

        for name in names:
            need(name)
        return needed


def _declare(found: Catalogue, call: ast.Call, name: str, why: str) -> None:
    words = [ast.literal_eval(argument) for argument in call.args]
    fields: dict[str, Any] = {"why": why}
    fields.update({str(each.arg): ast.literal_eval(each.value) for each in call.keywords})
    by_choice: dict[str, list[str]] = {}
    for api, choice in apis_in(" ".join(words)):
        by_choice.setdefault(choice, []).append(api)
    for n, apis in by_choice.items():
        found.remedies.append(Remedy(f"{name}{n}d" if n else name, tuple(apis), **fields))
        if n and found.definitions[name].startswith("class "):
            found.definitions[f"{name}{n}d"] = f"class {name}{n}d({name}):\n    n = {n}"
        elif n:
            found.definitions[f"{name}{n}d"] = f"{name}{n}d = functools.partial({name}, {n})"


@functools.cache
def catalogue() -> Catalogue:
    found = Catalogue([], {name: f"import {name}" for name in ("functools", "operator")})
    for path in sorted(TOPICS.glob("[!_]*.py")):
        text = path.read_text(encoding="utf-8")
        lines = text.split("\n")
        for node in ast.parse(text).body:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    found.definitions[alias.asname or alias.name] = f"import {ast.unparse(alias)}"
            elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Assign):
                name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else node.name
                assert name not in found.definitions, f"{name} is defined twice in the catalogue"
                found.definitions[name] = "\n".join(lines[node.lineno - 1 : node.end_lineno])
                for mark in getattr(node, "decorator_list", ()):
                    why = (ast.get_docstring(node) or "").partition("\n\n")[0]  # type: ignore[arg-type]
                    _declare(found, mark, name, " ".join(why.split()))
    found.remedies += (name for each in entries().values() for name in each.names)
    return found


def helpers_in(ports: Iterable[tuple[str, str]]) -> str:
    """The helpers that some ports define, once each. Each port comes with its own lines."""
    imports, definitions = set[str](), dict[str, None]()
    for code, own in ports:
        taken = bound_names(parse(own) or ast.Pass())
        for node in ast.parse(code).body:
            if isinstance(node, ast.Import):
                imports.add(ast.unparse(node))
            elif (name := _defined(node)) and name not in taken:
                definitions[str(ast.get_source_segment(code, node))] = None
    return "\n\n".join(["\n".join(sorted(imports)), *definitions]) if definitions else ""


def _defined(node: ast.stmt) -> str:
    """The name that a top-level statement gives a helper, or ""."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name
    name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else ""
    return name if name in catalogue().definitions else ""
