"""Keeps workers ready for each target, and ends them at exit.

On Linux a CPU target has one server that has imported its framework and forks a worker for each
job, in milliseconds. Where fork is unsafe (macOS, Windows, CUDA) a worker takes seconds to start,
so it is used again for as long as it finds its state unchanged.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar, cast

from ..core.errors import UsageError
from ..core.targets import Target
from .guard import Guard
from .starting import ForkServer, spawn_for
from .workers import Unavailable, Worker

_GPU_IDLE_SECONDS = 60
"""A GPU worker that has had no job for this long ends, as its context holds GPU memory."""


class Source:
    """Hands out clean workers for one target, and keeps the next one ready."""

    def __init__(self, target: Target, forks: bool) -> None:
        self._target = target
        self.reuses = not forks
        """Whether a used worker serves for any job, as a new one would take seconds."""
        self._why_no_gpu = ""
        self._lock = threading.RLock()
        self._server: ForkServer | None = None
        self._spare: Worker | None = None
        """A new worker, which may still be loading."""
        self._used: list[Worker] = []
        self._timer: threading.Timer | None = None

    def prepare(self) -> None:
        """Starts loading, without waiting, so that several frameworks load at once."""
        with self._lock, contextlib.suppress(Unavailable):
            if not (self._spare or self._why_no_gpu or (self._used and self._target.on_gpu)):
                self._spare = self._start()

    def _start(self) -> Worker:
        if self.reuses:
            return spawn_for(self._target, guard())
        self._server = self._server or ForkServer(self._target, guard())
        return self._server.fork()

    def take(self, cancel: threading.Event | None = None, used: bool = False) -> Worker:
        """Returns a clean worker, or raises Unavailable. With `used`, it need not be a new one."""
        with self._lock:
            if self._why_no_gpu:
                raise Unavailable(self._why_no_gpu, lacks_gpu=True)
            if not (used or self.reuses):
                self.forget_used()
            try:
                return self._take_used() or self._take_new(cancel)
            except Unavailable as reason:
                has_lost_server = self._server and "pid" in self._server.process.hello
                self.close()
                if has_lost_server:  # it had loaded, so it has been killed since
                    return self.take(cancel)
                if reason.lacks_gpu:  # the one reason that trying again cannot mend
                    self._why_no_gpu = str(reason)
                raise

    def _take_used(self) -> Worker | None:
        while self._used:
            worker = self._used.pop()
            if worker.is_reusable():
                return worker
            worker.close()
        return None

    def _take_new(self, cancel: threading.Event | None) -> Worker:
        while True:
            # It stays the spare while we wait, so that an interrupt does not lose it.
            worker = self._spare = self._spare or self._start()
            if self._server:
                self._server.process.greet(cancel)
            worker.greet(cancel)
            self._spare = None
            if not worker.has_ended:
                break
            worker.close()
        if not self._target.on_gpu:  # a spare CUDA context would hold GPU memory
            self.prepare()
        return worker

    def give_back(self, worker: Worker) -> None:
        """Keeps a worker that has finished its job, and ends any other."""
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

    def close(self) -> None:
        """Ends the server and all idle workers."""
        with self._lock:
            self.forget_used()
            if self._spare:
                self._spare.close()
            if self._server:
                self._server.close()
            self._spare = self._server = None


class _Closable(Protocol):
    def close(self) -> None: ...


_Kept = TypeVar("_Kept", bound=_Closable)


class _Pool:
    """All that this process has started. A fork gets a new one."""

    def __init__(self) -> None:
        self.guard = Guard()
        self.lock = threading.Lock()
        self.kept: dict[Hashable, Any] = {}


_pool = _Pool()


def keep(key: Hashable, make: Callable[[], _Kept]) -> _Kept:
    """Returns the pool's source or interpreter for a key. `shutdown` closes it."""
    with _pool.lock:
        if key not in _pool.kept:
            _pool.kept[key] = make()
        return cast(_Kept, _pool.kept[key])


def source(target: Target) -> Source:
    """Returns the source of a target's workers."""
    forks = _may_fork() and not target.on_gpu
    key = target.framework, target.python, target.route, target.device, forks
    return keep(key, lambda: Source(target, forks))


def _may_fork() -> bool:
    method = os.environ.get("COMPATKIT_START", "fork" if sys.platform == "linux" else "spawn")
    if method not in ("fork", "spawn"):
        raise UsageError(f"COMPATKIT_START must be fork or spawn, not {method!r}")
    if method == "fork" and sys.platform != "linux":
        raise UsageError("COMPATKIT_START=fork needs Linux")
    return method == "fork"


def guard() -> Guard:
    """Returns what cleans up after this process."""
    return _pool.guard


def shutdown() -> None:
    """Stops all idle workers. The next call starts new ones."""
    with _pool.lock:
        kept = list(_pool.kept.values())
        _pool.kept.clear()
    for each in kept:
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
