"""The settings in which two layers differ, in torch's terms. They explain, and never judge."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from .arrays import TORCH

_OTHER_NAMES = {
    "eps": "epsilon",
    "kernel_size": "ksize",
    "dim": "axis",
    "start_dim": "start_axis",
    "end_dim": "stop_axis",
    "norm_first": "normalize_before",
    "divisor_override": "divisor",
}
_IGNORED = ("inplace", "output_padding", "normalized_shape", "mode", "dump_patches")
_DERIVED: dict[str, Callable[[Any], Any]] = {
    "momentum": lambda layer: round(1 - layer._momentum, 12),
    "approximate": lambda layer: "tanh" if layer._approximate in (True, "tanh") else "none",
    "count_include_pad": lambda layer: not layer.exclusive,
    "bidirectional": lambda layer: layer.num_directions == 2,
    "stride": lambda layer: layer.stride or layer.ksize,
    "padding": lambda layer: layer._padding,
    "batch_first": lambda layer: (
        True if type(layer).__name__ == "MultiHeadAttention" else not layer.time_major
    ),
}
Settings = dict[str, tuple[Any, Any]]


def is_library(layer: Any) -> bool:
    """Whether a framework wrote what it computes."""
    return bool(re.match(r"(torch|paddle)\.(compat\.)?nn\.", str(type(layer).forward.__module__)))


def _plain(value: Any) -> Any:
    """None for what is no setting."""
    if isinstance(value, (tuple, list)) and all(type(each) is int for each in value):
        return value[0] if len(set(value)) == 1 else tuple(value)
    if callable(value) and hasattr(value, "__name__"):
        return value.__name__.strip("_") if value.__name__.isidentifier() else None
    if isinstance(value, str):
        return value.lower()
    return value if isinstance(value, (bool, int, float)) else None


def _in_paddle(layer: Any, name: str) -> Any:
    try:
        return _plain(_DERIVED[name](layer))
    except (KeyError, AttributeError, TypeError):
        names = (name, _OTHER_NAMES.get(name, name))
        found = (vars(layer).get(start + each) for each in names for start in ("", "_"))
        return _plain(next((each for each in found if each is not None), None))


def of(ours: Any, theirs: Any) -> Settings:
    """Those that both layers have."""
    found: Settings = {"training": (ours.training, theirs.training)}
    for name, value in vars(ours).items():
        if name not in (*TORCH.layer_attributes, *_IGNORED) and name[0] != "_":
            found[name] = _plain(value), _in_paddle(theirs, name)
    if is_library(ours) and is_library(theirs):
        kinds = [type(each).__name__.removeprefix("Simple") for each in (ours, theirs)]
        if len({re.sub(r"(?<=norm)\dd", "", kind.lower()) for kind in kinds}) > 1:
            found["the kind of layer"] = type(ours).__name__, type(theirs).__name__
        if kinds[0] == "Dropout":
            found["mode"] = "upscale_in_train", vars(theirs).get("mode")
        elif kinds[0].startswith("Upsampl"):
            found["mode"] = ours.mode, vars(theirs).get("mode")
        if data_format := _in_paddle(theirs, "data_format"):
            found["channels_last"] = False, data_format.endswith("c") and len(data_format) > 2
    return {name: pair for name, pair in found.items() if None not in pair}


def of_optimizers(ours: Any, theirs: Any) -> Settings:
    """Of torch's first group of parameters."""
    has = vars(theirs)
    decay = has.get("_weight_decay", getattr(theirs.regularization, "_coeff", 0.0))
    others = {
        "lr": theirs.get_lr(),
        "betas": (has["_beta1"], has["_beta2"]) if "_beta2" in has else None,
        "eps": has.get("_epsilon"),
        "alpha": has.get("_rho"),
        "momentum": has.get("_momentum"),
        "nesterov": has.get("_use_nesterov"),
        "weight_decay": has.get("_regularization_coeff") or decay or 0.0,
    }
    group = ours.param_groups[0]
    found = {name: (group.get(name), other) for name, other in others.items()}
    kinds = type(ours).__name__, type(theirs).__name__.replace("Momentum", "SGD")
    if kinds[0].lower() != kinds[1].lower():
        found["the optimiser"] = kinds
    return {name: pair for name, pair in found.items() if None not in pair}


def differing(settings: Settings) -> Settings:
    return {
        name: (a, b)
        for name, (a, b) in settings.items()
        if a != b and not (isinstance(a, float) and isinstance(b, float) and math.isclose(a, b))
    }


def words(name: str, ours: Any, theirs: Any) -> str:
    if name == "momentum":
        return (
            f"momentum is {ours:g} in torch, which Paddle writes as {1 - ours:g}, "
            f"and the port has {1 - theirs:g}"
        )
    return plainly(name, ours, theirs)


def plainly(name: str, ours: Any, theirs: Any) -> str:
    return f"{name} is {ours} in torch and {theirs} in paddle"
