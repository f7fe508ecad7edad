"""Says where a line stands for a reader, and whose file it is in."""

from __future__ import annotations

import functools
import linecache
import os
import site
import sys
import sysconfig
from typing import NamedTuple

from ..core import lines
from ..worker.files import FILES
from ..worker.frames import OURS

_INSTALLED = (
    *(each for each in sys.path if each.endswith(("site-packages", "dist-packages"))),
    *site.getsitepackages(),
    site.getusersitepackages(),
    sysconfig.get_path("stdlib"),
)
SHOWN_AS: dict[str, tuple[str, lines.Spans]] = {}
"""For code that is not compiled from a file as it stands: its name in a report, and its spans."""

ORIGINS: dict[Place, tuple[list[str], int]] = {}
"""For each place, the lines of its file as they were run, and its number among them."""


class Place(NamedTuple):
    """A line of the program or of a package, as a report names it."""

    file: str
    cell: int
    """In a notebook file; otherwise 0."""
    line: int
    source: str

    def __str__(self) -> str:
        cell = f"cell {self.cell}, " if self.cell else ""
        return f"{self.file}, {cell}line {self.line}"


@functools.lru_cache(4096)
def is_own(filename: str) -> bool:
    """Whether it is the user's, and not an installed package's."""
    return not filename.startswith((OURS, "<frozen", *_INSTALLED))


def _cell(filename: str) -> str:
    """Such as "In[3]" for a cell of the running notebook; otherwise ""."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not shell:
        return ""
    if hasattr(shell.compile, "format_code_name"):
        found = shell.compile.format_code_name(filename)
        return str(found[1]) if found else ""
    text = "".join(linecache.getlines(filename)).strip()  # IPython 7 keeps no cell's number
    history = list(enumerate(shell.history_manager.input_hist_parsed))
    return next(
        (f"In[{at}]" for at, cell in reversed(history) if text and cell.strip() == text), ""
    )


def _name(filename: str) -> str:
    """A cell's name, or a path from the working directory or from `site-packages`."""
    if cell := _cell(filename):
        return cell
    filename, cwd = map(str, FILES.public((filename, os.getcwd())))
    home = next((f for f in (*_INSTALLED, cwd) if filename.startswith(f + os.sep)), "")
    return filename[len(home) + 1 :].replace(os.sep, "/") if home else filename


def place(filename: str, line: int) -> Place:
    """The Place of a line in compiled code."""
    name, spans = SHOWN_AS.get(filename) or (_name(filename), [])
    found = Place(name, *lines.locate(spans, line), linecache.getline(filename, line).strip())
    ORIGINS[found] = linecache.getlines(filename), line
    return found
