"""Follows the weights that Paddle lays out otherwise, above all a Linear's, which it transposes.

A call that tells such a weight's axes apart is replayed on a layer's weight, not on a plain input.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from ..worker.patches import Function, Patches
from ..worker.values import find
from .layers import LARGE_LINEAR
from .ledger import LOADING
from .spelling import Skip, Spelt
from .writing import Writer

WRAPS_TORCH = True

_BLIND = re.compile(
    r"data|grad|detach|clone|contiguous|to|type(_as)?|float|double|half|bfloat16|bool|long|int"
    r"|numel|n?dim|dtype|device|element_size|is_\w+|new_\w+|\w+_like|dropout|allclose|equal"
    r"|cpu|cuda|__deepcopy__"
    r"|__[ri]?(add|sub|mul|\w+div|mod|pow|neg|abs|and|x?or|invert|eq|ne|[lg][te])__|clip_grad\w+"
)
"""Beside the ops that torch tags as pointwise, the calls to which the layout is all one."""
_CASTS = re.compile(r"to|type_as|new_\w+|__deepcopy__")
"""These take no more than a dtype from their other tensor."""
_WHOLE = ("sum", "any", "all", "count_nonzero", "mean", "norm", "max", "min", "std", "var")
_POINTWISE = torch.Tag.pointwise
_TRANSPOSED = "a Linear's weight, which Paddle keeps transposed"
_RESHAPED = "a weight that Paddle keeps in another shape or under another name"
_LAYERS = (nn.Linear, nn.LayerNorm, nn.Bilinear, nn.PReLU)
_TAKEN = WeakIdKeyDictionary()
"""The memory of those weights, and of what was computed from them element by element, each with
its layout and what it is. A Parameter made from such a tensor is another object on that memory."""
_SAVED: dict[object, str] = {}
"""By `_mark`, those that may have gone into a file."""


def _what(layer: Any, name: str) -> str:
    """`_TRANSPOSED` or `_RESHAPED`, or "" if Paddle keeps this weight as torch does."""
    if isinstance(layer, nn.Linear):
        return _TRANSPOSED if name == "weight" else ""
    if isinstance(layer, nn.LayerNorm):
        return _RESHAPED if len(getattr(layer, "normalized_shape", ())) > 1 else ""
    is_other = isinstance(layer, nn.PReLU) or (isinstance(layer, nn.Bilinear) and name == "bias")
    return _RESHAPED if is_other else ""


def _place(tensor: Any) -> tuple[Any, object]:
    with torch._C.DisableTorchFunction():
        try:
            return tensor.untyped_storage(), (tensor.shape, tensor.stride())
        except (RuntimeError, ValueError):  # it has no memory of its own, or none yet
            return tensor, ()


def _take(tensor: Any, what: str) -> None:
    if what and torch.is_tensor(tensor):
        memory, layout = _place(tensor)
        _TAKEN.setdefault(memory, {})[layout] = what


def _taken(tensor: Any) -> str:
    """What it is, or "" if it is not followed."""
    memory, layout = _place(tensor)
    return str(_TAKEN.get(memory, {}).get(layout, ""))


def _take_all(layer: Any) -> None:
    for name, weight in vars(layer).get("_parameters", {}).items():
        _take(weight, _what(layer, name))


def _tensors(value: Any) -> list[Any]:
    return [each for _, each in find((torch.Tensor,), value)]


def _mark(tensor: Any) -> object:
    """Its shape and some of its elements, to know it by when it comes back from a file."""
    with torch._C.DisableTorchFunction(), contextlib.suppress(RuntimeError, ValueError):
        some = tensor.detach().flatten()[:: tensor.numel() // 64 | 1]
        return tensor.shape, hash(repr(some.tolist()))
    return object()


def _leave(value: Any) -> None:
    _SAVED.update({_mark(each): what for each in _tensors(value) if (what := _taken(each))})


def _arrive(value: Any) -> None:
    for each in _tensors(value) if _SAVED else ():
        _take(each, _SAVED.get(_mark(each), ""))


@contextlib.contextmanager
def watching(doubt: Callable[[str, str], None]) -> Iterator[None]:
    """Takes up each weight that a layer has or hands out. `doubt` is given an API and a reason."""

    def reading(real: Function) -> Function:
        def relay(layer: Any, name: str) -> Any:
            found = real(layer, name)
            if name in ("weight", "bias"):
                _take(found, _what(layer, name))
            return found

        return relay

    def listing(real: Function) -> Function:
        def relay(model: Any, *args: Any, **kwargs: Any) -> Any:
            for layer in model.modules():
                if isinstance(layer, _LAYERS):
                    _take_all(layer)
            return real(model, *args, **kwargs)

        return relay

    def exporting(real: Function) -> Function:
        def relay(layer: Any, *args: Any, **kwargs: Any) -> Any:
            _take_all(layer)
            _leave(layer._parameters)
            return real(layer, *args, **kwargs)

        return relay

    def filling(real: Function) -> Function:
        def relay(layer: Any, state: Any, prefix: str, *args: Any, **kwargs: Any) -> Any:
            for name in layer._parameters:
                if torch.is_tensor(value := state.get(prefix + name)):
                    if _what(layer, name):
                        _arrive(value)
                    if why := crosses(layer, name, value):
                        doubt("torch.nn.Module.load_state_dict", why)
            return real(layer, state, prefix, *args, **kwargs)

        return relay

    def saving(real: Function) -> Function:
        def relay(value: Any, *args: Any, **kwargs: Any) -> Any:
            _leave(value)
            return real(value, *args, **kwargs)

        return relay

    def loading(real: Function) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            _arrive(loaded := real(*args, **kwargs))
            return loaded

        return relay

    patches = Patches()
    for kind in _LAYERS:
        patches.wrap(kind, "__getattr__", reading)
        patches.wrap(kind, "_save_to_state_dict", exporting)
    patches.wrap(nn.Module, "named_parameters", listing)
    patches.wrap(nn.Module, "_load_from_state_dict", filling)
    for old in ("", "_legacy"):
        patches.wrap(torch.serialization, f"{old}_save", saving)
        patches.wrap(torch.serialization, f"{old}_load", loading)
    try:
        for each in gc.get_objects():  # the program may hold weights from before the audit
            if issubclass(type(each), _LAYERS):
                _take_all(each)
        yield
    finally:
        patches.undo()
        _TAKEN.clear()
        _SAVED.clear()


def _given(args: Any, kwargs: Any) -> tuple[list[Any], list[Any]]:
    """A call's tensors, and those of them that are followed."""
    given = _tensors((args, kwargs)) if _TAKEN else []
    return given, list(filter(_taken, given))


