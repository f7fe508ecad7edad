"""Gives each run of a ported project its verdict, and lists the lines that need a person."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.observation import Observation
from ..core.record import Record
from ..fix import blockers
from ..fix.choosing import Chooser
from ..fix.classes import Chosen
from ..fix.limits import limits
from ..fix.review import Line, Review, told
from ..fix.rewritten import Rewritten
from ..fix.sites import File
from ..judge import runs
from ..views import wording
from .commands import Command
from .imports import Imports
from .probes.messages import CALL
from .proving import RunDraft
from .recording import Recording
from .sources import Source
from .writing import Texts

_CHANGES = {
    "workers": "Data was loaded without worker processes, so that both sides drew alike.",
    "dropout": "Dropout inside attention and recurrent layers was off. Its rates were compared.",
}
_UNCONVERTED = "no run loads this file, so it is still in torch's format"


class Run(NamedTuple):
    """The verdict on one command."""

    command: str
    verified: bool
    why: str
    """A sentence on what matched, or on what did not."""
    notes: Sequence[str] = ()
    """How the run was set up, where that matters."""
    losses: Mapping[str, Sequence[float]] = {}
    """For "torch" and "paddle", the loss at each step."""


def _first_difference(proof: Record) -> tuple[str, str]:
    """The key in the run's value of the earliest that differs, if any; and a sentence on it."""
    counted = [each for each in proof.differences if each.counts(strict=False)]
    keyed = [(found[1], d) for d in counted if (found := re.search(r"\['(.*?)'\]", d.path))]
    keyed = [(key, each) for key, each in keyed if key.startswith((CALL, "the "))]
    if not keyed:
        return "", told(proof)
    calls = (pair for pair in keyed if pair[0].startswith(CALL))
    key, first = min(calls, key=lambda pair: int(pair[0].removeprefix(CALL)), default=keyed[0])
    subject = "this layer's output" if key.startswith(CALL) else key
    return key, f"the first value to differ is {subject}{first.text.removeprefix(first.path)}"


def _what_matched(draft: RunDraft) -> str:
    original = draft.proof.observations[0]
    steps, calls = len(original.extra["losses"]), len(original.extra["places"])
    parts = [
        f"the losses of {wording.count(steps, 'step')}" if steps else "",
        wording.count(calls, "output") + " of layers, and their weights" if calls else "",
        "what it prints" if original.output else "",
        wording.count(len(original.files), "file") if original.files else "",
    ]
    return "it matches in " + ("; ".join(filter(None, parts)) or "its variables")


def _failure(seen: Observation) -> str:
    """An exit code says little, so the last line that was printed goes with it."""
    if not seen.error:
        return seen.reason
    last = seen.printed.strip().rpartition("\n")[2]
    has_exited = seen.error["type"] == "SystemExit" and last and last != "[cut]"
    return wording.error_sentence(seen.error) + (f", after printing {last!r}" if has_exited else "")


def _parting(draft: RunDraft) -> int:
    """The first step at which the losses are visibly apart, or 0."""
    pairs = zip(*(each.extra["losses"] if each.extra else () for each in draft.whole))
    return next((at for at, (a, b) in enumerate(pairs, 1) if abs(a - b) > 0.01 * abs(a) + 1e-6), 0)


def _notes(recording: Recording, draft: RunDraft) -> Iterator[str]:
    if draft.stretch:
        yield (
            f"Training drifts by rounding, so it was judged on its first {draft.stretch} steps, "
            "and then on each further such stretch, from the first weights again."
        )
        if draft.proof.observations[0].extra["is_cut"]:
            yield "It trains until it has learnt. What follows that ran, but was not compared."
        if step := _parting(draft):
            yield f"In free training, as in the curves, the losses are 1% apart by step {step}."
    if draft.ruling == runs.DRIFTS:
        yield "In float32 rounding parts some values. In float64 the sides agree."
    yield from (_CHANGES[each] for each in recording.changes)


