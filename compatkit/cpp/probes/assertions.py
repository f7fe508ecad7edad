"""The other end of `tell` in assertions.h: what googletest's assertions saw, and which failed."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import re
import subprocess
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ...core.messages import THROWS, Checks, Failure, Node, Origin
from ...core.wire import Unchecked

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
def _frames(library: str, stack: str) -> list[tuple[str, str]]:
    """Each frame's function, and its file and line if it is in the library."""
    offsets = [each for each in stack.splitlines() if each.startswith("0x")]
    try:
        command = ["addr2line", "-f", "-C", "-e", library, *offsets]
        said = subprocess.check_output(command, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        raise Unchecked("it throws, and finding where needs addr2line (install binutils)") from None
    lines = said.decode(errors="replace").splitlines()
    known = dict(zip(offsets, zip(lines[::2], lines[1::2])))
    return [known.get(each, (each, "")) for each in stack.splitlines()]


def _bare_name(function: str) -> str:
    """`reshape` for `at::Tensor::reshape(c10::ArrayRef<long>) const`."""
    if operator := re.search(r"operator(\(\)|[^\w\s(]+)", function):
        return operator[0]
    while (shorter := re.sub(r"<[^<>]*>|\[abi:\w+\]", "", function)) != function:
        function = shorter
    return "".join(re.findall(r"\w+", function.partition("(")[0])[-1:])


class Assertions:
    def __init__(self, tool: Mapping[str, Any]) -> None:
        """Two texts share no lines, so with `by_order` the values go by their number."""
        self.checks = Checks(failures=[], is_test="test" in tool, count=0, branched=[])
        self.checks.update({"origins": {}, "after_a_throw": []})
        self._library, self._columns, self._stack = tool["library"], tool.get("columns", 1), ""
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
        elif event == "thrown from":
            self._stack = text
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
            if int(at) >= 0 and _is_comparable(nodes[int(at)]):
                self._keep(event, nodes[int(at)], text, place, file, int(line))

    def _keep(self, event: str, node: Node, text: str, place: str, file: str, line: int) -> None:
        if _holds_address(node):  # in place, as it would differ in a second call too
            node.pop("data", None)
            node.update({"kind": "str", "value": "an address"})
        if _LITERAL.fullmatch(text) or (event.startswith("saw") and _WORDING.search(text)):
            return
        words = text
        if "".join(text.split()) not in self._source:  # a macro may expand to other text there
            words = "the statement" if event == "threw" else "an operand"
        name = "asserted value" if self._by_order else f"{place}: {words}"
        self._times[name] += 1
        name += f" #{self._times[name]}" if self._times[name] > 1 or self._by_order else ""
        name += THROWS if event == "threw" else ""
        if any(first < line < last for first, last in self._branches.get(file, ())):
            self.checks["branched"].append(name)
        if event == _AFTER_A_THROW and node["kind"] in ("str", "int"):
            self.checks["after_a_throw"].append(name)
        if event == "threw" and self._stack:
            self.checks["origins"][name] = self._origin(text, line)
        self.values[name] = node

    def _origin(self, statement: str, line: int) -> Origin:
        frames, files = _frames(self._library, self._stack), (*self._branches, self._file)
        helpers, callee = [], ""
        for (inner, _), (_, place) in zip(frames, frames[1:]):
            if (own := re.match(r"(.*):(\d+)", place)) and own[1].endswith(files):
                at, column = divmod(int(own[2]), self._columns)
                if at == line:  # all that a macro is given has the macro's place
                    callee = _bare_name(inner)
                    break
                helpers.append((own[1], at, column))
        # Without the calls that a framework's macro has expanded to.
        found = _CALL.findall(_NO_CALL.sub("", statement))
        calls = [name for name in found if name in self._source]
        if {"for", "while"} & set(calls) or calls.count(callee) > 1:
            return Origin(helpers=helpers, callee=None, is_one_call=False)
        is_operator = callee.startswith("operator")
        callee = callee if is_operator or callee in calls else ""
        return Origin(helpers=helpers, callee=callee, is_one_call=len(calls) + is_operator <= 1)
