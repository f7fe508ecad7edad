"""Whether the program can still reach a tensor. A lost write only matters if something can see it.

Torch keeps a view's base alive, so a weak reference does not tell. Reference counts do, less what
this Python and this torch add to them, which is measured here.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import torch


class _Probe(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count = references(args)
        return args[0]


def references(box: Sequence[Any]) -> int:
    """To the first item. It comes in a box, as each name for it would count too."""
    return sys.getrefcount(box[0]) - sys.getrefcount([object()][0]) - 1


def _measure() -> tuple[int, int]:
    """The references of torch's C++ to a tensor that it shares, and of a running `+=`."""
    box = [torch.zeros(1, device="cpu")]
    view = box[0].view(1)
    shared = references(box)
    with _Probe() as probe:
        view += 1
    return shared, probe.count - 1


_SHARED, IN_FLIGHT = _measure()


def count(box: Sequence[Any], caller: FrameType) -> int:
    """The variables, attributes and containers that hold the first item, but for `box`."""
    copied = 0
    if sys.version_info < (3, 13) and caller.f_code.co_flags & inspect.CO_OPTIMIZED:
        copied = sum(each is box[0] for each in caller.f_locals.values())  # f_locals is a copy
    return references(box) - copied - (_SHARED if box[0]._use_count() > 1 else 0)
