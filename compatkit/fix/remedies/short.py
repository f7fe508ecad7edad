"""Helpers of a few lines for what ordinary models call. They use Paddle's kernels, on any device.

The other files have stand-ins that also follow torch in rare cases, at greater length.
"""

import collections
from typing import Any

import paddle
from paddle import Tensor

from . import Function, remedy

Extreme = collections.namedtuple("Extreme", "values indices")


@remedy("F.relu relu", kind="fault")
def relu(input: Tensor) -> Tensor:
    """Paddle's relu turns NaN into 0."""
    return paddle.where(input <= 0, 0.0, input)


@remedy("nn.ReLU", kind="fault")
class ReLU(paddle.nn.ReLU):
    """Paddle's ReLU turns NaN into 0."""

    def forward(self, input: Tensor) -> Tensor:
        return paddle.where(input <= 0, 0.0, input)


def first_nan_or(name: str, input: Tensor, dim: int, keepdim: bool = False) -> Extreme:
    found = getattr(paddle.compat, name)(input, dim, True).indices
    nan = input.isnan().astype("int32")
    at = paddle.where(nan.sum(dim, keepdim=True) > 0, nan.argmax(dim, True), found)
    pair = input.take_along_axis(at, dim), at
    return Extreme(*(each if keepdim else each.squeeze(dim) for each in pair))


@remedy("max", kind="fault")
def max_along(input: Tensor, dim: int, keepdim: bool = False) -> Extreme:
    """Paddle's max gives no indices, and that of `paddle.compat` passes over NaN."""
    return first_nan_or("max", input, dim, keepdim)


@remedy("min", kind="fault")
def min_along(input: Tensor, dim: int, keepdim: bool = False) -> Extreme:
    """Paddle's min gives no indices, and that of `paddle.compat` passes over NaN."""
    return first_nan_or("min", input, dim, keepdim)


@remedy("chunk", kind="intended", link="https://github.com/PaddlePaddle/Paddle/pull/68611")
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Paddle's chunk needs a length that the number of chunks divides."""
    return tuple(paddle.compat.split(input, -(-input.shape[dim] // chunks), dim))


class BatchNorm(paddle.nn.BatchNorm2D):
    def _check_input_dim(self, input: Tensor) -> None: ...

    def forward(self, input: Tensor) -> Tensor:
        old, result = self._variance * self._momentum, super().forward(input)
        if self.training:  # torch's running variance is unbiased
            self._variance.data = self._variance + (self._variance - old) / (input[:, 0].size - 1)
        return result


def attention_mask(mask: Tensor | None, padding: Tensor | None) -> Tensor | None:
    """torch's two masks as one, which is added to the scores."""
    given = mask, None if padding is None else padding[:, None, None]
    added = [
        paddle.where(m, -paddle.inf, 0.0) if m.dtype == paddle.bool else m
        for m in given
        if m is not None
    ]
    return sum(added[1:], added[0]) if added else None


class EncoderLayer(paddle.nn.TransformerEncoderLayer):
    def __init__(self, *args: Any, batch_first: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.axes = [0, 1, 2] if batch_first else [1, 0, 2]

    def forward(
        self,
        src: Tensor,
        src_mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: Any = None,
    ) -> Tensor:
        mask = attention_mask(src_mask, src_key_padding_mask)
        return super().forward(src.transpose(self.axes), mask).transpose(self.axes)


class DecoderLayer(paddle.nn.TransformerDecoderLayer):
    def __init__(self, *args: Any, batch_first: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.axes = [0, 1, 2] if batch_first else [1, 0, 2]

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        **_: Any,
    ) -> Tensor:
        own = attention_mask(tgt_mask, tgt_key_padding_mask)
        other = attention_mask(memory_mask, memory_key_padding_mask)
        given = (each.transpose(self.axes) for each in (tgt, memory))
        return super().forward(*given, own, other).transpose(self.axes)


def scheduled(optimizer: Any, kind: Function, *args: Any, **kwargs: Any) -> Any:
    optimizer.set_lr_scheduler(scheduler := kind(optimizer.get_lr(), *args, **kwargs))
    return scheduler


def param_groups(optimizer: Any) -> list[dict[str, float]]:
    class Group(dict[str, float]):
        def __setitem__(self, key: str, rate: float) -> None:
            {"lr": optimizer.set_lr}[key](rate)

    return [Group(lr=optimizer.get_lr())]


def relative_rates(groups: list[dict[str, Any]], lr: float) -> list[dict[str, Any]]:
    return [{**g, "params": [*g["params"]], "learning_rate": g.get("lr", lr) / lr} for g in groups]


class Categorical(paddle.distribution.Categorical):
    probs = property(lambda self: paddle.nn.functional.softmax(self.logits))

    def sample(self, shape: Any = ()) -> Tensor:
        rows = self.probs.expand([*shape, *self.logits.shape])
        return paddle.multinomial(rows.reshape([-1, rows.shape[-1]])).reshape(rows.shape[:-1])

    def log_prob(self, value: Tensor) -> Tensor:
        hot = paddle.arange(self.logits.shape[-1]) == value[..., None]
        return paddle.where(hot, paddle.nn.functional.log_softmax(self.logits), 0.0).sum(-1)
