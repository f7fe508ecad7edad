"""Runs a few ops from samples to findings. This is the task that goes to a process or a cluster."""

from __future__ import annotations

import contextlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..core import storage
from ..core.messages import Json
from ..core.record import Record
from ..judge.single_call import withdraw_unconfirmed
from ..knowledge import renames
from ..knowledge.findings import EXTRA_FORMS
from ..running.runner import stream
from ..views.reasons import worded
from . import grouping
from .confirming import confirm
from .plan import Batch, Plan
from .probes.messages import Entry
from .rewriting import renamed, rewrite
from .samples import Sample, Trial, Tried
from .table import Summary
from .tally import Tally

_CHUNK = 1000
_STRIKES, _MOST_STRIKES = {"crash": 1, "hang": 2}, 2
"""Two crashes or one hang end the sampling of a family of trials, as each takes long."""


class Task(NamedTuple):
    """Some ops to survey."""

    plan: Plan
    ops: dict[str, Entry]
    """Their entries in the catalog."""


class Surveyed(NamedTuple):
    """What a task gives back, as plain data."""

    lines: list[str]
    """Every case, as a line of a results file."""
    ops: dict[str, Summary]
    findings: list[Json]
    """Each as `Record.to_dict` gives it."""


def _without_unchanged_inputs(record: Record) -> Record:
    """Drops the observed inputs that nothing changed, which the snippet spells out."""
    changed = {
        name for seen in record.observations for name, n in seen.tensors.items() if n["changed"]
    }
    for seen in record.observations:
        seen.tensors = {name: node for name, node in seen.tensors.items() if name in changed}
    return record


def _plainness(sample: Sample) -> tuple[object, ...]:
    """A key that sorts first the sample that is likeliest to be valid."""
    trial = sample.trial(sample.first_form)
    if trial.form == "own":  # they come in order, and after op_db's
        return True, sample.distribution
    return False, trial.form in EXTRA_FORMS or bool(sample.when), trial.odd_shape, trial.call.size


def _family(trial: Trial) -> tuple[str, ...]:
    """What the trials share that are likely to crash alike."""
    form = trial.form if trial.form in EXTRA_FORMS or trial.form == "own" else ""
    return trial.sample.op, trial.sample.dtype, trial.variant, trial.odd_shape, form


def _identity(sample: Sample) -> tuple[object, ...]:
    """What a sample shares with its other forms."""
    return sample.op, sample.dtype, sample.name, sample.alias, sample.rewritten, bool(sample.side)


