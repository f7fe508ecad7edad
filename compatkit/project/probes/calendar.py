"""Gives a run a date that reads alike on both sides, as scripts name their folders by it."""

from __future__ import annotations

import builtins
import contextlib
import datetime
import importlib
import time
import types
from typing import Any

from ...worker.frames import caller, owner, wrapper
from ...worker.patches import FOR_LIFE, Function
from ...worker.probes.chance import share_the_clock


class _Datetime(datetime.datetime):
    @classmethod
    @wrapper
    def now(cls, tz: Any = None) -> Any:
        return cls.fromtimestamp(time.time(), tz)

    today = utcnow = now


def share_the_calendar() -> None:
    """Shares the clock, and has the functions that give a date read it, until the process ends."""
    share_the_clock(FOR_LIFE, {})
    dates = types.SimpleNamespace(**{**vars(datetime), "datetime": _Datetime})

    def by_the_clock(real: Function) -> Function:
        return lambda seconds=None: real(time.time() if seconds is None else seconds)

    def importing(real: Function) -> Function:
        """Only the user's code gets the other class, which native packages would not take."""

        def import_(name: str, *args: Any, **kwargs: Any) -> Any:
            module = real(name, *args, **kwargs)
            return dates if module is datetime and owner(caller()) == "user" else module

        return import_

    for name in ("localtime", "gmtime", "ctime"):
        FOR_LIFE.wrap(time, name, by_the_clock)
    FOR_LIFE.wrap(time, "strftime", lambda real: lambda f, at=None: real(f, at or time.localtime()))
    FOR_LIFE.wrap(builtins, "__import__", importing)
    with contextlib.suppress(ImportError):  # its thread would redraw a bar by the real clock
        importlib.import_module("tqdm").tqdm.monitor_interval = 0
