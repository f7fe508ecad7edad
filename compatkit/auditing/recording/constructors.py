"""Remembers how each layer, optimiser and scheduler was built, which torch does not report."""

from __future__ import annotations

from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.weak import WeakIdKeyDictionary

from ...worker.patches import subclasses
from ..places import Place
from . import frames
from .session import Session


class Constructor(NamedTuple):
    """A constructor call as written, without an optimiser's or scheduler's first argument."""

    place: Place
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


BUILT = WeakIdKeyDictionary()
"""The Constructor of each object that was built during an audit."""


def built_at(owner: Any) -> Place | None:
    """The line that built an object, if an audit saw it."""
    return BUILT[owner].place if owner is not None and owner in BUILT else None


def watch(session: Session) -> None:
    """Fills `BUILT`. The calls that a constructor makes itself are not recorded."""
    kinds = *subclasses(torch.nn.Module), *subclasses(Optimizer), *subclasses(LRScheduler)
    for kind in (*kinds, LRScheduler):
        is_library = kind.__module__.startswith(("torch.nn.modules", "torch.optim"))
        if is_library and "__init__" in vars(kind):
            session.as_one_call(kind, "__init__", _note)


def _note(owner: Any, args: Any, kwargs: Any, caller: FrameType, is_direct: bool) -> None:
    if not isinstance(owner, torch.nn.Module):
        args = args[1:]
        kwargs = {k: v for k, v in kwargs.items() if k not in ("params", "optimizer")}
    if is_direct:
        BUILT[owner] = Constructor(frames.place_of(caller), args, kwargs)
