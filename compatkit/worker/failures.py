"""Describes an exception as plain data: its message, where the code stopped, and who raised it."""

from __future__ import annotations

import contextlib
import functools
import inspect
import linecache
import os
import re
import types
from types import TracebackType
from typing import Any

from ..core.messages import Call, Error
from . import bytecode
from .adapters.base import Adapter
from .files import FILES
from .frames import (
    INPUT,
    OURS,
    PLACES,
    SNIPPET,
    framework_classes,
    is_layer_class,
    is_ours,
    is_wrapper,
    owner,
    wraps_the_framework,
)
from .values import find

COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
"""Before Python 3.12 these have frames of their own."""

_MAX_TEXT = 6000
_OUR_FRAMES = re.compile(rf"(?m)^ *{re.escape(OURS)}.*\n")
"""Paddle puts the whole stack into some messages."""
_INSTALLED = re.compile(r"(?<![^\s('\"])[^\s('\"]*[/\\](?:site|dist)-packages[/\\]")
_BUILT_IN = (int, float, str, list, tuple, dict, type(None), types.FunctionType)

# How the frameworks and Python word some kinds of error.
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
_FROM_PADDLES_CPP = re.compile(r"\(at (/paddle|\.\.|[A-Z]:\\)")
_WRONG_ARGUMENT_COUNT = re.compile("positional argument|multiple values")
_GOT_AND_TAKES = re.compile(r"invalid combination of arguments - got \(([^)]*)\)(.*)", re.S)


# Frames


def _entries(error: BaseException) -> list[TracebackType]:
    """The traceback, outermost first. NumPy's frames are left out where a framework calls it."""
    entries: list[TracebackType] = []
    entry = error.__traceback__
    while entry:
        in_numpy = str(entry.tb_frame.f_globals.get("__name__")).startswith("numpy.")
        if not (in_numpy and entries and _owner(entries[-1]) == "framework"):
            entries.append(entry)
        entry = entry.tb_next
    return entries


def _owner(entry: TracebackType) -> str:
    return owner(entry.tb_frame)


def _is_callers(entry: TracebackType) -> bool:
    """Whether the frame is of code that uses a framework: the user's, or another package's."""
    return _owner(entry) in ("user", "package")


def _below_the_callers(entries: list[TracebackType]) -> list[TracebackType]:
    last = max((at for at, each in enumerate(entries) if _is_callers(each)), default=-1)
    return entries[last + 1 :]


def _is_raise(entry: TracebackType) -> bool:
    """Whether the frame stopped at a `raise` or an `assert` of its own."""
    return "RAISE" in bytecode.operation_at(entry.tb_frame.f_code, entry.tb_lasti)


def users_frames(error: BaseException) -> list[TracebackType]:
    """The frames outside the frameworks and Python, a comprehension standing for its function."""
    found: list[TracebackType] = []
    for entry in filter(_is_callers, _entries(error)):
        if entry.tb_frame.f_code.co_name in COMPREHENSIONS:
            del found[-1:]
        found.append(entry)
    return found


def is_our_fault(error: BaseException) -> bool:
    """Whether our own code failed, rather than a call that it was passing on."""
    last = _entries(error)[-1]
    frame = last.tb_frame
    if not is_ours(frame) or isinstance(error, (SyntaxError, MemoryError, RecursionError)):
        return False
    operation = bytecode.operation_at(frame.f_code, last.tb_lasti)
    if "CALL" not in operation:
        return not _is_raise(last)
    if operation == "CALL_FUNCTION_EX" and is_wrapper(frame):  # f(*args, **kwargs)
        return False
    # What a wrapper passes a call on to, it holds in a variable.
    variables = bytecode.variables_on_line(frame.f_code, last.tb_lineno)
    return not any(callable(frame.f_locals.get(name)) for name in variables)


# The description


