"""Writes the live arguments of a call as source, with a name for each tensor."""

from __future__ import annotations

import cmath
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch

from ...core.literals import dict_source, list_source, literal, tuple_source
from .messages import PlainTensor

_LETTERS = "xyzuvwabcdefghijklmnopqrst"
_PLAIN = (bool, int, float, complex, str, bytes, range, type(None))


class Unwritable(Exception):
    """A call cannot be written down; the text says why."""


def dtype_name(dtype: Any) -> str:
    """Such as "float32"."""
    return str(dtype).removeprefix("torch.")


def values_of(tensor: Any) -> np.ndarray:
    """A copy of a tensor's elements. Floats are widened, as NumPy lacks some of torch's dtypes."""
    if tensor.is_complex():
        tensor = tensor.detach().to(torch.complex128)
    elif tensor.is_floating_point():
        tensor = tensor.detach().to(torch.float64)
    return np.array(tensor.numpy(force=True), order="C")


def plain_tensor(dtype: str, values: np.ndarray, tracked: bool = False) -> PlainTensor:
    """A tensor in built-in types, as it leaves a worker."""
    return PlainTensor(
        dtype=dtype, carrier=values.dtype.str, shape=values.shape, data=values.tobytes(),
        tracked=tracked,
    )  # fmt: skip


def _plain_source(value: Any) -> str:
    """A number, a string or the like, as people write it."""
    kind: Any = next(each for each in _PLAIN if isinstance(value, each))
    if type(value) is not kind:  # such as an IntEnum
        value = kind(value)
    if kind is str and value.isprintable() and not {'"', "\\"} & set(value):
        return f'"{value}"'
    if kind is complex and cmath.isfinite(value):
        return repr(value)
    return literal(value)


class Writer:
    """Writes the arguments of one call. A subclass may override `keep`, and add to `text`."""

    longest = 1000
    """A list of more numbers than this is not spelt out, but goes to `keep`."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        """By name, what `keep` made of each value that has no literal."""
        self._named: dict[int, tuple[str, Any]] = {}
        """By id. Each value is held, so that its id cannot pass to another."""

    def keep(self, value: Any) -> Any:
        """What to store of a value that has no literal. Raises Unwritable to refuse it."""
        if not isinstance(value, torch.Tensor):
            raise Unwritable(f"an argument is a {type(value).__name__}, which has no literal")
        return plain_tensor(dtype_name(value.dtype), values_of(value), value.requires_grad)

    def plain_tensors(self) -> dict[str, PlainTensor]:
        """The tensors that have been named, as they leave a worker."""
        return dict(self.values)

    def name(self, value: Any, name: str = "") -> str:
        """The variable for a value. A new value gets `name`, or else the next free letter."""
        if id(value) not in self._named:
            kept = self.keep(value)
            numbered = (f"x{n}" for n in itertools.count(len(_LETTERS)))
            free = (each for each in itertools.chain(_LETTERS, numbered) if each not in self.values)
            name = name or next(free)
            self._named[id(value)], self.values[name] = (name, value), kept
        return self._named[id(value)][0]

    def text(self, value: Any) -> str:
        """Source for one argument."""
        if isinstance(value, np.generic):
            return f"np.{value.dtype.name}({literal(value.item())})"
        if isinstance(value, _PLAIN):
            return _plain_source(value)
        if value is ...:
            return "..."
        if isinstance(value, (torch.dtype, torch.layout, torch.memory_format, torch.Size)):
            return repr(value)
        if isinstance(value, torch.device):
            return f'torch.device("{value}")'
        if isinstance(value, slice):
            return f"slice({self.arguments((value.start, value.stop, value.step), {})})"
        if type(value) is dict:
            return dict_source((self.text(key), self.text(item)) for key, item in value.items())
        if isinstance(value, (list, tuple)) and self._is_spelt_out(value):
            enclose = list_source if isinstance(value, list) else tuple_source
            return enclose(map(self.text, value))
        return self.name(value)

    def _is_spelt_out(self, items: Any) -> bool:
        return len(items) <= self.longest or isinstance(items[0], torch.Tensor)

    def keywords(self, kwargs: Mapping[str, Any]) -> list[str]:
        """Source for each keyword with its argument."""
        return [f"{keyword}={self.text(value)}" for keyword, value in kwargs.items()]

    def arguments(self, args: Iterable[Any], kwargs: Mapping[str, Any]) -> str:
        """What stands between a call's parentheses."""
        return ", ".join([*map(self.text, args), *self.keywords(kwargs)])

    def index(self, index: Any) -> str:
        """What stands between the brackets of `x[...]`."""
        if type(index) is tuple and index:
            return tuple_source(map(self._one_index, index))[1:-1]
        return self._one_index(index)

    def _one_index(self, index: Any) -> str:
        if not isinstance(index, slice):
            return self.text(index)
        parts = (index.start, index.stop, index.step)
        return ":".join("" if part is None else self.text(part) for part in parts).removesuffix(":")
