"""A pytest plugin that checks notebooks with strict nbval: `pytest -p compatkit.nbcheck`.

nbval collects the cells, compares outputs and reports. The cells are run as `record` runs them,
because nbval's own way differs from Jupyter's: it shows a value that ends in `;`, keeps what
`clear_output` removes, and misses a magic's error.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from nbval.plugin import IPyNbCell, IPyNbFile

from .course import kernel, outputs

_NBVAL_DEFAULT_TIMEOUT = 2000
_EXEMPT = "not compared"


def pytest_addoption(parser: pytest.Parser) -> None:
    words = "let notebooks write their files for real"
    parser.getgroup("compatkit").addoption("--keep-files", action="store_true", help=words)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    if not hasattr(option, "nbval"):
        raise pytest.UsageError("compatkit.nbcheck needs nbval: pip install nbval")
    option.nbval = option.nbval_lax = False  # or nbval would collect each notebook too
    if option.nbval_cell_timeout == _NBVAL_DEFAULT_TIMEOUT:
        option.nbval_cell_timeout = kernel.TIMEOUT
    if getattr(option, "dist", "no") == "load":  # or every worker would run the notebook
        option.dist = "loadfile"


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Any:
    return Notebook.from_parent(parent, path=file_path) if file_path.suffix == ".ipynb" else None


class Notebook(IPyNbFile):
    """A notebook under test. All its cells run once, before the first is checked."""

    def collect(self) -> Iterator[Cell]:
        items = list(super().collect())
        places = [at for at, cell in enumerate(self.nb.cells) if cell.cell_type == "code"]
        for item in items:
            cell = Cell.from_parent(
                self,
                name=item.name,
                cell_num=item.cell_num,
                cell=item.cell,
                options=kernel.options(item.cell),
            )
            cell.index = places[item.cell_num]
            yield cell

    def setup(self) -> None:
        self.setup_sanitize_files()
        self.skip_compare = ("output_type",)  # `comparable` has left out all that may vary
        option = self.config.option
        self.ran = kernel.run(
            self.nb,
            self.path.parent,
            keep_going=True,
            timeout=option.nbval_cell_timeout,
            kernel=option.nbval_kernel_name,
            keep_files=option.keep_files,
        )


class Cell(IPyNbCell):
    """One code cell, as a test of its stored outputs."""

    index: int
    """Its place among cells of all kinds."""

    def _exempt(self, reason: str) -> None:
        self.user_properties.append((_EXEMPT, reason))

    def runtest(self) -> None:
        """Fails if the cell raised, or gave other outputs than those stored."""
        if self.options["skip"]:
            self._exempt("not run, as it is marked to be skipped")
            pytest.skip("marked to be skipped")
        ran = self.parent.ran.get(self.index)
        if ran is None:
            self.raise_cell_error("Not run, as an earlier cell hung or killed the kernel.")
        self.test_outputs = ran.outputs
        if ran.failure:
            self.raise_cell_error("Cell execution caused an exception", ran.failure)
        if self.cell.source.strip() and self.cell.execution_count is None:
            self.raise_cell_error(
                "This cell has no stored output. Run `compatkit record` on the notebook."
            )
        self._compare(self.cell.outputs, ran.outputs)

    def _compare(self, stored: list[Any], fresh: list[Any]) -> None:
        """Compares as much of the outputs as the cell's tags allow."""
        tags = self.cell.metadata.get("tags", ())
        if not self.options["check"]:
            self._exempt("output not compared, as it is marked `nbval-ignore-output`")
        elif outputs.USES_GPU in tags and shutil.which("nvidia-smi"):
            self._exempt("output not compared, as it was stored without a GPU")
        elif outputs.VARIES in tags:
            self._exempt("only verdicts compared, as its output varied when it was recorded")
            was, now = outputs.verdicts(stored), outputs.verdicts(fresh)
            if was != now:
                self.raise_cell_error("Verdicts differ", f"stored: {was}\nnow:    {now}")
        else:
            widgets = not any(map(outputs.may_hold_input, stored))
            if not self.compare_outputs(*(outputs.comparable(o, widgets) for o in (fresh, stored))):
                self.raise_cell_error("Cell outputs differ", "\n".join(self.comparison_traceback))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Names every cell that passed without a full comparison."""
    stats = terminalreporter.stats
    lines = sorted(
        f"{report.nodeid}: {reason}"
        for report in (*stats.get("passed", ()), *stats.get("skipped", ()))
        for name, reason in getattr(report, "user_properties", ())
        if name == _EXEMPT
    )
    if lines:
        terminalreporter.section("cells that were not compared in full")
        terminalreporter.line("\n".join(lines))
