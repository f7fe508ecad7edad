"""A snippet together with everything that decides how it is run and judged."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from . import lines
from .messages import Inputs
from .targets import Target


@dataclass(frozen=True)
class Case:
    """What to run, where, and how closely the results must agree. `make_case` makes one."""

    code: str
    """The snippet, in torch's spelling."""
    targets: tuple[Target, ...]
    """The reference, and then the candidates."""
    sides: dict[str, str] = field(default_factory=dict)
    """The ports: hand-written code that a framework runs in place of the snippet, by its name."""
    inputs: Inputs | None = None
    """The caller's values, packed for a worker."""
    rtol: float | None = None
    """With `atol`, the tolerance for floats. None is the default for each dtype."""
    atol: float | None = None
    grad: bool = False
    """Whether to compare gradients too."""
    strict: bool = False
    """Whether notes count as differences."""
    timeout: float = 20
    """The seconds after which a side counts as hanging."""
    tf32: bool = False
    """Whether a GPU may use TF32."""
    language: str = "python"
    """`python` or `cpp`."""
    labels: dict[str, Any] = field(default_factory=dict)
    """Where the case stands in a sweep or the atlas. Plain values; they change nothing."""
    path: str | None = None
    """The file that the code came from. It is `__file__`, and modules beside it can be imported."""
    remarks: tuple[str, ...] = ()
    """What was done to the code before it ran, in sentences that the picture shows."""
    spans: dict[str, lines.Spans] = field(default_factory=dict)
    """Where the lines of `code` (under "") and of `sides` stand in the user's editor."""
    cuda_as_cpu: bool = False
    """Whether to run on the CPU what the code puts on a GPU."""
    distribution: bool = False
    """Whether the results are compared as samples of a distribution."""
    args: tuple[str, ...] = ()
    """What follows the script's name in `sys.argv`."""

    def _spans_for(self, target: Target | None) -> lines.Spans:
        side = target.framework if target and self.is_hand_written(target) else ""
        return self.spans.get(side, [])

    def place(self, line: int, target: Target | None = None) -> str:
        """A line of `code`, or of the code for `target`, as the user's editor shows it."""
        return lines.place(self._spans_for(target), line)

    def shown_line(self, line: int, target: Target | None = None) -> int:
        """The number that the editor shows for a line, or 0 if compatkit put the line in."""
        return lines.locate(self._spans_for(target), line)[1]

    def is_hand_written(self, target: Target) -> bool:
        """Whether the target runs one of `sides`. The compat and convert routes never do."""
        return target.framework in self.sides and target.takes_a_port

    def code_for(self, target: Target) -> str:
        """The code that this target runs."""
        return self.sides[target.framework] if self.is_hand_written(target) else self.code

    def replace(self, **changes: Any) -> Case:
        """A copy with these fields changed. New code loses the spans of the old."""
        kept = {
            side: spans
            for side, spans in self.spans.items()
            if ("sides" if side else "code") not in changes
        }
        return Case(**{**vars(self), "spans": kept, **changes})
