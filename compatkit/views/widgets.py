"""What every widget shares: static forms, and work that never blocks the kernel."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any

import ipywidgets

from ..running.workers import Cancelled
from . import html

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class Panel(ipywidgets.VBox):
    """A widget that also reads without a kernel, and whose whole text nbval checks."""

    def text_form(self) -> str:
        raise NotImplementedError

    def html_form(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.text_form()

    def __repr__(self) -> str:
        return self.text_form()

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        static = {"text/plain": self.text_form(), "text/html": self.html_form()}
        if os.environ.get("COMPATKIT_WIDGETS") == "0":  # for a front end that tries, and fails
            return static
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {**static, WIDGET_VIEW: view}


class CodeBox(ipywidgets.VBox):
    """A text area in a fixed-width font, which Textarea has no setting for."""

    def __init__(self, code: str) -> None:
        code = code.strip("\n")
        self.editor = ipywidgets.Textarea(code, rows=max(4, code.count("\n") + 2))
        self.editor.layout.width = "95%"
        self.editor.add_class("compatkit-code")
        font = "<style>.compatkit-code textarea {font-family: monospace}</style>"
        super().__init__([self.editor, ipywidgets.HTML(font, layout={"display": "none"})])


def problem(error: Exception) -> str:
    """An exception as HTML, since one raised in a widget's callback is otherwise unseen."""
    return html.banner("inconclusive", f"{type(error).__name__}: {error}")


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
