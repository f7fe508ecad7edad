"""Writes tensors and a case's inputs as Python source."""

from __future__ import annotations

import collections
import inspect
import re

from ..core.inputs import all_nodes, as_array, imported_module
from ..core.literals import dict_source, list_source, literal, tuple_source
from ..core.messages import InputNode, Inputs, InputStep, Node
from ..core.syntax import package
from ..core.tensors import to_array, widen
from ..core.wire import ITEMSIZE
from ..worker.rebuild import _Rebuild

PERIOD = 13
"""A long tensor in which this many elements repeat is written as those alone."""
_PADDLE_AS_TORCH = [
    "import sys",
    "for _name in [_name for _name in sys.modules if _name.split('.')[0] == 'paddle']:",
    "    if torch is paddle:  # the carried code may import it too",
    "        sys.modules['torch' + _name[len('paddle'):]] = sys.modules[_name]",
]


def tensor_source(dtype: str, shape: list[int], data: bytes, library: str = "torch") -> str:
    """Source for a contiguous tensor. `library` is the name that the framework is bound to."""
    if not data:
        return f"{library}.zeros({shape}, dtype={library}.{dtype})"
    node: Node = {"kind": "tensor", "dtype": dtype, "shape": shape, "data": data}
    maker = "array" if library == "np" else "tensor"
    period = PERIOD * ITEMSIZE[dtype]
    if len(data) > 4 * period and data[period:] == data[:-period]:
        first = literal(widen(to_array(node).reshape(-1)[:PERIOD]).tolist())
        return f"{library}.{maker}(np.resize({first}, {shape}), dtype={library}.{dtype})"
    return f"{library}.{maker}({literal(widen(to_array(node)).tolist())}, dtype={library}.{dtype})"


class _Writer:
    """Writes the values of some inputs for one framework."""

    def __init__(self, inputs: Inputs, framework: str) -> None:
        self._storages, self._framework = inputs["storages"], framework
        self._uses = collections.Counter(node.get("storage") for node in all_nodes(inputs))
        self.bases: dict[str, str] = {}
        """The source of each flat tensor that the values are views of, by its variable."""

    def value(self, node: InputNode) -> str:
        kind, has_torch = node["kind"], self._framework != "numpy"
        if kind == "tensor":
            return self._tensor(node)
        if kind == "sequence":
            items = map(self.value, node["items"])
            if node["container"] == "size" and has_torch:
                return f"torch.Size({list_source(items)})"
            return list_source(items) if node["container"] == "list" else tuple_source(items)
        if kind == "dict":
            return dict_source(zip(node["keys"], map(self.value, node["items"])))
        if kind == "dtype":
            return f"{'torch' if has_torch else 'np'}.{node['value']}"
        if kind == "device" and "torch" in node and has_torch:
            return f"torch.device({node['torch']!r})"
        if kind == "module" and package(node["value"]) != "torch":
            return f"__import__({node['value']!r}, fromlist=['_'])"
        is_source = kind in ("literal", "built", "module")
        return str(node["value"]) if is_source else literal(node.get("value"))

    def _tensor(self, node: InputNode) -> str:
        library = "np" if self._framework == "numpy" or node.get("array") else "torch"
        data = self._storages[node["storage"]]
        elements = as_array(node, self._storages).tobytes() if data else b""
        if elements == data and self._uses[node["storage"]] == 1:
            text = tensor_source(node["dtype"], node["shape"], data, library)
        else:
            text = self._view(node, data, library)
        is_tracked = node.get("requires_grad") and library != "np"
        return f"{text}.requires_grad_()" if is_tracked else text

    def _view(self, node: InputNode, data: bytes, library: str) -> str:
        shape, strides, offset = node["shape"], node["strides"], node["offset"]
        size = ITEMSIZE[node["dtype"]]
        base = f"{'_array' if node.get('array') else '_memory'}{node['storage']}"
        self.bases[base] = tensor_source(node["dtype"], [len(data) // size], data, library)
        if library == "np":
            in_bytes = [stride * size for stride in strides]
            return f"np.lib.stride_tricks.as_strided({base}[{offset}:], {shape}, {in_bytes})"
        if self._framework == "paddle":
            offset *= size  # Paddle counts it in bytes
        return f"{base}.as_strided({shape}, {strides}, {offset})"

    def statement(self, step: InputStep) -> str:
        """The step's code with its data written in. A definition has a blank line around it."""
        given = {name: self.value(node) for name, node in step["values"].items()}
        code = re.sub(r"\b_given\d+", lambda found: given.get(found[0], found[0]), step["code"])
        return f"\n{code}\n" if code.startswith(("def ", "async def ", "class ", "@")) else code


def _import_statement(module: str, name: str) -> str:
    return f"import {module}" if name == module else f"import {module} as {name}"


def input_lines(inputs: Inputs | None, framework: str) -> list[str]:
    """The lines of a program that rebuilds `inputs=`, with layouts and shared memory."""
    if not inputs:
        return []
    writer, steps = _Writer(inputs, framework), inputs.get("steps", [])
    imports, body = list[str](), list[str]()
    for step in steps:
        is_library_import = step["kind"] != "code" and imported_module(step)
        (imports if is_library_import else body).append(writer.statement(step))
    for name, node in inputs["values"].items():
        if node["kind"] == "module":
            imports.append(_import_statement(node["value"], name))
        elif (text := writer.value(node)) != name:
            body.append(f"{name} = {text}")
    lines = [*dict.fromkeys(imports), *(f"{name} = {text}" for name, text in writer.bases.items())]
    if any("_Rebuild." in step["code"] for step in steps):
        lines += ["from typing import Any", "", inspect.getsource(_Rebuild)]
    if framework == "paddle" and any(step["kind"] == "code" for step in steps):
        lines += _PADDLE_AS_TORCH
    return [line for text in (*lines, *body) for line in text.split("\n")]
