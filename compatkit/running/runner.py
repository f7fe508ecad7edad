"""Runs cases and gives their records, with whatever further runs the judge asks for on the way."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..core.case import Case
from ..core.errors import UsageError
from ..core.messages import Setup, Step
from ..core.observation import Observation
from ..core.record import Record
from ..core.targets import Target, labels
from ..judge.inquiry import inquire
from ..judge.reruns import Ask, Asking
from ..judge.verdicts import unjudged
from ..views.reasons import worded
from .pool import source
from .sides import Item, Side, Tool
from .workers import Cancelled

Amend = Callable[[Case, list[Observation]], list[Observation]]
"""Adds to a run's observations what only the caller knows."""

_Ruling = TypeVar("_Ruling")
_WAIT_SECONDS = 0.3
"""How long the judge's questions may pile up, so that one worker can answer many."""


def run(case: Case, cancel: threading.Event | None = None, tool: Tool | None = None) -> Record:
    """Runs one case, in processes that are as if they had run nothing else."""
    return dict(stream([case], cancel, tool))[0]


def run_many(cases: Sequence[Case]) -> list[Record]:
    """Runs cases in shared workers, and gives their records in order."""
    records = dict(stream(cases))
    return [records[index] for index in range(len(cases))]


def stream(
    cases: Sequence[Case],
    cancel: threading.Event | None = None,
    tool: Tool | None = None,
    amend: Amend | None = None,
) -> Generator[tuple[int, Record]]:
    """Yields each case's position and record as it finishes. A later record for a position wins.

    Setting `cancel`, or closing the iterator, stops the work.
    """
    runner = _Runner(cancel, tool, amend)
    groups: dict[tuple[Target, ...], list[int]] = {}
    for index, case in enumerate(cases):
        groups.setdefault(case.targets, []).append(index)
    for targets, indices in groups.items():
        # A call that should have been rejected may overrun memory without dying. Whatever looks
        # wrong after one is run again.
        to_repeat, is_damaged = set(), False
        for index, record in runner.judge(cases, indices):
            if is_damaged and _may_come_from_damage(record):
                to_repeat.add(index)
            is_damaged = is_damaged or bool(_too_lenient(record))
            yield index, record
        if to_repeat:
            yield from runner.judge(cases, sorted(to_repeat))
        _release(targets)


def run_warm(case: Case, cancel: threading.Event | None = None) -> Record:
    """Runs one of a series of quick cases, which share their workers as those of a batch do."""
    try:
        return dict(_Runner(cancel, warm=True).judge([case], [0]))[0]
    except BaseException:  # nothing has judged what its workers did
        _release(case.targets)
        raise


def judge_observations(
    case: Case, observations: list[Observation], cancel: threading.Event | None = None
) -> tuple[Record, Setup]:
    """Judges observations that were made elsewhere. Also gives the setup that the judge chose."""
    inquiry = _Inquiry(case, observations)
    _Runner(cancel).answer([inquiry])
    _release(case.targets)
    return inquiry.record, inquiry.setup


def run_in_step(
    runs: Sequence[tuple[Ask, int]],
    tool: Tool | None,
    follow: Callable[[list[Iterator[Step]]], None],
    folder: str = "",
) -> list[Observation]:
    """Starts each run on the target at its position, and has `follow` read their tools' steps."""
    seen: dict[int, Observation] = {}

    def steps(at: int, items: Iterator[Item]) -> Iterator[Step]:
        for item in items:
            if isinstance(item, tuple):
                seen[at] = item[1]
            elif item:
                yield from item

    with _started([Side([ask], at, None, tool, folder=folder) for ask, at in runs], 1) as streams:
        readers = [steps(at, items) for at, items in enumerate(streams)]
        follow(readers)
        for _ in itertools.zip_longest(*readers):  # whatever `follow` left unread
            pass
    return [seen[at] for at in range(len(runs))]


def observe(runs: Sequence[tuple[Ask, int]], tool: Tool, folder: str) -> list[Observation]:
    """Makes each run from `folder`, on the target at its position, and judges nothing."""
    try:
        return run_in_step(runs, tool, lambda _: None, folder)
    finally:
        _release(runs[0][0].case.targets)


def judge_with(
    steps: Asking[tuple[Record, _Ruling]], answer: Callable[[Ask], list[Observation]]
) -> tuple[Record, _Ruling]:
    """Takes an inquiry to its end, with the caller's own way to make the runs that it asks for."""
    try:
        ask = next(steps)
        while True:
            ask = steps.send(answer(ask))
    except StopIteration as end:
        record, ruling = end.value
        return worded(record), ruling


class _Inquiry:
    """The judge's work on one case. It waits with an `ask`, or is done and has the `record`."""

    ask: Ask | None
    record: Record
    setup: Setup

    def __init__(self, case: Case, observations: list[Observation]) -> None:
        self._case, self._first = case, observations
        self._steps = inquire(case, observations)
        self.resume(None)

    def resume(self, observations: list[Observation] | None) -> None:
        """Lets the judge go on, with the observations that it asked for."""
        try:
            self.ask = next(self._steps) if observations is None else self._steps.send(observations)
            return
        except StopIteration as end:
            record, self.setup = end.value
        except Exception as error:
            record, self.setup = unjudged(self._case, self._first, error), {}
        self.ask, self.record = None, worded(record)


