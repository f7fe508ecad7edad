"""Rewrites a snippet so that its functions and models, or the whole of it, can become a graph."""

from __future__ import annotations

import ast
import symtable
from typing import Any, NamedTuple

CONVERT, RUN, VALUES = "__convert__", "__graph__", "__values__"
"""What the rewritten code calls on each callee, what runs the graph, and what that leaves."""
LIBRARY = "__paddle__"
"""A name for Paddle. The worker tells by the names in a statement whether that computes."""

_LIBRARIES = ("torch", "paddle", "numpy", "math", "__future__")
_MAKE_INPUTS = {
    "tensor", "to_tensor", "from_numpy", "as_tensor", "array", "randn", "rand", "randint",
    "randperm", "manual_seed", "seed", "requires_grad_", "float",
}  # fmt: skip
_CONVERT_SOURCE = f"""
def {CONVERT}(callee):
    is_function = getattr(callee, "__module__", "") == "__main__" and hasattr(callee, "__code__")
    if isinstance(callee, paddle.nn.Layer) or (is_function and callee.__code__.co_argcount):
        return paddle.jit.to_static(callee, full_graph=True)
    return callee


"""


def _called(node: ast.AST) -> list[str]:
    """The dotted text of each callee in a piece of code."""
    return [ast.unparse(each.func) for each in ast.walk(node) if isinstance(each, ast.Call)]


def has_functions_or_models(tree: ast.Module) -> bool:
    """Whether the code defines something that takes inputs, or may build or import a model."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.unparse(node.args):
            return True
        if isinstance(node, ast.ClassDef):
            return True
        if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] not in _LIBRARIES:
            return True
    names = (each.rpartition(".")[2] for each in _called(tree))
    return any(n[:1].isupper() and not n.endswith(("Tensor", "Size", "Error")) for n in names)


class _ConvertedCalls(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        converted = ast.Call(ast.Name(CONVERT, ast.Load()), [node.func], [])
        node.func = ast.copy_location(converted, node.func)
        return node


def with_converted_calls(tree: ast.Module) -> ast.Module:
    """Has every callee pass through `CONVERT`. Paddle reads the text, and so sees none of that."""
    converted: ast.Module = _ConvertedCalls().visit(tree)
    return ast.fix_missing_locations(converted)


class Whole(NamedTuple):
    """A snippet as one function, and the program that calls it."""

    program: ast.Module
    body: str
    """Its lines, indented. It returns the variables, and the values that are shown."""
    lines: dict[int, int]
    """The snippet's line for each of the function's."""
    reads: list[str]
    variables: list[str]

    def source(self, inputs: list[str]) -> str:
        return f"def graph({', '.join(inputs)}):\n{self.body}\n"


def _makes_an_input(statement: ast.stmt) -> bool:
    """An export is fed its inputs, so the opening lines that only make some stay outside it."""
    if isinstance(statement, (ast.Import, ast.ImportFrom, ast.FunctionDef)):
        return True
    names = {each.rpartition(".")[2] for each in _called(statement)}
    computes = any(isinstance(each, (ast.Subscript, ast.BinOp)) for each in ast.walk(statement))
    is_simple = isinstance(statement, (ast.Assign, ast.Expr)) and not computes
    return is_simple and bool(names) and names <= _MAKE_INPUTS


def _statement(text: str, at: ast.AST) -> Any:
    statement = ast.parse(text).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, at)
    return statement


def _keep_last_value(block: list[Any]) -> None:
    """Gives the name `value_` to the expression in which a block ends, in any of its branches."""
    last = block[-1]
    if isinstance(last, ast.Expr):
        block[-1] = ast.copy_location(
            ast.Assign([ast.Name("value_", ast.Store())], last.value), last
        )
    elif isinstance(last, (ast.If, ast.With)):
        for branch in filter(None, (last.body, getattr(last, "orelse", None))):
            _keep_last_value(branch)


def as_one_function(tree: ast.Module) -> Whole:
    """Moves a snippet into a function. What it prints at its top level is printed afterwards."""
    statements: list[Any] = tree.body or [ast.Pass(lineno=1, col_offset=0)]
    last = statements[-1]
    start = next(i for i, e in enumerate(statements) if e is last or not _makes_an_input(e))
    inside, after, values = statements[start:], [], []
    for at, each in enumerate(inside):
        if isinstance(each, ast.Expr) and _called(each.value)[:1] == ["print"]:
            name, call = f"printed_{at}_", each.value
            assert isinstance(call, ast.Call)
            inside[at] = _statement(f"{name} = {ast.unparse(ast.List(call.args))}", each)
            call.args = [ast.Starred(_statement(f"{VALUES}[{name!r}]", each).value, ast.Load())]
            values.append(name)
            after.append(each)
    _keep_last_value(inside)
    module = ast.fix_missing_locations(ast.Module(inside, []))
    table = symtable.symtable(ast.unparse(module), "", "exec")
    deleted = {n.id for n in ast.walk(module) if isinstance(n, ast.Name) and type(n.ctx) is ast.Del}
    assigned = [each.get_name() for each in table.get_symbols() if each.is_assigned()]
    reads = sorted({node.id for node in ast.walk(module) if isinstance(node, ast.Name)})
    if "value_" in assigned:
        values.append("value_")
        value = f"{VALUES}.get('value_', {LIBRARY} and None)"
        after.append(_statement(value if isinstance(last, ast.Expr) else f"if True: {value}", last))
    variables = [name for name in assigned if name not in (*values, *deleted)]
    dicts = (", ".join(f"{name!r}: {name}" for name in names) for names in (variables, values))
    function: Any = ast.parse("def graph(): return {%s}, {%s}" % tuple(dicts)).body[0]  # noqa: UP031
    function.body[:0] = inside
    text = ast.unparse(function)
    pairs = zip(ast.walk(ast.Module(ast.parse(text).body[0].body[:-1], [])), ast.walk(module))  # type: ignore[attr-defined]
    lines = {
        new.lineno: old.lineno
        for new, old in pairs
        if isinstance(new, ast.stmt) and isinstance(old, ast.stmt)
    }
    run = _statement(f"__done__ = {RUN}({LIBRARY} or [{', '.join(reads)}])", inside[0])
    program = ast.fix_missing_locations(ast.Module([*statements[:start], run, *after], []))
    return Whole(program, text.partition("\n")[2], lines, reads, variables)


def as_a_script(code: str) -> str:
    """Writes out what the route does with some code, for a script that runs without the kit."""
    tree = ast.parse(code)
    if has_functions_or_models(tree):
        for each in tree.body:  # Paddle converts the rest itself
            has_inputs = isinstance(each, ast.FunctionDef) and ast.unparse(each.args)
            if not (has_inputs or isinstance(each, ast.ClassDef)):
                _ConvertedCalls().visit(each)
        return _CONVERT_SOURCE + ast.unparse(tree)
    whole = as_one_function(tree)
    lines = list(map(ast.unparse, whole.program.body))
    at = next(at for at, line in enumerate(lines) if RUN in line)
    bound = symtable.symtable("\n".join(lines[:at]), "", "exec").get_symbols()
    inputs = [e.get_name() for e in bound if e.is_assigned() and e.get_name() in whole.reads]
    lines[at] = (
        f"\n\n@paddle.jit.to_static(full_graph=True)\n{whole.source(inputs)}\n\n"
        f"variables, {VALUES} = graph({', '.join(inputs)})\nglobals().update(variables)"
    )
    return "\n".join(lines).replace(f", {LIBRARY} and None", "")
