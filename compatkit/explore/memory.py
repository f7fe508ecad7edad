"""`memory`: a result drawn over its memory, by its observed offset and strides."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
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
from ..preparing.namespace import notebook_case
from ..running.runner import run
from ..views import wording
from ..views.blocks import Block, Box, Boxes, Either, Gap, Sentence, Span
from .axes import check_used, split_keywords
from .origins import read_shapes

_MAX_RESULTS, _MAX_PLACES, _BUDGET, _MAX_ELEMENTS = 6, 64, 240, 100_000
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
    """Each element's place in memory."""
    places = np.full(node["shape"], node["offset"])
    for steps, stride in zip(np.indices(node["shape"], sparse=True), node["strides"]):
        places += steps * stride
    return places


def _contents(node: Node) -> dict[int, Any]:
    """The value at each place that the tensor covers."""
    return dict(zip(_places(node).ravel().tolist(), widen(to_array(node)).ravel().tolist()))


def _extent(node: Node) -> tuple[int, int]:
    """Ranks the variables that share some memory: the one that covers most of it is the base."""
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


def _listed(items: list[Any]) -> str:
    """The first twelve numbers."""
    words = ", ".join(map(wording.number, items[:12]))
    return f"{words}, …" if len(items) > 12 else words


def _box(layout: Layout, place: int) -> Box:
    here = np.argwhere(layout.places == place)
    names = [f"[{','.join(map(str, index))}]" for index in here[:3]]
    value = wording.number(layout.values[place], 3) if place in layout.values else "·"
    return Box(
        f"▸{place}" if place == layout.offset else str(place),
        value.removesuffix(".0"),
        names if len(here) <= 3 else [*names[:2], "…"],
    )


def _drawn(layout: Layout, most: int) -> Iterator[Block]:
    """At most `most` places as boxes: the first ones, or else those from the offset on."""
    first, end = min(0, *layout.values), max(layout.values) + 1
    start = first
    if layout.places.max() >= first + most:
        start = max(first, (layout.offset // layout.row - 1) * layout.row)
    boxes = [_box(layout, place) for place in range(start, min(end, start + most))]
    groups = [boxes[at : at + layout.row] for at in range(0, len(boxes), layout.row)]
    yield Boxes(groups, is_shared=bool(layout.base))
    if len(boxes) < end - first:
        yield Sentence(f"showing places {start} to {start + len(boxes) - 1}")


def _written(layout: Layout) -> Iterator[Block]:
    """The places of the first elements and their values, for the text."""
    places = layout.places.ravel()[:13].tolist()
    yield Sentence(f"    places {_listed(places)}")
    yield Sentence(f"    values {_listed([layout.values[place] for place in places])}")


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

    def blocks(self) -> Iterable[Block]:
        sides = self._sides()
        count = sum(bool(layout) for _, _, layout in sides)
        more: list[Block] = []
        for title, sentence, layout in sides:
            more.append(Sentence(sentence, title))
            if layout:
                most = min(_MAX_PLACES, _BUDGET // count)
                more.append(Either(text=_written(layout), html=_drawn(layout, most)))
        if count:
            more.append(Either(html=[Sentence(Span(_KEY, "faint")), Gap()]))
        shown = self._picture()
        shown.rows = []
        return shown.blocks(more=more)


def _sentence(seen: Observation, node: Node | None, layout: Layout | None) -> str:
    """Says what a side gave: a view of which variable, a copy, or an error."""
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
    case = notebook_case(code, targets, **options)
    check_used(case, shapes)
    drawn = Memory.of(run(case))
    if all(seen.result and not _tensors(seen) for seen in drawn.observations):
        raise UsageError("the snippet must end in the tensor to draw, or a tuple or dict of them")
    return drawn
