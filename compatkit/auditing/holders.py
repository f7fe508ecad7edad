"""Whether the program can still reach a tensor. A lost write only matters if something can see it.

Torch keeps a view's base alive, so a weak reference does not tell. Reference counts do, less what
this Python and this torch add to them, which is measured here.
"""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import Any

import torch

IN_FLIGHT: dict[tuple[CodeType, ...], int] = {}
"""By its `route`, the references that a running `+=` or the like has to its left side."""


def route(frame: Any) -> tuple[CodeType, ...]:
    """Torch's Python functions through which a call came to a mode."""
    if str(frame.f_globals.get("__name__")).partition(".")[0] != "torch":
        return ()
    return frame.f_code, *route(frame.f_back)


class _Probe(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not (args and torch.is_tensor(args[0])):
            return func(*args, **(kwargs or {}))
        IN_FLIGHT[route(sys._getframe(1))] = references(args) - 1
        return args[0]


def references(box: Sequence[Any]) -> int:
    """To the first item. It comes in a box, as each name for it would count too."""
    return sys.getrefcount(box[0]) - sys.getrefcount([object()][0]) - 1


def measure_in_flight() -> None:
    """To be called once Python is tracing as it will for the program, which adds references."""
    tensor = torch.zeros(1, device="cpu")
    for context in (contextlib.nullcontext(), torch.device("cpu")):
        with _Probe(), context:
            tensor += 1
            tensor **= 1  # torch has this one in Python


def _measure_shared() -> int:
    """The references of torch's C++ to a tensor that it shares."""
    box = [torch.zeros(1, device="cpu")]
    box.append(box[0].view(1))
    return references(box)


_SHARED = _measure_shared()


def count(box: Sequence[Any], caller: FrameType) -> int:
    """The variables, attributes and containers that hold the first item, but for `box`."""
    copied = 0
    if sys.version_info < (3, 13) and caller.f_code.co_flags & inspect.CO_OPTIMIZED:
        copied = sum(each is box[0] for each in caller.f_locals.values())  # f_locals is a copy
    return references(box) - copied - (_SHARED if box[0]._use_count() > 1 else 0)
