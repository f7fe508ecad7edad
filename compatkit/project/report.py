"""The result of `port`, as text, in a notebook, and as a page."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..fix.review import Line, diff_lines, reasons
from ..views import blocks as b
from ..views import curves, wording
from ..views.report import Report
from ..views.table_page import plain_page
from ..views.text import to_text
from .findings import Findings, Run

_SHOWN_STEPS = 5


def _loss_table(losses: Mapping[str, Sequence[float]]) -> b.Table:
    count = max(map(len, losses.values()))
    steps = sorted({*np.linspace(0, count - 1, _SHOWN_STEPS).astype(int)})
    rows = [
        [side, *(f"{own[at]:.3g}" if at < len(own) else "" for at in steps)]
        for side, own in losses.items()
    ]
    return b.Table([["loss at step", *(str(at + 1) for at in steps)], *rows])


def _loss_chart(losses: Mapping[str, Sequence[float]]) -> str:
    count = min(map(len, losses.values()))
    drawn = curves.outline({side: np.array(own[:count]) for side, own in losses.items()}, {})
    drawn.points = drawn.points + 1
    return curves.chart("step", {"loss": drawn}, list(losses), "The loss at each step, by side")


def _run(run: Run) -> Iterator[b.Block]:
    kind, words = ("same", "verified") if run.verified else ("inconclusive", "not verified")
    yield b.Gap()
    yield b.Sentence([b.Badge(kind, words), " ", b.Span(run.command, "code"), f": {run.why}"])
    yield from (b.Sentence(b.Span(each, "faint")) for each in run.notes)
    if run.losses:
        yield b.Either([_loss_table(run.losses)], [b.Drawing(lambda: _loss_chart(run.losses))])


def _by_cause(title: str, lines: Sequence[Line], opened: bool) -> Iterator[b.Block]:
    """Each cause once, the commonest first, with all its lines."""
    causes: dict[str, list[Line]] = {}
    for line in lines:
        causes.setdefault(line.why, []).append(line)
    inside: list[b.Block] = []
    for why, own in sorted(causes.items(), key=lambda pair: -len(pair[1])):
        places = (f"  {e.place}: {e.source}" if e.source else f"  {e.place}" for e in own)
        inside += b.Sentence(b.Span(why, "prose")), b.Verbatim("\n".join(places))
    if lines:
        yield b.Gap()
        yield b.Fold(b.Span(f"{title} ({len(lines)})", "bold"), inside, opened, "everything")


def _ranges(numbers: Sequence[int]) -> Iterator[str]:
    """Such as "3-5" and "9"."""
    for _, group in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in group)
        yield f"{first}-{rest[-1]}" if rest else str(first)


def _by_file(title: str, lines: Sequence[Line]) -> Iterator[b.Block]:
    files = itertools.groupby(lines, lambda line: line.file)
    inside = [b.Sentence(", ".join(_ranges([e.line for e in own])), name) for name, own in files]
    if lines:
        yield b.Gap()
        yield b.Fold(b.Span(f"{title} ({len(lines)})", "bold"), inside, False, "everything")


class Port(Report):
    """A project that has been ported into a new folder, with the verdict on each of its runs."""

    def __init__(
        self,
        folder: Path,
        runs: Sequence[Run],
        findings: Findings,
        converted: Sequence[str],
        linked: Sequence[str],
        interrupted: bool,
    ) -> None:
        self._findings = findings
        self.folder, self.runs, self.interrupted = folder, list(runs), interrupted
        self.page = folder
        """The report's page."""
        self.verified = bool(runs) and all(each.verified for each in runs)
        """Whether there is a run, and every run matches."""
        self.remaining = findings.remaining
        """Each line that differs or cannot be ported, and why. A run need not reach it."""
        self.limits = findings.limits
        """The lines that may differ on other inputs."""
        self.not_run = findings.not_run
        """The lines that no run reached. They are ported where that can be done, and not proved."""
        self.files = [*findings.texts.ports, *list(findings.texts.helpers)[:1]]
        """The files that were rewritten, and that of the helpers."""
        self.converted, self.linked = list(converted), list(linked)
        """The checkpoints that are now in Paddle's format, and the data that is only linked."""

    def _title(self) -> str:
        count, left = sum(each.verified for each in self.runs), len(self.remaining)
        if self.verified:
            words = f"{wording.count(count, 'run')} verified, where torch is absent"
        elif self.runs:
            words = f"not verified: {count} of {wording.count(len(self.runs), 'run')} verified"
        else:
            words = "not verified, as no run was given"
        words = f"interrupted, and {words}" if self.interrupted else words
        outside = " outside the runs" if self.verified else ""
        return f"{words}. {wording.count(left, 'line')} left{outside}" if left else words

    def _contents(self) -> Iterator[tuple[str, str]]:
        ported = wording.count(len(self._findings.texts.ports), "file")
        yield "folder", f"{self.folder.name}, with {ported} ported, and {self.page.name}"
        if self._findings.texts.ports:
            has_logs = any("tensorboardX" in each for each in self._findings.texts.helpers.values())
            packages = "paddlepaddle and tensorboardX" if has_logs else "paddlepaddle"
            yield "needs", f"{packages} in place of torch. No list of requirements was changed."
        if self.converted:
            yield "converted", wording.join(self.converted)
        if self.linked:
            warning = "A program that overwrites one of these files changes the original."
            yield "linked", f"{wording.join(self.linked)}. {warning}"

    def _changes(self, in_text: bool) -> Iterator[b.Block]:
        draft = self._findings.rewritten
        yield b.Gap()
        why = [b.Sentence(b.Span(words, "prose", link)) for words, link in reasons(draft.chosen)]
        shown: Any = "everything" if in_text else "nothing"
        yield b.Fold(b.Span("Why lines changed", "bold"), why, False, shown)
        for name in draft.ports:
            listing = (b.Listing(list(diff_lines(draft, each))) for each in [name])
            yield b.Fold(name, listing, False, shown)

    def blocks(self, with_diff_in_text: bool = False) -> Iterator[b.Block]:
        yield b.Banner("same" if self.verified else "inconclusive", self._title())
        yield from b.tagged(self._contents())
        for run in self.runs:
            yield from _run(run)
        yield from _by_cause("Left to do", self.remaining, opened=True)
        yield from _by_cause("Limits", self.limits, opened=False)
        yield from _by_file("Lines that never ran", self.not_run)
        yield from self._changes(with_diff_in_text)

    def to_text(self) -> str:
        """The whole report. Printing it leaves out the diff."""
        return to_text(self.blocks(with_diff_in_text=True)) + "\n"

    def to_page(self) -> str:
        """The whole report as a page of HTML."""
        return plain_page(f"The port in {self.folder.name}", self.blocks())
