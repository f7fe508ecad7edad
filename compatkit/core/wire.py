"""What crosses between the library and a worker: framed messages of built-in types only.

Arrays travel as dtype, shape and bytes, so the two ends need not share a NumPy version.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import IO, Any

MAX_BYTES = 256 * 2**20
"""The most tensor data that one side returns, or that `inputs=` carries."""

MAX_NODES = 200_000
"""The most separate values (numbers, tensors, containers) in one result."""

SCRATCH_PREFIX = "ck-private-"
"""How the name begins of the folder in which a worker keeps the files that it writes."""

ITEMSIZE = {
    "bool": 1, "int8": 1, "int16": 2, "int32": 4, "int64": 8,
    "uint8": 1, "uint16": 2, "uint32": 4, "uint64": 8,
    "float16": 2, "bfloat16": 2, "float32": 4, "float64": 8,
    "complex32": 4, "complex64": 8, "complex128": 16,
    "float8_e4m3fn": 1, "float8_e4m3fnuz": 1, "float8_e5m2": 1, "float8_e5m2fnuz": 1,
    "float8_e8m0fnu": 1,
}  # fmt: skip


class Unchecked(Exception):
    """The worker could not observe something; the text says why. Never the snippet's fault."""


def is_inexact(dtype: str) -> bool:
    """Whether the named dtype is a floating-point or complex one."""
    return "float" in dtype or "complex" in dtype


def send(stream: IO[bytes], message: Any, public: Callable[[Any], Any] | None = None) -> None:
    """`public` rewrites a message that mentions a private folder."""
    data = pickle.dumps(message, protocol=4)
    if public and SCRATCH_PREFIX.encode() in data:
        data = pickle.dumps(public(message), protocol=4)
    stream.write(len(data).to_bytes(8, "little"))
    stream.write(data)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """The next message, or None once the other end has gone."""
    size = int.from_bytes(stream.read(8), "little")
    data = stream.read(size)
    return pickle.loads(data) if size and len(data) == size else None
