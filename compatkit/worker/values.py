"""Turns Python values into trees of plain data, which can be sent to the judge."""

from __future__ import annotations

import collections
import contextlib
import io
import math
import types
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any

import numpy as np

from ..core.messages import Node
from ..core.tensors import digest, holds_data, sampled, transposed
from ..core.wire import ITEMSIZE, MAX_BYTES, MAX_NODES, Unchecked
from . import objects
from .adapters.base import NUMPY, Adapter

_SCALARS: tuple[type[Any], ...] = (bool, int, float, complex, str, bytes)
_HOLD_NO_TENSORS = (*_SCALARS, types.ModuleType, type(None))
_MAX_DEPTH = 40
_MAX_ALIASES = 100
"""Of the named tensors that share one memory, only this many are listed."""
_SAMPLE_BYTES = 2**21
"""About the most that is left of a tensor once it is `sampled`."""


def children(value: Any) -> list[tuple[Any, Any]] | None:
    """The keys and members of a container, or None for anything else."""
    if isinstance(value, (tuple, list, collections.deque, MappingView)):
        return list(enumerate(value))  # type: ignore[arg-type]
    if isinstance(value, Mapping) and not objects.is_machinery(value):
        with contextlib.suppress(Exception):  # it is closed, or is still being built
            return list(value.items())
    return None


def find(
    kinds: tuple[type, ...],
    value: Any,
    name: str = "",
    seen: set[int] | None = None,
    depth: int = 0,
) -> Iterator[tuple[str, Any]]:
    """Every instance of `kinds` in containers and the user's objects, with its expression."""
    if isinstance(value, kinds):
        yield name, value
    elif not isinstance(value, _HOLD_NO_TENSORS) and depth < _MAX_DEPTH:
        seen = set() if seen is None else seen
        if id(value) in seen:
            return
        seen.add(id(value))
        # A list is not copied, as many callers want only the first that is found.
        members = enumerate(value) if type(value) is list else children(value)
        step = "{}.{}" if members is None else "{}[{!r}]"
        for key, member in objects.own_attributes(value).items() if members is None else members:
            if not isinstance(member, _SCALARS):
                yield from find(kinds, member, step.format(name, key), seen, depth + 1)


def byte_size(node: Node) -> int:
    """The size of a tensor's elements."""
    return int(math.prod(node["shape"]) * ITEMSIZE.get(node["dtype"], 1))


def inert(name: str) -> Node:
    """The node of something that holds no data, such as a function."""
    return {"kind": "opaque", "value": name, "inert": True}


def _attributes_node(nodes: dict[str, Node]) -> Node:
    keys = list(map(repr, nodes))
    return {"kind": "dict", "attributes": True, "keys": keys, "items": list(nodes.values())}


def _set_node(members: set[Any] | frozenset[Any]) -> Node:
    def as_literal(member: Any) -> Any:
        if isinstance(member, tuple):  # such as a shape
            return tuple(map(as_literal, member))
        if member is None or isinstance(member, _SCALARS):
            return member
        raise TypeError

    try:
        return {"kind": "literal", "value": f"set({sorted(map(as_literal, members), key=repr)!r})"}
    except TypeError:
        return {"kind": "opaque", "value": "set of objects"}


