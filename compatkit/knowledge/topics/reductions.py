"""Extremes, sums, moments and norms."""

import collections
import math

import numpy as np
import paddle
from paddle import Tensor

from . import DType, Function, Operand, Sizes, remedy
from .basics import (
    Ranked,
    as_float,
    checked_dim,
    filled,
    is_exact,
    promote,
    rows_of,
    sizes_in,
    sliced,
)


def filled_rows(input: Tensor, dim: Sizes | None, keepdim: bool) -> tuple[Tensor, list[int]]:
    """`rows_of`, for a reduction that has no result for nothing."""
    rows, shape = rows_of(input, dim, keepdim)
    if not rows.shape[1]:
        raise IndexError("cannot reduce over a dimension of size 0")
    return rows, shape


def extreme(find: Function, input: Tensor, dim: int | None, keepdim: bool) -> Ranked:
    """The element that `find` points at, or the first NaN, with its index."""
    rows, shape = filled_rows(input, dim, keepdim)
    nan = rows != rows
    indices = paddle.where(nan.any(1), nan.astype("int32").argmax(1), find(rows, 1))
    values = rows.take_along_axis(indices[:, None], 1)
    return Ranked(values.reshape(shape), indices.reshape(shape))


@remedy("argmax", kind="fault")
def torch_argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Paddle's argmax passes over NaN, which torch counts as the largest."""
    return extreme(paddle.argmax, input, dim, keepdim).indices


@remedy("argmin", kind="fault")
def torch_argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Paddle's argmin passes over NaN, which torch counts as the smallest."""
    return extreme(paddle.argmin, input, dim, keepdim).indices


