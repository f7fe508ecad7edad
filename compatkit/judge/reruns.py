"""Asks for more runs of a case. The judge starts no process: it yields an `Ask` and is answered."""

from __future__ import annotations

import functools
from collections.abc import Generator
from typing import NamedTuple, TypeVar

from ..core.case import Case
from ..core.messages import Setup
from ..core.observation import Observation
from .diff import Pair, pairs_of
from .float64 import worst_positions


class Ask(NamedTuple):
    """A run that the judge wants. The answer has an observation for each of the case's targets."""

    case: Case
    setup: Setup


_Answer = TypeVar("_Answer")
Asking = Generator[Ask, list[Observation], _Answer]
"""A step that may ask for runs. Call it with `yield from`, which gives its answer."""


class ReadsTheClock(Exception):
    """Ends a trial whose code turns out to read the clock, as no two of its runs can agree."""


class Trial:
    """One run of a case, with each candidate's findings, and the means to run it again."""

    def __init__(self, case: Case, setup: Setup, observations: list[Observation]) -> None:
        self.case, self.setup, self.observations = case, setup, observations
        self.pairs = pairs_of(case, observations, setup)
        self.is_random = any(seen.random or seen.entropy for seen in observations)
        """Whether some side drew on chance that the others do not share."""

    @functools.cached_property
    def focus(self) -> list[int]:
        """The worst elements' positions, which a rerun's sample of a large tensor includes."""
        return worst_positions([pair.diff for pair in self.pairs])

    def again(self, changes: Setup) -> Asking[list[Pair]]:
        """Runs the case again, with these changes to its setup."""
        seen = yield Ask(self.case, {**self.setup, "focus": self.focus, **changes})
        if "clock" not in self.setup and any(each.clock for each in seen):
            raise ReadsTheClock
        return pairs_of(self.case, seen, self.setup)
