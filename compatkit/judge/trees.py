"""Compares two value trees, leaf by leaf."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..core.messages import Node
from ..core.outcome import ASPECTS, Difference, Doubt
from ..core.tensors import (
    NUMBERS,
    Tolerance,
    comparable,
    is_well_within,
    largest,
    members,
    mismatch,
    to_array,
    tolerance,
    widen,
)
from ..views import wording
from ..views.reasons import sentence
from ..worker.values import digest
from . import text
from .verdicts import doubt


class Suspect(NamedTuple):
    """Floats within the tolerance, but far apart for their size."""

    aspect: str
    allowed: Tolerance
    """A tolerance that they do not meet."""
    worst: int


@dataclass
class TreeDiff:
    """Collects what differs between the trees given to `compare`, and what cannot be known."""

    names: tuple[str, str] = ("", "")
    rtol: float | None = None
    atol: float | None = None
    arrays_are_tensors: bool = False
    """True against the numpy target, which has no tensors, gradients or Python-number results."""
    same_code: bool = True
    same_device: bool = True
    versions: tuple[str, str] = ("", "")
    shared_names: frozenset[str] = frozenset()
    found: list[Difference] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    suspects: dict[str, Suspect] = field(default_factory=dict)
    pairs: dict[str, tuple[Node, Node]] = field(default_factory=dict)
    """All that was compared, by path."""
    _is_final: bool = False

    def report(self, aspect: str, reason: str, path: str = "", **data: Any) -> Difference:
        subject = "" if path == "result" else f"{path}: "
        words = sentence(reason, {"subject": subject, **data}, self.names)
        self.found.append(Difference(aspect, words, path, {}, reason, data))
        return self.found[-1]

    def add(self, aspect: str, path: str, left: str, right: str) -> None:
        self.report(aspect, "pair", path, left=left, right=right)

    def doubt(self, reason: str, **data: Any) -> None:
        self.doubts.append(doubt(reason, self.names, **data))

    def apart(self, a: Node, b: Node, path: str, aspect: str = "") -> list[Difference]:
        """What differs between two nodes, notes aside, without recording it."""
        start, suspects = len(self.found), set(self.suspects)
        self.compare(a, b, path)
        found, self.found[start:] = [d for d in self.found[start:] if d.aspect in ASPECTS], []
        for difference in found if aspect else ():
            difference.aspect = aspect
        for new in self.suspects.keys() - suspects if aspect else ():
            self.suspects[new] = self.suspects[new]._replace(aspect=aspect)
        return found

    def as_doubts(self, a: Node, b: Node, path: str, reason: str) -> None:
        """For values that need not agree. A gap that may be rounding is left to be asked about."""
        for difference in self.apart(a, b, path):
            self.found.append(difference)
            difference.data["excuse"] = reason

    def compare_final(self, a: Node, b: Node) -> None:
        """For the value that the code ends in. All of it counts, even a function."""
        self._is_final = True
        self.compare(a, b, "result")
        self._is_final = False

    def compare(self, a: Node, b: Node, path: str) -> None:
        self.pairs[path] = a, b
        kinds = a["kind"], b["kind"]
        # Data against a method is one side's property, as with `x.real`; that much is known.
        if "opaque" in kinds and (kinds[0] == kinds[1] or not any(map(_is_method, (a, b)))):
            opaque = a if a["kind"] == "opaque" else b
            is_equal = "digest" in opaque and a == b
            if not is_equal and (self._is_final or not (a.get("inert") and b.get("inert"))):
                self.doubt("opaque", name=path, kind=opaque["value"])
        elif "text" in kinds and set(kinds) <= {"text", "str"}:
            self._texts(a, b, path)
        elif kinds[0] != kinds[1]:
            self._kinds(a, b, path)
        elif kinds[0] == "tensor":
            self._tensors(a, b, path)
        elif a.get("loose") or b.get("loose"):
            self.as_doubts({**a, "loose": False}, {**b, "loose": False}, path, "internals")
        elif "items" in a:
            self._containers(a, b, path)
        elif kinds[0] in NUMBERS:
            self._values(a, b, path)
        elif a["value"] != b["value"] and (kinds[0] != "device" or self.same_device):
            aspect = "dtype" if kinds[0] == "dtype" else "value"
            self.add(aspect, path, wording.plain(a), wording.plain(b))

    def _kinds(self, a: Node, b: Node, path: str) -> None:
        numbers = all(n["kind"] in NUMBERS or n.get("shape") == [] for n in (a, b))
        in_text = "step" in a or "step" in b  # which does not tell a tensor from a number
        if not (
            numbers
            and (in_text or (self.arrays_are_tensors and "tensor" in (a["kind"], b["kind"])))
        ):
            self.add("structure", path, _described(a), _described(b))
        if numbers:
            self._values(a, b, path)

    def _containers(self, a: Node, b: Node, path: str) -> None:
        left, right = members(a, path) or {}, members(b, path) or {}
        if left.keys() != right.keys():
            if a["kind"] == "sequence":
                return self.add("structure", path, _described(a), _described(b))
            if self.same_code or not a.get("attributes"):
                keys = (
                    f"keys {wording.shorten(', '.join(n['keys']), 80) or 'none'}" for n in (a, b)
                )
                self.add("structure", path, *keys)
            else:
                self.lacking(key for key in left if key not in right)
        if a.get("container") != b.get("container"):
            self.add("container", path, f"a {a['container']}", f"a {b['container']}")
        for key, member in left.items():
            if key in right:
                self.compare(member, right[key], key)

    def lacking(self, names: Iterable[str]) -> None:
        """Hand-written code may have values of its own, but must have the reference's."""
        if names := list(names):
            self.doubt("absent", names=wording.join(names, last="or"))

    def _texts(self, a: Node, b: Node, path: str) -> None:
        left, right = (text.read(node, version) for node, version in zip((a, b), self.versions))
        parting = text.parting(left, right if self.same_code else text.without_extras(right, left))
        before = text.numbered(path, left.values[: parting.values] if parting else left.values)
        for (name, ours), (_, theirs) in zip(before.items(), right.values):
            if not self.same_code and text.rounds_to(ours, theirs):
                self.doubt("digits", name=name)
            else:
                self.compare(ours, theirs, name)
        name = "the printed text" if path == "print" else path
        if parting and self.same_code and parting.is_users:
            self.report("value", "text", path, left=parting.left, right=parting.right)
        elif parting:
            self.doubt("wording", name=name, left=parting.left, right=parting.right)
        elif a.get("digest") != b.get("digest"):
            self.doubt("too-long", name=name)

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
                words = (f"shares memory with {wording.join(v)}" if v else "unshared" for v in only)
                self.add("alias", path, *words)
        flags = a.get("requires_grad"), b.get("requires_grad")
        if None not in flags and flags[0] != flags[1]:
            self.add("requires_grad", path, *map(str, flags))

    def _values(self, a: Node, b: Node, path: str) -> None:
        if "digest" in a or "digest" in b:
            if len({n["digest"] if "digest" in n else digest(n["data"]) for n in (a, b)}) == 1:
                return None
            if a.get("changed") != b.get("changed"):
                return self.add("value", path, "some values", "other values")
            return self.doubt("too-large", name=path)
        given = [n["data"] if n["kind"] == "tensor" else n["value"] for n in (a, b)]
        if a["kind"] == b["kind"] and a.get("dtype") == b.get("dtype") and given[0] == given[1]:
            return None
        left, right = to_array(a), to_array(b)
        if "O" in (left.dtype.kind, right.dtype.kind):  # an int beyond 64 bits
            return self.add("value", path, *(wording.number(v.item()) for v in (left, right)))
        allowed = tolerance(a, b, self.rtol, self.atol)
        if allowed and is_well_within(left, right, allowed):
            return None
        if (
            self.beyond(a, b, path, allowed)
            or not allowed
            or (self.rtol, self.atol) != (None, None)
        ):
            return None
        for_its_size = Tolerance(0, allowed.rtol * largest(left))
        if found := mismatch(left, right, for_its_size):
            self.suspects[path] = Suspect("value", for_its_size, found.worst)

    def beyond(self, a: Node, b: Node, path: str, allowed: Tolerance | None) -> Difference | None:
        """Reports the elements that are further apart than `allowed`."""
        left, right = to_array(a).reshape(-1), to_array(b).reshape(-1)
        if not (found := mismatch(left, right, allowed)):
            return None
        shape = a.get("shape", [])
        pair = [widen(side[found.worst : found.worst + 1]).item() for side in (left, right)]
        digits = wording.digits_to_tell(*pair)
        index = [int(at) for at in np.unravel_index(found.worst, shape)]
        data: dict[str, Any] = dict(
            zip(("left", "right"), (wording.number(v, digits) for v in pair))
        )
        if shape:
            differ = "differs" if found.total == 1 else "differ"
            size = wording.count(left.size, "element")
            data.update(count=f"{found.total:,}", size=size, differ=differ, index=index)
        reason = "elements" if shape else "pair"
        if allowed and math.isfinite(found.gap):
            rule = f"rtol {allowed.rtol:g}, atol {allowed.atol:.3g}" if any(allowed) else "exact"
            data.update(gap=found.gap, rule=rule)
            reason = "floats" if shape else "number"
        difference = self.report("value", reason, path, **data)
        difference.details.update(
            count=found.total, position=found.first, index=index, digits=digits
        )
        difference.details.update(allowed._asdict() if allowed else {})
        return difference


def differ(a: Node, b: Node, rtol: float | None = None, atol: float | None = None) -> set[str]:
    """The aspects in which two trees differ; "value" too if that cannot be known."""
    trees = TreeDiff(rtol=rtol, atol=atol)
    found = {difference.aspect for difference in trees.apart(a, b, "")}
    return found | {"value" for each in trees.doubts if each.reason != "opaque"}


def _is_method(node: Node) -> bool:
    return bool(node["kind"] == "opaque" and node["value"].endswith("method"))


def _described(node: Node) -> str:
    kind = wording.kind_of(node)
    if node["kind"] == "tensor":
        return f"{'an array' if node.get('array') else 'a tensor'} {kind}"
    if node["kind"] in NUMBERS:
        return f"a Python {kind}"
    return kind if kind == "None" else f"a {kind}"
