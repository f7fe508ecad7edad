"""Runs a project's program on either framework, in conditions that let the two be compared.

The clock is made up, data is loaded in this process, torch compiles nothing, and there is no
dropout inside a kernel, whose random numbers could not be shared.
"""

from __future__ import annotations

import gc
import importlib
import linecache
import os
import sys
from typing import TYPE_CHECKING, Any, cast

from ...fix.probes.porting import give_files, hide_torch
from ...worker.files import TREE
from ...worker.frames import INPUT, framework_classes
from ...worker.patches import FOR_LIFE, Function
from ...worker.program import string_literals
from .calendar import share_the_calendar
from .messages import RUN, Launch, Shown
from .results import Results, TooLong, summary

if TYPE_CHECKING:
    from ...worker.execute import Run
    from ...worker.program import Program

_WITH_DROPOUT = ("RNN", "SimpleRNN", "GRU", "LSTM", "MultiheadAttention")
_PYTEST = "-s -p no:cacheprovider -p no:warnings"
"""So that the tests' own output is compared, and no framework's warnings are."""


class Launcher:
    """Sets the conditions of one run. Calling it runs the program, and gives what to compare."""

    def __init__(self, run: Run) -> None:
        self._run, self._tool = run, cast(Launch, run.request["tool"])
        self._rates: list[float] = []
        """Those of the dropout that was turned off. They are still compared."""
        self.shown = Shown(losses=[], places={}, changes=[], is_cut=False)
        for path, source in self._tool["copies"].items():
            with open(source, "rb") as file:
                TREE.give(path, file)
        self._set_conditions()
        self._results = Results(run.adapter, self._tool, self.shown)
        run.instruments.saved.summarise = lambda value: summary(run.adapter, value)
        run.report["extra"], run.namespace[RUN], run.leaky = self.shown, self, True

    def _set_conditions(self) -> None:
        adapter, lib = self._run.adapter, self._run.adapter.lib
        share_the_calendar()
        os.environ.update(given := self._tool["environment"])
        sys.path[1:1] = filter(
            None, map(TREE.original, given.get("PYTHONPATH", "").split(os.pathsep))
        )
        os.environ["PYTEST_ADDOPTS"] = f"{os.environ.get('PYTEST_ADDOPTS', '')} {_PYTEST}"
        if adapter.name == "torch":
            lib.compile = lambda model=None, **_: (lambda f: f) if model is None else model
            lib.jit._state.disable()
            home, functions = lib.utils.data, [lib.nn.functional]
        else:
            home = self._tool["helpers"] and importlib.import_module(self._tool["helpers"])
            functions = [lib.nn.functional, lib.compat.nn.functional]
            # The shared numbers come from the generator's own stream, if the draw is told of it.
            FOR_LIFE.wrap(home, "with_generator", lambda _: lambda draw: draw)
        FOR_LIFE.wrap(getattr(home, "DataLoader", None), "__iter__", self._without_workers)
        FOR_LIFE.wrap(adapter.module_types[0], "__call__", self._layer_without_dropout)
        for each in functions:
            FOR_LIFE.wrap(each, "scaled_dot_product_attention", self._attention_without_dropout)

    def _note(self, change: str) -> None:
        if change not in self.shown["changes"]:
            self.shown["changes"].append(change)

    def _note_rate(self, rate: float) -> None:
        self._note("dropout")
        if rate not in self._rates:
            self._rates.append(rate)

    def _without_workers(self, real: Function) -> Function:
        def iterate(loader: Any) -> Any:
            if loader.num_workers:
                loader.num_workers = 0
                self._note("workers")
            return real(loader)

        return iterate

    def _layer_without_dropout(self, real: Function) -> Function:
        def call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            rate = vars(layer).get("dropout")
            if not (rate and layer.training) or _kind(layer) not in _WITH_DROPOUT:
                return real(layer, *args, **kwargs)
            self._note_rate(rate)
            layer.dropout = 0.0
            try:
                return real(layer, *args, **kwargs)
            finally:
                layer.dropout = rate

        return call

    def _attention_without_dropout(self, real: Function) -> Function:
        def attend(*args: Any, **kwargs: Any) -> Any:
            if rate := args[4] if args[4:] else kwargs.pop("dropout_p", 0):
                self._note_rate(rate)
            return real(*args[:4], *[0.0] * bool(args[4:]), *args[5:], **kwargs)

        return attend

    def __call__(self) -> dict[str, Any]:
        run, text = self._run, self._tool["program"]
        name = run.request["path"] or f"{INPUT}of the command>"
        linecache.cache[name] = len(text), None, text.splitlines(True), name
        run.instruments.output.add_literals(string_literals(text))
        for given in ("np", "torch", RUN):
            run.namespace.pop(given, None)
        try:
            exec(compile(text, name, "exec", dont_inherit=True), run.namespace)
        except SystemExit as exit_:
            if exit_.code not in (0, None):
                raise
        except TooLong:
            self.shown["is_cut"] = True
        run.instruments.exit.run()
        _close_logs()
        found = self._results.found(run.variables())
        # These samples stand for the weights and variables, which may be very large.
        run.instruments.weights.release()
        for variable in run.variables():
            del run.namespace[variable]
        return {**found, "the rates of dropout": self._rates}


def _kind(layer: Any) -> str:
    return framework_classes(type(layer))[0].__name__


def _close_logs() -> None:
    """A TensorBoard writer that is left open may not have written all yet."""
    for module in ("torch.utils.tensorboard", "tensorboardX"):
        if kind := getattr(sys.modules.get(module), "SummaryWriter", None):
            for writer in (each for each in gc.get_objects() if issubclass(type(each), kind)):
                writer.close()


def attach(run: Run, program: Program) -> None:
    """The tool is a `Launch`. Paddle's side cannot import torch."""
    give_files(run)
    if run.adapter.name != "torch":
        hide_torch(run)
    Launcher(run)
