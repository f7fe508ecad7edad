"""Distributions that Paddle lacks, built on its own, and what some of its own lack."""

import math
from typing import Any

import paddle
from paddle import Tensor

from . import Operand, remedy


class Categorical(paddle.distribution.Categorical):
    probs = property(lambda self: paddle.nn.functional.softmax(self.logits))

    def sample(self, shape: Any = ()) -> Tensor:
        drawn = paddle.multinomial(
            self.probs.reshape([-1, self.logits.shape[-1]]), math.prod(shape), True
        )
        return drawn.T.reshape([*shape, *self.logits.shape[:-1]])

    def log_prob(self, value: Tensor) -> Tensor:
        hot = paddle.arange(self.logits.shape[-1]) == value[..., None]
        return paddle.where(hot, paddle.nn.functional.log_softmax(self.logits), 0.0).sum(-1)


def distribution_args(*values: Operand) -> list[Tensor]:
    """Tensors and numbers as tensors of one shape."""
    dtype = next((v.dtype for v in values if paddle.is_tensor(v)), paddle.get_default_dtype())
    tensors = [v if paddle.is_tensor(v) else paddle.full([], v, dtype) for v in values]
    return list(paddle.broadcast_tensors(tensors))


@remedy("distributions.Bernoulli", kind="missing")
class Bernoulli(paddle.distribution.Bernoulli):
    """Paddle's Bernoulli takes no logits."""

    def __init__(self, probs: Operand = None, logits: Operand = None) -> None:
        (given,) = distribution_args(logits if probs is None else probs)
        super().__init__(given.sigmoid() if probs is None else given)
        if probs is None:
            self.logits = given


@remedy("distributions.Geometric", kind="missing")
class Geometric(paddle.distribution.Geometric):
    """Paddle's Geometric has no log_prob."""

    def log_prob(self, value: Tensor) -> Tensor:
        return value * paddle.where(value == 0, 0.0, -self.probs).log1p() + self.probs.log()


@remedy("distributions.Uniform", kind="missing")
class Uniform(paddle.distribution.Uniform):
    """Paddle's Uniform has no mean and no variance."""

    mean = property(lambda self: (self.low + self.high) / 2)
    variance = property(lambda self: (self.high - self.low) ** 2 / 12)


@remedy("distributions.Cauchy", kind="intended")
class Cauchy(paddle.distribution.Cauchy):
    """Paddle raises for the moments of a Cauchy distribution, where torch gives NaN and inf."""

    mean = property(lambda self: paddle.full_like(self.loc, math.nan))
    variance = stddev = property(lambda self: paddle.full_like(self.loc, math.inf))


@remedy("distributions.StudentT", kind="missing")
class StudentT(paddle.distribution.StudentT):
    """Paddle's StudentT has no defaults for loc and scale."""

    def __init__(self, df: Operand, loc: Operand = 0.0, scale: Operand = 1.0) -> None:
        super().__init__(*distribution_args(df, loc, scale))


class HalfDistribution(paddle.distribution.TransformedDistribution):
    def __init__(self, scale: Operand) -> None:
        loc, self.scale = distribution_args(0.0, scale)
        super().__init__(self.whole(loc, self.scale), [paddle.distribution.AbsTransform()])

    def log_prob(self, value: Tensor) -> Tensor:
        return paddle.where(value >= 0, self._base.log_prob(value) + math.log(2), -math.inf)

    def entropy(self) -> Tensor:
        return self._base.entropy() - math.log(2)


@remedy("distributions.HalfNormal", kind="missing")
class HalfNormal(HalfDistribution):
    """Paddle has no HalfNormal."""

    whole = paddle.distribution.Normal
    mean = property(lambda self: self.scale * math.sqrt(2 / math.pi))
    variance = property(lambda self: self.scale**2 * (1 - 2 / math.pi))


