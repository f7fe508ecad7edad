"""Puts together what is kept of one call: its snippet, with and without gradients."""

from __future__ import annotations

from types import FrameType
from typing import Any

import torch

from . import layers, training, weights
from .ledger import Call
from .origins import Origins, Shared
from .places import Place
from .spelling import Spelt
from .writing import Writer, is_query

_LARGE = 2**16


def autocast() -> Any:
    """The dtype to which torch now casts, or None."""
    devices = (each for each in ("cpu", "cuda") if torch.is_autocast_enabled(each))
    return next(map(torch.get_autocast_dtype, devices), None)


def _in_context(setup: list[str], call: str) -> str:
    """With the settings under which the program made the call."""
    if (default := torch.get_default_dtype()) is not torch.float32:
        setup = [f"torch.set_default_dtype({default})", *setup]
    if dtype := autocast():
        call = f'with torch.autocast("cpu", dtype={dtype}):\n{call}'.replace("\n", "\n    ")
    return "\n".join([*setup, call])


def as_others_see_it(
    key: tuple[Place, str], spelt: Spelt, origins: Origins, caller: FrameType, holders: int
) -> tuple[Call, list[Any]] | None:
    """A write again, for the other tensors and names that should show it; and those tensors.

    `holders` counts those of the left side of `+=` or the like. If it has none, as in `x[0] += 1`,
    Python goes on to store the result, which is a call of its own.
    """
    if spelt.target is None or spelt.owner is not None or not holders:
        return None
    writer = Writer()
    found = origins.write(writer, spelt.target, caller)
    if not found and holders > 1:
        found = Shared([f"other_name = {writer.name(spelt.target)}"], "other_name", [])
    if not found:
        return None
    statement = writer.call(spelt).partition("\n")[0]
    code = _in_context(found.lines, f"{statement}\n{found.compared}")
    return Call(key, code, writer.inputs(), extra=True), found.relatives


def write(key: tuple[Place, str], spelt: Spelt, is_tracked: bool) -> Call:
    """`is_tracked` says that an argument or a weight requires a gradient."""
    writer, target, setup = Writer(), spelt.target, list[str]()
    made_at = layers.made_at(spelt.owner)
    if isinstance(spelt.owner, torch.optim.Optimizer) or "clip_grad" in spelt.api:
        code = (training.optimizer_steps if spelt.owner else training.clipping)(writer, spelt)
        return Call(key, code, writer.inputs(), tuple(writer.remarks), made_at=made_at)
    if spelt.owner is not None:
        setup, spelt = layers.set_up(writer, spelt)
    elif (weight := weights.by_axis(spelt)) is not None:
        setup = weights.set_up(writer, weight)
    elif is_query(spelt.api) and (tensor := spelt.args[0]).numel() > _LARGE:
        corner = tensor.detach()[(slice(2),) * tensor.ndim].clone()
        spelt = spelt._replace(args=(corner, *spelt.args[1:]))
        writer.remarks.append("A corner of the tensor stands in for it.")
    code, with_gradients = _in_context(setup, writer.call(spelt)), ""
    if is_tracked and torch.is_grad_enabled():
        writer.differentiates = True
        if target is not None:  # autograd refuses a write into an input
            setup.append(f"written = {writer.name(target)}.clone()")
            writer.spelt_as[id(target)] = "written"
        with_gradients = _in_context(setup, writer.call(spelt))
    return Call(key, code, writer.inputs(), tuple(writer.remarks), with_gradients, made_at)
