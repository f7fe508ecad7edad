"""`port`: records a project's runs on torch, ports its files, proves them, and writes it out."""

from __future__ import annotations

import contextlib
import gc
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import libcst

from ..core.case import Case
from ..core.errors import UsageError
from ..core.targets import DEFAULT, Targets
from ..fix.choosing import Chooser
from ..fix.classes import Chosen
from ..fix.proving import free_path
from ..fix.searching import MOST_ATTEMPTS, Search
from ..fix.sites import File
from ..judge.ports import may_be_mended
from ..judge.runs import DIFFERS, FAILS
from ..preparing.make import make_case
from ..views.progress import stages
from . import commands, sources
from .findings import Findings
from .imports import Imports
from .output import Output, check_new
from .proving import RunDraft, RunProver
from .recording import Recorder, Recording
from .report import Port
from .writing import Writer

_SEARCH_SECONDS, _LEAST_ATTEMPTS = 60, 3
"""How long other spellings are tried for a run that does not match, and how many at least."""
_REPORT = "compatkit-report"


class _Porter:
    """Ports one project. Whenever it is interrupted, `chosen` is the best port so far."""

    def __init__(self, root: Path, lines: Sequence[str], template: Case) -> None:
        self.root, self._template = root, template
        self.sources, self.unreadable = sources.read(root)
        if not self.sources:
            raise UsageError(f"there is no Python file or notebook in {root}")
        self.commands = [commands.parse(line, root, self.sources) for line in lines]
        self.imports = Imports({name: each.text for name, each in self.sources.items()})
        self.files: list[File] = []
        self.recordings: list[Recording] = []
        self.drafts: dict[int, RunDraft] = {}
        """By the run's position, its proof of the port as it stands."""
        self.chosen: Chosen | None = None

    def read(self, say: Callable[[str], None]) -> None:
        """Finds the sites of every file."""
        for name, source in self.sources.items():
            if not (self.imports.has_torch(name) or self.imports.is_linked(name)):
                continue  # no tensor can reach it
            say(f"reading {name}")
            try:
                self.files.append(File.of(name, source.text, starred=self.imports.starred(name)))
            except (libcst.ParserSyntaxError, SyntaxError, RecursionError) as error:
                self.unreadable[name] = 1, f"it is copied, as it cannot be rewritten: {error!r:.80}"
        self.writer = Writer(self.root, self.files, self.imports, self.commands)

    def choose(self) -> None:
        """Takes the best option at each site, by what the runs have shown so far."""
        self.chooser = Chooser.of(self.files, self._template, is_open=True)
        self.chosen = self.chooser.choose()

    def work(self, spool: Path, say: Callable[[str], None]) -> None:
        """Records the runs, chooses, and proves. Large files are kept in `spool` meanwhile."""
        recorder = Recorder(self.root, self.sources, self.files, spool)
        for at, command in enumerate(self.commands, 1):
            say(f"running {command.line} on torch")
            self.recordings.append(
                recorder.record(command, self._template, at == len(self.commands))
            )
        say("trying each call on Paddle")
        self.choose()
        provers = {
            at: RunProver(each, self.root, self.sources, self.writer)
            for at, each in enumerate(self.recordings)
            if each.seen.status == "returned"
        }
        for may_search in (True, False):  # a search for one run changes the port for all
            for at, prover in (pair for pair in provers.items() if pair[0] not in self.drafts):
                say(f"running {self.commands[at].line} on Paddle")
                self._prove(at, prover, may_search, say)

    def _prove(
        self, at: int, prover: RunProver, may_search: bool, say: Callable[[str], None]
    ) -> None:
        assert self.chosen is not None
        draft = self.drafts[at] = prover.attempt(self.chosen)
        is_wrong = draft.ruling in (FAILS, DIFFERS) or draft.proof.observations[1].random
        is_mendable = may_be_mended(draft.proof) and not self.recordings[at].unconverted
        if not (may_search and is_wrong and is_mendable):
            return
        say(f"trying other spellings for {self.commands[at].line}")
        most = min(max(int(_SEARCH_SECONDS / prover.seconds), _LEAST_ATTEMPTS), MOST_ATTEMPTS)
        found = Search(prover, self.chooser).searched(draft, most)
        if found is not draft:
            self.chosen, self.drafts = found.chosen, {at: prover.attempt(found.chosen)}

    def write(self, folder: Path, is_interrupted: bool) -> Port:
        """Makes the folder, with the report in it."""
        assert self.chosen is not None
        texts, root = self.writer.write(self.chosen), self.root
        files: dict[str, bytes | Path] = {
            name: self.sources[name].saved(port.code) for name, port in texts.ports.items()
        }
        loaded = {
            Path(path).relative_to(root).as_posix(): Path(converted)
            for each in self.recordings
            for path, converted in each.converted.items()
            if path not in each.copies
        }
        written = (Path(path) for each in self.recordings for path in each.written)
        names = [each.relative_to(root).as_posix() for each in written if each.is_relative_to(root)]
        with Output(root, folder) as output:
            output.copy([*files, *loaded], names)
            for name, content in (files | loaded).items():
                output.write(name, content)
            output.write_helpers(texts.helpers)
            findings = Findings(self.sources, self.files, self.chooser, self.chosen, texts)
            recordings = dict(enumerate(self.recordings))
            runs = [
                findings.run(each, recordings.get(at), self.drafts.get(at), root)
                for at, each in enumerate(self.commands)
            ]
            findings.note_files(self.imports, self.unreadable, output.checkpoints)
            report = Port(folder, runs, findings, list(loaded), output.linked, is_interrupted)
            text, page = (free_path(root / f"{_REPORT}.{end}").name for end in ("txt", "html"))
            report.page = folder / page
            output.write(text, report.to_text().encode(errors="backslashreplace"))
            output.write(page, report.to_page().encode(errors="backslashreplace"))
            output.finish()
        return report


