"""Runs a copy of a model forward, and records the values that go into and out of each layer."""

from __future__ import annotations

import functools
import numbers
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..judge.models.recording import (
    MODEL,
    MODEL_OUTPUT,
    Arrays,
    Boundary,
    Call,
    CallId,
    Crossing,
    Keys,
    Recording,
    Run,
)
from ..worker import failures
from ..worker.frames import wrapper
from ..worker.patches import Function
from . import settings
from .copies import Original
from .environment import running
from .tensors import flatten, is_sparse, is_tensor, read, replace

Tensors = dict[Keys, Any]
Visitor = Callable[[Recording, Boundary, Tensors], Tensors]
"""Is given the tensors that have just come to a boundary, and returns those to put in their place.
"""


class Recorder:
    """One forward run. `names` gives the reference's name for each layer that is to be recorded."""

    def __init__(
        self,
        original: Original,
        names: Mapping[str, str],
        run: Run,
        visit: Visitor | None = None,
        grad: bool = False,
    ) -> None:
        self._adapter, self._visit = original.adapter, visit
        self.recording = recording = Recording()
        self._counts: Counter[str] = Counter()
        self.result: dict[Keys, Any] = {}
        self.model, _ = original.copy(run.precision, grad)
        for name, layer in self._adapter.submodules(self.model):
            recording.settings[name] = settings.of_layer(layer)
            if name in names and name and not run.compiled:
                vars(layer)["forward"] = self._recorded(names[name], layer.forward)
            elif name and not run.compiled:
                vars(layer)["forward"] = self._noted(name, layer.forward)
        args, kwargs = original.copy_inputs(run.precision)
        with running(original, run, grad):
            try:
                self.result = dict(flatten(self._recorded("", self.model)(*args, **kwargs)))
            except Exception as error:
                recording.error = failures.describe(error)
        recording.inputs_after = _arrays(_by_key(args, kwargs), with_numbers=True)
        ignored = *self._adapter.dtype_types, *self._adapter.device_types
        for keys, value in self.result.items():
            if keys not in recording.values(MODEL_OUTPUT) and not isinstance(value, ignored):
                recording.unreadable.append(type(value).__name__)

    def _noted(self, name: str, forward: Function) -> Function:
        @functools.wraps(forward)
        @wrapper
        def noted(*args: Any, **kwargs: Any) -> Any:
            self.recording.other_layers.add(name)
            return forward(*args, **kwargs)

        return noted

    def _recorded(self, name: str, forward: Function) -> Function:
        stack = self.recording.unfinished

        @functools.wraps(forward, updated=())  # some models read their layers' signatures
        @wrapper
        def recorded(*args: Any, **kwargs: Any) -> Any:
            self._note_draws()
            self._counts[name] += 1
            call = CallId(name, self._counts[name])
            self.recording.calls[call] = Call(stack[-1] if stack else None, len(stack))
            stack.append(call)
            given = self._cross(Boundary(call, "input"), _by_key(args, kwargs))
            try:
                made = forward(*map(given.get, range(len(args))), **{k: given[k] for k in kwargs})
            finally:
                self._note_draws()
            del stack[stack.index(call) + 1 :]  # the calls whose errors it has caught
            made = self._cross(Boundary(call, "output"), made)
            stack.pop()
            return made

        return recorded

    def _note_draws(self) -> None:
        if self.recording.unfinished and self._adapter.drew():
            self.recording.random_calls.add(self.recording.unfinished[-1])
            self._adapter.seed(0)

    def _cross(self, at: Boundary, value: Any) -> Any:
        """Records a value at a boundary, and gives the one that is to go on."""
        crossings = self.recording.crossings
        crossings[at] = Crossing(len(crossings), _arrays(value, with_numbers=at.call == MODEL))
        if not self._visit:
            return value
        tensors = {keys: each for keys, each in flatten(value) if is_tensor(each)}
        new = self._visit(self.recording, at, tensors)
        return replace(value, {id(tensors[k]): new[k] for k in new if not is_sparse(tensors[k])})


def _by_key(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[Any, Any]:
    return {**dict(enumerate(args)), **kwargs}


def _arrays(value: Any, with_numbers: bool) -> Arrays:
    """Copies the tensors in a value, and if asked its numbers and NumPy arrays too."""
    others = (numbers.Number, np.ndarray) if with_numbers else ()
    found = {k: each for k, each in flatten(value) if is_tensor(each) or isinstance(each, others)}
    distinct = {id(each): each for each in found.values()}
    arrays = {
        at: read(each) if is_tensor(each) else np.array(each) for at, each in distinct.items()
    }
    return {keys: arrays[id(each)] for keys, each in found.items()}
