"""Finds where in the user's C++ an exception came from, and raises it in Python at that place."""

from __future__ import annotations

import ast
import ctypes
import functools
import os
import re
import struct
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...core.wire import Unchecked
from ...worker.frames import SNIPPET
from .messages import COLUMNS, Place, Tool

_CHECK = re.compile(r"(?=[A-Z0-9_]+\s*\()[A-Z0-9_]*(CHECK|ASSERT|ENFORCE|THROW|ERROR)[A-Z_]*")
_WHERE = re.compile(r"\s?\[[^\s\[\]]+:\d+\]|\n(Exception raised from|frame #0).*", re.S)
"""The file and line that Paddle adds to a message, and the native stack that torch adds."""


class Frame(NamedTuple):
    """What the debugging information says of an address."""

    function: str
    file: str = ""
    line: int = 0
    column: int = 0


def library_at(address: int) -> tuple[str, int]:
    """The path of the library that holds an address, and the address at which that begins."""
    found = (ctypes.c_size_t * 4)()  # a Dl_info, which starts with those
    if not ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), found):
        return "", 0
    return os.fsdecode(ctypes.string_at(found[0])), found[1]


def frames_at(library: str, offsets: Sequence[int]) -> list[Frame]:
    """The frame for each offset in a library that we built."""
    try:
        command = ["addr2line", "-f", "-C", "-e", library, *map(hex, offsets)]
        said = subprocess.check_output(command, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        raise Unchecked("it throws, and finding where needs addr2line (install binutils)") from None
    lines, frames = said.decode(errors="replace").splitlines(), []
    for function, place in zip(lines[::2], lines[1::2]):
        known = re.match(r"(.*):(\d+)", place)
        where = (known[1], *divmod(int(known[2]), COLUMNS)) if known else ()
        frames.append(Frame(function, *where))
    return frames


def _own_places(offsets: Sequence[int], tool: Tool) -> list[tuple[int, Place]]:
    """Those offsets in the library that are in the cell or the test's file, with their places."""
    file = tool.get("file", tool["symbol"])
    frames = zip(offsets, frames_at(tool["library"], offsets))
    return [(at, (each.line, each.column)) for at, each in frames if each.file.endswith(file)]


def sites_of(stack: bytes, tool: Tool) -> list[Place]:
    """Where the user's calls on a native stack end, the outermost first."""
    offsets = []
    for (address,) in struct.iter_unpack("P", stack):
        library, base = library_at(address)
        if library == tool["library"]:
            offsets.append(address - base - 1)  # a return address is just past its call
    places = _own_places(offsets, tool)
    if "test" in tool:  # only the test's own line is wanted
        first, last = tool["lines"]
        return [(line, 0) for _, (line, _) in places if first <= line <= last][-1:]
    return [_end_of_call(offset, start, tool) for offset, start in reversed(places)]


def _end_of_call(offset: int, start: Place, tool: Tool) -> Place:
    lines = tool["bare"].encode(errors="replace").split(b"\n")

    def is_brace(line: int, column: int) -> bool:
        return line > len(lines) or lines[line - 1][column - 1 : column] == b"}"

    if not is_brace(*start):
        return tool["calls"].get(start, start)
    # g++ puts a call whose result goes into a braced list at the end of the function.
    # The code after it tells the line; column 0 says that the call is not known.
    later = _own_places(range(offset, offset + 4096, 4), tool)
    line, _ = next((place for _, place in later if not is_brace(*place)), start)
    return line, 0


def _check_macro_at(site: Place, bare: str) -> str | None:
    """The name of the macro, such as TORCH_CHECK, that a cell has at this place."""
    line, column = site
    found = _CHECK.match("".join(bare.split("\n")[line - 1 : line]), column - 1)
    return found[0] if found and column else None


def raise_in_python(thrown: dict[str, bytes], tool: Tool) -> None:
    """Raises a C++ exception again, under Python frames that stand at the user's calls.

    It is then described like any other, so two sides that throw at different calls differ.
    """
    name, sites = thrown["thrown"].decode(), sites_of(thrown["stack"], tool)
    message = _WHERE.sub("", thrown.get("what", b"").decode(errors="replace"))
    if sites and (macro := _check_macro_at(sites[-1], tool["bare"])):
        # Each framework words a failed check its own way, which must not read as "both reject".
        print(message)
        name, message = "AssertionError", f"the cell's own {macro} failed"

    def throw() -> None:
        raise type(name, (Exception,), {})(message)

    call: Any = throw
    for line, column in reversed(sites):
        tree = ast.parse("call()", mode="eval")
        for node in ast.walk(tree):
            vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=column)
        code = compile(tree, SNIPPET, "eval").replace(co_name="cell")
        call = functools.partial(eval, code, {"call": call})
    call()
