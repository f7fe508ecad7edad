"""Gives every side the same "random" numbers, and notices the randomness it cannot share.

A wrapped factory first calls the real one, which decides shape, dtype and errors; then its
elements are overwritten from a NumPy stream that all sides seed alike.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import math
import random
import sys
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .adapters.base import Adapter
from .program import Program, called_name
from .wire import MAX_BYTES, is_inexact

# What each function draws, and where its distribution's parameters start among its arguments.
_FUNCTIONS = {
    "randn": ("normal", None), "randn_like": ("normal", None), "standard_normal": ("normal", None),
    "rand": ("uniform", None), "rand_like": ("uniform", None), "normal": ("normal", 0),
    "empty": ("empty", None), "empty_like": ("empty", None), "empty_strided": ("empty", None),
    "randint": ("integers", 0), "randint_like": ("integers", 1), "randperm": ("permutation", None),
}  # fmt: skip
_IN_PLACE = {"normal_": ("normal", 1), "uniform_": ("uniform", 1)}
_METHODS = {**_IN_PLACE, "new_empty": ("empty", None)}
_KEYWORDS = (("mean", "low", "from", "min", "a"), ("std", "high", "to", "max", "b"))


def from_user(depth: int = 2) -> bool:
    """Whether the calling wrapper was called by the user's code, not by a framework's."""
    module = sys._getframe(depth).f_globals.get("__name__", "")
    return module.partition(".")[0] not in ("torch", "paddle", __package__)


class Randomness:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self._default_rng = np.random.default_rng
        self._salt = self._seed = self._own_seed = 0
        self._counts: dict[str, int] = {}
        self._unshared = False
        self.is_transposed: Callable[[Any], bool] = lambda value: False
        """Whether a value is a weight that torch stores the other way round."""

    def install(self) -> None:
        """Wrap the framework's factories, for the life of this process."""
        np.random.default_rng = lambda seed=None: self._default_rng(
            self.stream("default_rng") if seed is None else seed
        )
        lib = self.adapter.lib
        if lib is np:
            return
        owners: list[tuple[Any, Any]] = [(lib, _FUNCTIONS), (lib.Tensor, _METHODS)]
        owners.append((getattr(lib.nn, "init", None), _IN_PLACE))
        for owner, table in owners:
            for name, (kind, start) in table.items():
                if hasattr(owner, name):
                    setattr(owner, name, self._shared(getattr(owner, name), kind, start))
        for name in ("manual_seed", "seed"):
            if hasattr(lib, name):
                setattr(lib, name, self._seeding(getattr(lib, name)))

    def begin(self, program: Program, salt: int) -> None:
        """Start a case. Another `salt` changes the framework's own draws, not the shared ones."""
        self._salt, self._unshared = salt, False
        self._restart(0)
        if "random" in program.source or "import" in program.source:
            random.seed(0)
            np.random.seed(0)
        if "generator" in program.source:  # draws from a private generator leave no other trace
            self._unshared = any(
                isinstance(node, ast.Call)
                and called_name(node) not in {*_FUNCTIONS, *_METHODS}
                and any(keyword.arg == "generator" for keyword in node.keywords)
                for node in ast.walk(program.tree)
            )

    def _restart(self, seed: int) -> None:
        self._seed, self._counts = seed % 2**63, {}
        self._own_seed = (self._salt + 1_000_003 * seed) % 2**31  # so reseeding repeats a dropout
        self.forget()

    def forget(self) -> None:
        """Disregard the framework's draws since the last `unshared`; they were overwritten."""
        self._own_seed += 1000
        self.adapter.seed(self._own_seed)

    def unshared(self, last: bool = False) -> bool:
        """Whether this case has drawn numbers that the other sides do not have."""
        self._unshared |= self.adapter.drew()
        if not last:
            self.forget()
        return self._unshared

    def give_up(self) -> None:
        self._unshared = True

    def stream(self, name: str) -> np.random.Generator:
        """The next generator called `name`; the n-th of a name is the same on every side."""
        self._counts[name] = count = self._counts.get(name, 0) + 1
        return self._default_rng([self._seed, zlib.crc32(name.encode()), count])

    def construct(self, constructor: Any, *args: Any, **kwargs: Any) -> Any:
        """`torch.Tensor(...)`, which is uninitialised when given sizes."""
        made = constructor(*args, **kwargs)
        sizes = args and all(isinstance(each, int) for each in args)
        if sizes and isinstance(made, self.adapter.tensor_types):
            return self._overwrite(made, "empty", 0, 1, self.stream("empty"))
        return made

    def _seeding(self, real: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(real)
        def seed(*args: Any, **kwargs: Any) -> Any:
            self.unshared()
            returned = real(*args, **kwargs)
            self._restart(int(next(iter([*args, *kwargs.values()]), 0)))
            return returned

        return seed

    def _shared(self, real: Callable[..., Any], kind: str, start: int | None) -> Callable[..., Any]:
        @functools.wraps(real)
        def draw(*args: Any, **kwargs: Any) -> Any:
            if not from_user():
                return real(*args, **kwargs)
            self.unshared()
            made = real(*args, **kwargs)
            self.forget()
            # Paddle's nn.init functions may return nothing.
            tensor = args[0] if made is None and args else made
            first, second = _parameters(kind, () if start is None else args[start:], kwargs)
            generator = kwargs.get("generator")
            name = f"draw {generator.initial_seed()}" if generator is not None else "draw"
            rng = self.stream("empty" if kind == "empty" else name)
            turned = bool(args) and self.is_transposed(args[0])
            tensor = self._overwrite(tensor, kind, first, second, rng, turned)
            return None if made is None else tensor

        return draw

    def _overwrite(
        self, tensor: Any, kind: str, a: Any, b: Any, rng: np.random.Generator, turned: bool = False
    ) -> Any:
        shape = tuple(tensor.shape)[:: -1 if turned else 1]
        plain = isinstance(a, (int, float)) and isinstance(b, (int, float))
        if plain and min(shape, default=0) >= 0 and math.prod(shape) <= MAX_BYTES:
            with contextlib.suppress(Exception):  # our failure must never pass for the snippet's
                dtype = self.adapter.dtype_name(tensor.dtype)
                numbers = _numbers(rng, kind, shape, dtype, a, b)
                return self.adapter.fill(tensor, numbers.T if turned else numbers)
        self.give_up()
        return tensor


def _parameters(kind: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """Mean and deviation, or low and high, from either framework's spelling of the call."""
    given = [each for each in args[:2] if not isinstance(each, (tuple, list))]
    pair: list[Any] = [0, None if kind == "integers" else 1]
    pair[: len(given)] = given
    for position, names in enumerate(_KEYWORDS):
        pair[position] = next((kwargs[name] for name in names if name in kwargs), pair[position])
    return (0, pair[0]) if pair[1] is None else (pair[0], pair[1])


def _numbers(
    rng: np.random.Generator, kind: str, shape: tuple[int, ...], dtype: str, a: float, b: float
) -> np.ndarray:
    if kind == "permutation":
        return rng.permutation(math.prod(shape))
    if kind == "integers":
        return np.asarray(rng.integers(int(a), int(b), shape))
    if not is_inexact(dtype):
        return np.asarray(rng.integers(0, 2 if dtype == "bool" else 100, shape))

    def part() -> Any:
        if kind != "uniform":
            return a + b * rng.standard_normal(shape) * (0.5**0.5 if "complex" in dtype else 1)
        unit = rng.random(shape)
        # On the dtype's own grid, so that rounding cannot reach the excluded upper end.
        steps = 2 ** {"float16": 11, "bfloat16": 8, "float64": 53}.get(dtype, 24)
        return a + (b - a) * np.floor(unit * steps) / steps

    return np.asarray(part() + 1j * part() if "complex" in dtype else part())
