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
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from ...calls.probes.writing import dtype_name
from ...core.operators import SIGN_OF, SPECIAL_METHOD_OF
from .writing import Literal, Literals, SampleWriter, alike, function_of

_NO_OPERATOR = ("div", "positive")
"""`true_divide` stands for `/`, and `+x` does nothing."""
_OTHER_DTYPES = {"float32": ("int64", "float64"), "int64": ("float32", "int32")}
_MOST_EQUAL = 200
"""The most elements of a tensor whose sizes are all made equal to its last."""
_AWKWARD = 2.1
"""A factor whose products are no whole numbers."""


class Guess(NamedTuple):
    """Another way to call a sample's op."""

    form: str
    code: str
    changed: Literals | None = None
    """The tensors that it adds or replaces."""
    api: str = ""
    """If it is not the one that the code names."""


def _code(call: ast.Call, **changes: Any) -> str:
    """Source for a call, with another `func`, `args` or `keywords`."""
    parts = {"func": call.func, "args": call.args, "keywords": call.keywords, **changes}
    return ast.unparse(ast.Call(**parts)).replace("'", '"')


def _by_position(call: ast.Call, function: Any) -> Iterator[Guess]:
    """With keywords' arguments by position. Without a signature, each order of a few is a guess."""
    given = {each.arg: each.value for each in call.keywords}
    if inspect.isfunction(function):
        parameters = list(inspect.signature(function).parameters.values())[len(call.args) :]
        last = max((at for at, each in enumerate(parameters) if each.name in given), default=-1)
        values = [given.get(p.name, ast.Name(repr(p.default))) for p in parameters[: last + 1]]
        if not any(each.name.startswith("_") for each in parameters[: last + 1]):
            yield Guess("position", _code(call, args=[*call.args, *values], keywords=[]))
        return
    for count in range(min(len(given), 3), 0, -1):
        for names in itertools.permutations(given, count):
            args = [*call.args, *map(given.get, names)]
            rest = [each for each in call.keywords if each.arg not in names]
            yield Guess("position", _code(call, args=args, keywords=rest))


def _with_defaults(call: ast.Call) -> Iterator[Guess]:
    """With fewer arguments, the fewest first."""
    for count in range(len(call.args) + 1):
        for kept in range(len(call.keywords) + 1):
            code = _code(call, args=call.args[:count], keywords=call.keywords[:kept])
            yield Guess("defaults", code)


def _with_other_numbers(call: ast.Call) -> Iterator[list[Guess]]:
    """For each of the call's first numbers, guesses with another in its place."""

    def numbers(tree: ast.AST) -> list[Any]:
        return [n for n in ast.walk(tree) if type(getattr(n, "value", None)) in (int, float)]

    for at, number in enumerate(numbers(call)[:3]):
        changed = copy.deepcopy(call)
        others = [number.value + 1] if type(number.value) is int else [_AWKWARD, 1 / _AWKWARD]
        alternatives = []
        for other in others:
            numbers(changed)[at].value = round(other, 2)
            alternatives.append(Guess("sizes", _code(changed)))
        yield alternatives


def _on_other_sizes(code: str, tensors: Literals) -> Iterator[Guess]:
    shape = next(iter(tensors.values())).values.shape
    if shape and shape[-1] > 2:
        shorter = {
            name: Literal(dtype, values[..., :-1].copy())
            for name, (dtype, values) in tensors.items()
            if values.shape[-1:] == shape[-1:]
        }
        yield Guess("sizes", code, shorter)
    if len(shape) > 2:  # equal sizes let one axis pass for another
        corners = {
            name: Literal(dtype, np.array(values[(slice(2),) * values.ndim]))
            for name, (dtype, values) in tensors.items()
        }
        yield Guess("sizes", code, corners)
    if len(shape) > 1 and len(set(shape)) > 1 and 2 < shape[-1] <= _MOST_EQUAL ** (1 / len(shape)):
        cubes = {
            name: Literal(dtype, np.resize(values, [shape[-1]] * values.ndim))
            for name, (dtype, values) in tensors.items()
        }
        yield Guess("sizes", code, cubes)