@contextlib.contextmanager
def _seldom_collecting() -> Iterator[None]:
    """The syntax trees have millions of nodes, which each collection of garbage would go over."""
    before = gc.get_threshold()
    gc.set_threshold(200_000, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


def port(
    project: str | os.PathLike[str],
    output: str | os.PathLike[str],
    runs: Sequence[str] = (),
    targets: Targets = DEFAULT,
    timeout: float = 3600,
    cuda_as_cpu: bool = False,
) -> Port:
    """Ports a folder of torch code to Paddle, and proves the port by running it.

    An interrupt ends the work early. The best port so far is then written and returned.

    Args:
        project: The folder. Nothing in it is changed.
        output: The folder to make, which must not exist.
        runs: Command lines, such as "train.py --epochs 1", "demo.ipynb" or "-m pytest". They run
            from the project's folder, in order, and each finds the files that earlier ones wrote.
        targets: torch and paddle, each with an optional @gpu or interpreter, as for `compare`.
        timeout: Seconds after which a run counts as hanging.
        cuda_as_cpu: On a CPU target, run on the CPU what the code puts on a GPU.
    """
    root, folder = (Path(os.path.realpath(Path(project).expanduser())), Path(output).expanduser())
    folder = Path(os.path.abspath(folder))
    if not root.is_dir():
        raise UsageError(f"{project} is not a folder. For one file, use compare and its fix.")
    if isinstance(runs, str):
        raise UsageError(f"runs= is a list of command lines, such as [{runs!r}]")
    template = make_case("None", targets, timeout=timeout, cuda_as_cpu=cuda_as_cpu)
    if [(each.framework, each.route) for each in template.targets] != [
        ("torch", ""),
        ("paddle", ""),
    ]:
        raise UsageError("a project is ported from torch to paddle, with no other target or route")
    check_new(folder)
    porter, is_interrupted = _Porter(root, runs, template), False
    with tempfile.TemporaryDirectory() as spool, stages() as say, _seldom_collecting():
        porter.read(say)
        try:
            porter.work(Path(spool), say)
        except KeyboardInterrupt:
            is_interrupted = True
        say(f"writing {folder.name}")
        if porter.chosen is None:
            porter.choose()
        return porter.write(folder, is_interrupted)
