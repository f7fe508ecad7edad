"""Notes the names that the program reads or sets in torch's modules, as in `torch.backends`."""

from __future__ import annotations

import contextlib
import re
import sys
from types import FrameType, ModuleType
from typing import Any

import torch

from ...judge.audit import Reason
from ..log import Mention, Site
from ..places import is_own, place
from . import access, frames
from .apis import module_of
from .session import Session

UNREPORTED = re.compile(r"torch\.(cuda\.)?(\w*Tensor|from_numpy|frombuffer|from_dlpack)")
"""These make tensors, and torch does not tell a mode of them."""
_PUBLIC_MODULES = re.compile(r"torch(\.(?!ops|classes)[a-z]\w*)*")
_OF_A_DTYPE = ("is_floating_point", "is_complex", "is_signed", "itemsize")


class Names:
    """Gives each of torch's modules a class that tells of its attributes, until the audit ends."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.mentions: list[Mention] = []
        self.modules: set[str] = set()
        """Those that are watched."""
        self.read: set[tuple[str, int, str]] = set()
        """The file, the line and the attribute of each read."""
        self._seen: set[tuple[Any, ...]] = set()
        self._classes: dict[type, type] = {}
        for name, module in list(sys.modules.items()):
            if name.startswith("torch") and isinstance(module, ModuleType):
                self._watch(module)
        fields = access.watching_fields(torch.dtype, _OF_A_DTYPE, self._on_dtype)
        session.at_end.enter_context(fields)

    def _watch(self, module: ModuleType) -> None:
        name, kind = module.__name__, type(module)
        if name in self.modules or not _PUBLIC_MODULES.fullmatch(name):
            return
        with contextlib.suppress(TypeError):  # its class is written in C
            if kind not in self._classes:
                self._classes[kind] = type(kind.__name__, (kind,), {"__slots__": ()})
                access.watch(self._session.patches, self._classes[kind], self._on_module)
            ModuleType.__setattr__(module, "__class__", self._classes[kind])
            self._session.at_end.callback(ModuleType.__setattr__, module, "__class__", kind)
            self.modules.add(name)

    def _is_new(self, frame: FrameType, *what: Any) -> bool:
        key = frame.f_code, frame.f_lasti, self._session.is_in_another_thread, *what
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _on_dtype(self, dtype: Any, name: str, frame: FrameType, value: Any) -> None:
        if self._is_new(frame, name):
            self._add(frame, f"{dtype}.{name}")

    def _on_module(self, module: ModuleType, name: str, frame: FrameType, value: Any) -> None:
        if not self._is_new(frame, module, name):
            return
        filename, api = frame.f_code.co_filename, f"{module.__name__}.{name}"
        if not frames.names_attribute(frame) and (name[0] == "_" or not is_own(filename)):
            return  # as when pickle or a package looks through the modules
        self.read.add((filename, frame.f_lineno, name))
        try:
            member = getattr(module, name)
        except Exception:  # torch lacks it too
            return
        if isinstance(member, ModuleType):
            self._watch(member)
            is_dotted = frames.names_attribute(frame) and frames.operation(frame) != "IMPORT_FROM"
            if member.__name__ in self.modules and is_dotted:
                return  # it is only the way to another name
        skip = None
        if callable(member) and self._session.is_in_another_thread:
            skip = Reason("thread")
        elif UNREPORTED.fullmatch(api) and not is_own(filename):
            skip = Reason("unreported")
        self._add(frame, api, skip if skip and frames.calls_attribute(frame) else None)

    def _add(self, frame: FrameType, api: str, skip: Reason | None = None) -> None:
        where = place(frame.f_code.co_filename, frame.f_lineno)
        is_users = is_own(frame.f_code.co_filename)
        mention = Mention(
            Site(where, api),
            skip=skip,
            module=module_of(api),
            is_call=bool(skip),
            # A package may have a way round a name that is absent, as it serves many versions.
            is_needed=is_users and frames.names_attribute(frame),
            via=None if is_users else frames.own_caller(frame) or where,
        )
        self.mentions.append(mention)
