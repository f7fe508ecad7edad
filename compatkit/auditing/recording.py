"""What one run of a program leaves to be checked. It needs no torch."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from ..core.case import Case
from ..core.errors import UsageError
from .ledger import Ledger, Unseen
from .report import Audit

_RUNNING = threading.Lock()


@contextlib.contextmanager
def one_at_a_time() -> Iterator[None]:
    if not _RUNNING.acquire(blocking=False):
        raise UsageError("an audit is running already, and they cannot be nested")
    try:
        yield
    finally:
        _RUNNING.release()


@dataclass
class Recording:
    ledger: Ledger
    unseen: list[Unseen]
    remarks: list[str]
    stops: list[str]
    """Why the program did not run to its end, if it did not."""

    def check(self, model: Case, into: Audit) -> Audit:
        """Replays the calls on the targets of `model`, with its options."""
        from .replay import Replay  # the process that only records has no use for it

        with contextlib.closing(self.ledger):
            replay = Replay(self.ledger, model)
            if not replay.run(self.unseen):
                self.stops.append("The check was interrupted.")
        into.fill(replay.journal, *replay.results(self.remarks, self.stops))
        return into
