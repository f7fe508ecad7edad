"""Gets past a keyword that a candidate lacks, which would hide whatever the op itself does."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence

from ..core.record import Record
from ..running.runner import run_many
from .samples import Trial

Pairs = Sequence[tuple[Trial, Record]]

_LACKED = re.compile(r"unexpected keyword argument '(\w+)'")


def _lacked(record: Record) -> str | None:
    reference, *others = record.observations
    found = (_LACKED.search(seen.error["message"]) for seen in others if seen.error)
    return next((each[1] for each in found if each), None) if reference.result else None


def _calls(call: str, keyword: str) -> Iterator[str]:
    """The call without the keyword's argument, and with it by position if it is next in line."""
    tree = ast.parse(call, mode="eval").body
    for at, each in enumerate(tree.keywords if isinstance(tree, ast.Call) else ()):
        if each.arg == keyword:  # the text is ASCII, so offsets in bytes are offsets in it
            yield call[: each.col_offset].removesuffix(", ") + call[each.end_col_offset :]
            if not at:
                yield call[: each.col_offset] + call[each.value.col_offset :]


def _rewritten(stuck: Pairs) -> list[Trial]:
    """Each in a spelling for which the reference gives the same result, if there is one."""
    tries = []
    for at, (trial, record) in enumerate(stuck):
        for call in _calls(trial.call, _lacked(record) or ""):
            sample = dataclasses.replace(trial.sample, calls={trial.form: call}, rewritten=True)
            tries.append((at, Trial(sample, trial.form, "plain"), record))
    alone = [
        new.case(old.case.replace(targets=old.case.targets[:1]), True) for _, new, old in tries
    ]
    alike: dict[int, Trial] = {}
    for (at, trial, old), new in zip(tries, run_many(alone)):
        if new.observations[0].result == old.observations[0].result:
            alike.setdefault(at, trial)
    return list(alike.values())


def rewrite(pairs: Pairs, observe: Callable[[list[Trial]], Pairs]) -> Pairs:
    """More cases: the samples that can do without the lacked keywords, and their variants."""
    found = []
    stuck = [
        (trial, record)
        for trial, record in pairs
        if (trial.form, trial.variant) == (next(iter(trial.sample.calls)), "plain")
        and _lacked(record)
        and not trial.sample.random
    ]
    while stuck:  # an error names one keyword at a time
        tried = observe(_rewritten(stuck))
        stuck = [(trial, record) for trial, record in tried if _lacked(record)]
        found += [(trial, record) for trial, record in tried if not _lacked(record)]
    variants = [each for trial, _ in found for each in list(trial.sample.trials())[1:]]
    return [*found, *observe(variants)]
