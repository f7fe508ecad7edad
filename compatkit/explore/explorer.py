"""`explore` and `playground`: a side-by-side view that follows its controls."""

from __future__ import annotations

import contextlib
import itertools
import math
import random
import threading
from html import escape
from typing import Any, Self

import ipywidgets
from traitlets import TraitError

from ..comparison import Comparison
from ..core.case import Case, make_case
from ..core.errors import UsageError
from ..core.snippets import split_sides
from ..core.targets import DEFAULT, Targets, parse_targets
from ..fix import porter
from ..running.runner import run, stream
from ..views import html, wording
from ..views.widgets import CodeBox, Latest, Panel, problem
from .axes import bind, check_used, split_keywords
from .controls import Control, TargetPickers

_TIMEOUT = 5
_MAX_TRIES = 500
_SLOW = 0.3


class _Live(Panel):
    """Runs `case()` in the background whenever `refresh` is called, and shows the last one."""

    comparison: Comparison
    """What is on screen."""

    def __init__(
        self, pickers: TargetPickers, controls: list[Any], button: ipywidgets.Button
    ) -> None:
        self.pickers = pickers
        self.view, self.snippet, self.status = (ipywidgets.HTML() for _ in range(3))
        self._latest = Latest(self._fail)
        self.fix_button = ipywidgets.Button(description="Show a fix")
        self.fix_button.on_click(lambda _: self._latest.submit(self._fix))
        self._show(Comparison.of(run(self.case())))
        for picker in pickers.pickers:
            picker.observe(self.refresh, "value")
        bar = ipywidgets.HBox([button, self.fix_button, self.status])
        super().__init__([*controls, pickers, bar, self.view, self.snippet])

    def case(self) -> Case:
        raise NotImplementedError

    def _fail(self, error: Exception) -> None:
        self.view.value, self.status.value = problem(error), ""

    def _show(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.view.value = comparison._repr_html_()
        self.fix_button.disabled = comparison.verdict != "differs"

    def _fix(self, cancel: threading.Event) -> None:
        found = porter.fix(self.comparison, cancel)
        self.view.value = self.comparison._repr_html_() + (
            found._repr_html_() if found else escape(porter.NO_FIX)
        )

    def refresh(self, _: object = None, note: str = "") -> None:
        def job(cancel: threading.Event) -> None:
            case = self.case()
            self._announce(case)
            # The old verdict must not stand beside new controls for longer than a blink.
            waiting = html.banner("inconclusive", "running…")
            slow = threading.Timer(_SLOW, setattr, (self.view, "value", waiting))
            slow.start()
            try:
                record = run(case, cancel)
            finally:
                slow.cancel()
                slow.join()
            self._show(Comparison.of(record))

        self.status.value = escape(note)
        self._latest.submit(job)

    def _announce(self, case: Case) -> None:
        """Called with each case before it runs."""

    def wait(self, timeout: float | None = None) -> Self:
        """Blocks until the view has caught up with the controls."""
        if not self._latest.wait(timeout):
            raise TimeoutError("the view is still being computed")
        return self

    def text_form(self) -> str:
        return f"{self.comparison.code.strip()}\n{self.comparison}"

    def html_form(self) -> str:
        note = "<div><i>Run this cell for its live controls.</i></div>"
        return note + html.code(self.comparison.code) + self.comparison._repr_html_()


class Explorer(_Live):
    def __init__(self, base: Case, axes: dict[str, Any]) -> None:
        check_used(base, axes)
        self._base, self._moving = base, False
        self._controls = [Control(name, given) for name, given in axes.items()]
        self.controls = {control.name: control.widget for control in self._controls}
        self.find_button = ipywidgets.Button(description="Find a difference")
        self.find_button.on_click(lambda _: self._latest.submit(self._find))
        pickers = TargetPickers(base.targets, with_numpy="numpy" in base.sides)
        super().__init__(pickers, list(self.controls.values()), self.find_button)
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
        self.snippet.value = html.code(case.code + sides)

    def set(self, **values: Any) -> Self:
        """Moves controls, and waits for the view."""
        by_name = {control.name: control for control in self._controls}
        if unknown := values.keys() - by_name.keys():
            raise UsageError(f"no control {min(unknown)!r}; there are {', '.join(by_name)}")
        self._move([(by_name[name], by_name[name].position_of(v)) for name, v in values.items()])
        return self.wait()

    def find_difference(self) -> Self:
        """What the button does, and waits for the view."""
        self.find_button.click()
        return self.wait()

    def _move(self, moves: list[tuple[Control, Any]], note: str = "") -> None:
        self._moving = True
        try:
            for control, position in moves:
                control.widget.value = position
        except TraitError:
            raise UsageError(f"{control.name} cannot be {position!r}") from None
        finally:
            self._moving = False
        self.refresh(note=note)

    def _find(self, cancel: threading.Event) -> None:
        """Tries other positions, the nearest first, and prefers a silent difference."""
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
        if found is None:
            note = f"No difference in {wording.count(len(tries), 'position')}"
            self.refresh(note=note + (f", {unjudged} of them inconclusive." if unjudged else "."))
        else:
            self._move(list(zip(self._controls, found)), "Found one.")


class Playground(_Live):
    def __init__(self, code: str, targets: Targets, options: dict[str, Any]) -> None:
        self._options = options
        box = CodeBox(code)
        self.editor = box.editor
        self.run_button = ipywidgets.Button(description="Run")
        self.run_button.on_click(self.refresh)
        pickers = TargetPickers(parse_targets(targets), with_numpy=True)
        super().__init__(pickers, [box], self.run_button)
        stale = "Edited; press Run."
        self.editor.observe(lambda _: setattr(self.status, "value", stale), "value")

    def case(self) -> Case:
        code, sides = split_sides(self.editor.value)
        return make_case(code, self.pickers.read(), **{**self._options, **sides})


def explore(code: str, /, targets: Targets = DEFAULT, **keywords: Any) -> Explorer:
    """A live side-by-side view of `code`, with a control for each of its free names.

    As in `interact`: `(low, high[, step])` or a number gives a slider, a list or dict a menu, a
    bool a checkbox, and a widget itself. A tuple for a name with "shape" in it gives a box for
    sizes. Options of `compare` pass through; `timeout` defaults to 5.
    """
    options, axes = split_keywords(keywords)
    return Explorer(make_case(code, targets, **{"timeout": _TIMEOUT, **options}), axes)


def playground(
    code: str = "torch.arange(6).split(2)", targets: Targets = DEFAULT, **options: Any
) -> Playground:
    """A code box with target pickers. A `# --- paddle` line starts a hand-written side."""
    return Playground(code, targets, {"timeout": _TIMEOUT, **options})
