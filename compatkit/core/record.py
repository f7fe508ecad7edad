"""Holds a case, what each target did with it, and the verdict; and turns that to JSON and back."""

from __future__ import annotations

import base64
import itertools
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self

from .case import Case
from .messages import Json
from .observation import Observation
from .outcome import ASPECTS, NOTES, SILENT, STRICT, Difference, Doubt, Outcome, together
from .targets import Target

_MAX_DEPTH = 120
_DEFAULTS = asdict(Observation("", ""))
_PLAIN_TYPES = {str, bool, type(None)}
_CONTAINER_TYPES = {dict, list}
_DECODERS: dict[str, Callable[[str], Any]] = {
    "$bytes": base64.b64decode,
    "$float": float,
    "$complex": complex,
    "$int": lambda text: int(text, 16),
}
"""What JSON lacks is stored as an object with one of these keys, its tag."""


@dataclass(repr=False)
class Record:
    """The data behind a Comparison, and one line of a results file."""

    case: Case
    observations: list[Observation]
    """One for each target, the reference first."""
    outcomes: list[Outcome]
    """One for each target but the reference."""

    @classmethod
    def of(cls, record: Record) -> Self:
        """The same data, as an instance of this class."""
        return cls(record.case, record.observations, record.outcomes)

    @property
    def verdict(self) -> str:
        """`differs` if any candidate does, else `inconclusive` if any is, else `same`."""
        return together(outcome.verdict for outcome in self.outcomes)

    @property
    def differences(self) -> list[Difference]:
        """Those of every candidate, with the notes."""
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
        """The lesser differences, which count only with strict=True."""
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
        """Where the case stands in a sweep, an audit or the atlas."""
        return self.case.labels

    def to_dict(self) -> Json:
        """Everything, as strict JSON data. docs/reference/results.md describes it."""
        plain = {
            "verdict": self.verdict,
            "aspects": self.aspects,
            "notes": self.notes,
            **vars(self.case),
            "targets": list(map(_stored_target, self.case.targets)),
            "observations": list(map(_stored_observation, self.observations)),
            "outcomes": list(map(_stored_outcome, self.outcomes)),
        }
        return dict(_tagged(plain))

    @classmethod
    def from_dict(cls, data: Json) -> Self:
        """The inverse of `to_dict`. The verdict is the stored one; nothing is judged again.

        It trusts `data`. For a user's file there is `schema.checked_record`.
        """
        return cls.from_plain(untagged(data))

    @classmethod
    def from_plain(cls, plain: Json) -> Self:
        """The same, from data whose tags have been decoded."""
        fields = _known_fields(Case, plain)
        fields["targets"] = tuple(map(_loaded_target, plain["targets"]))
        fields["remarks"] = tuple(plain.get("remarks", ()))
        fields["args"] = tuple(plain.get("args", ()))
        observations = list(map(_loaded_observation, plain["observations"]))
        return cls(Case(**fields), observations, list(map(_loaded_outcome, plain["outcomes"])))


def _known_fields(kind: Any, stored: Json) -> Json:
    """Leaves out unknown keys, so that a new field needs no new format version."""
    return {key: value for key, value in stored.items() if key in kind.__dataclass_fields__}


def _stored_target(target: Target) -> Json:
    stored: Json = {"spec": target.spec, "python": target.python, "name": target.name}
    if target.include:
        stored["include"] = target.include
    return stored


def _loaded_target(stored: Json) -> Target:
    return Target(stored["spec"], stored.get("python"), stored.get("name"), stored.get("include"))


def _stored_observation(seen: Observation) -> Json:
    """Leaves out the fields that have their default."""
    stored = {
        key: getattr(seen, key) for key, empty in _DEFAULTS.items() if getattr(seen, key) != empty
    }
    stored.update(stored.pop("other_fields", ()))
    return stored


def _loaded_observation(stored: Json) -> Observation:
    seen = Observation(**_known_fields(Observation, stored))
    seen.other_fields = {key: value for key, value in stored.items() if key not in _DEFAULTS}
    return seen


def _stored_outcome(outcome: Outcome) -> Json:
    return {
        **vars(outcome),
        "differences": list(map(vars, outcome.differences)),
        "doubts": list(map(str, outcome.doubts)),
        "reasons": [{"reason": doubt.reason, "data": doubt.data} for doubt in outcome.doubts],
    }


def _loaded_outcome(stored: Json) -> Outcome:
    outcome = Outcome(**_known_fields(Outcome, stored))
    outcome.differences = [
        Difference(**_known_fields(Difference, each)) for each in stored["differences"]
    ]
    # The first release stored doubts without their reasons.
    reasons: Any = itertools.chain(stored.get("reasons", ()), itertools.repeat({}))
    outcome.doubts = [
        Doubt(text, reason.get("reason", ""), reason.get("data"))
        for text, reason in zip(stored.get("doubts", ()), reasons)
    ]
    return outcome


def _tagged(value: Any) -> Any:
    """Plain data as strict JSON data, with a tagged object for each value that JSON lacks."""
    kind = type(value)
    if kind is dict:
        return {k: v if type(v) in _PLAIN_TYPES else _tagged(v) for k, v in value.items()}
    if kind is list or kind is tuple:
        return [_tagged(member) for member in value]
    if kind is bytes:
        return {"$bytes": base64.b64encode(value).decode()}
    if kind is complex or (kind is float and not math.isfinite(value)):
        return {f"${kind.__name__}": repr(value)}
    if kind is int and value.bit_length() > 64:
        return {"$int": hex(value)}
    return value


def untagged(value: Any, depth: int = 0) -> Any:
    """JSON data with its tagged objects decoded. Raises ValueError if that cannot be done."""
    if type(value) not in _CONTAINER_TYPES:
        return value
    if depth >= _MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    if type(value) is list:
        return [untagged(member, depth + 1) for member in value]
    if len(value) == 1 and (tag := next(iter(value))) in _DECODERS:
        if type(value[tag]) is not str:
            raise ValueError(f"it has a {tag} that is no text")
        return _DECODERS[tag](value[tag])
    return {
        key: untagged(member, depth + 1) if type(member) in _CONTAINER_TYPES else member
        for key, member in value.items()
    }
