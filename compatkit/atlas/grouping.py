"""Groups differing cases into findings, shrinks each one's example, and confirms it alone."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..core.record import Record
from ..knowledge.findings import DTYPES, error_messages, is_slight, kind, missing_keyword
from ..running.runner import run, run_many
from .samples import FORMS, VARIANTS, Trial
from .vetting import is_lucky_crash, lacked_name, vet

_ATTEMPTS = 3
"""Examples of a finding that may fail to repeat before it is dropped."""
_DEADLY = ("crash", "hang")
_SMALL = 8
_PATIENCE = 3
"""A hang is confirmed with this many times the timeout, as a busy machine can fake one."""


def _simplicity(trial: Trial) -> tuple[object, ...]:
    """The one order of examples: ordinary before odd, a common dtype, then fewest elements."""
    return (
        trial.variant != "plain",
        trial.sample.distribution,
        trial.oddity,
        trial.form != "function",
        trial.form in FORMS or bool(trial.sample.when),
        bool(trial.sample.side),
        list(DTYPES).index(trial.sample.dtype),
        trial.size,
        len(trial.call),
    )


def _gist(record: Record) -> list[object]:
    """What a smaller example must keep, to show the same fault and not another."""
    infinite = any("rtol" in d.details and "gap" not in d.data for d in record.differences)
    return [kind(record), infinite, is_slight(record), *error_messages(record)]


@dataclass
class Group:
    """The cases of one op that differ in one way."""

    kind: str
    when: str
    """What it takes, such as "on an offset view"; empty if the plain call shows it."""
    dtypes: set[str] = field(default_factory=set)
    apis: set[str] = field(default_factory=set)
    places: list[int] = field(default_factory=list)
    examples: list[tuple[Trial, Record]] = field(default_factory=list)
    finding: Record | None = None

    def add(self, place: int, trial: Trial, record: Record) -> None:
        self.dtypes.add(trial.sample.dtype)
        self.apis.add(trial.api)
        self.places.append(place)
        ranked = sorted([*self.examples, (trial, record)], key=lambda pair: _simplicity(pair[0]))
        self.examples = ranked[:_ATTEMPTS]

    def accept(self, trial: Trial, record: Record) -> None:
        when = self.when or ("" if self.kind == "missing API" else trial.oddity)
        record.labels.update(
            finding=" ".join(filter(None, [self.kind, when, _spelling(trial)])),
            apis=" ".join(sorted(self.apis)),
            dtypes=" ".join(each for each in DTYPES if each in self.dtypes),
            cases=len(self.places),
        )
        self.finding = record


def _spelling(trial: Trial) -> str:
    alias = trial.sample.alias and f"as {trial.sample.alias.replace('nn.functional.', 'F.')}"
    return " ".join(filter(None, [alias, "under Paddle's names" if trial.sample.side else ""]))


def is_absent(trial: Trial, record: Record) -> bool:
    """Whether every candidate lacks the very name that the case is about."""
    names = trial.api.split(".")
    return not trial.sample.side and all(lacked_name(s) in names for s in record.observations[1:])


class Plain(NamedTuple):
    """How the simplest case of a sample differs."""

    aspects: frozenset[str]
    kind: str
    when: str
    is_slight: bool

    @classmethod
    def of(cls, trial: Trial, record: Record) -> Plain:
        return cls(frozenset(record.aspects), kind(record), trial.sample.when, is_slight(record))

    def explains(self, record: Record) -> bool:
        """Wrong values have wrong gradients."""
        follows = {"grad"} if "value" in self.aspects and not self.is_slight else set()
        return self.aspects | follows >= {*record.aspects}


def key(trial: Trial, record: Record, plain: Plain | None) -> tuple[str, ...]:
    """The op, kind and circumstance. `plain` is that of the same sample, if it differs.

    Wrong values have many causes, so they are also told apart by op_db's entry and dtype family.
    """
    sample, words = trial.sample, kind(record)
    is_second = trial.form != next(iter(sample.calls))
    how = FORMS.get(trial.form) or sample.when or ("as a method" if is_second else "")
    if trial.form == "operator" and trial.api != f"Tensor.{sample.op}":
        how = "as an operator"
    when = " ".join(filter(None, [VARIANTS[trial.variant], how]))
    rest = [_spelling(trial), missing_keyword(record) or ""]
    if is_slight(record):
        return sample.op, words, "in the last digits", *rest
    if is_absent(trial, record):
        when = {"method": "as a method", "in place": "in place"}.get(trial.form, "")
    elif plain and trial.variant != "error" and plain.explains(record):
        when = when if plain.is_slight else plain.when
        words = plain.kind if "grad" in record.aspects else words
    if trial.form in ("own", "layer") and not record.silent:  # its message tells it apart
        rest += error_messages(record) or [trial.form]
        return sample.op, words, when.removesuffix(how).strip(), *rest
    if words == "value" and when in ("", FORMS["sizes"]):
        rest += re.findall("float|int|bool|complex", sample.dtype)[0], sample.name.partition("#")[0]
    return sample.op, words, when, *rest


def _smaller(trial: Trial, record: Record) -> list[Trial]:
    may_shrink = trial.size > _SMALL and kind(record) not in _DEADLY and not trial.sample.is_drawn
    return trial.smaller(thorough=record.silent) if may_shrink else []


def _self_contained(trial: Trial, record: Record) -> list[Trial]:
    starts = {weight.get("start") for weight in record.observations[0].weights.values()}
    is_needed = "shared" in starts and not {"value", "grad"}.isdisjoint(record.aspects)
    return [trial.with_fixed_weights()] if is_needed and "state_dict" not in trial.call else []


def _simplify(groups: Sequence[Group], simpler: Callable[[Trial, Record], list[Trial]]) -> None:
    """Puts first the first of an example's `simpler` forms that shows the same."""
    tries = [
        (group, each, record)
        for group in groups
        for trial, record in group.examples[:1]
        for each in simpler(trial, record)
    ]
    records = run_many([trial.case(original.case, packed=True) for _, trial, original in tries])
    for (group, trial, original), record in zip(tries, records):
        if group.examples[0][1] is original and _gist(record) == _gist(original):
            group.examples.insert(0, (trial, record))


def confirm(groups: Sequence[Group]) -> None:
    """Gives each group its `finding`: an example that differs alike in a fresh process.

    Each has a process to itself, except that the examples of what is missing share one.
    """
    _simplify(groups, _smaller)
    _simplify(groups, _self_contained)
    for attempt in range(_ATTEMPTS + 2):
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
