"""What a run wrote to files and drew in figures, as values that can be compared."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from typing import Any

import numpy as np

from ..core.messages import Node
from ..core.wire import MAX_BYTES
from .adapters.base import Adapter
from .files import FILES, TREE, formats, programs
from .output import Output
from .patches import FOR_LIFE, Function
from .values import Encoder, digest

_MAX_TEXT = 2_000_000
_DOUBTFUL = "possible use of files outside the private folder"
_BUFFERS = re.compile(r"(?<!\w)_(mean|var)(?:iance)?$")


def _figures() -> list[Any]:
    """pyplot's open figures, without making any of them the current one."""
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    if not helpers:
        return []
    managers = helpers.Gcf.get_all_fig_managers()
    return [each.canvas.figure for each in sorted(managers, key=lambda each: each.num)]


def _checksum(path: Any) -> int:
    """Reads the file in pieces, as it may be larger than the memory that a run may use."""
    with open(os.fspath(path), "rb") as file:
        pieces = [digest(piece) for piece in iter(lambda: file.read(2**24), b"")]
    return digest(repr(pieces).encode())


class Saved:
    def __init__(self, adapter: Adapter, output: Output) -> None:
        self._adapter, self._output = adapter, output
        self.encoder = Encoder(adapter)
        self._checkpoints: dict[int, Node] = {}
        """What the framework's `save` was given, by the digest of the file that it made."""
        self._states: list[Any] = []
        """The latest state dicts of optimisers and schedulers."""

    def install(self) -> None:
        if self._adapter.lib is not np:
            FOR_LIFE.wrap(self._adapter.lib, "save", self._saving)
        for kind in self._adapter.steering_types():
            FOR_LIFE.wrap(kind, "state_dict", self._noting)

    def begin(self, encoder: Encoder) -> None:
        self.encoder, self._checkpoints, self._states = encoder, {}, []

    def _noting(self, real: Function) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            self._states = [*self._states[-20:], real(*args, **kwargs)]
            return self._states[-1]

        return relay

    def _neutral(self, value: Any) -> Any:
        """Without what each framework keeps in its own way, and reads back by itself."""
        if any(value is each for each in self._states):
            return None
        if not isinstance(value, dict):
            return value
        kept = {k: v for k, v in value.items() if not str(k).endswith("num_batches_tracked")}
        names = (
            _BUFFERS.sub(lambda m: f"running_{m[1]}", k) if type(k) is str else k for k in kept
        )
        return dict(zip(names, map(self._neutral, kept.values())))

    def _saving(self, real: Function) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            done = real(*args, **kwargs)
            self._note(*args, *kwargs.values())
            return done

        return relay

    def _note(self, value: Any, file: Any = None, *rest: Any) -> None:
        """The frameworks' files have other formats, so it is their contents that can agree."""
        try:
            if hasattr(file, "flush"):
                file.flush()
            path = file if isinstance(file, os.PathLike) else getattr(file, "name", file)
            self._checkpoints[_checksum(path)] = self.encoder.encode(self._neutral(value))
        except Exception:  # the file is then compared by its bytes
            pass

    @staticmethod
    def activity() -> object:
        """Something that changes when a file is written, or something is drawn."""
        drawn = [len(axes.get_children()) for each in _figures() for axes in each.axes]
        return FILES.stamps(), drawn

    def read(self) -> dict[str, Node]:
        found = {name: self.file(path) for name, path in FILES.written().items()}
        found.update({name: self.encoder.encode("deleted") for name in FILES.deleted()})
        for command in programs.doubtful():
            program = os.path.basename(command.strip().partition(" ")[0])
            found[f"what `{program}` did"] = {"kind": "opaque", "value": _DOUBTFUL}
        for number, figure in enumerate(_figures(), 1):
            found[f"figure {number}"] = self.encoder.encode(figure)
        return found

    def file(self, path: str) -> Node:
        if os.path.islink(path):
            return self.encoder.encode(f"a link to {os.readlink(path)}")
        if not os.path.isfile(path):
            return self.encoder.encode("a pipe or socket")
        if self._checkpoints and (node := self._checkpoints.get(_checksum(path))):
            return node
        if os.path.getsize(path) > MAX_BYTES:
            return {"kind": "opaque", "value": "large file", "digest": _checksum(path)}
        with open(path, "rb") as file:
            data = file.read()
        with contextlib.suppress(Exception):  # it is not what it seems, so its bytes must agree
            if (arrays := formats.read(path, data)) is not None:
                return self.encoder.encode(arrays)
            if len(data) <= _MAX_TEXT and b"\0" not in data:
                return self._output.as_node(data.decode())
        public = data.replace(os.fsencode(TREE.root), b"")
        kind = "binary file" if b"\0" in data or len(data) <= _MAX_TEXT else "large file"
        return {"kind": "opaque", "value": kind, "digest": digest(public)}
