"""Decides whether another answer is as right as torch's, where torch leaves the result open.

Ties in a sort, and the signs of eigenvectors, are such results. Each rule checks the candidate's
answer against the op's definition.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from ..core.observation import Observation
from ..core.tensors import leaves, to_array, widen


class Operand(Protocol):
    """A tensor that a call is given."""

    @property
    def dtype(self) -> str: ...
    @property
    def values(self) -> np.ndarray: ...


class Call(Protocol):
    """What the judge reads of a `calls.call.Call`. The op's input is the tensor `x`."""

    @property
    def api(self) -> str: ...
    @property
    def code(self) -> str: ...
    @property
    def tensors(self) -> Mapping[str, Operand]: ...


Arrays = list[np.ndarray]
Rule = Callable[[Call, np.ndarray, Arrays, Arrays], bool]
"""Given the input, the reference's outputs and the candidate's: is the candidate's valid too?"""

_DIM_POSITION = {"topk": 1, "kthvalue": 1}
_EPSILON = {
    "bfloat16": 2**-7, "float16": 2**-10, "complex32": 2**-10, "float32": 2**-23,
    "complex64": 2**-23, "float64": 2**-52, "complex128": 2**-52,
}  # fmt: skip


def _argument(call: Call, keyword: str, position: int, default: Any) -> Any:
    """A literal argument of the call. Position 0 is the one after the input."""
    node = ast.parse(call.code, mode="eval").body
    if not isinstance(node, ast.Call):
        raise ValueError("the code is no single call")
    after_the_input = node.args[1:] if call.code.startswith("torch.") else node.args
    given = [each.value for each in node.keywords if each.arg == keyword]
    given += after_the_input[position:]
    return ast.literal_eval(given[0]) if given else default


def _equal(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.array_equal(a, b, equal_nan=True))


