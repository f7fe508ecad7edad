"""Adds to an exception what only the text tells: how early its place runs, and if in a loop."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..core.messages import Error
from ..core.observation import Observation
from .cell import Cell

_LOOP = re.compile(r"\b(?:for|while)\s*(?=\()|\bdo\s*(?=\{)")
_MACRO = re.compile(r"#\s*define\s+(\w+)\(")
_FRAMEWORK_NAME = re.compile(r"\b(at|c10|torch|paddle)::.")


def _skip(cell: Cell, pairs: dict[int, int], start: int, stop: int) -> list[int]:
    """The offsets from `start` that are outside any further brackets."""
    offsets = []
    while start < min(stop, len(cell.bare)):
        offsets.append(start)
        start = pairs.get(start, start) + 1
    return offsets


def _order(cell: Cell, pairs: dict[int, int], offset: int) -> list[int]:
    """A key that sorts places as g++ runs them: from left to right, but arguments in reverse."""
    key = []
    for start, end in sorted(pairs.items()):
        if start < offset < end:
            commas = sum(cell.bare[at] == "," for at in _skip(cell, pairs, start + 1, offset))
            key += [start, -commas if cell.bare[start] == "(" else 0]
    return [*key, offset]


def _is_in_loop(cell: Cell, pairs: dict[int, int], offset: int) -> bool:
    for loop in _LOOP.finditer(cell.bare, 0, offset):
        outside = _skip(cell, pairs, loop.end(), offset)
        # Its statement ends at a semicolon, or with a block.
        if not any(cell.bare[at] == ";" or _ends_block(cell, pairs, at, offset) for at in outside):
            return True
    return False


def _ends_block(cell: Cell, pairs: dict[int, int], at: int, offset: int) -> bool:
    end = pairs.get(at, offset)
    is_block = cell.bare[at] == "{" and end < offset
    return is_block and not re.match(r"\s*(else|while|catch)\b", cell.bare[end + 1 :])


def _ends_in_framework_name(text: str) -> bool:
    return bool(_FRAMEWORK_NAME.search(re.split(r"[^\w:]", text.rstrip())[-1]))


def _vagueness(cell: Cell, pairs: dict[int, int], offsets: list[int]) -> str:
    """Why the innermost place may stand for several calls, or empty if it cannot."""
    if any(_is_in_loop(cell, pairs, offset) for offset in offsets):
        return "inside a loop"
    # The compiler places all of a macro at its name, and a call at its bracket.
    name = re.match(r"\w*", cell.bare[offsets[-1] :])
    if name and (name[0].isupper() or name[0] in _MACRO.findall(cell.bare)):
        return f"inside the macro {name[0]}"
    opening = next((start for start, end in pairs.items() if end == offsets[-1]), offsets[-1])
    if cell.reads_own_headers and not _ends_in_framework_name(cell.bare[:opening]):
        return "in a call that may lead into your own header"
    return ""


def placed(error: Error, cell: Cell) -> Error:
    """A thrown error with its `order`, and `vague` if its place may stand for several calls."""
    if not (offsets := [cell.offset(*site) for site in error["sites"] if len(site) == 2]):
        return error
    if any(not column for _, column in error["sites"]):
        return {**error, "order": [], "vague": "inside a braced list"}
    pairs = cell.closers() or {}
    order = [_order(cell, pairs, offset) for offset in offsets]
    return {**error, "order": order, "vague": _vagueness(cell, pairs, offsets)}


def note_loops(seen: Observation, text_of: Callable[[str], Cell | None]) -> None:
    """Forgets which call an expected exception came from, if that is in a helper's loop."""
    for origin in (seen.extra or {}).get("origins", {}).values():
        for file, line, column in origin["helpers"]:
            cell = text_of(file)
            if cell and _is_in_loop(cell, cell.closers() or {}, cell.offset(line, column)):
                origin.update(callee=None, is_one_call=False)
