"""One forward pass of a model, with the tensors that cross each layer's boundary."""

from __future__ import annotations

import collections
import functools
import itertools
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..core.messages import Error
from ..worker import failures
from ..worker.patches import Function
from .arrays import Values, flatten, is_mask, is_sparse, read, replace
from .sides import Side

Key = tuple[str, int]
"""torch's name for a layer, and which of its calls this is."""
ROOT: Key = ("", 1)


class Boundary(NamedTuple):
    call: Key
    end: str
    """`input` or `output`."""


@dataclass(eq=False)
class Call:
    caller: Key | None
    depth: int
    times: dict[str, int] = field(default_factory=dict)
    values: dict[str, Values] = field(default_factory=dict)
    """Both are by end. The values are those that arrived, before any was replaced."""
    drew: bool = False
    """Whether its own code, outside the layers that it calls, drew random numbers."""


Visitor = Callable[[Boundary, Call, dict[str, Any]], Mapping[str, Any]]
"""Is given a boundary's tensors by path, and returns those to put in their place."""


def remasked(call: Call, tensors: dict[str, Any], change: Function) -> dict[str, Any]:
    """For a Visitor: a call's masks, changed."""
    inputs = call.values["input"]
    return {path: change(each) for path, each in tensors.items() if is_mask(inputs[path])}


class Pass:
    """`names` maps this side's names for the layers to tap to torch's."""

    def __init__(
        self,
        side: Side,
        names: Mapping[str, str],
        precision: str = "",
        visit: Visitor | None = None,
        grad: bool = False,
    ) -> None:
        self.side, self._visit = side, visit
        self.calls: dict[Key, Call] = {}
        self.counts: collections.Counter[str] = collections.Counter()
        self.untapped: set[str] = set()
        """This side's names for the other layers that ran."""
        self.result: dict[str, Any] = {}
        """All that the model returned, by path."""
        self.error: Error | None = None
        self.open: list[Key] = []
        """The calls that have not returned. After an error, the last is where it was raised."""
        self._clock = itertools.count()
        self.model, _ = side.copy(precision, grad)
        for name, layer in () if side.is_compiled else side.adapter.submodules(self.model):
            if name and name in names:
                vars(layer)["forward"] = self._tapped(names[name], layer.forward)
            elif name:
                vars(layer)["forward"] = self._noted(name, layer.forward)
        args, kwargs = side.inputs(precision)
        self._given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        self.inputs_before = self.inputs_after()
        with side.running(precision, grad):
            try:
                self.result = dict(flatten(self._tapped("", self.model)(*args, **kwargs), ""))
            except Exception as error:
                self.error = failures.describe(error)

    def inputs_after(self) -> Values:
        """The tensors and numbers in the inputs, which the model may have written to."""
        return {
            path: read(each) if self.side.adapter.is_tensor(each) else np.array(each)
            for path, each in flatten(self._given, "")
            if self.side.adapter.is_tensor(each) or isinstance(each, numbers.Number)
        }

    def _noted(self, name: str, forward: Function) -> Function:
        @functools.wraps(forward)
        def relay(*args: Any, **kwargs: Any) -> Any:
            self.untapped.add(name)
            return forward(*args, **kwargs)

        return relay

    def _tapped(self, name: str, forward: Function) -> Function:
        @functools.wraps(forward, updated=())  # some models read their layers' signatures
        def relay(*args: Any, **kwargs: Any) -> Any:
            self._note_draws()
            self.counts[name] += 1
            key = name, self.counts[name]
            self.calls[key] = Call(self.open[-1] if self.open else None, len(self.open))
            self.open.append(key)
            given = self._cross(Boundary(key, "input"), {**dict(enumerate(args)), **kwargs})
            try:
                made = forward(*map(given.get, range(len(args))), **{k: given[k] for k in kwargs})
            finally:
                self._note_draws()
            del self.open[self.open.index(key) + 1 :]  # those whose errors it has caught
            made = self._cross(Boundary(key, "output"), made)
            self.open.pop()
            return made

        return relay

    def _note_draws(self) -> None:
        if self.open and self.side.adapter.drew():
            self.calls[self.open[-1]].drew = True
            self.side.adapter.seed(0)

    def _cross(self, at: Boundary, value: Any) -> Any:
        call, leaves = self.calls[at.call], dict(flatten(value, ""))
        tensors = {path: each for path, each in leaves.items() if self.side.adapter.is_tensor(each)}
        arrays = {id(each): read(each) for each in tensors.values()}
        if at == (ROOT, "output"):
            plain = (e for e in leaves.values() if isinstance(e, (numbers.Number, np.ndarray)))
            arrays |= {id(each): np.array(each) for each in plain}
        call.times[at.end] = next(self._clock)
        call.values[at.end] = {p: arrays[id(e)] for p, e in leaves.items() if id(e) in arrays}
        new = self._visit(at, call, tensors) if self._visit else {}
        return replace(value, {id(tensors[p]): new[p] for p in new if not is_sparse(tensors[p])})

    def values(self, at: Boundary) -> Values | None:
        """None if the pass never came there."""
        return self.calls[at.call].values.get(at.end) if at.call in self.calls else None
