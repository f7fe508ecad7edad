"""Keeps what a run writes away from the user's files, and from the other side.

`tree` says where a path leads. `python`, `native` and `programs` lead each kind of code there.
`landlock` has the kernel refuse every other write, and `refusals` stands in for it where there is
none. `caches` lists the few folders that are written for real.
"""

from __future__ import annotations

import itertools
import multiprocessing.spawn
import os
import re
import runpy
import sys
import tempfile
from collections.abc import Iterable
from typing import Any

from ...core.wire import SCRATCH_PREFIX
from ..frames import OURS
from ..patches import FOR_LIFE, Function
from . import caches, landlock, native, programs, python, refusals
from .tree import TREE, Stamp

EVENTS = "events.out.tfevents"
"""How the name of a TensorBoard log starts. The rest is the time, the host and the process."""
VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "PWD", "TMPDIR", "TEMP", "TMP")
"""The environment variables that are set for each run."""


def root_in(scratch: str) -> str:
    """Returns the folder that stands for `/` in a process's private folder."""
    return os.path.join(scratch, "root")


def with_public_paths(data: Any, scratch: str) -> Any:
    """Returns plain data with the user's paths in place of those in a private folder."""
    if isinstance(data, str) and SCRATCH_PREFIX in data and scratch:
        for separator in (os.sep, "/", "\\\\"):  # the last is how Windows paths are quoted
            data = data.replace(root_in(scratch).replace(os.sep, separator), "")
        return data.replace(os.path.basename(scratch), SCRATCH_PREFIX)
    if isinstance(data, dict):
        return dict(with_public_paths(list(data.items()), scratch))
    if type(data) in (list, tuple):
        return type(data)(with_public_paths(each, scratch) for each in data)
    return data


class _SharedTree:
    """Has the process that unpickles it use the same private tree as this one."""

    def __reduce__(self) -> tuple[Any, ...]:
        boot = os.path.join(OURS, "worker", "boot.py")
        return runpy.run_path, (boot, {"parents_tree": TREE.__getstate__()})


def _sharing_the_tree(get_preparation_data: Function) -> Function:
    """Adds the tree to what `multiprocessing` sends to a process that it spawns."""

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        data = get_preparation_data(*args, **kwargs)
        if TREE.root:
            TREE.fill()
            data["compatkit"] = _SharedTree()
        return data

    return wrapped


def _before_fork() -> None:
    """Assumes that the child writes, as its own record of that is lost with it."""
    TREE.is_used = bool(TREE.root)


