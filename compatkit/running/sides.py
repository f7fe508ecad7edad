"""Has one target's workers run some cases, whatever those do to their process."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence

from ..core.case import Case
from ..core.errors import UsageError
from ..core.messages import Json, Report, Request, Step
from ..core.observation import Observation
from ..core.targets import labels
from ..judge.fairness import Ask
from ..preparing.inputs import needed_by
from .pool import source
from .workers import Unavailable, Worker

Tool = Callable[[Case, int], Json]
"""Given a case and a target's position, the `tool` of its request (see worker.execute.Run)."""

Item = tuple[int, Observation] | list[Step] | None
"""A case's position and observation, a tracer's steps, or None for "under way"."""

_ATTEMPTS = 3
"""How often a case is started if its worker keeps being killed from outside."""
_WARM_SECONDS = 0.5
"""How long a warm run waits for a used worker. A hang must be shown in a fresh one anyway."""


def working_directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise UsageError(
            "the working directory has been deleted. Change to another, with os.chdir or %cd."
        ) from None


class Side:
    """One target's share of some runs."""

    def __init__(
        self,
        asks: Sequence[Ask],
        at: int,
        cancel: threading.Event | None,
        tool: Tool | None,
        warm: bool = False,
    ) -> None:
        """A `warm` side takes a worker that an earlier run has left as it was, if there is one."""
        self.asks, self.at, self.cancel, self.tool, self.warm = asks, at, cancel, tool, warm
        self.target = asks[0].case.targets[at]
        self.label = labels(asks[0].case.targets)[at]
        self.cwd = working_directory()
        source(self.target).prepare()

    def _request(self, ask: Ask) -> Request:
        case = ask.case
        code, by_hand = case.code_for(self.target), case.is_hand_written(self.target)
        return {
            "code": code,
            "path": case.path,
            "inputs": needed_by(code, case.inputs) if by_hand else case.inputs,
            "grad": case.grad,
            "tf32": case.tf32,
            "cuda_as_cpu": case.cuda_as_cpu,
            "native": by_hand or all(target.framework != "torch" for target in case.targets),
            "rewritten": bool(case.sides),
            "tool": self.tool(case, self.at) if self.tool else None,
            "setup": ask.setup,
        }

    def observe(
        self, indices: Sequence[int], checked: bool = False, careful: bool = False
    ) -> Generator[Item]:
        """Yields None once work is under way, then each run's observation.

        A run may be yielded again, if it later turns out that its process was not as it should be.
        `careful` workers check their state after each case, and `checked` ones their heap.
        """
        todo, size, kills = deque(indices), len(indices), 0
        pool = source(self.target, checked)
        while todo:
            try:
                worker = pool.take(self.cancel, self.warm or bool(self.asks[todo[0]].setup))
            except Unavailable as reason:
                for index in todo:
                    yield index, Observation(self.label, "unavailable", reason=str(reason))
                return
            job = list(todo)[:size]
            done: list[int] = []
            try:
                requests = [self._request(self.asks[index]) for index in job]
                checks = len(job) > 1 or pool.reuses or self.warm
                worker.send(self.cwd, requests, careful, checks)
                yield None
                dead = yield from self._collect(worker, job, done)
            finally:
                pool.give_back(worker)
            for _ in done:
                todo.popleft()
            # The first case since the last good check met a clean process; the others may not have.
            if doubtful := done[worker.vouched + 1 :]:
                yield from self.observe(doubtful, checked, careful=True)
            if dead and worker.was_killed and (kills := kills + 1) < _ATTEMPTS:
                continue
            if dead and (done or worker.jobs > 1):
                yield from self._blame(done, todo.popleft(), checked)
            elif dead:
                yield todo.popleft(), dead
            size = max(16, 4 * len(done))  # do not resend a long job to short-lived workers

    def _collect(
        self, worker: Worker, job: list[int], done: list[int]
    ) -> Generator[Item, None, Observation | None]:
        """Until the job is done or the worker retires. If it died, returns how."""
        phase = ""
        while len(done) < len(job) or len(done) > worker.vouched + 1:
            ask = self.asks[job[min(len(done), len(job) - 1)]]
            timeout = ask.case.timeout
            if self.warm and worker.jobs > 1 and not (ask.setup or source(self.target).reuses):
                timeout = min(timeout, _WARM_SECONDS)
            try:
                message = worker.receive(timeout, self.cancel, briefly=True)
            except TimeoutError:
                worker.close()
                report: Report = {"status": "hang", "reason": f"did not finish in {timeout:g} s"}
                break
            if message is None:
                how, log = worker.autopsy()
                report = {"status": "crash", "reason": f"crashed ({how})", "log": log}
                if worker.was_killed:
                    report = {
                        "status": "unchecked",
                        "reason": f"it was killed from outside ({how})",
                    }
                break
            phase = message.get("phase", phase)
            if "report" in message:
                done.append(job[len(done)])
                yield done[-1], self._observation(worker, message["report"])
            elif "clean" not in message:
                yield message.get("steps")
            elif not message["clean"]:
                return None
        else:
            return None
        if phase and report["status"] != "unchecked":  # not in the user's call
            report.update({"status": "unchecked", "reason": f"it {report['reason']} while {phase}"})
        return self._observation(worker, report) if len(done) < len(job) else None

    def _blame(self, before: Sequence[int], index: int, checked: bool) -> Iterator[Item]:
        """Reruns a dead case alone. If it is innocent, looks for the culprit among those before."""
        source(self.target, checked).forget_used()
        alone = None
        for item in self.observe([index], checked):
            alone = item if isinstance(item, tuple) else alone
            yield from () if isinstance(item, tuple) else [item]
        assert alone
        if alone[1].status not in ("crash", "hang") and not checked and not self.target.on_gpu:
            for item in self.observe(before, checked=True):
                if isinstance(item, tuple) and item[1].status == "crash":
                    item[1].reason = "corrupted the heap (caught by the checking allocator)"
                yield item
        yield alone

    def _observation(self, worker: Worker, report: Report) -> Observation:
        hello = worker.hello
        seen = Observation(self.label, **report, route=self.target.route)
        seen.version, seen.python, seen.numpy = hello["version"], hello["python"], hello["numpy"]
        devices = {node["device"] for node in seen.returned_tensors()}
        seen.device = ", ".join(sorted(devices)) or ("" if self.target.on_gpu else "cpu")
        return seen
