"""Reads value trees and their tensors, and decides which elements agree."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import numpy_dtype, storage_length, strided_view
from .messages import Node
from .wire import ITEMSIZE, is_inexact

NUMBERS = ("bool", "int", "float", "complex")


class Tolerance(NamedTuple):
    """Two numbers agree if they are at most `atol + rtol * abs(reference)` apart."""

    rtol: float = 0.0
    atol: float = 0.0


TOLERANCES = {
    "float16": Tolerance(1e-3, 1e-5),
    "bfloat16": Tolerance(1.6e-2, 1e-5),
    "float32": Tolerance(1.3e-6, 1e-5),
    "float64": Tolerance(1e-7, 1e-7),
    "complex32": Tolerance(1e-3, 1e-5),
    "complex64": Tolerance(1.3e-6, 1e-5),
    "complex128": Tolerance(1e-7, 1e-7),
}
"""PyTorch's defaults. Every other dtype compares exactly."""

_CHUNK = 1 << 15
"""How many elements are compared at a time, which bounds the memory."""
_SAMPLE = 2**18
"""About how many elements `sampled` keeps."""


def to_array(node: Node) -> np.ndarray:
    """A tensor or number node's exact values (read-only). complex32 widens to complex64."""
    if node["kind"] != "tensor":
        return np.asarray(node["value"])
    if node["dtype"] == "complex32":
        flat = np.frombuffer(node["data"], np.float16).astype(np.float32).view(np.complex64)
    else:
        flat = np.frombuffer(node["data"], numpy_dtype(node["dtype"]))
    return flat.reshape([max(length, 0) for length in node["shape"]])  # Paddle can give -1


def to_python(node: Node) -> Any:
    """A result tree as arrays, numbers and containers. Arrays have the strides they had."""
    kind = node["kind"]
    if kind == "sequence":
        return (list if node["container"] == "list" else tuple)(map(to_python, node["items"]))
    if kind == "dict":
        return {key.strip("'"): to_python(item) for key, item in zip(node["keys"], node["items"])}
    if "data" not in node:
        return node.get("value")
    values, strides, offset = to_array(node), node.get("strides"), node.get("offset", 0)
    length = storage_length(values.shape, strides or (), offset)
    if not strides or not values.size or min(*strides, offset) < 0 or length > 2**26:
        return values.copy()
    laid_out = strided_view(np.zeros(length, values.dtype), values.shape, strides, offset)
    laid_out[...] = values
    return laid_out


def members(node: Node, path: str) -> dict[str, Node] | None:
    """A container's members by path, or None for a leaf."""
    if "items" not in node:
        return None
    keys = node.get("keys") or range(len(node["items"]))
    if node.get("attributes"):
        return {f"{path}.{key[1:-1]}": item for key, item in zip(node["keys"], node["items"])}
    return {f"{path}[{key}]": item for key, item in zip(keys, node["items"])}


def leaves(node: Node, path: str) -> Iterator[tuple[str, Node]]:
    """Each value in a tree that has no members, with its path, such as `result[0]['a']`."""
    inside = members(node, path)
    if not inside:
        yield path, node
    for key, member in (inside or {}).items():
        yield from leaves(member, key)


def holds_data(node: Node) -> bool:
    """Whether a value is more than functions, optimisers and the like."""
    if node.get("items"):
        return any(map(holds_data, node["items"]))
    return not node.get("inert")


def digest(data: bytes) -> int:
    """A checksum that stands for data that is too large to send."""
    return zlib.crc32(data) << 32 | zlib.adler32(data)


def _raw_items(node: Node) -> np.ndarray:
    return np.frombuffer(node["data"], f"V{ITEMSIZE[node['dtype']]}")


