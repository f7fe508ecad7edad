"""What a spelling and a helper have in common: the APIs that they mend, and why."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Remedy:
    """One way to mend some APIs, with the reason that a port gives for it."""

    name: str
    """A helper's name, or what a spelling writes."""
    apis: tuple[str, ...]
    why: str
    kind: str = "intended"
    link: str = ""
    when: str = ""
    wraps: bool = False
    always: bool = False

    @property
    def is_paddles(self) -> bool:
        """Whether it is only another name for something in Paddle."""
        return bool(re.fullmatch(r"paddle\.[\w.]+", self.name))


def apis_in(words: str) -> Iterator[tuple[str, str]]:
    """Each name, with what stands in it for `{n}` (1 to 3) or for `{a,b}`."""
    for word in re.sub(r"\bF\.", "nn.functional.", words).replace("{n}", "{1,2,3}").split():
        found = re.search(r"\{(.*)\}", word)
        for choice in found[1].split(",") if found else [""]:
            yield word.replace(found[0], choice) if found else word, choice
