"""One way to write the program, set against the original line by line."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..core.messages import Error
from ..core.record import Record
from ..judge.ports import has_no_result, program_matches, use_differs
from ..knowledge.remedy import Remedy
from ..worker.frames import SNIPPET
from .option import Option
from .program import rebuilding_lines
from .rewrite import Ported
from .sites import Site

_CONTEXT = 2


def plain(line: str) -> str:
    """A line with `paddle` for `torch`, and no other change."""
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


def _frames(error: Error) -> list[list[Any]]:
    """The file and line of each of the user's frames, the innermost last."""
    return error.get("stack") or [[SNIPPET, error["line"] or 0]]


def _is_file(path: str, name_in_a_frame: str) -> bool:
    """A frame names its file from the working directory."""
    return (path or SNIPPET) == name_in_a_frame or (
        os.path.isabs(path) and path.endswith(name_in_a_frame)
    )


@dataclass
class Draft:
    """A port of each file, the options that it was written with, and the run that tried it."""

    originals: dict[str, str]
    """By path. The snippet's is ""."""
    ports: dict[str, Ported]
    chosen: dict[Site, Option]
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

    @property
    def deciding(self) -> Record:
        """The run that shows what is wrong, if anything is."""
        return self.use if self.use and use_differs(self.use) else self.proof

    def _pairs(self, file: str) -> tuple[list[tuple[range, range]], int]:
        """Also the port's line at which the imports and helpers end. All count from 0."""
        port = self.ports[file]
        old, new = self.originals[file].rstrip("\n").split("\n"), port.code.rstrip("\n").split("\n")
        start, first = port.skipped, len(new) - len(port.body.split("\n") if port.body else ())
        opening = next((at + 1 for at in reversed(range(start)) if old[at].strip()), 0)
        head = _paired(old[:opening], new[:first], 0, 0)
        return [*head, *_paired(old[start:], new[first:], start, first)], first

    def original_lines(self, name: str, line: int) -> tuple[str, list[int]] | None:
        """The file and the lines of the original for a frame of the port. None in a helper."""
        for file in (each for each in self.ports if _is_file(each, name)):
            pairs, first = self._pairs(file)
            text = self.ports[file].code.split("\n")[line - 1 : line]
            is_helper = line <= first and not "".join(text).startswith(("import ", "from "))
            for old, new in () if is_helper else pairs:
                if old and line - 1 in new:
                    return file, [at + 1 for at in old]
        return None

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
        return _is_file(file, name) and line in lines

    @property
    def matches(self) -> bool:
        if self.deciding is not self.proof:
            return False
        is_used_alike = self.use is not None and has_no_result(self.proof)
        return is_used_alike or program_matches(self.proof, self._stops_alike())

    def rows(self, file: str) -> Iterator[tuple[str, str, list[Remedy]]]:
        """Each line of the diff: its sign, its text, and the reasons for it.

        A line that only says `paddle` for `torch` counts as unchanged.
        """
        old, new = self.originals[file].split("\n"), self.ports[file].code.split("\n")
        same: list[str] = []
        hidden = [rebuilding_lines("\n".join(lines)) for lines in (old, new)]
        unexplained = {site: option for site, option in self.chosen.items() if site.file == file}

        def context() -> Iterator[tuple[str, str, list[Remedy]]]:
            if len(same) > 2 * _CONTEXT + 1:
                same[_CONTEXT:-_CONTEXT] = ["…"]
            yield from ((" ", line, []) for line in same)
            same.clear()

        for pair in self._pairs(file)[0]:
            before, after = (
                [at for at in own if at + 1 not in out] for own, out in zip(pair, hidden)
            )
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
