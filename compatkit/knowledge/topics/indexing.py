"""Indexing, gathering and choosing."""

import math
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from . import Operand, remedy
from .basics import checked_dim, filled, numbered, picked, promote, write
from .reductions import torch_vector_norm


def index_parts(index: Any) -> tuple[Any, ...]:
    """An index as a tuple of ints, slices, None, `...` and NumPy arrays."""
    nested = isinstance(index, list) and any(not isinstance(each, int) for each in index)
    parts = []
    for part in index if isinstance(index, tuple) or nested else [index]:
        if isinstance(part, slice) and part.step is not None and part.step <= 0:
            raise ValueError("a step must be greater than zero")
        if part is not None and part is not ... and not isinstance(part, slice):
            part = np.asarray(part.numpy() if paddle.is_tensor(part) else part)
            if part.dtype.kind not in "biu" and part.size:
                raise IndexError("an index must hold integers or bools")
            part = part.astype(bool if part.dtype in (bool, np.uint8) else int)
            part = part if part.ndim or part.dtype == bool else int(part)
        parts.append(part)
    return tuple(parts)


def places_of(input: Tensor, parts: tuple[Any, ...]) -> np.ndarray:
    """The flat positions that an index picks. Unlike NumPy, torch applies the ints first."""
    basic: list[Any] = []
    advanced: list[Any] = []
    for part in parts:
        if isinstance(part, np.ndarray):
            basic += [slice(None)] * (part.ndim if part.dtype == bool else 1)
            advanced.append(part)
        else:
            basic.append(part)
            advanced += [] if isinstance(part, int) else [... if part is ... else slice(None)]
    everything = np.arange(math.prod(input.shape)).reshape(input.shape)
    return np.asarray(everything[tuple(basic)][tuple(advanced)])


@remedy("Tensor.__getitem__", kind="fault", when="index")
def torch_getitem(input: Tensor, index: Any) -> Tensor:
    """Paddle misreads some indices with lists or tensors in them, above all on a strided view,
    and accepts a negative step."""
    parts = index_parts(index)
    if not any(isinstance(part, np.ndarray) for part in parts):
        return input[parts]
    places = places_of(input, parts)
    return picked(input.flatten(), 0, places).reshape(places.shape)


@remedy("Tensor.__setitem__", kind="fault", when="index")
def torch_setitem(input: Tensor, index: Any, value: Any) -> None:
    """Paddle misreads some indices with lists or tensors in them, above all on a strided view,
    and can lose the gradient of the value."""
    places, count = places_of(input, index_parts(index)), math.prod(input.shape)
    value = (value if paddle.is_tensor(value) else paddle.to_tensor(np.asarray(value))).clone()
    sources = np.arange(count)
    try:
        sources[places] = count + np.arange(math.prod(value.shape)).reshape(value.shape)
    except ValueError as error:
        raise RuntimeError(str(error)) from None
    both = paddle.concat([input.clone().flatten(), value.astype(input.dtype).flatten()])
    write(input, picked(both, 0, sources).reshape(input.shape))


def check_indices(index: Tensor, size: int, error: type[Exception] = RuntimeError) -> None:
    if index.dtype not in (paddle.int32, paddle.int64):
        raise RuntimeError("an index must hold int32 or int64")
    if 0 not in index.shape and not 0 <= int(index.min()) <= int(index.max()) < size:
        raise error(f"an index is out of bounds for a dimension of {size}")


@remedy("gather", kind="intended")
def torch_gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """Paddle's gather rejects 0-d tensors and some dtypes, and accepts negative indices."""
    dim = checked_dim(dim, input.ndim)
    sizes, wanted = list(input.shape) or [1], list(index.shape) or [1]
    if 0 in wanted:
        return paddle.zeros(wanted, input.dtype)
    if len(sizes) != len(wanted) or any(wanted[d] > n for d, n in enumerate(sizes) if d != dim):
        raise RuntimeError(f"an index of {wanted} does not fit an input of {sizes}")
    check_indices(index, sizes[dim])
    places = list(np.indices(wanted))
    places[dim] = index.numpy().reshape(wanted)
    return picked(input.flatten(), 0, np.ravel_multi_index(places, sizes)).reshape(index.shape)


@remedy("take_along_dim", kind="intended")
def torch_take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """Paddle's take_along_dim needs a `dim`, and does not wrap indices round."""
    if dim is None:
        return torch_gather(input.flatten(), 0, indices.flatten())
    return paddle.take_along_axis(input, indices % input.shape[dim], dim)


@remedy("index_fill", kind="fault")
def torch_index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """Paddle's index_fill rejects a vector of one element, and a 0-d index."""
    dim = checked_dim(dim, input.ndim)
    chosen = np.zeros(input.shape[dim], bool)
    chosen[index.numpy()] = True
    mask = paddle.to_tensor(chosen.reshape([-1] + [1] * (input.ndim - 1 - dim)))
    if paddle.is_tensor(value):
        return paddle.where(mask, value.astype(input.dtype), input)
    return filled(input, mask, value)


