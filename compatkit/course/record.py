"""Runs a notebook and stores its outputs, in such a way that `check` passes on them."""

from __future__ import annotations

import importlib.metadata
import itertools
import os
import re
import shutil
import uuid
from pathlib import Path
from typing import Any

import nbformat

from ..core.errors import UsageError
from ..core.storage import replacing
from ..preparing.sources import read_bytes
from . import kernel, outputs
from .files import FOOTER, read, to_bytes
from .kernel import Ran

_VERSIONS = re.compile(
    r"\*The stored outputs come from (no torch|torch \S+) "
    r"and (no paddlepaddle|paddlepaddle(-gpu)? [\w.]+)\.\*"
)
_SPOILER = re.compile(r"\A(ck\.)?(quiz|exercise)\(\n.*\b(why|hints|solution)=", re.S)
"""A cell whose source gives its answer away. Collapsed, it shows its first line only."""


def _version(*packages: str) -> str:
    for package in packages:
        try:
            return f"{package} {importlib.metadata.version(package).partition('+')[0]}"
        except importlib.metadata.PackageNotFoundError:
            continue
    return f"no {packages[0]}"


def _sign(notebook: Any) -> None:
    """Names the versions in the footer. All else that the footer holds is the user's."""
    versions = f"{_version('torch')} and {_version('paddlepaddle', 'paddlepaddle-gpu')}"
    sentence = f"*The stored outputs come from {versions}.*"
    for cell in notebook.cells:
        if "id" not in cell or (
            cell.id == FOOTER
            and not (cell.cell_type == "markdown" and _VERSIONS.search(cell.source))
        ):
            cell.id = uuid.uuid4().hex[:8]
    footer = next((cell for cell in notebook.cells if cell.id == FOOTER), None)
    if footer is None:
        footer = nbformat.v4.new_markdown_cell(f"---\n{sentence}", id=FOOTER)
    footer.source = _VERSIONS.sub(sentence, footer.source)
    if footer.source == f"---\n{sentence}":  # one that was typed into stays where it is
        notebook.cells = [*(cell for cell in notebook.cells if cell is not footer), footer]
    notebook.nbformat_minor = max(notebook.nbformat_minor, 5)


def _run(notebook: Any, path: Path, keep_files: bool, when: str = "") -> dict[int, Ran]:
    ran = kernel.run(notebook, path.parent, keep_files=keep_files)
    for each in ran.values():
        if each.failure:
            raise UsageError(f"{path} failed{when}, and was left as it was:\n{each.failure}")
    return ran


def _varying(notebook: Any, path: Path, first: dict[int, Ran], keep_files: bool) -> set[int]:
    """The cells that give another output in a second run, unless the stored outputs confirm all."""
    cells = notebook.cells
    checked = [at for at in first if kernel.options(cells[at])["check"]]

    def agree(at: int, other: Any) -> bool:
        return outputs.comparable(first[at].outputs) == outputs.comparable(other.outputs)

    def is_confirmed(at: int) -> bool:
        cell = cells[at]
        was_run = cell.execution_count is not None or not cell.source.strip()
        return was_run and outputs.VARIES not in cell.metadata.get("tags", ()) and agree(at, cell)

    if all(map(is_confirmed, checked)):
        return set()
    second = _run(notebook, path, keep_files, " when run a second time, as `compatkit check` would")
    for at in checked:
        one, other = (outputs.verdicts(run[at].outputs) for run in (first, second))
        if one != other:
            raise UsageError(
                f"{path} was left as it was: In[{first[at].execution_count}] gave {one} in one run "
                f"and {other} in the next. Make it steady, or tag it `nbval-ignore-output`."
            )
    return {at for at in checked if not agree(at, second[at])}


def _store(cell: Any, ran: Ran, varies: bool) -> None:
    cell.outputs, cell.execution_count = ran.outputs, ran.execution_count
    for output in filter(outputs.is_widget, cell.outputs):
        output.metadata[outputs.UNTOUCHED] = True
    if outputs.VARIES in cell.metadata.get("tags", ()):
        cell.metadata.tags.remove(outputs.VARIES)
    if varies:
        cell.metadata.setdefault("tags", []).append(outputs.VARIES)
        cell.outputs.append(outputs.note())
    if _SPOILER.match(cell.source):
        cell.metadata.setdefault("jupyter", {})["source_hidden"] = True


def _loses_input(cell: Any, ran: Ran) -> bool:
    """Whether a widget was saved in another state than the one that it starts in."""
    fresh = [outputs.words(o.data["text/html"]) for o in ran.outputs if outputs.is_widget(o)]
    saved = filter(outputs.may_hold_input, cell.outputs)
    return any(outputs.words(output.data["text/html"]) not in fresh for output in saved)


def _back_up(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    return Path(shutil.copy2(path, next(name for name in names if not os.path.lexists(name))))


def record(path: Path, keep_files: bool = False) -> list[str]:
    """Runs a notebook and stores its outputs. Returns what was done, in lines for the user.

    A notebook that fails is left as it was.
    """
    before, notebook = read_bytes(path), read(path)
    ran = _run(notebook, path, keep_files)
    varying = _varying(notebook, path, ran, keep_files)
    needs_backup = any(_loses_input(notebook.cells[at], ran[at]) for at in ran)
    for at in ran:
        _store(notebook.cells[at], ran[at], at in varying)
    _sign(notebook)
    needs_backup |= bool(notebook.metadata.pop("widgets", None))  # other libraries' saved state
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    after = to_bytes(notebook)
    if read_bytes(path) != before:
        raise UsageError(f"{path} was changed while it ran, and was left so. Record it again.")
    lines = [f"{path}: {'unchanged' if after == before else 'recorded'}"]
    if needs_backup:
        lines.append(f"  Its widgets were reset. What was entered in them is in {_back_up(path)}.")
    if varying:
        names = ", ".join(f"In[{ran[at].execution_count}]" for at in sorted(varying))
        lines.append(
            f"  Varied between two runs, so `compatkit check` compares only the verdicts: {names}"
        )
    if after != before:
        with replacing(path) as partial:
            partial.write_bytes(after)
    return lines
