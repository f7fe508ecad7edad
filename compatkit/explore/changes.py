"""What was fixed, what broke and what changed between two runs of the same cases."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..core import storage
from ..core.errors import UsageError
from ..core.observation import Observation
from ..core.record import Record
from ..judge.diff import judge_without_reruns
from ..views import listing, wording
from ..views.blocks import (
    Badge,
    Banner,
    Block,
    Code,
    Either,
    Entries,
    Entry,
    Sentence,
    Span,
    Text,
    tagged,
)
from ..views.headline import headline
from ..views.picture import picture
from ..views.reasons import worded
from ..views.report import Report

KINDS = {
    "broke": "broke",
    "unchecked": "became inconclusive",
    "changed": "changed",
    "fixed": "fixed",
    "removed": "only in old",
    "added": "only in new",
}
"""Each kind of change and its words, in the order in which to show them."""

_MAX_ROWS, _MAX_PICTURES = 200, 4
"""Of each kind."""
_STATE = ("verdict", "aspects", "label", "summary")

Run = storage.PathLike | Iterable[Record]


class State(NamedTuple):
    """How a case stood in one run."""

    verdict: str
    aspects: list[str]
    badge: Badge

    @property
    def label(self) -> str:
        """Such as "≠ value, dtype"."""
        return str(self.badge)

    @property
    def summary(self) -> str:
        """The case's headline."""
        return self.badge.tooltip


@dataclass
class Change:
    """One case that stands otherwise in the new run."""

    kind: str
    code: str
    labels: dict[str, Any]
    old: State | None
    new: State | None
    worse: bool = False
    """Whether the new run has an aspect that the old one lacks."""
    detail: str = ""
    """How a wrong result turned into another wrong result."""
    record: Record | None = field(default=None, repr=False, compare=False)
    """The new run's record. Only the first few of a kind keep it, for their pictures."""


@dataclass(repr=False)
class Changes(Report):
    """`changes["fixed"]` lists one kind. Iterating gives them all, the worst kind first."""

    items: list[Change]
    unchanged: int
    versions: dict[str, list[str]]
    """For "old" and "new", each target with its version."""
    problems: list[str]
    """Why the two runs could not be compared in full."""

    def __iter__(self) -> Iterator[Change]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, kind: str) -> list[Change]:
        if kind not in KINDS:
            raise KeyError(f"no kind of change {kind!r}; there are {', '.join(KINDS)}")
        return [change for change in self if change.kind == kind]

    @property
    def exit_code(self) -> int:
        """1 for a new difference; else 2 if something that was checked no longer is; else 0."""
        if any(change.worse for change in self):
            return 1
        return 2 if self.problems or self["unchecked"] or self["removed"] else 0

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON data, which `compatkit diff --json` prints."""

        def entry(change: Change) -> dict[str, Any]:
            states = {"old": change.old, "new": change.new}
            data = {name: getattr(change, name) for name in ("code", "labels", "worse", "detail")}
            return {
                **data,
                **{name: s and {f: getattr(s, f) for f in _STATE} for name, s in states.items()},
            }

        return {
            "exit_code": self.exit_code,
            "versions": self.versions,
            "problems": self.problems,
            "unchanged": self.unchanged,
            **{kind: list(map(entry, self[kind])) for kind in KINDS},
        }

    def _tally(self) -> str:
        parts = [f"{len(self[kind]):,} {words}" for kind, words in KINDS.items() if self[kind]]
        total = wording.count(len(self) + self.unchanged, "case")
        return f"{total}: {', '.join([*parts, f'{self.unchanged:,} unchanged'])}"

    def blocks(self) -> Iterator[Block]:
        kind = ("same", "differs", "inconclusive")[self.exit_code]
        yield Banner(kind, self._tally(), glyph_in_text=False)
        yield Either(html=tagged((run, ", ".join(each)) for run, each in self.versions.items()))
        yield from map(Sentence, self.problems)
        for kind, words in KINDS.items():
            if group := self[kind]:
                yield Sentence(Span(f"{words}:", "bold"))
                yield Entries([_entry(change) for change in group[:_MAX_ROWS]])
            if (more := len(group) - _MAX_ROWS) > 0:
                yield Sentence(f"… and {more:,} more; .to_dict() and --json list all")


def _entry(change: Change) -> Entry:
    """A change as a line: how the case stood and stands, and its code."""
    old, new = (state and state.badge for state in (change.old, change.new))
    title = Span(str(change.labels.get("test") or wording.one_line(change.code)), "code")
    cells: list[Text] = [
        "",
        [old, " → ", new] if old and new else old or new or "",
        [title, f"  ({change.detail})"] if change.detail else title,
    ]
    return Entry(cells, _inside(change.record) if change.record else None)


def _inside(record: Record) -> Iterator[Block]:
    yield Code(record.code)
    yield from picture(record).blocks(drawings=False)


def _identity(record: Record) -> bytes:
    """A key for a case: what is asked and how it is judged, without interpreters or labels."""
    case = record.case
    codes = [(target.spec, case.code_for(target).strip()) for target in case.targets]
    rules = case.rtol, case.atol, case.grad, case.strict, case.tf32, case.language
    inputs: Any = case.inputs
    if inputs and "steps" in inputs:  # a function that has moved in its file is still the same
        steps = [{key: step[key] for key in step if key != "places"} for step in inputs["steps"]]
        inputs = {**inputs, "steps": steps}
    asked = json.dumps([codes, rules, case.cuda_as_cpu, inputs], sort_keys=True, default=repr)
    asked = asked.replace('"numpy": true, ', "")  # files of release 0.1 lack it
    asked += " distribution" if case.distribution else ""
    asked += json.dumps(case.args) if case.args else ""
    return hashlib.blake2b(asked.encode(), digest_size=16).digest()


def _origin(labels: dict[str, Any]) -> str:
    """An atlas case's place, which a rewritten case shares with its original."""
    return str([labels.get(name) for name in ("op", "dtype", "sample", "form", "variant", "alias")])