class Files:
    """Protects the user's files from this process, and tells what its present run has written."""

    def __init__(self) -> None:
        self._scratch = self._cwd = self._temporary = self._kernels = ""
        self._variables: dict[str, str] = {}
        self._environment: dict[Any, Any] = {}
        """The whole environment, as it was when those had last been set."""
        self._library_names: set[str] = set()
        """The names that `tempfile` has given to libraries, whose files are no result."""
        self._numbers = itertools.count()

    def protect(self, scratch: str, shared: Iterable[str] = ()) -> None:
        """Keeps all that this process writes from now on in `scratch`, or in a `shared` folder.

        This is the whole job for a process that runs one program. Call it before other imports.
        """
        self.install()
        for folder in shared:
            caches.add(folder)
        self.begin(scratch, os.getcwd(), os.getcwd())

    def install(self) -> None:
        """Wraps the functions that take paths. They act as usual until the first `begin`."""
        python.install()
        native.install()
        programs.install()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=_before_fork)
        FOR_LIFE.wrap(multiprocessing.spawn, "get_preparation_data", _sharing_the_tree)
        FOR_LIFE.wrap(vars(tempfile)["_RandomNameSequence"], "__next__", self._numbering)

    def join(self, parents_tree: dict[str, Any]) -> None:
        """Protects a spawned child of `multiprocessing`, such as a DataLoader's worker."""
        self.install()
        sys.dont_write_bytecode = True
        vars(TREE).update(parents_tree)
        if not TREE.may_link:
            refusals.install()

    def _numbering(self, next_name: Function) -> Function:
        """Gives the user's temporary files the same names on every side, so that they pair up."""

        def wrapped(names: Any) -> str:
            name: str = next_name(names)
            if TREE.root and programs.is_the_users(("tempfile",)):
                return f"run{next(self._numbers):05}"
            self._library_names.add(name)
            return name

        return wrapped

    def _forbid_other_writes(self, scratch: str, cwd: str) -> None:
        """Confines this process to `scratch` and the caches. It cannot be undone."""
        self._scratch, self._temporary = scratch, tempfile.gettempdir()
        self._kernels = caches.compiled_kernels()
        sys.dont_write_bytecode = True
        os.makedirs(scratch, 0o700, exist_ok=True)
        TREE.may_link = landlock.allow_only([scratch, *caches.share(cwd)])
        TREE.root = root_in(scratch)
        if not TREE.may_link:
            refusals.install()
        # The paths of multiprocessing's sockets would be too long in the private temporary folder.
        vars(multiprocessing.current_process())["_config"]["tempdir"] = scratch

    def begin(self, scratch: str, cwd: str, folder: str) -> None:
        """Starts a run from `cwd`, of a script in `folder`."""
        if not self._scratch:
            self._forbid_other_writes(scratch, cwd)
        if cwd != self._cwd:
            temporary = TREE.private(self._temporary)
            values = self._kernels, TREE.private(cwd), temporary, temporary, temporary
            self._cwd, self._variables = cwd, dict(zip(VARIABLES, values))
            self._environment = {}
        self._numbers = itertools.count()
        programs.begin()
        TREE.begin(cwd, folder, self._temporary)
        tempfile.tempdir = self._variables["TMPDIR"]
        # Comparing the encoded form takes a tenth of the time of five look-ups.
        if vars(os.environ)["_data"] != self._environment:
            os.environ.update(self._variables)
            self._environment = dict(vars(os.environ)["_data"])

    def begin_again(self) -> None:
        """Discards what the run has written, for native code that is about to run once more."""
        if self.stamps() or TREE.deleted():
            TREE.end()
            self.begin(self._scratch, self._cwd, self._cwd)
            TREE.fill()

    @property
    def refused(self) -> str:
        """Why the run, or a child of it, could not go on as written. Empty if it could."""
        return next(iter(TREE.notes("refused")), "")

    def doubtful_programs(self) -> list[str]:
        """Names the programs of this run that may have missed a private file, or a write."""
        return programs.doubtful()

    def stamps(self) -> dict[str, Stamp]:
        """Returns a stamp for each private file that is a result, which changes with the file."""
        if not TREE.is_used:
            return {}
        python.flush()
        ignored = ("__pycache__", *self._library_names)
        found = TREE.written().items()
        return {path: stamp for path, stamp in found if not any(name in path for name in ignored)}

    def written(self) -> dict[str, str]:
        """Returns the private paths of those files, by the name that the user knows."""
        TREE.check_used()
        found: dict[str, str] = {}
        for path in sorted(self.stamps()):
            name = self._known_as(str(TREE.original(path)))
            while name in found:  # as for a folder's second log
                name += "+"
            found[name] = path
        return found

    def deleted(self) -> list[str]:
        """Names the user's files that the run has deleted."""
        return list(map(self._known_as, TREE.deleted())) if TREE.is_used else []

    def _known_as(self, original: str) -> str:
        """Returns the path from the working directory, with `<pid>` for this process's id."""
        name = original.removeprefix(os.path.join(self._cwd, "")).replace(os.sep, "/")
        folder, slash, name = name.rpartition("/")
        name = EVENTS if name.startswith(EVENTS) else name
        return folder + slash + re.sub(rf"(?<=[._-]){os.getpid()}(?=[._-]|$)", "<pid>", name)

    def public(self, data: Any) -> Any:
        """Returns plain data without this process's private paths, which differ by side."""
        return with_public_paths(data, self._scratch)


FILES = Files()

__all__ = ["FILES", "TREE", "VARIABLES", "with_public_paths"]
