"""Counts how often each frame reaches some places, as two sides may fail in other iterations."""

from __future__ import annotations

import collections
import functools
import sys
import types
from contextlib import AbstractContextManager
from typing import Any

from .. import bytecode, failures
from ..frames import owner
from .frame_hooks import on_each_frame


class _Visits:
    """The trace function of one frame. It counts the visits to each watched place."""

    def __init__(self, places: dict[int, str], counts: collections.Counter[str]) -> None:
        self._places, self.counts = places, counts
        self.callees = collections.Counter[types.CodeType]()
        """How often each function has been called since the last such visit."""

    def __call__(self, frame: types.FrameType, event: str, argument: Any) -> _Visits:
        if event == "opcode" and (place := self._places.get(frame.f_lasti)):
            self.counts[place] += 1
            self.callees.clear()
        return self


class Stops:
    """Counts visits to the `watched` places, each a file, a line and a column."""

    def __init__(self, watched: list[list[Any]]) -> None:
        self._watched = {" ".join(map(str, place)) for place in watched}
        self._places = functools.lru_cache(None)(self._places_in)

    def _places_in(self, code: types.CodeType) -> dict[int, str]:
        """Finds, by offset, the first instruction whose expression ends at a watched place."""
        name = failures.file_name(code.co_filename)
        if not any(place.startswith(f"{name} ") for place in self._watched):
            return {}
        sites = reversed(list(bytecode.sites(code)))
        found = {" ".join(map(str, [name, *site])): offset for offset, site in sites}
        return {offset: place for place, offset in found.items() if place in self._watched}

    def watching(self) -> AbstractContextManager[None]:
        """Counts the visits while the block runs."""
        sys._getframe().f_trace_opcodes = True  # Python 3.12 traces none unless one frame asks
        return on_each_frame(self._called)

    def _called(self, frame: types.FrameType) -> Any:
        """Gives a new frame its counts. A comprehension shares those of the frame around it."""
        if frame.f_trace or owner(frame) not in ("user", "package"):  # a generator resumes
            return frame.f_trace
        above = frame.f_back
        while above and not isinstance(above.f_trace, _Visits):
            above = above.f_back
        parent: Any = above.f_trace if above else None
        if parent and frame.f_code.co_name in failures.COMPREHENSIONS:
            counts = parent.counts
        else:
            # Native code, such as map(), may call a function many times from one place.
            counts = collections.Counter({"call": 1})
            if parent:
                parent.callees[frame.f_code] += 1
                counts["call"] = parent.callees[frame.f_code]
        places = self._places(frame.f_code)
        frame.f_trace_lines, frame.f_trace_opcodes = False, bool(places)
        frame.f_trace = _Visits(places, counts)
        return frame.f_trace

    @staticmethod
    def visits(error: BaseException) -> list[dict[str, int]]:
        """Gives the counts of each of the user's frames in a traceback."""
        traces = (each.tb_frame.f_trace for each in failures.users_frames(error))
        return [dict(getattr(each, "counts", {})) for each in traces]
