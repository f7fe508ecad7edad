"""Makes a private copy of the file system, as far as a run needs it.

The user's `/a/b` has its private counterpart at `<root>/a/b`. A file is read from the user's path
until the run writes to it, and from the private one afterwards. The run's working directory is
private, so that native code which writes to a relative path cannot reach the user's files.

The user's links are followed, but a run may not make or move one: native code could write through
it. The tree links to the user's files only where Landlock refuses such a write.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import shutil
import threading
from collections.abc import Iterator
from typing import IO, Any, NoReturn

from ...core.wire import SCRATCH_PREFIX
from . import caches

_SYSTEM = ("/dev/", "/proc/", "/sys/", "\\\\.\\")
_MOST_ENTRIES, _MOST_BYTES = 500, 32 * 2**20
"""How much of a folder is copied for native code."""
_MOST_HOPS = 40
"""How many links are followed, as they may form a loop."""
_UNTOUCHED = 1e9
"""The time that a private working directory is given. A new file in it changes that."""
_NOTES = ".notes"
"""Ends the name of the file, beside the root, in which the processes of a run leave notes."""

_chdir, _stat = os.chdir, os.stat
"""Taken before they are replaced, for what every run does."""

Stamp = tuple[int, int, int, int]


def _stamp(path: str) -> Stamp:
    """Returns something that changes when a file does."""
    status = os.lstat(path)
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns


def _listed(folder: str, whole: bool = False) -> list[os.DirEntry[str]]:
    """Lists a folder, without private folders unless `whole`. One that cannot be read is empty."""
    try:
        with os.scandir(folder) as entries:
            return [each for each in entries if whole or not each.name.startswith(SCRATCH_PREFIX)]
    except OSError:
        return []


def _fits(folder: str, entries: int) -> bool:
    """Whether a folder has no more than that many entries. A huge one is not listed to its end."""
    try:
        with os.scandir(folder) as listing:
            return all(count < entries for count, _ in enumerate(listing))
    except OSError:
        return False


class _Thread(threading.local):
    is_direct = False


class Tree:
    """Says where each path leads for one run, and copies the user's files as they are needed."""

    def __init__(self) -> None:
        self.root = ""
        """Empty before the first run, when every path leads where it says."""
        self.may_link = False
        """Whether a link to a user's file is safe, as the kernel refuses writes through it."""
        self.is_used = False
        """Whether anything may have been written."""
        self._filled: set[str] = set()
        """The folders whose files have been put where native code will look for them."""
        self._thread = _Thread()
        self._cwd = ""
        self._folders: list[str] = []
        """The user's working directory, and the script's folder."""
        self._taken: set[str] = set()
        """The user's paths at and under which the private tree holds all that there is."""
        self._copies: dict[str, Stamp] = {}
        """The stamp of each private file or folder as it was copied from the user's."""
        self._given: dict[str, Stamp] = {}
        """The stamp of each file that `give` has put in."""
        self._resolved: dict[str, str] = {}
        """By a folder's path, the same without links."""

    def begin(self, cwd: str, folder: str, temporary: str) -> None:
        """Starts a run, of a script in `folder`, in the private counterpart of `cwd`."""
        if self._folders != [cwd, folder]:
            self._discard()
            self._folders, self._cwd = [cwd, folder], self.private(cwd)
            with self.direct():
                for each in {cwd, folder, temporary}:
                    os.makedirs(self.private(each), exist_ok=True)
                os.utime(self._cwd, (_UNTOUCHED, _UNTOUCHED))
        _chdir(self._cwd)

    def end(self) -> None:
        """Discards what the run wrote."""
        if self.check_used():
            self._discard()

    def check_used(self) -> bool:
        """Whether anything may have been written, by a framework's own native code too."""
        if self._folders and not self.is_used:
            self.is_used = _stat(self._cwd).st_mtime != _UNTOUCHED
        return self.is_used

    def _discard(self) -> None:
        if self._folders:
            _chdir(os.path.dirname(self.root))  # Windows cannot delete a process's folder
            with self.direct():
                shutil.rmtree(self.root, ignore_errors=True)
                with contextlib.suppress(FileNotFoundError):
                    os.remove(self.root + _NOTES)
        self.is_used = False
        self._folders, self._filled, self._taken, self._copies = [], set(), set(), {}
        self._given.clear()
        self._resolved.clear()

    def give(self, path: str, content: IO[bytes]) -> None:
        """Has the run find this at `path`, whatever the user has there. It counts as no write."""
        os.makedirs(os.path.dirname(path), exist_ok=True)
        private = self.to_write(path, keep=False)
        with self.direct(), open(private, "wb") as file:
            shutil.copyfileobj(content, file)
        with self.direct():
            self._given[private] = _stamp(private)

    @contextlib.contextmanager
    def direct(self, is_direct: bool = True) -> Iterator[None]:
        """Lets the calling thread's paths lead where they say, within the block."""
        before, self._thread.is_direct = self._thread.is_direct, is_direct
        try:
            yield
        finally:
            self._thread.is_direct = before

    # Notes, which a child of the run can leave too

    def note(self, kind: str, text: str) -> None:
        """Keeps a text until the run ends."""
        self.is_used = True
        with open(self.root + _NOTES, "a") as file:
            file.write(json.dumps([kind, text]) + "\n")

    def notes(self, kind: str) -> list[str]:
        """Returns the run's notes of one kind."""
        if not (self.is_used and os.path.exists(self.root + _NOTES)):
            return []
        with open(self.root + _NOTES) as file:
            return [text for its_kind, text in map(json.loads, file) if its_kind == kind]

    def refuse(self, reason: str) -> NoReturn:
        """Stops what the run is doing. The note stays, even if the run catches the error."""
        self.note("refused", reason)
        raise PermissionError(errno.EACCES, f"compatkit stopped the run: {reason}")

    # Where a path leads

    def private(self, original: str) -> str:
        """Returns the private counterpart of an absolute path of the user's."""
        drive, rest = os.path.splitdrive(original)
        if drive:  # `C:` or `\\server\share` becomes the name of a folder
            rest = os.sep + drive.replace(":", ";").replace(os.sep, "#") + rest
        return (self.root + rest).rstrip(os.sep)

    def _outside(self, path: str) -> str:
        """Reverses `private`. Any other absolute path stays as it is."""
        if not (path + os.sep).startswith(self.root + os.sep):
            return path
        rest = path[len(self.root) :] or os.sep
        if os.name != "nt":
            return rest
        drive, _, rest = rest[1:].partition(os.sep)
        return drive.replace(";", ":").replace("#", os.sep) + os.sep + rest

    def original(self, path: Any) -> str | None:
        """Returns the user's absolute path for one of the run's. None if it needs no protection."""
        if not self.root or self._thread.is_direct:
            return None
        if not isinstance(path, (str, bytes, os.PathLike)) or not (name := os.fsdecode(path)):
            return None
        full: str = os.path.abspath(name)
        if (outside := self._outside(full)) != full:
            return outside
        is_system = full.startswith(_SYSTEM) and not full.startswith("/dev/shm/")
        is_scratch = full.startswith(os.path.dirname(self.root))
        return None if is_system or is_scratch or caches.is_download(full) else full

    def _location(self, original: str) -> str:
        """Says where the run's version of a file is: at the private path, or the user's."""
        private, above = self.private(original), original
        while self._taken and above not in self._taken and above != os.path.dirname(above):
            above = os.path.dirname(above)
        if above in self._taken:
            return original if self._is_link(above) else private
        return private if os.path.lexists(private) else original

    def _is_link(self, original: str) -> bool:
        """Whether a file's private counterpart is only a link to it."""
        private = self.private(original)
        return os.path.islink(private) and os.readlink(private) == original

    def _resolve(self, original: str, follow: bool, hops: int = 0) -> str:
        """Follows the links that the run sees in a path. `follow` is for its last part."""
        folder, name = os.path.split(original)
        if not name:
            return original
        resolved = self._resolved.get(folder) or self._resolve(folder, True, hops)
        self._resolved[folder] = resolved
        path = os.path.join(resolved, name)
        if not follow or hops > _MOST_HOPS or not os.path.islink(link := self._location(path)):
            return path
        target = os.path.normpath(os.path.join(resolved, os.readlink(link)))
        return self._resolve(self._outside(target), True, hops + 1)

    def to_read(self, path: Any, follow: bool = True) -> Any:
        """Says where to read `path`. Without `follow`, a link is meant and not its target."""
        if not (original := self.original(path)):
            return path
        with self.direct():
            original = self._resolve(original, follow) if self.is_used else original
            location = self._location(original)
            with contextlib.suppress(FileNotFoundError):  # a copy has another time of creation
                if location in self._copies and self._copies[location] == _stamp(location):
                    location = original
        return path if location == os.path.abspath(os.fsdecode(path)) else location

    def to_write(self, path: Any, keep: bool = True, follow: bool = True) -> Any:
        """Says where to write `path`. With `keep`, what it holds now is there."""
        if not (original := self.original(path)):
            return path
        self.is_used = True
        with self.direct():
            private = self._take(self._resolve(original, follow), keep)
        if not follow:  # a link may go
            self._resolved.clear()
        return private

    def to_move(self, path: Any) -> Any:
        """Says where to move `path` from. All that is in a folder is made private."""
        if (private := self.to_write(path, follow=False)) is not path:
            for name in self._names_in(private):
                self.to_move(os.path.join(private, name))
            self._taken.add(self._outside(private))
        return private

    def to_remove(self, path: Any) -> Any:
        """Says where to remove or replace `path`, without copying what it holds."""
        if (private := self.to_write(path, keep=False, follow=False)) is path:
            return path
        if names := self._names_in(private):  # one is enough to make the removal fail
            self.to_write(os.path.join(private, names[0]), follow=False)
        else:
            self._taken.add(self._outside(private))
        return private

    def _names_in(self, private: str) -> list[str]:
        """Names what the run sees in a folder. A file or a link has nothing in it."""
        return [] if os.path.islink(private) else list(self.entries(self._outside(private)))

    def entries(self, original: str) -> dict[str, os.DirEntry[str]]:
        """Returns what the run sees in a folder, by name."""
        with self.direct():
            original = self._resolve(original, True) if self.is_used else original
            users, private = _listed(original), _listed(self.private(original))
            if self._location(original) == original:
                return {entry.name: entry for entry in users}
            seen = {
                entry.name: entry
                for entry in (*users, *private)
                if self._location(os.path.join(original, entry.name)) == entry.path
            }
        # In the user's order, however many have been copied.
        return {each.name: seen[each.name] for each in (*users, *private) if each.name in seen}

    # Making things private

    def _take(self, original: str, keep: bool) -> str:
        """Makes a path private. Without `keep`, an empty file stands for the user's."""
        private = self.private(original)
        if self._location(original) == private:
            return private
        if os.path.isdir(original) and not os.path.islink(original):
            self._make_folder(original)
            return private
        if keep and os.path.islink(original):
            self.refuse(f"it moves the link {original}, which cannot be kept private")
        self._make_folder(os.path.dirname(original))
        if os.path.lexists(original):
            if self._is_link(original):
                os.unlink(private)
            if keep and os.path.isfile(original):
                self._copy(original)
            else:
                open(private, "xb").close()
                self._taken.add(original)
        return private

    def _copy(self, original: str) -> None:
        private = shutil.copy2(original, self.private(original))
        self._copies[private] = _stamp(private)
        self._taken.add(original)

    def _copy_or_link(self, original: str) -> None:
        try:
            self._copy(original)
        except OSError:  # it cannot be read, has just gone, or the disk is full
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.private(original))
            self._link(original)

    def _make_folder(self, original: str) -> None:
        """Gives a folder of the user's a private counterpart, if it exists and has none."""
        private = self.private(original)
        if self._location(original) == private or not os.path.isdir(original):
            return
        if os.path.dirname(original) != original:
            self._make_folder(os.path.dirname(original))
        if was_link := self._is_link(original):
            os.unlink(private)
        os.makedirs(private, exist_ok=True)
        for entry in _listed(original) if was_link else ():
            self._link(entry.path)

    def _link(self, original: str) -> None:
        if self.may_link:
            os.symlink(original, self.private(original))
            self._taken.add(original)

    # Filling folders for native code, which cannot ask where a path leads

    def enter(self, path: Any) -> Any:
        """Returns the private counterpart of a folder, to use as a working directory."""
        if not (original := self.original(path)):
            return path
        self.is_used = True
        with self.direct():
            self._make_folder(original := self._resolve(original, True))
            if self._filled and os.path.isdir(self.private(original)):
                self._fill(original)
        return self.private(original)

    def fill(self) -> None:
        """Puts the user's files in the working directory, where native code will look for them."""
        if self.root and not self._filled and (cwd := self.original(os.curdir)):
            self.is_used = True
            with self.direct():
                for folder in (cwd, *self._folders):
                    self._fill(folder)

    def _fill(self, top: str) -> None:
        """Makes a folder whole for native code, with what is in it and around it."""
        if top in self._filled:
            return
        folders = self._copy_nearest(top)
        for folder in filter(os.path.isdir, folders[1:]):  # code looks for the latest by its time
            os.utime(self.private(folder), (os.path.getmtime(folder),) * 2)
            self._copies[self.private(folder)] = _stamp(self.private(folder))
        self._filled.update(folders)
        if self.may_link:  # nothing was left out, so what native code deletes stays deleted
            self._taken.update(folders)
            self._link_above(top)

    def _copy_nearest(self, top: str) -> list[str]:
        """Copies the small files nearest to `top`, and links the rest. Returns the folders."""
        folders, entries, size = [top], _MOST_ENTRIES, _MOST_BYTES
        for folder in folders:
            for entry in self._missing(folder):
                is_wanted = entries > 0 and not (entry.is_symlink() or caches.holds(entry.path))
                is_visible = entry.is_dir() and not entry.name.startswith((".", "__pycache__"))
                if is_wanted and is_visible and _fits(entry.path, entries):
                    os.mkdir(self.private(entry.path))
                elif is_wanted and entry.is_file() and entry.stat().st_size <= size:
                    size -= entry.stat().st_size
                    self._copy_or_link(entry.path)
                else:
                    self._link(entry.path)
                entries -= 1
            folders += self._made_in(folder)
        return folders

    def _link_above(self, folder: str) -> None:
        """Links what is in the folders above one, so that `../data` is found."""
        while folder != os.path.dirname(folder):
            folder = os.path.dirname(folder)
            if _fits(folder, _MOST_ENTRIES):
                for entry in self._missing(folder):
                    self._link(entry.path)

    def _missing(self, folder: str) -> list[os.DirEntry[str]]:
        """Lists the user's entries in a folder that the run can see and native code cannot."""
        return [
            entry
            for entry in sorted(_listed(folder), key=lambda entry: entry.name)
            if self._location(entry.path) == entry.path and not self._is_link(entry.path)
        ]

    def _made_in(self, folder: str) -> list[str]:
        """Lists the user's folders within one that have a private counterpart."""
        private = _listed(self.private(folder))
        names = (each.name for each in private if each.is_dir(follow_symlinks=False))
        return [os.path.join(folder, name) for name in names]

    # What the run has done

    def written(self) -> dict[str, Stamp]:
        """Stamps each private file or link that the run has made or changed."""
        found, folders = {}, [self.root]
        with self.direct():
            # Under `compatkit check`, the caller's own working directory is in a private folder.
            for entry in (entry for folder in folders for entry in _listed(folder, whole=True)):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif not self._is_link(self._outside(entry.path)):
                    with contextlib.suppress(FileNotFoundError):  # another thread removed it
                        found[entry.path] = _stamp(entry.path)
        before = self._copies | self._given
        return {path: stamp for path, stamp in found.items() if before.get(path) != stamp}

    def deleted(self) -> list[str]:
        """Lists the user's files and folders that are gone for the run."""
        with self.direct():
            gone = (each for each in self._taken if not os.path.lexists(self.private(each)))
            return sorted(filter(os.path.lexists, gone))

    def in_project(self, original: str) -> bool:
        """Whether a path is under the working directory or the script's folder."""
        return original.startswith(tuple(os.path.join(each, "") for each in self._folders))

    def __getstate__(self) -> dict[str, Any]:
        """Returns what a child process needs to share the tree."""
        return {name: value for name, value in vars(self).items() if name != "_thread"}


TREE = Tree()