def _with_another_second(code: str, name: str, second: Literal, dtype: str) -> Iterator[Guess]:
    """With the second tensor in another dtype, and with a number in its place."""
    if second.dtype == dtype:
        for other in _OTHER_DTYPES.get(dtype, ()):
            cast = second.values.astype("float64" if "float" in other else other)
            yield Guess("mixed", code, {name: Literal(other, cast)})
    yield Guess("number", re.sub(rf"(?<=[ (]){name}\b(?!=)", "2.5", code))


def _on_other_tensors(code: str, tensors: Literals, dtype: str) -> Iterator[Guess]:
    if tensors:
        yield from _on_other_sizes(code, tensors)
    for name, second in list(tensors.items())[1:2]:
        yield from _with_another_second(code, name, second, dtype)


def _lean(call: ast.Call, writer: SampleWriter) -> ast.Call:
    """Without the keywords that change nothing, as people write it. op_db spells out many."""
    expected, lean = writer.evaluate(_code(call)), copy.copy(call)
    for keyword in call.keywords:
        rest = [each for each in lean.keywords if each is not keyword]
        with contextlib.suppress(Exception):
            if alike(expected, writer.evaluate(_code(lean, keywords=rest))):
                lean.keywords = rest
    return lean


def _with_out(call: ast.Call, result: Any) -> Iterator[Guess]:
    if torch.is_tensor(result):
        out = Literal(dtype_name(result.dtype), np.zeros(result.shape, "int64"))
        keywords = [*call.keywords, ast.keyword("out", ast.Name("out"))]
        yield Guess("out", _code(call, keywords=keywords), {"out": out})


def _of_a_method(call: ast.Call) -> Iterator[Guess]:
    """In place, and with a lone tuple's members one by one."""
    if not isinstance(call.func, ast.Attribute):
        return
    name = call.func.attr
    in_place = ast.Attribute(call.func.value, f"{name}_")
    yield Guess("in place", _code(call, func=in_place), api=f"Tensor.{name}_")
    given = [*call.args, *(each.value for each in call.keywords)]
    if len(given) == 1 and isinstance(given[0], (ast.Tuple, ast.List)):
        yield Guess("unpacked", _code(call, args=given[0].elts, keywords=[]), api=f"Tensor.{name}")


def _as_an_operator(op: str, calls: Iterable[Guess]) -> Iterator[Guess]:
    name = SPECIAL_METHOD_OF.get(op, op)
    if name not in SIGN_OF or op in _NO_OPERATOR:
        return
    for each in calls:
        call: Any = ast.parse(each.code, mode="eval").body
        *left, right = map(ast.unparse, call.args)
        code = " ".join([*left, SIGN_OF[name], right]) if left else SIGN_OF[name] + right
        yield Guess("operator", code, each.changed, f"Tensor.__{name}__")


def guesses(
    writer: SampleWriter, forms: dict[str, str], op: str, dtype: str
) -> Iterator[list[Guess]]:
    """Lists of alternatives. Of each, the first that torch takes is the one to keep."""
    nodes = {form: ast.parse(code, mode="eval").body for form, code in forms.items()}
    calls = {form: node for form, node in nodes.items() if isinstance(node, ast.Call)}
    if not calls:
        return
    call, is_function = next(iter(calls.values())), "function" in calls
    yield list(_by_position(call, function_of(op) if is_function else None))
    yield list(_with_defaults(call))
    call = _lean(call, writer)
    lean = Guess("defaults", _code(call))
    yield [lean]
    yield from _with_other_numbers(call)
    on_others = list(_on_other_tensors(lean.code, writer.values, dtype))
    singles = list(on_others)
    if is_function:
        singles += _with_out(call, writer.evaluate(forms["function"]))
    if "method" in calls:
        singles += _of_a_method(_lean(calls["method"], writer))
    if is_function and not call.keywords:
        singles += _as_an_operator(op, [lean, *on_others])
    yield from ([each] for each in singles)
