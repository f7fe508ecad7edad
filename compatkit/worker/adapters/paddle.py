"""Adapts Paddle's eager mode to what a worker needs."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from ...core.messages import Node, Report, Request
from ...core.wire import ITEMSIZE, NoGpu, Unchecked
from ..frames import OURS, framework_classes
from ..numbers import Draw
from ..patches import FOR_LIFE, Function
from . import cuda_as_cpu
from .base import NO_CONTEXT, Adapter

_OLDEST = (3, 2)
"""Before it, no layer can be made once the constructor of tensors is wrapped."""
_CPU_GENERATOR = paddle.base.core.default_cpu_generator()
_seed_every_device = paddle.framework.random.seed  # which `draws` does not wrap
_TORCH_NAMES = {"_mean": "running_mean", "_variance": "running_var", "_weight": "weight"}
_NO_WEIGHTS = ("_dropout_state", "num_batches_tracked")
"""An RNN's scratch space, and the count that a ported BatchNorm keeps as torch's does."""
_LINEAR_WEIGHTS = ("weight", "weight_v", "weight_orig")
_UNSIGNED = ("uint16", "uint32", "uint64")
"""Paddle can hold these, but has no kernel to make or view them."""


@functools.lru_cache(None, typed=True)
def _dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("paddle.")
    # Paddle prints both bfloat16 and uint16 as the former.
    return "uint16" if name == "bfloat16" and dtype.name == "UINT16" else name


_NATIVE_DRAWS: dict[str, Function] = {
    "uniform": lambda shape, dtype, low, high, *rest: Draw("uniform", low, high),
    "gaussian": lambda shape, mean, std, *rest: Draw("normal", mean, std),
    "truncated_gaussian_random": lambda shape, mean, std, seed, a, b, *rest: Draw(
        "normal", mean, std, (a, b)
    ),
}
"""The kernels behind Paddle's initialisers, which are given the real bounds."""


class _Initialisers:
    """Tells a `draws.Draws` what each initialiser draws from, and whether the user chose it."""

    def __init__(self, draws: Any) -> None:
        self._draws = draws
        self._latest: Draw | None = None

    def install(self) -> None:
        for name, distribution in _NATIVE_DRAWS.items():
            FOR_LIFE.wrap(paddle._C_ops, name, functools.partial(self._wrap_kernel, distribution))
        base = paddle.nn.initializer.Initializer
        for kind in (base, *base.__subclasses__()):
            if "__call__" in vars(kind):
                FOR_LIFE.wrap(kind, "__call__", self._wrap_call)
                FOR_LIFE.wrap(kind, "__call__", functools.partial(self._draws.wrap_initialiser, 1))
        FOR_LIFE.wrap(paddle.nn.Layer, "create_parameter", self._wrap_create_parameter)

    def _wrap_kernel(self, distribution: Function, original: Function) -> Function:
        def draw_and_note(*args: Any, **kwargs: Any) -> Any:
            tensor = original(*args, **kwargs)
            self._latest = distribution(*args)
            return tensor

        return draw_and_note

    def _wrap_call(self, original: Function) -> Function:
        def initialise(initialiser: Any, param: Any, *args: Any, **kwargs: Any) -> Any:
            self._latest = None
            returned = original(initialiser, param, *args, **kwargs)
            if isinstance(initialiser, paddle.nn.initializer.Orthogonal):
                self._latest = Draw("orthogonal", 0, initialiser._gain)
            if self._latest:
                self._draws.record(param, self._latest)
            return returned

        return initialise

    def _wrap_create_parameter(self, original: Function) -> Function:
        signature = inspect.signature(original)

        def create_parameter(*args: Any, **kwargs: Any) -> Any:
            parameter = original(*args, **kwargs)
            given = signature.bind(*args, **kwargs).arguments
            if _has_chosen_initialiser(given.get("attr"), given.get("is_bias", False)):
                self._draws.note_chosen(parameter)
            return parameter

        return create_parameter


def _has_chosen_initialiser(attr: Any, is_bias: bool) -> bool:
    """Whether the user has named one, for this parameter or for all."""
    if isinstance(attr, paddle.nn.initializer.Initializer) or getattr(attr, "initializer", None):
        return True
    if is_bias:
        return bool(paddle.base.initializer._global_bias_initializer())
    return bool(paddle.base.initializer._global_weight_initializer())


def allow_tf32(is_allowed: bool) -> None:
    """Sets the switches that this build has. Paddle 3.3.0 lacks the two flags."""
    core = paddle.base.core
    for library in ("cublas", "cudnn"):
        if hasattr(core, f"set_{library}_switch"):
            getattr(core, f"set_{library}_switch")(is_allowed)
        if (flag := f"FLAGS_{library}_allow_tf32") in core.globals():
            paddle.set_flags({flag: is_allowed})


