"""Keeps arrays in a file, so that a run's values take no memory until they are compared."""

from __future__ import annotations

import math
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..core.arrays import numpy_dtype
from ..core.errors import UsageError
from ..judge.models.arrays import to_node

Key = TypeVar("Key")
_RECENT = 6
"""How many arrays stay in memory. One layer's output is mostly the next one's input."""


class Lazy(Mapping[Key, np.ndarray]):
    """Arrays that `load` makes of `entries` each time that they are asked for."""

    def __init__(self, entries: Mapping[Key, Any], load: Callable[[Any], np.ndarray]) -> None:
        self.entries, self._load = entries, load

    def __getitem__(self, key: Key) -> np.ndarray:
        return self._load(self.entries[key])

    def __contains__(self, key: object) -> bool:
        return key in self.entries

    def __iter__(self) -> Iterator[Key]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


class Stored(NamedTuple):
    """An array in a store. Those with equal bytes may have one `address`."""

    dtype: str
    shape: tuple[int, ...]
    address: int

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * numpy_dtype(self.dtype).itemsize


class Store:
    """Reads stored arrays. A subclass says from where."""

    def __init__(self) -> None:
        self._recent: dict[int, bytes] = {}

    def _read(self, stored: Stored) -> bytes:
        raise NotImplementedError

    def _remember(self, address: int, data: bytes) -> bytes:
        self._recent[address] = data
        if len(self._recent) > _RECENT:
            del self._recent[next(iter(self._recent))]
        return data

    def data(self, stored: Stored) -> bytes:
        """Gives an array's elements, in row-major order."""
        if not stored.size:
            return b""
        data = self._recent.pop(stored.address, None) or self._read(stored)
        return self._remember(stored.address, data)

    def load(self, stored: Stored) -> np.ndarray:
        return np.frombuffer(self.data(stored), numpy_dtype(stored.dtype)).reshape(stored.shape)


_OPEN: weakref.WeakValueDictionary[int, TemporaryStore] = weakref.WeakValueDictionary()


def _open_store(identity: int) -> TemporaryStore:
    return _OPEN[identity]


class TemporaryStore(Store):
    """A temporary file that has no name, and so goes with its process. A forked child shares it."""

    def __init__(self) -> None:
        super().__init__()
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._by_sample: dict[tuple[int, bytes], Stored] = {}
        weakref.finalize(self, self._file.close)
        _OPEN[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _open_store, (id(self),)

    def _read(self, stored: Stored) -> bytes:
        with open(self._file.fileno(), "rb", closefd=False) as file:
            file.seek(stored.address)
            return file.read(stored.size)

    def _append(self, data: bytes) -> int:
        try:
            with open(self._file.fileno(), "wb", closefd=False) as file:
                address = file.seek(0, os.SEEK_END)
                file.write(data)
        except OSError as error:
            raise NoRoom(
                f"cannot keep the layers' values in {tempfile.gettempdir()}: {error.strerror}. "
                "Use a smaller batch, or set TMPDIR to a larger disk."
            ) from None
        return address

    def put(self, array: np.ndarray) -> Stored:
        """Writes an array, unless its bytes are there already."""
        data = to_node(array)["data"]
        sample = len(data), data[:: len(data) // 256 | 1]
        earlier = self._by_sample.get(sample)
        if earlier and self.data(earlier) == data:
            return Stored(array.dtype.name, array.shape, earlier.address)
        stored = self._by_sample[sample] = Stored(array.dtype.name, array.shape, self._append(data))
        if data:
            self._remember(stored.address, data)
        return stored

    def put_all(self, arrays: Mapping[Key, np.ndarray]) -> Lazy[Key]:
        return Lazy({key: self.put(each) for key, each in arrays.items()}, self.load)


class NoRoom(UsageError):
    """The disk is full. It must not pass for an error of the model that was running."""
