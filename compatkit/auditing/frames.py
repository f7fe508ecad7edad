"""Tells from torch's frames which of its APIs the user's code is calling."""

from __future__ import annotations

import inspect
import re
from types import FrameType
from typing import Any

import torch

from . import spelling, training
from .layers import is_whole, library_class
from .places import is_kit, site_of
from .spelling import Spelt, is_torchs, public_name

_RELAYS = ("__torch_function__", "handle_torch_function")
_FUNCTIONS = re.compile(
    r"torch\.(_tensor|functional|_jit_internal|_lowrank|nn\.(functional|init|utils\.(clip_grad|rnn)))"
)
"""The modules whose functions compute on tensors, and do nothing else."""
COMPUTES = re.compile(r"torch\.(distributions|_ops|masked|signal|sparse|nested|fx|ao|_?func)")
"""Others that compute, and cannot be replayed. The rest load, save, move and keep accounts."""


def split(frame: Any) -> tuple[FrameType | None, list[FrameType]]:
    """The nearest frame that is not torch's, and torch's below it, the outermost first."""
    inside = []
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] == "torch":
        inside += [frame] if frame.f_code.co_name not in _RELAYS else []
        frame = frame.f_back
    return frame if frame and not is_kit(frame.f_code.co_filename) else None, inside[::-1]


def anchor(inside: list[FrameType]) -> FrameType:
    """The frame that stands for the whole call. A container's layers are calls of their own."""
    for frame in inside:
        name = frame.f_code.co_name
        owner = frame.f_locals.get("self") if name in ("forward", "step") else None
        if is_whole(owner) or (isinstance(owner, torch.optim.Optimizer) and is_torchs(type(owner))):
            return frame
    # A decorator's frame has the arguments as they were written, but not the name.
    return next((each for each in inside if "<locals>" not in each.f_code.co_qualname), inside[0])


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals["__name__"])


def spell(frame: FrameType, inside: list[FrameType], caller: FrameType, func: Any) -> list[Spelt]:
    """The call that `frame` is the anchor of. Its form is empty if it cannot be written."""
    code, owner, node = frame.f_code, frame.f_locals.get("self"), site_of(caller)[1]
    if code.co_name == "forward" and is_whole(owner):
        above: Any = frame.f_back
        by_call = above.f_code.co_name in ("_call_impl", "inner") and "kwargs" in above.f_locals
        args, kwargs = (
            (above.f_locals["args"], above.f_locals["kwargs"])
            if by_call
            else spelling.given(frame, node)
        )
        return [Spelt(public_name(library_class(owner)), "layer({all})", args, kwargs, owner)]
    if code.co_name == "step" and isinstance(owner, torch.optim.Optimizer):
        return training.groups(owner)
    *classes, name = code.co_qualname.split(".")
    if (
        not _FUNCTIONS.fullmatch(module_of(frame))
        or classes[1:]
        and name != "wrapped"
        or name == "<module>"
    ):
        thing = frame.f_globals.get(code.co_qualname.partition(".")[0])
        home = public_name(thing) if inspect.isclass(thing) or inspect.isroutine(thing) else ""
        return [
            Spelt(f"{home or module_of(frame)}{f'.{name}' * bool(classes or not home)}", "", (), {})
        ]
    clips = "clip_grad" in name  # only its own frame has made a list of `model.parameters()`
    args, kwargs = spelling.given(frame if clips else inside[0], node)
    if module_of(frame) == "torch._tensor":
        name = func.__name__ if name == "wrapped" else name
        first = (owner,) if "self" in inside[0].f_locals else ()
        return [spelling.method(name, (*first, *args), kwargs, caller)]
    thing = (
        func
        if "<locals>" in inside[0].f_code.co_qualname and inside[0].f_code.co_name == "fn"
        else None
    )
    thing = thing or frame.f_globals.get(name, func)
    return [spelling.function(thing, args, kwargs, caller)]