@remedy("max", kind="intended", link="https://github.com/PaddlePaddle/Paddle/issues/38081")
def torch_max(
    input: Tensor,
    dim: Operand = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Tensor | Ranked:
    """Paddle's max returns no indices and takes no second tensor; `paddle.compat.max` passes over
    NaN."""
    if other is not None or paddle.is_tensor(dim):
        return paddle.maximum(*promote(input, dim if other is None else other))
    if dim is None and 0 in input.shape:
        raise RuntimeError("an empty tensor has no maximum")
    return paddle.amax(input) if dim is None else extreme(paddle.argmax, input, dim, keepdim)


@remedy("min", kind="intended", link="https://github.com/PaddlePaddle/Paddle/issues/38081")
def torch_min(
    input: Tensor,
    dim: Operand = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Tensor | Ranked:
    """Paddle's min returns no indices and takes no second tensor; `paddle.compat.min` passes over
    NaN."""
    if other is not None or paddle.is_tensor(dim):
        return paddle.minimum(*promote(input, dim if other is None else other))
    if dim is None and 0 in input.shape:
        raise RuntimeError("an empty tensor has no minimum")
    return paddle.amin(input) if dim is None else extreme(paddle.argmin, input, dim, keepdim)


@remedy("amax", kind="fault")
def torch_amax(input: Tensor, dim: Sizes | None = (), keepdim: bool = False) -> Tensor:
    """Paddle's amax of nothing is whatever was in memory, where torch's raises."""
    if not input.size and dim in (None, (), []):
        raise RuntimeError("an empty tensor has no maximum")
    rows, shape = filled_rows(input, dim, keepdim)
    return rows.amax(1).reshape(shape)


@remedy("amin", kind="fault")
def torch_amin(input: Tensor, dim: Sizes | None = (), keepdim: bool = False) -> Tensor:
    """Paddle's amin of nothing is whatever was in memory, where torch's raises."""
    if not input.size and dim in (None, (), []):
        raise RuntimeError("an empty tensor has no minimum")
    rows, shape = filled_rows(input, dim, keepdim)
    return rows.amin(1).reshape(shape)


@remedy("cummax", kind="intended")
def torch_cummax(input: Tensor, dim: int) -> Ranked:
    """Paddle's cummax names its argument `axis`, and its results have no names."""
    return Ranked(*paddle.cummax(input, checked_dim(dim, input.ndim)))


@remedy("cummin", kind="intended")
def torch_cummin(input: Tensor, dim: int) -> Ranked:
    """Paddle's cummin names its argument `axis`, and its results have no names."""
    return Ranked(*paddle.cummin(input, checked_dim(dim, input.ndim)))


@remedy("cumsum", kind="intended", when="integer")
def torch_cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """torch accumulates integers and bools in int64."""
    values = input.astype(dtype or ("int64" if is_exact(input) else input.dtype))
    return values.cumsum(checked_dim(dim, input.ndim)).astype(values.dtype).reshape(input.shape)


@remedy("cumprod", kind="intended", when="integer")
def torch_cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """torch accumulates integers and bools in int64."""
    values = input.astype(dtype or ("int64" if is_exact(input) else input.dtype))
    return values.cumprod(checked_dim(dim, input.ndim))


@remedy("prod", kind="intended")
def torch_prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """torch accumulates integers and bools in int64, and Paddle's gradient is NaN at a zero."""
    values = input.astype(dtype or ("int64" if is_exact(input) else input.dtype))
    rows, shape = rows_of(values, dim, keepdim)
    if not rows.shape[1]:
        return paddle.ones(shape, rows.dtype)
    if rows.dtype == paddle.bool:
        return rows.all(1).reshape(shape)
    return (rows.prod(1) if rows.stop_gradient else rows.cumprod(1)[:, -1]).reshape(shape)


@remedy("mean", kind="intended")
def torch_mean(
    input: Tensor, dim: Sizes | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Paddle's mean accepts integers, which torch refuses."""
    rows, shape = rows_of(input.astype(dtype or input.dtype), dim, keepdim)
    if is_exact(rows):
        raise RuntimeError("mean needs floats or complex numbers")
    return rows.mean(1).reshape(shape)


@remedy("var", kind="intended")
def torch_var(
    input: Tensor,
    dim: Sizes | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Paddle reads `var(x, False)` as an axis, and does not give NaN for too few elements."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if is_exact(input):
        raise RuntimeError("a variance needs floats or complex numbers")
    rows, shape = rows_of(input, dim, keepdim)
    count = rows.shape[1] - ((unbiased is not False) if correction is None else correction)
    gaps = rows - rows.mean(1, keepdim=True)
    squares = (gaps.abs() if gaps.is_complex() else gaps).square().sum(1)
    return (squares / paddle.full([], max(count, 0), squares.dtype)).reshape(shape)


@remedy("std", kind="intended")
def torch_std(
    input: Tensor,
    dim: Sizes | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Paddle reads `std(x, False)` as an axis, does not give NaN for too few elements, and has a
    NaN gradient where all are equal."""
    return root(torch_var(input, dim, unbiased, keepdim, correction=correction), 2)


@remedy("var_mean", kind="missing")
def torch_var_mean(
    input: Tensor,
    dim: Sizes | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, ...]:
    """Paddle has no var_mean."""
    mean = torch_mean(input, None if isinstance(dim, bool) else dim, keepdim)
    return torch_var(input, dim, unbiased, keepdim, correction=correction), mean


@remedy("std_mean", kind="missing")
def torch_std_mean(
    input: Tensor,
    dim: Sizes | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, ...]:
    """Paddle has no std_mean."""
    variance, mean = torch_var_mean(input, dim, unbiased, keepdim, correction=correction)
    return root(variance, 2), mean


@remedy("logsumexp special.logsumexp", kind="fault")
def torch_logsumexp(input: Tensor, dim: Sizes, keepdim: bool = False) -> Tensor:
    """Paddle's logsumexp is NaN where the largest element is infinite."""
    rows, shape = rows_of(input, dim, keepdim)
    if 0 in rows.shape:
        return paddle.full(shape, -math.inf, input.dtype)
    top = rows.detach().amax(1, keepdim=True)
    top = filled(top, top.isinf(), 0)
    return ((rows - top).exp().sum(1, keepdim=True).log() + top).reshape(shape)


@remedy("logcumsumexp", kind="fault")
def torch_logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """Paddle's logcumsumexp does not carry NaN and infinities forward."""
    result = paddle.logcumsumexp(input, checked_dim(dim, input.ndim))
    result = filled(result, (input != -math.inf).astype("int64").cumsum(dim) == 0, -math.inf)
    for found, value in ((input == math.inf, math.inf), (input != input, math.nan)):
        result = filled(result, found.astype("int64").cumsum(dim) > 0, value)
    return result


def root(values: Tensor, order: float) -> Tensor:
    """The root of values that are 0 or more, with torch's gradient of 0 at 0."""
    power = paddle.full([], 1 / order, values.dtype)  # a number would be rounded to float32
    if order < 0:
        return values**power
    return filled(filled(values, values == 0, 1) ** power, values == 0, 0)


@remedy("linalg.vector_norm", kind="fault")
def torch_vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Sizes | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """Paddle's vector norms are wrong on a 0-d tensor, and the infinite ones pass over NaN."""
    if is_exact(x):
        raise RuntimeError("a norm needs floats or complex numbers")
    rows, shape = rows_of(x.astype(dtype or x.dtype).abs(), dim, keepdim)
    if not rows.shape[1] and (ord < 0 or ord == math.inf):
        raise RuntimeError(f"nothing has no norm of order {ord}")
    if abs(ord) == math.inf:
        return (rows.amax(1) if ord > 0 else rows.amin(1)).reshape(shape)
    if ord == 0:
        return (rows != 0).astype(rows.dtype).sum(1).reshape(shape)
    wide = rows.astype("float64")
    return root((wide**ord).sum(1), ord).astype(rows.dtype).reshape(shape)


@remedy("histogram", kind="intended")
def torch_histogram(
    input: Tensor,
    bins: Operand = 100,
    *,
    range: tuple[float, float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> tuple[Tensor, ...]:
    """Paddle's histogram is torch's histc: it returns no edges, and takes none."""
    values = input.numpy()
    if not paddle.is_tensor(bins) and not np.isfinite(values if range is None else range).all():
        raise RuntimeError("the range of a histogram must be finite")
    edges = bins.numpy() if paddle.is_tensor(bins) else bins
    found = np.histogram(values, edges, range, density, None if weight is None else weight.numpy())
    parts = (paddle.to_tensor(each).astype(input.dtype) for each in found)
    return collections.namedtuple("Histogram", "hist bin_edges")(*parts)


@remedy("sum", kind="intended", when="narrow")
def torch_sum(
    input: Tensor, dim: Sizes | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Paddle adds small integers up in their own dtype, where torch uses int64."""
    values = input.astype(dtype or ("int64" if is_exact(input) else input.dtype))
    rows, shape = rows_of(values, dim, keepdim)
    return rows.sum(1).astype(values.dtype).reshape(shape)


def trapezia(y: Tensor, x: Tensor | None, dx: float, dim: int) -> Tensor:
    dim = checked_dim(dim, y.ndim)
    if x is not None:
        y, x = promote(y, x.reshape([-1] + [1] * (y.ndim - 1 - dim)) if x.ndim == 1 else x)
        x = x[(None,) * (y.ndim - x.ndim)] if x.ndim < y.ndim else x
    widths = dx if x is None else sliced(x, dim, 1, None) - sliced(x, dim, 0, -1)
    return as_float(sliced(y, dim, 1, None) + sliced(y, dim, 0, -1)) * widths / 2


@remedy("trapezoid trapz", kind="missing")
def torch_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: int = -1) -> Tensor:
    """Paddle's trapezoid takes only floats of one dtype."""
    return trapezia(y, x, dx, dim).sum(dim)


@remedy("cumulative_trapezoid", kind="missing")
def torch_cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: int = -1
) -> Tensor:
    """Paddle's cumulative_trapezoid takes only floats of one dtype."""
    return trapezia(y, x, dx, dim).cumsum(dim)


@remedy("Tensor.sum_to_size", kind="missing")
def torch_sum_to_size(input: Tensor, *size: Sizes) -> Tensor:
    """Paddle has no sum_to_size."""
    shape = [1] * (input.ndim - len(sizes_in(size))) + sizes_in(size)
    dims = [d for d, n in enumerate(shape) if n == 1]
    return (input.sum(dims) if dims else input).reshape(sizes_in(size))
