"""Runs a project's commands on torch, one after another, and keeps what each shows and leaves."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.case import Case
from ..core.observation import Observation
from ..fix.probes.messages import Seen
from ..fix.sites import File
from ..fix.watching import reporting_text
from ..judge.reruns import Ask
from ..running.runner import observe
from ..running.sides import Tool
from .commands import Command
from .probes.messages import CODE, Launch, Recorded
from .sources import Notebook, Source

_NOTHING = Recorded(
    losses=[], places={}, changes=[], is_cut=False, sites={}, updates=0, checkpoints={}, written={}
)


@dataclass
class Recording:
    """What one command did on torch."""

    command: Command
    case: Case
    seen: Observation
    seconds: float
    steps: int
    """Its calls of `backward`."""
    steps_an_update: int
    """It is more than 1 where gradients are accumulated."""
    changes: list[str]
    copies: dict[str, str]
    """By path, the file that holds what earlier runs have left there."""
    converted: dict[str, str]
    """Likewise, each checkpoint that it loads, in Paddle's format."""
    unconverted: dict[str, str]
    """By path, why a checkpoint that it loads could not be converted."""
    written: list[str]


def launch(
    probe: str,
    command: Command,
    root: Path,
    sources: Mapping[str, Source],
    texts: Mapping[str, str],
) -> Launch:
    """The tool that runs a command, with `texts` by name in place of the project's files."""
    program = f"__import__('runpy').run_module({command.module!r}, None, '__main__', True)"
    if source := sources.get(command.script):
        program = source.program(texts.get(command.script, source.text))
    files = {
        str(root / name): text
        for name, text in texts.items()
        if not isinstance(sources.get(name), Notebook)
    }
    tool = f"project.probes.{probe}"
    return Launch(
        name=tool,
        program=program,
        environment=command.environment,
        files=files,
        copies={},
        helpers="",
        stretch=0,
        steps=0,
        keeps_files=False,
    )


class Recorder:
    """Gives each site what the runs saw there. A run finds the files that earlier ones wrote."""

    def __init__(
        self, root: Path, sources: Mapping[str, Source], files: Sequence[File], spool: Path
    ) -> None:
        """Large files are kept in the folder `spool`."""
        self._root, self._sources, self._files = root, sources, files
        self._numbers = {s: at for at, s in enumerate(s for file in files for s in file.sites)}
        self._texts: dict[str, str] = {}
        self._spooled = (spool / str(number) for number in itertools.count())
        self._left: dict[str, str] = {}

    def _spool(self, content: bytes) -> str:
        (path := next(self._spooled)).write_bytes(content)
        return str(path)

    def record(self, command: Command, template: Case, is_last: bool) -> Recording:
        """`template` has the targets and the options."""
        self._texts = self._texts or {
            file.name: reporting_text(file, self._numbers) for file in self._files if file.sites
        }
        path = str(self._root / command.script) if command.script else None
        case = template.replace(code=CODE, path=path, args=command.args)
        copies, started = dict(self._left), time.monotonic()
        for texts in (self._texts, {}):  # it may fail only when watched, as in a child process
            tool = launch("recording", command, self._root, self._sources, texts)
            tool["copies"], tool["keeps_files"] = copies, not is_last
            (seen,) = observe([(Ask(case, {}), 0)], _always(tool), str(command.folder))
            recorded, seen.extra = seen.extra or _NOTHING, None
            for site, number in self._numbers.items():
                site.seen = _together(site.seen, recorded["sites"].get(number))
            if seen.status != "raised":
                break
        seconds = time.monotonic() - started
        converted, unconverted = {}, {}
        for name, content in recorded["checkpoints"].items():
            if not Path(name).is_relative_to(self._root) and name not in copies:
                unconverted[name] = "it is outside the project. Put it there, or a link to it"
            elif isinstance(content, str):
                unconverted[name] = content
            else:
                converted[name] = self._spool(content)
        if not is_last:
            self._left |= {name: self._spool(data) for name, data in recorded["written"].items()}
        steps = len(recorded["losses"])
        steps_an_update = math.ceil(steps / (recorded["updates"] or steps or 1))
        return Recording(
            command, case, seen, seconds, steps, steps_an_update, recorded["changes"], copies,
            converted, unconverted, list(recorded["written"]),
        )  # fmt: skip


def _always(tool: Launch) -> Tool:
    return lambda *_: dict(tool)


def _together(first: Seen | None, second: Seen | None) -> Seen | None:
    """What two runs have seen at one site."""
    if not (first and second):
        return first or second
    return Seen(
        owner=first["owner"] or second["owner"],
        words=sorted({*first["words"], *second["words"]}),
        dtypes=first["dtypes"] or second["dtypes"],
        calls=first["calls"] or second["calls"],
        fed=first["fed"] or second["fed"],
    )
