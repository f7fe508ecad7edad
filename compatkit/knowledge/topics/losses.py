"""Losses. Each takes torch's old `size_average` and `reduce`, which come before `reduction`."""

import math
from typing import Any

import paddle
from paddle import Tensor

from . import Operand, remedy
from .basics import filled, promote
from .elementwise import torch_clamp, torch_logsigmoid, torch_xlogy
from .indexing import check_indices
from .linalg import torch_pairwise_distance
from .normalisation import torch_log_softmax


def reduced(
    loss: Tensor,
    reduction: str,
    size_average: bool | None = None,
    reduce: bool | None = None,
    count: Operand = None,
) -> Tensor:
    """The mean is over `count` elements, or over all."""
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    if reduction not in ("none", "sum", "mean"):
        raise ValueError(f"reduction must be 'none', 'sum' or 'mean', not {reduction!r}")
    if reduction == "mean":
        return loss.mean() if count is None else loss.sum() / count
    return loss.sum() if reduction == "sum" else loss


def by_class(
    input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, ...]:
    """Each target's negated and weighted score, its weight, and whether it is ignored."""
    dim = min(input.ndim - 1, 1)
    shape = [size for d, size in enumerate(input.shape) if d != dim]
    if not shape and list(target.shape) == [1]:
        target = target.reshape([])
    if list(target.shape) != shape:
        error = ValueError if target.shape[:1] != input.shape[:1] else RuntimeError
        raise error(f"expected a target of {shape}, not {list(target.shape)}")
    if target.dtype not in (paddle.int64, paddle.uint8):
        raise RuntimeError("a target must hold int64 classes")
    ignored = target.astype("int64") == ignore_index
    classes = filled(target.astype("int64"), ignored, 0)
    check_indices(classes, input.shape[dim], IndexError)
    weight = paddle.ones([input.shape[dim]], input.dtype) if weight is None else weight
    if list(weight.shape) != [input.shape[dim]]:
        raise RuntimeError("expected a weight for each class")
    weights = filled(weight.gather(classes.flatten()).reshape(shape), ignored, 0)
    scores = input.take_along_axis(classes.unsqueeze(dim), dim).reshape(shape)
    return -filled(scores, ignored, 0) * weights, weights, ignored


@remedy("F.nll_loss", kind="fault")
def torch_nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Paddle's nll_loss needs a batch, and crashes on a target that equals `ignore_index`."""
    loss, weights, _ = by_class(input, target, weight, ignore_index)
    return reduced(loss, reduction, size_average, reduce, weights.sum())


@remedy("F.cross_entropy", kind="intended")
def torch_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Paddle's cross_entropy counts ignored labels in its mean, stops at a loss of 64, finds the
    classes in the last dimension, and smooths labels otherwise."""
    if label_smoothing > 1:
        raise RuntimeError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    dim = min(input.ndim - 1, 1)
    scores, classes = torch_log_softmax(input, dim), input.shape[dim]
    each = scores if weight is None else scores * weight.reshape([-1] + [1] * (input.ndim - 2))
    if target.shape == input.shape and target.is_floating_point():
        if ignore_index >= 0:
            raise RuntimeError("ignore_index does not apply to probabilities")
        target = target * (1 - label_smoothing) + label_smoothing / classes
        return reduced(-(each * target).sum(dim), reduction, size_average, reduce)
    loss, weights, ignored = by_class(scores, target, weight, ignore_index)
    if label_smoothing > 0:
        loss = (1 - label_smoothing) * loss - label_smoothing * filled(each.mean(dim), ignored, 0)
    return reduced(loss, reduction, size_average, reduce, weights.sum())


@remedy("F.linear_cross_entropy", kind="missing")
def torch_linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    ignore_index: int | None = None,
    options: object = None,
    **rest: Operand,
) -> Tensor:
    """Paddle has no linear_cross_entropy."""
    scores = input @ linear_weight.flatten(0, -2).mT
    scores = scores.reshape([*input.shape[:-1], *linear_weight.shape[:-1]])
    scores = scores if linear_bias is None else scores + linear_bias
    ignore_index = -100 if ignore_index is None else ignore_index
    return torch_cross_entropy(scores, target, ignore_index=ignore_index, **rest)


@remedy("F.binary_cross_entropy", kind="intended")
def torch_binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Paddle's binary_cross_entropy gives the target no gradient."""
    if input.shape != target.shape:
        raise ValueError(f"expected a target of {input.shape}, not {target.shape}")
    if not all(bool(((each >= 0) & (each <= 1)).all()) for each in (input, target)):
        raise RuntimeError("the input and the target must be from 0 to 1")
    yes, no = (filled(filled(p, p == 0, 1).log(), p == 0, -100) for p in (input, 1 - input))
    loss = (target - 1) * no.clip(-100) - target * yes.clip(-100)
    return reduced(loss if weight is None else loss * weight, reduction, size_average, reduce)


