"""Rewrites a torch snippet as Paddle code, with remedies at their call sites. Comments stay."""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import Any

from ..views.export import for_paddle
from ..worker.sites import key
from .catalogue import Remedy, catalogue

Facts = dict[str, list[str]]
"""What `worker.sites` saw at each site."""

_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift", ast.Eq: "eq", ast.NotEq: "ne",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.USub: "neg", ast.Invert: "invert",
}  # fmt: skip


def _aliases(tree: ast.AST) -> dict[str, str]:
    """The dotted name under torch that each imported name stands for."""
    aliases = {"torch": "torch"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            aliases.update({each.asname: each.name for each in node.names if each.asname})
        elif isinstance(node, ast.ImportFrom):
            aliases.update({n.asname or n.name: f"{node.module}.{n.name}" for n in node.names})
    return {name: full for name, full in aliases.items() if full.partition(".")[0] == "torch"}


def _holds(when: str, words: Collection[str]) -> bool:
    if when != "mixed":
        return not when or when in words
    dtypes = [word.removeprefix("dtype ") for word in words if word.startswith("dtype ")]
    exact = any("float" not in dtype and "complex" not in dtype for dtype in dtypes)
    wider_number = "python complex" in words or ("python float" in words and exact)
    return len(dtypes) > 1 or wider_number or ("bool" in dtypes and "python int" in words)


def _expression(text: str) -> Any:
    return ast.parse(text, mode="eval").body


class Rewrite(ast.NodeTransformer):
    """One pass over `code`. With `allowed=None` every remedy that fits is used."""

    def __init__(self, code: str, facts: Facts, allowed: Collection[Remedy] | None) -> None:
        self._facts, self._allowed = facts, allowed
        self.used: dict[Remedy, list[str]] = {}
        """Each remedy used, with the APIs that it stood in for."""
        self._names: set[str] = set()
        self._edits: list[tuple[Any, Any]] = []
        tree = ast.parse(code)
        self._aliases = _aliases(tree)
        self.visit(tree)
        self.body = for_paddle(self._edited(code)).strip("\n")
        """The snippet itself, ported."""
        self._names |= {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n.id == "np"}
        imports, self.helpers = catalogue().source(remedy.name for remedy in self.used)
        wanted = {"operator": "import operator", "np": "import numpy as np"}
        imports += [
            "import paddle",
            *(line for name, line in wanted.items() if name in self._names),
        ]
        future = [line for line in self.body.split("\n") if line.startswith("from __future__")]
        self.body = "\n".join(
            line for line in self.body.split("\n") if line not in (*future, *imports)
        ).strip("\n")
        header = "\n".join([*future, *sorted(set(imports))])
        self.code = "\n\n\n".join([header, *self.helpers, self.body]) + "\n"

    def _edited(self, code: str) -> str:
        data = code.encode()
        starts = [0]
        for line in data.split(b"\n"):
            starts.append(starts[-1] + len(line) + 1)
        for old, new in sorted(
            self._edits, key=lambda e: (e[0].lineno, e[0].col_offset), reverse=True
        ):
            start = starts[old.lineno - 1] + old.col_offset
            end = starts[old.end_lineno - 1] + old.end_col_offset
            data = data[:start] + ast.unparse(ast.fix_missing_locations(new)).encode() + data[end:]
        return data.decode()

    def _api(self, node: ast.AST) -> str | None:
        """Such as "nn.functional.pad", if `node` names something under torch."""
        path = []
        while isinstance(node, ast.Attribute):
            node, path = node.value, [node.attr, *path]
        if not isinstance(node, ast.Name) or node.id not in self._aliases:
            return None
        return ".".join([self._aliases[node.id], *path]).partition(".")[2]

    def _callee(self, api: str, words: Collection[str], native: str) -> Any:
        """What to call instead of `api`, or None if no remedy applies."""
        fitting = [
            remedy
            for remedy in catalogue().for_api(api)
            if _holds(remedy.when, words) and (self._allowed is None or remedy in self._allowed)
        ]
        chosen = [remedy for remedy in fitting if not remedy.wraps][:1]
        text = chosen[0].name if chosen else native
        for wrapper in (remedy for remedy in fitting if remedy.wraps):
            chosen.append(wrapper)
            text = f"{wrapper.name}({text})"
        for remedy in chosen:
            self.used.setdefault(remedy, []).append(api)
        if chosen and "operator." in text:
            self._names.add("operator")
        return _expression(text) if chosen else None

    def _words(self, *nodes: ast.AST) -> set[str]:
        return {word for node in nodes for word in self._facts.get(key(node), ())}

    def _member(self, node: ast.Attribute, words: set[str]) -> Any:
        owner = next((kind for kind in ("Tensor", "Module") if kind in self._words(node)), None)
        return owner and self._callee(f"{owner}.{node.attr}", words, f"paddle.Tensor.{node.attr}")

    def _operator(self, name: str, words: set[str], *operands: Any) -> Any:
        if not any(word.startswith("dtype ") for word in words):
            return None
        native = f"operator.{name}{'_' * (name in ('and', 'or'))}"
        callee = self._callee(f"Tensor.__{name}__", words, native)
        return callee and ast.Call(callee, [self.visit(each) for each in operands], [])

    def _replacement(self, node: Any) -> Any:
        """The node that takes the place of `node`, with its children visited; or None."""
        if isinstance(node, ast.Call):
            api, first = self._api(node.func), []
            if api:
                callee = self._callee(api, self._words(node), f"paddle.{api}")
            elif isinstance(node.func, ast.Attribute):
                callee, first = (
                    self._member(node.func, self._words(node, node.func)),
                    [node.func.value],
                )
            else:
                return None
            if not callee:  # what is called is not a value to be remedied by itself
                node.func.called = True  # type: ignore[attr-defined]
                return None
            arguments = [self.visit(each) for each in (*first, *node.args)]
            return ast.Call(callee, arguments, [self.visit(each) for each in node.keywords])
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            if self._api(node) == "":
                return _expression("paddle")
            if hasattr(node, "called"):
                return None
            if api := self._api(node):
                return self._callee(api, (), f"paddle.{api}")
            if isinstance(node, ast.Attribute) and (
                callee := self._member(node, self._words(node))
            ):
                return ast.Call(callee, [self.visit(node.value)], [])
        elif isinstance(node, ast.BinOp):
            return self._operator(
                _OPERATORS[type(node.op)], self._words(node), node.left, node.right
            )
        elif isinstance(node, ast.UnaryOp) and type(node.op) in _OPERATORS:
            return self._operator(_OPERATORS[type(node.op)], self._words(node), node.operand)
        elif (
            isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _OPERATORS
        ):
            name = _OPERATORS[type(node.ops[0])]
            return self._operator(name, self._words(node), node.left, node.comparators[0])
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            return self._indexing("getitem", node)
        elif isinstance(node, ast.Assign) and [type(each) for each in node.targets] == [
            ast.Subscript
        ]:
            call = self._indexing("setitem", node.targets[0], node.value)
            return call and ast.Expr(call)
        elif isinstance(node, ast.AugAssign) and "Tensor" in self._words(node):
            target = _expression(ast.unparse(node.target))
            call = self._operator(
                f"i{_OPERATORS[type(node.op)]}", self._words(node), target, node.value
            )
            return call and ast.Assign([target], call, lineno=0)
        return None

    def _indexing(self, name: str, node: Any, *value: ast.expr) -> Any:
        index = ast.Subscript(_expression("np.s_"), node.slice, ast.Load(), **_NOWHERE)
        call = self._operator(name, self._words(node), node.value, index, *value)
        self._names |= {"np"} if call else set()
        return call

    def visit(self, node: Any) -> Any:
        before = len(self._edits)
        new = self._replacement(node)
        if new is None:
            new = self.generic_visit(node)
            # Positions inside an f-string cannot be trusted, so it is written anew as a whole.
            if not isinstance(node, ast.JoinedStr) or len(self._edits) == before:
                return new
        self._edits[before:] = [(node, new)]
        return new


_NOWHERE: dict[str, Any] = dict.fromkeys(
    ("lineno", "col_offset", "end_lineno", "end_col_offset"), 0
)
