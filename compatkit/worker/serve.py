"""The life of a worker process: load a framework, then fork workers or be one."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import platform
import signal
import socket
import sys
import traceback
import warnings
from typing import IO

from .execute import Run
from .modules import Modules
from .randomness import Randomness
from .wire import Node, Unchecked, receive, send

_ADAPTERS = {
    ("numpy", ""): "base.Adapter",
    ("torch", ""): "torch.Torch",
    ("paddle", ""): "paddle.Paddle",
    ("paddle", "static"): "paddle_routes.Static",
    ("paddle", "compat"): "paddle_routes.Compat",
    ("paddle", "convert"): "paddle_convert.Convert",
}
_WARM_UP = {
    "code": "x = torch.arange(6.).reshape(2, 3)\n(x + torch.tensor([1.]))[1:].sum()",
    "inputs": None, "tool": None, "grad": False, "tf32": False, "native": False, "salt": 0,
}  # fmt: skip


def main(framework: str, route: str, device: str, memory: str, control: str = "") -> None:
    # Paddle writes crash reports to stdout, so the protocol moves off the standard descriptors.
    reader: IO[bytes] = os.fdopen(os.dup(0), "rb")
    writer: IO[bytes] = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    gc.disable()  # loading makes many objects and no garbage
    try:
        modules = _load(framework, route, device)
    except Exception as error:
        reason = str(error) if isinstance(error, Unchecked) else _cannot_load(framework, error)
        send(writer, {"unavailable": reason})
        return
    adapter = modules.adapter
    hello = {
        "version": str(adapter.lib.__version__),
        "python": platform.python_version(),
        "gpu_build": adapter.has_gpu_build(),
    }
    limit = int(memory) if device == "cpu" else 0  # CUDA maps far more than it uses
    # Children inherit the lazy set-up. But a conversion uses up its process, and an Executor
    # starts threads, whose locks would now and then hang a child.
    if control and route not in ("convert", "static"):
        Run(modules, _WARM_UP, lambda message: None).observe()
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
        _work(modules, reader, writer)
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def _cannot_load(framework: str, error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == framework:
        package = "paddlepaddle" if framework == "paddle" else framework
        return f"{framework} is not installed in its interpreter (pip install {package})"
    return f"{framework} failed to load: {type(error).__name__}: {error}"


def _load(framework: str, route: str, device: str) -> Modules:
    module, _, name = _ADAPTERS[framework, route].partition(".")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        adapter = getattr(importlib.import_module(f".adapters.{module}", __package__), name)()
        randomness = Randomness(adapter)
        modules = Modules(adapter, randomness)
        randomness.install()
        modules.install()
        adapter.start(device)
    return modules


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


def _work(modules: Modules, reader: IO[bytes], writer: IO[bytes]) -> None:
    """Answer one job, case by case, and stop early once this process can no longer be trusted."""
    job: Node | None = receive(reader)
    if job is None:
        return
    send(writer, {"phase": ""})  # shows that this process was alive to take the job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.chdir(job["cwd"])
    sys.path.append(job["cwd"])
    sys.argv = [""]
    pid, fresh = os.getpid(), modules.adapter.state()
    for request in job["requests"]:
        run = Run(modules, request, lambda message: send(writer, message))
        report = run.observe()
        if os.getpid() != pid:  # the snippet forked
            return
        try:
            report["retire"] = run.leaky or modules.adapter.state() != fresh
        except Exception:
            report["retire"] = True
        send(writer, report)
        if report["retire"]:
            return