@remedy("F.binary_cross_entropy_with_logits", kind="intended")
def torch_binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Paddle's loss on logits uses another formula, which shows at infinities."""
    if input.shape != target.shape:
        raise ValueError(f"expected a target of {input.shape}, not {target.shape}")
    logs = torch_logsigmoid(input)
    logs = logs if pos_weight is None else logs * ((pos_weight - 1) * target + 1)
    loss = (1 - target) * input - logs
    return reduced(loss if weight is None else loss * weight, reduction, size_average, reduce)


@remedy("F.mse_loss", kind="intended")
def torch_mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Paddle's mse_loss has no `weight`, `size_average` or `reduce`, and does not promote."""
    loss = paddle.subtract(*promote(input, target)).square()
    if weight is None:
        return reduced(loss, reduction, size_average, reduce)
    return reduced(loss * weight, reduction, size_average, reduce, weight.sum())


@remedy("F.l1_loss", kind="intended")
def torch_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Paddle's l1_loss has no `weight`, `size_average` or `reduce`, and does not promote."""
    loss = paddle.subtract(*promote(input, target)).abs()
    if weight is None:
        return reduced(loss, reduction, size_average, reduce)
    return reduced(loss * weight, reduction, size_average, reduce, weight.sum())


@remedy("F.smooth_l1_loss", kind="intended")
def torch_smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """Paddle's smooth_l1_loss is torch's huber_loss: it takes `delta` and does not divide by it."""
    if beta < 0:
        raise RuntimeError(f"beta must be 0 or more, not {beta}")
    gap = paddle.subtract(*promote(input, target)).abs()
    loss = paddle.where(gap < beta, 0.5 * gap * gap / beta, gap - 0.5 * beta) if beta else gap
    return reduced(loss, reduction, size_average, reduce)


@remedy("F.huber_loss", kind="missing")
def torch_huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Paddle has no huber_loss."""
    if delta <= 0:
        raise RuntimeError(f"delta must be above 0, not {delta}")
    loss = delta * torch_smooth_l1_loss(input, target, reduction="none", beta=delta)
    return reduced(loss if weight is None else loss * weight, reduction).astype(input.dtype)


@remedy("F.kl_div", kind="intended")
def torch_kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """Paddle's kl_div does not broadcast, and gives 0 for a negative target, not NaN."""
    loss = (
        target.exp() * (target - input)
        if log_target
        else torch_xlogy(target, target) - target * input
    )
    if reduction == "batchmean":
        return reduced(loss, "mean", size_average, reduce, len(input) if input.ndim else 1)
    return reduced(loss, reduction, size_average, reduce)


@remedy("F.margin_ranking_loss", kind="fault")
def torch_margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Paddle's margin_ranking_loss turns NaN into 0."""
    if not input1.ndim == input2.ndim == target.ndim:
        raise RuntimeError("all three tensors must have the same number of dimensions")
    input1, input2, target, margin = promote(input1, input2, target, float(margin))
    loss = torch_clamp(margin - target * (input1 - input2), 0)
    return reduced(loss, reduction, size_average, reduce)


@remedy("F.hinge_embedding_loss", kind="fault")
def torch_hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Paddle's hinge_embedding_loss gives 0 for NaN, and for a target that is not 1 or -1."""
    loss = filled(torch_clamp(margin - input, 0), target == 1, 0) + filled(input, target == -1, 0)
    return reduced(loss, reduction, size_average, reduce)


@remedy("F.multi_margin_loss", kind="fault")
def torch_multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: float = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Paddle's multi_margin_loss is wrong for a negative margin, and needs a batch."""
    if p not in (1, 2) or (weight is not None and weight.ndim != 1):
        raise ValueError("p must be 1 or 2, and the weight a vector")
    rows = input if input.ndim == 2 else input.reshape([1, -1])
    classes = target.reshape([-1, 1])
    if input.ndim > 2 or target.ndim > 1 or len(classes) != len(rows) or not rows.shape[1]:
        raise RuntimeError("expected rows of scores, and a class for each")
    if weight is not None and len(weight) != rows.shape[1]:
        raise RuntimeError("expected a weight for each class")
    check_indices(classes, rows.shape[1])
    gaps = margin - rows.take_along_axis(classes, 1) + rows
    loss = (filled(gaps, ~(gaps > 0) | (classes == paddle.arange(rows.shape[1])), 0) ** p).mean(1)
    loss = loss if weight is None else loss * weight.gather(classes.flatten())
    return reduced(loss.reshape(target.shape), reduction, size_average, reduce)


@remedy("F.triplet_margin_loss", kind="fault")
def torch_triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Paddle's triplet_margin_loss names its arguments otherwise, and mishandles infinities."""
    if margin <= 0:
        raise ValueError(f"margin must be above 0, not {margin}")
    if not anchor.ndim == positive.ndim == negative.ndim:
        raise RuntimeError("all three tensors must have the same number of dimensions")
    near, far = (torch_pairwise_distance(anchor, each, p, eps) for each in (positive, negative))
    if swap:
        far = paddle.minimum(far, torch_pairwise_distance(positive, negative, p, eps))
    return reduced(torch_clamp(margin + near - far, 0), reduction, size_average, reduce)


