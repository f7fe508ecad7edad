"""Has one target's workers run some cases, whatever those do to their process.

Cases share a worker, so one may harm the next. A case is therefore run again if a check shows that
its process may have been changed before it, and is only blamed for a death that it has alone.
"""

from __future__ import annotations

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field

from ..core.case import Case
from ..core.errors import UsageError
from ..core.inputs import needed_by
from ..core.messages import Json, Report, Request, Step
from ..core.observation import Observation
from ..core.targets import labels
from ..core.wire import CheckPolicy
from ..judge.reruns import Ask
from .pool import source
from .workers import Unavailable, Worker

Tool = Callable[[Case, int], Json]
"""Given a case and a target's position, the feature's probe to attach (see worker.execute.Run)."""

Item = tuple[int, Observation] | list[Step] | None
"""A case's position and observation, a tracer's steps, or None for "under way"."""

_ATTEMPTS = 3
"""How often a case is started if its worker keeps being killed from outside."""
_WARM_SECONDS = 0.5
"""How long a warm run waits for a used worker. A hang must be shown in a fresh one anyway."""
_SHORTEST_JOB = 16


def working_directory() -> str:
    """Returns the caller's working directory, which must still exist."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise UsageError(
            "the working directory has been deleted. Change to another, with os.chdir or %cd."
        ) from None


@dataclass
class _Attempt:
    """One worker's try at some runs, which are known by their positions."""

    worker: Worker
    sent: list[int]
    done: list[int] = field(default_factory=list)
    death: Observation | None = None
    """How the worker died, if it did so before the last report."""
    untrusted: list[int] = field(default_factory=list)
    """The finished runs that came after one which may have changed the process."""
    followed_others: bool = False
    """Whether the worker had run another case before the one in which it died."""


