"""Writes the lines that rebuild one of torch's layers: its constructor, weights and mode."""

from __future__ import annotations

import contextlib
import copy
import inspect
import operator
import warnings
from typing import Any

import torch
from torch import nn

from ...preparing.carry.layers import constructor_arguments, library_class, mismatch
from .apis import is_torchs, public_name
from .constructors import BUILT
from .session import Skip
from .writing import Spelling, Writer

_LARGE_TABLE, LARGE_LINEAR = 2**20, 2**22
"""In elements. Beyond these, most of a vocabulary's rows are left out."""
_ROWS = object()
"""Stands for the variable `rows` among a constructor's arguments."""


def is_library_layer(layer: Any) -> bool:
    """Whether torch's own code does all of its work, so that it can be replayed as one call."""
    if not isinstance(layer, nn.Module) or isinstance(layer, nn.Sequential):
        return False
    is_plain = library_class(layer).__module__.startswith("torch.nn.modules.")
    return is_plain and all(is_torchs(type(each)) for each in list(layer.modules())[1:])


def set_up(writer: Writer, spelling: Spelling) -> tuple[list[str], Spelling]:
    """The lines that build `layer`, and the call to make of it. The writer gets its weights."""
    layer = spelling.owner
    spelling, changes, rows = _cut_vocabulary(writer, spelling)
    source, rebuilt = _constructor(writer, layer, changes)
    if any(each.training != layer.training for each in layer.modules()):
        raise Skip("mixed-modes")
    for path in rebuilt.state_dict():
        weight = operator.attrgetter(path)(layer)
        kept = weight if rows is None else weight.detach()[rows]
        writer.weights[path] = kept, weight.requires_grad
    lines = [] if rows is None else [f"rows = {len(rows)}"]
    lines.append(f"layer = {source}")
    if not layer.training:
        lines.append("layer.eval()")
    return lines, spelling


def small_constructor(writer: Writer, layer: Any, attribute: str) -> str:
    """The constructor call for a layer of which only an attribute is wanted, and no result."""
    changes = {}
    if isinstance(layer, (nn.Embedding, nn.Linear)) and layer.weight.numel() > _LARGE_TABLE:
        width = "out_features" if attribute == "in_features" else "in_features"
        changes = {name: 1 for name in ("embedding_dim", width) if name != attribute}
    return _constructor(writer, layer, changes)[0]


def _constructor(writer: Writer, layer: Any, changes: dict[str, Any]) -> tuple[str, Any]:
    """The constructor call with `changes` to its arguments, and the layer as it was first built."""
    base, (args, kwargs, rebuilt) = library_class(layer), _arguments(layer)
    for at, name in zip(range(len(args)), inspect.signature(base).parameters):
        args[at] = changes.get(name, args[at])
    kwargs = {name: changes.get(name, each) for name, each in kwargs.items()}
    for each in (*args, *kwargs.values()):
        if isinstance(each, nn.Module):
            writer.made[id(each)] = _constructor(writer, each, {})[0]
    return f"{public_name(base)}({writer.arguments(args, kwargs)})", rebuilt


def _arguments(layer: Any) -> tuple[list[Any], dict[str, Any], Any]:
    """The arguments as they were written, or else as the layer shows them; and what they build."""
    if any(getattr(each, "parametrizations", None) for each in layer.modules()):
        raise Skip("parametrised")
    for find_arguments in (lambda: BUILT[layer][1:], lambda: constructor_arguments(layer)):
        with contextlib.suppress(Exception):
            args, kwargs = find_arguments()
            if (rebuilt := _rebuild(layer, args, kwargs)) is not None:
                is_meta = str(kwargs.get("device")) == "meta"
                unneeded = ("_weight", "device") if is_meta else ("_weight",)
                return list(args), {k: v for k, v in kwargs.items() if k not in unneeded}, rebuilt
    raise Skip("changed-layer")


def _rebuild(layer: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """What these arguments build, without memory. None if `layer` has been changed since."""
    base = library_class(layer)
    if "device" in inspect.signature(base).parameters or isinstance(layer, nn.RNNBase):
        kwargs = {**kwargs, "device": "meta"}
    with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
        rebuilt = base(*args, **kwargs)
    for path, part in rebuilt.named_modules():
        real = copy.copy(layer.get_submodule(path))
        # weight_norm and pruning leave the weight that they compute as a plain attribute.
        real._parameters = {name: getattr(real, name, None) for name in part._parameters}
        if library_class(real) is not library_class(part) or mismatch(real, part):
            return None
    return rebuilt


def _cut_vocabulary(writer: Writer, spelling: Spelling) -> tuple[Spelling, dict[str, Any], Any]:
    """The call, the constructor's arguments to change, and the rows of the weights to keep."""
    layer = spelling.owner
    writer.made[id(_ROWS)] = "rows"
    if isinstance(layer, nn.Embedding) and layer.weight.numel() > _LARGE_TABLE and spelling.args:
        ids, padding = spelling.args[0], layer.padding_idx
        rows = torch.cat([ids.flatten(), ids.new_tensor([padding or 0])]).unique()
        changes = {"num_embeddings": _ROWS, "padding_idx": padding and rows.tolist().index(padding)}
        writer.remarks.append(f"Of {len(layer.weight):,} rows, only those looked up are kept.")
        places = torch.searchsorted(rows, ids.contiguous()).to(ids.dtype)
        return spelling._replace(args=(places,)), changes, rows
    if isinstance(layer, nn.Linear) and layer.weight.numel() > LARGE_LINEAR:
        step = layer.weight.numel() // _LARGE_TABLE
        rows = torch.arange(0, layer.out_features, step, device=layer.weight.device)
        writer.remarks.append(f"Of {layer.out_features:,} output features, one in {step} is kept.")
        return spelling, {"out_features": _ROWS}, rows
    return spelling, {}, None
