"""A snippet, compiled as one piece of code for each of its top-level statements."""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import linecache
import opcode
import types
from typing import Any

from .frames import SNIPPET

STEP, RESULT = "__step__", "__result__"
"""The hooks that the code calls between the statements of a block, and with its last value."""

_RETURN = opcode.opmap["RETURN_VALUE"]
_BLOCKS = (ast.If, ast.With, ast.Try)


@functools.lru_cache(2048)
def _line(text: str, number: int, mode: str) -> types.CodeType:
    return compile("\n" * number + text, SNIPPET, mode, dont_inherit=True)


def _line_by_line(source: str) -> list[types.CodeType] | None:
    """The pieces, if each line is a whole statement and the last an expression.

    The cases of a batch share most lines, and making a tree costs more than running them.
    """
    *head, last = lines = source.rstrip().split("\n")
    if "__future__" in source or ";" in source or len(lines) > 20 or last[:1].isspace():
        return None
    if any(line.endswith("\\") or line.startswith(("if", "with", "try")) for line in head):
        return None
    try:
        pieces = [_line(text, number, "exec") for number, text in enumerate(head) if text]
        return [*pieces, _line(last, len(head), "eval")]
    except SyntaxError:
        return None


def _ends_in_call(code: types.CodeType) -> bool:
    *_, last = (op for op in code.co_code[::2] if op and op != _RETURN)
    return opcode.opname[last].startswith("CALL")


def _hook(name: str, at: ast.stmt, *arguments: ast.expr) -> ast.stmt:
    call = ast.Call(ast.Name(name, ast.Load()), list(arguments), [])
    return ast.fix_missing_locations(ast.copy_location(ast.Expr(call), at))


class Program:
    """A tool may rewrite `tree` before `compile`."""

    def __init__(self, source: str) -> None:
        self.source = source
        linecache.cache[SNIPPET] = (len(source), None, source.splitlines(True), SNIPPET)
        self.ends_in_expression = True
        self.ends_in_value = False
        """Whether it ends in an expression other than a call, so that even None is a result."""
        self.inner: list[types.CodeType] = []
        """The statements inside top-level blocks, by the number that `STEP` is called with."""

    @functools.cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.source, SNIPPET)

    def compile(self) -> list[types.CodeType]:
        """Evaluating the last piece gives the result, unless a block hands it to `RESULT`."""
        if "tree" not in vars(self) and (quick := _line_by_line(self.source)):
            self.ends_in_value = not _ends_in_call(quick[-1])
            return quick
        flags = compile(self.tree, SNIPPET, "exec", dont_inherit=True).co_flags
        self._flags = flags & ~inspect.CO_NOFREE  # Python 3.10 sets that, and compile() refuses it
        *first, last = self.tree.body or [ast.Pass(lineno=1, col_offset=0)]
        pieces = [self._piece(self._open(each, False)) for each in first]
        if isinstance(last, ast.Expr):
            self.ends_in_value = not isinstance(getattr(last, "original", last.value), ast.Call)
            return [*pieces, self._compile(ast.Expression(last.value), "eval")]
        self.ends_in_expression = False
        return [*pieces, self._piece(self._open(last, True))]

    def _compile(self, tree: Any, mode: str) -> types.CodeType:
        code: types.CodeType = compile(tree, SNIPPET, mode, self._flags, dont_inherit=True)
        return code

    def _piece(self, statement: ast.stmt) -> types.CodeType:
        return self._compile(ast.Module([statement], []), "exec")

    def _open(self, block: Any, is_last: bool) -> Any:
        """Makes each statement of an `if`, `with` or `try` a step of its own."""
        if not isinstance(block, _BLOCKS):
            return block
        branches = [(block, "body"), (block, "orelse")]
        branches += [(handler, "body") for handler in getattr(block, "handlers", ())]
        for owner, field in branches:
            statements, opened = getattr(owner, field, []), []
            for each in statements:
                ends = is_last and each is statements[-1]
                if not isinstance(each, _BLOCKS):
                    opened.append(_hook(STEP, each, ast.Constant(len(self.inner))))
                    self.inner.append(self._piece(each))
                if ends and isinstance(each, ast.Expr):
                    each = _hook(RESULT, each, each.value)
                opened.append(self._open(each, ends))
            if opened:
                setattr(owner, field, opened)
        return block


def nested(code: types.CodeType) -> list[types.CodeType]:
    """`code`, and the functions, classes and comprehensions in it."""
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [code, *(found for each in inner for found in nested(each))]


def stored_names(code: types.CodeType) -> set[str]:
    return {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_NAME"}


@functools.lru_cache(1024)
def has_loop(code: types.CodeType) -> bool:
    return any(
        each.opcode in (*dis.hasjrel, *dis.hasjabs) and each.argval <= each.offset
        for each in dis.get_instructions(code)
    )
