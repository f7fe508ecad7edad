"""Keeps the files that a run writes in a private folder, where it alone reads it.

Python's file functions are replaced before anything else is imported, so every package that uses
them is covered. Native code that opens a path by itself is not, unless its entry point is wrapped.
"""

from __future__ import annotations

import builtins
import contextlib
import errno
import genericpath
import io
import os
import shutil
import sqlite3
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from .patches import FOR_LIFE, Function

_HOME, _SYSTEM = os.path.expanduser("~"), ("/dev", "/proc", "/sys", "/run")
_WINDOWS_DEVICES = "\\\\.\\"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_open, _lstat, _scandir, _mkdir = builtins.open, os.lstat, os.scandir, os.mkdir


def _exists(path: str) -> bool:
    try:
        _lstat(path)
    except (OSError, ValueError):
        return False
    return True


def _inside(path: str, folder: str) -> bool:
    return os.path.normcase(path + os.sep).startswith(os.path.normcase(os.path.join(folder, "")))


def _relative(path: str, folder: str) -> str:
    try:
        return os.path.relpath(path, folder)
    except ValueError:  # on another Windows drive
        return path


def _error(number: int, path: Any) -> OSError:
    return OSError(number, os.strerror(number), path)


class _Entry:
    """An entry of a folder that is partly private, with the path by which the user knows it."""

    def __init__(self, entry: os.DirEntry[str], folder: str) -> None:
        self._entry, self.path = entry, os.path.join(folder, entry.name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def __fspath__(self) -> str:
        return self.path


class _Entries(Iterator[_Entry]):
    def __init__(self, entries: list[_Entry]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def close(self, *error: Any) -> None:
        pass

    __exit__ = close


class _Builtin:
    def __init__(self, function: Function) -> None:
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


class Files:
    def __init__(self) -> None:
        self._roots: list[str] = []
        self._copies: dict[str, str] = {}
        """By the user's path, the private file or folder that stands for it."""
        self._gone: set[str] = set()
        self._cwd = ""
        """The working directory, while it is a private folder."""
        self._open = weakref.WeakSet[Any]()
        self.writes = 0

    def install(self) -> None:
        def wrap(owner: Any, name: str, around: Callable[[Function], Function]) -> None:
            # Like the built-in that it replaces, it must not become a method in a class.
            FOR_LIFE.wrap(owner, name, lambda real: _Builtin(around(real)))

        wrap(builtins, "open", self._opening)
        FOR_LIFE.set(io, "open", builtins.open)
        wrap(os, "open", self._opening)
        for name in ("stat", "lstat", "access", "readlink", "listxattr", "getxattr"):
            wrap(os, name, self.reading)
        for name in ("chmod", "utime", "truncate", "setxattr"):
            wrap(os, name, lambda real: self.writing(real, keep=True))
        wrap(sqlite3, "connect", lambda real: self.writing(real, keep=True))
        for name in ("remove", "unlink", "rmdir"):
            wrap(os, name, self._removing)
        for name in ("rename", "replace"):
            wrap(os, name, self._renaming)
        wrap(os, "mkdir", self._making)
        wrap(os, "chdir", self._entering)
        wrap(os, "getcwd", lambda real: lambda: self._cwd or real())
        for name in ("symlink", "link"):
            wrap(os, name, self._linking)
        wrap(os, "scandir", self._scanning)
        wrap(os, "listdir", self._listing)
        for supported in (os.supports_follow_symlinks, os.supports_dir_fd, os.supports_fd):
            supported.update([getattr(os, each.__name__, each) for each in supported])
        # With descriptors, rmtree would reach the user's real files.
        vars(shutil).update(_use_fd_functions=False)
        if hasattr(shutil, "_rmtree_impl"):
            vars(shutil).update(_rmtree_impl=vars(shutil)["_rmtree_unsafe"])
        if sys.platform == "win32":  # there these are native, and would miss the replacements
            for name in {"exists", "lexists", "isdir", "isfile", "islink"} & set(dir(genericpath)):
                FOR_LIFE.set(os.path, name, getattr(genericpath, name))
            vars(sys.modules["_winapi"]).pop("CopyFile2", None)

    def begin(self, roots: list[str], scratch: str) -> None:
        self._roots, self._scratch, self.writes = roots, scratch, 0

    def end(self) -> None:
        self._roots, self._cwd = [], ""
        if self._copies:
            shutil.rmtree(self._scratch, ignore_errors=True)
        self._copies, self._gone = {}, set()

    def written(self) -> dict[str, str]:
        """The private files, by their path from the working directory."""
        for file in list(self._open):
            with contextlib.suppress(ValueError, OSError):  # it is closed
                file.flush()
        return {
            _relative(path, self._roots[0]).replace(os.sep, "/"): copy
            for path, copy in sorted(self._copies.items())
            if os.path.isfile(copy)
        }

    # Where a path leads

    def _guarded(self, path: Any) -> str | None:
        """The absolute path, if it is one that a run may not change."""
        if not self._roots or not isinstance(path, (str, bytes, os.PathLike)):
            return None
        if (path := os.fsdecode(path)) in ("", ":memory:"):
            return None
        full: str = os.path.abspath(path)
        if full.startswith(_WINDOWS_DEVICES):
            return None
        # Packages keep their caches in these, and the system its devices.
        shared = tempfile.gettempdir(), os.path.join(_HOME, ".cache"), sys.prefix, *_SYSTEM
        roots = [each for each in self._roots if _inside(full, each)]
        if not roots and full.startswith(os.path.join(_HOME, ".")):
            return None
        for folder in (each for each in shared if _inside(full, each)):
            if not any(_inside(root, folder) for root in roots):
                return None
        return None if _inside(full, self._scratch) else full

    def resolve(self, path: Any) -> Any:
        """Where to read `path`."""
        if not (self._copies or self._gone) or not (full := self._guarded(path)):
            return path
        if full in self._gone:
            raise _error(errno.ENOENT, path)
        return self._copies.get(full, full if self._cwd else path)

    def _claim(self, full: str, path: Any) -> str:
        """A private name for a new file or folder."""
        if not os.path.isdir(os.path.dirname(full)):
            raise _error(errno.ENOENT, path)
        self.writes += 1
        folder = os.path.join(self._scratch, str(self.writes))
        roots, self._roots = self._roots, []
        os.makedirs(self._scratch, 0o700, exist_ok=True)
        os.makedirs(folder, exist_ok=True)
        self._roots = roots
        self._gone.discard(full)
        self._copies[full] = os.path.join(folder, os.path.basename(full))
        return self._copies[full]

    def _private(self, path: Any, keep: bool) -> Any:
        """Where to write `path`. With `keep`, what it holds now is there."""
        if not (full := self._guarded(path)):
            return path
        if full in self._copies:
            self.writes += 1
            return self._copies[full]
        there = full not in self._gone and _exists(full)
        if there and os.path.isdir(full):
            _mkdir(copy := self._claim(full, path))
            return copy
        copy = self._claim(full, path)
        if there:
            with _open(full, "rb") as source, _open(copy, "wb") as target:
                shutil.copyfileobj(source if keep else io.BytesIO(), target)
        return copy

    # The replacements

    def reading(self, real: Function) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            return real(*map(self.resolve, args[:1]), *args[1:], **kwargs)

        return relay

    def writing(self, real: Function, keep: bool = False) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            path = args[0] if args else kwargs.pop("path", kwargs.pop("database", None))
            return real(self._private(path, keep), *args[1:], **kwargs)

        return relay

    def _opening(self, real: Function) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            file = args[0] if args else kwargs.pop("file", kwargs.pop("path", None))
            how = args[1] if args[1:] else kwargs.get("flags", kwargs.get("mode", "r"))
            if kwargs.get("dir_fd") is not None or kwargs.get("opener"):  # that opens it
                return real(file, *args[1:], **kwargs)
            if how & _WRITING if isinstance(how, int) else set(str(how)) & set("wax+"):
                target = self._private(file, keep="w" not in str(how))
            else:
                target = self.resolve(file)
            opened = real(target, *args[1:], **kwargs)
            if target is not file and not isinstance(opened, int):
                self._open.add(opened)
                raw: Any = getattr(opened, "buffer", opened)
                raw = getattr(raw, "raw", raw)
                raw.name = os.fspath(file)
            return opened

        return relay

    def _making(self, real: Function) -> Function:
        def relay(path: Any, *args: Any, **kwargs: Any) -> Any:
            if full := self._guarded(path):
                if os.path.lexists(path):
                    raise _error(errno.EEXIST, path)
                path = self._claim(full, path)
            return real(path, *args, **kwargs)

        return relay

    def _entering(self, real: Function) -> Function:
        def relay(path: Any) -> None:
            full = self._guarded(path)
            real(self.resolve(path))
            self._cwd = full if full and full in self._copies else ""

        return relay

    def _linking(self, real: Function) -> Function:
        def relay(src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
            if not (full := self._guarded(dst)):
                return real(src, dst, *args, **kwargs)
            if os.path.lexists(dst):
                raise _error(errno.EEXIST, dst)
            # A copy, as a write through a link would reach the user's file.
            start = os.path.dirname(full) if real.__name__ == "symlink" else ""
            source = os.path.join(start, src)
            (shutil.copytree if os.path.isdir(source) else shutil.copyfile)(source, dst)

        return relay

    def _removing(self, real: Function) -> Function:
        def relay(path: Any, **kwargs: Any) -> Any:
            if not (full := self._guarded(path)) or kwargs.get("dir_fd") is not None:
                return real(path, **kwargs)
            os.lstat(path)
            if os.path.isdir(path) and not os.path.islink(path) and os.listdir(path):
                raise _error(errno.ENOTEMPTY if real.__name__ == "rmdir" else errno.EISDIR, path)
            self._copies.pop(full, None)
            self._gone.add(full)

        return relay

    def _renaming(self, real: Function) -> Function:
        def relay(src: Any, dst: Any, **kwargs: Any) -> Any:
            source, target = src, dst
            if not (self._guarded(source) or self._guarded(target)):
                return real(source, target, **kwargs)
            if os.path.abspath(source) == os.path.abspath(target):
                return None
            if os.path.isdir(source):
                shutil.copytree(source, target, dirs_exist_ok=True)
                return shutil.rmtree(source)
            shutil.copyfile(source, target)
            return os.remove(source)

        return relay

    def _entries(self, path: Any) -> list[_Entry] | None:
        """None if the folder is as it is on the disk."""
        if not (self._copies or self._gone) or not (full := self._guarded(path)):
            return None
        with _scandir(self.resolve(path)) as private:
            entries = list(private)
        if full in self._copies and _exists(full):
            entries = list(_scandir(full))
        hidden = self._gone | self._copies.keys()
        entries = [each for each in entries if os.path.join(full, each.name) not in hidden]
        for known, copy in self._copies.items():
            if os.path.dirname(known) == full:
                name = os.path.basename(copy)
                entries += (each for each in _scandir(os.path.dirname(copy)) if each.name == name)
        return [_Entry(each, os.fsdecode(path)) for each in entries]

    def _scanning(self, real: Function) -> Function:
        def relay(path: Any = ".") -> Any:
            entries = self._entries(path)
            return real(path) if entries is None else _Entries(entries)

        return relay

    def _listing(self, real: Function) -> Function:
        def relay(path: Any = ".") -> Any:
            entries = self._entries(path)
            return real(path) if entries is None else [each.name for each in entries]

        return relay


FILES = Files()
