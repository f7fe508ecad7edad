"""`exercise`: a task, and the check of a student's Paddle code against it."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..comparison import Comparison
from ..core.case import Case
from ..core.errors import UsageError
from ..core.observation import Observation
from ..core.record import Record
from ..core.syntax import free_names
from ..core.targets import DEFAULT, Target, Targets
from ..explore.axes import product, split_keywords
from ..preparing import sources
from ..preparing.make import make_case
from ..preparing.snippets import clean
from ..preparing.sources import Code
from ..running.runner import stream
from ..views import wording
from ..views.blocks import Block, Either, Fold, Sentence, Span
from ..views.blocks import Code as CodeBlock
from ..views.labels import label_of
from ..views.report import Report
from ..worker.frames import SNIPPET
from . import answers
from .naming import Naming


def _hangs(record: Record) -> bool:
    return any(seen.status == "hang" for seen in record.observations)


def _renumbered(case: Case, target: Target, seen: Observation) -> Observation:
    """Renumbers an error's lines as the student's editor does, without those that set inputs."""
    if not seen.error:
        return seen

    def shown(found: re.Match[str]) -> str:
        return f"{found[1]}{case.shown_line(int(found[2]), target)}"

    error = seen.error.copy()
    error["traceback"] = re.sub(rf'("{SNIPPET}", line )(\d+)', shown, error["traceback"])
    if error["type"] in ("SyntaxError", "IndentationError"):
        error["message"] = re.sub(r"(\bline )(\d+)", shown, error["message"])
        error["traceback"] = ""
    return dataclasses.replace(seen, error=error)


def _brief(value: Any) -> str:
    """An input in a few words. The student cannot see the cell that sets it."""
    if isinstance(value, (int, float, complex, str, list, tuple, dict, np.generic, type(None))):
        return repr(value) if isinstance(value, str) else str(label_of(value))
    if not hasattr(value, "tolist"):
        return f"of type {type(value).__name__}"
    text = str(value.tolist()) if math.prod(value.shape) <= 24 else ""
    if str(value.dtype).endswith("float32"):  # `tolist` gives 0.10000000149011612 for 0.1
        text = re.sub(r"\d+\.\d+(e[+-]\d+)?", lambda found: str(np.float32(found[0])), text)
    if 0 < len(text) <= 130:
        return f"the tensor {text}"
    return f"a tensor of shape {list(value.shape)}"


def _may_use(given: Sequence[str]) -> Sentence:
    """Which variables an answer starts with, and which it does not."""
    names = [f"`{name}`" for name in (*given, "paddle", "np")]
    words = (
        f"Your answer may use {wording.join(names, len(names))}, "
        "but no other variable from the torch code or the notebook."
    )
    return Sentence(Span(words, "prose"))


class Attempt(Report):
    """How some Paddle code did on an exercise's inputs."""

    def __init__(self, comparisons: list[Comparison], inputs: int, given: Sequence[str]) -> None:
        self.comparisons, self._inputs, self._given = comparisons, inputs, given
        failures = (each for each in comparisons if each.verdict != "same")
        self.failure = next(filter(_hangs, comparisons), None) or next(failures, None)
        """The case that hung, or else the first that is not `same`."""
        self.passed = self.failure is None
        self.remarks: list[str] = []
        """Sentences on which exercise this answers."""

    def title(self) -> str:
        """Whether the code passed, and on how many inputs."""
        good = sum(each.verdict == "same" for each in self.comparisons)
        if not self.failure:
            return f"Passed: it matches torch on {wording.count(good, 'input')} of {self._inputs}."
        if _hangs(self.failure):
            return "Not yet: it did not finish, so the check stopped at this input."
        return f"Not yet: it matches on {good} of {self._inputs}."

    def _advice(self) -> str:
        """Where the student's code stopped, if torch's did not."""
        if not self.failure or _hangs(self.failure):
            return ""
        case, (reference, answer, *_) = self.failure.case, self.failure.observations
        error = answer.error
        if not error or (reference.error and self.failure.verdict == "differs"):
            return "The first that fails:"
        where = f" at {case.place(error['line'], case.targets[1])}" if error["line"] else ""
        return f"Your code stops{where}."

    def blocks(self) -> Iterator[Block]:
        marked = Span(f"{'✓' if self.passed else '✗'} {self.title()}", "bold")
        yield Either(text=[Sentence(self.title())], html=[Sentence(marked)])
        yield from map(Sentence, filter(None, (*self.remarks, self._advice())))
        if self.failure:
            error = self.failure.observations[1].error
            if error and error["type"] == "NameError":
                yield _may_use(self._given)
            yield from self.failure.blocks()


