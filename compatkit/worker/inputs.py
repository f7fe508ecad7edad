"""Rebuilds what `inputs=` described."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from .adapters.base import NUMPY, Adapter
from .wire import ITEMSIZE, Node


def as_array(node: Node, storages: list[bytes]) -> np.ndarray:
    """An input tensor's elements as raw items, in its layout."""
    raw = np.frombuffer(storages[node["storage"]], f"V{ITEMSIZE[node['dtype']]}")
    return np.asarray(NUMPY.view(raw, node["shape"], node["strides"], node["offset"]))


def build_inputs(adapter: Adapter, inputs: Node, namespace: dict[str, Any]) -> None:
    """Puts the inputs into `namespace`. Tensors that shared memory share it again."""
    bases: dict[tuple[int, str], Any] = {}

    def tensor(maker: Adapter, node: Node) -> Any:
        dtype, data = node["dtype"], inputs["storages"][node["storage"]]
        if not maker.eager or not data:  # a static program is fed values, and has no layouts
            plain = as_array(node, inputs["storages"]).tobytes() if data else b""
            made = maker.build(dtype, node["shape"], plain)
        else:
            key = node["storage"], maker.name
            if key not in bases:
                bases[key] = maker.build(maker.carrier(dtype), [len(data) // ITEMSIZE[dtype]], data)
            made = maker.view(bases[key], node["shape"], node["strides"], node["offset"])
            made = maker.reinterpret(made, dtype)
        if node.get("requires_grad"):
            maker.require_grad(made)
        return made

    def build(node: Node) -> Any:
        kind = node["kind"]
        if kind == "tensor":
            return tensor(NUMPY if node.get("array") else adapter, node)
        if kind == "sequence":
            return (list if node["container"] == "list" else tuple)(map(build, node["items"]))
        if kind == "dict":
            return dict(zip(map(eval, node["keys"]), map(build, node["items"])))
        if kind == "dtype":
            return adapter.dtype(node["value"])
        if kind == "module":
            return importlib.import_module(node["value"])
        return eval(node["value"]) if kind == "literal" else node["value"]

    namespace.update({name: build(node) for name, node in inputs["values"].items()})
