"""Matrix products, factorisations, norms and distances."""

import collections
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from . import DType, Sizes, remedy
from .basics import checked_dim, filled, is_exact, picked, promote, sizes_in
from .reductions import torch_vector_norm


@remedy("addmm baddbmm", kind="intended")
def torch_addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """Paddle's addmm and baddbmm broadcast their first argument less freely."""
    product = paddle.matmul(mat1, mat2)
    product = product * paddle.full([], alpha, product.dtype)
    added = paddle.expand(input, product.shape) * paddle.full([], beta, product.dtype)
    return product + added if beta else product


@remedy("linalg.cross", kind="intended")
def torch_linalg_cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """Paddle's cross does not broadcast."""
    if input.ndim != other.ndim or {input.shape[dim], other.shape[dim]} != {3}:
        raise RuntimeError("cross takes tensors of one rank, with 3 elements along dim")
    return paddle.cross(*paddle.broadcast_tensors([input, other]), dim)


@remedy("cross", kind="intended")
def torch_cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Paddle's cross does not broadcast."""
    first = next((d for d, size in enumerate(input.shape) if size == 3), -1)
    return torch_linalg_cross(input, other, dim=first if dim is None else dim)


@remedy("linalg.householder_product orgqr", kind="fault")
def torch_householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """Paddle's householder_product writes ones into the diagonal of its input."""
    if input.ndim < 2 or not input.shape[-2] >= input.shape[-1] >= tau.shape[-1]:
        raise RuntimeError("expected no more reflectors than columns, nor columns than rows")
    identity = paddle.eye(*input.shape[-2:], dtype=input.dtype)
    return torch_ormqr(input, tau, identity + paddle.zeros_like(input))


