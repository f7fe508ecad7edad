"""Forks workers from a process that has loaded a framework. See `running/starting.py`."""

from __future__ import annotations

import os
import socket
from typing import IO

_BUFFER_BYTES = 1 << 16


def fork_on_request(control: socket.socket) -> tuple[IO[bytes], IO[bytes]]:
    """Answers requests until the library goes. Returns only in a new child, with its streams.

    A request is two descriptors, for a new child to talk and log on, or the id of a child to reap.
    """
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, 8, 2)
        if not request:
            os._exit(0)
        if not descriptors:
            _reap(control, request)
        elif os.fork() == 0:
            control.close()
            return _become_worker(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _reap(control: socket.socket, request: bytes) -> None:
    """Waits for a child that was killed. A positive id also asks for its exit code."""
    pid = int.from_bytes(request, "little", signed=True)
    code = os.waitstatus_to_exitcode(os.waitpid(abs(pid), 0)[1])
    if pid > 0:
        control.send(request + code.to_bytes(8, "little", signed=True))


def _become_worker(channel: int, log: int) -> tuple[IO[bytes], IO[bytes]]:
    os.setpgid(0, 0)  # so that it can be killed with all that it starts
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    os.set_inheritable(channel, False)
    return os.fdopen(channel, "rb"), os.fdopen(os.dup(channel), "wb", _BUFFER_BYTES)
