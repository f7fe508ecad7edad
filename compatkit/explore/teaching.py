"""`quiz` and `exercise`. Neither holds an answer key: both find out by running."""

from __future__ import annotations

import textwrap
import threading
from html import escape
from typing import Any

import ipywidgets

from ..comparison import Comparison, compare
from ..core.case import make_case
from ..core.errors import UsageError
from ..core.snippets import clean
from ..core.targets import DEFAULT, Targets
from ..running.runner import stream
from ..views import html, wording
from ..views.shown import Shown
from ..views.widgets import CodeBox, Latest, Panel, problem
from .axes import product, split_keywords

CHOICES = {
    "Same result": ("same",),
    "Both raise": ("both raise",),
    "Other values": ("value", "mutation"),
    "Another shape": ("shape",),
    "Another dtype": ("dtype",),
    "Another kind of result": ("structure",),
    "Other gradients": ("grad",),
    "Only {reference} raises": ("accepts",),
    "Only {candidate} raises": ("raises", "missing"),
    "A crash or hang": ("crash", "hang"),
}


class Quiz(Panel):
    def __init__(self, comparison: Comparison, question: str, why: str) -> None:
        self.comparison, self._question, self._why = comparison, question, why
        reference, candidate = comparison.observations[:2]
        facts = set(comparison.aspects)
        if comparison.verdict == "same":
            facts = {"both raise" if reference.error else "same"}
        choices = {
            words.format(reference=reference.target, candidate=candidate.target): aspects
            for words, aspects in CHOICES.items()
            if comparison.case.grad or "grad" not in aspects
        }
        self.answers = [words for words, aspects in choices.items() if facts & set(aspects)]
        """The right choices; none if the run was inconclusive."""
        self.buttons = {
            w: ipywidgets.Button(description=w, layout={"width": "auto"}) for w in choices
        }
        for button in self.buttons.values():
            button.on_click(lambda pressed: self.answer(pressed.description))
        self.feedback = ipywidgets.HTML()
        row = ipywidgets.Box(list(self.buttons.values()), layout={"flex_flow": "row wrap"})
        super().__init__([ipywidgets.HTML(self._asked()), row, self.feedback])

    def _asked(self) -> str:
        return (
            f"<div><b>Predict.</b> {escape(self._question)}</div>{html.code(self.comparison.code)}"
        )

    def _truth(self) -> str:
        return "; ".join(self.answers) or "No choice fits this run"

    def _revealed(self) -> str:
        why = html.scrolling(f"<div>{escape(self._why)}</div>") if self._why else ""
        return self.comparison._repr_html_() + why

    def answer(self, choice: str) -> bool:
        """What a click does: reveals the run, and says whether `choice` was right."""
        if choice not in self.buttons:
            raise UsageError(f"choose one of: {', '.join(self.buttons)}")
        right = choice in self.answers
        words = "✓ Right." if right else f"✗ You said: {choice}." if self.answers else ""
        self.feedback.value = (
            f"<b>{escape(words)}</b> Answer: {escape(self._truth())}.{self._revealed()}"
        )
        return right

    def text_form(self) -> str:
        parts = (
            f"Predict. {self._question}",
            self.comparison.code.strip(),
            f"Answer: {self._truth()}",
        )
        return "\n".join([*parts, str(self.comparison), self._why]).rstrip()

    def html_form(self) -> str:
        choices = f"<div>{escape(' · '.join(self.buttons))}</div>"
        answer = f"<div><b>{escape(self._truth())}</b></div>{self._revealed()}"
        return self._asked() + choices + html.fold("Reveal the answer", answer)


def quiz(
    code: str, question: str = "How will the two compare?", why: str = "", **options: Any
) -> Quiz:
    """Asks how the frameworks will compare on `code`, then shows the run and `why`."""
    return Quiz(compare(code, **options), question, why)