@remedy("ormqr", kind="fault")
def torch_ormqr(
    input: Tensor, tau: Tensor, other: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    """Paddle's ormqr writes into its input, and needs it to be square."""
    size = input.shape[-2]
    q = paddle.eye(size, dtype=input.dtype)
    below = paddle.tril(input, -1) + paddle.eye(size, input.shape[-1], dtype=input.dtype)
    for i in range(tau.shape[-1]):
        v = below[..., i : i + 1]
        q = q - tau[..., i, None, None] * (q @ v) @ v.conj().mT
    q = q.conj().mT if transpose else q
    return q @ other if left else other @ q


def as_real_matrix(A: Tensor) -> Tensor:
    """The real matrix that does to stacked real and imaginary parts what `A` does to a vector."""
    real, imag = A.real(), A.imag()
    return paddle.concat([paddle.concat([real, -imag], -1), paddle.concat([imag, real], -1)], -2)


@remedy("linalg.svdvals", kind="fault")
def torch_svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """Paddle's svdvals flattens the batch dimensions, and takes no complex numbers."""
    shape = [*A.shape[:-2], min(A.shape[-2:])]
    if A.is_complex() and 0 not in shape:
        return torch_svdvals(as_real_matrix(A))[..., ::2]
    return (
        paddle.zeros(shape, A.abs().dtype)
        if 0 in shape
        else paddle.linalg.svdvals(A).reshape(shape)
    )


@remedy("linalg.svd", kind="intended")
def torch_svd(
    A: Tensor, full_matrices: bool = True, *, driver: str | None = None
) -> tuple[Tensor, ...]:
    """Paddle's svd is reduced by default, and its results have no names."""
    parts = list(paddle.linalg.svd(A, full_matrices))
    if full_matrices and 0 in A.shape[-2:]:
        parts[::2] = (
            paddle.zeros_like(x) + paddle.eye(x.shape[-1], dtype=A.dtype) for x in parts[::2]
        )
    return collections.namedtuple("SVD", "U S Vh")(*parts)


@remedy("linalg.lu", kind="intended")
def torch_lu(A: Tensor, *, pivot: bool = True) -> tuple[Tensor, ...]:
    """Paddle's lu returns the packed factors and pivots, where torch's returns P, L and U."""
    parts = paddle.linalg.lu_unpack(*paddle.linalg.lu(A, pivot))
    return collections.namedtuple("LU", "P L U")(*parts)


class _LinAlgError(RuntimeError):
    """Named as torch's is."""


@remedy("linalg.matrix_norm", kind="fault")
def torch_matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """Paddle's matrix norm of order -2 is wrong."""
    dims = [checked_dim(each, A.ndim) for each in dim]
    if (
        is_exact(A)
        or len(set(dims)) != 2
        or ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
    ):
        raise RuntimeError(f"no matrix norm of order {ord} over {dim} of {A.dtype}")
    shape = [1 if d in dims else n for d, n in enumerate(A.shape) if keepdim or d not in dims]
    A = paddle.moveaxis(A.astype(dtype or A.dtype), dims, [-2, -1])
    if ord == "fro":
        return torch_vector_norm(A, 2, (-2, -1)).reshape(shape)
    if ord in ("nuc", 2, -2):
        if bool((A != A).any()):
            raise _LinAlgError("a matrix with NaN has no singular values")
        sizes = torch_svdvals(A)
    else:
        sizes = A.abs().sum(-2 if ord in (1, -1) else -1)
    if ord == "nuc" or (float(ord) > 0 and not sizes.shape[-1]):
        return sizes.sum(-1).reshape(shape)
    return torch_vector_norm(sizes, float(ord) * math.inf, -1).reshape(shape)


@remedy("linalg.norm", kind="fault")
def torch_linalg_norm(
    A: Tensor,
    ord: float | str | None = None,
    dim: Sizes | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """Paddle's norm of order -2 is wrong, and its infinite orders pass over NaN."""
    dims = list(range(A.ndim)) if dim is None else sizes_in([dim])
    if len(dims) not in (1, 2) and not (ord is None and dim is None):
        raise RuntimeError("a norm is over one dimension or two")
    if ord is not None and (len(dims) == 2 or isinstance(ord, str)):
        return torch_matrix_norm(A, ord, dims, keepdim, dtype=dtype)
    return torch_vector_norm(A, 2 if ord is None else ord, dims, keepdim, dtype=dtype)


@remedy("norm", kind="intended")
def torch_norm(
    input: Tensor,
    p: float | str = "fro",
    dim: Sizes | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    """Over two dimensions Paddle's norm is a matrix norm, and torch's that of all the elements."""
    if p == "nuc":
        return torch_matrix_norm(input, p, sizes_in([dim or [0, 1]]), keepdim, dtype=dtype)
    return torch_vector_norm(
        input, 2 if p in ("fro", None) else float(p), dim, keepdim, dtype=dtype
    )


@remedy("renorm", kind="fault")
def torch_renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Paddle's renorm is wrong for p=inf."""
    if p <= 0 or maxnorm < 0 or input.ndim < 2:
        raise RuntimeError("renorm needs p above 0, maxnorm of 0 or more, and two dimensions")
    others = [d for d in range(input.ndim) if d != checked_dim(dim, input.ndim)]
    norms = torch_vector_norm(input, p, others, True)
    return input * filled(maxnorm / (norms + 1e-7), ~(norms > maxnorm), 1)


@remedy("F.normalize", kind="fault")
def torch_normalize(input: Tensor, p: float = 2.0, dim: Sizes = 1, eps: float = 1e-12) -> Tensor:
    """Paddle's normalize is wrong on a 0-d tensor, and takes one dimension only."""
    norms = torch_vector_norm(input, p, dim, True)
    return input / filled(norms, norms < eps, eps)


@remedy("F.cosine_similarity cosine_similarity", kind="intended")
def torch_cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Paddle bounds the product of the norms by eps, where torch bounds each of them."""
    x1, x2 = paddle.broadcast_tensors(promote(x1, x2))
    return (torch_normalize(x1, 2, dim, eps) * torch_normalize(x2, 2, dim, eps)).sum(dim)


@remedy("F.pairwise_distance pairwise_distance", kind="intended")
def torch_pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """Paddle's pairwise_distance names its arguments otherwise, and rejects integers."""
    x1, x2, eps = promote(x1, x2, eps)
    return torch_vector_norm(x1 - x2 + eps, p, -1, keepdim)


@remedy("cdist", kind="fault")
def torch_cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """Paddle's cdist loses NaN for p=0 and p=inf."""
    if p < 0 or min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise RuntimeError("cdist takes rows of one length, and p of 0 or more")
    gaps = x1.unsqueeze(-2) - x2.unsqueeze(-3)
    if p == 0 or not gaps.shape[-1]:
        return gaps.abs().sign().sum(-1)
    return torch_vector_norm(gaps, p, -1)


@remedy("F.pdist pdist", kind="fault")
def torch_pdist(input: Tensor, p: float = 2) -> Tensor:
    """Paddle's pdist loses NaN for p=0 and p=inf."""
    if input.ndim != 2:
        raise RuntimeError("pdist takes a matrix")
    above = np.flatnonzero(~np.tri(len(input), dtype=bool))
    return picked(torch_cdist(input, input, p).flatten(), 0, above)


@remedy("trace", kind="intended")
def torch_trace(input: Tensor) -> Tensor:
    """Paddle's trace accepts more than two dimensions, and does not add integers up in int64."""
    if input.ndim != 2:
        raise RuntimeError(f"trace takes a matrix, not {input.ndim} dimensions")
    return (input.astype("int64") if is_exact(input) else input).diagonal().sum()


class PinvGradient(paddle.autograd.PyLayer):
    """Ties a pseudo-inverse to its matrix. Through svd, equal singular values have no gradient."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, inverse: Tensor) -> Tensor:
        ctx.save_for_backward(A, inverse)
        return inverse.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        A, P = ctx.saved_tensor()
        P = PinvGradient.apply(A, P)
        G, H = grad.conj().mT, P.conj().mT
        return (G - A @ (P @ G)) @ P @ H + H @ P @ (G - G @ P @ A) - H @ grad @ H, None


@remedy("linalg.pinv", kind="intended")
def torch_pinv(
    A: Tensor,
    rcond: float | None = None,
    hermitian: bool = False,
    *,
    atol: float | None = None,
    rtol: float | None = None,
) -> Tensor:
    """Paddle's pinv keeps singular values down to 1e-15 of the largest, even in float32."""
    if 0 in A.shape:
        return A.mT.clone()
    M = A.detach()
    u, sizes, vh = paddle.linalg.svd(M.tril() + M.tril(-1).conj().mT if hermitian else M)
    rtol = rtol if rcond is None else rcond
    if rtol is None:
        rtol = 0 if atol else paddle.finfo(sizes.dtype).eps * max(A.shape[-2:])
    small = (sizes <= rtol * sizes[..., :1]) | (sizes <= (atol or 0))
    inverses = filled(1 / filled(sizes, small, 1), small, 0).astype(A.dtype)
    return PinvGradient.apply(A, vh.conj().mT @ (inverses[..., None] * u.conj().mT))


@remedy("linalg.lstsq", kind="intended")
def torch_lstsq(
    A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> tuple[Tensor, ...]:
    """Paddle's lstsq has no gradient, takes no complex numbers, and returns the rank as int32."""
    vectors = B.ndim == 1 or B.shape == A.shape[:-1]
    B, sizes = B[..., None] if vectors else B, torch_svdvals(A.detach())
    rcond = paddle.finfo(sizes.dtype).eps * max(A.shape[-2:]) if rcond is None else rcond
    solution = torch_pinv(A, 0 if driver == "gels" else rcond) @ B
    rank, nothing = (sizes > rcond * sizes[..., :1]).sum(-1), paddle.zeros([0], sizes.dtype)
    is_tall = A.shape[-2] > A.shape[-1] and (driver == "gels" or bool((rank == A.shape[-1]).all()))
    has_residuals = is_tall and driver not in (None, "gelsy")
    Fit = collections.namedtuple("Fit", "solution residuals rank singular_values")
    return Fit(
        solution[..., 0] if vectors else solution,
        (A @ solution - B).abs().square().sum(-2) if has_residuals else nothing,
        nothing.astype("int64") if driver == "gels" else rank,
        sizes if driver in ("gelsd", "gelss") else nothing,
    )


@remedy("linalg.eigh", kind="intended")
def torch_eigh(A: Tensor, UPLO: str = "L") -> tuple[Tensor, ...]:
    """Paddle's eigh gives a batch's eigenvalues a wrong gradient, and its results have no names."""
    values, vectors = paddle.linalg.eigh(A, UPLO)
    if A.ndim > 2 and not A.stop_gradient:
        fixed = vectors.detach()
        values = values.detach() + (fixed.conj() * ((A - A.detach()) @ fixed)).sum(-2)
    values = values.real() if values.is_complex() else values
    Eigh = collections.namedtuple("Eigh", "eigenvalues eigenvectors")
    return Eigh(values, vectors)


@remedy("linalg.eigvalsh", kind="fault")
def torch_eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """Paddle's eigvalsh has a wrong gradient for a batch."""
    return torch_eigh(A, UPLO)[0]


@remedy("linalg.solve", kind="intended")
def torch_solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """Paddle's solve takes no complex numbers, and misreads an empty batch of vectors."""
    if B.ndim == 1 or (B.ndim < A.ndim and B.shape == A.shape[:-1]):
        return torch_solve(A, B[..., None], left=left)[..., 0]
    if not left:
        return torch_solve(A.mT, B.mT).mT
    if not A.is_complex():
        return paddle.linalg.solve(A, B)
    parts = paddle.linalg.solve(as_real_matrix(A), paddle.concat([B.real(), B.imag()], -2))
    return paddle.complex(*parts.chunk(2, -2))


@remedy("linalg.solve_triangular", kind="fault")
def torch_solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """Paddle's triangular_solve has no `left`, and may give the unused triangle a gradient."""
    if not left:
        return torch_solve_triangular(A.mT, B.mT, upper=not upper, unitriangular=unitriangular).mT
    A = A.triu(int(unitriangular)) if upper else A.tril(-int(unitriangular))
    return paddle.linalg.triangular_solve(A, B, upper, unitriangular=unitriangular)


@remedy("linalg.lu_solve", kind="intended")
def torch_linalg_lu_solve(
    LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    """Paddle's lu_solve takes the right-hand side first, and has no `left` or `adjoint`."""
    P, L, U = paddle.linalg.lu_unpack(LU, pivots)
    solve, B = paddle.linalg.triangular_solve, B if left else B.conj().mT
    if left == adjoint:
        X = P @ solve(L.conj().mT, solve(U.conj().mT, B, upper=False), upper=True)
    else:
        X = solve(U, solve(L, P.mT @ B, upper=False), upper=True)
    return X if left else X.conj().mT


@remedy("linalg.tensorinv", kind="missing")
def torch_tensorinv(A: Tensor, ind: int = 2) -> Tensor:
    """Paddle has no tensorinv."""
    inverse = paddle.linalg.inv(A.reshape([math.prod(A.shape[:ind]), -1]))
    return inverse.reshape([*A.shape[ind:], *A.shape[:ind]])


@remedy("linalg.tensorsolve", kind="missing")
def torch_tensorsolve(A: Tensor, B: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """Paddle has no tensorsolve."""
    A = paddle.moveaxis(A, list(dims), list(range(-len(dims), 0))) if dims else A
    return torch_solve(A.reshape([math.prod(B.shape), -1]), B.flatten()).reshape(A.shape[B.ndim :])


@remedy("linalg.matrix_power matrix_power", kind="fault")
def torch_matrix_power(input: Tensor, n: int) -> Tensor:
    """Paddle's matrix_power has a wrong gradient for complex numbers, and rejects integers."""
    if n < 0:
        return torch_matrix_power(paddle.linalg.inv(input), -n)
    if n < 2:
        return input.clone() if n else paddle.linalg.matrix_power(input, 0)
    half = torch_matrix_power(input, n // 2)
    return half @ half @ input if n % 2 else half @ half


@remedy("linalg.cond", kind="fault")
def torch_cond(A: Tensor, p: float | str | None = None) -> Tensor:
    """Paddle's cond fails on the gradient of complex matrices."""
    if p not in (None, 2, -2):
        return torch_matrix_norm(A, p) * torch_matrix_norm(paddle.linalg.inv(A), p)
    sizes = torch_svdvals(A)
    return sizes[..., -1] / sizes[..., 0] if p == -2 else sizes[..., 0] / sizes[..., -1]


@remedy("linalg.vander", kind="intended")
def torch_linalg_vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """Paddle's vander has falling powers, takes no batch, and keeps narrow integers."""
    x = paddle.atleast_1d(x.astype("int64") if is_exact(x) else x)
    powers = paddle.stack([paddle.ones_like(x)] + [x] * ((N or x.shape[-1]) - 1), -1)
    return powers.cumprod(-1)


@remedy("linalg.vecdot", kind="intended")
def torch_vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """Paddle's vecdot calls the dimension `axis`."""
    return paddle.linalg.vecdot(x, y, dim)


@remedy("F.bilinear bilinear", kind="missing")
def torch_bilinear(
    input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Paddle's bilinear takes only matrices of floats."""
    result = (input1.unsqueeze(-1) * input2.unsqueeze(-2)).flatten(-2) @ weight.flatten(1).mT
    return result if bias is None else result + bias
