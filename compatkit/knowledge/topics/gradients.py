"""Derivatives of functions, as `torch.autograd.functional` gives them."""

from typing import Any

import paddle
from paddle import Tensor

from . import Function, Operand, remedy


def tensors_in(value: Operand) -> list[Tensor]:
    return list(value) if isinstance(value, tuple) else [value]


def packed_as(like: Operand, values: list[Any], graph: bool = True) -> Any:
    values = values if graph else [each.detach() for each in values]
    return tuple(values) if isinstance(like, tuple) else values[0]


def tracked_inputs(inputs: Operand, graph: bool) -> list[Tensor]:
    given = tensors_in(inputs)
    return [x.clone() if graph and x.requires_grad else x.detach().requires_grad_() for x in given]


def pulled_back(outputs: Any, inputs: Any, vectors: Any, graph: bool) -> list[Tensor]:
    found = paddle.grad(outputs, inputs, vectors, True, graph, allow_unused=True)
    return [paddle.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, found)]


def torch_jacobian(func: Function, inputs: Operand, create_graph: bool = False) -> Any:
    with paddle.enable_grad():
        given, blocks = tracked_inputs(inputs, create_graph), []
        for output in tensors_in(outputs := func(*given)):
            rows = [pulled_back(each, given, None, create_graph) for each in output.flatten()]
            pairs = zip(given, zip(*rows))
            found = [paddle.stack(own).reshape([*output.shape, *x.shape]) for x, own in pairs]
            blocks.append(packed_as(inputs, found))
    return packed_as(outputs, blocks)


def torch_hessian(func: Function, inputs: Operand, create_graph: bool = False) -> Any:
    def gradient(*given: Tensor) -> Any:
        return packed_as(inputs, pulled_back(func(*given), given, None, True))

    return torch_jacobian(gradient, inputs, create_graph)


@remedy("autograd.functional.vhp autograd.functional.hvp", kind="missing")
def hessian_product(
    func: Function, inputs: Operand, v: Operand = None, create_graph: bool = False
) -> Any:
    """Paddle has no product with the Hessian, which is the same from either side."""
    with paddle.enable_grad():
        output = func(*(given := tracked_inputs(inputs, create_graph)))
        first = pulled_back(output, given, None, True)
        second = pulled_back(first, given, tensors_in(v), create_graph)
    return packed_as(output, [output], create_graph), packed_as(inputs, second)


@remedy("autograd.functional.jvp", kind="fault")
def torch_jvp(
    func: Function, inputs: Operand, v: Operand = None, create_graph: bool = False
) -> Any:
    """Paddle's jvp fails on some ops, such as pow, unless it also differentiates by the inputs."""
    with paddle.enable_grad():
        each = tensors_in(outputs := func(*(given := tracked_inputs(inputs, create_graph))))
        dummies = [paddle.zeros_like(y).requires_grad_() for y in each]
        first = pulled_back(each, given, dummies, True)
        found = pulled_back(first, dummies + given, tensors_in(v), create_graph)[: len(each)]
    return packed_as(outputs, each, create_graph), packed_as(outputs, found)
