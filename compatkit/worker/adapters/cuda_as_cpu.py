"""Keeps on the CPU what the code puts on a GPU, for `cuda_as_cpu=True`.

Only the device is replaced. A framework still checks the call itself, so that a function or a
keyword that it lacks shows as it would on a GPU. The functions and methods that `probes.calls`
wraps are never patched here, as its wrappers outlive a case.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
import traceback
import types
import weakref
from collections.abc import Iterator
from typing import Any

from ...core.wire import Unchecked
from ..frames import caller, is_outside, owner, wrapper
from ..patches import Function, Patches

WRAPS_THE_FRAMEWORK = True

_GPU = re.compile(r"(cuda|gpu)(:\d+)?")
_IDLE = ("synchronize", "empty_cache", "set_device", "reset_peak_memory_stats")
"""The functions of `cuda` that have nothing to do."""
_KINDS = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


def _answer_instead(answer: Function, original: Function) -> Function:
    """Has `answer` take each call of the user's that `original` would accept."""

    def pretend(*args: Any, **kwargs: Any) -> Any:
        try:
            given = inspect.signature(original).bind(*args, **kwargs).arguments
        except TypeError:
            given = None
        except ValueError:  # a native function has no signature
            given = {}
        if given is None or not is_outside(caller()):
            return original(*args, **kwargs)
        return answer(*given.values())

    return pretend


def _do_nothing(*arguments: Any) -> None:
    pass


def _replace_cuda_module(patches: Patches, module: Any, seed: Function) -> None:
    answers: dict[str, Function] = dict.fromkeys(_IDLE, _do_nothing)
    answers.update(manual_seed=seed, manual_seed_all=seed, current_device=lambda: 0)
    for name, answer in answers.items():
        patches.wrap(module, name, functools.partial(_answer_instead, answer))
    if hasattr(module, "device"):
        patches.set(module, "device", lambda device=None: contextlib.nullcontext())


def _torch_device(device: Any) -> Any:
    """The CPU in place of a GPU, which a plain number names too. Anything else stays."""
    if hasattr(device, "shape"):  # `to` takes a tensor too
        return device
    is_gpu = type(device) is int or re.fullmatch(r"cuda(:\d+)?", str(device))
    return "cpu" if is_gpu else device


class _Moves:
    """A move between devices copies, and here it does not. This notices when that would show."""

    def __init__(self) -> None:
        self.doubt = ""
        """What happened that a real copy would have changed."""
        self._pairs: list[tuple[Any, Any, int]] = []
        """Weak references to a tensor and its stand-in, and its version when it was moved."""

    def stand_in(self, tensor: Any) -> Any:
        """Another object for the same memory, so that each can be followed by itself."""
        moved = tensor.view_as(tensor) if tensor.requires_grad else tensor.detach()
        if moved.requires_grad:
            moved.register_hook(self._note_gradient)
        self._pairs.append((weakref.ref(tensor), weakref.ref(moved), tensor._version))
        return moved

    def _note_gradient(self, gradient: Any) -> None:
        if any(owner(frame) == "user" for frame, _ in traceback.walk_stack(sys._getframe())):
            self.doubt = "a gradient passes through"  # and Paddle's copy would drop it

    def check_for_writes(self) -> None:
        self._pairs = [(a, b, v) for a, b, v in self._pairs if a() is not None and b() is not None]
        if any(tensor()._version != version for tensor, _, version in self._pairs):
            self.doubt = "a tensor is written to after"


