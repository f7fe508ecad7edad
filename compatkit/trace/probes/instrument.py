"""Puts a probe after each statement of a program. Both sides number their probes alike."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

_SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr)
_WRITERS = ("backward", "step", "zero_grad", "clear_grad", "set_value", "load_state_dict")
_WEIGHTS = ("weight", "parameters", "named_parameters", "state_dict", "param_groups")


class Site(NamedTuple):
    kind: str
    """statement, value (returned, or the program's result), branch, call, loop or iteration."""
    line: int
    end: int
    reads: tuple[str, ...]
    mentions: frozenset[str]
    calls: bool
    writes: bool
    """Whether it may change a tensor in place."""
    weights: bool
    """Whether it takes weights out of a module."""


def _writes(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        name = str(getattr(node.func, "attr", getattr(node.func, "id", "")))
        in_place = name.endswith("_") and not name.endswith("__") or name in _WRITERS
        return in_place or any(keyword.arg in ("out", "inplace") for keyword in node.keywords)
    stores = isinstance(node, (ast.Subscript, ast.Attribute)) and isinstance(node.ctx, ast.Store)
    return stores or isinstance(node, ast.AugAssign)


class _Instrumenter:
    def __init__(self) -> None:
        self.sites: list[Site] = []

    def probe(self, kind: str, statement: Any, parts: list[Any], value: Any = None) -> ast.Call:
        nodes = [node for part in parts for node in ast.walk(part)]
        names = [node for node in nodes if isinstance(node, ast.Name)]
        reads = [
            n.id
            for n in names
            if isinstance(n.ctx, ast.Load) or isinstance(statement, ast.AugAssign)
        ]
        self.sites.append(
            Site(
                kind,
                statement.lineno,
                statement.end_lineno,
                tuple(dict.fromkeys(reads)),
                frozenset(name.id for name in names),
                any(isinstance(node, ast.Call) for node in nodes),
                any(map(_writes, nodes)),
                any(getattr(node, "attr", "") in _WEIGHTS for node in nodes),
            )
        )
        arguments: list[Any] = [ast.Constant(len(self.sites) - 1), *([value] if value else [])]
        call = ast.Call(ast.Name("__probe__", ast.Load()), arguments, [])
        return ast.copy_location(call, value or statement)

    def after(self, kind: str, statement: ast.stmt, *parts: Any) -> ast.stmt:
        return ast.copy_location(ast.Expr(self.probe(kind, statement, list(parts))), statement)

    def block(self, statements: list[Any], probed: bool = True, top: bool = False) -> list[Any]:
        out: list[Any] = []
        for node in statements:
            loop = isinstance(node, (ast.For, ast.While))
            out += [self.after("loop", node), node] if loop else [node]
            first = []
            if isinstance(node, (ast.If, ast.While)):
                node.test = self.probe("branch", node, [node.test], node.test)
            if isinstance(node, ast.For):
                first = [self.after("iteration", node, node.target, node.iter)]
            elif loop:
                first = [self.after("iteration", node)]
            elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
                first = [self.after("call", node)]
            elif isinstance(node, ast.Return) or (
                top and node is statements[-1] and isinstance(node, ast.Expr)
            ):
                if node.value:
                    vars(node)["original"] = node.value  # see Program.compile
                    node.value = self.probe("value", node, [node.value], node.value)
            elif isinstance(given := getattr(node, "value", None), ast.Yield) and given.value:
                given.value = self.probe("value", node, [given.value], given.value)
            elif probed and _is_bare(node):
                node.value = self.probe("statement", node, [node.value], node.value)
            elif probed and isinstance(node, _SIMPLE) and not _is_docstring(node):
                out.append(self.after("statement", node, node))
            for owner in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                for field in ("body", "orelse", "finalbody"):
                    if inner := getattr(owner, field, None):
                        setattr(owner, field, self.block(inner, not isinstance(node, ast.ClassDef)))
            if first:
                node.body[_is_docstring(node.body[0]) : _is_docstring(node.body[0])] = first
        return out


def _is_bare(node: ast.stmt) -> bool:
    """Whether it is an expression whose value is all that it gives."""
    return isinstance(node, ast.Expr) and not (_is_docstring(node) or _writes(node.value))


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def instrument(tree: ast.Module) -> list[Site]:
    """Rewrites `tree` to call `__probe__(site number[, value])`."""
    instrumenter = _Instrumenter()
    tree.body = instrumenter.block(tree.body, top=True)
    ast.fix_missing_locations(tree)
    return instrumenter.sites
