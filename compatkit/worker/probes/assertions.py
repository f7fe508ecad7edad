"""The other end of `tell` in assertions.h: what googletest's assertions saw, and which failed."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import Any, TypedDict

from ..messages import Node

EVENTS = ("saw", "threw", "left", "failed", "stopped", "skipped", "lacks", "ran", "listed")
THROWS = " throws"
"""Ends the name of a value that says whether a statement threw."""
_LITERAL = re.compile(r"""-?[\d.][\w.+'-]*|true|false|nullptr|"[^"]*"|'.'""")


class Failure(TypedDict):
    place: str
    message: str
    fatal: bool


class Checks(TypedDict, total=False):
    """An observation's `extra`, where the code has assertions."""

    failures: list[Failure]
    is_test: bool
    count: int
    """Of the operands and statements that assertions looked at."""
    skipped: str
    lacks: int
    """The number of the first gap in the build that was reached."""
    tests: list[Any]
    """Each test's name, file and line."""


def _is_comparable(node: Node) -> bool:
    """An enum's number, for one, means something else in each framework."""
    return node["kind"] != "opaque" and all(map(_is_comparable, node.get("items", ())))


class Assertions:
    def __init__(self, file: str, is_test: bool, by_order: bool) -> None:
        """Two texts share no lines, so with `by_order` the values go by their number."""
        self.checks = Checks(failures=[], is_test=is_test, count=0)
        self.values: dict[str, Node] = {}
        self.tests: list[Any] = []
        self.ran = False
        self._file, self._by_order, self._times = file, by_order, Counter[str]()

    def hear(self, event: str, data: bytes, nodes: list[Node]) -> None:
        at, file, line, text = data.decode(errors="backslashreplace").split("\n", 3)
        place = f"line {line}" if file == self._file else f"{os.path.basename(file)}, line {line}"
        if event == "lacks":
            self.checks.setdefault("lacks", int(line))
        elif event == "skipped":
            self.checks["skipped"] = text.strip()
        elif event in ("failed", "stopped"):
            message = re.sub(r"0x[0-9a-f]{8,}", "an address", " ".join(text.split()))
            failure = Failure(place=place, message=message[:500], fatal=event == "stopped")
            self.checks["failures"] += (
                [failure] if len(self.checks["failures"]) < 100 or failure["fatal"] else []
            )
        elif event in ("ran", "listed"):
            self.tests.append([text, file, int(line)])
            self.ran |= event == "ran"
        else:
            self.checks["count"] += 1
            if int(at) >= 0 and _is_comparable(nodes[int(at)]) and not _LITERAL.fullmatch(text):
                name = "asserted value" if self._by_order else f"{place}: {text}"
                self._times[name] += 1
                times = self._times[name]
                name += f" #{times}" if times > 1 or self._by_order else ""
                self.values[name + (THROWS if event == "threw" else "")] = nodes[int(at)]
