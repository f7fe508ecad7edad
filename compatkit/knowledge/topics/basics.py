"""What several topics share: dtypes, dimensions, picking and writing. No remedy is here."""

import collections
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from . import Operand, Sizes

Ranked = collections.namedtuple("Ranked", "values indices")


def dtype_of(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("paddle.")


def kind_of(dtype: str) -> int:
    """0 for bool, 1 for integers, 2 for floats and 3 for complex numbers."""
    return next(i for i, word in enumerate(("bool", "int", "float", "complex")) if word in dtype)


def is_exact(tensor: Tensor) -> bool:
    return kind_of(dtype_of(tensor)) < 2


def as_float(tensor: Tensor) -> Tensor:
    return tensor.astype(paddle.get_default_dtype()) if is_exact(tensor) else tensor


def as_array(tensor: Tensor) -> Any:
    """Paddle reads bfloat16 out as its bits."""
    return (tensor.astype("float32") if tensor.dtype == paddle.bfloat16 else tensor).numpy()


def common_dtype(a: str, b: str) -> str:
    order = (
        "bool uint8 int8 int16 int32 int64 bfloat16 float16 float32 float64 complex64 complex128"
    )
    above = {
        "int8 uint8": "int16",
        "bfloat16 float16": "float32",
        "complex64 float64": "complex128",
    }
    return above.get(" ".join(sorted([a, b]))) or max(a, b, key=order.split().index)


def promote(*operands: Operand) -> list[Tensor]:
    """Tensors and numbers as tensors of one dtype, by torch's rules: a 0-d tensor, and after it
    a number, only counts if it is of a higher kind than the rest."""
    tiers: dict[int, str] = {}
    tensors = []
    for each in operands:
        if paddle.is_tensor(each):
            tier, dtype = int(each.ndim == 0), dtype_of(each)
        else:
            each = paddle.to_tensor(np.asarray(each))
            usual = ("bool", "int64", paddle.get_default_dtype(), "complex64")
            tier, dtype = 2, usual[kind_of(dtype_of(each))]
        tiers[tier] = common_dtype(tiers.get(tier, dtype), dtype)
        tensors.append(each)
    dtype, *others = (tiers[tier] for tier in sorted(tiers))
    for other in others:
        if kind_of(other) > kind_of(dtype):
            dtype = common_dtype(dtype, "complex64" if kind_of(dtype) == 2 else other)
    return [each if dtype_of(each) == dtype else each.astype(dtype) for each in tensors]


def checked_dim(dim: int, ndim: int) -> int:
    count = max(ndim, 1)
    if not -count <= dim < count:
        raise IndexError(f"dim must be from {-count} to {count - 1}, not {dim}")
    return int(dim) % count


def sizes_in(arguments: Sequence[Any]) -> list[int]:
    """The sizes in `f(2, 3)` or in `f((2, 3))`."""
    packed = len(arguments) == 1 and isinstance(arguments[0], (tuple, list))
    return [int(size) for size in (arguments[0] if packed else arguments)]


def per_dim(value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, (tuple, list)) else [value]
    return values * (count // len(values))


def rows_of(input: Tensor, dim: Sizes | None, keepdim: bool = False) -> tuple[Tensor, list[int]]:
    """A matrix with a row for each result of reducing over `dim`, and the shape of the results."""
    given = [] if dim is None else sizes_in([dim])
    dims = [checked_dim(each, input.ndim) for each in given] or list(range(input.ndim))
    if len(set(dims)) < len(dims):
        raise RuntimeError(f"a dimension appears twice in {dim}")
    if not input.ndim:
        return input.reshape([1, 1]), []
    kept = [d for d in range(input.ndim) if d not in dims]
    sizes = [math.prod(input.shape[d] for d in part) for part in (kept, dims)]
    shape = [n if d in kept else 1 for d, n in enumerate(input.shape) if keepdim or d in kept]
    return input.transpose(kept + sorted(dims)).reshape(sizes), shape


def sliced(input: Tensor, dim: int, start: int, stop: int | None) -> Tensor:
    return input[(slice(None),) * dim + (slice(start, stop),)]


def picked(input: Tensor, dim: int, places: Any) -> Tensor:
    """The slices of `input` at `places` along `dim`, for any dtype."""
    places = paddle.to_tensor(places).astype("int64").flatten()
    if 0 in input.shape or 0 in places.shape:
        shape = [len(places) if d == dim % input.ndim else n for d, n in enumerate(input.shape)]
        return paddle.zeros(shape, input.dtype)
    source = input.astype("float32") if input.dtype == paddle.float16 else input
    return paddle.gather(source, places, dim % input.ndim).astype(input.dtype)


def write(target: Tensor, values: Tensor) -> Tensor:
    """Sets the elements of `target`, and so those of any tensor that it is a view of."""
    if not target.ndim:
        paddle.assign(values.astype(target.dtype), target)
    elif 0 not in target.shape:
        target[...] = values.astype(target.dtype)
    return target


def filled(input: Tensor, mask: Tensor, number: float) -> Tensor:
    """`input` with `number` where `mask` holds, and no gradient there."""
    return paddle.where(mask, paddle.full([], number, input.dtype), input)


def numbered(input: Tensor) -> Tensor:
    """Each element's place in the flattened tensor."""
    return paddle.arange(math.prod(input.shape)).reshape(input.shape)


def truth(value: Any) -> bool:
    return bool(value.astype("bool") if paddle.is_tensor(value) else value)
