"""Runs one command's port on Paddle, against the original on torch."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..core.observation import Observation
from ..core.record import Record
from ..fix.classes import Chosen
from ..fix.draft import Draft
from ..judge import runs
from ..judge.reruns import Ask
from ..running.runner import judge_with, observe
from .probes.messages import Launch
from .recording import Recording, launch
from .sources import Source
from .writing import Texts, Writer

_UPDATES = 10
"""The updates of the weights in a stretch."""
_PATIENCE, _LEAST_SECONDS = 20, 60
"""A side hangs if it takes this many times the first run on torch, and this long."""


@dataclass
class RunDraft(Draft):
    """A project's port, with how one run of it has fared."""

    ruling: str = ""
    """As `judge/runs.py` gives it."""
    stretch: int = 0
    """The steps that were compared in one go; 0 for all."""
    whole: list[Observation] = field(default_factory=list)
    """What each side did when it was left to train freely."""

    @property
    def matches(self) -> bool:
        return self.ruling in runs.VERIFIED


class RunProver:
    """Holds each draft for one command. torch runs only once under each setup."""

    def __init__(
        self, recording: Recording, root: Path, sources: Mapping[str, Source], writer: Writer
    ) -> None:
        self._recording, self._root, self._sources, self._writer = recording, root, sources, writer
        patience = _PATIENCE * recording.seconds + _LEAST_SECONDS
        self._case = recording.case.replace(timeout=min(patience, recording.case.timeout))
        self._drafts: dict[object, RunDraft] = {}
        self._on_torch: dict[str, Observation] = {}
        self.seconds = 0.0
        """How long the slowest attempt took."""

    @property
    def attempts(self) -> int:
        return len(self._drafts)

    def attempt(self, chosen: Chosen) -> RunDraft:
        """Writes the port with these options, and runs it."""
        texts, started = self._writer.write(chosen), time.monotonic()
        if (key := tuple(texts.all.items())) not in self._drafts:
            self._drafts[key] = self._proved(texts, chosen)
            self.seconds = max(self.seconds, time.monotonic() - started)
        return self._drafts[key]

    def _proved(self, texts: Texts, chosen: Chosen) -> RunDraft:
        stretch = _UPDATES * self._recording.steps_an_update
        stretch = stretch if self._recording.steps > 2 * stretch else 0
        proof, ruling = self._judged(texts, stretch)
        whole, first = proof.observations, proof.observations[0]
        if stretch and (first.status != "returned" or first.extra["is_cut"]):  # it needs to learn
            free, free_ruling = self._judged(texts, 0)
            if first.status != "returned" or not runs.has_drifted(free, free_ruling):
                proof, ruling, stretch, whole = free, free_ruling, 0, free.observations
        if stretch and ruling in runs.VERIFIED:
            whole = self._observe(Ask(self._case, {}), texts, 0)
            if (doubt := runs.rule_on_the_whole(*whole)) == runs.FAILS:
                proof = Record(self._case, whole, proof.outcomes)
            ruling = doubt or ruling
        originals = {name: self._sources[name].text for name in texts.ports}
        return RunDraft(
            originals, texts.ports, dict(chosen), proof, 0, texts.helpers,
            ruling=ruling, stretch=stretch, whole=whole,
        )  # fmt: skip

    def _judged(self, texts: Texts, stretch: int) -> tuple[Record, str]:
        return judge_with(runs.inquire(self._case), lambda ask: self._observe(ask, texts, stretch))

    def _tools(self, texts: Texts, stretch: int) -> list[Launch]:
        """For torch, and for Paddle."""
        recording = self._recording
        given = "launching", recording.command, self._root, self._sources
        ours, theirs = launch(*given, {}), launch(*given, texts.all)
        ours["stretch"] = theirs["stretch"] = stretch
        ours["steps"] = theirs["steps"] = recording.steps
        ours["copies"], theirs["copies"] = recording.copies, recording.copies | recording.converted
        theirs["helpers"] = next((Path(name).stem for name in texts.helpers), "")
        return [ours, theirs]

    def _observe(self, ask: Ask, texts: Texts, stretch: int) -> list[Observation]:
        key, tools = repr((stretch, ask.setup)), self._tools(texts, stretch)
        folder = self._recording.command.folder
        sides = [(ask, at) for at in (0, 1) if at or key not in self._on_torch]
        *new, ported = observe(sides, lambda _, at: dict(tools[at]), str(folder))
        self._on_torch.update((key, each) for each in new)
        for frame in ported.error.get("stack", ()) if ported.error else ():
            frame[0] = Path(os.path.relpath(folder / frame[0], self._root)).as_posix()
        return [self._on_torch[key], ported]
