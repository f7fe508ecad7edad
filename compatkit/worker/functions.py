"""Serves as a worker that loads no framework, and whose jobs are calls of functions."""

from __future__ import annotations

import gc
import importlib
import os
import pickle
import sys

from ..core import wire


def main(*path: str) -> None:
    """Answers calls until the library goes. Modules are looked for in `path` first."""
    reader, writer = wire.take_standard_streams()
    sys.path[:0] = path
    gc.set_threshold(100_000)  # the work holds many objects and makes few cycles
    wire.send(writer, wire.Hello(pid=os.getpid()))
    while job := wire.receive(reader):
        wire.send(writer, wire.Message(answer=_answer(job["call"])))


def _answer(call: bytes) -> bytes:
    """Makes a call, and pickles its value and its exception."""
    try:
        module, name, arguments = pickle.loads(call)
        function = getattr(importlib.import_module(module), name)
        return pickle.dumps((function(*arguments), None), wire.PICKLE_PROTOCOL)
    except Exception as error:
        return pickle.dumps((None, error), wire.PICKLE_PROTOCOL)