class Exercise(Report):
    """A task, and the check of an answer to it. It is no widget, so it reads without a kernel."""

    def __init__(
        self,
        code: str,
        task: str,
        starter: Code,
        solution: Code,
        targets: Targets,
        hints: Sequence[str],
        keywords: dict[str, Any],
    ) -> None:
        self.code, self.task, self.hints, self._targets = clean(code), task, hints, targets
        self._options, self._axes = split_keywords(keywords)
        self._start, self._solution = (
            sources.read_side(each, "paddle", "python").code for each in (starter, solution)
        )
        base = make_case(self.code, targets, **{**self._options, "paddle": self._start})
        self._labels, _ = product(base, self._axes)
        self._values = self._options.get("inputs") or {}
        self._given = [*self._axes, *self._values]
        self._first = self.check(self._start) if self._start else None
        self._solved = self.check(self._solution) if self._solution else None

    def check(self, paddle: str, cancel: threading.Event | None = None) -> Attempt:
        """Runs Paddle code against the reference on every input, or until one hangs."""
        options = {"timeout": 5, **self._options, "paddle": paddle}
        base = make_case(self.code, self._targets, **options)
        _, cases = product(base, self._axes)
        naming = Naming(base.code, base.sides["paddle"], self._given)

        def amend(case: Case, seen: list[Observation]) -> list[Observation]:
            return list(map(functools.partial(_renumbered, case), case.targets, naming(case, seen)))

        comparisons: list[Comparison] = []
        for case in cases:  # in a batch, a hang would be waited for twice
            comparisons.append(Comparison.of(dict(stream([case], cancel, amend=amend))[0]))
            if _hangs(comparisons[-1]):
                break
        return Attempt(comparisons, len(cases), self._given)

    def _inputs(self) -> Iterator[Block]:
        """The values that an answer is checked with, a line for each variable."""
        values = {
            name: wording.join(map(str, labels), len(labels), "or")
            for name, labels in self._labels.items()
        }
        values |= {name: _brief(value) for name, value in self._values.items()}
        varied = sum(len(labels) > 1 for labels in self._labels.values())
        if values:
            each = "every combination of " if varied > 1 else "each of " if varied else ""
            yield Sentence(f"It is checked with {each}these values:")
        for name, words in values.items():
            yield Sentence(["• ", Span(name, "code"), f" is {words}"])

    def _folds(self) -> Iterator[Block]:
        """How to answer, and the starting code, hints and solution, each folded away."""
        how = "Answer in a cell below that starts with %%answer, and run it to check."
        yield Sentence(Span(how, "live"))
        if self._first:
            start = CodeBlock(f"%%answer\n{self._start.strip()}")
            yield Fold("The starting code", [start, *self._first.blocks()])
        for number, hint in enumerate(self.hints, 1):
            yield Fold(f"Hint {number}", [Sentence(Span(hint, "prose"))])
        if self._solved:
            yield Fold("Show a solution", [CodeBlock(self._solution), *self._solved.blocks()])

    def blocks(self) -> Iterator[Block]:
        yield Sentence([Span("Exercise.", "bold"), " ", Span(self.task, "prose")])
        yield CodeBlock(self.code.strip())
        yield _may_use(self._given)
        yield from self._inputs()
        # Plain text cannot fold anything away, so it says only how each piece of code did.
        tried = {"The starting code": self._first, "A solution": self._solved}
        marks = [Sentence(f"{words}. {each.title()}") for words, each in tried.items() if each]
        yield Either(text=marks, html=self._folds())

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        answers.pose(self)
        return {"text/plain": str(self), "text/html": self._repr_html_()}


def exercise(
    code: str,
    /,
    task: str = answers.ANY_TASK,
    starter: Code = "",
    solution: Code = "",
    targets: Targets = DEFAULT,
    *,
    hints: str | Sequence[str] = (),
    **keywords: Any,
) -> Exercise:
    """A task for a `%%answer` cell, which is checked against `code` over axes as for `sweep`.

    `starter`, `hints` and `solution` are folded away, and both pieces of code are run. Give the
    solution as a `Path` to keep it out of the notebook's source.
    """
    if hints and "hints" in free_names(clean(code)):  # then it is an axis like any other
        keywords["hints"], hints = hints, ()
    hints = [hints] if isinstance(hints, str) else hints
    if not isinstance(hints, Sequence) or not all(isinstance(each, str) for each in hints):
        raise UsageError(f"hints= takes a sentence or a list of sentences, not {hints!r}")
    made = Exercise(code, task, starter, solution, targets, hints, keywords)
    answers.pose(made)
    return made
