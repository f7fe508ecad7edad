"""Tensor ops that Paddle lacks, and that one expression can say."""

from __future__ import annotations

from .writing import call, spelling


@spelling("Tensor.H Tensor.mH adjoint", "missing")
def adjoint(input: str) -> str:
    """Paddle has no conjugate transpose."""
    return f"{input}.conj().mT"


@spelling("{diagonal,expand,permute,squeeze,t,transpose,unfold,unsqueeze}_copy", "missing")
def copied(name: str, input: str, *args: str, **kwargs: str) -> str:
    """Paddle has only the view, so that is cloned."""
    return f"{call(f'{input}.{name}', *args, **kwargs)}.clone()"


@spelling("as_strided_copy", "missing")
def copied_by_strides(*args: str, **kwargs: str) -> str:
    """Paddle has only the view, so that is cloned."""
    return f"{call('torch_as_strided', *args, **kwargs)}.clone()"


@spelling("{unbind,split_with_sizes}_copy", "missing")
def each_copied(name: str, input: str, *args: str) -> str:
    """Paddle has only the views, so they are cloned."""
    return f"tuple(map(paddle.clone, {call(f'{input}.{name}', *args)}))"


@spelling("alias_copy view_copy", "missing")
def cloned(input: str, size: str | None = None) -> str:
    """Paddle has only the view, so that is cloned."""
    return f"{input}.reshape({size}).clone()" if size else f"{input}.clone()"


@spelling("Tensor.{dsplit,hsplit,vsplit,broadcast_to}")
def listed(name: str, input: str, *numbers: str) -> str | None:
    """Paddle takes the numbers as one list."""
    return f"{input}.{name}([{', '.join(numbers)}])" if len(numbers) > 1 else None


@spelling("resolve_conj resolve_neg", "missing")
def resolved(input: str) -> str:
    """Paddle conjugates and negates at once, so there is nothing to resolve."""
    return input


@spelling("from_numpy")
def shared(ndarray: str) -> str:
    """Paddle's from_numpy copies the array, where torch's shares its memory."""
    return call("paddle.from_dlpack", ndarray)


@spelling("zero_", "missing")
def zeroed(input: str) -> str:
    """Paddle has zero_ only as a method."""
    return f"{input}.zero_()"


@spelling("fill", "missing")
def filled(input: str, value: str) -> str:
    """Paddle calls it full_like."""
    return call("paddle.full_like", input, value)


@spelling("rsub", "missing")
def subtracted(input: str, other: str, *, alpha: str | None = None) -> str:
    """Paddle has no rsub."""
    return f"({other} - {alpha} * {input})" if alpha else f"({other} - {input})"


@spelling("result_type", "missing")
def promoted_type(tensor1: str, tensor2: str) -> str:
    """Paddle has no result_type, and promotes by other rules."""
    return f"promote({tensor1}, {tensor2})[0].dtype"


@spelling("special.chebyshev_polynomial_{t,u,v,w}", "missing")
def chebyshev(kind: str, x: str, n: str) -> str:
    """Paddle has no Chebyshev polynomials."""
    return f"chebyshev({x}, {n}, '{kind}')"


@spelling("special.shifted_chebyshev_polynomial_{t,u,v,w}", "missing")
def shifted_chebyshev(kind: str, x: str, n: str) -> str:
    """Paddle has no Chebyshev polynomials."""
    return f"chebyshev(2 * {x} - 1, {n}, '{kind}')"


@spelling(
    "special.{hermite_polynomial_h,hermite_polynomial_he,laguerre_polynomial_l,legendre_polynomial_p}",
    "missing",
)
def orthogonal(name: str, x: str, n: str) -> str:
    """Paddle has no orthogonal polynomials."""
    first, step = {
        "h": ("2 * x", "2 * (x * p - k * q)"),
        "he": ("x", "x * p - k * q"),
        "l": ("1 - x", "((2 * k + 1 - x) * p - k * q) / (k + 1)"),
        "p": ("x", "((2 * k + 1) * x * p - k * q) / (k + 1)"),
    }[name.rpartition("_")[2]]
    return call("by_recurrence", x, n, f"lambda x: {first}", f"lambda x, k, p, q: {step}")


_LOW, _HIGH = "-paddle.inf", "paddle.inf"
_NEUTRAL = {"sum": "0", "prod": "1", "amin": _HIGH, "argmin": _HIGH, "cumsum": "0", "cumprod": "1"}


def _masked(name: str, input: str, mask: str, dtype: str | None) -> str:
    if mask == "None" and not dtype:
        return input
    return call("masked_out", input, mask, _NEUTRAL.get(name, _LOW), dtype)


@spelling("masked.{sum,prod,amax,amin,argmax,argmin,logsumexp}", "missing")
def masked_reduction(
    name: str,
    input: str,
    dim: str = "None",
    *,
    keepdim: str | None = None,
    dtype: str | None = None,
    mask: str = "None",
) -> str:
    """Paddle has no masked ops, so what is masked out gets a value that does not count."""
    text = call(f"torch_{name}", _masked(name, input, mask, dtype), dim, keepdim)
    return f"{text}.astype({dtype or f'{input}.dtype'})" if "arg" in name else text  # as torch does


@spelling("masked.{cumsum,cumprod,softmax,log_softmax,softmin}", "missing")
def masked_along(
    name: str, input: str, dim: str, *, dtype: str | None = None, mask: str = "None"
) -> str:
    """Paddle has no masked ops, so what is masked out gets a value that does not count."""
    name, input = ("softmax", f"-{input}") if name == "softmin" else (name, input)
    return call(f"torch_{name}", _masked(name, input, mask, dtype), dim)


@spelling("masked.logaddexp", "missing")
def masked_logaddexp(
    input: str, other: str, *, input_mask: str = "None", other_mask: str = "None"
) -> str:
    """Paddle has no masked ops, so what is masked out gets a value that does not count."""
    given = _masked("", input, input_mask, None), _masked("", other, other_mask, None)
    return call("torch_logaddexp", *given)


@spelling("masked.mean", "missing")
def masked_mean(
    input: str, dim: str = "None", *, keepdim: str = "False", mask: str = "None"
) -> str:
    """Paddle has no masked ops."""
    return call("masked_mean", input, dim, keepdim, mask)


@spelling("masked.{var,std}", "missing")
def masked_spread(
    name: str,
    input: str,
    dim: str = "None",
    unbiased: str = "True",
    *,
    correction: str | None = None,
    keepdim: str = "False",
    mask: str = "None",
) -> str:
    """Paddle has no masked ops."""
    variance = call("masked_var", input, dim, keepdim, mask, correction or unbiased)
    return variance if name == "var" else f"{variance}.sqrt()"
