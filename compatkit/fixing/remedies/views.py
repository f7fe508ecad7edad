"""Remedies for slicing and views."""

import paddle

from . import remedy, rename

rename(
    "paddle.compat.split",
    "split",
    why="Paddle's split takes the number of pieces, where torch's takes the size of each.",
    kind="intended",
)


@remedy("narrow", kind="fault")
def torch_narrow(input: paddle.Tensor, dim: int, start: int, length: int) -> paddle.Tensor:
    """Paddle's narrow forgets the offset of a view, and reads from the start of its memory."""
    size, start = input.shape[dim], int(start)
    if not -size <= start <= size or not 0 <= length <= size - (start + size * (start < 0)):
        raise RuntimeError(f"cannot take {length} elements from {start} in a dimension of {size}")
    start += size * (start < 0)
    return input[(slice(None),) * (dim % input.ndim) + (slice(start, start + length),)]
