"""Adapts two more routes into Paddle: a static program, and Paddle's own torch proxy."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import paddle

from ...core.messages import Node, Request
from ...core.wire import Unchecked
from .paddle import Paddle


class Static(Paddle):
    """The snippet builds a program; `synchronize` runs it with an Executor."""

    tensor_types = (paddle.pir.Value,)
    module_types = ()  # their weights come from the start-up program, so they count as random
    eager = has_views = False

    def start(self, device: str) -> None:
        super().start(device)
        paddle.enable_static()

    @contextlib.contextmanager
    def session(self, request: Request) -> Iterator[None]:
        self._main, self._startup = paddle.static.Program(), paddle.static.Program()
        self._arrays: dict[int, np.ndarray] = {}
        self._feed: dict[str, np.ndarray] = {}
        with (
            super().session(request),
            paddle.static.scope_guard(paddle.static.Scope()),
            paddle.static.program_guard(self._main, self._startup),
        ):
            yield

    def synchronize(self, tensors: Sequence[Any]) -> None:
        executor = paddle.static.Executor(self.device)
        if self._startup.global_block().ops:
            executor.run(self._startup)
        if self._main.global_block().ops:
            arrays = executor.run(self._main, feed=self._feed, fetch_list=list(tensors))
            self._arrays = dict(zip(map(id, tensors), arrays))

    def describe(self, tensor: Any) -> Node:
        if id(tensor) not in self._arrays:
            raise Unchecked("a static value has no data before its program runs")
        return {
            "kind": "tensor",
            "dtype": self.dtype_name(tensor.dtype),
            "shape": list(self._arrays[id(tensor)].shape),
            "device": self.device,
            "requires_grad": not tensor.stop_gradient,
        }

    def read(self, tensor: Any) -> bytes:
        return self._arrays[id(tensor)].tobytes()

    def build(self, dtype: str, shape: Sequence[int], data: bytes) -> Any:
        name = f"input_{len(self._feed)}"
        if dtype.startswith("float8") or dtype in ("uint16", "uint32", "uint64"):
            raise Unchecked(f"a static program cannot be fed {dtype}")
        value = paddle.static.data(name, list(shape), self.dtype(dtype))
        carrier = {"bfloat16": "uint16"}.get(dtype, dtype)
        self._feed[name] = np.frombuffer(data, carrier).reshape(shape).copy()
        return value

    def fill(self, tensor: Any, values: np.ndarray) -> Any:
        replacement = self.like(tensor, values)
        replacement.stop_gradient = tensor.stop_gradient
        if not tensor.use_empty() or tensor.get_defining_op().name().endswith("_"):
            raise Unchecked("an in-place draw cannot be replaced in a static program")
        self._main.global_block().remove_op(tensor.get_defining_op())
        return replacement

    def memory_of(self, tensor: Any) -> int:
        return 0

    def is_leaf(self, tensor: Any) -> bool:
        sources = tensor.get_defining_op().operands_source()
        return all(not each.initialized() or each.stop_gradient for each in sources)

    def grad_of(self, tensor: Any) -> Any:
        return None

    def gradients(self, outputs: list[Any], leaves: list[Any], weights: list[Any]) -> list[Any]:
        return list(paddle.static.gradients(outputs, leaves, weights))


class Compat(Paddle):
    """`torch` is whatever the real `paddle.enable_compat()` makes of it."""

    imports_freely = False

    def provide_torch(self) -> None:
        if not hasattr(paddle, "enable_compat"):
            raise Unchecked(f"paddle {paddle.__version__} has no enable_compat()")
        paddle.enable_compat()
        importlib.import_module("torch")
