"""Writes a torch call in Paddle's own words, from the template in its entry."""

from __future__ import annotations

import ast
import functools
import inspect
from dataclasses import dataclass
from typing import Any

from .remedy import Remedy

_LEFT_OUT = "_left_out_"
"""Stands for an argument that the call does not give, and that has `...` for its default."""
_FOLDED = (ast.UnaryOp, ast.BinOp, ast.Compare, ast.BoolOp)


class _NoFit(Exception):
    """The template cannot say this call."""


def _is_literal(node: ast.AST) -> bool:
    try:
        ast.literal_eval(node)
    except (ValueError, TypeError):
        return False
    return True


def _is_left_out(node: ast.AST) -> bool:
    return any(getattr(each, "id", "") == _LEFT_OUT for each in ast.walk(node))


def _expression(text: str) -> Any:
    return ast.parse(text, mode="eval").body


def _along(dim: ast.expr, index: ast.expr) -> ast.expr:
    """The subscript that applies `index` to one dimension."""
    if not _is_literal(dim) or type(axis := ast.literal_eval(dim)) is not int or abs(axis) > 9:
        raise _NoFit
    whole = ast.Slice()
    parts = [whole] * axis + [index] if axis >= 0 else [ast.Constant(...), index] + [whole] * ~axis
    return ast.Tuple(parts) if parts[1:] else index


class _Filler(ast.NodeTransformer):
    """Puts a call's arguments into a template, and works out what is made of literals alone."""

    def __init__(self, given: dict[str, Any]) -> None:
        self._given = given

    def visit_Name(self, node: ast.Name) -> Any:
        return self._given.get(node.id, node)

    def visit_Starred(self, node: Any) -> Any:
        return list(self._given[node.value.id])

    def visit_keyword(self, node: Any) -> Any:
        if not node.arg:
            return [ast.keyword(*pair) for pair in self._given[node.value.id].items()]
        is_computed = not isinstance(node.value, ast.Name)
        value = self.visit(node.value)
        says_nothing = _is_left_out(value) or (is_computed and ast.unparse(value) == "None")
        return None if says_nothing else ast.keyword(node.arg, value)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.generic_visit(node)
        if not _is_literal(node.test):
            return node
        return node.body if ast.literal_eval(node.test) else node.orelse

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        if isinstance(node.value, ast.Tuple | ast.List) and _is_literal(node.slice):
            return node.value.elts[ast.literal_eval(node.slice)]
        if isinstance(node.slice, ast.Tuple) and ast.unparse(node.slice.elts[0]) == "along":
            node.slice = _along(*node.slice.elts[1:])
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        while node.args and _is_left_out(node.args[-1]):
            node.args.pop()
        return node

    def generic_visit(self, node: ast.AST) -> Any:
        super().generic_visit(node)
        if isinstance(node, ast.BinOp) and ast.unparse(node).startswith("0 + "):
            return node.right if ast.unparse(node.left) == "0" else node
        operands = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
        if not (isinstance(node, _FOLDED) and all(map(_is_literal, operands))):
            return node
        value = eval(ast.unparse(node), {})
        return _expression(repr(round(value, 12) if isinstance(value, float) else value))


@dataclass(frozen=True)
class Spelling:
    """How Paddle itself says a call. docs/development/teaching-the-kit.md describes the fields."""

    remedy: Remedy
    torch: str
    """The parameters that it can take."""
    paddle: str
    """An expression of those."""
    only: str = "True"
    """A condition on them, which their literals alone must show to hold."""
    unless: tuple[str, ...] = ()
    """The APIs whose use anywhere in a program rules it out."""

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(eval(f"lambda {self.torch}: None", {}))

    @property
    def callee(self) -> str:
        """The name that it calls, such as "paddle.nn.MaxPool2D"."""
        return self.paddle.partition("(")[0]

    def write(self, args: list[ast.expr], keywords: dict[str, ast.expr]) -> str | None:
        """Paddle's source for a call with these arguments, or None if it cannot say that call."""
        try:
            bound = self.signature.bind(*args, **keywords)
            bound.apply_defaults()
            given = {name: _as_node(value) for name, value in bound.arguments.items()}
            holds, made = (_Filler(given).visit(_expression(e)) for e in (self.only, self.paddle))
        except (_NoFit, TypeError, IndexError):
            return None
        return (
            ast.unparse(made) if ast.unparse(holds) == "True" and not _is_left_out(made) else None
        )

    def as_lambda(self) -> str | None:
        """A function that takes the required arguments, for where torch's is passed on."""
        parameters = self.signature.parameters.values()
        names = [each.name for each in parameters if each.default is each.empty]
        is_fixed = all(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)
        body = self.write([ast.Name(each) for each in names], {}) if is_fixed else None
        return body and f"(lambda {', '.join(names)}: {body})"

    def keywords_for(self, name: str, value: Any) -> list[str]:
        """What to write in Paddle for one of torch's settings, such as ["exclusive=False"]."""
        keywords = getattr(_expression(self.paddle), "keywords", ())
        own = (k for k in keywords if any(getattr(n, "id", "") == name for n in ast.walk(k)))
        filler = _Filler({name: _as_node(value)})
        return [f"{each.arg}={ast.unparse(filler.visit(each.value))}" for each in own]


def _as_node(value: Any) -> Any:
    """A default as a node. The call's own arguments, `*args` and `**kwargs` stay as they are."""
    if value is ...:
        return ast.Name(_LEFT_OUT)
    is_packed = isinstance(value, tuple) and all(isinstance(each, ast.AST) for each in value)
    return value if is_packed or isinstance(value, ast.AST | dict) else _expression(repr(value))


def arguments_of(form: str) -> tuple[list[ast.expr], dict[str, ast.expr]] | None:
    """Those of a call, whose object is the first if it is a method. None if any is unpacked."""
    node: Any = ast.parse(form).body[0]
    node = node.value if isinstance(node, ast.Expr) else node
    args: list[Any] = [ast.Name("_0")] if form.startswith("_0.") else []
    args += getattr(node, "args", getattr(node, "elts", ()))
    keywords = {each.arg: each.value for each in getattr(node, "keywords", ())}
    is_unpacked = None in keywords or any(isinstance(each, ast.Starred) for each in args)
    return None if is_unpacked else (args, keywords)
