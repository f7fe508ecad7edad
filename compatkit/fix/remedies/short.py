"""Helpers of a few lines for what ordinary models call. They use Paddle's kernels, on any device.

The other files have stand-ins that also follow torch in rare cases, at greater length.
"""

import math
from typing import Any

import paddle
from paddle import Tensor

from . import Function, remedy


@remedy("F.relu relu", kind="fault")
def relu(input: Tensor) -> Tensor:
    """Paddle's relu turns NaN into 0."""
    return paddle.where(input <= 0, 0.0, input)


@remedy("nn.ReLU", kind="fault")
class ReLU(paddle.nn.ReLU):
    """Paddle's ReLU turns NaN into 0."""

    def forward(self, input: Tensor) -> Tensor:
        return paddle.where(input <= 0, 0.0, input)


@remedy("max", kind="fault")
def max_along(input: Tensor, dim: int, keepdim: bool = False) -> Any:
    """Paddle's max gives no indices, and passes over NaN."""
    nan = input.isnan()
    key = paddle.where(nan.any(dim, True), nan.astype(input.dtype), input)
    found = paddle.compat.max(key, dim, keepdim)
    return found._replace(values=paddle.where(nan.any(dim, keepdim), paddle.nan, found.values))


@remedy("min", kind="fault")
def min_along(input: Tensor, dim: int, keepdim: bool = False) -> Any:
    """Paddle's min gives no indices, and passes over NaN."""
    found = max_along(-input, dim, keepdim)
    return found._replace(values=-found.values)


