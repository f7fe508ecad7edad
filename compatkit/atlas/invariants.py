"""Where torch leaves a result open, whether another answer is as right as its own."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..core.observation import Observation
from ..core.tensors import leaves, to_array, widen
from .samples import EPSILON, Trial

Arrays = list[np.ndarray]
Rule = Callable[[Trial, np.ndarray, Arrays, Arrays], bool]
"""Given the input, the reference's outputs and the candidate's: is the candidate's valid too?"""

_DIM_POSITION = {"topk": 1, "kthvalue": 1}


def _equal(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.array_equal(a, b, equal_nan=True))


def _close(trial: Trial, a: np.ndarray, b: np.ndarray) -> bool:
    scale = max(float(np.abs(a).max(initial=0)), 1)
    return bool(np.abs(a - b).max(initial=0) <= EPSILON[trial.sample.dtype] ** 0.5 * scale)


def _picked(trial: Trial, x: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, int]:
    """The elements that `indices` point at, and the axis. IndexError unless they are valid."""
    dim = trial.argument("dim", _DIM_POSITION.get(trial.sample.op, 0), -1)
    x = np.atleast_1d(x)
    indices = indices if indices.ndim == x.ndim else np.expand_dims(indices, dim)
    if (indices < 0).any():
        raise IndexError
    return np.take_along_axis(x, indices, dim), dim


def _tied(trial: Trial, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    """Equal values, and indices that point at equal elements."""
    picked = (_picked(trial, x, each[-1])[0] for each in (a, b))
    return all(map(_equal, a[:-1], b[:-1])) and _equal(*picked)


def _ordered(trial: Trial, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    """As `_tied`, with no index twice. A stable sort leaves nothing open."""
    picked, dim = _picked(trial, x, b[-1])
    if "stable=True" in trial.call or not np.diff(np.sort(b[-1], dim), axis=dim).all():
        return False
    if trial.sample.op == "topk" and not trial.argument("sorted", 3, True):
        return _equal(picked, b[0]) and _equal(np.sort(a[0], dim), np.sort(b[0], dim))
    return _tied(trial, x, a, b)


def _most_common(trial: Trial, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    (first, dim), (second, _) = (_picked(trial, x, each[1]) for each in (a, b))
    counts = ((np.atleast_1d(x) == each).sum(dim).clip(1) for each in (first, second))  # NaN: 1
    return _equal(second.reshape(b[0].shape), b[0]) and _equal(*counts)


def _pooled(trial: Trial, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    """A pool's indices count through each plane of its input."""
    planes = x.shape[: -int(trial.sample.op[-2])]
    if len(a) != 2 or (b[1] < 0).any():
        return False
    flat = x.reshape(*planes, -1)
    picked = (np.take_along_axis(flat, each[1].reshape(*planes, -1), -1) for each in (a, b))
    return _equal(a[0], b[0]) and _equal(*picked)


def _adjoint(matrices: np.ndarray) -> np.ndarray:
    return np.asarray(matrices.conj().swapaxes(-1, -2))


def _same_basis(trial: Trial, a: np.ndarray, b: np.ndarray) -> bool:
    """The columns of `b` are orthonormal where those of `a` are."""
    return _close(trial, _adjoint(a) @ a, _adjoint(b) @ b)


def _singular(trial: Trial, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    def factors(u: np.ndarray, s: np.ndarray, v: np.ndarray) -> Arrays:
        v, rank = v if trial.sample.op == "svd" else _adjoint(v), s.shape[-1]
        return [u, v, s, u[..., :rank] * s[..., None, :] @ _adjoint(v[..., :rank])]

    a, b = factors(*a), factors(*b)
    checks = _same_basis, _same_basis, _close, _close
    return all(check(trial, left, right) for check, left, right in zip(checks, a, b))


def _triangular(trial: Trial, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    product = not a[0].size or _close(trial, a[0] @ a[1], b[0] @ b[1])
    return product and _same_basis(trial, a[0], b[0]) and _close(trial, abs(a[1]), abs(b[1]))


def _hermitian(trial: Trial, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    rebuilt = (v * w[..., None, :] @ _adjoint(v) for w, v in (a, b))
    return _close(trial, a[0], b[0]) and _same_basis(trial, a[1], b[1]) and _close(trial, *rebuilt)


def _spectrum(trial: Trial, x: np.ndarray, a: Arrays, b: Arrays) -> bool:
    """Equal eigenvalues in any order, and unit vectors that belong to them."""
    gaps = np.abs(a[0][..., :, None] - b[0][..., None, :])
    nearest = np.take_along_axis(b[0], gaps.argmin(-1), -1)
    if not (_close(trial, a[0], nearest) and _close(trial, a[0].sum(-1), b[0].sum(-1))):
        return False
    if len(b) == 1:
        return True
    lengths = (np.linalg.norm(each[1], axis=-2) for each in (a, b))
    return _close(trial, *lengths) and _close(trial, x @ b[1], b[1] * b[0][..., None, :])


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


def also_valid(trial: Trial, reference: Observation, candidate: Observation) -> str | None:
    """What torch leaves unspecified, if the two results differ in nothing else."""
    if trial.sample.op not in _RULES or not reference.result or not candidate.result:
        return None
    rule, what = _RULES[trial.sample.op]
    trees = [
        [node for _, node in leaves(each, "")] for each in (reference.result, candidate.result)
    ]
    shapes = [[node.get("shape") for node in tree] for tree in trees]
    if shapes[0] != shapes[1] or None in shapes[0]:
        return None
    a, b = ([widen(to_array(node)) for node in tree] for tree in trees)
    dtype, x = trial.sample.tensors["x"]
    try:
        with np.errstate(all="ignore"):
            x = widen(x.astype(dtype)) if dtype in ("float32", "complex64") else x  # as it was held
            return what if rule(trial, x, a, b) else None
    except (IndexError, ValueError, TypeError):  # not even indices or factors
        return None
