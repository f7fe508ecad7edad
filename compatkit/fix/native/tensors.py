"""Spells common functions and methods of tensors in Paddle's own words."""

from __future__ import annotations

from .writing import call, plus, spelling

F = "paddle.nn.functional"


def _along(dim: str, index: str) -> str | None:
    if not dim.lstrip("-").isdigit():
        return None
    parts = (
        [":"] * int(dim) + [index] if int(dim) >= 0 else ["...", index] + [":"] * (-1 - int(dim))
    )
    return ", ".join(parts)


@spelling("narrow", "fault")
def sliced(input: str, dim: str, start: str, length: str) -> str | None:
    """Paddle's narrow forgets the offset of a view, and reads from the start of its memory."""
    if start.startswith("-"):
        return None
    if not start.isdigit():  # it may turn out to be negative
        index = _along(dim, f"{start}:")
        return index and f"{input}[{index}][{_along(dim, f':{length}')}]"
    index = _along(dim, f"{start if start != '0' else ''}:{plus(start, length)}")
    return index and f"{input}[{index}]"


@spelling("select", "missing")
def indexed(input: str, dim: str, index: str) -> str | None:
    """Paddle has no select."""
    along = _along(dim, index)
    return along and f"{input}[{along}]"


@spelling("numel Tensor.nelement")
def counted(input: str) -> str:
    """Paddle's numel gives a tensor, and torch's an int."""
    return f"int({input}.numel())"


@spelling("Tensor.__bool__", "fault", always=True, when="signed")
def tested(input: str) -> str:
    """In Paddle a negative tensor is false."""
    return f"truth({input})"


@spelling("Tensor.elements", "fault", always=True, when="signed")
def each_tested(input: str) -> str:
    """In Paddle a negative tensor is false."""
    return f"{input}.astype('bool')"


@spelling("Tensor.{tile,repeat}")
def tiled(_: str, input: str, *sizes: str) -> str | None:
    """Paddle takes the sizes as one list."""
    return f"{input}.tile([{', '.join(sizes)}])" if len(sizes) > 1 else None


@spelling("Tensor.type")
def cast(input: str, dtype: str) -> str:
    """In Paddle a cast is `astype`."""
    return f"{input}.astype({dtype})"


@spelling("Tensor.{softmax,log_softmax} {softmax,log_softmax}", "missing")
def softened(name: str, input: str, dim: str) -> str:
    """Paddle has it in nn.functional."""
    return call(f"{F}.{name}", input, dim)


@spelling("multinomial")
def drawn(input: str, num_samples: str, replacement: str | None = None) -> str:
    """Paddle has it as a function, with `x` for `input`."""
    return call("paddle.multinomial", input, num_samples, replacement)


@spelling("randint")
def integers(*args: str, size: str | None = None, **rest: str) -> str | None:
    """Paddle's randint needs a lower bound, and calls the size `shape`."""
    *bounds, shape = [*args, size] if size else args
    if rest.keys() - {"dtype", "device"} or len(bounds) not in (1, 2):
        return None
    return call("paddle.randint", *["0", *bounds][-2:], shape, dtype=rest.get("dtype"))


@spelling("save", always=True)
def saved(obj: str, f: str) -> str:
    """Paddle saves in a format of its own."""
    return call("paddle.save", obj, f)


@spelling("load", always=True)
def loaded(f: str, map_location: str = "", weights_only: str = "") -> str:
    """Paddle reads only its own format, and has no `map_location` or `weights_only`."""
    return call("paddle.load", f)


@spelling("Tensor.retain_grad", "missing", always=True)
def retained(input: str) -> str:
    """Paddle calls it retain_grads."""
    return f"{input}.retain_grads()"


@spelling("Tensor.backward")
def backward(input: str, *, gradient: str, retain_graph: str | None = None) -> str:
    """Paddle calls the gradient `grad_tensor`."""
    return call(f"{input}.backward", gradient, retain_graph=retain_graph)


@spelling("FunctionCtx.saved_tensors", always=True)
def saved_tensors(ctx: str) -> str:
    """In Paddle it is a method, `saved_tensor`."""
    return f"{ctx}.saved_tensor()"


@spelling("inference_mode", "missing")
def without_gradients() -> str:
    """Paddle has only no_grad."""
    return "paddle.no_grad()"


@spelling("Tensor.data", "fault", always=True, when="in init")
def itself(input: str) -> str:
    """Paddle's random initialisers replace the memory of `.data`, and so miss the weight."""
    return input


@spelling("Function.backward", always=True)
def gradients(*returned: str) -> str | None:
    """Paddle wants a gradient for each tensor argument, and none for the others."""
    kept = [each for each in returned if each != "None"]
    return ", ".join(kept) if 0 < len(kept) < len(returned) else None


@spelling("Function.backward")
def gradients_with_gaps(*returned: str) -> str | None:
    """Paddle wants a gradient for each tensor argument, and none for the others."""
    return ", ".join(returned[:-1]) if returned[-1] == "None" and returned[1:] else None


_SIGNS = {
    "mul": "*", "div": "/", "add": "+", "sub": "-",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip


@spelling(f"{{{','.join(_SIGNS)}}}")
def as_an_operator(name: str, input: str, other: str) -> str:
    """Paddle's operator takes a number, where its function wants a tensor."""
    return f"{input} {_SIGNS[name]} {other}"


@spelling("F.one_hot")
def one_hot(tensor: str, num_classes: str) -> str:
    """Paddle's one_hot returns floats, where torch's returns int64."""
    return f'{F}.one_hot({tensor}, {num_classes}).astype("int64")'


@spelling("F.cross_entropy")
def classes_second(input: str, target: str, **options: str) -> str:
    """Paddle looks for the classes in the last dimension, and torch in the second."""
    return call(f"{F}.cross_entropy", input, target, **options, axis="1")
