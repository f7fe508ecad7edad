"""A tensor that a call is given, written as a literal."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.literals import literal
from .probes.messages import PlainTensor

LAYOUTS = ("contiguous", "transposed", "offset", "stepped")
"""How an operand may lie in memory. Each is a slice or a permutation, which all spell alike."""

_NOT_FINITE = re.compile("nan|-?inf")


def memory_shape(shape: Sequence[int], layout: str) -> list[int]:
    """The shape of the contiguous tensor of which a view in this layout has `shape`."""
    if layout == "transposed":
        return list(reversed(shape))
    if layout == "offset":
        return [shape[0] + 1, *shape[1:]] if shape else [2]
    if layout == "stepped":
        return [*shape[:-1], 2 * shape[-1]]
    return list(shape)


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor's dtype, values and layout."""

    dtype: str
    values: np.ndarray
    """They may be wider than `dtype`, so that 0.1 is written as such."""
    layout: str = "contiguous"
    tracked: bool = False
    """Whether the call has a gradient for it."""
    around: np.ndarray | None = None
    """In the shape of its memory, the elements that the view leaves out. Zeros by default."""

    @classmethod
    def of(cls, plain: PlainTensor) -> Operand:
        """From what a worker has sent."""
        values = np.frombuffer(plain["data"], plain["carrier"]).reshape(plain["shape"])
        return cls(plain["dtype"], values, tracked=plain["tracked"])

    def replace(self, **changes: Any) -> Operand:
        return dataclasses.replace(self, **changes)

    @functools.cached_property
    def memory(self) -> np.ndarray:
        """The contiguous tensor that it is a view of."""
        if self.layout == "contiguous":
            return self.values
        if self.around is None:
            memory = np.zeros(memory_shape(self.values.shape, self.layout), self.values.dtype)
        else:
            memory = self.around.copy()
        view_of(memory, self.layout, self.values.ndim)[...] = self.values
        return memory

    def _view_source(self, library: str) -> str:
        rank, is_numpy = self.values.ndim, library == "np"
        if self.layout == "transposed":
            return ".T" if is_numpy else f".permute{tuple(reversed(range(rank)))}"
        if self.layout == "offset" and rank == 0:
            return "[1, ...]" if is_numpy else "[1]"  # NumPy's `[1]` is no array
        if self.layout == "offset":
            return "[1:]"
        if self.layout == "stepped":
            return "[::2]" if rank == 1 else "[..., ::2]"
        return ""

    @functools.cached_property
    def _numbers(self) -> str:
        """Its memory as nested lists. `repr` is many times quicker than `literal`."""
        numbers = self.memory.tolist()
        if self.memory.dtype == object:
            return literal(numbers)
        text = repr(numbers)
        if "n" not in text:  # neither nan nor inf
            return text
        if self.memory.dtype.kind == "c":
            return literal(numbers)
        return _NOT_FINITE.sub(r'float("\g<0>")', text)

    @functools.cached_property
    def is_written_exactly(self) -> bool:
        """A literal loses the sign of a NaN, and of a zero within a complex number."""
        values = self.values
        if values.dtype.kind == "c":
            return bool(((abs(values.real) > 0) & (abs(values.imag) > 0)).all())
        return values.dtype.kind != "f" or not np.signbit(values[np.isnan(values)]).any()

    def source(self, library: str = "torch", grad: bool = False, numbers: str = "") -> str:
        """An expression that builds it, with `torch` or with `np`.

        With `grad`, a tracked operand requires a gradient. `numbers` stands in for the literal.
        """
        options = f"dtype={library}.{self.dtype}"
        if grad and self.tracked:
            options += ", requires_grad=True"
        if not self.values.size:
            return f"{library}.zeros({list(self.values.shape)}, {options})"
        maker = "np.array" if library == "np" else f"{library}.tensor"
        return f"{maker}({numbers or self._numbers}, {options}){self._view_source(library)}"


def view_of(memory: np.ndarray, layout: str, rank: int) -> np.ndarray:
    """The part of `memory` that an operand of this layout and rank shows."""
    if layout == "transposed":
        return memory.T
    if layout == "offset":
        return memory[1:] if rank else memory[1, ...]
    if layout == "stepped":
        return memory[..., ::2]
    return memory
