"""Reads a notebook file, and joins its cells into one program."""

from __future__ import annotations

import ast
import json
from typing import Any

from ..core.errors import UsageError
from ..core.lines import Spans, prepend
from ..core.syntax import hoist_futures, parse, split_around
from .escapes import Escape
from .snippets import normalise, tidy

Cells = dict[int, str]
"""Source by the cell's place in the notebook, from 1 and counting every kind, as editors do."""


def loads(data: bytes, name: object) -> dict[str, Any]:
    """A notebook's JSON, in which each cell has a type and one string of source."""
    try:
        notebook: dict[str, Any] = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"cannot read the notebook {name}: it is not JSON ({error})") from None
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise UsageError(f"cannot read the notebook {name}: it has no list of cells")
    for number, cell in enumerate(notebook["cells"], 1):
        source = cell.get("source") if isinstance(cell, dict) else None
        is_text = isinstance(source, (str, list)) and all(isinstance(s, str) for s in source)
        if not is_text or cell.get("cell_type") not in ("code", "markdown", "raw"):
            raise UsageError(
                f"cannot read the notebook {name}: cell {number} has no valid type or source"
            )
        cell["source"] = "".join(cell["source"])
    return notebook


def code_cells(data: bytes, name: object) -> Cells:
    """The code cells of a notebook file that are not empty. `name` is for errors."""
    cells = {
        number: normalise(cell["source"])
        for number, cell in enumerate(loads(data, name)["cells"], 1)
        if cell["cell_type"] == "code" and cell["source"].strip()
    }
    if not cells:
        raise UsageError(f"the notebook {name} has no code")
    return cells


def _displaying(code: str, body: list[ast.stmt], display: str) -> str | None:
    """The cell with its value passed to `display`, or None if it shows no value."""
    if not body or not isinstance(last := body[-1], ast.Expr):
        return None
    before, value, after = split_around(code, last)
    if after.lstrip(" \t\\\n").startswith(";"):
        return None
    value = f"({value})" if isinstance(last.value, ast.Tuple) else value
    return f"{before}{display}({value}){after}"


def join(cells: Cells) -> tuple[str, Spans, list[tuple[int, Escape]]]:
    """One program that displays what the cells do, its spans, and each escape with its cell."""
    is_rebound = any("display" in text or "import *" in text for text in cells.values())
    display = "__import__('builtins').display" if is_rebound else "display"
    parts, spans, escapes, line, final = [], [], [], 1, max(cells)
    for number, text in cells.items():
        code, found = tidy(text)
        tree = parse(code)
        shown = _displaying(code, tree.body if tree else [], display)
        if number != final:
            code = shown or code
        elif not shown:  # so that no earlier expression is taken for the result
            code += "\npass"
        parts.append(code)
        spans.append([line, number, 1])
        escapes += [(number, escape) for escape in found]
        line += code.count("\n") + 1
    futures, code = hoist_futures("\n".join(parts))
    return *prepend(futures, code, spans), escapes
