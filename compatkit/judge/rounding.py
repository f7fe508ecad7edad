"""The rounding rule: a gap is rounding if it vanishes in float64, and its size has an excuse.

`measure` turns a value's runs into a few numbers, and `rule` asks the predicates below about them.
tests/judge/test_rounding.py has, for each predicate, real code that is misjudged without it.
"""

from __future__ import annotations

from collections.abc import Sequence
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

Sides = tuple[Node, Node]
"""A value of the reference's, and the candidate's."""

# These are shares of a value's largest element.
_SMALL = 3e-5
"""A gap that needs no other excuse, in float32."""
_SMALL_IN_HALF = {"float16": 8e-3, "bfloat16": 4e-2, "complex32": 8e-3}
_MODEST = 1e-3
"""The most that passes on a weak excuse."""
LARGEST = 5e-2
"""The most that passes at all, but for noise around zero."""

# These are ratios between a gap and a rounding error.
_ABOUT = 8
"""A gap of up to this many times an error is about as large."""
_FAR = 100
"""Of two sizes this far apart, the smaller is as good as nothing."""


class Measured(NamedTuple):
    """How far apart the sides are on one value. A gap or an error is that of the worst element."""

    gap: float
    scale: float
    """The reference's largest element, or the candidate's if the reference has only zeros."""
    is_within_tolerance: bool = False
    dtypes: tuple[str, ...] = ()
    last_digit: float = 0.0
    """One unit of the last digit, if the value was printed."""
    is_single_number: bool = False
    is_integer: bool = False
    share_off: float = 0.0
    """The share of elements that differ. Of floats, only those by more than a small gap count."""

    has_float64: bool = False
    """Whether the float64 run gave the value too. Only then do the fields below mean anything."""
    gap_in_float64: float = 0.0
    scales_in_float64: tuple[float, float] = (0.0, 0.0)
    reference_error: float = 0.0
    """How far the reference's value is from its own in float64."""
    candidate_error: float = 0.0
    an_element_stays: bool = False
    """Whether one element is as far off in float64 as it was."""

    @property
    def size(self) -> float:
        """The gap over the largest element."""
        return self.gap / max(self.scale, 1e-300)


class Context(NamedTuple):
    """What is known of the whole run."""

    input_noise: float = 0.0
    """How far rounding can move a sum over an input."""
    error_of_single_numbers: float = 0.0
    """The reference's largest relative error in any single number."""
    casts_to_half: bool = False
    port_has_other_halves: bool = False
    """Whether a hand-written side uses other half-precision dtypes than the reference, or none."""


def rule(value: Measured, context: Context) -> tuple[str, str]:
    """Gives the verdict on one gap, and its reason code if it has one."""
    if not value.has_float64:
        if value.is_within_tolerance or is_small(value) or value.size <= _MODEST:
            return "inconclusive", "no-float64"
        return "differs", "no-second-opinion" if value.size <= LARGEST else ""
    if not vanishes_in_float64(value):
        return "differs", "small-but-real" if value.is_within_tolerance else ""
    if value.is_integer:  # a few lie on the edge of a cast, or in a near tie
        return "same", "rounding"
    if is_the_ports_own_half_precision(value, context):
        return "differs", "precision"
    if is_small(value) or reference_is_as_inexact(value) or is_in_rare_elements(value):
        return "same", "rounding"
    if may_measure_a_cast(value, context):
        return "differs", "precision"
    is_in_a_series = is_like_other_single_numbers(value, context)
    if is_noise_around_zero(value, context) or (is_in_a_series and value.size <= _MODEST):
        return "same", "rounding"
    if is_in_a_series or may_be_the_references_noise(value):
        return "inconclusive", "noise"
    return "differs", "precision"


# Does the gap vanish?


def vanishes_in_float64(value: Measured) -> bool:
    """Whether the gap shrinks a hundredfold there, or to what float32 constants leave."""
    if value.is_integer:
        return not value.gap_in_float64
    if value.an_element_stays or value.gap_in_float64 == np.inf:
        return False
    return value.gap_in_float64 <= value.gap / _FAR or leaves_only_float32_constants(value)


def leaves_only_float32_constants(value: Measured) -> bool:
    """Whether what is left in float64 is small, and within the sides' own rounding.

    Paddle's float64 kernels keep some constants in float32, and training magnifies their error.
    """
    rounding = max(2 * value.reference_error, min(value.gap, value.candidate_error) / 2)
    return value.gap_in_float64 <= min(rounding, _SMALL * value.scales_in_float64[0])


