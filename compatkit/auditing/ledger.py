"""Counts every call, decides which to check, and keeps those on disk until they are replayed."""

from __future__ import annotations

import math
import pickle
import tempfile
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np

from ..core.messages import Inputs
from ..worker.values import digest
from .places import Place

LOADING = "load_weights(layer)"
BY_NAME = "it computes no values of its own, so only its name was looked up"
IN_THREAD = "it ran in another thread"
_SHAPES_A_REPEAT, _LONG = 4, 64


@dataclass
class Entry:
    """One API on one line."""

    place: Place
    api: str
    via: Place | None = None
    """The user's own line that first led here, if this one is in an installed package."""
    ran: int = 0
    kept: int = 0
    checked: int = 0
    skipped: Counter[tuple[str, bool]] = field(default_factory=Counter)
    """By the reason, and whether it is harmless."""
    has_gradient: bool = False
    """Whether a backward pass came through one of its results."""
    by_name: bool = False
    """Whether all that can be asked of Paddle is that it has the name."""
    module: str = ""
    """The module that must be imported to reach that name."""
    keywords: set[str] = field(default_factory=set)
    """Those that such a call was written with."""
    is_write_missed: bool = False
    """Whether the program read another tensor or variable that should show what it wrote."""
    doubts: list[str] = field(default_factory=list)
    """Why it may differ, even if each of its calls agrees by itself."""

    def doubt(self, why: str) -> None:
        if why not in self.doubts:
            self.doubts.append(why)


class Call(NamedTuple):
    key: tuple[Place, str]
    code: str
    inputs: Inputs | None
    remarks: tuple[str, ...] = ()
    with_gradients: str = ""
    """The code to run if the program differentiated this call."""
    made_at: Place | None = None
    """Where its layer, optimiser or scheduler was built."""
    extra: bool = False
    """A second look at a call: through its view, at the tensor that it writes into."""
    raised: bool = False
    member: bool = False
    """An attribute of a layer or the like. It is only counted if it differs."""
    doubt: str = ""
    """If set, a difference proves nothing, and the call is listed as unchecked with these words."""


class Unseen(NamedTuple):
    """A call or another use of one of torch's names, which the recorder may not have seen."""

    place: Place
    api: str
    ran: bool
    keywords: frozenset[str]
    code: str = ""
    """What replays it, if the source says all."""
    skip: str = ""
    """Why its values go unchecked, if they do."""
    module: str = ""
    """The module that must be imported to reach it."""
    is_call: bool = True
    """If not, it is only counted if Paddle lacks the name."""
    is_certain: bool = True
    """Whether the program would stop if the name were absent."""
    via: Place | None = None


def _specials(values: Any) -> tuple[bool, ...]:
    """Whether there is NaN, infinity, and minus infinity. A sum rules all out in one pass."""
    if math.isfinite(abs(complex(values.sum()))):
        return ()
    return tuple(
        bool(each.any()) for each in (values != values, values == math.inf, values == -math.inf)
    )


def traits(value: Any, sizes: list[Any], look: bool = True) -> Any:
    """What makes an argument new in kind. What only makes it new in size is put in `sizes`."""
    if hasattr(value, "is_contiguous"):
        sizes.append(value.shape)
        layout = (
            value.is_contiguous(),
            value.storage_offset() > 0,
            0 in value.stride(),
            0 in value.shape,
        )
        is_float = look and (value.is_floating_point() or value.is_complex())
        return (
            value.dtype,
            value.ndim,
            layout,
            value.requires_grad,
            is_float and _specials(value.detach()),
        )
    if isinstance(value, (list, tuple)):
        if len(value) > _LONG and isinstance(value[0], (int, float)):
            return traits(np.array(value), sizes)
        sizes.append(len(value))
        kinds = [traits(each, sizes, look) for each in value]
        return type(value), tuple(kinds if len(kinds) < 7 else dict.fromkeys(kinds))
    if isinstance(value, np.ndarray):
        sizes.append(value.shape)
        return (
            value.dtype,
            value.ndim,
            value.flags.c_contiguous,
            value.dtype.kind == "f" and _specials(value),
        )
    if isinstance(value, slice):
        return traits((value.start, value.stop, value.step), sizes)
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        sizes.append(value)
        return type(value), value > 0, value < 0, value == 0, abs(value) == math.inf
    is_setting = isinstance(value, (str, bool)) or type(value).__module__ == "torch"
    return value if is_setting else type(value)


@dataclass
class Kind:
    """The calls on one line that are alike in all but sizes and finite values."""

    taken: int = 0
    sizes: set[Hashable] = field(default_factory=set)
    skip: tuple[str, bool] | None = None
    """Why none has been recorded, if so."""


class Ledger:
    def __init__(self, repeats: float, file: IO[bytes] | None = None) -> None:
        self.repeats = repeats
        self.entries: dict[tuple[Place, str], Entry] = {}
        self.kinds: dict[Hashable, Kind] = {}
        self.count = 0
        """The calls that are kept."""
        self._digests: set[Hashable] = set()
        self.file = file or tempfile.TemporaryFile()  # noqa: SIM115

    def __getstate__(self) -> dict[str, Any]:
        """What a replay in another process needs, beside the file."""
        return {**vars(self), "kinds": {}, "_digests": set(), "file": None}

    def entry(self, place: Place, api: str) -> Entry:
        if (place, api) not in self.entries:
            self.entries[place, api] = Entry(place, api)
        return self.entries[place, api]

    def wants(self, kind: Kind, sizes: Hashable) -> bool:
        is_new = sizes not in kind.sizes and len(kind.sizes) < _SHAPES_A_REPEAT * self.repeats
        if wanted := is_new or kind.taken < self.repeats:
            kind.taken += 1
            kind.sizes.add(sizes)
        return wanted

    def keep(self, call: Call) -> None:
        """One that is the same to the last bit as an earlier one stays a repeat."""
        data = pickle.dumps(tuple(call), 5)
        mark = call.key, call.code, len(data), digest(data)
        if mark not in self._digests:
            self.file.write(data)
            self._digests.add(mark)
            self.count += 1
            self.entries[call.key].kept += not (call.extra or call.member)

    def batches(self, most: int, most_bytes: int) -> Iterator[list[Call]]:
        self.file.seek(0)
        batch, start = [], 0
        for left in reversed(range(self.count)):
            batch.append(Call(*pickle.load(self.file)))
            if not left or len(batch) >= most or self.file.tell() - start > most_bytes:
                yield batch
                batch, start = [], self.file.tell()

    def close(self) -> None:
        self.file.close()
