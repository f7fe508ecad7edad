"""Schedulers of the learning rate: Paddle's own, and those for an optimiser with `param_groups`."""

import bisect
import math
from typing import Any

import paddle

from . import Function, remedy


def scheduled(optimizer: Any, kind: Function, *args: Any, **kwargs: Any) -> Any:
    optimizer.set_lr_scheduler(scheduler := kind(optimizer.get_lr(), *args, **kwargs))
    return scheduler


@remedy("optim.lr_scheduler.LRScheduler", kind="intended")
class LRScheduler(paddle.optimizer.lr.LRScheduler):
    """Paddle's schedulers have one rate, and do not know their optimiser."""

    def __init__(self, optimizer: Any, last_epoch: int = -1, **settings: Any) -> None:
        self.__dict__.update(settings, optimizer=optimizer, last_epoch=last_epoch, _step_count=0)
        self.base_lrs = [g.setdefault("initial_lr", g["lr"]) for g in optimizer.param_groups]
        self.step()

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def get_lr(self) -> list[float]:
        return [self.rate(*each) for each in zip(self.get_last_lr(), self.base_lrs)]

    def step(self, epoch: Any = None) -> None:
        self._step_count += 1
        self.last_epoch: Any = self.last_epoch + 1 if epoch is None else epoch
        for group, rate in zip(self.optimizer.param_groups, self.get_lr()):
            group["lr"] = rate

    def state_dict(self) -> Any:
        saved = super().state_dict()
        saved.update(
            {k: v for k, v in vars(self).items() if k not in ("optimizer", "functions", "keys")}
        )
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.__dict__.update(state_dict)


# fmt: off
@remedy("optim.lr_scheduler.MultiStepLR", kind="intended")
class MultiStepLR(LRScheduler):
    """Paddle's MultiStepDecay has one rate, and does not know its optimiser."""

    def __init__(
        self, optimizer: Any, milestones: Any, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, last_epoch, milestones=[*milestones], gamma=gamma)

    def rate(self, last: float, base: float) -> Any:
        return last * self.gamma ** self.milestones.count(self.last_epoch)


@remedy("optim.lr_scheduler.StepLR", kind="intended")
class StepLR(LRScheduler):
    """Paddle's StepDecay has one rate, and does not know its optimiser."""

    def __init__(
        self, optimizer: Any, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, last_epoch, step_size=step_size, gamma=gamma)

    def rate(self, last: float, base: float) -> Any:
        is_due = self.last_epoch and not self.last_epoch % self.step_size
        return last * self.gamma if is_due else last


@remedy("optim.lr_scheduler.ExponentialLR", kind="intended")
class ExponentialLR(StepLR):
    """Paddle's ExponentialDecay has one rate, and does not know its optimiser."""

    def __init__(self, optimizer: Any, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)


@remedy("optim.lr_scheduler.LambdaLR", kind="intended")
class LambdaLR(LRScheduler):
    """Paddle's LambdaDecay has one rate, and does not know its optimiser."""

    def __init__(self, optimizer: Any, lr_lambda: Any, last_epoch: int = -1) -> None:
        functions = [lr_lambda] * len(optimizer.param_groups) if callable(lr_lambda) else lr_lambda
        super().__init__(optimizer, last_epoch, functions=functions)

    def get_lr(self) -> list[float]:
        return [base * f(self.last_epoch) for base, f in zip(self.base_lrs, self.functions)]


@remedy("optim.lr_scheduler.MultiplicativeLR", kind="intended")
class MultiplicativeLR(LambdaLR):
    """Paddle's MultiplicativeDecay has one rate, and does not know its optimiser."""

    def get_lr(self) -> list[float]:
        pairs = zip(self.get_last_lr(), self.functions)
        return [last * f(self.last_epoch) if self.last_epoch else last for last, f in pairs]


class ByFactor(LRScheduler):
    def rate(self, last: float, base: float) -> Any:
        before = self.factor(self.last_epoch - 1) if self.last_epoch else 1
        return last * self.factor(self.last_epoch) / before if before else last


@remedy("optim.lr_scheduler.LinearLR", kind="intended")
class LinearLR(ByFactor):
    """Paddle's LinearLR has one rate, and does not know its optimiser."""

    def __init__(
        self, optimizer: Any, start_factor: float = 1 / 3, end_factor: float = 1.0,
        total_iters: int = 5, last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, last_epoch, ends=(start_factor, end_factor), total=total_iters)

    def factor(self, epoch: int) -> Any:
        return self.ends[0] + (self.ends[1] - self.ends[0]) * min(epoch / self.total, 1)


@remedy("optim.lr_scheduler.ConstantLR", kind="missing")
class ConstantLR(ByFactor):
    """Paddle has no ConstantLR."""

    def __init__(
        self, optimizer: Any, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, last_epoch, start=factor, total=total_iters)

    def factor(self, epoch: int) -> Any:
        return self.start if epoch < self.total else 1


@remedy("optim.lr_scheduler.PolynomialLR", kind="intended")
class PolynomialLR(ByFactor):
    """Paddle's PolynomialDecay has one rate, and does not know its optimiser."""

    def __init__(
        self, optimizer: Any, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, last_epoch, total=total_iters, power=power)

    def factor(self, epoch: int) -> Any:
        return max(1 - epoch / self.total, 0) ** self.power


def annealed(start: float, end: float, part: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * part)) / 2