class Encoder:
    """Makes nodes of values, and raises Unchecked before all of them together pass a limit.

    `phase` is `Run.phase`. With a `focus`, large tensors are `sampled`.
    """

    digests = False
    """Whether a tensor past the limit is sent as a digest, rather than refused."""

    def __init__(
        self,
        adapter: Adapter,
        phase: Callable[[str], None] = lambda name: None,
        focus: Sequence[int] | None = None,
    ) -> None:
        self.adapter, self.phase, self.focus = adapter, phase, focus
        self.spent = self._nodes = 0
        self._names_by_memory: dict[int, list[str]] | None = None
        self._open_objects: set[int] = set()
        self._pictures: dict[Any, Node] = {}

    def encode(self, value: Any, depth: int = 0) -> Node:
        """The node for any value."""
        self._count()
        if depth > _MAX_DEPTH:
            raise Unchecked(f"the result is nested over {_MAX_DEPTH} deep, or contains itself")
        if isinstance(value, self.adapter.tensor_types) and not isinstance(value, (str, bytes)):
            return self._tensor(self.adapter, value)
        if isinstance(value, (np.ndarray, np.number, np.bool_)):
            return self._tensor(NUMPY, value)
        return self.other(value, depth)

    def weight(self, tensor: Any, is_transposed: bool) -> Node:
        """Encodes a weight or its gradient, which may be None, in torch's layout."""
        if tensor is None:
            return self.encode(None)
        return self._tensor(self.adapter, tensor, is_transposed)

    def look_for_aliases_among(self, named: dict[str, Any]) -> None:
        """From now on, a tensor's node lists those of these tensors whose memory it shares."""
        if self.adapter.has_views:
            self._names_by_memory = collections.defaultdict(list)
            for name, tensor in named.items():
                if memory := self.adapter.memory_of(tensor):
                    self._names_by_memory[memory].append(name)

    # Limits

    def admit(self, node: Node) -> None:
        """Holds a tensor that was read already to the same limits."""
        self._count()
        self._spend(len(node["data"]))

    def _count(self) -> None:
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise Unchecked(f"the result holds over {MAX_NODES:,} separate values; use a tensor")

    def _spend(self, size: int) -> None:
        self.spent += size
        if self.spent > MAX_BYTES:
            raise Unchecked(
                f"{self.spent / 2**20:,.0f} MiB of data is over the limit of "
                f"{MAX_BYTES // 2**20} MiB; use a slice or a reduction"
            )

    # Each kind of value

    def _tensor(self, adapter: Adapter, tensor: Any, transpose: bool = False) -> Node:
        node = adapter.describe(tensor)
        if node["dtype"] not in ITEMSIZE:
            if adapter is NUMPY:  # strings, dates or objects
                return self.encode(tensor.tolist(), _MAX_DEPTH // 2)
            return {"kind": "opaque", "value": f"{node['dtype']} tensor"}
        size, is_sparse = byte_size(node), "sparse" in node
        if self.digests and self.spent + size > MAX_BYTES and not is_sparse:
            return {**node, "digest": digest(adapter.read(tensor))}
        self._spend(size if self.focus is None else min(size, _SAMPLE_BYTES))
        if is_sparse:
            self.phase("converting a sparse result")
        node["data"] = adapter.read(tensor)
        if is_sparse:
            self.phase("")
        if len(node["data"]) != size:
            raise Unchecked(f"a tensor's data does not fit its shape {node['shape']}")
        if size and self._names_by_memory is not None and adapter is self.adapter:
            node["aliases"] = self._names_by_memory[adapter.memory_of(tensor)][:_MAX_ALIASES]
        if transpose:
            node = transposed(node)
        return node if self.focus is None else sampled(node, self.focus)

    def other(self, value: Any, depth: int) -> Node:
        """Encodes anything but a tensor or an array."""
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
                    self._spend(len(value))
                return {"kind": kind.__name__, "value": kind(value)}
        if isinstance(value, (range, slice, type(...))):
            return {"kind": "literal", "value": repr(value)}
        if isinstance(value, (set, frozenset)):
            return _set_node(value)
        if (members := children(value)) is not None:
            return self._container(value, members, depth)
        return self._object(value, depth)

    def _container(self, value: Any, members: list[tuple[Any, Any]], depth: int) -> Node:
        items = [self.encode(member, depth + 1) for _, member in members]
        if isinstance(value, Mapping):
            keys = [self._key(key) for key, _ in members]
            node: Node = {"kind": "dict", "keys": keys, "items": items}
        else:
            fields = getattr(value, "_fields", None) or getattr(value, "__match_args__", None)
            container = "named tuple" if fields else "tuple" if isinstance(value, tuple) else "list"
            node = {"kind": "sequence", "container": container, "items": items}
        extra = {  # the user's own subclass of a container may have attributes too
            name: self.encode(attribute, depth + 1)
            for name, attribute in objects.own_attributes(value).items()
            if not any(attribute is member for _, member in members)
        }
        return _attributes_node({"items": node, **extra}) if extra else node

    def _key(self, key: Any) -> str:
        if isinstance(key, self.adapter.dtype_types):
            return f"torch.{self.adapter.dtype_name(key)}"
        return repr(tuple(key) if isinstance(key, tuple) else key)

    def _picture(self, figure: Any) -> Node:
        """A node that agrees with another only if their figures have the same pixels."""
        if figure not in self._pictures:
            node = self._pictures[figure] = {"kind": "opaque", "value": "picture"}
            with contextlib.suppress(Exception):  # it cannot be drawn
                figure.savefig(pixels := io.BytesIO(), format="rgba")
                node["digest"] = digest(pixels.getvalue())
        return self._pictures[figure]

    def _object(self, value: Any, depth: int) -> Node:
        """Its attributes that hold data. One that leads back to the object holds none."""
        name = type(value).__name__
        if id(value) in self._open_objects:
            return inert(name)
        if figure := objects.figure_of(value):
            return self._picture(figure)
        if (contents := objects.contents(value, self.adapter)) is None:
            return {"kind": "opaque", "value": name}
        self._open_objects.add(id(value))
        try:
            nodes = {key: self.encode(member, depth + 1) for key, member in contents.items()}
        finally:
            self._open_objects.remove(id(value))
        if not (kept := {key: node for key, node in nodes.items() if holds_data(node)}):
            return inert(name)
        node = _attributes_node(kept)
        if objects.is_frameworks(value) and not isinstance(value, self.adapter.module_types):
            node["loose"] = True
        return node
