"""A case, what each target did with it, and the verdict: the data behind a Comparison."""

from __future__ import annotations

import base64
import itertools
import math
from dataclasses import dataclass
from typing import Any, Self, cast

from .case import Case
from .observation import Observation
from .outcome import ASPECTS, NOTES, SILENT, STRICT, VERDICTS, Difference, Doubt, Outcome
from .targets import Target


@dataclass(repr=False)
class Record:
    case: Case
    observations: list[Observation]
    """One for each target, the reference first."""
    outcomes: list[Outcome]
    """One for each target but the reference."""

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(record.case, record.observations, record.outcomes)

    @property
    def verdict(self) -> str:
        """`differs` if any candidate does, else `inconclusive` if any is, else `same`."""
        verdicts = {outcome.verdict for outcome in self.outcomes}
        return next(each for each in VERDICTS if each in verdicts)

    @property
    def differences(self) -> list[Difference]:
        return [difference for outcome in self.outcomes for difference in outcome.differences]

    def _found(self, names: tuple[str, ...]) -> list[str]:
        found = {difference.aspect for difference in self.differences}
        return [name for name in names if name in found]

    @property
    def aspects(self) -> list[str]:
        """What makes it differ, silent differences first. With strict=True, notes too."""
        return self._found((*ASPECTS, *STRICT) if self.case.strict else ASPECTS)

    @property
    def notes(self) -> list[str]:
        return self._found(NOTES)

    @property
    def silent(self) -> bool:
        """Whether a ported program would go wrong without an error."""
        return any(d.aspect in SILENT and d.reason != "backward-fails" for d in self.differences)

    @property
    def code(self) -> str:
        return self.case.code

    @property
    def labels(self) -> dict[str, Any]:
        return self.case.labels

    def to_dict(self) -> dict[str, Any]:
        """Everything, as strict JSON data. docs/results.md describes it."""
        targets = [
            {"spec": target.spec, "python": target.python, "name": target.name}
            | ({"include": target.include} if target.include else {})
            for target in self.case.targets
        ]
        data = {
            "verdict": self.verdict,
            "aspects": self.aspects,
            "notes": self.notes,
            **vars(self.case),
            "targets": targets,
            "observations": [
                {key: value for key, value in vars(seen).items() if value != _DEFAULTS[key]}
                for seen in self.observations
            ],
            "outcomes": [
                {
                    **vars(outcome),
                    "differences": [vars(each) for each in outcome.differences],
                    "doubts": list(map(str, outcome.doubts)),
                    "reasons": [{"reason": d.reason, "data": d.data} for d in outcome.doubts],
                }
                for outcome in self.outcomes
            ],
        }
        return dict(_to_json(data))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """The inverse of `to_dict`. The verdict is the stored one; nothing is judged again."""
        data = _from_json(data)
        targets = tuple(Target(**target) for target in data["targets"])
        case = _make(Case, data, targets=targets, remarks=tuple(data.get("remarks", ())))
        observations = [_make(Observation, each) for each in data["observations"]]
        outcomes = list(map(_outcome, data["outcomes"]))
        if not outcomes or not len(outcomes) + 1 == len(observations) == len(case.targets):
            raise ValueError("its targets, observations and outcomes do not pair up")
        record = cls(case, observations, outcomes)
        texts = [case.code, *(difference.text for difference in record.differences)]
        if {each.verdict for each in outcomes} - set(VERDICTS) or set(map(type, texts)) != {str}:
            raise ValueError("it has an unknown verdict, or lacks a text")
        return record


def _outcome(data: dict[str, Any]) -> Outcome:
    reasons: Any = itertools.chain(data.get("reasons", ()), itertools.repeat({}))
    doubts = [
        Doubt(text, each.get("reason", ""), each.get("data"))
        for text, each in zip(data.get("doubts", ()), reasons)
    ]
    differences = [_make(Difference, each) for each in data["differences"]]
    return cast(Outcome, _make(Outcome, data, differences=differences, doubts=doubts))


def _make(kind: Any, data: dict[str, Any], **given: Any) -> Any:
    """Unknown keys are ignored, so that a new field needs no new format version."""
    return kind(**{**{k: v for k, v in data.items() if k in kind.__dataclass_fields__}, **given})


_DEFAULTS = vars(Observation("", ""))
_AS_IS = {str, bool, type(None)}


def _to_json(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {k: v if type(v) in _AS_IS else _to_json(v) for k, v in value.items()}
    if kind is list or kind is tuple:
        return [_to_json(member) for member in value]
    if kind is bytes:
        return {"$bytes": base64.b64encode(value).decode()}
    if kind is complex or (kind is float and not math.isfinite(value)):
        return {f"${kind.__name__}": repr(value)}
    if kind is int and value.bit_length() > 64:
        return {"$int": hex(value)}
    return value


_DECODERS: dict[str, Any] = {
    "$bytes": base64.b64decode,
    "$float": float,
    "$complex": complex,
    "$int": lambda text: int(text, 16),
}


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_json(member) for member in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and (tag := next(iter(value))) in _DECODERS:
        return _DECODERS[tag](value[tag])
    return {key: _from_json(member) for key, member in value.items()}
