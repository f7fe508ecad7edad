"""Makes sure that no worker or private folder outlives this process, even after `kill -9`.

A worker stuck in native code cannot watch its parent, so a tiny separate process, `cleaner`, does.
It is told the workers' ids and folders over a pipe, which closes when this process ends.
"""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator

from ..core.wire import SCRATCH_PREFIX
from . import cleaner
from .cleaner import kill


class Guard:
    """Keeps the cleaner told of what is alive. It starts one when there is something to tell."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._live: set[int | str] = set()
        self._cleaner: subprocess.Popen[bytes] | None = None

    def watch(self, pid: int) -> None:
        """Has a process group killed when this process ends."""
        self._tell(True, pid)

    def forget(self, pid: int) -> None:
        """Takes `watch` back."""
        self._tell(False, pid)

    def stop(self, pid: int) -> None:
        """Kills a watched process group now."""
        kill(pid)
        self.forget(pid)

    @contextlib.contextmanager
    def watching(self, pid: int) -> Iterator[None]:
        """Kills a process group after the block, or when this process ends."""
        self.watch(pid)
        try:
            yield
        finally:
            self.stop(pid)

    def folder(self) -> str:
        """Returns the path for a new private folder, which its user makes."""
        name = SCRATCH_PREFIX + os.urandom(8).hex()
        path = os.path.join(os.path.realpath(tempfile.gettempdir()), name)
        self._tell(True, path)
        return path

    def discard(self, folder: str) -> None:
        """Has a private folder deleted, without waiting for it."""
        self._tell(False, folder)

    @contextlib.contextmanager
    def private_folder(self) -> Iterator[str]:
        """Makes a private folder, which is deleted after the block."""
        os.mkdir(folder := self.folder(), 0o700)
        try:
            yield folder
        finally:
            self.discard(folder)

    def _tell(self, is_live: bool, thing: int | str) -> None:
        with self._lock:
            if is_live:
                self._live.add(thing)
            else:
                self._live.discard(thing)
            news = [(is_live, thing)]
            if self._cleaner is None or self._cleaner.poll() is not None:
                self._cleaner = _start_cleaner()
                news += [(True, each) for each in self._live]
            assert self._cleaner.stdin
            with contextlib.suppress(OSError, ValueError):  # at exit, the pipe is closed
                self._cleaner.stdin.write("".join(f"{json.dumps(n)}\n" for n in news).encode())

    def close(self) -> None:
        """Closes our end of the pipe: at exit, and in a fork, which must not hold it open."""
        if self._cleaner and self._cleaner.stdin:
            self._cleaner.stdin.close()

    def finish(self) -> None:
        """Has the cleaner kill and delete what is left, and waits for it."""
        self.close()
        if self._cleaner:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._cleaner.wait(5)


def _start_cleaner() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-IS", cleaner.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
