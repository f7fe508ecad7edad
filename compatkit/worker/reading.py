"""Reads what a run has left: its result, variables, weights, and the tensors that it changed."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable
from typing import Any

from ..core.messages import Node, Report, Weight
from ..core.wire import ITEMSIZE, MAX_BYTES, Unchecked
from .adapters.base import Adapter
from .output import Output
from .probes.gradients import LATER
from .values import Encoder, byte_size, digest, find, holds_data
from .weights import Held, Weights

_SMALL = 4096
"""An unchanged tensor is sent whole up to this many bytes, and as a digest beyond."""
_TEMPORARY = re.compile(re.escape(tempfile.gettempdir()) + r"[/\\]\w*\w{8}")
_INERT: Node = {"kind": "opaque", "value": "weight", "inert": True}


class Reader:
    def __init__(
        self,
        adapter: Adapter,
        weights: Weights,
        output: Output,
        phase: Callable[[str], None],
        focus: list[int] | None,
    ) -> None:
        self._adapter, self._weights, self._output = adapter, weights, output
        self.encoder = Encoder(adapter, phase, focus)
        self._named: dict[str, Any] = {}
        self._before: dict[str, object] = {}

    def before_the_last_statement(self, variables: dict[str, Any]) -> None:
        kinds = self._adapter.tensor_types
        self._named = {k: t for name, v in variables.items() for k, t in find(kinds, v, name)}
        self._before = {name: self._fingerprint(t)[0] for name, t in self._named.items()}

    def settle(self, values: list[Any]) -> None:
        """Has the framework finish its work. Its errors are still the snippet's."""
        adapter = self._adapter
        found = () if adapter.eager else find(adapter.tensor_types, [values, self._named])
        adapter.settle([tensor for _, tensor in found])

    def _fingerprint(self, tensor: Any) -> tuple[object, Node | None]:
        """Something that changes when the tensor does, and the node that stands for it until then.

        One that cannot be read has its write counter, and no node.
        """
        adapter = self._adapter
        if not adapter.eager:
            return None, None
        try:
            node = adapter.describe(tensor)
            dtype, shape, size = node["dtype"], node["shape"], byte_size(node)
            if "sparse" not in node and dtype in ITEMSIZE and size <= MAX_BYTES:
                data = adapter.read(tensor)
                if size <= _SMALL:
                    return (dtype, shape, data), {**node, "data": data}
                node = {"kind": "tensor", "dtype": dtype, "shape": shape, "digest": digest(data)}
                return node, node
        except Unchecked:
            pass
        return adapter.version_of(tensor), None

    def state(self, weights: list[Held], grads: dict[str, Any]) -> Report:
        encoder, tensors = self.encoder, {}
        for name, tensor in self._named.items():
            after, node = self._fingerprint(tensor)
            changed = after != self._before[name]
            if self._weights.is_weight(tensor):  # it is compared as that, in torch's layout
                continue
            if changed or after is None:
                node = encoder.encode(tensor)
            elif node is None:
                continue
            elif "data" in node:
                encoder.admit(node)
            node["changed"] = changed if self._adapter.eager else None
            tensors[name] = node
        by_tensor = {id(w.tensor): grads.pop(w.key) for w in weights if w.key in grads}
        read = {each.key: self._weight(each, by_tensor) for each in weights}
        later = {id(w.tensor): grads.pop(w.key + LATER) for w in weights if w.key + LATER in grads}
        encoded = {name: encoder.encode(grad) for name, grad in grads.items()}
        for each in (w for w in weights if later.get(id(w.tensor)) is not None):
            encoded[each.key + LATER] = self._weight(each, later)["grad"]
        return {"tensors": tensors, "weights": read, "grads": encoded}

    def _weight(self, held: Held, grads: dict[int, Any]) -> Weight:
        grad = grads.get(id(held.tensor), self._adapter.grad_of(held.tensor))
        value, grad = (
            self.encoder.upright(held.part_of(each), held.transposed)
            for each in (held.tensor, grad)
        )
        weight: Weight = {"label": held.label, "drawn": False, "value": value, "grad": grad}
        if slot := held.slot:
            weight.update({"drawn": slot.drawn, "start": slot.start})
            if slot.init:
                weight["init"] = slot.init
        return weight

    def result(self, value: Any, has_weights: bool) -> Node:
        if isinstance(value, self._adapter.module_types) and has_weights:
            return {"kind": "module", "value": "module"}
        self.encoder.named = self._named
        try:
            return self.encoder.encode(value)
        finally:
            self.encoder.named = {}

    def variables_encoder(self, checkpoint: bool = False) -> Encoder:
        """What is merely kept is compared as the user means it, not as each framework holds it."""
        encoder = Encoder(self._adapter, self.encoder.phase, self.encoder.focus)

        def special(value: Any) -> Node | None:
            if isinstance(value, str) and not isinstance(value, self._adapter.device_types):
                return self.text(value)
            if not self._weights.is_weight(value):
                return None
            return _INERT if checkpoint else encoder.upright(value, self._weights.is_turned(value))

        encoder.special, encoder.digests = special, True
        return encoder

    def text(self, text: str) -> Node:
        node = self._output.as_node(_TEMPORARY.sub("a temporary name", text))
        is_plain = not node["values"] and not re.search(r"\d\.\d|torch|paddle|Place", text)
        return {"kind": "str", "value": node["value"]} if is_plain else node

    def variables(self, variables: dict[str, Any]) -> dict[str, Node]:
        adapter, encoder, nodes = self._adapter, self.variables_encoder(), {}
        for name, value in variables.items():
            try:
                node = encoder.encode(value)
            except Exception:
                node, encoder = (
                    {"kind": "opaque", "value": type(value).__name__},
                    self.variables_encoder(),
                )
            if holds_data(node):
                nodes[name] = node
            is_tensor = isinstance(value, adapter.tensor_types)
            if is_tensor and (grad := adapter.grad_of(value)) is not None:
                nodes[f"{name}.grad"] = encoder.upright(grad, self._weights.is_turned(value))
        return nodes
