"""The probe that calls one C++ cell or test in a library built by `compatkit.cpp`.

The library loads into a process that has imported its own framework and no other, so the two
sides' `at::` symbols never meet. Its tensors come out as that framework's Python tensors, and
are read like any others.
"""

from __future__ import annotations

import contextlib
import ctypes
import io
import os
import re
import select
import struct
import sys
import threading
from collections.abc import Iterator
from typing import Any, cast

from ...core.messages import NONE, Node
from ...core.wire import ITEMSIZE, Unchecked
from ...worker.execute import Run
from ...worker.files import FILES
from ...worker.program import Program
from ...worker.values import Encoder
from . import native_files, stack
from .assertions import EVENTS, Assertions
from .messages import Tool

_SINK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64)
_NUMBERS = {"bool": "?", "int": "q", "unsigned": "Q", "float": "d"}
_DTYPES = {
    "Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32", "Long": "int64",
    "Half": "float16", "Float": "float32", "Double": "float64",
    "ComplexHalf": "complex32", "ComplexFloat": "complex64", "ComplexDouble": "complex128",
}  # fmt: skip
_MAY_BE_UNINITIALISED = re.compile(r"\b(new_)?empty\w*\s*\(\s*[^\s)]|\bresize_")
"""Code that is called twice, to see whether it reads memory that it has not written."""
_VOID = "void (the cell ended without a return statement)"
_M_PERTURB = -6
_POISON = 0x7E, 0xC5
"""Bytes that read as far from zero, and from each other, in every dtype."""


class _Encoded:
    """A value that is a node already."""

    def __init__(self, node: Node) -> None:
        self.node = node


class _Encoder(Encoder):
    """Also takes values that are nodes already."""

    def other(self, value: Any, depth: int) -> Node:
        return value.node if isinstance(value, _Encoded) else super().other(value, depth)


class _Receiver:
    """Collects what one call of the library sends. It is the other end of `sink` in cell.h."""

    def __init__(self, run: Run, tool: Tool) -> None:
        self.run, library = run, tool["library"]
        run.reader.encoder = _Encoder(run.adapter, run.phase, run.setup.get("focus"))
        self.nodes: list[Node] = []
        """Every value that was sent. The library refers to one by its position."""
        self.has_caught = False
        """Whether the code has caught an exception."""
        self.asserted = Assertions(tool)
        self._lock = threading.Lock()
        self.thrown: dict[str, bytes] = {}
        """The type, the message and the stack of an exception that ended the call."""
        self.failure: BaseException | None = None
        """What went wrong on our side."""
        self._wrap = ctypes.PyDLL(library).compatkit_wrap  # this call keeps the GIL
        self._wrap.argtypes, self._wrap.restype = [ctypes.c_void_p], ctypes.py_object

    def __call__(self, kind: bytes, address: int, size: int) -> int:
        with self._lock:  # a test may assert on several threads
            return self._receive(kind.decode(), address, size)

    def _receive(self, name: str, address: int, size: int) -> int:
        try:
            data = ctypes.string_at(address, size) if size else b""
            if name in ("stack", "thrown", "what"):
                self.thrown[name] = data
            elif name == "caught":
                self.has_caught = True
            elif name in EVENTS and not self.failure:
                self.asserted.hear(name, data, self.nodes)
            elif not self.failure:
                self.nodes.append(
                    self._tensor(address) if name == "tensor" else self._node(name, data)
                )
        except BaseException as error:  # nothing can be raised through C++
            self.failure = error
        return len(self.nodes) - 1

    def _tensor(self, address: int) -> Node:
        self.run.phase("reading the result")
        node = self.run.reader.encoder.encode(self._wrap(address))
        self.run.phase("")
        return node

    def _node(self, kind: str, data: bytes) -> Node:
        encode = self.run.reader.encoder.encode
        if kind in _NUMBERS:
            return encode(struct.unpack(_NUMBERS[kind], data)[0])
        if kind == "complex":
            return encode(complex(*struct.unpack("dd", data)))
        if kind in ("list", "tuple"):
            items = [self.nodes[at] for (at,) in struct.iter_unpack("q", data)]
            return {"kind": "sequence", "container": kind, "items": items}
        text = data.decode(errors="backslashreplace")
        if kind in ("str", "None"):
            return encode(text if kind == "str" else None)
        if kind == "dtype":
            text = _DTYPES.get(text, text.lower())
            return {"kind": kind if text in ITEMSIZE else "opaque", "value": text}
        if text == "compatkit::NoReturn":
            text = _VOID
        return {"kind": kind, "value": text}


