"""A model's weights and their gradients."""

from collections.abc import Iterator
from typing import Any

import paddle
from paddle import Tensor

from . import Function, Operand, remedy


@remedy("Module.parameters", kind="intended")
def torch_parameters(module: paddle.nn.Layer, recurse: bool = True) -> Iterator[Tensor]:
    """Paddle returns a list of parameters, where torch returns an iterator."""
    yield from module.parameters(recurse)


@remedy("Tensor.backward", kind="intended")
def torch_backward(
    input: Tensor, gradient: Tensor | None = None, retain_graph: bool | None = None
) -> None:
    """Paddle's backward does nothing where no gradient is needed, needs no `gradient` for a non-
    scalar, and calls that `grad_tensor`."""
    if input.stop_gradient or (gradient is None and input.size != 1):
        raise RuntimeError("backward needs a tensor that requires grad: a scalar, or a `gradient`")
    input.backward(gradient, bool(retain_graph))


@remedy("Module.state_dict", kind="intended")
def detached_state(module: paddle.nn.Layer, prefix: str = "") -> dict[str, Tensor]:
    """Paddle's state_dict holds the parameters themselves, and torch's holds them detached."""
    return {prefix + name: each.detach() for name, each in module.state_dict().items()}


@remedy("Module.to", kind="intended")
def layer_to(module: paddle.nn.Layer, dtype: Any) -> Any:
    """Paddle reads the first argument of a layer's `to` as a device, even if it is a dtype."""
    return module.to(dtype=dtype) if isinstance(dtype, paddle.dtype) else module.to(dtype)


@remedy(
    "nn.init.constant_ nn.init.ones_ nn.init.zeros_ nn.init.eye_ nn.init.dirac_ nn.init.normal_",
    "nn.init.uniform_ nn.init.trunc_normal_ nn.init.orthogonal_",
    "nn.init.xavier_normal_ nn.init.xavier_uniform_",
    kind="intended",
    wraps=True,
)
def returning(initialise: Function) -> Function:
    """Paddle's initialisers fill the tensor and return None, where torch's return it."""

    def call(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        initialise(tensor, *args, **kwargs)
        return tensor

    return call


def with_torch_fans(
    kaiming: Function, tensor: Tensor, a: float = 0, mode: str = "fan_in", *args: Any, **kwargs: Any
) -> Tensor:
    swapped = {"fan_in": "fan_out", "fan_out": "fan_in"}[mode]
    kaiming(tensor, a, swapped if tensor.ndim == 2 else mode, *args, **kwargs)
    return tensor


@remedy("nn.utils.get_total_norm", kind="missing")
def get_total_norm(tensors: Operand, norm_type: float = 2.0) -> Tensor:
    """Paddle has no get_total_norm."""
    given = [tensors] if paddle.is_tensor(tensors) else tensors
    norms = [paddle.linalg.vector_norm(each.detach(), float(norm_type)) for each in given]
    return paddle.linalg.vector_norm(paddle.stack(norms or [paddle.zeros([])]), float(norm_type))
