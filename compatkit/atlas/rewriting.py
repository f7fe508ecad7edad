"""Gets past a name or keyword that a candidate lacks, which would hide what the op itself does."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence

from ..core.record import Record
from ..knowledge.findings import missing_keyword
from ..knowledge.renames import Renames
from ..running.runner import run_many
from .samples import Sample, Trial, Tried


def _is_stuck(record: Record) -> bool:
    """Whether the reference ran, and a candidate stopped for want of a name or a keyword."""
    kinds = {seen.error["kind"] for seen in record.observations[1:] if seen.error}
    return bool(record.observations[0].result and kinds & {"absent", "keyword"})


def _without_keyword(code: str, keyword: str) -> Iterator[str]:
    """The code without the keyword's argument, and with it by position if it is next in line."""
    lines = code.split("\n")

    def with_line(number: int, text: str) -> str:
        return "\n".join([*lines[: number - 1], text, *lines[number:]])

    for call in (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)):
        for each in (each for each in call.keywords if each.arg == keyword):
            line = lines[each.lineno - 1]  # it is ASCII, so offsets in bytes are offsets in it
            before, after = line[: each.col_offset], line[each.end_col_offset :]
            yield with_line(each.lineno, (before.removesuffix(", ") + after).replace("(, ", "("))
            if each is call.keywords[0]:
                yield with_line(each.lineno, before + line[each.value.col_offset :])


def renamed(sample: Sample, form: str, renames: Renames | None) -> Sample | None:
    """The sample in one form, with Paddle's names on Paddle's side. None if there are no others."""
    side = renames.side(sample.forms[form]) if renames else None
    if not side:
        return None
    return sample.replace(forms={form: sample.forms[form]}, rewritten=True, side=side)


def _equivalents(stuck: Sequence[Tried]) -> dict[int, Sample]:
    """By position, each sample without the missing keyword, if torch then gives the same result."""
    guesses, cases = [], []
    for at, (trial, record) in enumerate(stuck):
        keyword = missing_keyword(record)
        if not keyword or trial.sample.is_drawn or trial.form == "out":
            continue
        on_the_reference = record.case.replace(targets=record.case.targets[:1])
        for code in _without_keyword(trial.call.code, keyword):
            sample = trial.sample.replace(forms={trial.form: code}, rewritten=True, side="")
            guesses.append((at, sample, record.observations[0].result))
            cases.append(sample.trial(trial.form).case(on_the_reference, packed=True))
    found: dict[int, Sample] = {}
    for (at, sample, expected), record in zip(guesses, run_many(cases)):
        if record.observations[0].result == expected:
            found.setdefault(at, sample)
    return found


def _rewritten(stuck: Sequence[Tried], renames: Renames | None) -> list[Trial]:
    """Each trial without the keyword that stopped it, or else under Paddle's names."""
    equivalents, found = _equivalents(stuck), []
    for at, (trial, _) in enumerate(stuck):
        sample, is_renamed = equivalents.get(at), bool(trial.sample.side)
        if sample and is_renamed:
            sample = renamed(sample, trial.form, renames) or sample
        elif not sample and not is_renamed:
            sample = renamed(trial.sample, trial.form, renames)
        if sample:
            found.append(sample.trial(trial.form))
    return found


def rewrite(
    tried: Sequence[Tried], observe: Callable[[list[Trial]], list[Tried]], renames: Renames | None
) -> list[Tried]:
    """More cases: the samples that can get past what is missing, and their variants."""
    found: list[Tried] = []
    stuck = [(trial, record) for trial, record in tried if trial.is_baseline and _is_stuck(record)]
    while stuck:  # an error names one thing at a time
        again = observe(_rewritten(stuck, renames))
        stuck = [(trial, record) for trial, record in again if _is_stuck(record)]
        found += ((t, record) for t, record in again if t.sample.side or not _is_stuck(record))
    samples = (trial.sample for trial, record in found if not _is_stuck(record))
    return found + observe([each for sample in samples for each in sample.varied_trials()])