@remedy("F.soft_margin_loss", kind="fault")
def torch_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Paddle's soft_margin_loss rounds a tiny loss to 0, and has no `size_average` or `reduce`."""
    loss = (-input * target.astype(input.dtype)).exp().log1p()
    return reduced(loss, reduction, size_average, reduce)


@remedy("F.multilabel_soft_margin_loss", kind="fault")
def torch_multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Paddle's multi_label_soft_margin_loss is NaN at infinite logits, and does not promote."""
    input, target = promote(input, target)
    loss = (target - 1) * torch_logsigmoid(-input) - target * torch_logsigmoid(input)
    loss = loss if weight is None else loss * weight
    return reduced(loss.mean(-1), reduction, size_average, reduce)


@remedy("F.multilabel_margin_loss", kind="intended")
def torch_multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Paddle's multi_label_margin_loss needs a batch, and passes on NaN where torch skips it."""
    input, target = paddle.atleast_1d(input, target)
    if input.ndim > 2 or input.shape != target.shape:
        raise RuntimeError("expected rows of scores, and a target of the same shape")
    listed = (target < 0).astype("int64").cumsum(-1) == 0
    classes = filled(target, ~listed, 0)
    check_indices(classes, input.shape[-1])
    is_target = ((classes[..., None] == paddle.arange(input.shape[-1])) & listed[..., None]).any(-2)
    gaps = 1 - input.take_along_axis(classes, -1)[..., None] + input.unsqueeze(-2)
    loss = filled(gaps, ~((gaps > 0) & listed[..., None]) | is_target.unsqueeze(-2), 0)
    return reduced(loss.sum(-2).mean(-1), reduction, size_average, reduce)


@remedy("F.gaussian_nll_loss", kind="fault")
def torch_gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Operand,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Paddle's gaussian_nll_loss gives the variance no gradient, and does not promote."""
    input, target, var = promote(input, target, var)
    if bool((var < 0).any()):
        raise ValueError("var has negative entries")
    var = var[..., None] if var.shape == input.shape[:-1] else var
    var = paddle.where(var < eps, var - var.detach() + eps, var)
    loss = 0.5 * (var.log() + (input - target).square() / var + full * math.log(2 * math.pi))
    return reduced(loss, reduction)


@remedy("F.ctc_loss", kind="intended")
def torch_ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Operand,
    target_lengths: Operand,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Paddle's ctc_loss applies a softmax of its own, and needs padded targets of int32."""
    scores = log_probs if log_probs.ndim == 3 else log_probs[:, None]
    steps, counts = (
        paddle.to_tensor(each, "int64").flatten() for each in (input_lengths, target_lengths)
    )
    if targets.ndim == 1:
        places = (counts.cumsum() - counts)[:, None] + paddle.arange(int(counts.max()))
        targets = targets[places.clip(max=len(targets) - 1)]
    labels = targets.astype("int32")
    loss = paddle.nn.functional.ctc_loss(scores, labels, steps, counts, blank, "none")
    unused = paddle.arange(len(scores))[:, None] >= steps
    total = scores.exp().sum(-1)  # torch's gradient is that of the loss plus this
    loss = loss + filled(total - total.detach() - total.log(), unused, 0).sum(0)
    # A path needs a step for each label, and a blank between two that are alike.
    twice = (labels == labels.roll(-1, 1)) & (paddle.arange(labels.shape[1]) < counts[:, None] - 1)
    loss = filled(loss, counts + twice.sum(1) > steps, 0 if zero_infinity else math.inf)
    loss = loss / counts.clip(1).astype(loss.dtype) if reduction == "mean" else loss
    return reduced(loss.reshape(log_probs.shape[1:-1]), reduction)


@remedy("F.cross_entropy", kind="fault")
def cross_entropy(input: Tensor, target: Tensor, *, ignore_index: int) -> Tensor:
    """Paddle's mean counts the labels that a negative `ignore_index` ignores."""
    loss = paddle.nn.functional.cross_entropy(input, target, None, ignore_index, "sum", axis=1)
    return loss / (target != ignore_index).astype(loss.dtype).sum()


@remedy("nn.CrossEntropyLoss", kind="fault")
class IgnoringCrossEntropyLoss(paddle.nn.CrossEntropyLoss):
    """Paddle's mean counts the labels that a negative `ignore_index` ignores."""

    def __init__(self, *, ignore_index: int = -100) -> None:
        super().__init__(ignore_index=ignore_index)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return cross_entropy(input, label, ignore_index=self.ignore_index)


@remedy("nn.modules.loss._Loss", kind="missing", always=True)
class Loss(paddle.nn.Layer):
    """Paddle's losses have no common base."""

    def __init__(
        self, size_average: Any = None, reduce: Any = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.reduction = (
            "none" if reduce is False else "sum" if size_average is False else reduction
        )
