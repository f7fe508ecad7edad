"""Checks a stored record, so that damage is named on loading and not met while showing it.

msgspec checks every field against the type that declares it. What no type can say, such as that a
tensor's data fits its shape, is checked by reading the value. Unknown keys and kinds of value are
tolerated, as a later release may add them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, TypedDict

import msgspec
import numpy as np

from .case import Case
from .inputs import all_nodes, as_array
from .messages import NONE, Inputs, Node
from .observation import Observation
from .outcome import VERDICTS, Difference, Outcome
from .record import Record, untagged
from .tensors import leaves, to_array
from .wire import ITEMSIZE

_VALUE_TYPES: dict[str, Any] = {
    "None": type(None), "bool": bool, "int": int, "float": (float, int), "complex": complex,
    "bytes": bytes, "str": str, "text": str, "dtype": str, "device": str, "module": str,
    "literal": str, "opaque": str,
}  # fmt: skip
"""By kind, the type of a node's `value`."""
_STATUSES = ("returned", "raised", "crash", "hang", "unavailable", "unchecked")


class Damaged(ValueError):
    """Stored data is not what was written. The text says where and how."""


class _Results(TypedDict):
    """What a line holds besides the fields of its case."""

    observations: list[Observation]
    outcomes: list[Outcome]


def require(holds: object, problem: str, subject: str = "it") -> None:
    """Raises Damaged unless `holds` is true. `subject` and `problem` make a sentence."""
    if not holds:
        raise Damaged(f"{subject:.200} {problem}")


def check(data: Any, kind: Any) -> None:
    """Raises Damaged, with the field at fault, unless plain `data` is of the type `kind`."""
    try:
        msgspec.convert(data, kind, builtin_types=(bytes,), dec_hook=_as_subclass_of_str)
    except msgspec.ValidationError as error:
        raise Damaged(f"{error!s:.300}") from None


def _as_subclass_of_str(kind: type[str], text: Any) -> str:
    return kind(msgspec.convert(text, str))


@contextlib.contextmanager
def _reading(subject: str) -> Iterator[None]:
    """Turns a failure to read `subject` into Damaged."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise Damaged(f"{subject:.200} cannot be read: {error!s:.200}") from None


def checked_record(data: Any) -> Record:
    """The record that a line's JSON holds. Raises Damaged if it could not be shown."""
    plain = untagged(data)
    check(plain, _Results)
    check({**plain, "targets": ()}, Case)  # a Target checks its own arguments
    with _reading("its case"):
        record = Record.from_plain(plain)
        if record.case.inputs:
            _read_inputs(record.case.inputs)
    counts = {len(record.case.targets), len(record.observations), len(record.outcomes) + 1}
    require(record.outcomes and len(counts) == 1, "has targets and results that do not pair up")
    for at, seen in enumerate(record.observations):
        _read_observation(seen, f"observations[{at}]")
    for at, outcome in enumerate(record.outcomes):
        differs = any(each.counts(record.case.strict) for each in outcome.differences)
        fits = outcome.verdict in VERDICTS and outcome.verdict != ("same" if differs else "differs")
        require(fits, "has differences that belie its verdict", f"outcomes[{at}]")
        for difference in outcome.differences:
            with _reading(f"outcomes[{at}]: the place of a difference"):
                _read_place(difference, record.observations[0])
    return record


def _read_inputs(inputs: Inputs) -> None:
    for node in all_nodes(inputs):
        check(node, Node)
        if node["kind"] != "tensor":
            _read_value({**node, "items": [NONE] * len(node.get("items", ()))})
        elif inputs["storages"][node["storage"]]:
            as_array(node, inputs["storages"])


def _read_observation(seen: Observation, where: str) -> None:
    require(seen.status in _STATUSES, "has a status that is unknown", where)
    for name, root in seen.named_values():
        with _reading(f"{where}: {name}"):
            _read_value(root)
    require(all("changed" in node for node in seen.tensors.values()), "lacks 'changed'", where)
    pairs = (weight["init"] for weight in seen.weights.values() if "init" in weight)
    require(all(len(pair) == 2 for pair in pairs), "has an 'init' that is not a pair", where)


def _read_value(node: Any) -> None:
    kind = node["kind"]
    if kind in _VALUE_TYPES:
        require(isinstance(node["value"], _VALUE_TYPES[kind]), f"is no {kind}")
    elif kind == "tensor":
        require(node["dtype"] in ITEMSIZE and "shape" in node, "has a dtype that is unknown")
        if "digest" not in node:
            to_array(node)
    elif kind == "sequence":
        require("container" in node and "items" in node, "lacks its members")
    elif kind == "dict":
        require(len(node["keys"]) == len(node["items"]), "has a key too many or too few")
    else:
        require(node.keys().isdisjoint(("dtype", "container", "keys")), "has a wrong kind")
    for member in (*node.get("items", ()), *node.get("values", ())):
        _read_value(member)


def _read_place(difference: Difference, reference: Observation) -> None:
    """Looks up the elements that a difference points at, as the views go straight to them."""
    path, details = difference.path, difference.details
    if "position" not in details or (path.startswith("result") and reference.variables is not None):
        return  # without a last expression, `result` is whatever was set or printed last
    roots = ((name, root) for name, root in reference.named_values() if path.startswith(name))
    nodes = [node for name, root in roots for own, node in leaves(root, name) if own == path]
    if len(nodes) == 1 and nodes[0].get("shape"):
        np.unravel_index(details["position"], nodes[0]["shape"])
        np.ravel_multi_index(details["index"], nodes[0]["shape"])