@remedy("argmax", kind="fault")
def argmax(input: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    """Paddle's argmax passes over NaN."""
    nan = input.isnan()
    return paddle.where(nan.any(dim, True), nan.astype(input.dtype), input).argmax(dim, keepdim)


@remedy("chunk", kind="intended", link="https://github.com/PaddlePaddle/Paddle/pull/68611")
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Paddle's chunk needs a length that the number of chunks divides."""
    return tuple(paddle.compat.split(input, -(-input.shape[dim] // chunks), dim))


@remedy("F.cross_entropy", kind="fault")
def cross_entropy(input: Tensor, target: Tensor, *, ignore_index: int) -> Tensor:
    """Paddle's mean counts the labels that a negative `ignore_index` ignores."""
    loss = paddle.nn.functional.cross_entropy(input, target, None, ignore_index, "sum", axis=1)
    return loss / (target != ignore_index).astype(loss.dtype).sum()


@remedy("nn.CrossEntropyLoss", kind="fault")
class CrossEntropyLoss(paddle.nn.CrossEntropyLoss):
    """Paddle's mean counts the labels that a negative `ignore_index` ignores."""

    def __init__(self, *, ignore_index: int) -> None:
        super().__init__(ignore_index=ignore_index)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return cross_entropy(input, label, ignore_index=self.ignore_index)


def truth(value: Any) -> bool:
    return bool(value.astype("bool") if paddle.is_tensor(value) else value)


class Linear(paddle.compat.nn.Linear):
    def reset_parameters(self) -> None:
        for each in self.parameters():
            paddle.nn.init.uniform_(each, -(b := max(self.in_features, 1) ** -0.5), b)


class PaddedEmbedding(paddle.nn.Embedding):
    """Paddle's own reads the `padding_idx` row as zeros."""

    def forward(self, input: Tensor) -> Tensor:
        rows = paddle.nn.functional.embedding(input, self.weight)
        pad = -1 if self._padding_idx is None else self._padding_idx % len(self.weight)
        return paddle.where((input == pad)[..., None], rows.detach(), rows)


class BatchNorm2d(paddle.nn.BatchNorm2D):
    def forward(self, input: Tensor) -> Tensor:
        old, result = self._variance * self._momentum, super().forward(input)
        if self.training:  # torch's running variance is unbiased
            self._variance.data = self._variance + (self._variance - old) / (input[:, 0].size - 1)
        return result


def additive(mask: Tensor | None) -> Tensor | None:
    is_bool = mask is not None and mask.dtype == paddle.bool  # torch's says what to hide
    return paddle.where(mask, -paddle.inf, 0.0) if is_bool else mask


def attention_mask(mask: Any, padding: Tensor | None) -> Tensor | None:
    if padding is None:
        return additive(mask)
    return additive(padding[:, None, None]) + (0 if mask is None else additive(mask))  # type: ignore[operator]


class EncoderLayer(paddle.nn.TransformerEncoderLayer):
    def __init__(self, *args: Any, batch_first: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._config["batch_first"], self.axis = batch_first, 0 if batch_first else 1

    def forward(
        self, src: Tensor, src_mask: Any = None, src_key_padding_mask: Any = None, **_: Any
    ) -> Any:
        mask = attention_mask(src_mask, src_key_padding_mask)
        return super().forward(src.transpose(0, self.axis), mask).transpose(0, self.axis)


class Encoder(paddle.nn.TransformerEncoder):
    def forward(
        self, src: Any, mask: Any = None, src_key_padding_mask: Any = None, **_: Any
    ) -> Any:
        return super().forward(src, attention_mask(mask, src_key_padding_mask))


class DecoderLayer(paddle.nn.TransformerDecoderLayer):
    def __init__(self, *args: Any, batch_first: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._config["batch_first"], self.axis = batch_first, 0 if batch_first else 1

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
        given = (each.transpose(0, self.axis) for each in (tgt, memory))
        return super().forward(*given, own, other).transpose(0, self.axis)


def scheduled(optimizer: Any, kind: Function, *args: Any, **kwargs: Any) -> Any:
    optimizer.set_lr_scheduler(scheduler := kind(optimizer.get_lr(), *args, **kwargs))
    return scheduler


def group_rates(optimizer: Any) -> list[dict[str, float]]:
    groups = [g for g in optimizer._param_groups if isinstance(g, dict)] or [{}]
    return [{"lr": optimizer.get_lr() * g.get("learning_rate", 1)} for g in groups]


def param_groups(optimizer: Any) -> list[dict[str, float]]:
    class Group(dict[str, float]):
        def __setitem__(self, key: str, rate: float) -> None:
            {"lr": optimizer.set_lr}[key](rate / self["factor"])

    factors = [g.get("learning_rate", 1) for g in optimizer._param_groups if isinstance(g, dict)]
    return [Group(lr=optimizer.get_lr() * each, factor=each) for each in factors or [1]]


def optimizer_state(optimizer: Any) -> Any:
    state = optimizer.state_dict()
    state["names"] = [getattr(p, "name", "") for p in paddle.utils.flatten(optimizer._param_groups)]
    return state


def load_optimizer(optimizer: Any, state: dict[str, Any]) -> None:
    names = zip(state["names"], optimizer_state(optimizer)["names"])
    own = {b + k[len(a) :]: state[k] for a, b in names for k in state if k.startswith(f"{a}_")}
    optimizer.set_state_dict({**own, "LR_Scheduler": state.get("LR_Scheduler")})


def relative_rates(groups: list[dict[str, Any]], lr: float) -> list[dict[str, Any]]:
    return [{**g, "params": [*g["params"]], "learning_rate": g.get("lr", lr) / lr} for g in groups]


class Categorical(paddle.distribution.Categorical):
    probs = property(lambda self: paddle.nn.functional.softmax(self.logits))

    def sample(self, shape: Any = ()) -> Tensor:
        drawn = paddle.multinomial(
            self.probs.reshape([-1, self.logits.shape[-1]]), math.prod(shape), True
        )
        return drawn.T.reshape([*shape, *self.logits.shape[:-1]])

    def log_prob(self, value: Tensor) -> Tensor:
        hot = paddle.arange(self.logits.shape[-1]) == value[..., None]
        return paddle.where(hot, paddle.nn.functional.log_softmax(self.logits), 0.0).sum(-1)
