"""Optimisers with torch's arguments, `param_groups`, `state` and state dict."""

import collections
from typing import Any

import paddle
from paddle import Tensor

from . import Group, remedy


@remedy("optim.Optimizer", kind="intended")
class Optimizer(paddle.optimizer.Optimizer):
    """Paddle's optimisers have no `param_groups` to read or change, and fewer options."""

    def __init__(self, params: Any, defaults: Group) -> None:
        groups = list(params)
        groups = groups if isinstance(groups[0], dict) else [{"params": groups}]
        self.defaults = defaults
        self.param_groups: list[Group] = []
        self._parameter_list: list[Tensor] = []
        self.state: Any = collections.defaultdict(dict)
        for group in groups:
            self.add_param_group(group)
        super().__init__(1.0, self._parameter_list)

    def add_param_group(self, group: Group) -> None:
        params = [group["params"]] if paddle.is_tensor(group["params"]) else [*group["params"]]
        self.param_groups.append({**self.defaults, **group, "params": params})
        self._parameter_list += params

    def zero_grad(self, set_to_none: bool = True) -> None:
        for param in self._parameter_list:
            param.clear_gradient(not set_to_none)

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        with paddle.no_grad():
            for group in () if self._get_auxiliary_var("found_inf") else self.param_groups:
                for param in (each for each in group["params"] if each.grad is not None):
                    self.update(param, self.gradient(param, group), self.state[param], group)
        return loss

    def gradient(self, param: Tensor, group: Group) -> Tensor:
        self.state[param]["step"] = self.state[param].get("step", 0) + 1
        grad, decay = -param.grad if group["maximize"] else param.grad, group["weight_decay"]
        if decay and group.get("decoupled_weight_decay"):
            param.scale_(1 - group["lr"] * decay)
            return grad
        return grad + decay * param if decay else grad

    def state_dict(self) -> Any:
        at = {param: number for number, param in enumerate(self._parameter_list)}
        groups = [{**g, "params": [at[p] for p in g["params"]]} for g in self.param_groups]
        saved = super().state_dict()
        saved.update(state={at[p]: own for p, own in self.state.items()}, param_groups=groups)
        return saved

    def load_state_dict(self, state_dict: Any) -> None:
        for at, own in state_dict["state"].items():
            copies = {k: v.clone() if paddle.is_tensor(v) else v for k, v in own.items()}
            copies.update({"step": int(own["step"])} if "step" in own else {})
            self.state[self._parameter_list[at]] = copies
        for group, saved in zip(self.param_groups, state_dict["param_groups"]):
            group.update(saved, params=group["params"])


def averaged(state: Group, name: str, value: Tensor, kept: float) -> Tensor:
    state[name] = state.get(name, 0.0) * kept + value * (1 - kept)
    return state[name]


def options_in(given: Group) -> Group:
    return {k: v for k, v in given.items() if k not in ("self", "params", "_", "__class__")}


# fmt: off
@remedy("optim.SGD", kind="intended")
class SGD(Optimizer):
    """Paddle's SGD has no `param_groups` to read or change, and no dampening."""

    def __init__(
        self, params: Any, lr: float = 0.001, momentum: float = 0, dampening: float = 0,
        weight_decay: float = 0, nesterov: bool = False, maximize: bool = False, **_: Any,
    ) -> None:
        super().__init__(params, options_in(locals()))

    def update(self, param: Tensor, grad: Tensor, state: Group, group: Group) -> None:
        if momentum := group["momentum"]:
            old = state.get("momentum_buffer")
            new = grad.clone() if old is None else old * momentum + grad * (1 - group["dampening"])
            state["momentum_buffer"] = new
            grad = grad + momentum * new if group["nesterov"] else new
        param.subtract_(grad * group["lr"])


@remedy("optim.Adam", kind="intended")
class Adam(Optimizer):
    """Paddle's Adam has no `param_groups` to read or change, and names its options otherwise."""

    def __init__(
        self, params: Any, lr: float = 0.001, betas: Any = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, amsgrad: bool = False, maximize: bool = False,
        decoupled_weight_decay: bool = False, **_: Any,
    ) -> None:
        super().__init__(params, options_in(locals()))

    def update(self, param: Tensor, grad: Tensor, state: Group, group: Group) -> None:
        (first, second), step = group["betas"], state["step"]
        mean = averaged(state, "exp_avg", grad, first)
        square = averaged(state, "exp_avg_sq", grad * grad, second)
        if group["amsgrad"]:
            square = state["max_exp_avg_sq"] = square.maximum(state.get("max_exp_avg_sq", square))
        spread = square.sqrt().scale_((1 - second**step) ** -0.5, group["eps"])
        param.subtract_((mean / spread).scale_(group["lr"] / (1 - first**step)))


@remedy("optim.AdamW", kind="intended")
class AdamW(Adam):
    """Paddle's AdamW has no `param_groups` to read or change, and names its options otherwise."""

    def __init__(
        self, params: Any, lr: float = 0.001, betas: Any = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0.01, amsgrad: bool = False, maximize: bool = False,
        fused: Any = None, **_: Any,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize, True)


@remedy("optim.RMSprop", kind="intended")
class RMSprop(Optimizer):
    """Paddle's RMSProp has its epsilon under the root, and other defaults."""

    def __init__(
        self, params: Any, lr: float = 0.01, alpha: float = 0.99, eps: float = 1e-8,
        weight_decay: float = 0, momentum: float = 0, centered: bool = False,
        maximize: bool = False, **_: Any,
    ) -> None:
        super().__init__(params, options_in(locals()))

    def update(self, param: Tensor, grad: Tensor, state: Group, group: Group) -> None:
        square = averaged(state, "square_avg", grad * grad, group["alpha"])
        if group["centered"]:
            square = square - averaged(state, "grad_avg", grad, group["alpha"]).square()
        change = grad / (square.sqrt() + group["eps"])
        state["momentum_buffer"] = state.get("momentum_buffer", 0.0) * group["momentum"] + change
        param.subtract_(state["momentum_buffer"] * group["lr"])


