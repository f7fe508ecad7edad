"""Starts workers, and keeps them ready.

On Linux a CPU target has one server that has imported its framework and forks a worker for each
job, in milliseconds. Where fork is unsafe (macOS, Windows, CUDA) a worker takes seconds to start,
so it is used again for as long as it finds its state unchanged.
"""

from __future__ import annotations

import atexit
import contextlib
import mmap
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from ..core.errors import UsageError
from ..core.targets import Target
from .guard import Guard
from .workers import Unavailable, Worker

_BOOT = str(Path(__file__).parent.parent / "worker" / "boot.py")
_CHECKING = "glibc.malloc.check=3:glibc.malloc.hugetlb=1"
_GPU_IDLE_SECONDS = 60
"""A GPU worker that has had no job for this long ends, as its context holds GPU memory."""


def _memory_limit() -> int:
    """Several workers run at once, so each may have a third of the machine."""
    if (text := os.environ.get("COMPATKIT_MEMORY_GIB")) is None:
        pages = os.sysconf("SC_PHYS_PAGES") if sys.platform == "linux" else 0
        return max(pages * mmap.PAGESIZE // 3, 3 * 2**30)
    try:
        return max(int(float(text) * 2**30), 0)
    except (ValueError, OverflowError):
        raise UsageError(f"COMPATKIT_MEMORY_GIB must be a number, not {text!r}") from None


def _spawn(target: Target, checked: bool, control: int | None = None) -> Worker:
    env = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "GLOG_minloglevel": "2"}
    if control is not None:  # a heap in huge pages forks in half the time
        env["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
    env.update(os.environ, PYTHONHASHSEED="0")
    # On a GPU, errors surface at their own line; on the CPU, a GPU build leaves CUDA alone.
    env.update({"CUDA_LAUNCH_BLOCKING": "1"} if target.on_gpu else {"CUDA_VISIBLE_DEVICES": ""})
    # Some of Paddle's kernels write out of bounds, which otherwise shows only by luck.
    if sys.platform == "linux" and not target.on_gpu and (checked or target.framework == "paddle"):
        env.update(LD_PRELOAD="libc_malloc_debug.so.0", GLIBC_TUNABLES=_CHECKING)
    python, passed = target.python or sys.executable, [] if control is None else [control]
    arguments = target.framework, target.route, target.device, _memory_limit(), *passed
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            [python, _BOOT, *map(str, arguments)],
            stdin=pipe, stdout=pipe, stderr=pipe, env=env, pass_fds=passed, start_new_session=True,
        )  # fmt: skip
    except OSError as error:
        raise Unavailable(f"cannot start {python}: {error.strerror}") from None
    assert process.stdin and process.stdout and process.stderr
    log = process.stderr.detach()  # type: ignore[attr-defined]
    return Worker(
        process.stdout,
        process.stdin,
        log,
        _pool.guard,
        lambda pid, wait: process.wait(),
        process.pid,
    )


