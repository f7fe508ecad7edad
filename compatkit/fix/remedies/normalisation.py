"""Batch, instance, layer and other normalisation."""

import math
from collections.abc import Sequence

import paddle
from paddle import Tensor

from . import DType, Sizes, remedy
from .basics import checked_dim, is_exact, write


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


def by_channel(
    input: Tensor,
    dims: Sequence[int],
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    measure: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    shape = [-1] + [1] * (input.ndim - 2)
    for each in (running_mean, running_var, weight, bias):
        if each is not None and math.prod(each.shape) != input.shape[1]:
            raise RuntimeError(f"expected {input.shape[1]} values, one for each channel")
    if not measure:
        if running_mean is None or running_var is None:
            raise RuntimeError("evaluation needs running_mean and running_var")
        mean, variance = running_mean.reshape(shape), running_var.reshape(shape)
        return standardised(input, mean, variance, eps, weight, bias, shape)
    count = math.prod(input.shape[dim] for dim in dims)
    if count == 1:
        raise ValueError("training needs more than one value for each channel")
    mean, variance = moments(input, dims)
    for running, seen in ((running_mean, mean), (running_var, variance * count / (count - 1))):
        if running is not None and count:
            seen = seen.detach().mean(0).flatten()
            write(running.detach(), (1 - momentum) * unhalved(running.detach()) + momentum * seen)
    return standardised(input, mean, variance, eps, weight, bias, shape)


@remedy("F.batch_norm", kind="intended")
def torch_batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Paddle's running variance is biased, and its momentum weighs the old value, not the new."""
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"eps must be above 0, not {eps}")
    if 0 in input.shape:
        return input.clone()
    dims = [0, *range(2, input.ndim)]
    return by_channel(input, dims, running_mean, running_var, weight, bias, training, momentum, eps)


@remedy("F.instance_norm", kind="intended")
def torch_instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Paddle's instance_norm neither updates the running statistics nor uses them."""
    state = running_mean, running_var, weight, bias
    return by_channel(input, list(range(2, input.ndim)), *state, use_input_stats, momentum, eps)


def last_dims(
    input: Tensor, normalized_shape: Sequence[int], *parameters: Tensor | None
) -> list[int]:
    shape = list(normalized_shape)
    shapes = [input.shape[-len(shape) :], *(each.shape for each in parameters if each is not None)]
    if not shape or any(list(each) != shape for each in shapes):
        raise RuntimeError(f"the input must end in {shape}, the shape of the weight and bias")
    return list(range(-len(shape), 0))


@remedy("F.layer_norm", kind="fault")
def torch_layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Paddle's layer_norm rejects a vector, and an eps above 0.001."""
    mean, variance = moments(input, last_dims(input, normalized_shape, weight, bias))
    return standardised(input, mean, variance, eps, weight, bias, list(normalized_shape))


@remedy("F.rms_norm rms_norm", kind="intended")
def torch_rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Paddle's rms_norm has no CPU kernel, and another default eps."""
    dims = last_dims(input, normalized_shape, weight)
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
