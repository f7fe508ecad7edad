"""Optimizers and gradients."""

import paddle

from . import remedy
from .basics import write


class Optimizer:
    """torch's interface: `param_groups`, `state`, `zero_grad` and `step`."""

    def __init__(self, params, **defaults):
        params = list(params)
        if not params or defaults["lr"] < 0:
            raise ValueError("an optimizer needs parameters, and a learning rate of 0 or more")
        groups = params if isinstance(params[0], dict) else [{"params": params}]
        self.param_groups = [
            {**defaults, **each, "params": list(each["params"])} for each in groups
        ]
        self.state = {}

    def zero_grad(self, set_to_none=True):
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.clear_gradient(not set_to_none)

    def step(self, closure=None):
        loss = closure() if closure else None
        with paddle.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        grad = -parameter.grad if group["maximize"] else parameter.grad.clone()
                        state = self.state.setdefault(id(parameter), {})
                        write(parameter.detach(), self.stepped(parameter, grad, state, **group))
        return loss


@remedy("optim.SGD", kind="intended")
class torch_SGD(Optimizer):
    """Paddle's optimizers are in `paddle.optimizer`, and its SGD has no momentum."""

    def __init__(
        self,
        params,
        lr=1e-3,
        momentum=0,
        dampening=0,
        weight_decay=0,
        nesterov=False,
        *,
        maximize=False,
        foreach=None,
        fused=None,
    ):
        if min(momentum, weight_decay) < 0 or (nesterov and (not momentum or dampening)):
            raise ValueError("no option may be negative; nesterov needs undamped momentum")
        options = dict(momentum=momentum, dampening=dampening, nesterov=nesterov)
        super().__init__(params, lr=lr, weight_decay=weight_decay, maximize=maximize, **options)

    def stepped(self, value, grad, state, lr, momentum, dampening, weight_decay, nesterov, **_):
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
        params,
        lr=1e-3,
        betas=(0.9, 0.999),
        eps=1e-8,
        weight_decay=0,
        amsgrad=False,
        *,
        maximize=False,
        foreach=None,
        fused=None,
        decoupled_weight_decay=False,
    ):
        if min(eps, weight_decay, *betas) < 0 or max(betas) >= 1:
            raise ValueError("no option may be negative, and betas must be below 1")
        options = dict(betas=betas, eps=eps, amsgrad=amsgrad, decoupled=decoupled_weight_decay)
        super().__init__(params, lr=lr, weight_decay=weight_decay, maximize=maximize, **options)

    def stepped(self, value, grad, state, lr, betas, eps, weight_decay, amsgrad, decoupled, **_):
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
def torch_AdamW(params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=1e-2, *args, **kwargs):
    """Paddle's optimizers are in `paddle.optimizer`, with other arguments."""
    options = lr, betas, eps, weight_decay, *args
    return torch_Adam(params, *options, **kwargs, decoupled_weight_decay=True)


@remedy("Module.parameters", kind="intended")
def torch_parameters(module, recurse=True):
    """Paddle returns a list of parameters, where torch returns an iterator."""
    return iter(module.parameters(recurse))


@remedy("Tensor.retain_grad", kind="missing")
def torch_retain_grad(input):
    """Paddle calls it retain_grads."""
    input.retain_grads()


@remedy("Tensor.backward", kind="intended")
def torch_backward(input, gradient=None, retain_graph=None):
    """Paddle's backward calls the gradient `grad_tensor`, and needs none for a non-scalar."""
    if input.stop_gradient or (gradient is None and input.size != 1):
        raise RuntimeError("backward needs a tensor that requires grad: a scalar, or a `gradient`")
    input.backward(gradient, bool(retain_graph))
