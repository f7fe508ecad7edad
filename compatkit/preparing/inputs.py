"""Packs the caller's values for the trip to a worker, layout and shared memory included.

Data becomes a tree of nodes. Everything else, and data that is reached twice, is made by steps.
"""

from __future__ import annotations

import ast
import enum
import importlib
import math
import sys
import types
from collections.abc import Mapping, MappingView, Sequence
from typing import Any

import numpy as np

from ..core.arrays import storage_length
from ..core.errors import UsageError
from ..core.inputs import imported_module
from ..core.messages import InputNode, Inputs
from ..core.syntax import package
from ..core.wire import ITEMSIZE, MAX_BYTES, MAX_NODES, Unchecked
from ..worker import snapshots
from ..worker.adapters.base import NUMPY, Adapter
from .carry.classes import carry_class
from .carry.functions import carry_function, undecorated
from .carry.imports import carry_import, carry_module, is_importable, is_installed
from .carry.layers import carry_layer
from .carry.objects import carry_object
from .carry.steps import Refused, Steps, inside, is_variable_name
from .carry.variables import Variables

_SCALARS = (bool, int, float, complex, str, bytes)
_UNNAMED = {types.MethodType: "MethodType", type(None): "NoneType"}


class NotebookInputs(dict[str, Any]):
    """Inputs for a cell, which shares its globals with the functions defined in `namespace`."""

    def __init__(self, values: Mapping[str, Any], namespace: dict[str, Any]) -> None:
        super().__init__(values)
        self.namespace = namespace


def _adapter_for(value: Any) -> Adapter:
    """The adapter of the framework that `value` is from. No other one is imported."""
    for kind in type(value).__mro__:
        name = package(kind.__module__)
        if name in ("torch", "paddle") and name in sys.modules:
            module = importlib.import_module(f"compatkit.worker.adapters.{name}")
            adapter: Adapter = getattr(module, name.title())()
            return adapter
    return NUMPY


def _is_literal(value: Any) -> bool:
    try:
        return bool(type(ast.literal_eval(repr(value))) is type(value))
    except (ValueError, SyntaxError):
        return False


def _built(expression: str) -> InputNode:
    """The node of a value that is an expression in the variables of the steps."""
    return {"kind": "built", "value": expression}


def _simple(value: Any, adapter: Adapter) -> InputNode | None:
    """The node of a value that holds no others and has no identity to keep."""
    if value is None:
        return {"kind": "None", "value": None}
    if isinstance(value, adapter.dtype_types):
        return {"kind": "dtype", "value": adapter.dtype_name(value)}
    if isinstance(value, adapter.device_types):
        on_gpu = "gpu" in str(value) or "cuda" in str(value)
        spelling = {"torch": str(value)} if adapter.name == "torch" else {}
        return {"kind": "device", "value": "gpu" if on_gpu else "cpu", **spelling}
    if isinstance(value, _SCALARS) and not isinstance(value, enum.Enum):
        kind: Any = next(each for each in _SCALARS if isinstance(value, each))
        if type(value) is kind or is_importable(type(value).__module__):
            return {"kind": kind.__name__, "value": kind(value)}
    bounds = (value.start, value.stop, value.step) if isinstance(value, slice) else None
    if isinstance(value, (range, type(...))) or (bounds and _is_literal(bounds)):
        return {"kind": "literal", "value": repr(value)}
    return None


