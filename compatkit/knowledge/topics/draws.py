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
