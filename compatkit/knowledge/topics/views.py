"""Slicing, splitting and views."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from . import Operand, Sizes, remedy
from .basics import checked_dim, numbered, picked, sizes_in, sliced


@remedy("narrow", kind="fault")
def torch_narrow(input: Tensor, dim: int, start: Operand, length: int) -> Tensor:
    """Paddle's narrow forgets the offset of a view, and reads from the start of its memory."""
    if not input.ndim:
        raise RuntimeError("cannot narrow a 0-d tensor")
    if paddle.is_tensor(start) and (start.size != 1 or "int" not in str(start.dtype)):
        raise RuntimeError("start must be an int, or a tensor of one")
    dim, start = checked_dim(dim, input.ndim), int(start)
    size = input.shape[dim]
    if not -size <= start <= size:
        raise IndexError(f"start must be from {-size} to {size}, not {start}")
    start += size * (start < 0)
    if not 0 <= length <= size - start:
        raise RuntimeError(f"cannot take {length} elements from {start} in a dimension of {size}")
    return sliced(input, dim, start, start + length)


@remedy("narrow_copy", kind="missing")
def torch_narrow_copy(input: Tensor, dim: int, start: Operand, length: int) -> Tensor:
    """Paddle has no narrow_copy."""
    return torch_narrow(input, dim, start, length).contiguous().clone()


def length_along(input: Tensor, dim: int) -> int:
    if not input.ndim:
        raise RuntimeError("cannot split a 0-d tensor")
    return int(input.shape[checked_dim(dim, input.ndim)])


