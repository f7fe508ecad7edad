"""Optimizers and gradients."""

from collections.abc import Iterable, Iterator
from typing import Any

import paddle
from paddle import Tensor

from . import Function, remedy
from .basics import write


class Optimizer:
    """torch's interface: `param_groups`, `state`, `zero_grad` and `step`."""

    def __init__(self, params: Iterable[Any], rule: Function, **defaults: Any) -> None:
        params = list(params)
        if not params or defaults["lr"] < 0:
            raise ValueError("an optimizer needs parameters, and a learning rate of 0 or more")
        groups = params if isinstance(params[0], dict) else [{"params": params}]
        self.param_groups = [
            {**defaults, **each, "params": list(each["params"])} for each in groups
        ]
        self.rule = rule
        self.state: dict[int, dict[str, Any]] = {}

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.clear_gradient(not set_to_none)

    def step(self, closure: Function | None = None) -> Any:
        loss = closure() if closure else None
        with paddle.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        grad = -parameter.grad if group["maximize"] else parameter.grad.clone()
                        state = self.state.setdefault(id(parameter), {})
                        write(parameter.detach(), self.rule(parameter, grad, state, **group))
        return loss


@remedy("optim.SGD", kind="intended")
class torch_SGD(Optimizer):
    """Paddle's optimizers are in `paddle.optimizer`, and its SGD has no momentum."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 0.001,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        if min(momentum, weight_decay) < 0 or (nesterov and (not momentum or dampening)):
            raise ValueError("no option may be negative; nesterov needs undamped momentum")
        options = dict(momentum=momentum, dampening=dampening, nesterov=nesterov)
        super().__init__(
            params, self.stepped, lr=lr, weight_decay=weight_decay, maximize=maximize, **options
        )

    def stepped(
        self,
        value: Tensor,
        grad: Tensor,
        state: dict[str, Any],
        lr: float,
        momentum: float,
        dampening: float,
        weight_decay: float,
        nesterov: bool,
        **_: Any,
    ) -> Tensor:
        grad = grad + weight_decay * value if weight_decay else grad
        if momentum:
            velocity = momentum * state["velocity"] + (1 - dampening) * grad if state else grad
            state["velocity"] = velocity
            grad = grad + momentum * velocity if nesterov else velocity
        return value - lr * grad


@remedy("optim.Adam", kind="intended")
class torch_Adam(Optimizer):
    """Paddle's optimizers are in `paddle.optimizer`, with other arguments."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        if min(eps, weight_decay, *betas) < 0 or max(betas) >= 1:
            raise ValueError("no option may be negative, and betas must be below 1")
        options = dict(betas=betas, eps=eps, amsgrad=amsgrad, decoupled=decoupled_weight_decay)
        super().__init__(
            params, self.stepped, lr=lr, weight_decay=weight_decay, maximize=maximize, **options
        )

    def stepped(
        self,
        value: Tensor,
        grad: Tensor,
        state: dict[str, Any],
        lr: float,
        betas: tuple[float, float],
        eps: float,
        weight_decay: float,
        amsgrad: bool,
        decoupled: bool,
        **_: Any,
    ) -> Tensor:
        if decoupled:
            value = value * (1 - lr * weight_decay)
        elif weight_decay:
            grad = grad + weight_decay * value
        step = state["step"] = state.get("step", 0) + 1
        mean = state["mean"] = betas[0] * state.get("mean", 0) + (1 - betas[0]) * grad
        square = state["square"] = betas[1] * state.get("square", 0) + (1 - betas[1]) * grad * grad
        if amsgrad:
            square = state["peak"] = paddle.maximum(state.get("peak", square), square)
        deviation = (square / (1 - betas[1] ** step)).sqrt()
        return value - lr / (1 - betas[0] ** step) * mean / (deviation + eps)


@remedy("optim.AdamW", kind="intended")
def torch_AdamW(
    params: Iterable[Any],
    lr: float = 0.001,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.01,
    *args: Any,
    **kwargs: Any,
) -> Optimizer:
    """Paddle's optimizers are in `paddle.optimizer`, with other arguments."""
    kwargs.update(decoupled_weight_decay=True)
    return torch_Adam(params, lr, betas, eps, weight_decay, *args, **kwargs)


@remedy("Module.parameters", kind="intended")
def torch_parameters(module: paddle.nn.Layer, recurse: bool = True) -> Iterator[Tensor]:
    """Paddle returns a list of parameters, where torch returns an iterator."""
    yield from module.parameters(recurse)


@remedy("Tensor.retain_grad", kind="missing")
def torch_retain_grad(input: Tensor) -> None:
    """Paddle calls it retain_grads."""
    input.retain_grads()


@remedy("Tensor.backward", kind="intended")
def torch_backward(
    input: Tensor, gradient: Tensor | None = None, retain_graph: bool | None = None
) -> None:
    """Paddle's backward does nothing where no gradient is needed, needs no `gradient` for a non-
    scalar, and calls that `grad_tensor`."""
    if input.stop_gradient or (gradient is None and input.size != 1):
        raise RuntimeError("backward needs a tensor that requires grad: a scalar, or a `gradient`")
    input.backward(gradient, bool(retain_graph))
