"""`explore` and `playground`: a side-by-side view that follows its controls."""

from __future__ import annotations

import contextlib
import itertools
import math
import random
import threading
from typing import Any, Self

import ipywidgets
from traitlets import TraitError

from ..comparison import Comparison
from ..core.case import Case
from ..core.errors import UsageError
from ..core.record import Record
from ..core.targets import DEFAULT, Targets, parse_targets
from ..fix.widget import SEARCHING, can_fix, fix_html
from ..preparing.namespace import notebook_case
from ..preparing.snippets import split_sides
from ..running.latest import Latest
from ..running.runner import run, run_warm, stream
from ..running.workers import Cancelled
from ..views import wording
from ..views.blocks import Banner, Code, Sentence
from ..views.html import to_html
from ..views.widgets import CodeBox, Panel, button, problem, row
from .axes import bind, check_used, split_keywords
from .controls import Control, TargetPickers, make_controls

_TIMEOUT = 5
_MAX_TRIES = 500
_SLOW = 0.3
_RUNNING = to_html([Banner("inconclusive", "running…")])
_EDITED = to_html([Banner("inconclusive", "Edited; press Run. Below is the run before the edit.")])


class _Live(Panel):
    """Runs `case()` in the background whenever `refresh` is called, and shows the last one.

    Only jobs draw, one at a time, and a job may replace one that has not run. So every change
    submits a job, and every job first catches up with the controls.
    """

    comparison: Comparison
    """The last run that was shown."""

    def __init__(
        self, first: Record, pickers: TargetPickers, controls: list[Any], action: ipywidgets.Button
    ) -> None:
        self.pickers = pickers
        self.view, self.snippet, self.status = (ipywidgets.HTML() for _ in range(3))
        self._latest = Latest(self._fail)
        self._behind, self._is_quick = False, True
        self.fix_button = button("Show a fix")
        self.fix_button.on_click(lambda _: self._latest.submit(self._fix))
        self._show(first)
        for picker in pickers.pickers:
            picker.observe(self.refresh, "value")
        bar = row([action, self.fix_button, self.status])
        super().__init__([*controls, pickers, bar, self.view, self.snippet])

    def case(self) -> Case:
        """The case that the controls now describe."""
        raise NotImplementedError

    def _fail(self, error: Exception) -> None:
        self._behind = self.fix_button.disabled = True
        self._error: Exception | None = error
        self._picture = self.view.value = problem(error)
        self.status.value = self.snippet.value = ""

    def _show(self, record: Record) -> None:
        self.comparison, self._error = Comparison.of(record), None
        shown = self.comparison._picture()
        # Here a button asks for the fix, and there is no `.fix()` to call.
        shown.small_print = [each for each in shown.small_print if each[0] != "fix"]
        self._picture = self.view.value = to_html(shown.blocks())
        self.fix_button.disabled = not can_fix(record)

    def _catch_up(self, cancel: threading.Event) -> None:
        """Runs the present case and shows it, if the controls have moved since the last run."""
        self.status.value = ""
        if self.view.value.startswith(self._picture):
            self.view.value = self._picture  # without its fix
        if not self._behind:
            return
        self._behind = False
        case = self.case()
        self._announce(case)
        # The old verdict must not stand beside new controls for longer than a blink.
        slow = threading.Timer(_SLOW, setattr, (self.view, "value", _RUNNING))
        slow.start()
        try:
            record = (run_warm if self._is_quick else run)(case, cancel)
        except Cancelled:
            self._behind = True
            raise
        finally:
            slow.cancel()
            slow.join()
        self._is_quick = self.view.value != _RUNNING
        self._show(record)

    def _fix(self, cancel: threading.Event) -> None:
        self._catch_up(cancel)
        if can_fix(self.comparison) and not self._latest.outdated:
            self.view.value = self._picture + SEARCHING
            found = fix_html(self.comparison, cancel)
            if not self._latest.outdated:
                self.view.value = self._picture + found

    def refresh(self, _: object = None) -> None:
        """Runs the case again in the background."""
        self._behind = True
        self._latest.submit(self._catch_up)

    def _announce(self, case: Case) -> None:
        """Called with each case before it runs."""

    def wait(self, timeout: float | None = None) -> Self:
        """Blocks until the view has caught up with the controls."""
        if not self._latest.wait(timeout):
            raise TimeoutError("the view is still being computed")
        return self

    def text_form(self) -> str:
        if self._error:
            return f"{type(self._error).__name__}: {self._error}"
        return f"{self.comparison.code.strip()}\n{self.comparison}"

    def html_form(self) -> str:
        return str(self.snippet.value + self.view.value)


