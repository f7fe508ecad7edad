"""`memory`: a result drawn over its memory, by its observed offset and strides."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..comparison import Comparison
from ..core.errors import UsageError
from ..core.messages import Node
from ..core.observation import Observation
from ..core.targets import DEFAULT, Targets
from ..core.tensors import leaves, to_array, widen
from ..core.wire import ITEMSIZE
from ..preparing.make import make_case
from ..running.runner import run
from ..views import html, text, wording
from ..views.picture import Picture
from .axes import check_used, split_keywords
from .origins import read_shapes

_MAX_RESULTS, _MAX_PLACES, _BUDGET, _MAX_ELEMENTS = 6, 64, 240, 100_000
_VIEW = "background-color:rgba(0,114,178,0.3);border:1px solid rgb(0,114,178)"
_COPY = "background-color:rgba(0,158,115,0.2);border:1px dashed rgb(0,158,115)"
_UNUSED = "border:1px solid rgba(128,128,128,0.4);color:rgb(128,128,128)"
_BOX = "text-align:center;vertical-align:top;padding:2px;min-width:30px"
_KEY = (
    "A box is one place in memory: its number, its value, and the elements of the result that lie "
    "there. ▸ is the offset."
)


@dataclass
class Layout:
    """Where one tensor of a result lies, on one side. Places count elements."""

    base: str | None
    """The variable whose memory it shares, if any."""
    offset: int
    strides: list[int]
    places: np.ndarray
    """For each element, its place in memory."""
    values: dict[int, Any] = field(repr=False)
    """What was seen at each place."""
    row: int = field(repr=False)
    """How many places to draw together."""


def _places(node: Node) -> np.ndarray:
    places = np.full(node["shape"], node["offset"])
    for steps, stride in zip(np.indices(node["shape"], sparse=True), node["strides"]):
        places += steps * stride
    return places


def _contents(node: Node) -> dict[int, Any]:
    return dict(zip(_places(node).ravel().tolist(), widen(to_array(node)).ravel().tolist()))


def _extent(node: Node) -> tuple[int, int]:
    """Its elements, less those that `expand` repeats; and of two alike, the one with no repeats."""
    strides = node.get("strides") or [1] * len(node["shape"])
    distinct = math.prod(length for length, stride in zip(node["shape"], strides) if stride)
    return distinct, -math.prod(node["shape"])


def _layout(node: Node, seen: Observation) -> Layout:
    shared = {name: seen.tensors.get(name, node) for name in node.get("aliases", ())}
    base = max(shared, key=lambda name: _extent(shared[name]), default=None)
    values: dict[int, Any] = {}
    for other in (*shared.values(), node):
        if _is_drawable(other) and ITEMSIZE[other["dtype"]] == ITEMSIZE[node["dtype"]]:
            values |= _contents({**other, "dtype": node["dtype"]})  # as the result would read it
    row = ((shared[base] if base else node)["shape"] or [1])[-1]
    row = next((n for n in (row, 5, 4, 3) if 1 < n <= 6 and not row % n), 4)
    return Layout(base, node["offset"], list(node["strides"]), _places(node), values, row)


def _is_drawable(node: Node) -> bool:
    has_layout = "strides" in node and bool(node.get("data"))
    return has_layout and math.prod(node["shape"]) <= _MAX_ELEMENTS


def _tensors(seen: Observation) -> dict[str, Node]:
    found = leaves(seen.result, "result") if seen.result else ()
    return {path: node for path, node in found if node["kind"] == "tensor"}


def _listed(items: np.ndarray) -> str:
    words = [wording.number(item) for item in items.ravel()[:12].tolist()]
    return ", ".join(words) + ", …" * (items.size > 12)


def _strip(layout: Layout, shown: range, style: str) -> str:
    """Small tables, so that the memory wraps like a line of text."""
    flat = layout.places.ravel()
    tables = []
    for start in shown[:: layout.row]:
        boxes = []
        for place in range(start, min(start + layout.row, shown.stop)):
            here = np.flatnonzero(flat == place)
            indices = (np.unravel_index(at, layout.places.shape) for at in here[:3])
            names = [f"[{','.join(map(str, index))}]" for index in indices]
            index = "<br>".join(names if here.size <= 3 else [*names[:2], "…"]) or "&nbsp;"
            value = wording.number(layout.values[place], 3) if place in layout.values else "·"
            value = value.removesuffix(".0")
            value = f"<b>{value}</b>" if here.size else value
            start_mark = "▸" if place == layout.offset else ""
            boxes.append(
                f'<td style="{style if here.size else _UNUSED};{_BOX}">{start_mark}{place}<br>'
                f'<span style="font-size:14px">{value}</span><br>{index}</td>'
            )
        tables.append(
            '<div style="display:inline-block;vertical-align:top;margin:2px 4px 2px 0">'
            '<table style="margin:0;font-size:10px;font-family:monospace;line-height:1.3">'
            f'<tr style="background-color:rgba(0,0,0,0)">{"".join(boxes)}</tr></table></div>'
        )
    return f"<div>{''.join(tables)}</div>"


class Memory(Comparison):
    """A Comparison that displays each side's result over its memory."""

    @property
    def layouts(self) -> dict[str, dict[str, Layout]]:
        """By target and path ("result", "result[1]"), for the tensors that have a layout."""
        return {
            seen.target: {
                path: _layout(node, seen)
                for path, node in _tensors(seen).items()
                if _is_drawable(node)
            }
            for seen in self.observations
        }

    def _sides(self) -> list[tuple[str, str, Layout | None]]:
        """For each tensor and side: a title, a sentence, and what there is to draw."""
        found = [_tensors(seen) for seen in self.observations]
        paths = list(dict.fromkeys(path for each in found for path in each)) or ["result"]
        sides = []
        for path in paths[:_MAX_RESULTS]:
            for seen, tensors in zip(self.observations, found):
                node = tensors.get(path)
                layout = _layout(node, seen) if node and _is_drawable(node) else None
                if node or seen.result or path == paths[0]:
                    title = seen.target if path == "result" else f"{path} in {seen.target}"
                    sides.append((title, _sentence(seen, node, layout), layout))
        if rest := paths[_MAX_RESULTS:]:
            sides.append(("not shown", wording.count(len(rest), "more tensor"), None))
        return sides

    def _picture(self) -> Picture:
        shown = super()._picture()
        shown.rows = []
        return shown

    def __str__(self) -> str:
        lines = []
        for title, sentence, layout in self._sides():
            lines.append(f"{title}: {sentence}")
            if layout:
                held = np.array([layout.values[p] for p in layout.places.ravel()[:13].tolist()])
                lines += [f"    places {_listed(layout.places)}", f"    values {_listed(held)}"]
        return text.paint(self._picture(), lines)

    def _repr_html_(self) -> str:
        sides = self._sides()
        drawn = [layout for _, _, layout in sides if layout]
        most = min(_MAX_PLACES, _BUDGET // (len(drawn) or 1))
        parts = []
        for title, sentence, layout in sides:
            parts.append(f'<div style="margin-top:6px">{html.sentences([(title, sentence)])}</div>')
            if not layout:
                continue
            first, end = min(0, *layout.values), max(layout.values) + 1
            start = first
            if layout.places.max() >= first + most:
                start = max(first, (layout.offset // layout.row - 1) * layout.row)
            shown = range(start, min(end, start + most))
            parts.append(_strip(layout, shown, _VIEW if layout.base else _COPY))
            if len(shown) < end - first:
                parts.append(f"<div>showing places {start} to {shown[-1]}</div>")
        if drawn:
            parts.append(f'<div style="{html.FAINT};margin-bottom:6px">{_KEY}</div>')
        return html.paint(self._picture(), more="".join(parts))


def _sentence(seen: Observation, node: Node | None, layout: Layout | None) -> str:
    if seen.error:
        return f"raises {wording.error_sentence(seen.error)}"
    if not node:
        return "no such tensor" if seen.result else seen.reason
    kind = wording.kind_of(node)
    if not layout:
        if "strides" not in node:
            return f"{kind}, which has no offset or strides here"
        return f"{kind}, with {'too many' if node.get('data') else 'no'} elements to draw"
    what = "a copy, in memory of its own" if seen.tensors else "in memory that no variable shares"
    if layout.base:
        base = seen.tensors.get(layout.base, node)
        is_whole = all(base.get(key) == node.get(key) for key in ("shape", "strides", "offset"))
        what = f"{'the whole' if is_whole else 'a view'} of {layout.base}"
    return f"{kind}, {what}: offset {layout.offset}, strides {layout.strides}"


def memory(code: str, /, targets: Targets = DEFAULT, **keywords: Any) -> Memory:
    """Draws a view over its memory, on each side: `memory("x[1:].narrow(1, 2, 2)", x=(4, 5))`.

    Each keyword that is not an option of `compare` gives the shape of a float32 input, whose
    values count 0, 1, 2, ... along its memory.
    """
    options, given = split_keywords(keywords)
    shapes = read_shapes(given)
    counting = {
        name: np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
        for name, shape in shapes.items()
    }
    options["inputs"] = {**(options.get("inputs") or {}), **counting}
    case = make_case(code, targets, **options)
    check_used(case, shapes)
    drawn = Memory.of(run(case))
    if all(seen.result and not _tensors(seen) for seen in drawn.observations):
        raise UsageError("the snippet must end in the tensor to draw, or a tuple or dict of them")
    return drawn
