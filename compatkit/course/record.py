"""Runs a notebook and stores its outputs, so that a second run changes no byte."""

from __future__ import annotations

import importlib.metadata
import re
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from ..core.errors import UsageError
from ..views.saving import REDRAWN, WIDGET_VIEW
from .files import read

_FOOTER = "recorded-with"
_SPOILER = re.compile(r"\A(ck\.)?(quiz|exercise)\(\n.*\b(why|hints|solution)=", re.S)
"""A cell whose source gives its answer away. Collapsed, it shows its first line only."""


def _version(*packages: str) -> str:
    for package in packages:
        try:
            return f"{package} {importlib.metadata.version(package).partition('+')[0]}"
        except importlib.metadata.PackageNotFoundError:
            continue
    return f"no {packages[0]}"


def _keep(outputs: list[Any]) -> list[Any]:
    """Drops warnings and widgets' ids, which vary. A widget's first static forms stay."""
    outputs = [output for output in outputs if REDRAWN not in output.get("metadata", {})]
    for output in outputs:
        output.get("data", {}).pop(WIDGET_VIEW, None)
    return [output for output in outputs if output.get("name") != "stderr"]


def record(path: Path) -> bool:
    """Whether the file changed. A notebook that fails is left as it was."""
    notebook = read(path)
    before = path.read_text(encoding="utf-8", errors="replace")
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        timeout=600,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(path.parent)}},
    )
    try:
        client.execute()
    except CellExecutionError as error:
        raise UsageError(f"{path} failed, and was left as it was:\n{error}") from None
    notebook.cells = [cell for cell in notebook.cells if cell.get("id") != _FOOTER]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = _keep(cell.outputs)
            if _SPOILER.match(cell.source):
                cell.metadata.setdefault("jupyter", {})["source_hidden"] = True
    versions = f"{_version('torch')} and {_version('paddlepaddle', 'paddlepaddle-gpu')}"
    footer = f"---\n*The stored outputs come from {versions}.*"
    notebook.nbformat_minor = max(notebook.nbformat_minor, 5)
    notebook.cells.append(nbformat.v4.new_markdown_cell(footer, id=_FOOTER))
    notebook.metadata.pop("widgets", None)
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    after = nbformat.writes(notebook) + "\n"
    if after != before:
        path.write_text(after, encoding="utf-8", newline="\n")
    return bool(after != before)
