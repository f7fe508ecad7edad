"""Stands for one worker process in the library: gives it jobs, and knows what state it is in."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable

from ..core.messages import Request
from ..core.wire import CheckPolicy, Hello, Job, Message
from .connection import Connection
from .guard import Guard

_LOAD_SECONDS = 180
_CHECK_SECONDS = 5
_POLL_SECONDS = 0.02
"""How soon a wait notices that it was cancelled."""
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP")
_FAULTS = {
    "invalid memory access": ("SIGSEGV", "SIGBUS", 0xC0000005, 0xC00000FD),
    "aborted": ("SIGABRT", 0xC0000409, 0xC0000374, 0xE06D7363),
    "arithmetic fault": ("SIGFPE", 0xC0000094, 0xC0000095),
    "illegal instruction": ("SIGILL", 0xC000001D),
}
"""The signals and Windows status codes of each fault."""

Reap = Callable[[int, bool], int | None]
"""Frees a killed process's id. If asked to wait, it returns the exit code, where that is known."""


def ending(code: int) -> str:
    """Puts an exit code in words, which for a fault are the same on every platform."""
    name = next((each.name for each in signal.Signals if each == -code), None)
    for words, causes in _FAULTS.items():
        if (name or code) in causes:
            return words
    return name or f"exit code {code}"


class Unavailable(Exception):
    """A target cannot run here; the text says why."""

    def __init__(self, reason: str, lacks_gpu: bool = False) -> None:
        super().__init__(reason)
        self.lacks_gpu = lacks_gpu


class Cancelled(Exception):
    """The caller no longer wants the result."""


class Worker:
    """One process. `greet` waits for it, `send` gives it a job, and `receive` reads the answers."""

    def __init__(
        self,
        connection: Connection,
        guard: Guard,
        reap: Reap,
        environment: dict[str, str],
        pid: int = 0,
    ) -> None:
        """A forked worker's `pid` is not known until it says hello."""
        self.hello: Hello = {}
        self.environment = environment
        """The caller's, when the process was started."""
        self.jobs = 0
        self.unchecked_cases = 0
        """How many of its latest cases no check has cleared of changing the process."""
        self.was_killed = False
        """Whether `autopsy` found that its death was not its job's doing."""
        self._connection, self._guard, self._reap, self._pid = connection, guard, reap, pid
        self._scratch = ""
        self._reports_owed = 0
        self._is_closed = self._took_job = self._checks_itself = False
        self._has_greeted = threading.Event()
        if pid:
            guard.watch(pid)
        connection.open(self._on_hello)

    def _on_hello(self, hello: Hello) -> None:
        if not self._pid and "pid" in hello:
            self._guard.watch(hello["pid"])
            self._pid = hello["pid"]
            if self._is_closed:  # before we knew whom to kill
                self._guard.stop(self._pid)
        self.hello = hello
        self._has_greeted.set()

    def greet(self, cancel: threading.Event | None = None) -> None:
        """Waits until the worker has loaded. Raises Unavailable if it cannot."""
        deadline = time.monotonic() + _LOAD_SECONDS
        while not self._has_greeted.wait(_POLL_SECONDS):
            if cancel and cancel.is_set():
                raise Cancelled
            if time.monotonic() > deadline:
                raise Unavailable(f"it did not load within {_LOAD_SECONDS} s")
        if "pid" not in self.hello:
            how, log = self.autopsy()
            last = log.strip().rpartition("\n")[2]
            reason = self.hello.get("unavailable", f"it died on loading ({last or how})")
            raise Unavailable(reason, self.hello.get("lacks_gpu", False))

    def send(self, job: Job) -> None:
        """Gives it a job, whose answers `receive` reads."""
        self.jobs += 1
        self._reports_owed, self._took_job = len(job.get("requests", ())), False
        self._checks_itself = job.get("checks") != "never"
        self._connection.send(job)

    def send_cases(self, requests: list[Request], cwd: str, checks: CheckPolicy) -> None:
        """Has it run cases, with the caller's present environment and in a private folder."""
        now = dict(os.environ)
        changes = {name: now.get(name) for name, _ in now.items() ^ self.environment.items()}
        self._scratch = self._scratch or self._guard.folder()
        self.send(
            Job(
                requests=requests,
                cwd=cwd,
                environment=changes,
                scratch=self._scratch,
                checks=checks,
            )
        )

    def receive(self, timeout: float, cancel: threading.Event | None = None) -> Message | None:
        """Returns the next message, an empty one if none comes for a moment, or None if it died.

        Raises TimeoutError once it has been silent for `timeout` seconds.
        """
        if cancel and cancel.is_set():
            raise Cancelled
        message = self._connection.receive(_POLL_SECONDS)
        if message:
            self._note(message)
        elif message is not None and self._connection.is_silent_for(timeout):
            raise TimeoutError
        return message

    def _note(self, message: Message) -> None:
        self._took_job = True
        if "report" in message:
            self._reports_owed -= 1
            self.unchecked_cases += 1
        elif "unchecked_cases" in message:
            self.unchecked_cases = message["unchecked_cases"]
            if self.unchecked_cases:
                self.close()

    @property
    def has_ended(self) -> bool:
        """Whether it has been closed, or has died."""
        return self._is_closed or self._connection.has_ended

    @property
    def is_idle(self) -> bool:
        """Whether it is open, and has reported on all its cases."""
        return not self._is_closed and not self._reports_owed

    def is_reusable(self) -> bool:
        """Whether it is as it was when it had loaded. This waits for its check, or asks for one."""
        if not self._checks_itself:
            self._connection.send(Job())
        self._connection.restart_clock()
        try:
            while self.unchecked_cases and not self._is_closed:
                if self.receive(_CHECK_SECONDS) is None:
                    break
        except TimeoutError:
            return False
        return not (self.unchecked_cases or self.has_ended)

    def close(self, wait: bool = False) -> int | None:
        """Kills the process. With `wait`, returns its exit code if that can be known."""
        if self._is_closed:
            return None
        self._is_closed = True
        if pid := self._pid:
            self._guard.stop(pid)
        self._connection.close()
        code = self._reap(pid, wait) if pid else None
        if self._scratch:
            self._guard.discard(self._scratch)
        return code

    def autopsy(self) -> tuple[str, str]:
        """Says how a dead process ended, and gives the end of its log."""
        code = self.close(wait=True)
        how = "its server is gone too" if code is None else ending(code)
        self.was_killed = code is None or how in _FROM_OUTSIDE or not self._took_job
        return how, self._connection.final_log()
