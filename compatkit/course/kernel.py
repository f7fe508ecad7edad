"""Runs a notebook in a new kernel. `record` and `check` both use it, so they see the same."""

from __future__ import annotations

import contextlib
import copy
import itertools
import json
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbval.kernel import CURRENT_ENV_KERNEL_NAME, NbvalKernelspecManager
from nbval.plugin import coalesce_streams, find_comment_markers, find_metadata_tags

from ..running import pool
from ..views.saving import REDRAWN, WIDGET_VIEW
from ..worker.files import root_in

TIMEOUT = 600
"""Seconds for one cell."""

_PRIVATE_KERNEL = """
import os, sys
del sys.path[0]  # IPython puts the folder back, once it has loaded
from compatkit.worker.files import FILES
shared = []
if sys.platform == "linux":
    from compatkit.cpp import cache
    shared.append(str(cache.folder()))
FILES.protect(sys.argv.pop(1), shared)
from ipykernel.kernelapp import launch_new_instance
launch_new_instance()
"""


class _Kernels(NbvalKernelspecManager):
    """With a `scratch` folder, this interpreter's kernel keeps the files that it writes there."""

    scratch = ""

    def get_kernel_spec(self, kernel_name: str) -> Any:
        spec = super().get_kernel_spec(kernel_name)
        if self.scratch and kernel_name == CURRENT_ENV_KERNEL_NAME:
            spec.argv = [sys.executable, "-c", _PRIVATE_KERNEL, self.scratch]
            spec.argv += "-f", "{connection_file}", "--HistoryManager.hist_file=:memory:"
        return spec


class Ran(NamedTuple):
    """What one cell gave. `failure` is empty if it ran to its end."""

    outputs: list[Any]
    execution_count: int | None
    failure: str = ""


def options(cell: Any) -> dict[str, bool]:
    """What a cell's tags and comments ask of nbval. nbclient's tag for a skip counts too."""
    skip = "skip-execution" in cell.metadata.get("tags", ())
    asked = [*find_metadata_tags(cell.metadata), *find_comment_markers(cell.source)]
    return {"check": True, "check_exception": False, "skip": skip, **dict(asked)}


def _kept(outputs: list[Any]) -> list[Any]:
    """Drops warnings and widgets' ids, which vary, and joins the pieces of a stream."""
    outputs = [
        output
        for output in outputs
        if output.get("name") != "stderr" and REDRAWN not in output.get("metadata", {})
    ]
    for output in outputs:
        output.get("data", {}).pop(WIDGET_VIEW, None)
    runs = itertools.groupby(outputs, lambda output: output.output_type)
    return [output for _, pieces in runs for output in coalesce_streams(list(pieces))]


def _with_public_paths(cells: Any, scratch: str) -> Any:
    """A printed working directory is the user's, and not its private counterpart."""
    root = json.dumps(root_in(scratch))[1:-1]
    return nbformat.from_dict(json.loads(json.dumps(cells).replace(root, ""))) if scratch else cells


def run(
    notebook: Any,
    folder: Path,
    keep_going: bool = False,
    timeout: float = TIMEOUT,
    kernel: str | None = None,
    keep_files: bool = False,
) -> dict[int, Ran]:
    """What each code cell gave, by its index. A cell that was skipped or not reached is absent.

    The kernel is this interpreter's, unless one is named. `keep_going` goes on after an exception.
    What the cells write is discarded, unless `keep_files` is set or a kernel is named.
    """
    notebook = copy.deepcopy(notebook)
    client = NotebookClient(
        notebook, kernel_name=kernel or CURRENT_ENV_KERNEL_NAME, timeout=math.ceil(timeout)
    )
    client.create_kernel_manager().kernel_spec_manager = kernels = _Kernels()
    failures = {}
    # Under pytest, ipykernel would leave out what native code and subprocesses print.
    env = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with contextlib.ExitStack() as stack:
        if not keep_files:
            kernels.scratch = stack.enter_context(pool.guard().private_folder())
        stack.enter_context(client.setup_kernel(cwd=str(folder), env=env, **quiet))
        for index, cell in enumerate(notebook.cells):
            if cell.cell_type != "code" or options(cell)["skip"]:
                continue
            failures[index], cell.outputs, cell.execution_count = "", [], None
            client.allow_errors = options(cell)["check_exception"]
            try:
                client.execute_cell(cell, index, client.code_cells_executed + 1)
            except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
                failures[index] = str(error)
                if not (keep_going and isinstance(error, CellExecutionError)):
                    break
    # Read only now, as a later cell can update an earlier one's display.
    cells = _with_public_paths(notebook.cells, kernels.scratch)
    return {
        index: Ran(_kept(cells[index].outputs), cells[index].execution_count, failure)
        for index, failure in failures.items()
    }