# What excuses its size?


def is_small(value: Measured) -> bool:
    """Whether the gap is small for its dtype, as in a long sum, or is in the last printed digit."""
    share = max((_SMALL_IN_HALF.get(dtype, _SMALL) for dtype in value.dtypes), default=_SMALL)
    return value.size <= share or value.gap <= 1.001 * value.last_digit


def reference_is_as_inexact(value: Measured) -> bool:
    """Whether the reference is about as far from its float64 result, as in a deep gradient."""
    limit = LARGEST if _both_sides_move(value) else _MODEST
    return value.gap <= _ABOUT * value.reference_error and value.size <= limit


def is_in_rare_elements(value: Measured) -> bool:
    """Whether at most one element in a thousand is off, and modestly.

    Adam divides a gradient near zero by itself, so a rare weight is mostly noise on any side.
    """
    return value.share_off <= 1e-3 and value.size <= _MODEST and _reference_moves(value)


def is_like_other_single_numbers(value: Measured, context: Context) -> bool:
    """Whether the reference is about as far off in another single number.

    One printed loss of many may be exact by luck, so they count together, as in a tensor.
    """
    is_as_far_off = value.size <= _ABOUT * context.error_of_single_numbers
    return value.is_single_number and is_as_far_off and _both_sides_move(value)


def is_noise_around_zero(value: Measured, context: Context) -> bool:
    """Whether terms cancel, so that the sides give only noise, as for a bias before a norm."""
    if value.is_within_tolerance and _is_zero_in_float64(value):
        return True
    if not _reference_moves(value):  # if it is exact, the result is simply small
        return False
    if value.gap <= context.input_noise:
        return True
    # Much noise must show on both sides and in float64 too, or the code did something else there.
    is_plausible = value.gap <= 1e-3 or (_both_sides_move(value) and any(value.scales_in_float64))
    return _is_zero_in_float64(value) and is_plausible


# What takes an excuse away, or leaves a doubt?


def is_the_ports_own_half_precision(value: Measured, context: Context) -> bool:
    """Whether a port has chosen other half-precision dtypes, and is off by more than float32."""
    is_small_in_float32 = is_small(value._replace(dtypes=()))
    return context.port_has_other_halves and not (value.is_within_tolerance or is_small_in_float32)


def may_measure_a_cast(value: Measured, context: Context) -> bool:
    """Whether it may be the error of a cast to half precision, which is no noise but the result."""
    is_half = any(dtype in _SMALL_IN_HALF for dtype in value.dtypes)
    return context.casts_to_half and not is_half and not value.is_within_tolerance


def may_be_the_references_noise(value: Measured) -> bool:
    """Whether float32 is too coarse to settle it, as when training has gone chaotic."""
    if value.is_within_tolerance or _is_zero_in_float64(value):
        return _reference_moves(value)
    return value.gap <= _ABOUT * value.reference_error


def _reference_moves(value: Measured) -> bool:
    return value.gap <= _FAR * value.reference_error


def _both_sides_move(value: Measured) -> bool:
    """Where only the reference moves, its code may have done something else in float64."""
    return value.gap <= _FAR * value.candidate_error


def _is_zero_in_float64(value: Measured) -> bool:
    return value.scales_in_float64[0] <= value.gap / _FAR


# Other questions about a gap


def is_steady(value: Measured) -> bool:
    """Whether each side gave much the same value in both runs, so that chance is no cause."""
    return value.has_float64 and max(value.reference_error, value.candidate_error) <= value.gap / 10


def was_float64_already(value: Measured) -> bool:
    """Whether the float64 run changed nothing, and so says nothing."""
    is_unmoved = not (value.reference_error or value.candidate_error)
    return value.has_float64 and is_unmoved and value.gap_in_float64 == value.gap


def rule_by_float32(plain: Sides, narrow: Sides | None, focus: Sequence[int]) -> tuple[str, str]:
    """Rules on a tiny gap between float64 values. In float32, rounding is some 1e8 times larger."""
    if not narrow or not (arrays := _arrays([*plain, *narrow], focus)):
        return "inconclusive", "no-float64"
    a, b, narrow_a, narrow_b = arrays
    gap, gap_in_float32 = _gap(a, b), _gap(narrow_a, narrow_b)
    noise = max(gap_in_float32, _gap(a, narrow_a), _gap(b, narrow_b))
    if gap <= noise * 1e-5 or (not gap_in_float32 and gap < 1e-13):
        return "same", "rounding"
    return "differs", "small-but-real"


