"""Makes a GPU torch's default device for code that never names one.

`set_default_device` alone is not enough: `from_numpy` and `torch.Tensor(...)` ignore it, a
`torch.Generator()` stays on the CPU, `.numpy()` refuses a GPU tensor, and a few arguments must be
on the CPU. Code that runs on a CPU would then fail for reasons of our making.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Generator
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from ...core.wire import Unchecked
from ..frames import is_ours, is_wrapper, owner, wraps_the_framework

WRAPS_THE_FRAMEWORK = True
KIND = "cuda"

_TO_NUMPY = ("numpy", "__array__")
_ON_THE_CPU = ("_pack_padded_sequence", "tensor_split")
"""The functions whose second argument, of lengths or positions, must be on the CPU."""
_COPIES = (
    "to", "type", "float", "double", "half", "long", "int", "bool", "clone", "contiguous", "detach",
    "reshape", "requires_grad_", "__getitem__", "stack", "cat", "tensor", "as_tensor",
)  # fmt: skip
"""Like views, these compute nothing."""


def _by_the_user() -> bool:
    """Whether the call is the snippet's, and not our own reading or filling of a tensor."""
    frame = sys._getframe(2)
    while frame.f_back and (owner(frame) == "framework" or is_wrapper(frame)):
        frame = frame.f_back
    return not is_ours(frame) or wraps_the_framework(frame)


class OnDevice(TorchFunctionMode):
    """The mode through which all of torch's calls pass on a GPU target."""

    def __init__(self, index: int) -> None:
        super().__init__()
        self.device = torch.device(KIND, index)
        self.begin()

    def begin(self) -> None:
        self.used = False
        """Whether the code has worked on a tensor on the device."""
        self.downloaded = False
        """Whether the code brought a result back to the CPU."""
        self._computed: Any = WeakIdKeyDictionary()
        """The tensors whose values the CPU computed."""

    def __torch_function__(
        self, call: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = dict(kwargs or {}), getattr(call, "__name__", "")
        if name == "__get__" or not _by_the_user():
            return call(*args, **kwargs)
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        on_cpu = [each for each in tensors if each.is_cpu]
        on_device = len(on_cpu) < len(tensors)
        if on_device or not (tensors or str(kwargs.get("device")).startswith("cpu")):
            self._move_generator(kwargs)
        computed = any(each in self._computed for each in on_cpu)
        if not on_device:
            result = call(*args, **kwargs)
            if tensors:
                self._note_computed(result, name, computed)
            return result
        self.used = True
        if name in _TO_NUMPY:
            args = args[0].cpu(), *args[1:]
        if name in _ON_THE_CPU:
            args = args[0], *tree_map_only(torch.Tensor, torch.Tensor.cpu, args[1:])
        try:
            result = call(*args, **kwargs)
        except (RuntimeError, TypeError):
            if not on_cpu:
                raise
            result = self._with_copies(call, args, kwargs)
            if computed:
                raise Unchecked("a part of it was computed on the CPU") from None
        came_back = isinstance(result, torch.Tensor) and result.is_cpu
        self.downloaded |= came_back or name in _TO_NUMPY
        return result

    def _note_computed(self, result: Any, name: str, from_computed: bool) -> None:
        """Notes the results of a call on the CPU, unless they are mere copies of inputs."""
        for each in tree_leaves(result):
            is_cpu = isinstance(each, torch.Tensor) and each.is_cpu
            if is_cpu and (from_computed or not (name in _COPIES or each._is_view())):
                self._computed[each] = True

    def _move_generator(self, kwargs: dict[str, Any]) -> None:
        """Seeds one on the device from the CPU's, so that equal seeds still give equal draws."""
        generator = kwargs.get("generator")
        if generator is not None and generator.device.type == "cpu":
            seed = torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator)
            kwargs["generator"] = Generator(self.device).manual_seed(int(seed))

    def _with_copies(self, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Tries a call again, with its CPU tensors copied to the device."""
        copies: list[tuple[torch.Tensor, int]] = []

        def upload(tensor: torch.Tensor) -> torch.Tensor:
            if tensor.is_cpu:
                with torch.inference_mode(False):  # or the copy would count no writes
                    tensor = tensor.to(self.device)
                copies.append((tensor, tensor._version))
            return tensor

        args, kwargs = tree_map_only(torch.Tensor, upload, (args, kwargs))
        result = call(*args, **kwargs)
        if any(copy._version != version for copy, version in copies):
            raise Unchecked("it writes GPU values into a tensor that was made on the CPU")
        return result
