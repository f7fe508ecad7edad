"""Lets a probe see Python's frames start, through `sys.settrace`."""

from __future__ import annotations

import contextlib
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def on_each_frame(on_call: Callable[[types.FrameType], Any]) -> Iterator[None]:
    """Gives each new frame to `on_call`, which returns that frame's trace function or None."""
    sys.settrace(lambda frame, event, argument: on_call(frame))
    try:
        yield
    finally:
        sys.settrace(None)
