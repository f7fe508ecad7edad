"""The one runner: cases in, records out. It runs whatever the judge asks for on the way."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass

from ..core.case import Case
from ..core.errors import UsageError
from ..core.messages import Setup, Step
from ..core.observation import Observation
from ..core.record import Record
from ..core.targets import labels
from ..judge.inquiry import inquire
from ..judge.reruns import Ask
from ..judge.verdicts import unjudged
from ..views.reasons import worded
from .pool import source
from .sides import Item, Side, Tool
from .workers import Cancelled

Amend = Callable[[Case, list[Observation]], list[Observation]]
"""Adds to a run's observations what only the caller knows."""

_SETTLED = {"accepts", "missing", "crash", "hang"}
_WAIT_SECONDS = 0.3
"""How long the judge's questions may pile up, so that one worker can answer many."""


class _Inquiry:
    def __init__(self, case: Case, observations: list[Observation]) -> None:
        self._case, self._first = case, observations
        self._steps = inquire(case, observations)
        self.ask: Ask | None = None
        self.answer(None)

    def answer(self, observations: list[Observation] | None) -> None:
        try:
            self.ask = self._steps.send(observations)  # type: ignore[arg-type]
        except StopIteration as end:
            self.ask = None
            self.record: Record = worded(end.value[0])
            self.setup: Setup = end.value[1]
        except Exception as error:
            self.ask, self.setup = None, {}
            self.record = worded(unjudged(self._case, self._first, error))


@dataclass(frozen=True)
class _Runner:
    cancel: threading.Event | None = None
    tool: Tool | None = None
    amend: Amend = lambda case, observations: observations
    warm: bool = False

    def observe(self, asks: Sequence[Ask]) -> Generator[tuple[int, list[Observation]] | None]:
        """All targets work at once. The cases share their targets. None says that time passes."""
        count = len(asks[0].case.targets)
        sides = [Side(asks, at, self.cancel, self.tool, self.warm) for at in range(count)]
        seen: list[dict[int, Observation]] = [{} for _ in sides]
        with contextlib.ExitStack() as stack:
            streams = [side.observe(range(len(asks))) for side in sides]
            for stream in streams:
                stack.callback(stream.close)
            begun = [itertools.chain([next(stream)], stream) for stream in streams]
            for wanted in range(len(asks) + 1):  # the last round takes what is yielded again
                ready = {wanted} if wanted < len(asks) else set()
                for items, got in zip(begun, seen):
                    for item in () if wanted in got else items:
                        if not isinstance(item, tuple):
                            yield None
                            continue
                        got[item[0]] = item[1]
                        ready |= {item[0]} if item[0] < wanted else set()
                        if wanted in got:
                            break
                for index in sorted(ready):
                    yield index, self.amend(asks[index].case, [got[index] for got in seen])

    def pursue(self, inquiries: Sequence[_Inquiry]) -> None:
        """Answers their questions, round by round, until each has its record."""
        while waiting := [(each, each.ask) for each in inquiries if each.ask]:
            batch = [pair for pair in waiting if pair[1].case.targets == waiting[0][1].case.targets]
            answers = dict(filter(None, self.observe([ask for _, ask in batch])))
            for at, (inquiry, _) in enumerate(batch):
                inquiry.answer(answers[at])

    def judged(self, cases: Sequence[Case], indices: list[int]) -> Iterator[tuple[int, Record]]:
        """If our own code fails, the cases are run again in halves, to find the one at fault."""
        try:
            yield from self._judged(cases, indices)
            return
        except (UsageError, Cancelled):
            raise
        except Exception as error:
            if len(indices) == 1:
                case = cases[indices[0]]
                seen = [Observation(label, "unchecked") for label in labels(case.targets)]
                yield indices[0], worded(unjudged(case, seen, error))
                return
        middle = len(indices) // 2
        yield from self.judged(cases, indices[:middle])
        yield from self.judged(cases, indices[middle:])

    def _judged(self, cases: Sequence[Case], indices: list[int]) -> Iterator[tuple[int, Record]]:
        held: list[tuple[int, _Inquiry]] = []
        since = 0.0
        with contextlib.closing(self.observe([Ask(cases[i], {}) for i in indices])) as observed:
            for item in itertools.chain(observed, [()]):
                if item:
                    since = since if held else time.monotonic()
                    held.append((indices[item[0]], _Inquiry(cases[indices[item[0]]], item[1])))
                is_due = item == () or time.monotonic() - since > _WAIT_SECONDS
                if held and (is_due or not held[0][1].ask):
                    self.pursue([inquiry for _, inquiry in held])
                    ready, held = held, []
                    for index, inquiry in ready:
                        _drop_damaged(inquiry.record)
                        yield index, inquiry.record


