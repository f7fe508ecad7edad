"""Makes sure that no worker outlives this process, even after `kill -9`.

A worker stuck in native code cannot watch its parent, so a tiny separate process does: it is
told the workers' ids over a pipe, and kills them all when that pipe closes.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading

_PROGRAM = """
import os, sys
live = set()
for line in sys.stdin:
    (live.add if line[0] == "+" else live.discard)(int(line[1:]))
for pid in live:
    try:
        os.killpg(pid, 9) if hasattr(os, "killpg") else os.kill(pid, 15)
    except OSError:
        pass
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
        self._live: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None

    def watch(self, pid: int) -> None:
        with self._lock:
            self._live.add(pid)
            self._tell(f"+{pid}\n")

    def forget(self, pid: int) -> None:
        with self._lock:
            self._live.discard(pid)
            self._tell(f"-{pid}\n")

    def _tell(self, text: str) -> None:
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(
                [sys.executable, "-ISc", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
            text = "".join(f"+{pid}\n" for pid in self._live)
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.write(text.encode())

    def close(self) -> None:
        """Closes our end of the pipe: at exit, and in a fork, which must not hold it open."""
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def finish(self) -> None:
        """Has the guard kill what is left, and waits for it."""
        self.close()
        if self._process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
