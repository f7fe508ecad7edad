"""Spreads work over local processes, or over any `concurrent.futures.Executor`."""

from __future__ import annotations

import collections
import contextlib
import itertools
import queue
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

from ..core.case import Case
from ..core.errors import UsageError
from ..core.record import Record
from .functions import Died, Interpreter
from .runner import run_many

Task = TypeVar("Task")
Answer = TypeVar("Answer")

_IN_FLIGHT = 64
"""Tasks handed to a caller's executor ahead of the one awaited; it bounds what memory holds."""
_BATCH = 200
"""The most cases in one task."""


class _Processes(ThreadPoolExecutor):
    """Runs module-level functions in workers. A task whose worker is killed runs once more."""

    def __init__(self, jobs: int) -> None:
        super().__init__(jobs)
        self._interpreters = [Interpreter() for _ in range(jobs)]
        self._idle: queue.LifoQueue[Interpreter] = queue.LifoQueue()
        self._stopped = False
        for interpreter in self._interpreters:
            self._idle.put(interpreter)

    def submit(self, function: Any, /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        return super().submit(self._call, function.__module__, function.__name__, *arguments)

    def _call(self, *call: Any) -> Any:
        interpreter = self._idle.get()
        try:
            return interpreter.call(*call)
        except Died:
            if self._stopped:
                raise
            return interpreter.call(*call)
        finally:
            self._idle.put(interpreter)

    def stop(self) -> None:
        """Drops the waiting tasks, and kills those under way."""
        self._stopped = True
        self.shutdown(wait=False, cancel_futures=True)
        for interpreter in self._interpreters:
            interpreter.close()


def check(jobs: int, executor: Executor | None) -> None:
    """Raises a UsageError unless these say where to run in one clear way."""
    if isinstance(jobs, bool) or not isinstance(jobs, int) or jobs < 1:
        raise UsageError(f"jobs must be a whole number, 1 or more, not {jobs!r}")
    if executor is not None and not isinstance(executor, Executor):
        hint = "; pass client.get_executor()" if hasattr(executor, "get_executor") else ""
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
    """Yields what `map(function, tasks)` would, with only a few answers in memory at a time."""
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
    """Does what `run_many` does, in batches if there is anywhere to spread them."""
    check(jobs, executor)
    if executor is None and jobs == 1:
        return run_many(cases)
    size = max(min(_BATCH, len(cases) // (8 if executor else jobs)), 1)
    batches = (cases[start : start + size] for start in range(0, len(cases), size))
    return [record for batch in spread(run_many, batches, jobs, executor) for record in batch]


@contextlib.contextmanager
def dask_executor(scheduler: str) -> Generator[Executor]:
    """Gives the executor of a running Dask cluster, whose workers have compatkit installed."""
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