class _TorchIsPaddle:
    """An import hook: `import torch.a.b` gives the module `paddle.a.b` itself."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        return importlib.util.spec_from_loader(name, self) if name.startswith("torch.") else None  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        name = module.__name__
        sys.modules[name] = importlib.import_module("paddle" + name.removeprefix("torch"))


class Paddle(Adapter):
    """Paddle in eager mode, with `torch` as another name for `paddle`."""

    name = "paddle"
    lib = paddle
    tensor_types: tuple[type, ...] = (paddle.Tensor,)
    dtype_types = (paddle.base.core.DataType, paddle.base.core.VarDesc.VarType)
    device_types = (
        paddle.base.core.Place,
        paddle.CPUPlace,
        *([paddle.device.Device] if hasattr(paddle.device, "Device") else []),
    )
    module_types: tuple[type, ...] = (paddle.nn.Layer,)
    optimiser_types = (paddle.optimizer.Optimizer, paddle.optimizer.lr.LRScheduler)
    printed_types = (paddle.Tensor, paddle.base.framework.EagerParamBase, paddle.nn.Layer)
    layer_attributes = frozenset(vars(paddle.nn.Layer()))
    sampler = paddle.io.RandomSampler
    _seed: int | None = None

    def __init__(self) -> None:
        release = tuple(map(int, re.findall(r"\d+", paddle.__version__)[:2]))
        if (0, 0) < release < _OLDEST:  # a build from source is version 0.0.0
            oldest = ".".join(map(str, _OLDEST))
            raise Unchecked(
                f"paddle {paddle.__version__} is too old; compatkit needs {oldest} or later"
            )

    def start(self, device: str) -> None:
        paddle.disable_signal_handler()  # its handler turns an abort into a hang
        paddle.base.core.eval_frame_skip_file_prefix((OURS,))  # or `to_static` would compile us
        if device != "cpu":
            index = int(device.partition(":")[2] or 0)
            if not self.has_gpu_build():
                raise NoGpu("no GPU: this paddle is a CPU build")
            if index >= (count := paddle.device.cuda.device_count()):
                raise NoGpu(f"no GPU number {index}: paddle sees {count}")
            self.device = f"gpu:{index}"
        paddle.set_device(self.device)
        self.provide_torch()

    def provide_torch(self) -> None:
        """Decides what `import torch` gives. Each route has its own way."""
        sys.modules["torch"] = paddle
        sys.meta_path.insert(0, _TorchIsPaddle())

    def has_gpu_build(self) -> bool:
        return bool(paddle.is_compiled_with_cuda())

    def bindings(self, native: bool) -> dict[str, Any]:
        return {"np": np, "torch": sys.modules["torch"], **({"paddle": paddle} if native else {})}

    def session(self, request: Request) -> contextlib.AbstractContextManager[None]:
        paddle.utils.unique_name.switch()  # a parameter's name may be used only once
        if self.device == "cpu":
            return cuda_as_cpu.in_paddle(paddle) if request["cuda_as_cpu"] else NO_CONTEXT
        allow_tf32(request["tf32"])
        paddle.device.cuda.reset_max_memory_allocated()
        self._allocated = paddle.device.cuda.memory_allocated()
        return NO_CONTEXT

    def synchronize(self, tensors: Sequence[Any]) -> None:
        if self.device != "cpu":
            paddle.device.synchronize()

    def release(self) -> None:
        if self.device != "cpu":
            paddle.device.cuda.empty_cache()

    def placement(self) -> Report:
        if self.device == "cpu":
            return {}
        return {"used_gpu": paddle.device.cuda.max_memory_allocated() > self._allocated}

    def watch_draws(self, draws: Any) -> None:
        _Initialisers(draws).install()
        FOR_LIFE.wrap(paddle.nn.utils, "weight_norm", draws.wrap_overwriting)
        # `Normal.sample` draws with this.
        FOR_LIFE.wrap(
            paddle.tensor.random, "gaussian", functools.partial(draws.wrap_draw, "normal", None)
        )

    def settings_modules(self) -> list[Any]:
        return [paddle, paddle.device, paddle.base.core, paddle.nn.initializer]

    def settings(self) -> object:
        Paddle.synchronize(self, ())  # raises for ever after a device-side assert
        return paddle.get_default_dtype(), paddle.is_grad_enabled(), paddle.in_dynamic_mode()

    def _sample_generators(self) -> object:
        """Drawing one number is fifty times cheaper than reading the CPU generator's state."""
        if self.device == "cpu":
            return _CPU_GENERATOR.random()
        states = [each.__getstate__() for each in paddle.get_cuda_rng_state()]
        return _CPU_GENERATOR.random(), states

    def seed(self, seed: int) -> None:
        set_seed = _CPU_GENERATOR.manual_seed if self.device == "cpu" else _seed_every_device
        if seed != self._seed:
            set_seed(seed)
            self._seed, self._seeded = seed, self._sample_generators()
        set_seed(seed)

    def drew(self) -> bool:
        return self._sample_generators() != self._seeded

    def dtype_name(self, dtype: Any) -> str:
        return _dtype_name(dtype)

    def dtype(self, name: str) -> Any:
        if not hasattr(paddle, name):
            raise Unchecked(f"paddle has no dtype {name}")
        return getattr(paddle, name)

    def describe(self, tensor: Any) -> Node:
        dtype, shape, place = _dtype_name(tensor.dtype), list(tensor.shape), tensor.place
        node: Node = {
            "kind": "tensor",
            "dtype": dtype,
            "shape": shape,
            "device": f"gpu:{place.gpu_device_id()}" if place.is_gpu_place() else "cpu",
            "requires_grad": not tensor.stop_gradient,
        }
        if tensor.is_sparse():
            node["sparse"] = "sparse_csr" if tensor.is_sparse_csr() else "sparse_coo"
        elif 0 in shape:  # its strides may never have been set, and reading them aborts
            node["strides"], node["offset"] = [1] * len(shape), 0
        elif not tensor._is_initialized():
            raise Unchecked("paddle returned a tensor that holds no memory")
        else:
            node["strides"] = tensor.strides
            node["offset"] = tensor.offset // ITEMSIZE.get(dtype, 1)
        return node

    def read(self, tensor: Any) -> bytes:
        if 0 in tensor.shape:
            return b""
        if tensor.is_sparse():  # numpy() of a CSR tensor is a segmentation fault
            tensor = tensor.to_dense()
        return bytes(tensor.numpy().tobytes())

    def storage(self, tensor: Any, length: int) -> tuple[int, Any] | None:
        if self.dtype_name(tensor.dtype) in _UNSIGNED:
            return None
        return tensor.data_ptr() - tensor.offset, self.view(tensor.detach(), [length], [1], 0)

    def carrier(self, dtype: str) -> str:
        return f"int{8 * ITEMSIZE[dtype]}" if dtype in _UNSIGNED or "float8" in dtype else dtype

    def reinterpret(self, tensor: Any, dtype: str) -> Any:
        return tensor if self.carrier(dtype) == dtype else tensor.view(self.dtype(dtype))

    def build(self, dtype: str, shape: Sequence[int], data: bytes) -> Any:
        # Paddle reads a uint16 array as bfloat16.
        raw = np.frombuffer(data, "uint16" if dtype == "bfloat16" else self.carrier(dtype))
        return self.reinterpret(paddle.to_tensor(raw.reshape(shape)), dtype)

    def view(self, base: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        size = ITEMSIZE[self.dtype_name(base.dtype)]
        return paddle.as_strided(base, list(shape), list(strides), offset * size)

    def fill(self, tensor: Any, values: np.ndarray) -> Any:
        if values.size:
            target = tensor.detach()
            if not target.ndim:  # a 0-d tensor cannot be assigned to
                target = self.view(target, [1], [1], target.offset // target.element_size())
            target[...] = self.like(tensor, values).reshape(target.shape)
        return tensor

    def memory_of(self, tensor: Any) -> int:
        has_memory = tensor.is_dense() and tensor._is_initialized()
        return int(tensor.data_ptr() - tensor.offset) if has_memory else 0

    def version_of(self, tensor: Any) -> int:
        return int(tensor.inplace_version)

    def require_grad(self, tensor: Any) -> None:
        tensor.stop_gradient = False

    def requires_grad(self, tensor: Any) -> bool:
        return not tensor.stop_gradient

    def is_leaf(self, tensor: Any) -> bool:
        return bool(tensor.is_leaf)

    def grad_of(self, tensor: Any) -> Any:
        return tensor.grad if tensor.is_leaf and not tensor.stop_gradient else None

    def gradients(self, outputs: list[Any], leaves: list[Any], weights: list[Any]) -> list[Any]:
        # Training calls backward(), which has faults that paddle.grad lacks.
        roots: dict[int, tuple[Any, Any]] = {}  # it refuses a tensor that is listed twice
        for output, weight in zip(outputs, weights):
            if id(output) in roots:
                weight = roots[id(output)][1] + weight
            roots[id(output)] = output, weight
        before = self._take_gradients(leaves)
        try:
            paddle.autograd.backward(*map(list, zip(*roots.values())))
        finally:
            grads = self._take_gradients(leaves)
            for leaf, grad in zip(leaves, before):
                if grad is not None:
                    leaf.grad = grad
        return grads

    @staticmethod
    def _take_gradients(leaves: list[Any]) -> list[Any]:
        grads = [None if leaf.grad is None else leaf.grad.clone() for leaf in leaves]
        for leaf in leaves:
            leaf.clear_gradient(False)
        return grads

    def submodules(self, module: Any) -> list[tuple[str, Any]]:
        return list(module.named_sublayers(include_self=True))

    def own_weights(self, module: Any) -> list[tuple[str, Any, bool]]:
        names = _TORCH_NAMES if type(module).__module__.startswith("paddle.") else {}
        if any("Norm" in kind.__name__ for kind in framework_classes(type(module))):
            names = {**_TORCH_NAMES, "scale": "weight"}
        transposed = _LINEAR_WEIGHTS if isinstance(module, paddle.nn.layer.common.Linear) else ()
        return [
            (names.get(name, name), tensor, name in transposed)
            for name, tensor in (*module._parameters.items(), *module._buffers.items())
            # Without a weight that weight_norm computes from its parts.
            if tensor is not None and name not in _NO_WEIGHTS and not hasattr(module, f"{name}_g")
        ]
