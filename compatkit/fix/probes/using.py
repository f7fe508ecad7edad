"""Uses a program's models as their owner will, once the program has ended.

A model is a module that the program calls from outside any other. It gets perturbed weights under
torch's names for them, takes a training step on the input that it first saw, and is evaluated.
"""

from __future__ import annotations

import ast
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ...worker.adapters.base import Adapter
from ...worker.patches import Function, Patches
from . import porting
from .messages import ATOL, USE

if TYPE_CHECKING:
    from ...worker.execute import Run
    from ...worker.program import Program

_MOST_MODELS, _MOST_ELEMENTS = 8, 10_000
_STEP, _ALLOWED = 1e-4, 0.03
_SURVIVING = "try:\n    pass\nexcept SystemExit:\n    pass"


def _noise(name: str, shape: Any) -> np.ndarray:
    """Numbers from -1 to 1 that depend on the name alone, and not on the shape's axes."""
    random = np.random.Generator(np.random.PCG64(zlib.crc32(name.encode())))
    return np.asarray(random.random(tuple(shape), np.float32) * 2 - 1)


def _dense(grad: Any) -> Any:
    return grad.to_dense() if grad.is_sparse is True else grad  # in Paddle it is a method


def weights_of(adapter: Adapter, model: Any) -> dict[str, Any]:
    """A model's parameters and running statistics, under torch's names for them."""
    parameters, found = set(map(id, model.parameters())), dict[int, tuple[str, Any]]()
    for path, layer in adapter.submodules(model):
        for name, tensor, _ in adapter.own_weights(layer):
            is_float = "float" in adapter.dtype_name(tensor.dtype)
            if is_float and (id(tensor) in parameters or "running_" in name):
                found.setdefault(id(tensor), (f"{path}.{name}".lstrip("."), tensor))
    return dict(sorted(found.values(), key=lambda pair: pair[0]))


