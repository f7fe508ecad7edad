"""What the judge finds. Each finding has a reason code and data; its text is made from those."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Self

VERDICTS = ("differs", "inconclusive", "same")
"""Of several verdicts together, the first of these that occurs stands for all."""

SILENT = ("value", "shape", "dtype", "structure", "mutation", "grad", "accepts")
ASPECTS = (*SILENT, "raises", "missing", "crash", "hang")
STRICT = ("container", "alias", "requires_grad", "error-type", "rounding")
"""The notes that `strict=True` counts as differences."""
NOTES = (*STRICT, "init")


@dataclass
class Difference:
    aspect: str
    """An aspect or a note."""
    text: str
    path: str = ""
    """The value it is about: "result", "result[1]", "x", "grad of x"."""
    details: dict[str, Any] = field(default_factory=dict)
    """For values: `count`, `position` (the first, row-major), `index` (the worst), `digits`,
    and for floats `rtol` and `atol`."""
    reason: str = ""
    """A key of `views.reasons.SENTENCES`."""
    data: dict[str, Any] = field(default_factory=dict)

    def counts(self, strict: bool) -> bool:
        return self.aspect in ASPECTS or (strict and self.aspect in STRICT)


class Doubt(str):
    """A sentence on what could not be checked, with the `reason` and `data` behind it."""

    reason: str
    data: dict[str, Any]

    def __new__(cls, text: str, reason: str = "", data: dict[str, Any] | None = None) -> Self:
        doubt = super().__new__(cls, text)
        doubt.reason, doubt.data = reason, data or {}
        return doubt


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
