"""Replaces Python's file functions with ones that use the private tree.

This is done before anything else is imported, so that every package gets the replacements.
"""

from __future__ import annotations

import builtins
import contextlib
import errno
import genericpath
import importlib.machinery
import io
import os
import shutil
import sqlite3
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ..frames import owner_of
from ..patches import FOR_LIFE, Function
from .tree import TREE

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
Wrapper = Callable[[Function], Function]

_written_to = weakref.WeakSet[Any]()
_scandir = os.scandir


def install() -> None:
    def wrap(owner: Any, names: str, around: Wrapper) -> None:
        for name in names.split():
            FOR_LIFE.wrap(owner, name, lambda real: Builtin(around(real)))

    wrap(builtins, "open", _opening)
    FOR_LIFE.set(io, "open", builtins.open)
    wrap(io, "open_code", redirected(TREE.to_read))
    wrap(os, "open", _opening)
    wrap(os, "statvfs access listxattr getxattr", redirected(TREE.to_read))
    wrap(os, "lstat readlink", redirected(_link_itself))
    wrap(os, "stat", _describing)
    wrap(os, "chmod chown utime truncate mkfifo setxattr removexattr", redirected(TREE.to_write))
    wrap(os, "mkdir", redirected(to_make))
    wrap(os, "remove unlink rmdir", redirected(TREE.to_remove))
    wrap(os, "chdir", redirected(TREE.enter))
    wrap(os, "rename replace link", _moving)
    wrap(os, "symlink", _linking)
    wrap(os, "scandir", _listing(lambda entries: _Entries(entries)))
    wrap(os, "listdir", _listing(lambda entries: [each.name for each in entries]))
    wrap(sqlite3, "connect", redirected(_database, 0, "database"))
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
    for module in filter(None, map(sys.modules.get, ("bz2", "tokenize"))):
        FOR_LIFE.set(module, "_builtin_open", builtins.open)  # they were loaded before this
    _redirect_imports()


def _redirect_imports() -> None:
    """Lets `import` find the modules that a run writes. Tracebacks keep the user's paths."""
    system = sys.modules["_frozen_importlib_external"]
    replaced = {"stat": os.stat, "listdir": os.listdir}
    FOR_LIFE.set(system, "_os", types.SimpleNamespace(**{**vars(system._os), **replaced}))
    FOR_LIFE.wrap(importlib.machinery.SourceFileLoader, "get_data", redirected(TREE.to_read, 1))
    FOR_LIFE.wrap(importlib.machinery.FileFinder, "find_spec", _finding)
    find_in = importlib.machinery.FileFinder.path_hook(*system._get_supported_file_loaders())
    sys.path_hooks.insert(1, lambda folder: find_in(TREE.original(folder) or folder))


