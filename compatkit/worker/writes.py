"""Reads from a snippet's text which variables it writes in place, and which it computes with."""

from __future__ import annotations

import ast
import math
import re

from .program import called_name

_LIBRARIES = {"torch", "paddle", "nn", "F", "init"}
_KEEPS_MEMORY = re.compile(
    r"\w+_|\w*split\w*|(view|expand|reshape)(_as)?|(un)?(squeeze|flatten)|t|transpose|permute"
    r"|narrow|select|chunk|unbind|unfold|diagonal|movedim|as_strided"
)
_IGNORES_VALUES = re.compile(
    r"shape|size|n?dim|numel|dtype|device|len|print|detach|data|item|tolist|numpy|\w+_like|new_\w+"
    r"|is(?!tft)\w+|argm(ax|in)|argsort"
)
"""No gradient flows back through these."""


def _roots(node: ast.AST) -> set[str]:
    """The variables whose memory the expression may share."""
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        copies = any(
            isinstance(part, (ast.List, ast.Compare, ast.Call)) for part in ast.walk(node.slice)
        )
        return set() if copies else _roots(node.value)
    if isinstance(node, (ast.Attribute, ast.Subscript)):
        return _roots(node.value)
    if isinstance(node, (ast.Tuple, ast.List)):
        return {name for each in node.elts for name in _roots(each)}
    if isinstance(node, ast.Call) and _KEEPS_MEMORY.fullmatch(called_name(node)):
        receiver = _roots(node.func)
        is_function = receiver & _LIBRARIES or isinstance(node.func, ast.Name)
        return _roots(node.args[0]) if is_function and node.args else receiver
    return set()


def last_writes(tree: ast.Module) -> dict[str, float]:
    """For each variable that may be written in place, the last top-level statement to do so."""
    last: dict[str, float] = {}
    links: list[tuple[set[str], set[str]]] = []
    for number, statement in enumerate(tree.body, 1):
        later = isinstance(statement, (ast.FunctionDef, ast.ClassDef))
        for node in ast.walk(statement):
            written: set[str] = set()
            if isinstance(node, ast.AugAssign):
                written = _roots(node.target)
            elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
                written = _roots(node.value)
            elif isinstance(node, ast.Call) and called_name(node).endswith("_"):
                written = _roots(node)
            elif isinstance(node, ast.Assign) and not isinstance(node.targets[0], ast.Subscript):
                links.append((_roots(node.targets[0]), _roots(node.value)))
            elif isinstance(node, ast.For):
                links.append((_roots(node.target), _roots(node.iter)))
            last.update({n: math.inf if later else max(number, last.get(n, 0)) for n in written})
    for views, bases in reversed(links):
        through = max((last.get(name, 0) for name in views), default=0)
        last.update({name: max(through, last.get(name, 0)) for name in bases})
    return last


def _uses_beside(node: ast.AST) -> set[str]:
    """The uses in an expression, other than of the memory that it names or writes into."""
    if isinstance(node, ast.Name):
        return set()
    if not (roots := _roots(node)):
        return _uses(node)
    if isinstance(node, ast.Call):
        parts = list(ast.iter_child_nodes(node))
        subject, *given = parts if roots == _roots(node.func) else parts[1:]
        return _uses_beside(subject).union(*map(_uses, given))
    parts = [node.value] if isinstance(node, ast.Subscript) else list(ast.iter_child_nodes(node))
    return {name for part in parts for name in _uses_beside(part)}


def _uses(node: ast.AST) -> set[str]:
    """Writing into a variable, or naming a view of it, is no use of it."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    if isinstance(node, ast.Compare):
        return set()
    if isinstance(node, ast.Attribute) and _IGNORES_VALUES.fullmatch(node.attr):
        return set()
    if isinstance(node, ast.Call):
        if _IGNORES_VALUES.fullmatch(name := called_name(node)):
            return set()
        if name.endswith("_") and _roots(node):
            return _uses_beside(node)
    if isinstance(node, ast.Assign) and not isinstance(node.targets[0], ast.Subscript):
        return _uses_beside(node.value)
    parts = ast.iter_child_nodes(node)
    if isinstance(node, (ast.Assign, ast.AugAssign)):
        parts = iter([node.value])
    names = {name for part in parts for name in _uses(part)}
    if isinstance(node, (ast.FunctionDef, ast.Lambda)):
        names -= {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    return names


def uses(tree: ast.Module) -> list[set[str]]:
    """For each top-level statement, the variables that a gradient could reach through it."""
    found: list[set[str]] = []
    inside: dict[str, set[str]] = {}
    for statement in tree.body:
        names = _uses(statement)
        names.update(*(inside.get(name, ()) for name in list(names)))
        if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            inside[statement.name], names = names, set()
        found.append(names)
    return found
