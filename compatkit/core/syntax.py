"""Reads Python source: its tree, the names that it reads and binds, and its `__future__` lines."""

from __future__ import annotations

import ast
import symtable
import warnings


def parse(code: str) -> ast.Module | None:
    """The syntax tree of `code`, or None if it is not Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def free_names(code: str) -> dict[str, bool]:
    """The globals and builtins that `code` may read before it binds them, in order.

    Each maps to whether the code binds it later.
    """
    tree = parse(code)
    free: list[str] = []
    bound: set[str] = set()
    for statement in tree.body if tree else ():
        try:
            table = symtable.symtable(ast.unparse(statement), "<snippet>", "exec")
        except SyntaxError:
            continue
        read = [*_globals_read(table), *_updated_names(statement)]
        free += (name for name in read if name not in bound)
        bound |= {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
    return {name: name in bound for name in free}


def _globals_read(top: symtable.SymbolTable) -> list[str]:
    tables = [top]
    for table in tables:
        tables += table.get_children()
    symbols = (symbol for table in tables for symbol in table.get_symbols())
    return [each.get_name() for each in symbols if each.is_referenced() and each.is_global()]


def _updated_names(statement: ast.stmt) -> list[str]:
    """The names before `+=` and the like, which a symbol table does not count as read."""
    targets = (node.target for node in ast.walk(statement) if isinstance(node, ast.AugAssign))
    return [target.id for target in targets if isinstance(target, ast.Name)]


def split_around(code: str, node: ast.stmt) -> tuple[str, str, str]:
    """The text before a statement, its own text, and the text after it."""
    data = code.encode()  # a node's columns count bytes
    lines = data.split(b"\n")

    def offset(line: int, column: int) -> int:
        return sum(len(text) + 1 for text in lines[: line - 1]) + column

    start = offset(node.lineno, node.col_offset)
    end = offset(node.end_lineno or 0, node.end_col_offset or 0)
    return data[:start].decode(), data[start:end].decode(), data[end:].decode()


def hoist_futures(code: str) -> tuple[list[str], str]:
    """The `__future__` imports, which must lead a program, and `code` with `pass` for each."""
    tree = parse(code) if "__future__" in code else None
    futures = []
    for node in reversed(tree.body if tree else []):
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            before, text, after = split_around(code, node)
            futures.append(ast.unparse(node))
            code = before + "pass" + "\n" * text.count("\n") + after
    return futures, code


def called(*nodes: ast.AST) -> set[str]:
    """The last name of each callee in some code, such as `add` for `torch.add(x, y)`."""
    calls = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Call))
    return {ast.unparse(each.func).rpartition(".")[2] for each in calls}


def package(module: str | None) -> str:
    """The top-level package of a dotted module name."""
    return (module or "").partition(".")[0]
