"""Remedies that mend a whole family of ops, by wrapping the call. The innermost comes first."""

import re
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


@remedy(
    "F.conv1d F.conv2d F.conv3d F.conv_transpose1d F.conv_transpose2d F.conv_transpose3d",
    "F.unfold F.fold F.pixel_shuffle F.pixel_unshuffle F.channel_shuffle bmm mv heaviside",
    kind="missing",
    when="integer",
    wraps=True,
)
def through_float64(function: Function) -> Function:
    """Paddle has this op for floats only, so it runs in float64, which is exact up to 2**53."""

    def call(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        wide, args, kwargs = each_tensor(lambda t: t.astype("float64"), (input, args, kwargs))
        return function(wide, *args, **kwargs).astype(input.dtype)

    return call


@remedy(
    "*",
    kind="missing",
    when="narrow",
    wraps=True,
    link="https://github.com/PaddlePaddle/PaddleNLP/issues/8686",
)
def widened(function: Function) -> Function:
    """Paddle has no kernel for this dtype, so the op runs in a wider one and is cast back."""

    def recast(value: Any, old: str, new: str) -> Any:
        return each_tensor(lambda t: t.astype(new) if dtype_of(t) == old else t, value)

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (RuntimeError, TypeError, ValueError) as error:
            pattern = r"(?:wrong DataType|but received)\W+(?:\w+\.)?(bool|u?int8|int16|b?float16)"
            if not (lacked := re.search(pattern, str(error), re.I)):
                raise
        narrow = lacked[1].lower()
        wide = "float32" if "float" in narrow else "int32"
        args, kwargs = recast((args, kwargs), narrow, wide)
        if str(kwargs.get("dtype")).endswith(f".{narrow}"):
            kwargs["dtype"] = wide
        return recast(function(*args, **kwargs), wide, narrow)

    return call


@remedy(
    "acos acosh asin asinh atan atanh cos cosh sin sinh tan tanh atan2 arctan2 sinc",
    "arccos arccosh arcsin arcsinh arctan arctanh deg2rad rad2deg angle copysign",
    "exp exp2 expm1 log log10 log1p log2 logit sqrt rsqrt reciprocal sigmoid xlogy",
    "erf erfc erfinv digamma lgamma polygamma i0 logsumexp true_divide Tensor.__truediv__",
    "F.sigmoid F.tanh F.softsign F.tanhshrink special.polygamma special.erfinv special.sinc",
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
    "Tensor.__add__ Tensor.__sub__ Tensor.__mul__ Tensor.__truediv__ Tensor.__floordiv__",
    "Tensor.__mod__ Tensor.__and__ Tensor.__or__ Tensor.__xor__",
    "Tensor.__lshift__ Tensor.__rshift__",
    "Tensor.__eq__ Tensor.__ne__ Tensor.__lt__ Tensor.__le__ Tensor.__gt__ Tensor.__ge__",
    "maximum minimum fmax fmin logical_and logical_or logical_xor gcd lcm atan2 arctan2",
    "hypot nextafter logaddexp logaddexp2 outer kron dist",
    kind="intended",
    when="mixed",
    wraps=True,
    link="https://github.com/PaddlePaddle/Paddle/issues/75675",
)
@remedy(
    "mul multiply true_divide floor_divide remainder fmod copysign xlogy special.xlogy",
    "eq ne lt le gt ge not_equal less less_equal greater greater_equal",
    "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift",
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
    "scatter scatter_add scatter_reduce index_add index_fill index_copy index_select",
    "mode kthvalue topk argsort msort cummax cummin cumprod logcumsumexp",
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


@remedy(
    "Tensor.__iadd__ Tensor.__isub__ Tensor.__imul__ Tensor.__itruediv__ Tensor.__ifloordiv__",
    "Tensor.__imod__ Tensor.__ipow__ Tensor.__iand__ Tensor.__ior__ Tensor.__ixor__",
    "Tensor.__ilshift__ Tensor.__irshift__",
    "add_ sub_ subtract_ mul_ multiply_ div_ divide_ true_divide_ floor_divide_ remainder_ fmod_",
    "pow_ addcmul_ addcdiv_ lerp_ clamp_ clip_ clamp_min_ clamp_max_ relu_ F.relu_ sign_ sgn_",
    "abs_ neg_ sqrt_ rsqrt_ exp_ expm1_ log_ erf_ erfinv_ sigmoid_ tanh_ reciprocal_ square_",
    "eq_ ne_ lt_ le_ gt_ ge_ atan2_ hypot_ copysign_ xlogy_ sinc_ renorm_ cumsum_ nan_to_num_",
    "masked_fill_ index_add_ index_fill_ index_copy_ scatter_ scatter_add_ scatter_reduce_",
    kind="intended",
    wraps=True,
)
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
