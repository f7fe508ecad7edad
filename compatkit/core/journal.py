"""A results file that survives a killed run."""

from __future__ import annotations

import array
import json
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any, overload

from .errors import UsageError
from .record import Record
from .storage import PathLike, header, parse, read_header, record


def _set_lock(file: IO[bytes], exclusive: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        file.seek(2**40)  # a locked byte cannot be read, so this one lies past any record
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK if exclusive else msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_UN)


class Journal(Sequence[Record]):
    """A results file that is written as it goes, and read back one record at a time.

    Records come in batches, each closed by a repeat of the header with that batch's `done` in it.
    Opening the file again keeps the closed batches and drops what a killed run left after them.
    Without a path, the file is temporary.
    """

    def __init__(self, path: PathLike | None, about: dict[str, Any]) -> None:
        self.done: list[Any] = []
        """What closed each batch."""
        self._starts, self._end = array.array("q"), 0
        self._lock = threading.Lock()
        self._path = None if path is None else Path(path).expanduser()
        if self._path and self._path.suffix == ".xz":
            raise UsageError(
                f"{path} is written as it goes, so it cannot be .xz; compress it later"
            )
        try:
            self._file = self._open()
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        weakref.finalize(self, self._file.close)
        self._hold(True)
        try:
            if self._path and self._path.stat().st_size:
                self._resume(self._path, json.loads(json.dumps(about)))
            else:
                self._write(header(about).encode())
        except BaseException:
            self._file.close()
            raise

    def _open(self) -> IO[bytes]:
        return self._path.open("a+b", 0) if self._path else tempfile.TemporaryFile(buffering=0)

    def _hold(self, exclusive: bool) -> None:
        """Takes or gives up the lock that keeps a second run from writing the file."""
        try:
            with self._lock:
                _set_lock(self._file, exclusive)
        except (BlockingIOError, PermissionError):
            if exclusive:
                raise UsageError(f"another run is writing {self._path}") from None
        except OSError:  # a file system without locks
            pass

    def finish(self) -> None:
        """Lets another run take the file over. It can still be read here."""
        self._hold(False)

    def _resume(self, path: Path, about: dict[str, Any]) -> None:
        """Takes over the closed batches of an earlier run with the same `about`."""
        found = read_header(path)
        if other := [key for key in {**about, **found} if found.get(key) != about.get(key)]:
            was, now = (json.dumps(each.get(other[0]))[:200] for each in (found, about))
            raise UsageError(
                f"{path} is from another run, so it cannot be resumed: it has {other[0]} = {was}, "
                f"and this run has {now}. Give another file name, or delete it."
            )
        self._read_batches(path)
        self._file.truncate(self._end)
        if not self._end:
            self._write(header(about).encode())

    def _read_batches(self, path: Path) -> None:
        """Notes where each record of a closed batch starts, and where the last batch ends."""
        marker, at, pending = header({})[:-2].encode(), 0, array.array("q")
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                start, at = at, at + len(text)
                if not text.endswith(b"\n"):
                    break
                try:
                    data = parse(text)
                    if number > 1 and not text.startswith(marker):
                        record(data)
                        pending.append(start)
                        continue
                except ValueError as error:
                    raise UsageError(
                        f"{path} is damaged at line {number} ({error}), so it cannot be resumed. "
                        "Its whole records still load; give another file name."
                    ) from None
                if "done" in data:
                    self.done.append(data["done"])
                self._starts += pending
                self._end, pending = at, array.array("q")

    def _write(self, data: bytes) -> None:
        try:
            with self._lock:
                self._file.seek(self._end)
                view = memoryview(data)
                while view:
                    view = view[self._file.write(view) :]
        except OSError as error:
            where = self._path or "a temporary file"
            raise UsageError(f"cannot write {where}: {error.strerror}") from None
        self._end += len(data)

    def add(self, lines: Iterable[str], done: Any) -> None:
        """Appends one batch, given as `line`s. `done` is plain data."""
        for text in lines:
            self._starts.append(self._end)
            self._write(text.encode())
        self._write(header({"done": done}).encode())
        self.done.append(done)

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        at = range(len(self))[index]
        start, end = self._starts[at], self._starts[at + 1] if at + 1 < len(self) else self._end
        with self._lock:
            self._file.seek(start)
            data = self._file.read(end - start)
        return Record.from_dict(json.loads(data.partition(b"\n")[0]))
