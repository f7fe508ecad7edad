"""Finds what the user's functions compute and leave behind when they return.

A `main()` that prints "epoch 2" or returns 0 agrees on every side, whatever it has computed.
"""

from __future__ import annotations

import itertools
import types
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..adapters.base import Adapter
from ..frames import caller, is_outside, owner
from ..output import Output
from ..patches import Function, Patches
from ..values import find
from .frame_hooks import on_each_frame

_COMPARISONS = ("equal", "allclose")
_READERS = (
    "item", "tolist", "numpy", *_COMPARISONS,
    "__array__", "__bool__", "__float__", "__format__", "__index__", "__int__",
)  # fmt: skip
"""The methods that give a tensor's elements, or a fact about them, to Python."""
_MAX_PER_VARIABLE = 50


class Dropped:
    """Keeps the variables of the user's functions, and sees when the code first reads a tensor."""

    def __init__(self, adapter: Adapter, output: Output, patches: Patches) -> None:
        self._output = output
        self._data = (*adapter.tensor_types, np.ndarray, float)
        self._locals: dict[str, Any] = {}
        self._first_read: tuple[int, int] | None = None
        if adapter.module_types:
            for name in _READERS:
                patches.wrap(adapter.lib.Tensor, name, self._noting)
            for name in _COMPARISONS:
                patches.wrap(adapter.lib, name, self._noting)

    @property
    def printed_after_reading(self) -> bool:
        """Whether even words, such as a label or "PASS", may stand for a result."""
        return self._first_read not in (None, self._output.position)

    def _noting(self, original: Function) -> Function:
        def note_and_read(*args: Any, **kwargs: Any) -> Any:
            if self._first_read is None and is_outside(caller()):
                self._first_read = self._output.position
            return original(*args, **kwargs)

        return note_and_read

    def watching(self) -> AbstractContextManager[None]:
        """Keeps each function's variables as it returns, while the block runs."""
        return on_each_frame(self._called)

    def _called(self, frame: types.FrameType) -> Any:
        is_def = not frame.f_code.co_name.startswith("<")  # no lambda, comprehension or module
        if owner(frame) != "user" or not is_def:
            return None
        frame.f_trace_lines = False
        return self._returned

    def _returned(self, frame: types.FrameType, event: str, value: Any) -> Any:
        if event == "return":
            kept = (*self._data, list, tuple, dict)  # any other object may need to be freed
            for name, each in (*frame.f_locals.items(), ("return", value)):
                if isinstance(each, kept):
                    self._locals[f"{frame.f_code.co_name}(): {name}"] = each
        return self._returned

    def values(self) -> dict[str, Any]:
        """The tensors, arrays and floats in each function's variables, when it last returned."""
        return {
            path: each
            for name, value in self._locals.items()
            for path, each in itertools.islice(find(self._data, value, name), _MAX_PER_VARIABLE)
        }
