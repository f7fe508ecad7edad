"""Ends a snippet as Python ends a script, although this process goes on."""

from __future__ import annotations

import atexit
import multiprocessing
import threading
from typing import Any

from .frames import caller, owner
from .patches import FOR_LIFE, Function


class Exit:
    """Waits for a snippet's threads and processes, and calls its `atexit` functions."""

    def install(self) -> None:
        self.begin()
        FOR_LIFE.wrap(atexit, "register", self._wrap_register)
        FOR_LIFE.wrap(atexit, "unregister", self._wrap_unregister)

    def begin(self) -> None:
        self._threads = threading.active_count()
        self._functions: list[tuple[Function, Any, Any]] = []
        self.had_tasks = False
        """Whether a thread or process outlived the last statement."""

    def run(self) -> None:
        """Comes after the last statement."""
        if threading.active_count() > self._threads or multiprocessing.active_children():
            self.had_tasks = True
            _wait_for_tasks()
        while self._functions:
            function, args, kwargs = self._functions.pop()
            function(*args, **kwargs)

    def _wrap_register(self, original: Function) -> Function:
        def register(function: Function, /, *args: Any, **kwargs: Any) -> Any:
            if owner(caller()) != "user":
                return original(function, *args, **kwargs)
            self._functions.append((function, args, kwargs))
            return function

        return register

    def _wrap_unregister(self, original: Function) -> Function:
        def unregister(function: Function) -> None:
            self._functions = [each for each in self._functions if each[0] != function]
            original(function)

        return unregister


def _wait_for_tasks() -> None:
    for stop in reversed(vars(threading)["_threading_atexits"]):  # such as an executor's
        stop()
    tasks: list[Any] = [*threading.enumerate(), *multiprocessing.active_children()]
    for task in tasks:
        if not task.daemon and task is not threading.current_thread():
            task.join()
