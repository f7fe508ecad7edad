"""Spreads work over local processes, or over any `concurrent.futures.Executor`."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from ..core.case import Case
from ..core.errors import UsageError
from ..core.record import Record
from .runner import run_many

Task = TypeVar("Task")
Answer = TypeVar("Answer")

_IN_FLIGHT = 64
"""Tasks handed to a caller's executor ahead of the one awaited; it bounds what memory holds."""
_BATCH = 200
_SERVER = str(Path(__file__).with_name("remote.py"))


class Died(Exception):
    """A process ended in the middle of a call."""


class Remote:
    """Calls functions in another Python process, which starts on demand.

    With `python`, only the worker package is importable there, as `_compatkit`.
    """

    def __init__(self, python: str | None = None) -> None:
        path = [] if python else [os.path.abspath(each) for each in sys.path]
        self._command = [
            python or sys.executable,
            _SERVER,
            str(Path(__file__).parent.parent),
            *path,
        ]
        self._log = subprocess.DEVNULL if python else None
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, module: str, name: str, *arguments: Any) -> Any:
        with self._lock:
            if not self._process or self._process.poll() is not None:
                # op_db takes some of its samples from sets of strings.
                pipe, env = subprocess.PIPE, {**os.environ, "PYTHONHASHSEED": "0"}
                self._process = subprocess.Popen(
                    self._command, stdin=pipe, stdout=pipe, stderr=self._log, env=env
                )
            process = self._process
            assert process.stdin and process.stdout
            try:
                pickle.dump(pickle.dumps((module, name, arguments), 4), process.stdin, 4)
                process.stdin.flush()
                answer, error = pickle.load(process.stdout)
            except (OSError, EOFError, ValueError, pickle.UnpicklingError):
                self.close()
                raise Died(f"its process ended with code {process.returncode}") from None
            except BaseException:  # interrupted: the next call must not get this one's answer
                self.close()
                raise
        if error is not None:
            raise error
        return answer

    def close(self) -> None:
        if process := self._process:
            process.kill()
            with contextlib.suppress(OSError), process:
                pass


class _Processes(ThreadPoolExecutor):
    """A pool for module-level functions. A task whose process is killed runs once more."""

    def __init__(self, jobs: int) -> None:
        super().__init__(jobs)
        self._remotes = [Remote() for _ in range(jobs)]
        self._idle: queue.LifoQueue[Remote] = queue.LifoQueue()
        self._stopped = False
        for remote in self._remotes:
            self._idle.put(remote)

    def submit(self, function: Any, /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        return super().submit(self._call, function.__module__, function.__name__, *arguments)

    def _call(self, *call: Any) -> Any:
        remote = self._idle.get()
        try:
            return remote.call(*call)
        except Died:
            if self._stopped:
                raise
            return remote.call(*call)
        finally:
            self._idle.put(remote)

    def stop(self) -> None:
        self._stopped = True
        self.shutdown(wait=False, cancel_futures=True)
        for remote in self._remotes:
            remote.close()


def check(jobs: int, executor: Executor | None) -> None:
    if isinstance(jobs, bool) or not isinstance(jobs, int) or jobs < 1:
        raise UsageError(f"jobs must be a whole number, 1 or more, not {jobs!r}")
    if executor is not None and not isinstance(executor, Executor):
        hint = "; pass client.get_executor()" * hasattr(executor, "get_executor")
        raise UsageError(
            f"executor= takes a concurrent.futures.Executor, not {type(executor).__name__}{hint}"
        )
    if executor is not None and jobs > 1:
        raise UsageError("give jobs or an executor, not both")


def spread(
    function: Callable[[Task], Answer],
    tasks: Iterable[Task],
    jobs: int = 1,
    executor: Executor | None = None,
) -> Generator[Answer]:
    """`map(function, tasks)`, in order, with only a few answers in memory at a time."""
    check(jobs, executor)
    if executor is None and jobs == 1:
        yield from map(function, tasks)
        return
    pool = executor or _Processes(jobs)
    futures = (pool.submit(function, task) for task in tasks)
    waiting: collections.deque[Future[Answer]] = collections.deque()
    try:
        waiting.extend(itertools.islice(futures, _IN_FLIGHT if executor else 6 * jobs))
        while waiting:
            answer = waiting[0].result()
            waiting.popleft()
            waiting.extend(itertools.islice(futures, 1))
            yield answer
    finally:
        for future in waiting:
            future.cancel()
        if isinstance(pool, _Processes):
            pool.stop()


def run_spread(
    cases: Sequence[Case], jobs: int = 1, executor: Executor | None = None
) -> list[Record]:
    """`run_many`, in batches if there is anywhere to spread them."""
    check(jobs, executor)
    if executor is None and jobs == 1:
        return run_many(cases)
    size = max(min(_BATCH, len(cases) // (8 if executor else jobs)), 1)
    batches = (cases[start : start + size] for start in range(0, len(cases), size))
    return [record for batch in spread(run_many, batches, jobs, executor) for record in batch]


@contextlib.contextmanager
def dask_executor(scheduler: str) -> Generator[Executor]:
    """The executor of a running Dask cluster, whose workers have compatkit installed."""
    try:
        import distributed
    except ImportError:
        raise UsageError("a scheduler needs Dask: pip install distributed") from None
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