@remedy("split_with_sizes", kind="missing")
def torch_split_with_sizes(
    input: Tensor, split_sizes: Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Paddle has split_with_sizes only as a method."""
    size = length_along(input, dim)
    if sum(split_sizes) != size or min(split_sizes, default=0) < 0:
        raise RuntimeError(f"cannot split a dimension of {size} into {split_sizes}")
    edges = [0, *itertools.accumulate(split_sizes)]
    return tuple(sliced(input, dim % input.ndim, *ends) for ends in zip(edges, edges[1:]))


@remedy("split unsafe_split", kind="intended")
def torch_split(
    tensor: Tensor,
    split_size_or_sections: Sizes | None = None,
    dim: int = 0,
    *,
    split_size: Sizes | None = None,
) -> tuple[Tensor, ...]:
    """Paddle's split takes the number of pieces and copies them. torch's takes the size of each,
    and returns views."""
    sizes: Any = split_size if split_size_or_sections is None else split_size_or_sections
    if not isinstance(sizes, (tuple, list)):
        size, step = length_along(tensor, dim), int(sizes)
        if step < 0 or (size and not step):
            raise RuntimeError(f"cannot split a dimension of {size} into pieces of {step}")
        sizes = [min(step, size - start) for start in range(0, size, step or 1)] or [0]
    return torch_split_with_sizes(tensor, sizes, dim)


@remedy(
    "chunk unsafe_chunk", kind="intended", link="https://github.com/PaddlePaddle/Paddle/pull/68611"
)
def torch_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Paddle's chunk needs equal pieces and copies them. torch's last piece may be shorter, and
    all are views."""
    if chunks <= 0:
        raise RuntimeError(f"chunks must be above 0, not {chunks}")
    size = length_along(input, dim)
    step = math.ceil(size / chunks)
    sizes = [min(step, size - start) for start in range(0, size, step)] if size else [0] * chunks
    return torch_split_with_sizes(input, sizes, dim)


@remedy("tensor_split", kind="intended")
def torch_tensor_split(
    input: Tensor,
    indices_or_sections: Operand = None,
    dim: int = 0,
    *,
    indices: Sequence[int] | None = None,
    sections: int | None = None,
) -> tuple[Tensor, ...]:
    """Paddle's tensor_split takes no tensor of places, and copies where torch's returns views."""
    cuts: Operand = next(
        each for each in (indices_or_sections, indices, sections) if each is not None
    )
    cuts, size = cuts.tolist() if paddle.is_tensor(cuts) else cuts, length_along(input, dim)
    if isinstance(cuts, int):
        if cuts <= 0:
            raise RuntimeError(f"the number of sections must be above 0, not {cuts}")
        cuts = [i * (size // cuts) + min(i, size % cuts) for i in range(1, cuts)]
    return tuple(sliced(input, dim % input.ndim, *ends) for ends in zip([0, *cuts], [*cuts, size]))


@remedy("as_strided", kind="intended")
def torch_as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """Paddle counts the offset in bytes and starts it at 0. torch counts elements, and starts at
    the input's own offset."""
    if len(size) != len(stride) or min([*size, *stride, storage_offset or 0]) < 0:
        raise RuntimeError("as_strided needs a stride for each size, and nothing negative")
    offset = input.offset if storage_offset is None else storage_offset * input.element_size()
    if input.stop_gradient or not input.is_contiguous():
        return paddle.as_strided(input, list(size), list(stride), offset)
    start = (offset - input.offset) // input.element_size()  # overlapping gradients must add up
    places = start + np.tensordot(np.array(stride, int), np.indices(size), 1)
    return picked(input.flatten(), 0, np.asarray(places)).reshape(list(size))


@remedy("Tensor.unfold", kind="fault")
def torch_unfold_method(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Where windows overlap, the gradient of Paddle's unfold keeps only the last one's share."""
    if input.stop_gradient or step >= size:
        return input.unfold(dimension, size, step)
    places = numbered(input).unfold(dimension, size, step)
    return picked(input.flatten(), 0, places.contiguous()).reshape(places.shape)


@remedy("Tensor.transpose_ Tensor.swapaxes_ Tensor.swapdims_", kind="intended")
def torch_transpose_(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Paddle's transpose_ takes the new order of all the dimensions."""
    order = list(range(input.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return input.transpose_(order)


@remedy("Tensor.storage_offset", kind="missing")
def torch_storage_offset(input: Tensor) -> int:
    """Paddle has `offset`, in bytes."""
    return int(input.offset // input.element_size())


@remedy("Tensor.expand broadcast_to", kind="intended")
def torch_expand(input: Tensor, *given: Sizes, size: Sequence[int] | None = None) -> Tensor:
    """Paddle's expand copies, where torch's is a view that sees later writes."""
    sizes = sizes_in(given or [size])
    new = len(sizes) - input.ndim
    old = list(zip([1] * new + list(input.shape), [0] * new + list(input.strides)))
    shape = [n if want == -1 else want for want, (n, _) in zip(sizes, old)]
    if (
        new < 0
        or -1 in sizes[:new]
        or any(m < 0 or n not in (1, m) for m, (n, _) in zip(shape, old))
    ):
        raise RuntimeError(f"cannot expand {list(input.shape)} to {sizes}")
    if not input.stop_gradient or 0 in shape or not shape:  # as_strided's gradient does not add up
        return paddle.expand(input, shape)
    return paddle.as_strided(input, shape, [step * (n > 1) for n, step in old], input.offset)


@remedy("Tensor.expand_as", kind="intended")
def torch_expand_as(input: Tensor, other: Tensor) -> Tensor:
    """Paddle's expand_as copies, where torch's is a view that sees later writes."""
    return torch_expand(input, list(other.shape))


@remedy("meshgrid", kind="intended")
def torch_meshgrid(*tensors: Tensor, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Paddle's meshgrid returns a list of copies, lacks some dtypes, and its gradient crashes if a
    grid is unused. torch's returns a tuple of views."""
    if len(tensors) == 1 and isinstance(tensors[0], (tuple, list)):
        (tensors,) = tensors
    if len({each.dtype for each in tensors}) != 1 or any(each.ndim > 1 for each in tensors):
        raise RuntimeError("meshgrid takes one or more 0-d or 1-d tensors, all of one type")
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"indexing must be 'ij' or 'xy', not {indexing!r}")
    dims = list(range(len(tensors)))
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape = [math.prod(tensors[dim].shape) for dim in dims]
    lines = (
        each[(..., *[None] * (len(dims) - 1 - dim))] if each.ndim and dim < len(dims) - 1 else each
        for each, dim in zip(tensors, dims)
    )
    return tuple(torch_expand(line, shape) for line in lines)


@remedy("broadcast_tensors", kind="intended")
def torch_broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Paddle's broadcast_tensors takes one list, of one dtype."""
    shape = np.broadcast_shapes(*(each.shape for each in tensors))
    return tuple(torch_expand(each, shape) for each in tensors)


@remedy("squeeze", kind="intended")
def torch_squeeze(input: Tensor, *given: Sizes, dim: Sizes | None = None) -> Tensor:
    """To Paddle no dimensions, `()`, means all of them. To torch it means none."""
    if not given and dim is None:
        return paddle.squeeze(input)
    dims = [checked_dim(each, input.ndim) for each in sizes_in(given or [dim])]
    if len(set(dims)) < len(dims):
        raise RuntimeError(f"a dimension appears twice in {dims}")
    dims = [each for each in dims if input.ndim and input.shape[each] == 1]
    return paddle.squeeze(input, dims) if dims else input


@remedy("transpose swapaxes swapdims", kind="fault", when="0-d")
def torch_transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Paddle cannot transpose a 0-d tensor."""
    dims = checked_dim(dim0, input.ndim), checked_dim(dim1, input.ndim)
    return paddle.transpose(input, *dims) if input.ndim else input


@remedy("Tensor.view", kind="fault", when="0-d")
def torch_view(input: Tensor, *sizes: Sizes, **named: Any) -> Tensor:
    """Paddle cannot view a 0-d tensor in another shape."""
    return (input if input.ndim else input[None]).view(*sizes, *named.values())


@remedy("chunk", kind="intended", link="https://github.com/PaddlePaddle/Paddle/pull/68611")
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Paddle's chunk needs a length that the number of chunks divides."""
    return tuple(paddle.compat.split(input, -(-input.shape[dim] // chunks), dim))
