"""Compiles a snippet into one piece of code for each of its top-level statements."""

from __future__ import annotations
import __future__

import ast
import contextlib
import functools
import linecache
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any

from ..core.messages import Request
from .frames import INPUT, SNIPPET

STEP, RESULT = "__step__", "__result__"
"""The hooks that the code calls between the statements of a block, and with a block's value."""

_BLOCKS = (ast.If, ast.With, ast.Try)
_FUTURE = sum(getattr(__future__, name).compiler_flag for name in __future__.all_feature_names)
_MAX_LINES, _AHEAD = 20, 50
_NEEDS_A_TREE = re.compile(r"__future__|;|^(if|with|try)\b|^[ \t]|\\$", re.MULTILINE)


class Program:
    """A snippet. A tool may rewrite `tree` before `compile`."""

    def __init__(self, source: str) -> None:
        self.source = source
        linecache.cache[SNIPPET] = (len(source), None, source.splitlines(True), SNIPPET)
        self.ends_in_expression = True
        self.ends_in_loop = False
        self.inner: list[CodeType] = []
        """The statements inside top-level blocks, by the number that `STEP` is called with."""
        self._flags = 0

    @functools.cached_property
    def tree(self) -> ast.Module:
        return _parse(self.source)

    def ends_in_call(self) -> bool:
        """Whether the last statement, as the user wrote it, is a call."""
        last = _parse(self.source).body[-1]
        return isinstance(last, ast.Expr) and isinstance(last.value, ast.Call)

    def compile(self) -> list[CodeType]:
        """The pieces. Evaluating the last gives the result, unless a block hands it to `RESULT`."""
        if "tree" not in vars(self) and (pieces := _compile_by_line(self.source)):
            return pieces
        *first, last = self.tree.body or [ast.Pass(lineno=1, col_offset=0)]
        pieces = [self._compile_statement(self._add_steps(each, False)) for each in first]
        self.ends_in_expression = isinstance(last, ast.Expr)
        self.ends_in_loop = isinstance(last, (ast.For, ast.While))
        if isinstance(last, ast.Expr):
            expression = ast.Expression(last.value)
            return [*pieces, compile(expression, SNIPPET, "eval", self._flags, dont_inherit=True)]
        return [*pieces, self._compile_statement(self._add_steps(last, True))]

    def _compile_statement(self, statement: ast.stmt) -> CodeType:
        module = ast.Module([statement], [])
        code: CodeType = compile(module, SNIPPET, "exec", self._flags, dont_inherit=True)
        self._flags = code.co_flags & _FUTURE  # a `__future__` import holds for the later pieces
        return code

    def _add_steps(self, block: Any, is_last: bool) -> Any:
        """Makes each statement of an `if`, `with` or `try` a step of its own."""
        if isinstance(block, _BLOCKS):
            for part in (block, *getattr(block, "handlers", ())):
                part.body = self._as_steps(part.body, is_last)
            if hasattr(block, "orelse"):
                block.orelse = self._as_steps(block.orelse, is_last)
        return block

    def _as_steps(self, statements: list[ast.stmt], is_last: bool) -> list[ast.stmt]:
        steps = []
        for each in statements:
            ends_the_code = is_last and each is statements[-1]
            if not isinstance(each, _BLOCKS):
                steps.append(_call_hook(STEP, ast.Constant(len(self.inner)), each))
                self.inner.append(self._compile_statement(each))
            if ends_the_code and isinstance(each, ast.Expr):
                each = _call_hook(RESULT, each.value, each)
            steps.append(self._add_steps(each, ends_the_code))
        return steps


def _call_hook(name: str, argument: ast.expr, at: ast.stmt) -> ast.stmt:
    call = ast.Call(ast.Name(name, ast.Load()), [argument], [])
    return ast.fix_missing_locations(ast.copy_location(ast.Expr(call), at))


def _is_remark(node: ast.AST) -> bool:
    """Whether it is a docstring, or another string that stands alone as a comment does."""
    if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        return False
    return isinstance(node.value.value, str)


def _parse(source: str) -> ast.Module:
    """Leaves out remarks below the code, which would otherwise be its result."""
    tree = ast.parse(source, SNIPPET)
    while len(tree.body) > 1 and _is_remark(tree.body[-1]):
        tree.body.pop()
    return tree


def compiled_ahead(requests: list[Request]) -> Iterator[Request]:
    """Yields the requests, having compiled a few at a time.

    The compiler and a framework push each other out of the processor's caches, so that taking
    turns with every small case makes both a third slower.
    """
    for start in range(0, len(requests), _AHEAD):
        some = requests[start : start + _AHEAD]
        for request in some[1:]:
            with contextlib.suppress(Exception):  # it will fail again in its own run
                _compile_by_line(request["code"])
        yield from some


@functools.lru_cache(2 * _AHEAD)
def _compile_by_line(source: str) -> list[CodeType] | None:
    """The same pieces as from a tree, if each line is a statement and the last an expression.

    The cases of a batch share most lines, and making a tree costs more than running them.
    """
    start, _, last = source.rstrip().rpartition("\n")
    pieces, number = [], source.rstrip().count("\n")
    if number >= _MAX_LINES or (start and _NEEDS_A_TREE.search(start)):
        return None
    try:
        for at, text in enumerate(start.split("\n")):
            if text:
                pieces.append(_compile_line(text, at, "exec"))
        pieces.append(_compile_line(last, number, "eval"))
    except SyntaxError:
        return None
    return pieces if pieces[-1].co_names else None  # a line without names may be a remark


@functools.lru_cache(2048)
def _compile_line(text: str, at: int, mode: str) -> CodeType:
    return compile("\n" * at + text, SNIPPET, mode, dont_inherit=True)


@functools.lru_cache(256)
def string_literals(source: str) -> list[str]:
    """The strings that some code spells out, without its docstrings."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return []
    remarks = {node.value for node in nodes if isinstance(node, ast.Expr) and _is_remark(node)}
    constants = (node for node in nodes if isinstance(node, ast.Constant) and node not in remarks)
    return [node.value for node in constants if isinstance(node.value, str)]


def input_sources() -> dict[str, str]:
    """The code that has rebuilt this case's inputs, by its file name."""
    files = [name for name in linecache.cache if name.startswith(INPUT)]
    return {name: "".join(linecache.getlines(name)) for name in files}
