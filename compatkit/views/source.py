"""Writes values as Python source."""

from __future__ import annotations

import math
from typing import Any

from ..core.tensors import to_array, widen
from ..worker.inputs import as_array
from ..worker.wire import ITEMSIZE, Node


def literal(value: Any) -> str:
    """Source for a plain value that needs no import, NaN and the infinities included."""
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
    return repr(value)


def tensor_source(dtype: str, shape: list[int], data: bytes, library: str = "torch") -> str:
    """A contiguous tensor; `library` is the name that the framework is bound to."""
    if not data:
        return f"{library}.zeros({shape}, dtype={library}.{dtype})"
    node = {"kind": "tensor", "dtype": dtype, "shape": shape, "data": data}
    maker = "array" if library == "np" else "tensor"
    return f"{library}.{maker}({literal(widen(to_array(node)).tolist())}, dtype={library}.{dtype})"


def input_lines(inputs: Node | None, framework: str) -> list[str]:
    """Assignments that rebuild `inputs=`, with layouts and shared memory."""
    if not inputs:
        return []
    storages, bases = inputs["storages"], dict[str, str]()
    uses = str(inputs["values"]).count

    def tensor(node: Node) -> str:
        library = "np" if framework == "numpy" or node.get("array") else "torch"
        dtype, shape, data = node["dtype"], node["shape"], storages[node["storage"]]
        plain = as_array(node, storages).tobytes() if data else b""
        if plain == data and uses(f"'storage': {node['storage']},") == 1:
            text = tensor_source(dtype, shape, plain, library)
        else:
            base, size = f"_memory{node['storage']}", ITEMSIZE[dtype]
            bases[base] = tensor_source(dtype, [len(data) // size], data, library)
            if library == "np":
                steps = [stride * size for stride in node["strides"]]
                text = (
                    f"np.lib.stride_tricks.as_strided({base}[{node['offset']}:], {shape}, {steps})"
                )
            else:  # Paddle counts the offset in bytes
                offset = node["offset"] * (size if framework == "paddle" else 1)
                text = f"{base}.as_strided({shape}, {node['strides']}, {offset})"
        return text + ".requires_grad_()" * (bool(node.get("requires_grad")) and library != "np")

    def source(node: Node) -> str:
        kind = node["kind"]
        if kind == "tensor":
            return tensor(node)
        if kind == "sequence":
            items = ", ".join(map(source, node["items"]))
            comma = "," * (len(node["items"]) == 1)
            return f"[{items}]" if node["container"] == "list" else f"({items}{comma})"
        if kind == "dict":
            return (
                f"{{{', '.join(f'{k}: {source(v)}' for k, v in zip(node['keys'], node['items']))}}}"
            )
        if kind == "dtype":
            return f"{'np' if framework == 'numpy' else 'torch'}.{node['value']}"
        if kind == "module":
            name = node["value"]
            return (
                str(name)
                if name.split(".")[0] == "torch"
                else f"__import__({name!r}, fromlist=['_'])"
            )
        return str(node["value"]) if kind == "literal" else literal(node["value"])

    lines = [f"{name} = {source(node)}" for name, node in inputs["values"].items()]
    return [*(f"{name} = {text}" for name, text in bases.items()), *lines]
