"""Serves as a worker that runs cases: loads a framework, says hello, and answers jobs."""

from __future__ import annotations

import contextlib
import gc
import importlib
import logging
import os
import platform
import signal
import socket
import sys
import time
import traceback
import warnings
from collections.abc import Mapping
from typing import IO

import numpy as np

from ..core import wire
from ..core.messages import Request
from . import terminal
from .execute import Run
from .files import FILES, TREE, caches
from .forking import fork_on_request
from .imports import UserModules
from .instruments import Instruments
from .program import compiled_ahead
from .state import State

_CHECK_SECONDS = 0.5
"""The longest that a job's cases go on without a thorough check of the process."""
_ADAPTERS = {
    ("numpy", ""): "base.Adapter",
    ("torch", ""): "torch.Torch",
    ("paddle", ""): "paddle.Paddle",
    ("paddle", "static"): "paddle_routes.Static",
    ("paddle", "to_static"): "paddle_to_static.ToStatic",
    ("paddle", "compat"): "paddle_routes.Compat",
    ("paddle", "convert"): "paddle_convert.Convert",
}
_WARM_UP: Request = {
    "code": "x = torch.arange(6.).reshape(2, 3)\n(x + torch.tensor([1.]))[1:].sum()",
    "inputs": None, "tool": None, "grad": False, "tf32": False, "native": False, "setup": {},
    "path": None, "args": (), "rewritten": False, "cuda_as_cpu": False,
}  # fmt: skip


def main(framework: str, route: str, device: str, memory: str, control: str = "") -> None:
    """Loads the framework and serves jobs. With a `control` socket, forks workers that do."""
    reader, writer = wire.take_standard_streams()
    gc.disable()  # loading makes many objects and no garbage
    try:
        instruments = _load(framework, route, device)
    except Exception as error:
        reason = _why_unavailable(framework, error)
        wire.send(writer, wire.Hello(unavailable=reason, lacks_gpu=isinstance(error, wire.NoGpu)))
        return
    state = State(instruments.adapter)
    state.install()
    # Children inherit the lazy set-up. But a conversion uses up its process, and an Executor
    # starts threads, whose locks would now and then hang a child.
    if control and route not in ("convert", "static", "to_static"):
        Run(instruments, _WARM_UP, lambda message: None).observe()
    hello = wire.Hello(
        numpy=np.__version__,
        version=str(instruments.adapter.lib.__version__),
        python=platform.python_version(),
    )
    caches.look_up()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    state.remember()
    _limit_memory(int(memory) if device == "cpu" else 0)  # CUDA maps far more than it uses
    gc.freeze()
    gc.enable()
    wire.send(writer, {**hello, "pid": os.getpid()})
    if control:
        reader.close()
        writer.close()
        reader, writer = fork_on_request(socket.socket(fileno=int(control)))
        wire.send(writer, {**hello, "pid": os.getpid()})
    try:
        _Worker(instruments, state, writer).serve(reader)
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    os._exit(0)


def _load(framework: str, route: str, device: str) -> Instruments:
    module, _, name = _ADAPTERS[framework, route].partition(".")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        adapter = getattr(importlib.import_module(f".adapters.{module}", __package__), name)()
        instruments = Instruments(adapter)
        adapter.start(device)
    # Paddle sets up the root logger, which would make the user's `basicConfig` do nothing.
    logging.root.handlers.clear()
    logging.root.setLevel(logging.WARNING)
    sys.dont_write_bytecode = True
    os.environ["MPLBACKEND"] = "agg"
    return instruments


def _why_unavailable(framework: str, error: Exception) -> str:
    if isinstance(error, wire.Unchecked):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name == framework:
        package = "paddlepaddle" if framework == "paddle" else framework
        return f"{framework} is not installed in its interpreter (pip install {package})"
    return f"{framework} failed to load: {type(error).__name__}: {error}"


def _limit_memory(limit: int) -> None:
    """Lets the snippet allocate `limit` bytes beyond what is loaded. Only Linux enforces this."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with open("/proc/self/statm") as statm:
            loaded = int(statm.read().split()[5]) * resource.getpagesize()
        if limit:
            with contextlib.suppress(ValueError):  # a stricter limit is in force already
                resource.setrlimit(resource.RLIMIT_DATA, (loaded + limit, loaded + limit))


def _set_variables(values: Mapping[str, str | None]) -> dict[str, str | None]:
    """Sets environment variables, or removes those that are None. Returns what they were."""
    before = {}
    for name, value in values.items():
        before[name] = os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value
    return before


class _Worker:
    """Answers jobs, case by case, for as long as this process is as it was when it had loaded."""

    def __init__(self, instruments: Instruments, state: State, writer: IO[bytes]) -> None:
        self._instruments, self._state, self._writer = instruments, state, writer
        self._pid = os.getpid()
        self._unchecked_cases = 0
        """How many cases have run since the last check."""

    def serve(self, reader: IO[bytes]) -> None:
        """Returns once the library has gone, or a check has failed."""
        while (job := wire.receive(reader)) is not None:
            self._send({"phase": ""})  # shows that this process was alive to take the job
            if not (self._run_cases(job) if job else self._check()):
                return
            self._instruments.adapter.release()

    def _send(self, message: wire.Message) -> None:
        if os.getpid() != self._pid:  # the snippet forked
            os._exit(0)
        wire.send(self._writer, message, FILES.public)

    def _run_cases(self, job: wire.Job) -> bool:
        """Reports on each case, and checks the process as the job asks. False if a check fails."""
        modules = UserModules(job["cwd"])
        last_check = time.monotonic()
        for request in compiled_ahead(job["requests"]):
            may_have_written = self._run_case(job, request, modules)
            is_due = (
                job["checks"] == "always"
                or may_have_written
                or self._state.changed
                or request is job["requests"][-1]
                or time.monotonic() - last_check > _CHECK_SECONDS
            )
            if is_due and job["checks"] != "never":
                if not self._check():
                    return False
                last_check = time.monotonic()
        return True

    def _run_case(self, job: wire.Job, request: Request, modules: UserModules) -> bool:
        """Reports on one case. Returns whether its code may have set an attribute."""
        folder = os.path.dirname(request["path"]) if request["path"] else job["cwd"]
        variables = _set_variables(job["environment"])
        if variables:  # they may name other folders
            caches.look_up.cache_clear()
        modules.begin(folder)
        FILES.begin(job["scratch"], job["cwd"], folder)
        if request["path"]:
            request = {**request, "path": TREE.private(request["path"])}
        terminal.begin()
        run = Run(self._instruments, request, self._send)
        report = run.observe()
        if text := terminal.take():
            report["terminal"] = text
        if programs := FILES.doubtful_programs():
            report["doubtful_programs"] = programs
        imported = modules.end()
        _set_variables(variables)
        if reason := FILES.refused:
            report = {"status": "unchecked", "reason": reason}
        self._send({"report": report})
        self._unchecked_cases += 1
        TREE.end()
        may_have_written = self._state.after_case(imported, run.take_code())
        self._state.changed |= run.leaky
        return may_have_written

    def _check(self) -> bool:
        """Compares this process with how it was, and tells the library. True if it may go on."""
        self._instruments.calls.set_hooks(None)
        if self._state.is_as_it_was():
            # What the quick check after each case has seen can only be the last one's doing.
            self._unchecked_cases = 1 if self._state.changed else 0
        else:
            self._unchecked_cases = max(self._unchecked_cases, 1)
        self._send({"unchecked_cases": self._unchecked_cases})
        return not self._unchecked_cases
