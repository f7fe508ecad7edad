"""Writes the calls that train: an optimiser's step, a scheduler's steps, and gradient clipping."""

from __future__ import annotations

import inspect
from collections import Counter
from typing import Any

import torch

from .layers import MADE, Weights
from .spelling import Skip, Spelt, is_torchs, public_name
from .writing import Writer

_SAMPLE = 1024
MAX_STEPS = 10_000
OWN_SCHEDULER = "a scheduler of your own class is not replayed"


def _sample(tensor: Any) -> Any:
    return tensor if tensor.numel() <= _SAMPLE else tensor.detach().flatten()[:_SAMPLE]


def torchs_class(owner: Any) -> type:
    """Its class, or the one of torch's that the user's own is derived from."""
    return next(filter(is_torchs, type(owner).__mro__))


def _settings(owner: Any, shown: dict[str, Any]) -> dict[str, Any]:
    """The constructor's keywords: those that were written, and those that are not default."""
    written = MADE[owner].kwargs if owner in MADE else {}
    return {
        name: shown[name]
        for name, parameter in list(inspect.signature(torchs_class(owner)).parameters.items())[1:]
        if name in shown
        and (name in ("lr", *written) or repr(shown[name]) != repr(parameter.default))
    }


def groups(optimizer: Any) -> list[Spelt]:
    """For each parameter group, its settings and one weight with its gradient."""
    api, found = public_name(torchs_class(optimizer)), []
    for group in optimizer.param_groups:
        if trained := [each for each in group["params"] if each.grad is not None]:
            weight = next((each for each in trained if not each.grad.sum().isfinite()), trained[0])
            found.append(
                Spelt(api, "", (weight, weight.grad), _settings(optimizer, group), optimizer)
            )
    return found


def optimizer_start(writer: Writer, optimizer: Any) -> str:
    """The line that builds one with the first group's settings."""
    settings = writer.arguments((), _settings(optimizer, optimizer.param_groups[0]))
    api = public_name(torchs_class(optimizer))
    return f"optimizer = {api}([torch.nn.Parameter(torch.ones(1))], {settings})"


def optimizer_steps(writer: Writer, spelt: Spelt) -> str:
    weight, gradient = spelt.args
    if gradient.is_sparse:
        raise Skip("sparse gradients are not replayed")
    if weight.numel() > _SAMPLE:  # those with the largest gradients, which NaN counts among
        at = gradient.detach().flatten().abs().topk(_SAMPLE).indices
        weight, gradient = (each.detach().flatten()[at] for each in (weight, gradient))
    writer.remarks.append("A new optimiser takes three steps on a real weight and its gradient.")
    return (
        f"weight = torch.nn.Parameter({writer.name(weight, 'start')}.clone())\n"
        f"optimizer = {spelt.api}([weight], {writer.arguments((), spelt.kwargs)})\n"
        "for scale in (1.0, -0.5, 2.0):\n"
        f"    weight.grad = {writer.name(gradient, 'gradient')} * scale\n"
        "    optimizer.step()\n"
        f"weight.detach() - start"
    )


def clipping(writer: Writer, spelt: Spelt) -> str:
    """Clipping reads `.grad`, which an input does not carry."""
    kwargs = dict(spelt.kwargs)
    given, *args = spelt.args or [kwargs.pop("parameters")]
    if isinstance(given, Weights):  # the call has used it up
        given = list(given.again())
    listed: list[Any] = (
        [given] if torch.is_tensor(given) else given if isinstance(given, list) else []
    )
    grads = [_sample(each.grad) for each in listed if each.grad is not None]
    if not grads:
        raise Skip("its gradients could not be read")
    grads = [each.detach() for each in grads[:: -(-len(grads) // 8)]]
    writer.remarks.append("It is given a sample of the real gradients.")
    return (
        f"gradients = {writer.text(grads)}\n"
        "weights = [torch.nn.Parameter(torch.zeros_like(each)) for each in gradients]\n"
        "for weight, gradient in zip(weights, gradients):\n"
        "    weight.grad = gradient.clone()\n"
        f"norm = {spelt.api}(weights, {writer.arguments(tuple(args), kwargs)})\n"
        "norm, [weight.grad for weight in weights]"
    )


def scheduler_start(writer: Writer, scheduler: Any) -> str:
    """The lines that build it as it was built, on an optimiser with the same first rate."""
    if not is_torchs(type(scheduler)):
        raise Skip(OWN_SCHEDULER)
    group = scheduler.optimizer.param_groups[0]
    if scheduler in MADE:
        _, args, kwargs = MADE[scheduler]
    else:
        shown = {
            k: [*v.elements()] if isinstance(v, Counter) else v for k, v in vars(scheduler).items()
        }
        shown |= {"last_epoch": -1, "lr_lambda": shown.get("lr_lambdas", [None])[0]}
        args, kwargs = (), _settings(scheduler, shown)
    rate = float(group.get("initial_lr", group["lr"]))
    return (
        f"optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr={rate!r})\n"
        f"scheduler = {public_name(type(scheduler))}(optimizer, {writer.arguments(args, kwargs)})"
    )


def scheduler_steps(writer: Writer, start: str, steps: list[tuple[float, ...]]) -> str:
    """`steps` has what each `step` was given: a metric, or nothing."""
    metrics = [each[0] for each in steps if each]
    loop = f"metric in {writer.text(metrics)}" if metrics else f"_ in range({len(steps)})"
    return (
        f"{start}\nrates = []\nfor {loop}:\n"
        "    optimizer.step()\n"
        f"    scheduler.step({'metric' if metrics else ''})\n"
        '    rates.append(optimizer.param_groups[0]["lr"])\n'
        "np.array(rates)"
    )
