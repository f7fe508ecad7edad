"""`grad=True`: makes the inputs differentiable as they appear, and differentiates the result."""

from __future__ import annotations

import contextlib
import itertools
import math
import sys
from typing import Any

import numpy as np

from ...core.messages import Start
from ...core.wire import is_inexact
from ..adapters.base import Adapter
from ..frames import owner
from ..patches import Function
from ..values import find

LATER = " from the result"
"""Ends the name of a gradient that is taken after the code's own `backward()`."""


def cotangent(count: int, position: int) -> np.ndarray:
    """Fixed, uneven weights, exact in every dtype. All ones would hide a misplaced gradient."""
    at = np.arange(count)  # the shifts keep rows of 31 elements from being weighted alike
    return np.asarray(((at * 7 + (at // 31) ** 2 + at // 31**2 + 3 * position) % 31 + 1) / 8)


def _start(given: np.ndarray) -> Start:
    values = np.nan_to_num(given.ravel()).clip(-1e30, 1e30)
    low, high = values.min(), values.max()
    has_a_masks_range = (low, high) == (0, 1) or (low <= -1e4 and high == 0)
    return {
        "shape": list(given.shape),
        "range": float(high - low),
        "sum": float(values @ cotangent(values.size, 0)),
        "is_mask": bool(has_a_masks_range and np.isin(values, (low, high)).all()),
    }


class Gradients:
    """Until the code marks a leaf itself, every floating-point input becomes one.

    Autograd refuses a write into a leaf. With `marks="inner"` a zero leaf is added to the input
    instead, and another after each write, so that every value it has held gets a gradient.
    """

    def __init__(self, adapter: Adapter, marks: str, is_ported: bool) -> None:
        self.adapter, self._marks, self._is_ported = adapter, marks, is_ported
        self.leaves: dict[str, Any] = {}
        self.marked: list[str] = []
        """The names of the leaves that are our doing."""
        self.starts: dict[str, Start] = {}
        self.refused: list[str] = []
        """Those that the framework has no derivative for."""
        self.own_leaves = False
        self.bypassed = False
        """Whether a result came before the code's own `backward()`, and has no part in it."""
        self._roots: list[Any] = []
        self.computing = False
        """Whether the present statement does more than build an input, which is marked after it."""
        self._inputs: dict[int, tuple[str, Any, int]] = {}
        self._since_backward: dict[int, Any] | None = None

    @property
    def own_backward(self) -> bool:
        return self._since_backward is not None

    def _is_float(self, value: Any) -> bool:
        adapter = self.adapter
        return adapter.is_tensor(value) and is_inexact(adapter.dtype_name(value.dtype))

    def _name(self, tensor: Any) -> str | None:
        return next((name for name, leaf in self.leaves.items() if leaf is tensor), None)

    def _add(self, name: str, leaf: Any) -> str:
        while name in self.leaves:
            name += "'"
        self.leaves[name] = leaf
        return name

    def _mark(self, name: str, tensor: Any) -> None:
        adapter, leaf = self.adapter, tensor
        with contextlib.suppress(Exception):  # such as a tensor made in inference mode
            if self._marks == "inner" and adapter.eager:
                leaf = adapter.like(tensor, np.zeros(list(tensor.shape)))
            adapter.require_grad(leaf)
            if leaf is not tensor:
                with adapter.lib.enable_grad():
                    tensor.add_(leaf)
                self._inputs[id(tensor)] = name, tensor, adapter.version_of(tensor)
            self.marked.append(self._add(name, leaf))
            if self._is_ported and adapter.eager:
                self.starts[self.marked[-1]] = _start(adapter.as_floats(tensor).real)

    def _notice(self, tensor: Any, name: str = "", given: bool = False) -> None:
        """Keeps a leaf that the code made, and gives a name to one that had none."""
        adapter = self.adapter
        if not (
            self._is_float(tensor) and adapter.requires_grad(tensor) and adapter.is_leaf(tensor)
        ):
            return
        if (known := self._name(tensor)) is None:
            self.own_leaves |= type(tensor) in adapter.tensor_types and not given
            self._add(name or f"leaf {len(self.leaves) + 1}", tensor)
        elif name and known.startswith(("leaf ", "input ")):
            new = self._add(name, self.leaves.pop(known))
            self.marked = [new if each == known else each for each in self.marked]
            self.starts = {new if k == known else k: v for k, v in self.starts.items()}

    def collect(self, variables: dict[str, Any], given: bool = False, marking: bool = True) -> None:
        """After each top-level statement, and first for the `given` inputs."""
        adapter = self.adapter
        found = [pair for k, v in variables.items() for pair in find(adapter.tensor_types, v, k)]
        for name, tensor in found:
            self._notice(tensor, name, given)
        if (
            not marking
            or self._marks == "none"
            or ((self.own_leaves or self._marks == "given") and not given)
        ):
            return
        for name, tensor in found:
            plain = type(tensor) in adapter.tensor_types and self._is_float(tensor)
            if plain and not adapter.requires_grad(tensor) and not self._name(tensor):
                if adapter.eager and not adapter.is_leaf(tensor):
                    tensor.detach_()  # or marking it would undo the code's `stop_gradient = True`
                self._mark(name, tensor)
        for name, tensor, version in list(self._inputs.values()):
            if adapter.version_of(tensor) != version:
                self._mark(name, tensor)

    def relay(
        self,
        call: Function,
        name: str,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        internal: bool,
    ) -> Any:
        if name in ("numpy", "__array__") and self.marked:
            args = (args[0].detach(), *args[1:])
        floats = [] if internal else self._floats_in([args, kwargs])
        try:
            made = call(*args, **kwargs)
        except RuntimeError as error:
            if not (self.marked and "not differentiable with respect to" in str(error)):
                raise
            for attempt in self._with_some_detached(args, kwargs):
                with contextlib.suppress(RuntimeError):
                    return call(*attempt[0], **attempt[1])
            raise
        self._after(name, made, floats, internal)
        return made

    def _floats_in(self, arguments: Any) -> list[Any]:
        floats = [t for _, t in find(self.adapter.tensor_types, arguments) if self._is_float(t)]
        for each in floats:
            self._notice(each)
        return floats

    def _after(self, name: str, made: Any, floats: list[Any], internal: bool) -> None:
        if name == "backward":
            self._since_backward = {}
            self._roots += map(self.adapter.graph_node, floats[:1])
        elif self._since_backward is not None and self._is_float(made):
            self._since_backward[id(made)] = made
        if internal or not self._is_float(made):
            return
        self._notice(made)
        if (
            floats
            or self.own_leaves
            or self._marks in ("none", "given")
            or self.adapter.requires_grad(made)
        ):
            return
        frame: Any = sys._getframe()
        while owner(frame) == "kit":
            frame = frame.f_back
        inside = frame.f_code.co_name
        if inside == "__init__" or (inside == "<module>" and not self.computing):
            return
        name = f"input {len(self.marked) + 1}" + (f" in {inside}" if inside != "<module>" else "")
        self._mark(name, made)

    def _with_some_detached(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The arguments without one gradient, then without two: running statistics have none."""
        given: dict[Any, Any] = dict([*enumerate(args), *kwargs.items()])
        floats = [key for key, value in given.items() if self._is_float(value)]
        before = list(self.refused)
        for keys in (each for size in (1, 2, 3) for each in itertools.combinations(floats, size)):
            self.refused = [*before, *filter(None, (self._name(given[key]) for key in keys))]
            cut = {key: value.detach() if key in keys else value for key, value in given.items()}
            yield [cut[at] for at in range(len(args))], {key: cut[key] for key in kwargs}
        self.refused = before

    def compute(self, result: Any, weights: dict[str, Any]) -> dict[str, Any]:
        """Each leaf's gradient, None where it has none. A weight's goes by its key."""
        adapter = self.adapter
        held = set(map(id, weights.values()))
        self.leaves = {name: leaf for name, leaf in self.leaves.items() if id(leaf) not in held}
        for key, tensor in weights.items():
            if adapter.is_leaf(tensor) and adapter.requires_grad(tensor) and not self._name(tensor):
                self._add(key, tensor)
        self.leaves = {n: leaf for n, leaf in self.leaves.items() if adapter.requires_grad(leaf)}
        accumulated = {name: adapter.grad_of(leaf) for name, leaf in self.leaves.items()}
        outputs = [t for _, t in find(adapter.tensor_types, result)]
        if all(grad is None for grad in accumulated.values()):
            return self._differentiate(outputs) or accumulated
        # The code ran backward() itself, which freed all that it had computed until then.
        accumulated = {k: grad if grad is None else grad.clone() for k, grad in accumulated.items()}
        since = self._since_backward or {}
        earlier = [t for t in outputs if id(t) not in since and not adapter.is_leaf(t)]
        self.bypassed = not self._have_passed_through(list(filter(adapter.requires_grad, earlier)))
        with contextlib.suppress(Exception):
            later = self._differentiate([t for t in outputs if id(t) in since])
            accumulated.update({name + LATER: grad for name, grad in later.items()})
        return accumulated

    def _have_passed_through(self, results: list[Any]) -> bool:
        """Whether the code's own `backward()` calls have reached all of these."""
        wanted, reached = set(map(self.adapter.graph_node, results)), set()
        waiting = list(self._roots)
        while waiting and wanted:
            if (node := waiting.pop()) is not None and node not in reached:
                reached.add(node)
                wanted.discard(node)
                waiting += self.adapter.nodes_behind(node)
        return not wanted

    def _differentiate(self, results: list[Any]) -> dict[str, Any]:
        adapter = self.adapter
        outputs, cotangents = [], []
        for position, output in enumerate(results):
            if self._is_float(output) and adapter.requires_grad(output):
                values = cotangent(math.prod(output.shape), position)
                if "complex" in adapter.dtype_name(output.dtype):
                    values = values + 1j * values[::-1]
                outputs.append(output)
                cotangents.append(adapter.like(output, values))
        if not outputs or not self.leaves:
            return {}
        leaves = list(self.leaves.values())
        return dict(zip(self.leaves, adapter.gradients(outputs, leaves, cotangents)))
