"""The one runner: cases in, records out."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import threading
from collections.abc import Callable, Generator, Iterator, Sequence

from ..core.case import Case
from ..core.observation import Observation
from ..core.record import Record
from ..core.targets import labels
from ..judge.diff import ASPECTS, returned_tensors
from ..worker.wire import Node
from .workers import Unavailable, Worker, source

Tool = Callable[[Case, int], Node]
"""Given a case and a target's position, the `tool` of its request (see worker.execute.Run)."""

_Item = tuple[int, Observation] | list[Node] | None
"""A case's position and observation, a tracer's steps, or None for "under way"."""

_RERUNS = 5
_SETTLED = {"accepts", "missing", "crash", "hang"}
_OUTSIDE = re.compile(
    r"\b(time|datetime|os|uuid|secrets|tempfile|SystemRandom|RandomState)\b|\bid\("
)
"""Things that a snippet can read and that differ from one process to the next."""


class _Side:
    """One target's share of some cases."""

    def __init__(
        self,
        cases: Sequence[Case],
        at: int,
        cancel: threading.Event | None,
        tool: Tool | None,
        salt: int,
    ) -> None:
        self.cases, self.at, self.cancel, self.tool, self.salt = cases, at, cancel, tool, salt
        self.target = cases[0].targets[at]
        self.label = labels(cases[0].targets)[at]
        source(self.target).prepare()

    def _request(self, case: Case) -> Node:
        return {
            "code": case.code_for(self.target),
            "inputs": case.inputs,
            "grad": case.grad,
            "tf32": case.tf32,
            "native": case.is_hand_written(self.target)
            or all(target.framework != "torch" for target in case.targets),
            "salt": self.salt,
            "tool": self.tool(case, self.at) if self.tool else None,
        }

    def observe(self, indices: Sequence[int], checked: bool = False) -> Generator[_Item]:
        """Yields None once work is under way, then each case's observation.

        A case may be yielded again, if a later death shows that it had damaged its process.
        """
        done, retries, size = 0, 0, len(indices)
        while done < len(indices):
            try:
                worker = source(self.target, checked).take(self.cancel)
            except Unavailable as reason:
                for index in indices[done:]:
                    yield index, Observation(self.label, "unavailable", reason=str(reason))
                return
            job, start = indices[done : done + size], done
            try:
                requests = [self._request(self.cases[index]) for index in job]
                worker.send({"cwd": os.getcwd(), "requests": requests})
                if not done:
                    yield None
                for index in job:
                    seen, retire = yield from self._next(worker, self.cases[index])
                    if not worker.took_job and (retries := retries + 1) < 3:
                        break  # something else killed it while it stood by
                    done += 1
                    if seen.status in ("crash", "hang") and done - start > 1:
                        worker.close()
                        yield from self._blame(indices[start : done - 1], index, checked)
                    else:
                        yield index, seen
                    if retire:
                        break
            finally:
                worker.close()
            size = max(16, 4 * (done - start))  # do not resend a long job to short-lived workers

    def _blame(self, before: Sequence[int], index: int, checked: bool) -> Iterator[_Item]:
        """Reruns a dead case alone. If it is innocent, looks for the culprit among those before."""
        *_, alone = self.observe([index], checked)
        assert isinstance(alone, tuple)
        if alone[1].status not in ("crash", "hang") and not checked and not self.target.on_gpu:
            for item in self.observe(before, checked=True):
                if isinstance(item, tuple) and item[1].status == "crash":
                    item[1].reason = "corrupted the heap (caught by the checking allocator)"
                yield item
        yield alone

    def _next(self, worker: Worker, case: Case) -> Generator[_Item, None, tuple[Observation, bool]]:
        phase, fields = "", {}
        try:
            while (report := worker.receive(case.timeout, self.cancel)) and "status" not in report:
                phase, worker.took_job = report.get("phase", phase), True
                yield report.get("steps")
            if report is None:
                how, log = worker.autopsy()
                fields = {"status": "crash", "reason": f"crashed ({how})", "log": log}
        except TimeoutError:
            report = None
            fields = {"status": "hang", "reason": f"did not finish in {case.timeout:g} s"}
        if fields and phase:  # not in the user's call
            fields.update(status="unchecked", reason=f"it {fields['reason']} while {phase}")
        report = report or {**fields, "retire": True}
        retire = report.pop("retire")
        hello = worker.hello
        seen = Observation(
            self.label,
            **report,
            version=hello["version"],
            python=hello["python"],
            route=self.target.route,
        )
        devices = {node["device"] for node in returned_tensors(seen) if not node.get("array")}
        seen.device = ", ".join(sorted(devices)) or ("" if self.target.on_gpu else "cpu")
        return seen, retire


