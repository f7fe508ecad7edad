"""Records a program's calls while it runs in this process."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..core.case import Case
from .holders import measure_in_flight
from .ledger import Ledger
from .places import is_kit
from .recorder import Recorder
from .recording import Recording, one_at_a_time
from .report import Audit
from .unseen import Coverage


def _stops(error: BaseException | None) -> list[str]:
    if error is None or (isinstance(error, SystemExit) and error.code in (0, None)):
        return []
    if isinstance(error, KeyboardInterrupt):
        return ["The program was interrupted. Its calls until then were checked."]
    words = traceback.format_exception_only(error)[0].strip().partition("\n")[0]
    return [
        f"The program stopped with {words[:200].rstrip('.: ')}. Its calls until then were checked."
    ]


class _Watch:
    """Fills a ledger from now until `stop`. `block` is the frame that has `with audit()`."""

    def __init__(self, ledger: Ledger, block: FrameType | None) -> None:
        self._ledger, self._coverage = ledger, Coverage()
        with contextlib.ExitStack() as stack:
            stack.enter_context(one_at_a_time())
            stack.enter_context(Recorder(ledger).watching())
            stack.enter_context(self._coverage.watching(block))
            measure_in_flight()
            self._watching = stack.pop_all()

    def stop(self, error: BaseException | None, remarks: list[str]) -> Recording:
        self._watching.close()
        if not self._coverage.is_known:
            remarks.append(
                "Under a debugger or coverage tool, lines that did not run are not listed."
            )
        return Recording(self._ledger, list(self._coverage.calls()), remarks, _stops(error))


def record(run: Callable[[], None], remarks: list[str], ledger: Ledger) -> Recording:
    """Runs a program. If it fails, its traceback is printed as Python would print it."""
    watch, error = _Watch(ledger, None), None
    try:
        run()
    except BaseException as raised:
        error = raised
    if isinstance(error, Exception):
        shown = traceback.TracebackException.from_exception(error)
        shown.stack[:] = [frame for frame in shown.stack if not is_kit(frame.filename)]
        shown.print()
    return watch.stop(error, remarks)


class Block:
    """The context manager that `audit()` gives."""

    def __init__(self, model: Case, repeats: float) -> None:
        self._model, self._repeats = model, repeats

    def __enter__(self) -> Audit:
        self._audit = Audit()
        self._watch = _Watch(Ledger(self._repeats), sys._getframe(1))
        return self._audit

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self._watch.stop(error, []).check(self._model, self._audit)