class Explorer(_Live):
    """A control for each free name of a snippet, over its side-by-side view."""

    def __init__(self, base: Case, axes: dict[str, Any]) -> None:
        check_used(base, axes)
        self._base, self._moving = base, False
        self._controls, first = make_controls(base, axes)
        self.controls = {control.name: control.widget for control in self._controls}
        self.find_button = button("Find a difference")
        self.find_button.on_click(lambda _: self._latest.submit(self._find))
        pickers = TargetPickers(base.targets, with_numpy="numpy" in base.sides)
        super().__init__(first, pickers, list(self.controls.values()), self.find_button)
        self._announce(self.comparison.case)
        for widget in self.controls.values():
            widget.observe(self._moved, "value")

    def _moved(self, _: object) -> None:
        if not self._moving:
            self.refresh()

    def case(self, positions: tuple[Any, ...] | None = None) -> Case:
        positions = positions or tuple(control.widget.value for control in self._controls)
        values = {c.name: c.read(position) for c, position in zip(self._controls, positions)}
        return bind(self._base.replace(targets=self.pickers.read()), values)

    def _announce(self, case: Case) -> None:
        sides = "".join(f"\n# --- {name}\n{code}" for name, code in case.sides.items())
        self.snippet.value = to_html(
            [Sentence("The snippet for these settings:"), Code(case.code + sides)]
        )

    def set(self, **values: Any) -> Self:
        """Moves controls, and waits for the view."""
        by_name = {control.name: control for control in self._controls}
        if unknown := values.keys() - by_name.keys():
            raise UsageError(f"no control {min(unknown)!r}; there are {', '.join(by_name)}")
        moves = [(by_name[name], by_name[name].position_of(v)) for name, v in values.items()]
        try:
            self._move(moves)
        finally:  # some may have moved before one was refused
            self.refresh()
        return self.wait()

    def find_difference(self) -> Self:
        """What the button does, and waits for the view."""
        self.find_button.click()
        return self.wait()

    def _move(self, moves: list[tuple[Control, Any]]) -> None:
        self._moving = True
        try:
            for control, position in moves:
                control.widget.value = position
        except TraitError:
            raise UsageError(f"{control.name} cannot be {position!r}") from None
        finally:
            self._moving, self._behind = False, True

    def _find(self, cancel: threading.Event) -> None:
        """Tries other positions, the nearest first, and prefers a silent difference."""
        self._catch_up(cancel)
        self.status.value = "searching…"
        options = [control.positions() for control in self._controls]
        ranges = [range(len(each)) for each in options]
        if math.prod(map(len, ranges)) <= 50 * _MAX_TRIES:
            everything = list(itertools.product(*ranges))
            picks = random.Random(0).sample(everything, min(len(everything), _MAX_TRIES))
        else:
            rng = random.Random(0)
            picks = [tuple(map(rng.choice, ranges)) for _ in range(_MAX_TRIES)]
        picks.sort(key=lambda pick: (not any(pick), sum(map(bool, pick)), sum(pick), pick))
        tries = [tuple(each[at] for each, at in zip(options, pick)) for pick in picks]
        found, unjudged = None, 0
        with contextlib.closing(stream([self.case(each) for each in tries], cancel)) as records:
            for index, record in records:
                unjudged += record.verdict == "inconclusive"
                if record.silent or (record.verdict == "differs" and found is None):
                    found = tries[index]
                if record.silent or "hang" in record.aspects:
                    break
        if self._latest.outdated:
            return
        note = f"No difference in {wording.count(len(tries), 'position')}"
        note += f", {unjudged} of them inconclusive." if unjudged else "."
        if found is not None:
            self._move(list(zip(self._controls, found)))
            self._catch_up(cancel)
        self.status.value = note if found is None else "Found one."


class Playground(_Live):
    """A box for code, over its side-by-side view."""

    def __init__(self, code: str, targets: Targets, options: dict[str, Any]) -> None:
        self._options = options
        box = CodeBox(code)
        self.editor = box.editor
        self.run_button = button("Run")
        self.run_button.on_click(self.refresh)
        self.pickers = TargetPickers(parse_targets(targets), with_numpy=True)
        super().__init__(run(self.case()), self.pickers, [box], self.run_button)
        self.editor.observe(self._edited, "value")

    def _edited(self, _: object) -> None:
        def job(cancel: threading.Event) -> None:
            self.view.value = f'{_EDITED}<div style="opacity:0.45">{self._picture}</div>'

        self._behind = True
        self._latest.submit(job)

    def case(self) -> Case:
        code, sides = split_sides(self.editor.value)
        return notebook_case(code, self.pickers.read(), **{**self._options, **sides})

    def html_form(self) -> str:
        return to_html([Code(self.editor.value)]) + str(self.view.value)


def explore(code: str, /, targets: Targets = DEFAULT, **keywords: Any) -> Explorer:
    """A live side-by-side view of `code`, with a control for each of its free names.

    As in `interact`: `(low, high[, step])` or a number gives a slider, a list or dict a menu, a
    bool a checkbox, and a widget itself. A tuple of numbers that the code needs whole gives a box
    to type it in. Options of `compare` pass through; `timeout` defaults to 5. In a notebook, any
    other name is that variable of the notebook, as it is now.
    """
    options, axes = split_keywords(keywords)
    return Explorer(notebook_case(code, targets, axes, **{"timeout": _TIMEOUT, **options}), axes)


def playground(
    code: str = "torch.arange(6).split(2)", targets: Targets = DEFAULT, **options: Any
) -> Playground:
    """A code box that sees the notebook's variables. `# --- paddle` starts a hand-written side."""
    return Playground(code, targets, {"timeout": _TIMEOUT, **options})
