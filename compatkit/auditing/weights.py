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

_BY_AXIS = re.compile(
    r"m?T|t|transpose|permute|shape|size|view|reshape|flatten|chunk|split|unbind|narrow|select"
    r"|index_select|(add)?mm|mv|einsum|linear|(__r?)?matmul(__)?|__(getitem|len|iter)__"
    r"|sum|mean|prod|std|var|(vector_)?norm|(a|arg)?(max|min)|topk"
)
_TAKEN = WeakIdKeyDictionary()
"""Those weights, and what was computed from them element by element."""


def _is_the_programs(frame: FrameType) -> bool:
    return split(frame)[0] is frame


def _among(spelt: Spelt) -> list[Any]:
    given = find((torch.Tensor,), (spelt.args, spelt.kwargs)) if _TAKEN else ()
    return [each for _, each in given if each in _TAKEN]


def _tells_axes(spelt: Spelt) -> bool:
    return bool(_BY_AXIS.fullmatch(spelt.api.rpartition(".")[2])) or "dim" in spelt.kwargs


def noting(real: Function) -> Function:
    """Wraps Linear's `__getattr__`."""

    def relay(layer: Any, name: str) -> Any:
        found = real(layer, name)
        if name == "weight" and torch.is_tensor(found) and _is_the_programs(sys._getframe(1)):
            _TAKEN[found] = True
        return found

    return relay


def follow(spelt: Spelt, result: Any) -> None:
    is_float = torch.is_tensor(result) and result.is_floating_point()
    is_alike = is_float and any(each.shape == result.shape for each in _among(spelt))
    if is_alike and spelt.owner is None and not _tells_axes(spelt):
        _TAKEN[result] = True


def crosses(layer: Any, name: str, value: Any, frame: FrameType) -> bool:
    """Whether an assignment moves a weight between the two layouts, as tying an Embedding does."""
    if name != "weight" or not (torch.is_tensor(value) and _is_the_programs(frame)):
        return False
    return isinstance(layer, torch.nn.Linear) != (value in _TAKEN)


def by_axis(spelt: Spelt) -> Any:
    """The one such weight whose axes the call tells apart, or None."""
    found = _among(spelt) if _tells_axes(spelt) and spelt.target is None else []
    return found[0] if len(found) == 1 else None


def set_up(writer: Writer, weight: Any) -> list[str]:
    """The lines that put it back in a layer, so that each framework lays it out in its own way."""
    if weight.numel() > LARGE_LINEAR:
        raise Skip("it reads a large Linear's weight, which Paddle keeps transposed")
    writer.weights["weight"] = weight, weight.requires_grad
    writer.weights["bias"] = weight.new_zeros(len(weight)), False
    writer.spelt_as[id(weight)] = "layer.weight"
    return [f"layer = torch.nn.Linear({weight.shape[1]}, {len(weight)})", LOADING]
