"""Tells from torch's frames which of its APIs the user's code is calling."""

from __future__ import annotations

import inspect
import re
import sys
from types import FrameType
from typing import Any

import torch
from torch.optim import Optimizer

from ..preparing.carry.layers import library_class
from . import spelling, training
from .layers import is_whole
from .places import is_kit, is_own, passes_on, site_of
from .spelling import Spelt, public_name

_RELAYS = ("__torch_function__", "handle_torch_function")
_WRAPS = re.compile(r"<locals>|_call_impl$|^Sequential\.forward")
"""A decorator's frame has the arguments as they were written, but not the name."""
_FUNCTIONS = re.compile(
    r"torch\.(_tensor|functional|_jit_internal|_lowrank|nn\.(functional|init|utils\.(clip_grad|rnn)))"
)
"""The modules whose functions compute on tensors, and do nothing else."""
_COMPUTES = re.compile(
    r"torch\.(distributions|_ops|masked|signal|sparse|nested|fx|ao|_?func|nn\.(utils|attention))"
)
"""Others that compute, and cannot be replayed. The rest load, save, move and keep accounts."""
NOT_PROGRAMS: set[str] = set()
"""The files that `is_programs` has ruled out. It is asked for each attribute that is read."""


def _is_between(frame: FrameType) -> bool:
    """Whether it only passes calls on, as `contextlib`, `copy` and torch's own relays do."""
    package = module_of(frame).partition(".")[0]
    is_pythons = package in sys.stdlib_module_names or package == "typing_extensions"
    if frame.f_code.co_name in _RELAYS or passes_on(frame):
        return True
    return is_pythons and not is_own(frame.f_code.co_filename)


def is_programs(frame: FrameType) -> bool:
    """Whether it runs the user's code or a package's, and not torch's, Python's or ours."""
    filename = frame.f_code.co_filename
    if filename in NOT_PROGRAMS:
        return False
    if module_of(frame).partition(".")[0] != "torch" and not (
        is_kit(filename) or _is_between(frame)
    ):
        return True
    if filename != "<string>" and frame.f_code.co_name not in _RELAYS:  # these may be anyone's
        NOT_PROGRAMS.add(filename)
    return False


def split(frame: Any) -> tuple[FrameType | None, list[FrameType]]:
    """The frame that calls torch, and torch's frames below it, the outermost first."""
    inside = []
    while frame:
        if not _is_between(frame):
            if module_of(frame).partition(".")[0] != "torch":
                break
            inside.append(frame)
        frame = frame.f_back
    return frame if frame and not is_kit(frame.f_code.co_filename) else None, inside[::-1]


def anchor(inside: list[FrameType]) -> FrameType:
    """The frame that stands for the whole call. A container's layers are calls of their own."""
    for frame in inside:
        if frame.f_code.co_name in ("forward", "step"):
            owner = frame.f_locals.get("self")
            if isinstance(owner, Optimizer) or is_whole(owner):
                return frame
    return next((each for each in inside if not _WRAPS.search(each.f_code.co_qualname)), inside[0])


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def left_unchecked(inside: list[FrameType]) -> str:
    """For a call that cannot be written, why values go unchecked; "" if none do."""
    if not inside or any(
        _COMPUTES.match(module_of(frame))
        or (frame.f_code.co_name == "forward" and not _WRAPS.search(frame.f_code.co_qualname))
        for frame in inside
    ):
        return "this part of torch is not replayed"
    return ""


def _layer(frame: FrameType, node: Any) -> Spelt:
    layer, above = frame.f_locals["self"], frame.f_back
    if above and module_of(above) == torch.nn.Module.__module__:
        args, kwargs = above.f_locals["args"], above.f_locals["kwargs"]
    else:  # `super().forward(x)`
        args, kwargs = spelling.given(frame, node)
    return Spelt(public_name(library_class(layer)), "layer({all})", args, kwargs, layer)


def _name(frame: FrameType) -> str:
    """Such as "torch.save" or "torch.nn.Module.to"."""
    first, *rest = frame.f_code.co_qualname.split(".")
    thing = frame.f_globals.get(first)
    is_code = inspect.isclass(thing) or inspect.isroutine(thing)
    return ".".join([(is_code and public_name(thing)) or f"{module_of(frame)}.{first}", *rest])


def spell(frame: FrameType, inside: list[FrameType], caller: FrameType, func: Any) -> list[Spelt]:
    """The call that `frame` is the anchor of. Its form is empty if it cannot be written."""
    name, owner, node = frame.f_code.co_name, frame.f_locals.get("self"), site_of(caller)[1]
    if name == "forward" and is_whole(owner):
        return [_layer(frame, node)]
    if name == "step" and isinstance(owner, Optimizer):
        return training.groups(owner)
    if is_whole(owner) and name[0] != "_" and not hasattr(torch.nn.Module, name):
        # Not under the base class that defines it, as Paddle has other bases.
        return [Spelt(f"{public_name(library_class(owner))}.{name}", "", (), {})]
    if not _FUNCTIONS.fullmatch(module_of(frame)) or name in ("<module>", "__new__"):
        return [Spelt(_name(frame), "", (), {})]
    # Only clipping's own frame has made a list of `model.parameters()`.
    entry = frame if "clip_grad" in name else inside[0]
    args, kwargs = spelling.given(entry, node)
    if module_of(frame) == "torch._tensor":
        first = (owner,) if "self" in entry.f_locals else ()
        name = name if frame.f_code.co_qualname.startswith("Tensor.") else func.__name__
        return [spelling.method(name, (*first, *args), kwargs, caller)]
    is_chooser = entry.f_globals["__name__"] == "torch._jit_internal"  # as `F.max_pool2d` is
    spelt = spelling.function(func if is_chooser else frame.f_globals[name], args, kwargs, caller)
    if not spelt.form:  # another library has put its own function in the place of torch's
        spelt = Spelt(_name(frame), f"{_name(frame)}({{all}})", args, kwargs)
    return [spelt]
