"""Leads the paths that C++ code uses to the private tree, as `files.python` does for Python.

A library calls the C library through a table of addresses. In this process, which is thrown away,
those of the user's library and of the C++ library are changed.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import re
import subprocess
from collections.abc import Iterator
from typing import Any

from ...worker.files import FILES, TREE
from ...worker.files.python import WRITING, to_make

_CALL = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_void_p] * 2, use_errno=True)
_NAMES = "(?:fopen|open|stat|lstat)(?:64)?|access|remove|unlink|mkdir|rename"
_SLOT = re.compile(rf"(?m)^([0-9a-f]+) R_\w+_(?:JUMP_SLOT|GLOB_DAT) +({_NAMES})\b")
_IN_THE_CPP_LIBRARY = "_ZNSt12__basic_fileIcE5closeEv"
_relays: list[Any] = []


def home_of(address: int) -> tuple[str, int]:
    """The library that holds it, and where that begins."""
    found = (ctypes.c_size_t * 4)()  # a Dl_info, which starts with those
    if not ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), found):
        return "", 0
    return os.fsdecode(ctypes.string_at(found[0])), found[1]


def _slots(function: Any) -> Iterator[tuple[int, str]]:
    file, base = home_of(ctypes.cast(function, ctypes.c_void_p).value or 0)
    table = subprocess.check_output(["objdump", "-R", file], stdin=subprocess.DEVNULL)
    return (
        (base + int(at, 16), name) for at, name in _SLOT.findall(table.decode(errors="replace"))
    )


class NativeFiles:
    def __init__(self) -> None:
        """Made before the test's library loads, as a global stream opens its file then."""
        self.watch(ctypes.CDLL("libstdc++.so.6")[_IN_THE_CPP_LIBRARY])

    def watch(self, function: Any) -> None:
        """The whole library that holds it."""
        libc = ctypes.CDLL(None, use_errno=True)
        for slot, name in _slots(function):
            _relays.append(relay := _CALL(self._relay(name, _CALL((name, libc)))))
            page = ctypes.c_void_p(slot - slot % mmap.PAGESIZE)
            libc.mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
            ctypes.c_void_p.from_address(slot).value = ctypes.cast(relay, ctypes.c_void_p).value

    def _relay(self, name: str, real: Any) -> Any:
        def relay(path: bytes, second: Any, third: int | None) -> Any:
            if name == "rename":
                second = os.fsencode(TREE.to_remove(ctypes.string_at(second)))
            return real(os.fsencode(_lead(name, path, second)), second, third)

        return relay

    @staticmethod
    def are_open() -> bool:
        held = {os.path.realpath(f"/proc/self/fd/{each}") for each in os.listdir("/proc/self/fd")}
        return not held.isdisjoint(FILES.written().values())


def _lead(name: str, path: bytes, how: Any) -> Any:
    """The path to give the C function of that name."""
    if name in ("remove", "unlink"):
        return TREE.to_remove(path)
    if name == "rename":
        return TREE.to_move(path)
    if name == "mkdir":
        return to_make(path)
    if name.startswith("fopen"):
        writes = bool({*b"wa+"} & {*ctypes.string_at(how or 0)})
    else:
        writes = name.startswith("open") and bool((how or 0) & WRITING)
    return TREE.to_write(path) if writes else TREE.to_read(path)