@functools.cache
def _is_blind(name: str) -> bool:
    op = getattr(torch.ops.aten, name, None) if name[0] != "_" else None
    overloads = (getattr(op, each) for each in op.overloads()) if callable(op) else ()
    is_pointwise = any(_POINTWISE in getattr(each, "tags", ()) for each in overloads)
    return name not in ("max", "min") and bool(_BLIND.fullmatch(name) or is_pointwise)


def _others(name: str, given: list[Any]) -> list[Any]:
    """The tensors that meet the weights element by element, and would not be transposed."""
    return [] if _CASTS.fullmatch(name) else [t for t in given if t.numel() > 1 and not _taken(t)]


def follow(func: Any, args: Any, kwargs: Any, result: Any) -> None:
    """Is told of torch's own calls too, as `1 - w` and a copy of `w` are made of those."""
    if func is torch.autograd.grad:
        for leaf, gradient in zip(args[1], result):
            _take(gradient, _taken(leaf))
    name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
    if not (torch.is_tensor(result) and _is_blind(name)):
        return
    given, found = _given(args, kwargs)
    alike = [each for each in found if each.shape == result.shape]
    if alike and not _others(name, given):
        _take(result, _taken(alike[0]))


def crosses(layer: Any, name: str, value: Any) -> str:
    """Why a layer may get other values on Paddle if it is given this weight; "" if it cannot."""
    if not isinstance(value, torch.Tensor) or name not in vars(layer).get("_parameters", ()):
        return ""
    wanted, given = _what(layer, name), _taken(value)
    if wanted == given:
        return ""
    if wanted:
        return f"a tensor from elsewhere becomes {wanted}"
    return f"another kind of layer is given {given}"


def vet(name: str, args: Any) -> None:
    """Raises Skip if a method that is not replayed shows the layout of such a weight."""
    if what := args and torch.is_tensor(args[0]) and _taken(args[0]):
        if name.startswith("register_"):
            raise Skip(f"a hook gets the gradient of {what}")
        if name in ("__repr__", "__format__"):
            raise Skip(f"it prints {what}")


def by_axis(spelt: Spelt) -> Any:
    """The one such weight whose axes the call tells apart, or None."""
    name, (given, found) = spelt.api.rpartition(".")[2], _given(spelt.args, spelt.kwargs)
    if not found or (name in _WHOLE and len(spelt.args) + len(spelt.kwargs) == 1):
        return None
    others, kinds = _others(name, given), set(map(_taken, found))
    what = _RESHAPED if _RESHAPED in kinds else _TRANSPOSED
    is_blind = _is_blind(name) and not (what == _RESHAPED and name in ("dim", "ndim"))
    if (is_blind or spelt.target is not None) and any(t.shape == found[0].shape for t in others):
        raise Skip(f"another tensor meets {what}")
    if spelt.target is not None and (others or name == "__setitem__"):
        raise Skip(f"it writes along an axis of {what}")
    if spelt.target is not None or (is_blind and not others):
        return None
    if len(found) > 1 or not found[0].is_floating_point() or what == _RESHAPED:
        raise Skip(f"it tells apart the axes of {what}")
    return found[0]


def are_among(tensors: list[Any]) -> tuple[str, ...]:
    """Which of a call's tensors are followed. It is no repeat of a call in which others were."""
    return tuple(map(_taken, tensors[:4])) if _TAKEN else ()


def set_up(writer: Writer, weight: Any) -> list[str]:
    """The lines that put it back in a layer, so that each framework lays it out in its own way."""
    if weight.numel() > LARGE_LINEAR:
        raise Skip("it reads a large Linear's weight, which Paddle keeps transposed")
    writer.weights["weight"] = weight, weight.requires_grad
    writer.weights["bias"] = weight.new_zeros(len(weight)), False
    writer.spelt_as[id(weight)] = "layer.weight"
    return [f"layer = torch.nn.Linear({weight.shape[1]}, {len(weight)})", LOADING]