@dataclass(frozen=True)
class _Runner:
    """Runs and judges cases that have the same targets."""

    cancel: threading.Event | None = None
    tool: Tool | None = None
    amend: Amend | None = None
    warm: bool = False

    def judge(self, cases: Sequence[Case], indices: list[int]) -> Iterator[tuple[int, Record]]:
        """Yields the records of some cases. A failure of our own code costs only its case."""
        try:
            yield from self._judge_together(cases, indices)
        except (UsageError, Cancelled):
            raise
        except Exception as error:
            if middle := len(indices) // 2:
                yield from self.judge(cases, indices[:middle])
                yield from self.judge(cases, indices[middle:])
            else:
                case = cases[indices[0]]
                seen = [Observation(label, "unchecked") for label in labels(case.targets)]
                yield indices[0], worded(unjudged(case, seen, error))

    def _judge_together(
        self, cases: Sequence[Case], indices: list[int]
    ) -> Iterator[tuple[int, Record]]:
        """Yields records in order. Cases that need a second run wait briefly, to share a job."""
        held: list[tuple[int, _Inquiry]] = []
        due = 0.0
        with contextlib.closing(self._observe([Ask(cases[i], {}) for i in indices])) as observed:
            for item in observed:
                if item:
                    if not held:
                        due = time.monotonic() + _WAIT_SECONDS
                    index = indices[item[0]]
                    held.append((index, _Inquiry(cases[index], item[1])))
                if held and (not held[0][1].ask or time.monotonic() > due):
                    yield from self._finish(held)
                    held = []
        yield from self._finish(held)

    def _finish(self, held: list[tuple[int, _Inquiry]]) -> Iterator[tuple[int, Record]]:
        self.answer([inquiry for _, inquiry in held if inquiry.ask])
        for index, inquiry in held:
            for target in _too_lenient(inquiry.record):
                source(target).forget_used()
            yield index, inquiry.record

    def answer(self, inquiries: Sequence[_Inquiry]) -> None:
        """Makes the runs that they ask for, round by round, until each has its record."""
        while waiting := [(each, each.ask) for each in inquiries if each.ask]:
            targets = waiting[0][1].case.targets
            batch = [(each, ask) for each, ask in waiting if ask.case.targets == targets]
            answers = dict(filter(None, self._observe([ask for _, ask in batch])))
            for at, (inquiry, _) in enumerate(batch):
                inquiry.resume(answers[at])

    def _observe(self, asks: Sequence[Ask]) -> Generator[tuple[int, list[Observation]] | None]:
        """Yields each run's position and observations, and None while it waits.

        All targets work at once. A run is yielded again if a side has had to repeat it.
        """
        positions = range(len(asks[0].case.targets))
        sides = [Side(asks, at, self.cancel, self.tool, self.warm) for at in positions]
        seen: list[dict[int, Observation]] = [{} for _ in sides]
        with _started(sides, len(asks)) as streams:
            for wanted in range(len(asks) + 1):  # the last round reads each side to its end
                ready = {wanted} if wanted < len(asks) else set()
                for items, got in zip(streams, seen):
                    while wanted not in got and (item := next(items, False)) is not False:
                        if not isinstance(item, tuple):
                            yield None
                            continue
                        got[item[0]] = item[1]
                        if item[0] < wanted:
                            ready.add(item[0])
                for index in sorted(ready):
                    found = [got[index] for got in seen]
                    yield index, self.amend(asks[index].case, found) if self.amend else found


@contextlib.contextmanager
def _started(sides: list[Side], runs: int) -> Iterator[list[Iterator[Item]]]:
    """Sets every side to work before any is waited for. Leaving the block stops them."""
    with contextlib.ExitStack() as stack:
        streams = [side.observe(range(runs)) for side in sides]
        for each in streams:
            stack.callback(each.close)
        yield [itertools.chain([next(each)], each) for each in streams]


def _too_lenient(record: Record) -> list[Target]:
    """Gives the candidates that accepted a call which the reference rejects."""
    return [
        target
        for target, outcome in zip(record.case.targets[1:], record.outcomes)
        if outcome.differences and any(each.aspect == "accepts" for each in outcome.differences)
    ]


def _may_come_from_damage(record: Record) -> bool:
    """Says whether damaged memory could explain a verdict. A death has been checked already."""
    if not record.outcomes or record.verdict == "same":
        return False
    return {"accepts", "missing", "crash", "hang"}.isdisjoint(record.aspects)


def _release(targets: Sequence[Target]) -> None:
    """Ends the forked workers that have done their work, as they would only hold memory."""
    for pool in map(source, targets):
        if not pool.reuses:
            pool.forget_used()
