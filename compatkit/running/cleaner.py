"""The guard's own program. When its input ends, it kills the processes and deletes the folders
that it has been told of.

A line of input is `[true, thing]` for a new process id or folder, and `[false, thing]` for one that
is done with. This runs without site-packages, and imports nothing of ours.
"""

import contextlib
import json
import os
import shutil
import signal
import sys
import time


def kill(pid: int) -> None:
    """Kills a process and whatever it started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


def _delete(folder: str) -> None:
    """Deletes a folder, though parts are read-only or a dying process still writes there."""
    for _ in range(20):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        for parent, folders, files in os.walk(folder):
            for path in (os.path.join(parent, name) for name in folders + files):
                if not os.path.islink(path):  # a link leads to a file of the user's
                    with contextlib.suppress(OSError):
                        os.chmod(path, 0o700)
        time.sleep(0.02)


def _main() -> None:
    live: set[int | str] = set()
    for is_live, thing in map(json.loads, sys.stdin):
        if is_live:
            live.add(thing)
            continue
        live.discard(thing)
        if isinstance(thing, str):
            _delete(thing)
    for pid in (each for each in live if isinstance(each, int)):
        kill(pid)
    for folder in (each for each in live if isinstance(each, str)):
        _delete(folder)


if __name__ == "__main__":
    _main()
