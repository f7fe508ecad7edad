"""One audit from start to end: record while the program runs, then replay."""

from __future__ import annotations

import contextlib
import sys
import threading
import traceback
from types import FrameType
from typing import Any

from ..core.case import Case
from ..core.errors import UsageError
from .holders import measure_in_flight
from .ledger import Ledger
from .recorder import Recorder
from .replay import Replay
from .report import Audit
from .unseen import Coverage

_ONE_AT_A_TIME = threading.Lock()


def _stops(error: BaseException | None) -> list[str]:
    if error is None or (isinstance(error, SystemExit) and error.code in (0, None)):
        return []
    if isinstance(error, KeyboardInterrupt):
        return ["The program was interrupted. Its calls until then were checked."]
    words = traceback.format_exception_only(error)[0].strip().partition("\n")[0]
    return [
        f"The program stopped with {words[:200].rstrip('.: ')}. Its calls until then were checked."
    ]


class Session:
    """The context manager that `audit()` gives."""

    def __init__(self, model: Case, repeats: float, remarks: list[str]) -> None:
        self._model, self._repeats, self._remarks = model, repeats, remarks

    def __enter__(self) -> Audit:
        return self.start(sys._getframe(1))

    def start(self, block: FrameType | None) -> Audit:
        with contextlib.ExitStack() as stack:
            if not _ONE_AT_A_TIME.acquire(blocking=False):
                raise UsageError("an audit is running already, and they cannot be nested")
            stack.callback(_ONE_AT_A_TIME.release)
            self._audit, self._ledger, self._coverage = Audit(), Ledger(self._repeats), Coverage()
            stack.enter_context(Recorder(self._ledger).watching())
            stack.enter_context(self._coverage.watching(block))
            measure_in_flight()
            self._watching = stack.pop_all()
        return self._audit

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self._watching.close()
        stops, remarks = _stops(error), list(self._remarks)
        if not self._coverage.is_known:
            remarks.append(
                "Under a debugger or coverage tool, lines that did not run are not listed."
            )
        with contextlib.closing(self._ledger):
            replay = Replay(self._ledger, self._model)
            if not replay.run(self._coverage.calls()):
                stops.append("The check was interrupted.")
        self._audit.fill(replay.journal, *replay.results(remarks, stops))
