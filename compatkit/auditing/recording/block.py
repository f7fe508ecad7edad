"""The context manager of `with audit() as found:`."""

from __future__ import annotations

import sys
from typing import Any

from ...core.case import Case
from ..log import Log
from ..replay import check
from ..report import Audit
from .watching import describe_stop, watching


class Block:
    """Records the calls of a `with` block, and checks them when it ends."""

    def __init__(self, template: Case, repeats: float) -> None:
        self._template, self._repeats = template, repeats

    def __enter__(self) -> Audit:
        self._audit, self._log = Audit(), Log()
        self._watching = watching(self._log, self._repeats, block=sys._getframe(1))
        self._watching.__enter__()
        return self._audit

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self._watching.__exit__(None, None, None)
        self._log.stops += describe_stop(error)
        check(self._log, self._template, self._audit)
