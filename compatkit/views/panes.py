"""What one side shows of one value: its kind, and as many of its numbers as fit."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..core.messages import Node
from ..core.outcome import Difference
from ..core.tensors import to_array, widen
from . import wording
from .grids import Cell, Grid, Window, describe_window, grids, window
from .values import Index, Side, Values

_ROOM, _ROOM_BY_A_DRAWING = 56, 27
"""The characters that a row of a matrix may take: two fit abreast on a laptop, one on a phone."""


@dataclass
class Pane:
    """One value, or one error, on one side."""

    heading: str
    grids: list[Grid] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    marked: bool = False
    """Whether the heading itself is part of the difference."""
    folded: tuple[str, str] | None = None
    """A title and a long text that varies by machine; the text form leaves it out."""


def value_pane(node: Node, against: list[Difference] | None = None, budget: int = 200) -> Pane:
    """Shows a value by itself. `against` is how it differs from the other sides."""
    pane = Pane(wording.kind_of(node))
    if "items" in node:
        pane.lines = [", ".join(map(wording.plain, node["items"]))] if node["items"] else []
    elif node["kind"] != "tensor":
        digits = [d.details["digits"] for d in against or () if "digits" in d.details]
        if node["kind"] not in ("None", "opaque", "module"):
            text = wording.plain(node, max(digits, default=wording.DIGITS))
            pane.grids = grids((), lambda _: Cell(text, bool(digits)))
    elif not node.get("data"):
        pane.lines = ["(no elements)" if "data" in node else "(unchanged)"]
    else:
        return paired_pane(Values("", {0: Side("", node, to_array(node))}), 0, budget)
    return pane


def paired_pane(values: Values, at: int, budget: int, exactly_at: Index | None = None) -> Pane:
    """One side's numbers around the elements that the text names, or in full at `exactly_at`."""
    node, shape = values.sides[at].node, values.reference.shape
    own = shape if values.is_list else tuple(node.get("shape", ()))
    pane = Pane(wording.kind_of(node))
    foci = [values.focus] if exactly_at is None else [exactly_at]
    windows: list[Window] = []
    for focus in values.named(at) or foci if exactly_at is None else foci:
        if any(all(s.start <= i < s.stop for s, i in zip(each, focus)) for each in windows):
            continue
        shown, cells = _fitted(values, focus, budget, exactly_at is not None)
        windows.append(shown)
        if own != shape:  # they differ only in axes of length 1
            kept = iter(part for part, length in zip(shown, shape) if length > 1)
            shown = tuple(next(kept) if length > 1 else slice(0, 1) for length in own)
        mine = cells[at].reshape([part.stop - part.start for part in shown])
        pane.grids += grids(shown, mine.__getitem__)
        pane.lines += filter(None, [describe_window(own, shown)])
    return pane


def _fitted(
    values: Values, focus: Index, budget: int, exact: bool
) -> tuple[Window, dict[int, np.ndarray]]:
    """The widest window in which every side's numbers fit, and each side's cells in it."""
    shape, columns = values.reference.shape, 16
    room, rows = (_ROOM_BY_A_DRAWING, 4) if values.is_large else (_ROOM, 8)
    while True:
        shown = window(shape, focus, budget, columns, rows)
        cells = _cells(values, shown, exact)
        columns = shown[-1].stop - shown[-1].start if shown else 1
        widths = [[len(cell.text) + 2 * cell.marked for cell in c.flat] for c in cells.values()]
        taken = (np.reshape(widths, (-1, columns)).max(0) + 1).sum()
        if len(shape) < 2 or columns == 1 or taken <= room:
            return shown, cells
        columns = max(min(columns - 1, int(columns * room / taken)), 1)
        rows = min(rows, 6)  # on a phone, such a window takes two blocks a side


def _cells(values: Values, shown: Window, exact: bool) -> dict[int, np.ndarray]:
    """Each side's cells in a window. One that differs gets the digits that show it."""
    parts = {at: np.asarray(side.array[shown]) for at, side in values.sides.items()}
    numbers = {at: widen(part).reshape(-1).tolist() for at, part in parts.items()}
    digits: dict[int, dict[int, int]] = {at: {} for at in parts}  # of the marked cells
    for at in values.differing:
        for i in np.flatnonzero(values.marked(at, shown)).tolist():
            digits[at][i] = wording.digits_to_tell(numbers[0][i], numbers[at][i])
            digits[0][i] = max(digits[0].get(i, 0), digits[at][i])
    found = {}
    for at, part in parts.items():
        texts = (
            wording.exact(part.flat[i])
            if exact
            else wording.number(n, digits[at].get(i, wording.DIGITS))
            for i, n in enumerate(numbers[at])
        )
        cells = [Cell(text, i in digits[at]) for i, text in enumerate(texts)]
        found[at] = np.array(cells, object).reshape(part.shape)
    return found
