"""Adapts PyTorch to what a worker needs."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import importlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ...core.messages import Node, Report, Request
from ...core.wire import ITEMSIZE, NoGpu, Unchecked
from ..numbers import Draw
from ..patches import FOR_LIFE, Function
from . import cuda_as_cpu
from .base import NO_CONTEXT, Adapter
from .torch_device import OnDevice

_address_of = torch.Tensor.data_ptr  # before any probe wraps it
_DTYPE_NAMES = {getattr(torch, name): name for name in ITEMSIZE if hasattr(torch, name)}


def _state_of(generator: Any) -> bytes:
    """A generator's state as bytes, which compare several times faster than tensors do."""
    state = generator.get_state()
    return ctypes.string_at(_address_of(state), state.nbytes)


def _truncated(tensor: Any, mean: float, std: float, a: float, b: float, **rest: Any) -> Draw:
    return Draw("normal", mean, std, (a, b))


def _orthogonal(tensor: Any, gain: float = 1, generator: Any = None) -> Draw:
    return Draw("orthogonal", 0, gain)


def _order_of_a_split(count: int, generator: Any) -> Any:
    """The order for `random_split`. With a seed of its own, it is the one that a port takes."""
    if generator is torch.default_generator:
        return torch.randperm(count)
    return torch.tensor(np.random.default_rng(generator.initial_seed()).permutation(count))


def _watched_generator(randomness: Any) -> type:
    """A class for `torch.Generator` that tells `randomness` of draws, which leave no other sign."""
    original = torch.Generator

    class Kind(type(original)):  # type: ignore[misc]
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, original)

    class Generator(original, metaclass=Kind):  # type: ignore[misc,valid-type]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            self.manual_seed(original.initial_seed(self))
            if not randomness.is_paused:
                randomness.generators.append(self)

        def manual_seed(self, seed: int) -> Generator:
            if self in randomness.generators:
                randomness.unshared()
            original.manual_seed(self, seed + randomness.salt)
            self._seed = seed
            self.remember_state()
            return self

        def initial_seed(self) -> int:
            return self._seed

        def remember_state(self) -> None:
            self._state = _state_of(self)

        def drew(self) -> bool:
            return _state_of(self) != self._state

    return Generator