def _drop_damaged(record: Record) -> None:
    """A call that should have been rejected may overrun memory without dying."""
    for target, outcome in zip(record.case.targets[1:], record.outcomes):
        if any(difference.aspect == "accepts" for difference in outcome.differences):
            source(target).forget_used()


def _release(case: Case) -> None:
    """Forked workers that have done their work would only hold memory."""
    for pool in map(source, case.targets):
        if not pool.reuses:
            pool.forget_used()


def stream(
    cases: Sequence[Case],
    cancel: threading.Event | None = None,
    tool: Tool | None = None,
    amend: Amend = _Runner.amend,
) -> Generator[tuple[int, Record]]:
    """Each case's position and record as it finishes. A later record for a position wins.

    Setting `cancel`, or closing the iterator, stops the work.
    """
    runner = _Runner(cancel, tool, amend)
    groups: dict[object, list[int]] = {}
    for index, case in enumerate(cases):
        groups.setdefault(case.targets, []).append(index)
    for indices in groups.values():
        # Whatever looks wrong after a call that should have been rejected is run again.
        suspects, tainted = [], False
        for index, record in runner.judged(cases, indices):
            odd = (
                record.outcomes and record.verdict != "same" and not _SETTLED & set(record.aspects)
            )
            suspects += [index] if tainted and odd else []
            tainted |= any(d.aspect == "accepts" for d in record.differences)
            yield index, record
        if suspects:
            yield from runner.judged(cases, sorted(set(suspects)))
        _release(cases[indices[0]])


def run_many(cases: Sequence[Case]) -> list[Record]:
    records = dict(stream(cases))
    return [records[index] for index in range(len(cases))]


def run(case: Case, cancel: threading.Event | None = None, tool: Tool | None = None) -> Record:
    """One case, in processes that are as if they had run nothing else."""
    return dict(stream([case], cancel, tool))[0]


def run_warm(case: Case, cancel: threading.Event | None = None) -> Record:
    """One of a series of quick cases, which share their workers as the cases of a batch do."""
    try:
        return dict(_Runner(cancel, warm=True).judged([case], [0]))[0]
    except BaseException:  # nothing has judged what its workers did
        _release(case)
        raise


def settle(
    case: Case, observations: list[Observation], cancel: threading.Event | None = None
) -> tuple[Record, Setup]:
    """Judges observations that were made elsewhere. Also gives the setup that the judge chose."""
    inquiry = _Inquiry(case, observations)
    _Runner(cancel).pursue([inquiry])
    _release(case)
    return inquiry.record, inquiry.setup


def run_in_step(
    runs: Sequence[tuple[Ask, int]],
    tool: Tool | None,
    follow: Callable[[list[Iterator[Step]]], None],
) -> list[Observation]:
    """Starts each run on the target at its position, and has `follow` read their tools' steps."""
    seen: dict[int, Observation] = {}

    def steps(at: int, items: Iterator[Item]) -> Iterator[Step]:
        for item in items:
            if isinstance(item, tuple):
                seen[at] = item[1]
            else:
                yield from item or ()

    with contextlib.ExitStack() as stack:
        sides = [Side([ask], at, None, tool) for ask, at in runs]
        streams = [stack.enter_context(contextlib.closing(side.observe([0]))) for side in sides]
        started = [steps(at, itertools.chain([next(s)], s)) for at, s in enumerate(streams)]
        follow(started)
        for _ in itertools.zip_longest(*started):  # whatever `follow` left unread
            pass
    return [seen[at] for at in range(len(sides))]
