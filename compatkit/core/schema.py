"""Checks a stored record, so that damage is named on loading and not met while showing it.

msgspec checks every field against the type that declares it. This module adds what no type can
say, such as that a tensor's data fits its shape. Unknown keys and kinds of value are tolerated, as
a later release may add them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import msgspec

from .arrays import storage_length
from .case import Case
from .messages import InputNode, Inputs, Json, Node
from .observation import Observation
from .outcome import ASPECTS, NOTES, VERDICTS, Difference, Outcome
from .record import Record, untagged
from .tensors import leaves
from .wire import ITEMSIZE

_MAX_AXES, _MAX_ELEMENTS, _MAX_DIGITS = 64, 2**58, 17
_REQUIRED_FIELDS = {
    "tensor": ("dtype", "shape"),
    "sequence": ("container", "items"),
    "dict": ("keys", "items"),
}
_VALUE_TYPES: dict[str, tuple[type, ...]] = {
    "None": (type(None),),
    "bool": (bool,),
    "int": (int,),
    "float": (float, int),
    "complex": (complex,),
    "bytes": (bytes,),
    **dict.fromkeys(("str", "text", "dtype", "device", "module", "literal", "opaque"), (str,)),
}
"""By kind, the types that a node's `value` may have."""


class Damaged(ValueError):
    """Stored data is not what was written. The text says where and how."""


class _StoredTarget(TypedDict):
    spec: str
    python: NotRequired[str | None]
    name: NotRequired[str | None]
    include: NotRequired[list[str]]


class _StoredReason(TypedDict, total=False):
    reason: str
    data: Json


class _StoredOutcome(TypedDict):
    """An Outcome, with each doubt split into its sentence and its reason."""

    target: str
    verdict: str
    differences: list[Difference]
    doubts: NotRequired[list[str]]
    reasons: NotRequired[list[_StoredReason]]
    remarks: NotRequired[list[str]]


@dataclass(frozen=True, kw_only=True)
class _StoredRecord(Case):
    """A line of a results file: the fields of its case, and what came of it."""

    targets: list[_StoredTarget]  # type: ignore[assignment]
    observations: list[Observation]
    outcomes: list[_StoredOutcome]


class _Elements(TypedDict):
    """The `details` of a difference between two tensors' elements."""

    count: int
    position: int
    index: list[int]
    digits: int
    rtol: NotRequired[float]
    atol: NotRequired[float]


def require(holds: object, problem: str, subject: str = "it") -> None:
    """Raises Damaged unless `holds` is true. `subject` and `problem` make a sentence."""
    if not holds:
        raise Damaged(f"{subject:.200} {problem}")


def check(data: Any, kind: Any) -> None:
    """Raises Damaged, with the field at fault, unless plain `data` is of the type `kind`."""
    try:
        msgspec.convert(data, kind, builtin_types=(bytes,))
    except msgspec.ValidationError as error:
        raise Damaged(f"{error!s:.300}") from None


def checked_record(data: Any) -> Record:
    """The record that a line's JSON holds. Raises ValueError if it is damaged."""
    plain = untagged(data)
    check(plain, _StoredRecord)
    record = Record.from_plain(plain)
    case, observations = record.case, record.observations
    are_paired = 1 < len(record.outcomes) + 1 == len(observations) == len(case.targets)
    require(are_paired, "has targets, observations and outcomes that do not pair up")
    _check_case(case)
    for at, seen in enumerate(observations):
        _check_observation(seen, f"observations[{at}]")
    for at, outcome in enumerate(record.outcomes):
        _check_verdict(outcome, case.strict, f"outcomes[{at}]")
        for difference in outcome.differences:
            _check_difference(difference, observations[0], f"outcomes[{at}]")
    return record


def _check_case(case: Case) -> None:
    require(case.language in ("python", "cpp"), "has an unknown value", "language")
    for name in ("rtol", "atol", "timeout"):
        require(0 <= (getattr(case, name) or 0) < math.inf, "is not a number of 0 or more", name)
    spans = (span for side in case.spans.values() for span in side)
    require(all(len(span) == 3 for span in spans), "are not three numbers each", "spans")
    if case.inputs:
        for name, node in _input_nodes(case.inputs):
            _check_input(node, case.inputs["storages"], f"inputs: {name}")


def _input_nodes(inputs: Inputs) -> Iterator[tuple[str, InputNode]]:
    yield from inputs["values"].items()
    for step in inputs.get("steps", ()):
        yield from step["values"].items()


def _check_input(root: Any, storages: list[bytes], where: str) -> None:
    """An input's tensor has a place in one of the `storages`, and no data of its own."""
    check(root, Node)
    tensors: list[Any] = _checked_tensors(root, where)
    for node in tensors:
        has_place = {"strides", "offset"} <= node.keys() and type(node.get("storage")) is int
        require(has_place and 0 <= node["storage"] < len(storages), "lacks its storage", where)
        shape, strides, offset = node["shape"], node["strides"], node["offset"]
        length, rest = divmod(len(storages[node["storage"]]), ITEMSIZE[node["dtype"]])
        fits = min([offset, *strides]) >= 0 and storage_length(shape, strides, offset) <= length
        fits = (fits or 0 in shape) and len(strides) == len(shape) and not rest
        require(fits, "does not fit its storage", where)


