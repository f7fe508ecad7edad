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
    tensors = [(name, t) for name, v in inputs.items() for _, t in find(adapter.tensor_types, v)]

    def noting(real: Function) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            if args and isinstance(args[0], adapter.tensor_types) and is_outside(caller()):
                note(args[0], real.__name__ == "__array_wrap__")
            return real(*args, **kwargs)

        return relay

    def note(value: Any, or_any: bool) -> None:
        """What NumPy computes with may be made from any of them."""
        names = [n for n, t in tensors if t is value or adapter.shares(t, value)]
        if names := names or (list(inputs) if or_any else []):
            report["as_arrays"] = sorted({*report.get("as_arrays", ()), *names})

    for name in ("from_numpy", "tensor", "to_tensor"):
        patches.wrap(adapter.lib, name, noting)
    for name in ("__array__", "__array_wrap__"):
        patches.wrap(adapter.lib.Tensor, name, noting)
