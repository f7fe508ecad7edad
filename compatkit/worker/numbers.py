"""Draws the numbers that every side is given in place of its own random ones."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..core.wire import is_inexact


class Draw(NamedTuple):
    """A distribution: `a` and `b` are its bounds, or its mean and standard deviation."""

    kind: str
    """normal, uniform, exponential, integers, permutation, bernoulli, multinomial, orthogonal or
    empty."""
    a: Any = 0
    b: Any = 1
    bounds: tuple[float, float] | None = None
    """Where a normal distribution is cut off."""

    def moments(self) -> list[float]:
        """Its mean and standard deviation."""
        if self.kind == "uniform":
            return [(self.a + self.b) / 2, (self.b - self.a) / 12**0.5]
        return [float(self.a), float(self.b)]

    def numbers(self, rng: np.random.Generator, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        """A sample for a tensor of this shape and dtype."""
        if self.kind == "permutation":
            return rng.permutation(math.prod(shape))
        if self.kind == "integers":
            return np.asarray(rng.integers(int(self.a), int(self.b), shape))
        if self.kind == "bernoulli":
            return np.asarray(rng.random(shape) < self.a)
        if self.kind == "multinomial":
            return _choices(rng, self.a, shape, replace=self.b)
        if self.kind == "exponential":
            return np.asarray(rng.exponential(1 / (self.a or 1), shape))
        if self.kind == "orthogonal":
            return np.asarray(self.b * _orthogonal(rng, shape))
        if not is_inexact(dtype):
            return np.asarray(rng.integers(0, 2 if dtype == "bool" else 100, shape))
        real = self._floats(rng, shape, dtype)
        return np.asarray(
            real + 1j * self._floats(rng, shape, dtype) if "complex" in dtype else real
        )

    def _floats(self, rng: np.random.Generator, shape: tuple[int, ...], dtype: str) -> Any:
        if self.kind == "uniform":
            # On the dtype's own grid, so that rounding cannot reach the excluded upper end.
            steps = 2 ** {"float16": 11, "bfloat16": 8, "float64": 53}.get(dtype, 24)
            return self.a + (self.b - self.a) * np.floor(rng.random(shape) * steps) / steps
        spread = self.b * (0.5**0.5 if "complex" in dtype else 1)
        values = self.a + spread * rng.standard_normal(shape)
        if not self.bounds:
            return values
        low, high = self.bounds
        for _ in range(200):  # what falls outside is drawn again
            if not (outside := (values < low) | (values > high)).any():
                break
            values = np.where(outside, self.a + spread * rng.standard_normal(shape), values)
        return np.clip(values, low, high)


def _choices(
    rng: np.random.Generator, weights: np.ndarray, shape: tuple[int, ...], replace: bool
) -> np.ndarray:
    """Picks positions in each row of `weights`, with chances in proportion to them."""
    rows = weights.reshape(-1, weights.shape[-1])
    if replace:
        totals = rows.cumsum(1)
        picked = [
            np.searchsorted(each, rng.random(shape[-1]) * each[-1], "right") for each in totals
        ]
        return np.reshape(picked, shape)
    # Sorting by weight over an exponential draw samples without replacement.
    race = -rows / rng.exponential(size=rows.shape)
    return np.argsort(race, 1, kind="stable")[:, : shape[-1]].reshape(shape)


def _orthogonal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    sides = shape[0], math.prod(shape[1:])
    q = np.linalg.qr(rng.standard_normal((max(sides), min(sides))))[0]
    return (q if sides[0] >= sides[1] else q.T).reshape(shape)
