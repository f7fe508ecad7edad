"""Pooling and resizing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from . import Sizes, remedy
from .basics import filled, is_exact, per_dim, picked


def spatial_sizes(input: Tensor, count: int) -> list[int]:
    if input.ndim - count not in (1, 2) or 0 in input.shape[-count - 1 :]:
        raise RuntimeError(f"expected channels and {count} more dimensions, none empty")
    return list(input.shape[-count:])


def sliding(
    sizes: Sequence[int],
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> list[np.ndarray]:
    """For each dimension, a row of places for each window. Those in the padding are outside."""
    options = (kernel_size, kernel_size if stride in (None, (), []) else stride, padding, dilation)
    spans = []
    for size, kernel, step, pad, gap in zip(sizes, *(per_dim(x, len(sizes)) for x in options)):
        if min(kernel, step, gap) < 1 or not 0 <= pad <= kernel // 2:
            raise RuntimeError("kernel, stride and dilation must be above 0; padding, within half")
        count = (size + 2 * pad - gap * (kernel - 1) - 1 + (step - 1) * ceil_mode) // step + 1
        count -= bool(ceil_mode and (count - 1) * step >= size + pad)
        if count < 1:
            raise RuntimeError(f"a window of {kernel} does not fit a dimension of {size}")
        spans.append(np.arange(count)[:, None] * step - pad + np.arange(kernel) * gap)
    return spans


def adaptive(sizes: Sequence[int], output_size: Sizes) -> list[np.ndarray]:
    """As `sliding`, for windows that share out each dimension. Short ones are filled with -1."""
    spans = []
    for size, count in zip(sizes, per_dim(output_size, len(sizes))):
        count = size if count is None else count
        if count < 0:
            raise RuntimeError(f"an output size must be 0 or more, not {count}")
        edges = np.arange(count + 1)[:, None] * size
        starts, stops = edges[:-1] // max(count, 1), -(-edges[1:] // max(count, 1))
        places = starts + np.arange((stops - starts).max(initial=1))
        spans.append(np.where(places < stops, places, -1))
    return spans


def window_places(sizes: Sequence[int], spans: list[np.ndarray]) -> np.ndarray:
    """Each window's places in the flattened input, along a last dimension, and -1 outside it."""
    places = np.zeros([1], "int64")
    for size, span in zip(sizes, spans):
        outer, inner = places[..., None, :, None], span[:, None, :]
        places = np.where((outer < 0) | (inner < 0) | (inner >= size), -1, outer * size + inner)
        places = places.reshape(*places.shape[:-2], places.shape[-2] * places.shape[-1])
    return places


def windows(input: Tensor, places: np.ndarray, outside: float) -> Tensor:
    count = places.ndim - 1
    values = picked(input.flatten(-count), -1, places.clip(0))
    values = values.reshape([*input.shape[:-count], *places.shape])
    return filled(values, paddle.to_tensor(places < 0), outside)


def window_maxima(
    input: Tensor, places: np.ndarray, return_indices: bool
) -> Tensor | tuple[Tensor, ...]:
    """Each window's first largest element, or its last NaN."""
    values = windows(input.astype("float64"), places, -math.inf).numpy()
    nan = np.isnan(values)
    first = ((values == values.max(-1, keepdims=True)) & (places >= 0)).argmax(-1)
    best = np.where(nan.any(-1), places.shape[-1] - 1 - nan[..., ::-1].argmax(-1), first)
    indices = np.take_along_axis(np.broadcast_to(places, values.shape), best[..., None], -1)[..., 0]
    count = places.ndim - 1
    planes = np.arange(math.prod(input.shape[:-count])).reshape(*input.shape[:-count], *[1] * count)
    flat = planes * math.prod(input.shape[-count:]) + indices
    maxima = picked(input.flatten(), 0, flat).reshape(indices.shape)
    return (maxima, paddle.to_tensor(indices)) if return_indices else maxima


@remedy("F.max_pool{n}d", kind="intended")
def torch_max_pool(
    n: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, ...]:
    """Paddle's max pooling passes over NaN, may add a window under `ceil_mode`, orders its options
    otherwise, has no dilation, and returns int32 indices."""
    sizes = spatial_sizes(input, n)
    spans = sliding(sizes, kernel_size, stride, padding, dilation, ceil_mode)
    return window_maxima(input, window_places(sizes, spans), return_indices)


@remedy("F.adaptive_max_pool{n}d", kind="intended")
def torch_adaptive_max_pool(
    n: int, input: Tensor, output_size: Sizes, return_indices: bool = False
) -> Tensor | tuple[Tensor, ...]:
    """Paddle's adaptive max pooling passes over NaN, returns int32 indices, and needs a batch."""
    sizes = spatial_sizes(input, n)
    return window_maxima(input, window_places(sizes, adaptive(sizes, output_size)), return_indices)