class Source:
    """Hands out clean workers for one target, and keeps the next one ready."""

    def __init__(self, target: Target, checked: bool, forks: bool) -> None:
        self._target, self._checked, self._forks = target, checked, forks
        self._lock = threading.RLock()
        self._server: Worker | None = None
        self._control: socket.socket | None = None
        self._spare: Worker | None = None
        self._used: list[Worker] = []
        self._timer: threading.Timer | None = None
        self._dead: list[int] = []
        self.reuses = not forks
        self.unavailable = ""

    def prepare(self) -> None:
        """Starts loading, without waiting, so that several frameworks load at once."""
        with self._lock, contextlib.suppress(Unavailable):
            if not (self._spare or self.unavailable or (self._used and self._target.on_gpu)):
                self._spare = self._fork() if self._forks else _spawn(self._target, self._checked)

    def take(self, cancel: threading.Event | None = None, used: bool = False) -> Worker:
        """With fork, it is a fresh worker unless a `used` one will do."""
        with self._lock:
            if self._forks and not used:
                self.forget_used()
            if self.unavailable:
                raise Unavailable(self.unavailable)
            try:
                return self._take(cancel)
            except Unavailable as reason:
                loaded = self._server and "version" in self._server.hello
                self.close()
                if loaded:  # the server has been killed since
                    return self.take(cancel)
                if str(reason).startswith("no GPU"):  # the one reason that cannot be mended
                    self.unavailable = str(reason)
                raise

    def _take(self, cancel: threading.Event | None) -> Worker:
        while self._used:
            if (used := self._used.pop()).is_reusable():
                return used
            used.close()
        if not self._spare:
            self._spare = self._fork() if self._forks else _spawn(self._target, self._checked)
        if self._server:
            self._server.greet(cancel)
        self._spare.greet(cancel)
        worker, self._spare = self._spare, None
        if worker.has_ended:
            worker.close()
            return self._take(cancel)
        if not self._target.on_gpu:  # a spare CUDA context would hold GPU memory
            self.prepare()
        return worker

    def give_back(self, worker: Worker) -> None:
        """Ends a worker, unless it has finished its job and may take another."""
        if not worker.is_idle:
            worker.close()
            return
        with self._lock:
            self._used.append(worker)
            if self._target.on_gpu:
                if self._timer:
                    self._timer.cancel()
                self._timer = threading.Timer(_GPU_IDLE_SECONDS, self.forget_used)
                self._timer.daemon = True
                self._timer.start()

    def forget_used(self) -> None:
        """Ends the idle workers that have run something."""
        with self._lock:
            while self._used:
                self._used.pop().close()

    def _fork(self) -> Worker:
        if not self._control:
            control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                self._server = _spawn(self._target, self._checked, theirs.fileno())
            self._control = control
        control = self._control
        with contextlib.ExitStack() as stack:
            # Whatever happens from here on, a child sees its end of the socket close, and exits.
            ours, theirs = map(stack.enter_context, socket.socketpair())
            log, their_log = map(stack.enter_context, socket.socketpair())
            with contextlib.suppress(OSError):  # a dead server shows in `greet`
                socket.send_fds(control, [b"f"], [theirs.fileno(), their_log.fileno()])
                while self._dead:
                    control.send((-self._dead.pop()).to_bytes(8, "little", signed=True))
            child = Worker(
                ours.makefile("rb"),
                ours.makefile("wb"),
                log.makefile("rb", buffering=0),
                _pool.guard,
                lambda pid, wait: self._reap(control, pid, wait),
            )
        assert self._server
        child.environment = self._server.environment
        return child

    def _reap(self, control: socket.socket, pid: int, wait: bool) -> int | None:
        with self._lock, contextlib.suppress(OSError):
            if wait:
                control.send(pid.to_bytes(8, "little", signed=True))
                while reply := control.recv(16):  # an interrupted call may have left its reply
                    if int.from_bytes(reply[:8], "little") == pid:
                        return int.from_bytes(reply[8:], "little", signed=True)
            elif control is self._control:
                self._dead.append(pid)
        return None

    def is_cpu_build(self) -> bool:
        return bool(self._server and self._server.hello.get("gpu_build") is False)

    def close(self) -> None:
        with self._lock:
            for worker in (self._spare, *self._used, self._server):
                if worker:
                    worker.close()
            if self._control:
                self._control.close()
            self._spare = self._server = self._control = None
            self._dead.clear()
            self._used.clear()


class _Pool:
    def __init__(self) -> None:
        self.guard = Guard()
        self.lock = threading.Lock()
        self.sources: dict[tuple[Any, ...], Source] = {}


_pool = _Pool()


def source(target: Target, checked: bool = False) -> Source:
    """`checked` workers run under glibc's checking allocator, which aborts on an overrun."""
    method = os.environ.get("COMPATKIT_START", "fork" if sys.platform == "linux" else "spawn")
    if method not in ("fork", "spawn"):
        raise UsageError(f"COMPATKIT_START must be fork or spawn, not {method!r}")
    if method == "fork" and sys.platform != "linux":
        raise UsageError("COMPATKIT_START=fork needs Linux")
    forks = method == "fork" and not target.on_gpu
    key = target.framework, target.python, target.route, target.device, checked, forks
    with _pool.lock:
        if key not in _pool.sources:
            made = _pool.sources[key] = Source(target, checked, forks)
            peers = (s for k, s in _pool.sources.items() if k[:2] == key[:2])
            if target.on_gpu and any(peer.is_cpu_build() for peer in peers):
                made.unavailable = f"no GPU: this {target.framework} is a CPU build"
        return _pool.sources[key]


def guard() -> Guard:
    """What cleans up after this process."""
    return _pool.guard


def shutdown() -> None:
    """Stops all idle workers. The next call starts new ones."""
    with _pool.lock:
        sources = list(_pool.sources.values())
        _pool.sources.clear()
    for each in sources:
        each.close()


@atexit.register
def _at_exit() -> None:
    shutdown()
    _pool.guard.finish()


def _start_afresh() -> None:
    global _pool
    _pool.guard.close()
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
