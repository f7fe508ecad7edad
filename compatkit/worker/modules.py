"""Starts every side's `nn.Module`s from the same weights, and reads them back in torch's layout.

A layer is known by its family and its place in the order of construction: the second Linear
built is "linear 2" on every side. Its random initial weights are overwritten from a stream of
that name. Constant initial weights (the norm layers') are left as the framework made them.
"""

from __future__ import annotations

import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .adapters.base import Adapter
from .randomness import Randomness
from .values import find
from .wire import ITEMSIZE


class Weight(NamedTuple):
    key: str
    label: str
    tensor: Any
    transposed: bool
    drawn: bool


def _is_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("torch", "paddle")


def _family(module: Any) -> str:
    name = next(kind for kind in type(module).__mro__ if _is_library(kind)).__name__.lower()
    name = re.sub(r"\dd|nondynamicallyquantizable", "", name)
    return "rnn" if name == "simplernn" else name


def _descendants(kind: Any) -> Iterator[type]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


class Modules:
    def __init__(self, adapter: Adapter, randomness: Randomness) -> None:
        self.adapter, self.randomness = adapter, randomness
        self._building = False
        randomness.is_transposed = self._is_transposed
        self.begin()

    def _is_transposed(self, value: Any) -> bool:
        """True for a transposed weight itself, and for its `.data`."""
        is_tensor = isinstance(value, self.adapter.tensor_types)
        return is_tensor and any(
            self.adapter.shares(value, weight)
            and (value.shape, value.strides) == (weight.shape, weight.strides)
            for weight in self._transposed
        )

    def install(self) -> None:
        """Wrap the constructors of the framework's layers, for the life of this process."""
        for base in self.adapter.module_types:
            for kind in set(_descendants(base)):
                if "nn" in kind.__module__.split(".") and "__init__" in vars(kind):
                    kind.__init__ = self._sharing(kind.__init__)  # type: ignore[misc]

    def begin(self) -> None:
        self._built: list[tuple[Any, str, str, bool]] = []  # layer, name, key, drawn
        self._known: dict[int, Any] = {}
        self._transposed: list[Any] = []
        self._families: Counter[str] = Counter()

    def _sharing(self, real: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(real)
        def construct(module: Any, *args: Any, **kwargs: Any) -> None:
            if self._building:
                return real(module, *args, **kwargs)
            self.randomness.unshared()
            self._building = True
            try:
                real(module, *args, **kwargs)
            finally:
                self._building = False
            drew = self.adapter.drew()
            self.randomness.forget()
            for _, layer in self.adapter.submodules(module):
                self._adopt(layer, drew)

        return construct

    def _adopt(self, layer: Any, drew: bool) -> None:
        family = _family(layer)
        if family in ("module", "layer", "parameterlist", "parameterdict"):
            return  # the user made these weights, with the shared factories or without
        for name, tensor, transposed in self.adapter.own_weights(layer):
            if id(tensor) in self._known:
                continue
            self._known[id(tensor)] = tensor
            self._transposed += [tensor] * transposed
            self._families[f"{family}.{name}"] += 1
            key = f"{family} {self._families[f'{family}.{name}']}.{name}"
            drawn = drew and "norm" not in family and family != "prelu"
            self._built.append((layer, name, key, drawn))
            if drawn:
                self._overwrite(tensor, family, name, transposed)

    def _overwrite(self, tensor: Any, family: str, name: str, transposed: bool) -> None:
        shape = list(tensor.shape)[:: -1 if transposed else 1]
        rng = self.randomness.stream(f"{family}.{name}")
        try:
            if family.startswith("embedding"):
                size = ITEMSIZE[self.adapter.dtype_name(tensor.dtype)]
                bits = np.frombuffer(self.adapter.read(tensor), f"u{size}").reshape(shape)
                used = bits.any(1, keepdims=True)  # the padding row stays zero
                values = np.where(used, rng.standard_normal(shape), 0)
            else:
                bound = max(math.prod(shape[1:] or shape), 1) ** -0.5
                values = rng.uniform(-bound, bound, shape)
            self.adapter.fill(tensor, values.T if transposed else values)
        except Exception:  # our failure must never pass for the snippet's
            self.randomness.give_up()

    def weights(self, variables: dict[str, Any]) -> list[Weight]:
        """The present parameters and buffers of the layers built, and of modules in `variables`."""
        adapter = self.adapter
        paths: dict[int, tuple[str, Any]] = {}
        for name, value in variables.items():
            if isinstance(value, adapter.tensor_types):
                continue
            for root, module in find(adapter.module_types, value, name):
                for path, layer in adapter.submodules(module):
                    paths.setdefault(id(layer), (f"{root}.{path}".rstrip("."), layer))
        found: dict[tuple[int, str], Weight] = {}
        for layer, name, key, drawn in self._built:
            label = f"{paths[id(layer)][0]}.{name}" if id(layer) in paths else key
            for own, tensor, transposed in adapter.own_weights(layer):
                if own == name:
                    found[id(layer), name] = Weight(key, label, tensor, transposed, drawn)
        listed = {id(weight.tensor) for weight in found.values()}
        for path, layer in paths.values():
            for name, tensor, transposed in adapter.own_weights(layer):
                if id(tensor) not in listed:
                    label = f"{path}.{name}"
                    found[id(layer), name] = Weight(label, label, tensor, transposed, False)
        return list(found.values())
