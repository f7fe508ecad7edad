"""Reads the settings of layers and optimisers in torch's terms. They explain, and never judge."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import Any

import torch

from ..judge.models.recording import Settings
from .tensors import TORCH

_TORCH_NAMES = {
    "epsilon": "eps",
    "ksize": "kernel_size",
    "axis": "dim",
    "start_axis": "start_dim",
    "stop_axis": "end_dim",
    "normalize_before": "norm_first",
    "divisor": "divisor_override",
}
_IGNORED = ("inplace", "output_padding", "normalized_shape", "mode", "dump_patches")
_FROM_PADDLE: dict[str, Callable[[Any], Any]] = {
    "momentum": lambda layer: round(1 - layer._momentum, 12),
    "approximate": lambda layer: "tanh" if layer._approximate in (True, "tanh") else "none",
    "count_include_pad": lambda layer: not layer.exclusive,
    "bidirectional": lambda layer: layer.num_directions == 2,
    "stride": lambda layer: layer.stride or layer.ksize,
    "padding": lambda layer: layer._padding,
    "batch_first": lambda layer: (
        type(layer).__name__ == "MultiHeadAttention" or not layer.time_major
    ),
}


def is_library(layer: Any) -> bool:
    """Says whether a framework wrote what a layer computes."""
    return bool(re.match(r"(torch|paddle)\.(compat\.)?nn\.", str(type(layer).forward.__module__)))


def of_layer(layer: Any) -> Settings:
    """Gives the settings of either framework's layer."""
    kind = type(layer).__name__
    family = re.sub(r"^simple|(?<=norm)\dd", "", kind.lower()) if is_library(layer) else ""
    family = re.sub(r"(\dd)transpose", r"transpose\1", family)
    found = _of_torch(layer, family) if isinstance(layer, torch.nn.Module) else _of_paddle(layer)
    plain = {name: _plain(value) for name, value in found.items()}
    return Settings(kind, family, {name: each for name, each in plain.items() if each is not None})


def _of_torch(layer: Any, family: str) -> dict[str, Any]:
    found = {"training": layer.training}
    for name, value in vars(layer).items():
        if not (name in TORCH.layer_attributes or name in _IGNORED or name.startswith("_")):
            found[name] = value
    if family:
        found["channels_last"] = False
    if family == "dropout":
        found["mode"] = "upscale_in_train"
    elif family.startswith("upsampl"):
        found["mode"] = layer.mode
    return found


def _of_paddle(layer: Any) -> dict[str, Any]:
    given = {name: value for name, value in vars(layer).items() if value is not None}
    found = {name.removeprefix("_"): value for name, value in given.items()} | given
    found = {_TORCH_NAMES.get(name, name): value for name, value in found.items()} | found
    for name, derive in _FROM_PADDLE.items():
        with contextlib.suppress(AttributeError, TypeError):
            found[name] = derive(layer)
    if isinstance(data_format := found.get("data_format"), str):
        found["channels_last"] = len(data_format) > 2 and data_format.endswith("C")
    return found


def _plain(value: Any) -> Any:
    """Gives a setting in a form that both frameworks share, and None for what is no setting."""
    if isinstance(value, (tuple, list)) and all(type(each) is int for each in value):
        return value[0] if len(set(value)) == 1 else tuple(value)
    if callable(value) and hasattr(value, "__name__"):
        return value.__name__.strip("_") if value.__name__.isidentifier() else None
    if isinstance(value, str):
        return value.lower()
    return value if isinstance(value, (bool, int, float)) else None


def of_optimiser(optimiser: Any) -> Settings:
    """Gives the settings of either framework's optimiser; of torch's, for its first group."""
    kind = type(optimiser).__name__
    if isinstance(optimiser, torch.optim.Optimizer):
        found = optimiser.param_groups[0]
    else:
        has = vars(optimiser)
        decay = has.get("_weight_decay", getattr(optimiser.regularization, "_coeff", 0.0))
        found = {
            "lr": optimiser.get_lr(),
            "betas": (has["_beta1"], has["_beta2"]) if "_beta2" in has else None,
            "eps": has.get("_epsilon"),
            "alpha": has.get("_rho"),
            "momentum": has.get("_momentum"),
            "nesterov": has.get("_use_nesterov"),
            "weight_decay": has.get("_regularization_coeff") or decay or 0.0,
        }
    values = {name: each for name, each in found.items() if each is not None and name != "params"}
    return Settings(kind, kind.lower().replace("momentum", "sgd"), values)
