"""Gets past a name or keyword that a candidate lacks, which would hide what the op itself does."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable, Iterator, Sequence

from ..core.record import Record
from ..knowledge.findings import missing_keyword
from ..knowledge.renames import Renames
from ..running.runner import run_many
from .samples import Sample, Trial

Pairs = Sequence[tuple[Trial, Record]]


def _is_stuck(record: Record) -> bool:
    kinds = {seen.error["kind"] for seen in record.observations[1:] if seen.error}
    return bool(record.observations[0].result and kinds & {"absent", "keyword"})


def _calls(code: str, keyword: str) -> Iterator[str]:
    """The code without the keyword's argument, and with it by position if it is next in line."""
    lines = code.split("\n")
    for call in (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)):
        for at, each in enumerate(call.keywords):
            if each.arg == keyword:  # the text is ASCII, so offsets in bytes are offsets in it
                line, start = lines[each.lineno - 1], each.col_offset
                rest = line[each.end_col_offset :]
                shorter = line[:start].removesuffix(", ") + rest
                options = [
                    shorter.replace("(, ", "("),
                    line[:start] + line[each.value.col_offset :],
                ]
                for option in options[: 1 if at else 2]:
                    yield "\n".join([*lines[: each.lineno - 1], option, *lines[each.lineno :]])


def renamed(sample: Sample, form: str, renames: Renames | None) -> Sample | None:
    """The sample in one form, with Paddle's names on Paddle's side. None if there are no others."""
    if not (renames and (side := renames.side(sample.calls[form]))):
        return None
    return dataclasses.replace(sample, calls={form: sample.calls[form]}, rewritten=True, side=side)


def _rewritten(stuck: Pairs, renames: Renames | None) -> list[Trial]:
    """Each in a spelling for which the reference gives the same result, or else renamed."""
    tries = []
    for at, (trial, record) in enumerate(stuck):
        keyword = "" if trial.sample.is_drawn or trial.form == "out" else missing_keyword(record)
        for call in _calls(trial.call, keyword or ""):
            calls = {trial.form: call}
            sample = dataclasses.replace(trial.sample, calls=calls, rewritten=True, side="")
            tries.append((at, Trial(sample, trial.form, "plain"), record))
    alone = [
        new.case(old.case.replace(targets=old.case.targets[:1]), True) for _, new, old in tries
    ]
    alike: dict[int, Sample] = {}
    for (at, trial, old), new in zip(tries, run_many(alone)):
        if new.observations[0].result == old.observations[0].result:
            alike.setdefault(at, trial.sample)
    found = []
    for at, (trial, _) in enumerate(stuck):
        shorter = alike.get(at)
        if shorter and trial.sample.side:
            shorter = renamed(shorter, trial.form, renames) or shorter
        elif not (shorter or trial.sample.side):
            shorter = renamed(trial.sample, trial.form, renames)
        found += [Trial(shorter, trial.form, "plain")] if shorter else []
    return found


def rewrite(
    pairs: Pairs, observe: Callable[[list[Trial]], Pairs], renames: Renames | None
) -> Pairs:
    """More cases: the samples that can get past what is lacked, and their variants."""
    found = []
    stuck = [
        (trial, record)
        for trial, record in pairs
        if (trial.form, trial.variant) == (next(iter(trial.sample.calls)), "plain")
        and _is_stuck(record)
    ]
    while stuck:  # an error names one thing at a time
        tried = observe(_rewritten(stuck, renames))
        stuck = [(trial, record) for trial, record in tried if _is_stuck(record)]
        found += [pair for pair in tried if pair[0].sample.side or not _is_stuck(pair[1])]
    free = (trial for trial, record in found if not _is_stuck(record))
    return [*found, *observe([each for trial in free for each in list(trial.sample.trials())[1:]])]
