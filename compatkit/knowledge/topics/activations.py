"""Activations and dropout of whole channels."""

import paddle
from paddle import Tensor

from . import remedy
from .basics import filled


@remedy("F.hardsigmoid", kind="fault")
def torch_hardsigmoid(input: Tensor) -> Tensor:
    """Paddle's hardsigmoid rounds its slope to float32."""
    return filled(filled(input / 6 + 0.5, input <= -3, 0), input >= 3, 1)


@remedy("F.selu selu", kind="fault")
def torch_selu(input: Tensor) -> Tensor:
    """Paddle's selu rounds its constants to float32."""
    below = 1.6732632423543772 * filled(input, input > 0, 0).expm1()
    return 1.0507009873554805 * paddle.where(input > 0, input, below)


@remedy("F.silu", kind="fault")
def torch_silu(input: Tensor) -> Tensor:
    """Paddle's silu of complex numbers has only single precision."""
    if not input.is_complex():
        return paddle.nn.functional.silu(input)
    return input / (1 + paddle.polar((-input.real()).exp(), -input.imag()))


@remedy("F.softsign", kind="fault")
def torch_softsign(input: Tensor) -> Tensor:
    """Paddle's softsign has a wrong gradient for complex numbers, and rejects integers."""
    return input / (input.abs() + 1).astype(input.dtype)


@remedy("F.dropout{n}d", kind="fault")
def torch_channel_dropout(n: int, input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """Paddle's dropout1d drops the same channels of every sample, and the others need a batch."""
    lead = 2 if n == 2 or input.ndim == n + 2 else 1
    ones = paddle.ones([*input.shape[:lead], *[1] * (input.ndim - lead)], input.dtype)
    return input * paddle.nn.functional.dropout(ones, p, training=training)


@remedy("F.gumbel_softmax", kind="intended", always=True)
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """Paddle's gumbel_softmax names and orders its options otherwise, and draws in another way."""
    noise = paddle.zeros_like(logits).exponential_().log()
    soft = paddle.nn.functional.softmax((logits - noise) / tau, dim)
    return (
        (soft == soft.amax(dim, True)).astype(soft.dtype) - soft.detach() + soft if hard else soft
    )


@remedy("nn.Dropout{n}d", kind="intended")
class ChannelDropout(paddle.nn.Dropout):
    """Paddle's layers that drop whole channels take one rank only."""

    def forward(self, input: Tensor) -> Tensor:
        return torch_channel_dropout(self.n, input, self.p, self.training)
