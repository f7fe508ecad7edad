"""Reads PyTorch's test inputs for layers and optimisers, `module_db` and `optim_db`, as samples."""

from __future__ import annotations

import collections
import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any

import torch

from .op_db_calls import Call, Unwritable, seed
from .op_db_messages import PlainSample, Samples

_VARIED = 3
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
    """To be called after op_db has been loaded, which prepares the process."""
    from torch.testing._internal.common_modules import module_db
    from torch.testing._internal.common_optimizers import optim_db

    layers = {f"nn.{each.module_cls.__name__}": each for each in module_db}
    return layers | {f"optim.{each.optim_cls.__name__}": each for each in optim_db}


def _call(first: Any, *args: Any, **kwargs: Any) -> Call:
    return Call(types.SimpleNamespace(input=first, args=args, kwargs=kwargs), rounded=True)


def _run(call: Call, text: str) -> dict[str, Any]:
    names = {"torch": torch, **call.build()}
    try:
        exec(text, names)
    except Exception:
        raise Unwritable("torch rejects it once its tensors are literals") from None
    return names


def _of_a_layer(op: str, given: Any, name: str, training: bool) -> Iterator[PlainSample]:
    built, fed = given.constructor_input, given.forward_input
    if not (fed and fed.args):
        raise Unwritable("it has no input")
    call = _call(*fed.args, **fed.kwargs)
    lines = [f"layer = torch.{op}({call.arguments(built.args, built.kwargs)})"]
    lines += [] if training else ["layer.eval()"]
    text = "\n".join([*lines, f"layer({call.arguments(fed.args, fed.kwargs)})"])
    layer = _run(call, text)["layer"]
    when = "" if training else "in evaluation mode"
    floats = [key for key, (dtype, _) in call.tensors.items() if "float" in dtype]
    yield {**call.plain(op, name, {"layer": text}), "when": when, "leaves": floats[:1]}
    if training and layer.state_dict() and "Lazy" not in op:
        keys = call.plain(op, f"keys {name}", {"layer": f"{lines[0]}\n{_KEYS}"})
        yield {**keys, "when": "in its state_dict"}


def _of_an_optimiser(op: str, entry: Any, given: Any, name: str) -> Iterator[PlainSample]:
    if any(map(torch.is_tensor, given.kwargs.values())):
        raise Unwritable("a setting is a tensor")
    call = _call(torch.randn(2, 3), torch.randn(2, 3))
    # Some of Paddle's have no default rate, which must not hide what their other settings do.
    rate = {"lr": inspect.signature(entry.optim_cls).parameters["lr"].default}
    settings = call.arguments((), given.kwargs and rate | given.kwargs)
    arguments = f"[weight], {settings}".removesuffix(", ")
    text = (_CLOSURE if entry.step_requires_closure else _STEPS).format(op=op, arguments=arguments)
    if entry.only_supports_sparse_grads:
        text = text.replace("y * scale + weight.detach()", "(y * scale).to_sparse()")
    _run(call, text)
    yield call.plain(op, name, {"steps": text})


def samples(op: str, limit: int | None, grad: bool) -> Samples:
    """In float32. Of a layer's, a few get variants, and those with another state_dict show it."""
    entry, chance = entries()[op], seed(op)
    makers: list[Any] = []
    if op.startswith("optim."):
        given = entry.optim_inputs_func(device="cpu", dtype=torch.float32)
        makers = [[_of_an_optimiser(op, entry, each, f"#{at}")] for at, each in enumerate(given)]
    for training in (True, False)[: 1 + entry.train_and_eval_differ] if not makers else ():
        seed(op)
        given = entry.module_inputs_func(entry, "cpu", torch.float32, False, training)
        makers = makers or [[] for _ in given]
        for at, (each, modes) in enumerate(zip(given, makers)):
            modes.append(_of_a_layer(op, each, f"#{at}", training))
    left_out = collections.Counter[str]()
    kept: dict[int, list[PlainSample]] = {}
    for tried, at in enumerate(chance.sample(range(len(makers)), len(makers))):
        if len(kept) == limit:
            left_out["it is beyond the number of samples asked for"] += len(makers) - tried
            break
        try:
            kept[at] = [sample for maker in makers[at] for sample in maker]
        except Unwritable as reason:
            left_out[str(reason)] += 1
            continue
        is_varied = len(kept) <= (_VARIED if limit is None else 1)
        kept[at] = [each for each in kept[at] if is_varied or "keys" not in each["name"]]
        for each in kept[at]:
            each["varied"] = is_varied and "leaves" in each
            each["leaves"] = each.get("leaves", []) if grad else []
    found = [sample for at in sorted(kept) for sample in kept[at]]
    return {"samples": found, "total": len(makers), "left_out": dict(left_out)}