class Attempt(Shown):
    """How some Paddle code did on an exercise's inputs."""

    def __init__(self, comparisons: list[Comparison]) -> None:
        self.comparisons = comparisons
        self.failure = next((each for each in comparisons if each.verdict != "same"), None)
        """The first case that is not `same`."""
        self.passed = self.failure is None

    def _title(self) -> str:
        good, inputs = sum(c.verdict == "same" for c in self.comparisons), len(self.comparisons)
        if self.passed:
            return f"Passed: it matches torch on {wording.count(inputs, 'input')} of {inputs}."
        return f"Not yet: it matches on {good} of {inputs}. The first that fails:"

    def __str__(self) -> str:
        return f"{self._title()}\n{self.failure or ''}".rstrip()

    def _repr_html_(self) -> str:
        title = f"<div><b>{'✓' if self.passed else '✗'} {escape(self._title())}</b></div>"
        return title + (self.failure._repr_html_() if self.failure else "")


class Exercise(Panel):
    def __init__(
        self,
        code: str,
        task: str,
        starter: str,
        solution: str,
        targets: Targets,
        keywords: dict[str, Any],
    ) -> None:
        self._code, self._task, self._targets = clean(code), task, targets
        self._options, self._axes = split_keywords(keywords)
        self._start, self._solution = clean(starter or code), clean(solution)
        self._first = self.check(self._start)
        self._solved = self.check(solution) if solution else None
        box = CodeBox(self._start)
        self.editor, self.feedback = box.editor, ipywidgets.HTML()
        self.check_button = ipywidgets.Button(description="Check")
        self.check_button.on_click(self._clicked)
        self.latest = Latest(lambda error: setattr(self.feedback, "value", problem(error)))
        top, bottom = ipywidgets.HTML(self._asked()), ipywidgets.HTML(self._hidden())
        super().__init__([top, box, self.check_button, self.feedback, bottom])

    def check(self, paddle: str, cancel: threading.Event | None = None) -> Attempt:
        """Runs Paddle code against the reference on every input."""
        base = make_case(
            self._code, self._targets, **{"timeout": 5, **self._options, "paddle": paddle}
        )
        self._labels, cases = product(base, self._axes)
        records = dict(stream(cases, cancel))
        return Attempt([Comparison.of(records[index]) for index in sorted(records)])

    def _clicked(self, _: object) -> None:
        def job(cancel: threading.Event) -> None:
            self.feedback.value = "checking…"
            self.feedback.value = self.check(self.editor.value, cancel)._repr_html_()

        self.latest.submit(job)

    def _inputs(self) -> str:
        axes = (f"{name} in {', '.join(map(str, labels))}" for name, labels in self._labels.items())
        return f"Checked with {'; '.join(axes)}." if self._labels else ""

    def _asked(self) -> str:
        inputs = html.scrolling(f"<div>{escape(self._inputs())}</div>")
        return f"<div><b>Exercise.</b> {escape(self._task)}</div>{html.code(self._code)}{inputs}"

    def _hidden(self) -> str:
        if not self._solved:
            return ""
        return html.fold("Show a solution", html.code(self._solution) + self._solved._repr_html_())

    def text_form(self) -> str:
        parts = [
            f"Exercise. {self._task}",
            textwrap.indent(self._code.strip(), "    "),
            self._inputs(),
        ]
        parts += [f"The starting code. {self._first}"]
        if self._solved:
            parts += [
                f"A solution. {self._solved}",
                textwrap.indent(self._solution.strip(), "    "),
            ]
        return "\n".join(filter(None, parts))

    def html_form(self) -> str:
        starter = html.code(self._start) + self._first._repr_html_()
        return self._asked() + html.fold("The starting code, checked", starter) + self._hidden()


def exercise(
    code: str,
    /,
    task: str = "Write Paddle code that matches this torch code.",
    starter: str = "",
    solution: str = "",
    targets: Targets = DEFAULT,
    **keywords: Any,
) -> Exercise:
    """A box for a student's Paddle code, checked against `code` over axes given as for `sweep`.

    `starter` fills the box (default: `code`). `solution` is run too, and folded away.
    """
    return Exercise(code, task, starter, solution, targets, keywords)