def _observe(
    cases: Sequence[Case], cancel: threading.Event | None, tool: Tool | None, salt: int = 0
) -> Generator[tuple[int, list[Observation]]]:
    """All targets work at once. The cases share their targets."""
    sides = [_Side(cases, at, cancel, tool, salt) for at in range(len(cases[0].targets))]
    seen: list[dict[int, Observation]] = [{} for _ in sides]
    with contextlib.ExitStack() as stack:
        streams = [side.observe(range(len(cases))) for side in sides]
        for stream in streams:
            stack.callback(stream.close)
        for wanted in range(-1, len(cases)):
            ready = {wanted} if wanted >= 0 else set()
            for stream, got in zip(streams, seen):
                while wanted not in got:
                    if isinstance(item := next(stream), tuple):
                        got[item[0]] = item[1]
                        ready |= {item[0]} if item[0] < wanted else set()
                    if wanted < 0:  # the first round only sets every side going
                        break
            for index in sorted(ready):
                yield index, [got[index] for got in seen]


def _signature(record: Record) -> list[tuple[str, str]]:
    """What must repeat for a difference to be more than chance."""
    return [(d.aspect, d.text) for d in record.differences if d.aspect in ASPECTS]


def _rule_out_chance(record: Record, cancel: threading.Event | None, tool: Tool | None) -> None:
    """Withdraws a difference that changes from run to run, such as a random result's length."""
    case = record.case
    random = any(seen.random for seen in record.observations)
    settled = {"crash", "hang"} & set(record.aspects) or record.aspects == ["missing"]
    if settled or not (random or _OUTSIDE.search(case.code)):
        return
    for salt in range(1, 1 + (_RERUNS if random else 1)):
        ((_, observations),) = _observe([case], cancel, tool, salt)
        steady = _signature(Record.judge(case, observations))
        for outcome in record.outcomes:
            kept = [
                d
                for d in outcome.differences
                if d.aspect not in ASPECTS or (d.aspect, d.text) in steady
            ]
            if len(kept) < len(outcome.differences):
                outcome.differences = kept
                outcome.doubts.append("the result changes from run to run")
                if not any(case.strict or d.aspect in ASPECTS for d in kept):
                    outcome.verdict = "inconclusive"
        if record.verdict != "differs":
            return


def stream(
    cases: Sequence[Case], cancel: threading.Event | None = None, tool: Tool | None = None
) -> Generator[tuple[int, Record]]:
    """Each case's position and record as it finishes. A later record for a position wins.

    Setting `cancel`, or closing the iterator, stops the work.
    """
    groups: dict[object, list[int]] = {}
    for index, case in enumerate(cases):
        groups.setdefault(case.targets, []).append(index)
    for indices in groups.values():
        # A call that should have been rejected may overrun memory without dying, so whatever
        # looks wrong after one is run again, away from it.
        suspects, tainted = [], False
        for index, record in _judged(cases, indices, cancel, tool):
            odd = (
                record.outcomes and record.verdict != "same" and not _SETTLED & set(record.aspects)
            )
            suspects += [index] if tainted and odd else []
            tainted |= any(d.aspect == "accepts" for d in record.differences)
            yield index, record
        if suspects:
            yield from _judged(cases, sorted(set(suspects)), cancel, tool)


def _judged(
    cases: Sequence[Case], indices: list[int], cancel: threading.Event | None, tool: Tool | None
) -> Iterator[tuple[int, Record]]:
    with contextlib.closing(_observe([cases[i] for i in indices], cancel, tool)) as observed:
        for at, observations in observed:
            record = Record.judge(cases[indices[at]], observations)
            if any(outcome.verdict == "differs" for outcome in record.outcomes):
                _rule_out_chance(record, cancel, tool)
            yield indices[at], record


def run_many(cases: Sequence[Case]) -> list[Record]:
    records = dict(stream(cases))
    return [records[index] for index in range(len(cases))]


def run(case: Case, cancel: threading.Event | None = None, tool: Tool | None = None) -> Record:
    """One case, in processes that have run nothing else."""
    return dict(stream([case], cancel, tool))[0]


def run_in_step(case: Case, tool: Tool, follow: Callable[[list[Iterator[Node]]], None]) -> Record:
    """Runs one case, and has `follow` read each side's steps as the worker's tool sends them."""
    seen: dict[int, Observation] = {}

    def steps(at: int, items: Iterator[_Item]) -> Iterator[Node]:
        for item in items:
            if isinstance(item, tuple):
                seen[at] = item[1]
            else:
                yield from item or ()

    with contextlib.ExitStack() as stack:
        sides = [_Side([case], at, None, tool, 0) for at in range(len(case.targets))]
        streams = [stack.enter_context(contextlib.closing(side.observe([0]))) for side in sides]
        started = [steps(at, itertools.chain([next(s)], s)) for at, s in enumerate(streams)]
        follow(started)
        for _ in itertools.zip_longest(*started):  # whatever `follow` left unread
            pass
    return Record.judge(case, [seen[at] for at in range(len(sides))])
