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

from ..frames import owner_of, wrapper
from ..patches import FOR_LIFE, Function
from .tree import TREE

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
Wrapper = Callable[[Function], Function]

_written_to = weakref.WeakSet[Any]()
_scandir = os.scandir


def install() -> None:
    """Replaces every function of Python's that takes a path."""

    def wrap(owner: Any, names: str, around: Wrapper) -> None:
        for name in names.split():
            FOR_LIFE.wrap(owner, name, lambda function: Builtin(around(function)))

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
    wrap(os, "rename replace", _moving)
    wrap(os, "symlink link", _refusing_links)
    wrap(os, "scandir", _listing(_Entries))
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
    FOR_LIFE.wrap(importlib.machinery.FileFinder, "find_spec", _with_private_file)
    find_in = importlib.machinery.FileFinder.path_hook(*system._get_supported_file_loaders())
    sys.path_hooks.insert(1, lambda folder: find_in(TREE.original(folder) or folder))


def _with_private_file(function: Function) -> Function:
    """Gives a module of the project a private `__file__`, for what it saves beside itself."""

    @wrapper
    def wrapped(finder: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        spec = function(finder, name, *args, **kwargs)
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            is_users = owner_of(spec.origin, name) == "user"
            if is_users and TREE.in_project(spec.origin):
                spec.origin = TREE.private(spec.origin)
        return spec

    return wrapped


def flush() -> None:
    """Writes out what the run has left in the buffers of open files."""
    for file in list(_written_to):
        with contextlib.suppress(ValueError, OSError):  # it is closed
            file.flush()


def redirected(lead: Function, position: int = 0, keyword: str = "path") -> Wrapper:
    """Wraps a function, so that it is given `lead(path)` for its argument `path`."""

    def around(function: Function) -> Function:
        @wrapper
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            if kwargs.get("dir_fd") is not None:
                return function(*args, **kwargs)
            given = used = None
            if position < len(args):
                used = lead(given := args[position])
                args = (*args[:position], used, *args[position + 1 :])
            elif keyword in kwargs:
                used = kwargs[keyword] = lead(given := kwargs[keyword])
            try:
                return function(*args, **kwargs)
            except OSError as error:
                if used is not given and error.filename == used:
                    error.filename = os.fspath(given)  # type: ignore[arg-type]
                raise

        return wrapped

    return around


class Builtin:
    """Holds a function that, like the built-in one it replaces, does not bind as a method."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


def _link_itself(path: Any) -> Any:
    return TREE.to_read(path, follow=False)


def _describing(function: Function) -> Function:
    """Wraps `os.stat`, which may mean a link or its target."""
    target, link = redirected(TREE.to_read)(function), redirected(_link_itself)(function)

    @wrapper
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return (target if kwargs.get("follow_symlinks", True) else link)(*args, **kwargs)

    return wrapped


def to_make(path: Any) -> Any:
    """Says where to make a folder. One that exists is made private, to be written in."""
    return TREE.enter(path) if os.path.isdir(path) else TREE.to_write(path, follow=False)


def _to_open(path: Any) -> Any:
    """Says where `os.open` reads. A folder must be private, as its descriptor can change files."""
    if not (TREE.original(path) and os.path.isdir(path)):
        return TREE.to_read(path)
    TREE.fill()
    return TREE.enter(path)


def _database(name: Any) -> Any:
    """Says where SQLite opens a database, which may be named by a URI."""
    if isinstance(name, str) and name.startswith("file:"):
        path, mark, options = name.removeprefix("file:").partition("?")
        return f"file:{_database(path)}{mark}{options}"
    return name if name == ":memory:" else TREE.to_write(name)


def _opening(function: Function) -> Function:
    """Wraps `open` or `os.open`, whose mode says whether the file is read, updated or replaced."""
    keyword = "path" if function is os.open else "file"
    reading = redirected(_to_open if function is os.open else TREE.to_read, 0, keyword)(function)
    updating = redirected(TREE.to_write, 0, keyword)(function)
    replacing = redirected(lambda path: TREE.to_write(path, keep=False), 0, keyword)(function)

    @wrapper
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if opener := kwargs.pop("opener", None):  # it chooses the file, and is led in its turn
            with TREE.direct():
                return function(*args, opener=TREE.direct(False)(opener), **kwargs)
        mode = args[1] if len(args) > 1 else kwargs.get("flags", kwargs.get("mode", "r"))
        writes = mode & WRITING if isinstance(mode, int) else set(str(mode)) & set("wax+")
        opening = reading
        if writes:
            opening = replacing if "w" in str(mode) else updating
        opened = opening(*args, **kwargs)
        if isinstance(opened, int):
            return opened
        if writes:
            _written_to.add(opened)
        if not isinstance(path := args[0] if args else kwargs[keyword], int):
            # The file object keeps the name that the run gave.
            buffer: Any = getattr(opened, "buffer", opened)
            getattr(buffer, "raw", buffer).name = os.fspath(path)
        return opened

    return wrapped


def _moving(function: Function) -> Function:
    """Wraps `os.rename` or `os.replace`."""

    @wrapper
    def wrapped(src: Any, dst: Any, **kwargs: Any) -> Any:
        if kwargs.get("src_dir_fd") is not None or kwargs.get("dst_dir_fd") is not None:
            return function(src, dst, **kwargs)
        os.lstat(src)  # if there is none, `dst` must stay as it is
        source, target = TREE.to_move(src), TREE.to_remove(dst)
        try:
            return function(source, target, **kwargs)
        except OSError as error:
            if error.errno != errno.EXDEV or not TREE.may_link:
                raise
        # Before Linux 5.19, Landlock lets nothing move between folders.
        (shutil.copytree if os.path.isdir(source) else shutil.copy2)(source, target)
        return (shutil.rmtree if os.path.isdir(source) else os.remove)(source)

    return wrapped


def _refusing_links(function: Function) -> Function:
    """Wraps `os.symlink` or `os.link`. Only a library may link, within its own cache."""

    @wrapper
    def wrapped(src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
        if link := TREE.original(dst):
            TREE.refuse(f"it makes the link {link}, which cannot be kept private")
        return function(src, dst, *args, **kwargs)

    return wrapped


class _Entry:
    """Stands for an entry of a folder, with the path by which the run asked for it."""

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
    """Stands for what `os.scandir` returns."""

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
    """Wraps a function that lists a folder. `shape` makes its result from the entries."""

    def around(function: Function) -> Function:
        check = redirected(TREE.to_read)(_scandir)

        @wrapper
        def wrapped(path: Any = os.curdir) -> Any:
            if not (original := TREE.original(path)):
                return function(path)
            check(path).close()  # raises if it is not a folder that can be read
            entries = TREE.entries(original).values()
            return shape([_Entry(each, os.fspath(path)) for each in entries])

        return wrapped

    return around
