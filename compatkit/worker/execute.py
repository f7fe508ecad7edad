"""Runs one snippet, and reports what happened."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import linecache
import multiprocessing
import os
import re
import sys
import threading
import types
import warnings
from collections.abc import Callable
from typing import Any

from ..core.messages import PRINTED, Message, Report, Request
from ..core.wire import Unchecked
from . import failures, terminal
from .adapters.base import Adapter
from .draws import Draws
from .evidence import Evidence
from .frames import caller, owner
from .inputs import Convert, array_inputs, build_inputs
from .objects import is_machinery
from .output import Output
from .patches import Function, Patches
from .probes import arrays, chance
from .probes.calls import Calls, Hook
from .probes.dropped import Dropped
from .probes.gradients import Gradients
from .probes.precision import Precision
from .probes.stops import Stops
from .program import RESULT, STEP, Program, stored_names
from .randomness import Randomness
from .reading import Reader
from .saved import Saved
from .values import find
from .weights import Held, Weights


def _wait_for_the_rest() -> None:
    """Waits for the threads and processes that Python would wait for at the end of a script."""
    for stop in reversed(vars(threading)["_threading_atexits"]):  # such as an executor's
        stop()
    tasks: list[Any] = [*threading.enumerate(), *multiprocessing.active_children()]
    for task in tasks:
        if not task.daemon and task is not threading.current_thread():
            task.join()


class Instruments:
    """What watches every case of this process."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.randomness = Randomness(adapter)
        self.weights = Weights(adapter, self.randomness)
        self.output = Output(adapter)
        self.saved = Saved(adapter, self.output)
        self.calls = Calls(adapter)
        for each in (Draws(self.randomness), self.weights, self.output, self.saved):
            each.install()
        terminal.install()


