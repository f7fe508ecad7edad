"""Collects all that a run prints, logs or displays: the text, and the values behind it.

Each framework writes a tensor in its own way. So we note the text that each tensor is given, and
where that text turns up in the output, a slot takes its place and the value is compared instead.
"""

from __future__ import annotations

import builtins
import collections
import contextlib
import io
import itertools
import linecache
import os
import re
import sys
import types
import warnings
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from ..core.messages import SLOT, Node, Report
from ..core.tensors import holds_data
from .adapters.base import Adapter
from .frames import SNIPPET, caller, is_ours, is_users, is_users_module, owner
from .patches import FOR_LIFE, Function
from .program import input_sources, string_literals
from .values import Encoder, find, inert

_MAX_SHOWN, _MAX_TEXT, _MAX_VALUES, _MAX_WARNINGS = 10_000, 2_000_000, 20_000, 10
_WORD = re.compile(r"[^\W\d]\w*")
_FIGURE = re.compile(rf"\d|{SLOT}|True|False")
_NUMBER = re.compile(r"[-+\d. e]+|-?inf|nan|True|False")


class Output:
    """One for a process. `begin` starts a case, and `stop` gives Python its streams back."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._stream = _Stream(self)
        self._is_formatting = False
        self._focus: list[int] | None = None
        self._process = os.getpid()
        self._clear()

    def install(self) -> None:
        FOR_LIFE.wrap(builtins, "print", self._wrap_print)
        FOR_LIFE.set(builtins, "display", _display)
        FOR_LIFE.wrap(warnings, "warn", self._wrap_warn)
        for kind in self._adapter.printed_types:
            for name in ("__repr__", "__str__", "__format__"):
                if name in vars(kind):
                    FOR_LIFE.wrap(kind, name, self._wrap_formatter)

    def _clear(self) -> None:
        self._is_used = self._has_layer = False
        self._encoder: Encoder | None = None
        self._shown, self._text = io.StringIO(), io.StringIO()
        self._values: list[Node] = []
        self._checksum = 0
        """Of the output that is beyond the limits."""
        self._formatted = _Formatted()
        self._arguments: collections.deque[tuple[str, Node]] = collections.deque()
        """The text and value of each argument that `print` is about to write."""
        self._warnings: dict[str, None] = {}
        self._own_words: set[str] = set()
        self._modules_read = 0
        self.tensors: list[Any] = []
        """The latest tensors printed that have a gradient function, which count as results."""
        self.figures = 0
        """How many writes held a value or a number."""

    def begin(self, focus: list[int] | None) -> None:
        if self._is_used:
            self._clear()
        self._focus, self._process, self._modules_before = focus, os.getpid(), len(sys.modules)
        self._streams = sys.stdout, sys.stderr
        sys.stdout = sys.stderr = self._stream
        warnings.resetwarnings()
        warnings.showwarning = self._note_warning

    def stop(self) -> None:
        sys.stdout, sys.stderr = self._streams

    def add_to(self, report: Report) -> None:
        if self._is_used:
            report["printed"], report["warnings"] = self.shown, list(self._warnings)
            if output := self.since():
                report["output"], report["printed_layer"] = output, self._has_layer

    # Values on their way to text

    def _encode(self, value: Any) -> Node:
        self._is_used = True
        if isinstance(value, self._adapter.module_types):  # its description is no data
            self._has_layer = True
            return inert("layer")
        if self._encoder is None:
            self._encoder = Encoder(self._adapter, focus=self._focus)
            self._encoder.digests = True
        try:
            found = (each for _, each in find(self._adapter.tensor_types, value))
            self.tensors += itertools.islice(filter(self._adapter.requires_grad, found), 20)
            del self.tensors[:-20]
            return self._encoder.encode(value)
        except Exception:
            return {"kind": "opaque", "value": type(value).__name__}

    @contextlib.contextmanager
    def _formatting(self) -> Iterator[bool]:
        """Surrounds the formatting of a value. Gives False if that is part of another value."""
        is_inner, self._is_formatting = self._is_formatting, True
        try:
            yield not is_inner
        finally:
            self._is_formatting = is_inner

    def _wrap_formatter(self, original: Function) -> Function:
        def format_and_note(value: Any, *args: Any, **kwargs: Any) -> Any:
            with self._formatting() as is_outermost:
                text = original(value, *args, **kwargs)
                if is_outermost and not _NUMBER.fullmatch(text) and not self._formatted.is_full:
                    self._formatted.add(text, self._encode(value))
            return text

        return format_and_note

    def _wrap_print(self, original: Function) -> Function:
        def print_and_note(*values: Any, **options: Any) -> Any:
            if (options.get("file") or sys.stdout) is not self._stream:
                return original(*values, **options)
            return original(*map(self._argument_as_text, values), **options)

        return print_and_note

    def _argument_as_text(self, value: Any) -> str:
        """Text may round or leave out, so an argument of `print` is compared as a value."""
        if self._chooses_its_text(value):
            return str(value)
        with self._formatting():
            text, node = str(value), self._encode(value)
        if node["kind"] != "opaque" or node.get("inert"):
            self._arguments.append((text, node))
        return text

    def _chooses_its_text(self, value: Any) -> bool:
        """Whether a value's text is itself the thing to compare."""
        if isinstance(value, (str, BaseException, type(None), *self._adapter.device_types)):
            return True
        kind: Any = type(value)
        is_default = kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__
        return is_users(kind) and not (is_default or isinstance(value, self._adapter.module_types))

    # Warnings

    def _wrap_warn(self, original: Function) -> Function:
        """The user's own warnings are output. A framework's are not."""

        def warn(
            message: Any, category: Any = None, stacklevel: int = 1, *rest: Any, **more: Any
        ) -> Any:
            if owner(caller()) == "user":
                self.write(f"{message}\n")
            return original(message, category, stacklevel + 1, *rest, **more)

        return warn

    def _note_warning(self, message: Any, category: type, *where: Any, **more: Any) -> None:
        self._is_used = True
        if len(self._warnings) < _MAX_WARNINGS:
            self._warnings[f"{category.__name__}: {str(message)[:500]}"] = None

    # Text

    def write(self, text: str) -> None:
        """Takes what is written to standard output or standard error."""
        self._is_used = True
        if (room := _MAX_SHOWN - self._shown.tell()) >= 0:
            self._shown.write(text if len(text) <= room else text[:room] + "\n[cut]")
        if _is_written_by_a_framework():  # its own notices are no result
            self._arguments.clear()
        elif os.getpid() != self._process:  # the code has forked, and this copy of us will be lost
            os.write(1, text.encode(errors="replace"))
        elif self._arguments and self._arguments[0][0] is text:
            values: list[Node] = []
            self._keep(_slot_for(self._arguments.popleft()[1], values), values)
        else:
            self._keep(*self._formatted.with_slots(text))

    def _keep(self, text: str, values: list[Node]) -> None:
        if _FIGURE.search(text):
            self.figures += 1
        if self._text.tell() < _MAX_TEXT and len(self._values) < _MAX_VALUES:
            self._text.write(text[:_MAX_TEXT])
            self._values += values
            text, values = text[_MAX_TEXT:], []
        if text:
            contents = [each.get("data", each.get("value", each)) for each in values]
            self._checksum = zlib.crc32(ascii((text, contents)).encode(), self._checksum)

    @property
    def shown(self) -> str:
        """The start of the output, as it was written."""
        return self._shown.getvalue()

    @property
    def position(self) -> tuple[int, int]:
        """How much text and how many values have been kept so far."""
        return self._text.tell(), len(self._values)

    def since(self, position: tuple[int, int] = (0, 0)) -> Node | None:
        """What is to be compared, if anything was written after `position`."""
        if self.position == position:
            return None
        self._text.seek(position[0])
        node = self._text_node(self._text.read(), self._values[position[1] :])
        if self._checksum:
            node["digest"] = self._checksum
        return node

    def as_node(self, text: str) -> Node:
        """Text that was kept or saved, with the values that were formatted into it."""
        return self._text_node(*self._formatted.with_slots(text))

    def _text_node(self, text: str, values: list[Node]) -> Node:
        if words := set(_WORD.findall(text)):
            self._read_new_sources()
            words &= self._own_words
        return {"kind": "text", "value": text, "values": values, "words": sorted(words)}

    # The user's own words, as against a framework's

    def add_literals(self, strings: Iterable[str]) -> None:
        """Takes strings that the user's code spells out."""
        self._is_used = True
        self._own_words.update(_WORD.findall(" ".join(strings)))

    def _read_new_sources(self) -> None:
        """Takes the strings of the user's code, wherever that is written."""
        sources = []
        if not self._modules_read:
            sources = ["".join(linecache.getlines(SNIPPET))]
            sources += [text for file, text in input_sources().items() if "#" in file]
            self._modules_read = self._modules_before
        if len(sys.modules) > self._modules_read:
            modules = list(sys.modules.values())[self._modules_read :]
            sources += [_source_of(each) for each in modules if is_users_module(each)]
            self._modules_read = len(sys.modules)
        for source in sources:
            self.add_literals(string_literals(source))