def is_gone(before: Sides, now: Sides) -> bool:
    """Whether the gap between two values has shrunk a hundredfold in another run."""
    if arrays := _arrays([*before, *now], ()):
        return _gap(*arrays[2:]) <= _gap(*arrays[:2]) / _FAR
    return now[0] == now[1]


# Measuring


def measure(
    plain: Sides, wide: Sides | None, is_within_tolerance: bool, focus: Sequence[int] = ()
) -> Measured:
    """Measures a value. `wide` is its float64 run, and `focus` what a sample must include."""
    arrays = _arrays([*plain, *(wide or ())], focus) or _arrays(plain, focus)
    if not arrays or not (gap := _gap(*arrays[:2])):  # a gap that we cannot see counts as large
        return Measured(1.0, 1.0, is_within_tolerance)
    a, b, *in_float64 = arrays
    gaps, scale = excess(a, b, Tolerance()), largest(a) or largest(b)
    is_integer = to_array(plain[0]).dtype.kind in "biu"
    value = Measured(
        gap,
        scale,
        is_within_tolerance,
        dtypes=tuple(each.get("dtype", "") for each in plain),
        last_digit=max(each.get("step", 0) for each in plain),
        is_single_number=_is_single_number(plain[0]),
        is_integer=is_integer,
        share_off=float((gaps > (0 if is_integer else _SMALL * scale)).mean()),
    )
    if not in_float64:
        return value
    wide_a, wide_b = in_float64
    finite = np.isfinite(a) & np.isfinite(b)
    # A fault in a small element may be less than the rounding of a large one.
    left = excess(wide_a, wide_b, Tolerance(1e-3, 1e-5))
    with np.errstate(invalid="ignore"):
        an_element_stays = bool((np.abs(gaps - left) < left / _FAR).any())
    return value._replace(
        has_float64=True,
        gap_in_float64=_gap(wide_a, wide_b),
        scales_in_float64=(largest(wide_a), largest(wide_b)),
        reference_error=_gap(a[finite], wide_a[finite]),
        candidate_error=_gap(b[finite], wide_b[finite]),
        an_element_stays=an_element_stays,
    )


def error_of_single_numbers(plain: dict[str, Sides], wide: dict[str, Sides]) -> float:
    """Gives the reference's largest relative error in a single number, noise around zero aside."""
    errors = [0.0]
    for path in plain.keys() & wide.keys():
        ours = [plain[path][0], wide[path][0]]
        if _is_single_number(ours[0]) and (arrays := _arrays(ours, ())):
            errors.append(_gap(*arrays) / max(largest(arrays[0]), 1e-300))
    return max(each for each in errors if each <= LARGEST)


def input_noise(inputs: Inputs | None) -> float:
    """Gives how far rounding can move a sum over the smallest of the float32 `inputs=`."""
    if not inputs:
        return 0.0
    given = (leaf for node in inputs["values"].values() for _, leaf in leaves(cast(Node, node), ""))
    floats = (each for each in given if each.get("dtype") == "float32" and 0 not in each["shape"])
    arrays = (as_array(dict(each), inputs["storages"]).view(np.float32) for each in floats)
    with np.errstate(all="ignore"):
        norms = [float(np.linalg.norm(each[np.isfinite(each)])) for each in arrays]
    return TOLERANCES["float32"].rtol * min(filter(np.isfinite, norms), default=0.0)


def _is_single_number(node: Node) -> bool:
    return node["kind"] == "float" or node.get("shape") == []


def _arrays(nodes: Sequence[Node], focus: Sequence[int]) -> list[np.ndarray] | None:
    """Gives the nodes' elements as vectors of floats, or None if they do not pair up."""
    nodes = [sampled(each, focus) for each in nodes]
    if not all(("data" in n or n["kind"] in NUMBERS) and comparable(n, nodes[0]) for n in nodes):
        return None
    return [widen(to_array(each)).reshape(-1) + 0.0 for each in nodes]


def _gap(a: np.ndarray, b: np.ndarray) -> float:
    return float(excess(a, b, Tolerance()).max(initial=0))
