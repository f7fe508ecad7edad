"""Packs the caller's values for the trip to a worker, layout and shared memory included."""

from __future__ import annotations

import ast
import importlib
import keyword
import re
import sys
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..worker.adapters.base import NUMPY, Adapter
from ..worker.values import Encoder
from ..worker.wire import ITEMSIZE, MAX_BYTES, Node, Unchecked
from .errors import UsageError


def _adapter_for(value: Any) -> Adapter:
    """Imports a framework's adapter only for a value that came from that framework."""
    for kind in type(value).__mro__:
        name = kind.__module__.partition(".")[0]
        if name in ("torch", "paddle") and name in sys.modules:
            module = importlib.import_module(f"compatkit.worker.adapters.{name}")
            adapter: Adapter = getattr(module, name.title())()
            return adapter
    return NUMPY


class _Packer(Encoder):
    def __init__(self) -> None:
        super().__init__(NUMPY)
        self.storages: list[bytes] = []
        self._by_address: dict[tuple[int, str], int] = {}

    def encode(self, value: Any, depth: int = 0) -> Node:
        if isinstance(value, types.ModuleType):
            return {"kind": "module", "value": value.__name__}
        if isinstance(value, type) and issubclass(value, np.generic):
            value = np.dtype(value)
        elif isinstance(value, (np.number, np.bool_)):
            value = value.item()
        self.adapter = _adapter_for(value)
        node = super().encode(value, depth)
        if node["kind"] == "opaque" or node.get("attributes"):
            raise Unchecked(
                f"a {type(value).__name__} cannot be sent. Pass arrays, tensors, dtypes and plain "
                "values, and define functions and modules in the snippet"
            )
        if not all(_is_literal(key) for key in node.get("keys", ())):
            raise Unchecked("a dict's keys must be plain values")
        return node

    def tensor(self, adapter: Adapter, tensor: Any) -> Node:
        node = adapter.describe(tensor)
        if node["dtype"] not in ITEMSIZE or "sparse" in node:
            raise Unchecked(f"{node.get('sparse', node['dtype'])} tensors cannot be sent")
        shape, strides, size = node["shape"], node["strides"], ITEMSIZE[node["dtype"]]
        length = node["offset"] + 1 + sum((n - 1) * step for n, step in zip(shape, strides))
        # torch has no negative strides, so a reversed array travels as a contiguous copy.
        laid_out = 0 not in shape and min(strides, default=0) >= 0
        found = adapter.storage(tensor, length) if laid_out else None
        if found is None:
            self.spend(int(np.prod(shape)) * size)
            contiguous = [int(np.prod(shape[at + 1 :])) for at in range(len(shape))]
            node.update(strides=contiguous, offset=0, storage=len(self.storages))
            self.storages.append(adapter.read(tensor))
        else:
            at = self._by_address.setdefault((found[0], node["dtype"]), len(self.storages))
            self.storages += [b""] * (at == len(self.storages))
            if length * size > len(self.storages[at]):
                self.spend(length * size - len(self.storages[at]))
                self.storages[at] = adapter.read(found[1])
            node["storage"] = at
        node.pop("array", None)
        return {**node, "kind": "tensor"}


def _is_literal(text: str) -> bool:
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return False
    return True


def pack(values: Mapping[str, Any] | None, code: str = "", onto: Node | None = None) -> Node | None:
    """Arrays become tensors, except those that `code` hands to `from_numpy` or `to_tensor`.

    `onto` is an earlier result, which is extended.
    """
    if values is not None and not isinstance(values, Mapping):
        raise UsageError(f"inputs= is a dict of names and values, not {type(values).__name__}")
    if not values:
        return onto
    packer, nodes = _Packer(), dict(onto["values"] if onto else {})
    packer.storages += onto["storages"] if onto else []
    for name, value in values.items():
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
            raise UsageError(f"input {name!r} needs a name that Python code can use")
        try:
            nodes[name] = node = packer.encode(value)
        except Unchecked as reason:
            hint = " (a view counts with the memory before it)" * (
                f"{MAX_BYTES >> 20} MiB" in str(reason)
            )
            raise UsageError(f"input {name!r}: {reason}{hint}") from None
        converted = re.search(rf"\b(from_numpy|to_tensor|tensor)\(\s*{name}\s*[,)]", code)
        if converted and isinstance(value, np.ndarray):
            node["array"] = True
    return {"values": nodes, "storages": packer.storages}
