"""Groups the cases that differ in one way, so that each way becomes one finding."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ..calls.varying import VARIANTS
from ..core.record import Record
from ..judge.single_call import missing_name
from ..knowledge.findings import (
    DTYPES,
    EXTRA_FORMS,
    MISSING_API,
    error_messages,
    is_slight,
    kind,
    missing_keyword,
)
from .samples import Trial, Tried

EXAMPLES = 3
"""How many of a group's simplest cases are kept, as some may fail to repeat."""

_DETAIL = 60
"""The most letters of what tells two findings with one title apart."""
_VARIANT_WORDS = {"plain": "", "error": "on invalid input"}
_VARIANT_WORDS |= {name: variant.words for name, variant in VARIANTS.items()}
_ABSENT_WORDS = {"method": "as a method", "in place": "in place"}


class Key(NamedTuple):
    """What the cases of one finding have in common."""

    op: str
    kind: str
    variant: str
    how: str
    """Words for the way of calling that it takes, such as "as a method"."""
    spelling: str
    """Words for the alias or the other names that it takes."""
    details: tuple[str, ...] = ()
    """What tells it from another finding that would have the same title."""


class Baseline(NamedTuple):
    """How a sample differs as it is. Its variants may show no more than that."""

    aspects: frozenset[str]
    kind: str
    when: str
    is_slight: bool

    @classmethod
    def of(cls, trial: Trial, record: Record) -> Baseline:
        return cls(frozenset(record.aspects), kind(record), trial.sample.when, is_slight(record))

    def explains(self, record: Record) -> bool:
        """Whether a variant has no further aspect. Wrong values have wrong gradients."""
        follows = {"grad"} if "value" in self.aspects and not self.is_slight else set()
        return self.aspects | follows >= set(record.aspects)


def is_absent(trial: Trial, record: Record) -> bool:
    """Whether every candidate lacks the very name that the case is about."""
    names = trial.api.split(".")
    return not trial.sample.side and all(missing_name(s) in names for s in record.observations[1:])


def _how(trial: Trial) -> str:
    sample = trial.sample
    if trial.form == "operator" and trial.api != f"Tensor.{sample.op}":
        return "as an operator"
    if words := EXTRA_FORMS.get(trial.form) or sample.when:
        return words
    return "" if trial.form == sample.first_form else "as a method"


def _spelling(trial: Trial) -> str:
    words = []
    if trial.sample.alias:
        words.append(f"as {trial.sample.alias.replace('nn.functional.', 'F.')}")
    if trial.sample.side:
        words.append("under Paddle's names")
    return " ".join(words)


def key(trial: Trial, record: Record, baseline: Baseline | None) -> Key:
    """The group of a case that differs. `baseline` is that of its sample, if that differs too."""
    sample, keyword = trial.sample, missing_keyword(record) or ""
    found = Key(sample.op, kind(record), trial.variant, _how(trial), _spelling(trial), (keyword,))
    if is_slight(record):  # it must not stand in for a gross fault
        return found._replace(variant="plain", how="in the last digits")
    if is_absent(trial, record):
        found = found._replace(variant="plain", how=_ABSENT_WORDS.get(trial.form, ""))
    elif baseline and trial.variant != "error" and baseline.explains(record):
        if not baseline.is_slight:
            found = found._replace(variant="plain", how=baseline.when)
        if "grad" in record.aspects:
            found = found._replace(kind=baseline.kind)
    if trial.form in ("own", "layer") and not record.silent:  # its message tells it apart
        return found._replace(how="", details=(keyword, *(error_messages(record) or [trial.form])))
    is_ordinary = found.variant == "plain" and found.how in ("", EXTRA_FORMS["sizes"])
    if found.kind == "value" and is_ordinary:  # wrong values have many causes
        family = re.findall("float|int|bool|complex", sample.dtype)[0]
        op_db_entry = sample.name.partition("#")[0]
        return found._replace(details=(keyword, family, op_db_entry))
    return found


def _simplicity(tried: Tried) -> tuple[object, ...]:
    """The one order of examples: ordinary before odd, a common dtype, then fewest elements."""
    trial, _ = tried
    return (
        trial.variant != "plain",
        trial.sample.distribution,
        trial.odd_shape,
        trial.form != "function",
        trial.form in EXTRA_FORMS or bool(trial.sample.when),
        bool(trial.sample.side),
        list(DTYPES).index(trial.sample.dtype),
        trial.call.size,
        len(trial.call.code),
    )


@dataclass
class Group:
    """The cases of one op that differ in one way."""

    key: Key
    dtypes: set[str] = field(default_factory=set)
    apis: set[str] = field(default_factory=set)
    places: list[int] = field(default_factory=list)
    """The index of each case among those of the survey."""
    examples: list[Tried] = field(default_factory=list)
    """The simplest first."""
    finding: Record | None = None

    def add(self, place: int, trial: Trial, record: Record) -> None:
        self.dtypes.add(trial.sample.dtype)
        self.apis.add(trial.api)
        self.places.append(place)
        self.examples = sorted([*self.examples, (trial, record)], key=_simplicity)[:EXAMPLES]

    def _title(self, example: Trial) -> str:
        when = [_VARIANT_WORDS[self.key.variant], self.key.how]
        if not any(when) and self.key.kind != MISSING_API:
            when = [example.odd_shape]
        return " ".join(filter(None, [self.key.kind, *when, self.key.spelling]))

    def accept(self, trial: Trial, record: Record) -> None:
        """Makes a confirmed example the group's finding."""
        record.labels.update(
            finding=self._title(trial),
            apis=" ".join(sorted(self.apis)),
            dtypes=" ".join(each for each in DTYPES if each in self.dtypes),
            cases=len(self.places),
            detail=", ".join(filter(None, map(str.strip, self.key.details)))[:_DETAIL],
        )
        self.finding = record
