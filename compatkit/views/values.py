"""One value on several sides, as arrays whose elements pair up, with the judge's marks on them."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.messages import Node
from ..core.outcome import ASPECTS, Difference
from ..core.paths import RESULT
from ..core.record import Record
from ..core.syntax import parse
from ..core.tensors import NUMBERS, comparable, marks, to_array

Index = tuple[int, ...]
_CHUNK = 1 << 15
_LONG_LIST = 8


@dataclass
class Side:
    """One target's array for a value."""

    name: str
    node: Node
    array: np.ndarray
    """In the reference's shape."""
    rule: dict[str, Any] | None = None
    """The details of the difference from the reference, if the judge found one."""
    items: np.ndarray | None = None
    """Of a list: which items the judge found to differ."""


@dataclass
class Values:
    """One value on each side that has it in the reference's shape."""

    path: str
    sides: dict[int, Side]
    """By the target's position. The reference is always among them."""
    is_list: bool = False
    name: str = ""
    """What a drawing calls the value. See `name_of`."""

    @property
    def reference(self) -> np.ndarray:
        return self.sides[0].array

    @property
    def differing(self) -> list[int]:
        """The positions of the candidates that differ."""
        return [at for at, side in self.sides.items() if side.rule]

    def named(self, at: int = 0) -> list[Index]:
        """The elements that the sentences name for a side; for the reference, those of all."""
        rules = [side.rule for key, side in self.sides.items() if side.rule and at in (0, key)]
        return list(dict.fromkeys(tuple(rule["index"]) for rule in rules))

    @property
    def focus(self) -> Index:
        """The element to show first."""
        return next(iter(self.named()), (0,) * self.reference.ndim)

    def marked(self, at: int, part: Any = ...) -> np.ndarray:
        """Which elements of `array[part]` differ between a candidate and the reference."""
        side, ours = self.sides[at], np.asarray(self.reference[part])
        if side.items is not None:
            return np.asarray(side.items[part])
        if not side.rule or side.rule["count"] == side.array.size:
            return np.full(ours.shape, bool(side.rule))
        a, b = ours.reshape(-1), np.asarray(side.array[part]).reshape(-1)
        chunks = (slice(start, start + _CHUNK) for start in range(0, a.size, _CHUNK))
        return np.concatenate([marks(a[c], b[c], side.rule) for c in chunks]).reshape(ours.shape)

    @functools.cached_property
    def is_large(self) -> bool:
        """Whether a drawing says more than the numbers that fit."""
        longest = max(self.reference.shape, default=1)
        return len(self.sides) > 1 and (self.is_list or self.reference.size > 64 or longest > 16)


def is_series(nodes: Sequence[Node | None]) -> bool:
    """Whether these are long lists of numbers, such as losses, of one length and kind."""
    lists = [node.get("items", ()) if node["kind"] == "sequence" else () for node in nodes if node]
    if not nodes[0] or len(lists) < 2 or {len(items) for items in lists} != {len(lists[0])}:
        return False
    kinds = {
        item["dtype"] if item.get("data") and item["shape"] in ([], [1]) else item["kind"]
        for items in lists
        for item in items
    }
    return len(lists[0]) >= _LONG_LIST and len(kinds) == 1 and "float" in kinds.pop()


def item_differences(differences: list[Difference], path: str) -> dict[int, Difference]:
    """The differences in value between the items of the list at `path`, by position."""
    keys = ((d.path.removeprefix(f"{path}[")[:-1], d) for d in differences if _is_numeric(d))
    return {int(key): d for key, d in keys if d.path == f"{path}[{key}]" and key.isdigit()}


def _is_numeric(difference: Difference) -> bool:
    return difference.aspect in ASPECTS and "position" in difference.details


def _has_numbers(node: Node) -> bool:
    return bool(node.get("data")) or node["kind"] in NUMBERS


def name_of(record: Record, path: str) -> str:
    """A value's path, with the expression that the reference's code ends in for "result"."""
    code = record.case.code_for(record.case.targets[0])
    is_result = path.partition("[")[0] == RESULT and record.observations[0].has_value
    tree = parse(code) if is_result and record.case.language == "python" else None
    if not (tree and tree.body and isinstance(last := tree.body[-1], ast.Expr)):
        return path
    node, rest = last.value, path.removeprefix(RESULT)
    while rest and isinstance(node, (ast.Tuple, ast.List)):
        index, _, inner = rest[1:].partition("]")
        if any(isinstance(item, ast.Starred) for item in node.elts):
            break
        node, rest = node.elts[int(index)], inner
    binds_tightly = isinstance(node, (ast.Name, ast.Attribute, ast.Call, ast.Subscript))
    text = ast.unparse(node)
    return f"({text}){rest}" if rest and not binds_tightly else text + rest


def pair_up(record: Record, path: str, nodes: Sequence[Node | None]) -> Values | None:
    """Lines up the sides whose tensor, or list of numbers, has the reference's shape."""
    first, names = nodes[0], [seen.target for seen in record.observations]
    found = [[], *(outcome.differences for outcome in record.outcomes)]
    sides = {}
    if is_series(nodes):
        for at, node in enumerate(nodes):
            if node:
                array = np.array([to_array(item).item() for item in node["items"]], np.float64)
                items = item_differences(found[at], path)
                rule = {"index": [min(items)], "count": len(items)} if items else None
                mask = np.isin(np.arange(len(array)), list(items))
                sides[at] = Side(names[at], node, array, rule, mask)
        return Values(path, sides, is_list=True, name=name_of(record, path))
    if not first or not _has_numbers(first) or not any(node and node.get("data") for node in nodes):
        return None
    for at, node in enumerate(nodes):
        if node and _has_numbers(node):
            rules = (d.details for d in found[at] if d.path == path and "index" in d.details)
            if comparable(first, node):
                array = to_array(node).reshape(first.get("shape", ()))
                fitting = (rule for rule in rules if len(rule["index"]) == array.ndim)
                sides[at] = Side(names[at], node, array, next(fitting, None))
    return Values(path, sides, name=name_of(record, path))


def plane(shape: Sequence[int]) -> tuple[int, int, int | None]:
    """The axes to call rows and columns, and the axis of channels if there seems to be one.

    Two or more axes must be longer than 1.
    """
    long = [axis for axis, length in enumerate(shape) if length > 1]
    if len(long) > 2 and shape[long[-1]] == 3 and min(shape[long[-3]], shape[long[-2]]) >= 8:
        return long[-3], long[-2], long[-1]
    rows, columns = long[-2:]
    channels = (
        rows - 1 if rows and (len(shape) == 4 and rows == 2 or shape[rows - 1] == 3) else None
    )
    return rows, columns, channels
