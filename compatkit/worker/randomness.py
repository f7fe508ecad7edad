"""Gives every side the same "random" numbers, and notices the randomness it cannot share.

A wrapped function first calls the real one, which decides shape, dtype, scaling and errors. Then
its elements are overwritten from a NumPy stream that all sides seed alike. `draws` does the
wrapping.
"""

from __future__ import annotations

import contextlib
import math
import random
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..core.wire import MAX_BYTES
from .adapters.base import Adapter
from .numbers import Draw

_default_rng = np.random.default_rng
_FIRST = 6
"""The shapes of this many draws are kept."""
_FIRST_DRAWS = random.Random(0).random(), np.random.RandomState(0).random()


class Randomness:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.salt = self._seed = self._own_seed = 0
        self._counts: dict[str, int] = {}
        self._unshared = False
        self._shapes: dict[str, int] = {}
        self.generators: list[Any] = []
        """The private generators that this case has made."""
        self.order: list[int] = []
        """For each of the first draws, the position of the draw whose numbers it gets."""
        self.first_draws: list[list[int]] = []
        self.has_hashed = False
        """Whether the user's code may have put a tensor into a set."""
        self._shuffles: list[object] = []
        """For each shuffle of a data loader, what would really have decided its order."""
        self._numpy_seed: tuple[object, int] = None, 0
        """The last seed of `np.random`, and the number of shuffles since."""
        self.busy = False
        """Whether a call is under way whose draws will be overwritten as a whole, or kept."""
        self.recorded: dict[int, tuple[Any, Draw]] = {}
        """By its id, each tensor that was drawn into meanwhile, and from what."""
        self.chosen: set[int] = set()
        """Of those, the ones whose initialiser the user chose."""
        self.is_turned: Callable[[Any], bool] = lambda value: False
        """Whether a value is a weight that torch stores the other way round."""
        self.weights: Callable[[Any, Draw | None], bool] = lambda tensor, draw: False
        """Is told of each initialisation, and says whether that was of a weight, which it fills."""

    def begin(self, salt: int, shares: bool = True) -> None:
        """Start a case. Another `salt` changes the framework's own draws, not the shared ones."""
        self.salt, self._unshared, self._shapes, self.generators = salt, False, {}, []
        self.first_draws, self._shuffles, self.has_hashed = [], [], False
        self.busy = not shares
        self.restart(0)
        random.seed(0)
        np.random.seed(0)

    def restart(self, seed: int) -> None:
        self._seed, self._counts = seed % 2**63, {}
        self._own_seed = (self.salt + 1_000_003 * seed) % 2**31  # so reseeding repeats a draw
        self.forget()

    def forget(self) -> None:
        """Disregard the framework's draws since the last `unshared`; they were overwritten."""
        self._own_seed += 1000
        self.adapter.seed(self._own_seed)
        for each in self.generators:
            each.settle()

    def unshared(self, last: bool = False) -> bool:
        """Whether this case has drawn numbers that the other sides do not have."""
        self._unshared |= self.adapter.drew() or any(each.drew() for each in self.generators)
        if not last:
            self.forget()
        return self._unshared

    def give_up(self) -> None:
        self._unshared = True

    @contextlib.contextmanager
    def overwritten(self) -> Iterator[None]:
        """Around a real call whose draws will not count."""
        self.unshared()
        before, self.busy, self.recorded, self.chosen = self.busy, True, {}, set()
        try:
            yield
        finally:
            self.busy = before
            self.forget()

    @contextlib.contextmanager
    def our_part(self) -> Iterator[None]:
        """Our failure must never pass for the snippet's. The real numbers then stay."""
        try:
            yield
        except Exception:
            self.give_up()

    def entropy(self, name: str) -> list[int]:
        """The seed of the next stream called `name`; the n-th of a name is alike on every side."""
        self._counts[name] = count = self._counts.get(name, 0) + 1
        return [self._seed, zlib.crc32(name.encode()), count]

    def stream(self, name: str, shape: tuple[int, ...] = ()) -> np.random.Generator:
        axes, entropy = [length for length in shape if length != 1], self.entropy(name)
        if name != "empty":
            self._shapes[name] = zlib.crc32(repr(axes).encode(), self._shapes.get(name, 0))
        if name == "draw" and (at := len(self.first_draws)) < _FIRST:
            self.first_draws.append(axes)
            entropy[-1] = self.order[at] + 1 if at < len(self.order) else entropy[-1]
        return _default_rng(entropy)

    def numpy_seeded(self, seed: object) -> None:
        self._numpy_seed = object() if seed is None else repr(seed), 0

    def note_shuffle(self) -> None:
        """Every side gets one order, but Paddle's own follows NumPy's seed and not Paddle's."""
        seed, count = self._numpy_seed
        self._numpy_seed = seed, count + 1
        own = self._seed, self._counts["shuffle"]
        self._shuffles.append((seed, count) if self.adapter.name == "paddle" else own)

    @property
    def reshuffles(self) -> list[int]:
        """The shuffles that would really have repeated an earlier one."""
        first: dict[object, int] = {}
        return [at for at, key in enumerate(self._shuffles) if first.setdefault(key, at) != at]

    def log(self) -> dict[str, int]:
        """For each stream that was used, a checksum of what was drawn from it."""
        outside = random.random(), np.random.random()
        if outside == _FIRST_DRAWS:
            return self._shapes
        return {**self._shapes, "outside": zlib.crc32(repr(outside).encode())}

    def fill(self, tensor: Any, draw: Draw, stream: str = "draw", turned: bool = False) -> Any:
        """Overwrites `tensor`, and gives the tensor to use from now on."""
        shape = tuple(tensor.shape)[:: -1 if turned else 1]
        if min(shape, default=0) < 0 or math.prod(shape) > MAX_BYTES:
            raise ValueError("too large, or of unknown size")
        dtype = self.adapter.dtype_name(tensor.dtype)
        numbers = draw.numbers(self.stream(stream, shape), shape, dtype)
        return self.adapter.fill(tensor, numbers.T if turned else numbers)