def _check_observation(seen: Observation, where: str) -> None:
    for name, root in seen.named_values():
        subject = f"{where}: {name}"
        for node in _checked_tensors(root, subject):
            size = math.prod(node["shape"]) * ITEMSIZE[node["dtype"]]
            fits = len(node["data"]) == size if "data" in node else "digest" in node
            require(fits, "has data that does not fit its shape", subject)
    require(all("changed" in node for node in seen.tensors.values()), "lacks 'changed'", where)
    require(not seen.output or seen.output["kind"] == "text", "has output that is no text", where)
    for error in filter(None, (seen.error, seen.grad_error)):
        require((error["line"] or 0) >= 0, "has an error at an impossible line", where)
    for weight in seen.weights.values():
        require(len(weight.get("init", (0, 0))) == 2, "has an 'init' that is not a pair", where)


def _checked_tensors(root: Node, where: str) -> list[Node]:
    """Checks that each value in a tree has the fields of its kind, and returns the tensors."""
    nodes, tensors = [root], []
    for node in nodes:
        kind = node["kind"]
        if kind in _VALUE_TYPES:
            has_value = type(node.get("value", ...)) in _VALUE_TYPES[kind]
            require(has_value, "has a value that is not of its kind", where)
        elif kind in _REQUIRED_FIELDS:
            for name in _REQUIRED_FIELDS[kind]:
                require(name in node, f"lacks {name!r}", where)
        else:
            require(node.keys().isdisjoint(("dtype", "container")), "has a wrong kind", where)
        if kind == "tensor":
            _check_layout(node, where)
            tensors.append(node)
        if "items" in node:
            keys = node.get("keys", () if node.get("attributes") else node["items"])
            require(len(keys) == len(node["items"]), "has a key too many or too few", where)
            nodes += node["items"]
        nodes += node.get("values", ())
    return tensors


def _check_layout(node: Node, where: str) -> None:
    require(node["dtype"] in ITEMSIZE, "has a dtype that is unknown", where)
    shape, strides = node["shape"], node.get("strides")
    is_empty = 0 in shape  # Paddle gives some empty tensors an axis of -1
    is_possible = len(shape) <= _MAX_AXES and abs(math.prod(filter(None, shape))) < _MAX_ELEMENTS
    require(is_possible and (is_empty or min(shape, default=1) > 0), "has an odd shape", where)
    if strides and not is_empty and "sparse" not in node:
        fits = len(strides) == len(shape) and max(strides) < _MAX_ELEMENTS
        require(fits, "has strides that do not fit its shape", where)


def _check_verdict(outcome: Outcome, strict: bool, where: str) -> None:
    require(outcome.verdict in VERDICTS, "has an unknown verdict", where)
    aspects = {difference.aspect for difference in outcome.differences}
    require(not strict or aspects <= {*ASPECTS, *NOTES}, "has an unknown aspect", where)
    differs = any(difference.counts(strict) for difference in outcome.differences)
    belied = "same" if differs else "differs"
    require(outcome.verdict != belied, "has differences that belie its verdict", where)
    require(outcome.verdict != "inconclusive" or outcome.doubts, "lacks its doubt", where)


def _check_difference(difference: Difference, reference: Observation, where: str) -> None:
    """The elements that it points at must exist, as the views go straight to them."""
    details = difference.details
    require(type(difference.data.get("rule", "")) is str, "has a 'rule' that is no text", where)
    if details.keys().isdisjoint(("count", "position", "index", "digits")):
        return
    check(details, _Elements)
    fits = 0 < details["digits"] <= _MAX_DIGITS and ("rtol" in details) == ("atol" in details)
    if shapes := _shapes_at(difference.path, reference):
        fits = fits and any(_has_element(shape, details) for shape in shapes)
    require(fits, "has a difference whose details do not fit its values", where)


def _shapes_at(path: str, seen: Observation) -> list[list[int]]:
    """The shapes of the tensors that have this path."""
    if path.startswith("result") and seen.variables is not None:
        return []  # it stands for whatever the last statement set or printed
    roots = ((name, root) for name, root in seen.named_values() if path.startswith(name))
    found = (node for name, root in roots for own, node in leaves(root, name) if own == path)
    return [node["shape"] for node in found if node["kind"] == "tensor"]


def _has_element(shape: list[int], details: Json) -> bool:
    index = details["index"]
    is_inside = len(index) == len(shape) and all(0 <= at < n for at, n in zip(index, shape))
    return is_inside and 0 <= details["position"] < math.prod(shape)


def each(member: Any, container: type = list) -> Any:
    """Makes a check of a list's or a dict's members."""

    def run(value: Any) -> None:
        check(value, container)
        for item in value.values() if container is dict else value:
            _apply(member, item)

    return run


def one_of(values: Any) -> Any:
    """Makes a check that a value is one of these."""
    return lambda value: require(value in tuple(values), "has an unknown value")


def fields(needed: Any, **optional: Any) -> Any:
    """Makes a check of a dict's fields."""

    def run(value: Any) -> None:
        require(type(value) is dict and needed.keys() <= value.keys(), "lacks a field")
        for name, member in (needed | optional).items():
            if name in value:
                _apply(member, value[name])

    return run


def _apply(member: Any, value: Any) -> None:
    check(value, member) if isinstance(member, type) else member(value)
