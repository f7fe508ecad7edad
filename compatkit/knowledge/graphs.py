"""What a static graph does otherwise: the cause, and code that is right there too.

A graph has values and no memory, so it drops the write of `x.add_(y)`, and a view is a copy.
It also lacks a few common methods. All are found by reading the code, which only explains a
verdict, or offers a port for a proof.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any

from ..core.syntax import parse

_NO_WRITES = ("requires_grad_", "share_memory_", "detach_")
_VIEWS = ("view", "reshape", "flatten", "narrow", "select", "transpose", "permute", "t", "squeeze")
_HAS_DATA = re.compile(r"self|.*utils|.*\.(weight|bias|grad)")
"""What has a `data` that is no read of a value in the graph."""
_WITHOUT_A_TWIN = {
    "zero_": "paddle.zeros_like({0})",
    "fill_": "paddle.full_like({0}, {1})",
    "copy_": "paddle.broadcast_to({1}, {0}.shape).astype({0}.dtype)",
}
"""The in-place methods whose name without its underscore is no method."""


def writes_in_place(api: str) -> bool:
    """Says whether a name such as `Tensor.add_` is that of an op which writes to its tensor."""
    name = api.rpartition(".")[2]
    return name.endswith("_") and not (name.endswith("__") or name in _NO_WRITES or "init." in api)


def _is_in_place(node: Any) -> bool:
    is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
    return is_method and writes_in_place(ast.unparse(node.func))


def _receiver(call: Any) -> Any:
    """Gives the tensor that a chain of in-place methods writes to."""
    return _receiver(call.func.value) if _is_in_place(call) else call


def _written(statement: ast.stmt) -> Any:
    """Gives the expression that a statement writes to in place, or None."""
    if isinstance(statement, ast.Expr) and _is_in_place(statement.value):
        return _receiver(statement.value)
    if isinstance(statement, ast.AugAssign):
        return statement.target
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    return target if isinstance(target, ast.Subscript) else None


def _base(node: Any) -> str:
    """Gives the tensor under any views, such as `m` for `m[0].t()`."""
    if isinstance(node, ast.Subscript):
        return _base(node.value)
    is_view = isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _VIEWS
    return _base(node.func.value) if is_view else ast.unparse(node)


def _statements(scope: Any) -> Iterator[ast.stmt]:
    """Yields a function's or a module's own statements, in the order of the text."""
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, (ast.FunctionDef, ast.ClassDef, ast.expr)):
            yield from _statements(child)


def _writes(tree: ast.Module) -> Iterator[tuple[Any, Any, dict[str, ast.expr], set[str]]]:
    """Yields each write's statement and target, the named views before it, and the parameters."""
    for scope in (tree, *(each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef))):
        views: dict[str, ast.expr] = {}
        given = (
            {each.arg for each in scope.args.args} if isinstance(scope, ast.FunctionDef) else set()
        )
        for statement in _statements(scope):
            if target := _written(statement):
                yield statement, target, dict(views), given
            elif isinstance(statement, ast.Assign):
                name, value = ast.unparse(statement.targets[0]), statement.value
                views = {k: each for k, each in views.items() if name not in (k, _base(each))}
                if name.isidentifier() and _base(value) not in (name, ast.unparse(value)):
                    views[name] = value


def _in_a_graphs_words(node: Any) -> str | None:
    """Respells a read that a graph lacks: `x.size()`, `x.view(...)` or `x.data`."""
    is_data = isinstance(node, ast.Attribute) and node.attr == "data"
    if (
        is_data
        and isinstance(node.ctx, ast.Load)
        and not _HAS_DATA.fullmatch(ast.unparse(node.value))
    ):
        return f"{ast.unparse(ast.Attribute(node.value, 'detach'))}()"
    name = getattr(node.func, "attr", "") if isinstance(node, ast.Call) else ""
    if name == "view":
        return ast.unparse(
            ast.Call(ast.Attribute(node.func.value, "reshape"), node.args, node.keywords)
        )
    if name == "size":
        index = [*node.args, *(each.value for each in node.keywords)]
        return ast.unparse(ast.Attribute(node.func.value, "shape")) + "".join(
            f"[{ast.unparse(e)}]" for e in index
        )
    return None


def cause_of_an_error(line: str) -> str:
    """Explains why a graph cannot run a line of code that eager Paddle can, or gives ""."""
    for node in ast.walk(parse(line.strip()) or ast.Module([], [])):
        if instead := _in_a_graphs_words(node):
            return f"A static graph lacks `{ast.unparse(node)}`. Write `{instead}`."
    return ""


