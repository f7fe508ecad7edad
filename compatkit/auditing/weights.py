"""Follows the weights that the program takes out of a Linear. On Paddle they would be transposed,
so a call that tells their axes apart is replayed on a layer's weight, and not on a plain input."""

from __future__ import annotations

import functools
import re
import sys
from types import FrameType
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..worker.patches import Function
from ..worker.values import find
from .frames import split
from .layers import LARGE_LINEAR
from .ledger import LOADING
from .spelling import Skip, Spelt
from .writing import Writer

_BLIND = re.compile(
    r"data|grad|detach|clone|contiguous|to|type(_as)?|float|double|half|bfloat16|bool|long|int"
    r"|numel|n?dim|dtype|device|element_size|is_\w+|new_\w+|\w+_like|dropout|allclose|equal"
    r"|cpu|cuda|__deepcopy__"
    r"|__[ri]?(add|sub|mul|\w+div|mod|pow|neg|abs|and|x?or|invert|eq|ne|[lg][te])__|clip_grad\w+"
)
"""Beside the ops that torch tags as pointwise, the calls to which the layout is all one."""
_CASTS = re.compile(r"to|type_as|new_\w+|__deepcopy__")
"""These take no more than a dtype from their other tensor."""
_WHOLE = ("sum", "any", "all", "count_nonzero")
_POINTWISE = torch.Tag.pointwise
_TAKEN = WeakIdKeyDictionary()
"""The memory of those weights, and of what was computed from them element by element, each with
its layout. A Parameter that is made from such a tensor is another object over the same memory."""


def _is_the_programs(frame: FrameType) -> bool:
    return split(frame)[0] is frame


def _place(tensor: Any) -> tuple[Any, object]:
    with torch._C.DisableTorchFunction():
        try:
            return tensor.untyped_storage(), (tensor.shape, tensor.stride())
        except (RuntimeError, ValueError):  # it has no memory of its own, or none yet
            return tensor, ()


def _take(tensor: Any) -> None:
    memory, _TAKEN[memory] = _place(tensor)


def _is_taken(tensor: Any) -> bool:
    memory, layout = _place(tensor)
    return bool(_TAKEN.get(memory) == layout)


def _given(args: Any, kwargs: Any) -> tuple[list[Any], list[Any]]:
    """A call's tensors, and those of them that are followed. Most programs have none."""
    given = [each for _, each in find((torch.Tensor,), (args, kwargs))] if _TAKEN else []
    return given, list(filter(_is_taken, given))


@functools.cache
def _is_blind(name: str) -> bool:
    op = getattr(torch.ops.aten, name, None) if name[0] != "_" else None
    overloads = (getattr(op, each) for each in op.overloads()) if callable(op) else ()
    is_pointwise = any(_POINTWISE in getattr(each, "tags", ()) for each in overloads)
    return name not in ("max", "min") and bool(_BLIND.fullmatch(name) or is_pointwise)


def _others(name: str, given: list[Any]) -> list[Any]:
    """The tensors that meet the weights element by element, and would not be transposed."""
    return (
        [] if _CASTS.fullmatch(name) else [t for t in given if t.numel() > 1 and not _is_taken(t)]
    )


def noting(real: Function) -> Function:
    """Wraps Linear's `__getattr__`."""

    def relay(layer: Any, name: str) -> Any:
        found = real(layer, name)
        if name == "weight" and torch.is_tensor(found) and _is_the_programs(sys._getframe(1)):
            _take(found)
        return found

    return relay


def follow(func: Any, args: Any, kwargs: Any, result: Any) -> None:
    """Is told of torch's own calls too, as `1 - w` and a copy of `w` are made of those."""
    given, found = _given(args, kwargs)
    if not found:
        return
    name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
    if func is torch.autograd.grad:
        for leaf, gradient in zip(args[1], result):
            if gradient is not None and _is_taken(leaf):
                _take(gradient)
    is_alike = torch.is_tensor(result) and any(each.shape == result.shape for each in found)
    if is_alike and _is_blind(name) and not _others(name, given):
        _take(result)


def crosses(layer: Any, name: str, value: Any, frame: FrameType) -> bool:
    """Whether an assignment moves a weight between the two layouts, as tying an Embedding does."""
    if name != "weight" or not (torch.is_tensor(value) and _is_the_programs(frame)):
        return False
    return isinstance(layer, torch.nn.Linear) != _is_taken(value)


def is_hooked(spelt: Spelt) -> bool:
    return spelt.api.startswith("Tensor.register_") and _is_taken(spelt.args[0])


def by_axis(spelt: Spelt) -> Any:
    """The one such weight whose axes the call tells apart, or None."""
    name, (given, found) = spelt.api.rpartition(".")[2], _given(spelt.args, spelt.kwargs)
    if not found or (name in _WHOLE and len(spelt.args) + len(spelt.kwargs) == 1):
        return None
    others = _others(name, given)
    if (_is_blind(name) or spelt.target is not None) and any(
        each.shape == found[0].shape for each in others
    ):
        raise Skip("a Linear's weight, which Paddle keeps transposed, meets another matrix")
    if spelt.target is not None and (others or name == "__setitem__"):
        raise Skip("it writes along an axis of a Linear's weight, which Paddle keeps transposed")
    if spelt.target is not None or (_is_blind(name) and not others):
        return None
    if len(found) > 1 or not found[0].is_floating_point():
        raise Skip("it tells apart the axes of Linears' weights, which Paddle keeps transposed")
    return found[0]


def set_up(writer: Writer, weight: Any) -> list[str]:
    """The lines that put it back in a layer, so that each framework lays it out in its own way."""
    if weight.numel() > LARGE_LINEAR:
        raise Skip("it reads a large Linear's weight, which Paddle keeps transposed")
    writer.weights["weight"] = weight, weight.requires_grad
    writer.weights["bias"] = weight.new_zeros(len(weight)), False
    writer.spelt_as[id(weight)] = "layer.weight"
    return [f"layer = torch.nn.Linear({weight.shape[1]}, {len(weight)})", LOADING]
