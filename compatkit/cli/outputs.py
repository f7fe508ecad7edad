"""Checks the files that a command is asked to write, before it does its work."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from ..core import storage
from ..core.errors import UsageError

Names = Iterable[str | None]
"""None is an option that was not given."""


def _paths(names: Names) -> list[Path]:
    return [Path(name).expanduser() for name in names if name]


def _is_one_file(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def check_outputs(*, results: Names = (), others: Names = (), inputs: Names = ()) -> None:
    """Raises UsageError unless each output can be written, and is no input or other output.

    `results` are to be results files, and may replace only their like. Nothing else could tell a
    module or a data file that the program reads.
    """
    saved, taken = _paths(results), _paths(inputs)
    for path in (*saved, *_paths(others)):
        is_special = path.exists() and not path.is_file()
        if is_special or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise UsageError(f"cannot write {path}: it must be a file in a writable folder")
        if any(_is_one_file(path, other) for other in taken):
            raise UsageError(f"{path} is named twice: each output needs a file of its own")
        taken.append(path)
    for path in (each for each in saved if each.exists() and each.stat().st_size):
        try:
            storage.read_header(path)
        except UsageError:
            raise UsageError(
                f"{path} exists and is not a results file, so it is left as it is. "
                "Give another name, or delete it."
            ) from None
