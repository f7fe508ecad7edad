"""Turns a snippet into statements that run on Paddle by themselves, and on the same numbers."""

from __future__ import annotations

import ast
import re
import sys

from ...core.literals import dict_source
from ...core.observation import Observation
from ...core.syntax import called, package, parse
from .. import wording
from ..export import for_paddle
from .values import NotExportable, array_source

_FACTORIES = re.compile(r"(torch|paddle)\.(rand|randn|randint|randperm|empty|normal|randn?_like)")
_DRAWS = re.compile(r"^rand|empty|normal_?$|uniform|bernoulli|multinomial|orthogonal|ropout|^step$")
"""The names of what may draw numbers, or change the weights that were drawn."""
_IN_PLACE = re.compile(r"(?<!requires_grad)(?<!_)_$")
_WEIGHTS = re.compile(r"weight|bias|parameters|state_dict|apply")


class _InPaddlesStyle(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name("paddle", node.ctx) if node.id == "torch" else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        is_plain = len(node.args) == 1 and {each.arg for each in node.keywords} <= {"dtype"}
        if is_plain and ast.unparse(node.func) == "paddle.tensor":
            node.func = ast.Name("paddle.to_tensor")
        return node


def statements_of(code: str) -> list[ast.stmt]:
    """Gives torch's code as Paddle's, without the imports that the file has anyway."""
    if not (tree := parse(for_paddle(code))):
        raise NotExportable("its code is not Python")
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            names = [getattr(node, "module", None) or each.name for each in node.names]
            if other := {*map(package, names)} - {*sys.stdlib_module_names, "paddle", "numpy"}:
                raise NotExportable(f"it imports {wording.join(sorted(other))}")
        if isinstance(node, ast.Global) or (isinstance(node, ast.alias) and node.name == "*"):
            raise NotExportable("it needs to be a module of its own")
    needless = re.compile(r"import (paddle( as torch)?|numpy as np)$|from __future__")
    return [_InPaddlesStyle().visit(e) for e in tree.body if not needless.match(ast.unparse(e))]


def assigned(statement: ast.stmt) -> str:
    """Gives what a statement assigns to, or ""."""
    return ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else ""


def _nodes(statements: list[ast.stmt]) -> list[ast.AST]:
    return [node for each in statements for node in ast.walk(each)]


def calls_in_place(statements: list[ast.stmt]) -> bool:
    return any(map(_IN_PLACE.search, called(*statements)))


def _may_write(statements: list[ast.stmt]) -> bool:
    """Whether the code may change a tensor. A record has only what each held at the end."""
    for node in _nodes(statements):
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
        is_part = isinstance(node, ast.Subscript) or getattr(node, "attr", "") in (
            "data",
            "weight",
            "bias",
        )
        is_out = isinstance(node, ast.keyword) and node.arg in ("out", "inplace")
        if (is_stored and is_part) or is_out or isinstance(node, ast.AugAssign):
            return True
    return calls_in_place(statements) or any("state_dict" in each for each in called(*statements))


def with_the_same_numbers(statements: list[ast.stmt], seen: Observation) -> list[ast.stmt]:
    """Writes out the random inputs and the first weights, which the kit gave both sides alike."""
    weights = {each["label"]: each["value"] for each in seen.weights.values() if each["drawn"]}
    may_write, names = _may_write(statements), list(map(assigned, statements))
    if (
        weights
        and may_write
        and any(_WEIGHTS.search(getattr(e, "attr", "")) for e in _nodes(statements))
    ):
        raise NotExportable(
            "it may change its layers' weights, and only their last values are known"
        )
    known, found = {**(seen.variables or {}), **seen.tensors}, []
    for name, statement in zip(names, statements):
        value, node = getattr(statement, "value", None), known.get(name)
        if name and isinstance(value, ast.Call) and _FACTORIES.fullmatch(ast.unparse(value.func)):
            if may_write or names.count(name) > 1:
                raise NotExportable(
                    f"it may change {name}, which is random, and only its last values are known"
                )
            if not node or "data" not in node:
                raise NotExportable(f"the random values of {name} were not kept, as it is large")
            made = f"paddle.to_tensor({array_source(node)}, paddle.{node['dtype']})"
            tracked = f"\n{name}.stop_gradient = False" if node.get("requires_grad") else ""
            found += statements_of(f"{name} = {made}{tracked}")
        else:
            found.append(statement)
        if own := [label for label in weights if name and label.startswith(f"{name}.")]:
            pairs = ((repr(e.removeprefix(f"{name}.")), array_source(weights.pop(e))) for e in own)
            found += statements_of(f"load({name}, {dict_source(pairs)})")
    if weights:
        raise NotExportable(f"the layer of {min(weights)} is random, and is in no variable")
    draws = sorted(filter(_DRAWS.search, called(*found)))
    if draws and (seen.draws.keys() - {"weights"} or seen.weights):
        raise NotExportable(f"what its call of {draws[0]} draws or changes is in no variable")
    return found
