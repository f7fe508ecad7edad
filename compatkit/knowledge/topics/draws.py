"""Drawing random numbers into a tensor, or by its weights."""

import math
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from . import Function, remedy
from .basics import write


@remedy("Tensor.geometric_", kind="fault")
def torch_geometric_(input: Tensor, p: float) -> Tensor:
    """Paddle's geometric_ does not round its samples up to whole numbers."""
    if not 0 < p < 1:
        raise RuntimeError(f"p must be between 0 and 1, not {p}")
    return write(
        input, ((-paddle.rand(input.shape, "float64")).log1p() / math.log1p(-p)).floor() + 1
    )


@remedy("Generator", kind="intended", always=True)
class Generator:
    """Paddle's Generator is the global one, so seeding it changes every later draw."""

    def __init__(self, device: Any = None) -> None:
        self.manual_seed(67280421310721)

    def manual_seed(self, seed: int) -> Any:
        self.first_seed, self.seeds = seed, np.random.default_rng(seed)
        return self

    def initial_seed(self) -> int:
        return self.first_seed


@remedy(
    "rand randn randint randperm normal bernoulli multinomial",
    kind="missing",
    when="a generator",
    wraps=True,
    always=True,
)
def with_generator(draw: Function) -> Function:
    """Paddle draws only from its global generator, which this lends out for one call."""

    def call(*args: Any, generator: Any = None, **kwargs: Any) -> Tensor:
        if generator is None:
            return draw(*args, **kwargs)
        state = paddle.get_rng_state()
        paddle.seed(int(generator.seeds.integers(2**31)))
        try:
            return draw(*args, **kwargs)
        finally:
            paddle.set_rng_state(state)

    return call