def _is_move(name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether a call of torch's asks to take a tensor to or from a GPU."""
    if name == "to":
        return any(_torch_device(each) is not each for each in (*args[1:2], kwargs.get("device")))
    return name in ("cuda", "cpu")


def _call_on_the_cpu(call: Function, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if name in ("cuda", "pin_memory"):
        layout = kwargs.get("memory_format", sys.modules["torch"].preserve_format)
        return args[0].to(memory_format=layout)
    if "device" in kwargs and name != "device":
        kwargs["device"] = _torch_device(kwargs["device"])
    if kwargs.get("pin_memory"):
        kwargs["pin_memory"] = False
    if name == "to" and len(args) > 1:
        args = args[0], _torch_device(args[1]), *args[2:]
    if name == "_parse_to" and args:
        args = _torch_device(args[0]), *args[1:]
    if name == "type" and len(args) > 1 and isinstance(args[1], str):
        args = args[0], args[1].replace(".cuda.", "."), *args[2:]
    return call(*args, **kwargs)


def _torch_mode(torch: Any, moves: _Moves) -> Any:
    """The mode through which all of torch's calls pass."""

    class CudaAsCpu(torch.overrides.TorchFunctionMode):
        @wrapper
        def __torch_function__(
            self, call: Function, kinds: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs, name = dict(kwargs or {}), getattr(call, "__name__", "")
            is_move = _is_move(name, args, kwargs)
            result = _call_on_the_cpu(call, name, args, kwargs)
            moves.check_for_writes()
            if is_move and result is args[0] and is_outside(caller()) and not result.is_inference():
                return moves.stand_in(result)
            return result

    return CudaAsCpu()


@contextlib.contextmanager
def in_torch(torch: Any) -> Iterator[None]:
    """Surrounds a case. Raises Unchecked if it would have run otherwise on a real GPU."""

    def on_the_cpu(original: Function) -> Function:
        return lambda first, device: original(first, _torch_device(device))

    class Generator(torch.Generator):
        def __new__(cls, device: Any = "cpu") -> Any:
            return super().__new__(cls, _torch_device(device))

    with contextlib.ExitStack() as stack:
        patches = Patches()
        stack.callback(patches.undo)
        _replace_cuda_module(patches, torch.cuda, torch.manual_seed)
        for kind in _KINDS:
            patches.set(torch.cuda, f"{kind}Tensor", getattr(torch, f"{kind}Tensor"))
        patches.set(torch, "Generator", Generator)
        patches.wrap(torch.utils._device.DeviceContext, "__init__", on_the_cpu)
        patches.wrap(torch.serialization, "default_restore_location", on_the_cpu)
        moves = _Moves()
        stack.enter_context(_torch_mode(torch, moves))
        yield
    if moves.doubt:
        raise Unchecked(f"{moves.doubt} a move between devices, which takes a real GPU")


@functools.cache
def _place_readers(paddle: Any) -> list[tuple[Any, str]]:
    """The functions that turn a device into a place, in each module that has imported one."""
    names = ("_get_paddle_place", "_convert_to_place", "device_to_place")
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("paddle.")]
    # `paddle.device` is a copy of the module that its functions see.
    modules.append(getattr(paddle.device, "_self", paddle.device))
    return [(module, name) for module in set(modules) for name in names if name in vars(module)]


@contextlib.contextmanager
def in_paddle(paddle: Any) -> Iterator[None]:
    """Surrounds a case."""
    core = paddle.base.core

    class Place(core.CPUPlace):  # type: ignore[name-defined]
        def __init__(self, index: int = 0) -> None:
            super().__init__()

    def on_the_cpu(original: Function) -> Function:
        def to_place(device: Any = None) -> Any:
            numbered = type(device) is int and original.__name__ == "device_to_place"
            named = isinstance(device, str) and _GPU.fullmatch(device.lower())
            return original("cpu" if numbered or named or isinstance(device, Place) else device)

        return to_place

    def for_tensor_cuda(original: Function) -> Function:
        def is_compiled_with_cuda() -> Any:
            frame = caller()
            return (owner(frame), frame.f_code.co_name) == ("framework", "cuda") or original()

        return is_compiled_with_cuda

    with contextlib.ExitStack() as stack:
        patches = Patches()
        stack.callback(patches.undo)
        for module, name in _place_readers(paddle):
            patches.wrap(module, name, on_the_cpu)
        for module in {paddle, sys.modules["torch"]}:
            patches.set(module, "CUDAPlace", Place)
            patches.set(module, "CUDAPinnedPlace", Place)
        for name in ("paddle.cuda", "paddle.device.cuda", "torch.cuda"):
            if name in sys.modules:
                _replace_cuda_module(patches, sys.modules[name], paddle.seed)
        patches.wrap(paddle.device, "synchronize", functools.partial(_answer_instead, _do_nothing))
        # Tensor.cuda, Tensor.pin_memory and the factories' pin_memory= make their own places.
        patches.wrap(paddle.device, "is_compiled_with_cuda", for_tensor_cuda)
        places = {"CUDAPlace": Place, "CUDAPinnedPlace": core.CPUPlace}
        cpu_core = types.SimpleNamespace(**{**vars(core), **places})
        for name in ("base.dygraph.tensor_patch_methods", "tensor.creation", "tensor.random"):
            patches.set(sys.modules[f"paddle.{name}"], "core", cpu_core)
        yield
