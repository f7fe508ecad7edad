"""The worker tool that calls one C++ cell in a library built by `compatkit.cpp`.

The library loads into a process that has imported its own framework and no other, so the two
sides' `at::` symbols never meet. Its tensors come out as that framework's Python tensors, and
are read like any others.
"""

from __future__ import annotations

import ast
import contextlib
import ctypes
import functools
import io
import os
import re
import select
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any, TypedDict, cast

from ...core.messages import Error, Node
from ...core.wire import ITEMSIZE, Unchecked
from ...worker.execute import Run
from ...worker.files import FILES
from ...worker.frames import SNIPPET
from ...worker.program import Program
from ...worker.values import Encoder
from .assertions import EVENTS, Assertions
from .native_files import NativeFiles, home_of

COLUMNS = 10_000
"""A line number in a cell's library is `line * COLUMNS + column`."""

_SINK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64)
_NUMBERS = {"bool": "?", "int": "q", "unsigned": "Q", "float": "d"}
_DTYPES = {
    "Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32", "Long": "int64",
    "Half": "float16", "Float": "float32", "Double": "float64",
    "ComplexHalf": "complex32", "ComplexFloat": "complex64", "ComplexDouble": "complex128",
}  # fmt: skip
_UNINITIALISED = re.compile(r"\b(new_)?empty\w*\s*\(\s*[^\s)]|\bresize_")
_CHECK = re.compile(r"(?=[A-Z0-9_]+\s*\()[A-Z0-9_]*(CHECK|ASSERT|ENFORCE|THROW|ERROR)[A-Z_]*")
_VOID = "void (the cell ended without a return statement)"
_M_PERTURB = -6
_POISON = 0x7E, 0xC5
"""Bytes that read as far from zero, and from each other, in every dtype."""
_WHERE = re.compile(r"\s?\[[^\s\[\]]+:\d+\]|\n(Exception raised from|frame #0).*", re.S)
"""The file and line that Paddle adds to a message, and the native stack that torch adds."""


class Build(TypedDict, total=False):
    """What became of a cell: a `library` with its `symbol`, an `error`, or `unavailable`."""

    library: str
    symbol: str
    error: Error
    unavailable: str
    root: str
    """The folder of the framework that it was built against."""


class _Tests(Build, total=False):
    strings: str
    """The whole text, if it has assertions."""
    by_order: bool
    test: str
    """In a file of tests, the one to run; empty to list them."""
    branches: dict[str, list[tuple[int, int]]]
    """The lines around each branch of an #if, by file."""
    file: str
    lines: tuple[int, int]
    """The test's first and last."""


class Tool(_Tests):
    name: str
    code: str
    bare: str
    """The cell without its comments and literals."""
    calls: dict[tuple[int, int], tuple[int, int]]
    """The line and column of each ")" by those of its "("."""


class _Encoded:
    """A value that is a node already."""

    def __init__(self, node: Node) -> None:
        self.node = node


class _Encoder(Encoder):
    def other(self, value: Any, depth: int) -> Node:
        return value.node if isinstance(value, _Encoded) else super().other(value, depth)


class _Receiver:
    """The other end of `sink` in cell.h."""

    def __init__(self, run: Run, tool: Tool) -> None:
        self.run, self.nodes, library = run, list[Node](), tool["library"]
        self.asserted = Assertions(tool)
        self._lock = threading.Lock()
        self.thrown: dict[str, bytes] = {}
        self.failure: BaseException | None = None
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
    if "library" not in tool:
        raise Unchecked("it was not built")
    if not os.path.samefile(tool["root"], os.path.dirname(run.adapter.lib.__file__)):
        raise Unchecked(f"it was built for another {run.adapter.name} than the one that is loaded")
    run.reader.encoder = _Encoder(run.adapter, run.phase, run.setup.get("focus"))
    files = NativeFiles()
    run.phase("loading the build")
    try:
        # Without the GIL, which torch's backward() insists on.
        cell = getattr(library := ctypes.CDLL(tool["library"]), tool["symbol"])
        receiver = _Receiver(run, tool)
    except (OSError, AttributeError) as error:
        why = str(error).replace(tool["library"], "the library")
        raise Unchecked(f"its build does not load ({why}); try `compatkit cache --clear`") from None
    run.phase("")
    cell.restype = ctypes.c_int64
    poison: tuple[int | None, ...] = _POISON if _UNINITIALISED.search(tool["bare"]) else (None,)
    os.environ["COMPATKIT_TEST"] = tool.get("test") or "-*"
    files.watch(cell)
    returned = _call(cell, receiver, poison[0])
    if "lacks" in receiver.asserted.checks:
        poison = poison[:1]
    elif "test" in tool and files.are_open():  # a static stream writes the rest as it ends
        library.compatkit_end()
        poison = poison[:1]
    if "strings" in tool:
        _report(run, tool, receiver.asserted)
    if receiver.thrown and receiver.thrown["thrown"] != b"compatkit::Stopped":
        bare = "" if "test" in tool else tool["bare"]
        _throw(receiver.thrown, _sites(receiver.thrown["stack"], tool), bare)
    if isinstance(receiver.failure, Unchecked):
        raise receiver.failure
    if receiver.failure:
        raise Unchecked(f"its result could not be read: {receiver.failure!r:.300}")
    for byte in poison[1:]:  # a result that changes with the poison was computed from it
        run.reader.encoder = _Encoder(run.adapter, run.phase, run.setup.get("focus"))
        again = _Receiver(run, tool)
        FILES.begin_again()
        with contextlib.redirect_stdout(io.StringIO()):
            _call(cell, again, byte)
        if list(map(_content, again.nodes)) != list(map(_content, receiver.nodes)):
            run.kit.randomness.give_up()
    if "random_device" in tool["bare"]:
        run.kit.randomness.give_up()
    if tool.get("test") and not (receiver.asserted.ran or receiver.thrown):
        raise Unchecked("it does not have this test")
    last = receiver.nodes[returned] if returned >= 0 else None
    is_void = last is None or (
        "strings" in tool
        and last.get("value") in (None, _VOID)
        and last["kind"] in ("None", "opaque")
    )
    run.namespace["result"] = _Encoded(
        {"kind": "None", "value": None} if is_void else cast(Node, last)
    )


