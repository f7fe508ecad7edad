"""Answers questions about a case's packed inputs. docs/reference/results.md has their format."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator

import numpy as np

from .arrays import strided_view
from .messages import InputNode, Inputs, InputStep
from .syntax import free_names, package
from .wire import ITEMSIZE


def nodes_in(roots: Iterable[InputNode]) -> Iterator[InputNode]:
    """These values, and every value inside them."""
    for node in roots:
        yield node
        yield from nodes_in(node.get("items", ()))


def all_nodes(inputs: Inputs) -> Iterator[InputNode]:
    """Every value of the inputs, with those that their steps read."""
    yield from nodes_in(inputs["values"].values())
    for step in inputs.get("steps", ()):
        yield from nodes_in(step["values"].values())


def as_array(node: InputNode, storages: list[bytes]) -> np.ndarray:
    """An input tensor's elements as raw items, in its layout."""
    raw = np.frombuffer(storages[node["storage"]], f"V{ITEMSIZE[node['dtype']]}")
    return strided_view(raw, node["shape"], node["strides"], node["offset"])


def _converted_arrays(root: InputNode) -> list[InputNode]:
    return [node for node in nodes_in([root]) if node.get("numpy") and not node.get("array")]


def array_inputs(inputs: Inputs) -> list[str]:
    """The inputs that hold a NumPy array which arrives as a tensor."""
    return [name for name, node in inputs["values"].items() if _converted_arrays(node)]


def with_arrays(inputs: Inputs, names: Iterable[str]) -> Inputs:
    """The same inputs, with the NumPy arrays in the named ones staying arrays."""
    values = copy.deepcopy(inputs["values"])
    for name in names:
        for node in _converted_arrays(values[name]):
            node["array"] = True
    return {**inputs, "values": values}


def imported_module(step: InputStep) -> str | None:
    """The module that a step imports, if it is an import statement."""
    keyword, _, rest = step["code"].partition(" ")
    return rest.partition(" ")[0] if keyword in ("import", "from") else None


def imports_of(library: str, code: str, inputs: Inputs) -> Iterator[tuple[str, str]]:
    """Each input that `code` reads and that is made from `library`, with the module it needs."""
    needs = [(n, node["value"]) for n, node in inputs["values"].items() if node["kind"] == "module"]
    needs += ((step["input"], imported_module(step)) for step in inputs.get("steps", ()))
    for name, module in needs:
        if package(module) == library and name in free_names(code):
            yield name, module


def _variables_in(roots: Iterable[InputNode]) -> set[str]:
    """The names that these values take from the steps."""
    expressions = (node["value"] for node in nodes_in(roots) if node["kind"] == "built")
    return {name for expression in expressions for name in free_names(expression)}


def needed_by(code: str, inputs: Inputs | None) -> Inputs | None:
    """The inputs without the carried objects that `code` cannot reach.

    A hand-written side must not fail for a layer that it lacks and has no use for.
    """
    if not inputs or "steps" not in inputs:
        return inputs
    read = free_names(code)
    values = {
        name: node
        for name, node in inputs["values"].items()
        if name in read or not _variables_in([node])
    }
    steps_of: dict[str, list[InputStep]] = {}
    for step in inputs["steps"]:
        steps_of.setdefault(step["subject"], []).append(step)
    waiting = list(_variables_in(values.values()))
    for variable in waiting:
        for step in steps_of.pop(variable, ()):
            waiting += (*free_names(step["code"]), *_variables_in(step["values"].values()))
    reached = set(waiting)
    steps = [step for step in inputs["steps"] if step["subject"] in reached]
    return {**inputs, "values": values, "steps": steps}
