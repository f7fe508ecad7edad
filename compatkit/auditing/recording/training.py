"""Writes the calls that train: an optimiser's step, a scheduler's steps, and gradient clipping."""

from __future__ import annotations

import inspect
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import torch
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.weak import WeakIdKeyDictionary

from ...judge.audit import Setup
from ...worker.patches import subclasses
from ..log import Snippet, Usage
from .apis import is_torchs, public_name, torchs_class
from .constructors import BUILT, built_at
from .session import Session, Skip, reason_of
from .writing import Spelling, Writer

_MAX_ELEMENTS, _MAX_GRADIENTS, _MAX_STEPS = 1024, 8, 10_000
_A_WEIGHT = "[torch.nn.Parameter(torch.ones(1))]"


class ParameterIterator:
    """Stands for the generator that `parameters()` gives, which is a list on Paddle."""

    def __init__(self, again: Callable[[], Iterator[Any]], on_next: Callable[[FrameType], None]):
        """`again` makes such a generator. `on_next` is given each frame that calls `next`."""
        self.again, self._items, self._on_next = again, again(), on_next

    def __iter__(self) -> Iterator[Any]:
        return self._items

    def __next__(self) -> Any:
        self._on_next(sys._getframe(1))
        return next(self._items)


def _settings(owner: Any, shown: dict[str, Any]) -> dict[str, Any]:
    """The constructor's keywords: those that were written, and those that are not default."""
    written = BUILT[owner].kwargs if owner in BUILT else {}
    return {
        name: shown[name]
        for name, parameter in list(inspect.signature(torchs_class(owner)).parameters.items())[1:]
        if name in shown
        and (name in ("lr", *written) or repr(shown[name]) != repr(parameter.default))
    }


def parameter_groups(optimizer: Any) -> list[Spelling]:
    """For each group, its settings and one weight with its gradient: one with NaN, if any."""
    api, found = public_name(torchs_class(optimizer)), []
    for group in optimizer.param_groups:
        if trained := [each for each in group["params"] if each.grad is not None]:
            weight = next((each for each in trained if not each.grad.sum().isfinite()), trained[0])
            settings = _settings(optimizer, group)
            found.append(Spelling(api, "", (weight, weight.grad), settings, optimizer))
    return found


def new_optimizer(writer: Writer, optimizer: Any) -> list[str]:
    """The line that builds one with the first group's settings."""
    settings = writer.arguments((), _settings(optimizer, optimizer.param_groups[0]))
    return [f"optimizer = {public_name(torchs_class(optimizer))}({_A_WEIGHT}, {settings})"]


def optimizer_steps(writer: Writer, group: Spelling) -> tuple[list[str], list[str]]:
    """The lines that build a new optimiser, and those in which it takes three steps."""
    weight, gradient = group.args
    if gradient.is_sparse:
        raise Skip("sparse-gradients")
    if weight.numel() > _MAX_ELEMENTS:  # those with the largest gradients, which NaN counts among
        at = gradient.detach().flatten().abs().topk(_MAX_ELEMENTS).indices
        weight, gradient = (each.detach().flatten()[at] for each in (weight, gradient))
    writer.remarks.append("A new optimiser takes three steps on a real weight and its gradient.")
    building = [
        f"weight = torch.nn.Parameter({writer.name(weight, 'start')}.clone())",
        f"optimizer = {group.api}([weight], {writer.arguments((), group.kwargs)})",
    ]
    return building, [
        "for scale in (1.0, -0.5, 2.0):",
        f"    weight.grad = {writer.name(gradient, 'gradient')} * scale",
        "    optimizer.step()",
        "weight.detach() - start",
    ]


