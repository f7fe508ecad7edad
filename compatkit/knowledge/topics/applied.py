"""Layers without weights, for the calls that Paddle's own cannot do. Each calls a helper."""

import inspect
import math
from typing import Any

import paddle
from paddle import Tensor

from . import Function, Sizes, remedy
from .basics import per_dim
from .elementwise import (
    torch_logsigmoid,
    torch_relu,
    torch_softmin,
    torch_softshrink,
    torch_threshold,
)
from .joining import torch_pad
from .linalg import torch_cosine_similarity
from .losses import (
    torch_binary_cross_entropy,
    torch_cross_entropy,
    torch_hinge_embedding_loss,
    torch_kl_div,
    torch_l1_loss,
    torch_margin_ranking_loss,
    torch_mse_loss,
    torch_multi_margin_loss,
    torch_multilabel_soft_margin_loss,
    torch_nll_loss,
    torch_smooth_l1_loss,
    torch_triplet_margin_loss,
)
from .normalisation import torch_log_softmax
from .windows import (
    torch_adaptive_avg_pool,
    torch_adaptive_max_pool,
    torch_avg_pool,
    torch_interpolate,
    torch_max_pool,
)


class Applied(paddle.nn.Layer):
    """Calls a function on its inputs, with the options that it keeps as attributes."""

    def __init_subclass__(cls, function: Function | None = None, inputs: int = 1) -> None:
        if function:
            cls.function, cls.inputs = staticmethod(function), inputs

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.rank = [self.n] if hasattr(self, "n") else []
        first = [*self.rank, *[None] * self.inputs]
        bound = inspect.signature(self.function).bind(*first, *args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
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


@remedy("nn.MSELoss", kind="intended")
class torch_MSELoss(Applied, function=torch_mse_loss, inputs=2):
    """Paddle's MSELoss does not cast to one dtype."""


@remedy("nn.L1Loss", kind="intended")
class torch_L1Loss(Applied, function=torch_l1_loss, inputs=2):
    """Paddle's L1Loss does not cast to one dtype."""


@remedy("nn.MultiLabelSoftMarginLoss", kind="intended")
class torch_MultiLabelSoftMarginLoss(Applied, function=torch_multilabel_soft_margin_loss, inputs=2):
    """Paddle's loss rejects a target of integers, and leaves its weight out of the state_dict."""


@remedy("nn.AdaptiveAvgPool{n}d", kind="intended")
class torch_AdaptiveAvgPool(Applied, function=torch_adaptive_avg_pool):
    """Paddle's adaptive average pooling needs a batch."""


class Padding(paddle.nn.Layer):
    def __init__(self, padding: Sizes, value: float | None = None) -> None:
        super().__init__()
        self.padding = (padding,) * 2 * self.n if isinstance(padding, int) else tuple(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return torch_pad(input, self.padding, self.mode, self.value)


@remedy("nn.ReflectionPad{n}d", kind="intended")
class torch_ReflectionPad(Padding):
    """Paddle's padding layers need a batch, and cannot crop."""

    mode = "reflect"


@remedy("nn.ReplicationPad{n}d", kind="intended")
class torch_ReplicationPad(Padding):
    """Paddle's padding layers need a batch, and cannot crop."""

    mode = "replicate"


@remedy("nn.CircularPad{n}d", kind="intended")
class torch_CircularPad(Padding):
    """Paddle's padding layers need a batch, and cannot crop."""

    mode = "circular"


@remedy("nn.ConstantPad{n}d nn.ZeroPad{n}d", kind="intended")
class torch_ConstantPad(Padding):
    """Paddle's padding layers need a batch, and cannot crop."""

    mode = "constant"
