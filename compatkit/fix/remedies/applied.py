"""Layers of `torch.nn` without weights, each of which calls a function."""

import inspect
import math
from typing import Any

import paddle
from paddle import Tensor

from . import Function, Sizes, remedy, rename
from .basics import per_dim, write
from .elementwise import (
    torch_logsigmoid,
    torch_relu,
    torch_softmin,
    torch_softshrink,
    torch_threshold,
)
from .linalg import torch_cosine_similarity
from .losses import (
    torch_binary_cross_entropy,
    torch_cross_entropy,
    torch_hinge_embedding_loss,
    torch_huber_loss,
    torch_kl_div,
    torch_margin_ranking_loss,
    torch_multi_margin_loss,
    torch_nll_loss,
    torch_smooth_l1_loss,
    torch_triplet_margin_loss,
)
from .normalisation import torch_log_softmax
from .windows import torch_adaptive_max_pool, torch_avg_pool, torch_interpolate, torch_max_pool

rename(
    "paddle.compat.nn.Softmax",
    "nn.Softmax",
    why="Without a `dim`, Paddle's Softmax takes the last; torch's goes by the input's rank.",
    kind="intended",
)
rename(
    "paddle.compat.nn.Unfold",
    "nn.Unfold",
    why="Paddle's Unfold names its options otherwise.",
    kind="intended",
)


@remedy(
    "nn.AdaptiveAvgPool{n}d nn.CircularPad{n}d nn.ReflectionPad{n}d nn.ReplicationPad{n}d",
    kind="missing",
    wraps=True,
)
def batch_optional(n: int, kind: Any) -> type:
    """Paddle's layer needs a batch dimension."""

    class Layer(kind):
        def forward(self, input: Tensor) -> Tensor:
            run = super().forward
            return run(input[None])[0] if input.ndim == n + 1 else run(input)

    return Layer


class Applied(paddle.nn.Layer):
    """Calls a function on its inputs, with the options that it keeps as attributes."""

    def __init_subclass__(cls, function: Function | None = None, inputs: int = 1) -> None:
        if function:
            cls.function, cls.inputs = staticmethod(function), inputs

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.rank = [self.n] if hasattr(self, "n") else []
        first = [*self.rank, *[None] * self.inputs]
        given = inspect.signature(self.function).bind(*first, *args, **kwargs).arguments
        self.options = list(given)[len(first) :]
        for name in self.options:
            keep = self.register_buffer if paddle.is_tensor(given[name]) else self.__setattr__
            keep(name, given[name])

    def forward(self, *inputs: Tensor, **named: Tensor) -> Any:
        options = {name: getattr(self, name) for name in self.options}
        return self.function(*self.rank, *inputs, **named, **options)


@remedy("nn.MaxPool{n}d", kind="intended")
class torch_MaxPool(Applied, function=torch_max_pool):
    """Paddle's max pooling has no dilation, passes over NaN, and returns int32 indices."""

    def __init__(self, *args: Sizes, **kwargs: Any) -> None:
        super().__init__(
            *args[:4], **dict(zip(["return_indices", "ceil_mode"], args[4:])), **kwargs
        )


@remedy("nn.AdaptiveMaxPool{n}d", kind="intended")
class torch_AdaptiveMaxPool(Applied, function=torch_adaptive_max_pool):
    """Paddle's adaptive max pooling passes over NaN, returns int32 indices, and needs a batch."""


@remedy("nn.AvgPool{n}d", kind="intended")
class torch_AvgPool(Applied, function=torch_avg_pool):
    """Paddle's average pooling needs a batch, and by default leaves out the padding."""


@remedy("nn.Upsample", kind="fault", link="https://github.com/PaddlePaddle/Paddle/issues/46214")
class torch_Upsample(Applied, function=torch_interpolate):
    """Paddle's Upsample samples elsewhere when the scale gives no whole size, and lacks modes."""


@remedy("nn.ReLU", kind="fault")
class torch_ReLU(Applied, function=torch_relu):
    """Paddle's ReLU turns NaN into 0, and does not work in place."""


@remedy("nn.Threshold", kind="missing")
class torch_Threshold(Applied, function=torch_threshold):
    """Paddle's ThresholdedReLU mishandles infinities."""


@remedy("nn.LogSigmoid", kind="fault")
class torch_LogSigmoid(Applied, function=torch_logsigmoid):
    """Paddle's LogSigmoid of minus infinity is NaN."""


@remedy("nn.Softshrink", kind="fault")
class torch_Softshrink(Applied, function=torch_softshrink):
    """Paddle's Softshrink of an infinity is NaN."""


