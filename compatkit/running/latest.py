"""Work in the background for a widget, of which only the latest request matters."""

from __future__ import annotations

import threading
from collections.abc import Callable

from .workers import Cancelled

Job = Callable[[threading.Event], None]


class Latest:
    """Runs jobs in the background, one at a time. A new job replaces any that is waiting.

    A running job is cancelled, through the event it was given, once it has kept a newer one
    waiting for `patience` seconds. So a drag redraws as it goes, and a hang holds nothing up.
    """

    def __init__(self, on_error: Callable[[Exception], None], patience: float = 0.15) -> None:
        self._on_error, self._patience = on_error, patience
        self._lock = threading.Lock()
        self._waiting: Job | None = None
        self._cancel = threading.Event()
        self._idle = threading.Event()
        self._idle.set()

    def submit(self, job: Job) -> None:
        with self._lock:
            first_to_wait, self._waiting = self._waiting is None, job
            if self._idle.is_set():
                self._idle.clear()
                threading.Thread(target=self._work, daemon=True).start()
            elif first_to_wait:
                timer = threading.Timer(self._patience, self._cancel.set)
                timer.daemon = True
                timer.start()

    @property
    def outdated(self) -> bool:
        """Whether a newer job is waiting for the one that runs."""
        return self._waiting is not None

    def cancel(self) -> None:
        """Drops the job that waits, and sets the event of the one that runs."""
        with self._lock:
            self._waiting = None
            self._cancel.set()

    def wait(self, timeout: float | None = None) -> bool:
        """Blocks until the last job has finished; False if `timeout` came first."""
        return self._idle.wait(timeout)

    def _work(self) -> None:
        while True:
            with self._lock:
                job, self._waiting = self._waiting, None
                if job is None:
                    return self._idle.set()
                cancel = self._cancel = threading.Event()
            try:
                job(cancel)
            except Cancelled:
                pass
            except Exception as error:
                self._on_error(error)
