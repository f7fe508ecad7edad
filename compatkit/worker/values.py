"""Python values to and from trees of plain data."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import math
import types
import zlib
from collections.abc import Callable, Iterator, Mapping, MappingView
from typing import Any

import numpy as np

from .adapters.base import NUMPY, Adapter
from .wire import ITEMSIZE, MAX_BYTES, MAX_NODES, Node, Unchecked

_SCALARS: tuple[type[Any], ...] = (bool, int, float, complex, str, bytes)
_MAX_DEPTH = 40


def attributes(value: Any) -> dict[str, Any] | None:
    """Those of a dataclass, a namespace, or an object of the snippet's own that is no layer."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    own = kind.__module__ == "__main__" and not any(
        base.__module__.partition(".")[0] in ("torch", "paddle") for base in kind.__mro__
    )
    if not (own or kind is types.SimpleNamespace) or isinstance(value, (type, tuple, list, dict)):
        return None
    names = [*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ())]
    return {name: getattr(value, name, None) for name in names}


def children(value: Any) -> list[tuple[Any, Any]] | None:
    """The keys and members of a container, or None for anything else."""
    if isinstance(value, (tuple, list, collections.deque)):
        return list(enumerate(value))
    if isinstance(value, Mapping):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, MappingView) else None  # type: ignore[arg-type]


def _hashed(value: Any) -> Any:
    """A set's member as built-in values, a shape as a tuple. Raises TypeError if it is not one."""
    if isinstance(value, tuple):
        return tuple(map(_hashed, value))
    if value is None or isinstance(value, _SCALARS):
        return value
    raise TypeError


def find(
    kinds: tuple[type, ...],
    value: Any,
    name: str = "",
    seen: set[int] | None = None,
    depth: int = 0,
) -> Iterator[tuple[str, Any]]:
    """Every instance of `kinds` inside `value`, with the expression that reaches it."""
    seen = set() if seen is None else seen
    if isinstance(value, kinds):
        yield name, value
    elif id(value) not in seen and depth < _MAX_DEPTH and not isinstance(value, _SCALARS):
        seen.add(id(value))
        members = children(value)
        step = "{}.{}" if members is None else "{}[{!r}]"
        for key, member in (attributes(value) or {}).items() if members is None else members:
            if not isinstance(member, _SCALARS):
                yield from find(kinds, member, step.format(name, key), seen, depth + 1)


def byte_size(node: Node) -> int:
    return int(math.prod(node["shape"]) * ITEMSIZE.get(node["dtype"], 1))


def _checked_size(node: Node) -> int:
    if len(node["data"]) != byte_size(node):
        raise Unchecked(f"a tensor's data does not fit its shape {node['shape']}")
    return len(node["data"])


def digest(data: bytes) -> int:
    return zlib.crc32(data) << 32 | zlib.adler32(data)


class Encoder:
    """Makes result trees, and refuses before the size limits are passed."""

    def __init__(self, adapter: Adapter, phase: Callable[[str], None] = lambda name: None) -> None:
        self.adapter = adapter
        self.phase = phase
        self.named: dict[str, Any] = {}
        """The tensors that a result is checked against for shared memory."""
        self.spent = self._nodes = 0
        self._inside: set[int] = set()

    def encode(self, value: Any, depth: int = 0) -> Node:
        self._count()
        if depth > _MAX_DEPTH:
            raise Unchecked(f"the result is nested over {_MAX_DEPTH} deep, or contains itself")
        if isinstance(value, self.adapter.tensor_types) and not isinstance(value, (str, bytes)):
            return self.tensor(self.adapter, value)
        if isinstance(value, (np.ndarray, np.number, np.bool_)):
            return self.tensor(NUMPY, value)
        return self.other(value, depth)

    def _count(self) -> None:
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise Unchecked(f"the result holds over {MAX_NODES:,} separate values; use a tensor")

    def admit(self, node: Node) -> None:
        """Holds a tensor that was read already to the same limits."""
        self._count()
        self.spend(_checked_size(node))

    def other(self, value: Any, depth: int) -> Node:
        if isinstance(value, self.adapter.dtype_types):
            return {"kind": "dtype", "value": self.adapter.dtype_name(value)}
        if isinstance(value, self.adapter.device_types):
            on_gpu = "gpu" in str(value) or "cuda" in str(value)
            return {"kind": "device", "value": "gpu" if on_gpu else "cpu"}
        if value is None:
            return {"kind": "None", "value": None}
        for kind in _SCALARS:
            if isinstance(value, kind):
                if isinstance(value, (str, bytes)):
                    self.spend(len(value))
                return {"kind": kind.__name__, "value": kind(value)}
        if isinstance(value, (range, slice, type(...))):
            return {"kind": "literal", "value": repr(value)}
        if isinstance(value, (set, frozenset)):
            with contextlib.suppress(TypeError):
                return {
                    "kind": "literal",
                    "value": f"set({sorted(map(_hashed, value), key=repr)!r})",
                }
        members = children(value)
        if members is None:
            return self._object(value, depth)
        items = [self.encode(member, depth + 1) for _, member in members]
        if not isinstance(value, Mapping):
            fields = getattr(value, "_fields", None) or getattr(value, "__match_args__", None)
            container = "named tuple" if fields else "tuple" if isinstance(value, tuple) else "list"
            return {"kind": "sequence", "container": container, "items": items}
        return {"kind": "dict", "keys": [repr(key) for key, _ in members], "items": items}

    def _object(self, value: Any, depth: int) -> Node:
        """Its attributes that hold data. One that leads back to the object holds none."""
        nodes = {}
        if id(value) not in self._inside:
            self._inside.add(id(value))
            nodes = {k: self.encode(v, depth + 1) for k, v in (attributes(value) or {}).items()}
            self._inside.remove(id(value))
        if not (kept := {repr(name): node for name, node in nodes.items() if holds_data(node)}):
            return {"kind": "opaque", "value": type(value).__name__}
        return {"kind": "dict", "attributes": True, "keys": [*kept], "items": [*kept.values()]}

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > MAX_BYTES:
            raise Unchecked(
                f"{self.spent / 2**20:,.0f} MiB of data is over the limit of "
                f"{MAX_BYTES // 2**20} MiB; use a slice or a reduction"
            )

    def tensor(self, adapter: Adapter, tensor: Any) -> Node:
        node = adapter.describe(tensor)
        if node["dtype"] not in ITEMSIZE:
            return {"kind": "opaque", "value": f"{node['dtype']} tensor"}
        self.spend(byte_size(node))
        if "sparse" in node:
            self.phase("converting a sparse result")
        node.update(kind="tensor", data=adapter.read(tensor))
        if "sparse" in node:
            self.phase("")
        if _checked_size(node) and self.named and adapter is self.adapter and adapter.eager:
            node["aliases"] = [
                n for n, other in self.named.items() if adapter.shares(tensor, other)
            ]
        return node

    def upright(self, tensor: Any, transposed: bool) -> Node:
        """Encodes a weight in torch's layout."""
        node = self.encode(tensor)
        if transposed and "data" in node:
            items = np.frombuffer(node["data"], f"V{ITEMSIZE[node['dtype']]}")
            node.update(data=items.reshape(node["shape"]).T.tobytes(), shape=node["shape"][::-1])
            del node["strides"], node["offset"]
        return node


def holds_data(node: Node) -> bool:
    """False for a function, an optimizer, or a container of nothing else."""
    if node.get("items"):
        return any(map(holds_data, node["items"]))
    return bool(node["kind"] != "opaque" or node["value"].endswith(" tensor"))
