"""Puts a probe after each statement of a program. Both sides number their probes alike."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

PROBE = "__probe__"
"""The function that instrumented code calls, with a site's number and perhaps a value."""

_SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr)
_WRITING_METHODS = ("backward", "step", "zero_grad", "clear_grad", "set_value", "load_state_dict")
_WEIGHT_GETTERS = ("weight", "parameters", "named_parameters", "state_dict", "param_groups")


class Site(NamedTuple):
    """The place of one probe, and what the code there may do."""

    kind: str
    """statement, value (returned, or the program's result), branch, call, loop or iteration."""
    line: int
    end: int
    reads: frozenset[str]
    mentions: frozenset[str]
    """The variables that it reads or sets."""
    calls: bool
    writes: bool
    """Whether it looks like a write in place. The tracer also notices those that do not."""
    takes_weights: bool
    """Whether it takes weights out of a module."""


def instrument(tree: ast.Module) -> list[Site]:
    """Rewrites `tree` to call `PROBE`, and gives the sites by their numbers."""
    last = next((each for each in reversed(tree.body) if not _is_docstring(each)), None)
    instrumenter = _Instrumenter(last)
    tree.body = instrumenter.block(tree.body)
    if isinstance(last, _SIMPLE) and not isinstance(last, ast.Expr):
        tree.body.append(ast.Pass())  # or the last probe's value would be the program's result
    ast.fix_missing_locations(tree)
    return instrumenter.sites


class _Instrumenter:
    def __init__(self, last_statement: ast.stmt | None) -> None:
        self.sites: list[Site] = []
        self._last_statement = last_statement

    def block(self, statements: list[ast.stmt], in_class: bool = False) -> list[ast.stmt]:
        return [each for node in statements for each in self._statement(node, in_class)]

    def _statement(self, node: Any, in_class: bool) -> list[ast.stmt]:
        """Gives a statement with its probes before, inside and after it."""
        before, entry, after = [], [], []
        if isinstance(node, (ast.For, ast.While)):
            before.append(self._probe_statement("loop", node))
        if isinstance(node, (ast.If, ast.While)):
            node.test = self._probe_value("branch", node, node.test)

        if isinstance(node, ast.For):
            entry.append(self._probe_statement("iteration", node, node.target, node.iter))
        elif isinstance(node, ast.While):
            entry.append(self._probe_statement("iteration", node))
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            entry.append(self._probe_statement("call", node))
        elif self._gives_a_result(node):
            node.value = self._probe_value("value", node, node.value)
        elif isinstance(given := getattr(node, "value", None), ast.Yield) and given.value:
            given.value = self._probe_value("value", node, given.value)
        elif isinstance(node, _SIMPLE) and not (in_class or _is_docstring(node)):
            if isinstance(node, ast.Expr) and not _is_a_write(node.value):
                node.value = self._probe_value("statement", node, node.value)
            else:
                after.append(self._probe_statement("statement", node, node))

        self._blocks_in(node)
        if entry:
            node.body.insert(1 if _is_docstring(node.body[0]) else 0, *entry)
        return [*before, node, *after]

    def _gives_a_result(self, node: ast.stmt) -> bool:
        if isinstance(node, ast.Return):
            return node.value is not None
        return node is self._last_statement and isinstance(node, ast.Expr)

    def _blocks_in(self, node: ast.stmt) -> None:
        for owner in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            for field in ("body", "orelse", "finalbody"):
                if inner := getattr(owner, field, None):
                    setattr(owner, field, self.block(inner, isinstance(node, ast.ClassDef)))

    def _probe_statement(self, kind: str, statement: ast.stmt, *parts: ast.AST) -> ast.stmt:
        """Makes a probe that stands as a statement, for the code in `parts`."""
        call = ast.copy_location(self._call(_site(kind, statement, parts)), statement)
        return ast.copy_location(ast.Expr(call), statement)

    def _probe_value(self, kind: str, statement: ast.stmt, value: ast.expr) -> ast.expr:
        """Makes a probe that passes an expression's value on."""
        return ast.copy_location(self._call(_site(kind, statement, (value,)), value), value)

    def _call(self, site: Site, *values: ast.expr) -> ast.Call:
        self.sites.append(site)
        number = ast.Constant(len(self.sites) - 1)
        return ast.Call(ast.Name(PROBE, ast.Load()), [number, *values], [])


def _site(kind: str, statement: ast.stmt, parts: tuple[ast.AST, ...]) -> Site:
    nodes = [node for part in parts for node in ast.walk(part)]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    attributes = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
    reads_its_target = isinstance(statement, ast.AugAssign)
    return Site(
        kind,
        statement.lineno,
        statement.end_lineno or statement.lineno,
        reads=frozenset(n.id for n in names if reads_its_target or isinstance(n.ctx, ast.Load)),
        mentions=frozenset(name.id for name in names),
        calls=any(isinstance(node, ast.Call) for node in nodes),
        writes=any(map(_is_a_write, nodes)),
        takes_weights=any(each in _WEIGHT_GETTERS for each in attributes),
    )


def _is_a_write(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        name = str(getattr(node.func, "attr", getattr(node.func, "id", "")))
        if name in _WRITING_METHODS or (name.endswith("_") and not name.endswith("__")):
            return True
        return any(keyword.arg in ("out", "inplace") for keyword in node.keywords)
    if isinstance(node, (ast.Subscript, ast.Attribute)):
        return isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.AugAssign)


def _is_docstring(node: ast.stmt) -> bool:
    value = node.value if isinstance(node, ast.Expr) else None
    return isinstance(value, ast.Constant) and isinstance(value.value, str)
