"""Makes sure that no worker or private folder outlives this process, even after `kill -9`.

A worker stuck in native code cannot watch its parent, so a tiny separate process does: it is told
the workers' ids and folders over a pipe, and kills and deletes them all when that pipe closes.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator

from ..core.wire import SCRATCH_PREFIX

_PROGRAM = """
import json, os, shutil, sys, time

def delete(folder):
    for attempt in range(20):  # a process that was just killed may still write
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        for parent, folders, files in os.walk(folder):  # some may be read-only
            for path in (os.path.join(parent, name) for name in folders + files):
                try:
                    os.path.islink(path) or os.chmod(path, 0o700)
                except OSError:
                    pass
        time.sleep(0.02)

live = set()
for line in sys.stdin:
    is_live, thing = json.loads(line)
    (live.add if is_live else live.discard)(thing)
    if not is_live and isinstance(thing, str):
        delete(thing)
for pid in (each for each in live if isinstance(each, int)):
    try:
        os.killpg(pid, 9) if hasattr(os, "killpg") else os.kill(pid, 15)
    except OSError:
        pass
for folder in (each for each in live if isinstance(each, str)):
    delete(folder)
"""


def kill(pid: int) -> None:
    """Kills a worker and whatever it started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


class Guard:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._live: set[int | str] = set()
        self._process: subprocess.Popen[bytes] | None = None

    def watch(self, pid: int) -> None:
        self._tell(True, pid)

    def forget(self, pid: int) -> None:
        self._tell(False, pid)

    def folder(self) -> str:
        """The path for a new private folder, which its user makes."""
        path = os.path.join(os.path.realpath(tempfile.gettempdir()), SCRATCH_PREFIX)
        self._tell(True, path := path + os.urandom(8).hex())
        return path

    def discard(self, folder: str) -> None:
        """Has a private folder deleted, without waiting for it."""
        self._tell(False, folder)

    @contextlib.contextmanager
    def private_folder(self) -> Iterator[str]:
        """A new private folder, which is deleted after the block."""
        os.mkdir(folder := self.folder(), 0o700)
        try:
            yield folder
        finally:
            self.discard(folder)

    def _tell(self, is_live: bool, thing: int | str) -> None:
        with self._lock:
            (self._live.add if is_live else self._live.discard)(thing)
            self._send([(is_live, thing)])

    def _send(self, news: list[tuple[bool, int | str]]) -> None:
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(
                [sys.executable, "-ISc", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
            news += [(True, each) for each in self._live]
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):  # at exit, the pipe is closed
            self._process.stdin.write("".join(f"{json.dumps(each)}\n" for each in news).encode())

    def close(self) -> None:
        """Closes our end of the pipe: at exit, and in a fork, which must not hold it open."""
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def finish(self) -> None:
        """Has the guard kill what is left, and waits for it."""
        self.close()
        if self._process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
