"""`compatkit new OP`: a runnable notebook from an op's atlas findings."""

from __future__ import annotations

from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from ..atlas import known
from ..core.errors import UsageError
from ..views.export import quoted
from ..views.picture import headline

_MAX_FINDINGS = 8
_HINT = "Run the answer as it stands, and see in what the two sides part."
_KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def start(op: str, path: Path) -> None:
    findings = known(op)
    shown = findings[:_MAX_FINDINGS]
    cells = [
        new_markdown_cell(
            f"# `{op}`\n\nSay here what `{op}` does, and where a model uses it. "
            "The cells below start from what the atlas knows; run them to see it on your versions."
        ),
        new_code_cell("%load_ext compatkit\nimport compatkit as ck"),
        new_code_cell(f"ck.known({op!r})"),
    ]
    for finding in shown:
        flags = " --grad" * finding.case.grad + " --timeout 5" * ("hang" in finding.aspects)
        title = " in ".join(str(finding.labels[name]) for name in ("finding", "dtype"))
        cells.append(
            new_markdown_cell(f"## {title.capitalize()}\n\nIn the atlas: {headline(finding)}.")
        )
        cells.append(new_code_cell(f"%%compare{flags}\n{finding.code.strip()}"))
    if shown:
        code = quoted(shown[0].code.strip())
        options = ", grad=True" if shown[0].case.grad else ""
        cells += [
            new_markdown_cell(
                "## What to write in Paddle\n\n`fix()` gives `None` if it has no remedy."
            ),
            new_code_cell(f"snippet = {code}\nprint(ck.compare(snippet, timeout=5).fix())"),
            new_code_cell(f"ck.exercise(snippet, hints={_HINT!r}{options})"),
            new_code_cell(f"%%answer\n{shown[0].code.strip()}"),
            new_markdown_cell("## Try variations"),
            new_code_cell("ck.playground(snippet)"),
        ]
    cells.append(
        new_markdown_cell("## Measure it again\n\nThis runs PyTorch's own samples for the op.")
    )
    cells.append(new_code_cell(f"ck.atlas([{op!r}], ['float32'])"))
    text = nbformat.writes(new_notebook(cells=cells, metadata={"kernelspec": _KERNEL}))
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text + "\n")
    except FileExistsError:
        raise UsageError(f"{path} exists already; choose another name with -o") from None
