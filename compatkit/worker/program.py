"""A snippet, compiled in the pieces that the worker runs one after another."""

from __future__ import annotations

import ast
import contextlib
import functools
import linecache
import opcode
import re
import types
from typing import Any

FILENAME = "<snippet>"

_LEAKY_NAME = re.compile(
    r"_*(set|use|enable|disable|register|add_safe|install)[a-z_]|__|"
    r"(os|sys|exec|eval|vars|globals|delattr|warnings|backends|core|base|framework|library)$"
)
_HARMLESS = {"__name__", "__turn__", "set_", "set_value"}
_ATTRIBUTE_WRITES = (opcode.opmap["STORE_ATTR"], opcode.opmap["DELETE_ATTR"])
_LEGACY_CONSTRUCTOR = re.compile(r"(Float|Double|Half|Long|Int|Short|Byte|Bool)?Tensor$")


def called_name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


class _Hooks(ast.NodeTransformer):
    """Routes three kinds of expression through the worker, as no function exists to wrap."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = called_name(node)
        if _LEGACY_CONSTRUCTOR.match(name):  # Tensor(2, 3) is uninitialised memory
            node.args.insert(0, node.func)
            node.func = ast.Name("__construct__", ast.Load())
        elif name == "print" and isinstance(node.func, ast.Name):
            strings = [each for each in node.args if isinstance(each, ast.JoinedStr)]
            for part in (part for each in strings for part in each.values):
                if isinstance(part, ast.FormattedValue):
                    part.value = ast.Call(ast.Name("__field__", ast.Load()), [part.value], [])
        elif name == "requires_grad_" or any(k.arg == "requires_grad" for k in node.keywords):
            return ast.copy_location(ast.Call(ast.Name("__leaf__", ast.Load()), [node], []), node)
        return node


@functools.lru_cache(1024)
def _compiled(text: str, mode: str) -> types.CodeType:
    return compile(text, FILENAME, mode, dont_inherit=True)


def _without_a_tree(source: str) -> list[types.CodeType] | None:
    """The pieces, if the last line is a whole expression.

    The cases of a batch share most lines, and making a tree costs more than running them.
    """
    head, _, last = source.rpartition("\n")
    if "__future__" in source or last[:1].isspace():
        return None
    try:
        return [_compiled(head, "exec"), _compiled("\n" * source.count("\n") + last, "eval")]
    except SyntaxError:
        return None


class Program:
    """`steps` run in order; the last one gives the result if `ends_in_expression`."""

    def __init__(self, source: str, stepwise: bool) -> None:
        self.source = source
        linecache.cache[FILENAME] = (len(source), None, source.splitlines(True), FILENAME)
        self.stepwise = stepwise
        hooked = "Tensor(" in source or "print" in source
        self._quick = None if stepwise or hooked else _without_a_tree(source)
        self.ends_in_expression = True
        if self._quick:
            return
        if hooked or (stepwise and "requires_grad" in source):
            ast.fix_missing_locations(_Hooks().visit(self.tree))
        self.ends_in_expression = any(isinstance(last, ast.Expr) for last in self.tree.body[-1:])

    @functools.cached_property
    def ends_in_call(self) -> bool:
        return any(
            isinstance(last, ast.Expr) and isinstance(last.value, ast.Call)
            for last in ast.parse(self.source).body[-1:]
        )

    @functools.cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.source, FILENAME)

    def constants(self) -> dict[str, str]:
        """The names that the top level sets to a literal, each with that literal's `repr`."""
        found = {}
        for node in ast.parse(self.source).body:
            if not isinstance(node, (ast.Assign, ast.AnnAssign)) or not node.value:
                continue
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                names = getattr(target, "elts", None)
                pairs = (
                    zip(names, getattr(node.value, "elts", ())) if names else [(target, node.value)]
                )
                for name, value in pairs:
                    with contextlib.suppress(ValueError, TypeError):
                        found[ast.unparse(name)] = repr(ast.literal_eval(value))
        return found

    def compile(self) -> list[types.CodeType]:
        if self._quick and "tree" not in vars(self):  # no tool has touched it
            return self._quick
        *first, last = self.tree.body or [ast.Pass(lineno=1, col_offset=0)]
        groups = [[each] for each in first] if self.stepwise else [first] if first else []
        flags = 0
        if "__future__" in self.source:
            flags = compile(self.tree, FILENAME, "exec", dont_inherit=True).co_flags
        pieces: list[tuple[Any, str]] = [(ast.Module(group, []), "exec") for group in groups]
        if isinstance(last, ast.Expr):
            pieces.append((ast.Expression(last.value), "eval"))
        else:
            pieces.append((ast.Module([last], []), "exec"))
        return [compile(tree, FILENAME, mode, flags, dont_inherit=True) for tree, mode in pieces]


@functools.lru_cache(1024)
def may_leak(code: types.CodeType) -> bool:
    """Whether running `code` could change anything that a later case in this process would see.

    A wrong yes costs one fork, so this errs towards yes: any attribute write, any setter, and
    any import (under the compat route even `import torch.nn` changes behaviour).
    """
    operations = code.co_code[::2]
    return (
        any(op in operations for op in (*_ATTRIBUTE_WRITES, opcode.opmap["IMPORT_NAME"]))
        or any(_LEAKY_NAME.match(name) and name not in _HARMLESS for name in code.co_names)
        or any(isinstance(inner, types.CodeType) and may_leak(inner) for inner in code.co_consts)
    )
