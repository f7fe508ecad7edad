"""Reads what a run wrote to files and drew in figures, as values that can be compared."""

from __future__ import annotations

import contextlib
import io
import os
import re
import sys
from typing import Any

import numpy as np

from ..core.messages import Node
from ..core.tensors import digest
from ..core.wire import MAX_BYTES
from .adapters.base import Adapter
from .files import FILES, TREE, formats
from .output import Output
from .patches import FOR_LIFE, Function
from .values import Encoder

_MAX_TEXT = 2_000_000
_PIECE_BYTES = 2**24
_STATES_KEPT = 20
_PYPLOT = "matplotlib._pylab_helpers"
_BUFFERS = re.compile(r"(?<!\w)_(mean|var)(?:iance)?$")
"""Paddle's names for BatchNorm's running statistics."""


class Saved:
    """Turns the files and figures that a run leaves into nodes."""

    def __init__(self, adapter: Adapter, output: Output) -> None:
        self._adapter, self._output = adapter, output
        self._encoder = Encoder(adapter)
        self._checkpoints: dict[int, Node] = {}
        """What the framework's `save` was given, by the checksum of the file that it made."""
        self._states: list[Any] = []
        """The latest state dicts of optimisers and schedulers."""
        self.summarise: Function = lambda value: value
        """What to compare of a checkpoint. A tool that ends its worker may put in its own."""

    def install(self) -> None:
        """Watches `save`, as the frameworks' files differ in format and only contents can agree."""
        if self._adapter.lib is not np:
            FOR_LIFE.wrap(self._adapter.lib, "save", self._noting_checkpoints)
        for kind in self._adapter.optimiser_types:
            FOR_LIFE.wrap(kind, "state_dict", self._noting_states)

    def begin(self, encoder: Encoder) -> None:
        """Starts a run, whose values that encoder will read."""
        self._encoder, self._checkpoints, self._states = encoder, {}, []

    def _noting_states(self, state_dict: Function) -> Function:
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            state = state_dict(*args, **kwargs)
            self._states = [*self._states[-_STATES_KEPT:], state]
            return state

        return wrapped

    def _noting_checkpoints(self, save: Function) -> Function:
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            result = save(*args, **kwargs)
            with contextlib.suppress(Exception):  # the file is then compared by its bytes
                self._note_checkpoint(*args, *kwargs.values())
            return result

        return wrapped

    def _note_checkpoint(self, value: Any, file: Any, *options: Any) -> None:
        if hasattr(file, "flush"):
            file.flush()
        path = file if isinstance(file, os.PathLike) else getattr(file, "name", file)
        compared = self.summarise(self._comparable(value))
        self._checkpoints[_checksum(path)] = self._encoder.encode(compared)

    def _comparable(self, value: Any) -> Any:
        """Returns a checkpoint without what each framework keeps in its own way."""
        if any(value is state for state in self._states):
            return None
        if not isinstance(value, dict):
            return value
        return {
            _BUFFERS.sub(r"running_\1", key) if type(key) is str else key: self._comparable(member)
            for key, member in value.items()
            if not str(key).endswith("num_batches_tracked")
        }

    @staticmethod
    def activity() -> object:
        """Returns something that changes when a file is written, or something is drawn."""
        if not TREE.is_used and _PYPLOT not in sys.modules:
            return None
        drawn = [len(axes.get_children()) for figure in _figures() for axes in figure.axes]
        stamps = FILES.stamps()
        return (stamps, drawn) if stamps or drawn else None

    def read(self) -> dict[str, Node]:
        """Returns a node for each file that the run changed, and for each open figure."""
        if not TREE.check_used() and _PYPLOT not in sys.modules:
            return {}
        found = {name: self._file(path) for name, path in FILES.written().items()}
        for name in FILES.deleted():
            found[name] = {"kind": "deleted", "value": "deleted"}
        for number, figure in enumerate(_figures(), 1):
            found[f"figure {number}"] = _picture(figure)
        return found

    def _file(self, path: str) -> Node:
        if os.path.islink(path):  # a program has made it
            return self._encoder.encode(f"a link to {os.readlink(path)}")
        if not os.path.isfile(path):
            return self._encoder.encode("a pipe or socket")
        is_large = os.path.getsize(path) > MAX_BYTES
        if is_large or self._checkpoints:
            checksum = _checksum(path)
            if checksum in self._checkpoints:
                return self._checkpoints[checksum]
            if is_large:
                return {"kind": "opaque", "value": "large file", "digest": checksum}
        with open(path, "rb") as file:
            return self._contents(path, file.read())

    def _contents(self, path: str, data: bytes) -> Node:
        """Reads a file as arrays or as text. Failing that, its bytes must agree."""
        with contextlib.suppress(Exception):  # it is not what it seems
            if (arrays := formats.read(path, data)) is not None:
                return self._encoder.encode(arrays)
            if len(data) <= _MAX_TEXT and b"\0" not in data:
                return self._output.as_node(data.decode())
        public = data.replace(os.fsencode(TREE.root), b"")
        kind = "binary file" if b"\0" in data or len(data) <= _MAX_TEXT else "large file"
        return {"kind": "opaque", "value": kind, "digest": digest(public)}


def _checksum(path: Any) -> int:
    """Sums a file or a buffer in pieces, as it may be larger than the memory that a run may use."""
    is_buffer = isinstance(path, io.BytesIO)
    with io.BytesIO(path.getvalue()) if is_buffer else open(os.fspath(path), "rb") as file:
        pieces = [digest(piece) for piece in iter(lambda: file.read(_PIECE_BYTES), b"")]
    return digest(repr(pieces).encode())


def _figures() -> list[Any]:
    """Lists pyplot's open figures, without making any of them the current one."""
    helpers = sys.modules.get(_PYPLOT)
    managers = helpers.Gcf.get_all_fig_managers() if helpers else []
    return [each.canvas.figure for each in sorted(managers, key=lambda each: each.num)]


def _picture(figure: Any) -> Node:
    """Returns a node that agrees with another only if their figures have the same pixels."""
    node: Node = {"kind": "opaque", "value": "picture"}
    with contextlib.suppress(Exception):  # one that cannot be drawn agrees with none
        figure.canvas.draw()
        node["digest"] = digest(bytes(figure.canvas.buffer_rgba()))
    return node
