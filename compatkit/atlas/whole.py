"""`atlas`: shares the ops out, and writes what comes back as it goes."""

from __future__ import annotations

import contextlib
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from ..core.errors import UsageError
from ..core.journal import Journal
from ..core.record import Record
from ..core.storage import PathLike
from ..core.targets import DEFAULT, Targets
from ..running import parallel
from ..running.pool import source
from ..running.runner import run
from ..views.progress import progress
from .findings import Atlas, Findings
from .plan import TIMEOUT, Names, Plan, find_ops
from .saved import findings_of
from .survey import Task, survey

QUICK_DTYPES, QUICK_SAMPLES = ("float32", "int64", "bool"), 10
_OPS_A_TASK, _OPS_A_LIMITED_TASK = 8, 24
_LAST_BUILT = """import os, sys
files = os.walk(os.path.dirname(sys.modules[{!r}].__file__))
paths = [os.path.join(folder, name) for folder, _, names in files for name in names]
max(os.path.getmtime(path) for path in paths if not path.endswith(".pyc"))"""


def _check_not_stale(path: PathLike | None, plan: Plan) -> None:
    """Refuses to resume a file that is older than a framework, whose version a rebuild keeps."""
    if path is None or not (file := Path(path).expanduser()).is_file() or not file.stat().st_size:
        return
    for target in plan.template.targets:
        code = _LAST_BUILT.format(target.framework)
        (seen,) = run(plan.template.replace(code=code, targets=(target,), timeout=60)).observations
        if seen.result and seen.value > file.stat().st_mtime:
            raise UsageError(
                f"{path} is older than the installed {target.framework}, so it cannot be resumed. "
                "Give another file name, or delete it."
            )


def _about(plan: Plan) -> dict[str, Any]:
    """What must stay the same for a run to be resumed."""
    case = plan.template
    seen = run(case.replace(code="torch.ones(1)", timeout=60)).observations
    for each in seen:
        if not each.result:
            reason = each.error["message"] if each.error else each.reason
            raise UsageError(f"the atlas cannot run on {each.target}: {reason}")
    return {
        "tool": "atlas",
        "versions": {each.target: each.version for each in seen},
        "devices": {each.target: each.device for each in seen},
        "op_db": plan.catalog()["version"],
        "dtypes": list(plan.dtypes),
        "samples": plan.limit,
        "grad": plan.grad,
        **{name: getattr(case, name) for name in ("rtol", "atol", "timeout")},
    }


def atlas(
    ops: Names = None,
    dtypes: Names = None,
    *,
    full: bool = False,
    samples: int | None = None,
    grad: bool = False,
    targets: Targets = DEFAULT,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float = TIMEOUT,
    path: PathLike | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
) -> Atlas:
    """Compares ops on PyTorch's own test inputs. The result holds every case, and `.findings`.

    Args:
        ops: Names such as "narrow" or "relu"; each gets all its samples in all its dtypes.
            Without them, every op gets a quick look: 10 samples in float32, int64 and bool.
        dtypes: Only these.
        full: Every sample and dtype, even when no op is named.
        samples: At most this many for each op_db entry and dtype.
        grad: Also compare gradients.
        targets, rtol, atol, timeout: As for `compare`.
        path: A results file, written as it goes. The same call resumes a run that was stopped.
        jobs: The number of local processes to spread the ops over.
        executor: Any `concurrent.futures.Executor` to spread them over instead.
    """
    parallel.check(jobs, executor)
    if ops is None and not full:
        dtypes = QUICK_DTYPES if dtypes is None else dtypes
        samples = QUICK_SAMPLES if samples is None else samples
    plan = Plan.of(dtypes, samples, grad, targets, rtol=rtol, atol=atol, timeout=timeout)
    for target in plan.template.targets:  # they load while op_db does
        source(target).prepare()
    catalog = plan.catalog()["ops"]
    names, about = find_ops(ops, catalog), _about(plan)
    _check_not_stale(path, plan)
    journal = Journal(path, {**about, "chosen": "all" if ops is None else sorted(names)})
    try:
        finished = set(findings_of(journal.done, about).about["ops"])
    except ValueError as damage:
        journal.finish()
        raise UsageError(f"{path} is damaged ({damage}), so it cannot be resumed") from None
    todo = [op for op in names if op not in finished]
    most = _OPS_A_LIMITED_TASK if samples and samples <= QUICK_SAMPLES else _OPS_A_TASK
    size = max(min(most, len(todo) // (8 if executor else jobs)), 1)
    tasks = (
        Task(plan, {op: catalog[op] for op in todo[start : start + size]})
        for start in range(0, len(todo), size)
    )
    with contextlib.ExitStack() as stack:
        stack.callback(journal.finish)
        advance = stack.enter_context(progress(len(names), "op"))
        answers = parallel.spread(survey, tasks, jobs, executor)
        for lines, summaries, findings in stack.enter_context(contextlib.closing(answers)):
            journal.add(lines, {"ops": summaries, "findings": findings})
            finished.update(summaries)
            advance(len(finished))
    about["ops"] = {op: summary for batch in journal.done for op, summary in batch["ops"].items()}
    found = (Record.from_dict(each) for batch in journal.done for each in batch["findings"])
    return Atlas(journal, Findings(found, about))
