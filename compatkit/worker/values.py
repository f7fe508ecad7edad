"""Python values as trees of plain data."""

from __future__ import annotations

import collections
import contextlib
import math
import types
import zlib
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any

import numpy as np

from ..core.messages import Node
from ..core.wire import ITEMSIZE, MAX_BYTES, MAX_NODES, Unchecked
from . import objects
from .adapters.base import NUMPY, Adapter

_SCALARS: tuple[type[Any], ...] = (bool, int, float, complex, str, bytes)
_BARREN = (*_SCALARS, types.ModuleType, type(None))
_MAX_DEPTH = 40
_SAMPLE = 2**18
"""About this many elements stand for a larger tensor in a second run."""


def children(value: Any) -> list[tuple[Any, Any]] | None:
    """The keys and members of a container, or None for anything else."""
    if isinstance(value, (tuple, list, collections.deque)):
        return list(enumerate(value))
    if isinstance(value, Mapping) and not objects.is_machinery(value):
        with contextlib.suppress(Exception):  # it is closed, or is still being built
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
    """Every instance of `kinds` in containers and the user's objects, with its expression."""
    seen = set() if seen is None else seen
    if isinstance(value, kinds):
        yield name, value
    elif not isinstance(value, _BARREN) and id(value) not in seen and depth < _MAX_DEPTH:
        seen.add(id(value))
        members = children(value)
        step = "{}.{}" if members is None else "{}[{!r}]"
        for key, member in objects.own_attributes(value).items() if members is None else members:
            if not isinstance(member, _SCALARS):
                yield from find(kinds, member, step.format(name, key), seen, depth + 1)


def byte_size(node: Node) -> int:
    return int(math.prod(node["shape"]) * ITEMSIZE.get(node["dtype"], 1))


def digest(data: bytes) -> int:
    return zlib.crc32(data) << 32 | zlib.adler32(data)


