"""Worker processes: each takes one job and is then thrown away.

On Linux a CPU target has one server that has imported its framework and forks a worker in
milliseconds. Where fork is unsafe (macOS, Windows, CUDA) each worker is spawned anew.
"""

from __future__ import annotations

import atexit
import contextlib
import io
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from ..core.errors import UsageError
from ..core.targets import Target
from ..worker import wire
from .guard import Guard, kill

_BOOT = str(Path(wire.__file__).with_name("boot.py"))
_LOAD_SECONDS = 180
_LOG_BYTES = 6000
_LONG_JOB, _PILE_SECONDS, _GULP = 30, 0.01, 1 << 18


class Unavailable(Exception):
    """A target cannot run here; the text says why."""


class Cancelled(Exception):
    """The caller no longer wants the result."""


class _Gulps(io.RawIOBase):
    """Lets a long job's answers pile up for a moment before each read.

    Waking for each answer would cost both processes more than a small case does.
    """

    def __init__(self, stream: Any) -> None:
        self._stream, self._drained = stream.detach(), False
        self.owed = 0
        """The answers still to come."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._drained and self.owed > _LONG_JOB:
            time.sleep(_PILE_SECONDS)
        size = int(self._stream.readinto(buffer))
        self._drained = size < _GULP // 4
        return size

    def close(self) -> None:
        self._stream.close()
        super().close()


class Worker:
    """One process, and the two threads that keep its messages and its log flowing."""

    def __init__(
        self, reader: IO[bytes], writer: IO[bytes], log: IO[bytes], reap: Callable[[int, bool], int]
    ) -> None:
        self.hello: wire.Node = {}
        self.pid = 0
        self.took_job = False
        self._writer, self._reap = writer, reap
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._heard = time.monotonic()
        self._room = threading.Semaphore(2)  # a tracing worker waits when it gets this far ahead
        self._log = b""
        self._closed = False
        self._gulps = _Gulps(reader)
        threading.Thread(target=self._listen, daemon=True).start()
        self._logger = threading.Thread(target=self._keep_log, args=(log,), daemon=True)
        self._logger.start()

    def _listen(self) -> None:
        with io.BufferedReader(self._gulps, _GULP) as reader, contextlib.suppress(Exception):
            while (message := wire.receive(reader)) is not None:
                self._gulps.owed -= "status" in message
                if "steps" in message and not self._closed:
                    self._room.acquire()
                self._heard = time.monotonic()
                self._messages.put(message)
        self._messages.put(None)

    def _keep_log(self, log: IO[bytes]) -> None:
        with log, contextlib.suppress(OSError):
            while chunk := log.read(65536):
                self._log = (self._log + chunk)[-_LOG_BYTES:]

    def receive(self, timeout: float, cancel: threading.Event | None = None) -> wire.Node | None:
        """The next message, or None if the process died. TimeoutError after that much silence."""
        while not (cancel and cancel.is_set()):
            try:
                message: wire.Node | None = self._messages.get(timeout=0.02)
            except queue.Empty:
                if time.monotonic() - self._heard > timeout and self._messages.empty():
                    raise TimeoutError from None
            else:
                if message and "steps" in message:
                    self._heard = time.monotonic()
                    self._room.release()
                return message
        raise Cancelled

    def greet(self, cancel: threading.Event | None = None) -> None:
        """Waits until the framework is loaded."""
        if self.hello:
            return
        self._heard = time.monotonic()
        try:
            hello = self.receive(_LOAD_SECONDS, cancel)
        except TimeoutError:
            hello = {"unavailable": f"it did not load within {_LOAD_SECONDS} s"}
        if hello is None or "unavailable" in hello:
            how, log = self.autopsy()
            last = log.strip().rpartition("\n")[2]
            raise Unavailable(
                hello["unavailable"] if hello else f"it died on loading ({last or how})"
            )
        self.hello = hello
        if not self.pid:
            self.adopt(hello["pid"])

    def adopt(self, pid: int) -> None:
        self.pid = pid
        _pool.guard.watch(pid)

    def send(self, job: wire.Node) -> None:
        self._gulps.owed = len(job["requests"])
        with contextlib.suppress(OSError):  # a dead worker shows on the next receive
            wire.send(self._writer, job)
        self._heard = time.monotonic()

    def close(self, wait: bool = False) -> int:
        """Kills the process. With `wait`, returns its exit code."""
        if self._closed:
            return 0
        self._closed = True
        self._room.release()
        if self.pid:
            kill(self.pid)
            _pool.guard.forget(self.pid)
        with contextlib.suppress(OSError):
            self._writer.close()
        return self._reap(self.pid, wait) if self.pid else 0

    def autopsy(self) -> tuple[str, str]:
        """How a dead process ended, and the end of what it wrote."""
        code = self.close(wait=True)
        self._logger.join(1)
        names = {-each.value: each.name for each in signal.Signals}
        return names.get(code, f"exit code {code}"), self._log.decode(errors="replace")


def _memory_limit() -> int:
    text = os.environ.get("COMPATKIT_MEMORY_GIB", "3")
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
    if checked:
        env.update(LD_PRELOAD="libc_malloc_debug.so.0", GLIBC_TUNABLES="glibc.malloc.check=3")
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
    worker = Worker(process.stdout, process.stdin, log, lambda pid, wait: process.wait())
    worker.adopt(process.pid)
    return worker


class Source:
    """Hands out fresh workers for one target, and keeps the next one ready."""

    def __init__(self, target: Target, checked: bool, forks: bool) -> None:
        self._target, self._checked, self._forks = target, checked, forks
        self._lock = threading.RLock()
        self._server: Worker | None = None
        self._control: socket.socket | None = None
        self._spare: Worker | None = None
        self._dead: list[int] = []
        self.unavailable = ""

    def prepare(self) -> None:
        """Starts loading, without waiting, so that several frameworks load at once."""
        with self._lock, contextlib.suppress(Unavailable):
            if not self._spare and not self.unavailable:
                self._spare = self._fork() if self._forks else _spawn(self._target, self._checked)

    def take(self, cancel: threading.Event | None = None) -> Worker:
        with self._lock:
            if self.unavailable:
                raise Unavailable(self.unavailable)
            try:
                return self._take(cancel)
            except Unavailable as reason:
                loaded = self._server and self._server.hello
                self.close()
                if loaded:  # the server has been killed since
                    return self.take(cancel)
                if str(reason).startswith("no GPU"):  # the one reason that cannot be mended
                    self.unavailable = str(reason)
                raise

    def _take(self, cancel: threading.Event | None) -> Worker:
        if not self._spare:
            self._spare = self._fork() if self._forks else _spawn(self._target, self._checked)
        if self._server:
            self._server.greet(cancel)
        self._spare.greet(cancel)
        worker, self._spare = self._spare, None
        if not worker._messages.empty():  # it died while it waited
            worker.close()
            return self._take(cancel)
        if not self._target.on_gpu:  # a spare CUDA context would hold GPU memory
            self.prepare()
        return worker

    def _fork(self) -> Worker:
        if not self._control:
            control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                self._server = _spawn(self._target, self._checked, theirs.fileno())
            self._control = control
        control = self._control
        ours, theirs = socket.socketpair()
        log, their_log = os.pipe()
        with ours, theirs, contextlib.suppress(OSError):  # a dead server shows in `greet`
            worker = Worker(
                open(os.dup(ours.fileno()), "rb"),  # noqa: SIM115
                open(os.dup(ours.fileno()), "wb"),  # noqa: SIM115
                open(log, "rb", buffering=0),  # noqa: SIM115
                lambda pid, wait: self._reap(control, pid, wait),
            )
            socket.send_fds(control, [b"f"], [theirs.fileno(), their_log])
            while self._dead:
                control.send((-self._dead.pop()).to_bytes(8, "little", signed=True))
        os.close(their_log)
        return worker

    def _reap(self, control: socket.socket, pid: int, wait: bool) -> int:
        with self._lock, contextlib.suppress(OSError):
            if wait:
                control.send(pid.to_bytes(8, "little", signed=True))
                while reply := control.recv(16):  # an interrupted call may have left its reply
                    if int.from_bytes(reply[:8], "little") == pid:
                        return int.from_bytes(reply[8:], "little", signed=True)
            elif control is self._control:
                self._dead.append(pid)
        return 0

    def is_cpu_build(self) -> bool:
        return bool(self._server and self._server.hello and not self._server.hello["gpu_build"])

    def close(self) -> None:
        with self._lock:
            for worker in (self._spare, self._server):
                if worker:
                    worker.close()
            if self._control:
                self._control.close()
            self._spare = self._server = self._control = None
            self._dead.clear()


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
    forks = method == "fork" and not target.on_gpu
    key = target.framework, target.python, target.route, target.device, checked, forks
    with _pool.lock:
        if key not in _pool.sources:
            made = _pool.sources[key] = Source(target, checked, forks)
            peers = (s for k, s in _pool.sources.items() if k[:2] == key[:2])
            if target.on_gpu and any(peer.is_cpu_build() for peer in peers):
                made.unavailable = f"no GPU: this {target.framework} is a CPU build"
        return _pool.sources[key]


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
