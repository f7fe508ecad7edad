"""Spells initialisers, and the taking of gradients, in Paddle's own words."""

from __future__ import annotations

from .writing import call, spelling


@spelling("nn.init.kaiming_{normal,uniform}_", always=True, when="2-d")
def kaiming(name: str, tensor: str, *args: str, **kwargs: str) -> str:
    """Paddle takes a matrix's fan_in from its first axis, and torch from its second."""
    return call("with_torch_fans", f"paddle.nn.init.kaiming_{name}_", tensor, *args, **kwargs)


@spelling("autograd.Variable", "missing", always=True)
def variable(data: str, requires_grad: str = "False") -> str:
    """Paddle has no Variable, which in torch is a detached tensor."""
    tracked = "" if requires_grad == "False" else f".requires_grad_({requires_grad})"
    return f"{data}.detach(){tracked}"


@spelling("autograd.functional.{jacobian,hessian}", always=True)
def derivative(
    name: str, func: str, inputs: str, create_graph: str | None = None, *, vectorize: str = ""
) -> str:
    """Paddle's is a lazy, flattened matrix, where torch gives tensors."""
    return call(f"torch_{name}", func, inputs, create_graph=create_graph)
