"""The worker tool that calls one C++ cell in a library built by `compatkit.tools.cpp`.

The library loads into a process that has imported its own framework and no other, so the two
sides' `at::` symbols never meet. Its tensors come out as that framework's Python tensors, and
are read like any others.
"""

from __future__ import annotations

import ast
import contextlib
import ctypes
import functools
import os
import re
import struct
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from .execute import Run
from .program import FILENAME, Program
from .values import Encoder
from .wire import ITEMSIZE, Node, Unchecked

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
_CHECK = re.compile(r"[A-Z0-9_]*(CHECK|ASSERT|ENFORCE|THROW|ERROR)[A-Z_]*(?=\s*\()")
_M_PERTURB, _JUNK = -6, 0xA5
_WHERE = re.compile(r"\s*\[[^\s\]]+:\d+\]|\n(Exception raised from|frame #0).*", re.S)
"""The file and line that Paddle adds to a message, and the native stack that torch adds."""


class _Encoded(dict[str, Any]):
    """A value that is a node already."""


class _Encoder(Encoder):
    def other(self, value: Any, depth: int) -> Node:
        return dict(value) if isinstance(value, _Encoded) else super().other(value, depth)


class _Receiver:
    """The other end of `sink` in cell.h."""

    def __init__(self, run: Run, library: str) -> None:
        self.run, self.nodes = run, list[Node]()
        self.thrown: dict[str, bytes] = {}
        self.failure: BaseException | None = None
        self._wrap = ctypes.PyDLL(library).compatkit_wrap  # this call keeps the GIL
        self._wrap.argtypes, self._wrap.restype = [ctypes.c_void_p], ctypes.py_object

    def __call__(self, kind: bytes, address: int, size: int) -> int:
        name = kind.decode()
        try:
            data = ctypes.string_at(address, size) if size else b""
            if name in ("stack", "thrown", "what"):
                self.thrown[name] = data
            elif not self.failure:
                self.nodes.append(
                    self._tensor(address) if name == "tensor" else self._node(name, data)
                )
        except BaseException as error:  # nothing can be raised through C++
            self.failure = error
        return len(self.nodes) - 1

    def _tensor(self, address: int) -> Node:
        self.run.phase("reading the result")
        node = self.run.encoder.encode(self._wrap(address))
        self.run.phase("")
        return node

    def _node(self, kind: str, data: bytes) -> Node:
        encode = self.run.encoder.encode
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
            text = "void (the cell ended without a return statement)"
        return {"kind": kind, "value": text}


def attach(run: Run, program: Program) -> None:
    """Runs the cell, and leaves its value for the snippet, which is just `result`."""
    tool = run.request["tool"]
    if "library" not in tool:
        raise Unchecked("it was not built")
    if not os.path.samefile(tool["root"], os.path.dirname(run.adapter.lib.__file__)):
        raise Unchecked(f"it was built for another {run.adapter.name} than the one that is loaded")
    run.encoder = _Encoder(run.adapter, run.phase)
    run.phase("loading the build")
    try:
        # Without the GIL, which torch's backward() insists on.
        cell = getattr(ctypes.CDLL(tool["library"]), tool["symbol"])
        receiver = _Receiver(run, tool["library"])
    except (OSError, AttributeError) as error:
        why = str(error).replace(tool["library"], "the library")
        raise Unchecked(f"its build does not load ({why}); try `compatkit cache --clear`") from None
    run.phase("")
    cell.restype = ctypes.c_int64
    libc = ctypes.CDLL(None)
    libc.srand(1)
    if marked := bool(_UNINITIALISED.search(tool["bare"])):
        libc.mallopt(_M_PERTURB, _JUNK ^ 0xFF)  # fresh memory now holds _JUNK in every byte
    with _printing():
        returned = cell(_SINK(receiver))
    if receiver.thrown:
        _throw(receiver.thrown, _sites(receiver.thrown["stack"], tool), tool["bare"])
    if isinstance(receiver.failure, Unchecked):
        raise receiver.failure
    if receiver.failure:
        raise Unchecked(f"its result could not be read: {receiver.failure!r:.300}")
    if "random_device" in tool["bare"] or (marked and any(map(_holds_junk, receiver.nodes))):
        run.randomness.give_up()
    run.namespace["result"] = _Encoded(receiver.nodes[returned])


def _holds_junk(node: Node) -> bool:
    if not node.get("data"):
        return False
    elements = np.frombuffer(node["data"], np.uint8).reshape(-1, ITEMSIZE[node["dtype"]])
    return bool((elements == _JUNK).all(axis=1).any())


@contextlib.contextmanager
def _printing() -> Iterator[None]:
    """Passes native standard output on to Python's. What does not fit the pipe is dropped."""
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.set_blocking(writer, False)
    saved = os.dup(1)
    os.dup2(writer, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        with contextlib.suppress(BlockingIOError):
            sys.stdout.write(os.read(reader, 2**16).decode(errors="replace"))
        for descriptor in (reader, writer, saved):
            os.close(descriptor)


def _sites(stack: bytes, tool: Node) -> list[tuple[int, int]]:
    """Where the cell's own calls on that stack end, the outermost first."""
    offsets = []
    for (address,) in struct.iter_unpack("P", stack):
        found = (ctypes.c_size_t * 4)()  # a Dl_info, which starts with the file and its base
        known = ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), found)
        if known and os.fsdecode(ctypes.string_at(found[0])) == tool["library"]:
            offsets.append(hex(address - found[1] - 1))  # a return address is just past its call
    try:
        command = ["addr2line", "-e", tool["library"], *offsets]
        places = subprocess.check_output(command, stdin=subprocess.DEVNULL).decode(errors="replace")
    except (OSError, subprocess.CalledProcessError):
        raise Unchecked("it throws, and finding where needs addr2line (install binutils)") from None
    starts = [divmod(int(n), COLUMNS) for n in re.findall(rf"{tool['symbol']}:(\d+)", places)]
    return [tool["calls"].get(start, start) for start in reversed(starts)]


def _throw(thrown: dict[str, bytes], sites: list[tuple[int, int]], bare: str) -> None:
    """Raises the C++ exception in Python, under frames that stand at the cell's own calls.

    It is then described like any other, so two sides that throw at different calls differ.
    """
    message = thrown.get("what", b"").decode(errors="replace")
    message = _WHERE.sub("", message)
    name = thrown["thrown"].decode()
    for line, column in sites[-1:]:
        # Each framework words a failed check its own way, which must not read as "both reject".
        if check := _CHECK.match("".join(bare.split("\n")[line - 1 : line]), column - 1):
            print(message)
            name, message = "AssertionError", f"the cell's own {check[0]} failed"

    def throw() -> None:
        raise type(name, (Exception,), {})(message)

    call: Any = throw
    for line, column in reversed(sites):
        tree = ast.parse("call()", mode="eval")
        for node in ast.walk(tree):
            vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=column)
        code = compile(tree, FILENAME, "eval").replace(co_name="cell")
        call = functools.partial(eval, code, {"call": call})
    call()
