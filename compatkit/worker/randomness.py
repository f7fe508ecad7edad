"""Gives every side the same "random" numbers, and notices the randomness that it cannot share.

A wrapped function (see `draws`) first calls the real one, which decides shape, dtype, scaling and
errors. Then its elements are overwritten from a NumPy stream that all sides seed alike. If the
framework's generator moves at any other time, the run has numbers that the other sides lack.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import random
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.messages import Report, Setup
from ..core.wire import MAX_BYTES
from .adapters.base import Adapter
from .numbers import Draw

_default_rng, _seed_numpy = np.random.default_rng, np.random.seed  # before `draws` wraps them
_SEED_STEP = 1000
"""The framework gets a new seed, this much larger, each time that its draws are forgotten."""
_MT19937_BYTES = 625 * 4
"""The size of a Mersenne Twister's state and position."""
_FIRST = 6
"""The shapes of this many draws are reported."""


class _GlobalGenerators:
    """Python's and NumPy's own generators, which are alike on every side once they are seeded.

    Seeding them costs as much as a small case, so their memory is watched for whether they need it.
    """

    def __init__(self) -> None:
        pythons, numpys = vars(random)["_inst"], np.random.mtrand._rand._bit_generator
        state = ctypes.c_char * _MT19937_BYTES
        self._pythons = state.from_address(id(pythons) + object.__basicsize__)
        self._numpys = state.from_address(numpys.ctypes.state_address)
        self._generators = pythons, numpys  # keeps that memory alive
        self._seeded = b"", b""

    def _are_used(self) -> bool:
        return (self._pythons.raw, self._numpys.raw) != self._seeded

    def seed(self) -> None:
        if self._are_used():
            random.seed(0)
            _seed_numpy(0)
            self._seeded = self._pythons.raw, self._numpys.raw

    def checksum(self) -> int | None:
        """Of what they give next. None if they have not been used since `seed`."""
        if not self._are_used():
            return None
        return zlib.crc32(repr((random.random(), np.random.random())).encode())


