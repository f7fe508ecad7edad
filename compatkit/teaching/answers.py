"""`%%answer`, and how it finds its exercise.

A kernel sees cells in the order they are run, not the order they stand in. But JupyterLab sends
each cell's id and names the notebook's file, and together those tell which exercise is above.
"""

from __future__ import annotations

import ast
import os
import time
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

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


@dataclass
class _Session:
    """The exercises that one shell has run."""

    posed: dict[object, Exercise] = field(default_factory=dict)
    """By their cell's id or, where cells have none, by their text. The latest is last."""
    times: dict[object, float] = field(default_factory=dict)
    """When each was posed, which tells a cell that is not saved yet from one that was deleted."""
    answered: dict[str, object] = field(default_factory=dict)
    """For each answer's cell, the key in `posed` that it was last checked against."""
    since: int = 0
    """How many cells have been started since the latest was posed."""

    def note_a_cell(self, info: object) -> None:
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
        session.posed[key], session.times[key] = exercise, time.time()
        session.since = 0


def _makes_an_exercise(source: str) -> bool:
    calls = (
        n.func for n in ast.walk(parse(clean(source)) or ast.Pass()) if isinstance(n, ast.Call)
    )
    return any(getattr(each, "attr", getattr(each, "id", "")) == "exercise" for each in calls)


def _above(cell_id: str | None, session: _Session) -> object:
    """The key of the exercise above a cell, or None if the saved notebook cannot tell."""
    path = Path(os.environ.get("JPY_SESSION_NAME", ""))
    try:
        cells, saved = notebooks.loads(path.read_bytes(), path)["cells"], path.stat().st_mtime
    except (OSError, UsageError):
        return None
    ids = [cell.get("id") for cell in cells]
    recent = [key for key, posed in session.times.items() if posed > saved]
    if not cell_id or any(each not in ids for each in (cell_id, *recent)):
        return None
    for cell in reversed(cells[: ids.index(cell_id)]):
        if cell.get("id") in session.posed:
            return cell["id"]
        if cell["cell_type"] == "code" and _makes_an_exercise(cell["source"]):
            raise UsageError("the exercise above has not been run. Run its cell, then this one.")
    raise UsageError("the saved notebook has no exercise above this cell; move it, and save.")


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
    above = _above(cell_id, session)
    key = above or session.answered.get(cell_id or "") or list(session.posed)[-1]
    if cell_id:
        session.answered[cell_id] = key
    follows_it = key == list(session.posed)[-1] and session.since == 1
    return session.posed[key], not (above or follows_it) and len(session.posed) > 1


def register(shell: Any) -> None:
    """Adds the `%%answer` magic to a shell, once."""

    def answer(line: str, cell: str) -> Attempt:
        """Checks the cell against the exercise above it, or the one in a variable: %%answer NAME"""
        try:
            exercise, unsure = _find(shell, line.partition("#")[0].strip())
            attempt = exercise.check("\n" + cell)  # the magic's own line is line 1
        except UsageError as error:
            raise MagicError(str(error)) from None
        tasks = [ANY_TASK, *(each.task for each in _SESSIONS[shell].posed.values())]
        is_distinct = tasks.count(exercise.task) == 1
        name = exercise.task if is_distinct else wording.one_line(exercise.code)
        attempt.remarks.append(f"Checked against: {name}")
        if unsure:
            attempt.remarks.append(
                "Several exercises have been run. If you meant another, save the notebook, or "
                "keep that exercise in a variable and write %%answer NAME."
            )
        return attempt

    if shell not in _SESSIONS:
        _SESSIONS[shell] = _Session()
        shell.events.register("pre_run_cell", _SESSIONS[shell].note_a_cell)
        shell.register_magic_function(answer, "cell", "answer")
