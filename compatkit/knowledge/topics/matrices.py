"""The matrix functions that torch has outside `linalg`."""

import collections
import math

import paddle
from paddle import Tensor

from . import remedy
from .basics import as_float, promote
from .linalg import torch_addmm, torch_pinv, torch_svd


@remedy("svd", kind="intended")
def torch_svd_with_v(
    input: Tensor, some: bool = True, compute_uv: bool = True
) -> tuple[Tensor, ...]:
    """Paddle's svd returns the conjugate transpose of V, and its flag is the opposite of `some`."""
    u, s, vh = torch_svd(input, not (some and compute_uv))
    u, v = (each if compute_uv else paddle.zeros_like(each) for each in (u, vh.conj().mT))
    Factors = collections.namedtuple("Factors", "U S V")
    return Factors(u, s, v)


@remedy("pinverse", kind="fault")
def torch_pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """Paddle's pinv does not conjugate complex factors."""
    return torch_pinv(input, rcond)


@remedy("cholesky_solve", kind="intended")
def torch_cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """Paddle's cholesky_solve gives no gradient to the factor's other triangle, as torch's does."""
    factor = input2.conj().mT if upper else input2
    low, solve = factor.detach().tril(), paddle.linalg.triangular_solve
    if not factor.stop_gradient:  # adds zero, through which the gradient flows
        change = (factor - factor.detach()) @ low.conj().mT
        input = input - (change + change.conj().mT) @ torch_cholesky_solve(input.detach(), low)
    return solve(low.conj().mT, solve(low, input, upper=False))


@remedy("cholesky_inverse", kind="fault")
def torch_cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """Paddle's cholesky_inverse reads both triangles, does not conjugate, and takes no batch."""
    return torch_cholesky_solve(paddle.eye(input.shape[-1]).astype(input.dtype), input, upper)


@remedy("matrix_exp linalg.matrix_exp", kind="fault")
def torch_matrix_exp(input: Tensor) -> Tensor:
    """The gradient of Paddle's matrix_exp is wrong for a matrix with a large norm."""
    wide = input.astype("complex128" if input.is_complex() else "float64")
    halvings = max(math.frexp(float(wide.abs().sum(-1).max()))[1], 0) if input.size else 0
    result = identity = paddle.eye(input.shape[-1]).astype(wide.dtype)
    for k in range(18, 0, -1):  # Taylor's series, which is exact in float64 for a norm below 1
        result = identity + wide @ result * (0.5**halvings / k)
    for _ in range(halvings):
        result = result @ result
    return result.astype(input.dtype)


@remedy("addr", kind="missing")
def torch_addr(
    input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """Paddle has no addr."""
    return torch_addmm(*promote(input, vec1[:, None], vec2[None]), beta=beta, alpha=alpha)


@remedy("vdot", kind="missing")
def torch_vdot(input: Tensor, other: Tensor) -> Tensor:
    """Paddle has only dot, which does not conjugate."""
    return paddle.dot(input.conj(), other)


@remedy("cov", kind="intended")
def torch_cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """Paddle's cov takes no integers and no correction above 1, and centres only one factor."""
    rows = as_float(input if input.ndim == 2 else input.reshape([1, -1]))
    ones = paddle.ones(rows.shape[1:], rows.abs().dtype)
    f, a = (ones if each is None else each.astype(ones.dtype) for each in (fweights, aweights))
    if input.ndim > 2 or not f.shape == a.shape == ones.shape or ((f < 0) | (a < 0)).any():
        raise RuntimeError("cov takes a matrix, and for each column a weight of 0 or more")
    weights, total = f * a, (f * a).sum()
    gaps = rows - (rows * weights).sum(1, keepdim=True) / total
    count = (total - correction * (weights * a).sum() / total).clip(0)
    return (gaps @ (gaps * weights).conj().T / count).squeeze()


@remedy("sparse.mm spmm", kind="missing")
def sparse_mm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """On the CPU, Paddle cannot multiply a sparse matrix."""
    if not mat1.is_sparse():
        return mat1 @ mat2
    mat1 = mat1.to_sparse_coo(2) if mat1.is_sparse_csr() else mat1
    (rows, columns), zeros = mat1.indices(), mat2.new_zeros([mat1.shape[0], mat2.shape[1]])
    return zeros.index_add(rows, 0, mat2.index_select(columns) * mat1.values()[:, None])
