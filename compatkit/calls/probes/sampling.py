"""Decides which of a program's calls to record, since a loop may make millions at one site.

Calls are of one *kind* if they would take the same path through an op. A few of each kind are
recorded. The audit and the fixer both sample so, and differ in how finely they tell kinds apart.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import torch

_SIZES_A_REPEAT = 4
_LONG = 64
"""A longer list of numbers is described as an array would be."""
_FEW = 6
"""Of a longer list of other things, only the distinct kinds count."""


class Sampler:
    """Counts the calls that have been recorded, by site and kind."""

    def __init__(self, repeats: float, most: float = math.inf) -> None:
        """`repeats` calls of each kind are wanted, and at `most` so many of one site."""
        self._repeats, self._most = repeats, most
        self._by_site: Counter[Hashable] = Counter()
        self._by_kind: Counter[Hashable] = Counter()
        self._sizes: dict[Hashable, set[Hashable]] = defaultdict(set)

    def wants(self, site: Hashable, kind: Hashable, sizes: Hashable = ()) -> bool:
        """Whether to record this call. Four times the repeats are allowed if their sizes differ."""
        key = site, kind
        known = self._sizes[key]
        has_new_sizes = sizes not in known and len(known) < _SIZES_A_REPEAT * self._repeats
        is_wanted = has_new_sizes or self._by_kind[key] < self._repeats
        if not is_wanted or self._by_site[site] >= self._most:
            return False
        self._by_site[site] += 1
        self._by_kind[key] += 1
        known.add(sizes)
        return True


def coarse_kind(tensors: Iterable[Any]) -> Hashable:
    """A kind that only tells apart the tensors' dtypes, ranks and need for gradients."""
    return tuple((each.dtype, each.ndim, each.requires_grad) for each in tensors)


def fine_kind(value: Any, sizes: list[Any], by_values: bool = True) -> Hashable:
    """A kind that also tells apart layouts, settings, signs and, `by_values`, NaN and infinity.

    Shapes, lengths and numbers make no new kind. They are appended to `sizes`.
    """
    if isinstance(value, torch.Tensor):
        sizes.append(value.shape)
        is_float = value.is_floating_point() or value.is_complex()
        specials = _special_values(value.detach()) if by_values and is_float else ()
        return value.dtype, value.ndim, value.requires_grad, _layout(value), specials
    if isinstance(value, np.ndarray):
        sizes.append(value.shape)
        specials = _special_values(value) if value.dtype.kind == "f" else ()
        return value.dtype, value.ndim, value.flags.c_contiguous, specials
    if isinstance(value, (list, tuple)):
        if len(value) > _LONG and isinstance(value[0], (int, float)):
            return fine_kind(np.array(value), sizes)
        sizes.append(len(value))
        kinds = [fine_kind(each, sizes, by_values) for each in value]
        return type(value), tuple(kinds if len(kinds) <= _FEW else dict.fromkeys(kinds))
    if isinstance(value, slice):
        return fine_kind((value.start, value.stop, value.step), sizes)
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        sizes.append(value)
        return type(value), value > 0, value < 0, value == 0, abs(value) == math.inf
    is_setting = isinstance(value, (str, bool)) or type(value).__module__ == "torch"
    kind: Hashable = value if is_setting else type(value)
    return kind


def _layout(tensor: Any) -> tuple[bool, ...]:
    """Whether it is contiguous, offset, broadcast and empty."""
    is_broadcast, is_empty = 0 in tensor.stride(), 0 in tensor.shape
    return tensor.is_contiguous(), tensor.storage_offset() > 0, is_broadcast, is_empty


def _special_values(values: Any) -> tuple[bool, ...]:
    """Whether there is NaN, infinity, and minus infinity. A sum rules all out in one pass."""
    if math.isfinite(abs(complex(values.sum()))):
        return ()
    masks = values != values, values == math.inf, values == -math.inf
    return tuple(bool(each.any()) for each in masks)