def sampled(node: Node, focus: Sequence[int]) -> Node:
    """A large tensor as a vector of some of its elements, the same ones in every run."""
    count = math.prod(node.get("shape", ()))
    if "data" not in node or count <= 4 * _SAMPLE:
        return node
    positions = np.append(np.arange(0, count, count // _SAMPLE | 1), np.array(focus, int) % count)
    items = np.frombuffer(node["data"], f"V{ITEMSIZE[node['dtype']]}")[positions]
    return {**node, "shape": [len(items)], "strides": [1], "offset": 0, "data": items.tobytes()}


def transposed(node: Node) -> Node:
    items = np.frombuffer(node["data"], f"V{ITEMSIZE[node['dtype']]}").reshape(node["shape"])
    turned: Node = {**node, "data": items.T.tobytes(), "shape": node["shape"][::-1]}
    turned.pop("strides", None)
    turned.pop("offset", None)
    return turned


def holds_data(node: Node) -> bool:
    """False for a function, an optimiser, or a container of nothing else."""
    if node.get("items"):
        return any(map(holds_data, node["items"]))
    return not node.get("inert")


class Encoder:
    """Makes result trees, and refuses before the size limits are passed."""

    def __init__(
        self,
        adapter: Adapter,
        phase: Callable[[str], None] = lambda name: None,
        focus: Sequence[int] | None = None,
    ) -> None:
        self.adapter, self.phase, self.focus = adapter, phase, focus
        self.named: dict[str, Any] = {}
        """The tensors that a result is checked against for shared memory."""
        self.special: Callable[[Any], Node | None] | None = None
        """Has the first say on every value."""
        self.digests = False
        """Whether a tensor past the limit is sent as a digest, rather than refused."""
        self.spent = self._nodes = 0
        self._inside: set[int] = set()

    def encode(self, value: Any, depth: int = 0) -> Node:
        self._count()
        if depth > _MAX_DEPTH:
            raise Unchecked(f"the result is nested over {_MAX_DEPTH} deep, or contains itself")
        if self.special and (node := self.special(value)):
            return node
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
        self.spend(len(node["data"]))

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
            try:
                members = sorted(map(_hashed, value), key=repr)
            except TypeError:
                return {"kind": "opaque", "value": "set of objects"}
            return {"kind": "literal", "value": f"set({members!r})"}
        if (inside := children(value)) is None:
            return self._object(value, depth)
        items = [self.encode(member, depth + 1) for _, member in inside]
        if isinstance(value, Mapping):
            keys = [self._key(key) for key, _ in inside]
            node: Node = {"kind": "dict", "keys": keys, "items": items}
        else:
            fields = getattr(value, "_fields", None) or getattr(value, "__match_args__", None)
            container = "named tuple" if fields else "tuple" if isinstance(value, tuple) else "list"
            node = {"kind": "sequence", "container": container, "items": items}
        if extra := objects.own_attributes(value):  # the user's own subclass of a container
            extra = {k: v for k, v in extra.items() if not any(v is each for _, each in inside)}
        if not extra:
            return node
        items = [node, *(self.encode(each, depth + 1) for each in extra.values())]
        keys = list(map(repr, ["items", *extra]))
        return {"kind": "dict", "attributes": True, "keys": keys, "items": items}

    def _key(self, key: Any) -> str:
        if isinstance(key, self.adapter.dtype_types):
            return f"torch.{self.adapter.dtype_name(key)}"
        return repr(tuple(key) if isinstance(key, tuple) else key)

    def _object(self, value: Any, depth: int) -> Node:
        """Its attributes that hold data. One that leads back to the object holds none."""
        name = type(value).__name__
        if id(value) in self._inside:
            return {"kind": "opaque", "value": name, "inert": True}
        if (inside := objects.contents(value, self.adapter)) is None:
            return {"kind": "opaque", "value": name}
        self._inside.add(id(value))
        try:
            nodes = {repr(key): self.encode(member, depth + 1) for key, member in inside.items()}
        finally:
            self._inside.remove(id(value))
        if not (kept := {key: node for key, node in nodes.items() if holds_data(node)}):
            return {"kind": "opaque", "value": name, "inert": True}
        node: Node = {
            "kind": "dict",
            "attributes": True,
            "keys": [*kept],
            "items": [*kept.values()],
        }
        if objects.is_frameworks(value) and not isinstance(value, self.adapter.module_types):
            node["loose"] = True
        return node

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
            if adapter is NUMPY:  # strings, dates or objects
                return self.encode(tensor.tolist(), _MAX_DEPTH // 2)
            return {"kind": "opaque", "value": f"{node['dtype']} tensor"}
        size = byte_size(node)
        if self.digests and self.spent + size > MAX_BYTES and "sparse" not in node:
            return {**node, "digest": digest(adapter.read(tensor))}
        self.spend(size if self.focus is None else min(size, 8 * _SAMPLE))
        if "sparse" in node:
            self.phase("converting a sparse result")
        node["data"] = adapter.read(tensor)
        if "sparse" in node:
            self.phase("")
        if len(node["data"]) != size:
            raise Unchecked(f"a tensor's data does not fit its shape {node['shape']}")
        if size and self.named and adapter is self.adapter and adapter.eager:
            node["aliases"] = [
                n for n, other in self.named.items() if adapter.shares(tensor, other)
            ]
        return node if self.focus is None else sampled(node, self.focus)

    def upright(self, tensor: Any, is_transposed: bool) -> Node:
        """Encodes a weight in torch's layout."""
        if tensor is None:
            return self.encode(None)
        if not is_transposed:
            return self.tensor(self.adapter, tensor)
        focus, self.focus = self.focus, None
        try:
            node = self.tensor(self.adapter, tensor)
        finally:
            self.focus = focus
        node = transposed(node) if "data" in node else node
        return node if focus is None else sampled(node, focus)
