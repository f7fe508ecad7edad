"""Compares two models' gradients end to end, and finds the layer at which they first part."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core.messages import Error
from ..core.record import Record
from ..judge import layers as judge
from ..judge.verdicts import doubt
from ..views import wording
from ..worker import failures
from .alone import role, title
from .arrays import Values, build, is_mask, read
from .matching import match
from .observing import GRAD, Paired, judged
from .taps import ROOT, Boundary, Call, Pass
from .twins import FREE, Twins

_INPUT, _OUTPUT = Boundary(ROOT, "input"), Boundary(ROOT, "output")


class _Backward(NamedTuple):
    run: Pass
    grads: dict[tuple[Boundary | None, str], np.ndarray]
    """By boundary and path. A weight has no boundary, and its key for a path."""
    error: Error | None


def _backward(twins: Twins, at: int, precision: str, everywhere: bool) -> _Backward:
    """A zero that is added at a boundary collects the gradient that passes there."""
    side = twins.sides[at]
    adapter, leaves = side.adapter, dict[tuple[Boundary | None, str], Any]()

    def tap(where: Boundary, call: Call, tensors: dict[str, Any]) -> Mapping[str, Any]:
        new = {}
        for path, tensor in tensors.items() if everywhere or where == _INPUT else ():
            if tensor.is_floating_point() and not is_mask(call.values[where.end][path]):
                leaves[where, path] = zero = adapter.lib.zeros_like(tensor)
                adapter.require_grad(zero)
                new[path] = tensor + zero
        return new

    run = Pass(side, twins.names(at) if everywhere else {}, precision, tap, grad=True)
    leaves |= {(None, key): weight for key, weight in twins.state(run).items()}
    wanted = {id(each): each for each in leaves.values() if adapter.requires_grad(each)}
    outputs, weights, random = [], [], np.random.default_rng(0)
    for path, (values, _, other) in twins.at(_OUTPUT, "", FREE).items():
        weight = np.asarray(random.standard_normal(values.shape, np.float32))
        output: Any = run.result.get(other.path if at else path)
        if adapter.is_tensor(output) and adapter.requires_grad(output):
            outputs.append(output)
            weights.append(build(adapter, weight).to(output.dtype))
    error, found = run.error, {}
    try:
        with side.running(precision, grad=True):
            found = (
                dict(zip(wanted, adapter.gradients(outputs, [*wanted.values()], weights)))
                if outputs and wanted
                else {}
            )
    except Exception as raised:
        error = failures.describe(raised)
    grads = {}
    for name, leaf in leaves.items():
        grad = found.get(id(leaf))
        if grad is None:
            grads[name] = np.zeros_like(read(leaf))
        else:
            grads[name] = read(grad if at else grad.to_dense())
    return _Backward(run, grads, error)


def check(twins: Twins, locate: bool, eager: Record | None = None) -> tuple[Record, str | None]:
    """With `locate`, also names the last layer to run whose gradients differ."""
    calls = twins.reference("").calls
    places: dict[str, tuple[float, str]] = {}
    """For each gradient, when its value was made, and whose backward pass gives it."""

    @functools.cache
    def look(precision: str, everywhere: bool = False) -> tuple[Paired, Any]:
        ours, theirs = (_backward(twins, at, precision, everywhere) for at in (0, 1))
        paired = {}
        for link in twins.plan.links:
            if link.ours.tensor.requires_grad or not link.theirs.tensor.stop_gradient:
                a, b = ours.grads[None, link.ours.key], theirs.grads[None, link.theirs.key]
                paired[name := GRAD + role(link)] = link.from_torch(a), link.from_paddle(b)
                layer = twins.owner(link.layer)
                places[name] = calls[layer, 1].times["input"] + 0.5, layer
        for at in dict.fromkeys(at for at, _ in ours.grads if at):
            sides: list[Values] = [each.run.values(at) or {} for each in (ours, theirs)]
            for path, other in match(at, sides[0], sides[1]).items():
                if other.near and (at, path) in ours.grads and (at, other.path) in theirs.grads:
                    name = f"{GRAD}{at.end}{path} of {title(at.call)}"
                    b = other.seen({other.path: theirs.grads[at, other.path]})
                    paired[name] = ours.grads[at, path], b
                    whose = at.call if at.end == "input" else calls[at.call].caller or ROOT
                    places[name] = calls[at.call].times[at.end], whose[0]
        return paired, (ours.error, theirs.error)

    paired, errors = look("")
    if errors[0] or not any(a.any() or b.any() for a, b in paired.values()) and not errors[1]:
        why = doubt("no-gradient")
        if errors[0]:
            why = doubt("backward-fails", side="torch", error=wording.error_sentence(errors[0]))
        return judge.amend(judged(lambda _: ({}, (None, None)), "loss.backward()"), [], [why]), None
    record = judged(look, "loss.backward()", may_drift=True, eager=eager)
    if record.verdict != "differs" or not locate:
        return record, None
    everything = not any(look("", True)[1])
    for name in sorted(look("", everything)[0], key=places.__getitem__, reverse=True):

        def one(precision: str, name: str = name) -> tuple[Paired, Any]:
            found, errors = look(precision, everything)
            return {name: found[name]} if name in found else {}, errors

        if not errors[1] and judged(one, "", may_drift=True).verdict == "differs":
            return record, places[name][1]
    return record, ""
