"""Keeps what a run writes away from the user's files, and from the other side.

tree: where a path leads. python, native, programs: lead each kind of code there. landlock: the
kernel refuses every other write. caches: the few folders that are written for real.
"""

from __future__ import annotations

import errno
import itertools
import multiprocessing.spawn
import os
import re
import sys
import tempfile
from typing import Any

from ...core.wire import SCRATCH_PREFIX
from ..frames import OURS
from ..patches import FOR_LIFE, Function
from . import caches, landlock, native, programs, python
from .tree import TREE, Stamp

VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "PWD", "TMPDIR", "TEMP", "TMP")
"""The environment variables that are set for each run."""

_STARTS_A_PROGRAM = {
    "subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.startfile",
}  # fmt: skip
_CHANGES_A_FILE = {"os.remove", "os.rmdir", "os.rename", "os.truncate"}
"""These and the above are Python's audit events."""
_JOIN = """
import importlib, sys, types
package = sys.modules["_compatkit"] = types.ModuleType("_compatkit")
package.__path__ = [folder]
importlib.import_module("_compatkit.worker.files").FILES.join(tree)
"""


def root_in(scratch: str) -> str:
    """The folder that stands for `/` in a process's private folder."""
    return os.path.join(scratch, "root")


class _Joining:
    """Unpickled, it has a spawned process use the same private tree as its parent."""

    def __reduce__(self) -> tuple[Any, ...]:
        folder = OURS
        return exec, (_JOIN, {"folder": folder, "tree": TREE.__getstate__()})


def _sharing_with_a_child(real: Function) -> Function:
    def relay(*args: Any, **kwargs: Any) -> Any:
        TREE.fill()
        return {**real(*args, **kwargs), **({"compatkit": _Joining()} if TREE.root else {})}

    return relay


class Files:
    """The protection of one process, and what its present run has written."""

    def __init__(self) -> None:
        self.refused = ""
        """Why the run could not go on as written, if it could not."""
        self._scratch = self._cwd = ""
        self._of_libraries: set[str] = set()
        """The names that `tempfile` has given to libraries, whose files are no result."""
        self._numbers = itertools.count()

    def install(self) -> None:
        """Comes before any other import."""
        python.install()
        native.install()
        programs.install()
        if hasattr(os, "register_at_fork"):  # the child has the private tree too
            os.register_at_fork(before=lambda: setattr(TREE, "is_used", bool(TREE.root)))
        FOR_LIFE.wrap(multiprocessing.spawn, "get_preparation_data", _sharing_with_a_child)
        names = vars(tempfile)["_RandomNameSequence"]
        FOR_LIFE.wrap(names, "__next__", lambda real: lambda names: self._name(real(names)))

    def _name(self, random: str) -> str:
        """The user's temporary files get the same names on every side, so that they pair up."""
        if TREE.root and programs.is_the_users(("tempfile",)):
            return f"run{next(self._numbers):05}"
        self._of_libraries.add(random)
        return random

    def _protect(self, scratch: str, cwd: str) -> None:
        """Comes before the first run, and cannot be undone."""
        self._scratch, self._temporary = scratch, tempfile.gettempdir()
        self._kernels = caches.compiled_kernels()
        os.makedirs(scratch, 0o700, exist_ok=True)
        TREE.may_link = landlock.allow_only([scratch, *caches.share(cwd)])
        if not TREE.may_link:
            sys.addaudithook(self._refuse)
        # Its sockets' paths would be too long in the private temporary folder.
        vars(multiprocessing.current_process())["_config"]["tempdir"] = scratch

    def join(self, tree: dict[str, Any]) -> None:
        """Protects a child of `multiprocessing`, such as a DataLoader's worker."""
        self.install()
        vars(TREE).update(tree)
        if not TREE.may_link:
            sys.addaudithook(self._refuse)

    def _refuse(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Stands in for Landlock: stops what Python can see going past the private tree."""
        if event in _STARTS_A_PROGRAM:
            if not programs.may_do_harm(arguments[1] if arguments[1:] else arguments[0]):
                return
            self.refused = "it starts a program, whose writes cannot be kept private on this system"
        elif event in _CHANGES_A_FILE or (event == "open" and arguments[2] & python.WRITING):
            path = TREE.original(arguments[0])
            if not path or path != os.path.abspath(os.fsdecode(arguments[0])):
                return
            self.refused = f"it changes {path} in a way that cannot be kept private on this system"
        else:
            return
        raise PermissionError(errno.EACCES, f"compatkit stopped the run: {self.refused}")

    def begin(self, scratch: str, cwd: str, folder: str) -> None:
        """Starts a run from `cwd`, of a script in `folder`."""
        if not self._scratch:
            self._protect(scratch, cwd)
        self._cwd, self.refused, self._numbers = cwd, "", itertools.count()
        programs.started.clear()
        TREE.begin(root_in(scratch), cwd, folder, self._temporary)
        tempfile.tempdir = TREE.private(self._temporary)
        values = self._kernels, TREE.private(cwd), *[tempfile.tempdir] * 3
        for name, value in zip(VARIABLES, values):
            if os.environ.get(name) != value:
                os.environ[name] = value

    def begin_again(self) -> None:
        """Discards what the run has written, for native code that is about to run once more."""
        if self.stamps() or TREE.deleted():
            TREE.end()
            self.begin(self._scratch, self._cwd, self._cwd)
            TREE.fill()

    def stamps(self) -> dict[str, Stamp]:
        """The private files that are results. It changes when one of them is written."""
        if not TREE.is_used:
            return {}
        python.flush()
        ignored = ("__pycache__", *self._of_libraries)
        found = TREE.written().items()
        return {path: stamp for path, stamp in found if not any(name in path for name in ignored)}

    def written(self) -> dict[str, str]:
        """Those files, by the name that the user knows."""
        TREE.check_used()
        return {self._known_as(str(TREE.original(path))): path for path in sorted(self.stamps())}

    def deleted(self) -> list[str]:
        """The names of the user's files that the run has deleted."""
        return list(map(self._known_as, TREE.deleted()))

    def _known_as(self, original: str) -> str:
        """The path from the working directory, without this process's id, which varies by side."""
        name = original.removeprefix(os.path.join(self._cwd, "")).replace(os.sep, "/")
        folder, slash, name = name.rpartition("/")
        return folder + slash + re.sub(rf"(?<=[._-]){os.getpid()}(?=[._-]|$)", "<pid>", name)

    def public(self, message: Any) -> Any:
        """The message with the user's paths in place of private ones, which differ by side."""
        if isinstance(message, str) and SCRATCH_PREFIX in message and TREE.root:
            for separator in (os.sep, "/", "\\\\"):  # the last is how Windows paths are quoted
                message = message.replace(TREE.root.replace(os.sep, separator), "")
            return message.replace(os.path.basename(self._scratch), SCRATCH_PREFIX)
        if type(message) is dict:
            return {self.public(key): self.public(value) for key, value in message.items()}
        is_sequence = type(message) in (list, tuple)
        return type(message)(map(self.public, message)) if is_sequence else message


FILES = Files()

__all__ = ["FILES", "TREE", "VARIABLES", "caches", "native", "root_in"]
