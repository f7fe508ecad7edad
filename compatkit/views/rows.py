"""Chooses the values that a record's picture shows, and lines them up side by side."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ..core.messages import Node
from ..core.observation import Observation
from ..core.outcome import ASPECTS
from ..core.paths import PRINT, RESULT, of_gradient
from ..core.record import Record
from ..core.tensors import leaves, members
from ..judge.text import numbered
from ..judge.text import read as read_text
from . import wording
from .blocks import Row
from .panes import Pane, paired_pane, value_pane
from .values import is_series, pair_up

_MAX_ROWS, _MAX_PANES = 8, 6
_CELLS = 720
"""The most elements in one picture, which keeps its HTML under 100 KB."""
_CELLS_BY_A_DRAWING = 12
"""Of a matrix. A vector shows half as many, in one row."""


def _differs_in(name: str, paths: set[str]) -> bool:
    return any(path.startswith(name) for path in paths)


def _sections(record: Record, seen: Observation) -> dict[str, Node]:
    """The values of one side that are worth showing, by the paths that differences use."""
    if not seen.result:
        return {}
    by_variables = all(each.variables is not None for each in record.observations if each.result)
    shown = dict(seen.variables or {}) if by_variables else {}
    if seen.has_value or not by_variables:
        shown[RESULT] = seen.result
    differing = {
        difference.path for difference in record.differences if difference.aspect in ASPECTS
    }
    shown.update({name: node for name, node in seen.tensors.items() if name in differing})
    shown.update({name: node for name, node in seen.files.items() if _differs_in(name, differing)})
    values = read_text(seen.output, seen.version).values if seen.output else []
    for path, node in numbered(PRINT, values).items():
        if "data" in node and (by_variables or path in differing):
            shown[path] = node
    compared = record.observations[0].grads or seen.grads
    shown.update({of_gradient(name): node for name, node in seen.grads.items() if name in compared})
    for key, weight in seen.weights.items():
        label = record.observations[0].weights.get(key, weight)["label"]
        for path, node in ((label, weight["value"]), (of_gradient(label), weight["grad"])):
            if path in differing:
                shown[path] = node
    return shown


def _is_flat(node: Node) -> bool:
    """A short sequence of plain values, such as a shape, reads best on one line."""
    items = node.get("items", ())
    plain = all(item["kind"] != "tensor" and "items" not in item for item in items)
    return node["kind"] == "sequence" and plain and len(items) <= 16


def _align(path: str, nodes: list[Node | None]) -> Iterator[tuple[str, list[Node | None]]]:
    """Splits containers into one row per member for as long as the sides have one structure."""
    if is_series(nodes):
        yield path, nodes
        return
    inside = [members(node, path) if node else None for node in nodes]
    keys = [list(each or ()) for each, node in zip(inside, nodes) if node]
    if keys[0] and all(k == keys[0] for k in keys) and not all(_is_flat(n) for n in nodes if n):
        for key in keys[0]:
            yield from _align(key, [each[key] if each else None for each in inside])
    else:
        yield path, nodes


def aligned(record: Record) -> list[tuple[str, list[Node | None]]]:
    """Each value worth showing: its path, and its node on each side."""
    sections = [_sections(record, seen) for seen in record.observations]
    paths = dict.fromkeys(path for section in sections for path in section)
    rows = (row for path in paths for row in _align(path, [each.get(path) for each in sections]))
    return list(dict(rows).items())  # a tensor in a container is listed by itself too


def _row(record: Record, path: str, nodes: list[Node | None], budget: int) -> Row:
    """One value on each side, with at most `budget` of its elements."""
    found = [[d for d in outcome.differences if d.path == path] for outcome in record.outcomes]
    values = pair_up(record, path, nodes)
    drawn = values if values and values.is_large else None
    sides: list[list[Pane]] = []
    for at, node in enumerate(nodes):
        mine = found[at - 1] if at else [d for each in found for d in each]
        if node is None:
            sides.append([])
        elif values and at in values.sides:
            few = _CELLS_BY_A_DRAWING // (2 if values.reference.ndim == 1 else 1)
            room = min(budget, few) if drawn else budget
            sides.append([paired_pane(values, at, room)])
        elif node.get("items") and not _is_flat(node):
            inner = list(itertools.islice(leaves(node, ""), _MAX_PANES + 1))
            panes = [value_pane(leaf, None, budget // len(inner)) for _, leaf in inner[:_MAX_PANES]]
            for (key, _), pane in zip(inner, panes):
                pane.heading = f"{wording.shorten(key, 60)} {pane.heading}"
            if len(inner) > _MAX_PANES:
                panes.append(Pane("…"))
            sides.append([Pane(wording.kind_of(node)), *panes])
        else:
            sides.append([value_pane(node, mine, budget)])
        if sides[-1]:
            sides[-1][0].marked = any(d.aspect in ("shape", "dtype", "structure") for d in mine)
    return Row("" if path == RESULT else wording.shorten(path, 80), sides, drawn)


def _failure(record: Record, at: int) -> list[Pane]:
    """What a side shows in place of a result: its error, or how it ended."""
    seen = record.observations[at]
    if not seen.error:
        folded = ("its last output", seen.log) if seen.log.strip() else None
        return [] if seen.result else [Pane(seen.status, lines=[seen.reason], folded=folded)]
    error, lines = seen.error, [wording.error_sentence(seen.error)]
    source = (seen.code or record.case.code_for(record.case.targets[at])).split("\n")
    if error["line"] and error["line"] <= len(source):
        place = record.case.place(error["line"], record.case.targets[at])
        lines.append(f"{place}: {wording.shorten(source[error['line'] - 1].strip(), 160)}")
    if "source" in error:
        lines.append(wording.shorten(f"in {error['source']}", 200))
    full = f"{error['traceback']}{error['type']}: {error['message']}"
    return [Pane("raises", lines=lines, folded=("full error", full))]


def _printed(seen: Observation) -> list[Pane]:
    """The first lines that a side printed."""
    lines = seen.printed.splitlines()
    shown = [wording.shorten(line, 120) for line in lines[:6]]
    if len(lines) > 6:
        shown.append("…")
    folded = ("all that was kept", seen.printed[:4000]) if shown != lines else None
    return [Pane("", lines=shown, folded=folded)] if lines else []


def rows_of(record: Record) -> tuple[list[Row], int]:
    """The rows to show, and how many values were left out. Those that differ are kept first."""
    observations, values = record.observations, aligned(record)
    differing = {d.path for d in record.differences if d.aspect in ASPECTS}
    differing |= {path.rpartition("[")[0] for path in differing}  # a list is shown whole
    chosen = sorted(
        sorted(range(len(values)), key=lambda i: values[i][0] not in differing)[:_MAX_ROWS]
    )
    budget = min(200, _CELLS // (len(observations) * max(len(chosen), 1)))
    rows = [_row(record, *values[index], budget) for index in chosen]
    failures = [_failure(record, at) for at in range(len(observations))]
    if not rows:
        rows.append(Row("", failures))
    else:
        rows[0].sides = [failure or panes for failure, panes in zip(failures, rows[0].sides)]
    if any(seen.printed for seen in observations):
        rows.append(Row("printed", [_printed(seen) for seen in observations]))
    if any(seen.warnings for seen in observations):
        quiet = Pane("", lines=["no warning"])
        texts = ["\n".join(seen.warnings)[:2000] for seen in observations]
        rows.append(Row("", [[Pane("", folded=("warnings", t)) if t else quiet] for t in texts]))

    return rows, len(values) - len(chosen)
