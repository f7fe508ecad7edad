"""What a widget offers under a result: its fix, and its exports."""

from __future__ import annotations

import functools
import threading

import ipywidgets

from ..core.errors import UsageError
from ..core.record import Record
from ..judge.verdicts import paddle_differs_from_torch
from ..running.latest import Latest
from ..views import export
from ..views.blocks import Banner, Code, Sentence
from ..views.html import to_html
from ..views.widgets import button, problem, row
from . import porter

SEARCHING = to_html([Banner("inconclusive", "looking for a fix…")])
# ipywidgets cannot scroll, and runs no script; it does run the handler of an image that fails.
_REVEAL = """<img src onerror="setTimeout(() => {
    const box = this.closest('.widget-vbox')
    if (box) { box.style.scrollMargin = '40px'; box.scrollIntoView({block: 'nearest'}) }
}, 50)">"""
_EXPORTS = {
    "Script": export.script,
    "pytest test": export.pytest_test,
    "Bug report": export.bug_report,
}


can_fix = paddle_differs_from_torch


def fix_html(record: Record, cancel: threading.Event) -> str:
    """Looks for a fix, and paints the best port, or else why there is none."""
    try:
        found = porter.fix(record, cancel, partial=True)
    except UsageError as error:
        return problem(error)
    return to_html(found.blocks() if found else [Sentence("The code is not valid Python.")])


class CaseView(ipywidgets.VBox):
    """One case of many, with buttons for its fix and its exports."""

    def __init__(self) -> None:
        self._record: Record | None = None
        self._latest = Latest(lambda error: setattr(self.offered, "value", problem(error)))
        self._lock = threading.Lock()
        self.picture, self.offered = ipywidgets.HTML(), ipywidgets.HTML()
        self.buttons = {name: button(name) for name in ("Show a fix", *_EXPORTS)}
        for name, each in self.buttons.items():
            each.on_click(functools.partial(self._offer, name))
        self._bar = row(self.buttons.values())
        self._scroller = ipywidgets.HTML(layout={"display": "none"})
        super().__init__([self.picture, self._bar, self.offered, self._scroller])
        self.show("")

    def show(self, picture: str, record: Record | None = None) -> None:
        """`picture` is HTML. What was offered for the case before goes, or never arrives."""
        with self._lock:
            self._record, self.offered.value, self.picture.value = record, "", picture
            self._latest.cancel()
        self._scroller.value = ""
        self._bar.layout.display = None if record else "none"
        self.buttons["Show a fix"].disabled = not (record and paddle_differs_from_torch(record))

    def reveal(self) -> None:
        """Has the browser scroll no further than it takes to see the case."""
        self._scroller.value = _REVEAL

    def _offer(self, name: str, _: object) -> None:
        if not (record := self._record):
            return
        write = _EXPORTS.get(name)

        def job(cancel: threading.Event) -> None:
            try:
                made = to_html([Code(write(record))]) if write else fix_html(record, cancel)
            except UsageError as error:
                made = problem(error)
            with self._lock:
                if not cancel.is_set():
                    self.offered.value = made

        with self._lock:
            self._latest.cancel()
            self.offered.value = "" if write else SEARCHING
        self._latest.submit(job)

    def html_form(self) -> str:
        return str(self.picture.value + self.offered.value)
