"""Carries messages to and from one worker, and keeps the end of its log."""

from __future__ import annotations

import contextlib
import io
import queue
import threading
import time
from collections.abc import Callable
from typing import IO, Any

from ..core import wire

_LOG_BYTES = 6000
_READ_BYTES = 1 << 18
_LONG_JOB = 30
_PILE_SECONDS = 0.01
_STEPS_AHEAD = 2
"""A tracing worker is held up once this many messages of steps wait to be read."""


class _PilingReader(io.RawIOBase):
    """Lets a long job's reports pile up for a moment before each read.

    Waking for each report would cost both processes more than a small case does.
    """

    def __init__(self, stream: Any) -> None:
        self._stream, self._was_drained = stream, False
        self.reports_owed = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._was_drained and self.reports_owed > _LONG_JOB:
            time.sleep(_PILE_SECONDS)
        size = int(self._stream.readinto(buffer))
        self._was_drained = size < _READ_BYTES // 4
        return size

    def close(self) -> None:
        self._stream.close()
        super().close()


class Connection:
    """Reads a worker's messages and its log in two threads, so that it never waits for us."""

    def __init__(self, reader: Any, writer: IO[bytes], log: Any) -> None:
        """`reader` and `log` are unbuffered."""
        self.has_ended = False
        self._reader, self._writer = _PilingReader(reader), writer
        self._messages: queue.SimpleQueue[wire.Message | None] = queue.SimpleQueue()
        self._last_heard = time.monotonic()
        self._room_for_steps = threading.Semaphore(_STEPS_AHEAD)
        self._is_closed = False
        self._log = b""
        self._logger = threading.Thread(target=self._keep_log, args=(log,), daemon=True)

    def open(self, on_hello: Callable[[wire.Hello], None]) -> None:
        """Starts reading. The thread hands the hello over, so that no interrupt can lose it."""
        threading.Thread(target=self._listen, args=(on_hello,), daemon=True).start()
        self._logger.start()

    def _listen(self, on_hello: Callable[[wire.Hello], None]) -> None:
        with io.BufferedReader(self._reader, _READ_BYTES) as reader:
            on_hello(_next_message(reader) or wire.Hello())
            while (message := _next_message(reader)) is not None:
                if "report" in message:
                    self._reader.reports_owed -= 1
                elif "steps" in message and not self._is_closed:
                    self._room_for_steps.acquire()
                self._last_heard = time.monotonic()
                self._messages.put(message)
        self.has_ended = True
        self._messages.put(None)

    def _keep_log(self, log: IO[bytes]) -> None:
        with log, contextlib.suppress(OSError):
            while chunk := log.read(65536):
                self._log = (self._log + chunk)[-_LOG_BYTES:]

    def send(self, job: wire.Job) -> None:
        """Sends a job. If the worker is dead, that shows in `receive`."""
        self._reader.reports_owed = len(job.get("requests", ()))
        with contextlib.suppress(OSError, ValueError):
            wire.send(self._writer, job)
        self.restart_clock()

    def receive(self, seconds: float) -> wire.Message | None:
        """Returns the next message, an empty one after `seconds`, or None if the worker died."""
        try:
            message = self._messages.get(timeout=seconds)
        except queue.Empty:
            return {}
        if message and "steps" in message:
            self.restart_clock()  # it may have been waiting for us
            self._room_for_steps.release()
        return message

    def restart_clock(self) -> None:
        """Counts the worker's silence from now."""
        self._last_heard = time.monotonic()

    def is_silent_for(self, seconds: float) -> bool:
        """Whether nothing has come for that long, and nothing waits to be read."""
        return time.monotonic() - self._last_heard > seconds and self._messages.empty()

    def final_log(self) -> str:
        """Returns the end of what a dead worker wrote to its standard error."""
        self._logger.join(1)
        return self._log.decode(errors="replace")

    def close(self) -> None:
        """Closes our end. The threads end when the worker does."""
        self._is_closed = True
        self._room_for_steps.release()
        with contextlib.suppress(OSError):
            self._writer.close()


def _next_message(reader: IO[bytes]) -> Any:
    """Returns None at the end, and also for the garbage that a dying worker may send."""
    try:
        return wire.receive(reader)
    except Exception:
        return None
