"""Where a call stands in the source, and whose file that is."""

from __future__ import annotations

import ast
import dis
import functools
import itertools
import linecache
import os
import site
import sys
import sysconfig
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..core import lines
from ..core.syntax import parse
from ..worker.files import FILES

_KIT = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INSTALLED = (
    *(each for each in sys.path if each.endswith(("site-packages", "dist-packages"))),
    *site.getsitepackages(),
    site.getusersitepackages(),
    sysconfig.get_path("stdlib"),
)
_AUGMENTING = {
    bytes([each.opcode, each.arg or 0])
    for sign in ("+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>")
    for each in dis.get_instructions(compile(f"x {sign}= y", "", "exec"))
    if each.opname == "BINARY_OP"
}
SHOWN_AS: dict[str, tuple[str, lines.Spans]] = {}
"""For code that is not compiled from a file as it stands: its name in a report, and its spans."""


class Place(NamedTuple):
    file: str
    cell: int
    """In a notebook file; otherwise 0."""
    line: int
    source: str

    def __str__(self) -> str:
        cell = f"cell {self.cell}, " if self.cell else ""
        return f"{self.file}, {cell}line {self.line}"


def is_kit(filename: str) -> bool:
    return filename.startswith(_KIT)


def passes_on(frame: FrameType) -> bool:
    """Whether it is one of our wrappers, which stands between the program and torch."""
    return "WRAPS_TORCH" in frame.f_globals


@functools.lru_cache(4096)
def is_own(filename: str) -> bool:
    """Whether it is the user's, and not an installed package's."""
    return not filename.startswith((_KIT, "<frozen", *_INSTALLED))


def _cell(filename: str) -> str:
    """Such as "In[3]" for a cell of the running notebook; otherwise ""."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not shell:
        return ""
    if hasattr(shell.compile, "format_code_name"):
        found = shell.compile.format_code_name(filename)
        return str(found[1]) if found else ""
    text = "".join(linecache.getlines(filename)).strip()  # IPython 7 keeps no cell's number
    history = list(enumerate(shell.history_manager.input_hist_parsed))
    return next(
        (f"In[{at}]" for at, cell in reversed(history) if text and cell.strip() == text), ""
    )


def _name(filename: str) -> str:
    if cell := _cell(filename):
        return cell
    filename, cwd = map(str, FILES.public((filename, os.getcwd())))
    home = next((f for f in (*_INSTALLED, cwd) if filename.startswith(f + os.sep)), "")
    return filename[len(home) + 1 :].replace(os.sep, "/") if home else filename


def place(filename: str, line: int) -> Place:
    name, spans = SHOWN_AS.get(filename) or (_name(filename), [])
    return Place(name, *lines.locate(spans, line), linecache.getline(filename, line).strip())


@functools.lru_cache(64)
def _tree(text: str) -> ast.Module:
    return parse(text) or ast.Module([], [])


def tree(filename: str) -> ast.Module:
    return _tree("".join(linecache.getlines(filename)))


@functools.lru_cache(16)
def _by_end(module: ast.Module) -> dict[tuple[Any, Any], list[ast.AST]]:
    found: dict[tuple[Any, Any], list[ast.AST]] = {}
    for node in ast.walk(module):
        if isinstance(node, (ast.Call, ast.BinOp, ast.Compare)):
            found.setdefault((node.end_lineno, node.end_col_offset), []).append(node)
    return found


@functools.lru_cache(8192)
def _site(filename: str, code: CodeType, offset: int) -> tuple[Place, Any]:
    line, last, column, end = next(itertools.islice(code.co_positions(), offset // 2, None))
    ending: list[Any] = _by_end(tree(filename)).get((last, end), [])
    # In a chain over several lines, Python starts a method's position at its name.
    nodes = [n for n in ending if (n.lineno, n.col_offset) == (line, column)] or [
        n for n in ending if isinstance(n, ast.Call) and n.func.end_lineno == line != n.lineno
    ]
    return place(filename, line or code.co_firstlineno), nodes[0] if nodes else None


def site_of(frame: FrameType) -> tuple[Place, Any]:
    """What the frame is doing now, with its syntax if that is a call or an operator."""
    return _site(frame.f_code.co_filename, frame.f_code, frame.f_lasti)


def drops_result(frame: FrameType) -> bool:
    """Whether the call that the frame is making is a statement of its own."""
    later = (dis.opname[op] for op in frame.f_code.co_code[frame.f_lasti + 2 :: 2])
    is_early = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "PRECALL"
    passed = ("CACHE", "CALL") if is_early else ("CACHE",)
    return next(op for op in later if op not in passed) == "POP_TOP"


def is_augmenting(frame: FrameType) -> bool:
    """Whether the frame is running `+=` or the like."""
    return frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] in _AUGMENTING


def keywords(node: Any) -> set[str]:
    """Those that are written out in a call."""
    return {each.arg for each in getattr(node, "keywords", ()) if each.arg}


def own_caller(frame: FrameType | None) -> Place | None:
    """The user's line that led to a frame of an installed package."""
    if frame and is_own(frame.f_code.co_filename):
        return None
    while frame and not is_own(filename := frame.f_code.co_filename):
        frame = None if is_kit(filename) and not passes_on(frame) else frame.f_back
    return site_of(frame)[0] if frame else None
