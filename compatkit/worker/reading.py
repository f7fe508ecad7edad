"""Reads what a run has left: its result, variables and weights, and the tensors that it changed."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from ..core.messages import LATER, Node, Report, Weight
from ..core.tensors import digest, holds_data
from ..core.wire import ITEMSIZE, MAX_BYTES, Unchecked
from .adapters.base import Adapter
from .output import Output
from .values import Encoder, byte_size, find, inert
from .weights import Held, Weights

RESULT_FIELDS = ("result", "variables", "private", "tensors", "weights", "grads", "files")
"""The fields of a report that only a run which returned may have."""

_SMALL = 4096
"""An unchanged tensor is sent whole up to this many bytes, and as a digest beyond."""
_TEMPORARY = re.compile(re.escape(tempfile.gettempdir()) + r"[/\\]\w*\w{8}")
_FORMATTED = re.compile(r"\d\.\d|torch|paddle|Place")
"""Text with a float, a dtype or a device, which two sides may write in their own ways."""


class Reader:
    """Reads one run."""

    def __init__(
        self,
        adapter: Adapter,
        weights: Weights,
        output: Output,
        phase: Callable[[str], None],
        focus: list[int] | None,
    ) -> None:
        self._adapter, self.weights, self._output = adapter, weights, output
        self.encoder = Encoder(adapter, phase, focus)
        """The result's. A tool may put in its own."""
        self._named: dict[str, Any] = {}
        self._before: dict[str, object] = {}

    def remember_tensors(self, variables: dict[str, Any]) -> None:
        """Notes the tensors that exist before the last statement, which may write to them."""
        for name, tensor in self._tensors_in(variables):
            self._named[name] = tensor
            self._before[name] = self._fingerprint(tensor)[0]

    def forget_replaced_tensors(self, variables: dict[str, Any]) -> None:
        """Stops watching the tensors whose names now stand for others.

        In a training loop, `w -= step` writes to `w` in torch and makes a new `w` in Paddle.
        That matters only to another name for the old tensor, which stays watched.
        """
        now = dict(self._tensors_in(variables))
        self._named = {name: old for name, old in self._named.items() if now.get(name) is old}

    def _tensors_in(self, variables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for variable, value in variables.items():
            yield from find(self._adapter.tensor_types, value, variable)

    def synchronize(self, values: list[Any]) -> None:
        """Has the framework finish its work on these values."""
        adapter = self._adapter
        if adapter.eager:
            adapter.synchronize(())
        else:
            adapter.synchronize(
                [each for _, each in find(adapter.tensor_types, [values, self._named])]
            )
        self.weights.freeze()

    def _fingerprint(self, tensor: Any) -> tuple[object, Node | None]:
        """Something that changes when the tensor does, and the node that stands for it until then.

        A tensor that cannot be read has its write counter, and no node.
        """
        adapter = self._adapter
        if not adapter.eager:
            return None, None
        try:
            node = adapter.describe(tensor)
        except Unchecked:
            return adapter.version_of(tensor), None
        dtype, shape, size = node["dtype"], node["shape"], byte_size(node)
        if "sparse" in node or dtype not in ITEMSIZE or size > MAX_BYTES:
            return adapter.version_of(tensor), None
        data = adapter.read(tensor)
        if size <= _SMALL:
            return (dtype, shape, data), {**node, "data": data}
        node = {"kind": "tensor", "dtype": dtype, "shape": shape, "digest": digest(data)}
        return node, node

    def add_state(self, report: Report, weights: list[Held], grads: dict[str, Any]) -> None:
        """Reports the named tensors, the weights and the gradients."""
        if self._named:
            report["tensors"] = self._named_tensors()
        if not (weights or grads):
            return
        # Tied weights share a tensor, whose gradient goes by the key of the first.
        own = {id(w.tensor): grads.pop(w.key) for w in weights if w.key in grads}
        later = {id(w.tensor): grads.pop(w.key + LATER) for w in weights if w.key + LATER in grads}
        report["weights"] = {each.key: self._weight(each, own) for each in weights}
        report["grads"] = {name: self.encoder.encode(grad) for name, grad in grads.items()}
        for each in weights:
            if (grad := later.get(id(each.tensor))) is not None:
                report["grads"][each.key + LATER] = self._in_torchs_layout(grad, each)

    def _named_tensors(self) -> dict[str, Node]:
        nodes = {}
        for name, tensor in self._named.items():
            if self.weights.is_weight(tensor):  # it is compared as that, in torch's layout
                continue
            after, node = self._fingerprint(tensor)
            changed = after != self._before[name]
            if changed or not self._adapter.has_views:
                node = self.encoder.encode(tensor)
            elif node is None:
                continue
            elif "data" in node:
                self.encoder.admit(node)
            node["changed"] = changed if self._adapter.has_views else None
            nodes[name] = node
        return nodes

    def _in_torchs_layout(self, tensor: Any, held: Held) -> Node:
        return self.encoder.weight(held.part_of(tensor), held.transposed)

    def _weight(self, held: Held, grads: dict[int, Any]) -> Weight:
        grad = grads.get(id(held.tensor), self._adapter.grad_of(held.tensor))
        weight: Weight = {
            "label": held.label,
            "drawn": False,
            "value": self._in_torchs_layout(held.tensor, held),
            "grad": self._in_torchs_layout(grad, held),
        }
        if slot := held.slot:
            weight["drawn"], weight["start"] = slot.drawn, slot.start
            if slot.moments:
                weight["init"] = slot.moments
        return weight

    def result(self, value: Any, has_weights: bool) -> Node:
        """The last value. Each of its tensors lists the named ones whose memory it shares."""
        if has_weights and isinstance(value, self._adapter.module_types):
            return {"kind": "module", "value": "module"}
        if self._named:
            self.encoder.look_for_aliases_among(self._named)
        return self.encoder.encode(value)

    def kept_encoder(self, for_files: bool = False) -> KeptEncoder:
        return KeptEncoder(self, for_files)

    def text(self, text: str) -> Node:
        """A string that was kept, with the values that were formatted into it."""
        node = self._output.as_node(_TEMPORARY.sub("a temporary name", text))
        if node["values"] or _FORMATTED.search(text):
            return node
        return {"kind": "str", "value": node["value"]}

    def variables(self, variables: dict[str, Any]) -> dict[str, Node]:
        """The variables that hold data, and the gradients of those that are tensors."""
        adapter, encoder, nodes = self._adapter, self.kept_encoder(), {}
        for name, value in variables.items():
            try:
                node = encoder.encode(value)
            except Exception:
                node = {"kind": "opaque", "value": type(value).__name__}
                encoder = self.kept_encoder()  # this one may have reached its limits
            if holds_data(node):
                nodes[name] = node
            if adapter.is_tensor(value) and (grad := adapter.grad_of(value)) is not None:
                nodes[f"{name}.grad"] = encoder.weight(grad, self.weights.is_transposed(value))
        return nodes


class KeptEncoder(Encoder):
    """Encodes what is merely kept or saved: as the user means it, not as a framework holds it."""

    digests = True

    def __init__(self, reader: Reader, for_files: bool) -> None:
        super().__init__(reader.encoder.adapter, reader.encoder.phase, reader.encoder.focus)
        self._reader, self._for_files = reader, for_files

    def encode(self, value: Any, depth: int = 0) -> Node:
        weights = self._reader.weights
        if not weights.is_weight(value):
            return super().encode(value, depth)
        if self._for_files:  # the weights are compared by themselves
            return inert("weight")
        return self.weight(value, weights.is_transposed(value))

    def other(self, value: Any, depth: int) -> Node:
        if self.adapter.is_text(value):
            return self._reader.text(value)
        return super().other(value, depth)
