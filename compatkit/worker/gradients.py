"""`grad=True`: differentiates the result with respect to the snippet's leaves."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .adapters.base import Adapter
from .program import Program
from .values import find
from .wire import is_inexact
from .writes import last_writes, uses


def cotangent(count: int, position: int) -> np.ndarray:
    """Fixed, uneven weights, exact in every dtype. All ones would hide a misplaced gradient."""
    return ((np.arange(count) * 7 + 3 * position) % 31 + 1) / 8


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
        self._last_writes = last_writes(program.tree)
        self._uses = uses(program.tree)
        self.untracked: set[str] = set()
        """The variables that were used while they waited for their last write."""

    def note(self, tensor: Any) -> Any:
        """Remember a tensor that the snippet marked, as it may never get a name."""
        if isinstance(tensor, self.adapter.tensor_types):
            self._unnamed.append(tensor)
        return tensor

    def collect(self, variables: dict[str, Any], inputs: bool = False, done: int = 0) -> None:
        """`done` counts the top-level statements that have run."""
        adapter = self.adapter
        upcoming = self._uses[done] if done < len(self._uses) else ()
        for variable, value in variables.items():
            wanted, waits = self._automatic or inputs, self._last_writes.get(variable, 0) > done
            for name, tensor in find(adapter.tensor_types, value, variable):
                if is_inexact(adapter.dtype_name(tensor.dtype)) and adapter.is_leaf(tensor):
                    if wanted and not waits:
                        adapter.require_grad(tensor)
                    elif wanted and variable in upcoming and not adapter.requires_grad(tensor):
                        self.untracked.add(variable)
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
