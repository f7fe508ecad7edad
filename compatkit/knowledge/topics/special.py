"""The functions of `torch.special`."""

import math

import paddle
from paddle import Tensor

from . import Function, Operand, remedy
from .basics import as_float, filled, promote


@remedy("digamma special.digamma special.psi", kind="fault")
def torch_digamma(input: Tensor) -> Tensor:
    """In float32 the gradient of Paddle's digamma breaks down below about -7."""
    return paddle.digamma(input.astype("float64")).astype(as_float(input).dtype)


@remedy("igammac special.gammaincc", kind="intended")
def torch_igammac(input: Tensor, other: Tensor) -> Tensor:
    """Paddle's gammaincc does not broadcast, and raises where torch gives NaN."""
    a, x = paddle.broadcast_tensors(promote(input, other))
    undefined = ~((a >= 0) & (x >= 0)) | ((a == 0) & (x == 0))
    result = paddle.gammaincc(filled(a, undefined, 1), filled(x, undefined, 1))
    return filled(filled(result, a == 0, 0), undefined, math.nan)


@remedy("igamma special.gammainc", kind="intended")
def torch_igamma(input: Tensor, other: Tensor) -> Tensor:
    """Paddle's gammainc does not broadcast, and raises where torch gives NaN."""
    return 1 - torch_igammac(input, other)


@remedy("special.entr", kind="missing")
def torch_entr(input: Tensor) -> Tensor:
    """Paddle has no entr."""
    return filled(-input * filled(input, input <= 0, 1).log(), input < 0, -math.inf)


@remedy("special.spherical_bessel_j0", kind="missing")
def torch_spherical_bessel_j0(input: Tensor) -> Tensor:
    """Paddle has no spherical_bessel_j0."""
    return filled(filled(input.sin() / input, input == 0, 1), input.isinf(), 0).detach()


def by_recurrence(x: Operand, n: Operand, first: Function, step: Function) -> Tensor:
    """The polynomial of degree n, where p[0] is 1 and p[k + 1] is step(x, k, p[k], p[k - 1])."""
    x, n = (as_float(each).detach() for each in promote(x, n))
    n, wide = n.trunc(), x.astype("float64")
    before, now = paddle.ones_like(wide), first(wide)
    result = paddle.where(n == 0, before, paddle.zeros_like(wide))
    for k in range(1, int(n.max()) + 1 if n.size else 0):
        result = paddle.where(n == k, now, result)
        before, now = now, step(wide, k, now, before)
    return result.astype(x.dtype)


def chebyshev(x: Operand, n: Operand, kind: str) -> Tensor:
    slope, shift = {"t": (1, 0), "u": (2, 0), "v": (2, -1), "w": (2, 1)}[kind]
    return by_recurrence(x, n, lambda x: slope * x + shift, lambda x, k, p, q: 2 * x * p - q)
