"""Rewrites a snippet so that its functions and models, or the whole of it, can become a graph."""

from __future__ import annotations

import ast
import symtable
from typing import Any, NamedTuple

from ..core.literals import dict_source
from ..core.syntax import called, package

CONVERT, RUN, VALUES = "__convert__", "__graph__", "__values__"
"""What the rewritten code calls on each callee, what runs the graph, and what that leaves."""
LIBRARY = "__paddle__"
"""A name for Paddle. The worker tells by the names in a statement whether that computes."""

_LIBRARIES = ("torch", "paddle", "numpy", "math", "__future__")
_MAKE_INPUTS = {
    "tensor", "to_tensor", "from_numpy", "as_tensor", "array", "randn", "rand", "randint",
    "randperm", "manual_seed", "seed", "requires_grad_", "float", "Tensor", "FloatTensor",
    "LongTensor",
}  # fmt: skip
_CONVERT_SOURCE = f"""
def {CONVERT}(callee):
    is_function = getattr(callee, "__module__", "") == "__main__" and hasattr(callee, "__code__")
    if isinstance(callee, paddle.nn.Layer) or (is_function and callee.__code__.co_argcount):
        return paddle.jit.to_static(callee, full_graph=True)
    return callee


"""


def has_functions_or_models(tree: ast.Module) -> bool:
    """Whether the code defines something that takes inputs, or may build or import a model."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.unparse(node.args):
            return True
        if isinstance(node, ast.ClassDef):
            return True
        if isinstance(node, ast.ImportFrom) and package(node.module) not in _LIBRARIES:
            return True
    names = called(tree)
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
    names = called(statement)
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


def _postpone_prints(block: list[Any]) -> dict[str, ast.stmt]:
    """Has a block keep what it would print. Gives by its name the statement that prints each."""
    prints: dict[str, ast.stmt] = {}
    for at, each in enumerate(block):
        call = each.value if isinstance(each, ast.Expr) else None
        if isinstance(call, ast.Call) and ast.unparse(call.func) == "print":
            name = f"printed_{at}_"
            block[at] = _statement(f"{name} = {ast.unparse(ast.List(call.args))}", each)
            call.args = [ast.Starred(_statement(f"{VALUES}[{name!r}]", each).value, ast.Load())]
            prints[name] = each
    return prints


def _variables(code: ast.Module) -> list[str]:
    """The names that some code leaves assigned."""
    names = [node for node in ast.walk(code) if isinstance(node, ast.Name)]
    deleted = {each.id for each in names if isinstance(each.ctx, ast.Del)}
    symbols = symtable.symtable(ast.unparse(code), "", "exec").get_symbols()
    return [e.get_name() for e in symbols if e.is_assigned() and e.get_name() not in deleted]


def _as_a_body(code: ast.Module, returned: list[list[str]]) -> tuple[str, dict[int, int]]:
    """Writes code as the body of a function that returns a dict for each list of names.

    Also gives the code's line for each line of that function.
    """
    dicts = (dict_source((repr(name), name) for name in names) for names in returned)
    function: Any = ast.parse(f"def graph(): return {', '.join(dicts)}").body[0]
    function.body[:0] = code.body
    text = ast.unparse(function)
    written: Any = ast.parse(text).body[0]
    pairs = zip(ast.walk(ast.Module(written.body[:-1], [])), ast.walk(code))
    statements: Any = (pair for pair in pairs if all(isinstance(e, ast.stmt) for e in pair))
    return text.partition("\n")[2], {new.lineno: old.lineno for new, old in statements}


def as_one_function(tree: ast.Module) -> Whole:
    """Moves a snippet into a function. What it prints at its top level is printed afterwards."""
    statements: list[Any] = tree.body or [ast.Pass(lineno=1, col_offset=0)]
    last = statements[-1]
    start = next(i for i, e in enumerate(statements) if e is last or not _makes_an_input(e))
    inside = statements[start:]
    after = _postpone_prints(inside)
    _keep_last_value(inside)
    code = ast.fix_missing_locations(ast.Module(inside, []))
    if "value_" in (assigned := _variables(code)):
        value = f"{VALUES}.get('value_', {LIBRARY} and None)"
        # A snippet that ends in a block gives its variables too, so this must end in one as well.
        ending = value if isinstance(last, ast.Expr) else f"if True: {value}"
        after["value_"] = _statement(ending, last)
    variables = [name for name in assigned if name not in after]
    reads = sorted({node.id for node in ast.walk(code) if isinstance(node, ast.Name)})
    run = _statement(f"__done__ = {RUN}({LIBRARY} or [{', '.join(reads)}])", inside[0])
    program = ast.Module([*statements[:start], run, *after.values()], [])
    body, lines = _as_a_body(code, [variables, list(after)])
    return Whole(ast.fix_missing_locations(program), body, lines, reads, variables)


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
    inputs = [name for name in _variables(ast.parse("\n".join(lines[:at]))) if name in whole.reads]
    lines[at] = (
        f"\n\n@paddle.jit.to_static(full_graph=True)\n{whole.source(inputs)}\n\n"
        f"variables, {VALUES} = graph({', '.join(inputs)})\nglobals().update(variables)"
    )
    return "\n".join(lines).replace(f", {LIBRARY} and None", "")
