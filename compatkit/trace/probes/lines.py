"""The tool behind `trace`: after each statement, sends the values that changed.

Nothing accumulates here or in the library. Each side sends its steps as it goes, and waits when
it gets ahead of the comparison.
"""

from __future__ import annotations

import operator
import re
import sys
import time
import types
from typing import TYPE_CHECKING, Any

from ...core.messages import Node, Step
from ...core.wire import Unchecked
from ...worker.frames import SNIPPET
from ...worker.values import Encoder, find, holds_data
from ...worker.weights import Held
from .instrument import Site, instrument

if TYPE_CHECKING:
    from ...worker.execute import Run
    from ...worker.program import Program

_Change = tuple[int, str, Node]
"""A frame's depth (-1 for modules' weights), a name, and its new value."""

_LONG = 64
"""A longer list is watched in parts of this length, so that a step need not read all of it."""
_SENT_SINGLY = 500
"""The first steps are sent one by one, so that a crash loses none. Later ones go in batches."""


def _is_long(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and len(value) > _LONG


class _Scope:
    def __init__(self, frame: types.FrameType | None) -> None:
        self.frame = frame
        self.known: dict[str, tuple[Any, Node]] = {}


class _Tracer:
    def __init__(self, run: Run, sites: list[Site], mentioned: set[str], seconds: float) -> None:
        self.run, self.adapter, self.sites = run, run.adapter, sites
        self._deadline = time.monotonic() + seconds
        self._weights = _Scope(None)
        self._scopes: list[_Scope] = []
        self._waiting: list[Step] = []
        self._count = self._bytes = 0
        self._stopped = self._written = False
        self._printed = run.kit.output.position
        self._mentioned = mentioned

    def probe(self, number: int, value: Any = None) -> Any:
        if self._stopped:
            return value
        site = self.sites[number]
        step: Step = {"site": number}
        if site.kind == "branch":
            value = step["taken"] = bool(value)
        try:
            if time.monotonic() > self._deadline:
                raise Unchecked("tracing ran out of time (raise timeout)")
            if site.calls and self.run.kit.randomness.unshared():
                raise Unchecked("the values are random from here on")
            self._look(step, site, sys._getframe(1), value)
        except Exception as reason:  # never the snippet's error
            step["stop"], self._stopped = str(reason), True
        self._waiting.append(step)
        self._count += 1
        if self._count < _SENT_SINGLY or len(self._waiting) >= 200 or self._bytes > 2**20:
            self.flush()
        return value

    def flush(self) -> None:
        if self._waiting:
            self.run.send({"steps": self._waiting})
        self._waiting, self._bytes = [], 0

    def _look(self, step: Step, site: Site, frame: types.FrameType | None, value: Any) -> None:
        frames: list[types.FrameType] = []
        while frame:
            frames[:0] = [frame] * (frame.f_code.co_filename == SNIPPET)
            frame = frame.f_back
        # The top level runs as several pieces of code, which share one scope.
        kept = min(len(self._scopes), 1)
        while (
            kept < min(len(self._scopes), len(frames)) and self._scopes[kept].frame is frames[kept]
        ):
            kept += 1
        self._scopes[kept:] = map(_Scope, frames[kept:])
        step.update(
            {"kept": kept, "stack": [(each.f_code.co_name, each.f_lineno) for each in frames]}
        )
        changes = step["changes"] = []
        self._written = False
        changes += self._read(frames, site, site.writes)
        if self._written and not site.writes:  # a write that the text did not show
            changes += self._read(frames, site, True)
        if printed := self.run.kit.output.since(self._printed):
            changes.append((len(frames) - 1, "the printed text", printed))
            self._printed = self.run.kit.output.position
        if site.kind == "value":
            step["value"] = self._encode(value)
        elif any(find(self.adapter.tensor_types, value)) and not self._written:
            changes.append((len(frames) - 1, f"the value of line {site.line}", self._encode(value)))

    def _read(self, frames: list[types.FrameType], site: Site, writes: bool) -> list[_Change]:
        """What changed. After a write that may be anything; else what the statement names."""
        changes = self._read_weights(frames[0].f_globals, writes) if site.calls or writes else []
        for depth, each in enumerate(frames):
            innermost = depth == len(frames) - 1
            names = each.f_locals
            if not innermost and not writes:
                names = {k: names[k] for k in site.mentions if k in names and not depth}
            for name, member in self._variables(names):
                again = writes or name.partition(".")[0] in site.mentions
                changes += self._changed(self._scopes[depth], depth, name, member, again)
                if again and _is_long(member):
                    is_written = site.writes and name.partition(".")[0] in site.mentions
                    changes += self._parts(self._scopes[depth], depth, name, member, is_written)
        return changes

    def _parts(
        self, scope: _Scope, depth: int, name: str, items: Any, is_written: bool
    ) -> list[_Change]:
        """The parts of a long list that hold other items, or tensors that may have changed."""
        changes: list[_Change] = []
        for start in range(0, len(items) - _LONG, _LONG):
            key, part = f"{name}[{start}:{start + _LONG}]", items[start : start + _LONG]
            old = scope.known.get(key, ((),))[0]
            is_kept = len(old) == len(part) and all(map(operator.is_, old, part))
            if not is_kept or (is_written and self.adapter.is_tensor(part[0])):
                changes += self._changed(scope, depth, key, part, True)
        return changes

    def _variables(self, names: Any) -> list[tuple[str, Any]]:
        """Variables, and the attributes of the snippet's own layers."""
        found = [(name, value) for name, value in names.items() if not name.startswith("__")]
        for name, value in list(found):
            own = type(value).__module__ == "__main__"
            if own and isinstance(value, self.adapter.module_types):
                # Paddle keeps plain tensor attributes among the buffers.
                members = {**vars(value), **vars(value).get("_buffers", {})}
                found += [
                    (f"{name}.{key}", member)
                    for key, member in members.items()
                    if key != "training" and (key[0] != "_" or key in self._mentioned)
                ]
            elif isinstance(value, self.adapter.tensor_types):
                grad = self.adapter.grad_of(value)
                found += [] if grad is None else [(f"{name}.grad", grad)]
        return found

    def _read_weights(self, variables: dict[str, Any], writes: bool) -> list[_Change]:
        changes: list[_Change] = []
        weights = self.run.kit.weights.held({k: v for k, v in variables.items() if k[0] != "_"})
        for weight in weights:
            # A call can change buffers; only a write can change parameters and gradients.
            again = writes or not self.adapter.requires_grad(weight.tensor)
            found = self._changed(self._weights, -1, weight.key, weight.tensor, again, weight)
            if writes:
                grad = self.adapter.grad_of(weight.tensor)
                key = f"grad of {weight.key}"
                found += self._changed(self._weights, -1, key, grad, True, weight)
            for _, key, node in found:
                label = key.replace(weight.key, weight.label)
                changes.append(
                    (
                        -1,
                        key,
                        {**node, "label": label, "drawn": bool(weight.slot and weight.slot.drawn)},
                    )
                )
        return changes

    def _changed(
        self,
        scope: _Scope,
        depth: int,
        name: str,
        value: Any,
        again: bool,
        weight: Held | None = None,
    ) -> list[_Change]:
        old = scope.known.get(name)
        if old and old[0] is value and not (again and old[1]["kind"] != "module"):
            return []
        node = self._encode(value, weight)
        scope.known[name] = value, node
        if (old and old[1] == node) or not (old or holds_data(node)):
            return []
        self._written |= bool(old and old[0] is value and depth >= 0 and "data" in node)
        return [(depth, name, node)]

    def _encode(self, value: Any, weight: Held | None = None) -> Node:
        if isinstance(value, (*self.adapter.module_types, *self.adapter.steering_types())):
            return {"kind": "module", "value": "module"}  # its weights are read by themselves
        if _is_long(value):
            value = {"length": len(value), f"last {_LONG}": value[-_LONG:]}
        encoder = Encoder(self.adapter)
        if weight:
            node = encoder.upright(weight.part_of(value), weight.transposed)
        else:
            node = self.run.reader.text(value) if isinstance(value, str) else encoder.encode(value)
        self._bytes += encoder.spent
        return node


def attach(run: Run, program: Program) -> None:
    mentioned = set(re.findall(r"\._\w+", program.source))
    mentioned = {name[1:] for name in mentioned} - {"_modules", "_parameters", "_buffers"}
    tracer = _Tracer(
        run, instrument(program.tree), mentioned, (run.request["tool"] or {})["seconds"]
    )
    run.namespace["__probe__"] = tracer.probe
    run.at_end.append(tracer.flush)
