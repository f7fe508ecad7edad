"""Makes a run in a forked process, so that a crash in native code is an error of one layer."""

from __future__ import annotations

import contextlib
import faulthandler
import mmap
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn, TypeVar

Result = TypeVar("Result")
_TRIES = 3


class Crash(RuntimeError):
    """Native code ended the process."""


class Trail:
    """Says how far a run has got, in memory that outlives its process."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 4096)
        self._steps = 0
        self._stop = sys.maxsize
        self.crash: Crash | None = None
        """That of the last attempt. This one stops just before it."""

    def mark(self, place: str) -> None:
        """Notes a step of the run, such as "the layer 'fc'"."""
        self._steps += 1
        if self.crash and self._steps >= self._stop:
            raise self.crash
        self._memory.seek(0)
        self._memory.write(pickle.dumps((self._steps, place[:900])))

    def stop_before_the_last_step(self, cause: str) -> None:
        self._stop, place = pickle.loads(self._memory) if self._memory[0] else (0, "the model")
        self.crash = Crash(f"the process crashed ({cause}) in {place}, or of harm done before it")


def in_a_child(job: Callable[[Trail], Result]) -> Result:
    """Gives what `job` returns or raises in a child. After a crash it runs again, and stops short.

    Raises Crash if that does not help.
    """
    trail = Trail()
    for _ in range(_TRIES):
        answer, status = _attempt(lambda: job(trail))
        if status == 0 and answer:
            result, error = pickle.loads(answer)
            if error:
                raise error
            return result  # type: ignore[no-any-return]
        cause = signal.Signals(-status).name if status < 0 else f"exit code {status}"
        trail.stop_before_the_last_step(cause)
    assert trail.crash
    raise trail.crash


def _attempt(job: Callable[[], object]) -> tuple[bytes, int]:
    """Gives the child's answer, and its exit code."""
    _flush()
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore"):  # Python warns of any thread, such as Jupyter's
        child = os.fork()
    if not child:
        os.close(reading)
        _answer(job, writing)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe:
            answer = pipe.read()
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        status = os.waitpid(child, 0)[1]
    return answer, os.waitstatus_to_exitcode(status)


def _answer(job: Callable[[], object], pipe: int) -> NoReturn:
    status = 1
    try:
        faulthandler.disable()
        try:
            answer = pickle.dumps((job(), None))
        except BaseException as error:
            answer = pickle.dumps((None, error))
        _flush()
        with open(pipe, "wb") as file:
            file.write(answer)
        status = 0
    finally:
        os._exit(status)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
