"""Reads the stack: which frame is the program's, and what it is doing there."""

from __future__ import annotations

import ast
import dis
import functools
import itertools
import linecache
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from ...core.syntax import parse
from ...worker.bytecode import operation_at
from ...worker.frames import OURS, is_wrapper
from ..places import Place, is_own, place

_DISPATCH = ("__torch_function__", "handle_torch_function")
"""The functions through which torch passes a call to a mode or a subclass."""
_ATTRIBUTE_ACCESS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR", "IMPORT_FROM"}
NOT_PROGRAMS: set[str] = set()
"""The files that `is_programs` has ruled out, as it is asked for each attribute that is read."""


def module_name(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _passes_on(frame: FrameType, package: str) -> bool:
    """Whether it only passes a call on, as `contextlib`, `copy` and our wrappers do."""
    if frame.f_code.co_name in _DISPATCH or is_wrapper(frame):
        return True
    is_pythons = package in sys.stdlib_module_names or package == "typing_extensions"
    return is_pythons and not is_own(frame.f_code.co_filename)


def is_programs(frame: FrameType) -> bool:
    """Whether it runs the user's code or a package's, and not torch's, Python's or ours."""
    filename = frame.f_code.co_filename
    if filename in NOT_PROGRAMS:
        return False
    package = module_name(frame).partition(".")[0]
    if not (package == "torch" or filename.startswith(OURS) or _passes_on(frame, package)):
        return True
    if filename != "<string>" and frame.f_code.co_name not in _DISPATCH:  # these may be anyone's
        NOT_PROGRAMS.add(filename)
    return False


def stack() -> Iterator[FrameType]:
    """The program's frames that are running, the innermost first."""
    return (frame for frame, _ in traceback.walk_stack(sys._getframe()) if is_programs(frame))


def split(frame: Any) -> tuple[FrameType | None, list[FrameType]]:
    """The program's frame that is calling torch, and torch's frames, the outermost first.

    There is no such frame if the call is our own.
    """
    inside = []
    while frame:
        package = module_name(frame).partition(".")[0]
        if not _passes_on(frame, package):
            if package != "torch":
                break
            inside.append(frame)
        frame = frame.f_back
    is_ours = frame and frame.f_code.co_filename.startswith(OURS)
    return None if is_ours else frame, inside[::-1]


def own_caller(frame: FrameType) -> Place | None:
    """The user's line that led to a frame of an installed package."""
    if is_own(frame.f_code.co_filename):
        return None
    while frame.f_back and (is_wrapper(frame) or not frame.f_code.co_filename.startswith(OURS)):
        frame = frame.f_back
        if is_own(frame.f_code.co_filename):
            return place_of(frame)
    return None


def syntax_tree(filename: str) -> ast.Module:
    """A file's tree, which is empty if it has no source."""
    return _parsed("".join(linecache.getlines(filename)))


@functools.lru_cache(64)
def _parsed(text: str) -> ast.Module:
    return parse(text) or ast.Module([], [])


@functools.lru_cache(16)
def _calls_by_end(module: ast.Module) -> dict[tuple[Any, Any], list[Any]]:
    found = defaultdict(list)
    for node in ast.walk(module):
        if isinstance(node, (ast.Call, ast.BinOp, ast.Compare)):
            found[node.end_lineno, node.end_col_offset].append(node)
    return found


def _position(code: CodeType, offset: int) -> tuple[Any, ...]:
    """An instruction's first and last line, and its first and last column."""
    return next(itertools.islice(code.co_positions(), offset // 2, None))


@functools.lru_cache(8192)
def _locate(filename: str, code: CodeType, offset: int) -> tuple[Place, Any]:
    line, last_line, column, last_column = _position(code, offset)
    ending = _calls_by_end(syntax_tree(filename)).get((last_line, last_column), [])
    exact = [node for node in ending if (node.lineno, node.col_offset) == (line, column)]
    # In a chain over several lines, Python starts a method's position at its name.
    chained = [n for n in ending if isinstance(n, ast.Call) and n.func.end_lineno == line]
    nodes = exact or [node for node in chained if node.lineno != line]
    return place(filename, line or code.co_firstlineno), nodes[0] if nodes else None


def place_of(frame: FrameType) -> Place:
    """The line of what the frame is doing now."""
    return _locate(frame.f_code.co_filename, frame.f_code, frame.f_lasti)[0]


def syntax_of(frame: FrameType) -> Any:
    """The node of the call or operator that the frame is running; None for anything else."""
    return _locate(frame.f_code.co_filename, frame.f_code, frame.f_lasti)[1]


def keywords(node: Any) -> frozenset[str]:
    """Those that are written out in a call's node."""
    return frozenset(each.arg for each in getattr(node, "keywords", ()) if each.arg)


def operation(frame: FrameType) -> str:
    """The name of the instruction that the frame is running."""
    return operation_at(frame.f_code, frame.f_lasti)


def next_operation(frame: FrameType) -> str:
    """The name of the instruction that gets the result of the running one."""
    later = (dis.opname[each] for each in frame.f_code.co_code[frame.f_lasti + 2 :: 2])
    passed = ("CACHE", "CALL") if operation(frame) == "PRECALL" else ("CACHE",)
    return next(each for each in later if each not in passed)


def names_attribute(frame: FrameType) -> bool:
    """Whether the frame runs `a.b`. With `hasattr` and the like, an absent name may be no error."""
    return operation(frame) in _ATTRIBUTE_ACCESS


def calls_attribute(frame: FrameType) -> bool:
    """Whether a bracket follows the attribute that the frame is reading."""
    _, line, _, column = _position(frame.f_code, frame.f_lasti)
    text = linecache.getline(frame.f_code.co_filename, line or 0)
    return text.encode()[column or 0 :].startswith(b"(")
