"""Makes the folder of a ported project. It appears whole, or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from ..core.errors import UsageError
from .sources import is_left_out

_LARGE = 32 * 2**20
"""A larger file is linked, as are those of a larger folder that has no code."""
CHECKPOINTS = (".pt", ".pth", ".ckpt", ".pth.tar", ".pt.tar")
"""These are copied however large, as a program would write through a link into the original."""
_CODE = (".py", ".ipynb")


def check_new(folder: Path) -> None:
    """Raises UsageError unless the folder can be made."""
    if os.path.lexists(folder):
        raise UsageError(f"{folder} exists, and is left as it is. Give a new name, or delete it.")
    above = next(each for each in folder.parents if os.path.lexists(each))
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise UsageError(f"cannot make {folder}, as {above} is no folder that can be written to")


def _is_large_data(folder: Path) -> bool:
    size = 0
    for home, _, names in os.walk(folder):
        if any(name.endswith(_CODE) for name in names):
            return False
        size += sum(os.lstat(os.path.join(home, name)).st_size for name in names)
        if size > _LARGE and home != str(folder):  # code is not looked for among its millions
            return True
    return size > _LARGE


class Output:
    """Use it in a `with`. All goes into a hidden folder, which gets its name in `finish`."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self._folder = root, folder
        self.linked: list[str] = []
        """The large files and folders of data whose files are links to the original's."""
        self.checkpoints: list[str] = []
        """Those that were copied as they are."""

    def __enter__(self) -> Output:
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        self._hidden = Path(tempfile.mkdtemp(prefix=".compatkit-", dir=self._folder.parent))
        self._partial = self._hidden / "port"
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._hidden, ignore_errors=True)

    def copy(self, replaced: Collection[str], written: Collection[str]) -> None:
        """Copies all but the files that will be `replaced`.

        Those `written` to are never linked, nor are the others in their subfolders.
        """
        self._replaced, self._written = {*replaced}, {*written}
        self._outputs = {self._root / Path(name).parent for name in written} - {self._root}
        self._above = {p.as_posix() for n in (*replaced, *written) for p in Path(n).parents}
        self._copy_folder(self._root, is_data=False)

    def _copy_folder(self, folder: Path, is_data: bool) -> None:
        (self._partial / folder.relative_to(self._root)).mkdir()
        for path in sorted(folder.iterdir()):
            name = path.relative_to(self._root).as_posix()
            is_wanted = name in self._above or not (path == self._hidden or is_left_out(path))
            if name in self._replaced or not is_wanted:
                continue
            if path.is_symlink() and name not in self._above and name not in self._written:
                self._copy_link(path, name)
            elif path.is_dir():
                starts_data = not is_data and (path.is_symlink() or _is_large_data(path))
                self.linked += [f"{name}/"] if starts_data and path not in self._outputs else []
                self._copy_folder(path, is_data or starts_data)
            elif path.is_file():
                self._copy_file(path, name, is_data)

    def _copy_link(self, path: Path, name: str) -> None:
        """A link within the project leads to the port's own file."""
        target = Path(os.path.realpath(path))
        if target.is_relative_to(self._root):
            target = Path(os.path.relpath(target, path.parent))
        (self._partial / name).symlink_to(target)

    def _copy_file(self, path: Path, name: str, is_data: bool) -> None:
        is_checkpoint, is_large = name.endswith(CHECKPOINTS), path.stat().st_size > _LARGE
        self.checkpoints += [name] if is_checkpoint else []
        is_copied = is_checkpoint or name in self._written or name.endswith(_CODE)
        if is_copied or path.parent in self._outputs or not (is_data or is_large):
            shutil.copy2(path, self._partial / name)
        else:
            (self._partial / name).symlink_to(path)
            self.linked += [] if is_data else [name]

    def write(self, name: str, content: bytes | Path) -> None:
        """Makes a new file, with the original's permissions if it replaces one."""
        with open(path := self._partial / name, "xb") as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                with content.open("rb") as source:
                    shutil.copyfileobj(source, file)
        if (self._root / name).is_file():
            shutil.copymode(self._root / name, path)

    def write_helpers(self, helpers: Mapping[str, str]) -> None:
        """The first gets the text, and the others are links to it."""
        for at, (name, text) in enumerate(helpers.items()):
            if at:
                first = os.path.relpath(next(iter(helpers)), os.path.dirname(name))
                (self._partial / name).symlink_to(first)
            else:
                self.write(name, text.encode())

    def finish(self) -> None:
        check_new(self._folder)
        self._partial.rename(self._folder)
