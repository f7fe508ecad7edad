"""Reads a `--run`: a script with its arguments, a notebook, or `-m` and a module."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..core.errors import UsageError
from .sources import Notebook, Source

_SHELL = re.compile(r"[|&;]+|\d?[<>].*")
_VARIABLE = re.compile(r"[A-Za-z_]\w*=")
_EXAMPLES = 'such as "train.py --epochs 1", "demo.ipynb" or "-m pytest"'


class Command(NamedTuple):
    """One run of a project."""

    line: str
    """As the user wrote it."""
    script: str
    """The file's name within the project. It is empty for a module."""
    module: str
    args: tuple[str, ...]
    folder: Path
    """Where it runs from: the project, that of a `cd`, or a notebook's own, as in Jupyter."""
    environment: dict[str, str]
    """The variables that are set before it."""


def _words(line: object) -> list[str]:
    if not isinstance(line, str):
        raise UsageError(f"a run is a command line, {_EXAMPLES}, and not {line!r}")
    try:
        return shlex.split(line.replace(os.sep, "/"))
    except ValueError as error:
        raise UsageError(f"cannot read the run {line!r}: {str(error).lower()}") from None


def parse(line: str, root: Path, sources: Mapping[str, Source]) -> Command:
    """Raises UsageError unless the line runs some Python of the project."""
    words, folder, environment = _words(line), root, {}
    if words[:1] == ["cd"] and words[2:3] == ["&&"]:
        folder, words = Path(os.path.normpath(root / words[1])), words[3:]
        if not (folder.is_dir() and folder.is_relative_to(root)):
            raise UsageError(f"the run {line!r} goes to {folder}, which is no folder in {root}")
    while words and _VARIABLE.match(words[0]):
        name, _, environment[name] = words.pop(0).partition("=")
    if words and re.fullmatch(r"(.*/)?python[\d.]*", words[0]):
        words = words[1 + (words[1:2] == ["-u"]) :]
    words = ["-m", *words] if words[:1] == ["pytest"] else words
    if not words or words == ["-m"] or any(map(_SHELL.fullmatch, words)):
        raise UsageError(f"a run is one Python command with no shell, {_EXAMPLES}; not {line!r}")
    if words[0] == "-m":
        return Command(line, "", words[1], tuple(words[2:]), folder, environment)
    name = Path(os.path.relpath(folder / words[0], root)).as_posix()
    if name not in sources:
        why = "is not valid Python" if (root / name).is_file() else "is not there"
        raise UsageError(f"the run {line!r} needs a script or notebook in {root}, and {name} {why}")
    folder = (root / name).parent if isinstance(sources[name], Notebook) else folder
    return Command(line, name, "", tuple(words[1:]), folder, environment)
