"""The life of a worker process: load a framework, then fork workers or be one."""

from __future__ import annotations

import contextlib
import functools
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
from collections.abc import Callable, Iterator, Mapping
from typing import IO

import numpy as np

from ..core.messages import Hello, Job, Message, Request
from ..core.wire import Unchecked, receive, send
from . import imports
from .execute import Instruments, Run
from .files import FILES, TREE, native
from .state import State

_CHECK_SECONDS = 0.5
_ADAPTERS = {
    ("numpy", ""): "base.Adapter",
    ("torch", ""): "torch.Torch",
    ("paddle", ""): "paddle.Paddle",
    ("paddle", "static"): "paddle_routes.Static",
    ("paddle", "compat"): "paddle_routes.Compat",
    ("paddle", "convert"): "paddle_convert.Convert",
}
_WARM_UP: Request = {
    "code": "x = torch.arange(6.).reshape(2, 3)\n(x + torch.tensor([1.]))[1:].sum()",
    "inputs": None, "tool": None, "grad": False, "tf32": False, "native": False, "setup": {},
    "path": None, "rewritten": False, "cuda_as_cpu": False,
}  # fmt: skip


def main(framework: str, route: str, device: str, memory: str, control: str = "") -> None:
    # Paddle writes crash reports to stdout, so the protocol moves off the standard descriptors.
    reader: IO[bytes] = os.fdopen(os.dup(0), "rb")
    writer: IO[bytes] = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    gc.disable()  # loading makes many objects and no garbage
    try:
        kit = _load(framework, route, device)
    except Exception as error:
        reason = str(error) if isinstance(error, Unchecked) else _cannot_load(framework, error)
        send(writer, {"unavailable": reason})
        return
    adapter, state = kit.adapter, State(kit.adapter)
    state.install()
    hello: Hello = {
        "numpy": np.__version__,
        "version": str(adapter.lib.__version__),
        "python": platform.python_version(),
        "gpu_build": adapter.has_gpu_build(),
    }
    limit = int(memory) if device == "cpu" else 0  # CUDA maps far more than it uses
    # Children inherit the lazy set-up. But a conversion uses up its process, and an Executor
    # starts threads, whose locks would now and then hang a child.
    if control and route not in ("convert", "static"):
        Run(kit, _WARM_UP, lambda message: None).observe()
    state.remember()
    gc.freeze()
    gc.enable()
    send(writer, {**hello, "pid": os.getpid()})
    if control:
        reader.close()
        writer.close()
        reader, writer = _fork_on_request(socket.socket(fileno=int(control)))
        send(writer, {**hello, "pid": os.getpid()})
    try:
        _limit_memory(limit)
        _work(kit, state, reader, writer)
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def _cannot_load(framework: str, error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == framework:
        package = "paddlepaddle" if framework == "paddle" else framework
        return f"{framework} is not installed in its interpreter (pip install {package})"
    return f"{framework} failed to load: {type(error).__name__}: {error}"


def _load(framework: str, route: str, device: str) -> Instruments:
    module, _, name = _ADAPTERS[framework, route].partition(".")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        adapter = getattr(importlib.import_module(f".adapters.{module}", __package__), name)()
        native.redirect(framework, adapter.lib)
        kit = Instruments(adapter)
        adapter.start(device)
    # Paddle sets up the root logger, which would make the user's `basicConfig` do nothing.
    logging.root.handlers.clear()
    logging.root.setLevel(logging.WARNING)
    sys.dont_write_bytecode = True
    os.environ["MPLBACKEND"] = "agg"
    return kit


def _fork_on_request(control: socket.socket) -> tuple[IO[bytes], IO[bytes]]:
    """Serve the library until it goes. Returns only in a new child, with the child's streams.

    A request is two descriptors (fork a child that talks and logs on them) or a process id
    (reap that child; a positive id also asks for its exit code).
    """
    while True:
        message, descriptors, _, _ = socket.recv_fds(control, 8, 2)
        if not message:
            os._exit(0)
        if not descriptors:
            pid = int.from_bytes(message, "little", signed=True)
            code = os.waitstatus_to_exitcode(os.waitpid(abs(pid), 0)[1])
            if pid > 0:
                control.send(message + code.to_bytes(8, "little", signed=True))
            continue
        channel, log = descriptors
        if os.fork() == 0:
            os.setpgid(0, 0)
            control.close()
            os.dup2(log, 1)
            os.dup2(log, 2)
            os.close(log)
            os.set_inheritable(channel, False)
            return os.fdopen(channel, "rb"), os.fdopen(os.dup(channel), "wb", 1 << 16)
        os.close(channel)
        os.close(log)


def _limit_memory(limit: int) -> None:
    """Let the snippet allocate `limit` bytes beyond what is loaded. Only Linux enforces this."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with open("/proc/self/statm") as statm:
            loaded = int(statm.read().split()[5]) * resource.getpagesize()
        if limit:
            with contextlib.suppress(ValueError):  # a stricter limit is in force already
                resource.setrlimit(resource.RLIMIT_DATA, (loaded + limit, loaded + limit))


def _work(kit: Instruments, state: State, reader: IO[bytes], writer: IO[bytes]) -> None:
    """Answers jobs, case by case, and stops once this process can no longer be trusted."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    pid = os.getpid()

    def answer(message: Message) -> None:
        if os.getpid() != pid:  # the snippet forked
            os._exit(0)
        send(writer, message, FILES.public)

    while job := receive(reader):
        answer({"phase": ""})  # shows that this process was alive to take the job
        if not _do(job, kit, state, answer):
            return
        kit.adapter.release()


@contextlib.contextmanager
def _environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})

    before = {name: os.environ.get(name) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(before)


def _do(job: Job, kit: Instruments, state: State, answer: Callable[[Message], None]) -> bool:
    shadowing = functools.lru_cache(None)(imports.shadowing)
    checked = time.monotonic()
    for request in job["requests"]:
        path = request["path"]
        folder = os.path.dirname(path) if path else job["cwd"]
        modules = imports.beside(folder, job["cwd"], shadowing(folder))
        with _environment(job["environment"]), modules as imported:
            FILES.begin(job["scratch"], job["cwd"], folder)
            run = Run(kit, {**request, "path": path and TREE.private(path)}, answer)
            report = run.observe()
            if FILES.refused:
                report = {"status": "unchecked", "reason": FILES.refused}
        answer({"report": report})
        TREE.end()
        wrote = state.after_case(imported, run.take_code())
        state.changed |= run.leaky
        is_last = request is job["requests"][-1]
        is_due = job["careful"] or time.monotonic() - checked > _CHECK_SECONDS
        if job["checks"] and (state.changed or wrote or is_last or is_due):
            if not _is_clean(kit, state, answer):
                return False
            checked = time.monotonic()
    return bool(job["requests"]) or _is_clean(kit, state, answer)


def _is_clean(kit: Instruments, state: State, answer: Callable[[Message], None]) -> bool:
    kit.calls.set_hooks(None)
    as_it_was = state.is_as_it_was()
    answer({"clean": as_it_was and not state.changed, "just_the_last": as_it_was})
    return as_it_was and not state.changed
