"""Makes a sample of a few lines of code."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from ...calls.operand import Operand
from ..samples import Sample

MANY = 40_000
"""The size of a sample of a distribution."""


def between(low: float, high: float, *shape: int) -> np.ndarray:
    """Numbers of two decimals, which depend only on the arguments."""
    random = np.random.default_rng(zlib.crc32(repr((low, high, shape)).encode()))
    return np.asarray(random.uniform(low, high, shape).round(2))


def sample(op: str, code: str, when: str = "", varied: bool = False, **tensors: Any) -> Sample:
    """A sample of `code`. Each tensor is given by its values or, as a tuple, by its shape.

    `when` is what a finding says of the circumstance. `varied` adds views, NaN and gradients.
    """
    arrays = {
        name: between(-2 - at, 2 + at, *given) if isinstance(given, tuple) else np.asarray(given)
        for at, (name, given) in enumerate(tensors.items())
    }
    dtypes = {name: each.dtype.name.replace("float64", "float32") for name, each in arrays.items()}
    tracked = next((name for name in dtypes if dtypes[name] == "float32"), None)
    operands = {
        name: Operand(dtypes[name], arrays[name], tracked=name == tracked) for name in arrays
    }
    return Sample(op, "", "float32", operands, {"own": code}, varied=varied, when=when)


def drawn(op: str, code: str, when: str = "in distribution") -> Sample:
    """A sample whose result is compared as a distribution."""
    apis = {"own": f"Tensor.{op}_"} if f").{op}_(" in code else {}
    return Sample(op, "", "float32", {}, {"own": code}, apis, distribution=True, when=when)
