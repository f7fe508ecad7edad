"""Notes the names that the program reads or sets in torch's modules, as in `torch.backends`."""

from __future__ import annotations

import contextlib
import itertools
import linecache
import re
import sys
import threading
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

import torch

from ..worker.patches import Patches
from . import reads
from .ledger import IN_THREAD, Unseen
from .places import is_own, own_caller, place
from .spelling import module_of

MAKERS = re.compile(r"torch\.(cuda\.)?(\w*Tensor|from_numpy|frombuffer|from_dlpack)")
"""These make tensors, and torch does not tell a mode of them."""
UNTOLD = "torch does not tell what it was given; torch.tensor can be checked"
_PUBLIC = re.compile(r"torch(\.(?!ops|classes)[a-z]\w*)*")
_OF_A_DTYPE = ("is_floating_point", "is_complex", "is_signed", "itemsize")


def _is_called(frame: FrameType) -> bool:
    """Whether a bracket follows the attribute that the frame is reading."""
    _, line, _, end = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    text = linecache.getline(frame.f_code.co_filename, line or 0)
    return text.encode()[end or 0 :].startswith(b"(")


class Names:
    def __init__(self) -> None:
        self.used: list[Unseen] = []
        self._home = threading.get_ident()
        self._read: set[tuple[str, int, str]] = set()
        self._seen: set[tuple[Any, ...]] = set()
        self._modules: dict[str, tuple[ModuleType, type]] = {}
        """Those that are watched, each with its real class."""
        self._classes: dict[type, type] = {}
        self._patches = Patches()

    def covers(self, module: str) -> bool:
        return module in self._modules

    def was_read(self, filename: str, line: int, name: str) -> bool:
        return (filename, line, name) in self._read

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        try:
            for name, module in list(sys.modules.items()):
                if name.startswith("torch") and isinstance(module, ModuleType):
                    self._watch(module)
            with reads.watching_fields(torch.dtype, _OF_A_DTYPE, self._of_dtype):
                yield
        finally:
            for module, kind in self._modules.values():
                ModuleType.__setattr__(module, "__class__", kind)
            self._patches.undo()

    def _watch(self, module: ModuleType) -> None:
        name, kind = module.__name__, type(module)
        if name in self._modules or not _PUBLIC.fullmatch(name):
            return
        with contextlib.suppress(TypeError):  # its class is written in C
            if kind not in self._classes:
                self._classes[kind] = type(kind.__name__, (kind,), {"__slots__": ()})
                reads.watch(self._patches, self._classes[kind], self._note)
            ModuleType.__setattr__(module, "__class__", self._classes[kind])
            self._modules[name] = module, kind

    def _of_dtype(self, dtype: Any, name: str, frame: FrameType, new: Any) -> None:
        if self._is_new(frame, name):
            self._add(frame, f"{dtype}.{name}")

    def _is_new(self, frame: FrameType, *what: Any) -> bool:
        key = frame.f_code, frame.f_lasti, threading.get_ident() == self._home, *what
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _note(self, module: ModuleType, name: str, frame: FrameType, new: Any) -> None:
        if not self._is_new(frame, module, name):
            return
        filename, api = frame.f_code.co_filename, f"{module.__name__}.{name}"
        if not reads.is_written_out(frame) and (name[0] == "_" or not is_own(filename)):
            return  # as when pickle or a package looks through the modules
        self._read.add((filename, frame.f_lineno, name))
        try:
            value = getattr(module, name)
        except Exception:  # torch lacks it too
            return
        if isinstance(value, ModuleType):
            self._watch(value)
            if self.covers(value.__name__) and reads.is_dot(frame):
                return  # it is only the way to another name
        if callable(value) and threading.get_ident() != self._home and _is_called(frame):
            self._add(frame, api, IN_THREAD)
        elif MAKERS.fullmatch(api) and not is_own(filename) and _is_called(frame):
            self._add(frame, api, UNTOLD)
        else:
            self._add(frame, api)

    def _add(self, frame: FrameType, api: str, skip: str = "") -> None:
        """A package may have a way round a name that is absent, as it serves many versions."""
        filename = frame.f_code.co_filename
        where = place(filename, frame.f_lineno)
        self.used.append(
            Unseen(
                where,
                api,
                ran=True,
                keywords=frozenset(),
                skip=skip,
                module=module_of(api),
                is_call=bool(skip),
                is_certain=is_own(filename) and reads.is_written_out(frame),
                via=None if is_own(filename) else own_caller(frame) or where,
            )
        )
