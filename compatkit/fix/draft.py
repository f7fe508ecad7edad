"""One way to write the program, with the run that tried it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..core.messages import Error
from ..core.record import Record
from ..judge.ports import has_no_result, program_matches, use_differs
from ..worker.frames import SNIPPET
from .rewritten import Rewritten, is_file


def _frames(error: Error) -> list[list[Any]]:
    """The file and line of each of the user's frames, the innermost last."""
    return error.get("stack") or [[SNIPPET, error["line"] or 0]]


@dataclass
class Draft(Rewritten):
    """A port, and how it has fared."""

    proof: Record
    added: int
    """The lines above the snippet, which come from its `inputs=`."""
    helpers: dict[str, str] = field(default_factory=dict)
    """By its path, the text of the module of helpers, if several files share one."""
    checkpoints: dict[str, bytes] = field(default_factory=dict)
    """By path, what the port read in place of torch's files."""
    use: Record | None = None
    """The run in which the program's models were trained and evaluated."""
    mode: str = ""
    """How far they were used in it."""
    is_for_a_graph: bool = False
    """Whether it was respelt for a static graph."""

    @property
    def deciding(self) -> Record:
        """The run that shows what is wrong, if anything is."""
        return self.use if self.use and use_differs(self.use) else self.proof

    def stop(self) -> tuple[str, list[int]] | None:
        """The file and the lines of the original at which the port raises."""
        error = self.deciding.observations[1].error
        frames = reversed(_frames(error) if error else [])
        return next(filter(None, (self.original_lines(*each[:2]) for each in frames)), None)

    def _stops_alike(self) -> bool:
        """Whether both sides raise, and the port does so in the lines that stand for torch's."""
        ours, theirs = (seen.error for seen in self.proof.observations)
        if not (ours and theirs):
            return False
        name, line, *_ = _frames(ours)[-1]
        if name.startswith("<input "):  # code from `inputs=` has no lines in the original
            return ours["type"] == theirs["type"]
        file, lines = self.stop() or ("", [])
        if name == SNIPPET and self.proof.code != self.originals[""]:
            line += self.added
        return is_file(file, name) and line in lines

    @property
    def matches(self) -> bool:
        if self.deciding is not self.proof:
            return False
        is_used_alike = self.use is not None and has_no_result(self.proof)
        return is_used_alike or program_matches(self.proof, self._stops_alike())