class Run:
    """One case in this process.

    A request may name a `tool`: a feature's probe, whose `attach(run, program)` is called before
    the snippet is compiled. It may rewrite `program.tree`, add to `run.namespace`, and leave plain
    data in `run.report["extra"]`. A `code` in the tool replaces the request's.
    """

    def __init__(self, kit: Instruments, request: Request, send: Callable[[Message], None]) -> None:
        self.kit, self.adapter, self.request, self.send = kit, kit.adapter, request, send
        self.setup = request["setup"]
        self.at_end: list[Callable[[], None]] = []
        self.report: Report = {"status": "returned"}
        self.reader = Reader(
            kit.adapter, kit.weights, kit.output, self.phase, self.setup.get("focus")
        )
        self.leaky = False
        """Whether a tool has left something behind that no check would see."""
        # A real module, so that dataclasses and `if __name__ == "__main__"` work.
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        self.namespace: dict[str, Any] = vars(main)
        self._patches = Patches()
        self._evidence = Evidence(self.adapter, self.namespace, self._shown)
        self._gradients: Gradients | None = None
        self._dropped: Dropped | None = None
        self._threads = threading.active_count()
        self._at_exit: list[tuple[Function, Any, Any]] = []
        self._pieces: list[types.CodeType] = []
        self._done = 0
        self._result: Any = None

    def phase(self, name: str) -> None:
        """Says that a death from now on is not the snippet's doing; "" takes that back."""
        self.send({"phase": name})

    def take_code(self) -> list[types.CodeType]:
        """The snippet's, and that of the inputs' functions, whose text is needed no longer."""
        files = [name for name in linecache.cache if name.startswith("<input ")]
        texts = ["".join(linecache.cache.pop(name)[2]) for name in files]  # type: ignore[misc]
        # The steps give new functions their defaults and members, which changes nothing else.
        texts = [
            text if "#" in name else "\n".join(re.findall(r"(?m)^(?:import|from) .*", text))
            for name, text in zip(files, texts)
        ]
        return [*self._pieces, *(compile(text, "<input>", "exec") for text in texts)]

    def _shown(self) -> object:
        return self.kit.output.figures, self.kit.saved.activity(), self.kit.weights.training()

    def observe(self) -> Report:
        kit, report = self.kit, self.report
        kit.output.begin(self.setup.get("focus"))
        kit.weights.begin(self.setup.get("own_weights", []))
        kit.randomness.begin(self.setup.get("salt", 0), not self.setup.get("own_draws"))
        kit.randomness.order = self.setup.get("order", [])
        kit.saved.begin(self.reader.variables_encoder(checkpoint=True))
        streams = sys.stdout, sys.stderr
        sys.stdout = sys.stderr = kit.output.stream
        try:
            with warnings.catch_warnings(record=True) as caught, contextlib.ExitStack() as stack:
                warnings.simplefilter("default")
                stack.enter_context(terminal.listening(report))
                stack.enter_context(self.adapter.session(self.request))
                stack.callback(self._patches.undo)
                self._run(stack)
        except Unchecked as reason:
            self._end({"status": "unchecked", "reason": str(reason)})
        except BaseException as error:
            self._end(self._failure(error))
        finally:
            self._evidence.stop()
            sys.stdout, sys.stderr = streams
        for finish in self.at_end:
            finish()
        report["random"] = True
        with contextlib.suppress(Exception):  # a GPU may no longer answer
            report["random"] = kit.randomness.unshared(last=True)
        draws = kit.randomness.log() | ({"weights": 0} if kit.weights.are_as_filled() else {})
        report.update({"draws": draws, "touched": self._evidence.touched})
        report["may_drop"] = self._evidence.may_drop
        report["idle_copies"] = kit.weights.has_idle_copies
        report["reshuffles"] = kit.randomness.reshuffles
        report["entropy"] = report.get("entropy", False) or kit.randomness.has_hashed
        if self.request["rewritten"]:
            report["first_draws"] = kit.randomness.first_draws
        if self._gradients:
            report["bypassed"] = self._gradients.bypassed
            report["marked"] = self._gradients.marked
            report["starts"] = self._gradients.starts
            report["own_leaves"] = self._gradients.own_leaves
            report["own_backward"] = self._gradients.own_backward
        if output := kit.output.since():
            report["output"] = output
        texts = (f"{each.category.__name__}: {str(each.message)[:500]}" for each in caught[:100])
        report.update({"printed": kit.output.shown, "warnings": list(dict.fromkeys(texts))[:10]})
        self.namespace.clear()
        self._result = self._dropped = (
            None  # freeing shows an overrun, and this case must get the blame
        )
        kit.weights.begin([])
        return report

    def _end(self, fields: Report) -> None:
        """Drops what was read of a result."""
        for name in ("result", "variables", "private", "tensors", "weights", "grads", "files"):
            self.report.pop(name, None)  # type: ignore[misc]
        self.report.update(fields)

    def _failure(self, error: BaseException) -> Report:
        if failures.is_ours(error):
            return {"status": "unchecked", "reason": f"compatkit's own code failed: {error!r:.300}"}
        described = failures.describe(error)
        if "watch" in self.setup:
            described["visits"] = Stops.visits(error)
            with contextlib.suppress(Exception):  # a frame's variables may hold anything
                described["call"] = failures.rejected_call(error, self.adapter)
        described["shapes"] = failures.shapes_at(error, self.adapter)
        if self.request["rewritten"] and self._pieces:
            later = [stored_names(each) for each in self._pieces[self._done :]]
            described["making"] = sorted(later[0].difference(self.namespace) if later else ())
            described["made"] = sorted(set(self.variables()).difference(*later))
        return {"status": "raised", "error": described}

    def variables(self, private: bool = False) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.namespace.items()
            if name[:2] != "__" and (name[0] == "_") == private and name != "_"
        }

    def _run(self, stack: contextlib.ExitStack) -> None:
        program = self._prepare()
        self._watch(stack)
        with contextlib.ExitStack() as running:
            running.callback(self.kit.calls.set_hooks, [] if self._hooks is not None else None)
            self.kit.calls.set_hooks(self._hooks)
            if "watch" in self.setup:
                running.enter_context(Stops(self.setup["watch"]).watching())
            elif self.setup.get("dropped"):
                self._dropped = Dropped(self.adapter, self.kit.output, self._patches)
                running.enter_context(self._dropped.watching())
            self._execute(program)
        if self._is_incidental(program):
            self._evidence.end()
            has_value = self._result is not None and not is_machinery(self._result)
            # A plain value is all that code without the framework has to give.
            counts = has_value and (self._evidence.uses or not self._evidence.touched)
            is_told = bool(self._dropped and self._dropped.printed_after_reading)
            computed = self._evidence.computed or counts or is_told
            self.report.update({"computed": computed, "last": self._evidence.last})
        self._evidence.stop()
        silent = "computed" in self.report
        weights, grads = self._differentiate(silent)
        try:
            self._read(silent, weights, grads)
        except Unchecked:
            raise
        except Exception as error:
            raise Unchecked(f"its result could not be read: {error!r:.300}") from None

    def _is_incidental(self, program: Program) -> bool:
        """Whether the code's results are what it leaves behind, beside any last value.

        `loss.backward()` gives None, and `file.write(text)` a count that nobody asked for.
        """
        result = self._result
        if not program.ends_in_expression or isinstance(result, self.adapter.module_types):
            return True
        gives_nothing = result is None or is_machinery(result)
        return not program.ends_in_value and (gives_nothing or not self._evidence.uses)

    def _prepare(self) -> Program:
        adapter, request, namespace = self.adapter, self.request, self.namespace
        source = (request["tool"] or {}).get("code", request["code"])
        translated = adapter.translate(source, (request["inputs"] or {}).get("values", {}))
        if translated != source:
            self.report["code"] = translated
        program = Program(translated)
        self.kit.calls.set_hooks([] if self._needs_calls() else None)
        file = request["path"] or os.path.join(os.getcwd(), "snippet.py")
        sys.argv = [request["path"] or ""]
        namespace.update(adapter.bindings(request["native"]), __file__=file)
        namespace[STEP] = lambda number: self._step(program.inner[number])
        namespace[RESULT] = lambda value: setattr(self, "_result", value)
        self._hooks: list[Hook] | None = [] if self._needs_calls() else None
        if request["grad"]:
            self._gradients = Gradients(
                adapter, self.setup.get("marks", "leaves"), request["rewritten"]
            )
            self._hooks = [self._gradients.relay]
        return program

    def _needs_calls(self) -> bool:
        return self.request["grad"] or "precision" in self.setup or "watch" in self.setup

    def _watch(self, stack: contextlib.ExitStack) -> None:
        """Sets up what this run's `setup` asks for, and builds the inputs."""
        adapter, setup = self.adapter, self.setup
        self._patches.wrap(atexit, "register", self._registering)
        self._patches.wrap(atexit, "unregister", self._unregistering)
        if salt := setup.get("salt"):
            stack.enter_context(chance.shaken(adapter, salt, self._patches, self.report))
        if salt or setup.get("clock"):
            chance.share_the_clock(self._patches, self.report)
        convert: Convert = lambda tensor: tensor  # noqa: E731
        if dtype := setup.get("precision"):
            stack.enter_context(adapter.default_dtype(dtype))
            precision = Precision(adapter, dtype, self._patches, setup.get("limits", dtype))
            self._hooks = [*(self._hooks or ()), precision.relay]
            convert = precision.convert
            stack.callback(precision.finish, self.report)
        if inputs := self.request["inputs"]:
            if inputs["storages"]:  # only tensors can crash
                self.phase("building the inputs")
            if dtype:
                self.kit.calls.set_hooks([precision.relay])
            build_inputs(adapter, inputs, self.namespace, convert)
            if inputs["storages"]:
                self.phase("")
            self.kit.weights.given()
            if (names := array_inputs(inputs)) and adapter.name == "torch":
                given = {name: self.namespace[name] for name in names}
                arrays.watch(adapter, given, self._patches, self.report)

    def _registering(self, real: Function) -> Function:
        """The snippet's end is its exit, as this process goes on."""

        def relay(function: Function, /, *args: Any, **kwargs: Any) -> Any:
            if owner(caller()) != "user":
                return real(function, *args, **kwargs)
            self._at_exit.append((function, args, kwargs))
            return function

        return relay

    def _unregistering(self, real: Function) -> Function:
        def relay(function: Function) -> None:
            self._at_exit[:] = [each for each in self._at_exit if each[0] != function]
            real(function)

        return relay

    def _execute(self, program: Program) -> None:
        if tool := self.request["tool"]:
            importlib.import_module(f"..{tool['name']}", __package__).attach(self, program)
        *first, last = self._pieces = program.compile()
        self.kit.output.code.update(self._pieces)
        if self._gradients:
            self._gradients.collect(self.variables(), given=True)
        try:
            for piece in first:
                self._step(piece)
                exec(piece, self.namespace)
                self._done += 1
            self._step(last, is_last=True)
            value = eval(last, self.namespace)
            self._result = self._result if value is None else value
        except SystemExit as ended:
            if ended.code not in (0, None):
                raise
            self._result, program.ends_in_value = None, False
        if threading.active_count() > self._threads or multiprocessing.active_children():
            self.leaky = True
            _wait_for_the_rest()
        while self._at_exit:
            function, args, kwargs = self._at_exit.pop()
            function(*args, **kwargs)

    def _step(self, code: types.CodeType, is_last: bool = False) -> None:
        """Comes before each top-level statement."""
        self._evidence.end()
        if self._gradients:
            self._gradients.collect(self.variables())
        if is_last:
            self.reader.before_the_last_statement(self.variables())
        self._evidence.begin(code)
        if self._gradients:
            self._gradients.computing = is_last or self._evidence.reads

    def _differentiate(self, silent: bool) -> tuple[list[Held], dict[str, Any]]:
        report, variables = self.report, self.variables()
        weights = self.kit.weights.held({**variables, "result": self._result})
        grads: dict[str, Any] = {}
        if gradients := self._gradients:
            gradients.collect(variables, marking=False)
            outputs = self._outputs(variables) if silent else self._result
            if "outputs" in self.setup:  # the sides' dicts may be in other orders
                found = find(self.adapter.tensor_types, outputs)
                outputs = [tensor for _, tensor in sorted(found, key=lambda pair: pair[0])]
            try:
                grads = gradients.compute(outputs, {each.key: each.tensor for each in weights})
            except Exception as error:
                report["grad_error"] = failures.describe(error)
            report["refused"] = gradients.refused
        report.update(self.adapter.placement())
        self.reader.settle([self._result, variables, grads])
        return weights, grads

    def _outputs(self, variables: dict[str, Any]) -> Any:
        """What to differentiate in code whose results are what it leaves behind."""
        printed = self.kit.output.tensors
        if (names := self.setup.get("outputs")) is None:
            return [self._result, variables, printed]
        last = variables.get(self._evidence.last, printed)  # a student's has a name of its own
        if names:
            return [printed if name == PRINTED else variables.get(name, last) for name in names]
        return self._result if any(find(self.adapter.tensor_types, self._result)) else last

    def _read(self, silent: bool, weights: list[Held], grads: dict[str, Any]) -> None:
        report, reader, variables = self.report, self.reader, self.variables()
        report.update(reader.state(weights, grads))
        if silent:
            report["variables"] = reader.variables(variables)
            report["private"] = reader.variables(self.variables(private=True))
        if self._dropped:
            report["dropped"] = reader.variables(self._dropped.values())
        report["result"] = reader.result(self._result, bool(weights))
        report["files"] = self.kit.saved.read()
