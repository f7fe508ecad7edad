"""Lays NumPy arrays over stored bytes. Workers use it too, so it runs on Python 3.9."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from .wire import Unchecked


def numpy_dtype(name: str) -> np.dtype:
    """NumPy's dtype of this name. Raises Unchecked if there is none."""
    if name not in np.sctypeDict:
        with contextlib.suppress(ImportError):
            __import__("ml_dtypes")  # registers bfloat16 and the 8-bit floats by name
    try:
        return np.dtype(name)
    except TypeError:
        raise Unchecked(f"numpy has no dtype {name}") from None


def storage_length(shape: Sequence[int], strides: Sequence[int], offset: int) -> int:
    """How many elements the memory under a tensor of this layout must have."""
    return offset + 1 + sum((length - 1) * stride for length, stride in zip(shape, strides))


def strided_view(
    base: np.ndarray, shape: Sequence[int], strides: Sequence[int], offset: int
) -> np.ndarray:
    """A view of the flat array `base`. The strides and the offset count elements."""
    steps = [stride * base.itemsize for stride in strides]
    return np.ndarray(shape, base.dtype, base.view(np.uint8), offset * base.itemsize, steps)
