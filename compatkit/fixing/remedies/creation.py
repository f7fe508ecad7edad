"""Making tensors."""

import math

import paddle

from . import remedy
from .basics import promote


@remedy("full", kind="intended")
def torch_full(size, fill_value, *, dtype=None, **options):
    """Paddle's full makes floats of an int, where torch's keeps the kind of the number."""
    dtype = dtype or promote(fill_value)[0].dtype
    fill_value = bool(fill_value) if dtype == paddle.bool else fill_value
    return paddle.full(list(size), fill_value, dtype, **options)


@remedy("full_like", kind="intended")
def torch_full_like(input, fill_value, *, dtype=None, **options):
    """Paddle fills bools only with 0 or 1."""
    return torch_full(input.shape, fill_value, dtype=dtype or input.dtype, **options)


@remedy("Tensor.new_tensor", kind="missing")
def torch_new_tensor(input, data, *, dtype=None, device=None, requires_grad=False):
    """Paddle has no new_tensor."""
    return paddle.to_tensor(data, dtype or input.dtype, device or input.place, not requires_grad)


@remedy("arange", kind="intended")
def torch_arange(*args, **options):
    """Where the step leads away from the end, Paddle's arange is empty and torch's raises."""
    given = {**dict(zip(["end"] if len(args) == 1 else ["start", "end", "step"], args)), **options}
    start = args[0] if len(args) == 1 and "end" in options else given.get("start", 0)
    span, step = given["end"] - start, given.get("step", 1)
    if not step or not math.isfinite(span) or span * step < 0:
        raise RuntimeError(f"steps of {step} do not lead from {start} to {given['end']}")
    return paddle.arange(*args, **options)


@remedy("randint", kind="missing")
def torch_randint(*args, low=0, high=None, size=None, dtype=None, device=None):
    """Paddle's randint cannot leave out `low`."""
    args = list(args)
    size = args.pop() if size is None else size
    high = args.pop() if high is None else high
    return paddle.randint(args.pop() if args else low, high, list(size)).astype(dtype or "int64")
