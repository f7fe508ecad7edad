"""Cuts a tensor down to numbered grids that fit on a page, around a chosen element."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass
class Cell:
    """One element as it is shown, and whether it is marked as differing."""

    text: str
    marked: bool = False
    shade: str = ""
    """A CSS background colour. It never carries information that the text lacks."""


@dataclass
class Grid:
    """A matrix of cells, or one row of them, with their indices."""

    caption: str
    rows: list[str]
    """Row numbers; empty below rank 2."""
    columns: list[str]
    cells: list[list[Cell]]


Window = tuple[slice, ...]


def window(
    shape: Sequence[int], focus: Sequence[int], budget: int, columns: int = 16, rows: int = 8
) -> Window:
    """Chooses the part of a tensor to show: about `budget` elements, `focus` among them."""
    sizes = [1] * len(shape)
    for axis in reversed(range(len(shape))):
        place = len(shape) - 1 - axis
        most = (columns, rows)[place] if place < 2 else 4
        room = budget // int(np.prod(sizes))
        if place == 0 and len(shape) > 1:
            room = max(room // min(shape[-2], 4), 1)
        if place >= 2:
            slices = 4 if sizes[-1] * sizes[-2] <= 12 else 2
            room = min(room, slices // int(np.prod(sizes[:-2])))
        sizes[axis] = max(min(shape[axis], most, room), 1)
    starts = (
        0 if at < size else min(at - size // 2, length - size)
        for at, size, length in zip(focus, sizes, shape)
    )
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes))


def describe_window(shape: Sequence[int], shown: Window) -> str:
    """Such as "showing [0:10, 495:505]"; empty if everything is shown."""
    if all(part.stop - part.start == length for part, length in zip(shown, shape)):
        return ""
    return f"showing [{', '.join(f'{part.start}:{part.stop}' for part in shown)}]"


def grids(shown: Window, cell: Callable[[tuple[int, ...]], Cell]) -> list[Grid]:
    """Lays a window out as matrices. `cell` is given positions within the window."""
    spans = [range(part.stop - part.start) for part in shown]
    numbers = [[str(part.start + at) for at in span] for part, span in zip(shown, spans)]
    if not shown:
        return [Grid("", [], [], [[cell(())]])]
    if len(shown) == 1:
        return [Grid("", [], numbers[0], [[cell((at,)) for at in spans[0]]])]
    return [
        Grid(
            f"[{', '.join(n[at] for n, at in zip(numbers, outer))}, :, :]" if outer else "",
            numbers[-2],
            numbers[-1],
            [[cell((*outer, row, column)) for column in spans[-1]] for row in spans[-2]],
        )
        for outer in itertools.product(*spans[:-2])
    ]
