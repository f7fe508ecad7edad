"""Reads the compiler's and the linker's output: which cell failed, at which line, and why."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ..core.messages import Error
from ..judge.builds import FORGOT_INCLUDE
from .cell import Cell

# Other fatal errors, such as a full disk, are not the cell's fault and must not be remembered.
_ERROR = re.compile(r":\d+: (?:error: (.*)|fatal error: (.*: No such file or directory))")
_UNDEFINED = re.compile(r"undefined reference to [`'](?!_?Py[A-Z_])(.*)'")
_STANDARD = re.compile(
    r"(member of|namespace|incomplete type|aggregate|variable) 'std\b|is defined in header '<"
)
_UNDECLARED = re.compile(r"'(\w+)' was not declared")
_ABSENT = re.compile(
    r"has no member named|is not a member of|in namespace '[^']*' does not name"
    r"|^(ATen|c10|torch|paddle)/.*No such file|^undefined reference"
)
_TYPED = re.compile(r"::(?:TestBody|SetUp|TearDown)\(\) \[with (\w+) = ([^;\]]+)")
_PRIVATE = re.compile(
    r"((?:cell|body)_[0-9a-f]{32}|^lead(?=:))|(?<![^\s:'(])[^\s:'(]*/(?:site|dist)-packages/"
)


def _error(kind: str, message: str, line: int | None, details: str) -> Error:
    """A build's error, without our own names and paths."""

    def public(text: str) -> str:
        return _PRIVATE.sub(lambda found: "cell" if found[1] else "", text)

    return {
        "type": kind,
        "message": public(message.partition("; did you mean")[0])[:2000],
        "traceback": public(details)[:4000],
        "line": line,
        "sites": [[0]],  # before anything that can happen at run time
        "kind": _kind(message, details[:4000]),
        "in_snippet": True,
    }


def _kind(message: str, details: str) -> str:
    """What the compiler's words suggest. `judge.builds` has the last word."""
    if _STANDARD.search(details):
        return FORGOT_INCLUDE
    return "absent" if _ABSENT.search(message) else "broken"


def lacks_only_python(output: str) -> bool:
    """Whether the linker misses nothing but Python's C API, which the worker has."""
    return "undefined reference" in output and not _UNDEFINED.search(output)


def _is_the_cause(later: str, first: Error, cell: Cell) -> bool:
    """An absent macro, such as AT_DISPATCH_ALL_TYPES, is reported after its arguments' errors."""
    macro, name = _UNDECLARED.match(later), _UNDECLARED.match(first["message"])
    if not macro or not name or not macro[1].isupper() or name[1].isupper():
        return False
    call = re.search(rf"\b{macro[1]}\s*\(", cell.bare)
    return bool(call and re.search(rf"\b{name[1]}\b", cell.bare[call.end() :]))


def is_about_code(output: str) -> bool:
    """False if the build failed for another reason than what it was given."""
    return bool(_ERROR.search(output) or _UNDEFINED.search(output))


def first_errors(output: str, cells: Mapping[str, Cell]) -> dict[str, Error]:
    """The first error of each cell that the output blames. A lone cell takes any blame."""
    lone = list(cells) if len(cells) == 1 else []
    if symbol := _UNDEFINED.search(output):
        return {key: _undefined(symbol[1], cells[key]) for key in lone}
    blamed = {"": lone, "lead": list(cells), **{f"cell_{key}": [key] for key in cells}}
    errors: dict[str, Error] = {}
    for file, line, _, error, _ in errors_in(output, filter(None, blamed)):
        for key in blamed[file]:
            if key not in errors or _is_the_cause(error["message"], errors[key], cells[key]):
                last = cells[key].text.rstrip().count("\n") + 1  # we close its function after that
                errors[key] = {**error, "line": min(line, last) or None}
                errors[key].pop("source", None)
    return errors


def _undefined(symbol: str, cell: Cell) -> Error:
    """The linker knows no line for a call from an inline function, so look for the name."""
    name = re.findall(r"\w+", re.split(r"[<(\[]", symbol)[0])[-1:]
    used = re.search(rf"\b{name[0]}\b", cell.bare[cell.start :]) if name else None
    line = cell.bare.count("\n", 0, cell.start + used.start()) + 1 if used else None
    return _error("LinkError", f"undefined reference to '{symbol}'", line, "")


def undefined(output: str) -> list[str]:
    """The symbols that the linker did not find."""
    return _UNDEFINED.findall(output)


def link_error(words: str, whole: bool = False) -> Error:
    """The error for a symbol that is not defined or, with `whole`, for a linker's message."""
    message = words if whole else f"undefined reference to '{words}'"
    return _error("LinkError", message, None, "")


class Found(NamedTuple):
    """An error, and the place in the user's files that led to it. `file` is empty if none did."""

    file: str
    line: int
    column: int
    error: Error
    only_if: str = ""
    """In a typed test or its fixture, a C++ condition that holds for the type at fault."""


def _with_notes(lines: list[str], at: int) -> str:
    """The error on the line `at` of the output, and the notes that follow it."""
    later = itertools.takewhile(lambda text: not _ERROR.search(text), lines[at + 1 : at + 40])
    return "".join(f"{text}\n" for text in (lines[at], *(n for n in later if " note: " in n)))


def errors_in(output: str, files: Iterable[str]) -> Iterator[Found]:
    """Each error of the output, with its place in the user's `files`.

    A template's error is blamed on the call that needs it, and a header's on its #include.
    """
    ours = re.compile(rf"(?:^|from )({'|'.join(map(re.escape, files))}):(\d+)(?::(\d+))?[:,]")
    lines, led, included, typed = output.splitlines(), None, None, None
    for at, text in enumerate(lines):
        place = ours.search(text)
        if text.startswith("In file included from"):
            included = place
        elif text.lstrip().startswith("from "):
            included = included or place
        elif re.match(r"(\S.*?: )?(In |At global scope).*:$", text):  # said once for many errors
            led, typed = None, _TYPED.search(text)
        elif re.search(r": +required from", text):
            if not typed:  # beyond that, only googletest requires it
                led, typed = place or led, _TYPED.search(text)
        elif error := _ERROR.search(text):
            blamed = led or place or included
            file, line, column = blamed.groups("1") if blamed else ("", "0", "0")
            details = _with_notes(lines, at)
            if folder := os.path.dirname(file):
                details = details.replace(f"{folder}/", "")
            found = _error("CompileError", error[1] or error[2], int(line) or None, details)
            only_if = f"std::is_same_v<{typed[1]}, {typed[2]}>" if typed else ""
            found = {**found, "source": file} if file else found
            yield Found(file, int(line), int(column), found, only_if.replace("{anonymous}::", ""))
