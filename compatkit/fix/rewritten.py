"""A program's port, set against the original line by line."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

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


def is_file(path: str, name_in_a_frame: str) -> bool:
    """A frame names its file from the working directory."""
    return (path or SNIPPET) == name_in_a_frame or (
        os.path.isabs(path) and path.endswith(name_in_a_frame)
    )


@dataclass
class Rewritten:
    """A port of each file, and the options that it was written with."""

    originals: dict[str, str]
    """By path. The snippet's is ""."""
    ports: dict[str, Ported]
    chosen: dict[Site, Option]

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
        for file in (each for each in self.ports if is_file(each, name)):
            pairs, first = self._pairs(file)
            text = self.ports[file].code.split("\n")[line - 1 : line]
            is_helper = line <= first and not "".join(text).startswith(("import ", "from "))
            for old, new in () if is_helper else pairs:
                if old and line - 1 in new:
                    return file, [at + 1 for at in old]
        return None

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
