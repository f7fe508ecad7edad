"""Making tensors."""

import math
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from . import DType, Operand, remedy
from .basics import dtype_of, promote, sizes_in, write


@remedy("full", kind="intended")
def torch_full(
    size: Sequence[int], fill_value: Operand, *, dtype: DType | None = None, **options: Any
) -> Tensor:
    """Paddle's full makes floats of an int, where torch's keeps the kind of the number."""
    dtype = dtype or promote(fill_value)[0].dtype
    fill_value = bool(fill_value) if dtype == paddle.bool else fill_value
    return paddle.full(list(size), fill_value, dtype, **options)


@remedy("arange", kind="intended")
def torch_arange(*args: Any, **options: Any) -> Tensor:
    """Paddle's arange casts its bounds to the dtype first, lacks some dtypes, and is empty where
    the step leads away from the end."""
    given = {**dict(zip(["end"] if len(args) == 1 else ["start", "end", "step"], args)), **options}
    start = args[0] if len(args) == 1 and "end" in options else given.get("start", 0)
    span, step = given["end"] - start, given.get("step", 1)
    if not step or not math.isfinite(span) or span * step < 0:
        raise RuntimeError(f"steps of {step} do not lead from {start} to {given['end']}")
    dtype = options.pop("dtype", None) or promote(start, span, step)[0].dtype
    wide = dtype if dtype in (paddle.int64, paddle.float32, "int64", "float32") else "float64"
    return paddle.arange(*args, **options, dtype=wide).astype(dtype)


@remedy("linspace", kind="intended")
def torch_linspace(start: Operand, end: Operand, steps: int, *, dtype: DType = None) -> Tensor:
    """Paddle's linspace rejects 0 steps, accepts a float for them, and lacks some dtypes."""
    if isinstance(steps, float):
        raise TypeError("steps must be an integer")
    start, end = float(start), float(end)
    points = paddle.linspace(start, end, steps, "float64") if steps else paddle.zeros([0])
    return points.astype(dtype or paddle.get_default_dtype())


@remedy("logspace", kind="fault")
def torch_logspace(
    start: Operand, end: Operand, steps: int, base: float = 10.0, *, dtype: DType = None
) -> Tensor:
    """Paddle's logspace casts the base to the result's dtype, and needs at least one step."""
    powers = paddle.full([], base, "float64") ** torch_linspace(start, end, steps, dtype="float64")
    return powers.astype(dtype or paddle.get_default_dtype())


@remedy("randint", kind="missing")
def torch_randint(
    *args: Any,
    low: int = 0,
    high: int | None = None,
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """Paddle's randint cannot leave out `low`."""
    given = list(args)
    size = given.pop() if size is None else size
    high = given.pop() if high is None else high
    return paddle.randint(given.pop() if given else low, high, list(size)).astype(dtype or "int64")


@remedy("Tensor.copy_", kind="intended")
def torch_copy_(input: Tensor, other: Tensor, non_blocking: bool = False) -> Tensor:
    """Paddle's copy_ takes the shape of the source, where torch's broadcasts it."""
    return write(input, other.expand(input.shape))


@remedy("Tensor.new", kind="missing")
def torch_new(input: Tensor, *args: Any) -> Tensor:
    """Paddle has no `new`."""
    if len(args) == 1 and not isinstance(args[0], (int, paddle.Size)):
        return paddle.to_tensor(args[0], input.dtype, input.place)
    return input.new_zeros(sizes_in(args) or [0])


@remedy("Tensor.type", kind="intended", always=True)
def torch_type(input: Tensor, dtype: Any = None) -> Any:
    """Paddle casts with `astype`, which takes no class such as FloatTensor, nor its name."""
    names = dict(float32="Float", float64="Double", float16="Half", int64="Long", int32="Int")
    names.update(int16="Short", int8="Char", uint8="Byte", bool="Bool", bfloat16="BFloat16")
    if dtype is None:
        return f"torch.{names[dtype_of(input)]}Tensor"
    dtype = getattr(paddle, dtype.rpartition(".")[2]) if isinstance(dtype, str) else dtype
    return input.astype(dtype([0]).dtype if callable(dtype) else dtype)


@remedy("Tensor.to_sparse", kind="missing")
def to_sparse(input: Tensor) -> Any:
    """Paddle's `to_sparse_coo` has no kernel for some dtypes."""
    places = input.nonzero()
    return paddle.sparse.sparse_coo_tensor(places.T, input.gather_nd(places), input.shape)


@remedy("Tensor.resize_", kind="missing", always=True)
def resize_(input: Tensor, *sizes: Any) -> Tensor:
    """Paddle's resize_ takes one list, and fails on an empty tensor."""
    flat = paddle.zeros([math.prod(sizes_in(sizes))], input.dtype)
    if count := min(flat.size, input.size):
        flat[:count] = input.flatten()[:count]
    input.data = flat.reshape(sizes_in(sizes))
    return input


@remedy("as_tensor", kind="fault", when="a tensor", always=True)
def as_tensor(data: Any, dtype: DType = None, device: Any = None) -> Tensor:
    """Paddle's as_tensor detaches a tensor, so no gradient passes it."""
    if not paddle.is_tensor(data):
        return paddle.as_tensor(data, dtype, device)
    return data.to(device or data.place, dtype or data.dtype)
