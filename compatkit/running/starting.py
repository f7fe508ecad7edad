"""Starts worker processes: afresh, or by forking a server that has loaded the framework."""

from __future__ import annotations

import contextlib
import mmap
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.errors import UsageError
from ..core.targets import Target
from .connection import Connection
from .guard import Guard
from .workers import Unavailable, Worker

_BOOT = str(Path(__file__).parent.parent / "worker" / "boot.py")
_HUGE_PAGES = "glibc.malloc.hugetlb=1"


def spawn(
    python: str | None,
    arguments: Sequence[object],
    environment: dict[str, str],
    guard: Guard,
    descriptors: Sequence[int] = (),
) -> Worker:
    """Runs `worker/boot.py` in a new interpreter, without waiting for it to load."""
    python = python or sys.executable
    try:
        process: Any = subprocess.Popen(
            [python, _BOOT, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**environment, "PYTHONHASHSEED": "0"},  # sets have one order in every worker
            pass_fds=descriptors,
            start_new_session=True,
        )
    except OSError as error:
        raise Unavailable(f"cannot start {python}: {error.strerror}") from None
    connection = Connection(process.stdout.detach(), process.stdin, process.stderr.detach())
    return Worker(
        connection, guard, lambda pid, wait: process.wait(), dict(os.environ), process.pid
    )


def spawn_for(target: Target, guard: Guard, *control: int) -> Worker:
    """Starts a worker for a target's cases. Given a `control` socket, it is a server instead."""
    environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "GLOG_minloglevel": "2"}
    if control:  # a heap in huge pages forks in half the time
        environment["GLIBC_TUNABLES"] = _HUGE_PAGES
    environment.update(os.environ)
    if target.on_gpu:
        environment["CUDA_LAUNCH_BLOCKING"] = "1"  # errors surface at their own line
    else:
        environment["CUDA_VISIBLE_DEVICES"] = ""
        # Some of Paddle's kernels write out of bounds, which otherwise shows only by luck.
        if sys.platform == "linux" and target.framework == "paddle":
            environment["LD_PRELOAD"] = "libc_malloc_debug.so.0"
            environment["GLIBC_TUNABLES"] = f"glibc.malloc.check=3:{_HUGE_PAGES}"
    arguments = "cases", target.framework, target.route, target.device, _memory_limit(), *control
    return spawn(target.python, arguments, environment, guard, control)


def _memory_limit() -> int:
    """Returns the bytes that a worker may take: a third of all, as several run at once."""
    if (text := os.environ.get("COMPATKIT_MEMORY_GIB")) is None:
        pages = os.sysconf("SC_PHYS_PAGES") if sys.platform == "linux" else 0
        return max(pages * mmap.PAGESIZE // 3, 3 * 2**30)
    try:
        return max(int(float(text) * 2**30), 0)
    except (ValueError, OverflowError):
        raise UsageError(f"COMPATKIT_MEMORY_GIB must be a number, not {text!r}") from None


class ForkServer:
    """A process that has loaded a framework, and forks workers. See `worker/forking.py`."""

    def __init__(self, target: Target, guard: Guard) -> None:
        self._guard, self._lock = guard, threading.Lock()
        self._unreaped: list[int] = []
        """Killed children. They are reaped after the next fork, which must not wait for them."""
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.callback(self._control.close)
            self.process = spawn_for(target, guard, theirs.fileno())
            on_failure.pop_all()

    def fork(self) -> Worker:
        """Asks for a new worker, without waiting for it."""
        with contextlib.ExitStack() as stack:
            # Whatever happens from here on, a child sees its end of the socket close, and exits.
            ours, theirs = map(stack.enter_context, socket.socketpair())
            log, their_log = map(stack.enter_context, socket.socketpair())
            with self._lock, contextlib.suppress(OSError):  # a dead server shows in `greet`
                socket.send_fds(self._control, [b"f"], [theirs.fileno(), their_log.fileno()])
                while self._unreaped:
                    self._ask_to_reap(-self._unreaped.pop())
            connection = Connection(
                ours.makefile("rb", 0), ours.makefile("wb"), log.makefile("rb", 0)
            )
            return Worker(connection, self._guard, self._reap, self.process.environment)

    def _ask_to_reap(self, pid: int) -> None:
        self._control.send(pid.to_bytes(8, "little", signed=True))

    def _reap(self, pid: int, wait: bool) -> int | None:
        with self._lock, contextlib.suppress(OSError):
            if not wait:
                self._unreaped.append(pid)
                return None
            self._ask_to_reap(pid)
            while reply := self._control.recv(16):  # an interrupted call may have left its reply
                if int.from_bytes(reply[:8], "little") == pid:
                    return int.from_bytes(reply[8:], "little", signed=True)
        return None

    def close(self) -> None:
        """Kills the server. Its children go on."""
        self.process.close()
        self._control.close()
