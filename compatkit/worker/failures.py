"""An exception as plain data: what it says, where the user's code stopped, and who raised it."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import itertools
import linecache
import os
import re
import types
from collections.abc import Iterator
from typing import Any

from ..core.messages import Call, Error
from .adapters.base import Adapter
from .files import FILES
from .frames import OURS, SNIPPET, is_wrapper, owner
from .program import has_loop
from .values import find

_MAX_TEXT = 6000
_MEMORY = re.compile(r"can't allocate memory|out of memory|bad_alloc|Fail to alloc memory", re.I)
_NO_GPU = re.compile(
    r"not compiled with (CUDA|GPU)|No CUDA GPUs|no NVIDIA driver|No available device found"
    r"|Cannot use GPU because|'CUDA' backend\. This could|Cannot access accelerator"
    r"|requires (a )?CUDA|without ATen_cuda|dummy base class|no attribute '_cuda_"
    r"|on a CUDA device but torch.cuda.is_available",
    re.I,
)
_NO_DEVICE = re.compile(
    r"not linked with support for \w+ devices|not compiled with [A-Z]{3,}"
    r"|start of device string: (npu|mlu|musa|tpu|gcu|sdaa)"  # which a plug-in would add
    r"|'(?!\w*(CPU|Meta|Sparse|Quantized|Nested))\w+' backend\. This could"
)
_NO_KERNEL = re.compile(
    r"\(NotFound\) The kernel|not implemented for|\(Unimplemented\)"
    r"|The data type of [^\n]{,200} must be [^\n]{,400}but received"
)
_ENFORCED = re.compile(r"\(at (/paddle|\.\.|[A-Z]:\\)")
"""The place in its C++ that Paddle adds to a message."""
_MISFIT = re.compile("positional argument|multiple values")
_GIVEN = re.compile(r"invalid combination of arguments - got \(([^)]*)\)(.*)", re.S)
_OUR_FRAMES = re.compile(rf"(?m)^ *{re.escape(OURS)}.*\n")
"""Paddle puts the whole stack into some messages."""
_INSTALLED = re.compile(r"(?<![^\s('\"])[^\s('\"]*[/\\](?:site|dist)-packages[/\\]")
_BUILT_IN = (int, float, str, list, tuple, dict, type(None), types.FunctionType)
_RAISES = {dis.opmap["RAISE_VARARGS"], dis.opmap["RERAISE"]}
_MAY_FAIL = (
    "CALL", "BINARY", "INPLACE", "UNARY", "COMPARE", "STORE_SUBSCR", "STORE_SLICE", "LOAD_ATTR",
    "LOAD_METHOD", "RAISE", "UNPACK",
)  # fmt: skip
_VARIABLE_LOADS = ("LOAD_NAME", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF")
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
"""Before Python 3.12 these have frames of their own."""


def site(code: types.CodeType, offset: int, line: int) -> list[int]:
    """Where an instruction's expression ends; expressions run in the order of their ends."""
    if not hasattr(code, "co_positions"):  # before Python 3.11
        return [line]
    _, end, _, column = next(itertools.islice(code.co_positions(), offset // 2, None))
    return [end or line, column or 0]


def sites(code: types.CodeType) -> Iterator[tuple[int, list[int]]]:
    """The offset and site of each instruction that may call a framework."""
    line = code.co_firstlineno
    for each in dis.get_instructions(code):
        end = getattr(each, "positions", None)
        line = (end.end_lineno if end else each.starts_line) or line
        if each.opname.startswith(_MAY_FAIL):
            yield each.offset, [line, end.end_col_offset or 0] if end else [line]


def users_frames(error: BaseException) -> list[types.TracebackType]:
    """The frames outside the frameworks and Python, a comprehension standing for its function."""
    found: list[types.TracebackType] = []
    for entry in _entries(error):
        if owner(entry.tb_frame) in ("user", "package"):
            if entry.tb_frame.f_code.co_name in COMPREHENSIONS:
                del found[-1:]
            found.append(entry)
    return found


def _entries(error: BaseException) -> list[types.TracebackType]:
    """NumPy's frames are left out where a framework calls it."""
    entries: list[types.TracebackType] = []
    entry = error.__traceback__
    while entry:
        in_numpy = str(entry.tb_frame.f_globals.get("__name__")).startswith("numpy.")
        if not (in_numpy and entries and owner(entries[-1].tb_frame) == "framework"):
            entries.append(entry)
        entry = entry.tb_next
    return entries


def is_ours(error: BaseException) -> bool:
    """Whether our own code failed, rather than a call that it was passing on."""
    last = _entries(error)[-1]
    frame = last.tb_frame
    if owner(frame) != "kit" or isinstance(error, (SyntaxError, MemoryError, RecursionError)):
        return False
    return not _passes_on(last)


def _passes_on(entry: types.TracebackType) -> bool:
    """Whether a frame of ours raised on purpose, or was calling a function that it was handed."""
    frame, variables = entry.tb_frame, set()
    line, operation = None, ""
    for each in dis.get_instructions(frame.f_code):
        if each.offset > entry.tb_lasti:
            break
        line = dict(dis.findlinestarts(frame.f_code)).get(each.offset, line)
        operation = each.opname
        if line == entry.tb_lineno and operation.startswith(("LOAD_FAST", "LOAD_DEREF")):
            variables.update(each.argval if isinstance(each.argval, tuple) else [each.argval])
    if operation == "CALL_FUNCTION_EX" and is_wrapper(frame):  # f(*args, **kwargs)
        return True
    if "CALL" in operation:
        return any(callable(frame.f_locals.get(name)) for name in variables)
    return "RAISE" in operation


def _cause(error: BaseException) -> BaseException:
    """A package that imports lazily reports whatever went wrong as an ImportError of its own."""
    while isinstance(error, ImportError) and error.__cause__ and error.__cause__.__traceback__:
        error = error.__cause__
    return error


def describe(error: BaseException) -> Error:
    entries = _entries(error)
    # Our wrappers are not part of the user's story.
    story = [each for each in entries if owner(each.tb_frame) != "kit"]
    users = users_frames(error)
    try:
        message = _OUR_FRAMES.sub("", str(_cause(error))[:_MAX_TEXT])
    except Exception:
        message = "(its message cannot be printed)"
    stack = [
        [file_name(code.co_filename), *site(code, each.tb_lasti, each.tb_lineno or 0)]
        for each in users
        for code in [each.tb_frame.f_code]
    ]
    own = [each for each in users if each.tb_frame.f_code.co_filename == SNIPPET]
    line = own[-1].tb_lineno if own else None
    if isinstance(error, SyntaxError) and error.filename == SNIPPET:
        line, message = error.lineno, error.msg
    in_users = not story or owner(story[-1].tb_frame) == "user"
    described: Error = {
        "type": type(_cause(error)).__name__,
        "message": _portable(message),
        "traceback": "".join(map(_frame_text, story[-12:])),
        "line": line,
        "sites": [place[1:] for place in stack if place[0] == SNIPPET],  # type: ignore[misc]
        "stack": stack,
        "kind": _kind(error, message, story, in_users),
        "in_snippet": in_users,
        "by": _raised_by(error, message, entries, story),
        "misfit": isinstance(error, TypeError) and _says(_MISFIT, message),
        "repeats": len(users) > 1 or any(has_loop(each.tb_frame.f_code) for each in users),
    }
    if not hasattr(types.CodeType, "co_positions"):
        described["order"], described["vague"] = [], "Python before 3.11 records only the line"
    mine = [each for each in users if owner(each.tb_frame) == "user"]
    if mine and (file := mine[-1].tb_frame.f_code.co_filename) != SNIPPET:
        text = linecache.getline(file, mine[-1].tb_lineno).strip()
        described["source"] = f"{file_name(file)}, line {mine[-1].tb_lineno}: {text}"
    return described


@functools.lru_cache(1024)
def _names_in(code: types.CodeType, offset: int) -> list[str]:
    """Those loaded by the expression that an instruction completes. Needs Python 3.11."""
    spans: dict[int, Any] = {}
    for each in dis.get_instructions(code):
        if (at := getattr(each, "positions", None)) and None not in at:
            spans[each.offset] = (
                (at.lineno, at.col_offset),
                (at.end_lineno, at.end_col_offset),
                each,
            )
    if not (before := [at for at in spans if at <= offset]):
        return []
    start, end, _ = spans[before[-1]]
    inside = (each for low, high, each in spans.values() if start <= low and high <= end)
    loads = (each for each in inside if each.opname.startswith(_VARIABLE_LOADS))
    return sorted({each.argval for each in loads if isinstance(each.argval, str)})


def shapes_at(error: BaseException, adapter: Adapter) -> dict[str, list[int]]:
    """Of the tensors that the failing expression of the user's names."""
    found = {}
    for entry in users_frames(error)[-1:]:
        frame = entry.tb_frame
        for name in _names_in(frame.f_code, entry.tb_lasti):
            value: Any = frame.f_locals.get(name, frame.f_globals.get(name))
            if adapter.is_tensor(value):
                with contextlib.suppress(Exception):
                    found[name] = list(map(int, value.shape))
    return found


def rejected_call(error: BaseException, adapter: Adapter) -> Call:
    """Native code has no frame, so this needs the wrappers of `probes.calls` in place."""
    entries = _entries(error)
    last = max((at for at, each in enumerate(entries) if _is_outside(each)), default=-1)
    if entries[last + 1 :]:
        name, given = _arguments(entries[last + 1].tb_frame)
    else:
        frames = (each.tb_frame for each in users_frames(error))
        name, given = "", [value for frame in frames for value in frame.f_locals.values()]
    tensors = [tensor for _, tensor in find(adapter.tensor_types, given)]
    for _, layer in find(adapter.module_types, given):
        tensors += [weight for _, weight, _ in adapter.own_weights(layer)]
    members = (
        each for value in given for each in (value if isinstance(value, (list, tuple)) else [value])
    )
    return {
        "name": name.strip("_").lower(),
        # Sorted, as a Linear's weight is transposed on one side.
        "tensors": [f"{adapter.dtype_name(t.dtype)}{sorted(map(int, t.shape))}" for t in tensors],
        "plain": [str(each)[:100] for each in members if name and type(each) in (int, float, str)],
    }


def _arguments(frame: types.FrameType) -> tuple[str, list[Any]]:
    """The name of the function or layer that a frame runs or wraps, and its arguments."""
    known, described = frame.f_locals, inspect.getargvalues(frame)
    given = [known.get(name) for name in described.args]
    given += known.get(described.varargs or "", ())
    given += known.get(described.keywords or "", {}).values()
    if given and hasattr(type(given[0]), "forward"):
        return type(given[0]).__name__, given
    closure = (known.get(name) for name in frame.f_code.co_freevars if is_wrapper(frame))
    wrapped = next(filter(inspect.isroutine, closure), None)
    return getattr(wrapped, "__name__", frame.f_code.co_name), given


def _raised_by(
    error: BaseException,
    message: str,
    entries: list[types.TracebackType],
    story: list[types.TracebackType],
) -> str:
    """A call into native code has no frame, so there it takes a sign from the error itself."""
    if not story or isinstance(error, OSError):
        return "other"
    last = max((at for at, each in enumerate(story) if _is_outside(each)), default=-1)
    if inside := [each for each in story[last + 1 :] if owner(each.tb_frame) == "framework"]:
        reads_a_file = any(each.tb_frame.f_code.co_name == "load" for each in inside[:2])
        return "other" if reads_a_file else "framework"
    frame = story[-1].tb_frame
    if owner(frame) != "user":
        raises = frame.f_code.co_code[story[-1].tb_lasti] in _RAISES
        if raises or owner(frame) == "python":
            return "other"
    elif frame.f_code.co_code[story[-1].tb_lasti] in _RAISES:
        return "user"
    below = entries[entries.index(story[-1]) :]
    relayed = any("WRAPS_THE_FRAMEWORK" in each.tb_frame.f_globals for each in below)
    return "framework" if relayed or _says(_ENFORCED, message) else ""


def _is_outside(entry: types.TracebackType) -> bool:
    return owner(entry.tb_frame) in ("user", "package")


def file_name(file: str) -> str:
    if not os.path.isabs(file):
        return file
    return _portable(FILES.public(file)).removeprefix(os.path.join(FILES.public(os.getcwd()), ""))


@functools.lru_cache(256)
def _portable(text: str) -> str:
    return _INSTALLED.sub("", text).replace(os.path.dirname(os.__file__) + os.sep, "")


def _frame_text(entry: types.TracebackType) -> str:
    code = entry.tb_frame.f_code
    return f'  File "{_portable(code.co_filename)}", line {entry.tb_lineno}, in {code.co_name}\n'


@functools.lru_cache(256)
def _says(pattern: re.Pattern[str], message: str) -> bool:
    """Remembered, as the cases of a batch fail alike and Paddle's messages are long."""
    return bool(pattern.search(message))


def _passes_keywords(entry: types.TracebackType) -> bool:
    """Whether the call that failed was given any argument by name."""
    ran = [
        each
        for each in dis.get_instructions(entry.tb_frame.f_code)
        if each.offset <= entry.tb_lasti
    ]
    return any("KW" in each.opname or each.opname == "DICT_MERGE" for each in ran[-3:])


def _lacks_keyword(message: str, story: list[types.TracebackType]) -> bool:
    if "unexpected keyword" in message:
        return True
    if given := _GIVEN.search(message):  # torch lists what it got, and then what it takes
        return any(f" {name}" not in given[2] for name in re.findall(r"\b(\w+)=", given[1]))
    outside = list(filter(_is_outside, story))
    # Paddle's C++ bindings report an unknown keyword like this.
    return "has too many arguments" in message and any(map(_passes_keywords, outside[-1:]))


def _kind(
    error: BaseException, message: str, story: list[types.TracebackType], in_users: bool
) -> str:
    if isinstance(error, MemoryError) or _says(_MEMORY, message):
        return "memory"
    if _says(_NO_GPU, message):
        return "no-gpu"
    if _says(_NO_DEVICE, message):
        return "no-device"
    if isinstance(error, SystemExit):
        return "exit"
    if not isinstance(error, Exception) or isinstance(error, (SyntaxError, EOFError)):
        return "broken"
    if isinstance(error, NameError) and in_users:
        return "unbound" if "'paddle'" in message else "name"
    if isinstance(error, ImportError):
        if (cause := _cause(error)) is not error:
            return _kind(cause, str(cause), _entries(cause), False)
        return "absent" if re.search(r"'(torch|paddle)\b", message) else "broken"
    if isinstance(error, AttributeError) and story:
        asked = _is_outside(story[-1]) or story[-1].tb_frame.f_code.co_name == "__getattr__"
        of_built_in = any(message.startswith(f"'{kind.__name__}' object") for kind in _BUILT_IN)
        if asked and not of_built_in:
            return "absent"
    if _lacks_keyword(message, story):
        return "keyword"
    if isinstance(error, NotImplementedError) or _says(_NO_KERNEL, message):
        return "unsupported"
    return "rejected"