def describe(error: BaseException) -> Error:
    """All that every run reports of an error."""
    entries, users = _entries(error), users_frames(error)
    shown = [each for each in entries if not is_ours(each.tb_frame)]
    message, stack = _message(error), list(map(_place, users))
    in_snippet = [each for each in users if each.tb_frame.f_code.co_filename == SNIPPET]
    line = in_snippet[-1].tb_lineno if in_snippet else None
    if isinstance(error, SyntaxError) and error.filename == SNIPPET:
        line, message = error.lineno, error.msg
    by = _raised_by(error, message, entries, shown)
    # The words of the user's own `raise` say nothing of a framework, unless it passes an error on.
    wording = _message(error.__context__) if by == "user" else message
    described: Error = {
        "type": type(_cause(error)).__name__,
        "message": _without_folders(message),
        "traceback": "".join(map(_frame_text, shown[-12:])),
        "line": line,
        "sites": [place[1:] for place in stack if place[0] == SNIPPET],
        "stack": stack,
        "kind": _kind(error, wording, shown),
        "in_snippet": not shown or _owner(shown[-1]) == "user",
        "by": by,
        "misfit": isinstance(error, TypeError) and _says(_WRONG_ARGUMENT_COUNT, wording),
        "repeats": len(users) > 1 or any(bytecode.has_loop(e.tb_frame.f_code) for e in users),
    }
    if not hasattr(types.CodeType, "co_positions"):
        described["order"], described["vague"] = [], "Python before 3.11 records only the line"
    last = next((each for each in reversed(users) if _owner(each) == "user"), None)
    if last:
        described["expression"] = bytecode.expression_at(last.tb_frame.f_code, last.tb_lasti)[:200]
    if last and (file := last.tb_frame.f_code.co_filename) != SNIPPET:
        text = linecache.getline(file, last.tb_lineno).strip()
        place = _place_in_input(last) or f"{file_name(file)}, line {last.tb_lineno}"
        described["source"] = f"{place}: {text}"
    return described


def _cause(error: BaseException) -> BaseException:
    """A package that imports lazily reports whatever went wrong as an ImportError of its own."""
    while isinstance(error, ImportError) and error.__cause__ and error.__cause__.__traceback__:
        error = error.__cause__
    return error


def _message(error: BaseException | None) -> str:
    try:
        return "" if error is None else _OUR_FRAMES.sub("", str(_cause(error))[:_MAX_TEXT])
    except Exception:
        return "(its message cannot be printed)"


def _place(entry: TracebackType) -> list[Any]:
    code = entry.tb_frame.f_code
    return [file_name(code.co_filename), *bytecode.site(code, entry.tb_lasti, entry.tb_lineno or 0)]


def file_name(file: str) -> str:
    """A file's name as the user knows it, alike on every side."""
    if not os.path.isabs(file):
        return file
    cwd = os.path.join(FILES.public(os.getcwd()), "")
    return _without_folders(FILES.public(file)).removeprefix(cwd)


@functools.lru_cache(256)
def _without_folders(text: str) -> str:
    """`text` without the folders in which Python and its packages are installed."""
    return _INSTALLED.sub("", text).replace(os.path.dirname(os.__file__) + os.sep, "")


def _place_in_input(entry: TracebackType) -> str:
    """Names a frame of code that came as an input, as "halves(), line 3 of its cell"; else ""."""
    code = entry.tb_frame.f_code
    if not code.co_filename.startswith(INPUT):
        return ""
    if code.co_name == "<module>":
        return f"the code that rebuilds {code.co_filename[len(INPUT) : -1].partition(' #')[0]}"
    name = getattr(code, "co_qualname", code.co_name).replace(".<locals>", "")
    named = [part for part in name.split(".") if part.isidentifier()]
    function = f"{'.'.join(named)}()" if named else "a lambda"
    place = PLACES.get((code.co_filename, entry.tb_lineno))
    return f"{function}, {place}" if place else function


def _frame_text(entry: TracebackType) -> str:
    if place := _place_in_input(entry):
        return f"  In {place}\n"
    code = entry.tb_frame.f_code
    file = _without_folders(code.co_filename)
    return f'  File "{file}", line {entry.tb_lineno}, in {code.co_name}\n'


@functools.lru_cache(256)
def _says(pattern: re.Pattern[str], message: str) -> bool:
    """Remembered, as the cases of a batch fail alike and Paddle's messages are long."""
    return bool(pattern.search(message))


