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

from ...worker.patches import Function, Patches
from . import porting
from .messages import USE

if TYPE_CHECKING:
    from ...worker.execute import Run
    from ...worker.program import Program

_MOST_MODELS, _RATE = 8, 0.05
_SURVIVING = "try:\n    pass\nexcept SystemExit:\n    pass"


def _noise(name: str, shape: Any) -> np.ndarray:
    """Numbers from -1 to 1 that depend on the name alone, and not on the shape's axes."""
    random = np.random.Generator(np.random.PCG64(zlib.crc32(name.encode())))
    return np.asarray(random.random(tuple(shape), np.float32) * 2 - 1)


def _dense(grad: Any) -> Any:
    return grad.to_dense() if grad.is_sparse is True else grad  # in Paddle it is a method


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

    def _weights(self, model: Any) -> dict[str, Any]:
        """By torch's name, the parameters and running statistics, as `convert_weights` pairs them."""
        parameters, found = set(map(id, model.parameters())), dict[int, tuple[str, Any]]()
        for path, layer in self._adapter.submodules(model):
            for name, tensor, _ in self._adapter.own_weights(layer):
                if self._is_float(tensor) and (id(tensor) in parameters or "running_" in name):
                    found.setdefault(id(tensor), (f"{path}.{name}".lstrip("."), tensor))
        return dict(sorted(found.values(), key=lambda pair: pair[0]))

    def worth_using(self) -> list[int]:
        """The positions of the models that have weights, or are the user's own."""
        models = (model for model, *_ in self.called.values())
        return [
            at
            for at, model in enumerate(models)
            if self._weights(model) or not type(model).__module__.startswith("torch.")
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

    def _train(self, model: Any, args: Any, kwargs: Any, weights: dict[str, Any]) -> Any:
        """One step of gradient descent. Gives the output, and the gradient's length and direction."""
        leaves = {name: each for name, each in weights.items() if self._adapter.requires_grad(each)}
        if args and self._adapter.is_tensor(args[0]) and self._is_float(args[0]):
            self._adapter.require_grad(leaves.setdefault("the input", args[0]))
            args = args[0].clone(), *args[1:]
        output = model(*args, **kwargs)
        grads = self._gradients(output, leaves)
        length = float(np.sqrt(sum(np.square(each).sum() for each in grads.values())))
        scale = 1 / max(length, 1.0)
        for name in grads.keys() & weights.keys():
            values = self._adapter.as_floats(weights[name])
            self._adapter.fill(weights[name], values - _RATE * scale * grads[name])
        scaled = {name: self._adapter.like(leaves[name], e * scale) for name, e in grads.items()}
        return {
            "output": self._copied([*self._tensors(output)]),
            "gradient": scaled,
            "norm": length,
        }

    def use(self, positions: list[int], mode: str) -> dict[str, Any]:
        """What each model gives. `mode` is one of `messages.MODES`."""
        results, models = {}, list(self.called.values())
        for at in positions:
            model, args, kwargs = models[at]
            own = results[f"model {len(results) + 1}"] = {}
            self._perturb(weights := self._weights(model))
            own["weights"] = {name: list(each.shape) for name, each in weights.items()}
            with self._adapter.lib.enable_grad():
                if mode != "evaluation":
                    model.train(mode == "training")
                    own["training"] = self._train(model, *self._copied((args, kwargs)), weights)
                model.eval()
                output = model(*self._copied(args), **self._copied(kwargs))
            own["evaluation"] = self._copied([*self._tensors(output)])
        return results


def survive_an_exit(program: Program) -> None:
    """Lets the last statement, which uses the models, run after the program ends in `sys.exit()`."""
    guard: Any = ast.parse(_SURVIVING).body[0]
    guard.body = program.tree.body[-2:-1] or guard.body
    program.tree.body[-2:-1] = [guard]


def attach(run: Run, program: Program) -> None:
    """The code ends in a call of `USE`. The tool has the `models` to use, and the `mode`."""
    tool, models = run.request["tool"] or {}, Models(run)
    if "files" in tool:
        porting.attach(run, program)
    run.namespace[USE] = lambda: models.use(tool["models"], tool["mode"])
    survive_an_exit(program)
    run.leaky = True
