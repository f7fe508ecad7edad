"""The recorder of a program's calls, by their site: a position in the source.

A loop may make millions of calls at one site. Calls are of one *kind* if they would take the same
path through an op, and a few of each kind are written down.

The audit and the fixer tell the recorder of calls in different ways, and neither way would do for
the other. The audit hooks into torch, because it watches installed packages and code that is
running already. The fixer rewrites the user's files, because it needs each operand as it was
written, also where torch reports nothing: `text.split(",")`, `optimizer.param_groups`.
"""

from __future__ import annotations

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from ...worker.values import find
from .writing import Unwritable

_Written = TypeVar("_Written")

_SIZES_A_REPEAT = 4
_LONG = 64
"""A longer list of numbers is described as an array would be."""
_FEW = 6
"""Of a longer list of other things, only the distinct kinds count."""


class Recorder:
    """Chooses the calls to write down, and notices who reads the memory that one wrote into."""

    def __init__(self, repeats: float, most: float = math.inf) -> None:
        """`repeats` calls of each kind are wanted, and at `most` so many of one site."""
        self._repeats, self._most = repeats, most
        self._by_site: Counter[Hashable] = Counter()
        self._by_kind: Counter[Hashable] = Counter()
        self._sizes: dict[Hashable, set[Hashable]] = defaultdict(set)
        self._failures: dict[Hashable, Unwritable] = {}
        """By site and kind, why the latest call that was wanted could not be written."""
        self._awaited = WeakIdKeyDictionary()
        """By tensor, the tags that `await_read` was given."""

    def record(
        self, site: Hashable, kind: Hashable, write: Callable[[], _Written], sizes: Hashable = ()
    ) -> _Written | None:
        """Returns what `write` makes of a call, or None if enough of its kind are recorded.

        Four times the repeats are recorded if their `sizes` differ. Raises Unwritable if `write`
        fails in any way, and also for the repeats of such a call.
        """
        key = site, kind
        if self._wants(site, key, sizes):
            try:
                written = write()
            except Unwritable as error:
                self._failures[key] = copy.copy(error)  # its traceback would keep tensors alive
            except Exception as error:
                self._failures[key] = Unwritable(f"{error!r:.120}")
            else:
                self._failures.pop(key, None)
                return written
        if self._failures and key in self._failures:
            raise copy.copy(self._failures[key])
        return None

    def _wants(self, site: Hashable, key: Hashable, sizes: Hashable) -> bool:
        known = self._sizes[key]
        has_new_sizes = sizes not in known and len(known) < _SIZES_A_REPEAT * self._repeats
        is_wanted = has_new_sizes or self._by_kind[key] < self._repeats
        if not is_wanted or self._by_site[site] >= self._most:
            return False
        self._by_site[site] += 1
        self._by_kind[key] += 1
        known.add(sizes)
        return True

    def await_read(self, tensor: Any, tag: Any) -> None:
        """Has `note_read` give `tag` when the tensor is next used. It is not kept alive."""
        self._awaited.setdefault(tensor, set()).add(tag)

    @property
    def awaited(self) -> list[Any]:
        """The tensors that are alive, and whose read is still awaited."""
        return list(self._awaited.keys()) if self._awaited else []

    def note_read(self, tensors: Iterable[Any]) -> list[Any]:
        """Is told of a call's tensors. Returns the tags that were awaiting any of them."""
        return [tag for each in tensors if each in self._awaited for tag in self._awaited.pop(each)]


def tensors_in(value: Any) -> list[Any]:
    """The tensors among a call's arguments, also those inside containers."""
    return [each for _, each in find((torch.Tensor,), value)]


def coarse_kind(tensors: Iterable[Any]) -> Hashable:
    """A kind that only tells apart the tensors' dtypes, ranks and need for gradients."""
    return tuple((each.dtype, each.ndim, each.requires_grad) for each in tensors)


def fine_kind(value: Any, sizes: list[Any], by_values: bool = True) -> Any:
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
    return value if is_setting else type(value)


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