@remedy("index_copy", kind="missing")
def torch_index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Paddle has no index_copy."""
    size = input.shape[dim]
    check_indices(index, size, IndexError)
    if source.shape[dim] != math.prod(index.shape):
        raise IndexError("index_copy needs an index for each slice of the source")
    places = np.arange(size)
    places[index.numpy().ravel()] = size + np.arange(source.shape[dim])
    return picked(paddle.concat([input, source], dim), dim, places)


@remedy("where", kind="intended")
def torch_where(
    condition: Tensor, input: Operand = None, other: Operand = None
) -> Tensor | tuple[Tensor, ...]:
    """torch's where promotes dtypes, and with a condition alone gives a vector a dimension."""
    if input is None and other is None:
        return torch_nonzero(condition, as_tuple=True)
    if condition.dtype not in (paddle.bool, paddle.uint8):
        raise RuntimeError("the condition must hold bools")
    return paddle.where(condition.astype("bool"), *promote(input, other))


@remedy("nonzero argwhere", kind="fault")
def torch_nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """Paddle's nonzero rejects a 0-d tensor."""
    found = paddle.nonzero((input if input.ndim else input[None]) != 0)
    if as_tuple:
        return tuple(found[:, dim] for dim in range(found.shape[1]))
    return found if input.ndim else paddle.zeros([len(found), 0], "int64")


@remedy("F.one_hot", kind="intended")
def torch_one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """Paddle's one_hot returns floats, where torch's returns int64."""
    if input.dtype != paddle.int64 or (num_classes == -1 and 0 in input.shape):
        raise RuntimeError("one_hot takes int64 classes, and cannot count those of nothing")
    count = int(input.max()) + 1 if num_classes == -1 else num_classes
    check_indices(input, count)
    return (input[..., None] == paddle.arange(count)).astype("int64")


@remedy("F.embedding", kind="intended", link="https://github.com/PaddlePaddle/Paddle/issues/62301")
def torch_embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """For `padding_idx` Paddle returns zeros. torch returns the row, without a gradient."""
    if weight.ndim != 2:
        raise RuntimeError("the weight must be a matrix")
    count, width = weight.shape
    check_indices(input, count, IndexError)
    if padding_idx is not None and not -count <= padding_idx < count:
        raise AssertionError(f"padding_idx must be from {-count} to {count - 1}")
    places = input.numpy().ravel()
    uses = np.bincount(places, minlength=count)
    if max_norm is not None:
        norms = torch_vector_norm(weight.detach(), norm_type, 1, True)
        kept = ~(norms > max_norm) | paddle.to_tensor(uses[:, None] == 0)
        write(weight.detach(), weight.detach() * filled(max_norm / (norms + 1e-7), kept, 1))
    rows = picked(weight, 0, places)
    if scale_grad_by_freq:
        share = paddle.to_tensor(1 / uses[places, None]).astype(rows.dtype)
        rows = rows.detach() + (rows - rows.detach()) * share
    if padding_idx is not None:
        padding = paddle.to_tensor(places[:, None] == padding_idx % count)
        rows = paddle.where(padding, rows.detach(), rows)
    return rows.reshape([*input.shape, width])


@remedy("masked_fill", kind="fault")
def torch_masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """Paddle's masked_fill gives the value no gradient, and drops its imaginary part."""
    if isinstance(value, complex) and value.imag and not input.is_complex():
        raise RuntimeError(f"{value} does not fit into {input.dtype}")
    if paddle.is_tensor(value):
        return paddle.where(mask, value.astype(input.dtype), input)
    return filled(input, mask, value)


@remedy("put", kind="missing")
def torch_put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """Paddle has no put."""
    if not index.size:
        return input.clone()
    flat, values = input.flatten(), source.astype(input.dtype).flatten()
    places = paddle.where(index < 0, index + input.size, index).flatten()
    put = flat.index_add(places, 0, values) if accumulate else paddle.scatter(flat, places, values)
    return put.reshape(input.shape)


@remedy("diagonal_scatter", kind="fault")
def torch_diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """Paddle's diagonal_scatter gives the source no gradient, and misreads one of another dtype."""
    places = numbered(input).diagonal(offset, dim1, dim2)
    if places.shape != src.shape:
        raise RuntimeError(f"a source of {src.shape} does not fit a diagonal of {places.shape}")
    return torch_put(input, places, src)


@remedy("diag_embed", kind="missing")
def torch_diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Paddle's diag_embed has no gradient."""
    zeros = paddle.diag_embed(paddle.zeros(input.shape), offset, dim1, dim2).astype(input.dtype)
    return torch_diagonal_scatter(zeros, input, offset, dim1, dim2)


@remedy("index_reduce", kind="missing")
def torch_index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """Paddle has no index_reduce."""
    dim = checked_dim(dim, input.ndim)
    places = index.reshape([-1] + [1] * (input.ndim - 1 - dim)).expand(source.shape)
    return input.scatter_reduce(dim, places, source, reduce, include_self=include_self)
