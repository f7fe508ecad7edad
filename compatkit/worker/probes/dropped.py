"""Finds what the user's functions compute and leave behind when they return.

A `main()` that prints "epoch 2" or returns 0 agrees on every side, whatever it has computed.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..adapters.base import Adapter
from ..frames import caller, is_outside, owner
from ..output import Output
from ..patches import Function, Patches
from ..values import find

_READERS = (
    "item", "tolist", "numpy", "equal", "allclose",
    "__array__", "__bool__", "__float__", "__format__", "__index__", "__int__",
)  # fmt: skip
"""The functions and methods that give a tensor's elements, or a fact about them, to Python."""
_MAX_PER_VARIABLE = 50


class Dropped:
    def __init__(self, adapter: Adapter, output: Output, patches: Patches) -> None:
        self._output = output
        self._data = (*adapter.tensor_types, np.ndarray, float)
        self._locals: dict[str, Any] = {}
        self._first_read: tuple[int, int] | None = None
        for holder in (adapter.lib, adapter.lib.Tensor) if adapter.module_types else ():
            for name in (each for each in _READERS if hasattr(adapter.lib.Tensor, each)):
                if holder is adapter.lib.Tensor or not name.startswith("_"):
                    patches.wrap(holder, name, self._reading)

    @property
    def printed_after_reading(self) -> bool:
        """Whether even words, such as a label or "PASS", may stand for a result."""
        return self._first_read not in (None, self._output.position)

    def _reading(self, real: Function) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            if self._first_read is None and is_outside(caller()):
                self._first_read = self._output.position
            return real(*args, **kwargs)

        return relay

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        sys.settrace(self._called)
        try:
            yield
        finally:
            sys.settrace(None)

    def _called(self, frame: types.FrameType, event: str, argument: Any) -> Any:
        if owner(frame) != "user" or frame.f_code.co_name.startswith("<"):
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
