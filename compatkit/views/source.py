"""Writes values as Python source."""

from __future__ import annotations

import inspect
import math
import re
from typing import Any

from ..core.inputs import as_array
from ..core.messages import InputNode, Inputs, InputStep, Node
from ..core.tensors import to_array, widen
from ..core.wire import ITEMSIZE
from ..worker.rebuild import _Rebuild

PERIOD = 13
"""A long tensor in which this many elements repeat is written as those alone."""
_ALIAS = [
    "import sys",
    "for _name in [_name for _name in sys.modules if _name.split('.')[0] == 'paddle']:",
    "    if torch is paddle:  # the carried code may import it too",
    "        sys.modules['torch' + _name[len('paddle'):]] = sys.modules[_name]",
]


def literal(value: Any) -> str:
    """Source for a plain value that needs no import, NaN and the infinities included."""
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
    return repr(value)


def tensor_source(dtype: str, shape: list[int], data: bytes, library: str = "torch") -> str:
    """A contiguous tensor; `library` is the name that the framework is bound to."""
    if not data:
        return f"{library}.zeros({shape}, dtype={library}.{dtype})"
    node: Node = {"kind": "tensor", "dtype": dtype, "shape": shape, "data": data}
    maker = "array" if library == "np" else "tensor"
    period = PERIOD * ITEMSIZE[dtype]
    if len(data) > 4 * period and data[period:] == data[:-period]:
        first = literal(widen(to_array(node).reshape(-1)[:PERIOD]).tolist())
        return f"{library}.{maker}(np.resize({first}, {shape}), dtype={library}.{dtype})"
    return f"{library}.{maker}({literal(widen(to_array(node)).tolist())}, dtype={library}.{dtype})"


def input_lines(inputs: Inputs | None, framework: str) -> list[str]:
    """Lines that rebuild `inputs=`, with layouts and shared memory. They may be indented."""
    if not inputs:
        return []
    storages, bases = inputs["storages"], dict[str, str]()
    steps = inputs.get("steps", [])
    uses = str([inputs["values"], steps]).count

    def tensor(node: InputNode) -> str:
        library = "np" if framework == "numpy" or node.get("array") else "torch"
        dtype, shape, data = node["dtype"], node["shape"], storages[node["storage"]]
        plain = as_array(node, storages).tobytes() if data else b""
        if plain == data and uses(f"'storage': {node['storage']},") == 1:
            text = tensor_source(dtype, shape, plain, library)
        else:
            prefix = "_array" if node.get("array") else "_memory"
            base, size = f"{prefix}{node['storage']}", ITEMSIZE[dtype]
            bases[base] = tensor_source(dtype, [len(data) // size], data, library)
            if library == "np":
                jumps = [stride * size for stride in node["strides"]]
                text = (
                    f"np.lib.stride_tricks.as_strided({base}[{node['offset']}:], {shape}, {jumps})"
                )
            else:  # Paddle counts the offset in bytes
                offset = node["offset"] * (size if framework == "paddle" else 1)
                text = f"{base}.as_strided({shape}, {node['strides']}, {offset})"
        tracked = node.get("requires_grad") and library != "np"
        return f"{text}.requires_grad_()" if tracked else text

    def source(node: InputNode) -> str:
        kind = node["kind"]
        if kind == "tensor":
            return tensor(node)
        if kind == "sequence":
            items = ", ".join(map(source, node["items"]))
            if node["container"] == "size" and framework != "numpy":
                return f"torch.Size([{items}])"
            comma = "," if len(node["items"]) == 1 else ""
            return f"[{items}]" if node["container"] == "list" else f"({items}{comma})"
        if kind == "dict":
            return (
                f"{{{', '.join(f'{k}: {source(v)}' for k, v in zip(node['keys'], node['items']))}}}"
            )
        if kind == "dtype":
            return f"{'np' if framework == 'numpy' else 'torch'}.{node['value']}"
        if kind == "device" and "torch" in node and framework != "numpy":
            return f"torch.device({node['torch']!r})"
        if kind == "module":
            name = node["value"]
            return (
                str(name)
                if name.split(".")[0] == "torch"
                else f"__import__({name!r}, fromlist=['_'])"
            )
        return str(node["value"]) if kind in ("literal", "built") else literal(node["value"])

    def statement(step: InputStep) -> list[str]:
        given = {name: source(node) for name, node in step["values"].items()}
        code = re.sub(r"\b_given\d+", lambda found: given.get(found[0], found[0]), step["code"])
        return code.split("\n")

    lines = [line for step in steps for line in statement(step)]
    lines += [f"{name} = {source(node)}" for name, node in inputs["values"].items()]
    head = [f"{name} = {text}" for name, text in bases.items()]
    if any("_Rebuild." in step["code"] for step in steps):
        head += ["from typing import Any", *inspect.getsource(_Rebuild).split("\n")]
    if framework == "paddle" and any(step["kind"] == "code" for step in steps):
        head += _ALIAS
    return [*head, *lines]
