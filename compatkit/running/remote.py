"""The other end of a `parallel.Remote`: `python remote.py WORKER_FOLDER [PATH_ENTRY...]`.

Not multiprocessing: that imports the user's script again, and a daemon (a Dask worker) may not
use it. This may run in a target's interpreter, so it imports nothing of compatkit's.
"""

from __future__ import annotations

import gc
import importlib
import os
import pickle
import queue
import signal
import sys
import threading
import types
from typing import IO


def _listen(reader: IO[bytes], calls: queue.SimpleQueue[bytes]) -> None:
    """Reads on during a call, so that this process ends as soon as its parent does."""
    try:
        while True:
            calls.put(pickle.load(reader))
    finally:
        os._exit(0)


def _answer(call: bytes) -> bytes:
    try:
        module, name, arguments = pickle.loads(call)
        return pickle.dumps((getattr(importlib.import_module(module), name)(*arguments), None), 4)
    except Exception as error:
        return pickle.dumps((None, error), 4)


def main(worker: str, *path: str) -> None:
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # On Windows, a library that looks at stdin as it loads (NumPy's) waits for any read of it.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)  # the work holds many objects and makes few cycles
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [*path, *(entry for entry in sys.path if os.path.realpath(entry) != here)]
    package = sys.modules["_compatkit"] = types.ModuleType("_compatkit")
    package.__path__ = [worker]
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(reader, calls), daemon=True).start()
    while True:
        writer.write(_answer(calls.get()))
        writer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
