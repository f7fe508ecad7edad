"""Catches what native code and child processes write past Python's streams."""

from __future__ import annotations

import functools
import os
import sys
import tempfile
import zlib
from typing import IO

from .files import programs
from .files.landlock import LIBC

_MAX_BYTES = 2_000_000


@functools.cache
def _nameless_file(pid: int) -> IO[bytes]:
    """Returns one file for all the cases of a process, as making it costs more than a case."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("terminal"), "w+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def begin() -> None:
    """Leads the descriptor of standard output to a file, where it stays between cases."""
    os.dup2(_nameless_file(os.getpid()).fileno(), 1)
    # Our own standard error is the frameworks' log, but that of the user's program is output.
    programs.stderr_is_output = True


def take() -> str:
    """Returns what has reached that descriptor since the last call."""
    file = _nameless_file(os.getpid())
    LIBC.fflush(None)
    if sys.__stdout__ and not sys.__stdout__.closed:
        sys.__stdout__.flush()
    if not (size := file.seek(0, os.SEEK_END)):
        return ""
    text = _read(file, size)
    file.truncate(file.seek(0))
    return text


def _read(file: IO[bytes], size: int) -> str:
    """Returns a file's text. A checksum stands for all but the end of a long one."""
    file.seek(0)
    checksum = 0
    while (excess := size - _MAX_BYTES - file.tell()) > 0:
        checksum = zlib.crc32(file.read(min(excess, _MAX_BYTES)), checksum)
    start = f"[{file.tell()} bytes, with the checksum {checksum:08x}]\n" if file.tell() else ""
    return start + file.read().decode(errors="replace")
