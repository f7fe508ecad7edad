"""Sorting, order statistics, unique elements and searching."""

import math
from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor

from . import Operand, remedy
from .basics import Ranked, as_array, checked_dim, filled, picked, promote, rows_of
from .elementwise import torch_lerp
from .reductions import filled_rows


@remedy("sort", kind="intended")
def torch_sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Ranked:
    """Paddle's sort returns only the values. torch's adds their indices, and on the CPU keeps
    equal elements in order."""
    dim = checked_dim(dim, input.ndim)
    if not input.ndim or 0 in input.shape:
        return Ranked(input.clone(), paddle.zeros(input.shape, "int64"))
    return Ranked(*paddle.compat.sort(input, dim, descending, stable=True))


@remedy("topk", kind="intended")
def torch_topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Ranked:
    """Paddle's topk rejects k=0, and some dtypes."""
    dim = checked_dim(dim, input.ndim)
    if not 0 <= k <= input.shape[dim]:
        raise RuntimeError(f"k must be from 0 to {input.shape[dim]}, not {k}")
    return Ranked(*(picked(each, dim, np.arange(k)) for each in torch_sort(input, dim, largest)))


def nth(rows: Tensor, places: Tensor, shape: Sequence[int]) -> Ranked:
    """Each row's element that comes at its `places` in sorted order, with its index."""
    ranked = torch_sort(rows)
    return Ranked(*(each.take_along_axis(places[:, None], 1).reshape(shape) for each in ranked))


@remedy("median", kind="intended")
def torch_median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | Ranked:
    """Paddle's median averages the two middle elements, as floats. torch's takes the lower, with
    its index."""
    if dim is None and 0 in input.shape:
        return paddle.full([], math.nan).astype(input.dtype)
    rows, shape = filled_rows(input, dim, keepdim)
    size, numbers = rows.shape[1], (rows == rows).sum(1)
    found = nth(rows, filled(numbers, numbers == size, (size - 1) // 2), shape)  # or the first NaN
    return found.values if dim is None else found


@remedy("nanmedian", kind="intended")
def torch_nanmedian(
    input: Tensor, dim: int | None = None, keepdim: bool = False
) -> Tensor | Ranked:
    """Paddle's nanmedian averages the two middle elements. torch's takes the lower, with its
    index."""
    if dim is None and 0 in input.shape:
        return paddle.full([], math.nan).astype(input.dtype)
    rows, shape = filled_rows(input, dim, keepdim)
    found = nth(rows, ((rows == rows).sum(1) - 1).clip(0) // 2, shape)
    return found.values if dim is None else found


def quantiles(
    input: Tensor,
    q: Operand,
    dim: int | None,
    keepdim: bool,
    interpolation: str,
    skip_nan: bool,
) -> Tensor:
    q = q if paddle.is_tensor(q) else paddle.full([], q, input.dtype)
    rounding = {"lower": paddle.floor, "higher": paddle.ceil, "nearest": paddle.round}
    if input.dtype not in (paddle.float32, paddle.float64) or 0 in input.shape:
        raise RuntimeError("a quantile needs some float32 or float64 elements")
    if q.ndim > 1 or q.dtype != input.dtype or not bool(((q >= 0) & (q <= 1)).all()):
        raise RuntimeError("q must be a number or a vector like the input, from 0 to 1")
    if interpolation not in ("linear", "midpoint", *rounding):
        raise RuntimeError(f"unknown interpolation {interpolation!r}")
    rows, shape = rows_of(input, dim, keepdim)
    ordered, last = torch_sort(rows).values, rows.shape[1] - 1
    top = ((rows == rows).sum(1, keepdim=True) - 1).clip(0).astype(q.dtype)
    rank = top * q.reshape([1, -1])
    if not skip_nan:
        rank = filled(rank, (rows != rows).any(1, keepdim=True), last)
    rank = rounding.get(interpolation, paddle.clone)(rank)
    low, high = (ordered.take_along_axis(r.astype("int64"), 1) for r in (rank, rank.ceil()))
    if interpolation not in rounding:
        low = torch_lerp(low, high, 0.5 if interpolation == "midpoint" else rank - rank.floor())
    return low.T.reshape([*q.shape, *shape])


@remedy("quantile", kind="intended")
def torch_quantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """Paddle's quantile rejects a 0-d tensor, and interpolates otherwise next to an infinity."""
    return quantiles(input, q, dim, keepdim, interpolation, skip_nan=False)


@remedy("nanquantile", kind="intended")
def torch_nanquantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """Paddle's nanquantile takes `axis` for `dim`, rejects a 0-d tensor, and interpolates otherwise
    next to an infinity."""
    return quantiles(input, q, dim, keepdim, interpolation, skip_nan=True)


def distinct(
    input: Tensor, dim: int | None, return_inverse: bool, return_counts: bool, sort: bool
) -> Tensor | tuple[Tensor, ...]:
    """The first of each run of equal elements, or of equal slices along `dim`."""
    source = input.reshape([math.prod(input.shape)]) if dim is None else input
    axis = checked_dim(dim or 0, source.ndim)
    size = source.shape[axis]
    keys = as_array(source)
    keys = np.moveaxis(keys, axis, 0).reshape(size, keys.size // max(size, 1))
    if size and not keys.size:
        raise RuntimeError("cannot compare empty slices")
    order = np.lexsort(keys.T[::-1]) if sort and size else np.arange(size)
    fresh = np.r_[True, (keys[order][1:] != keys[order][:-1]).any(1)][:size]
    inverse = (fresh.cumsum() - 1)[order.argsort()]
    results = [picked(source, axis, order[fresh])]
    if return_inverse:
        results.append(paddle.to_tensor(inverse.reshape(input.shape if dim is None else size)))
    if return_counts:
        results.append(paddle.to_tensor(np.bincount(inverse)))
    return tuple(results) if len(results) > 1 else results[0]


@remedy("unique", kind="intended")
def torch_unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """Paddle's unique orders its arguments otherwise, and returns the inverse flat."""
    return distinct(input, dim, return_inverse, return_counts, sort=True)


@remedy("unique_consecutive", kind="intended")
def torch_unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Tensor | tuple[Tensor, ...]:
    """Paddle's unique_consecutive returns the inverse flat."""
    return distinct(input, dim, return_inverse, return_counts, sort=False)


@remedy("searchsorted", kind="fault")
def torch_searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Paddle's searchsorted takes no number to look for, and puts minus infinity last."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError("side must be 'left' or 'right', and agree with right=")
    keys, values = (as_array(each) for each in promote(sorted_sequence, input))
    if not keys.ndim or (keys.ndim > 1 and keys.shape[:-1] != values.shape[:-1]):
        raise RuntimeError("the sequence must be a vector, or match the input but for its last dim")
    keys = keys if sorter is None else np.take_along_axis(keys, sorter.numpy(), -1)
    places = np.zeros(values.shape, "int32" if out_int32 else "int64")
    for row in np.ndindex(keys.shape[:-1]):
        places[row] = keys[row].searchsorted(
            values[row], "right" if right or side == "right" else "left"
        )
    return paddle.to_tensor(places)


@remedy("bucketize", kind="fault")
def torch_bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Paddle's bucketize puts minus infinity in the last bucket."""
    if boundaries.ndim != 1:
        raise RuntimeError("the boundaries must be a vector")
    return torch_searchsorted(boundaries, input, out_int32=out_int32, right=right)
