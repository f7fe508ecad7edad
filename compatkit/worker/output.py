"""Everything that a run prints, logs or displays: the text, and the values behind it.

Each framework writes a tensor in its own way. So we note the text that each tensor is given, and
where that text turns up in the output, its value is compared in its place.
"""

from __future__ import annotations

import builtins
import collections
import contextlib
import io
import itertools
import os
import re
import sys
import types
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

from ..core.messages import SLOT, Node
from .adapters.base import Adapter
from .frames import caller, is_users, owner
from .patches import FOR_LIFE, Function
from .program import nested
from .values import Encoder, find, holds_data

_MAX_SHOWN, _MAX_TEXT, _MAX_VALUES = 10_000, 2_000_000, 20_000
_OPENING = 4
"""A value's text is looked for by this many of its first characters."""
_WORD = re.compile(r"[^\W\d]\w*")
_FIGURE = re.compile(rf"\d|{SLOT}|True|False")
_NUMBER = re.compile(r"[-+\d. e]+|-?inf|nan|True|False")


class _Bytes(io.RawIOBase):
    def __init__(self, output: Output) -> None:
        self._output = output

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._output.write(bytes(data).decode(errors="replace"))
        return len(data)


class _Stream(io.TextIOWrapper):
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


class Output:
    """One for a process; `begin` starts a case."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self.stream = _Stream(self)
        self._formatting = False
        self.begin(None)

    def install(self) -> None:
        FOR_LIFE.wrap(builtins, "print", self._printing)
        FOR_LIFE.set(builtins, "display", self.display)
        FOR_LIFE.wrap(warnings, "warn", self._warning)
        for kind in self._adapter.printed_types:
            for name in ("__repr__", "__str__", "__format__"):
                if name in vars(kind):
                    FOR_LIFE.wrap(kind, name, self._noting)

    def begin(self, focus: list[int] | None) -> None:
        self._focus, self._process = focus, os.getpid()
        self._encoder: Encoder | None = None
        self._shown, self._text = io.StringIO(), io.StringIO()
        self._values: list[Node] = []
        self._checksum = 0
        self._texts: dict[str, collections.deque[Node]] = {}
        self._written: set[str] = set()
        self._lengths: dict[str, set[int]] = {}
        self._argument: collections.deque[tuple[str, Node]] = collections.deque()
        self.code: set[types.CodeType] = set()
        """The user's code that ran or printed, whose strings are the user's own words."""
        self.tensors: list[Any] = []
        """The tensors printed that have a gradient function, which count as results."""
        self.figures = 0
        """How many writes held a value or a number."""

    # Noting values

    def _encode(self, value: Any) -> Node:
        if isinstance(value, self._adapter.module_types):  # its description is no data
            return {"kind": "opaque", "value": "layer", "inert": True}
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
    def _outermost(self) -> Iterator[bool]:
        """Whether no value is being formatted around this one."""
        was, self._formatting = self._formatting, True
        try:
            yield not was
        finally:
            self._formatting = was

    def _noting(self, real: Function) -> Function:
        def relay(value: Any, *args: Any, **kwargs: Any) -> Any:
            with self._outermost() as outermost:
                text = real(value, *args, **kwargs)
                if outermost and not _NUMBER.fullmatch(text) and len(self._texts) < _MAX_VALUES:
                    node = self._encode(value)
                    if text in self._written:  # another tensor with the same text
                        self._written.remove(text)
                        del self._texts[text]
                    self._texts.setdefault(text, collections.deque()).append(node)
                    self._lengths.setdefault(text[:_OPENING], set()).add(len(text))
            return text

        return relay

    def _printing(self, real: Function) -> Function:
        def relay(*values: Any, **options: Any) -> Any:
            if (options.get("file") or sys.stdout) is not self.stream:
                return real(*values, **options)
            return real(*map(self._as_text, values), **options)

        return relay

    def _warning(self, real: Function) -> Function:
        """The user's own warnings are output. A framework's are not."""

        def relay(
            message: Any, category: Any = None, stacklevel: int = 1, *rest: Any, **more: Any
        ) -> Any:
            if owner(caller()) == "user":
                self.write(f"{message}\n")
            return real(message, category, stacklevel + 1, *rest, **more)

        return relay

    def display(self, *values: Any, **options: Any) -> None:
        """IPython's `display`, which notebooks use without importing it."""
        for value in values:
            if value is not None:
                print(value)

    def _as_text(self, value: Any) -> str:
        """Text may round or leave out, so an argument of `print` is compared as a value."""
        kind = type(value)
        if isinstance(value, (str, BaseException, type(None), *self._adapter.device_types)):
            return str(value)
        is_layer = isinstance(value, self._adapter.module_types)
        if is_users(kind) and not is_layer and (kind.__str__, kind.__repr__) != _PLAIN:
            return str(value)
        with self._outermost():
            text = str(value)
            node = self._encode(value)
        if node["kind"] != "opaque" or node.get("inert"):
            self._argument.append((text, node))
        return text

    # Text

    def _slotted(self, text: str, values: list[Node]) -> str:
        """`text` with a slot for each value that was formatted into it."""
        text = text.replace(SLOT, "?")
        if not self._lengths:
            return text
        parts, done = [], 0
        for found in re.finditer("|".join(map(re.escape, self._lengths)), text):
            start = found.start()
            for length in sorted(self._lengths[found[0]], reverse=True) if start >= done else ():
                if nodes := self._texts.get(text[start : start + length]):
                    if len(nodes) == 1:  # it is kept, as a second handler may write it too
                        self._written.add(text[start : start + length])
                    node = nodes.popleft() if len(nodes) > 1 else nodes[0]
                    parts += [text[done:start], self._slot(node, values)]
                    done = start + length
                    break
        return "".join([*parts, text[done:]])

    @staticmethod
    def _slot(node: Node, values: list[Node]) -> str:
        if not holds_data(node):
            return ""
        values.append(node)
        return SLOT

    def as_node(self, text: str) -> Node:
        """Text that was kept or saved, with the values that were formatted into it."""
        values: list[Node] = []
        return self._node(self._slotted(text, values), values)

    def _node(self, text: str, values: list[Node]) -> Node:
        strings = (c for code in self.code for each in nested(code) for c in each.co_consts)
        spelt = " ".join(repr(each).replace("\\n", " ") for each in strings if _is_text(each))
        words = set(_WORD.findall(spelt)).intersection(_WORD.findall(text))
        return {"kind": "text", "value": text, "values": values, "words": sorted(words)}

    def write(self, text: str) -> None:
        room = _MAX_SHOWN - self._shown.tell()
        if room >= 0:
            self._shown.write(text if len(text) <= room else text[:room] + "\n[cut]")
        frame: types.FrameType | None = sys._getframe(1)
        while frame and owner(frame) in ("kit", "python"):
            frame = frame.f_back
        if frame and owner(frame) == "framework":  # its own notices are no result
            self._argument.clear()
            return
        if os.getpid() != self._process:  # the code has forked, and this copy of us will be lost
            os.write(1, text.encode(errors="replace"))
            return
        if frame and owner(frame) == "user":
            self.code.add(frame.f_code)
        values: list[Node] = []
        if self._argument and self._argument[0][0] is text:
            text = self._slot(self._argument.popleft()[1], values)
        else:
            text = self._slotted(text, values)
        self.figures += bool(_FIGURE.search(text))
        if self._text.tell() < _MAX_TEXT and len(self._values) < _MAX_VALUES:
            self._text.write(text[:_MAX_TEXT])
            self._values += values
            text, values = text[_MAX_TEXT:], []
        if text:
            kept = [each.get("data", each.get("value", each)) for each in values]
            self._checksum = zlib.crc32(ascii((text, kept)).encode(), self._checksum)

    @property
    def position(self) -> tuple[int, int]:
        return self._text.tell(), len(self._values)

    def since(self, position: tuple[int, int] = (0, 0)) -> Node | None:
        """What is to be compared, if anything was written after `position`."""
        if self.position == position:
            return None
        self._text.seek(position[0])
        node = self._node(self._text.read(), self._values[position[1] :])
        if self._checksum:
            node["digest"] = self._checksum
        return node

    @property
    def shown(self) -> str:
        return self._shown.getvalue()


_PLAIN: object = (object.__str__, object.__repr__)


def _is_text(constant: Any) -> bool:
    return isinstance(constant, (str, tuple, frozenset))
