"""The tool behind `trace`: after each statement, sends the values that changed.

No steps pile up here. Each side sends them as it goes, and waits when it gets ahead of the library.
"""

from __future__ import annotations

import ast
import operator
import sys
import time
import types
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ...core.messages import Node
from ...core.tensors import holds_data
from ...core.wire import Unchecked
from ...worker.evidence import unwatched
from ...worker.frames import SNIPPET
from ...worker.values import Encoder, find
from ...worker.weights import Held
from .instrument import PROBE, Site, instrument
from .messages import GRAD, WEIGHTS, Key, Step

if TYPE_CHECKING:
    from ...worker.execute import Run
    from ...worker.program import Program

_LONG = 64
"""A longer list is watched in parts of this length, so that a step need not read all of it."""
_SENT_SINGLY = 500
"""The first steps are sent one by one, so that a crash loses none. Later ones go in batches."""
_BATCH_STEPS, _BATCH_BYTES = 200, 2**20
_MODULE: Node = {"kind": "module", "value": "module"}
"""Stands for a layer or an optimiser, whose weights are read by themselves."""


def attach(run: Run, program: Program) -> None:
    """Instruments the program, and gives it the function that its probes call."""
    attributes = {node.attr for node in ast.walk(program.tree) if isinstance(node, ast.Attribute)}
    attributes -= {"_modules", "_parameters", "_buffers"}
    seconds = (run.request["tool"] or {})["seconds"]
    tracer = _Tracer(run, instrument(program.tree), _Watcher(run, attributes), seconds)
    run.namespace[PROBE] = tracer.probe
    run.at_end.append(tracer.flush)


class _Tracer:
    """Makes a step of each call of a probe, and sends it."""

    def __init__(self, run: Run, sites: list[Site], watcher: _Watcher, seconds: float) -> None:
        self._run, self._sites, self._watcher = run, sites, watcher
        self._deadline = time.monotonic() + seconds
        self._has_stopped = False
        self._count = 0
        self._unsent: list[Any] = []
        self._unsent_bytes = 0

    def probe(self, number: int, value: Any = None) -> Any:
        if self._has_stopped:
            return value
        site = self._sites[number]
        step: Step = {"site": number}
        if site.kind == "branch":
            value = step["taken"] = bool(value)
        with unwatched():
            try:
                if time.monotonic() > self._deadline:
                    raise Unchecked("tracing ran out of time (raise timeout)")
                if site.calls and self._run.instruments.randomness.unshared():
                    raise Unchecked("the values are random from here on")
                step.update(self._watcher.look(site, _snippet_frames(sys._getframe(1)), value))
            except Exception as reason:  # it must not become the snippet's error
                step["stop"], self._has_stopped = str(reason), True
            self._send(step)
        return value

    def _send(self, step: Step) -> None:
        self._unsent.append(step)
        self._unsent_bytes += step.get("size", 0)
        self._count += 1
        is_full = len(self._unsent) >= _BATCH_STEPS or self._unsent_bytes > _BATCH_BYTES
        if is_full or self._count < _SENT_SINGLY:
            self.flush()

    def flush(self) -> None:
        if self._unsent:
            self._run.send({"steps": self._unsent})
        self._unsent, self._unsent_bytes = [], 0


def _snippet_frames(frame: types.FrameType | None) -> list[types.FrameType]:
    """Gives the snippet's frames on the stack, outermost first."""
    frames = []
    while frame:
        if frame.f_code.co_filename == SNIPPET:
            frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