def _close(call: Call, a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays agree in the first half of the digits that the input has."""
    scale = max(float(np.abs(a).max(initial=0)), 1)
    return bool(np.abs(a - b).max(initial=0) <= _EPSILON[call.tensors["x"].dtype] ** 0.5 * scale)


def _picked(call: Call, x: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, int]:
    """The elements that `indices` point at, and the axis. IndexError unless they are valid."""
    dim = _argument(call, "dim", _DIM_POSITION.get(call.api, 0), -1)
    x = np.atleast_1d(x)
    indices = indices if indices.ndim == x.ndim else np.expand_dims(indices, dim)
    if (indices < 0).any():
        raise IndexError
    return np.take_along_axis(x, indices, dim), dim


def _tied(call: Call, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    """Equal values, and indices that point at equal elements."""
    picked = (_picked(call, x, each[-1])[0] for each in (a, b))
    return all(map(_equal, a[:-1], b[:-1])) and _equal(*picked)


def _ordered(call: Call, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    """As `_tied`, with no index twice. A stable sort leaves nothing open."""
    picked, dim = _picked(call, x, b[-1])
    if "stable=True" in call.code or not np.diff(np.sort(b[-1], dim), axis=dim).all():
        return False
    if call.api == "topk" and not _argument(call, "sorted", 3, True):
        return _equal(picked, b[0]) and _equal(np.sort(a[0], dim), np.sort(b[0], dim))
    return _tied(call, x, a, b)


def _most_common(call: Call, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    """A value that is as common as the reference's, and an index that points at it."""
    (first, dim), (second, _) = (_picked(call, x, each[1]) for each in (a, b))
    counts = ((np.atleast_1d(x) == each).sum(dim).clip(1) for each in (first, second))  # NaN: 1
    return _equal(second.reshape(b[0].shape), b[0]) and _equal(*counts)


def _pooled(call: Call, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    """A pool's indices count through each plane of its input."""
    planes = x.shape[: -int(call.api[-2])]
    if len(a) != 2 or (b[1] < 0).any():
        return False
    flat = x.reshape(*planes, -1)
    picked = (np.take_along_axis(flat, each[1].reshape(*planes, -1), -1) for each in (a, b))
    return _equal(a[0], b[0]) and _equal(*picked)


def _adjoint(matrices: np.ndarray) -> np.ndarray:
    return np.asarray(matrices.conj().swapaxes(-1, -2))


def _same_basis(call: Call, a: np.ndarray, b: np.ndarray) -> bool:
    """The columns of `b` are orthonormal where those of `a` are."""
    return _close(call, _adjoint(a) @ a, _adjoint(b) @ b)


def _singular(call: Call, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    """Equal singular values, and orthonormal factors that have the same product."""

    def factors(u: np.ndarray, s: np.ndarray, v: np.ndarray) -> Arrays:
        v, rank = v if call.api == "svd" else _adjoint(v), s.shape[-1]
        return [u, v, s, u[..., :rank] * s[..., None, :] @ _adjoint(v[..., :rank])]

    a, b = factors(*a), factors(*b)
    checks = _same_basis, _same_basis, _close, _close
    return all(check(call, left, right) for check, left, right in zip(checks, a, b))


def _triangular(call: Call, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    """An orthonormal Q, an R that differs only in signs, and the same product."""
    product = not a[0].size or _close(call, a[0] @ a[1], b[0] @ b[1])
    return product and _same_basis(call, a[0], b[0]) and _close(call, abs(a[1]), abs(b[1]))


def _hermitian(call: Call, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    """Equal eigenvalues, and orthonormal vectors that give the same matrix."""
    rebuilt = (v * w[..., None, :] @ _adjoint(v) for w, v in (a, b))
    return _close(call, a[0], b[0]) and _same_basis(call, a[1], b[1]) and _close(call, *rebuilt)


def _spectrum(call: Call, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    """Equal eigenvalues in any order, and unit vectors that belong to them."""
    gaps = np.abs(a[0][..., :, None] - b[0][..., None, :])
    nearest = np.take_along_axis(b[0], gaps.argmin(-1), -1)
    if not (_close(call, a[0], nearest) and _close(call, a[0].sum(-1), b[0].sum(-1))):
        return False
    if len(b) == 1:
        return True
    lengths = (np.linalg.norm(each[1], axis=-2) for each in (a, b))
    return _close(call, *lengths) and _close(call, x @ b[1], b[1] * b[0][..., None, :])


_TIES = "the choice among equal elements"
_POOLS = (f"nn.functional.{kind}max_pool{n}d" for kind in ("", "adaptive_") for n in (1, 2, 3))
_RULES: dict[str, tuple[Rule, str]] = {
    **dict.fromkeys(("sort", "argsort", "topk"), (_ordered, "the order of equal elements")),
    **dict.fromkeys(("kthvalue", "median", "nanmedian", "cummax", "cummin"), (_tied, _TIES)),
    **dict.fromkeys(_POOLS, (_pooled, _TIES)),
    "mode": (_most_common, "the choice among the most common elements"),
    **dict.fromkeys(("svd", "linalg.svd"), (_singular, "the signs of the singular vectors")),
    **dict.fromkeys(("qr", "linalg.qr"), (_triangular, "the signs of the factors")),
    "linalg.eigh": (_hermitian, "the signs of the eigenvectors"),
    **dict.fromkeys(("linalg.eig", "linalg.eigvals"), (_spectrum, "the eigenvalues' order")),
}
"""By op: the rule, and what is open. `max` and `argmax` promise the first index, so have none."""


def what_is_unspecified(call: Call, reference: Observation, candidate: Observation) -> str | None:
    """What torch leaves unspecified, if the two results differ in nothing else."""
    if call.api not in _RULES or not reference.result or not candidate.result:
        return None
    rule, what = _RULES[call.api]
    diff = [[node for _, node in leaves(each, "")] for each in (reference.result, candidate.result)]
    shapes = [[node.get("shape") for node in tree] for tree in diff]
    if shapes[0] != shapes[1] or None in shapes[0]:
        return None
    a, b = ([widen(to_array(node)) for node in tree] for tree in diff)
    try:
        dtype, x = call.tensors["x"].dtype, call.tensors["x"].values
        with np.errstate(all="ignore"):
            x = widen(x.astype(dtype)) if dtype in ("float32", "complex64") else x  # as it was held
            return what if rule(call, x, a, b) else None
    except (LookupError, ValueError, TypeError, SyntaxError):  # not even indices or factors
        return None
