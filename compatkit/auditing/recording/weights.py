"""Follows the weights that Paddle lays out otherwise, above all a Linear's, which it transposes.

A call that tells such a weight's axes apart is replayed on a layer's weight, not on a plain input.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import re
from typing import Any

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from ...calls.probes.recorder import tensors_in
from ...judge.audit import Reason
from ...worker.patches import Function
from .layers import LARGE_LINEAR
from .session import Session, Skip
from .writing import Spelling, Writer

_ELEMENTWISE = re.compile(
    r"data|grad|detach|clone|contiguous|to|type(_as)?|float|double|half|bfloat16|bool|long|int"
    r"|numel|n?dim|dtype|device|element_size|is_\w+|new_\w+|\w+_like|dropout|allclose|equal"
    r"|cpu|cuda|__deepcopy__"
    r"|__[ri]?(add|sub|mul|\w+div|mod|pow|neg|abs|and|x?or|invert|eq|ne|[lg][te])__|clip_grad\w+"
)
"""Beside the ops that torch tags as pointwise, the calls to which the layout is all one."""
_CASTS = re.compile(r"to|type_as|new_\w+|__deepcopy__")
"""These take no more than a dtype from their other tensor."""
_REDUCTIONS = ("sum", "any", "all", "count_nonzero", "mean", "norm", "max", "min", "std", "var")
_LAYERS = (nn.Linear, nn.LayerNorm, nn.Bilinear, nn.PReLU)


def _paddles_layout(layer: Any, name: str) -> str:
    """Gives "transposed" or "reshaped", or "" if Paddle keeps this weight as torch does."""
    if isinstance(layer, nn.Linear):
        return "transposed" if name == "weight" else ""
    if isinstance(layer, nn.LayerNorm):
        return "reshaped" if len(getattr(layer, "normalized_shape", ())) > 1 else ""
    is_other = isinstance(layer, nn.PReLU) or (isinstance(layer, nn.Bilinear) and name == "bias")
    return "reshaped" if is_other else ""


@functools.cache
def _is_elementwise(name: str) -> bool:
    op = getattr(torch.ops.aten, name, None) if name[0] != "_" else None
    overloads = (getattr(op, each) for each in op.overloads()) if callable(op) else ()
    is_pointwise = any(torch.Tag.pointwise in getattr(each, "tags", ()) for each in overloads)
    return name not in ("max", "min") and bool(_ELEMENTWISE.fullmatch(name) or is_pointwise)


def _memory(tensor: Any) -> tuple[Any, object]:
    """Its storage and its view of that. A Parameter made from a tensor has the same two."""
    with torch._C.DisableTorchFunction():
        try:
            return tensor.untyped_storage(), (tensor.shape, tensor.stride())
        except (RuntimeError, ValueError):  # it has no memory of its own, or none yet
            return tensor, ()


def _fingerprint(tensor: Any) -> object:
    """Its shape and some of its elements, to know it by when it comes back from a file."""
    with torch._C.DisableTorchFunction(), contextlib.suppress(RuntimeError, ValueError):
        some = tensor.detach().flatten()[:: tensor.numel() // 64 | 1]
        return tensor.shape, hash(repr(some.tolist()))
    return object()


class Weights:
    """Marks those weights, and what is computed from them element by element, with their layout."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._layouts = WeakIdKeyDictionary()
        """By the two parts of `_memory`."""
        self._saved: dict[object, str] = {}
        """By fingerprint, those that may have gone into a file."""
        for each in gc.get_objects():  # the program may hold weights from before the audit
            if issubclass(type(each), _LAYERS):
                self._mark_layer(each)
        for kind in _LAYERS:
            session.patches.wrap(kind, "__getattr__", self._marking_attribute)
            session.before(kind, "_save_to_state_dict", self._on_export)
        session.before(nn.Module, "named_parameters", self._on_listing)
        session.before(nn.Module, "_load_from_state_dict", self._on_import)
        for prefix in ("", "_legacy"):
            session.before(torch.serialization, f"{prefix}_save", self._on_save)
            session.patches.wrap(torch.serialization, f"{prefix}_load", self._marking_loaded)

    def layout(self, tensor: Any) -> str:
        """How Paddle would have this tensor; "" if as torch does."""
        storage, view = _memory(tensor)
        return str(self._layouts.get(storage, {}).get(view, ""))

    def layouts(self, tensors: list[Any]) -> tuple[str, ...]:
        """Those of a call's first few tensors, which make it a call of another kind."""
        return tuple(map(self.layout, tensors[:4])) if self._layouts else ()

    def _mark(self, tensor: Any, layout: str) -> None:
        if layout and torch.is_tensor(tensor):
            storage, view = _memory(tensor)
            self._layouts.setdefault(storage, {})[view] = layout

    # The ways in which a program gets at a weight

    def _mark_layer(self, layer: Any) -> None:
        for name, weight in vars(layer).get("_parameters", {}).items():
            self._mark(weight, _paddles_layout(layer, name))

    def _marking_attribute(self, real: Function) -> Function:
        def wrapped(layer: Any, name: str) -> Any:
            found = real(layer, name)
            if name in ("weight", "bias"):
                self._mark(found, _paddles_layout(layer, name))
            return found

        return wrapped

    def _on_listing(self, model: Any, *_: Any, **__: Any) -> None:
        for layer in model.modules():
            if isinstance(layer, _LAYERS):
                self._mark_layer(layer)

    def _on_export(self, layer: Any, *_: Any, **__: Any) -> None:
        self._mark_layer(layer)
        self._on_save(layer._parameters)

    def _on_save(self, value: Any, *_: Any, **__: Any) -> None:
        for tensor in tensors_in(value):
            if layout := self.layout(tensor):
                self._saved[_fingerprint(tensor)] = layout

    def _mark_if_saved(self, value: Any) -> None:
        for tensor in tensors_in(value) if self._saved else ():
            self._mark(tensor, self._saved.get(_fingerprint(tensor), ""))

    def _marking_loaded(self, load: Function) -> Function:
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            self._mark_if_saved(loaded := load(*args, **kwargs))
            return loaded

        return wrapped

    def _on_import(self, layer: Any, state: Any, prefix: str, *_: Any, **__: Any) -> None:
        for name in layer._parameters:
            value = state.get(prefix + name)
            if _paddles_layout(layer, name):
                self._mark_if_saved(value)
            self.check_assignment("torch.nn.Module.load_state_dict", layer, name, value)

    def follow(self, func: Any, name: str, args: Any, kwargs: Any, result: Any) -> None:
        """Marks a call's result. It is told of torch's own calls too, which make up `1 - w`."""
        if func is torch.autograd.grad:
            for leaf, gradient in zip(args[1], result):
                self._mark(gradient, self.layout(leaf))
        if not (self._layouts and torch.is_tensor(result) and _is_elementwise(name)):
            return
        marked, others = self._sort(name, args, kwargs)
        alike = [each for each in marked if each.shape == result.shape]
        if alike and not others:
            self._mark(result, self.layout(alike[0]))

    def _sort(self, name: str, args: Any, kwargs: Any) -> tuple[list[Any], list[Any]]:
        """A call's marked tensors, and the others whose elements meet theirs."""
        marked, others = [], []
        for tensor in tensors_in((args, kwargs)):
            if self.layout(tensor):
                marked.append(tensor)
            elif tensor.numel() > 1 and not _CASTS.fullmatch(name):
                others.append(tensor)
        return marked, others

    # What cannot be replayed

    def check_assignment(self, api: str, layer: Any, name: str, value: Any) -> None:
        """Doubts a layer's new weight, unless Paddle would lay the two out alike."""
        if torch.is_tensor(value) and name in vars(layer).get("_parameters", ()):
            wanted, given = _paddles_layout(layer, name), self.layout(value)
            if wanted != given:
                code = "weight-replaced" if wanted else "weight-moved"
                self._session.doubt(api, Reason(code, wanted or given))

    def check_method(self, name: str, args: Any) -> None:
        """Raises Skip if a method that is not replayed shows the layout of such a weight."""
        is_hook = name.startswith("register_")
        if not (is_hook or name in ("__repr__", "__format__")):
            return
        if layout := torch.is_tensor(args[0]) and self.layout(args[0]):
            raise Skip("weight-hooked" if is_hook else "weight-printed", layout)

    def _read_by_axis(self, spelling: Spelling) -> Any:
        """The one marked weight whose axes the call tells apart, or None. It may raise Skip."""
        name, is_write = spelling.name, spelling.target is not None
        marked, others = self._sort(name, spelling.args, spelling.kwargs)
        if not marked or (name in _REDUCTIONS and len(spelling.args) + len(spelling.kwargs) == 1):
            return None
        layout = "reshaped" if "reshaped" in map(self.layout, marked) else "transposed"
        shows_rank = layout == "reshaped" and name in ("dim", "ndim")
        is_elementwise = _is_elementwise(name) and not shows_rank
        if (is_elementwise or is_write) and any(t.shape == marked[0].shape for t in others):
            raise Skip("weight-combined", layout)
        if is_write and (others or name == "__setitem__"):
            raise Skip("weight-written", layout)
        if is_write or (is_elementwise and not others):
            return None
        if len(marked) > 1 or not marked[0].is_floating_point() or layout == "reshaped":
            raise Skip("weight-axes", layout)
        return marked[0]

    def set_up(self, writer: Writer, spelling: Spelling) -> list[str]:
        """The line that puts the call's weight back in a layer, if its layout matters."""
        if not self._layouts or (weight := self._read_by_axis(spelling)) is None:
            return []
        if weight.numel() > LARGE_LINEAR:
            raise Skip("weight-large")
        writer.weights["weight"] = weight, weight.requires_grad
        writer.weights["bias"] = weight.new_zeros(len(weight)), False
        writer.made[id(weight)] = "layer.weight"
        return [f"layer = torch.nn.Linear({weight.shape[1]}, {len(weight)})"]