class _Watcher:
    """Remembers each value as it was last sent, and finds those that have changed."""

    def __init__(self, run: Run, attributes: set[str]) -> None:
        """`attributes` are those that the code spells. Only such private ones are watched."""
        self._run, self._adapter, self._attributes = run, run.adapter, attributes
        self._module_types = (*run.adapter.module_types, *run.adapter.optimiser_types)
        self._frames: list[types.FrameType] = []
        self._known: dict[int, dict[Key, tuple[Any, Node]]] = {WEIGHTS: {}}
        """By depth, each value and its node."""
        self._printed = run.instruments.output.position
        # Of the present step:
        self._changes: list[tuple[Key, Node]] = []
        self._size = 0
        self._saw_a_write = False

    def look(self, site: Site, frames: list[types.FrameType], value: Any) -> Step:
        """Gives what has happened since the last look. `value` is the site's own."""
        self._changes, self._size, self._saw_a_write = [], 0, False
        step: Step = {
            "kept": self._enter(frames),
            "stack": [(each.f_code.co_name, each.f_lineno) for each in frames],
            "changes": self._changes,
        }
        self._read(site, everything=site.writes)
        if self._saw_a_write and not site.writes:
            self._read(site, everything=True)
        depth, output = len(frames) - 1, self._run.instruments.output
        if printed := output.since(self._printed):
            self._changes.append(((depth, "the printed text", ""), printed))
            self._printed = output.position
        if site.kind == "value":
            step["value"] = self._encode(value)
        elif any(find(self._adapter.tensor_types, value)) and not self._saw_a_write:
            key = depth, f"the value of line {site.line}", ""
            self._changes.append((key, self._encode(value)))
        step["size"] = self._size
        return step

    def _enter(self, frames: list[types.FrameType]) -> int:
        """Forgets the frames that have returned, and gives the number of those that are left."""
        kept = min(len(self._frames), 1)  # the top level runs as many frames, with one scope
        while kept < min(len(self._frames), len(frames)) and self._frames[kept] is frames[kept]:
            kept += 1
        for depth in range(kept, max(len(self._frames), len(frames))):
            self._known[depth] = {}
        self._frames = frames
        return kept

    def _read(self, site: Site, everything: bool) -> None:
        """Reads what the statement names. After a write, `everything` may have changed."""
        if everything or site.calls:
            self._read_weights(everything)
        for depth, frame in enumerate(self._frames):
            if everything or frame is self._frames[-1]:
                variables = frame.f_locals
            elif depth == 0:
                variables = {k: frame.f_locals[k] for k in site.mentions if k in frame.f_locals}
            else:
                continue
            for key, value in list(self._watched(depth, variables)):
                is_mentioned = key[1] in site.mentions
                self._note(key, value, reread=everything or is_mentioned)
                if _is_long(value) and (everything or is_mentioned):
                    self._read_parts(key, value, reread=site.writes and is_mentioned)

    def _watched(self, depth: int, variables: Mapping[str, Any]) -> Iterator[tuple[Key, Any]]:
        """Yields the variables, then their gradients and the attributes of the snippet's layers."""
        adapter = self._adapter
        named = [(name, value) for name, value in variables.items() if not name.startswith("__")]
        for name, value in named:
            yield (depth, name, ""), value
        for name, value in named:
            if isinstance(value, adapter.tensor_types):
                if (grad := adapter.grad_of(value)) is not None:
                    yield (depth, name, GRAD), grad
            elif type(value).__module__ == "__main__" and isinstance(value, adapter.module_types):
                # Paddle keeps plain tensor attributes among the buffers.
                for key, member in {**vars(value), **vars(value).get("_buffers", {})}.items():
                    if key != "training" and (not key.startswith("_") or key in self._attributes):
                        yield (depth, name, f".{key}"), member

    def _read_parts(self, key: Key, items: Any, reread: bool) -> None:
        """Reads the parts of a long list that hold other items, or tensors that may be written."""
        depth, name, member = key
        for start in range(0, len(items) - _LONG, _LONG):
            part = items[start : start + _LONG]
            part_key = depth, name, f"{member}[{start}:{start + _LONG}]"
            old = self._known[depth].get(part_key, ((),))[0]
            has_same_items = len(old) == len(part) and all(map(operator.is_, old, part))
            if not has_same_items or (reread and self._adapter.is_tensor(part[0])):
                self._note(part_key, part, reread=True)

    def _read_weights(self, after_a_write: bool) -> None:
        """A call can change buffers. Only a write can change parameters and gradients."""
        adapter, variables = self._adapter, self._frames[0].f_globals
        public = {name: value for name, value in variables.items() if not name.startswith("_")}
        for weight in self._run.instruments.weights.held(public):
            reread = after_a_write or not adapter.requires_grad(weight.tensor)
            self._note((WEIGHTS, weight.key, ""), weight.tensor, reread, weight)
            if after_a_write:
                grad = adapter.grad_of(weight.tensor)
                self._note((WEIGHTS, weight.key, GRAD), grad, True, weight)

    def _note(self, key: Key, value: Any, reread: bool, weight: Held | None = None) -> None:
        """Adds a value to the step if it has changed. An old object is read only with `reread`."""
        known = self._known[key[0]]
        old_value, old_node = known.get(key, (None, None))
        is_same_object = old_node is not None and old_value is value
        if is_same_object and (not reread or old_node is _MODULE):
            return
        size, node = self._size, self._encode(value, weight)
        known[key] = value, node
        if node == old_node or (old_node is None and not holds_data(node)):
            self._size = size
            return
        if weight:
            is_drawn = bool(weight.slot and weight.slot.drawn)
            node = {**node, "label": weight.label, "drawn": is_drawn}
        elif is_same_object and "data" in node:
            self._saw_a_write = True
        self._changes.append((key, node))

    def _encode(self, value: Any, weight: Held | None = None) -> Node:
        if isinstance(value, self._module_types):
            return _MODULE
        if self._adapter.is_text(value):
            self._size += len(value)
            return self._run.reader.text(value)
        if _is_long(value):
            value = {"length": len(value), f"last {_LONG}": value[-_LONG:]}
        encoder = Encoder(self._adapter)
        if weight:
            node = encoder.weight(weight.part_of(value), weight.transposed)
        else:
            node = encoder.encode(value)
        self._size += encoder.spent
        return node


def _is_long(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and len(value) > _LONG
