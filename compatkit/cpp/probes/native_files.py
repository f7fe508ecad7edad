"""Leads the paths that C++ code uses to the private tree, as `files.python` does for Python.

Real suites need it: PaddleCppAPITest deletes and writes its results at an absolute path. A library
calls the C library through a table of addresses. In this process, which is thrown away, those of
the user's library and of the C++ library are changed.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import re
import subprocess
from typing import Any

from ...worker.files import FILES, TREE
from ...worker.files.python import WRITING, to_make
from ...worker.frames import wrapper
from .stack import library_at

_CALL = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_void_p] * 2, use_errno=True)
_NAMES = "(?:fopen|open|stat|lstat)(?:64)?|access|remove|unlink|mkdir|rename"
_SLOT = re.compile(rf"(?m)^([0-9a-f]+) R_\w+_(?:JUMP_SLOT|GLOB_DAT) +({_NAMES})\b")
_IN_THE_CPP_LIBRARY = "_ZNSt12__basic_fileIcE5closeEv"
_callbacks: list[Any] = []
"""Kept alive for as long as a table points at them."""


def redirect_standard_library() -> None:
    """Redirects the files of C++'s streams and of `std::filesystem`."""
    redirect_library_of(ctypes.CDLL("libstdc++.so.6")[_IN_THE_CPP_LIBRARY])


def redirect_library_of(function: Any) -> None:
    """Redirects the files of the whole library that holds `function`."""
    libc = ctypes.CDLL(None, use_errno=True)
    file, base = library_at(ctypes.cast(function, ctypes.c_void_p).value or 0)
    table = subprocess.check_output(["objdump", "-R", file], stdin=subprocess.DEVNULL)
    for offset, name in _SLOT.findall(table.decode(errors="replace")):
        slot = base + int(offset, 16)
        _callbacks.append(callback := _CALL(_redirected(name, _CALL((name, libc)))))
        page = ctypes.c_void_p(slot - slot % mmap.PAGESIZE)
        libc.mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
        ctypes.c_void_p.from_address(slot).value = ctypes.cast(callback, ctypes.c_void_p).value


def _redirected(name: str, original: Any) -> Any:
    @wrapper
    def wrapped(path: bytes, second: Any, third: int | None) -> Any:
        if name == "rename":
            second = os.fsencode(TREE.to_remove(ctypes.string_at(second)))
        return original(os.fsencode(_lead(name, path, second)), second, third)

    return wrapped


def are_open() -> bool:
    """Whether a file that the run has written is still open."""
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
