"""Copies a site that was just built into its folder, without touching a file of the user's."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
from pathlib import Path

from ..core.errors import UsageError
from ..views.wording import count

_WRITTEN = ".compatkit-site.json"
"""The digest of each file that was written into a site, by its name."""


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def written(site: Path) -> dict[str, str]:
    """The digests of the files that earlier builds wrote, and that are still in the site."""
    try:
        listed = dict(json.loads((site / _WRITTEN).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}
    root = site.resolve()
    return {
        name: digest
        for name, digest in listed.items()
        if (root / name).is_file() and (root / name).resolve().is_relative_to(root)
    }


def publish(made: Path, site: Path) -> None:
    """Makes `site` hold the files in `made`, and none that only an earlier build had.

    Nothing is done if that would replace or delete a file that a user made or edited.
    """
    earlier = written(site)
    new = {p.relative_to(made).as_posix(): _digest(p) for p in made.rglob("*") if p.is_file()}
    theirs = sorted(
        name
        for name in {*new, *earlier}
        if (site / name).exists() and _digest(site / name) not in (new.get(name), earlier.get(name))
    )
    if theirs:
        raise UsageError(
            f"the site would replace or delete {count(len(theirs), 'file')} in {site} that it did "
            f"not write, or that changed since: {', '.join(theirs[:5])}"
            f"{', …' if theirs[5:] else ''}. "
            "Nothing was written. Move those away, or name another folder."
        )
    for name in earlier.keys() - new.keys():
        (site / name).unlink()
        with contextlib.suppress(OSError):  # the folder still has files
            os.rmdir((site / name).parent)
    for name in new:
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(made / name, site / name)
    (site / _WRITTEN).write_text(json.dumps(new, indent=0, sort_keys=True))
