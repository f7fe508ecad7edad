"""Compares two value trees, leaf by leaf. `a` is the reference's, and `b` the candidate's."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..core import paths
from ..core.messages import Node
from ..core.outcome import ASPECTS, Difference, Doubt
from ..core.tensors import (
    NUMBERS,
    Tolerance,
    comparable,
    digest,
    is_well_within,
    largest,
    members,
    mismatch,
    to_array,
    tolerance,
    widen,
)
from . import findings, text

_METHOD_TYPES = ("method", "builtin_function_or_method", "instancemethod")
"""The types of a method that is written in Python, in C, and with pybind11."""


class Borderline(NamedTuple):
    """Floats that are within the tolerance, but far apart for their size."""

    aspect: str
    """The aspect of the difference, if a run in float64 shows that it is one."""
    allowed: Tolerance
    """A tolerance that they do not meet."""
    worst: int
    """The position of the largest gap, in row-major order."""


@dataclass(kw_only=True)
class TreeDiff:
    """Collects what differs between the trees given to `compare`, and what cannot be known."""

    rtol: float | None = None
    atol: float | None = None
    arrays_are_tensors: bool = False
    """True against the numpy target, which has no tensors, gradients or Python-number results."""
    same_code: bool = True
    """False if the candidate ran a port, which may have variables and output of its own."""
    same_device: bool = True
    versions: tuple[str, str] = ("", "")
    """The frameworks' versions, which may differ in a text."""
    shared_names: frozenset[str] = frozenset()
    """The tensors that both sides have. Only with these can shared memory be compared."""

    found: list[Difference] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    borderline: dict[str, Borderline] = field(default_factory=dict)
    compared: dict[str, tuple[Node, Node]] = field(default_factory=dict)
    """The two sides of all that was compared, by path."""
    _in_result: bool = False

    # Findings

    def report(self, aspect: str, reason: str, path: str = "", **data: Any) -> Difference:
        """Records a difference, or a note, about the value at `path`."""
        self.found.append(findings.difference(aspect, reason, path, **data))
        return self.found[-1]

    def doubt(self, reason: str, **data: Any) -> None:
        """Records that something could not be checked."""
        self.doubts.append(findings.doubt(reason, **data))

    def doubt_absent(self, names: Iterable[str]) -> None:
        """Records the reference's values that a port lacks, if there are any."""
        if names := list(names):
            self.doubt("absent", names=names)

    def withdraw(self, which: Callable[[Difference], bool]) -> None:
        """Takes back some of the differences."""
        self.found[:] = [each for each in self.found if not which(each)]

    # Ways to compare

    def compare(self, a: Node, b: Node, path: str) -> None:
        """Compares two nodes and all that they hold."""
        self.compared[path] = a, b
        kind, other = a["kind"], b["kind"]
        if kind == other == "tensor":
            self._compare_tensors(a, b, path)
        elif "deleted" in (kind, other):
            self._compare_deletions(a, b, path)
        elif _is_unreadable(a, b):
            self._compare_opaque(a, b, path)
        elif "text" in (kind, other) and {kind, other} <= {"text", "str"}:
            self._compare_texts(a, b, path)
        elif kind != other:
            self._compare_other_kinds(a, b, path)
        elif a.get("loose") or b.get("loose"):
            self.compare_leniently({**a, "loose": False}, {**b, "loose": False}, path, "internals")
        elif "items" in a:
            self._compare_containers(a, b, path)
        elif kind in NUMBERS:
            self._compare_elements(a, b, path)
        elif a["value"] != b["value"] and (kind != "device" or self.same_device):
            aspect = "dtype" if kind == "dtype" else "value"
            self.report(aspect, "plain", path, left=_excerpt(a), right=_excerpt(b))

    def compare_result(self, a: Node, b: Node) -> None:
        """Compares the value that the code ends in. All of it counts, even a function."""
        self._in_result = True
        self.compare(a, b, paths.RESULT)
        self._in_result = False

    def compare_leniently(self, a: Node, b: Node, path: str, excuse: str) -> None:
        """Compares values that need not agree. In the end a difference is the doubt `excuse`.

        Until then it stays a difference, so that a second run can show it to be rounding.
        """
        for difference in self.apart(a, b, path):
            difference.data["excuse"] = excuse
            self.found.append(difference)

    def apart(self, a: Node, b: Node, path: str, aspect: str = "") -> list[Difference]:
        """Gives the differences between two nodes, without notes, and does not record them.

        With `aspect`, they have that one, whatever it is that differs.
        """
        recorded, borderline = self.found, self.borderline
        self.found, self.borderline = [], {}
        self.compare(a, b, path)
        found = [each for each in self.found if each.aspect in ASPECTS]
        for difference in found:
            difference.aspect = aspect or difference.aspect
        for name, floats in self.borderline.items():
            borderline.setdefault(name, floats._replace(aspect=aspect or floats.aspect))
        self.found, self.borderline = recorded, borderline
        return found

    def beyond(self, a: Node, b: Node, path: str, allowed: Tolerance | None) -> Difference | None:
        """Reports the elements that are further apart than `allowed`, if there are any."""
        left, right = to_array(a).reshape(-1), to_array(b).reshape(-1)
        found = mismatch(left, right, allowed)
        if not found:
            return None
        ours, theirs = (widen(side[found.worst : found.worst + 1]).item() for side in (left, right))
        difference = self.report("value", "elements", path, left=ours, right=theirs, of=left.size)
        index = [int(at) for at in np.unravel_index(found.worst, a.get("shape", []))]
        difference.details.update(count=found.total, position=found.first, index=index)
        if allowed:
            difference.details.update(rtol=allowed.rtol, atol=allowed.atol)
        if allowed and math.isfinite(found.gap):
            difference.reason, difference.data["gap"] = "floats", found.gap
        return difference

    # One check for each kind of pair

    def _compare_tensors(self, a: Node, b: Node, path: str) -> None:
        only_one_is_an_array = a.get("array") != b.get("array") and not self.arrays_are_tensors
        if only_one_is_an_array or a.get("sparse") != b.get("sparse"):
            self._report_kinds(a, b, path)
        if a["dtype"] != b["dtype"]:
            self.report("dtype", "pair", path, left=a["dtype"], right=b["dtype"])
        if a["shape"] != b["shape"]:
            self.report("shape", "pair", path, left=a["shape"], right=b["shape"])
        if a["shape"] == b["shape"] or comparable(a, b):
            self._compare_elements(a, b, path)
        if "aliases" in a and "aliases" in b and a["aliases"] != b["aliases"]:
            self._compare_aliases(a["aliases"], b["aliases"], path)
        left, right = a.get("requires_grad"), b.get("requires_grad")
        if left != right and None not in (left, right):
            self.report("requires_grad", "pair", path, left=left, right=right)

    def _compare_aliases(self, ours: list[str], theirs: list[str], path: str) -> None:
        both = set(ours).intersection(theirs)
        left = [name for name in ours if name in self.shared_names and name not in both]
        right = [name for name in theirs if name in self.shared_names and name not in both]
        if left or right:
            self.report("alias", "aliases", path, left=left, right=right)

    def _compare_elements(self, a: Node, b: Node, path: str) -> None:
        """Compares the numbers in two tensors or Python numbers whose elements pair up."""
        if "digest" in a or "digest" in b:
            self._compare_digests(a, b, path)
        elif not _are_identical(a, b):
            self._compare_within_tolerance(a, b, path)

    def _compare_within_tolerance(self, a: Node, b: Node, path: str) -> None:
        left, right = to_array(a), to_array(b)
        if "O" in (left.dtype.kind, right.dtype.kind):  # an int beyond 64 bits
            self.report("value", "numbers", path, left=left.item(), right=right.item())
            return
        allowed = tolerance(a, b, self.rtol, self.atol)
        if allowed and is_well_within(left, right, allowed):
            return
        is_reported = self.beyond(a, b, path, allowed)
        if allowed and not is_reported and self.rtol is None and self.atol is None:
            # The default `atol` would pass any two tensors that are tiny.
            for_its_size = Tolerance(0, allowed.rtol * largest(left))
            if found := mismatch(left, right, for_its_size):
                self.borderline[path] = Borderline("value", for_its_size, found.worst)

    def _compare_digests(self, a: Node, b: Node, path: str) -> None:
        """Compares tensors of which one was too large to send."""
        left, right = (n["digest"] if "digest" in n else digest(n["data"]) for n in (a, b))
        if left == right:
            return
        if a.get("changed") != b.get("changed"):
            self.report("value", "digests", path)
        else:
            self.doubt("too-large", name=path)

    def _compare_containers(self, a: Node, b: Node, path: str) -> None:
        left, right = members(a, path) or {}, members(b, path) or {}
        if left.keys() != right.keys():
            if a["kind"] == "sequence":
                self._report_kinds(a, b, path)
                return
            if self.same_code or not a.get("attributes"):
                self.report("structure", "keys", path, left=_keys(a), right=_keys(b))
            else:
                self.doubt_absent(key for key in left if key not in right)
        if a.get("container") != b.get("container"):
            self.report("container", "containers", path, left=a["container"], right=b["container"])
        for key, member in left.items():
            if key in right:
                self.compare(member, right[key], key)

    def _compare_texts(self, a: Node, b: Node, path: str) -> None:
        """Compares the values in two texts, as far as the words around them agree."""
        left, right = text.read(a, self.versions[0]), text.read(b, self.versions[1])
        change = text.first_change(left, right if self.same_code else text.trimmed(right, left))
        before = text.numbered(path, left.values[: change.values] if change else left.values)
        for (name, ours), (_, theirs) in zip(before.items(), right.values):
            if not self.same_code and text.differ_in_digits(ours, theirs):
                self.doubt("digits", name=name)
            else:
                self.compare(ours, theirs, name)
        if change and self.same_code and change.is_users:
            self.report("value", "text", path, left=change.left, right=change.right)
        elif change:
            self.doubt("wording", name=path, left=change.left, right=change.right)
        elif a.get("digest") != b.get("digest"):
            self.doubt("too-long", name=path)

    def _compare_other_kinds(self, a: Node, b: Node, path: str) -> None:
        """Compares nodes of two kinds, such as a number and a tensor without axes."""
        are_numbers = all(each["kind"] in NUMBERS or each.get("shape") == [] for each in (a, b))
        is_from_text = "step" in a or "step" in b  # which does not tell a tensor from a number
        is_from_numpy = self.arrays_are_tensors and "tensor" in (a["kind"], b["kind"])
        if not (are_numbers and (is_from_text or is_from_numpy)):
            self._report_kinds(a, b, path)
        if are_numbers:
            self._compare_elements(a, b, path)

    def _compare_opaque(self, a: Node, b: Node, path: str) -> None:
        """Doubts a value that could not be read, unless it holds no data or has a checksum."""
        opaque = a if a["kind"] == "opaque" else b
        has_equal_checksums = "digest" in opaque and a == b
        holds_no_data = a.get("inert") and b.get("inert") and not self._in_result
        if not (has_equal_checksums or holds_no_data):
            self.doubt("opaque", name=path, kind=opaque["value"])

    def _compare_deletions(self, a: Node, b: Node, path: str) -> None:
        if a["kind"] != b["kind"]:
            self.report("value", "deleted", path, name=path, by_reference=a["kind"] == "deleted")

    def _report_kinds(self, a: Node, b: Node, path: str) -> None:
        self.report("structure", "kinds", path, left=_outline(a), right=_outline(b))


