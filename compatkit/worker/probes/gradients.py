"""`grad=True`: makes the inputs differentiable as they appear, and differentiates the result."""

from __future__ import annotations

import contextlib
import itertools
import math
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.messages import LATER, Start
from ...core.wire import is_inexact
from ..adapters.base import Adapter
from ..frames import owner, wrapper
from ..patches import Function
from ..values import find


def cotangent(count: int, position: int) -> np.ndarray:
    """Gives fixed, uneven weights, exact in every dtype. Ones would hide a misplaced gradient."""
    at = np.arange(count)  # the shifts keep rows of 31 elements from being weighted alike
    return np.asarray(((at * 7 + (at // 31) ** 2 + at // 31**2 + 3 * position) % 31 + 1) / 8)


def _start(given: np.ndarray) -> Start:
    """Sums up an input's values, so that the judge can recognise it in a port."""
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
    """Finds the leaves of a run. Until the code marks one itself, every float input becomes one.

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
        """The leaves that the framework has no derivative for."""
        self.own_leaves = False
        self.own_backward = False
        self.bypassed = False
        """Whether a result came before the code's own `backward()`, and has no part in it."""
        self.computing = False
        """Whether the present statement does more than build an input, which is marked after it."""
        self._names: dict[int, str] = {}
        """The name of each of `leaves`, by its id."""
        self._nameless: set[str] = set()
        """The names that we made up, for leaves that no variable has held so far."""
        self._inner: dict[int, tuple[str, Any, int]] = {}
        """Each input that has had a zero leaf added, with its name and its version then."""
        self._backward_roots: list[Any] = []
        self._since_backward: dict[int, Any] = {}

    def _is_float(self, value: Any) -> bool:
        adapter = self.adapter
        return adapter.is_tensor(value) and is_inexact(adapter.dtype_name(value.dtype))

    # Finding and marking leaves

    def collect(self, variables: dict[str, Any], given: bool = False, marking: bool = True) -> None:
        """Looks through the variables after a top-level statement, or the `given` inputs."""
        adapter = self.adapter
        found = [pair for k, v in variables.items() for pair in find(adapter.tensor_types, v, k)]
        for name, tensor in found:
            self._notice(tensor, name, given)
        if not (marking and self._may_mark(given)):
            return
        for name, tensor in found:
            is_plain = type(tensor) in adapter.tensor_types and self._is_float(tensor)
            if is_plain and not adapter.requires_grad(tensor) and id(tensor) not in self._names:
                if adapter.eager and not adapter.is_leaf(tensor):
                    tensor.detach_()  # or marking it would undo the code's `stop_gradient = True`
                self._mark(name, tensor)
        for name, tensor, version in list(self._inner.values()):
            if adapter.version_of(tensor) != version:
                self._mark(name, tensor)

    def _may_mark(self, given: bool = False) -> bool:
        return self._marks != "none" and (given or not (self.own_leaves or self._marks == "given"))

    def _add(self, name: str, leaf: Any) -> str:
        while name in self.leaves:
            name += "'"
        self.leaves[name], self._names[id(leaf)] = leaf, name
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
                self._inner[id(tensor)] = name, tensor, adapter.version_of(tensor)
            self.marked.append(self._add(name, leaf))
            if self._is_ported and adapter.eager:
                self.starts[self.marked[-1]] = _start(adapter.as_floats(tensor).real)

    def _notice(self, tensor: Any, name: str = "", given: bool = False) -> None:
        """Keeps a leaf that the code made, and gives a variable's name to one that had none."""
        adapter = self.adapter
        if not (
            self._is_float(tensor) and adapter.requires_grad(tensor) and adapter.is_leaf(tensor)
        ):
            return
        known = self._names.get(id(tensor))
        if known is None:
            self.own_leaves |= type(tensor) in adapter.tensor_types and not given
            if name:
                self._add(name, tensor)
            else:
                self._nameless.add(self._add(f"leaf {len(self.leaves) + 1}", tensor))
        elif name and known in self._nameless:
            new = self._add(name, self.leaves.pop(known))
            self.marked = [new if each == known else each for each in self.marked]
            self.starts = {new if k == known else k: v for k, v in self.starts.items()}

    def _mark_nameless(self, tensor: Any) -> None:
        """Marks an input that is made inside a function or an expression, but not a constructor."""
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        functions = [frame.f_code.co_name for frame in frames if owner(frame) != "kit"]
        is_top_level = functions[0] == "<module>"
        if "__init__" in functions or (is_top_level and not self.computing):
            return
        name = f"input {len(self.marked) + 1}" + ("" if is_top_level else f" in {functions[0]}")
        self._nameless.add(name)
        self._mark(name, tensor)

    # Following the code's calls

    @wrapper
    def relay(
        self,
        call: Function,
        name: str,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        internal: bool,
    ) -> Any:
        """A hook for `Calls`. It also keeps our marks from making a call fail."""
        if name in ("numpy", "__array__") and self.marked:
            args = (_detached(args[0]), *args[1:])
        floats = [] if internal else self._floats_in([args, kwargs])
        try:
            made = call(*args, **kwargs)
        except RuntimeError as error:
            if not (self.marked and "not differentiable with respect to" in str(error)):
                raise
            for fewer_args, fewer_kwargs in self._with_some_detached(args, kwargs):
                with contextlib.suppress(RuntimeError):
                    return call(*fewer_args, **fewer_kwargs)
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
            self.own_backward, self._since_backward = True, {}
            self._backward_roots += map(self.adapter.graph_node, floats[:1])
        if not self._is_float(made):
            return
        if self.own_backward:
            self._since_backward[id(made)] = made
        if not internal:
            self._notice(made)
            if not floats and self._may_mark() and not self.adapter.requires_grad(made):
                self._mark_nameless(made)

    def _with_some_detached(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[tuple[list[Any], dict[str, Any]]]:
        """Yields the arguments without one gradient, then two: running statistics have none."""
        given: dict[Any, Any] = dict([*enumerate(args), *kwargs.items()])
        floats = [key for key, value in given.items() if self._is_float(value)]
        before = self.refused
        for keys in (each for size in (1, 2, 3) for each in itertools.combinations(floats, size)):
            self.refused = [*before, *filter(None, (self._names.get(id(given[k])) for k in keys))]
            cut = {key: value.detach() if key in keys else value for key, value in given.items()}
            yield [cut[at] for at in range(len(args))], {key: cut[key] for key in kwargs}
        self.refused = before

    # Differentiating

    def compute(self, result: Any, weights: dict[str, Any]) -> dict[str, Any]:
        """Gives each leaf's gradient, or None where it has none. A weight's goes by its key."""
        adapter = self.adapter
        held = set(map(id, weights.values()))
        self.leaves = {name: leaf for name, leaf in self.leaves.items() if id(leaf) not in held}
        for key, tensor in weights.items():
            if id(tensor) in held and adapter.is_leaf(tensor):
                self._add(key, tensor)
                held.remove(id(tensor))  # a tied weight goes by its first key
        self.leaves = {n: leaf for n, leaf in self.leaves.items() if adapter.requires_grad(leaf)}
        accumulated = {name: adapter.grad_of(leaf) for name, leaf in self.leaves.items()}
        outputs = [tensor for _, tensor in find(adapter.tensor_types, result)]
        if all(grad is None for grad in accumulated.values()):
            return self._differentiate(outputs) or accumulated
        return self._after_own_backward(accumulated, outputs)

    def _after_own_backward(
        self, accumulated: dict[str, Any], outputs: list[Any]
    ) -> dict[str, Any]:
        """The code's own `backward()` has freed its graph, so only later results have one left."""
        adapter, since = self.adapter, self._since_backward
        grads = {name: grad if grad is None else grad.clone() for name, grad in accumulated.items()}
        earlier = [t for t in outputs if id(t) not in since and not adapter.is_leaf(t)]
        self.bypassed = not self._has_backward_reached(list(filter(adapter.requires_grad, earlier)))
        with contextlib.suppress(Exception):
            later = self._differentiate([t for t in outputs if id(t) in since])
            grads.update({name + LATER: grad for name, grad in later.items()})
        return grads

    def _has_backward_reached(self, results: list[Any]) -> bool:
        wanted, reached = set(map(self.adapter.graph_node, results)), set()
        waiting = list(self._backward_roots)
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


def _detached(tensor: Any) -> Any:
    """Is a function of its own, since what a hook calls directly counts as the user's call."""
    return tensor.detach()
