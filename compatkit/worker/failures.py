"""An exception as plain data: what it says, where in the snippet, and what kind it is."""

from __future__ import annotations

import ast
import functools
import itertools
import re
import types

from .program import FILENAME
from .wire import Node

_MAX_TEXT = 6000
_MEMORY = re.compile(r"can't allocate memory|out of memory|bad_alloc|Fail to alloc memory", re.I)
_NO_GPU = re.compile(
    r"not compiled with (CUDA|GPU)|No CUDA GPUs|no NVIDIA driver|No available device found"
    r"|Cannot use GPU because|'CUDA' backend\. This could",
    re.I,
)
_MISSING = re.compile(
    r"unexpected keyword|\(NotFound\) The kernel|not implemented for|\(Unimplemented\)"
    r"|The data type of .* must be .*but received"
)
_NO_ATTRIBUTE = re.compile(r"'([\w.]+)'(?: object)? has no attribute '(\w+)'")
_INSTALLED = re.compile(r"[^\s('\"]*[/\\](site-packages|dist-packages|python3\.\d+)[/\\]")
_BUILT_IN = {"int", "float", "bool", "str", "list", "tuple", "dict", "NoneType", "function"}


def describe(error: BaseException, source: str) -> Node:
    frames = []
    entry = error.__traceback__
    while entry:
        frames.append(entry)
        entry = entry.tb_next
    own = [each for each in frames if each.tb_frame.f_code.co_filename == FILENAME]
    # The worker's own wrappers are not part of the user's story.
    below = [
        each
        for each in (frames[frames.index(own[0]) :] if own else [])
        if not (each.tb_frame.f_globals.get("__package__") or "").startswith(__package__)
    ]
    try:
        message = str(error)
    except Exception:
        message = "(its message cannot be printed)"
    line = own[-1].tb_lineno if own else None
    if isinstance(error, SyntaxError) and error.filename == FILENAME:
        line, message = error.lineno, error.msg
    calls = _calls(source, min(each.tb_lineno or 1 for each in own)) if own else []
    sites = [_site(each, calls) for each in own]
    keywords = bool(sites) and any(_end(call) == sites[-1] and call.keywords for call in calls)
    stack = "".join(map(_frame_text, below[-12:]))
    in_snippet = not below or below[-1] is own[-1]
    return {
        "type": type(error).__name__,
        "message": _portable(message[:_MAX_TEXT]),
        "traceback": stack,
        "line": line,
        "sites": sites,
        "kind": _kind(error, message, source, in_snippet, keywords),
        "in_snippet": in_snippet,
    }


@functools.lru_cache(256)
def _portable(text: str) -> str:
    return _INSTALLED.sub("", text)


@functools.lru_cache(256)
def _all_calls(source: str) -> list[ast.Call]:
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]


def _calls(source: str, first: int) -> list[ast.Call]:
    """The calls from line `first` on. The lines before are often long literals, slow to parse."""
    try:
        return _all_calls("\n" * (first - 1) + source.split("\n", first - 1)[-1])
    except SyntaxError:  # that line does not start a top-level statement
        return _all_calls(source)


def _frame_text(entry: types.TracebackType) -> str:
    code = entry.tb_frame.f_code
    name = _portable(code.co_filename)
    return f'  File "{name}", line {entry.tb_lineno}, in {code.co_name}\n'


def _end(node: ast.expr) -> list[int]:
    return [node.end_lineno or 0, node.end_col_offset or 0]


def _site(entry: types.TracebackType, calls: list[ast.Call]) -> list[int]:
    """Where the failing expression ends; expressions are evaluated in the order of their ends."""
    positions = getattr(entry.tb_frame.f_code, "co_positions", None)
    if positions is None:  # before Python 3.11
        return [entry.tb_lineno]
    _, line, _, column = next(itertools.islice(positions(), entry.tb_lasti // 2, None))
    site = [line or 0, column or 0]
    # Failing to find a function and failing to call it are one place to the user.
    return next((_end(call) for call in calls if _end(call.func) == site), site)


@functools.lru_cache(256)
def _says(pattern: re.Pattern[str], message: str) -> bool:
    """Remembered, as the cases of a batch fail alike and Paddle's messages are long."""
    return bool(pattern.search(message))


def _kind(error: BaseException, message: str, source: str, in_snippet: bool, keywords: bool) -> str:
    if isinstance(error, MemoryError) or _says(_MEMORY, message):
        return "memory"
    if _says(_NO_GPU, message):
        return "no-gpu"
    if not isinstance(error, Exception) or isinstance(error, (SyntaxError, EOFError)):
        return "broken"
    if isinstance(error, NameError) and in_snippet:
        return "name"
    if isinstance(error, ImportError):
        return "absent" if re.search(r"'(torch|paddle)\b", message) else "broken"
    if isinstance(error, AttributeError):
        found = _NO_ATTRIBUTE.search(message)
        if found[1] not in _BUILT_IN and found[2] in source if found else in_snippet:
            return "absent"
    if isinstance(error, NotImplementedError) or _says(_MISSING, message):
        return "unsupported"
    # Paddle's C++ bindings report an unknown keyword like this.
    return "unsupported" if keywords and "has too many arguments" in message else "rejected"