class Randomness:
    """One for a process. `begin` starts a case."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.recorded: dict[int, tuple[Any, Draw]] = {}
        """By its id, each tensor that was drawn into during `overwritten`, and from what."""
        self.chosen: set[int] = set()
        """Of those, the ones whose initialiser the user chose."""
        self._globals = _GlobalGenerators()
        self._is_unused = False
        """Whether the last case has left the framework's generators as a plain case needs them."""
        self._reset({})

    def _reset(self, setup: Setup) -> None:
        self.salt = setup.get("salt", 0)
        """Changes the framework's own draws, and not the shared ones."""
        self.is_paused = bool(setup.get("own_draws"))
        """Whether draws are left as they are, as they will be overwritten as a whole, or kept."""
        self.generators: list[Any] = []
        """The private generators that this case has made."""
        self.has_hashed = False
        """Whether the user's code may have put a tensor into a set."""
        self._order = setup.get("order", ())
        self._seed = self._frameworks_seed = 0
        self._has_unshared = False
        self._counts: dict[str, int] = {}
        """How many streams of each name there have been since the last seed."""
        self._checksums: dict[str, int] = {}
        """For each name of a stream, of the shapes that were drawn from it."""
        self._first_shapes: list[list[int]] = []
        self._shuffles: list[object] = []
        """For each shuffle of a data loader, what would really have decided its order."""
        self._numpy_seed: tuple[object, int] = None, 0
        """The last seed of `np.random`, and the number of shuffles since."""

    def begin(self, setup: Setup) -> None:
        self._reset(setup)
        self._globals.seed()
        if self._is_unused and not self.salt:
            self._frameworks_seed = _SEED_STEP
        else:
            self.restart(0)
        self._is_unused = False

    def add_to(self, report: Report, is_rewritten: bool) -> None:
        """Ends a case. A hand-written side may make the same draws in another order."""
        try:
            self._check_generators()
        except Exception:  # a GPU may no longer answer
            self.give_up()
        if (checksum := self._globals.checksum()) is not None:
            self._checksums["outside"] = checksum
        if self._has_unshared:
            report["random"] = True
        elif self._frameworks_seed == _SEED_STEP:
            self._is_unused = self.adapter.reads_generators
        if self.has_hashed:
            report["entropy"] = True
        if self._checksums:
            report["draws"] = self._checksums
        if self._shuffles:
            report["reshuffles"] = self._repeated_shuffles()
        if is_rewritten:
            report["first_draws"] = self._first_shapes

    # The framework's own generators

    def restart(self, seed: int) -> None:
        """Stands for the framework's `seed`, after which the same draws come again."""
        self._seed, self._counts = seed % 2**63, {}
        self._frameworks_seed = (self.salt + 1_000_003 * seed) % 2**31
        self.forget()

    def forget(self) -> None:
        """Disregards the framework's draws since the last `unshared`, which were overwritten."""
        self._frameworks_seed += _SEED_STEP
        self.adapter.seed(self._frameworks_seed)
        for each in self.generators:
            each.remember_state()

    def _check_generators(self) -> None:
        for each in (self.adapter, *self.generators):
            self._has_unshared |= each.drew()

    def unshared(self) -> bool:
        """Whether this case has drawn numbers that the other sides do not have."""
        self._check_generators()
        self.forget()
        return self._has_unshared

    def give_up(self) -> None:
        """Says that it has."""
        self._has_unshared = True

    @contextlib.contextmanager
    def overwritten(self) -> Iterator[None]:
        """Surrounds a call of the framework whose draws will not count."""
        self.unshared()
        was_paused, self.is_paused = self.is_paused, True
        self.recorded, self.chosen = {}, set()
        try:
            yield
        finally:
            self.is_paused = was_paused
            self.forget()

    @contextlib.contextmanager
    def or_give_up(self) -> Iterator[None]:
        """Surrounds our own work, whose failure must never pass for the snippet's."""
        try:
            yield
        except Exception:
            self.give_up()

    # The shared streams

    def next_seed(self, name: str) -> list[int]:
        """The seed of the next stream called `name`. The n-th of a name is alike on every side."""
        self._counts[name] = count = self._counts.get(name, 0) + 1
        return [self._seed, zlib.crc32(name.encode()), count]

    def stream(self, name: str, shape: tuple[int, ...] = ()) -> np.random.Generator:
        """The generator for the next draw of a kind, which has this shape."""
        axes, seed = [length for length in shape if length != 1], self.next_seed(name)
        if name != "empty":
            self._checksums[name] = zlib.crc32(repr(axes).encode(), self._checksums.get(name, 0))
        if name == "draw" and (position := len(self._first_shapes)) < _FIRST:
            self._first_shapes.append(axes)
            if position < len(self._order):
                seed[-1] = self._order[position] + 1
        return _default_rng(seed)

    def fill(self, tensor: Any, draw: Draw, stream: str = "draw", transposed: bool = False) -> Any:
        """Overwrites `tensor` with shared numbers, and gives the tensor to use from now on."""
        shape = tuple(reversed(tensor.shape) if transposed else tensor.shape)
        if min(shape, default=0) < 0 or math.prod(shape) > MAX_BYTES:
            raise ValueError("too large, or of unknown size")
        dtype = self.adapter.dtype_name(tensor.dtype)
        numbers = draw.numbers(self.stream(stream, shape), shape, dtype)
        return self.adapter.fill(tensor, numbers.T if transposed else numbers)

    # Every side gets one order of shuffling, which would hide that Paddle's follows NumPy's seed.

    def note_numpy_seed(self, seed: object) -> None:
        self._numpy_seed = object() if seed is None else repr(seed), 0

    def note_shuffle(self) -> None:
        seed, count = self._numpy_seed
        self._numpy_seed = seed, count + 1
        own = self._seed, self._counts["shuffle"]
        self._shuffles.append((seed, count) if self.adapter.name == "paddle" else own)

    def _repeated_shuffles(self) -> list[int]:
        first: dict[object, int] = {}
        return [at for at, key in enumerate(self._shuffles) if first.setdefault(key, at) != at]
