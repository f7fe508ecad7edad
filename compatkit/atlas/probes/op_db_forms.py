"""The ways in which people call an op and op_db does not, made from its samples.

Each is a guess, and is kept only if torch takes it.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import inspect
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from .op_db_calls import Call, alike, dtype_name, function_of

_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "true_divide": "/", "floor_divide": "//", "remainder": "%",
    "pow": "**", "matmul": "@", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
    "bitwise_left_shift": "<<", "bitwise_right_shift": ">>", "neg": "-", "bitwise_not": "~",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
_DUNDERS = {
    "true_divide": "truediv", "floor_divide": "floordiv", "remainder": "mod",
    "bitwise_not": "invert",
    "bitwise_left_shift": "lshift", "bitwise_right_shift": "rshift",
}  # fmt: skip
_OTHER_DTYPES = {"float32": ("int64", "float64"), "int64": ("float32", "int32")}
_AWKWARD = 2.1
"""A factor whose products are no whole numbers."""
Tensors = dict[str, tuple[str, np.ndarray]]


class Form(NamedTuple):
    name: str
    text: str
    tensors: Tensors | None = None
    """Those that are added or changed."""
    api: str = ""
    """If it is not the one that the sample's call names."""


def _text(node: ast.Call, args: Any = None, keywords: Any = None, func: Any = None) -> str:
    args, keywords = (
        given if given is not None else own
        for given, own in ((args, node.args), (keywords, node.keywords))
    )
    return ast.unparse(ast.Call(func or node.func, list(args), list(keywords))).replace("'", '"')


def _by_position(node: ast.Call, function: Any) -> Iterator[Form]:
    given = {each.arg: each.value for each in node.keywords}
    if inspect.isfunction(function):
        parameters = list(inspect.signature(function).parameters.values())[len(node.args) :]
        last = max((at for at, each in enumerate(parameters) if each.name in given), default=-1)
        values = [given.get(p.name, ast.Name(repr(p.default))) for p in parameters[: last + 1]]
        if not any(each.name.startswith("_") for each in parameters[: last + 1]):
            yield Form("position", _text(node, [*node.args, *values], []))
        return
    for count in range(min(len(given), 3), 0, -1):
        for names in itertools.permutations(given, count):
            rest = [each for each in node.keywords if each.arg not in names]
            yield Form("position", _text(node, [*node.args, *map(given.get, names)], rest))


def _with_defaults(node: ast.Call) -> Iterator[Form]:
    """The shortest first."""
    for count in range(len(node.args) + 1):
        for kept in range(len(node.keywords) + 1):
            yield Form("defaults", _text(node, node.args[:count], node.keywords[:kept]))


def _other_numbers(node: ast.Call) -> Iterator[list[Form]]:
    def numbers(tree: ast.AST) -> list[Any]:
        return [n for n in ast.walk(tree) if type(getattr(n, "value", None)) in (int, float)]

    for at, number in list(enumerate(numbers(node)))[:3]:
        changed = copy.deepcopy(node)
        options = [number.value + 1] if type(number.value) is int else [_AWKWARD, 1 / _AWKWARD]
        forms = []
        for value in options:
            numbers(changed)[at].value = round(value, 2)
            forms.append(Form("sizes", _text(changed)))
        yield forms


def _on_other_tensors(node: ast.Call, call: Call, dtype: str) -> Iterator[Form]:
    (first, (_, values)), *rest = call.tensors.items()
    if values.ndim and values.shape[-1] > 2:
        alike = {k: t for k, t in call.tensors.items() if t[1].shape[-1:] == values.shape[-1:]}
        yield Form(
            "sizes", _text(node), {k: (d, v[..., :-1].copy()) for k, (d, v) in alike.items()}
        )
    if values.ndim > 2:  # equal sizes let one axis pass for another
        corners = {k: (d, np.array(v[(slice(2),) * v.ndim])) for k, (d, v) in call.tensors.items()}
        yield Form("sizes", _text(node), corners)
    for name, (own, values) in rest[:1]:
        for other in _OTHER_DTYPES.get(own, ()) if own == dtype else ():
            cast = values.astype("float64" if "float" in other else other)
            yield Form("mixed", _text(node), {name: (other, cast)})
        yield Form("number", re.sub(rf"(?<=[ (]){name}\b(?!=)", "2.5", _text(node)))


def _lean(node: ast.Call, call: Call) -> ast.Call:
    """Without the keywords that change nothing, as people write it. op_db spells out many."""
    expected, lean = call.evaluate(_text(node)), copy.copy(node)
    for keyword in node.keywords:
        rest = [each for each in lean.keywords if each is not keyword]
        with contextlib.suppress(Exception):
            if alike(expected, call.evaluate(_text(lean, None, rest)), True):
                lean.keywords = rest
    return lean


def guesses(call: Call, calls: dict[str, str], op: str, dtype: str) -> Iterator[list[Form]]:
    """Of each list, the first that torch takes is the one to keep."""
    nodes = {form: ast.parse(text, mode="eval").body for form, text in calls.items()}
    made = {form: node for form, node in nodes.items() if isinstance(node, ast.Call)}
    if not made:
        return
    node, method = next(iter(made.values())), made.get("method")
    yield list(_by_position(node, function_of(op) if "function" in made else None))
    yield list(_with_defaults(node))
    node, method = _lean(node, call), method and _lean(method, call)
    yield [Form("defaults", _text(node))]
    yield from _other_numbers(node)
    others = list(_on_other_tensors(node, call, dtype)) if call.tensors else []
    yield from ([each] for each in others)
    if "function" in made and torch.is_tensor(result := call.evaluate(calls["function"])):
        out = dtype_name(result.dtype), torch.zeros(result.shape, dtype=torch.int64).numpy()
        keywords = [*node.keywords, ast.keyword("out", ast.Name("out"))]
        yield [Form("out", _text(node, None, keywords), {"out": out})]
    if method and isinstance(method.func, ast.Attribute):
        name = method.func.attr
        writes = ast.Attribute(method.func.value, f"{name}_")
        yield [Form("in place", _text(method, func=writes), None, f"Tensor.{name}_")]
        given = [*method.args, *(each.value for each in method.keywords)]
        if len(given) == 1 and isinstance(given[0], (ast.Tuple, ast.List)):
            yield [Form("unpacked", _text(method, given[0].elts, []), None, f"Tensor.{name}")]
    if op in _OPERATORS and "function" in made and not node.keywords:
        api = f"Tensor.__{_DUNDERS.get(op, op.removeprefix('bitwise_'))}__"
        for each in (Form("", _text(node)), *others):
            *left, right = map(ast.unparse, ast.parse(each.text, mode="eval").body.args)  # type: ignore[attr-defined]
            text = " ".join([*left, _OPERATORS[op], right]) if left else _OPERATORS[op] + right
            yield [Form("operator", text, each.tensors, api)]
