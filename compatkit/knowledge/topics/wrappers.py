"""Remedies that mend a whole family of ops, by wrapping the call. The innermost comes first."""

from typing import Any

import paddle
from paddle import Tensor

from . import Function, remedy
from .basics import as_float, dtype_of, kind_of, promote, write


def each_tensor(change: Function, value: Any) -> Any:
    """`value` with every tensor in it changed, through tuples, lists and dicts."""
    if isinstance(value, dict):
        return {name: each_tensor(change, item) for name, item in value.items()}
    if isinstance(value, (tuple, list)):
        return getattr(value, "_make", type(value))([each_tensor(change, item) for item in value])
    return change(value) if paddle.is_tensor(value) else value


def recast(value: Any, old: str, new: str) -> Any:
    return each_tensor(lambda t: t.astype(new) if dtype_of(t) == old else t, value)


@remedy("*", kind="missing", when="integer", wraps=True)
def through_float64(function: Function) -> Function:
    """Paddle has this op for floats only, so it runs in float64, which is exact up to 2**53."""

    def call(input: Any, *args: Any, **kwargs: Any) -> Any:
        own = dtype_of(paddle.utils.flatten(input)[0])
        given, kwargs = recast(((input, *args), kwargs), own, "float64")
        return recast(function(*given, **kwargs), "float64", own)

    return call


@remedy(
    "*",
    kind="missing",
    when="narrow",
    wraps=True,
    link="https://github.com/PaddlePaddle/PaddleNLP/issues/8686",
)
def widened(function: Function) -> Function:
    """Paddle lacks a kernel for this dtype, so the op runs in a wider one and is cast back."""

    def call(*args: Any, **kwargs: Any) -> Any:
        given = (each for each in paddle.utils.flatten([args, kwargs]) if paddle.is_tensor(each))
        narrow = max((dtype_of(each) for each in given if each.element_size() < 4), key=kind_of)
        wide = "float32" if "float" in narrow else "int64"
        args, kwargs = recast((args, kwargs), narrow, wide)
        return recast(function(*args, **kwargs), wide, narrow)

    return call


@remedy("*", kind="intended", when="mixed or number", wraps=True)
def alike(function: Function) -> Function:
    """Paddle wants these tensors in one dtype, to which torch casts them by itself."""

    def call(*args: Any, **kwargs: Any) -> Any:
        dtype = promote(*filter(paddle.is_tensor, paddle.utils.flatten(args)))[0].dtype
        return function(*each_tensor(lambda t: t.astype(dtype), args), **kwargs)

    return call


@remedy(
    "*",
    kind="intended",
    when="integer",
    wraps=True,
)
def floated(function: Function) -> Function:
    """torch computes this op on integers and bools in the default float dtype."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*each_tensor(as_float, args), **each_tensor(as_float, kwargs))

    return call


@remedy(
    "*",
    kind="intended",
    when="mixed or number",
    wraps=True,
    link="https://github.com/PaddlePaddle/Paddle/issues/75675",
)
def promoted(function: Function) -> Function:
    """Paddle mixes fewer dtypes than torch, and by other rules, so both operands are cast first."""

    def call(input: Tensor, other: Any, *args: Any, **kwargs: Any) -> Any:
        return function(*promote(input, other), *args, **kwargs)

    return call


@remedy(
    "*",
    kind="fault",
    when="0-d",
    wraps=True,
)
def on_vectors(function: Function) -> Function:
    """Paddle mishandles a 0-d tensor here, which torch reads as a vector of one element."""

    def call(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        given = (input, args, kwargs)
        vector, args, kwargs = each_tensor(lambda t: t if t.ndim else t.reshape([1]), given)
        result = function(vector, *args, **kwargs)
        return result if input.ndim else each_tensor(lambda t: t.reshape([]), result)

    return call


@remedy("*", kind="fault", when="view", wraps=True)
def on_copies(function: Function) -> Function:
    """Paddle misreads a view here, so it is given copies."""
    return lambda *args, **kwargs: function(
        *each_tensor(lambda t: t.contiguous().clone(), args), **kwargs
    )


@remedy("*", kind="missing", when="out", wraps=True)
def with_out(function: Function) -> Function:
    """Not every op in Paddle takes `out=`, and some rebind it where torch writes into it."""

    def call(*args: Any, out: Tensor | None = None, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if out is None:
            return result
        pairs = [(out, result)] if paddle.is_tensor(out) else zip(out, result)
        for target, values in pairs:
            if kind_of(dtype_of(values)) > kind_of(dtype_of(target)):
                raise RuntimeError(f"{dtype_of(values)} results do not fit into {target.dtype}")
            if target.shape == values.shape:
                write(target, values)
            else:
                paddle.assign(values.astype(target.dtype), target)
        return out

    return call


@remedy("Tensor.__iadd__", kind="intended", wraps=True)
def in_place(function: Function) -> Function:
    """Paddle's `x += y` makes a new tensor, so views of x miss the write, and its in-place methods
    lack some of torch's rules. This computes the result and writes it into x."""

    def call(target: Tensor, *args: Any, **kwargs: Any) -> Any:
        tracked = paddle.is_grad_enabled() and not target.stop_gradient
        if tracked and target.is_leaf:
            raise RuntimeError("a leaf that requires grad cannot be changed in place")
        result = function(target.clone(), *args, **kwargs)
        if result.shape != target.shape or kind_of(dtype_of(result)) > kind_of(dtype_of(target)):
            raise RuntimeError(f"a {result.dtype} result of {result.shape} does not fit in place")
        return write(target, result)

    return call


@remedy("div Tensor.__truediv__", kind="intended", wraps=True)
def cloned(function: Function) -> Function:
    """Paddle's division keeps its result for the backward pass, so that must not be written to."""
    return lambda *args, **kwargs: function(*args, **kwargs).clone()


@remedy("Tensor.float Tensor.double Tensor.to", kind="intended", when="leaf", wraps=True)
def as_a_leaf(function: Function) -> Function:
    """Paddle frees a cast's step in the first backward pass, so a second cannot go through it."""
    return lambda *args, **kwargs: function(*args, **kwargs).detach().requires_grad_()


@remedy("numpy.ufunc", kind="intended", always=True)
def on_arrays(ufunc: Function, *args: Any) -> Tensor:
    """NumPy's functions refuse Paddle's tensors, and return a tensor for torch's."""
    return paddle.to_tensor(ufunc(*each_tensor(lambda t: t.numpy(), args)))