def clipping(writer: Writer, spelling: Spelling) -> list[str]:
    """The lines that clip a sample of the gradients. An input would not carry its `.grad`."""
    kwargs = dict(spelling.kwargs)
    weights, *args = spelling.args or [kwargs.pop("parameters")]
    if isinstance(weights, ParameterIterator):  # the call has used it up
        weights = list(weights.again())
    elif not isinstance(weights, list):
        weights = [weights] if torch.is_tensor(weights) else []
    if not (gradients := [each.grad.detach() for each in weights if each.grad is not None]):
        raise Skip("no-gradients")
    some = gradients[:: math.ceil(len(gradients) / _MAX_GRADIENTS)]
    sample = [t if t.numel() <= _MAX_ELEMENTS else t.flatten()[:_MAX_ELEMENTS] for t in some]
    writer.remarks.append("It is given a sample of the real gradients.")
    return [
        f"gradients = {writer.text(sample)}",
        "weights = [torch.nn.Parameter(torch.zeros_like(each)) for each in gradients]",
        "for weight, gradient in zip(weights, gradients):",
        "    weight.grad = gradient.clone()",
        f"norm = {spelling.api}(weights, {writer.arguments(args, kwargs)})",
        "norm, [weight.grad for weight in weights]",
    ]


def new_scheduler(writer: Writer, scheduler: Any) -> list[str]:
    """The lines that build it as it was built, on an optimiser with the same first rate."""
    if not is_torchs(type(scheduler)):
        raise Skip("own-scheduler")
    if scheduler in BUILT:
        _, args, kwargs = BUILT[scheduler]
    else:
        shown = {**vars(scheduler), "last_epoch": -1}
        shown["lr_lambda"] = shown.get("lr_lambdas", [None])[0]
        if isinstance(shown.get("milestones"), Counter):
            shown["milestones"] = list(shown["milestones"].elements())
        args, kwargs = (), _settings(scheduler, shown)
    group = scheduler.optimizer.param_groups[0]
    api, rate = public_name(torchs_class(scheduler)), float(group.get("initial_lr", group["lr"]))
    return [
        f"optimizer = torch.optim.SGD({_A_WEIGHT}, lr={rate!r})",
        f"scheduler = {api}(optimizer, {writer.arguments(args, kwargs)})",
    ]


class Schedulers:
    """Collects each scheduler's steps, and writes them as one call when the program ends."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._steps = WeakIdKeyDictionary()
        """By scheduler, what each `step` was given: a metric, or None."""
        for kind in (LRScheduler, *subclasses(LRScheduler)):
            if is_torchs(kind) and "step" in vars(kind):
                session.as_one_call(kind, "step", self._note)

    def _note(self, scheduler: Any, args: Any, kwargs: Any, caller: FrameType, _: bool) -> None:
        metric = next(iter((*args, *kwargs.values())), None)
        usage = self._session.count(caller, public_name(torchs_class(scheduler)))
        try:
            if scheduler not in self._steps:
                self._start(scheduler, usage)
            if len(steps := self._steps[scheduler]) < _MAX_STEPS:
                steps.append(None if metric is None else float(getattr(metric, "data", metric)))
        except Exception as error:  # the program goes on
            usage.skipped[reason_of(error)] += 1

    def _start(self, scheduler: Any, usage: Usage) -> None:
        session, writer = self._session, Writer()
        lines = session.recorder.record(
            usage.site,
            scheduler.__class__,
            lambda: new_scheduler(writer, scheduler),
            sizes=repr(BUILT.get(scheduler)),
        )
        steps = self._steps[scheduler] = list[Any]()
        if lines:
            session.at_end.callback(self._keep, usage, writer, lines, steps, built_at(scheduler))

    def _keep(self, usage: Usage, writer: Writer, lines: Any, steps: Any, place: Any) -> None:
        metrics = [each for each in steps if each is not None]
        try:
            loop = f"metric in {writer.text(metrics)}" if metrics else f"_ in range({len(steps)})"
            call = writer.call(
                *lines,
                "rates = []",
                f"for {loop}:",
                "    optimizer.step()",
                f"    scheduler.step({'metric' if metrics else ''})",
                '    rates.append(optimizer.param_groups[0]["lr"])',
                "np.array(rates)",
            )
        except Skip as skip:
            usage.skipped[reason_of(skip)] += 1
            return
        self._session.log.keep(Snippet(usage.site, call, setup=Setup(len(lines)), built_at=place))