@remedy("F.avg_pool{n}d", kind="intended")
def torch_avg_pool(
    n: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """By default Paddle's average leaves the padding out, and torch's counts it."""
    sizes = spatial_sizes(input, n)
    if divisor_override == 0:
        raise RuntimeError("divisor_override must not be 0")
    spans = sliding(sizes, kernel_size, stride, padding, 1, ceil_mode)
    pads = per_dim(padding if count_include_pad else 0, n)
    padded = [size + 2 * pad for size, pad in zip(sizes, pads)]
    counted = window_places(padded, [span + pad for span, pad in zip(spans, pads)]) >= 0
    totals = windows(input, window_places(sizes, spans), 0).sum(-1)
    counts = paddle.to_tensor(divisor_override or counted.sum(-1)).astype(totals.dtype)
    return paddle.divide(totals, counts, rounding_mode="trunc" if is_exact(input) else None)


@remedy("F.adaptive_avg_pool{n}d", kind="intended")
def torch_adaptive_avg_pool(n: int, input: Tensor, output_size: Sizes) -> Tensor:
    """Paddle's adaptive average pooling needs a batch dimension."""
    sizes = spatial_sizes(input, n)
    places = window_places(sizes, adaptive(sizes, output_size))
    counts = paddle.to_tensor((places >= 0).sum(-1)).astype(input.dtype)
    return windows(input, places, 0).sum(-1) / counts


def cubic(distance: np.ndarray, a: float) -> np.ndarray:
    near = ((a + 2) * distance - a - 3) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.asarray(np.select([distance <= 1, distance < 2], [near, far]))


def taps(
    size: int,
    count: int,
    step: np.floating[Any],
    mode: str,
    align_corners: bool | None,
    antialias: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `count` outputs, a row of places in the input and a row of their weights."""
    outputs = np.arange(count, dtype=step.dtype)[:, None]
    if mode.startswith("nearest"):
        places = np.floor((outputs + 0.5 * (mode != "nearest")) * step)
        return places.clip(0, size - 1), np.ones_like(outputs)
    reach = 2 if mode == "bicubic" else 1
    if align_corners:
        step = step.dtype.type((size - 1) / (count - 1) if count > 1 else 0)
    centres = outputs * step if align_corners and not antialias else (outputs + 0.5) * step - 0.5
    stretch = max(float(step), 1) if antialias else 1
    centres = centres if reach == 2 or antialias else centres.clip(0)
    radius = math.ceil(reach * stretch)
    places = np.floor(centres) + np.arange(1 - radius, 1 + radius)
    distance = abs(places - centres) / stretch
    weights = (
        cubic(distance, -0.5 if antialias else -0.75) if reach == 2 else (1 - distance).clip(0)
    )
    if antialias:
        weights = weights * ((places >= 0) & (places < size))
        weights = weights / weights.sum(1, keepdims=True)
    return places.clip(0, size - 1), weights


@remedy("F.interpolate", kind="fault", link="https://github.com/PaddlePaddle/Paddle/issues/46214")
def torch_interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Paddle's interpolate samples elsewhere when the scale gives no whole size or an output
    size is 1, lacks some modes, and has no second derivative."""
    n = input.ndim - 2
    ranks = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
    if (size is None) == (scale_factor is None) or (size is not None and recompute_scale_factor):
        raise ValueError("give either size, or scale_factor and perhaps recompute_scale_factor")
    if (align_corners is not None and mode not in ranks) or (antialias and ranks.get(mode) != 2):
        raise ValueError(f"align_corners or antialias does not apply to {mode}")
    if not 1 <= n <= 3 or {"nearest": n, "nearest-exact": n, "area": n, **ranks}.get(mode) != n:
        raise NotImplementedError(f"no {mode} interpolation of {input.ndim} dimensions")
    sizes, scales = input.shape[2:], per_dim(scale_factor, n)
    counts = [int(s * k) for s, k in zip(sizes, scales)] if size is None else per_dim(size, n)
    if min(counts) < 1:
        raise RuntimeError(f"the output sizes must be above 0, not {counts}")
    if mode == "area":
        return torch_adaptive_avg_pool(n, input, counts)
    real = np.float64 if input.dtype == paddle.float64 else np.float32
    result = input.astype(real.__name__)
    for dim, old, count, scale in [*zip(range(2, n + 2), sizes, counts, scales)][::-1]:
        if mode == "nearest" and n == 2 and sum(counts) <= 128 and count in (old, 2 * old):
            scale = None  # a shortcut in torch's kernel for small images
        step = real(1 / scale if scale and not recompute_scale_factor else old / count)
        places, weights = taps(old, count, step, mode, align_corners, antialias)
        weights = paddle.to_tensor(weights.astype(real).reshape(count, -1, *[1] * (n + 1 - dim)))
        terms = (picked(result, dim, p) * weights[:, i] for i, p in enumerate(places.T))
        result = sum(terms, next(terms))
        result = (result + 0.5).floor().clip(0, 255) if is_exact(input) else result
    return result.astype(input.dtype)


@remedy("F.upsample_nearest", kind="missing")
def torch_upsample_nearest(
    input: Tensor, size: Sizes | None = None, scale_factor: float | None = None
) -> Tensor:
    """Paddle has only interpolate, whose nearest mode takes no sequences."""
    return torch_interpolate(input, size, scale_factor)


@remedy("F.grid_sample", kind="fault", always=True)
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """By default Paddle aligns the corners, and torch does not. Its backward pass crashes if only
    the grid needs a gradient."""
    if input.stop_gradient and not grid.stop_gradient:
        input = input.detach().requires_grad_()
    return paddle.nn.functional.grid_sample(input, grid, mode, padding_mode, bool(align_corners))
