"""What the user's models have and their copies lack. A verdict on the copies does not cover it."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..core.messages import Error
from ..core.outcome import Doubt
from ..judge.verdicts import doubt
from ..worker.adapters.base import Adapter
from .arrays import TORCH, flatten
from .sides import Side

_PROBES: Counter[tuple[int, str]] = Counter()
"""For a Paddle parameter, how many of its hooks were ours."""


def _device(side: Side) -> str | None:
    """Where the model or its inputs are, unless that is the CPU."""
    inputs = (each for _, each in flatten(side.given, "") if side.adapter.is_tensor(each))
    for tensor in (*side.model.parameters(), *inputs):
        if side.adapter is TORCH and tensor.device.type != "cpu":
            return str(tensor.device)
        if side.adapter is not TORCH and not tensor.place.is_cpu_place():
            return str(tensor.place)
    return None


def in_the_forward_pass(side: Side) -> list[Doubt]:
    found = []
    if device := _device(side):
        why = "its copy ran on the CPU, so move the models and the inputs there"
        found.append(doubt("unchecked", side=f"{side.adapter.name} on {device}", why=why))
    layers = side.model.modules() if side.adapter is TORCH else ()
    if any(vars(layer).get("_compiled_call_impl") for layer in layers):
        why = "a copy loses model.compile(), so pass torch.compile(model)"
        found.append(doubt("unchecked", side="the compiled torch model", why=why))
    return found


def in_the_callers_modes() -> list[Doubt]:
    if not TORCH.lib.is_autocast_enabled("cpu"):
        return []
    why = "Paddle has none on the CPU, so the models ran without it"
    return [doubt("unchecked", side="autocast", why=why)]


def _has_hook(adapter: Adapter, parameter: Any) -> bool:
    if adapter is TORCH:
        return bool(parameter._backward_hooks or parameter._post_accumulate_grad_hooks)
    # Paddle does not list a tensor's hooks, but it numbers them.
    number = parameter._register_grad_hook(lambda gradient: gradient)
    parameter._remove_grad_hook(number)
    key = id(parameter), parameter.name
    _PROBES[key] += 1
    return bool(number >= _PROBES[key])


def in_the_backward_pass(side: Side) -> list[Doubt]:
    for name, parameter in side.model.named_parameters():
        if side.adapter.requires_grad(parameter) and _has_hook(side.adapter, parameter):
            what = f"the gradient hook on {side.adapter.name}'s {name}"
            return [doubt("unchecked", side=what, why="a copy of a parameter has no hooks")]
    return []


def behind(error: Error | None, side: Side) -> Doubt | None:
    """Why an error of the port's copy may be no fault of the port."""
    if not error:
        return None
    if _device(side):
        return in_the_forward_pass(side)[0]
    tensors = (*side.model.parameters(), *(each for _, each in flatten(side.given, "")))
    has_halves = any("float16" in str(getattr(each, "dtype", "")) for each in tensors)
    if error["kind"] == "unsupported" and has_halves:
        why = "Paddle lacks a half-precision kernel on the CPU, so cast both models to float32"
        return doubt("unchecked", side="the port", why=why)
    return None
