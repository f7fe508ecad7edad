"""Runs one snippet, a statement at a time, and reports what happened.

`Run.observe` is the whole story. It resets the `Instruments`, which watch output, files, draws and
weights. It runs each statement of the `Program`, while `Evidence` notes what that leaves behind.
Then a `Reader` turns the result into plain data, or `failures` describes the error. `Probes` take
part only if there are inputs or gradients, or if the judge has asked for a second run.
"""

from __future__ import annotations

import importlib
import linecache
import os
import re
import sys
import types
from collections.abc import Callable
from typing import Any

from ..core.messages import Error, Report, Request
from ..core.wire import Unchecked
from . import bytecode, failures
from .evidence import Evidence, public_variables
from .inputs import build_inputs
from .instruments import Instruments
from .objects import is_machinery
from .probing import Probes
from .program import RESULT, STEP, Program, input_sources
from .reading import RESULT_FIELDS, Reader
from .weights import Held


class Run:
    """One case in this process.

    A request may name a `tool`: a feature's probe, whose `attach(run, program)` is called before
    the snippet is compiled. It may rewrite `program.tree`, add to `run.namespace`, and leave plain
    data in `run.report["extra"]`. A `code` in the tool replaces the request's.
    """

    def __init__(
        self, instruments: Instruments, request: Request, send: Callable[[Any], None]
    ) -> None:
        self.instruments, self.request, self.send = instruments, request, send
        self.adapter, self.setup = instruments.adapter, request["setup"]
        self.phase: Callable[[str], None] = lambda name: send({"phase": name})
        """Says that a death from now on is not the snippet's doing; "" takes that back."""
        self.report: Report = {"status": "returned"}
        self.reader = Reader(
            self.adapter,
            instruments.weights,
            instruments.output,
            self.phase,
            self.setup.get("focus"),
        )
        # A real module, so that dataclasses and `if __name__ == "__main__"` work.
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        self.namespace: dict[str, Any] = vars(main)
        self.at_end: list[Callable[[], None]] = []
        """What a tool wants called once the code has returned or raised."""
        self.leaky = False
        """Whether the run has left something behind that no check of the process would see."""
        self._evidence = Evidence(self.adapter, self.namespace, instruments.shown)
        self._probes: Probes | None = None
        self._statements: list[types.CodeType] = []
        self._finished = 0
        """How many of the statements have run to their end."""
        self._result: Any = None
        self._has_exited = False

    def variables(self, private: bool = False) -> dict[str, Any]:
        """The snippet's public variables, or those whose name starts with one underscore."""
        namespace = self.namespace
        if private:
            return {name: value for name, value in namespace.items() if re.match("_[^_]", name)}
        return public_variables(namespace, namespace, self.adapter)

    def observe(self) -> Report:
        """Runs the case. Whatever goes wrong is in the report."""
        instruments, report = self.instruments, self.report
        instruments.begin(self.request, self.reader.kept_encoder(for_files=True))
        try:
            with self.adapter.session(self.request):
                if Probes.are_needed(self.request):
                    self._run_with_probes()
                else:
                    self._run()
        except BaseException as error:
            self._report_failure(error)
        finally:
            self._evidence.stop()
            instruments.output.stop()
        for finish in self.at_end:
            finish()
        report["touched"] = self._evidence.touched
        if self._evidence.may_drop:
            report["may_drop"] = True
        self.leaky |= instruments.exit.had_tasks
        instruments.end(self.request, report)
        # Freeing memory shows an overrun, for which this case must get the blame.
        self.namespace.clear()
        self._result = self._probes = None
        return report

    def _run(self) -> None:
        self.instruments.calls.set_hooks(None)
        program = self._prepare()
        self._execute(program)
        self._read(program)

    def _run_with_probes(self) -> None:
        probes = self._probes = Probes(self.instruments, self.request, self.report)
        with probes.installed():
            program = self._prepare()
            self._build_inputs(probes)
            with probes.watching(self.namespace):
                self._execute(program)
            self._read(program)

    # Running

    def _prepare(self) -> Program:
        """Gives the snippet the surroundings of a script."""
        adapter, request, namespace = self.adapter, self.request, self.namespace
        source = (request["tool"] or {}).get("code", request["code"])
        translated = adapter.translate(source, (request["inputs"] or {}).get("values", {}))
        if translated != source:
            self.report["code"] = translated
        program = Program(translated)
        sys.argv = [request["path"] or "", *request["args"]]
        namespace.update(adapter.bindings(request["native"]))
        namespace["__file__"] = request["path"] or f"{os.getcwd()}{os.sep}snippet.py"
        return program

    def _build_inputs(self, probes: Probes) -> None:
        if not (inputs := self.request["inputs"]):
            return
        if inputs["storages"]:  # only tensors can crash
            self.phase("building the inputs")
        build_inputs(self.adapter, inputs, self.namespace, probes.convert)
        if inputs["storages"]:
            self.phase("")
        self.instruments.weights.note_given()

    def _execute(self, program: Program) -> None:
        """Runs the statements, and then what Python would run at the end of a script."""
        if tool := self.request["tool"]:
            importlib.import_module(f"..{tool['name']}", __package__).attach(self, program)
        self.adapter.rewrite(program, self.namespace)
        *first, last = self._statements = program.compile()
        if program.inner:
            self.namespace[STEP] = lambda number: self._before_statement(program.inner[number])
            self.namespace[RESULT] = lambda value: setattr(self, "_result", value)
        if self._probes and self._probes.gradients:
            self._probes.gradients.collect(self.variables(), given=True)
        try:
            for statement in first:
                self._before_statement(statement)
                exec(statement, self.namespace)
                self._finished += 1
            self._before_statement(last, is_last=True)
            if (value := eval(last, self.namespace)) is not None:
                self._result = value
        except SystemExit as exit_:
            if exit_.code not in (0, None):
                raise
            self._result, self._has_exited = None, True
        self.instruments.exit.run()

    def _before_statement(self, statement: types.CodeType, is_last: bool = False) -> None:
        """Takes stock of the statement before, and starts to watch this one."""
        gradients = self._probes and self._probes.gradients
        self._evidence.end()
        if gradients:
            gradients.collect(self.variables())
        if is_last:
            self.reader.remember_tensors(self.variables())
        self._evidence.begin(statement)
        if gradients:
            gradients.computing = is_last or self._evidence.reads

    # Reading

    def _ends_in_its_result(self, program: Program) -> bool:
        """Whether the last value is the code's result, and not incidental to what it leaves behind.

        `loss.backward()` gives None, `model.eval()` a layer, and `file.write(text)` a count.
        """
        if self._has_exited or not program.ends_in_expression:
            return False
        if isinstance(self._result, self.adapter.module_types):
            return False
        return (self._evidence.uses and self._has_value()) or not program.ends_in_call()

    def _has_value(self) -> bool:
        if isinstance(self._result, self.adapter.tensor_types):
            return True
        return self._result is not None and not is_machinery(self._result)

    def _has_left_a_result(self) -> bool:
        """Whether code that does not end in its result has left more than its inputs."""
        evidence, dropped = self._evidence, self._probes and self._probes.dropped
        if evidence.computed or (dropped and dropped.printed_after_reading):
            return True
        # A plain value is all that code without the framework has to give.
        return self._has_value() and (evidence.uses or not evidence.touched)

    def _read(self, program: Program) -> None:
        """Reports what the code has given, once it has returned."""
        report, reader, probes, result = self.report, self.reader, self._probes, self._result
        reads_variables = not self._ends_in_its_result(program)
        if reads_variables:
            self._evidence.end()
            report["computed"], report["last"] = self._has_left_a_result(), self._evidence.last
        self._evidence.stop()
        variables = self.variables()
        if program.ends_in_loop and not self.request["inputs"]:  # the caller holds those too
            reader.forget_replaced_tensors(variables)
        weights = self._weights_in(variables)
        grads: dict[str, Any] = {}
        if probes and probes.gradients:
            outputs = result
            if reads_variables:
                outputs = probes.left_behind(result, variables, self._evidence.last)
            grads = probes.differentiate(outputs, variables, weights)
        report.update(self.adapter.placement())
        reader.synchronize([result, variables, grads])  # an error here is still the snippet's
        try:
            reader.add_state(report, weights, grads)
            if reads_variables:
                report["variables"] = reader.variables(variables)
                report["private"] = reader.variables(self.variables(private=True))
            if probes and probes.dropped:
                report["dropped"] = reader.variables(probes.dropped.values())
            report["result"] = reader.result(result, bool(weights))
            if files := self.instruments.saved.read():
                report["files"] = files
        except Unchecked:
            raise
        except Exception as error:
            raise Unchecked(f"its result could not be read: {error!r:.300}") from None

    def _weights_in(self, variables: dict[str, Any]) -> list[Held]:
        if not isinstance(self._result, self.adapter.tensor_types):  # it may hold a layer
            name = "the result" if "result" in variables else "result"
            variables = {**variables, name: self._result}
        return self.instruments.weights.held(variables)

    # Failing

    def _report_failure(self, error: BaseException) -> None:
        report = self.report
        for name in RESULT_FIELDS:
            report.pop(name, None)
        if isinstance(error, Unchecked):
            report["status"], report["reason"] = "unchecked", str(error)
        elif failures.is_our_fault(error):
            report["status"] = "unchecked"
            report["reason"] = f"compatkit's own code failed: {error!r:.300}"
        else:
            report["status"], report["error"] = "raised", self._describe(error)

    def _describe(self, error: BaseException) -> Error:
        described = failures.describe(error)
        self.adapter.place_error(described, error)
        described["shapes"] = failures.shapes_at(error, self.adapter)
        if self._probes:
            self._probes.add_to_error(described, error)
        if self.request["rewritten"] and self._statements:
            # Two texts have no places in common, so their variables must show how far each got.
            failed, *later = map(bytecode.stored_names, self._statements[self._finished :])
            described["making"] = sorted(failed.difference(self.namespace))
            described["made"] = sorted(set(self.variables()).difference(failed, *later))
        return described

    def take_code(self) -> list[types.CodeType]:
        """All the code that this case was given, for `State`. The inputs' text is forgotten."""
        code = list(self._statements)
        for file, text in input_sources().items() if self.request["inputs"] else ():
            del linecache.cache[file]
            if "#" not in file:  # it is ours, and only completes new objects, but for its imports
                text = "\n".join(re.findall(r"(?m)^(?:import|from) .*", text))
            code.append(compile(text, "<input>", "exec"))
        return code
