"""Writes a library layer's call whole: its constructor, its weights and its mode."""

from __future__ import annotations

import contextlib
import copy
import inspect
import operator
import sys
import warnings
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from ..preparing.carry.layers import constructor_arguments, library_class, mismatch
from .ledger import LOADING
from .places import Place
from .spelling import Skip, Spelt, is_torchs, public_name
from .writing import Writer

_LARGE_TABLE, LARGE_LINEAR = 2**20, 2**22
"""In elements. Beyond these, a vocabulary's rows are left out."""

_ROWS = object()


class Made(NamedTuple):
    """A constructor call, as it was written."""

    place: Place
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


MADE = WeakIdKeyDictionary()
"""By layer, optimiser or scheduler, for those that were built during an audit."""


class Weights:
    """Stands for the generator that `parameters()` gives, which is a list on Paddle."""

    def __init__(self, again: Callable[[], Iterator[Any]], note: Callable[[FrameType], None]):
        """`again` makes such a generator. `note` is given each frame that calls `next` on this."""
        self.again, self._items, self._note = again, again(), note

    def __iter__(self) -> Iterator[Any]:
        return self._items

    def __next__(self) -> Any:
        self._note(sys._getframe(1))
        return next(self._items)


def made_at(owner: Any) -> Place | None:
    return MADE[owner].place if owner is not None and owner in MADE else None


def constructor(kind: type) -> Any:
    """The class's own `__init__` without any wrapper, or None."""
    return inspect.unwrap(vars(kind)["__init__"]) if "__init__" in vars(kind) else None


def is_whole(layer: Any) -> bool:
    """Whether torch's own code does all of its work, so that it can be replayed as one call."""
    if not isinstance(layer, nn.Module) or isinstance(layer, nn.Sequential):
        return False
    plain = library_class(layer).__module__.startswith("torch.nn.modules.")
    return plain and all(is_torchs(type(each)) for each in list(layer.modules())[1:])


def _twin(layer: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """What these arguments build, without memory. None if `layer` has been changed since."""
    base = library_class(layer)
    placed = "device" in inspect.signature(base).parameters or isinstance(layer, nn.RNNBase)
    with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
        twin = base(*args, **{**kwargs, **({"device": "meta"} if placed else {})})
    for path, part in twin.named_modules():
        ours = copy.copy(layer.get_submodule(path))
        # weight_norm and pruning leave the weight that they compute as a plain attribute.
        ours._parameters = {name: getattr(ours, name, None) for name in part._parameters}
        if library_class(ours) is not library_class(part) or mismatch(ours, part):
            return None
    return twin


def _recipe(layer: Any) -> tuple[list[Any], dict[str, Any], Any]:
    """The arguments as they were written, or else as the layer shows them; and their twin."""
    if any(getattr(each, "parametrizations", None) for each in layer.modules()):
        raise Skip("a parametrised layer is not replayed")
    for source in (lambda: MADE[layer][1:], lambda: constructor_arguments(layer)):
        with contextlib.suppress(Exception):
            args, kwargs = source()
            if (twin := _twin(layer, args, kwargs)) is not None:
                is_meta = str(kwargs.get("device")) == "meta"
                unneeded = ("_weight", "device") if is_meta else ("_weight",)
                return list(args), {k: v for k, v in kwargs.items() if k not in unneeded}, twin
    raise Skip("the layer was changed after it was built, so no constructor call makes it")


def built(writer: Writer, layer: Any, changes: dict[str, Any]) -> tuple[str, Any]:
    """The constructor call, with `changes` to its arguments, and what it builds."""
    base, (args, kwargs, twin) = library_class(layer), _recipe(layer)
    names = list(inspect.signature(base).parameters)
    args = [changes.get(name, each) for name, each in zip(names + [""] * len(args), args)]
    kwargs = {name: changes.get(name, each) for name, each in kwargs.items()}
    for each in (*args, *kwargs.values()):
        if isinstance(each, nn.Module):
            writer.spelt_as[id(each)] = built(writer, each, {})[0]
    return f"{public_name(base)}({writer.arguments(tuple(args), kwargs)})", twin


def built_small(writer: Writer, layer: Any, asked: str) -> str:
    """The constructor call for a layer of which only an attribute is `asked`, and no result."""
    changes = {}
    if isinstance(layer, (nn.Embedding, nn.Linear)) and layer.weight.numel() > _LARGE_TABLE:
        width = "out_features" if asked == "in_features" else "in_features"
        changes = {name: 1 for name in ("embedding_dim", width) if name != asked}
    return built(writer, layer, changes)[0]


def _cut(writer: Writer, spelt: Spelt) -> tuple[Spelt, dict[str, Any], Any]:
    """The call, the constructor's arguments to change, and the rows of the weights to keep."""
    layer, writer.spelt_as[id(_ROWS)] = spelt.owner, "rows"
    if isinstance(layer, nn.Embedding) and layer.weight.numel() > _LARGE_TABLE and spelt.args:
        ids, padding = spelt.args[0], layer.padding_idx
        rows = torch.cat([ids.flatten(), ids.new_tensor([padding or 0])]).unique()
        changes = {"num_embeddings": _ROWS, "padding_idx": padding and rows.tolist().index(padding)}
        writer.remarks.append(f"Of {len(layer.weight):,} rows, only those looked up are kept.")
        places = torch.searchsorted(rows, ids.contiguous()).to(ids.dtype)
        return spelt._replace(args=(places,)), changes, rows
    if isinstance(layer, nn.Linear) and layer.weight.numel() > LARGE_LINEAR:
        step = layer.weight.numel() // _LARGE_TABLE
        rows = torch.arange(0, layer.out_features, step, device=layer.weight.device)
        writer.remarks.append(f"Of {layer.out_features:,} output features, one in {step} is kept.")
        return spelt, {"out_features": _ROWS}, rows
    return spelt, {}, None


def set_up(writer: Writer, spelt: Spelt) -> tuple[list[str], Spelt]:
    """The lines that make `layer`, and the call to make of it."""
    layer = spelt.owner
    spelt, changes, rows = _cut(writer, spelt)
    source, twin = built(writer, layer, changes)
    if any(each.training != layer.training for each in layer.modules()):
        raise Skip("the layer's parts are not all in one mode")
    for path in twin.state_dict():
        weight = operator.attrgetter(path)(layer)
        kept = weight if rows is None else weight.detach()[rows]
        writer.weights[path] = kept, weight.requires_grad
    lines = [] if rows is None else [f"rows = {len(rows)}"]
    lines.append(f"layer = {source}")
    if not layer.training:
        lines.append("layer.eval()")
    if writer.weights:
        lines.append(LOADING)
    return lines, spelt
