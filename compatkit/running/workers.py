"""One worker process, as the library sees it."""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from typing import IO, Any

from ..core import wire
from ..core.messages import Hello, Job, Message, Request
from .guard import Guard, kill

_LOAD_SECONDS = 180
_CHECK_SECONDS = 5
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP")
_LOG_BYTES = 6000
_LONG_JOB, _PILE_SECONDS, _GULP = 30, 0.01, 1 << 18
_FAULTS = {
    "invalid memory access": ("SIGSEGV", "SIGBUS", 0xC0000005, 0xC00000FD),
    "aborted": ("SIGABRT", 0xC0000409, 0xC0000374, 0xE06D7363),
    "arithmetic fault": ("SIGFPE", 0xC0000094, 0xC0000095),
    "illegal instruction": ("SIGILL", 0xC000001D),
}
"""The signals and Windows status codes of each fault."""


def ending(code: int) -> str:
    """An exit code in words, which for a fault are the same on every platform."""
    name = next((each.name for each in signal.Signals if each == -code), None)
    for words, causes in _FAULTS.items():
        if (name or code) in causes:
            return words
    return name or f"exit code {code}"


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
        self,
        reader: Any,
        writer: Any,
        log: Any,
        guard: Guard,
        reap: Callable[[int, bool], int | None],
        pid: int = 0,
    ) -> None:
        self.hello: Hello = {}
        self.environment = dict(os.environ)
        """The caller's, when the process was started."""
        self.pid = self.jobs = 0
        self.vouched = 0
        """How many cases of this job are known to have left the process as it was."""
        self.was_killed = self.has_ended = False
        self._writer, self._guard, self._reap = writer, guard, reap
        self._scratch = guard.folder()
        self._messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._greeted = threading.Event()
        self._heard = time.monotonic()
        self._room = threading.Semaphore(2)  # a tracing worker waits when it gets this far ahead
        self._log = b""
        self._closed = self._took_job = self._checks = False
        self._asked = self._answered = 0
        self._gulps = _Gulps(reader)
        self._adopt(pid)
        threading.Thread(target=self._listen, daemon=True).start()
        self._logger = threading.Thread(target=self._keep_log, args=(log,), daemon=True)
        self._logger.start()

    def _adopt(self, pid: int) -> None:
        if pid and not self.pid:
            self.pid = pid
            self._guard.watch(pid)

    def _listen(self) -> None:
        """The greeting is kept here, where no interrupt can lose it."""
        with io.BufferedReader(self._gulps, _GULP) as reader, contextlib.suppress(Exception):
            hello: Hello = wire.receive(reader) or Hello()
            self._adopt(hello.get("pid", 0))
            self.hello = hello
            self._greeted.set()
            if self._closed and self.pid:  # before we knew whom to kill
                kill(self.pid)
                self._guard.forget(self.pid)
            while (message := wire.receive(reader)) is not None:
                self._gulps.owed -= "report" in message
                if "steps" in message and not self._closed:
                    self._room.acquire()
                self._heard = time.monotonic()
                self._messages.put(message)
        self.has_ended = True
        self._greeted.set()
        self._messages.put(None)

    def _keep_log(self, log: IO[bytes]) -> None:
        with log, contextlib.suppress(OSError):
            while chunk := log.read(65536):
                self._log = (self._log + chunk)[-_LOG_BYTES:]

    def receive(
        self, timeout: float, cancel: threading.Event | None = None, briefly: bool = False
    ) -> Message | None:
        """The next message, or None if the process died. TimeoutError after that much silence.

        With `briefly`, an empty message comes if there is no other for a moment.
        """
        for attempt in itertools.count():
            if cancel and cancel.is_set():
                break
            try:
                return self._note(self._messages.get(timeout=0.02))
            except queue.Empty:
                if time.monotonic() - self._heard > timeout and self._messages.empty():
                    raise TimeoutError from None
                if briefly and attempt > 5:
                    return {}
        raise Cancelled

    def _note(self, message: Message | None) -> Message | None:
        if message is None:
            return None
        self._took_job = True
        self._answered += "report" in message
        if "steps" in message:
            self._heard = time.monotonic()
            self._room.release()
        if message.get("clean") or message.get("just_the_last"):
            self.vouched = self._answered - (not message["clean"])
        if not message.get("clean", True):
            self.close()
        return message

    def greet(self, cancel: threading.Event | None = None) -> None:
        """Waits until the framework is loaded."""
        deadline = time.monotonic() + _LOAD_SECONDS
        while not self._greeted.wait(0.02):
            if cancel and cancel.is_set():
                raise Cancelled
            if time.monotonic() > deadline:
                raise Unavailable(f"it did not load within {_LOAD_SECONDS} s")
        if "version" not in self.hello:
            how, log = self.autopsy()
            last = log.strip().rpartition("\n")[2]
            raise Unavailable(self.hello.get("unavailable", f"it died on loading ({last or how})"))

    def send(self, cwd: str, requests: list[Request], careful: bool, checks: bool) -> None:
        self._gulps.owed = self._asked = len(requests)
        self._answered = self.vouched = 0
        self._took_job, self._checks = False, checks
        self.jobs += 1
        now = dict(os.environ)
        changes = {name: now.get(name) for name, _ in now.items() ^ self.environment.items()}
        job = Job(
            cwd=cwd, environment=changes, scratch=self._scratch,
            requests=requests, careful=careful, checks=checks,
        )  # fmt: skip
        with contextlib.suppress(OSError):  # a dead worker shows on the next receive
            wire.send(self._writer, job)
        self._heard = time.monotonic()

    @property
    def is_idle(self) -> bool:
        return not self._closed and self._answered == self._asked

    def is_reusable(self) -> bool:
        """Waits for the check that it makes of itself after its last answer, or asks for one."""
        if not self._checks:
            with contextlib.suppress(OSError, ValueError):
                empty = Job(
                    cwd="", environment={}, scratch="", requests=[], careful=False, checks=True
                )
                wire.send(self._writer, empty)
        self._heard = time.monotonic()
        try:
            while not self._closed and self.vouched < self._asked and self.receive(_CHECK_SECONDS):
                pass
        except TimeoutError:
            return False
        return self.vouched == self._asked and not (self._closed or self.has_ended)

    def close(self, wait: bool = False) -> int | None:
        """Kills the process. With `wait`, returns its exit code if that can be known."""
        if self._closed:
            return None
        self._closed = True
        self._room.release()
        if self.pid:
            kill(self.pid)
            self._guard.forget(self.pid)
        with contextlib.suppress(OSError):
            self._writer.close()
        code = self._reap(self.pid, wait) if self.pid else None
        self._guard.discard(self._scratch)
        return code

    def autopsy(self) -> tuple[str, str]:
        """How a dead process ended, and the end of what it wrote."""
        code = self.close(wait=True)
        self._logger.join(1)
        how = "its server is gone too" if code is None else ending(code)
        self.was_killed = code is None or how in _FROM_OUTSIDE or not self._took_job
        return how, self._log.decode(errors="replace")
