"""Reads the remedies as text, so that the caller's process needs no Paddle."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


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


@dataclass
class Catalogue:
    remedies: list[Remedy]
    definitions: dict[str, tuple[str, list[str]]]
    """Each top-level name's source, and the names that it uses."""

    def for_api(self, api: str) -> list[Remedy]:
        """Those that name `api` itself come first."""
        shorthand = api.removeprefix("Tensor.")
        exact = [remedy for remedy in self.remedies if api in remedy.apis]
        return exact + [r for r in self.remedies if shorthand in r.apis and r not in exact]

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


def _declared(call: ast.Call, name: str = "", why: str = "") -> Remedy:
    apis = [ast.literal_eval(argument) for argument in call.args]
    fields = {"why": why, **{str(k.arg): ast.literal_eval(k.value) for k in call.keywords}}
    return Remedy(name or apis.pop(0), tuple(apis), **fields)  # type: ignore[arg-type]


@functools.cache
def catalogue() -> Catalogue:
    found = Catalogue([], {})
    for path in sorted(Path(__file__).with_name("remedies").glob("[!_]*.py")):
        text = path.read_text(encoding="utf-8")
        lines = text.split("\n")
        for node in ast.parse(text).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names if not getattr(node, "level", 0) else ():
                    line = f"{origin}import {ast.unparse(alias)}"
                    found.definitions[alias.asname or alias.name] = line, []
                continue
            if isinstance(node, ast.Expr):
                if isinstance(node.value, ast.Call):
                    found.remedies.append(_declared(node.value))
                continue
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                name, why = node.name, (ast.get_docstring(node) or "").partition("\n\n")[0]
                marks = [mark for mark in node.decorator_list if isinstance(mark, ast.Call)]
                found.remedies += (_declared(mark, name, " ".join(why.split())) for mark in marks)
            else:
                assert isinstance(node, ast.Assign | ast.AnnAssign), f"{path}:{node.lineno}"
                name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            assert name not in found.definitions, f"{name} is defined twice in the catalogue"
            body = "\n".join(
                line.partition("  # type:")[0] for line in lines[node.lineno - 1 : node.end_lineno]
            )
            found.definitions[name] = (
                body,
                [n.id for n in ast.walk(node) if isinstance(n, ast.Name)],
            )
    return found
