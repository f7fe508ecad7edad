"""Reads PyTorch's test inputs for layers and optimisers, `module_db` and `optim_db`, as samples."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import torch

from ...calls.probes.writing import Unwritable
from .messages import PlainSample, Samples
from .writing import REJECTED, SampleWriter, collect, seed, shuffled

_MOST_VARIED = 3
_STEPS = """\
weight = torch.nn.Parameter(x.clone())
optimizer = torch.{op}({arguments})
for scale in (1.0, -0.5, 2.0, 1.0):
    weight.grad = y * scale + weight.detach()
    optimizer.step()
weight.detach() - x"""
_CLOSURE = """\
weight = torch.nn.Parameter(x.clone())
optimizer = torch.{op}({arguments})
def closure():
    weight.grad = weight.detach() * y**2
    return ((weight.detach() * y) ** 2).sum() / 2
optimizer.step(closure)
weight.detach() - x"""
_KEYS = "{name: list(value.shape) for name, value in layer.state_dict().items()}"


@functools.cache
def entries() -> dict[str, Any]:
    """The layers and optimisers, by name. Loading op_db must come first, as it sets up."""
    from torch.testing._internal.common_modules import module_db
    from torch.testing._internal.common_optimizers import optim_db

    layers = {f"nn.{each.module_cls.__name__}": each for each in module_db}
    return layers | {f"optim.{each.optim_cls.__name__}": each for each in optim_db}


def _run(writer: SampleWriter, code: str) -> dict[str, Any]:
    """Runs a sample on torch, and gives its variables."""
    variables = {"torch": torch, **writer.build()}
    try:
        exec(code, variables)
    except Exception:
        raise Unwritable(REJECTED) from None
    return variables


def _of_a_layer(
    op: str, given: Any, name: str, training: bool, varied: bool, grad: bool
) -> list[PlainSample]:
    """A call of the layer. One that is `varied` also shows the layer's state_dict."""
    built, fed = given.constructor_input, given.forward_input
    if not (fed and fed.args):
        raise Unwritable("it has no input")
    writer = SampleWriter(fed.args, fed.kwargs)
    making = f"layer = torch.{op}({writer.arguments(built.args, built.kwargs)})"
    lines = [making] if training else [making, "layer.eval()"]
    code = "\n".join([*lines, f"layer({writer.arguments(fed.args, fed.kwargs)})"])
    layer = _run(writer, code)["layer"]
    floats = [variable for variable, each in writer.values.items() if "float" in each.dtype]
    call = writer.sample(op, name, {"layer": code}, tracked=floats[:1] if grad else [])
    found: list[PlainSample] = [
        {**call, "when": "" if training else "in evaluation mode", "varied": varied}
    ]
    if varied and training and layer.state_dict() and "Lazy" not in op:
        keys = writer.sample(op, f"keys {name}", {"layer": f"{making}\n{_KEYS}"})
        found.append({**keys, "when": "in its state_dict"})
    return found


def _of_an_optimiser(op: str, given: Any, name: str) -> PlainSample:
    """A few steps of the optimiser on one weight."""
    if any(map(torch.is_tensor, given.kwargs.values())):
        raise Unwritable("a setting is a tensor")
    entry, writer = entries()[op], SampleWriter((torch.randn(2, 3), torch.randn(2, 3)), {})
    # Some of Paddle's have no default rate, which must not hide what their other settings do.
    rate = {"lr": inspect.signature(entry.optim_cls).parameters["lr"].default}
    settings = writer.keywords(rate | given.kwargs) if given.kwargs else []
    steps = _CLOSURE if entry.step_requires_closure else _STEPS
    code = steps.format(op=op, arguments=", ".join(["[weight]", *settings]))
    if entry.only_supports_sparse_grads:
        code = code.replace("y * scale + weight.detach()", "(y * scale).to_sparse()")
    _run(writer, code)
    return writer.sample(op, name, {"steps": code})


def _layer_inputs(op: str) -> list[dict[bool, Any]]:
    """Each of a layer's inputs, by whether it is for training. Few layers have the other mode."""
    entry, by_mode = entries()[op], {}
    for training in [True, False] if entry.train_and_eval_differ else [True]:
        seed(op)
        by_mode[training] = entry.module_inputs_func(entry, "cpu", torch.float32, False, training)
    return [
        {training: inputs[at] for training, inputs in by_mode.items() if at < len(inputs)}
        for at in range(len(by_mode[True]))
    ]


def samples(op: str, limit: int | None, grad: bool) -> Samples:
    """The samples of a layer or an optimiser, in float32, from at most `limit` of its inputs."""
    chance = seed(op)
    if op.startswith("optim."):
        given = entries()[op].optim_inputs_func(device="cpu", dtype=torch.float32)
        inputs = shuffled(given, chance)
        return collect(inputs, lambda at, each, _: [_of_an_optimiser(op, each, f"#{at}")], limit)

    def write(at: int, modes: dict[bool, Any], before: list[PlainSample]) -> list[PlainSample]:
        varied = len(before) < (_MOST_VARIED if limit is None else 1)
        return [
            sample
            for training, given in modes.items()
            for sample in _of_a_layer(op, given, f"#{at}", training, varied, grad)
        ]

    return collect(shuffled(_layer_inputs(op), chance), write, limit)
