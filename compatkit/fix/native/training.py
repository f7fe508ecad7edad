"""Spells optimisers, schedulers, data loading and distributions in Paddle's own words."""

from __future__ import annotations

import ast

from .writing import call, negated, spelling

OPTIMIZER = "paddle.optimizer"


def _betas(betas: str | None) -> dict[str, str]:
    if not betas:
        return {}
    node = ast.parse(betas, mode="eval").body
    pair = [*map(ast.unparse, node.elts)] if isinstance(node, ast.Tuple | ast.List) else None
    return dict(zip(("beta1", "beta2"), pair or (f"{betas}[0]", f"{betas}[1]")))


def adam(
    name: str,
    params: str,
    lr: str = "0.001",
    betas: str | None = None,
    eps: str | None = None,
    weight_decay: str | None = None,
    amsgrad: str | None = None,
    foreach: str = "",
    fused: str = "",
) -> str:
    """Paddle's optimisers are in `paddle.optimizer`, and take the rate first."""
    settings = {"epsilon": eps, "parameters": params, "weight_decay": weight_decay}
    return call(f"{OPTIMIZER}.{name}", lr, **_betas(betas), **settings, amsgrad=amsgrad)


def sgd(
    params: str,
    lr: str = "0.001",
    momentum: str | None = None,
    *,
    weight_decay: str | None = None,
    nesterov: str | None = None,
    foreach: str = "",
) -> str:
    """Paddle's optimisers are in `paddle.optimizer`, and SGD with momentum is called Momentum."""
    settings = {"parameters": params, "use_nesterov": nesterov, "weight_decay": weight_decay}
    return call(f"{OPTIMIZER}.{'Momentum' if momentum else 'SGD'}", lr, momentum, **settings)


@spelling("optim.{Adam,AdamW,SGD}", always=True, when="rates")
def with_rates(name: str, params: str, lr: str = "0.001", *args: str, **kwargs: str) -> str | None:
    """In Paddle a group's `learning_rate` is a factor on the optimiser's, and `lr` is ignored."""
    given = f"relative_rates({params}, {lr})", lr, *args
    try:
        return sgd(*given, **kwargs) if name == "SGD" else adam(name, *given, **kwargs)
    except TypeError:
        return None


spelling("optim.{Adam,AdamW}", always=True)(adam)
spelling("optim.SGD", always=True)(sgd)


@spelling("Optimizer.zero_grad", always=True)
def cleared(optimizer: str, set_to_none: str = "True") -> str:
    """Paddle calls it clear_grad, and keeps zeros unless told."""
    return f"{optimizer}.clear_grad({negated(set_to_none)})"


@spelling("Optimizer.load_state_dict", always=True)
def restored(optimizer: str, state_dict: str) -> str:
    """Paddle files the state under its parameters' names, which differ for a rebuilt model."""
    return call("load_optimizer", optimizer, state_dict)


@spelling("Optimizer.state_dict", always=True)
def state(optimizer: str) -> str:
    """Paddle files the state under its parameters' names, so their order is saved with it."""
    return call("optimizer_state", optimizer)


@spelling("Optimizer.lr", always=True)
def rate(optimizer: str) -> str:
    """Paddle's optimisers have one rate."""
    return f"{optimizer}.get_lr()"


@spelling("Optimizer.lr")
def first_rate(optimizer: str) -> str:
    """In Paddle a group's rate is a factor on the optimiser's."""
    return f'param_groups({optimizer})[0]["lr"]'


@spelling("Optimizer.param_groups", always=True, when="in a reading")
def groups_to_read(optimizer: str) -> str:
    """In Paddle a group's rate is a factor on the optimiser's."""
    return f"group_rates({optimizer})"


@spelling("Optimizer.param_groups", always=True)
def groups(optimizer: str) -> str:
    """Paddle's optimisers have one rate, which `set_lr` changes."""
    return f"param_groups({optimizer})"


def _scheduled(optimizer: str, name: str, *args: str | None, **kwargs: str | None) -> str:
    return call("scheduled", optimizer, f"{OPTIMIZER}.lr.{name}", *args, **kwargs)


@spelling("optim.lr_scheduler.{Step,MultiStep,Exponential,CosineAnnealing}LR", always=True)
def decay(name: str, optimizer: str, *args: str, **kwargs: str) -> str:
    """Paddle's schedulers are given the rate, and the optimiser is given the scheduler."""
    return _scheduled(optimizer, f"{name}Decay", *args, **kwargs)


@spelling("optim.lr_scheduler.{Lambda,Multiplicative}LR", always=True)
def by_function(name: str, optimizer: str, lr_lambda: str) -> str:
    """Paddle's schedulers are given the rate, and the optimiser is given the scheduler."""
    return _scheduled(optimizer, f"{name}Decay", lr_lambda)


@spelling("optim.lr_scheduler.CosineAnnealingWarmRestarts", always=True)
def restarts(optimizer: str, *args: str, **kwargs: str) -> str:
    """Paddle's schedulers are given the rate, and the optimiser is given the scheduler."""
    return _scheduled(optimizer, "CosineAnnealingWarmRestarts", *args, **kwargs)


@spelling("optim.lr_scheduler.ReduceLROnPlateau", always=True)
def plateau(optimizer: str, *args: str, eps: str | None = None, **kwargs: str) -> str:
    """Paddle calls it ReduceOnPlateau. It is given the rate, and the optimiser is given it."""
    return _scheduled(optimizer, "ReduceOnPlateau", *args, epsilon=eps, **kwargs)


@spelling("optim.lr_scheduler.LinearLR", always=True)
def linear(
    optimizer: str,
    start_factor: str | None = None,
    end_factor: str | None = None,
    total_iters: str = "5",
) -> str:
    """Paddle's takes the rate and the number of steps first."""
    return _scheduled(
        optimizer, "LinearLR", total_iters, start_factor=start_factor, end_factor=end_factor
    )


@spelling("LRScheduler.get_last_lr", always=True)
def last_rate(scheduler: str) -> str:
    """Paddle's schedulers have one rate."""
    return f"[{scheduler}.last_lr]"


@spelling("LRScheduler.load_state_dict", always=True)
def resumed(scheduler: str, state_dict: str) -> str:
    """Paddle calls it set_state_dict."""
    return f"{scheduler}.set_state_dict({state_dict})"


@spelling("utils.data.TensorDataset", always=True)
def dataset(*tensors: str) -> str:
    """Paddle's is in `paddle.io`, and takes one list."""
    return f"paddle.io.TensorDataset([{', '.join(tensors)}])"


@spelling("utils.data.DataLoader", always=True)
def loader(
    dataset: str, batch_size: str | None = None, shuffle: str | None = None, **kwargs: str
) -> str:
    """Paddle's is in `paddle.io`, takes its options by keyword, and has no `pin_memory`."""
    kwargs.pop("pin_memory", None)
    return call("paddle.io.DataLoader", dataset, batch_size=batch_size, shuffle=shuffle, **kwargs)


@spelling("distributions.Categorical", "fault", always=True)
def categorical(probs: str | None = None, logits: str | None = None) -> str:
    """Paddle's Categorical takes only logits, and its log_prob reads them as probabilities."""
    return call("Categorical", logits or f"paddle.log({probs})")


@spelling("Distribution.stddev", "missing", always=True)
def deviation(distribution: str) -> str:
    """Few of Paddle's distributions have it."""
    return f"{distribution}.variance.sqrt()"