class Side:
    """Runs cases on one target's workers, and retries after a crash or a changed process."""

    def __init__(
        self,
        asks: Sequence[Ask],
        at: int,
        cancel: threading.Event | None,
        tool: Tool | None,
        warm: bool = False,
        folder: str = "",
    ) -> None:
        """`at` is the target's position. A `warm` side takes a used worker, if one is clean.

        The cases run from `folder`, or else from the caller's working directory.
        """
        self._asks, self._at, self._cancel, self._tool, self._warm = asks, at, cancel, tool, warm
        targets = asks[0].case.targets
        self._target, self._label = targets[at], labels(targets)[at]
        self._has_torch = any(target.framework == "torch" for target in targets)
        self._cwd = folder or working_directory()
        self._source = source(self._target)
        self._source.prepare()

    def observe(self, indices: Sequence[int], careful: bool = False) -> Generator[Item]:
        """Yields None once work is under way, then each run's observation.

        A run may be yielded again, if it later turns out that its process was not as it should be.
        `careful` workers check their state after each case.
        """
        todo, job_size, kills = deque(indices), len(indices), 0
        while todo:
            is_rerun = bool(self._asks[todo[0]].setup)
            try:
                worker = self._source.take(self._cancel, used=self._warm or is_rerun)
            except Unavailable as reason:
                yield from ((index, self._unavailable(reason)) for index in todo)
                return
            attempt = _Attempt(worker, list(itertools.islice(todo, job_size)))
            yield from self._run(attempt, careful)
            for _ in attempt.done:
                todo.popleft()
            if attempt.untrusted:
                yield from self.observe(attempt.untrusted, careful=True)
            if attempt.death:
                kills += worker.was_killed
                if worker.was_killed and kills < _ATTEMPTS:
                    continue
                if attempt.followed_others:  # they may be to blame, so it gets a new worker
                    self._source.forget_used()
                    yield from self.observe([todo.popleft()])
                else:
                    yield todo.popleft(), attempt.death
            # A long job is not sent again and again to workers that soon end.
            job_size = max(_SHORTEST_JOB, 4 * len(attempt.done))

    def _run(self, attempt: _Attempt, careful: bool) -> Iterator[Item]:
        """Sends the job, yields what comes of it, and gives the worker back."""
        worker, done = attempt.worker, attempt.done
        try:
            requests = [self._request(self._asks[index]) for index in attempt.sent]
            worker.send_cases(requests, self._cwd, self._checks(len(requests), careful))
            yield None
            yield from self._collect(attempt)
            attempt.untrusted = done[len(done) - worker.unchecked_cases + 1 :]
            attempt.followed_others = bool(done) or worker.jobs > 1
        finally:
            self._source.give_back(worker)

    def _checks(self, cases: int, careful: bool) -> CheckPolicy:
        if careful:
            return "always"
        if cases > 1 or self._source.reuses or self._warm:
            return "sometimes"
        return "never"  # the worker will most likely end after this one case

    def _request(self, ask: Ask) -> Request:
        """Writes down what this target's worker needs to know of a run."""
        case = ask.case
        by_hand = case.is_hand_written(self._target)
        code = case.code_for(self._target)
        return {
            "code": code,
            "path": case.path,
            "args": case.args,
            "inputs": needed_by(code, case.inputs) if by_hand else case.inputs,
            "grad": case.grad,
            "tf32": case.tf32,
            "cuda_as_cpu": case.cuda_as_cpu,
            "native": by_hand or not self._has_torch,
            "rewritten": bool(case.sides),
            "tool": self._tool(case, self._at) if self._tool else None,
            "setup": ask.setup,
        }

    def _collect(self, attempt: _Attempt) -> Iterator[Item]:
        """Yields what comes, until all runs are done and trusted, or the worker has ended."""
        worker, sent, done = attempt.worker, attempt.sent, attempt.done
        phase = ""
        while len(done) < len(sent) or worker.unchecked_cases > 1:
            timeout = self._timeout(worker, sent[min(len(done), len(sent) - 1)])
            try:
                message = worker.receive(timeout, self._cancel)
            except TimeoutError:
                worker.close()
                self._note_death(attempt, "hang", f"did not finish in {timeout:g} s", phase)
                return
            if message is None:
                how, log = worker.autopsy()
                self._note_death(attempt, "crash", how, phase, log)
                return
            if "report" in message:
                done.append(sent[len(done)])
                yield done[-1], self._observation(worker, message["report"])
            elif message.get("unchecked_cases"):  # it has found itself changed, and ended
                return
            else:
                phase = message.get("phase", phase)
                yield message.get("steps")

    def _timeout(self, worker: Worker, index: int) -> float:
        ask = self._asks[index]
        if self._warm and worker.jobs > 1 and not (ask.setup or self._source.reuses):
            return min(ask.case.timeout, _WARM_SECONDS)
        return ask.case.timeout

    def _note_death(
        self, attempt: _Attempt, status: str, how: str, phase: str, log: str = ""
    ) -> None:
        """Says why the next run has no report. A death in a `phase` of ours is not its fault."""
        reason = f"crashed ({how})" if status == "crash" else how
        if attempt.worker.was_killed:
            status, reason, log = "unchecked", f"it was killed from outside ({how})", ""
        elif phase:
            status, reason = "unchecked", f"it {reason} while {phase}"
        if len(attempt.done) < len(attempt.sent):
            report: Report = {"status": status, "reason": reason, "log": log}
            attempt.death = self._observation(attempt.worker, report)

    def _unavailable(self, reason: Unavailable) -> Observation:
        return Observation(
            self._label, "unavailable", reason=str(reason), lacks_gpu=reason.lacks_gpu
        )

    def _observation(self, worker: Worker, report: Report) -> Observation:
        """Completes a report with what the worker said of itself in its hello."""
        hello = worker.hello
        seen = Observation(self._label, **report, route=self._target.route)
        seen.version, seen.python, seen.numpy = hello["version"], hello["python"], hello["numpy"]
        seen.device = "cpu"
        if self._target.on_gpu:  # no other worker can see a GPU
            seen.device = ", ".join(sorted({node["device"] for node in seen.returned_tensors()}))
        return seen
