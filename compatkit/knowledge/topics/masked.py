"""The reductions of `torch.masked`."""

import math
from typing import Any

import paddle
from paddle import Tensor

from . import DType, Sizes
from .basics import filled, is_exact


def masked_out(input: Tensor, mask: Tensor | None, number: float, dtype: DType = None) -> Tensor:
    """With `number` where the mask is False. For integers an infinity is the end of their range."""
    input = input.astype(dtype or input.dtype)
    if is_exact(input) and math.isinf(number):
        number = getattr(paddle.iinfo(input.dtype), "max" if number > 0 else "min")
    return input if mask is None else filled(input, ~mask.astype("bool"), number)


def masked_mean(input: Tensor, dim: Sizes | None, keepdim: Any, mask: Any, less: int = 0) -> Tensor:
    count = masked_out(paddle.ones_like(input), mask, 0).sum(dim, keepdim=keepdim)
    return masked_out(input, mask, 0).sum(dim, keepdim=keepdim) / (count - less).clip(0)


def masked_var(input: Tensor, dim: Sizes | None, keepdim: Any, mask: Any, less: int) -> Tensor:
    gaps = masked_out(input - masked_mean(input, dim, True, mask), mask, 0)
    return masked_mean(gaps.abs().square(), dim, keepdim, mask, less)
