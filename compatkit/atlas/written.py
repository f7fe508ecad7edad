"""The samples in the entries of `knowledge/`, for what torch's test databases leave out."""

from __future__ import annotations

import functools
import re
import zlib
from typing import Any

import numpy as np

from ..calls.operand import Operand
from ..knowledge.entries import entries
from .samples import Sample


def _values(given: Any, position: int) -> np.ndarray:
    """A shape such as "2x3" gets numbers of two decimals, which depend only on the arguments."""
    if not isinstance(given, str):
        return np.asarray(given)
    low, high, shape = -2 - position, 2 + position, tuple(map(int, given.split("x")))
    random = np.random.default_rng(zlib.crc32(repr((low, high, shape)).encode()))
    return np.asarray(random.uniform(low, high, shape).round(2))


def _operands(tensors: dict[str, Any]) -> dict[str, Operand]:
    """Floats are float32, and the first of those is tracked."""
    arrays = {name: _values(given, at) for at, (name, given) in enumerate(tensors.items())}
    dtypes = {name: each.dtype.name.replace("float64", "float32") for name, each in arrays.items()}
    tracked = next((name for name in dtypes if dtypes[name] == "float32"), None)
    return {name: Operand(dtypes[name], arrays[name], tracked=name == tracked) for name in arrays}


def _sample(op: str, at: int, given: str | dict[str, Any]) -> Sample:
    fields: dict[str, Any] = {"code": given} if isinstance(given, str) else dict(given)
    code = fields.pop("code")
    code = code if "\n" in code else code.replace("; ", "\n")
    tensors = fields.pop("tensors", {"x": "2x3"} if re.search(r"\bx\b", code) else {})
    apis = {"own": fields.pop("api")} if "api" in fields else {}
    if fields.get("distribution"):
        fields.setdefault("when", "in distribution")
    return Sample(op, f"own #{at}", "float32", _operands(tensors), {"own": code}, apis, **fields)


@functools.cache
def written() -> dict[str, list[Sample]]:
    """By op, each named by its place among the op's."""
    return {
        op: [_sample(op, at, given) for at, given in enumerate(entry.samples)]
        for op, entry in entries().items()
        if entry.samples
    }
