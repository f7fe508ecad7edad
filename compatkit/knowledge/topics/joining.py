"""Repeating, joining and padding."""

import math
from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor

from . import Operand, Sizes, remedy
from .basics import checked_dim, picked, promote, sizes_in, sliced


@remedy("repeat_interleave", kind="fault")
def torch_repeat_interleave(
    input: Tensor | None = None,
    repeats: Operand = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Paddle's repeat_interleave rejects 0 repeats and a single count in a tensor, lacks some
    dtypes and the one-argument form, and trusts `output_size` even past the end of its memory."""
    if input is None or repeats is None:
        repeats = input if repeats is None else repeats
        if repeats.ndim != 1:
            raise RuntimeError("repeats alone must be a vector")
        input = paddle.arange(len(repeats), dtype=repeats.dtype)
    if dim is None:
        input, dim = input.reshape([math.prod(input.shape)]), 0
    size = input.shape[checked_dim(dim, input.ndim)]
    counts = np.asarray(repeats.numpy() if paddle.is_tensor(repeats) else repeats)
    if counts.dtype not in (np.int32, np.int64):
        raise NotImplementedError(f"repeats must be int32 or int64, not {counts.dtype}")
    if counts.ndim > 1 or counts.size not in (1, size) or (counts < 0).any():
        raise RuntimeError(f"repeats must be 1 or {size} counts, none negative")
    places = np.repeat(np.arange(size), counts)
    if output_size not in (None, len(places)):
        raise RuntimeError(f"output_size is {output_size}, but the result has {len(places)}")
    return picked(input, dim, places)


@remedy("Tensor.repeat", kind="intended")
def torch_repeat(input: Tensor, *given: Sizes, repeats: Sizes | None = None) -> Tensor:
    """Paddle's repeat accepts fewer counts than dimensions, and stops at 7 dimensions."""
    counts = sizes_in(given or [repeats])
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise RuntimeError(f"repeat needs {input.ndim} or more counts, none negative: {counts}")
    result = input.reshape([1] * (len(counts) - input.ndim) + list(input.shape)).clone()
    for dim, count in enumerate(counts):
        if count != 1:
            result = picked(result, dim, np.tile(np.arange(result.shape[dim]), count))
    return result


@remedy("tile", kind="intended")
def torch_tile(input: Tensor, *given: Sizes, dims: Sequence[int] | None = None) -> Tensor:
    """Paddle's tile takes its counts only as one sequence, and stops at 7 dimensions."""
    counts = sizes_in(given or [dims])
    return torch_repeat(input, [1] * (input.ndim - len(counts)) + counts)


@remedy("cat concat concatenate", kind="intended")
def torch_cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """torch's cat promotes dtypes, and passes over tensors of shape [0]."""
    if not tensors:
        raise ValueError("cat needs at least one tensor")
    if any(not each.ndim for each in tensors):
        raise RuntimeError("cannot concatenate a 0-d tensor")
    tensors = promote(*tensors)
    kept = [each for each in tensors if list(each.shape) != [0]]
    return paddle.concat(kept, checked_dim(dim, kept[0].ndim)) if kept else tensors[0].clone()


@remedy("block_diag", kind="intended")
def torch_block_diag(*tensors: Tensor) -> Tensor:
    """Paddle's block_diag takes one list, so it reads the first tensor as a list of its rows."""
    if any(each.ndim > 2 for each in tensors):
        raise RuntimeError("block_diag takes tensors of at most 2 dimensions")
    if not tensors:
        return paddle.zeros([1, 0])
    blocks = promote(*(each if each.ndim == 2 else each.reshape([1, -1]) for each in tensors))
    edges = np.cumsum([[0, 0], *(list(each.shape) for each in blocks)], 0).tolist()
    result = paddle.zeros(edges[-1], blocks[0].dtype)
    for block, (top, left), (bottom, right) in zip(blocks, edges, edges[1:]):
        if 0 not in block.shape:
            result[top:bottom, left:right] = block
    return result


@remedy("cartesian_prod", kind="intended")
def torch_cartesian_prod(*tensors: Tensor) -> Tensor:
    """Paddle's cartesian_prod takes one list."""
    return paddle.cartesian_prod(list(tensors)) if len(tensors) > 1 else tensors[0]


@remedy("F.pad", kind="intended", link="https://github.com/PaddlePaddle/X2Paddle/pull/863")
def torch_pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Given a pair for every dimension, Paddle's pad starts at the first and torch's at the last.
    They also differ on negative padding and on inputs without a batch."""
    count = len(pad) // 2
    if len(pad) % 2 or count > input.ndim or (value and mode != "constant"):
        raise RuntimeError("pad takes at most a pair for each dimension; value, only if constant")
    fits = 1 <= count <= 3 and input.ndim - count in (1, 2)
    if mode != "constant" and not (fits and mode in ("reflect", "replicate", "circular")):
        raise NotImplementedError(f"no {mode} padding of {count} in {input.ndim} dimensions")
    for dim, left, right in zip(reversed(range(input.ndim)), pad[::2], pad[1::2]):
        size = input.shape[dim]
        start, stop = max(-left, 0), size - max(-right, 0)
        limit = {"reflect": size - 1, "circular": size}.get(mode, math.inf)
        left_over = stop - start if mode == "constant" else size + left + right
        if max(left, right) > limit or left_over < (mode in ("reflect", "replicate")):
            raise RuntimeError(f"cannot pad a dimension of {size} by {left} and {right}")
        places = np.arange(-left, size + right)
        if mode == "constant":
            shapes = (
                [*input.shape[:dim], max(n, 0), *input.shape[dim + 1 :]] for n in (left, right)
            )
            before, after = (paddle.full(shape, value or 0, input.dtype) for shape in shapes)
            input = paddle.concat([before, sliced(input, dim, start, stop), after], dim)
        elif mode == "circular":
            input = picked(input, dim, start + (places - start) % max(stop - start, 1))
        elif mode == "reflect":
            input = picked(input, dim, size - 1 - abs(size - 1 - abs(places)))
        else:
            input = picked(input, dim, places.clip(0, size - 1))
    return input


@remedy("constant_pad_nd", kind="missing")
def torch_constant_pad_nd(input: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    """Paddle has no constant_pad_nd."""
    return torch_pad(input, pad, "constant", value)


@remedy("diff", kind="intended")
def torch_diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Paddle's diff rejects an order of 0, and one that leaves nothing."""
    if n < 0 or not input.ndim:
        raise RuntimeError("diff needs a dimension, and an order of 0 or more")
    dim = checked_dim(dim, input.ndim)
    if n:
        input = torch_cat([each for each in (prepend, input, append) if each is not None], dim)
    for _ in range(min(n, input.shape[dim])):
        later, earlier = sliced(input, dim, 1, None), sliced(input, dim, 0, -1)
        input = later != earlier if input.dtype == paddle.bool else later - earlier
    return input


@remedy("flip", kind="intended")
def torch_flip(input: Tensor, *given: Sizes, dims: Sequence[int] | None = None) -> Tensor:
    """Paddle's flip takes its dimensions as one sequence, called `axis`."""
    dims = [checked_dim(each, input.ndim) for each in sizes_in(given or [dims])]
    if len(set(dims)) < len(dims):
        raise RuntimeError(f"a dimension appears twice in {dims}")
    return paddle.flip(input, dims) if dims and input.ndim else input.clone()