class _Digest(NamedTuple):
    """As much of a record as it takes to tell and describe a change."""

    code: str
    labels: dict[str, Any]
    state: State
    outcomes: list[tuple[str, set[str]]]
    wrong: list[Observation | None]
    """For each candidate that differs and returned something, what that was."""

    @classmethod
    def of(cls, r: Record) -> _Digest:
        outcomes = [
            (
                each.verdict,
                {d.aspect for d in each.differences if d.counts(r.case.strict)},
            )
            for each in r.outcomes
        ]
        wrong = [
            seen if seen.result and outcome.verdict == "differs" else None
            for seen, outcome in zip(r.observations[1:], r.outcomes)
        ]
        state = State(r.verdict, r.aspects, listing.verdict_badge(r, headline(r)))
        return cls(r.code, r.labels, state, outcomes, wrong)


def _without_output(seen: Observation) -> Observation:
    """Drops prints and files, which the first release did not keep as such."""
    kept = seen.variables and {
        k: v for k, v in seen.variables.items() if not k.startswith("print ")
    }
    return dataclasses.replace(seen, variables=kept, output=None, files={})


def _drift(record: Record, before: _Digest, now: _Digest) -> str:
    """How a candidate's wrong result has moved beyond the case's tolerance, if it has."""
    for target, old, new in zip(record.case.targets[1:], before.wrong, now.wrong):
        if old and new and old != new:
            pair = [dataclasses.replace(old, target="old"), dataclasses.replace(new, target="new")]
            if not (old.numpy and new.numpy):  # release 0.1 wrote no such version
                pair = list(map(_without_output, pair))
            case = record.case.replace(targets=(target, target))
            (outcome,) = worded(judge_without_reruns(case, pair)).outcomes
            if outcome.verdict == "differs":
                return outcome.differences[0].text
    return ""


def _change(before: _Digest | None, record: Record) -> Change | None:
    """How a case changed, if it did. Each candidate counts, so that none can hide another."""
    now = _Digest.of(record)
    if before is None:
        return Change("added", now.code, now.labels, None, now.state)
    pairs = list(zip(before.outcomes, now.outcomes))
    moves = {(old[0], new[0]) for old, new in pairs}
    detail = _drift(record, before, now) if before.outcomes == now.outcomes else ""
    if ("same", "differs") in moves:
        kind = "broke"
    elif moves & {("same", "inconclusive"), ("differs", "inconclusive")}:
        kind = "unchecked"
    elif {(old[0], new[0]) for old, new in pairs if old != new} == {("differs", "same")}:
        kind = "fixed"
    elif detail or before.outcomes != now.outcomes or before.state.label != now.state.label:
        kind = "changed"
    else:
        return None
    worse = any(new[1] - old[1] for old, new in pairs)
    return Change(kind, now.code, now.labels, before.state, now.state, worse, detail)


