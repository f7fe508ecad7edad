"""What `search` draws from: tensors written as source, and arguments."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

from ..calls.operand import LAYOUTS, Operand, memory_shape, view_of
from ..core.errors import UsageError
from ..core.literals import dict_source, list_source, literal, tuple_source
from ..core.wire import ITEMSIZE, is_inexact
from ..worker.adapters.base import NUMPY
from .axes import DTYPES, Expr

_LEAST_RANK = {"transposed": 2, "stepped": 1}
_USUAL = ("float32", "int64", "bool", "float64", "int32")
_ORDINARY = (0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1.5, 2.5, 0.1, 100)
_SPECIAL = (-0.0, math.nan, math.inf, -math.inf, "max", "min", "tiny")
_MAX_CHOSEN, _MAX_ELEMENTS = 8, 10_000


class Generated(Expr):
    """A tensor, or a container with tensors in it."""

    elements = 0


def whole_number(name: str, value: Any, least: int, most: int) -> None:
    """Raises UsageError unless the argument `name` is a whole number within these bounds."""
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise UsageError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")


def _fit(value: Any, dtype: str) -> Any:
    """The nearest thing to `value` that the dtype holds."""
    if dtype == "bool":
        return bool(value)
    if not is_inexact(dtype):
        ints = np.iinfo(dtype)
        value = {"max": ints.max, "min": ints.min, "tiny": 1}.get(value, value).real
        return 0 if value != value else int(min(max(value, ints.min), ints.max))
    if isinstance(value, str):
        value = float(
            getattr(ml_dtypes.finfo(NUMPY.dtype(dtype.replace("complex32", "float16"))), value)
        )
    return complex(value) if "complex" in dtype else float(value.real)


def _counting(at: int, dtype: str) -> Any:
    """Distinct values make a misplaced element visible."""
    if dtype == "bool":
        return at % 3 != 1
    return _fit(complex(at % 100 + 1, at % 3 - 1), dtype)


def _tensor(shape: Sequence[int], dtype: str, layout: str, chosen: list[Any]) -> Generated:
    """A tensor whose memory counts 1, 2, 3, and whose first elements are the `chosen` ones."""
    rank, count = len(shape), math.prod(shape)
    if not count or rank < _LEAST_RANK.get(layout, 0):
        layout = "contiguous"
    lengths = memory_shape(shape, layout)
    counting = [_counting(at, dtype) for at in range(math.prod(lengths))]
    memory = np.array(counting, object).reshape(lengths)
    values = view_of(memory, layout, rank)
    for position, value in zip(np.ndindex(*shape), chosen):
        values[position] = _fit(value, dtype)
    operand = Operand(dtype, values, layout, around=memory)
    label = f"{dtype}{list(shape)} {layout}".removesuffix(" contiguous")
    made = Generated(label, operand.source(), operand.source("np"))
    made.elements = count
    return made


def _names(what: str, given: Any, valid: Iterable[str]) -> list[str]:
    """An argument that is one name or several, as a list. `torch.float32` counts as its name."""
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = [str(getattr(each, "__name__", each)).rpartition(".")[2] for each in listed]
    if not names or set(names) - set(valid):
        raise UsageError(f"{what}={given!r} must name one or more of: {', '.join(valid)}")
    return names


def _span(name: str, given: Any, most: int) -> tuple[int, int]:
    """An argument that is one number or (low, high), as the latter."""
    low, high = given if isinstance(given, (tuple, list)) and len(given) == 2 else (given, given)
    whole_number(name, low, 0, most)
    whole_number(name, high, low, most)
    return low, high


def tensors(
    dtypes: Any = _USUAL,
    *,
    rank: int | tuple[int, int] = (0, 3),
    size: int | tuple[int, int] = (0, 4),
    shape: Sequence[int] | st.SearchStrategy[Any] | None = None,
    layouts: str | Sequence[str] = LAYOUTS,
    values: Any = None,
    special: bool = True,
) -> st.SearchStrategy[Generated]:
    """A Hypothesis strategy of tensors for `search`. In each list, earlier entries are simpler.

    Args:
        dtypes: One dtype, a list, or "all" for those of `DTYPES`.
        rank, size: The number of axes and the length of each, as a number or (low, high).
        shape: One shape or a strategy of shapes, in place of `rank` and `size`.
        layouts: Any of contiguous, transposed, offset and stepped.
        values: Numbers to fill the tensor with: a list, a (low, high) tuple or a strategy. By
            default it counts 1, 2, 3, ..., and up to 8 leading elements are replaced.
        special: Whether those replacements include NaN, infinities, -0.0 and the dtype's limits.
    """
    if dtypes is ... or (isinstance(dtypes, str) and dtypes == "all"):
        dtypes = dict.fromkeys((*_USUAL, *DTYPES))
    kinds = st.sampled_from(_names("dtypes", dtypes, ITEMSIZE))
    laid_out = st.sampled_from(_names("layouts", layouts, LAYOUTS))
    if shape is None:
        fewest, most = _span("rank", rank, 8)
        shape = st.lists(
            st.integers(*_span("size", size, _MAX_ELEMENTS)), min_size=fewest, max_size=most
        )
    shapes = shape if isinstance(shape, st.SearchStrategy) else st.just(_checked_shape(shape))
    pool = st.sampled_from(_ORDINARY + _SPECIAL if special else _ORDINARY)
    if values is not None:
        pool = as_strategy("values", values).map(_checked_number)
    chosen = st.lists(pool, min_size=int(values is not None), max_size=_MAX_CHOSEN)

    def build(drawn: tuple[Any, str, str, list[Any]]) -> Generated:
        lengths, dtype, layout, first = drawn
        repeats = 1 if values is None else math.prod(_checked_shape(lengths))
        return _tensor(_checked_shape(lengths), dtype, layout, first * repeats)

    return st.tuples(shapes.map(_checked_shape), kinds, laid_out, chosen).map(build)


def _checked_shape(shape: Any) -> Sequence[int]:
    if not isinstance(shape, (tuple, list)) or not all(type(n) is int and n >= 0 for n in shape):
        raise UsageError(f"a shape is a list of lengths, such as [2, 3], not {shape!r}")
    if math.prod(shape) > _MAX_ELEMENTS:
        raise UsageError(
            f"shape {list(shape)} has over {_MAX_ELEMENTS:,} elements, too many to write out. "
            "Lower size= or rank=, or make the tensor in the snippet from a generated length."
        )
    return shape


def _checked_number(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, numbers.Number):
        raise UsageError(f"values= must give numbers, not {value!r}")
    return value


def as_strategy(name: str, given: Any) -> st.SearchStrategy[Any]:
    """Reads an argument as `ipywidgets.interact` does, except that a lone value stays fixed."""
    if isinstance(given, st.SearchStrategy):
        return given
    if given is tensors:
        raise UsageError(f"call it: {name}=ck.tensors()")
    if isinstance(given, tuple) and len(given) in (2, 3):
        whole = all(type(end) is int or isinstance(end, np.integer) for end in given)
        if all(isinstance(end, numbers.Real) and not isinstance(end, bool) for end in given):
            low, high, *step = map(int if whole else float, given)
            if not low <= high or (step and not (step[0] > 0 and math.isfinite(high - low))):
                raise UsageError(
                    f"{name}={given!r} is read as (low, high) or (low, high, step), and is empty. "
                    f"For that tuple itself, write {name}=[{given!r}]."
                )
            if step:
                steps = st.integers(0, int((high - low) / step[0] + 1e-9))
                return steps.map(lambda n: round(low + n * step[0], 12))
            return st.integers(int(low), int(high)) if whole else st.floats(low, high)
    if isinstance(given, Mapping):
        given = list(given.values())
    if not isinstance(given, (list, tuple, range)):
        return st.just(given)
    if not given:
        raise UsageError(f"{name}= has no values. For an empty one, write {name}=[{given!r}].")
    if isinstance(given, range) or not any(isinstance(e, st.SearchStrategy) for e in given):
        return st.sampled_from(given)
    return st.one_of(*(e if isinstance(e, st.SearchStrategy) else st.just(e) for e in given))


def written(value: Any) -> Any:
    """Turns a container that holds tensors, as from `st.lists(tensors())`, into one source."""
    if not isinstance(value, (list, tuple, dict)):
        return value
    members = [written(each) for each in (value.values() if isinstance(value, dict) else value)]
    if not any(isinstance(each, Expr) for each in members):
        return value

    def spelt(form: str) -> str:
        parts = [getattr(e, form) if isinstance(e, Expr) else literal(e) for e in members]
        if isinstance(value, dict):
            return dict_source(zip(map(repr, value), parts))
        return list_source(parts) if isinstance(value, list) else tuple_source(parts)

    made = Generated(spelt("label"), spelt("source"), spelt("numpy"))
    made.elements = sum(each.elements for each in members if isinstance(each, Generated))
    return made