class Torch(Adapter):
    """PyTorch in eager mode, on the CPU or one GPU."""

    name = "torch"
    lib = torch
    tensor_types = (torch.Tensor,)
    dtype_types = (torch.dtype,)
    device_types = (torch.device,)
    module_types = (torch.nn.Module,)
    optimiser_types = (torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)
    printed_types = (torch.Tensor, torch.nn.Parameter, torch.nn.Module, torch.nn.ModuleList)
    layer_attributes = frozenset(vars(torch.nn.Module()))
    reads_generators = True
    sampler = torch.utils.data.RandomSampler

    def __init__(self) -> None:
        # torch lists the factories that take the default device on first use. It must see its
        # own, and not our wrappers.
        with torch.device("cpu"):
            torch.empty(0)

    def start(self, device: str) -> None:
        # Every optimiser imports this, which would cost each new worker over a second.
        with contextlib.suppress(Exception):
            importlib.import_module("torch._dynamo")
        if device == "cpu":
            return
        index = int(device.partition(":")[2] or 0)
        if not self.has_gpu_build():
            raise NoGpu("no GPU: this torch is a CPU build")
        if index >= torch.cuda.device_count():
            raise NoGpu(f"no GPU number {index}: torch sees {torch.cuda.device_count()}")
        self._placement = OnDevice(index)
        self.device = str(self._placement.device)
        torch.cuda.set_device(index)
        torch.set_default_device(self.device)

    def has_gpu_build(self) -> bool:
        return bool(torch.backends.cuda.is_built())

    def bindings(self, native: bool) -> dict[str, Any]:
        return {"np": np, "torch": torch}

    def session(self, request: Request) -> contextlib.AbstractContextManager[Any]:
        if self.device == "cpu":
            return cuda_as_cpu.in_torch(torch) if request["cuda_as_cpu"] else NO_CONTEXT
        self.is_configuring = True
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = request["tf32"]
        self.is_configuring = False
        self._placement.begin()
        return self._placement

    def synchronize(self, tensors: Sequence[Any]) -> None:
        if self.device != "cpu":
            torch.cuda.synchronize()

    def release(self) -> None:
        if self.device != "cpu":
            gc.collect()
            torch.cuda.empty_cache()

    def placement(self) -> Report:
        if self.device == "cpu":
            return {}
        return {"used_gpu": self._placement.used, "downloaded": self._placement.downloaded}

    @contextlib.contextmanager
    def poisoned(self) -> Iterator[None]:
        # The public spelling imports for seconds.
        torch._C._set_deterministic_algorithms(True, warn_only=True)
        try:
            yield
        finally:
            torch._C._set_deterministic_algorithms(False)

    def watch_draws(self, draws: Any) -> None:
        init = torch.nn.init

        def record(distribution: Function, original: Function) -> Function:
            def draw_and_record(*args: Any, **kwargs: Any) -> Any:
                tensor = original(*args, **kwargs)
                draws.record(tensor, distribution(*args, **kwargs))
                return tensor

            return draw_and_record

        FOR_LIFE.wrap(init, "_no_grad_trunc_normal_", functools.partial(record, _truncated))
        FOR_LIFE.wrap(init, "orthogonal_", functools.partial(record, _orthogonal))
        for name in list(vars(init)):
            is_initialiser = name.endswith("_") or hasattr(init, f"{name}_")  # or its old name
            if is_initialiser and not name.startswith(("_", "sparse")):
                FOR_LIFE.wrap(init, name, functools.partial(draws.wrap_initialiser, 0))
        loader = torch.utils.data.dataloader._BaseDataLoaderIter
        FOR_LIFE.wrap(loader, "__init__", draws.wrap_harmless)  # it draws a seed for its workers
        FOR_LIFE.set(torch.utils.data.dataset, "randperm", _order_of_a_split)
        FOR_LIFE.set(torch, "Generator", _watched_generator(draws.randomness))

    def settings_modules(self) -> list[Any]:
        names = [name for name in sys.modules if name.startswith("torch.backends.")]
        modules = [torch, torch._C, torch.autograd, torch.serialization, torch.nn.modules.module]
        return [*modules, *(getattr(sys.modules[name], "m", sys.modules[name]) for name in names)]

    def slow_settings(self) -> object:
        tables = vars(torch.nn.modules.module).items()
        return [len(table) for name, table in tables if name.endswith("_hooks")]

    def settings(self) -> object:
        self.synchronize(())  # raises for ever after a device-side assert
        return (
            torch.get_default_dtype(),
            torch.is_grad_enabled(),
            torch.is_inference_mode_enabled(),
            torch.is_autocast_enabled("cpu"),
            torch.is_anomaly_enabled(),
            torch._C._len_torch_function_stack(),
            torch._C._len_torch_dispatch_stack(),
        )

    def _generators(self) -> list[Any]:
        if self.device == "cpu":
            return [torch.default_generator]
        torch.cuda.init()
        return [torch.default_generator, *torch.cuda.default_generators]

    def seed(self, seed: int) -> None:
        self._seeded = [_state_of(each.manual_seed(seed)) for each in self._generators()]

    def drew(self) -> bool:
        return list(map(_state_of, self._generators())) != self._seeded

    def dtype_name(self, dtype: Any) -> str:
        return _DTYPE_NAMES.get(dtype) or str(dtype).removeprefix("torch.")

    def dtype(self, name: str) -> Any:
        if not hasattr(torch, name):
            raise Unchecked(f"torch has no dtype {name}")
        return getattr(torch, name)

    def describe(self, tensor: Any) -> Node:
        if tensor.is_nested or tensor.is_meta or tensor.is_quantized:
            raise Unchecked("nested, meta and quantized tensors cannot be read")
        node: Node = {
            "kind": "tensor",
            "dtype": self.dtype_name(tensor.dtype),
            "shape": list(tensor.shape),
            "device": "cpu" if tensor.is_cpu else str(tensor.device).replace("cuda", "gpu"),
            "requires_grad": tensor.requires_grad,
        }
        if tensor.layout is torch.strided:
            node["strides"], node["offset"] = list(tensor.stride()), tensor.storage_offset()
        else:
            node["sparse"] = str(tensor.layout).removeprefix("torch.")
        return node

    def read(self, tensor: Any) -> bytes:
        # Not `tensor.numpy()`, after which the snippet could no longer resize the tensor.
        if tensor.layout is not torch.strided:
            tensor = tensor.to_dense()
        if not tensor.numel():
            return b""
        plain = type(tensor) is torch.Tensor and not (tensor.is_conj() or tensor.is_neg())
        if plain and tensor.is_cpu and tensor.is_contiguous() and (address := tensor.data_ptr()):
            return ctypes.string_at(address, tensor.nbytes)
        copy = tensor.detach().cpu().resolve_conj().resolve_neg()
        flat = copy.clone(memory_format=torch.contiguous_format).flatten()
        return bytes(flat.as_strided([flat.numel()], [1]).view(torch.uint8).numpy().tobytes())

    def storage(self, tensor: Any, length: int) -> tuple[int, Any] | None:
        if tensor.is_conj() or tensor.is_neg():
            return None
        return tensor.untyped_storage().data_ptr(), tensor.detach().as_strided([length], [1], 0)

    def build(self, dtype: str, shape: Sequence[int], data: bytes) -> Any:
        if not data:
            return torch.zeros(list(shape), dtype=self.dtype(dtype), device=self.device)
        raw = torch.from_numpy(np.frombuffer(data, np.uint8).copy())
        return raw.view(self.dtype(dtype)).reshape(list(shape)).to(self.device, copy=True)

    def view(self, base: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        return base.as_strided(shape, strides, offset).detach()

    def fill(self, tensor: Any, values: np.ndarray) -> Any:
        tensor.detach().copy_(self.like(tensor, values))
        return tensor

    def memory_of(self, tensor: Any) -> int:
        try:
            return int(tensor.untyped_storage().data_ptr())
        except (RuntimeError, ValueError):  # it is sparse or lazy, or wraps another
            return 0

    def version_of(self, tensor: Any) -> int:
        has_none = torch.nn.parameter.is_lazy(tensor) or tensor.is_inference()
        return 0 if has_none else int(tensor._version)

    def require_grad(self, tensor: Any) -> None:
        tensor.requires_grad_()

    def requires_grad(self, tensor: Any) -> bool:
        return bool(tensor.requires_grad)

    def is_leaf(self, tensor: Any) -> bool:
        return bool(tensor.is_leaf)

    def grad_of(self, tensor: Any) -> Any:
        return tensor.grad if tensor.is_leaf else None

    def graph_node(self, tensor: Any) -> Any:
        return tensor.grad_fn

    def nodes_behind(self, node: Any) -> list[Any]:
        return [each for each, _ in node.next_functions]

    def gradients(self, outputs: list[Any], leaves: list[Any], weights: list[Any]) -> list[Any]:
        if any(each.layout != torch.strided or each.element_size() == 1 for each in outputs):
            return list(torch.autograd.grad(outputs, leaves, weights, allow_unused=True))
        # The same gradients. Passing the weights makes torch import sympy, a second in each worker.
        sums = [torch.real(each * weight.conj()).sum() for each, weight in zip(outputs, weights)]
        return list(torch.autograd.grad(sums, leaves, allow_unused=True))

    def submodules(self, module: Any) -> list[tuple[str, Any]]:
        return list(module.named_modules())

    def own_weights(self, module: Any) -> list[tuple[str, Any, bool]]:
        if isinstance(module, torch.nn.utils.parametrize.ParametrizationList):
            return []  # its tensors are listed with the layer that has it
        # Paddle makes a buffer of every tensor that is assigned to a layer.
        named = {**module._parameters, **module._buffers}
        if not type(module).__module__.startswith("torch."):
            named.update({k: v for k, v in vars(module).items() if isinstance(v, torch.Tensor)})
        for name, parts in getattr(module, "parametrizations", {}).items():
            roles = {"original": "_orig", "original0": "_g", "original1": "_v"}
            named.update({name + roles.get(k, k): v for k, v in parts._parameters.items()})
        return [
            (name, tensor, False)
            for name, tensor in named.items()
            # Paddle keeps no count of batches, and a lazy parameter has no values yet.
            if tensor is not None
            and name != "num_batches_tracked"
            and not torch.nn.parameter.is_lazy(tensor)
        ]
