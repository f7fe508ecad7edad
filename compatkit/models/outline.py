"""Describes a model's layers and weights as plain data, whichever framework or file has them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import UsageError
from ..judge.models.recording import Settings
from ..views import wording
from ..worker.frames import framework_classes
from .frameworks.base import Framework
from .store import Lazy


class Layer(NamedTuple):
    """What kind of layer one is."""

    kind: str
    """The full name of its class."""
    base: str
    """The name of the nearest framework class that it is or extends, other than that of all."""
    is_library: bool
    """Whether a framework wrote what it computes."""


class Weight(NamedTuple):
    """A parameter or a saved buffer."""

    key: str
    """In its model's state dict."""
    name: str
    """The dotted name that it would have in torch."""
    dtype: str
    shape: tuple[int, ...]
    tied_to: str
    """The key of the first weight that has the same memory, which is mostly its own."""
    transposed: bool = False
    """Whether it is stored the other way round than in torch."""
    is_parameter: bool = False
    is_trained: bool = False


@dataclass
class Outline:
    """A model, or a checkpoint, which has no `layers`."""

    framework: str
    weights: list[Weight] = field(default_factory=list)
    values: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The weights' values, by key."""
    layers: dict[str, Layer] = field(default_factory=dict)
    is_ordered: bool = True
    """Whether the weights are in the order of the model's layers."""


def outline_of(framework: Framework, model: Any) -> Outline:
    """Describes a model. Its values are read when they are asked for."""
    state, found = framework.state_of(model), list(framework.weights_of(model))
    tensors = {key: state[key] for key, _, _ in found}
    weights = describe_tensors(framework, tensors)
    layers = {}
    for name, layer in framework.layers_of(model).items():
        kind = type(layer)
        bases = [each.__name__ for each in framework_classes(kind)[:-1]]
        full_name = f"{kind.__module__}.{kind.__qualname__}"
        layers[name] = Layer(full_name, bases[0] if bases else "", _is_library(layer))
    return Outline(
        framework.name,
        [weights[key]._replace(name=name, transposed=turned) for key, name, turned in found],
        Lazy(tensors, framework.to_array),
        layers,
    )


def describe_tensors(framework: Framework, tensors: Mapping[str, Any]) -> dict[str, Weight]:
    """Describes tensors by their keys. Raises UsageError if some hold no values."""
    if empty := [key for key, each in tensors.items() if not framework.has_values(each)]:
        raise UsageError(f"{wording.join(empty)} hold no values yet; load or run the model first")
    first_keys: dict[object, str] = {}
    weights = {}
    for key, tensor in tensors.items():
        node = framework.describe(tensor)
        memory = framework.memory_of(tensor) or id(tensor)
        place = memory, str([node.get(each) for each in ("shape", "strides", "offset", "device")])
        weights[key] = Weight(
            key,
            key,
            node["dtype"],
            tuple(node["shape"]),
            first_keys.setdefault(place, key),
            is_parameter=framework.is_parameter(tensor),
            is_trained=framework.requires_grad(tensor),
        )
    return weights


def _is_library(layer: Any) -> bool:
    return bool(re.match(r"(torch|paddle)\.(compat\.)?nn\.", str(type(layer).forward.__module__)))


def settings_of(framework: Framework, layer: Any) -> Settings:
    """Gives a layer's settings, in a form that both frameworks share."""
    kind = type(layer).__name__
    family = re.sub(r"^simple|(?<=norm)\dd", "", kind.lower()) if _is_library(layer) else ""
    family = re.sub(r"(\dd)transpose", r"transpose\1", family)
    plain = {name: _plain(each) for name, each in framework.settings_of(layer, family).items()}
    values = {name: each for name, each in plain.items() if each is not None}
    if family == "embedding":
        values.setdefault("padding_idx", None)
    return Settings(kind, family, values)


def _plain(value: Any) -> Any:
    """Gives a number, a text or a tuple of integers, and None for what is no setting."""
    if isinstance(value, (tuple, list)) and all(type(each) is int for each in value):
        return value[0] if len(set(value)) == 1 else tuple(value)
    if callable(value) and hasattr(value, "__name__"):
        return value.__name__.strip("_") if value.__name__.isidentifier() else None
    if isinstance(value, str):
        return value.lower()
    return next((kind(value) for kind in (bool, int, float) if isinstance(value, kind)), None)
