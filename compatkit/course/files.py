"""Finds and reads notebooks."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..core.errors import UsageError
from ..core.storage import replacing
from ..preparing import notebooks
from ..preparing.sources import read_bytes

SOLUTIONS = Path(__file__).with_name("solutions")
"""The lessons' solutions. They lie in the package, so that a lesson's source gives none away."""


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


def shipped() -> Path:
    """The course: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    beside = package.parent / "notebooks"
    return package / "notebooks" if (package / "notebooks").is_dir() else beside


def copy_course(folder: Path) -> tuple[list[Path], list[Path]]:
    """Copies the notebooks that `folder` lacks. Returns those, and the ones kept that differ."""
    copied, kept = [], []
    for source in find([shipped()]):
        target = folder / source.relative_to(shipped())
        target.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(target):
            with replacing(target) as partial:
                partial.write_bytes(source.read_bytes())
            copied.append(target)
        elif not target.is_file() or target.read_bytes() != source.read_bytes():
            kept.append(target)
    return copied, kept
