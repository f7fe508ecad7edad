"""Declares what the probe is told about the library that it must call."""

from __future__ import annotations

from typing import TypedDict

from ...core.messages import Error

COLUMNS = 10_000
"""A line number in a built library is `line * COLUMNS + column`, as addr2line has no columns."""

Place = tuple[int, int]
"""A line, and a column in bytes."""


class Build(TypedDict, total=False):
    """What became of a cell: a `library` with its `symbol`, an `error`, or `unavailable`."""

    library: str
    symbol: str
    error: Error
    unavailable: str
    root: str
    """The folder of the framework that it was built against."""


class _Test(Build, total=False):
    test: str
    """In a file of tests, the one to run; empty to list them."""
    branches: dict[str, list[tuple[int, int]]]
    """The lines around each branch of an #if, by file."""
    file: str
    """The file that has the test."""
    lines: tuple[int, int]
    """The test's first and last line."""


class Tool(_Test):
    """The settings of the probe `library`."""

    name: str
    code: str
    """The Python that stands for the cell: `result`."""
    text: str
    """The user's C++."""
    bare: str
    """The same without its comments and literals."""
    asserts: bool
    """Whether it has googletest's assertions."""
    by_order: bool
    """Whether to name their values by number, as two texts have no lines in common."""
    calls: dict[Place, Place]
    """The place of each ")" by that of its "("."""