def differ(a: Node, b: Node, rtol: float | None = None, atol: float | None = None) -> set[str]:
    """Gives the aspects in which two trees differ, with "value" if that cannot be known."""
    diff = TreeDiff(rtol=rtol, atol=atol)
    aspects = {difference.aspect for difference in diff.apart(a, b, "")}
    if any(each.reason != "opaque" for each in diff.doubts):
        aspects.add("value")
    return aspects


def _are_identical(a: Node, b: Node) -> bool:
    if a["kind"] != b["kind"]:
        return False
    if a["kind"] == "tensor":
        return a["dtype"] == b["dtype"] and a["data"] == b["data"]
    return bool(a["value"] == b["value"])


def _is_unreadable(a: Node, b: Node) -> bool:
    """Says whether an opaque value leaves open whether the two differ.

    Data against a method does differ: one side has a property there, as with `x.real`.
    """
    opaque = [each for each in (a, b) if each["kind"] == "opaque"]
    return len(opaque) == 2 or any(each["value"] not in _METHOD_TYPES for each in opaque)


def _outline(node: Node) -> dict[str, Any]:
    """Gives what kind of value a node is, without its contents."""
    fields = ("kind", "dtype", "shape", "sparse", "array", "container")
    outline: dict[str, Any] = {name: value for name, value in node.items() if name in fields}
    if "items" in node:
        outline["length"] = len(node["items"])
    if node["kind"] == "opaque":
        outline["value"] = node["value"]
    return outline


def _excerpt(node: Node) -> Node:
    """Gives a node that has only a value, with no more of a long one than can be shown."""
    value = node["value"]
    if isinstance(value, (str, bytes)):
        value = value[: findings.MAX_EXCERPT]
    return {"kind": node["kind"], "value": value}


def _keys(node: Node) -> list[str]:
    return node["keys"][: findings.MAX_EXCERPT]
