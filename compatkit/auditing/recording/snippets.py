"""Puts together the snippet of one call, with and without gradients."""

from __future__ import annotations

import torch

from ...judge.audit import Setup
from ..log import LOADING, Site, Snippet
from . import layers, training
from .constructors import built_at
from .weights import Weights
from .writing import Spelling, Writer, default_dtype_lines, under_autocast

_LARGE = 2**16
"""In elements. A larger tensor is not sent for the sake of a question such as its shape."""


def write(site: Site, spelling: Spelling, weights: Weights, is_tracked: bool) -> Snippet:
    """`is_tracked` says that an argument or a layer's weight requires a gradient."""
    writer, place, with_gradients = Writer(), built_at(spelling.owner), ""
    if isinstance(spelling.owner, torch.optim.Optimizer):
        building, lines = training.optimizer_steps(writer, spelling)
    elif "clip_grad" in spelling.api:
        building, lines = [], training.clipping(writer, spelling)
    else:
        building, spelling = _set_up(writer, spelling, weights)
        loading = [LOADING] if writer.weights else []
        lines = [*loading, *_call_lines(writer, spelling)]
        if is_tracked and torch.is_grad_enabled():
            with_gradients = "\n".join([*building, *loading, *_differentiable(writer, spelling)])
    return Snippet(
        site,
        writer.call(*building, *lines),
        setup=Setup(len(building), loads_weights=bool(writer.weights)),
        built_at=place,
        remarks=tuple(writer.remarks),
        with_gradients=with_gradients,
    )


def _set_up(writer: Writer, spelling: Spelling, weights: Weights) -> tuple[list[str], Spelling]:
    """The lines that build the call's layer if it needs one, and the call to make after them."""
    if spelling.owner is not None:
        lines, spelling = layers.set_up(writer, spelling)
    else:
        lines = weights.set_up(writer, spelling)
    if not lines and spelling.is_query and (tensor := spelling.first).numel() > _LARGE:
        corner = tensor.detach()[(slice(2),) * tensor.ndim].clone()
        spelling = spelling._replace(args=(corner, *spelling.args[1:]))
        writer.remarks.append("A corner of the tensor stands in for it.")
    return [*default_dtype_lines(), *lines], spelling


def _call_lines(writer: Writer, spelling: Spelling) -> list[str]:
    if spelling.is_statement:
        return under_autocast(writer.fill(spelling), writer.text(spelling.target))
    return under_autocast(writer.fill(spelling))


def _differentiable(writer: Writer, spelling: Spelling) -> list[str]:
    """The call's lines for a run with gradients, in which autograd refuses to write to an input."""
    writer.differentiates = True
    if (target := spelling.target) is None:
        return _call_lines(writer, spelling)
    copying = f"written = {writer.name(target)}.clone()"
    writer.made[id(target)] = "written"
    return [copying, *_call_lines(writer, spelling)]
