"""Reads a project's Python files and notebooks, each as one text, and saves their ports."""

from __future__ import annotations

import ast
import copy
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import UsageError
from ..preparing import notebooks
from ..preparing.snippets import decode, normalise, tidy

_TOOLS = {".git", ".hg", ".svn", ".tox", ".ipynb_checkpoints", "__pycache__", "node_modules"}
_CELL = re.compile(r"^# compatkit: cell (\d+)$", re.MULTILINE)
_MAGIC = re.compile(r"^(.*?) *# compatkit: magic (\d+)$", re.MULTILINE)


def is_left_out(path: Path) -> bool:
    """Whether it belongs to a tool, as version control, a cache or an environment does."""
    is_cache = path.name.startswith(".") and path.name.endswith("_cache")
    is_environment = any(os.path.exists(path / name) for name in ("pyvenv.cfg", "conda-meta"))
    return path.name in _TOOLS or is_cache or is_environment


class Source:
    """A Python file. `name` is its path within the project."""

    def __init__(self, name: str, data: bytes) -> None:
        written = decode(data, name)
        self.name, self.text = name, normalise(written)
        self._line_end = "\r\n" if "\r\n" in written else "\n"

    def program(self, text: str) -> str:
        """What Python runs, given this file's text or a port of it."""
        return text

    def saved(self, text: str) -> bytes:
        """The file for a port of its text."""
        return text.replace("\n", self._line_end).encode()

    def place(self, line: int) -> tuple[str, int]:
        """Where the user's editor shows a line of the text."""
        return self.name, line


class Notebook(Source):
    """Its text is its cells' Python, with a comment before each cell and beside each magic."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name, self._notebook = name, notebooks.loads(data, name)
        self._magics: list[tuple[str, str]] = []
        """Each line as it was written, and the Python in it."""
        lines: list[str] = []
        for number, cell in enumerate(self._notebook["cells"], 1):
            written = normalise(cell["source"])
            if cell["cell_type"] == "code" and (code := tidy(written)[0]).strip():
                pairs = zip(written.split("\n"), code.split("\n"))
                lines += f"# compatkit: cell {number}", *(self._marked(*each) for each in pairs)
        self.text = "\n".join(lines) + "\n"

    def _marked(self, written: str, python: str) -> str:
        if written.strip() == python.strip():
            return python
        self._magics.append((written, python.strip()))
        return f"{python}  # compatkit: magic {len(self._magics) - 1}"

    def _with_its_magic(self, found: re.Match[str]) -> str:
        written, python = self._magics[int(found[2])]
        is_wrapped = python and written.endswith(python)
        return written.removesuffix(python) + found[1].strip() if is_wrapped else written

    @staticmethod
    def _cells(text: str) -> notebooks.Cells:
        """Each keeps its comment, so that no line moves."""
        starts = list(_CELL.finditer(text))
        bounds = [0, *(each.start() for each in starts[1:]), len(text)]
        spans = zip(starts, bounds, bounds[1:])
        return {int(found[1]): text[a:b].removesuffix("\n") for found, a, b in spans}

    def program(self, text: str) -> str:
        return notebooks.join(cells)[0] if (cells := self._cells(text)) else ""

    def saved(self, text: str) -> bytes:
        notebook, cells = copy.deepcopy(self._notebook), self._cells(text)
        for number, cell in enumerate(notebook["cells"], 1):
            if number in cells:
                code = _MAGIC.sub(self._with_its_magic, _CELL.sub("", cells[number]))
                cell["source"] = code.strip("\n")
            if cell["cell_type"] == "code":  # its outputs were torch's
                cell.update(outputs=[], execution_count=None)
            cell["source"] = cell["source"].splitlines(True)
        return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()

    def place(self, line: int) -> tuple[str, int]:
        above = self.text.split("\n")[:line]
        starts = [
            (at, found[1]) for at, each in enumerate(above, 1) if (found := _CELL.match(each))
        ]
        at, number = starts[-1] if starts else (0, "1")
        return f"{self.name}, cell {number}", max(line - at, 1)


def _paths(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(each for each in folders if not is_left_out(Path(folder, each)))
        paths = (Path(folder, name) for name in sorted(names))
        yield from (p for p in paths if p.suffix in (".py", ".ipynb") and p.is_file())


def read(root: Path) -> tuple[dict[str, Source], dict[str, tuple[int, str]]]:
    """The code by name. Also, of each file that is no Python and names torch, a line and why."""
    sources, unreadable = dict[str, Source](), dict[str, tuple[int, str]]()
    for path in _paths(root):
        name, data = path.relative_to(root).as_posix(), path.read_bytes()
        try:
            source = (Notebook if path.suffix == ".ipynb" else Source)(name, data)
            ast.parse(source.text)
        except (UsageError, SyntaxError, ValueError, RecursionError) as error:
            if b"torch" in data:
                line = 1 if path.suffix == ".ipynb" else getattr(error, "lineno", None) or 1
                cause = getattr(error, "msg", error)
                unreadable[name] = line, f"it is copied as it is, as Python cannot read it: {cause}"
        else:
            sources[name] = source
    return sources, unreadable
