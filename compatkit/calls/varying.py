"""The ways in which a call's tensors are varied, to find what its own values happen to hide."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .operand import Operand

if TYPE_CHECKING:
    from .call import Call

Tensors = dict[str, Operand]

_UNDEFINED_ON_NAN = re.compile(
    r"linalg\.(?!(vector_)?norm|cross|diagonal|vecdot)|fft\.(?!i?fftshift)|i?stft|searchsorted"
    r"|cholesky|lu(_|$)|(geqrf|ormqr|qr|svd|pinverse|logdet|matrix_exp|triangular_solve)$"
    r"|(byte|char|short|int|long|frexp)$"
)
"""NaN has no defined outcome in LAPACK, in an FFT, among sorted keys or as an integer."""
_TO_INTEGER = re.compile(r"torch\.u?int")
_IGNORED = re.compile(r"""ignore_index(?:=\(?|['"]: )(-?\d+)""")


class Variant(NamedTuple):
    """One way to vary a call."""

    words: str
    """What a report says of it."""
    make: Callable[[Call], Iterator[Tensors]]
    is_rare: bool = False
    """Whether a working program seldom has such values."""


def _first(call: Call) -> Operand:
    return next(iter(call.tensors.values()))


def _with_first(call: Call, values: Any) -> Tensors:
    """The call's tensors, with other values in the first."""
    name = next(iter(call.tensors))
    return {**call.tensors, name: call.tensors[name].replace(values=np.asarray(values))}


def _offset(call: Call) -> Iterator[Tensors]:
    yield {
        name: operand.replace(layout="offset") if operand.values.ndim else operand
        for name, operand in call.tensors.items()
    }


def _strided(call: Call) -> Iterator[Tensors]:
    def layout(shape: Sequence[int]) -> str:
        if sum(length > 1 for length in shape) > 1:
            return "transposed"
        return "stepped" if shape else "contiguous"

    yield {
        name: each.replace(layout=layout(each.values.shape)) for name, each in call.tensors.items()
    }


def _with_special_values(specials: list[float], call: Call) -> Iterator[Tensors]:
    first = _first(call)
    if "float" not in first.dtype or not first.values.size:
        return
    if _UNDEFINED_ON_NAN.match(call.api) or _TO_INTEGER.search(call.code):
        return
    flat = first.values.flatten()
    start = min(1, flat.size - 1)  # not first: a running maximum starts there
    flat[start : start + len(specials)] = specials[: flat.size - start]
    yield _with_first(call, flat.reshape(first.values.shape))


def _under_autograd(call: Call) -> Iterator[Tensors]:
    if any(operand.tracked for operand in call.tensors.values()):
        yield dict(call.tensors)


def _whole_numbers(shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Small ones, among which are ties and zeros, and large ones."""
    draw = np.random.default_rng(0).normal
    return draw(0, 2, shape).round(), draw(0, 200, shape).round()


def _other_values(call: Call) -> Iterator[Tensors]:
    first = _first(call)
    if "float" in first.dtype:
        yield _with_first(call, _whole_numbers(first.values.shape)[0])
    elif first.dtype.startswith("int"):
        yield _with_first(call, -np.flip(first.values))


def _large_values(call: Call) -> Iterator[Tensors]:
    if "float" in _first(call).dtype:
        yield _with_first(call, _whole_numbers(_first(call).values.shape)[1])


def _with_label(call: Call, label: int) -> Tensors:
    """The call's tensors, with `label` as the first element of those that can hold labels."""
    tensors = dict(call.tensors)
    for name, operand in call.tensors.items():
        if operand.dtype == "int64":
            labels = operand.values.copy()
            labels.flat[:1] = label
            tensors[name] = operand.replace(values=labels)
    return tensors


def _ignored_label(call: Call) -> Iterator[Tensors]:
    if given := _IGNORED.search(call.code):
        yield _with_label(call, int(given[1]))


def _default_ignored_label(call: Call) -> Iterator[Tensors]:
    if re.search("cross_?entropy", call.api, re.IGNORECASE) and not _IGNORED.search(call.code):
        yield _with_label(call, -100)


def _axes_of_length(operand: Operand, length: int) -> tuple[int, ...]:
    return tuple(axis for axis, own in enumerate(operand.values.shape) if own == length)


def _resize(operand: Operand, length: int, axes: Sequence[int]) -> Operand:
    """With these axes, which have this length, one shorter; or one longer if they are short."""
    kept = np.arange(length - 1 if length > 2 else length + 1) % length
    values = operand.values
    for axis in axes:
        values = values.take(kept, axis)
    if values.size > operand.values.size and values.dtype.kind in "fc":
        np.atleast_2d(values)[..., -1, -1] /= 2  # a repeated row would make it singular
    return operand.replace(values=values)


def _resized(call: Call) -> Iterator[Tensors]:
    """Changes the first tensor's first or last length, there and wherever the others have it."""
    name, first = next(iter(call.tensors.items()))
    if not (first.values.ndim and first.values.size):
        return
    for axis in dict.fromkeys([0, first.values.ndim - 1]):
        length = first.values.shape[axis]
        everywhere = {
            each: _resize(operand, length, _axes_of_length(operand, length))
            for each, operand in call.tensors.items()
        }
        yield {**everywhere, name: _resize(first, length, [axis])}
        if len(_axes_of_length(first, length)) > 1:  # a matrix may have to stay square
            yield everywhere


_with_nan = functools.partial(_with_special_values, [np.nan])
_with_infinities = functools.partial(_with_special_values, [np.inf, -np.inf, 0.0, -0.0])

VARIANTS = {
    "offset": Variant("on an offset view", _offset),
    "strided": Variant("on a strided view", _strided),
    "nan": Variant("with NaN", _with_nan, is_rare=True),
    "inf": Variant("with infinities and zeros", _with_infinities, is_rare=True),
    "grad": Variant("under autograd", _under_autograd),
    "values": Variant("on other values", _other_values),
    "large": Variant("on large values", _large_values, is_rare=True),
    "ignored": Variant("with an ignored label", _ignored_label),
    "minus 100": Variant("with a label of -100", _default_ignored_label, is_rare=True),
    "resized": Variant("at another size", _resized),
}
