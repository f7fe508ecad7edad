"""Reads PyTorch's test inputs for layers and optimisers, `module_db` and `optim_db`, as samples."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_map_only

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


@functools.cache
def functions() -> dict[str, str]:
    """By function of `nn.functional`, the layer that has its name, as LPPool1d for lp_pool1d."""
    layers = {op[3:].lower(): op for op in entries() if op.startswith("nn.")}
    stems = {name: name.replace("_", "") for name in dir(torch.nn.functional) if name.islower()}
    return {
        f"nn.functional.{name}": layer
        for name, stem in stems.items()
        if "_" not in (name[0], name[-1])
        and (layer := layers.get(stem) or layers.get(f"{stem}loss"))
    }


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
    if varied and training:
        found += _in_other_forms(op, given, name)
    return found


def _in_other_forms(op: str, given: Any, name: str) -> Iterator[PlainSample]:
    """With a batch of two, and with the options by position, as far as torch takes those."""
    built, fed = given.constructor_input, given.forward_input
    batched = tree_map_only(
        torch.Tensor,
        lambda each: torch.stack([each, each.flip(-1) if each.ndim else each]),
        fed.args,
    )
    ways = [(built.args, built.kwargs, batched, "")]
    with contextlib.suppress(TypeError):
        bound = inspect.signature(entries()[op].module_cls).bind(*built.args, **built.kwargs)
        names = list(bound.signature.parameters)
        last = max(names.index(each) for each in bound.arguments) if bound.arguments else -1
        bound.apply_defaults()
        if len(built.args) <= last < len(bound.args) and "device" not in bound.kwargs:
            ways.append((bound.args[: last + 1], {}, fed.args, "with options by position"))
    for args, kwargs, inputs, when in ways:
        with contextlib.suppress(Unwritable):
            writer = SampleWriter(inputs, fed.kwargs)
            code = f"layer = torch.{op}({writer.arguments(args, kwargs)})"
            code += f"\nlayer({writer.arguments(inputs, fed.kwargs)})"
            _run(writer, code)
            yield {**writer.sample(op, f"{name} {when or 'batch'}", {"layer": code}), "when": when}


def _of_a_function(op: str, given: Any, name: str, varied: bool, grad: bool) -> PlainSample:
    """The call that a layer makes of its function, without the arguments that are defaults."""
    built, fed, short = given.constructor_input, given.forward_input, op.rpartition(".")[2]
    function = getattr(torch.nn.functional, short)
    try:
        layer = entries()[functions()[op]].module_cls(*built.args, **built.kwargs)
        with (
            mock.patch.object(torch.nn.functional, short) as called,
            contextlib.suppress(Exception),
        ):
            layer(*fed.args, **fed.kwargs)
        args, kwargs = called.call_args
    except Exception:
        raise Unwritable("its layer does not call it") from None
    if inspect.isfunction(function):
        defaults = {k: p.default for k, p in inspect.signature(function).parameters.items()}
        kwargs = {k: v for k, v in kwargs.items() if v is not defaults.get(k, ...) and k[0] != "_"}
    writer = SampleWriter(args, kwargs)
    code = f"torch.{op}({writer.arguments(args, kwargs)})"
    before = torch.get_rng_state()
    _run(writer, code)
    is_random = not torch.equal(before, torch.get_rng_state())
    tracked = writer.differentiable(code)[:1] if grad and varied else []
    plain = writer.sample(op, name, {"function": code}, tracked=tracked)
    return {**plain, "random": is_random, "varied": varied and not is_random}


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


def function_samples(op: str, limit: int | None, grad: bool) -> Samples:
    """The samples that a function has from its layer, in float32."""

    def write(at: int, modes: dict[bool, Any], before: list[PlainSample]) -> list[PlainSample]:
        return [_of_a_function(op, modes[True], f"#{at} of its layer", not before, grad)]

    return collect(shuffled(_layer_inputs(functions()[op]), seed(op)), write, limit)
