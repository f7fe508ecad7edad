"""Optimizers and gradients."""

from collections.abc import Iterator

import paddle
from paddle import Tensor

from . import remedy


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
