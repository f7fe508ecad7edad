"""One way to write the program, set against the original line by line."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..core.record import Record
from ..worker.frames import SNIPPET
from .catalogue import Remedy
from .options import Option
from .rewrite import Ported
from .sites import Site

_CONTEXT = 2


def plain(line: str) -> str:
    return re.sub(r"\btorch\b", "paddle", line)


def _paired(
    old: list[str], new: list[str], start: int, first: int
) -> Iterator[tuple[range, range]]:
    """Lines of the original, from `start`, with those of the port that stand for them."""
    matcher = difflib.SequenceMatcher(None, [*map(plain, old)], [*map(plain, new)], autojunk=False)
    for _, a, b, c, d in matcher.get_opcodes():
        spans = [(a + n, a + n + 1, c + n, c + n + 1) for n in range(b - a)]
        for a1, b1, c1, d1 in spans if b - a == d - c else [(a, b, c, d)]:
            yield range(start + a1, start + b1), range(first + c1, first + d1)


@dataclass
class Draft:
    originals: dict[str, str]
    """By path. The snippet's is ""."""
    ports: dict[str, Ported]
    chosen: dict[Site, Option]
    proof: Record
    added: int
    """The lines above the snippet, which come from its `inputs=`."""

    def _pairs(self, file: str) -> tuple[list[tuple[range, range]], int]:
        """Also the port's line at which the imports and helpers end. All count from 0."""
        port = self.ports[file]
        old, new = self.originals[file].rstrip("\n").split("\n"), port.code.rstrip("\n").split("\n")
        start, first = port.skipped, len(new) - len(port.body.split("\n") if port.body else ())
        opening = next((at + 1 for at in reversed(range(start)) if old[at].strip()), 0)
        head = _paired(old[:opening], new[:first], 0, 0)
        return [*head, *_paired(old[start:], new[first:], start, first)], first

    def stop(self) -> tuple[str, list[int]] | None:
        """The file and the lines of the original at which the port raises."""
        error = self.proof.observations[1].error
        frames = (error.get("stack") or [[SNIPPET, error["line"] or 0]]) if error else []
        for name, line, *_ in reversed(frames):
            for file in (each for each in self.ports if (each or SNIPPET).endswith(name)):
                pairs, first = self._pairs(file)
                text = self.ports[file].code.split("\n")[line - 1 : line]
                is_helper = line <= first and not "".join(text).startswith(("import ", "from "))
                for old, new in () if is_helper else pairs:
                    if old and line - 1 in new:
                        return file, [at + 1 for at in old]
        return None

    @functools.cached_property
    def matches(self) -> bool:
        """The judge cannot tell whether two texts stop at the same line, but the rewrite can."""
        ours, theirs = (seen.error for seen in self.proof.observations)
        if self.proof.verdict != "same" or not (ours and theirs):
            return self.proof.verdict == "same"
        name, line, *_ = (ours.get("stack") or [[SNIPPET, ours["line"] or 0]])[-1]
        if name.startswith("<input "):
            return ours["type"] == theirs["type"]
        stop = self.stop()
        return bool(stop and line + (self.added if name == SNIPPET else 0) in stop[1])

    @property
    def may_improve(self) -> bool:
        """Not if the program is at fault, or draws numbers that cannot be shared."""
        ours, theirs = self.proof.observations
        reasons = {doubt.reason for doubt in self.proof.outcomes[0].doubts}
        return ours.status in ("returned", "raised") and not (
            ours.random or "broken" in reasons and not theirs.error
        )

    def rows(self, file: str) -> Iterator[tuple[str, str, list[Remedy]]]:
        """Each line of the diff: its sign, its text, and the reasons for it.

        A line that only says `paddle` for `torch` counts as unchanged.
        """
        old, new = self.originals[file].split("\n"), self.ports[file].code.split("\n")
        same: list[str] = []
        unexplained = {site: option for site, option in self.chosen.items() if site.file == file}

        def context() -> Iterator[tuple[str, str, list[Remedy]]]:
            if len(same) > 2 * _CONTEXT + 1:
                same[_CONTEXT:-_CONTEXT] = ["…"]
            yield from ((" ", line, []) for line in same)
            same.clear()

        for before, after in self._pairs(file)[0]:
            if [plain(old[at]) for at in before] == [plain(new[at]) for at in after]:
                same += (new[at] for at in after)
                continue
            yield from context()
            here = [s for s in unexplained if any(s.line <= at + 1 <= s.last_line for at in before)]
            own = map(unexplained.pop, here)
            reasons = [*{each.why: each for option in own for each in option.remedies}.values()]
            yield from (("-", old[at], []) for at in before)
            yield from (("+", new[at], reasons if at == after[-1] else []) for at in after)
        yield from context()
