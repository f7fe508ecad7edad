"""Finds and reads notebooks."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from ..core.errors import UsageError
from ..core.storage import replacing
from ..preparing import notebooks
from ..preparing.sources import read_bytes

SOLUTIONS = Path(__file__).with_name("solutions")
"""The lessons' solutions. They lie in the package, so that a lesson's source gives none away."""
LOCALES = {"en": "en", "zh": "zh_CN"}
"""The languages of the course, each with its name in gettext and Sphinx."""
LANGUAGE_NAMES = {"en": "English", "zh": "简体中文"}
LANGUAGE_KEY = "compatkit_language"
"""The metadata that names the language of a translated notebook."""
FIRST = "00_start.ipynb"
FOOTER = "recorded-with"
"""The id of the cell that names the versions which a notebook was recorded with."""


def section_name(heading: str) -> str:
    """What follows `#` in a link to a notebook's heading, in JupyterLab."""
    name = heading.replace("`", "").strip().replace(" ", "-")
    return quote(name, safe="/,:;?!='+*@[]")  # JupyterLab does not decode a link


def slug(heading: str) -> str:
    """The same for a Markdown page, on GitHub and on the site."""
    return re.sub(r"[^\w-]", "", unquote(section_name(heading)).lower())


def find(paths: Iterable[str | Path]) -> list[Path]:
    """The given notebooks and those under the given folders, hidden folders aside."""
    found: list[Path] = []
    for path in map(Path, paths):
        inside = [
            each
            for each in sorted(path.rglob("*.ipynb"))
            if not any(part.startswith(".") for part in each.relative_to(path).parts)
        ]
        if not inside and not (path.is_file() and path.suffix == ".ipynb"):
            raise UsageError(f"no notebook at {path}")
        found += inside or [path]
    return found


def read(path: Path) -> Any:
    """A valid notebook, outputs and all. Keys that other editors add are tolerated."""
    import nbformat  # here, so that the other commands start without it

    data = notebooks.loads(read_bytes(path), path)
    try:
        nbformat.validate(data, version=4, relax_add_props=True)
        return nbformat.reads(json.dumps(data), as_version=4)
    except Exception as error:  # nbformat trips over some damage before it can name it
        reason = str(getattr(error, "message", None) or repr(error))[:200]
        raise UsageError(f"cannot read the notebook {path}: it is not valid ({reason})") from None


def to_bytes(notebook: Any) -> bytes:
    """A notebook as Jupyter saves it."""
    import nbformat

    return f"{nbformat.writes(notebook)}\n".encode()


def shipped() -> Path:
    """The course: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    beside = package.parent / "notebooks"
    return package / "notebooks" if (package / "notebooks").is_dir() else beside


@functools.cache
def guide_pages() -> list[Path]:
    """The pages that are translated: the README, the manual's index and the guide."""
    root = shipped().parent.resolve()
    guide = sorted(each for each in root.glob("docs/guide/*.md") if "." not in each.stem)
    return [root / "README.md", root / "docs/index.md", *guide]


def copy_course(
    folder: Path, content: Callable[[Path], bytes] = Path.read_bytes
) -> tuple[list[Path], list[Path]]:
    """Copies the notebooks that `folder` lacks. Returns those, and the ones kept that differ.

    `content` gives the bytes to write for each of the course's notebooks.
    """
    copied, kept = [], []
    for source in find([shipped()]):
        target = folder / source.relative_to(shipped())
        target.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(target):
            with replacing(target) as partial:
                partial.write_bytes(content(source))
            copied.append(target)
        elif not target.is_file() or target.read_bytes() != content(source):
            kept.append(target)
    return copied, kept