@remedy("distributions.HalfCauchy", kind="missing")
class HalfCauchy(HalfDistribution):
    """Paddle has no HalfCauchy."""

    whole = paddle.distribution.Cauchy
    mean = variance = property(lambda self: paddle.full_like(self.scale, math.inf))


@remedy("distributions.Pareto", kind="missing")
class Pareto(paddle.distribution.TransformedDistribution):
    """Paddle has no Pareto, which is a transformed Exponential."""

    def __init__(self, scale: Operand, alpha: Operand) -> None:
        own, (zero, self.scale, self.alpha) = (
            paddle.distribution,
            distribution_args(0, scale, alpha),
        )
        transforms = [own.ExpTransform(), own.AffineTransform(zero, self.scale)]
        super().__init__(own.Exponential(self.alpha), transforms)


@remedy("distributions.Weibull", kind="missing")
class Weibull(paddle.distribution.TransformedDistribution):
    """Paddle has no Weibull, which is a transformed Exponential."""

    def __init__(self, scale: Operand, concentration: Operand) -> None:
        own = paddle.distribution
        zero, self.scale, self.concentration = distribution_args(0, scale, concentration)
        power = own.PowerTransform(1 / self.concentration)
        super().__init__(own.Exponential(zero + 1), [power, own.AffineTransform(zero, self.scale)])


@remedy("distributions.InverseGamma", kind="missing")
class InverseGamma(paddle.distribution.TransformedDistribution):
    """Paddle has no InverseGamma, which is a transformed Gamma."""

    def __init__(self, concentration: Operand, rate: Operand) -> None:
        own = paddle.distribution
        power, self.concentration, self.rate = distribution_args(-1, concentration, rate)
        super().__init__(own.Gamma(self.concentration, self.rate), [own.PowerTransform(power)])


@remedy("distributions.LowRankMultivariateNormal", kind="missing")
class LowRankMultivariateNormal(paddle.distribution.MultivariateNormal):
    """Paddle has no low-rank form, so this builds the whole covariance matrix."""

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor) -> None:
        super().__init__(loc, cov_factor @ cov_factor.mT + paddle.diag_embed(cov_diag))


@remedy("distributions.OneHotCategorical", kind="missing")
class OneHotCategorical(paddle.distribution.Distribution):
    """Paddle has no OneHotCategorical."""

    def __init__(self, probs: Operand = None, logits: Operand = None) -> None:
        self.index = Categorical(probs.log() if logits is None else logits)
        super().__init__(self.probs.shape[:-1], self.probs.shape[-1:])

    probs = mean = property(lambda self: self.index.probs)
    variance = property(lambda self: self.probs * (1 - self.probs))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return paddle.eye(*self.event_shape, dtype=self.probs.dtype)[
            self.index.sample(sample_shape)
        ]

    def log_prob(self, value: Tensor) -> Tensor:
        return self.index.log_prob(value.argmax(-1))

    def entropy(self) -> Tensor:
        return self.index.entropy()


@remedy("distributions.OneHotCategoricalStraightThrough", kind="missing")
class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Paddle has no OneHotCategoricalStraightThrough."""

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


@remedy("distributions.MixtureSameFamily", kind="missing")
class MixtureSameFamily(paddle.distribution.Distribution):
    """Paddle has no mixtures."""

    def __init__(self, mixture_distribution: Any, component_distribution: Any) -> None:
        self.mixture_distribution = mixture_distribution
        self.component_distribution = parts = component_distribution
        super().__init__(parts.batch_shape[:-1], parts.event_shape)
        self.axis = -1 - len(self.event_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(value.unsqueeze(self.axis))
        shares = paddle.nn.functional.log_softmax(self.mixture_distribution.logits)
        return (each + shares).logsumexp(-1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        each = self.component_distribution.sample(sample_shape).detach()
        logits = self.mixture_distribution.logits.expand(self.component_distribution.batch_shape)
        at = Categorical(logits).sample(sample_shape)[(..., *[None] * -self.axis)]
        return each.take_along_axis(at, self.axis).squeeze(self.axis)
