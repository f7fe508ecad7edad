"""Defines what crosses between the library and a worker: framed messages of built-in types.

A worker sends a `Hello`. Then the library sends one `Job` at a time, and the worker answers each
with `Message`s. Arrays travel as dtype, shape and bytes, so the ends may differ in NumPy version.
"""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable
from typing import IO, Any, Literal, TypedDict

from .messages import Report, Request, Step

PICKLE_PROTOCOL = 4
"""One that every supported Python reads."""

MAX_BYTES = 256 * 2**20
"""The most tensor data that one side returns, or that `inputs=` carries."""

MAX_NODES = 200_000
"""The most separate values (numbers, tensors, containers) in one result."""

SCRATCH_PREFIX = "ck-private-"
"""How the name begins of the folder in which a worker keeps the files that it writes."""

ITEMSIZE = {
    "bool": 1, "int8": 1, "int16": 2, "int32": 4, "int64": 8,
    "uint8": 1, "uint16": 2, "uint32": 4, "uint64": 8,
    "float16": 2, "bfloat16": 2, "float32": 4, "float64": 8,
    "complex32": 4, "complex64": 8, "complex128": 16,
    "float8_e4m3fn": 1, "float8_e4m3fnuz": 1, "float8_e5m2": 1, "float8_e5m2fnuz": 1,
    "float8_e8m0fnu": 1,
}  # fmt: skip


CheckPolicy = Literal["never", "sometimes", "always"]
"""When a worker checks that its process is as it was.

`sometimes` is after a case that may have changed it, now and then, and after the last.
"""


class Hello(TypedDict, total=False):
    """What a worker says once it has loaded, or has failed to."""

    pid: int
    version: str
    python: str
    numpy: str
    unavailable: str
    """Why it could not load. It then has no `pid`."""
    lacks_gpu: bool


class Job(TypedDict, total=False):
    """Some cases to run, or a function to call. An empty job asks for a check of the process."""

    requests: list[Request]
    cwd: str
    environment: dict[str, str | None]
    """The variables that the caller has set or removed since this process was started."""
    scratch: str
    """A folder, not yet made, for the files that the cases write."""
    checks: CheckPolicy
    call: bytes
    """A module's name, a function's name and the arguments, pickled."""


class Message(TypedDict, total=False):
    """What a worker sends during a job."""

    phase: str
    """A death from now on is not the snippet's doing; "" takes that back."""
    steps: list[Step]
    report: Report
    unchecked_cases: int
    """A check's result: how many of the latest cases may have changed the process."""
    answer: bytes
    """A call's value and exception, pickled."""


class Unchecked(Exception):
    """The worker could not observe something; the text says why. Never the snippet's fault."""


class NoGpu(Unchecked):
    """The target's GPU is not there, or the framework was built without support for one."""


def is_inexact(dtype: str) -> bool:
    """Whether the named dtype is a floating-point or complex one."""
    return "float" in dtype or "complex" in dtype


def take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Returns the pipes that a worker was started with, and keeps all other code off them.

    Paddle writes crash reports to stdout. On Windows, loading NumPy waits for any read of stdin.
    """
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return reader, writer


def send(stream: IO[bytes], message: Any, public: Callable[[Any], Any] | None = None) -> None:
    """Sends one message. `public` rewrites one that mentions a private folder."""
    data = pickle.dumps(message, PICKLE_PROTOCOL)
    if public and SCRATCH_PREFIX.encode() in data:
        data = pickle.dumps(public(message), PICKLE_PROTOCOL)
    stream.write(len(data).to_bytes(8, "little"))
    stream.write(data)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """Returns the next message, or None once the other end has gone."""
    size = int.from_bytes(stream.read(8), "little")
    data = stream.read(size)
    return pickle.loads(data) if size and len(data) == size else None