def _source_of(module: Any) -> str:
    try:
        return module.__loader__.get_source(module.__name__) or ""
    except Exception:  # its file has gone, or was never Python
        return ""


def _display(*values: Any, **options: Any) -> None:
    """Stands for IPython's `display`, which notebooks use without importing it."""
    for value in values:
        if value is not None:
            print(value)


def _is_written_by_a_framework() -> bool:
    frame: types.FrameType | None = sys._getframe(1)
    while frame and (is_ours(frame) or owner(frame) == "python"):
        frame = frame.f_back
    return frame is not None and owner(frame) == "framework"


def _slot_for(node: Node, values: list[Node]) -> str:
    """The text that stands for a value, which is added to `values`; none if it holds no data."""
    if not holds_data(node):
        return ""
    values.append(node)
    return SLOT


class _Formatted:
    """The texts that tensors and layers have been given, each with the values that had it."""

    _OPENING = 4
    """A text is looked for by this many of its first characters."""

    def __init__(self) -> None:
        self._nodes: dict[str, collections.deque[Node]] = {}
        self._lengths: dict[str, set[int]] = {}
        """Of the texts with each opening."""
        self._written: set[str] = set()
        """The texts whose last value is kept only because a second log handler may write it too."""

    @property
    def is_full(self) -> bool:
        return len(self._nodes) >= _MAX_VALUES

    def add(self, text: str, node: Node) -> None:
        if text in self._written:
            self._written.remove(text)
            del self._nodes[text]
        self._nodes.setdefault(text, collections.deque()).append(node)
        self._lengths.setdefault(text[: self._OPENING], set()).add(len(text))

    def with_slots(self, text: str) -> tuple[str, list[Node]]:
        """`text` with a slot for each value that was formatted into it, and those values."""
        text = text.replace(SLOT, "?")
        values: list[Node] = []
        if not self._lengths:
            return text, values
        parts, done = [], 0
        for opening in re.finditer("|".join(map(re.escape, self._lengths)), text):
            start = opening.start()
            if start >= done and (known := self._longest_at(text, start, opening[0])):
                parts += [text[done:start], _slot_for(self._take(known), values)]
                done = start + len(known)
        return "".join([*parts, text[done:]]), values

    def _longest_at(self, text: str, start: int, opening: str) -> str | None:
        lengths = sorted(self._lengths[opening], reverse=True)
        return next(
            (each for n in lengths if (each := text[start : start + n]) in self._nodes), None
        )

    def _take(self, text: str) -> Node:
        if len(nodes := self._nodes[text]) > 1:
            return nodes.popleft()
        self._written.add(text)
        return nodes[0]


class _Bytes(io.RawIOBase):
    """What `sys.stdout.buffer` is during a run."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._output.write(bytes(data).decode(errors="replace"))
        return len(data)


class _Stream(io.TextIOWrapper):
    """What `sys.stdout` and `sys.stderr` are during a run."""

    def __init__(self, output: Output) -> None:
        super().__init__(_Bytes(output), "utf-8", write_through=True)  # type: ignore[arg-type]
        self._output = output

    def write(self, text: str) -> int:
        self._output.write(text)
        return len(text)

    def fileno(self) -> int:
        return 1

    def close(self) -> None:
        pass
