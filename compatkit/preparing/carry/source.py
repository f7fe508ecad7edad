"""Finds the source of a live function, and edits it to stand at the top level of a program."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import functools
import linecache
import types
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...core.syntax import parse
from .steps import Refused

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Source(NamedTuple):
    """A function as the user wrote it."""

    node: FunctionNode
    class_name: str
    """The name of the class around it, or empty."""
    lines: list[str]
    """Its whole file or cell."""


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """`code`, and that of every function and class inside it."""
    yield code
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from nested_code(inner)


@functools.lru_cache(64)
def _functions_in(text: str) -> list[Source]:
    """Each function in a file, outer ones first."""
    lines = text.split("\n")
    nodes: list[tuple[ast.AST, str]] = [(parse(text) or ast.Pass(), "")]
    for node, class_name in nodes:
        inner = node.name if isinstance(node, ast.ClassDef) else class_name
        nodes += [(child, inner) for child in ast.iter_child_nodes(node)]
    return [Source(node, name, lines) for node, name in nodes if isinstance(node, FunctionNode)]


@functools.lru_cache(16)
def _code_in(text: str) -> set[types.CodeType]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return set(nested_code(compile(text, "", "exec", dont_inherit=True)))
    except SyntaxError:
        return set()


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _is_source_of(node: FunctionNode, code: types.CodeType) -> bool:
    name = getattr(node, "name", "<lambda>")
    if (name, _first_line(node)) != (code.co_name, code.co_firstlineno):
        return False
    if not isinstance(node, ast.Lambda):
        return True
    body = node.body  # a line may hold several lambdas
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = [i.positions for i in dis.get_instructions(code) if i.opname != "RETURN_VALUE"]
    spans = [
        ((p.lineno or 0, p.col_offset or 0), (p.end_lineno or 0, p.end_col_offset))
        for p in places
        if p and p.end_col_offset
    ]
    return all(start <= first and last <= end for first, last in spans)


def find(function: types.FunctionType) -> Source:
    """The function's source, with a tree that may be edited. Raises Refused if that is lost."""
    code, name = function.__code__, function.__qualname__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    # A cell's text never changes, and pytest compiles something other than the file.
    may_change = text and linecache.cache[code.co_filename][1:2] != (None,)
    if may_change and "@pytest_ar" not in function.__globals__ and code not in _code_in(text):
        raise Refused(f"the file of {name} has changed since it ran; run it again")
    found = [each for each in _functions_in(text) if _is_source_of(each.node, code)]
    if not found:
        raise Refused(
            f"Python has kept no source for {name}. Define it in a file or an ordinary cell, "
            "not with exec, at the plain prompt, or under a magic such as %%time"
        )
    return found[-1]._replace(node=copy.deepcopy(found[-1].node))


def drop_annotations(node: FunctionNode, code: types.CodeType) -> None:
    """Removes those that would be evaluated anew, as the names in them may not be carried."""
    were_postponed = code.co_flags & __future__.annotations.compiler_flag
    for each in ast.walk(node) if were_postponed else [node]:
        if isinstance(each, (ast.FunctionDef, ast.AsyncFunctionDef)):
            vars(each).update(returns=None, type_params=[])
            for parameter in _parameters(each):
                parameter.annotation = None


def _parameters(node: FunctionNode) -> list[ast.arg]:
    return [each for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)]


def take_out_of_class(source: Source) -> None:
    """Spells out what the class around a function gave it: `super()`'s arguments, and `__names`."""
    first = [ast.Name(each.arg) for each in _parameters(source.node)[:1]]
    nodes: list[ast.AST] = [source.node]
    for node in nodes:
        nodes += (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.ClassDef))
        if isinstance(node, ast.Call) and ast.unparse(node) == "super()":
            node.args = [ast.Name("__class__"), *first]
        elif isinstance(node, ast.Attribute) and node.attr[:2] == "__" != node.attr[-2:]:
            node.attr = f"_{source.class_name.lstrip('_')}{node.attr}"


def use_globals(node: FunctionNode, names: Mapping[str, str]) -> None:
    """Makes the function's globals and closure variables the globals that `names` maps them to."""
    _Renamer(names).generic_visit(node)


class _Renamer(ast.NodeTransformer):
    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = names

    def visit_Name(self, node: ast.Name) -> ast.Name:
        node.id = self.names.get(node.id, node.id)
        return node

    def visit_Global(self, node: ast.Global) -> ast.Global:
        return ast.Global([self.names.get(name, name) for name in node.names])

    def visit_Nonlocal(self, node: ast.Nonlocal) -> list[ast.stmt]:
        moved = [self.names[name] for name in node.names if name in self.names]
        kept = [name for name in node.names if name not in self.names]
        return [each for each in (ast.Global(moved), ast.Nonlocal(kept)) if each.names]

    def _visit_function(self, node: Any) -> Any:
        """An inner function's parameters hide the variables of the same names."""
        self.visit(node.args)
        node.decorator_list = list(map(self.visit, getattr(node, "decorator_list", ())))
        hidden = {parameter.arg for parameter in _parameters(node)}
        inner = _Renamer({old: new for old, new in self.names.items() if old not in hidden})
        node.body = inner.generic_visit(ast.Module(node.body, [])).body  # type: ignore[attr-defined]
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _visit_function


def statement_text(source: Source, indent: str) -> str:
    """The edited `def`. Its body is the user's own text, comments too, unless that was edited."""
    wrapped = ast.If(ast.Constant(True), [source.node], [])  # type: ignore[list-item]
    plain = ast.unparse(wrapped).partition("\n")[2] if indent else ast.unparse(source.node)
    plain = plain.lstrip("\n")
    header = plain.split("\n")[: len(getattr(source.node, "decorator_list", ())) + 1]
    text = "\n".join([*header, *_body_lines(source, indent + "    ")])
    tree = parse(f"if True:\n{text}" if indent else text)
    is_alike = tree and ast.unparse(tree) == ast.unparse(wrapped if indent else source.node)
    return text if is_alike else plain


def original_lines(node: FunctionNode, text: str) -> dict[int, int]:
    """For each line of the body in `text`, which was written from `node`, the user's line."""
    tree = parse(f"if True:\n{text}" if text[0] == " " else f"\n{text}")
    written = next(
        (each for each in ast.walk(tree or ast.Pass()) if type(each) is type(node)), None
    )
    found: dict[int, int] = {}
    if isinstance(written, FunctionNode):
        for new, old in zip(_in_body(written), _in_body(node)):
            for end in ("lineno", "end_lineno"):
                if line := getattr(old, end, None):
                    found.setdefault(getattr(new, end) - 1, line)
    return found


def _in_body(node: FunctionNode) -> list[ast.AST]:
    body = node.body if isinstance(node.body, list) else [node.body]
    return [each for top in body for each in ast.walk(top) if isinstance(each, ast.stmt | ast.expr)]


def _body_lines(source: Source, indent: str) -> list[str]:
    body: Any = source.node.body
    if not hasattr(body[0], "lineno"):
        return []
    start = _first_line(body[0]) - 1
    while source.lines[start - 1].lstrip().startswith("#"):
        start -= 1
    margin = source.lines[body[0].lineno - 1][: body[0].col_offset]
    lines = source.lines[start : source.node.end_lineno]
    return [indent + line.removeprefix(margin) if line.strip() else line for line in lines]
