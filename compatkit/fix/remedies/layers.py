"""Layers of `torch.nn`. One with weights subclasses Paddle's, so that both sides share them."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from . import DType, Function, Sizes, remedy, rename
from .elementwise import torch_relu
from .indexing import torch_embedding
from .losses import torch_cross_entropy, torch_huber_loss, torch_nll_loss, torch_smooth_l1_loss
from .normalisation import torch_batch_norm, torch_instance_norm, torch_log_softmax, torch_rms_norm
from .windows import torch_avg_pool, torch_conv, torch_interpolate, torch_max_pool

rename(
    "paddle.compat.nn.functional.scaled_dot_product_attention",
    "F.scaled_dot_product_attention",
    why="Paddle's attention takes [batch, length, heads, size]; torch's has the heads second.",
    kind="intended",
)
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


@remedy("nn.BatchNorm{n}d", kind="intended")
class torch_BatchNorm(paddle.nn.BatchNorm2D):
    """Paddle spells it BatchNorm2D. Its running variance is biased, its momentum weighs the old
    value, and its running statistics count as parameters."""

    def __init__(
        self,
        n: int,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: str | None = None,
        dtype: DType | None = None,
    ) -> None:
        learnt = None if affine else False
        super().__init__(num_features, weight_attr=learnt, bias_attr=learnt)
        for ours, paddles in (("running_mean", "_mean"), ("running_var", "_variance")):
            statistic = self._parameters.pop(paddles)
            self._buffers[ours] = statistic if track_running_stats else None
        self.ranks, self.eps, self.momentum = (2, 3) if n == 1 else (n + 2,), eps, momentum
        self.batches = 0
        if dtype or device:
            self.to(device=device, dtype=dtype)

    num_batches_tracked = property(lambda self: paddle.to_tensor(self.batches))

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self.ranks:
            raise ValueError(f"expected {self.ranks} dimensions, not {input.ndim}")
        momentum, tracked = self.momentum, self.running_mean is not None
        if self.training and tracked:
            self.batches += 1
            momentum = 1 / self.batches if momentum is None else momentum
        state = self.running_mean, self.running_var, self.weight, self.bias
        return torch_batch_norm(input, *state, self.training or not tracked, momentum, self.eps)


@remedy("nn.InstanceNorm{n}d", kind="intended")
class torch_InstanceNorm(paddle.nn.InstanceNorm2D):
    """Paddle spells it InstanceNorm2D. It has a weight by default, and no running statistics."""

    def __init__(
        self,
        n: int,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
    ) -> None:
        learnt = None if affine else False
        super().__init__(num_features, weight_attr=learnt, bias_attr=learnt)
        self.n, self.eps, self.momentum, self.tracked = n, eps, momentum, track_running_stats
        if track_running_stats:
            self.register_buffer("running_mean", paddle.zeros([num_features]))
            self.register_buffer("running_var", paddle.ones([num_features]))

    weight = property(lambda self: self.scale)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim == self.n + 1:
            return self.forward(input[None])[0]
        if input.ndim != self.n + 2:
            raise ValueError(f"expected {self.n + 1} or {self.n + 2} dimensions, not {input.ndim}")
        running = (self.running_mean, self.running_var) if self.tracked else (None, None)
        options = self.training or not self.tracked, self.momentum or 0, self.eps
        return torch_instance_norm(input, running[0], running[1], self.scale, self.bias, *options)


@remedy("nn.Embedding", kind="intended", link="https://github.com/PaddlePaddle/Paddle/issues/62301")
class torch_Embedding(paddle.nn.Embedding):
    """For `padding_idx` Paddle returns zeros. torch returns the row, without a gradient."""

    def forward(self, input: Tensor) -> Tensor:
        options = self._padding_idx, self._max_norm, self._norm_type, self._scale_grad_by_freq
        return torch_embedding(input, self.weight, *options)


@remedy("nn.Conv{n}d", kind="fault")
def torch_Conv(n: int, *args: Any, **kwargs: Any) -> paddle.nn.Layer:
    """With padding="same" Paddle ignores the dilation. It also needs a batch dimension."""

    base: Any = getattr(paddle.nn, f"Conv{n}D")

    class Conv(base):
        def forward(self, input: Tensor) -> Tensor:
            if self._padding_mode != "zeros":
                return super().forward(input)
            options = self._stride, self._padding, self._dilation, self._groups
            return torch_conv(input, self.weight, self.bias, *options)

    return Conv(*args, **kwargs)


@remedy("nn.ConvTranspose{n}d", kind="missing")
def torch_ConvTranspose(
    n: int,
    in_channels: int,
    out_channels: int,
    kernel_size: Sizes,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    bias: bool = True,
    dilation: Sizes = 1,
) -> paddle.nn.Layer:
    """Paddle spells it Conv2DTranspose, and takes `bias_attr` for `bias`."""
    sizes = in_channels, out_channels, kernel_size, stride, padding, output_padding
    layer = getattr(paddle.nn, f"Conv{n}DTranspose")
    return layer(*sizes, groups=groups, dilation=dilation, bias_attr=None if bias else False)


class Applied(paddle.nn.Layer):
    """A layer without weights, which calls a function with the options that it was given."""

    def __init__(self, function: Function, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.apply_to = lambda *inputs: function(*inputs, *args, **kwargs)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.apply_to(*inputs)


@remedy("nn.MaxPool{n}d", kind="intended")
def torch_MaxPool(
    n: int,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> paddle.nn.Layer:
    """Paddle spells it MaxPool2D. It has no dilation, and passes over NaN."""
    options = kernel_size, stride, padding, dilation, ceil_mode, return_indices
    return Applied(lambda input: torch_max_pool(n, input, *options))


@remedy("nn.AvgPool{n}d", kind="intended")
def torch_AvgPool(n: int, *args: Any, **kwargs: Any) -> paddle.nn.Layer:
    """Paddle spells it AvgPool2D, and by default leaves the padding out of the average."""
    return Applied(lambda input: torch_avg_pool(n, input, *args, **kwargs))


@remedy("nn.Upsample", kind="fault", link="https://github.com/PaddlePaddle/Paddle/issues/46214")
def torch_Upsample(*args: Any, **kwargs: Any) -> paddle.nn.Layer:
    """Paddle's Upsample samples elsewhere when an output size is 1, and lacks some modes."""
    return Applied(torch_interpolate, *args, **kwargs)