def sampled(node: Node, focus: Sequence[int]) -> Node:
    """A large tensor as a vector of evenly spaced elements and those at the positions `focus`."""
    count = math.prod(node.get("shape", ()))
    if "data" not in node or count <= 4 * _SAMPLE:
        return node
    positions = np.append(np.arange(0, count, count // _SAMPLE | 1), np.array(focus, int) % count)
    items = _raw_items(node)[positions]
    return {**node, "shape": [len(items)], "strides": [1], "offset": 0, "data": items.tobytes()}


def transposed(node: Node) -> Node:
    """A tensor with its axes reversed, and without a layout."""
    items = _raw_items(node).reshape(node["shape"])
    turned: Node = {**node, "data": items.T.tobytes(), "shape": node["shape"][::-1]}
    turned.pop("strides", None)
    turned.pop("offset", None)
    return turned


def comparable(a: Node, b: Node) -> bool:
    """Whether two tensors' elements pair up: equal shapes, but for axes of length 1."""
    left, right = ([n for n in node.get("shape", ()) if n != 1] for node in (a, b))
    return left == right


def marks(a: np.ndarray, b: np.ndarray, details: dict[str, Any]) -> np.ndarray:
    """Which of these elements count as different, by the rule that a Difference applied."""
    allowed = Tolerance(details["rtol"], details["atol"]) if "rtol" in details else None
    return np.asarray(excess(a, b, allowed) != 0)


def largest(values: np.ndarray) -> float:
    """The size of the largest finite element, found in bounded memory."""
    flat = values.reshape(-1)
    parts = (np.abs(widen(flat[at : at + _CHUNK]) + 0.0) for at in range(0, flat.size, _CHUNK))
    return max((float(part[np.isfinite(part)].max(initial=0)) for part in parts), default=0)


def dtype_for_tolerance(node: Node) -> str:
    """The dtype whose default tolerance suits a tensor or a number."""
    if node["kind"] == "tensor":
        return str(node["dtype"])
    if node["kind"] not in ("float", "complex"):
        return "int64"
    if "step" in node:  # text does not tell its precision
        return "float32"
    # item() of a float32 tensor is a Python float with float32's rounding in it.
    with np.errstate(over="ignore"):
        return "float32" if complex(np.complex64(node["value"])) == node["value"] else "float64"


def tolerance(a: Node, b: Node, rtol: float | None, atol: float | None) -> Tolerance | None:
    """The looser of the two sides' tolerances; None where both are integers or bools."""
    dtypes = [d for d in map(dtype_for_tolerance, (a, b)) if is_inexact(d)]
    if not dtypes:
        return None
    defaults = [TOLERANCES.get(dtype, Tolerance()) for dtype in dtypes]
    numbers = a["kind"] != "tensor" and b["kind"] != "tensor"
    default = min(defaults) if numbers else max(defaults)
    return Tolerance(default.rtol if rtol is None else rtol, default.atol if atol is None else atol)


def widen(array: np.ndarray) -> np.ndarray:
    """Floats as float64, complex numbers as complex128; integers and bools as they are."""
    if array.dtype.kind in "biuO" and array.dtype.name in (*ITEMSIZE, "object"):
        return array
    with np.errstate(invalid="ignore"):
        return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def excess(a: np.ndarray, b: np.ndarray, allowed: Tolerance | None) -> np.ndarray:
    """How far apart each pair is: 0 where they agree, inf where one alone is NaN or infinite."""
    a, b = widen(a), widen(b)
    with np.errstate(all="ignore"):
        if allowed is None:
            gap = np.abs(a.astype(np.float64) - b.astype(np.float64))
            return np.where(a != b, np.maximum(gap, 1), 0)
        gap = np.abs(a - b).astype(np.float64, copy=False)
        if np.isfinite(gap).all():
            return np.asarray(gap * (gap > allowed.atol + allowed.rtol * np.abs(a)))
        equal = _equal(a.real, b.real)
        if "c" in (a.dtype.kind, b.dtype.kind):
            equal = equal & _equal(a.imag, b.imag)
        close = np.isfinite(gap) & (gap <= allowed.atol + allowed.rtol * np.abs(a))
        return np.where(equal | close, 0, np.where(np.isnan(gap), np.inf, gap))


def _equal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray((a == b) | ((a != a) & (b != b)))


def is_well_within(a: np.ndarray, b: np.ndarray, allowed: Tolerance) -> bool:
    """A quick yes for the usual case: a few floats that agree by `rtol` alone."""
    if a.size > _CHUNK or a.shape != b.shape or {a.dtype.char, b.dtype.char} - {"f", "d"}:
        return False
    with np.errstate(all="ignore"):
        return bool((np.abs(a - b) < np.abs(a) * (allowed.rtol / 2) + (a == b)).all())


class Mismatch(NamedTuple):
    """How two tensors' elements disagree. Positions are row-major."""

    total: int
    """How many disagree."""
    first: int
    """The position of the first."""
    worst: int
    """The position of the pair that is furthest apart."""
    gap: float
    """How far apart that pair is."""


def mismatch(a: np.ndarray, b: np.ndarray, allowed: Tolerance | None) -> Mismatch | None:
    """Counts the disagreeing elements, in bounded memory. None if there are none."""
    a, b = a.reshape(-1), b.reshape(-1)
    count, first, worst, largest = 0, -1, -1, 0.0
    for start in range(0, a.size, _CHUNK):
        gaps = excess(a[start : start + _CHUNK], b[start : start + _CHUNK], allowed)
        if found := int(np.count_nonzero(gaps)):
            first = start + int((gaps != 0).argmax()) if not count else first
            count += found
            if gaps.max() > largest:
                worst, largest = start + int(gaps.argmax()), float(gaps.max())
    return Mismatch(count, first, worst, largest) if count else None