class _Packer(Steps):
    """Encodes values as nodes, and writes steps for those that no node can describe."""

    def __init__(self, values: Mapping[str, Any], onto: Inputs, codes: Sequence[str]) -> None:
        notebook = values.namespace if isinstance(values, NotebookInputs) else None
        earlier = onto.get("steps", [])
        taken = [*onto["values"], *onto.get("shared", ()), *(step["subject"] for step in earlier)]
        super().__init__(earlier, Variables(values, notebook, codes, taken))
        self.storages = list(onto["storages"])
        self.reached_twice: set[int] = set()
        """The ids of the lists, dicts, sets and tensors that are reached more than once."""
        self._met: dict[int, Any] = {}
        self._by_address: dict[tuple[int, str], int] = {}
        self._alive: list[Any] = []
        self._bytes = self._nodes = 0

    def has_met(self, value: Any) -> bool:
        return id(value) in self._met or self.expression_for(value) is not None

    def encode(self, value: Any, as_is: bool) -> InputNode:
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise Refused(f"it holds over {MAX_NODES:,} separate values; use a tensor")
        if isinstance(value, (np.number, np.bool_)):
            if as_is:
                made = f"{self.text(type(value))}({self.text(value.item())})"
                return _built(self.make(value, made))
            value = value.item()
        elif isinstance(value, type) and issubclass(value, np.generic) and not as_is:
            value = np.dtype(value)
        adapter = _adapter_for(value)
        if not (as_is and isinstance(value, np.dtype)) and (node := _simple(value, adapter)):
            self._spend(len(value) if isinstance(value, (str, bytes)) else 0)
            return node
        if isinstance(value, np.ndarray) and not as_is:
            return self._tensor(NUMPY, value)
        if isinstance(value, types.ModuleType) and not as_is and is_installed(value):
            return {"kind": "module", "value": value.__name__}
        if id(value) in self.makers and not self.expression_for(value):
            self.encode(self.makers[id(value)], as_is)
        if name := self.expression_for(value):
            return _built(name)
        if isinstance(value, adapter.tensor_types) or type(value) in (list, dict, set):
            return self._mutable(value, adapter, as_is)
        if type(value) is tuple or (adapter is not NUMPY and isinstance(value, (tuple, list))):
            container = "size" if type(value).__name__ == "Size" else "tuple"
            items = [self.encode(item, as_is) for item in value]
            return {"kind": "sequence", "container": container, "items": items}
        if isinstance(value, (MappingView, types.MappingProxyType)):
            copy: Any = dict if isinstance(value, Mapping) else list
            return self.encode(copy(value), as_is)
        return _built(self._carry(value, adapter, as_is))

    def _carry(self, value: Any, adapter: Adapter, as_is: bool) -> str:
        """Writes the steps for a value that is not data, and returns an expression for it."""
        if isinstance(value, types.ModuleType):
            return carry_module(self, value)
        if isinstance(value, adapter.module_types):
            if adapter.name != "torch":
                raise Refused("only torch's modules can be sent; make a Paddle layer in the code")
            return carry_layer(self, value)
        if isinstance(value, type) and value in _UNNAMED:
            return f"{self.text(types)}.{_UNNAMED[value]}"
        is_code = isinstance(value, type) or hasattr(type(value), "__get__") or callable(value)
        if (is_code or adapter is not NUMPY) and (name := carry_import(self, value)):
            return name
        if isinstance(value, type):
            return carry_class(self, value)
        if isinstance(value, types.FunctionType) or undecorated(value) is not None:
            return carry_function(self, value)
        if name := carry_object(self, value, as_is) or carry_import(self, value):
            return name
        raise Refused(f"a {type(value).__name__} cannot be sent, as no module holds it")

    def _mutable(self, value: Any, adapter: Adapter, as_is: bool) -> InputNode:
        """Encodes a tensor, list, dict or set. One that is reached twice gets a variable."""
        if id(value) in self._met:
            self.reached_twice.add(id(value))
            self.needs_second_pass = True
            return _built("None")
        is_shared = id(value) in self.reached_twice
        if isinstance(value, adapter.tensor_types):
            return self._tensor_or_parameter(value, adapter, as_is, is_shared)
        if is_shared or (not isinstance(value, list) and not all(map(_is_literal, value))):
            return _built(self._container_steps(value, as_is))
        self._met[id(value)] = value
        if isinstance(value, list):
            items = [self.encode(item, as_is) for item in value]
            return {"kind": "sequence", "container": "list", "items": items}
        if isinstance(value, set):
            return {"kind": "literal", "value": f"set({sorted(value, key=repr)!r})"}
        items = []
        for key, item in value.items():
            with inside(repr(key)):
                items.append(self.encode(item, as_is))
        return {"kind": "dict", "keys": [*map(repr, value)], "items": items}

    def _tensor_or_parameter(
        self, value: Any, adapter: Adapter, as_is: bool, is_shared: bool
    ) -> InputNode:
        node = self._tensor(adapter, value)
        if isinstance(value, np.ndarray):
            node["array"] = True
        elif type(value).__name__ == "Parameter" and (as_is or is_shared):
            data = self.data({**node, "requires_grad": False})
            made = f"{self.text(type(value))}({data}, requires_grad={node['requires_grad']})"
            return _built(self.make(value, made, "layer"))
        if is_shared:
            return _built(self.make(value, self.data(node)))
        self._met[id(value)] = value
        return node

    def _container_steps(self, value: Any, as_is: bool) -> str:
        """Makes a list, dict or set empty and then fills it, as it may hold itself."""
        name = self.make(value, f"{type(value).__name__}()")
        members = sorted(value, key=repr) if isinstance(value, set) else value
        items = list(members.items() if isinstance(members, dict) else members)
        method = "extend" if isinstance(value, list) else "update"
        self.add(name, f"{name}.{method}({self.text(items, as_is)})")
        return name

    def _spend(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_BYTES:
            raise Refused(
                f"{self._bytes / 2**20:,.0f} MiB of data is over the limit of {MAX_BYTES >> 20} "
                "MiB; use a slice or a reduction (a view counts with the memory before it)"
            )

    def _tensor(self, adapter: Adapter, tensor: Any) -> InputNode:
        """The node of a tensor, whose memory is put among the storages."""
        self._alive.append(tensor)  # or a temporary's address could be used again
        node: InputNode = dict(adapter.describe(tensor))
        if node["dtype"] not in ITEMSIZE or "sparse" in node:
            raise Refused(f"{node.get('sparse', node['dtype'])} tensors cannot be sent")
        if adapter.name == "torch" and tensor._backward_hooks:
            raise Refused("a tensor has a hook. Add that in the compared code instead")
        shape, strides, size = node["shape"], node["strides"], ITEMSIZE[node["dtype"]]
        length = storage_length(shape, strides, node["offset"])
        # torch has no negative strides, so a reversed array travels as a contiguous copy.
        laid_out = 0 not in shape and min(strides, default=0) >= 0
        found = adapter.storage(tensor, length) if laid_out else None
        if found is None:
            self._spend(math.prod(shape) * size)
            contiguous = [math.prod(shape[at + 1 :]) for at in range(len(shape))]
            node.update(strides=contiguous, offset=0, storage=len(self.storages))
            self.storages.append(adapter.read(tensor))
        else:
            at = self._by_address.setdefault((found[0], node["dtype"]), len(self.storages))
            if at == len(self.storages):
                self.storages.append(b"")
            if length * size > len(self.storages[at]):
                self._spend(length * size - len(self.storages[at]))
                self.storages[at] = adapter.read(found[1])
            node["storage"] = at
        if node.pop("array", None):
            node["numpy"] = True
        return {**node, "kind": "tensor"}

    def encode_input(self, name: str, value: Any) -> InputNode:
        """Encodes one of the caller's values. Raises UsageError if it cannot be sent."""
        self.input = name
        try:
            node = self.encode(value, as_is=False)
            self.write_postponed()
        except (Refused, Unchecked) as reason:
            trail = getattr(reason, "trail", [])
            where = f" (in {' > '.join(trail[-6:])})" if trail else ""
            raise UsageError(f"input {name!r}{where}: {reason}") from None
        except RecursionError:
            raise UsageError(f"input {name!r}: it is nested too deeply to be sent") from None
        return node


def pack(
    values: Mapping[str, Any] | None, onto: Inputs | None = None, codes: Sequence[str] = ()
) -> Inputs | None:
    """The message for `inputs=`.

    `onto` is an earlier result, which is extended. `codes` are the snippets that will get the
    inputs; carried functions keep clear of the names that those assign.
    """
    if values is not None and not isinstance(values, Mapping):
        raise UsageError(f"inputs= is a dict of names and values, not {type(values).__name__}")
    if not values:
        return onto
    for name in values:
        if not is_variable_name(name):
            raise UsageError(f"input {name!r} needs a name that Python code can use")
    onto = onto or Inputs(values={}, storages=[])
    packer = _Packer(values, onto, codes)
    nodes = {name: packer.encode_input(name, value) for name, value in values.items()}
    if packer.needs_second_pass:
        first, packer = packer, _Packer(values, onto, codes)
        packer.reached_twice, packer.makers = first.reached_twice, first.makers
        nodes = {name: packer.encode_input(name, value) for name, value in values.items()}
        if packer.needs_second_pass:
            raise UsageError(f"the inputs {', '.join(values)} change while they are being read")
    # An input that is not the notebook's variable of its name replaces that variable.
    notebook = packer.variables.notebook or {}
    replaced = {name for name in values if values[name] is not notebook.get(name)}
    variables = {name: _built(name) for name in packer.from_notebook if name not in replaced}
    nodes = variables | {name: node for name, node in nodes.items() if name not in variables}
    packed = Inputs(values=onto["values"] | nodes, storages=packer.storages)
    for subject, code in packer.final:
        packer.add(subject, code)
    if packer.steps:
        packed["steps"] = packer.steps
    read = packer.variables.read_by_functions
    if "shared" in onto or (read and isinstance(values, NotebookInputs)):
        packed["shared"] = [*onto.get("shared", ()), *read]
    imported = (imported_module(step) for step in packer.steps if step["kind"] == "code")
    if own_modules := list(filter(None, imported)):
        packed["modules"] = snapshots.take(own_modules)
    return packed
