"""Layers of `torch.nn` with weights. Each subclasses Paddle's, so that both sides share them."""

import math
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from . import DType, Sizes, remedy, rename
from .basics import per_dim
from .indexing import torch_embedding
from .joining import torch_pad
from .normalisation import torch_batch_norm, torch_instance_norm, torch_layer_norm, torch_rms_norm
from .windows import torch_conv, torch_conv_transpose

rename(
    "paddle.compat.nn.functional.scaled_dot_product_attention",
    "F.scaled_dot_product_attention",
    why="Paddle's attention takes [batch, length, heads, size]; torch's has the heads second.",
    kind="intended",
)


class RunningNorm(paddle.nn.Layer):
    """The weights and running statistics of torch's batch and instance norms, by torch's names."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool | None = None,
        track_running_stats: bool | None = None,
        device: str | None = None,
        dtype: DType | None = None,
    ) -> None:
        flags = affine, track_running_stats
        affine, self.tracked = (self.by_default if flag is None else flag for flag in flags)
        learnt = None if affine else False
        super().__init__(num_features, weight_attr=learnt, bias_attr=learnt)
        weight, bias = list(self._parameters.values())[:2] if affine else (None, None)
        self._parameters.clear()
        self.weight, self.bias, self.eps, self.momentum = weight, bias, eps, momentum
        for name, start in (("running_mean", paddle.zeros), ("running_var", paddle.ones)):
            self.register_buffer(name, start([num_features]) if self.tracked else None)
        self.__dict__["num_batches_tracked"] = paddle.to_tensor(0) if self.tracked else None
        if dtype or device:
            self.to(device=device, dtype=dtype)

    def _state_dict_impl(self, *args: Any, **kwargs: Any) -> Any:
        """The count is saved and loaded, but is no buffer, so that `to` leaves it an integer."""
        self._buffers["num_batches_tracked"] = self.num_batches_tracked
        found = super()._state_dict_impl(*args, **kwargs)
        del self._buffers["num_batches_tracked"]
        return found

    def state(self) -> tuple[Any, ...]:
        measured = self.training or not self.tracked
        return self.running_mean, self.running_var, self.weight, self.bias, measured


@remedy("nn.BatchNorm{n}d", kind="intended")
class torch_BatchNorm(RunningNorm, paddle.nn.BatchNorm2D):
    """Paddle's running variance is biased, its momentum weighs the old value, and its running
    statistics are parameters with other names."""

    by_default = True

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in (ranks := (2, 3) if self.n == 1 else (self.n + 2,)):
            raise ValueError(f"expected {ranks} dimensions, not {input.ndim}")
        momentum = self.momentum
        if self.training and self.tracked:
            paddle.assign(self.num_batches_tracked + 1, self.num_batches_tracked)
            momentum = 1 / int(self.num_batches_tracked) if momentum is None else momentum
        mean, variance, weight, bias, measured = self.state()
        return torch_batch_norm(
            input, mean, variance, weight, bias, measured, momentum or 0, self.eps
        )


@remedy("nn.InstanceNorm{n}d", kind="intended")
class torch_InstanceNorm(RunningNorm, paddle.nn.InstanceNorm2D):
    """Paddle's InstanceNorm needs a batch, calls its weight `scale`, and keeps no statistics."""

    by_default = False

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim == self.n + 1:
            return self.forward(input[None])[0]
        if input.ndim != self.n + 2:
            raise ValueError(f"expected {self.n + 1} or {self.n + 2} dimensions, not {input.ndim}")
        mean, variance, weight, bias, measured = self.state()
        options = measured, self.momentum or 0, self.eps
        return torch_instance_norm(input, mean, variance, weight, bias, *options)


@remedy("nn.LayerNorm", kind="intended")
class torch_LayerNorm(paddle.nn.LayerNorm):
    """Paddle's LayerNorm flattens its weights, and takes `elementwise_affine` by name only."""

    def __init__(self, normalized_shape: Sizes, *args: Any, **kwargs: Any) -> None:
        given = zip(["eps", "elementwise_affine", "bias", "device", "dtype"], args)
        super().__init__(normalized_shape, **dict(given), **kwargs)

    def create_parameter(self, shape: Sizes, **options: Any) -> Any:
        return super().create_parameter(self._normalized_shape, **options)

    def forward(self, input: Tensor) -> Tensor:
        return torch_layer_norm(
            input, self._normalized_shape, self.weight, self.bias, self._epsilon
        )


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