@remedy("nn.ReLU", kind="fault")
def torch_ReLU(inplace: bool = False) -> paddle.nn.Layer:
    """Paddle's ReLU turns NaN into 0."""
    return Applied(torch_relu, inplace)


@remedy("nn.CrossEntropyLoss", kind="intended")
def torch_CrossEntropyLoss(*args: Any, **kwargs: Any) -> paddle.nn.Layer:
    """Paddle's CrossEntropyLoss counts ignored labels in its mean, stops at a loss of 64, finds the
    classes in the last dimension, and smooths labels otherwise."""
    return Applied(torch_cross_entropy, *args, **kwargs)


@remedy("nn.NLLLoss", kind="fault")
def torch_NLLLoss(*args: Any, **kwargs: Any) -> paddle.nn.Layer:
    """Paddle's NLLLoss needs a batch, and can write out of bounds on images with `ignore_index`."""
    return Applied(torch_nll_loss, *args, **kwargs)


@remedy("nn.SmoothL1Loss", kind="intended")
def torch_SmoothL1Loss(*args: Any, **kwargs: Any) -> paddle.nn.Layer:
    """Paddle's SmoothL1Loss is torch's HuberLoss: it takes `delta`, and does not divide by it."""
    return Applied(torch_smooth_l1_loss, *args, **kwargs)


@remedy("nn.HuberLoss", kind="intended")
def torch_HuberLoss(*args: Any, **kwargs: Any) -> paddle.nn.Layer:
    """Paddle's HuberLoss does not broadcast or promote."""
    return Applied(torch_huber_loss, *args, **kwargs)


@remedy("nn.RMSNorm", kind="missing")
class torch_RMSNorm(paddle.nn.Layer):
    """Paddle has no RMSNorm."""

    def __init__(
        self,
        normalized_shape: Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
    ) -> None:
        super().__init__()
        ones = paddle.ones(normalized_shape)
        self.normalized_shape, self.eps = ones.shape, eps
        self.weight = paddle.nn.Parameter(ones) if elementwise_affine else None

    def forward(self, input: Tensor) -> Tensor:
        return torch_rms_norm(input, self.normalized_shape, self.weight, self.eps)


@remedy("nn.LogSoftmax", kind="fault")
def torch_LogSoftmax(dim: int | None = None) -> paddle.nn.Layer:
    """Paddle's LogSoftmax stops at 64 below the largest element, so no result is -inf."""
    return Applied(torch_log_softmax, dim)