def _finding(real: Function) -> Function:
    """A module of the project gets a private `__file__`, so what it saves beside it is private."""

    def relay(finder: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        spec = real(finder, name, *args, **kwargs)
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            is_users = owner_of(spec.origin, name) == "user" and not name.startswith("compatkit")
            if is_users and TREE.in_project(spec.origin):
                spec.origin = TREE.private(spec.origin)
        return spec

    return relay


def flush() -> None:
    """Writes out what the run has left in the buffers of open files."""
    for file in list(_written_to):
        with contextlib.suppress(ValueError, OSError):  # it is closed
            file.flush()


def redirected(lead: Function, position: int = 0, keyword: str = "path") -> Wrapper:
    """Wraps a function, so that it is given `lead(path)` for its argument `path`."""

    def around(real: Function) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            if kwargs.get("dir_fd") is not None:
                return real(*args, **kwargs)
            given = used = None
            if position < len(args):
                used = lead(given := args[position])
                args = (*args[:position], used, *args[position + 1 :])
            elif keyword in kwargs:
                used = kwargs[keyword] = lead(given := kwargs[keyword])
            try:
                return real(*args, **kwargs)
            except OSError as error:
                if used is not given and error.filename == used:
                    error.filename = os.fspath(given)  # type: ignore[arg-type]
                raise

        return relay

    return around


class Builtin:
    """Like the built-in function that it replaces, it does not become a method in a class."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


def _link_itself(path: Any) -> Any:
    return TREE.to_read(path, follow=False)


def _describing(real: Function) -> Function:
    target, link = redirected(TREE.to_read)(real), redirected(_link_itself)(real)

    def relay(*args: Any, **kwargs: Any) -> Any:
        return (target if kwargs.get("follow_symlinks", True) else link)(*args, **kwargs)

    return relay


def to_make(path: Any) -> Any:
    """Where to make a folder. One that exists is made private, as the run means to write in it."""
    return TREE.enter(path) if os.path.isdir(path) else TREE.to_write(path, follow=False)


def _to_describe(path: Any) -> Any:
    """A folder's descriptor must be a private one's, as files can be changed through it."""
    if not (TREE.original(path) and os.path.isdir(path)):
        return TREE.to_read(path)
    TREE.fill()
    return TREE.enter(path)


def _database(name: Any) -> Any:
    if isinstance(name, str) and name.startswith("file:"):
        path, mark, options = name.removeprefix("file:").partition("?")
        return f"file:{_database(path)}{mark}{options}"
    return name if name == ":memory:" else TREE.to_write(name)


def _opening(real: Function) -> Function:
    keyword = "path" if real is os.open else "file"
    reading = redirected(_to_describe if real is os.open else TREE.to_read, 0, keyword)(real)
    updating = redirected(TREE.to_write, 0, keyword)(real)
    replacing = redirected(lambda path: TREE.to_write(path, keep=False), 0, keyword)(real)

    def relay(*args: Any, **kwargs: Any) -> Any:
        if opener := kwargs.pop("opener", None):  # it chooses the file, and is led in its turn
            with TREE.direct():
                return real(*args, opener=TREE.direct(False)(opener), **kwargs)
        how = args[1] if args[1:] else kwargs.get("flags", kwargs.get("mode", "r"))
        writes = how & WRITING if isinstance(how, int) else set(str(how)) & set("wax+")
        opening = reading if not writes else replacing if "w" in str(how) else updating
        opened = opening(*args, **kwargs)
        if isinstance(opened, int):
            return opened
        if writes:
            _written_to.add(opened)
        if not isinstance(path := args[0] if args else kwargs[keyword], int):
            buffer: Any = getattr(opened, "buffer", opened)
            getattr(buffer, "raw", buffer).name = os.fspath(path)
        return opened

    return relay


def _moving(real: Function) -> Function:
    def relay(src: Any, dst: Any, **kwargs: Any) -> Any:
        if kwargs.get("src_dir_fd") is not None or kwargs.get("dst_dir_fd") is not None:
            return real(src, dst, **kwargs)
        os.lstat(src)  # if there is none, `dst` must stay as it is
        source = TREE.to_move(src)
        target = TREE.to_write(dst) if real.__name__ == "link" else TREE.to_remove(dst)
        try:
            return real(source, target, **kwargs)
        except OSError as error:
            if error.errno != errno.EXDEV or real.__name__ == "link" or not TREE.may_link:
                raise
        # Before Linux 5.19, Landlock lets nothing move between folders.
        (shutil.copytree if os.path.isdir(source) else shutil.copy2)(source, target)
        return (shutil.rmtree if os.path.isdir(source) else os.remove)(source)

    return relay


def _linking(real: Function) -> Function:
    def relay(src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
        link = dst if kwargs.get("dir_fd") is not None else TREE.to_write(dst, follow=False)
        if link is not dst:  # to a private copy, or native code could write through it
            folder = os.path.dirname(str(link))
            target = TREE.to_move(os.path.join(folder, os.fsdecode(src)))
            src = target if os.path.isabs(src) else os.path.relpath(target, folder)
        return real(src, link, *args, **kwargs)

    return relay


class _Entry:
    """An entry of a folder, with the path by which the run asked for it."""

    def __init__(self, entry: os.DirEntry[str], folder: Any) -> None:
        self._entry = entry
        self.name: Any = os.fsencode(entry.name) if isinstance(folder, bytes) else entry.name
        self.path: Any = os.path.join(folder, self.name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        is_followed = follow_symlinks and self._entry.is_symlink()
        return (
            os.path.isdir(self.path) if is_followed else self._entry.is_dir(follow_symlinks=False)
        )

    def __fspath__(self) -> Any:
        return self.path


class _Entries(Iterator[_Entry]):
    """What `os.scandir` gives."""

    def __init__(self, entries: list[_Entry]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def close(self, *error: Any) -> None:
        pass

    __exit__ = close


def _listing(shape: Callable[[list[_Entry]], Any]) -> Wrapper:
    def around(real: Function) -> Function:
        check = redirected(TREE.to_read)(_scandir)

        def relay(path: Any = os.curdir) -> Any:
            if not (original := TREE.original(path)):
                return real(path)
            check(path).close()  # raises if it is not a folder that can be read
            entries = TREE.entries(original).values()
            return shape([_Entry(each, os.fspath(path)) for each in entries])

        return relay

    return around
