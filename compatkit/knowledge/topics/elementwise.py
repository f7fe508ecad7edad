"""Arithmetic, comparisons and activations."""

import collections
import math

import numpy as np
import paddle
from paddle import Tensor

from . import DType, Operand, remedy
from .basics import as_float, dtype_of, filled, is_exact, promote, write


@remedy("add", kind="intended", link="https://github.com/PaddlePaddle/Paddle/issues/75675")
def torch_add(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    """Paddle mixes fewer dtypes than torch, and by other rules, so both operands are cast first."""
    input, other = promote(input, other)
    if is_exact(input) and isinstance(alpha, float):
        raise RuntimeError("for integers, alpha must be an integer")
    return input + (other if alpha == 1 else other * paddle.full([], alpha, other.dtype))


@remedy("sub subtract", kind="intended", link="https://github.com/PaddlePaddle/Paddle/issues/75675")
def torch_sub(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    """Paddle mixes fewer dtypes than torch, and by other rules, so both operands are cast first."""
    if any(isinstance(x, bool) or getattr(x, "dtype", 0) is paddle.bool for x in (input, other)):
        raise RuntimeError("bools cannot be subtracted; use ^ or ~")
    return torch_add(input, other, alpha=-alpha)


@remedy("fmod", kind="missing")
def torch_fmod(input: Tensor, other: Tensor) -> Tensor:
    """Paddle has only the remainder that takes the sign of the divisor."""
    rest = input.abs() % other.abs()
    return paddle.where(input < 0, -rest, rest)


@remedy("div divide", kind="intended")
def torch_div(input: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """torch's div promotes its operands, and divides integers and bools as floats."""
    input, other = promote(input, other)
    if rounding_mode is None:
        return as_float(input) / as_float(other)
    if rounding_mode == "floor":
        return input // other
    if rounding_mode != "trunc":
        raise RuntimeError(f"rounding_mode must be None, 'trunc' or 'floor', not {rounding_mode!r}")
    return (
        (input - torch_fmod(input, other)) // other if is_exact(input) else (input / other).trunc()
    )


@remedy("pow Tensor.__pow__", kind="fault")
def torch_pow(input: Operand, exponent: Operand) -> Tensor:
    """Paddle's powers of integers stay integers, lose digits when large, and never return from a
    negative exponent."""
    if not (paddle.is_tensor(input) or paddle.is_tensor(exponent)):
        raise TypeError("pow takes at least one tensor")
    base, power = promote(input, exponent)
    if base.is_complex() and not (base.stop_gradient and power.stop_gradient):  # a wrong gradient
        result = torch_exp(power * filled(base, base == 0, 1).log())
        return paddle.where(base == 0, (base**power).detach(), result)
    if not is_exact(base):
        return base ** (exponent if isinstance(exponent, (int, float)) else power)
    if isinstance(exponent, int) and exponent < 0:
        raise RuntimeError("integers cannot be raised to a negative integer power")
    dtype, base, power = base.dtype, base.numpy().astype("int64"), power.numpy().astype("int64")
    result = base ** abs(power) * ((power >= 0) | (abs(base) == 1))
    return paddle.to_tensor(np.asarray(result)).astype(dtype)


@remedy("addcmul", kind="missing")
def torch_addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """Paddle has no addcmul."""
    input, tensor1, tensor2 = promote(input, tensor1, tensor2)
    return input + paddle.full([], value, input.dtype) * tensor1 * tensor2


@remedy("addcdiv", kind="missing")
def torch_addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """Paddle has no addcdiv."""
    if is_exact(tensor1) and is_exact(tensor2):
        raise RuntimeError("addcdiv does not divide integers")
    input, tensor1, tensor2 = promote(input, tensor1, tensor2)
    return input + value * tensor1 / tensor2


@remedy("clamp clip", kind="fault")
def torch_clamp(input: Tensor, min: Operand = None, max: Operand = None) -> Tensor:
    """Paddle's clip reads one number from a tensor of bounds, and turns an infinity into the
    largest float when a bound is left out."""
    if not paddle.is_tensor(input):
        raise TypeError("clamp takes a tensor first")
    bounds = [each for each in (min, max) if each is not None]
    if not bounds:
        raise RuntimeError("clamp needs a min or a max")
    input, *bounds = promote(input, *bounds)
    if min is not None:
        input = paddle.where((input >= bounds[0]) | (input != input), input, bounds[0])
    if max is not None:
        input = paddle.where((input <= bounds[-1]) | (input != input), input, bounds[-1])
    return input


@remedy("clamp_min", kind="missing")
def torch_clamp_min(input: Tensor, min: Operand) -> Tensor:
    """Paddle has no clamp_min."""
    return torch_clamp(input, min=min)


@remedy("clamp_max", kind="missing")
def torch_clamp_max(input: Tensor, max: Operand) -> Tensor:
    """Paddle has no clamp_max."""
    return torch_clamp(input, max=max)


@remedy("lerp", kind="intended")
def torch_lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """torch's lerp measures from the nearer end, which shows at infinities."""
    weight = weight if paddle.is_tensor(weight) else paddle.full([], weight, input.dtype)
    gap = end - input
    return paddle.where(weight.abs() < 0.5, input + weight * gap, end - gap * (1 - weight))


@remedy("sign sgn", kind="intended")
def torch_sign(input: Tensor) -> Tensor:
    """The sign of NaN is NaN in Paddle, and 0 in torch."""
    if input.is_complex():
        return paddle.sgn(input)
    if input.dtype == paddle.bool:
        return input.clone()
    return paddle.sign(filled(input, input != input, 0))


@remedy("sqrt", kind="fault")
def torch_sqrt(input: Tensor) -> Tensor:
    """Paddle's vectorised square root of infinity is NaN."""
    if input.is_complex():
        return paddle.sqrt(input)
    return filled(paddle.sqrt(input), input == math.inf, math.inf)


@remedy("erfinv special.erfinv", kind="fault")
def torch_erfinv(input: Tensor) -> Tensor:
    """Beyond -1 and 1 Paddle's erfinv is not NaN."""
    return filled(paddle.erfinv(input), ~(input.abs() <= 1), math.nan)


@remedy("exp2 special.exp2", kind="missing")
def torch_exp2(input: Tensor) -> Tensor:
    """Paddle has no exp2."""
    return paddle.full([], 2, input.dtype) ** input


@remedy("sinc special.sinc", kind="fault")
def torch_sinc(input: Tensor) -> Tensor:
    """Paddle's sinc gives 1 for NaN and for infinities."""
    angle = math.pi * filled(input, input == 0, 1)
    return filled(angle.sin() / angle, input == 0, 1)


@remedy("hypot", kind="fault")
def torch_hypot(input: Tensor, other: Tensor) -> Tensor:
    """Paddle's hypot squares its operands, so it overflows early and gives NaN for infinity."""
    larger = paddle.maximum(input.abs(), other.abs()).detach()
    scale = filled(larger, larger == 0, 1)
    result = scale * ((input / scale).square() + (other / scale).square()).sqrt()
    return filled(result, input.isinf() | other.isinf(), math.inf)


@remedy("logaddexp", kind="fault", link="https://github.com/PaddlePaddle/Paddle/issues/79462")
def torch_logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """Paddle's logaddexp of two equal infinities is NaN."""
    same = input.isinf() & (input == other)
    result = paddle.logaddexp(filled(input, same, 0), filled(other, same, 0))
    return paddle.where(same, input, result)


@remedy("xlogy special.xlogy", kind="missing")
def torch_xlogy(input: Tensor, other: Tensor) -> Tensor:
    """Paddle has no xlogy."""
    return input * filled(other, (input == 0) & (other == other), 1).log()


@remedy("frexp", kind="intended")
def torch_frexp(input: Tensor) -> tuple[Tensor, ...]:
    """Paddle's frexp returns the exponent as a float, and mishandles NaN and infinities."""
    wide = input.astype("float64")
    exponent = np.frexp(wide.numpy())[1]
    half = exponent // 2  # in two steps, as 2**-exponent may overflow
    mantissa = wide * paddle.to_tensor(0.5**half) * paddle.to_tensor(0.5 ** (exponent - half))
    Parts = collections.namedtuple("Parts", "mantissa exponent")
    return Parts(mantissa.astype(input.dtype), paddle.to_tensor(exponent))


@remedy("polygamma special.polygamma", kind="fault")
def torch_polygamma(n: Operand, input: Operand) -> Tensor:
    """Paddle's polygamma takes the order last, and is wrong for order 1 below 0."""
    if paddle.is_tensor(n):  # as a method
        n, input = input, n
    if n != 1:
        return paddle.polygamma(input, n)
    low = input < 0.5
    values = paddle.polygamma(paddle.where(low, 1 - input, input), 1)
    mirrored = (math.pi / (math.pi * filled(input, ~low, 0.5)).sin()).square() - values
    return filled(paddle.where(low, mirrored, values), input == math.inf, 0)


@remedy("isclose", kind="intended")
def torch_isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Paddle's isclose does not broadcast, and accepts a negative tolerance."""
    if dtype_of(input) != dtype_of(other) or min(rtol, atol) < 0:
        raise RuntimeError("isclose takes tensors of one type, and no negative tolerance")
    gap = (as_float(input) - as_float(other)).abs()
    close = (input == other) | (gap.isfinite() & (gap <= atol + rtol * as_float(other).abs()))
    return close | ((input != input) & (other != other)) if equal_nan else close


@remedy("allclose", kind="intended")
def torch_allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Paddle's allclose returns a tensor and does not broadcast. torch's returns a bool."""
    return bool(torch_isclose(input, other, rtol, atol, equal_nan).all())


@remedy("F.threshold threshold", kind="missing")
def torch_threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Paddle has no threshold."""
    result = filled(input, input <= threshold, value)
    return write(input, result) if inplace else result


@remedy("F.relu relu", kind="fault")
def torch_relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Paddle's relu turns NaN into 0 and rejects integers, and is only in nn.functional."""
    if input.dtype == paddle.bool:
        raise RuntimeError("relu does not take bools")
    return torch_threshold(input, 0, 0, inplace)


@remedy("F.hardtanh", kind="missing")
def torch_hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Paddle's hardtanh names its bounds otherwise, and rejects integers."""
    if min_val > max_val:
        raise ValueError("min_val cannot be greater than max_val")
    result = filled(filled(input, input <= min_val, min_val), input >= max_val, max_val)
    return write(input, result) if inplace else result


@remedy("F.relu6", kind="missing")
def torch_relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Paddle's relu6 rejects integers and `inplace`."""
    return torch_hardtanh(input, 0, 6, inplace)


@remedy("F.logsigmoid", kind="fault")
def torch_logsigmoid(input: Tensor) -> Tensor:
    """Paddle's logsigmoid of minus infinity is NaN."""
    return filled(paddle.nn.functional.log_sigmoid(input), input == -math.inf, -math.inf)


@remedy("F.softshrink", kind="fault")
def torch_softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Paddle's softshrink of an infinity is NaN."""
    if lambd < 0:
        raise RuntimeError(f"lambd must be 0 or more, not {lambd}")
    return filled(input - lambd * input.sign(), input.abs() <= lambd, 0)


@remedy("F.softmin", kind="missing")
def torch_softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """Paddle has no softmin."""
    return paddle.compat.nn.functional.softmax(-input.astype(dtype or input.dtype), dim)


@remedy("F.dropout", kind="intended")
def torch_dropout(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Paddle's third argument is an axis, and at p=1 it drops NaN and infinities too."""
    dropped = paddle.nn.functional.dropout(input, p, training=training)
    result = input * paddle.zeros_like(input) if training and p == 1 else dropped
    return write(input, result) if inplace else result


@remedy("ldexp", kind="intended")
def torch_ldexp(input: Tensor, other: Tensor) -> Tensor:
    """Paddle's ldexp returns float32 for 16-bit floats."""
    if not (paddle.is_tensor(input) and paddle.is_tensor(other)):
        raise TypeError("ldexp takes two tensors")
    two, input, other = promote(2.0, input, other)
    return input * two**other


@remedy("exp", kind="fault")
def torch_exp(input: Tensor) -> Tensor:
    """Paddle's exp of complex128 is only as exact as that of complex64."""
    if not input.is_complex():
        return input.exp()
    size, angle = input.real().exp(), input.imag()
    return paddle.complex(
        size * angle.cos(), filled(size, size.isinf() & (angle == 0), 0) * angle.sin()
    )


@remedy("sigmoid special.expit", kind="fault")
def torch_sigmoid(input: Tensor) -> Tensor:
    """Paddle's sigmoid of complex128 is only as exact as that of complex64."""
    return 1 / (1 + torch_exp(-input)) if input.is_complex() else input.sigmoid()


@remedy("remainder Tensor.__mod__", kind="fault")
def torch_remainder(input: Operand, other: Operand) -> Tensor:
    """Paddle's gradient for the divisor is off by one where the quotient is nearly whole."""
    input, other = promote(input, other)
    rest = input % other.detach()
    if other.stop_gradient:
        return rest
    return rest - ((input - rest) / other).round().detach() * (other - other.detach())


@remedy("nextafter", kind="missing")
def torch_nextafter(input: Tensor, other: Tensor) -> Tensor:
    """Paddle's nextafter has no gradient."""
    input, other = promote(input, other)
    zeros = [filled(x - x.detach(), ~x.isfinite() | (input == other), 0) for x in (input, other)]
    return paddle.nextafter(input, other).detach() - (0 * zeros[1] - zeros[0])


@remedy("real", kind="intended")
def torch_real(input: Tensor) -> Tensor:
    """In Paddle `real` is a method, and only for complex numbers."""
    return input.real() if input.is_complex() else input


@remedy("F.softmax softmax special.softmax", kind="intended")
def torch_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """Without a `dim` Paddle's softmax takes the last, and torch's the first or the second."""
    return paddle.compat.nn.functional.softmax(input.astype(dtype or input.dtype), dim)
