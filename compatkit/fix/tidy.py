"""Lays out the emitted script: its imports first, and no name of ours on one of the user's."""

from __future__ import annotations

import ast
import builtins
import textwrap
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ..views.export import for_paddle


def spliced(code: str, edits: Iterable[tuple[Any, str]]) -> str:
    """`code` with each node's text replaced. The nodes must not overlap."""
    data, starts = code.encode(), [0]
    for line in data.split(b"\n"):
        starts.append(starts[-1] + len(line) + 1)
    for old, new in sorted(edits, key=lambda e: (e[0].lineno, e[0].col_offset), reverse=True):
        start = starts[old.lineno - 1] + old.col_offset
        data = data[:start] + new.encode() + data[starts[old.end_lineno - 1] + old.end_col_offset :]
    return data.decode()


def unannotated(source: str) -> str:
    """`source` without its type annotations, which would double the length of a signature."""
    lines = source.split("\n")
    nodes = (
        n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.FunctionDef | ast.AnnAssign)
    )
    for node in sorted(nodes, key=lambda node: -node.lineno):
        first, indent = node.lineno - 1, " " * node.col_offset
        if isinstance(node, ast.AnnAssign):
            lines[first] = f"{indent}{ast.unparse(node.target)} ={lines[first].partition(' =')[2]}"
            continue
        for each in ast.walk(node.args):
            if isinstance(each, ast.arg):
                each.annotation = None
        start = f"{indent}def {node.name}("
        last = next(at for at in range(first, len(lines)) if lines[at].endswith(":"))
        text = start + ast.unparse(node.args).replace("'", '"') + "):"
        lines[first : last + 1] = textwrap.wrap(
            text, 100, subsequent_indent=" " * len(start), break_on_hyphens=False
        )
    return "\n".join(lines)


def _name_of(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def import_line(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
    return f"{origin}import {ast.unparse(alias)}"


def bound_names(tree: ast.AST) -> dict[str, set[str]]:
    """Every name that `tree` binds, with the imports that do so; "" stands for anything else."""
    found: dict[str, set[str]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                found.setdefault(_name_of(alias), set()).add(import_line(node, alias))
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.setdefault(node.id, set()).add("")
        elif isinstance(node, ast.arg):
            found.setdefault(node.arg, set()).add("")
        elif not isinstance(node, ast.alias) and isinstance(name := getattr(node, "name", 0), str):
            found.setdefault(name, set()).add("")  # def, class, `except ... as` or a pattern
    return found


def free_names(definition: ast.AST) -> list[ast.Name]:
    """The places where a top-level definition reads a global or a builtin."""
    local = bound_names(definition).keys() - {getattr(definition, "name", "")}
    return [n for n in ast.walk(definition) if isinstance(n, ast.Name) and n.id not in local]


def renamed(source: str, names: Mapping[str, str]) -> str:
    """One import or definition, with the globals in `names` spelt anew."""
    if not any(name in source for name in names):
        return source
    (node,) = ast.parse(source).body
    if isinstance(node, ast.Import | ast.ImportFrom):
        (alias,) = node.names
        return import_line(node, ast.alias(alias.name, names.get(_name_of(alias), alias.asname)))
    own = node.targets[0].id if isinstance(node, ast.Assign) else node.name  # type: ignore[attr-defined]
    source = spliced(source, [(n, names[n.id]) for n in free_names(node) if n.id in names])
    return source.replace(own, names.get(own, own), 1)


def builtin_imports(helpers: Iterable[str], names: Mapping[str, str]) -> list[str]:
    """Imports that give the helpers back the builtins that the user's code has taken."""
    text = "\n".join(helpers)
    taken = {old: new for old, new in names.items() if hasattr(builtins, old) and new in text}
    return [f"from builtins import {old} as {new}" for old, new in taken.items()]


def hoisted(code: str) -> tuple[list[str], str]:
    """The opening imports and the rest. Imports of torch become Paddle's, or go if now unused."""
    tree = ast.parse(code)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} | {"*"}
    imports, edits, opening = [], [], True
    lines = code.split("\n")
    for top in tree.body:
        opening &= isinstance(top, ast.Import | ast.ImportFrom) or _is_text(top)
        for node in ast.walk(top):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            each = [(import_line(node, alias), _name_of(alias)) for alias in node.names]
            torches = [line for line, _ in each if line.split()[1].partition(".")[0] == "torch"]
            kept = [for_paddle(line) for line, name in each if line not in torches or name in used]
            alone = node is top and ";" not in lines[node.lineno - 1] + lines[top.end_lineno - 1]  # type: ignore[operator]
            if alone and (opening or torches):
                imports += kept
                edits.append((node, "\0"))
            elif torches:
                edits.append((node, "; ".join(kept) or "pass"))
    rest = [line for line in spliced(code, edits).split("\n") if not line.startswith("\0")]
    return imports, "\n".join(rest).strip("\n")


def _is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def header(imports: Collection[str]) -> str:
    def order(line: str) -> tuple[bool, bool, bool, str]:
        return "__future__" not in line, "paddle" in line, line.startswith("from"), line

    return "\n".join(sorted(set(imports), key=order))
