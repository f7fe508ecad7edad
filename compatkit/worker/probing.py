"""Starts the probes that only some runs need: those of `grad=True`, and of the judge's reruns."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ..core.inputs import array_inputs
from ..core.messages import PRINTED, Error, Report, Request
from . import failures
from .inputs import Convert
from .instruments import Instruments
from .patches import Patches
from .probes import arrays, chance
from .probes.calls import Hook
from .probes.dropped import Dropped
from .probes.gradients import Gradients
from .probes.precision import Precision
from .probes.stops import Stops
from .values import find
from .weights import Held


class Probes:
    """The probes of one run."""

    def __init__(self, instruments: Instruments, request: Request, report: Report) -> None:
        self._instruments, self._adapter = instruments, instruments.adapter
        self._request, self._setup, self._report = request, request["setup"], report
        self._patches = Patches()
        self._precision: Precision | None = None
        self.gradients: Gradients | None = None
        self.dropped: Dropped | None = None
        self.convert: Convert = lambda tensor: tensor
        """Gives an input the precision of this run."""
        self._hooks_calls = request["grad"] or "precision" in self._setup or "watch" in self._setup

    @staticmethod
    def are_needed(request: Request) -> bool:
        return bool(request["grad"] or request["setup"] or request["inputs"])

    def _set_hooks(self, *probes: Gradients | Precision | None) -> None:
        hooks: list[Hook] = [each.relay for each in probes if each]
        self._instruments.calls.set_hooks(hooks if self._hooks_calls else None)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Surrounds the whole run, from building its inputs to reading its result."""
        adapter, setup, patches, report = self._adapter, self._setup, self._patches, self._report
        self._set_hooks()  # first, as its wrappers outlive the patches that go on top of them
        if self._request["grad"]:
            marks = setup.get("marks", "leaves")
            self.gradients = Gradients(adapter, marks, self._request["rewritten"])
        with contextlib.ExitStack() as stack:
            stack.callback(self._report_gradients)
            stack.callback(patches.undo)
            if salt := setup.get("salt"):
                stack.enter_context(chance.varied(adapter, salt, patches, report))
            if salt or setup.get("clock"):
                chance.share_the_clock(patches, report)
            if dtype := setup.get("precision"):
                stack.enter_context(adapter.default_dtype(dtype))
                self._precision = Precision(adapter, dtype, patches, setup.get("limits", dtype))
                self.convert = self._precision.convert
                stack.callback(self._precision.finish, report)
                self._set_hooks(self._precision)
            yield

    @contextlib.contextmanager
    def watching(self, namespace: dict[str, Any]) -> Iterator[None]:
        """Surrounds the snippet's statements. The inputs are in `namespace` by now."""
        inputs = self._request["inputs"]
        if inputs and self._adapter.name == "torch" and (names := array_inputs(inputs)):
            given = {name: namespace[name] for name in names}
            arrays.watch(self._adapter, given, self._patches, self._report)
        with contextlib.ExitStack() as stack:
            stack.callback(self._set_hooks)
            self._set_hooks(self.gradients, self._precision)
            if "watch" in self._setup:
                stack.enter_context(Stops(self._setup["watch"]).watching())
            elif self._setup.get("dropped"):
                self.dropped = Dropped(self._adapter, self._instruments.output, self._patches)
                stack.enter_context(self.dropped.watching())
            yield

    def add_to_error(self, described: Error, error: BaseException) -> None:
        """Adds in which iteration and in whose call the code stopped, if the judge has asked."""
        if "watch" in self._setup:
            described["visits"] = Stops.visits(error)
            with contextlib.suppress(Exception):  # a frame's variables may hold anything
                described["call"] = failures.rejected_call(error, self._adapter)

    def left_behind(self, result: Any, variables: dict[str, Any], last: str) -> Any:
        """What to differentiate in code whose results are what it leaves behind."""
        printed = self._instruments.output.tensors
        if (names := self._setup.get("outputs")) is None:
            return [result, variables, printed]
        latest = variables.get(last, printed)  # a port may have another name for it
        if names:
            return [printed if name == PRINTED else variables.get(name, latest) for name in names]
        return result if any(find(self._adapter.tensor_types, result)) else latest

    def differentiate(
        self, outputs: Any, variables: dict[str, Any], weights: list[Held]
    ) -> dict[str, Any]:
        """The gradient of `outputs` for each leaf, by name."""
        assert self.gradients
        self.gradients.collect(variables, marking=False)
        if "outputs" in self._setup:  # the sides' dicts may be in other orders
            found = sorted(find(self._adapter.tensor_types, outputs), key=lambda pair: pair[0])
            outputs = [tensor for _, tensor in found]
        try:
            return self.gradients.compute(outputs, {each.key: each.tensor for each in weights})
        except Exception as error:
            self._report["grad_error"] = failures.describe(error)
            return {}
        finally:
            self._report["refused"] = self.gradients.refused

    def _report_gradients(self) -> None:
        if gradients := self.gradients:
            self._report["bypassed"] = gradients.bypassed
            self._report["marked"] = gradients.marked
            self._report["starts"] = gradients.starts
            self._report["own_leaves"] = gradients.own_leaves
            self._report["own_backward"] = gradients.own_backward
