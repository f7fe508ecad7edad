"""The one rounding rule: a gap is rounding if it is small, and vanishes in another precision."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

import numpy as np

from ..core.inputs import as_array
from ..core.messages import Inputs, Node
from ..core.tensors import (
    NUMBERS,
    TOLERANCES,
    Tolerance,
    comparable,
    excess,
    largest,
    leaves,
    sampled,
    to_array,
    widen,
)

_SMALL_IN = {"float16": 8e-3, "bfloat16": 4e-2, "complex32": 8e-3}
_SMALL, LARGEST = 3e-5, 5e-2
"""As parts of the largest element: a gap that may pass, in float32 and at the very most."""
_RARE = 1e-3
_SINGLE = TOLERANCES["float32"].rtol
"""A float64 kernel that keeps a constant or a coordinate in float32 is off by up to this."""


class Weighed(NamedTuple):
    kind: str
    """`rounding`, `precision` (it vanishes, but is large), `noise` (so is the reference's own
    error), `stays` or `unchanged`. Without a run in float64, `unsure` if it is small enough to be
    rounding, and else `unknown`."""
    size: float = 0.0
    """The largest difference over the largest element."""
    steady: bool = False
    """Whether each side gave much the same values in both runs, so that chance is no cause."""


class Setting(NamedTuple):
    """What else is known of the run, for telling its noise from a difference."""

    noise: float = 0.0
    """That of the inputs, which may cancel in it."""
    scale: float = 0.0
    """The largest element of all that was compared."""
    halves: bool = False
    """Whether the code casts to half precision. A float32 result may then measure that error."""
    other_halves: bool = False
    """Whether a port uses other half-precision dtypes. Their error is then its own choice."""
    drift: float = 0.0
    """The reference's largest relative error in any single number, such as a printed loss."""


_UNKNOWN = Setting()


def scale_of(pairs: Iterable[tuple[Node, Node]]) -> float:
    floats = (a for a, _ in pairs if "data" in a and "float" in a["dtype"])
    return max((largest(widen(to_array(sampled(each, ())))) for each in floats), default=0.0)


def drift_of(pairs: dict[str, tuple[Node, Node]], wide: dict[str, tuple[Node, Node]]) -> float:
    """One loss of many may be exact by luck, so single numbers count together, as in a tensor."""
    errors = [0.0]
    for path in pairs.keys() & wide.keys():
        if _is_single(pairs[path][0]) and (both := _flat([pairs[path][0], wide[path][0]], ())):
            errors.append(_gap(*both) / max(largest(both[0]), 1e-300))
    return max(each for each in errors if each <= LARGEST)  # more is noise around zero


def _is_single(node: Node) -> bool:
    return node["kind"] == "float" or node.get("shape") == []


def _flat(nodes: Sequence[Node], focus: Sequence[int]) -> list[np.ndarray] | None:
    nodes = [sampled(each, focus) for each in nodes]
    if not all(("data" in n or n["kind"] in NUMBERS) and comparable(n, nodes[0]) for n in nodes):
        return None
    return [widen(to_array(each)).reshape(-1) + 0.0 for each in nodes]


def _gap(a: np.ndarray, b: np.ndarray, among: np.ndarray | None = None) -> float:
    gaps = excess(a, b, Tolerance())
    return float((gaps if among is None else gaps[among]).max(initial=0))


def _one_stays(a: np.ndarray, b: np.ndarray, wide_a: np.ndarray, wide_b: np.ndarray) -> bool:
    """A fault in a small element may be less than the rounding of a large one."""
    gaps, left = excess(a, b, Tolerance()), excess(wide_a, wide_b, Tolerance(1e-3, 1e-5))
    with np.errstate(invalid="ignore"):
        return bool(((left > 0) & (np.abs(gaps - left) < left / 100)).any())


def noise_of(inputs: Inputs | None) -> float:
    """How far rounding can move a sum over the smallest of the float32 `inputs=`."""
    if not inputs:
        return 0.0
    given = (leaf for node in inputs["values"].values() for _, leaf in leaves(cast(Node, node), ""))
    floats = (each for each in given if each.get("dtype") == "float32" and 0 not in each["shape"])
    arrays = (as_array(dict(each), inputs["storages"]).view(np.float32) for each in floats)
    with np.errstate(all="ignore"):
        norms = [float(np.linalg.norm(each[np.isfinite(each)])) for each in arrays]
    return _SINGLE * min(filter(np.isfinite, norms), default=0.0)


