"""Compares two value trees, leaf by leaf."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.tensors import NUMBERS, Tolerance, excess, mismatch, to_array, tolerance, widen
from ..views import wording
from ..worker.values import digest
from ..worker.wire import Node


@dataclass
class Difference:
    aspect: str
    """An aspect or a note."""
    text: str
    path: str = ""
    """The value it is about: "result", "result[1]", "x", "grad of x"."""
    details: dict[str, Any] = field(default_factory=dict)
    """For values: `count`, `position` (the first, row-major), `index` (the worst), `digits`,
    and for floats `rtol` and `atol`."""


def members(node: Node, path: str) -> dict[str, Node] | None:
    """A container's members by path, or None for a leaf."""
    if "items" not in node:
        return None
    keys = node.get("keys") or range(len(node["items"]))
    if node.get("attributes"):
        return {f"{path}.{key[1:-1]}": item for key, item in zip(node["keys"], node["items"])}
    return {f"{path}[{key}]": item for key, item in zip(keys, node["items"])}


@dataclass
class TreeDiff:
    """Collects what differs between the trees given to `compare`, and what cannot be known."""

    names: tuple[str, str]
    rtol: float | None = None
    atol: float | None = None
    arrays_are_tensors: bool = False
    """True against the numpy target, which has no tensors, gradients or Python-number results."""
    shared_names: frozenset[str] = frozenset()
    found: list[Difference] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def add(self, aspect: str, path: str, a: str, b: str) -> None:
        subject = "" if path == "result" else f"{path}: "
        text = f"{subject}{a} in {self.names[0]}, {b} in {self.names[1]}"
        self.found.append(Difference(aspect, text, path))

    def compare(self, a: Node, b: Node, path: str) -> None:
        kinds = a["kind"], b["kind"]
        # Data against a method is one side's property, as with `x.real`; that much is known.
        if "opaque" in kinds and (kinds[0] == kinds[1] or not any(map(_is_method, (a, b)))):
            opaque = a if a["kind"] == "opaque" else b
            self.doubts.append(f"{path} is a {opaque['value']}, which cannot be compared")
        elif kinds[0] != kinds[1]:
            numbers = all(
                kind in NUMBERS or not n.get("shape", 1) for kind, n in zip(kinds, (a, b))
            )
            if not (numbers and self.arrays_are_tensors and "tensor" in kinds):
                self.add("structure", path, _described(a), _described(b))
            if numbers:
                self._values(a, b, path)
        elif kinds[0] == "tensor":
            self._tensors(a, b, path)
        elif "items" in a:
            self._containers(a, b, path)
        elif kinds[0] in NUMBERS:
            self._values(a, b, path)
        elif a["value"] != b["value"]:
            aspect = "dtype" if kinds[0] == "dtype" else "value"
            self.add(aspect, path, wording.plain(a), wording.plain(b))

    def _containers(self, a: Node, b: Node, path: str) -> None:
        left, right = members(a, path) or {}, members(b, path) or {}
        if left.keys() != right.keys():
            if a["kind"] == "sequence":
                return self.add("structure", path, _described(a), _described(b))
            keys = (f"keys {wording.shorten(', '.join(n['keys']), 80) or 'none'}" for n in (a, b))
            self.add("structure", path, *keys)
        if a.get("container") != b.get("container"):
            self.add("container", path, f"a {a['container']}", f"a {b['container']}")
        for key, member in left.items():
            if key in right:
                self.compare(member, right[key], key)

    def _tensors(self, a: Node, b: Node, path: str) -> None:
        if a.get("sparse") != b.get("sparse") or (
            a.get("array") != b.get("array") and not self.arrays_are_tensors
        ):
            self.add("structure", path, _described(a), _described(b))
        if a["dtype"] != b["dtype"]:
            self.add("dtype", path, a["dtype"], b["dtype"])
        if a["shape"] != b["shape"]:
            self.add("shape", path, str(a["shape"]), str(b["shape"]))
        if comparable(a, b):
            self._values(a, b, path)
        if "aliases" in a and "aliases" in b:
            views = [[name for name in n["aliases"] if name in self.shared_names] for n in (a, b)]
            if views[0] != views[1]:
                only = [
                    [name for name in v if name not in views[1 - at]] for at, v in enumerate(views)
                ]
                words = (f"a view of {wording.join(v)}" if v else "a copy" for v in only)
                self.add("alias", path, *words)
        flags = a.get("requires_grad"), b.get("requires_grad")
        if None not in flags and flags[0] != flags[1]:
            self.add("requires_grad", path, *map(str, flags))

    def _values(self, a: Node, b: Node, path: str) -> None:
        if "digest" in a or "digest" in b:
            if len({n["digest"] if "digest" in n else digest(n["data"]) for n in (a, b)}) > 1:
                self.add("value", path, "some values", "other values")
            return None
        key = "data" if a["kind"] == "tensor" else "value"
        if a["kind"] == b["kind"] and a.get("dtype") == b.get("dtype") and a[key] == b[key]:
            return None
        left, right = to_array(a).reshape(-1), to_array(b).reshape(-1)
        if "O" in (left.dtype.kind, right.dtype.kind):  # an int beyond 64 bits
            return self.add("value", path, *(wording.number(v.tolist()[0]) for v in (left, right)))
        allowed = tolerance(a, b, self.rtol, self.atol)
        if not (found := mismatch(left, right, allowed)):
            return None
        shape = a.get("shape", [])
        pair = [widen(side[found.worst : found.worst + 1]).item() for side in (left, right)]
        digits = wording.digits_to_tell(*pair)
        index = [int(at) for at in np.unravel_index(found.worst, shape)]
        self.add("value", path, *(wording.number(value, digits) for value in pair))
        difference = self.found[-1]
        if shape:
            subject = "" if path == "result" else f"{path}: "
            difference.text = (
                f"{subject}{found.total:,} of {wording.count(left.size, 'element')} "
                f"{'differs' if found.total == 1 else 'differ'}; worst at {index}: "
                f"{difference.text.removeprefix(subject)}"
            )
        if allowed and math.isfinite(found.gap):
            rule = f"rtol {allowed.rtol:g}, atol {allowed.atol:g}" if any(allowed) else "exact"
            difference.text += f" (off by {found.gap:.3g}; tolerance {rule})"
        difference.details = {
            "count": found.total,
            "position": found.first,
            "index": index,
            "digits": digits,
        }
        difference.details.update(allowed._asdict() if allowed else {})


def comparable(a: Node, b: Node) -> bool:
    """Whether two tensors' elements pair up: equal shapes, but for axes of length 1."""
    left, right = ([n for n in node.get("shape", ()) if n != 1] for node in (a, b))
    return left == right


def marks(a: np.ndarray, b: np.ndarray, details: dict[str, Any]) -> np.ndarray:
    """Which of these elements count as different, by the rule that a Difference applied."""
    allowed = Tolerance(details["rtol"], details["atol"]) if "rtol" in details else None
    return np.asarray(excess(a, b, allowed) != 0)


def _is_method(node: Node) -> bool:
    return bool(node["kind"] == "opaque" and node["value"].endswith("method"))


def _described(node: Node) -> str:
    kind = wording.kind_of(node)
    if node["kind"] == "tensor":
        return f"{'an array' if node.get('array') else 'a tensor'} {kind}"
    if node["kind"] in NUMBERS:
        return f"a Python {kind}"
    return kind if kind == "None" else f"a {kind}"
