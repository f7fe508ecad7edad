"""The places in a snippet where a remedy could apply, and a tool that sees what flows into them.

Only running the snippet tells `x.split(2)` on a tensor from `x.split(2)` on a string.
"""

from __future__ import annotations

import ast
import contextlib
from typing import TYPE_CHECKING, Any

from ..values import find
from ..wire import Unchecked

if TYPE_CHECKING:
    from ..execute import Run
    from ..program import Program


def key(node: Any) -> str:
    span = f"{node.lineno}:{node.col_offset} {node.end_lineno}:{node.end_col_offset}"
    return f"{type(node).__name__} {span}"


class _Watch(ast.NodeTransformer):
    def _seen(self, site: ast.AST, value: Any, first: bool = False) -> Any:
        if isinstance(value, (ast.Starred, ast.keyword)):
            value.value = self._seen(site, value.value)
            return value
        arguments: list[ast.expr] = [ast.Constant(key(site)), value, ast.Constant(first)]
        return ast.copy_location(ast.Call(ast.Name("_seen_at", ast.Load()), arguments, []), value)

    def visit(self, node: Any) -> Any:
        if type(node).__name__ in ("MatchValue", "MatchClass"):  # no call may stand in a pattern
            return node
        # Read before the children are wrapped.
        target = (
            ast.parse(ast.unparse(node.target), mode="eval").body
            if isinstance(node, ast.AugAssign)
            else None
        )
        self.generic_visit(node)
        if isinstance(node, ast.Call):
            node.args = [self._seen(node, each) for each in node.args]
            node.keywords = [self._seen(node, each) for each in node.keywords]
        elif isinstance(node, (ast.Attribute, ast.Subscript)):
            node.value = self._seen(node, node.value, True)
        elif isinstance(node, ast.BinOp):
            node.left, node.right = self._seen(node, node.left), self._seen(node, node.right)
        elif isinstance(node, ast.Compare) and len(node.ops) == 1:
            node.left, node.comparators = (
                self._seen(node, node.left),
                [self._seen(node, node.comparators[0])],
            )
        elif isinstance(node, ast.UnaryOp):
            constant = isinstance(node.operand, ast.Constant)
            node.operand = node.operand if constant else self._seen(node, node.operand)
        elif isinstance(node, ast.AugAssign):
            node.value = self._seen(node, node.value)
            return [ast.copy_location(ast.Expr(self._seen(node, target, True)), node), node]
        return node


def attach(run: Run, program: Program) -> None:
    """Reports, by site, words for its operands: dtypes, "view", "0-d" and the receiver's kind."""
    adapter = run.adapter
    facts: dict[str, list[str]] = {}
    run.report["extra"] = facts

    def seen(site: str, value: Any, first: bool) -> Any:
        words = [f"python {type(value).__name__}"] if type(value) in (int, float, complex) else []
        for _, tensor in find(adapter.tensor_types, value) if not first else ():
            words += _words(adapter, tensor)
        if first and isinstance(value, adapter.tensor_types):
            words += ["Tensor", *_words(adapter, value)]
        elif first and isinstance(value, adapter.module_types):
            words.append("Module")
        if words:
            facts[site] = sorted({*facts.get(site, ()), *words})
        return value

    run.namespace["_seen_at"] = seen
    program.tree = ast.fix_missing_locations(_Watch().visit(ast.parse(program.source)))


def _words(adapter: Any, tensor: Any) -> list[str]:
    words = [f"dtype {adapter.dtype_name(tensor.dtype)}"]
    words += ["0-d"] * (not tensor.ndim)
    with contextlib.suppress(Unchecked):  # a meta or nested tensor
        node = adapter.describe(tensor)
        if "sparse" not in node and (node["offset"] or not tensor.is_contiguous()):
            words.append("view")
    return words
