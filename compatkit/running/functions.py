"""Calls functions in other Python processes, as jobs for workers.

`multiprocessing` would not do: it imports the user's script again, cannot use another interpreter,
and is forbidden to a daemon such as a Dask worker.
"""

from __future__ import annotations

import math
import os
import pickle
import sys
import threading
from typing import Any

from ..core.wire import PICKLE_PROTOCOL, Job
from . import pool
from .starting import spawn
from .workers import Worker


class Died(Exception):
    """A process ended in the middle of a call."""


class Interpreter:
    """Makes one call at a time in a worker of its own, which starts on demand.

    The worker can import what this process can. In another `python`, it has that environment's
    packages, and ours as `_compatkit`.
    """

    def __init__(self, python: str | None = None) -> None:
        self._python = python
        self._lock = threading.Lock()
        self._worker: Worker | None = None

    def call(self, module: str, name: str, *arguments: Any) -> Any:
        """Returns or raises what the function does. Raises Died or Unavailable for the process."""
        job = Job(call=pickle.dumps((module, name, arguments), PICKLE_PROTOCOL))
        with self._lock:
            try:
                answer = _answer(self._ready_worker(), job)
            except BaseException:  # if it was interrupted, the next call must not get its answer
                self.close()
                raise
        value, error = pickle.loads(answer)
        if error is not None:
            raise error
        return value

    def _ready_worker(self) -> Worker:
        if not self._worker or self._worker.has_ended:
            self.close()
            path = [] if self._python else [os.path.abspath(each) for each in sys.path]
            self._worker = spawn(self._python, ["calls", *path], dict(os.environ), pool.guard())
        return self._worker

    def close(self) -> None:
        """Kills the worker, even in the middle of a call."""
        if self._worker:
            self._worker.close()


def _answer(worker: Worker, job: Job) -> bytes:
    worker.send(job)
    while (message := worker.receive(math.inf)) is not None:
        if "answer" in message:
            return message["answer"]
    raise Died(f"its process ended ({worker.autopsy()[0]})")


def call(module: str, name: str, *arguments: Any, python: str | None = None) -> Any:
    """Calls a function in the process that the pool keeps for its module. See `Interpreter`."""
    return pool.keep((module, python), lambda: Interpreter(python)).call(module, name, *arguments)
