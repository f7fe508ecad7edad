"""Takes control of what differs between processes: clocks, addresses and uninitialised memory."""

from __future__ import annotations

import builtins
import contextlib
import ctypes
import os
import random
import sys
import time
import timeit
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.messages import Report
from ..adapters.base import Adapter
from ..frames import caller, is_outside, owner
from ..patches import Function, Patches

_M_PERTURB = -6
_START, _TICK = 1_000_000_000, 2**-6
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
_TIMING = ("logging", "timeit", "unittest")
"""The parts of Python that read a clock to report it. The others read it to time out."""


def _for_the_user(frame: types.FrameType) -> bool:
    """Whether the user's code reads the clock, itself or through a package that it calls."""
    module = str(frame.f_globals.get("__name__")).partition(".")[0]
    if owner(frame) == "python" and module not in _TIMING:
        return False
    while frame.f_back and owner(frame) in ("package", "python"):
        frame = frame.f_back
    return owner(frame) == "user"


def share_the_clock(patches: Patches, report: Report) -> None:
    """Each reading is one tick after the last, so that two sides which run alike read alike."""
    now = float(_START)

    def read() -> float:
        nonlocal now
        report["clock"], now = True, now + _TICK
        return now

    def reading(real: Function) -> Function:
        def relay() -> Any:
            if not _for_the_user(caller()):
                return real()
            return int(read() * 10**9) if real.__name__.endswith("_ns") else read()

        return relay

    for name in _CLOCKS:
        patches.wrap(time, name, reading)
        patches.wrap(time, f"{name}_ns", reading)
    patches.set(timeit, "default_timer", time.perf_counter)
    if progress_bars := sys.modules.get("tqdm.std"):  # torch imports it
        patches.set(progress_bars, "time", time.time)
    for function in (timeit.timeit, timeit.repeat, timeit.Timer.__init__):
        defaults = [
            time.perf_counter if callable(each) else each for each in function.__defaults__ or ()
        ]
        patches.set(function, "__defaults__", tuple(defaults))


@contextlib.contextmanager
def shaken(adapter: Adapter, salt: int, patches: Patches, report: Report) -> Iterator[None]:
    """Gives this run other addresses, and poison in fresh memory. Seeds any unseeded generator.

    An allocator may give a tensor its old place all the same, so the addresses read are noted too.
    """

    addresses: set[int] = set()
    source = random.Random(salt)

    def moved(real: Function) -> Function:
        def relay(value: Any) -> Any:
            frame = caller()
            return real(value) + 64 * salt if owner(frame) == "user" else real(value)

        return relay

    def shared_bytes(real: Function) -> Function:
        """Alike on every side, so that no toss of a coin can part the sides a second time."""

        def relay(size: int) -> bytes:
            report["entropy"] = True
            return source.randbytes(size)

        return relay

    def seeding(real: Function, at: int) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            if is_outside(caller()) and not kwargs and args[at:] in ((), (None,)):
                report["entropy"] = True
                args = (*args[:at], source.getrandbits(64))
            return real(*args, **kwargs)

        return relay

    def hashing(real: Function) -> Function:
        """The hash of a tensor, which is its address, orders a set of them."""

        def relay(tensor: Any) -> int:
            return hash((real(tensor), salt))

        return relay

    def locating(real: Function) -> Function:
        def relay(*args: Any) -> Any:
            address = real(*args)
            if owner(caller()) in ("user", "package") and address:
                addresses.add(address)
            return address

        return relay

    def poisoning(real: Function) -> Function:
        """NumPy keeps small blocks of memory for itself."""

        def relay(*args: Any, **kwargs: Any) -> Any:
            made = real(*args, **kwargs)
            if owner(caller()) == "user" and made.dtype.kind in "iufc":
                made.fill(100 + salt)
            return made

        return relay

    patches.wrap(builtins, "id", moved)
    for holder in (*adapter.tensor_types, getattr(adapter.lib, "UntypedStorage", None)):
        patches.wrap(holder, "data_ptr", locating)
    for holder in adapter.tensor_types if adapter.module_types and adapter.eager else ():
        patches.wrap(holder, "__hash__", hashing)
    for name in ("empty", "empty_like"):
        patches.wrap(np, name, poisoning)
    patches.wrap(os, "getpid", locating)
    patches.wrap(os, "urandom", shared_bytes)
    patches.wrap(random, "_urandom", shared_bytes)
    patches.wrap(random, "seed", lambda real: seeding(real, 0))
    patches.wrap(random.Random, "seed", lambda real: seeding(real, 1))
    ballast = [
        [bytes(size) for size in range(0, 600, 8) for _ in range(salt % 4 + 1)],
        [adapter.build("uint8", [4**n], bytes(4**n)) for n in [*range(8)] * salt if adapter.eager],
        [bytes(4**n * salt) for n in range(11, 7, -1)],
    ]
    perturb = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if perturb:
        perturb(_M_PERTURB, 0x81 + salt)
    try:
        with adapter.poisoned():
            yield
    finally:
        ballast.clear()
        if addresses:
            report.update({"entropy": True, "addresses": sorted(addresses)})
        if perturb:
            perturb(_M_PERTURB, 0)
