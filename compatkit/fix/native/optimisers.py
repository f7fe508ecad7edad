"""The rarer optimisers and schedulers, and the options that Paddle's optimisers lack."""

from __future__ import annotations

import ast

from .writing import call, spelling

_OPTIONS = {
    "Adadelta": "lr=1.0 rho=0.9 eps weight_decay",
    "Adagrad": "lr=0.01 lr_decay weight_decay initial_accumulator_value eps=1e-10",
    "Adam": "lr=0.001 betas eps weight_decay amsgrad",
    "AdamW": "lr=0.001 betas eps weight_decay amsgrad",
    "Adamax": "lr=0.002 betas eps weight_decay",
    "ASGD": "lr=0.01 lambd=0.0001 alpha=0.75 t0 weight_decay",
    "LBFGS": "lr=1.0 max_iter max_eval tolerance_grad tolerance_change history_size line_search_fn",
    "NAdam": "lr=0.002 betas eps weight_decay momentum_decay decoupled_weight_decay",
    "RAdam": "lr=0.001 betas eps weight_decay decoupled_weight_decay",
    "RMSprop": "lr=0.01 alpha=0.99 eps=1e-08 weight_decay momentum centered",
    "Rprop": "lr=0.01 etas step_sizes=(1e-06,50)",
    "SGD": "lr=0.001 momentum dampening weight_decay nesterov",
}
"""torch's options in order, with the defaults that Paddle must be told."""
_RENAMED = {"eps": "epsilon", "nesterov": "use_nesterov", "step_sizes": "learning_rate_range"}
_MIXED_IN = {"decoupled_weight_decay": "decoupled", "maximize": "maximizing"}
_ALL = f"optim.{{{','.join(_OPTIONS)}}}"


def _kind(name: str, given: dict[str, str]) -> str | None:
    """Paddle's class. `given` is changed to suit it."""
    own = "SGD" if name == "ASGD" else name
    kind = f"paddle.optimizer.{'Momentum' if name == 'SGD' and 'momentum' in given else own}"
    if name == "RMSprop":
        kind, given["rho"] = "RMSprop", given.pop("alpha")
    if name == "ASGD":  # Paddle's ASGD is another algorithm, and torch's average is only state
        given.pop("t0", None)
        lambd, decay = given.pop("lambd"), given.get("weight_decay")
        given["weight_decay"] = f"{decay} + {lambd}" if decay else lambd
        kind = f"slowing({kind}, {lambd} * {given['lr']}, {given.pop('alpha')})"
    if "lr_decay" in given:
        kind = f"slowing({kind}, {given.pop('lr_decay')})"
    if "dampening" in given and given.keys() & {"weight_decay", "nesterov"}:
        return None
    if (dampening := given.pop("dampening", None)) and "momentum" in given:
        kind = f"dampened({kind}, {dampening})"
    for option, helper in _MIXED_IN.items():
        if flag := given.pop(option, None):
            mixed = f"{helper}({kind})"
            kind = mixed if flag == "True" else f"({mixed} if {flag} else {kind})"
    return kind


def _made(name: str, params: str, *args: str, rates: bool = False, **kwargs: str) -> str | None:
    defaults = dict(each.partition("=")[::2] for each in _OPTIONS[name].split())
    if len(args) > len(defaults) or kwargs.keys() - {*defaults, "maximize", "foreach", "fused"}:
        return None
    given = defaults | dict(zip(defaults, args)) | kwargs | {"foreach": "", "fused": ""}
    unsaid = ("", "None", "False") + ("0", "0.0") * (name == "SGD")
    given = {key: text for key, text in given.items() if text not in unsaid or key == "lr"}
    kind, lr = _kind(name, given), given.pop("lr")
    if name in ("Adam", "AdamW", "SGD") and "(" not in (kind or ""):
        return None  # training.py has these
    if betas := given.pop("betas", None):
        pair = getattr(ast.parse(betas, mode="eval").body, "elts", ())
        given["beta1"], given["beta2"] = [*map(ast.unparse, pair)] or (f"{betas}[0]", f"{betas}[1]")
    params = f"relative_rates({params}, {lr})" if rates else params
    settings = {_RENAMED.get(key, key): text for key, text in given.items()}
    return kind and call(kind, lr + ".0" * lr.isdigit(), parameters=params, **settings)


@spelling(_ALL, always=True, when="rates")
def optimiser_with_rates(name: str, params: str, *args: str, **kwargs: str) -> str | None:
    """In Paddle a group's `learning_rate` is a factor on the optimiser's, and `lr` is ignored."""
    return _made(name, params, *args, rates=True, **kwargs)


@spelling(_ALL, always=True)
def optimiser(name: str, params: str, *args: str, **kwargs: str) -> str | None:
    """Paddle's optimisers take the rate first, and have other defaults and fewer options."""
    return _made(name, params, *args, rates=False, **kwargs)


@spelling("optim.lr_scheduler.PolynomialLR", always=True)
def polynomial(optimizer: str, total_iters: str = "5", power: str | None = None) -> str:
    """Paddle calls it PolynomialDecay, and ends at 0.0001 unless told, where torch ends at 0."""
    kind = "paddle.optimizer.lr.PolynomialDecay"
    return call("scheduled", optimizer, kind, total_iters, end_lr="0.0", power=power)


@spelling("optim.lr_scheduler.ConstantLR", "missing", always=True)
def constant(optimizer: str, factor: str = "1 / 3", total_iters: str = "5") -> str:
    """Paddle has no ConstantLR, but a LambdaDecay can say the same."""
    function = f"lambda at, factor={factor}, end={total_iters}: factor if at < end else 1.0"
    return call("scheduled", optimizer, "paddle.optimizer.lr.LambdaDecay", function)


@spelling("optim.lr_scheduler.{OneCycle,Cyclic}LR", always=True)
def cycle(name: str, *args: str, **kwargs: str) -> str:
    """Paddle's has other arguments and defaults, and does not cycle the momentum as torch does."""
    return call(f"{name}LR", *args, **kwargs)