class _Survey:
    """One task, while it runs."""

    def __init__(self, task: Task) -> None:
        self.plan, self.catalog = task
        self.renames = renames.for_targets(self.plan.template.targets[1:])
        self.lines: list[str] = []
        self.tallies = {op: Tally(entry) for op, entry in self.catalog.items()}
        self.groups: dict[grouping.Key, grouping.Group] = {}
        self.baselines: dict[tuple[object, ...], grouping.Baseline] = {}
        self.absent_apis: dict[str, set[str]] = defaultdict(set)
        """By op."""
        self.strikes: Counter[tuple[str, ...]] = Counter()
        """By family."""

    def run(self) -> Surveyed:
        dtypes = {op: self.plan.dtypes_of(entry) for op, entry in self.catalog.items()}
        ops = [op for op in dtypes if dtypes[op]]
        first = {op: self.plan.samples(op, dtypes[op][0]) for op in ops}
        self._find_absent(first.values())
        self._compare(s for op in ops for s in self._samples(op, first.pop(op), dtypes[op][1:]))
        # Last and apart, as invalid input is what most often damages a process.
        present = (op for op in ops if not self.tallies[op].is_absent)
        self._compare(s for op in present for s in self._runnable(op, self.plan.errors(op)))
        findings = self._findings()
        for op, entry in self.catalog.items():
            if entry["reason"]:
                self.tallies[op].samples = self.plan.count(op, self.plan.dtypes)
        summaries = {op: tally.summary() for op, tally in self.tallies.items()}
        return Surveyed(self.lines, summaries, findings)

    def _find_absent(self, batches: Iterable[Batch]) -> None:
        """Tries one case of each API, which is enough to show that its name is absent."""
        plainest: dict[tuple[str, str], Trial] = {}
        for batch in batches:
            for sample in sorted(batch.samples, key=_plainness):
                for trial in sample.plain_trials():
                    plainest.setdefault((sample.op, trial.api), trial)
        for trial, record in self._observe(list(plainest.values())):
            if grouping.is_absent(trial, record):
                self.absent_apis[trial.sample.op].add(trial.api)
                self._keep(trial, record, None)
        self.strikes.clear()  # the other cases are run again, and count then
        if self.renames:
            self.renames.look_up(api for apis in self.absent_apis.values() for api in apis)
        present = {op for op, api in plainest if self._has_some_name(op, api)}
        for op in self.absent_apis.keys() - present:
            self.tallies[op].is_absent = True

    def _has_some_name(self, op: str, api: str) -> bool:
        return api not in self.absent_apis[op] or bool(
            self.renames and self.renames.other_name(api)
        )

    def _samples(self, op: str, first: Batch, other_dtypes: list[str]) -> Iterator[Sample]:
        if self.tallies[op].is_absent:
            self.tallies[op].samples = first.total + self.plan.count(op, other_dtypes)
            return
        yield from self._runnable(op, first)
        for dtype in other_dtypes:
            yield from self._runnable(op, self.plan.samples(op, dtype))

    def _runnable(self, op: str, batch: Batch) -> Iterator[Sample]:
        """The samples of a batch. A form that is absent runs under Paddle's name, or not at all."""
        tally = self.tallies[op]
        tally.samples += batch.total
        tally.left_out.update(batch.left_out)
        for sample in batch.samples:
            absent = [form for form in sample.forms if sample.api(form) in self.absent_apis[op]]
            forms = {form: code for form, code in sample.forms.items() if form not in absent}
            found = [sample.replace(forms=forms)] if forms else []
            found += filter(None, (renamed(sample, form, self.renames) for form in absent))
            if not found:
                tally.left_out["it only has a form that is absent"] += 1
            yield from found

    def _compare(self, samples: Iterable[Sample]) -> None:
        """Runs the samples' trials a chunk at a time, so that memory stays bounded."""
        trials: list[Trial] = []
        for sample in samples:
            trials += sample.trials()
            if len(trials) >= _CHUNK:
                self._compare_chunk(trials)
                trials = []
        self._compare_chunk(trials)

    def _compare_chunk(self, trials: list[Trial]) -> None:
        tried = self._observe(trials)
        tried += rewrite(tried, self._observe, self.renames)
        for trial, record in tried:
            trial.review(record)
            identity = _identity(trial.sample)
            self._keep(trial, record, self.baselines.get(identity))
            if record.verdict == "differs" and trial.is_baseline and trial.form not in EXTRA_FORMS:
                self.baselines.setdefault(identity, grouping.Baseline.of(trial, record))

    def _is_given_up(self, trial: Trial) -> bool:
        return bool(self.strikes) and self.strikes[_family(trial)] >= _MOST_STRIKES

    def _strike(self, trial: Trial, record: Record) -> bool:
        """Counts a crash or a hang against the trial's family. Says whether that ends it."""
        strikes = max(_STRIKES.get(seen.status, 0) for seen in record.observations)
        if not strikes or trial.variant == "error":  # each invalid input has a cause of its own
            return False
        self.strikes[_family(trial)] += strikes
        return self._is_given_up(trial)

    def _observe(self, trials: Sequence[Trial]) -> list[Tried]:
        """Runs the trials, except for those of a family that has been given up."""
        cases = [trial.case(self.plan.template, packed=True) for trial in trials]
        records: dict[int, Record] = {}
        while todo := [
            at
            for at, each in enumerate(trials)
            if at not in records and not self._is_given_up(each)
        ]:
            with contextlib.closing(stream([cases[at] for at in todo])) as results:
                for index, record in results:
                    at = todo[index]
                    records[at] = record
                    if self._strike(trials[at], record) and at == max(records):
                        break
        for at, trial in enumerate(trials):
            if at in records:
                records[at].case = trial.case(self.plan.template)
            else:
                self.tallies[trial.sample.op].left_out["cases like it had crashed or hung"] += 1
        return [(trials[at], records[at]) for at in sorted(records)]

    def _keep(self, trial: Trial, record: Record, baseline: grouping.Baseline | None) -> None:
        if record.verdict == "differs":
            key = grouping.key(trial, record, baseline)
            self.groups.setdefault(key, grouping.Group(key)).add(len(self.lines), trial, record)
        self.tallies[trial.sample.op].add(record)
        self.lines.append(storage.line(_without_unchanged_inputs(record)))

    def _findings(self) -> list[Json]:
        """Confirms each group, and retracts the cases of those that do not repeat."""
        confirm(list(self.groups.values()))
        findings = []
        for group in self.groups.values():
            if group.finding:
                findings.append(_without_unchanged_inputs(group.finding).to_dict())
            else:
                for place in group.places:
                    self._retract(place)
        return findings

    def _retract(self, place: int) -> None:
        record = Record.from_dict(json.loads(self.lines[place]))
        tally = self.tallies[record.labels["op"]]
        tally.add(record, -1)
        withdraw_unconfirmed(record)
        tally.add(worded(record))
        tally.mark_unconfirmed(record.labels["dtype"])
        self.lines[place] = storage.line(record)


def survey(task: Task) -> Surveyed:
    """Runs every case of some ops, and gives their findings."""
    return _Survey(task).run()
