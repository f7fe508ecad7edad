"""Groups differing cases into findings, shrinks each one's example, and confirms it alone."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..core.record import Record
from ..core.tensors import largest, leaves, to_array
from ..running.runner import run, run_many
from ..views import wording
from .samples import VARIANTS, Trial
from .vetting import is_lucky_crash, vet
from .view import DTYPES

_ATTEMPTS = 3
"""Examples of a finding that may fail to repeat before it is dropped."""
_NOT_FINITE = ("nan", "inf", "-inf")
_SMALL = 8
_SLIGHT = 1e-5
_PATIENCE = 3
"""A hang is confirmed with this many times the timeout, as a busy machine can fake one."""


def kind(record: Record) -> str:
    """The aspects, with what is missing: "value, dtype", "missing kernel"."""
    words = ", ".join(record.aspects)
    error = next((seen.error for seen in record.observations[1:] if seen.error), None)
    if words != "missing" or not error:
        return words
    if error["kind"] == "absent":
        return "missing API"
    # Release 0.1 had no kind for it.
    keyword = error["kind"] == "keyword" or re.search(
        "keyword|too many arguments", error["message"]
    )
    return "missing keyword" if keyword else "missing kernel"


def _is_slight(record: Record) -> bool:
    """Such as a float32 constant in a float64 kernel. It must not stand in for a gross fault."""
    gaps = [d.data.get("gap", math.inf) for d in record.differences]
    if math.inf in gaps or not (result := record.observations[0].result):
        return False
    sizes = (largest(to_array(leaf)) for _, leaf in leaves(result, "") if "data" in leaf)
    return bool(max(gaps, default=0) <= _SLIGHT * max(sizes, default=0))


def _simplicity(trial: Trial) -> tuple[object, ...]:
    """The one order of examples: ordinary before odd, a common dtype, then fewest elements."""
    return (
        trial.variant != "plain",
        trial.oddity,
        trial.form != "function",
        list(DTYPES).index(trial.sample.dtype),
        trial.size,
        len(trial.call),
    )


def _gist(record: Record) -> list[object]:
    """What a smaller example must keep, to show the same fault and not another."""
    errors = [wording.error_sentence(seen.error) for seen in record.observations if seen.error]
    infinite = any(
        d.data.get(side) in _NOT_FINITE for d in record.differences for side in ("left", "right")
    )
    words = (re.sub(r"[-\d, ]+", "", text) for text in errors)
    return [kind(record), infinite, _is_slight(record), *words]


@dataclass
class Group:
    """The cases of one op that differ in one way."""

    kind: str
    when: str
    """What it takes, such as "on an offset view"; empty if the plain call shows it."""
    dtypes: set[str] = field(default_factory=set)
    places: list[int] = field(default_factory=list)
    examples: list[tuple[Trial, Record]] = field(default_factory=list)
    finding: Record | None = None

    def add(self, place: int, trial: Trial, record: Record) -> None:
        self.dtypes.add(trial.sample.dtype)
        self.places.append(place)
        ranked = sorted([*self.examples, (trial, record)], key=lambda pair: _simplicity(pair[0]))
        self.examples = ranked[:_ATTEMPTS]

    def accept(self, trial: Trial, record: Record) -> None:
        when = self.when or ("" if self.kind == "missing API" else trial.oddity)
        record.labels.update(
            finding=f"{self.kind} {when}".strip(),
            dtypes=" ".join(each for each in DTYPES if each in self.dtypes),
            cases=len(self.places),
        )
        self.finding = record


def key(trial: Trial, record: Record, plain: Record | None) -> tuple[str, ...]:
    """The op, kind and circumstance. `plain` is the same sample's simplest case, if that differs.

    Wrong values have many causes, so they are also told apart by op_db's entry and dtype family.
    """
    sample, words = trial.sample, kind(record)
    when = VARIANTS[trial.variant] or "as a method" * (trial.form != next(iter(sample.calls)))
    if _is_slight(record):
        return sample.op, words, "in the last digits"
    if plain and trial.variant != "error" and set(record.aspects) <= set(plain.aspects):
        when = when if _is_slight(plain) else ""
    if words == "missing API":
        when = "as a method" * (trial.form == "method")
    if words != "value" or when:
        return sample.op, words, when
    family = re.findall("float|int|bool|complex", sample.dtype)[0]
    return sample.op, words, when, family, sample.name.partition("#")[0]


def _shrink(groups: Sequence[Group]) -> None:
    tries = [
        (group, smaller, record)
        for group in groups
        for trial, record in group.examples[:1]
        if trial.size > _SMALL and group.kind not in ("crash", "hang") and not trial.sample.random
        for smaller in trial.smaller(thorough=record.silent)
    ]
    records = run_many([trial.case(original.case, packed=True) for _, trial, original in tries])
    for (group, trial, original), record in zip(tries, records):
        if group.examples[0][1] is original and _gist(record) == _gist(original):
            group.examples.insert(0, (trial, record))


def confirm(groups: Sequence[Group]) -> None:
    """Gives each group its `finding`: an example that differs alike in a fresh process.

    Each has a process to itself, except that the examples of what is missing share one.
    """
    _shrink(groups)
    for attempt in range(_ATTEMPTS + 1):
        waiting = [group for group in groups if not group.finding and group.examples[attempt:]]
        trials, cases = [], []
        for group in waiting:
            trial, record = group.examples[attempt]
            timeout = record.case.timeout * (_PATIENCE if group.kind == "hang" else 1)
            trials.append(trial)
            cases.append(trial.case(record.case.replace(timeout=timeout)))
        missing = [at for at, group in enumerate(waiting) if group.kind.startswith("missing ")]
        shared = dict(zip(missing, run_many([cases[at] for at in missing])))
        pairs = [(trial, shared.get(at) or run(cases[at])) for at, trial in enumerate(trials)]
        vet(pairs)
        for group, (trial, record) in zip(waiting, pairs):
            if kind(record) == group.kind and not is_lucky_crash(record):
                group.accept(trial, record)
