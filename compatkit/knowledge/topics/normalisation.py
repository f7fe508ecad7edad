"""Batch, instance, layer and other normalisation."""

import math
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from . import DType, Function, Sizes, remedy
from .basics import checked_dim, is_exact


def unhalved(input: Tensor) -> Tensor:
    return input.astype("float32") if input.dtype in (paddle.float16, paddle.bfloat16) else input


def standardised(
    input: Tensor,
    mean: Tensor,
    variance: Tensor,
    eps: float,
    weight: Tensor | None,
    bias: Tensor | None,
    shape: Sequence[int],
) -> Tensor:
    """`(input - mean) / deviation * weight + bias`, with the last two in `shape`."""
    result = (unhalved(input) - unhalved(mean)) / (unhalved(variance) + eps) ** 0.5
    result = result if weight is None else result * unhalved(weight).reshape(shape)
    return (result if bias is None else result + unhalved(bias).reshape(shape)).astype(input.dtype)


def moments(input: Tensor, dims: Sizes) -> tuple[Tensor, ...]:
    input = unhalved(input)
    mean = input.mean(dims, keepdim=True)
    return mean, (input - mean).square().mean(dims, keepdim=True)


@remedy("F.rms_norm rms_norm", kind="intended")
def torch_rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Paddle's rms_norm has no CPU kernel, and another default eps."""
    dims = list(range(-len(normalized_shape), 0))
    wide = input if input.dtype == paddle.float64 else input.astype("float32")
    eps = paddle.finfo(wide.dtype).eps if eps is None else eps
    result = wide / (wide.square().mean(dims, keepdim=True) + eps) ** 0.5
    return (result if weight is None else result * weight.astype(wide.dtype)).astype(input.dtype)


