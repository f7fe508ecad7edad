"""Records the values that go into and out of each layer, while a copy of a model runs."""

from __future__ import annotations

import contextlib
import functools
import numbers
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ..judge.models.recording import (
    MODEL,
    MODEL_OUTPUT,
    Boundary,
    Call,
    CallId,
    Crossing,
    Keys,
    Recording,
)
from ..worker import failures
from ..worker.frames import wrapper
from ..worker.patches import Function
from .copies import Inputs
from .crashes import Trail
from .frameworks import is_tensor, to_array
from .frameworks.base import Framework
from .nested import flatten, replace, tensors_in
from .store import Lazy, NoRoom, TemporaryStore

Tensors = dict[Keys, Any]
Visitor = Callable[[Recording, Boundary, Tensors], Tensors]
"""Is given the tensors that have just come to a boundary, and returns those to put in their place.
"""


class Recorder:
    """One run, under the model's own names. It keeps the values of the calls that `keeps` picks."""

    def __init__(
        self,
        framework: Framework,
        store: TemporaryStore,
        trail: Trail | None,
        keeps: Callable[[CallId], bool],
        visit: Visitor | None = None,
    ) -> None:
        self._framework, self._store, self._trail = framework, store, trail
        self._keeps, self._visit = keeps, visit
        self._counts: Counter[str] = Counter()
        self.recording = Recording()

    @contextlib.contextmanager
    def watching(self, layers: Mapping[str, Any]) -> Iterator[None]:
        """Records the calls of these layers meanwhile, and the error that ends the run, if any."""
        for name, layer in layers.items():
            vars(layer)["forward"] = self._recorded(name, layer.forward)
        try:
            yield
            self._note_draws()
        except NoRoom:
            raise
        except Exception as error:
            self.recording.error = failures.describe(error)
        finally:
            for layer in layers.values():  # or the copy would stay until the next collection
                del vars(layer)["forward"]

    def call(self, model: Any, inputs: Inputs) -> Any:
        """Calls the model, and gives its result."""
        framework, recording, (args, kwargs) = self._framework, self.recording, inputs
        try:
            result = self._recorded("", functools.partial(framework.call, model))(*args, **kwargs)
        finally:
            if self._keeps(MODEL):
                recording.inputs_after = self._kept(by_key(inputs), with_numbers=True)
        ignored = *framework.dtype_types, *framework.device_types
        recording.unreadable = [
            type(value).__name__
            for keys, value in flatten(result)
            if keys not in recording.values(MODEL_OUTPUT) and not isinstance(value, ignored)
        ]
        return result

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
            given = self._cross(Boundary(call, "input"), by_key((args, kwargs)))
            self._mark()
            try:
                made = forward(*map(given.get, range(len(args))), **{k: given[k] for k in kwargs})
            finally:
                self._note_draws()
            del stack[stack.index(call) + 1 :]  # the calls whose errors it has caught
            made = self._cross(Boundary(call, "output"), made)
            self._mark_the_way_back(made)
            stack.pop()
            self._mark()
            return made

        return recorded

    def _place(self) -> str:
        name = self.recording.unfinished[-1].layer
        return f"the layer {name!r}" if name else "the model's own code"

    def _mark(self) -> None:
        if self._trail and self.recording.unfinished:
            self._trail.mark(self._place())

    def _mark_the_way_back(self, made: Any) -> None:
        if trail := self._trail:
            place = f"the backward pass of {self._place()}"
            for each in filter(self._framework.is_tensor, tensors_in(made)):
                if self._framework.requires_grad(each):
                    each.register_hook(lambda gradient: trail.mark(place))

    def _note_draws(self) -> None:
        if self._framework.drew():
            self.recording.random_calls.add([MODEL, *self.recording.unfinished][-1])
        self._framework.seed(0)  # Paddle's generator cannot be read without a draw

    def _cross(self, at: Boundary, value: Any) -> Any:
        """Records a value at a boundary, and gives the one that is to go on."""
        if not self._keeps(at.call):
            return value
        crossings = self.recording.crossings
        crossings[at] = Crossing(len(crossings), self._kept(value, with_numbers=at.call == MODEL))
        if not self._visit:
            return value
        tensors = {
            keys: each
            for keys, each in flatten(value)
            if self._framework.is_tensor(each) and not self._framework.is_sparse(each)
        }
        new = self._visit(self.recording, at, tensors)
        return replace(value, {id(tensors[keys]): each for keys, each in new.items()})

    def _kept(self, value: Any, with_numbers: bool) -> Lazy[Keys]:
        return self._store.put_all(arrays_in(value, with_numbers))


def by_key(inputs: Inputs) -> dict[Any, Any]:
    """Gives arguments under their positions, and keywords under their names."""
    return {**dict(enumerate(inputs[0])), **inputs[1]}


def arrays_in(value: Any, with_numbers: bool) -> Lazy[Keys]:
    """Finds the tensors in a value, and if asked its numbers and NumPy's arrays of them too."""

    def is_wanted(each: Any) -> bool:
        is_number = isinstance(each, (numbers.Number, np.ndarray, np.generic))
        return is_tensor(each) or (
            with_numbers and is_number and np.asarray(each).dtype.kind not in "OSUMm"
        )

    return Lazy({keys: each for keys, each in flatten(value) if is_wanted(each)}, to_array)