def attach(run: Run, program: Program) -> None:
    """Runs the cell, and leaves its value for the snippet, which is just `result`."""
    tool = cast(Tool, run.request["tool"])
    run.leaky = True
    library, receiver = _load(run, tool)
    cell = getattr(library, tool["symbol"])
    may_vary = bool(_MAY_BE_UNINITIALISED.search(tool["bare"]))
    os.environ["COMPATKIT_TEST"] = tool.get("test") or "-*"
    returned = _call(cell, receiver, _POISON[0] if may_vary else None)
    can_call_again = "lacks" not in receiver.asserted.checks
    if can_call_again and "test" in tool and native_files.are_open():
        library.compatkit_end()  # a static stream writes the rest as it ends
        can_call_again = False
    if tool["asserts"]:
        _report_assertions(run, tool, receiver.asserted)
    _raise_any_error(receiver, tool)
    if may_vary and can_call_again and not _repeats(cell, receiver, tool):
        run.instruments.randomness.give_up()
    if "random_device" in tool["bare"]:  # its values may repeat by luck
        run.instruments.randomness.give_up()
    if tool.get("test") and not (receiver.asserted.ran or receiver.thrown):
        raise Unchecked("it does not have this test")
    run.namespace["result"] = _Encoded(_result(receiver, returned, tool))


def _load(run: Run, tool: Tool) -> tuple[ctypes.CDLL, _Receiver]:
    """Loads the library, with the files that it opens kept private."""
    if "library" not in tool:
        raise Unchecked("it was not built")
    if not os.path.samefile(tool["root"], os.path.dirname(run.adapter.lib.__file__)):
        raise Unchecked(f"it was built for another {run.adapter.name} than the one that is loaded")
    native_files.redirect_standard_library()  # first, as a global stream opens its file on loading
    run.phase("loading the build")
    try:
        library = ctypes.CDLL(tool["library"])  # it is called without the GIL, as backward() needs
        cell = getattr(library, tool["symbol"])
        receiver = _Receiver(run, tool)
    except (OSError, AttributeError) as error:
        why = str(error).replace(tool["library"], "the library")
        raise Unchecked(f"its build does not load ({why}); try `compatkit cache --clear`") from None
    run.phase("")
    cell.restype = ctypes.c_int64
    native_files.redirect_library_of(cell)
    return library, receiver


def _raise_any_error(receiver: _Receiver, tool: Tool) -> None:
    if receiver.thrown and receiver.thrown["thrown"] != b"compatkit::Stopped":
        stack.raise_in_python(receiver.thrown, tool)
    if isinstance(receiver.failure, Unchecked):
        raise receiver.failure
    if receiver.failure:
        raise Unchecked(f"its result could not be read: {receiver.failure!r:.300}")


def _repeats(cell: Any, first: _Receiver, tool: Tool) -> bool:
    """Whether a second call, with other bytes in fresh memory, sends the same values."""
    again = _Receiver(first.run, tool)
    FILES.begin_again()
    with contextlib.redirect_stdout(io.StringIO()):
        _call(cell, again, _POISON[1])
    return list(map(_content, again.nodes)) == list(map(_content, first.nodes))


def _result(receiver: _Receiver, returned: int, tool: Tool) -> Node:
    """The value that the call returned. Code with assertions need not return one."""
    node = receiver.nodes[returned] if returned >= 0 else NONE
    if tool["asserts"] and node.get("value") == _VOID:
        return NONE
    return _without_messages(node, tool["text"]) if receiver.has_caught else node


def _without_messages(node: Node, text: str) -> Node:
    """Hides each string that is not in the user's `text`, as it may be an exception's message."""
    if "items" in node:
        return {**node, "items": [_without_messages(each, text) for each in node["items"]]}
    if node["kind"] == "str" and node["value"] not in text:
        return {"kind": "opaque", "value": "text that may be an exception's message"}
    return node


def _report_assertions(run: Run, tool: Tool, asserted: Assertions) -> None:
    """Reports what the assertions saw as the run's variables, with the files that it wrote."""
    report, checks, output = run.report, asserted.checks, run.instruments.output
    output.add_literals(tool["text"])  # other words may be a framework's
    ctypes.CDLL(None).fflush(None)
    written = run.instruments.saved.read()
    report["extra"] = checks if tool.get("test", True) else {**checks, "tests": asserted.tests}
    has_seen = bool(checks["count"] or written or output.shown)

    def finish() -> None:
        if report["status"] == "returned":
            report.update({"variables": asserted.values, "files": written, "computed": has_seen})

    run.at_end.append(finish)


def _content(node: Node) -> object:
    return node.get("data") or repr(node.get("value"))  # as text, so that NaN equals NaN


def _call(cell: Any, receiver: _Receiver, poison: int | None) -> int:
    """Calls the cell, with `poison` in every byte of fresh memory. Returns its value's position."""
    libc = ctypes.CDLL(None)
    libc.srand(1)
    if poison:
        libc.mallopt(_M_PERTURB, poison ^ 0xFF)
    with _printing(receiver):
        return int(cell(_SINK(receiver)))


@contextlib.contextmanager
def _printing(receiver: _Receiver) -> Iterator[None]:
    """Passes native standard output on to Python's. What overflows the pipe is lost."""
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.set_blocking(writer, False)
    saved = os.dup(1)
    os.dup2(writer, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        if not select.select([], [writer], [], 0)[1]:
            receiver.failure = Unchecked("it prints more than can be compared (about 60 KiB)")
        with contextlib.suppress(BlockingIOError):
            sys.stdout.write(os.read(reader, 2**16).decode(errors="replace"))
        for descriptor in (reader, writer, saved):
            os.close(descriptor)
