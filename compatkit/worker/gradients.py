"""`grad=True`: differentiates the result with respect to the snippet's leaves."""

from __future__ import annotations

import ast
import math
import re
from typing import Any

import numpy as np

from .adapter import Adapter
from .program import Program, called_name
from .values import find
from .wire import is_inexact

_LIBRARIES = {"torch", "paddle", "nn", "F", "init"}
_KEEPS_MEMORY = re.compile(
    r"\w+_|\w*split\w*|(view|expand|reshape)(_as)?|(un)?(squeeze|flatten)|t|transpose|permute"
    r"|narrow|select|chunk|unbind|unfold|diagonal|movedim|as_strided"
)


def cotangent(count: int, position: int) -> np.ndarray:
    """Fixed, uneven weights, exact in every dtype. All ones would hide a misplaced gradient."""
    return ((np.arange(count) * 7 + 3 * position) % 31 + 1) / 8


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


def _last_writes(tree: ast.Module) -> dict[str, float]:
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


class Gradients:
    """Collects the leaves as the snippet runs.

    If the snippet marks none itself, every floating-point variable becomes one. One that it writes
    in place, which autograd would refuse, does so after the last such write.
    """

    def __init__(self, adapter: Adapter, program: Program) -> None:
        self.adapter = adapter
        self.leaves: dict[str, Any] = {}
        self._unnamed: list[Any] = []
        self._automatic = not any(w in program.source for w in ("requires_grad", "stop_gradient"))
        self._last_writes = _last_writes(program.tree)

    def note(self, tensor: Any) -> Any:
        """Remember a tensor that the snippet marked, as it may never get a name."""
        if isinstance(tensor, self.adapter.tensor_types):
            self._unnamed.append(tensor)
        return tensor

    def collect(self, variables: dict[str, Any], inputs: bool = False, done: int = 0) -> None:
        """`done` counts the top-level statements that have run."""
        adapter = self.adapter
        for variable, value in variables.items():
            mark = (self._automatic or inputs) and self._last_writes.get(variable, 0) <= done
            for name, tensor in find(adapter.tensor_types, value, variable):
                if is_inexact(adapter.dtype_name(tensor.dtype)) and adapter.is_leaf(tensor):
                    if mark:
                        adapter.require_grad(tensor)
                    self._add(name, tensor)

    def _add(self, name: str, tensor: Any) -> None:
        if self.adapter.requires_grad(tensor) and all(
            tensor is not t for t in self.leaves.values()
        ):
            while name in self.leaves:
                name += "'"
            self.leaves[name] = tensor

    def compute(self, result: Any, weights: dict[str, Any]) -> dict[str, Any]:
        """Each leaf's gradient, None where it has none; empty if nothing is differentiable."""
        adapter = self.adapter
        self.leaves = {
            name: tensor
            for name, tensor in self.leaves.items()
            if all(tensor is not weight for weight in weights.values())
        }
        for name, tensor in weights.items():
            if adapter.is_leaf(tensor):
                self._add(name, tensor)
        for number, tensor in enumerate(self._unnamed, 1):
            self._add(f"leaf {number}", tensor)
        accumulated = {name: adapter.grad_of(leaf) for name, leaf in self.leaves.items()}
        if any(grad is not None for grad in accumulated.values()):
            return accumulated  # the snippet ran backward() itself, and the graph is gone
        outputs, cotangents = [], []
        for position, (_, output) in enumerate(find(adapter.tensor_types, result)):
            dtype = adapter.dtype_name(output.dtype)
            if is_inexact(dtype) and adapter.requires_grad(output):
                values = cotangent(math.prod(output.shape), position)
                if "complex" in dtype:
                    values = values + 1j * values[::-1]
                outputs.append(output)
                cotangents.append(adapter.like(output, values))
        if not outputs or not self.leaves:
            return accumulated
        leaves = list(self.leaves.values())
        return dict(zip(self.leaves, adapter.gradients(outputs, leaves, cotangents)))
