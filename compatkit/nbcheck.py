"""A pytest plugin that turns on strict nbval with our settings: `pytest -p compatkit.nbcheck`."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

_NBVAL_DEFAULT_TIMEOUT = 2000


def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    if not hasattr(option, "nbval"):
        raise pytest.UsageError("compatkit.nbcheck needs nbval: pip install nbval")
    option.nbval = True
    option.nbval_current_env = not option.nbval_kernel_name
    if option.nbval_cell_timeout == _NBVAL_DEFAULT_TIMEOUT:
        option.nbval_cell_timeout = 300
    if getattr(option, "dist", "no") == "load":  # a notebook's cells must share one kernel
        option.dist = "loadfile"


def pytest_collectstart(collector: Any) -> None:
    """The text form holds the whole verdict; HTML adds versions, and stderr warnings."""
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "stderr")
        collector.sanitize_patterns[r"\bIn\[\d+\]"] = "In[]"  # nbval does not count cells


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: Any) -> Generator[None, object, object]:
    """nbval passes a cell that has no stored run, without comparing anything. We do not."""
    outcome = yield
    cell = getattr(item, "cell", None)
    if cell is not None and cell.source.strip() and cell.execution_count is None:
        item.raise_cell_error(
            "This cell has no stored output. Run `compatkit record` on the notebook."
        )
    return outcome
