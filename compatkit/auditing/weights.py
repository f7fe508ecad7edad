"""Follows the weights that the program takes out of a Linear. On Paddle they would be transposed,
so a call that tells their axes apart is replayed on a layer's weight, and not on a plain input."""

from __future__ import annotations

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
    r"data|detach|clone|contiguous|to|type(_as)?|float|double|half|bfloat16|bool|long|int|cpu|cuda"
    r"|numel|n?dim|dtype|device|element_size|is_\w+|new_\w+|\w+_like|dropout|allclose|equal"
    r"|__[ri]?(add|sub|mul|\w+div|mod|pow|neg|abs|and|x?or|invert|eq|ne|[lg][te])__|clip_grad\w+"
)
"""Beside the ops that torch tags as pointwise, the calls to which the layout is all one."""
_POINTWISE = torch.Tag.pointwise
_TAKEN = WeakIdKeyDictionary()
"""Those weights, and what was computed from them element by element."""


def _is_the_programs(frame: FrameType) -> bool:
    return split(frame)[0] is frame


def _among(spelt: Spelt) -> list[Any]:
    given = find((torch.Tensor,), (spelt.args, spelt.kwargs)) if _TAKEN else ()
    return [each for _, each in given if each in _TAKEN]


def _tags(op: Any, overload: str) -> list[Any]:
    return list(getattr(getattr(op, overload), "tags", ()))


def _tells_axes(spelt: Spelt) -> bool:
    name = spelt.api.rpartition(".")[2]
    op = getattr(torch.ops.aten, name, None) if name[0] != "_" else None
    tags = (tag for each in op.overloads() for tag in _tags(op, each)) if callable(op) else ()
    given = [each for _, each in find((torch.Tensor,), (spelt.args, spelt.kwargs))]
    if name in ("max", "min") or not (_BLIND.fullmatch(name) or _POINTWISE in tags):
        return True
    return name[:2] != "to" and any(each.ndim == 1 < each.numel() for each in given)  # a broadcast


def noting(real: Function) -> Function:
    """Wraps Linear's `__getattr__`."""

    def relay(layer: Any, name: str) -> Any:
        found = real(layer, name)
        if name == "weight" and torch.is_tensor(found) and _is_the_programs(sys._getframe(1)):
            _TAKEN[found] = True
        return found

    return relay


def follow(spelt: Spelt, result: Any) -> None:
    is_alike = torch.is_tensor(result) and any(each.shape == result.shape for each in _among(spelt))
    if is_alike and spelt.owner is None and not _tells_axes(spelt):
        _TAKEN[result] = True


def crosses(layer: Any, name: str, value: Any, frame: FrameType) -> bool:
    """Whether an assignment moves a weight between the two layouts, as tying an Embedding does."""
    if name != "weight" or not (torch.is_tensor(value) and _is_the_programs(frame)):
        return False
    return isinstance(layer, torch.nn.Linear) != (value in _TAKEN)


def by_axis(spelt: Spelt) -> Any:
    """The one such weight whose axes the call tells apart, or None."""
    found = _among(spelt)
    if not (found and spelt.target is None and _tells_axes(spelt)):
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