class Models:
    """Notes each model that the program calls, with the arguments of its first call."""

    def __init__(self, run: Run) -> None:
        self._adapter, self._depth = run.adapter, 0
        self.called: dict[int, tuple[Any, Any, Any]] = {}
        """By a model's id: the model, and its arguments by position and by keyword."""
        self._patches = Patches()
        self._patches.wrap(run.adapter.module_types[0], "__call__", self._noting)
        run.at_end.append(self._patches.undo)

    def _noting(self, real: Function) -> Function:
        def call(model: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not self._depth and id(model) not in self.called:
                self.called[id(model)] = model, *self._copied((args, kwargs))
            self._depth += 1
            try:
                return real(model, *args, **kwargs)
            finally:
                self._depth -= 1

        return call

    def _copied(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._copied, value))
        if type(value) is dict:
            return {key: self._copied(each) for key, each in value.items()}
        return value.detach().clone() if self._adapter.is_tensor(value) else value

    def _tensors(self, value: Any) -> Iterator[Any]:
        if isinstance(value, (list, tuple, dict)):
            for each in value.values() if isinstance(value, dict) else value:
                yield from self._tensors(each)
        elif self._adapter.is_tensor(value):
            yield value

    def _is_float(self, tensor: Any) -> bool:
        return "float" in self._adapter.dtype_name(tensor.dtype)

    def worth_using(self) -> list[int]:
        """The positions of the models that have weights, or are the user's own."""
        models = (model for model, *_ in self.called.values())
        return [
            at
            for at, model in enumerate(models)
            if weights_of(self._adapter, model) or not type(model).__module__.startswith("torch.")
        ][:_MOST_MODELS]

    def _perturb(self, weights: dict[str, Any]) -> None:
        """Weights of zeros and ones hide much."""
        for name, tensor in weights.items():
            values, noise = self._adapter.as_floats(tensor), _noise(name, tensor.shape)
            change = 0.5 * abs(noise) if "running_" in name else noise * (0.02 + 0.1 * abs(values))
            self._adapter.fill(tensor, values + change)

    def _gradients(self, output: Any, leaves: dict[str, Any]) -> dict[str, np.ndarray]:
        """Those of a weighted sum of the outputs, with zeros for a leaf that it does not use."""
        adapter = self._adapter
        outputs = [
            t for t in self._tensors(output) if self._is_float(t) and adapter.requires_grad(t)
        ]
        factors = [adapter.like(t, _noise(str(at), t.shape)) for at, t in enumerate(outputs)]
        given = list(leaves.values())
        found = (
            adapter.gradients(outputs, given, factors) if outputs and given else [None] * len(given)
        )
        return {
            name: np.zeros(tuple(leaf.shape)) if grad is None else adapter.as_floats(_dense(grad))
            for (name, leaf), grad in zip(leaves.items(), found)
        }

    def _train(self, model: Any, weights: dict[str, Any], args: Any, kwargs: Any) -> dict[str, Any]:
        """One step of gradient descent. Gives the output and the gradients."""
        leaves = {name: each for name, each in weights.items() if self._adapter.requires_grad(each)}
        if args and self._adapter.is_tensor(args[0]) and self._is_float(args[0]):
            self._adapter.require_grad(leaves.setdefault("the input", args[0]))
            args = args[0].clone(), *args[1:]
        output = model(*args, **kwargs)
        found = {"the output in training": self._copied([*self._tensors(output)])}
        grads = self._gradients(output, leaves)
        largest = max((abs(each).max(initial=0) for each in grads.values()), default=0)
        for name, grad in grads.items():
            found[f"the gradient of {name}"] = _coarse(grad, largest)
            if name in weights:
                values = self._adapter.as_floats(weights[name])
                self._adapter.fill(weights[name], values - _STEP * grad / max(largest, 1))
        return found

    def use(self, positions: list[int], mode: str) -> list[dict[str, Any]]:
        """What each model gives. `mode` is one of `messages.MODES`."""
        results, models = [], list(self.called.values())
        for model, args, kwargs in (models[at] for at in positions):
            self._perturb(weights := weights_of(self._adapter, model))
            own = {"the list of weights": [f"{n} {list(w.shape)}" for n, w in weights.items()]}
            with self._adapter.lib.enable_grad():
                if mode != "evaluation":
                    model.train(mode == "training")
                    own |= self._train(model, weights, *self._copied((args, kwargs)))
            model.eval()
            output = model(*self._copied(args), **self._copied(kwargs))
            results.append(
                {**own, "the output in evaluation": self._copied([*self._tensors(output)])}
            )
        return results


def _coarse(grad: np.ndarray, largest: float) -> np.ndarray:
    """A gradient's size and some of its elements, scaled so that `ATOL` allows `_ALLOWED` of it.

    Rounding puts some inputs of a ReLU on the other side of zero, which moves a gradient far more
    than it moves an output. A gradient that is tiny beside the `largest` is only rounding.
    """
    size = abs(grad).max(initial=0) + 0.01 * largest + 1e-4
    some = grad.ravel()[:: grad.size // _MOST_ELEMENTS + 1]
    return np.asarray(np.append(some / size, np.log(size)) * (ATOL / _ALLOWED), np.float32)


def survive_an_exit(program: Program) -> None:
    """Lets the last statement, which uses the models, run after a final `sys.exit()`."""
    guard: Any = ast.parse(_SURVIVING).body[0]
    guard.body = program.tree.body[-2:-1] or guard.body
    program.tree.body[-2:-1] = [guard]


def attach(run: Run, program: Program) -> None:
    """The code ends in a call of `USE`. The tool has the `models` to use, and the `mode`."""
    tool, models = run.request["tool"] or {}, Models(run)
    if "files" in tool:
        porting.attach(run, program)

    def use() -> list[dict[str, Any]]:
        found = models.use(tool["models"], tool["mode"])
        # The program's own run has compared what it leaves behind.
        run.instruments.weights.release()
        for name in run.variables():
            del run.namespace[name]
        return found

    run.namespace[USE] = use
    survive_an_exit(program)
    run.leaky = True