@remedy("optim.Adagrad", kind="intended")
class Adagrad(Optimizer):
    """Paddle's Adagrad has no `param_groups` to read or change, and no `lr_decay`."""

    def __init__(
        self, params: Any, lr: float = 0.01, lr_decay: float = 0, weight_decay: float = 0,
        initial_accumulator_value: float = 0, eps: float = 1e-10, maximize: bool = False, **_: Any,
    ) -> None:
        super().__init__(params, options_in(locals()))

    def update(self, param: Tensor, grad: Tensor, state: Group, group: Group) -> None:
        state["sum"] = state.get("sum", group["initial_accumulator_value"]) + grad * grad
        rate = group["lr"] / (1 + (state["step"] - 1) * group["lr_decay"])
        param.subtract_(grad / (state["sum"].sqrt() + group["eps"]) * rate)


@remedy("optim.Adadelta", kind="intended")
class Adadelta(Optimizer):
    """Paddle's Adadelta has no `param_groups` to read or change, and other defaults."""

    def __init__(
        self, params: Any, lr: float = 1.0, rho: float = 0.9, eps: float = 1e-6,
        weight_decay: float = 0, maximize: bool = False, **_: Any,
    ) -> None:
        super().__init__(params, options_in(locals()))

    def update(self, param: Tensor, grad: Tensor, state: Group, group: Group) -> None:
        square = averaged(state, "square_avg", grad * grad, group["rho"]) + group["eps"]
        change = ((state.get("acc_delta", 0.0) + group["eps"]) / square).sqrt() * grad
        averaged(state, "acc_delta", change * change, group["rho"])
        param.subtract_(change * group["lr"])


@remedy("optim.Adamax", kind="intended")
class Adamax(Optimizer):
    """Paddle's Adamax has no `param_groups` to read or change, and other defaults."""

    def __init__(
        self, params: Any, lr: float = 0.002, betas: Any = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, maximize: bool = False, **_: Any,
    ) -> None:
        super().__init__(params, options_in(locals()))

    def update(self, param: Tensor, grad: Tensor, state: Group, group: Group) -> None:
        (first, second), size = group["betas"], grad.abs() + group["eps"]
        state["exp_inf"] = size.maximum(state.get("exp_inf", size) * second)
        rate = group["lr"] / (1 - first ** state["step"])
        param.subtract_(averaged(state, "exp_avg", grad, first) / state["exp_inf"] * rate)


@remedy("optim.RAdam", kind="intended")
class RAdam(Optimizer):
    """Paddle's RAdam has no `param_groups` to read or change, and no decoupled weight decay."""

    def __init__(
        self, params: Any, lr: float = 0.001, betas: Any = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, decoupled_weight_decay: bool = False, maximize: bool = False,
        **_: Any,
    ) -> None:
        super().__init__(params, options_in(locals()))

    def update(self, param: Tensor, grad: Tensor, state: Group, group: Group) -> None:
        (first, second), step = group["betas"], state["step"]
        change = averaged(state, "exp_avg", grad, first) * (group["lr"] / (1 - first**step))
        square, most = averaged(state, "exp_avg_sq", grad * grad, second), 2 / (1 - second) - 1
        if (length := most - 2 * step * second**step / (1 - second**step)) > 5:
            trust = (length - 4) * (length - 2) * most / ((most - 4) * (most - 2) * length)
            change = change * (trust * (1 - second**step)) ** 0.5 / (square.sqrt() + group["eps"])
        param.subtract_(change)


@remedy("optim.NAdam", kind="intended")
class NAdam(Optimizer):
    """Paddle's NAdam has no `param_groups` to read or change, and no decoupled weight decay."""

    def __init__(
        self, params: Any, lr: float = 0.002, betas: Any = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, momentum_decay: float = 0.004,
        decoupled_weight_decay: bool = False, maximize: bool = False, **_: Any,
    ) -> None:
        super().__init__(params, options_in(locals()))

    def update(self, param: Tensor, grad: Tensor, state: Group, group: Group) -> None:
        (first, second), step, decay = group["betas"], state["step"], group["momentum_decay"]
        now, then = (first * (1 - 0.5 * 0.96 ** (at * decay)) for at in (step, step + 1))
        product = state["mu_product"] = state.get("mu_product", 1) * now
        mean = averaged(state, "exp_avg", grad, first)
        change = grad * ((1 - now) / (1 - product)) + mean * (then / (1 - product * then))
        square = averaged(state, "exp_avg_sq", grad * grad, second) / (1 - second**step)
        param.subtract_(change / (square.sqrt() + group["eps"]) * group["lr"])


@remedy("optim.ASGD", kind="intended")
class ASGD(Optimizer):
    """Paddle's ASGD is another algorithm. This one keeps no average of the weights."""

    def __init__(
        self, params: Any, lr: float = 0.01, lambd: float = 0.0001, alpha: float = 0.75,
        t0: float = 1e6, weight_decay: float = 0, maximize: bool = False, **_: Any,
    ) -> None:
        super().__init__(params, options_in(locals()))

    def update(self, param: Tensor, grad: Tensor, state: Group, group: Group) -> None:
        slowed = (1 + group["lambd"] * group["lr"] * (state["step"] - 1)) ** group["alpha"]
        param.subtract_((grad + param * group["lambd"]) * (group["lr"] / slowed))
# fmt: on
