"""`compatkit new API`: a notebook from an API's card."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, writes

from ..atlas.findings import Findings
from ..core.errors import UsageError
from ..core.record import Record
from ..core.storage import replacing
from ..knowledge.lookup import spelt
from ..views.export import quoted

_MAX_FINDINGS = 5
_KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}
_HINTS = [
    "Run the answer as it stands, and see where the two sides part.",
    "The card at the top has each cause, and Paddle code that matches.",
]


def _section(finding: Record) -> Iterator[Any]:
    case, labels = finding.case, finding.labels
    flags = "".join(f" --{name}" for name in ("grad", "distribution") if getattr(case, name))
    title = labels["finding"][0].upper() + labels["finding"][1:]
    yield new_markdown_cell(f"## {title}\n\n{labels['cause']}".replace("<", "&lt;"))
    side = f"\n# --- paddle\n{case.sides['paddle']}" if case.sides else ""
    yield new_code_cell(f"%%compare{flags} --expect {','.join(finding.aspects)}\n{case.code}{side}")
    if "paddle" in labels:
        yield new_markdown_cell("This Paddle code matches:")
        port = labels["paddle"].strip()
        yield new_code_cell(f"%%compare{flags} --expect same\n{case.code}\n# --- paddle\n{port}")


def _exercise(code: str, axis: str, differs: bool) -> Iterator[Any]:
    yield new_markdown_cell("## Your turn")
    hints = f"\n    hints={_HINTS!r}," if differs else ""
    yield new_code_cell(f"ck.exercise(\n    {quoted(code)},{hints}\n    {axis},\n)")
    start = code.replace("torch.", "paddle.")
    if not differs:  # or it would be the answer
        start = "".join(re.findall(r"(?m)^\w+ = paddle\.tensor\(.*\n", start)) + "None  # your code"
    yield new_code_cell(f"%%answer\n{start}")


def notebook(found: Findings) -> str:
    """A notebook as JSON, without outputs: a section for each cause but crashes and hangs."""
    card = found.card
    name = spelt(card.api)
    cells = [
        new_markdown_cell(f"# `{name}` on Paddle\n\nWhat the atlas knows of it, in short:"),
        new_code_cell(f"%load_ext compatkit\nimport compatkit as ck\n\nck.known({name!r})"),
    ]
    sound = [each for each in found if not {"crash", "hang"} & {*each.aspects}]
    firsts = {each.labels["cause"]: each for each in reversed(sound)}
    for finding in [each for each in sound if firsts[each.labels["cause"]] is each][:_MAX_FINDINGS]:
        cells += _section(finding)
    if card.name and "exercise" in card.name:
        code, axis = card.name["exercise"]
        call = code.rpartition("\n")[2].partition("(")[0]
        cells += _exercise(code, axis, any(call in each.code for each in sound))
    else:
        words = f"Put a call of `{name}` in the place of this one, to see it on both frameworks."
        cells += [
            new_markdown_cell(f"## Try it\n\n{words}"),
            new_code_cell("%%compare\ntorch.ones(2)"),
        ]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    return str(writes(new_notebook(cells=cells, metadata={"kernelspec": _KERNEL}))) + "\n"


def start(found: Findings, path: Path) -> None:
    """Writes an API's notebook, and never over a file."""
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already; choose another name with -o")
    with replacing(path) as partial:
        partial.write_text(notebook(found), "utf-8")
