"""Sends the files that a C++ test writes to a private folder, as both sides use the same paths.

A library calls the C library through a table of addresses. In this process, which is thrown away,
those of the test's library and of the C++ library are changed.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any

_CALL = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_void_p] * 2, use_errno=True)
_NAMES = "(?:fopen|open|stat|lstat)(?:64)?|access|remove|unlink"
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
        self._folder, self._copies = "", dict[str, str]()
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
        def relay(given: bytes, how: int | None, more: int | None) -> Any:
            path, writes = os.path.abspath(os.fsdecode(given)), name in ("remove", "unlink")
            if name.startswith("fopen"):
                writes = bool({*b"wa+"} & {*ctypes.string_at(how or 0)})
            elif name.startswith("open"):
                writes = bool((how or 0) & (os.O_WRONLY | os.O_RDWR))
            is_file = os.path.isfile(path) or not os.path.lexists(path)
            if (
                writes
                and is_file
                and path not in self._copies
                and os.path.isdir(os.path.dirname(path))
            ):
                self._claim(path)
            return real(
                os.fsencode(self._copies[path]) if path in self._copies else given, how, more
            )

        return relay

    def _claim(self, path: str) -> None:
        self._folder = self._folder or tempfile.mkdtemp(prefix="compatkit-")
        self._copies[path] = os.path.join(self._folder, str(len(self._copies)))
        with contextlib.suppress(OSError):  # there is none yet
            shutil.copyfile(path, self._copies[path])

    def are_open(self) -> bool:
        held = {os.path.realpath(each) for each in os.scandir("/proc/self/fd")}
        return any(os.path.realpath(each) in held for each in self._copies.values())

    @contextlib.contextmanager
    def written(self) -> Iterator[dict[str, str]]:
        """The private files by the paths that the test used. They are gone afterwards."""
        ctypes.CDLL(None).fflush(None)
        copies, self._copies = self._copies, {}
        yield {path: copy for path, copy in copies.items() if os.path.exists(copy)}
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._folder = ""
