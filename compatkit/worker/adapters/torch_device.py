"""Makes a GPU torch's default device for code that never names one.

`set_default_device` alone is not enough: `from_numpy` and `torch.Tensor(...)` ignore it, a
`torch.Generator()` stays on the CPU, and `.numpy()` refuses a GPU tensor. Code that runs on a CPU
would then fail for reasons of our making.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ..wire import Unchecked

_TO_NUMPY = ("numpy", "__array__")


class OnDevice(TorchFunctionMode):
    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = torch.device(device)
        self.begin()

    def begin(self) -> None:
        self.used = False
        """Whether a call was given a tensor on the device."""
        self.downloaded = False
        """Whether the code brought a result back to the CPU."""

    def __torch_function__(
        self, call: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if (generator := kwargs.get("generator")) and generator.device.type != self.device.type:
            kwargs["generator"] = None
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        left_behind = [each for each in tensors if each.is_cpu]
        if len(left_behind) == len(tensors):
            return call(*args, **kwargs)
        self.used = True
        if getattr(call, "__name__", "") in _TO_NUMPY:
            args, self.downloaded = (args[0].cpu(), *args[1:]), True
        try:
            result = call(*args, **kwargs)
        except (RuntimeError, TypeError):
            if not left_behind:
                raise
            return self._with_copies(call, args, kwargs)
        self.downloaded |= isinstance(result, torch.Tensor) and result.is_cpu
        return result

    def _with_copies(self, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Tries a call again, with its CPU tensors copied to the device."""
        copies: list[tuple[torch.Tensor, int]] = []

        def upload(tensor: torch.Tensor) -> torch.Tensor:
            if tensor.is_cpu:
                tensor = tensor.to(self.device)
                copies.append((tensor, tensor._version))
            return tensor

        args, kwargs = tree_map_only(torch.Tensor, upload, (args, kwargs))
        result = call(*args, **kwargs)
        if any(copy._version != version for copy, version in copies):
            raise Unchecked("it writes GPU values into a tensor that was made on the CPU")
        return result
