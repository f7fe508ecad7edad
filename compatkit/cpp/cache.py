"""The folder of builds, which several processes may use, trim and clear at once.

An entry is written in a scratch folder and renamed into place, so it is whole or absent. Whoever
uses an entry holds a shared lock on it, and nothing is removed without the exclusive one.
"""

from __future__ import annotations

import contextlib
import hashlib
import math
import os
import re
import shutil
import sys
import uuid
from pathlib import Path
from typing import Self

from ..core.errors import UsageError

if sys.platform != "win32":
    import fcntl

_ENTRY = re.compile(r"[0-9a-f]{32}\.(json|so|gch|lock|tmp)")


def key(*parts: object) -> str:
    """A file name that changes with any of the parts."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def folder() -> Path:
    """Where the cache is."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "compatkit")
    return Path(os.environ.get("COMPATKIT_CACHE") or home, "cpp").expanduser().absolute()


def limit() -> int:
    """The most bytes that it keeps."""
    text = os.environ.get("COMPATKIT_CACHE_GIB", "2")
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return int(float(text) * 2**30)
    raise UsageError(f"COMPATKIT_CACHE_GIB must be a number, 0 or more, not {text!r}")


def entries() -> dict[Path, int]:
    """Each entry's size in bytes, the least recently used first. Other files are not ours."""
    found = []
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        for entry in os.scandir(folder()):
            with contextlib.suppress(FileNotFoundError):
                if _ENTRY.fullmatch(entry.name):
                    found.append((entry.stat().st_mtime_ns, Path(entry), entry.stat().st_size))
    return {path: size for _, path, size in sorted(found)}


def _lock(path: Path, how: int) -> int | None:
    """A descriptor that holds the lock, or None if the entry is gone or busy."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return None
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, how)
        if os.path.samestat(os.fstat(descriptor), path.stat()):  # not removed meanwhile
            return descriptor
    os.close(descriptor)
    return None


def trim(most: int) -> int:
    """Removes idle entries until `most` bytes are left. Returns the bytes freed."""
    sizes = entries()
    total, freed = sum(sizes.values()), 0
    for path, size in sizes.items():
        abandoned = path.suffix in (".tmp", ".lock")  # or in use, and then locked
        if abandoned or total - freed > most:
            if (descriptor := _lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB)) is None:
                continue
            try:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            finally:
                os.close(descriptor)
            freed += size
    return freed


def clear_cpp_cache() -> int:
    """Removes every C++ build that is not in use just now. Returns the bytes freed."""
    return trim(-1)


class Lease(contextlib.ExitStack):
    """One comparison's use of the cache: what it holds stays until the `with` block ends."""

    def __enter__(self) -> Self:
        self.folder, self._limit, self._grew = folder(), limit(), False
        return self

    def __exit__(self, *details: object) -> None:
        super().__exit__(None, None, None)
        if self._grew:
            trim(self._limit)

    def hold(self, path: Path) -> bool:
        """Keeps an entry from being removed, and marks it as used. False if there is none."""
        if (descriptor := _lock(path, fcntl.LOCK_SH)) is None:
            return False
        self.callback(os.close, descriptor)
        with contextlib.suppress(PermissionError):
            os.utime(descriptor)
        return True

    def scratch(self) -> Path:
        """Makes a folder to build in, which goes when the lease ends."""
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._grew = True
        while True:  # a trim elsewhere may take the folder before it is held
            path = self.folder / f"{uuid.uuid4().hex}.tmp"
            path.mkdir()
            if self.hold(path):
                self.callback(shutil.rmtree, path, ignore_errors=True)
                return path

    def publish(self, made: Path, name: str) -> Path:
        """Moves a finished file into the cache, and holds it."""
        self.hold(made)
        return made.replace(self.folder / name)

    def claim(self, name: str) -> int | None:
        """The sole right to make an entry, as a descriptor to close; None if another has it."""
        path = self.folder / f"{name}.lock"
        path.touch()
        return _lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB)
