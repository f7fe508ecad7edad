"""What the watchers of one audit share."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from ...calls.probes.recorder import Recorder
from ...calls.probes.writing import Unwritable
from ...judge.audit import Reason
from ...worker.patches import Function, Patches
from ..log import Log, Site, Usage
from . import frames

OnMethod = Callable[[Any, Any, Any, FrameType, bool], None]
"""Is given the object, the arguments, the keywords, the program's frame, and whether that made the
call itself and not through torch."""


class Skip(Unwritable):
    """A call is not replayed. The arguments are those of a `Reason`."""


def reason_of(error: Exception) -> Reason:
    """Why a call was skipped, given what was raised while it was being written down."""
    if isinstance(error, Skip):
        return Reason(*error.args)
    return Reason("unwritable", str(error) if isinstance(error, Unwritable) else f"{error!r:.120}")


class Session:
    """Has the log, the recorder and the patches, and knows when not to record."""

    def __init__(self, log: Log, repeats: float, at_end: contextlib.ExitStack) -> None:
        self.log, self.at_end = log, at_end
        self.recorder, self.patches = Recorder(repeats), Patches()
        self.is_paused = self.is_over = False
        self._home = os.getpid(), threading.get_ident()
        at_end.callback(self.patches.undo)
        at_end.callback(setattr, self, "is_over", True)  # a thread may outlive the audit

    @property
    def is_on(self) -> bool:
        """Whether to record: not during a pause, in another thread or in a forked child."""
        return not self.is_paused and self._home == (os.getpid(), threading.get_ident())

    @property
    def is_in_another_thread(self) -> bool:
        return self._home[1] != threading.get_ident()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Records nothing, while we use torch ourselves or a constructor does."""
        self.is_paused = True
        try:
            yield
        finally:
            self.is_paused = False

    def before(self, owner: Any, name: str, hook: Function) -> None:
        """Has a function call `hook` with its arguments first, until the audit ends."""

        def around(real: Function) -> Function:
            def wrapped(*args: Any, **kwargs: Any) -> Any:
                hook(*args, **kwargs)
                return real(*args, **kwargs)

            return wrapped

        self.patches.wrap(owner, name, around)

    def as_one_call(self, kind: type, name: str, hook: OnMethod) -> None:
        """Tells `hook` of each call of a method once it ends, and records none that it makes."""

        def around(real: Function) -> Function:
            def wrapped(owner: Any, *args: Any, **kwargs: Any) -> Any:
                if not self.is_on:
                    return real(owner, *args, **kwargs)
                caller, inside = frames.split(sys._getframe(1))
                with self.paused():
                    result = real(owner, *args, **kwargs)
                    if caller:
                        hook(owner, args, kwargs, caller, not inside)
                return result

            return wrapped

        self.patches.wrap(kind, name, around)

    def usage(self, caller: FrameType, api: str) -> Usage:
        """The counts of an API on the frame's present line."""
        site = Site(frames.place_of(caller), api)
        if (usage := self.log.usages.get(site)) is None:
            usage = self.log.usage(site)
            usage.via = frames.own_caller(caller)
        return usage

    def count(self, caller: FrameType, api: str) -> Usage:
        """Counts one call."""
        usage = self.usage(caller, api)
        usage.ran += 1
        return usage

    def skip(self, caller: FrameType, api: str, *reason: Any) -> None:
        """Counts one call as unchecked."""
        self.count(caller, api).skipped[Reason(*reason)] += 1

    def doubt(self, api: str, reason: Reason) -> None:
        """Lists the program's present line as unchecked."""
        if (frame := next(frames.stack(), None)) and not self.is_paused:
            self.usage(frame, api).doubts.add(reason)
