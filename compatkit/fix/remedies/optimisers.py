"""What Paddle's optimisers and schedulers lack, added in subclasses. See native/optimisers.py."""

import bisect
import math
import warnings
from typing import Any

import paddle
from paddle import Tensor

from . import remedy


class RMSprop(paddle.optimizer.RMSProp):  # whose epsilon is under the root
    def _append_optimize_op(self, block: Any, pair: Any) -> None:
        param, grad = pair = self._update_param_group(pair) if isinstance(pair, dict) else pair
        names = "mean_square", "mean_grad", "momentum"
        square, mean, velocity = (self._get_accumulator(name, param) for name in names)
        square.lerp_(grad * grad, 1 - self._rho), mean.lerp_(grad, (1 - self._rho) * self._centered)
        velocity.scale_(self._momentum).add_(grad / ((square - mean * mean).sqrt() + self._epsilon))
        param.subtract_(velocity * self._create_param_lr(pair).astype(param.dtype))


def maximizing(kind: Any) -> Any:
    class Maximizing(kind):
        def _create_regularization_of_grad(self, param: Tensor, grad: Tensor, *decay: Any) -> Any:
            return super()._create_regularization_of_grad(param, -grad, *decay)

    return Maximizing


def decoupled(kind: Any) -> Any:
    class Decoupled(kind):
        def _create_regularization_of_grad(self, param: Tensor, grad: Tensor, decay: Any) -> Any:
            if decay := param.regularizer or decay:
                rate = self.get_lr() * param.optimize_attr.get("learning_rate", 1)
                param.scale_(1 - rate * decay._coeff)
            return grad

    return Decoupled


def steps_taken(optimizer: Any, param: Tensor) -> Tensor:
    """Counts one more. The count is part of the optimiser's `state_dict`."""
    if param.name not in optimizer._accumulators["steps"]:
        optimizer._add_accumulator("steps", param, paddle.float64, shape=[1])
    return optimizer._get_accumulator("steps", param).scale_(1, 1) - 1


def slowing(kind: Any, decay: float, power: float = 1) -> Any:
    class Slowing(kind):
        def _create_param_lr(self, pair: tuple[Tensor, Tensor]) -> Tensor:
            rate = super()._create_param_lr(pair)
            return rate / ((1 + decay * steps_taken(self, pair[0])) ** power).astype(rate.dtype)

    return Slowing


def dampened(kind: Any, dampening: float) -> Any:
    class Dampened(kind):
        def _create_regularization_of_grad(self, param: Tensor, grad: Tensor, *decay: Any) -> Any:
            factor = 1 - dampening * steps_taken(self, param).clip(0, 1).astype(grad.dtype)
            return super()._create_regularization_of_grad(param, grad * factor[0], *decay)

    return Dampened


class CyclingMomentum(paddle.optimizer.lr.LRScheduler):
    momenta = None

    def drive(self, optimizer: Any, momenta: Any) -> None:
        optimizer.set_lr_scheduler(self)
        self.key = "beta1" if hasattr(optimizer, "_beta1") else "momentum"
        if momenta and not hasattr(optimizer, f"_{self.key}"):
            warnings.warn("torch would give this optimiser momentum: use Momentum", stacklevel=3)
        elif momenta:
            self.optimizer, self.momenta = optimizer, momenta
            self.step(self.last_epoch)

    def step(self, epoch: int | None = None) -> None:
        super().step(epoch)
        if self.momenta:
            self.momenta.step(self.last_epoch)
            optimizer, new = self.optimizer, self.momenta()
            for power in optimizer._accumulators.get("beta1_pow_acc", {}).values():
                paddle.assign(power ** math.log(new, optimizer._beta1), power)
            setattr(optimizer, f"_{self.key}", new)
            for group in (optimizer._default_dict, *optimizer._param_groups):
                if isinstance(group, dict):
                    group[self.key] = new

    def set_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.step(state_dict["last_epoch"])


# fmt: off
class OneCycleLR(CyclingMomentum, paddle.optimizer.lr.OneCycleLR):
    def __init__(
        self, optimizer: Any, max_lr: float, total_steps: int | None = None, epochs: int = 0,
        steps_per_epoch: int = 0, pct_start: float = 0.3, anneal_strategy: str = "cos",
        cycle_momentum: bool = True, base_momentum: float = 0.85, max_momentum: float = 0.95,
        div_factor: float = 25.0, final_div_factor: float = 1e4, three_phase: bool = False,
    ) -> None:
        steps, low, high = total_steps or epochs * steps_per_epoch, base_momentum, max_momentum
        shape = pct_start, anneal_strategy, three_phase
        super().__init__(max_lr, steps, div_factor, max_lr / div_factor / final_div_factor, *shape)
        momenta = paddle.optimizer.lr.OneCycleLR(low, steps, low / high, high, *shape)
        self.drive(optimizer, cycle_momentum and momenta)


class CyclicLR(CyclingMomentum, paddle.optimizer.lr.CyclicLR):
    def __init__(
        self, optimizer: Any, base_lr: float, max_lr: float, step_size_up: int = 2000,
        step_size_down: int | None = None, mode: str = "triangular", gamma: float = 1.0,
        scale_fn: Any = None, scale_mode: str = "cycle", cycle_momentum: bool = True,
        base_momentum: float = 0.8, max_momentum: float = 0.9,
    ) -> None:
        shape = step_size_up, step_size_down, mode, gamma, scale_fn, scale_mode
        super().__init__(base_lr, max_lr, *shape)
        momenta = paddle.optimizer.lr.CyclicLR(max_momentum, base_momentum, *shape)
        self.drive(optimizer, cycle_momentum and momenta)
# fmt: on


@remedy("optim.lr_scheduler.SequentialLR", kind="missing")
class SequentialLR(paddle.optimizer.lr.LRScheduler):
    """Paddle has no scheduler that hands over from one to the next."""

    def __init__(self, optimizer: Any, schedulers: list[Any], milestones: list[int]) -> None:
        self.schedulers, self.starts = schedulers, [0, *milestones]
        for each in schedulers:  # each was given the rate that the one before it had set
            each.base_lr = each.base_lr if hasattr(each, "momenta") else schedulers[0].base_lr
        super().__init__(schedulers[0].base_lr)
        optimizer.set_lr_scheduler(self)

    def get_lr(self) -> Any:
        at = bisect.bisect(self.starts, self.last_epoch) - 1
        self.schedulers[at].last_lr = self.last_lr
        self.schedulers[at].step(self.last_epoch - self.starts[at])
        return self.schedulers[at]()
