"""Notices the inputs that were NumPy arrays, arrived as tensors, and are used as arrays."""

from __future__ import annotations

from typing import Any

from ...core.messages import Report
from ..adapters.base import Adapter
from ..frames import caller, is_outside
from ..patches import Function, Patches
from ..values import find

WRAPS_THE_FRAMEWORK = True


def watch(adapter: Adapter, inputs: dict[str, Any], patches: Patches, report: Report) -> None:
    """Lists in the report the inputs that go to NumPy, or to a function that takes an array."""
    tensors = [(name, t) for name, v in inputs.items() for _, t in find(adapter.tensor_types, v)]

    def note(value: Any, function: str) -> None:
        names = [name for name, each in tensors if each is value or adapter.shares(each, value)]
        if not names and function == "__array_wrap__":  # NumPy computes with what any may have made
            names = list(inputs)
        if names:
            report["as_arrays"] = sorted({*report.get("as_arrays", ()), *names})

    def noting(original: Function) -> Function:
        def note_and_call(*args: Any, **kwargs: Any) -> Any:
            if args and isinstance(args[0], adapter.tensor_types) and is_outside(caller()):
                note(args[0], original.__name__)
            return original(*args, **kwargs)

        return note_and_call

    for name in ("from_numpy", "tensor", "to_tensor"):
        patches.wrap(adapter.lib, name, noting)
    for name in ("__array__", "__array_wrap__"):
        patches.wrap(adapter.lib.Tensor, name, noting)