@remedy("optim.lr_scheduler.CosineAnnealingLR", kind="intended")
class CosineAnnealingLR(LRScheduler):
    """Paddle's CosineAnnealingDecay has one rate, and does not know its optimiser."""

    def __init__(
        self, optimizer: Any, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, last_epoch, T_max=T_max, eta_min=eta_min)

    def rate(self, last: float, base: float) -> float:
        return annealed(base, self.eta_min, self.last_epoch / self.T_max)


@remedy("optim.lr_scheduler.CosineAnnealingWarmRestarts", kind="intended")
class CosineAnnealingWarmRestarts(LRScheduler):
    """Paddle's has one rate, and does not know its optimiser."""

    def __init__(
        self, optimizer: Any, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, last_epoch, T_0=T_0, T_mult=T_mult, eta_min=eta_min)

    def rate(self, last: float, base: float) -> float:
        at, length = self.last_epoch, self.T_0
        while at >= length:
            at, length = at - length, length * self.T_mult
        return annealed(base, self.eta_min, at / length)


@remedy("optim.lr_scheduler.ReduceLROnPlateau", kind="intended")
class ReduceLROnPlateau(LRScheduler):
    """Paddle's ReduceOnPlateau has one rate, and does not know its optimiser."""

    def __init__(
        self, optimizer: Any, mode: str = "min", factor: float = 0.1, patience: int = 10,
        threshold: float = 1e-4, threshold_mode: str = "rel", cooldown: int = 0, min_lr: float = 0,
        eps: float = 1e-8,
    ) -> None:
        self.__dict__.update({k: v for k, v in locals().items() if k != "self"})
        self.best, self.num_bad_epochs, self.cooldown_counter = math.nan, 0, 0

    def step(self, metrics: Any = None) -> None:
        margin = self.threshold * (self.best if self.threshold_mode == "rel" else 1)
        gain = (float(metrics) - self.best) * (-1 if self.mode == "min" else 1)
        self.num_bad_epochs += 1
        if math.isnan(self.best) or gain > margin:
            self.best, self.num_bad_epochs = float(metrics), 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for group in self.optimizer.param_groups:
                lower = max(group["lr"] * self.factor, self.min_lr)
                group["lr"] = lower if group["lr"] - lower > self.eps else group["lr"]


class Cycling(LRScheduler):
    def get_lr(self) -> list[float]:
        for group in self.optimizer.param_groups if self.momenta else ():
            new = self.between(*self.momenta)
            if "betas" in group:
                group["betas"] = new, group["betas"][1]
            else:
                group["momentum"] = new
        return [self.between(*self.rates)] * len(self.base_lrs)


@remedy("optim.lr_scheduler.OneCycleLR", kind="intended")
class OneCycleLR(Cycling):
    """Paddle's OneCycleLR has other arguments and defaults, and does not cycle the momentum."""

    def __init__(
        self, optimizer: Any, max_lr: float, total_steps: int | None = None, epochs: int = 0,
        steps_per_epoch: int = 0, pct_start: float = 0.3, anneal_strategy: str = "cos",
        cycle_momentum: bool = True, base_momentum: float = 0.85, max_momentum: float = 0.95,
        div_factor: float = 25.0, final_div_factor: float = 1e4, last_epoch: int = -1,
    ) -> None:
        self.total_steps = total_steps or epochs * steps_per_epoch
        self.peak, self.is_linear = pct_start * self.total_steps - 1, anneal_strategy == "linear"
        self.rates = max_lr / div_factor, max_lr, max_lr / div_factor / final_div_factor
        self.momenta = cycle_momentum and (max_momentum, base_momentum, max_momentum)
        super().__init__(optimizer, last_epoch)

    def between(self, start: float, top: float, end: float) -> Any:
        if (at := self.last_epoch) <= self.peak:
            end, part = top, at / self.peak
        else:
            start, part = top, (at - self.peak) / (self.total_steps - 1 - self.peak)
        return start + (end - start) * part if self.is_linear else annealed(start, end, part)


@remedy("optim.lr_scheduler.CyclicLR", kind="intended")
class CyclicLR(Cycling):
    """Paddle's CyclicLR has other arguments and defaults, and does not cycle the momentum."""

    def __init__(
        self, optimizer: Any, base_lr: float, max_lr: float, step_size_up: int = 2000,
        step_size_down: int | None = None, mode: str = "triangular", gamma: float = 1.0, *,
        cycle_momentum: bool = True, base_momentum: float = 0.8, max_momentum: float = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self.up, self.down, self.mode = step_size_up, step_size_down or step_size_up, mode
        self.rates = base_lr, max_lr
        self.momenta = cycle_momentum and (max_momentum, base_momentum)
        super().__init__(optimizer, last_epoch, gamma=gamma)

    def between(self, start: float, top: float) -> Any:
        cycle, at = divmod(self.last_epoch, self.up + self.down)
        scales = {"triangular2": 0.5**cycle, "exp_range": self.gamma**self.last_epoch}
        height = min(at / self.up, 1 - (at - self.up) / self.down) * scales.get(self.mode, 1)
        return start + (top - start) * height


@remedy("optim.lr_scheduler.SequentialLR", kind="missing")
class SequentialLR(LRScheduler):
    """Paddle has no scheduler that hands over from one to the next."""

    def __init__(
        self, optimizer: Any, schedulers: Any, milestones: Any, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, last_epoch, functions=schedulers, starts=[0, *milestones])

    def get_lr(self) -> list[float]:
        at = bisect.bisect(self.starts, self.last_epoch) - 1
        if self.last_epoch == self.starts[at]:
            for group in self.optimizer.param_groups:
                group["lr"] = group["initial_lr"]
        self.functions[at].step(self.last_epoch - self.starts[at])
        return self.get_last_lr()
# fmt: on
