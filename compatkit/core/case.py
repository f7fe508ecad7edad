"""A snippet together with everything that decides how it is run and judged."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from . import lines
from .messages import Inputs
from .targets import Target


@dataclass(frozen=True)
class Case:
    code: str
    targets: tuple[Target, ...]
    sides: dict[str, str] = field(default_factory=dict)
    """Hand-written code, by framework."""
    inputs: Inputs | None = None
    rtol: float | None = None
    atol: float | None = None
    grad: bool = False
    strict: bool = False
    timeout: float = 20
    tf32: bool = False
    language: str = "python"
    labels: dict[str, Any] = field(default_factory=dict)
    """Where the case stands in a sweep or the atlas. Plain values; they change nothing."""
    path: str | None = None
    """The file that the code came from. It is `__file__`, and modules beside it can be imported."""
    remarks: tuple[str, ...] = ()
    """What was done to the code before it ran, in sentences that the picture shows."""
    spans: dict[str, lines.Spans] = field(default_factory=dict)
    """Where the lines of `code` (under "") and of `sides` stand in the user's editor."""
    cuda_as_cpu: bool = False
    distribution: bool = False

    def _spans_for(self, target: Target | None) -> lines.Spans:
        side = target.framework if target and self.is_hand_written(target) else ""
        return self.spans.get(side, [])

    def place(self, line: int, target: Target | None = None) -> str:
        """A line of `code`, or of the code for `target`, as the user's editor shows it."""
        return lines.place(self._spans_for(target), line)

    def shown_line(self, line: int, target: Target | None = None) -> int:
        """Its number for a listing: within its cell in a notebook, and 0 if compatkit put it in."""
        return lines.locate(self._spans_for(target), line)[1]

    def is_hand_written(self, target: Target) -> bool:
        """The compat and convert routes exist to run torch's text, so they always do."""
        return target.framework in self.sides and target.route in ("", "static")

    def code_for(self, target: Target) -> str:
        return self.sides[target.framework] if self.is_hand_written(target) else self.code

    def replace(self, **changes: Any) -> Case:
        """Spans go with the text that they describe, unless new ones are given."""
        kept = {
            side: spans
            for side, spans in self.spans.items()
            if ("sides" if side else "code") not in changes
        }
        return Case(**{**vars(self), "spans": kept, **changes})
