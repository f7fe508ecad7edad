"""Runs a few ops from samples to findings. This is the task that goes to a process or a cluster."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..core import storage
from ..core.messages import Json
from ..core.record import Record
from ..judge.findings import doubt
from ..judge.verdicts import withdraw
from ..knowledge import renames
from ..running.runner import stream
from ..views import listing
from ..views.reasons import worded
from . import grouping
from .plan import Batch, Plan
from .probes.op_db_messages import Entry
from .rewriting import renamed, rewrite
from .samples import FORMS, Sample, Trial
from .table import Summary
from .vetting import vet

_CHUNK = 1000
_DEATHS = {"crash": 1, "hang": 2}
"""What each costs. An op, dtype, variant and oddity that has cost 2 is sampled no further."""


class Task(NamedTuple):
    plan: Plan
    ops: dict[str, Entry]
    """Their entries in the catalog."""


class Surveyed(NamedTuple):
    lines: list[str]
    """Every case, as a line of a results file."""
    ops: dict[str, Summary]
    findings: list[Json]
    """Each as `Record.to_dict` gives it."""


def _slim(record: Record) -> Record:
    """Without the inputs that nothing changed, which the snippet spells out."""
    changed = {
        name for seen in record.observations for name, n in seen.tensors.items() if n["changed"]
    }
    for seen in record.observations:
        seen.tensors = {name: node for name, node in seen.tensors.items() if name in changed}
    return record


def _plainest(sample: Sample) -> tuple[object, ...]:
    trial = next(sample.trials())
    if trial.form == "own":  # they come in order, and after op_db's
        return True, sample.distribution
    return False, trial.form in FORMS or bool(sample.when), trial.oddity, trial.size


class _Survey:
    def __init__(self, task: Task) -> None:
        self.plan, self.catalog = task
        self.lines: list[str] = []
        self.groups: dict[tuple[str, ...], grouping.Group] = {}
        self.tally: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        self.left_out: dict[str, Counter[str]] = defaultdict(Counter)
        self.doubts: dict[str, Counter[str]] = defaultdict(Counter)
        self.totals: Counter[str] = Counter()
        self.absent: dict[str, set[str]] = defaultdict(set)
        self.by_api: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        self.plain: dict[tuple[object, ...], grouping.Plain] = {}
        self.renames = renames.for_targets(self.plan.template.targets[1:])
        self.gone: set[str] = set()
        """The ops that are absent in every form."""
        self.deaths: Counter[tuple[str, ...]] = Counter()

    def run(self) -> Surveyed:
        wanted = {
            op: dtypes for op, e in self.catalog.items() if (dtypes := self.plan.dtypes_of(e))
        }
        first = {op: self.plan.samples(op, dtypes[0]) for op, dtypes in wanted.items()}
        self._find_absent(first.values())
        self._compare(s for op in wanted for s in self._samples(op, wanted[op], first.pop(op)))
        # Last and apart, as invalid input is what most often damages a process.
        rest = (op for op in wanted if op not in self.gone)
        self._compare(s for op in rest for s in self._present(op, self.plan.errors(op)))
        groups = list(self.groups.values())
        grouping.confirm(groups)
        for group in groups:
            for place in () if group.finding else group.places:
                self._retract(place)
        findings = [_slim(group.finding).to_dict() for group in groups if group.finding]
        return Surveyed(self.lines, {op: self._summary(op) for op in self.catalog}, findings)

    def _find_absent(self, batches: Iterable[Batch]) -> None:
        """One case shows that a name is absent. The others run under Paddle's name, if any."""
        probes: dict[tuple[str, str], Trial] = {}
        for batch in batches:
            for sample in sorted(batch.samples, key=_plainest):
                for trial in (Trial(sample, form, "plain") for form in sample.calls):
                    probes.setdefault((sample.op, trial.api), trial)
        seen = self._observe(list(probes.values()))
        self.deaths.clear()  # the other probes are run again, and count then
        for trial, record in (pair for pair in seen if grouping.is_absent(*pair)):
            self.absent[trial.sample.op].add(trial.api)
            self._keep(trial, record, None)
        if self.renames:
            self.renames.look_up(api for apis in self.absent.values() for api in apis)
        there = (
            op
            for op, api in probes
            if api not in self.absent.get(op, ()) or (self.renames and self.renames.other_name(api))
        )
        self.gone = {*self.absent} - {*there}

    def _samples(self, op: str, dtypes: list[str], first: Batch) -> Iterator[Sample]:
        if op in self.gone:
            self.totals[op] = first.total + self.plan.count(op, dtypes[1:])
            return
        yield from self._present(op, first)
        for dtype in dtypes[1:]:
            yield from self._present(op, self.plan.samples(op, dtype))

    def _present(self, op: str, batch: Batch) -> Iterator[Sample]:
        self.totals[op] += batch.total
        self.left_out[op].update(batch.left_out)
        for sample in batch.samples:
            absent = [k for k in sample.calls if sample.apis.get(k, op) in self.absent.get(op, ())]
            calls = {form: text for form, text in sample.calls.items() if form not in absent}
            found = [dataclasses.replace(sample, calls=calls)] if calls else []
            found += filter(None, (renamed(sample, form, self.renames) for form in absent))
            if not found:
                self.left_out[op]["it only has a form that is absent"] += 1
            yield from found

    def _compare(self, samples: Iterable[Sample]) -> None:
        trials: list[Trial] = []
        for sample in samples:
            trials += sample.trials()
            if len(trials) >= _CHUNK:
                self._compare_chunk(trials)
                trials = []
        self._compare_chunk(trials)

    def _compare_chunk(self, trials: list[Trial]) -> None:
        pairs = self._observe(trials)
        pairs += rewrite(pairs, self._observe, self.renames)
        vet(pairs)
        for trial, record in pairs:
            s = trial.sample
            origin = s.op, s.dtype, s.name, s.alias, s.rewritten, bool(s.side)
            self._keep(trial, record, self.plain.get(origin))
            is_first = (trial.form, trial.variant) == (next(iter(s.calls)), "plain")
            if is_first and trial.form not in FORMS and record.verdict == "differs":
                self.plain.setdefault(origin, grouping.Plain.of(trial, record))

    def _observe(self, trials: Sequence[Trial]) -> list[tuple[Trial, Record]]:
        def strand(trial: Trial) -> tuple[str, ...]:
            form = trial.form if trial.form in (*FORMS, "own") else ""
            return trial.sample.op, trial.sample.dtype, trial.variant, trial.oddity, form

        cases = [trial.case(self.plan.template, packed=True) for trial in trials]
        records: dict[int, Record] = {}
        while todo := [
            at for at, t in enumerate(trials) if at not in records and self.deaths[strand(t)] < 2
        ]:
            with contextlib.closing(stream([cases[at] for at in todo])) as results:
                for index, record in results:
                    trial, records[todo[index]] = trials[todo[index]], record
                    cost = max(_DEATHS.get(seen.status, 0) for seen in record.observations)
                    if cost and trial.variant != "error":  # those have a cause each
                        self.deaths[strand(trial)] += cost
                    if cost and self.deaths[strand(trial)] >= 2 and todo[index] == max(records):
                        break
        for at in set(range(len(trials))) - records.keys():
            self.left_out[trials[at].sample.op]["cases like it had crashed or hung"] += 1
        for at, record in records.items():
            record.case = trials[at].case(self.plan.template)
        return [(trials[at], records[at]) for at in sorted(records)]

    def _keep(self, trial: Trial, record: Record, plain: grouping.Plain | None) -> None:
        if record.verdict == "differs":
            key = grouping.key(trial, record, plain)
            group = self.groups.setdefault(key, grouping.Group(key[1], key[2]))
            group.add(len(self.lines), trial, record)
        self._count(record, 1)
        self.lines.append(storage.line(_slim(record)))

    def _count(self, record: Record, step: int) -> None:
        op, kind = record.labels["op"], listing.kind(record)
        if kind == "same" and record.observations[0].error:
            kind = "both raise"
        elif kind == "differs" and not record.silent:  # the backward pass fails
            kind = "loud"
        self.tally[op][record.labels["dtype"]][kind] += step
        self.by_api[op][record.labels["api"]][kind] += step
        if record.verdict == "inconclusive":
            self.doubts[op][next(d for each in record.outcomes for d in each.doubts)] += 1

    def _retract(self, place: int) -> None:
        record = Record.from_dict(json.loads(self.lines[place]))
        self._count(record, -1)
        for outcome in record.outcomes:
            if outcome.verdict == "differs":
                withdraw(outcome, doubt("unconfirmed"))
        self._count(worded(record), 1)
        self.tally[record.labels["op"]][record.labels["dtype"]]["unconfirmed"] = 1
        self.lines[place] = storage.line(record)

    def _summary(self, op: str) -> Summary:
        entry, tally = self.catalog[op], self.tally[op]
        if entry["reason"]:
            self.totals[op] = self.plan.count(op, self.plan.dtypes)
        status, reason = "absent" if op in self.gone else "compared", ""
        if not any(
            counts[kind] for counts in tally.values() for kind in ("differs", "loud", "same")
        ):
            causes = self.doubts[op] or self.left_out[op] or ["it has no samples in these dtypes"]
            status, reason = "skipped", entry["reason"] or next(iter(causes))
        return {
            "status": status,
            "reason": reason,
            "aliases": entry["aliases"],
            "samples": self.totals[op],
            "left_out": dict(self.left_out[op]),
            "cases": {dtype: dict(+counts) for dtype, counts in tally.items()},
            "apis": {api: dict(+counts) for api, counts in self.by_api[op].items()},
        }


def survey(task: Task) -> Surveyed:
    return _Survey(task).run()
