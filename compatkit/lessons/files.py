"""Finds notebooks."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ..model.errors import UsageError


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