@remedy("F.group_norm", kind="intended")
def torch_group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Paddle's group_norm takes epsilon before the weight and bias."""
    if input.ndim < 2 or input.shape[1] % num_groups:
        raise RuntimeError(f"cannot share the channels of {input.shape} among {num_groups} groups")
    groups = input.reshape([len(input), num_groups, math.prod(input.shape[1:]) // num_groups])
    mean, variance = (each.expand_as(groups).reshape(input.shape) for each in moments(groups, 2))
    return standardised(input, mean, variance, eps, weight, bias, [-1] + [1] * (input.ndim - 2))


@remedy("F.log_softmax log_softmax special.log_softmax", kind="fault")
def torch_log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """Paddle's log_softmax stops at 64 below the largest element, so no result is -inf."""
    dim = checked_dim(int(input.ndim not in (0, 1, 3)) if dim is None else dim, input.ndim)
    input = input.astype(dtype or input.dtype)
    if is_exact(input):
        raise RuntimeError("log_softmax needs floats")
    if 0 in input.shape or not input.ndim:
        return input - input
    shifted = input - input.detach().amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


@remedy("F.batch_norm", kind="intended")
def batch_norm(
    input: Tensor,
    running_mean: Any,
    running_var: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Paddle's running variance is biased, and its momentum weighs the old value, not the new."""
    if running_mean is None:
        running_mean, running_var = paddle.ones([2, input.shape[1]], input.dtype).unbind()
    kept, options = running_var * (1 - momentum), (weight, bias, training, 1 - momentum, eps)
    result = paddle.nn.functional.batch_norm(input, running_mean, running_var, *options)
    if training:
        running_var.data = running_var + (running_var - kept) / (input.size // len(kept) - 1)
    return result


@remedy("F.instance_norm", kind="intended")
def instance_norm(
    input: Tensor,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Paddle's instance_norm neither updates the running statistics nor uses them."""
    if not use_input_stats:
        return paddle.nn.functional.batch_norm(
            input, running_mean, running_var, weight, bias, epsilon=eps
        )
    if running_mean is not None:
        rows = input.detach().flatten(2)
        running_mean.data = running_mean + momentum * (rows.mean([0, 2]) - running_mean)
        running_var.data = running_var + momentum * (rows.var(2).mean(0) - running_var)
    return paddle.nn.functional.instance_norm(input, weight=weight, bias=bias, eps=eps)


@remedy("F.layer_norm", kind="fault")
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Paddle's layer_norm wants flat weights, and rejects a vector and an eps above 0.001."""
    dims = list(range(-len(normalized_shape), 0))
    if eps <= 0.001 and input.ndim > len(dims):
        flat = (None if each is None else each.flatten() for each in (weight, bias))
        return paddle.nn.functional.layer_norm(input, normalized_shape, *flat, eps)
    result = (input - input.mean(dims, True)) / (input.var(dims, False, True) + eps).sqrt()
    return result * (1 if weight is None else weight) + (0 if bias is None else bias)


class RunningNorm(paddle.nn.Layer):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool | None = None,
        track_running_stats: bool | None = None,
        device: Any = None,
        dtype: DType = None,
    ) -> None:
        affine, tracked = (self.usual if x is None else x for x in (affine, track_running_stats))
        super().__init__(num_features, epsilon=eps, momentum=1 - (momentum or 0))
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, tracked
        own: Any = [*self._parameters.values()]
        self._parameters.clear()
        self.weight: Any = own[0] if affine else None
        self.bias: Any = own[1] if affine else None
        starts = *(own[2:] or (own[1].detach() * 0, own[0].detach() * 1)), paddle.to_tensor(0)
        for name, start in zip(("running_mean", "running_var", "num_batches_tracked"), starts):
            self._buffers[name] = start if tracked else None
        self.to(device, dtype)

    def normalised(self, function: Function, input: Tensor, momentum: Any) -> Tensor:
        state = self.running_mean, self.running_var, self.weight, self.bias
        return function(input, *state, self.training or state[0] is None, momentum, self.eps)


@remedy("nn.BatchNorm{n}d", kind="intended", always=True)
class BatchNorm(RunningNorm, paddle.nn.BatchNorm2D):
    """Paddle's running variance is biased, its momentum weighs the old value, and its running
    statistics are parameters with other names."""

    usual = True

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.track_running_stats):
            return self.normalised(batch_norm, input, 0)
        count = paddle.assign(self.num_batches_tracked + 1, self.num_batches_tracked)
        return self.normalised(
            batch_norm, input, 1 / int(count) if self.momentum is None else self.momentum
        )


@remedy("nn.SyncBatchNorm", kind="intended", always=True)
class SyncBatchNorm(BatchNorm):
    """A port runs in one process, where this is a BatchNorm."""

    convert_sync_batchnorm = staticmethod(lambda module, process_group=None: module)


@remedy("nn.InstanceNorm{n}d", kind="intended")
class InstanceNorm(RunningNorm, paddle.nn.InstanceNorm2D):
    """Paddle's InstanceNorm needs a batch, calls its weight `scale`, and keeps no statistics."""

    usual = False

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim == self.n + 1:
            return self.normalised(instance_norm, input[None], self.momentum or 0)[0]
        return self.normalised(instance_norm, input, self.momentum or 0)


@remedy("nn.LayerNorm", kind="intended")
class LayerNorm(paddle.nn.LayerNorm):
    """Paddle's LayerNorm flattens its weights, and keeps its settings private."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        **place: Any,
    ) -> None:
        super().__init__(
            normalized_shape, eps, elementwise_affine=elementwise_affine, bias=bias, **place
        )
        self.normalized_shape, self.eps = tuple(self._normalized_shape), eps
        self.elementwise_affine = elementwise_affine

    def create_parameter(self, shape: Sizes, **options: Any) -> Any:
        return super().create_parameter(self._normalized_shape, **options)

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


@remedy("nn.RMSNorm", kind="missing")
class RMSNorm(paddle.nn.Layer):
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


class LazyNorm(paddle.nn.Layer):
    usual, is_sized = True, False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(1, *args, **kwargs)

    def forward(self, input: Tensor) -> Tensor:
        channels = input.shape[1 if isinstance(self, paddle.nn.BatchNorm2D) else -self.n - 1]
        for each in () if self.is_sized else self.state_dict().values():
            each.data = each.detach().tile([channels]) if each.ndim else each.detach()
        self.is_sized = True
        return super().forward(input)


@remedy("nn.LazyBatchNorm{n}d", kind="missing")
class LazyBatchNorm(LazyNorm, BatchNorm):
    """Paddle has no lazy layers. Call this one once before you load its weights."""


@remedy("nn.LazyInstanceNorm{n}d", kind="missing")
class LazyInstanceNorm(LazyNorm, InstanceNorm):
    """Paddle has no lazy layers. Call this one once before you load its weights."""