class Findings:
    """Collects the lines that remain, the limits and the lines that did not run."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        files: Sequence[File],
        chooser: Chooser,
        chosen: Chosen,
        texts: Texts,
    ) -> None:
        self._sources, self.texts = sources, texts
        self._lines = {name: each.text.split("\n") for name, each in sources.items()}
        originals = {name: sources[name].text for name in texts.ports}
        self.rewritten = Rewritten(originals, texts.ports, chosen)
        sites = [site for file in files if file.name in texts.ports for site in file.sites]
        review = Review(chosen, chooser.choices, self._at)
        # Where a line ran, its run's verdict says whether it does.
        self._lacking = blockers.lacking(chosen, False, chooser.renames)
        self._wrong, self._lucky = review.wrong(), review.lucky()
        self._blocked = review.lines(self._lacking)
        self._idle = review.lines({s: why for s, why in self._lacking.items() if not s.seen})
        self._stops: list[Line] = []
        self._has_failed = False
        self._has_calls = any(site.seen and site.kind != "name" for site in chosen)
        self._limits = [self._at(*each) for each in limits(self.rewritten, chooser.choices, sites)]
        self.not_run = review.not_run(sites, self._lacking)

    def _at(self, name: str, line: int, why: str) -> Line:
        lines = self._lines[name]
        source = lines[min(line, len(lines)) - 1].partition("  # compatkit:")[0].strip()
        return Line(*self._sources[name].place(line), source, why)

    @property
    def remaining(self) -> list[Line]:
        found = self._stops + self._lucky
        found += self._wrong + self._blocked if self._has_failed else self._idle
        return sorted({each[:2]: each for each in reversed(found)}.values())

    @property
    def limits(self) -> list[Line]:
        return sorted({*self._limits, *(() if self._has_failed else self._wrong)})

    def note_files(
        self,
        imports: Imports,
        unreadable: Mapping[str, tuple[int, str]],
        checkpoints: Sequence[str],
    ) -> None:
        """Adds what is wrong with whole files and packages."""
        for name, line, package in imports.of_torchs_packages():
            self._stops.append(self._at(name, line, f"the package {package} is built on torch"))
        for name, port in self.texts.ports.items():
            nodes = (node for node in ast.walk(ast.parse(port.code)) if isinstance(node, ast.Name))
            for node in (each for each in nodes if each.id == "torch"):
                if place := self.rewritten.original_lines(name, node.lineno):
                    self._stops.append(self._at(name, place[1][0], "it still needs torch itself"))
        self._stops += (Line(name, line, "", why) for name, (line, why) in unreadable.items())
        self._limits += (Line(name, 0, "", _UNCONVERTED) for name in checkpoints)

    def run(
        self, command: Command, recording: Recording | None, draft: RunDraft | None, root: Path
    ) -> Run:
        """The verdict on a command. It has no recording, or no draft, if it did not get so far."""
        if recording and (seen := recording.seen).status != "returned":
            return Run(command.line, False, f"the original fails on torch: {_failure(seen)}")
        if not (recording and draft):
            return Run(command.line, False, "the work was interrupted before its proof")
        notes = list(_notes(recording, draft))
        losses = {s.target: s.extra["losses"] for s in draft.whole if s.extra and s.extra["losses"]}
        why = self._why_not(draft, root)
        for path, cause in recording.unconverted.items():
            notes.append(f"{os.path.basename(path)} could not be converted, as {cause}.")
        self._has_failed |= bool(why)
        return Run(command.line, not why, why or _what_matched(draft), notes, losses)

    def _why_not(self, draft: RunDraft, root: Path) -> str:
        """Why a run is not verified, or "" if it is. Notes the line, if one is to blame."""
        original, port = draft.proof.observations
        if draft.matches and not self._has_calls:
            return "it matches, but no run reaches a call of torch's"
        if draft.ruling == runs.EMPTY:
            return "it prints, saves and keeps nothing that could be compared"
        if draft.matches:
            is_unseen = not original.extra["places"] and self._wrong
            return "it matches, but some of its calls do not" if is_unseen or self._lucky else ""
        if draft.ruling == runs.CHAOTIC:
            return "rounding alone moves torch's own losses within a few steps. Try a lower rate"
        if draft.ruling == runs.PARTS:
            return "every stretch of steps matches, but in free training the losses part far"
        if port.status != "returned" and not port.error:
            return f"on Paddle it {port.reason}" if port.status != "unchecked" else port.reason
        if port.error:
            why, place = told(draft.proof), draft.stop()
            name, line = (place[0], place[1][0]) if place else port.error["stack"][-1][:2]
        else:
            key, why = _first_difference(draft.proof)
            path, line = original.extra["places"].get(key, ("", 0)) if original.extra else ("", 0)
            name = Path(os.path.relpath(path or root, root)).as_posix()
        if name not in self._sources:
            return why
        self._stops.append(found := self._at(name, line, why))
        return str(found)
