"""`compatkit new API`: a notebook with an API's examples, an exercise and its card."""

from __future__ import annotations

import ast
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..atlas.findings import Findings
from ..core.errors import UsageError
from ..core.record import Record
from ..core.storage import replacing
from ..knowledge.helpers import helpers_in
from ..knowledge.lookup import spelt
from ..views import headline, wording
from ..views.export import quoted

_MAX_EXAMPLES = 5
_SHORT_HELPERS = 30
"""The most lines of helpers that are shown without a click."""
_KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}
_HINTS = [
    "Run the answer as it stands, and see how the two results differ.",
    "The examples above show what goes wrong. If their Paddle code calls a helper, copy it too.",
]

Cell = dict[str, Any]
"""Written out here, as nbformat validates each cell, which is slow for a site of every API."""


def _prose(source: str) -> Cell:
    return {"cell_type": "markdown", "metadata": {}, "source": source}


def _code(source: str, collapsed: bool = False) -> Cell:
    metadata = {"jupyter": {"source_hidden": True}} if collapsed else {}
    unrun: Cell = {"execution_count": None, "outputs": []}
    return {"cell_type": "code", "metadata": metadata, "source": source, **unrun}


def _difficulty(finding: Record) -> tuple[bool, bool, int, int]:
    """A key that sorts silent differences on valid input first, then by keywords and length."""
    code = "\n".join([finding.code, *finding.case.sides.values()])
    keywords = len(re.findall(r"\w=", code))
    return not finding.silent, finding.labels["variant"] == "error", keywords, len(code)


def _runnable(found: Findings) -> list[Record]:
    """The findings that are neither a crash nor a hang."""
    return [each for each in found if not {"crash", "hang"} & {*each.aspects}]


def _examples(found: Findings) -> list[Record]:
    """The simplest finding of each of the card's first causes, from the simplest on."""
    by_cause: dict[str, list[Record]] = {}
    for finding in _runnable(found):
        by_cause.setdefault(finding.labels["cause"], []).append(finding)
    simplest = [min(findings, key=_difficulty) for findings in by_cause.values()]
    return sorted(simplest[:_MAX_EXAMPLES], key=_difficulty)


def _helpers(examples: list[Record]) -> str:
    """The functions and classes that the examples' Paddle code defines, once each."""
    return helpers_in((each.labels.get("paddle", ""), each.code) for each in examples).strip()


def _helpers_cells(source: str) -> Iterator[Cell]:
    """The cell that defines `helpers`, after a paragraph on what it is for."""
    is_long = source.count("\n") >= _SHORT_HELPERS
    yield _prose(
        "To match torch here, Paddle needs some helper code, which you can copy into your program. "
        "The next cell keeps it in the string `helpers`, for the cells below to run on Paddle."
        + (" The cell is long, so it is collapsed. Click it to read it." if is_long else "")
    )
    literal = repr(source) if "'''" in source else f"r'''\n{source}\n'''"
    lines = wording.count(source.count("\n") + 1, "line")
    yield _code(f"# Helper code for Paddle ({lines})\nhelpers = {literal}", collapsed=is_long)


def _without(helpers: str, port: str) -> tuple[str, bool]:
    """Paddle code without the helpers and imports that it shares, and whether it needs them."""
    lines = port.split("\n")
    statements = ["\n".join(lines[n.lineno - 1 : n.end_lineno]) for n in ast.parse(port).body]
    statements = [each for each in statements if each != "import paddle"]
    own = [each for each in statements if f"\n{each}\n" not in f"\n{helpers}\n"]
    return "\n".join(own), own != statements


def _sections(examples: list[Record]) -> Iterator[Cell]:
    """For each example: its cause, the difference, and Paddle code that matches."""
    helpers, is_shown = _helpers(examples), False
    for number, finding in enumerate(examples, 1):
        case, labels = finding.case, finding.labels
        options = [name for name in ("grad", "distribution") if getattr(case, name)]
        magic = "%%compare" + "".join(f" --{name}" for name in options)
        title = f"Example {number}: {headline.clauses(finding).replace('paddle', 'Paddle', 1)}"
        yield _prose(f"## {title}\n\n{labels['cause']}".replace("<", "&lt;"))
        side = f"\n# --- paddle\n{case.sides['paddle']}" if case.sides else ""
        yield _code(f"{magic} --expect {','.join(finding.aspects)}\n{case.code}{side}")
        if "paddle" not in labels:
            continue
        port, needs_helpers = _without(helpers, labels["paddle"])
        if needs_helpers and not is_shown:
            yield from _helpers_cells(helpers)
            is_shown = True
        yield _prose("This Paddle code gives the same result as torch:")
        if needs_helpers:
            arguments = [quoted(f"\n{case.code}\n"), "paddle=helpers + " + quoted(f"\n{port}\n")]
            arguments += [f"{name}=True" for name in options]
            listed = "".join(f"    {each},\n" for each in arguments)
            yield _code(f'ck.compare(\n{listed}).expect("same")')
        else:
            yield _code(f"{magic} --expect same\n{case.code}\n# --- paddle\n{port}")


def _first_call(code: str, axis: str) -> Iterator[Cell]:
    """An example made from an exercise's first input, for an API that has no finding."""
    name, _, values = axis.partition("=")
    listed = ast.parse(values, mode="eval").body
    first = ast.get_source_segment(values, next(ast.iter_child_nodes(listed)))
    yield _prose("## An example\n\nThis cell runs the same code on torch and on Paddle.")
    yield _code(f"%%compare\n{name} = {first}\n{code}")


def _exercise(code: str, axis: str, differs: bool) -> Iterator[Cell]:
    """An exercise, and the cell for its answer."""
    yield _prose("## Your turn")
    hints = f"\n    hints={_HINTS!r}," if differs else ""
    yield _code(f"ck.exercise(\n    {quoted(code)},{hints}\n    {axis},\n)")
    start = code.replace("torch.", "paddle.")
    if not differs:  # or it would be the answer
        start = "".join(re.findall(r"(?m)^\w+ = paddle\.tensor\(.*\n", start)) + "None  # your code"
    yield _code(f"%%answer\n{start}")


def notebook(found: Findings) -> str:
    """A notebook as JSON, without outputs. Nothing is run."""
    card, examples = found.card, _examples(found)
    name = spelt(card.api)
    cells = [
        _prose(f"# `{name}` on Paddle"),
        _code("%load_ext compatkit\nimport compatkit as ck"),
        *_sections(examples),
    ]
    summary = [
        _prose(f"## Reference\n\nThis is all that compatkit knows about `{name}`."),
        _code(f"ck.known({name!r})"),
    ]
    if card.name and "exercise" in card.name:
        code, axis = card.name["exercise"]
        call = code.rpartition("\n")[2].partition("(")[0]
        cells += () if found else _first_call(code, axis)
        cells += _exercise(code, axis, any(call in each.code for each in _runnable(found)))
        cells += summary
    else:
        words = f"Replace the code below with a call of `{name}`, and run it on both frameworks."
        cells += [
            *summary,
            _prose(f"## Try it\n\n{words}"),
            _code("%%compare\ntorch.ones(2)"),
        ]
    cells = [{"id": f"cell-{number}", **cell} for number, cell in enumerate(cells)]
    header = {"metadata": {"kernelspec": _KERNEL}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps({"cells": cells, **header}, indent=1, ensure_ascii=False) + "\n"


def start(found: Findings, path: Path) -> None:
    """Writes an API's notebook, and never over a file."""
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already; choose another name with -o")
    with replacing(path) as partial:
        partial.write_text(notebook(found), "utf-8")