@remedy("nn.Embedding", kind="intended", link="https://github.com/PaddlePaddle/Paddle/issues/62301")
class torch_Embedding(paddle.nn.Embedding):
    """For `padding_idx` Paddle returns zeros. torch returns the row, without a gradient."""

    def forward(self, input: Tensor) -> Tensor:
        options = self._padding_idx, self._max_norm, self._norm_type, self._scale_grad_by_freq
        return torch_embedding(input, self.weight, *options)


@remedy("nn.PReLU", kind="intended")
class torch_PReLU(paddle.nn.PReLU):
    """Paddle's PReLU calls its weight `_weight`, and its backward can crash on the CPU."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        super().__init__(num_parameters, init)
        self.weight = self._parameters.pop("_weight")

    def forward(self, input: Tensor) -> Tensor:
        slopes = self.weight.reshape([-1] + [1] * (input.ndim - 2) if input.ndim else [])
        return paddle.where(input > 0, input, input * slopes)


@remedy("nn.Bilinear", kind="intended")
class torch_Bilinear(paddle.nn.Bilinear):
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


class UniformConv(paddle.nn.Layer):
    """Draws a convolution's weight, and then its bias, as torch does."""

    def create_parameter(self, shape: Sequence[int], **options: Any) -> Any:
        bound = math.prod(shape[1:] or self.weight.shape[1:]) ** -0.5
        options["default_initializer"] = paddle.nn.initializer.Uniform(-bound, bound)
        return super().create_parameter(shape, **options)


@remedy("nn.Conv{n}d", kind="fault")
class torch_Conv(UniformConv, paddle.nn.Conv2D):
    """Paddle's convolutions need a batch, start from other weights, and with padding="same" ignore
    the dilation."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        **place: Any,
    ) -> None:
        super(paddle.nn.Conv2D, self).__init__(
            in_channels, out_channels, kernel_size, False, self.n, stride,
            dilation=dilation, groups=groups, bias_attr=None if bias else False, **place,
        )  # fmt: skip
        self._padding, self._padding_mode = padding, padding_mode

    def forward(self, input: Tensor) -> Tensor:
        padding = self._padding
        if self._padding_mode != "zeros" and padding != "valid":
            same = [gap * (size - 1) for gap, size in zip(self._dilation, self._kernel_size)]
            totals = same if padding == "same" else [2 * pad for pad in per_dim(padding, self.n)]
            ends = [end for total in totals[::-1] for end in (total // 2, total - total // 2)]
            input, padding = torch_pad(input, ends, self._padding_mode), 0
        options = self._stride, padding, self._dilation, self._groups
        return torch_conv(input, self.weight, self.bias, *options)


@remedy("nn.ConvTranspose{n}d", kind="intended")
class torch_ConvTranspose(UniformConv, paddle.nn.Conv2DTranspose):
    """Paddle's transposed convolutions need a batch, and start from other weights."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        **place: Any,
    ) -> None:
        super(paddle.nn.Conv2DTranspose, self).__init__(
            in_channels, out_channels, kernel_size, True, self.n, stride, padding, "zeros",
            output_padding, dilation, groups, bias_attr=None if bias else False, **place,
        )  # fmt: skip

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding
        if output_size is not None:
            sizes = (
                list(output_size)[-self.n :],
                input.shape[-self.n :],
                per_dim(self._padding, self.n),
            )
            dims = zip(*sizes, self._stride, self._dilation, self._kernel_size)
            extra = [o - (i - 1) * s + 2 * p - d * (k - 1) - 1 for o, i, p, s, d, k in dims]
            if not all(0 <= more < step for more, step in zip(extra, self._stride)):
                raise ValueError(f"an input of {input.shape} cannot give {output_size}")
        options = self._stride, self._padding, extra, self._groups, self._dilation
        return torch_conv_transpose(input, self.weight, self.bias, *options)


class LazyNorm(paddle.nn.Layer):
    """Resizes its tensors in place at the first call, so an optimizer may hold them before."""

    by_default, is_sized = True, False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(1, *args, **kwargs)

    def forward(self, input: Tensor) -> Tensor:
        channels = input.shape[1 if isinstance(self, paddle.nn.BatchNorm2D) else -self.n - 1]
        for each in (
            each for each in self.state_dict().values() if each.ndim and not self.is_sized
        ):
            each.data = each.detach().tile([channels])
        self.is_sized = True
        return super().forward(input)


@remedy("nn.LazyBatchNorm{n}d", kind="missing")
class torch_LazyBatchNorm(LazyNorm, torch_BatchNorm):
    """Paddle has no lazy layers. Call this one once before you load its weights."""


@remedy("nn.LazyInstanceNorm{n}d", kind="missing")
class torch_LazyInstanceNorm(LazyNorm, torch_InstanceNorm):
    """Paddle has no lazy layers. Call this one once before you load its weights."""