def _records(run: Run, name: str, versions: list[str], problems: list[str]) -> Iterator[Record]:
    """Reads a run, and notes its versions and any damage on the way."""
    damaged: list[int] = []
    records = storage.read(run, damaged) if isinstance(run, (str, os.PathLike)) else run
    for record in records if isinstance(records, Iterable) else [None]:
        if not isinstance(record, Record):
            raise UsageError(f"{name} must be Results or the path of a results file")
        for seen in record.observations:
            words = f"{seen.target.removesuffix(f' {seen.version}')} {seen.version}"
            if seen.version and words not in versions:
                versions.append(words)
        yield record
    if damaged:
        problems.append(
            f"{run} is cut or damaged: {wording.count(len(damaged), 'line')} could not be read, "
            f"the first being line {damaged[0]}. Its whole records were compared."
        )


class _OldRun:
    """The old run's digests, to be matched with the new run's records. They may spill to disk."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._table = sqlite3.connect("")  # an unnamed database is deleted when it is closed
        self._table.execute(
            "create table old (key blob unique, digest blob, matched int default 0)"
        )
        self._table.execute("create table compared (origin text unique)")
        rows = ((_identity(record), pickle.dumps(_Digest.of(record))) for record in records)
        self._table.executemany("replace into old (key, digest) values (?, ?)", rows)

    def close(self) -> None:
        self._table.close()

    def match(self, key: bytes, record: Record) -> _Digest | None:
        """Notes that the new run has this case, and gives how it stood in the old one."""
        is_compared = record.verdict != "inconclusive" and "missing" not in record.aspects
        if is_compared and "sample" in record.labels and "respelt" not in record.labels:
            self._table.execute("replace into compared values (?)", [_origin(record.labels)])
        self._table.execute("update old set matched = 1 where key = ?", [key])
        row = self._table.execute("select digest from old where key = ?", [key]).fetchone()
        return pickle.loads(row[0]) if row else None

    def count_matched(self) -> int:
        return int(self._table.execute("select count(*) from old where matched").fetchone()[0])

    def removed(self) -> Iterator[Change]:
        """The cases that the new run lacks.

        The atlas rewrites a case to get past a missing keyword. Such a case is not missed once
        its original is compared.
        """
        for (data,) in self._table.execute("select digest from old where not matched"):
            digest = pickle.loads(data)
            query = "select 1 from compared where origin = ?", [_origin(digest.labels)]
            if not ("respelt" in digest.labels and self._table.execute(*query).fetchone()):
                yield Change("removed", digest.code, digest.labels, digest.state, None)


def changes(old: Run, new: Run) -> Changes:
    """Compares two runs, each given as Results or as the path of a results file.

    Cases are matched by their code, inputs, options and kinds of target, whatever their order,
    interpreters and versions. Files are streamed; only the changes are kept in memory.
    """
    for run in (old, new):  # a mistyped second file should not wait for a long first one
        if isinstance(run, (str, os.PathLike)):
            storage.read_header(run)
    versions: dict[str, list[str]] = {"old": [], "new": []}
    problems: list[str] = []
    found: dict[bytes, Change] = {}
    pictures = Counter[str]()
    with contextlib.closing(_OldRun(_records(old, "old", versions["old"], problems))) as before:
        for record in _records(new, "new", versions["new"], problems):
            key = _identity(record)
            found.pop(key, None)  # of two records for a case, the later one counts
            if change := _change(before.match(key, record), record):
                found[key] = change
                pictures[change.kind] += 1
                change.record = record if pictures[change.kind] <= _MAX_PICTURES else None
        matched, removed = before.count_matched(), list(before.removed())
    if not matched:
        problems.append(
            "The runs have no case in common. Cases match if their code, inputs, options and "
            "kinds of target (such as paddle:static@gpu) are equal."
        )
    items = sorted([*found.values(), *removed], key=lambda change: list(KINDS).index(change.kind))
    unchanged = matched - sum(bool(change.old and change.new) for change in items)
    return Changes(items, unchanged, versions, problems)
