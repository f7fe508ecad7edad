"""Suggests why a comparison differs, from the catalogue's sentences. Nothing is run."""

from __future__ import annotations

import ast
import re
from typing import Any

from ..core.record import Record
from ..core.snippets import parse
from .catalogue import catalogue
from .rewrite import torch_aliases

_MAKES_INPUTS = re.compile(
    r"tensor|arange|linspace|ones|zeros|full|eye|rand|randn|randint|manual_seed|Tensor\.float"
    r"|(np|numpy|math)\..*|builtins\.(print|range|float|int|len|list|tuple)"
)
_PLAIN_OPERATORS = (ast.Add, ast.Sub, ast.Mult)
_LITERALS = (ast.Constant, ast.Tuple, ast.List)
_ON_DTYPES = re.compile(r"dtype|integer|bool|complex|float16|half|kernel")


def possible_cause(record: Record) -> str:
    """What is known of the snippet's one operation. With several, any guess could mislead."""
    if "accepts" in record.aspects:  # the catalogue speaks of valid calls
        return ""
    tree = parse(record.code) or ast.Module([], [])
    aliases = torch_aliases(tree)
    steps = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
        or (
            isinstance(node, ast.BinOp | ast.AugAssign)
            and not isinstance(node.op, _PLAIN_OPERATORS)
        )
    ]
    if lines := {seen.error["line"] or 0 for seen in record.observations if seen.error}:
        steps = [step for step in steps if _is_on(step, lines)]
        if any(_may_raise(node) and _is_on(node, lines) for node in ast.walk(tree)):
            return ""
    named = [(_api(step, aliases), step) for step in steps]
    apis = {api for api, step in named if len(named) == 1 or not _makes_an_input(api, step)}
    if len(apis) != 1:
        return ""
    # Whether a remedy's condition holds, only a run could tell.
    fitting = (r for r in catalogue().for_api(apis.pop()) if not (r.wraps or r.when))
    if any(seen.error and seen.error["kind"] == "unsupported" for seen in record.observations):
        fitting = (r for r in fitting if _ON_DTYPES.search(r.why))
    return next((r.why for r in fitting if r.kind != "missing" or not record.silent), "")


def _is_on(node: Any, lines: set[int]) -> bool:
    return not lines.isdisjoint(range(node.lineno, (node.end_lineno or 0) + 1))


def _may_raise(node: ast.AST) -> bool:
    """Arithmetic on two tensors, or an index that is a tensor or a list, can fail by itself."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, _PLAIN_OPERATORS):
        return not any(isinstance(side, _LITERALS) for side in (node.left, node.right))
    inside = ast.walk(node.slice) if isinstance(node, ast.Subscript) else ()
    return any(isinstance(each, (ast.Call, ast.List, ast.Compare)) for each in inside)


def _api(step: ast.AST, aliases: dict[str, str]) -> str:
    """The name under torch. Any other attribute is taken for a tensor's method."""
    if not isinstance(step, ast.Call):
        return "operator"
    name = ast.unparse(step.func)
    root, *rest = name.split(".")
    if all(part.isidentifier() for part in (root, *rest)):
        if root in aliases:
            return ".".join([aliases[root], *rest]).removeprefix("torch.")
        if not rest or root in ("np", "numpy", "math"):
            return name if rest else f"builtins.{name}"
    return f"Tensor.{step.func.attr}" if isinstance(step.func, ast.Attribute) else "call"


def _makes_an_input(api: str, step: ast.AST) -> bool:
    if api == "Tensor.reshape" and isinstance(step, ast.Call):
        return all(re.fullmatch(r"-1|[1-9]\d*", ast.unparse(size)) for size in step.args)
    return bool(_MAKES_INPUTS.fullmatch(api))
