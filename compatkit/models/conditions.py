"""Notes what a user's model has and its copies lack, which a verdict on them cannot cover."""

from __future__ import annotations

from collections import Counter
from typing import Any

from paddle.jit.dy2static.program_translator import StaticFunction

from ..judge.models.recording import Conditions
from ..worker.adapters.base import Adapter
from .tensors import TORCH, flatten

_OUR_HOOKS: Counter[tuple[int, str]] = Counter()
"""For a Paddle parameter, how many of the hooks that it has had were ours."""


def is_static(value: Any) -> bool:
    """Says whether it is a function that `to_static` has made."""
    return isinstance(value, StaticFunction)


def conditions_of(adapter: Adapter, model: Any, inputs: Any) -> Conditions:
    """Gives the conditions that are known before the model has run."""
    layers = adapter.submodules(model)
    values = [*model.parameters(), *(each for _, each in flatten(inputs))]
    devices = (_device(each) for each in values if adapter.is_tensor(each))
    return Conditions(
        framework=adapter.name,
        version=adapter.lib.__version__.partition("+")[0],
        device=next(filter(None, devices), None),
        dtypes={name for each in values if (name := _dtype(each))},
        static_layers=[name for name, layer in layers if is_static(layer.forward)],
        is_compiled_in_place=any(vars(layer).get("_compiled_call_impl") for _, layer in layers),
    )


def _device(tensor: Any) -> str | None:
    if TORCH.is_tensor(tensor):
        return None if tensor.device.type == "cpu" else str(tensor.device)
    return None if tensor.place.is_cpu_place() else str(tensor.place)


def _dtype(value: Any) -> str:
    return str(getattr(value, "dtype", "")).rpartition(".")[2]


def has_stepped(optimiser: Any) -> bool:
    """Says whether an optimiser keeps something from earlier steps."""
    if isinstance(optimiser, TORCH.lib.optim.Optimizer):
        return any(state.get("step", 1) for state in optimiser.state.values() if state)
    return any(optimiser._accumulators.values())


def hooked_parameter(adapter: Adapter, model: Any) -> str | None:
    """Names a parameter that has a gradient hook."""
    trained = (
        (name, each) for name, each in model.named_parameters() if adapter.requires_grad(each)
    )
    return next((name for name, each in trained if _has_hook(each)), None)


def _has_hook(parameter: Any) -> bool:
    if TORCH.is_tensor(parameter):
        return bool(parameter._backward_hooks or parameter._post_accumulate_grad_hooks)
    # Paddle does not list a tensor's hooks, but it numbers them.
    number = parameter._register_grad_hook(lambda gradient: gradient)
    parameter._remove_grad_hook(number)
    key = id(parameter), parameter.name
    _OUR_HOOKS[key] += 1
    return bool(number >= _OUR_HOOKS[key])