def _written(run: Run) -> dict[str, Node]:
    ctypes.CDLL(None).fflush(None)
    return run.kit.saved.read()


def _report(run: Run, tool: Tool, asserted: Assertions) -> None:
    report, checks = run.report, asserted.checks
    # Other words than the code's own may be a framework's wording.
    run.kit.output.code.add(compile(repr(tool["strings"]), SNIPPET, "eval"))
    written = _written(run)
    report["extra"] = checks if tool.get("test", True) else {**checks, "tests": asserted.tests}
    has_seen = bool(checks["count"] or written or run.kit.output.shown)

    def finish() -> None:
        if report["status"] == "returned":
            report.update({"variables": asserted.values, "files": written, "computed": has_seen})

    run.at_end.append(finish)


def _content(node: Node) -> object:
    return node.get("data") or repr(node.get("value"))  # as text, so that NaN equals NaN


def _call(cell: Any, receiver: _Receiver, poison: int | None) -> int:
    """With `poison` in every byte of fresh memory."""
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


def _sites(stack: bytes, tool: Tool) -> list[tuple[int, int]]:
    """Where the cell's own calls on that stack end, the outermost first."""
    offsets = []
    for (address,) in struct.iter_unpack("P", stack):
        file, base = home_of(address)
        if file == tool["library"]:
            offsets.append(address - base - 1)  # a return address is just past its call
    if "test" in tool:  # only the test's own line is wanted
        own = tool["lines"]
        return [(line, 0) for _, (line, _) in _places(offsets, tool) if own[0] <= line <= own[1]][
            -1:
        ]
    lines = tool["bare"].encode(errors="replace").split(b"\n")

    def is_brace(line: int, column: int) -> bool:
        return line > len(lines) or lines[line - 1][column - 1 : column] == b"}"

    sites = []
    for offset, start in reversed(_places(offsets, tool)):
        # g++ puts a call whose result goes into a braced list at the end of the function.
        # The code after it tells the line; column 0 says that the call is not known.
        if is_brace(*start):
            later = _places(range(offset, offset + 4096, 4), tool)
            start = next((each for _, each in later if not is_brace(*each)), start)[0], 0
        sites.append(tool["calls"].get(start, start))
    return sites


def _places(offsets: Sequence[int], tool: Tool) -> list[tuple[int, tuple[int, int]]]:
    """Those offsets in the library that are in the cell's own code, with their line and column."""
    try:
        command = ["addr2line", "-e", tool["library"], *map(hex, offsets)]
        said = subprocess.check_output(command, stdin=subprocess.DEVNULL).decode(errors="replace")
    except (OSError, subprocess.CalledProcessError):
        raise Unchecked("it throws, and finding where needs addr2line (install binutils)") from None
    file = re.escape(tool.get("file", tool["symbol"]))
    found = (re.search(rf"{file}:(\d+)", line) for line in said.splitlines())
    return [(at, divmod(int(each[1]), COLUMNS)) for at, each in zip(offsets, found) if each]


def _throw(thrown: dict[str, bytes], sites: list[tuple[int, int]], bare: str) -> None:
    """Raises the C++ exception in Python, under frames that stand at the cell's own calls.

    It is then described like any other, so two sides that throw at different calls differ.
    """
    message = thrown.get("what", b"").decode(errors="replace")
    message = _WHERE.sub("", message)
    name = thrown["thrown"].decode()
    for line, column in sites[-1:]:
        # Each framework words a failed check its own way, which must not read as "both reject".
        if column and (
            check := _CHECK.match("".join(bare.split("\n")[line - 1 : line]), column - 1)
        ):
            print(message)
            name, message = "AssertionError", f"the cell's own {check[0]} failed"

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