def cause(code: str) -> str:
    """Explains the first write in some code that a graph gets wrong, or gives ""."""
    tree = parse(code) or ast.Module([], [])
    for statement, target, views, _ in _writes(tree):
        text, base = ast.unparse(statement), _base(target)
        is_chained = isinstance(target, ast.Subscript) and ast.unparse(target.value) != base
        if isinstance(statement, ast.Expr):
            return (
                f"A static graph drops the write of `{text}`: the method only returns its result. "
                "Assign that result instead."
            )
        if isinstance(statement, ast.AugAssign) and isinstance(target, ast.Attribute):
            return (
                f"Python runs only once, while the graph is recorded, so `{text}` is not repeated. "
                "Keep such state outside the graph."
            )
        if is_chained or base in views:
            return (
                f"A static graph has no views, so `{text}` writes to a copy. "
                "Assign to the tensor itself, with one pair of brackets."
            )
        if stale := [name for name, view in views.items() if _base(view) == base]:
            return (
                f"A static graph has no views, so {stale[0]} is a stale copy after `{text}`. "
                "Take it again after the write."
            )
    return ""


def _merged(target: Any, views: dict[str, ast.expr]) -> Any:
    """Writes a view of a view as one index: `m[i, j]` for `m[i][j]`, or for `row[j]`."""
    if isinstance(target, ast.Name) and isinstance(views.get(target.id), ast.Subscript):
        return _merged(views[target.id], views)
    if not isinstance(target, ast.Subscript):
        return target
    inner = _merged(target.value, views)
    if not isinstance(inner, ast.Subscript):
        return target
    first, second = (
        e.slice.elts if isinstance(e.slice, ast.Tuple) else [e.slice] for e in (inner, target)
    )
    # A slice keeps its axis, so the second index would need arithmetic.
    has_slices = any(isinstance(each, ast.Slice) for each in first)
    return target if has_slices else ast.Subscript(inner.value, ast.Tuple([*first, *second]))


def _out_of_place(call: Any) -> str:
    if not _is_in_place(call):
        return f"({ast.unparse(call)})" if isinstance(call, ast.BinOp) else ast.unparse(call)
    tensor, name = _out_of_place(call.func.value), call.func.attr
    arguments = ", ".join(map(ast.unparse, [*call.args, *call.keywords]))
    return _WITHOUT_A_TWIN.get(name, f"{{0}}.{name[:-1]}({{1}})").format(tensor, arguments)


def _as_an_assignment(
    statement: Any, target: Any, views: dict[str, ast.expr], given: set[str]
) -> str:
    place = _merged(target, views)
    text = ast.unparse(place)
    if isinstance(statement, ast.Expr):
        # A caller, or whoever else holds the tensor, must see the write.
        is_local = isinstance(place, ast.Subscript) or (text.isidentifier() and text not in given)
        new = f"{text if is_local else text + '[...]'} = {_out_of_place(statement.value)}"
    elif isinstance(statement, ast.AugAssign):
        new = ast.unparse(ast.AugAssign(place, statement.op, statement.value))
    else:
        new = f"{text} = {ast.unparse(statement.value)}"
    stale = (
        f"{k} = {ast.unparse(each)}" for k, each in views.items() if _base(each) == _base(place)
    )
    return "; ".join([new, *stale])


def _with_assignments(code: str) -> str:
    """Writes Paddle code's in-place methods and writes through views as assignments."""
    tree = parse(code) or ast.Module([], [])
    lines = code.encode().split(b"\n")
    writes = sorted(_writes(tree), key=lambda each: (each[0].lineno, each[0].col_offset))
    for statement, target, views, given in reversed(writes):
        new = _as_an_assignment(statement, target, views, given)
        if new == ast.unparse(statement) or isinstance(target, ast.Call):
            continue
        if isinstance(statement, ast.Expr) and statement is tree.body[-1]:
            new += f"; {ast.unparse(target)}"  # the snippet's result
        _replace(lines, statement, new)
    return b"\n".join(lines).decode()


def _replace(lines: list[bytes], node: Any, new: str) -> None:
    """Puts text in the place of a node, and keeps the number of every line."""
    first, last = node.lineno - 1, node.end_lineno - 1
    text = lines[first][: node.col_offset] + new.encode() + lines[last][node.end_col_offset :]
    lines[first : last + 1] = [text, *[b""] * (last - first)]


def _with_a_graphs_reads(code: str) -> str:
    while True:  # one at a time, as they may be inside one another
        nodes: Any = ast.walk(parse(code) or ast.Module([], []))
        node = next((e for e in nodes if _in_a_graphs_words(e)), None)
        if node is None:
            return code
        lines = code.encode().split(b"\n")
        _replace(lines, node, str(_in_a_graphs_words(node)))
        code = b"\n".join(lines).decode()


def for_a_graph(code: str) -> str:
    """Writes Paddle code without the writes and the reads that a graph gets wrong or lacks.

    Every line keeps its number.
    """
    return _with_a_graphs_reads(_with_assignments(code))
