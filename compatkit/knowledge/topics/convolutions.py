"""Convolutions, as functions and as layers."""

import math
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from . import Sizes, remedy
from .basics import per_dim


@remedy("F.conv1d F.conv2d F.conv3d conv1d conv2d conv3d", kind="fault")
def conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    mode: str = "zeros",
) -> Tensor:
    """With padding="same" Paddle ignores the dilation. It also needs a batch dimension."""
    if input.ndim < weight.ndim:
        return conv(input[None], weight, bias, stride, padding, dilation, groups, mode)[0]
    n, padding = weight.ndim - 2, 0 if padding == "valid" else padding
    if padding == "same" or mode != "zeros":
        same = [gap * (size - 1) for gap, size in zip(per_dim(dilation, n), weight.shape[2:])]
        totals = same if padding == "same" else [2 * each for each in per_dim(padding, n)]
        ends = [end for total in totals[::-1] for end in (total // 2, total - total // 2)]
        input, padding = paddle.nn.functional.pad(input, ends, mode.replace("zeros", "constant")), 0
    options = (per_dim(each, n) for each in (stride, padding, dilation))
    return getattr(paddle.nn.functional, f"conv{n}d")(input, weight, bias, *options, groups)


@remedy("F.conv_transpose1d F.conv_transpose2d F.conv_transpose3d", kind="missing")
def conv_transpose(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """Paddle calls it conv2d_transpose, orders its options otherwise, and needs a batch."""
    n = weight.ndim - 2
    batch = input if input.ndim == weight.ndim else input[None]
    given = (per_dim(each, n) for each in (stride, padding, output_padding))
    convolve = getattr(paddle.nn.functional, f"conv{n}d_transpose")
    result = convolve(batch, weight, bias, *given, groups=groups, dilation=per_dim(dilation, n))
    return result if input.ndim == weight.ndim else result[0]


class ConvNd(paddle.nn.layer.conv._ConvNd):
    def __init__(
        self, channels: Any, sizes: Any, groups: int, bias: bool, mode: str, **place: Any
    ) -> None:
        sizes = [x if isinstance(x, str) else tuple(per_dim(x, self.n)) for x in sizes]
        self.kernel_size, self.stride, self.padding, self.dilation, extra = sizes
        (self.in_channels, self.out_channels), self.groups = channels, groups
        options = dict(dilation=self.dilation, groups=groups, bias_attr=None if bias else False)
        given = *channels, self.kernel_size, self.transposed, self.n, self.stride
        paddle.nn.layer.conv._ConvNd.__init__(self, *given, **options, **place)
        self._padding, self.output_padding, self.padding_mode = self.padding, extra, mode

    def create_parameter(self, shape: Sequence[int], **options: Any) -> Any:
        bound = math.prod(shape[1:] or self.weight.shape[1:]) ** -0.5
        options["default_initializer"] = paddle.nn.initializer.Uniform(-bound, bound)
        return super().create_parameter(shape, **options)

    def reset_parameters(self) -> None:
        for each in (self.weight, self.bias)[: 1 + (self.bias is not None)]:
            paddle.nn.init.uniform_(each, -(b := math.prod(self.weight.shape[1:]) ** -0.5), b)


# fmt: off
@remedy("nn.Conv{n}d", kind="intended")
class Conv(ConvNd, paddle.nn.Conv2D):
    """Paddle's convolutions keep their settings private, need a batch, start from other weights,
    and with padding="same" ignore the dilation."""

    transposed = False

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1,
        padding: Sizes | str = 0, dilation: Sizes = 1, groups: int = 1, bias: bool = True,
        padding_mode: str = "zeros", device: Any = None, dtype: Any = None,
    ) -> None:
        channels, sizes = (in_channels, out_channels), (kernel_size, stride, padding, dilation, 0)
        super().__init__(channels, sizes, groups, bias, padding_mode, device=device, dtype=dtype)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        options = self.stride, self.padding, self.dilation, self.groups, self.padding_mode
        return conv(input, weight, bias, *options)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


@remedy("nn.ConvTranspose{n}d", kind="intended")
class ConvTranspose(ConvNd, paddle.nn.Conv2DTranspose):
    """Paddle's transposed convolutions keep their settings private, order them otherwise, need a
    batch, and start from other weights."""

    transposed = True

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1,
        padding: Sizes = 0, output_padding: Sizes = 0, groups: int = 1, bias: bool = True,
        dilation: Sizes = 1, padding_mode: str = "zeros", device: Any = None, dtype: Any = None,
    ) -> None:
        channels = in_channels, out_channels
        sizes = kernel_size, stride, padding, dilation, output_padding
        super().__init__(channels, sizes, groups, bias, padding_mode, device=device, dtype=dtype)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding
        if output_size is not None:
            sizes = list(output_size)[-self.n :], input.shape[-self.n :]
            dims = zip(*sizes, self.padding, self.stride, self.dilation, self.kernel_size)
            extra = [o - (i - 1) * s + 2 * p - d * (k - 1) - 1 for o, i, p, s, d, k in dims]
        options = self.stride, self.padding, extra, self.groups, self.dilation
        return conv_transpose(input, self.weight, self.bias, *options)
# fmt: on
