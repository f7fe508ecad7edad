"""Linear layers, embeddings and containers, with torch's arguments, attributes and weights.

A layer with weights subclasses Paddle's, so that a comparison starts both sides from the same ones.
"""

import types
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from . import remedy


@remedy("nn.Linear", kind="intended", always=True)
class Linear(paddle.compat.nn.Linear):
    """Paddle's Linear keeps its weight transposed, and starts from other weights."""

    def reset_parameters(self) -> None:
        for each in (self.weight, self.bias)[: 1 + (self.bias is not None)]:
            paddle.nn.init.uniform_(each, -(b := max(self.in_features, 1) ** -0.5), b)


@remedy("nn.LazyLinear", kind="missing")
class LazyLinear(Linear):
    """Paddle has no lazy layers. Call this one once before you load its weights."""

    def __init__(self, out_features: int, bias: bool = True, **place: Any) -> None:
        super().__init__(1, out_features, bias, **place)
        self.in_features = 0

    def forward(self, input: Tensor) -> Tensor:
        if not self.in_features:
            self.in_features = input.shape[-1]
            self.weight.data = self.weight.detach().tile([1, self.in_features])
            self.reset_parameters()
        return super().forward(input)


@remedy("nn.Embedding", kind="intended", link="https://github.com/PaddlePaddle/Paddle/issues/62301")
class Embedding(paddle.nn.Embedding):
    """Paddle's Embedding reads the `padding_idx` row as zeros, and starts from smaller weights."""

    def __init__(self, num_embeddings: int, embedding_dim: int, *args: Any, **kwargs: Any) -> None:
        start = paddle.nn.initializer.Normal()
        super().__init__(num_embeddings, embedding_dim, *args, weight_attr=start, **kwargs)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, **options: Any) -> Any:
        weight = paddle.nn.Parameter(embeddings)
        return cls(*weight.shape, _weight=weight, _freeze=freeze, **options)

    def forward(self, input: Tensor) -> Tensor:
        rows = paddle.nn.functional.embedding(input, self.weight, None, self._max_norm)
        if self.padding_idx is None:
            return rows
        is_padding = input[..., None] == self.padding_idx % self.num_embeddings
        return paddle.where(is_padding, rows.detach(), rows)


@remedy("nn.PReLU", kind="intended", always=True)
class PReLU(paddle.nn.PReLU):
    """Paddle's PReLU calls its weight `_weight`, and its backward can crash on the CPU."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, **place: Any) -> None:
        super().__init__(num_parameters, init, **place)
        self.weight, self.num_parameters = self._parameters.pop("_weight"), num_parameters

    def forward(self, input: Tensor) -> Tensor:
        slopes = self.weight.reshape([-1] + [1] * (input.ndim - 2) if input.ndim else [])
        above = paddle.nn.functional.relu(input)
        return above + (input - above) * slopes


@remedy("nn.Bilinear", kind="intended")
class Bilinear(paddle.nn.Bilinear):
    """Paddle's Bilinear takes matrices only, has a row for a bias, and draws other weights."""

    def __init__(
        self, in1_features: int, in2_features: int, out_features: int, bias: bool = True
    ) -> None:
        super().__init__(in1_features, in2_features, out_features, None, None if bias else False)

    def create_parameter(self, shape: Sequence[int], is_bias: bool, **options: Any) -> Any:
        bound = self._in1_features**-0.5
        options.update(
            is_bias=is_bias, default_initializer=paddle.nn.initializer.Uniform(-bound, bound)
        )
        return super().create_parameter(shape[1:] if is_bias else shape, **options)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        rows = (each.reshape([-1, each.shape[-1]]) for each in (input1, input2))
        bias = None if self.bias is None else self.bias[None]
        result = paddle.nn.functional.bilinear(*rows, self.weight, bias)
        return result.reshape([*input1.shape[:-1], self._out_features])


@remedy("nn.DataParallel", kind="missing", always=True)
class DataParallel(paddle.nn.Layer):
    """Paddle uses one device in each process, so this only calls the module."""

    def __init__(self, module: paddle.nn.Layer, *_: Any, **__: Any) -> None:
        super().__init__()
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)


@remedy("nn.modules.utils._ntuple", kind="missing", always=True)
def ntuple(n: int, name: str = "") -> Any:
    """Paddle does not have this private function of torch's."""
    return lambda x: tuple(x) if hasattr(x, "__iter__") else (x,) * n


def having(module: Any, **own: Any) -> Any:
    return types.SimpleNamespace(**{**vars(module), **own})


@remedy("F.embedding_bag", kind="missing")
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Any = None,
    max_norm: Any = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Any = None,
) -> Tensor:
    """Paddle has no embedding bags."""
    rows = paddle.nn.functional.embedding(input, weight, None, max_norm, norm_type)
    rows = rows if per_sample_weights is None else rows * per_sample_weights[..., None]
    if offsets is None:
        return getattr(rows, mode)(1)
    bags = (paddle.arange(len(rows))[:, None] >= offsets).sum(1) - 1
    pooled = getattr(paddle.geometric, f"segment_{mode}")(rows, bags)
    return paddle.concat([pooled, rows.new_zeros([len(offsets) - len(pooled), rows.shape[1]])])
