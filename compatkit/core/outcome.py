"""Holds what the judge finds: differences, doubts and remarks, and the verdict that they give.

The judge gives each finding a reason code and data. `views.reasons.worded` adds its sentence.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

VERDICTS = ("differs", "inconclusive", "same")
"""Of several verdicts together, the first of these that occurs stands for all."""

SILENT = ("value", "shape", "dtype", "structure", "mutation", "grad", "accepts")
"""The aspects that come with no error. `accepts` is a call that only the reference rejects."""
ASPECTS = (*SILENT, "raises", "missing", "crash", "hang")
"""The categories of difference that make a verdict `differs`. See docs/guide/verdicts.md."""
STRICT = ("container", "alias", "requires_grad", "error-type", "rounding")
"""The notes that `strict=True` counts as differences."""
NOTES = (*STRICT, "init")
"""The minor differences, which leave the verdict `same` by default."""


def together(verdicts: Iterable[str]) -> str:
    """Gives the verdict that stands for several. That of none is `inconclusive`."""
    found = set(verdicts)
    return next((each for each in VERDICTS if each in found), "inconclusive")


@dataclass
class Difference:
    """One way in which a candidate departs from the reference."""

    aspect: str
    """One of `ASPECTS`, or of `NOTES`."""
    text: str = ""
    """The sentence, which is empty until the record is worded."""
    path: str = ""
    """The value it is about: "result", "result[1]", "x", "grad of x"."""
    details: dict[str, Any] = field(default_factory=dict)
    """For values: `count`, `position` (the first, row-major), `index` (the worst), `digits`,
    and for floats `rtol` and `atol`."""
    reason: str = ""
    """A key of `views.reasons.SENTENCES`."""
    data: dict[str, Any] = field(default_factory=dict)

    def counts(self, strict: bool) -> bool:
        """Whether it makes the verdict `differs`, and is not just a note."""
        return self.aspect in ASPECTS or (strict and self.aspect in STRICT)


class Statement(str):
    """A sentence that keeps the `reason` code and the `data` from which it was made."""

    reason: str
    data: dict[str, Any]
    is_worded = True

    def __new__(cls, text: str, reason: str = "", data: dict[str, Any] | None = None) -> Self:
        statement = super().__new__(cls, text)
        statement.reason, statement.data = reason, data or {}
        return statement

    @classmethod
    def unworded(cls, reason: str, data: dict[str, Any]) -> Self:
        """Makes one that has no sentence yet. It reads as its code and data, and compares so."""
        statement = cls(f"{reason} {data}", reason, data)
        statement.is_worded = False
        return statement


class Doubt(Statement):
    """Says what could not be checked."""


class Remark(Statement):
    """Says what a verdict rests on."""


@dataclass
class Outcome:
    """One candidate against the reference."""

    target: str
    verdict: str
    differences: list[Difference] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    """What could not be checked. With no difference, any doubt makes it inconclusive."""
    remarks: list[str] = field(default_factory=list)
    """What the verdict rests on, such as shared weights."""