def weigh(
    first: tuple[Node, Node],
    wide: tuple[Node, Node] | None,
    within: bool,
    focus: Sequence[int] = (),
    setting: Setting = _UNKNOWN,
) -> Weighed:
    """`wide` is the same pair in float64; `within`, whether the first met the tolerance."""
    if not (arrays := _flat([*first, *(wide or ())], focus) or _flat(first, focus)):
        return Weighed("unsure" if within else "unknown")
    a, b, *rest = arrays
    gap, scale = _gap(a, b), largest(a)
    size = gap / max(scale, largest(b) if not scale else 0, 1e-300)
    dtypes = [each.get("dtype", "") for each in first]
    step = 1.001 * max(each.get("step", 0) for each in first)
    small = max(step, scale * max(_SMALL_IN.get(dtype, _SMALL) for dtype in dtypes))
    if not rest:
        return Weighed("unsure" if within or gap <= max(small, _RARE * scale) else "unknown", size)
    finite = np.isfinite(a) & np.isfinite(b)
    own, theirs, left = _gap(a, rest[0], finite), _gap(b, rest[1], finite), _gap(*rest)
    if not (own or theirs) and left == gap:  # it was float64 already
        return Weighed("unchanged", size, True)
    if not gap:  # the sample has missed it
        return Weighed("unsure" if within else "unknown")
    shrinks = left <= gap / 100 or left <= min(gap / 2, _SINGLE * largest(rest[0]))
    # Paddle's float64 kernels keep some constants in float32, and training magnifies their error.
    magnified = max(2 * own, min(gap, theirs) / 2)
    shrinks = shrinks or left <= min(magnified, _SMALL * largest(rest[0]))
    if not shrinks or left == np.inf or _one_stays(a, b, *rest):
        return Weighed("stays", size, max(own, theirs) <= gap / 10)
    if to_array(first[0]).dtype.kind in "biu":
        # Only a few can lie on the edge of a cast, or in a near tie.
        return Weighed("rounding" if not left else "stays", float((a != b).mean()))
    # Where the reference alone moves far, its code may have done something else in float64.
    both_move = gap <= 100 * theirs
    # An ill-conditioned result has a large error on the reference's side too.
    as_bad = gap <= 8 * own and size <= (LARGEST if both_move else _RARE)
    near_own = gap <= 100 * own
    # Where inputs cancel, the reference is off too. If it is exact, the result is just small.
    all_noise = largest(rest[0]) <= gap / 100 or (near_own and gap <= setting.noise)
    # Adam divides a gradient near zero by itself, so a rare element is mostly noise, on any side.
    is_rare = size <= _RARE and (excess(a, b, Tolerance()) > _SMALL * scale).mean() <= _RARE
    as_bad = as_bad or (is_rare and near_own)
    is_plausible = gap <= max(_RARE * max(setting.scale, 1), setting.noise)
    is_plausible = is_plausible or (both_move and any(map(largest, rest)))
    is_measured = setting.halves and not _SMALL_IN.keys() & {*dtypes}
    is_noise = all_noise and (within or (near_own and is_plausible and not is_measured))
    if setting.other_halves and not within and gap > max(step, scale * _SMALL):
        return Weighed("precision", size)
    drifts = both_move and _is_single(first[0]) and size <= 8 * setting.drift and not is_measured
    if gap <= small or as_bad or is_noise or (within and near_own) or (drifts and size <= _RARE):
        return Weighed("rounding", size)
    may_be_own = gap <= 8 * own and (both_move or gap <= LARGEST * max(setting.scale, 1))
    return Weighed("noise" if drifts or (may_be_own and not is_measured) else "precision", size)


def is_gone(before: tuple[Node, Node], now: tuple[Node, Node]) -> bool:
    """Whether the gap between two values has shrunk a hundredfold in another run."""
    if arrays := _flat([*before, *(sampled(each, ()) for each in now)], ()):
        return _gap(*arrays[2:]) <= _gap(*arrays[:2]) / 100
    return now[0] == now[1]


def weigh_double(
    first: tuple[Node, Node], narrow: tuple[Node, Node] | None, focus: Sequence[int]
) -> str:
    """For a small gap in float64 itself. In float32, rounding is some 1e8 times larger."""
    if not narrow or not (arrays := _flat([*first, *narrow], focus)):
        return "unsure"
    a, b, narrow_a, narrow_b = arrays
    gap, there = _gap(a, b), _gap(narrow_a, narrow_b)
    noise = max(there, _gap(a, narrow_a), _gap(b, narrow_b))
    return "rounding" if gap <= noise * 1e-5 or (not there and gap < 1e-13) else "stays"
