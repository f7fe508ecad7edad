"""The other end of `tell` in assertions.h: what googletest's assertions saw, and which failed."""

from __future__ import annotations

import ctypes
import mmap
import os
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypedDict

from ..messages import Node

EVENTS = ("saw", "threw", "left", "failed", "stopped", "skipped", "lacks", "ran", "listed")
THROWS = " throws"
"""Ends the name of a value that says whether a statement threw."""
_LITERAL = re.compile(r"""-?\.?\d([eE][+-]|[\w.'])*|true|false|nullptr|"[^"]*"|'.'""")
_WORDING = re.compile(r"""\.what\w*\(|\.r?find\w*\(("[^"]*"|[^()"])*\)$""")
"""A message, or a position in one. Only whether such an assertion passes is compared."""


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
    branched: list[str]
    """The names of the values that were seen under an #if."""
    skipped: str
    lacks: int
    """The number of the first gap in the build that was reached."""
    tests: list[Any]
    """Each test's name, file and line."""


def _is_comparable(node: Node) -> bool:
    """An enum's number, for one, means something else in each framework."""
    return node["kind"] != "opaque" and all(map(_is_comparable, node.get("items", ())))


def _is_address(node: Node) -> bool:
    """Whether it is a large number at which this process has memory."""
    if type(number := node.get("value")) is not int or not 2**40 < number < 2**48:
        return False
    page = ctypes.c_void_p(number - number % mmap.PAGESIZE)
    return not ctypes.CDLL(None).msync(page, ctypes.c_size_t(1), 1)


class Assertions:
    def __init__(self, tool: Mapping[str, Any]) -> None:
        """Two texts share no lines, so with `by_order` the values go by their number."""
        self.checks = Checks(failures=[], is_test="test" in tool, count=0, branched=[])
        self.values: dict[str, Node] = {}
        self.tests: list[Any] = []
        self.ran = False
        self._file, self._by_order = tool.get("file", tool["symbol"]), tool.get("by_order", False)
        self._source = "".join(tool.get("strings", "").split())
        self._branches, self._times = tool.get("branches", {}), Counter[str]()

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
            if int(at) < 0 or not _is_comparable(node := nodes[int(at)]):
                return
            if _is_address(node):
                node.update({"kind": "str", "value": "an address"})
            if _LITERAL.fullmatch(text) or (event == "saw" and _WORDING.search(text)):
                return
            if "".join(text.split()) not in self._source:  # a macro may expand to other text there
                text = "the statement" if event == "threw" else "an operand"
            name = "asserted value" if self._by_order else f"{place}: {text}"
            self._times[name] += 1
            name += f" #{self._times[name]}" if self._times[name] > 1 or self._by_order else ""
            name += THROWS if event == "threw" else ""
            if any(first < int(line) < last for first, last in self._branches.get(file, ())):
                self.checks["branched"].append(name)
            self.values[name] = node
