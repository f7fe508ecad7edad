"""Catches what native code and child processes write past Python's streams."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from ..core.messages import Report
from .files.programs import is_the_users
from .patches import FOR_LIFE, Function

_MAX_BYTES = 2_000_000
_LIBC = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


def install() -> None:
    """A worker's standard error is the frameworks' log, but that of the user's child is output."""

    def starting(real: Function) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            with _redirected(2, 1) if is_the_users() else contextlib.nullcontext():
                return real(*args, **kwargs)

        return relay

    FOR_LIFE.wrap(subprocess.Popen, "__init__", starting)
    FOR_LIFE.wrap(os, "system", starting)


@contextlib.contextmanager
def _redirected(descriptor: int, to: int) -> Iterator[None]:
    saved = os.dup(descriptor)
    os.dup2(to, descriptor)
    try:
        yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)


@functools.cache
def _nameless_file(pid: int) -> IO[bytes]:
    """One for all the cases of a process, as making it takes longer than a small case."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("terminal"), "w+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


@contextlib.contextmanager
def listening(report: Report) -> Iterator[None]:
    """Reports what reaches the descriptor of standard output meanwhile."""
    file = _nameless_file(os.getpid())
    with _redirected(1, file.fileno()):
        try:
            yield
        finally:
            _LIBC.fflush(None)
            if sys.__stdout__ and not sys.__stdout__.closed:
                sys.__stdout__.flush()
            if size := file.seek(0, os.SEEK_END):
                file.seek(max(size - _MAX_BYTES, 0))
                report["terminal"] = file.read().decode(errors="replace")
                file.truncate(file.seek(0))
