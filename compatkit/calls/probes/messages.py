"""What a worker sends of a call. This is apart from `writing`, so that it needs no torch."""

from __future__ import annotations

from typing import TypedDict


class PlainTensor(TypedDict):
    """The fields from which `Operand.of` makes an operand."""

    dtype: str
    carrier: str
    """The NumPy dtype of `data`, which may be wider than the tensor's."""
    shape: tuple[int, ...]
    data: bytes
    tracked: bool
    """Whether it requires a gradient."""
