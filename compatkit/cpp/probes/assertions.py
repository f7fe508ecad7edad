"""Collects what googletest's assertions saw, and which of them failed."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import re
from collections import Counter
from typing import Any

from ...core.messages import THROWS, AssertionResults, Failure, Node, Origin
from .messages import Tool
from .stack import Frame, frames_at

_AFTER_A_THROW = "saw after a throw"
EVENTS = (
    *("saw", _AFTER_A_THROW, "thrown from", "threw", "left"),
    *("failed", "stopped", "skipped", "lacks", "ran", "listed"),
)
_LITERAL = re.compile(r"""-?\.?\d([eE][+-]|[\w.'])*|true|false|nullptr|"[^"]*"|'.'""")
_WORDING = re.compile(r"""\.what\w*\(|\.r?find\w*\(("[^"]*"|[^()"])*\)$""")
"""A message, or a position in one. Only whether such an assertion passes is compared."""
_MAX_ADDRESSES = 64
"""How many of a tensor's elements are tried as addresses."""
_MAX_FAILURES = 100
_CALL = re.compile(r"(\w+)\s*(?:<[^;()]*>\s*)?\(")
_NO_CALL = re.compile(r'"(\\.|[^"\\])*"|while\s*\((0|false)\)')


def _is_comparable(node: Node) -> bool:
    """An enum's number, for one, means something else in each framework."""
    return node["kind"] != "opaque" and all(map(_is_comparable, node.get("items", ())))


def _holds_address(node: Node) -> bool:
    if node.get("dtype") in ("int64", "uint64") and "data" in node:
        return any(map(_is_address, memoryview(node["data"]).cast("q")[:_MAX_ADDRESSES]))
    return _is_address(node.get("value"))


def _is_address(number: object) -> bool:
    """Whether it is a large number at which this process has memory."""
    if type(number) is not int or not 2**40 < number < 2**48:
        return False
    page = ctypes.c_void_p(number - number % mmap.PAGESIZE)
    return not ctypes.CDLL(None).msync(page, ctypes.c_size_t(1), 1)


@functools.lru_cache(None)
def _frames(library: str, stack: str) -> list[Frame]:
    """The frames of a stack that assertions.h wrote: offsets in the library, and others' names."""
    offsets = [each for each in stack.splitlines() if each.startswith("0x")]
    known = dict(zip(offsets, frames_at(library, [int(each, 16) for each in offsets])))
    return [known.get(each, Frame(each)) for each in stack.splitlines()]


def _bare_name(function: str) -> str:
    """`reshape` for `at::Tensor::reshape(c10::ArrayRef<long>) const`."""
    if operator := re.search(r"operator(\(\)|[^\w\s(]+)", function):
        return operator[0]
    while (shorter := re.sub(r"<[^<>]*>|\[abi:\w+\]", "", function)) != function:
        function = shorter
    return "".join(re.findall(r"\w+", function.partition("(")[0])[-1:])


class Assertions:
    """Hears the events of one call. It is the other end of `tell` in assertions.h."""

    def __init__(self, tool: Tool) -> None:
        self.checks = AssertionResults(
            failures=[], is_test="test" in tool, count=0, branched=[], origins={}, after_a_throw=[]
        )
        self.values: dict[str, Node] = {}
        """Each operand, by a name such as `line 12: x.sizes()`."""
        self.tests: list[Any] = []
        self.ran = False
        """Whether the wanted test was among them."""
        self._tool, self._file = tool, tool.get("file", tool["symbol"])
        self._source = "".join(tool["text"].split()) if tool["asserts"] else ""
        self._branches = tool.get("branches", {})
        self._times = Counter[str]()
        self._last_stack = ""

    def hear(self, event: str, data: bytes, nodes: list[Node]) -> None:
        """Takes one of `EVENTS`, whose `data` may give the position of a value among `nodes`."""
        at, file, line, text = data.decode(errors="backslashreplace").split("\n", 3)
        if event == "lacks":
            self.checks.setdefault("lacks", int(line))
        elif event == "thrown from":
            self._last_stack = text
        elif event == "skipped":
            self.checks["skipped"] = text.strip()
        elif event in ("failed", "stopped"):
            self._note_failure(self._place(file, int(line)), text, is_fatal=event == "stopped")
        elif event in ("ran", "listed"):
            self.tests.append([text, file, int(line)])
            self.ran |= event == "ran"
        else:
            self.checks["count"] += 1
            if int(at) >= 0 and _is_comparable(nodes[int(at)]):
                self._keep(event, nodes[int(at)], text, file, int(line))

    def _place(self, file: str, line: int) -> str:
        return f"line {line}" if file == self._file else f"{os.path.basename(file)}, line {line}"

    def _note_failure(self, place: str, text: str, is_fatal: bool) -> None:
        if is_fatal or len(self.checks["failures"]) < _MAX_FAILURES:
            message = re.sub(r"0x[0-9a-f]{8,}", "an address", " ".join(text.split()))
            failure = Failure(place=place, message=message[:500], fatal=is_fatal)
            self.checks["failures"].append(failure)

    def _name(self, event: str, text: str, place: str) -> str:
        """A name for a value, which the other side gives the same value."""
        if "".join(text.split()) not in self._source:  # a macro may expand to other text there
            text = "the statement" if event == "threw" else "an operand"
        name = "asserted value" if self._tool["by_order"] else f"{place}: {text}"
        self._times[name] += 1
        if self._times[name] > 1 or self._tool["by_order"]:
            name += f" #{self._times[name]}"
        return name + THROWS if event == "threw" else name

    def _keep(self, event: str, node: Node, text: str, file: str, line: int) -> None:
        if _holds_address(node):  # in place, as it would differ in a second call too
            node.pop("data", None)
            node.update({"kind": "str", "value": "an address"})
        if _LITERAL.fullmatch(text) or (event.startswith("saw") and _WORDING.search(text)):
            return
        name = self._name(event, text, self._place(file, line))
        if any(first < line < last for first, last in self._branches.get(file, ())):
            self.checks["branched"].append(name)
        if event == _AFTER_A_THROW and node["kind"] in ("str", "int"):
            self.checks["after_a_throw"].append(name)
        if event == "threw" and self._last_stack:
            self.checks["origins"][name] = self._origin(text, line)
        self.values[name] = node

    def _origin(self, statement: str, line: int) -> Origin:
        """Says from which call of a statement the last exception came."""
        frames = _frames(self._tool["library"], self._last_stack)
        helpers, callee = [], ""
        for inner, outer in zip(frames, frames[1:]):
            if outer.file.endswith((*self._branches, self._file)):
                if outer.line == line:  # all that a macro is given has the macro's place
                    callee = _bare_name(inner.function)
                    break
                helpers.append((outer.file, outer.line, outer.column))
        found = _CALL.findall(_NO_CALL.sub("", statement))
        calls = [name for name in found if name in self._source]  # and not in a framework's macro
        if {"for", "while"} & set(calls) or calls.count(callee) > 1:
            return Origin(helpers=helpers, callee=None, is_one_call=False)
        is_operator = callee.startswith("operator")
        callee = callee if is_operator or callee in calls else ""
        return Origin(helpers=helpers, callee=callee, is_one_call=len(calls) + is_operator <= 1)
