"""Declares what a worker needs from a framework. The base class is the adapter for NumPy."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core.arrays import numpy_dtype
from ...core.messages import Error, Json, Node, Report, Request
from ...core.wire import ITEMSIZE, Unchecked

NO_CONTEXT = contextlib.nullcontext()


class Adapter:
    """NumPy's answers, and the defaults for everything that a framework may lack."""

    name = "numpy"
    lib: Any = np
    tensor_types: tuple[type, ...] = (np.ndarray, np.generic)
    dtype_types: tuple[type, ...] = (np.dtype,)
    device_types: tuple[type, ...] = ()
    module_types: tuple[type, ...] = ()
    optimiser_types: tuple[type, ...] = ()
    """The base classes of optimisers and schedulers."""
    printed_types: tuple[type, ...] = ()
    """The classes whose text is the framework's own affair."""
    layer_attributes: frozenset[str] = frozenset()
    """What every layer has."""
    sampler: Any = None
    """The class that shuffles a data loader."""
    reads_generators = False
    """Whether `drew` leaves the generators as they are. Otherwise `seed` must follow it."""
    imports_freely = True
    """False where importing a part of the framework changes how the rest behaves."""
    is_configuring = False
    """True while we, and not the user, change the framework's settings."""
    device = "cpu"
    eager = True
    """False where tensors have no values until `synchronize` has run."""
    has_views = True
    """False for a graph, whose results show neither shared memory nor when they were written."""

    # The process

    def start(self, device: str) -> None:
        """Takes over this process for `device`, or raises Unchecked with the reason."""

    def has_gpu_build(self) -> bool:
        return False

    def bindings(self, native: bool) -> dict[str, Any]:
        """The names that a snippet starts with."""
        return {"np": np}

    def translate(self, code: str, inputs: Json) -> str:
        """The text that this route really runs."""
        return code

    def rewrite(self, program: Any, namespace: dict[str, Any]) -> None:
        """Changes a `Program`'s tree for this route. Its text, and its lines, stay as they are."""

    def place_error(self, described: Error, error: BaseException) -> None:
        """Corrects where the code stopped, if the frames do not show that."""

    def session(self, request: Request) -> contextlib.AbstractContextManager[None]:
        """Sets the framework up for one case, and gives what is to surround it."""
        return NO_CONTEXT

    def synchronize(self, tensors: Sequence[Any]) -> None:
        """Finishes pending work, so that `tensors` can be read and late errors surface."""

    def release(self) -> None:
        """Gives back the GPU memory that the framework keeps for later."""

    def placement(self) -> Report:
        """Whether this case has used the GPU, and brought a result back from it."""
        return {}

    @contextlib.contextmanager
    def default_dtype(self, dtype: str) -> Iterator[None]:
        """Makes new floats have this dtype meanwhile."""
        if self.lib is np:
            raise Unchecked("NumPy has no default dtype")
        before = self.lib.get_default_dtype()
        self.lib.set_default_dtype(self.dtype(dtype))
        try:
            yield
        finally:
            self.lib.set_default_dtype(before)

    @contextlib.contextmanager
    def poisoned(self) -> Iterator[None]:
        """Fills new memory with a value that shows, if the framework can."""
        yield

    def watch_draws(self, draws: Any) -> None:
        """Wraps the framework's initialisers, with the wrappers of a `draws.Draws`."""

    def settings_modules(self) -> list[Any]:
        """The modules whose functions change global settings."""
        return []

    def classes(self) -> list[Any]:
        """The classes that people monkeypatch."""
        if self.lib is np:
            return []
        return [*self.tensor_types, *self.module_types, *vars(self.lib.nn).values()]

    def slow_settings(self) -> object:
        """The settings that are too slow to read after every case."""
        return None

    def settings(self) -> object:
        """The global settings. A process in which they changed takes no further case."""
        return None

    def seed(self, seed: int) -> None:
        """Seeds the framework's own generators, and remembers their state."""

    def drew(self) -> bool:
        """Whether those generators were used since `seed`."""
        return False

    # Tensors

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, self.tensor_types)

    def is_text(self, value: Any) -> bool:
        """Whether a value is a string, and not a device, which in Paddle is one too."""
        return isinstance(value, str) and not isinstance(value, self.device_types)

    def dtype_name(self, dtype: Any) -> str:
        """The name that all frameworks share for one of this framework's dtypes."""
        return str(np.dtype(dtype).name)

    def dtype(self, name: str) -> Any:
        """The inverse of `dtype_name`. Raises Unchecked if the framework has no such dtype."""
        return numpy_dtype(name)

    def describe(self, tensor: Any) -> Node:
        """Everything about a tensor but its data. Strides and offset count elements."""
        array = np.asarray(tensor)
        start = array.ctypes.data - _owner(array).ctypes.data
        size = array.itemsize or 1
        return {
            "kind": "tensor",
            "dtype": array.dtype.name,
            "shape": list(array.shape),
            "strides": [stride // size for stride in array.strides],
            "offset": start // size,
            "device": "cpu",
            "array": True,
        }

    def read(self, tensor: Any) -> bytes:
        """The elements in row-major order."""
        array = np.asarray(tensor)
        return array.astype(array.dtype.newbyteorder("="), copy=False).tobytes()

    def as_floats(self, tensor: Any) -> np.ndarray:
        """The elements as float64, or as complex128."""
        dtype, data = self.dtype_name(tensor.dtype), self.read(tensor)
        if dtype == "bfloat16":
            flat = (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
        else:
            flat = np.frombuffer(data, dtype)
        return flat.astype(complex if "complex" in dtype else float).reshape(list(tensor.shape))

    def storage(self, tensor: Any, length: int) -> tuple[int, Any] | None:
        """The address of the memory under `tensor` and its first `length` elements, as a tensor.

        None where strides and offset cannot describe the tensor.
        """
        array = np.asarray(tensor)
        owner = _owner(array)
        steps = (*array.strides, array.ctypes.data - owner.ctypes.data)
        if any(step % array.itemsize for step in steps) or not owner.flags.forc:
            return None
        raw = owner.ravel("K").view(np.uint8)
        return owner.ctypes.data, raw[: length * array.itemsize].view(array.dtype)

    def build(self, dtype: str, shape: Sequence[int], data: bytes) -> Any:
        """A new tensor with these elements, which are in row-major order."""
        return np.frombuffer(data, self.dtype(dtype)).reshape(shape).copy()

    def carrier(self, dtype: str) -> str:
        """The dtype in which to lay out an input, before `reinterpret` gives it its own."""
        return dtype

    def reinterpret(self, tensor: Any, dtype: str) -> Any:
        """The bytes of a tensor that was built in `carrier(dtype)`, as that dtype."""
        return tensor

    def view(self, base: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        """A view of the memory of `base`. Strides and offset count elements."""
        steps = [stride * base.itemsize for stride in strides]
        return np.ndarray(shape, base.dtype, base.view(np.uint8), offset * base.itemsize, steps)

    def fill(self, tensor: Any, values: np.ndarray) -> Any:
        """Overwrites `tensor` outside autograd. Returns the tensor to use from now on."""
        raise NotImplementedError

    def memory_of(self, tensor: Any) -> int:
        """The address of the memory under a tensor, which its views share; 0 if it has none."""
        return int(_owner(tensor).ctypes.data) if isinstance(tensor, np.ndarray) else 0

    def shares(self, a: Any, b: Any) -> bool:
        """Whether two tensors are views of one memory."""
        return self.memory_of(a) == self.memory_of(b) != 0

    def version_of(self, tensor: Any) -> int:
        """A counter that in-place writes raise."""
        return 0

    def like(self, tensor: Any, values: np.ndarray) -> Any:
        """`values` as a new tensor with the dtype and shape of `tensor`."""
        dtype = self.dtype_name(tensor.dtype)
        if dtype == "bfloat16":
            data = (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).tobytes()
        elif dtype in ITEMSIZE and dtype in np.sctypeDict:
            data = values.astype(dtype).tobytes()
        else:
            raise Unchecked(f"cannot make {dtype} numbers")
        return self.build(dtype, list(tensor.shape), data)

    # Gradients and modules

    def require_grad(self, tensor: Any) -> None:
        """Makes a floating-point leaf differentiable."""

    def requires_grad(self, tensor: Any) -> bool:
        return False

    def is_leaf(self, tensor: Any) -> bool:
        return True

    def grad_of(self, tensor: Any) -> Any:
        """The gradient accumulated in a leaf, or None."""
        return None

    def graph_node(self, tensor: Any) -> Any:
        """The step of the backward graph that made a tensor, or None if that is not known."""
        return None

    def nodes_behind(self, node: Any) -> list[Any]:
        """The steps that `node` passes its gradient on to."""
        return []

    def gradients(self, outputs: list[Any], leaves: list[Any], weights: list[Any]) -> list[Any]:
        """For each leaf, the gradient of the weighted sum of the outputs, or None."""
        raise NotImplementedError

    def submodules(self, module: Any) -> list[tuple[str, Any]]:
        """`module` (named "") and all modules inside it."""
        raise NotImplementedError

    def own_weights(self, module: Any) -> list[tuple[str, Any, bool]]:
        """Torch's name, tensor and is-it-transposed for a module's own parameters and buffers."""
        raise NotImplementedError


def _owner(array: np.ndarray) -> np.ndarray:
    """The array whose memory a view is of."""
    base: Any = array
    while (base := getattr(base, "base", None)) is not None:
        if isinstance(base, np.ndarray):
            array = base
    return array


NUMPY = Adapter()
