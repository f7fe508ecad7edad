"""`exercise`: a task, and the check of a student's Paddle code against it."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
import textwrap
import threading
from collections.abc import Sequence
from html import escape
from typing import Any

from ..comparison import Comparison
from ..core.case import Case
from ..core.errors import UsageError
from ..core.observation import Observation
from ..core.record import Record
from ..core.targets import DEFAULT, Target, Targets
from ..explore.axes import product, split_keywords
from ..preparing import sources
from ..preparing.make import make_case
from ..preparing.snippets import clean, free_names
from ..preparing.sources import Code
from ..running.runner import stream
from ..views import html, wording
from ..views.shown import Shown
from ..worker.frames import SNIPPET
from . import answers
from .naming import Naming


def _hangs(record: Record) -> bool:
    return any(seen.status == "hang" for seen in record.observations)


def _renumbered(case: Case, target: Target, seen: Observation) -> Observation:
    """Python's own words count the lines that set the inputs, and the student's editor does not."""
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


def _line(text: str) -> str:
    return html.scrolling(f"<div>{html.prose(text)}</div>") if text else ""


def _brief(value: Any) -> str:
    """The cell that sets an exercise's inputs is folded away, so the student is told of them."""
    if not hasattr(value, "tolist"):
        return f"a {type(value).__name__}"
    text = str(value.tolist()) if math.prod(value.shape) <= 24 else ""
    return text if 0 < len(text) <= 130 else f"a tensor of shape {list(value.shape)}"


class Attempt(Shown):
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
        advice = f"Your code stops{where}."
        if error["type"] == "NameError":
            names = wording.join([*self._given, "paddle", "np"], 20)
            advice += f" Besides its own variables, it can use only {names}."
        return advice

    def __str__(self) -> str:
        parts = (self.title(), *self.remarks, self._advice(), str(self.failure or ""))
        return "\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        title = f"<b>{'✓' if self.passed else '✗'} {escape(self.title())}</b>"
        lines = "".join(f"<div>{escape(each)}</div>" for each in (*self.remarks, self._advice()))
        shown = self.failure._repr_html_() if self.failure else ""
        return html.scrolling(f"<div>{title}</div>{lines}") + shown


class Exercise(Shown):
    """It is no widget, so it reads the same with and without a kernel."""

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

    def _inputs(self) -> str:
        axes = (f"{name} in {', '.join(map(str, labels))}" for name, labels in self._labels.items())
        given = (f"{name} = {_brief(value)}" for name, value in self._values.items())
        parts = [*axes, *given]
        return f"Checked with {'; '.join(parts)}." if parts else ""

    def text_form(self) -> str:
        """Plain text cannot fold anything away, so it leaves out the hints and the solution."""
        parts = [
            f"Exercise. {self.task}",
            textwrap.indent(self.code.strip(), "    "),
            self._inputs(),
        ]
        for words, attempt in (("The starting code", self._first), ("A solution", self._solved)):
            parts += [f"{words}. {attempt.title()}"] if attempt else []
        return "\n".join(filter(None, parts))

    def html_form(self) -> str:
        how = "Answer in a cell below that starts with %%answer, and run it to check."
        how = html.scrolling(f'{escape(self._inputs())} <span class="needs-kernel">{how}</span>')
        folds = [(f"Hint {n}", _line(hint)) for n, hint in enumerate(self.hints, 1)]
        if self._first:
            start = html.code(f"%%answer\n{self._start.strip()}")
            folds.insert(0, ("The starting code", start + self._first._repr_html_()))
        if self._solved:
            folds += [("Show a solution", html.code(self._solution) + self._solved._repr_html_())]
        return (
            html.scrolling(f"<div><b>Exercise.</b> {html.prose(self.task)}</div>")
            + html.code(self.code)
            + how
            + "".join(html.fold(title, body) for title, body in folds)
        )

    __str__, _repr_html_ = text_form, html_form

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        answers.pose(self)
        return {"text/plain": self.text_form(), "text/html": self.html_form()}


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