@remedy("nn.Softmin", kind="missing")
class torch_Softmin(Applied, function=torch_softmin):
    """Paddle has no Softmin."""


@remedy("nn.LogSoftmax", kind="fault")
class torch_LogSoftmax(Applied, function=torch_log_softmax):
    """Paddle's LogSoftmax stops at 64 below the largest element, so no result is -inf."""


@remedy("nn.CosineSimilarity", kind="intended")
class torch_CosineSimilarity(Applied, function=torch_cosine_similarity, inputs=2):
    """Paddle bounds the product of the norms by eps, where torch bounds each of them."""


@remedy("nn.CrossEntropyLoss", kind="intended")
class torch_CrossEntropyLoss(Applied, function=torch_cross_entropy, inputs=2):
    """Paddle's CrossEntropyLoss counts ignored labels in its mean, stops at a loss of 64, finds the
    classes in the last dimension, and smooths labels otherwise."""


@remedy("nn.NLLLoss nn.NLLLoss2d", kind="fault")
class torch_NLLLoss(Applied, function=torch_nll_loss, inputs=2):
    """Paddle's NLLLoss needs a batch, and can write out of bounds on images with `ignore_index`."""


@remedy("nn.SmoothL1Loss", kind="intended")
class torch_SmoothL1Loss(Applied, function=torch_smooth_l1_loss, inputs=2):
    """Paddle's SmoothL1Loss is torch's HuberLoss: it takes `delta`, and does not divide by it."""


@remedy("nn.HuberLoss", kind="intended")
class torch_HuberLoss(Applied, function=torch_huber_loss, inputs=2):
    """Paddle's HuberLoss does not broadcast or promote."""


@remedy("nn.BCELoss", kind="intended")
class torch_BCELoss(Applied, function=torch_binary_cross_entropy, inputs=2):
    """Paddle's BCELoss leaves its weight out of the state_dict."""


@remedy("nn.KLDivLoss", kind="intended")
class torch_KLDivLoss(Applied, function=torch_kl_div, inputs=2):
    """Paddle's KLDivLoss gives 0 for a negative target, not NaN, and the target no gradient."""


@remedy("nn.HingeEmbeddingLoss", kind="fault")
class torch_HingeEmbeddingLoss(Applied, function=torch_hinge_embedding_loss, inputs=2):
    """Paddle's HingeEmbeddingLoss gives 0 for NaN, and a vector for 0-d tensors."""


@remedy("nn.MultiMarginLoss", kind="fault")
class torch_MultiMarginLoss(Applied, function=torch_multi_margin_loss, inputs=2):
    """Paddle's MultiMarginLoss differs on NaN, and leaves its weight out of the state_dict."""


@remedy("nn.MarginRankingLoss", kind="intended")
class torch_MarginRankingLoss(Applied, function=torch_margin_ranking_loss, inputs=3):
    """Paddle's MarginRankingLoss rejects a target of integers."""


@remedy("nn.TripletMarginLoss", kind="fault")
class torch_TripletMarginLoss(Applied, function=torch_triplet_margin_loss, inputs=3):
    """Paddle's TripletMarginLoss mishandles infinities."""


@remedy("nn.MultiLabelSoftMarginLoss", kind="intended")
class torch_MultiLabelSoftMarginLoss(paddle.nn.MultiLabelSoftMarginLoss):
    """Paddle's loss rejects a target of integers, and leaves its weight out of the state_dict."""

    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        del self.weight
        self.register_buffer("weight", weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return super().forward(input, target.astype(input.dtype))


@remedy("nn.LeakyReLU", kind="intended")
class torch_LeakyReLU(paddle.nn.LeakyReLU):
    """Paddle's LeakyReLU does not work in place, and differs on infinities with a slope of 0."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(negative_slope)
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        result = paddle.where(input > 0, input, input * self._negative_slope)
        return write(input, result) if self.inplace else result


@remedy("nn.Softmax", kind="fault")
class torch_Softmax(torch_LogSoftmax):
    """Paddle's Softmax gives numbers beside a NaN or an infinity, where torch's gives NaN."""

    def forward(self, *inputs: Tensor, **named: Tensor) -> Tensor:
        return super().forward(*inputs, **named).exp()


def power_pooled(
    n: int,
    input: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    mean = torch_avg_pool(n, input**norm_type, kernel_size, stride, 0, ceil_mode)
    return (mean * math.prod(per_dim(kernel_size, n))) ** (1 / norm_type)


@remedy("nn.LPPool{n}d", kind="intended")
class torch_LPPool(Applied, function=power_pooled):
    """Paddle's LPPool needs a batch, has no 3-D form, and differs in gradients that are NaN."""