def _raised_by(
    error: BaseException, message: str, entries: list[TracebackType], shown: list[TracebackType]
) -> str:
    """The `by` of an Error. `shown` is `entries` without our own frames."""
    if not shown or isinstance(error, OSError):
        return "other"
    if inside := [each for each in _below_the_callers(shown) if _owner(each) == "framework"]:
        reads_a_file = any(each.tb_frame.f_code.co_name == "load" for each in inside[:2])
        return "other" if reads_a_file else "framework"
    last = shown[-1]
    if _is_raise(last) or _owner(last) == "python":
        return "user" if _owner(last) == "user" else "other"
    # Native code has no frame, so it takes a wrapper of ours or the message to tell whose it is.
    is_wrapped = any(wraps_the_framework(each.tb_frame) for each in entries[entries.index(last) :])
    return "framework" if is_wrapped or _says(_FROM_PADDLES_CPP, message) else ""


def _kind(error: BaseException, message: str, shown: list[TracebackType]) -> str:
    """The `kind` of an Error, which says whether it tells anything about a framework."""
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
    if isinstance(error, NameError) and (not shown or _owner(shown[-1]) == "user"):
        return "unbound" if "'paddle'" in message else "name"
    if isinstance(error, ImportError):
        if (cause := _cause(error)) is not error:
            return _kind(cause, _message(cause), _entries(cause))
        return "absent" if re.search(r"'(torch|paddle)\b", message) else "broken"
    if isinstance(error, AttributeError) and shown and _lacks_attribute(message, shown[-1]):
        return "absent"
    if _lacks_keyword(message, shown):
        return "keyword"
    if isinstance(error, NotImplementedError) or _says(_NO_KERNEL, message):
        return "unsupported"
    return "rejected"


def _lacks_attribute(message: str, last: TracebackType) -> bool:
    """Whether the caller asked for a name that a framework might have had."""
    was_asked = _is_callers(last) or last.tb_frame.f_code.co_name == "__getattr__"
    return was_asked and not any(message.startswith(f"'{k.__name__}' object") for k in _BUILT_IN)


def _lacks_keyword(message: str, shown: list[TracebackType]) -> bool:
    if "unexpected keyword" in message:
        return True
    if listed := _GOT_AND_TAKES.search(message):
        got, takes = listed.groups()
        return any(f" {name}" not in takes for name in re.findall(r"\b(\w+)=", got))
    # Paddle's C++ bindings report an unknown keyword as one argument too many.
    if "has too many arguments" in message and (callers := list(filter(_is_callers, shown))):
        return bytecode.passes_keywords(callers[-1].tb_frame.f_code, callers[-1].tb_lasti)
    return False


# What the failing call was given


def shapes_at(error: BaseException, adapter: Adapter) -> dict[str, list[int]]:
    """The shapes of the tensors that the user's failing expression names."""
    shapes = {}
    for entry in users_frames(error)[-1:]:
        frame = entry.tb_frame
        for name in bytecode.variables_in_expression(frame.f_code, entry.tb_lasti):
            value: Any = frame.f_locals.get(name, frame.f_globals.get(name))
            if adapter.is_tensor(value):
                with contextlib.suppress(Exception):  # a nested tensor has no shape
                    shapes[name] = list(map(int, value.shape))
    return shapes


def rejected_call(error: BaseException, adapter: Adapter) -> Call:
    """The call that a framework rejected. Native code shows only under `probes.calls`."""
    if called := _below_the_callers(_entries(error)):
        name, given = _name_and_arguments(called[0].tb_frame)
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


def _name_and_arguments(frame: types.FrameType) -> tuple[str, list[Any]]:
    """The name of the function or layer that a frame runs or wraps, and its arguments."""
    names, varargs, keywords, variables = inspect.getargvalues(frame)
    given = [variables.get(name) for name in names]
    given += variables.get(varargs or "", ())
    given += variables.get(keywords or "", {}).values()
    if given and is_layer_class(kind := type(given[0])):
        return framework_classes(kind)[0].__name__, given
    closure = (variables.get(name) for name in frame.f_code.co_freevars if is_wrapper(frame))
    wrapped = next(filter(inspect.isroutine, closure), None)
    return getattr(wrapped, "__name__", frame.f_code.co_name), given
