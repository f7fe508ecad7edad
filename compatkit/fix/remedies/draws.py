"""Drawing random numbers into a tensor, or by its weights."""

import math

import paddle
from paddle import Tensor

from . import remedy
from .basics import write


@remedy("Tensor.geometric_", kind="fault")
def torch_geometric_(input: Tensor, p: float) -> Tensor:
    """Paddle's geometric_ does not round its samples up to whole numbers."""
    if not 0 < p < 1:
        raise RuntimeError(f"p must be between 0 and 1, not {p}")
    return write(
        input, ((-paddle.rand(input.shape, "float64")).log1p() / math.log1p(-p)).floor() + 1
    )


@remedy("Tensor.exponential_", kind="intended")
def torch_exponential_(input: Tensor, lambd: float = 1) -> Tensor:
    """Paddle's exponential_ accepts a rate of 0, and lacks 16-bit floats."""
    if not lambd > 0:
        raise RuntimeError(f"lambd must be above 0, not {lambd}")
    return write(input, paddle.empty(input.shape, "float64").exponential_(lambd))


@remedy("Tensor.cauchy_", kind="intended")
def torch_cauchy_(input: Tensor, median: float = 0, sigma: float = 1) -> Tensor:
    """Paddle's cauchy_ accepts a scale of 0, and lacks 16-bit floats."""
    if not sigma > 0:
        raise RuntimeError(f"sigma must be above 0, not {sigma}")
    return write(input, paddle.empty(input.shape, "float64").cauchy_(median, sigma))


@remedy("Tensor.log_normal_", kind="intended")
def torch_log_normal_(input: Tensor, mean: float = 1, std: float = 2) -> Tensor:
    """Paddle's log_normal_ accepts a deviation of 0, and lacks 16-bit floats."""
    if not std > 0:
        raise RuntimeError(f"std must be above 0, not {std}")
    return write(input, paddle.empty(input.shape, "float64").log_normal_(mean, std))


@remedy("multinomial", kind="fault")
def torch_multinomial(input: Tensor, num_samples: int, replacement: bool = False) -> Tensor:
    """For an infinite weight Paddle's multinomial returns an index past the end."""
    if not input.isfinite().all():
        raise RuntimeError("the weights must be finite")
    return paddle.multinomial(input, num_samples, replacement)
