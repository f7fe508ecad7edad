"""Random ops, initialisers and `torch.distributions`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..samples import Sample
from .making import MANY, drawn, sample

_ONES, _EMPTY = f"torch.ones({MANY})", f"torch.zeros({MANY})"
_F = "torch.nn.functional"
_RANDOM = {
    "rand": [f"torch.rand({MANY})"],
    "randn": [f"torch.randn({MANY})"],
    "rand_like": [f"torch.rand_like({_ONES})"],
    "randn_like": [f"torch.randn_like({_ONES})"],
    "randint": [f"torch.randint(-2, 5, ({MANY},))", f"torch.randint(5, ({MANY},))"],
    "randint_like": [f"torch.randint_like({_ONES}, 2, 7)", f"torch.randint_like({_ONES}, 7)"],
    "randperm": [f"torch.randperm({MANY})[:2000]"],
    "normal": [f"torch.normal(1.0, 3.0, ({MANY},))", f"torch.normal({_ONES}, 3.0)"],
    "Tensor.normal_": [f"{_EMPTY}.normal_()", f"{_EMPTY}.normal_(mean=1.0, std=0.02)"],
    "bernoulli": [f"torch.bernoulli({_ONES} * 0.3)", f"{_EMPTY}.bernoulli_(0.3)"],
    "poisson": [f"torch.poisson({_ONES} * 3)"],
    "multinomial": [f"torch.multinomial(torch.tensor([1.0, 3.0, 6.0]), {MANY}, True)"],
    "uniform": [f"{_EMPTY}.uniform_()", f"{_EMPTY}.uniform_(-3, 2)"],
    "exponential": [f"{_EMPTY}.exponential_()", f"{_EMPTY}.exponential_(3.0)"],
    "geometric": [f"{_EMPTY}.geometric_(0.3)"],
    "cauchy": [f"{_EMPTY}.cauchy_()", f"{_EMPTY}.cauchy_(1.0, 3.0)"],
    "log_normal": [f"{_EMPTY}.log_normal_()", f"{_EMPTY}.log_normal_(0.5, 0.3)"],
    "Tensor.random_": [f"{_EMPTY}.random_(2, 7)", f"{_EMPTY}.random_(7)"],
    "nn.functional.dropout": [f"{_F}.dropout({_ONES})", f"{_F}.dropout({_ONES}, 0.3, True)"],
    "nn.functional.alpha_dropout": [
        f"{_F}.alpha_dropout({_ONES}, 0.3, True)", f"{_F}.alpha_dropout({_ONES}, 0.3)",
    ],
    "nn.functional.rrelu": [f"{_F}.rrelu(-{_ONES}, training=True)", f"{_F}.rrelu(-{_ONES})"],
    "nn.functional.gumbel_softmax": [f"{_F}.gumbel_softmax(torch.ones({MANY}, 3), 0.5)[:, 0]"],
    **{
        f"nn.functional.dropout{n}d": [f"{_F}.dropout{n}d(torch.ones({MANY}{', 1' * (n + 1)}), 0.3)",]
        for n in (1, 2, 3)
    },
}  # fmt: skip
_INITIALISERS = {
    "uniform_": ("", ", -3.0, 2.0"),
    "normal_": ("", ", std=0.02", ", 1.0, 3.0"),
    "trunc_normal_": ("", ", std=0.02", ", 1.0, 3.0, -1.0, 2.0"),
    "xavier_uniform_": ("", ", gain=2.0"),
    "xavier_normal_": ("", ", gain=2.0"),
    "kaiming_uniform_": ("", ", a=5**0.5", ', mode="fan_out", nonlinearity="relu"'),
    "kaiming_normal_": ("", ', mode="fan_out", nonlinearity="relu"'),
    "orthogonal_": ("", ", gain=2.0"),
    "sparse_": (", 0.3",),
}
_PROBABILITIES, _POSITIVE, _REAL = [0.2, 0.7], [1.5, 3.0], [-0.5, 1.0]
_SIMPLEX, _COUNTS, _WARM = [0.2, 0.3, 0.5], [1.0, 3.0], "torch.tensor(0.5)"
_MATRIX = [[2.0, 0.5], [0.5, 1.0]]
_NORMAL = "torch.distributions.Normal(x, y)"
_LOCATED = {"x": _REAL, "y": _POSITIVE}
_SHAPED = {"x": _POSITIVE, "y": [2.5, 5.0]}
_DISTRIBUTIONS: dict[str, tuple[str, dict[str, Any], Any]] = {
    "Bernoulli": ("x|logits=x", {"x": _PROBABILITIES}, [1.0, 0.0]),
    "Beta": ("x, y", _SHAPED, _PROBABILITIES),
    "Binomial": ("5, x", {"x": _PROBABILITIES}, _COUNTS),
    "Categorical": ("logits=x|x", {"x": [1.0, 2.0, 4.0]}, [2, 0]),
    "Cauchy": ("x, y", _LOCATED, _POSITIVE),
    "Chi2": ("x", {"x": _POSITIVE}, _POSITIVE),
    "ContinuousBernoulli": ("x", {"x": _PROBABILITIES}, _PROBABILITIES),
    "Dirichlet": ("x", {"x": [1.0, 2.0, 4.0]}, _SIMPLEX),
    "Exponential": ("x", {"x": _POSITIVE}, _POSITIVE),
    "FisherSnedecor": ("x, y", _SHAPED, _POSITIVE),
    "Gamma": ("x, y", _SHAPED, _POSITIVE),
    "GeneralizedPareto": ("x, y, 0.2", _LOCATED, _POSITIVE),
    "Geometric": ("x", {"x": _PROBABILITIES}, _COUNTS),
    "Gumbel": ("x, y", _LOCATED, _POSITIVE),
    "HalfCauchy": ("x", {"x": _POSITIVE}, _POSITIVE),
    "HalfNormal": ("x", {"x": _POSITIVE}, _POSITIVE),
    "Independent": (f"{_NORMAL}, 1", _LOCATED, _POSITIVE),
    "InverseGamma": ("x, y", _SHAPED, _POSITIVE),
    "Kumaraswamy": ("x, y", _SHAPED, _PROBABILITIES),
    "LKJCholesky": ("2, 1.5", {}, [[1.0, 0.0], [0.6, 0.8]]),
    "Laplace": ("x, y", _LOCATED, _POSITIVE),
    "LogNormal": ("x, y", _LOCATED, _POSITIVE),
    "LogisticNormal": ("x, y", _LOCATED, _SIMPLEX),
    "LowRankMultivariateNormal": ("x, y[:, None], y", _LOCATED, _POSITIVE),
    "MixtureSameFamily": (f"torch.distributions.Categorical(y), {_NORMAL}", _LOCATED, _POSITIVE),
    "Multinomial": ("4, x", {"x": _SIMPLEX}, [1.0, 0.0, 3.0]),
    "MultivariateNormal": ("x, y", {"x": _REAL, "y": _MATRIX}, _POSITIVE),
    "NegativeBinomial": ("5, x", {"x": _PROBABILITIES}, _COUNTS),
    "Normal": ("x, y", _LOCATED, _POSITIVE),
    "OneHotCategorical": ("x", {"x": _SIMPLEX}, [0.0, 1.0, 0.0]),
    "OneHotCategoricalStraightThrough": ("x", {"x": _SIMPLEX}, [0.0, 1.0, 0.0]),
    "Pareto": ("x, y", _SHAPED, [2.0, 4.0]),
    "Poisson": ("x", {"x": _POSITIVE}, _COUNTS),
    "RelaxedBernoulli": (f"{_WARM}, x", {"x": _PROBABILITIES}, _PROBABILITIES),
    "RelaxedOneHotCategorical": (f"{_WARM}, x", {"x": _SIMPLEX}, _SIMPLEX),
    "StudentT": ("y + 2, x, y|y + 2", _LOCATED, _POSITIVE),
    "TransformedDistribution": (
        f"{_NORMAL}, [torch.distributions.ExpTransform()]", _LOCATED, _POSITIVE,
    ),
    "Uniform": ("x, y", _LOCATED, [0.0, 2.0]),
    "VonMises": ("x, y", _LOCATED, _POSITIVE),
    "Weibull": ("x, y", _SHAPED, _POSITIVE),
    "Wishart": ("torch.tensor(4.0), x", {"x": _MATRIX}, _MATRIX),
}  # fmt: skip
"""The ways to pass its parameters, those, and a value that it can take."""
_TRANSFORMS = {
    "Abs": "", "Affine": "y, y", "Exp": "", "Power": "y", "Sigmoid": "", "Softmax": "",
    "Softplus": "", "StickBreaking": "", "Tanh": "", "Reshape": "(2,), (1, 2)",
    "Compose": "[torch.distributions.ExpTransform()]",
    "Independent": "torch.distributions.ExpTransform(), 1",
}  # fmt: skip


def _initialisers() -> Iterator[Sample]:
    for name, settings in _INITIALISERS.items():
        op = f"nn.init.{name}"
        for each in settings:
            code = f"weight = torch.zeros(100, 400)\ntorch.{op}(weight{each})\nweight"
            yield drawn(op, code)
        for layer in ("Linear(400, 100)", "Conv2d(40, 100, 3)") if name != "sparse_" else ():
            code = f"layer = torch.nn.{layer}\ntorch.{op}(layer.weight{settings[0]})\n"
            yield drawn(op, code + "layer.weight.flatten()", f"on a {layer.partition('(')[0]}")
    code = "layer = torch.nn.Conv2d(40, 100, 3)\ntorch.nn.init.normal_(layer.weight.data, 0, 0.02)"
    yield drawn("nn.init.normal_", f"{code}\nlayer.weight", "on .data")
    for name, rest in {"constant_": ", 0.3", "ones_": "", "zeros_": "", "eye_": ""}.items():
        yield sample(f"nn.init.{name}", f"torch.nn.init.{name}(x{rest})", x=(2, 3))
    yield sample("nn.init.dirac_", "torch.nn.init.dirac_(x)", x=(2, 2, 3))
    for each in ('"relu"', '"tanh"', '"selu"', '"leaky_relu", 0.2', '"conv_transpose2d"'):
        yield sample("nn.init.calculate_gain", f"torch.nn.init.calculate_gain({each})")


def _distributions() -> Iterator[Sample]:
    """torch has not every member for each. Such a sample is inconclusive."""
    for name, (ways, tensors, value) in _DISTRIBUTIONS.items():
        op = f"distributions.{name}"
        lines = "".join(f"{key} = torch.tensor({each})\n" for key, each in tensors.items())
        for at, way in enumerate(ways.split("|")):
            made, how = f"torch.{op}({way})", f", given as ({way})" if at else ""
            yield sample(op, f"{made}.log_prob(z)", f"in log_prob{how}", False, **tensors, z=value)
            for member in ("entropy()", "mean", "variance", "stddev", "sample((3,)).shape"):
                when = f"in {member.partition('(')[0]}{how}"
                yield sample(op, f"{made}.{member}", when, False, **tensors)
            draws = f"{made}.sample(({MANY},)).reshape({MANY}, -1)[:, -1]"
            yield drawn(op, lines + draws, f"in distribution{how}")
    for name, arguments in _TRANSFORMS.items():
        op = f"distributions.{name}Transform"
        yield sample(op, f"torch.{op}({arguments})(x)", x=_PROBABILITIES, y=_POSITIVE)
    for name in ("Normal", "Beta", "Gamma", "Laplace"):
        pair = f"torch.distributions.{name}(x, y), torch.distributions.{name}(y, x)"
        code = f"torch.distributions.kl_divergence({pair})"
        yield sample("distributions.kl_divergence", code, "", False, **_SHAPED)
    code = "torch.distributions.Categorical(probs=x).entropy()"
    yield sample("distributions.Categorical", code, "in entropy, given as (x)", x=_SIMPLEX)
    code = "x.requires_grad_()\ntorch.distributions.Normal(x, y).rsample().requires_grad"
    yield sample("distributions.Normal", code, "in rsample", False, **_LOCATED)


def samples() -> Iterator[Sample]:
    for op, codes in _RANDOM.items():
        yield from (drawn(op, code) for code in codes)
    yield from _initialisers()
    yield from _distributions()
