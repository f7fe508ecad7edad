"""Writes the text of every file of a port, and of its one module of helpers."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..fix import rewrite
from ..fix.classes import Chosen
from ..fix.proving import HELPERS
from ..fix.rewrite import Ported
from ..fix.sites import File
from .commands import Command
from .imports import Imports

_MAIN = re.compile(r"""^if\W+__name__ *== *["']__main__""", re.MULTILINE)


class Texts(NamedTuple):
    """A project's port, by the names of its files."""

    ports: dict[str, Ported]
    """Of the files that change."""
    helpers: dict[str, str]
    """The text of the module of helpers, if there is one. Any further name is a link to it."""

    @property
    def all(self) -> dict[str, str]:
        return {name: port.code for name, port in self.ports.items()} | self.helpers


class Writer:
    """Remembers each file's port, as most do not change from one attempt to the next."""

    def __init__(
        self, root: Path, files: Sequence[File], imports: Imports, commands: Sequence[Command]
    ) -> None:
        self._files, self._imports = files, imports
        starts = ((root / e.script).parent if e.script else e.folder for e in commands)
        self._homes = [PurePosixPath(each.relative_to(root).as_posix()) for each in starts]
        """The folders in which the runs look first for a module."""
        self._module, names = Path(HELPERS).stem, {PurePosixPath(each.name).stem for each in files}
        while self._module in names:
            self._module += "_"
        self._ports: dict[object, Ported] = {}

    def _port(self, file: File, chosen: Chosen) -> Ported | None:
        options = {site: chosen[site] for site in file.sites if site in chosen}
        is_unchanged = all(own.text == site.form for site, own in options.items())
        if is_unchanged and not self._imports.has_torch(file.name):
            return None
        if (key := (file.name, *options.items())) not in self._ports:
            taken = self._imports.starred_definitions(file.name)
            self._ports[key] = rewrite.port(file, options, taken, self._module)
        return self._ports[key]

    def _is_a_script(self, file: File, ports: Mapping[str, Ported]) -> bool:
        """Whether it may be run itself, so that Python looks for the helpers in its folder."""
        is_ported = file.name in ports and f"from {self._module} " in ports[file.name].code
        is_alone = is_ported and not self._imports.is_imported(file.name)
        is_main = bool(_MAIN.search(file.text))
        return is_alone or (is_main and (is_ported or self._imports.has_own(file.name)))

    def write(self, chosen: Chosen) -> Texts:
        ports = {each.name: port for each in self._files if (port := self._port(each, chosen))}
        if not any(f"from {self._module} " in port.code for port in ports.values()):
            return Texts(ports, {})
        text = rewrite.module_of(rewrite.helpers_of(chosen.values()))
        scripts = (PurePosixPath(f.name) for f in self._files if self._is_a_script(f, ports))
        homes = (*(each.parent for each in scripts), *self._homes)
        names = (str(home / f"{self._module}.py") for home in homes)
        return Texts(ports, dict.fromkeys([f"{self._module}.py", *names], text))
