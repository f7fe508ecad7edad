"""`%%answer`, and how it finds its exercise.

A kernel sees cells in the order they are run, not the order they stand in. But JupyterLab sends
each cell's id, so the saved notebook tells which exercise is above. That file is known by its
cells, because the kernel keeps the name that it had at the start, even after it is renamed.
"""

from __future__ import annotations

import ast
import os
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from IPython import get_ipython
from IPython.core.error import UsageError as MagicError

from ..core.errors import UsageError
from ..core.syntax import parse
from ..preparing import notebooks
from ..preparing.snippets import clean
from ..views import wording

if TYPE_CHECKING:
    from .exercise import Attempt, Exercise

ANY_TASK = "Write Paddle code that matches this torch code."
_GUESSED = (
    "This may be the wrong exercise, because no saved notebook shows which one is above this "
    "cell. If so, save the notebook, or run the right exercise's cell just before this one."
)


class _Posed(NamedTuple):
    """An exercise, the source of the cell that posed it, and when that ran."""

    exercise: Exercise
    source: str
    time: float


@dataclass
class _Session:
    """The exercises that one shell has run."""

    posed: dict[object, _Posed] = field(default_factory=dict)
    """By their cell's id or, where cells have none, by their text. The latest is last."""
    answered: dict[str, object] = field(default_factory=dict)
    """For each answer's cell, the key in `posed` that it was last checked against."""
    source: str = ""
    """Of the running cell."""
    since: int = 0
    """How many cells have been started since the latest exercise was posed."""

    def note_a_cell(self, info: Any) -> None:
        self.source = info.raw_cell
        self.since += 1


_SESSIONS: weakref.WeakKeyDictionary[Any, _Session] = weakref.WeakKeyDictionary()


def _cell_id(shell: Any) -> str | None:
    request = getattr(shell, "parent_header", None) or {}
    return request.get("metadata", {}).get("cellId")  # type: ignore[no-any-return]


def pose(exercise: Exercise) -> None:
    """Notes that the running cell made or showed `exercise`."""
    if shell := get_ipython():
        register(shell)
        session, key = _SESSIONS[shell], _cell_id(shell) or (exercise.task, exercise.code)
        session.posed.pop(key, None)
        session.posed[key] = _Posed(exercise, session.source, time.time())
        session.since = 0


def _makes_an_exercise(source: str) -> bool:
    calls = (
        n.func for n in ast.walk(parse(clean(source)) or ast.Pass()) if isinstance(n, ast.Call)
    )
    return any(getattr(each, "attr", getattr(each, "id", "")) == "exercise" for each in calls)


def _saved_copies(cell_id: str, session: _Session) -> Iterator[list[dict[str, Any]]]:
    """The cells above a cell, in each file of the notebook's folder that is the running notebook.

    Such a file has that cell, and every exercise that was run since it was saved. As other
    notebooks may use the same ids, it must also have the source of an exercise that was run.
    """
    for path in Path(os.environ.get("JPY_SESSION_NAME", "")).parent.glob("*.ipynb"):
        try:
            cells, saved = notebooks.loads(path.read_bytes(), path)["cells"], path.stat().st_mtime
        except (OSError, UsageError):
            continue
        ids = [cell.get("id") for cell in cells]
        sources = [(cell.get("id"), cell["source"]) for cell in cells]
        recent = [key for key, posed in session.posed.items() if posed.time > saved]
        if all(each in ids for each in (cell_id, *recent)) and any(
            (key, posed.source) in sources for key, posed in session.posed.items()
        ):
            yield cells[: ids.index(cell_id)]


def _last_exercise(cells: list[dict[str, Any]], session: _Session) -> str | None:
    """The id of the last of these cells that poses an exercise."""
    for cell in reversed(cells):
        key = str(cell.get("id"))
        if key in session.posed or (
            cell["cell_type"] == "code" and _makes_an_exercise(cell["source"])
        ):
            return key
    return None


def _above(cell_id: str, session: _Session) -> str | None:
    """The key of the exercise above a cell, or None if no file tells, or two disagree."""
    found = {_last_exercise(cells, session) for cells in _saved_copies(cell_id, session)}
    if len(found) != 1:
        return None
    if (key := found.pop()) is None:
        raise UsageError("the saved notebook has no exercise above this cell; move it, and save.")
    if key not in session.posed:
        raise UsageError("the exercise above has not been run. Run its cell, then this one.")
    return key


def _find(shell: Any, name: str) -> tuple[Exercise, bool]:
    """The exercise that the running cell answers, and whether it may have meant another."""
    if name:
        if not hasattr(found := shell.user_ns.get(name), "hints"):
            raise UsageError(
                f"{name!r} is no variable that holds an exercise. Your code goes on the lines "
                "below %%answer."
            )
        return found, False
    session, cell_id = _SESSIONS[shell], _cell_id(shell)
    if not session.posed:
        raise UsageError("no exercise has been run. Run the exercise's cell, then this one.")
    latest = list(session.posed)[-1]
    if not cell_id:  # a console, or a notebook that is run from top to bottom
        return session.posed[latest].exercise, len(session.posed) > 1 and session.since != 1
    above = _above(cell_id, session)
    guess = latest if session.since == 1 else session.answered.get(cell_id, latest)
    key = session.answered[cell_id] = above or guess
    return session.posed[key].exercise, not above


def register(shell: Any) -> None:
    """Adds the `%%answer` magic to a shell, once."""

    def answer(line: str, cell: str) -> Attempt:
        """Checks the cell against the exercise above it, or the one in a variable: %%answer NAME"""
        try:
            exercise, unsure = _find(shell, line.partition("#")[0].strip())
            attempt = exercise.check("\n" + cell)  # the magic's own line is line 1
        except UsageError as error:
            raise MagicError(str(error)) from None
        tasks = [ANY_TASK, *(each.exercise.task for each in _SESSIONS[shell].posed.values())]
        is_distinct = tasks.count(exercise.task) == 1
        name = exercise.task if is_distinct else wording.one_line(exercise.code)
        attempt.remarks.append(f"Checked against: {name}")
        if unsure:
            attempt.remarks.append(_GUESSED)
        return attempt

    if shell not in _SESSIONS:
        _SESSIONS[shell] = _Session()
        shell.events.register("pre_run_cell", _SESSIONS[shell].note_a_cell)
        shell.register_magic_function(answer, "cell", "answer")
