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
"""glibc's setting for a byte with which to fill new memory."""
_START, _TICK = 1_000_000_000, 2**-6
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
_TIMING = ("logging", "timeit", "unittest")
"""The parts of Python that read a clock to report it. The others read it to time out."""


def share_the_clock(patches: Patches, report: Report) -> None:
    """Makes each reading one tick after the last, so that two sides which run alike read alike."""
    now = float(_START)

    def ticking(original: Function) -> Function:
        def read() -> Any:
            nonlocal now
            if not _is_for_the_user(caller()):
                return original()
            report["clock"], now = True, now + _TICK
            return int(now * 10**9) if original.__name__.endswith("_ns") else now

        return read

    for name in _CLOCKS:
        patches.wrap(time, name, ticking)
        patches.wrap(time, f"{name}_ns", ticking)
    # These have taken their clock from `time` already.
    if progress_bars := sys.modules.get("tqdm.std"):  # torch imports it
        patches.set(progress_bars, "time", time.time)
    patches.set(timeit, "default_timer", time.perf_counter)
    for function in (timeit.timeit, timeit.repeat, timeit.Timer.__init__):
        defaults = (time.perf_counter if callable(d) else d for d in function.__defaults__ or ())
        patches.set(function, "__defaults__", tuple(defaults))


def _is_for_the_user(frame: types.FrameType) -> bool:
    """Whether the user's code reads the clock, itself or through a package that it calls."""
    module = str(frame.f_globals.get("__name__")).partition(".")[0]
    if module == "tensorboardX":  # it stands for a part of torch, whose readings do not count
        return False
    if owner(frame) == "python" and module not in _TIMING:
        return False
    while frame.f_back and owner(frame) in ("package", "python"):
        frame = frame.f_back
    return owner(frame) == "user"


@contextlib.contextmanager
def varied(adapter: Adapter, seed: int, patches: Patches, report: Report) -> Iterator[None]:
    """Varies, by `seed`, all that a program may get by chance, so that a value made of it moves."""
    _seed_the_unseeded(seed, patches, report)
    _reorder_sets(adapter, seed, patches)
    with _noting_addresses(adapter, patches, report), _other_memory(adapter, seed, patches):
        yield


def _seed_the_unseeded(seed: int, patches: Patches, report: Report) -> None:
    """Gives every side the same entropy, so that no toss of a coin can part them a second time."""
    source = random.Random(seed)

    def urandom(size: int) -> bytes:
        report["entropy"] = True
        return source.randbytes(size)

    def seeding(original: Function, position: int) -> Function:
        def with_a_seed(*args: Any, **kwargs: Any) -> Any:
            if is_outside(caller()) and not kwargs and args[position:] in ((), (None,)):
                report["entropy"] = True
                args = (*args[:position], source.getrandbits(64))
            return original(*args, **kwargs)

        return with_a_seed

    patches.set(os, "urandom", urandom)
    patches.set(random, "_urandom", urandom)
    patches.wrap(random, "seed", lambda original: seeding(original, 0))
    patches.wrap(random.Random, "seed", lambda original: seeding(original, 1))


def _reorder_sets(adapter: Adapter, seed: int, patches: Patches) -> None:
    """Changes the order of tensors in a set, which follows their addresses."""

    def rehashing(original: Function) -> Function:
        return lambda tensor: hash((original(tensor), seed))

    if adapter.module_types and adapter.eager:
        for kind in adapter.tensor_types:
            patches.wrap(kind, "__hash__", rehashing)


@contextlib.contextmanager
def _noting_addresses(adapter: Adapter, patches: Patches, report: Report) -> Iterator[None]:
    """Reports the addresses that the code reads, since an object may get its old place again."""
    addresses: set[int] = set()

    def noting(original: Function, readers: tuple[str, ...] = ("user", "package")) -> Function:
        def locate(*args: Any) -> Any:
            address = original(*args)
            if address and owner(sys._getframe(1)) in readers:
                addresses.add(address)
            return address

        return locate

    for kind in (*adapter.tensor_types, getattr(adapter.lib, "UntypedStorage", None)):
        patches.wrap(kind, "data_ptr", noting)
    patches.wrap(os, "getpid", noting)
    patches.wrap(builtins, "id", lambda original: noting(original, ("user",)))
    try:
        yield
    finally:
        if addresses:
            report.update({"entropy": True, "addresses": sorted(addresses)})


@contextlib.contextmanager
def _other_memory(adapter: Adapter, seed: int, patches: Patches) -> Iterator[None]:
    """Makes allocations land in other places, and fills uninitialised memory with other bytes."""

    def filling(original: Function) -> Function:
        def make_and_fill(*args: Any, **kwargs: Any) -> Any:
            made = original(*args, **kwargs)
            if owner(caller()) == "user" and made.dtype.kind in "iufc":
                made.fill(100 + seed)
            return made

        return make_and_fill

    for name in ("empty", "empty_like"):  # NumPy reuses small blocks without asking malloc
        patches.wrap(np, name, filling)
    # Blocks of every size, held for the length of the run, take the places that were next.
    taken: list[Any] = [bytes(size) for size in range(0, 600, 8) for _ in range(seed % 4 + 1)]
    if adapter.eager:
        taken += [adapter.build("uint8", [4**n], bytes(4**n)) for n in [*range(8)] * seed]
    taken += [bytes(4**n * seed) for n in range(11, 7, -1)]
    _fill_new_memory_with(0x81 + seed)
    try:
        with adapter.poisoned():
            yield
    finally:
        taken.clear()
        _fill_new_memory_with(0)


def _fill_new_memory_with(byte: int) -> None:
    """Only glibc can do this. Zero turns it off."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "mallopt"):
        library.mallopt(_M_PERTURB, byte)
