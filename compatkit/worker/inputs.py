"""Rebuilds what `inputs=` described. docs/reference/results.md has the format."""

from __future__ import annotations

import contextlib
import importlib
import linecache
from collections.abc import Callable, Iterator
from typing import Any

from ..core.inputs import as_array
from ..core.messages import InputNode, Inputs, InputStep
from ..core.wire import ITEMSIZE, Unchecked
from . import snapshots
from .adapters.base import NUMPY, Adapter
from .frames import PLACES
from .rebuild import _Rebuild

Convert = Callable[[Any], Any]
"""Gives a tensor the precision of this run."""


class _Builder:
    """Builds values from their nodes, and runs steps with `variables` as their globals."""

    def __init__(
        self, adapter: Adapter, storages: list[bytes], variables: dict[str, Any], convert: Convert
    ) -> None:
        self.adapter, self.storages, self.convert = adapter, storages, convert
        self.variables = variables
        self.bases: dict[tuple[int, str], Any] = {}
        self.lines: dict[str, list[str]] = {}

    def tensor(self, maker: Adapter, node: InputNode) -> Any:
        dtype, data = node["dtype"], self.storages[node["storage"]]
        if not maker.eager or not data:  # a static program is fed values, and has no layouts
            plain = as_array(node, self.storages).tobytes() if data else b""
            made = self.convert(maker.build(dtype, node["shape"], plain))
        else:
            key = node["storage"], maker.name
            if key not in self.bases:
                length = len(data) // ITEMSIZE[dtype]
                self.bases[key] = self.convert(maker.build(maker.carrier(dtype), [length], data))
            made = maker.view(self.bases[key], node["shape"], node["strides"], node["offset"])
            made = maker.reinterpret(made, dtype)
        if node.get("requires_grad"):
            maker.require_grad(made)
        return made

    def value(self, node: InputNode) -> Any:
        kind, lib = node["kind"], self.adapter.lib
        if kind == "tensor":
            return self.tensor(NUMPY if node.get("array") else self.adapter, node)
        if kind == "sequence":
            items = [self.value(item) for item in node["items"]]
            if node["container"] == "size":
                return getattr(lib, "Size", tuple)(items)
            return items if node["container"] == "list" else tuple(items)
        if kind == "dict":
            return dict(zip(map(eval, node["keys"]), map(self.value, node["items"])))
        if kind == "dtype":
            return self.adapter.dtype(node["value"])
        if kind == "device" and "torch" in node and callable(getattr(lib, "device", None)):
            return lib.device(node["torch"])
        if kind == "module":
            return importlib.import_module(node["value"])
        if kind == "built":
            return eval(node["value"], self.variables)
        return eval(node["value"]) if kind == "literal" else node["value"]

    def compiled(self, name: str, code: str, places: dict[str, str] | None = None) -> Any:
        """`code` as the next lines of a file that stands for the input `name`."""
        filename = f"<input {name}>"
        lines = self.lines.setdefault(filename, [])
        for line, place in (places or {}).items():
            PLACES[filename, len(lines) + int(line)] = place
        padded = "\n" * len(lines) + code
        lines += f"{code}\n".splitlines(True)
        linecache.cache[filename] = (0, None, lines, filename)
        return compile(padded, filename, "exec", dont_inherit=True)

    def run(self, step: InputStep) -> None:
        """Runs a step. What the framework refuses is raised as if the snippet had asked for it."""
        # A "#" marks the files that hold the user's own code.
        name = f"{step['subject']} #1" if step["kind"] == "code" else step["input"]
        is_frameworks_turn = False
        try:
            self.variables.update({key: self.value(n) for key, n in step["values"].items()})
            code = self.compiled(name, step["code"], step.get("places"))
            is_frameworks_turn = step["kind"] in ("framework", "layer")
            exec(code, self.variables)
        except Exception as error:
            if is_frameworks_turn:
                raise
            raise _not_built(step["input"], error) from None

    def input(self, name: str, node: InputNode) -> Any:
        """Builds one input. A module of torch's that Paddle lacks raises, as a difference."""
        is_of_torch = node["kind"] == "module" and node["value"].startswith("torch.")
        if is_of_torch and "torch" in self.adapter.bindings(False):
            exec(self.compiled(name, f"import {node['value']}"), {})
        try:
            return self.value(node)
        except Exception as error:
            raise _not_built(name, error) from None


@contextlib.contextmanager
def _globals_for_steps(inputs: Inputs, namespace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A notebook's functions share the snippet's namespace, which keeps only what they read."""
    if "shared" not in inputs:
        yield {"__name__": "__main__", "_Rebuild": _Rebuild}
        return
    before = dict(namespace)
    namespace["_Rebuild"] = _Rebuild
    try:
        yield namespace
    finally:
        kept = {name: namespace[name] for name in inputs["shared"] if name in namespace}
        namespace.clear()
        namespace.update(before, **kept)


def _not_built(name: str, error: Exception) -> Unchecked:
    return Unchecked(f"the inputs could not be built: {name}: {error!s:.300}")


def _check_route(adapter: Adapter, step: InputStep) -> None:
    """Raises Unchecked if this target cannot run the step.

    Where `torch` is not provided, carried code would import the real one, and agree with it.
    """
    kind, name = step["kind"], step["input"]
    if kind == "layer" and not adapter.eager:
        raise Unchecked(f"a static program cannot take the layers in {name}; make them in the code")
    if kind == "data" or "torch" in adapter.bindings(False):
        return
    if adapter.name != "numpy":
        raise Unchecked(f"only the snippet is converted, so {name} must be defined in it")
    if kind != "code":
        raise Unchecked(f"numpy cannot take {name}, which needs torch")


def build_inputs(
    adapter: Adapter, inputs: Inputs, namespace: dict[str, Any], convert: Convert
) -> None:
    """Puts the inputs into `namespace`. Tensors that shared memory share it again.

    Raises Unchecked, or the framework's own error from a file named `<input NAME>`.
    """
    PLACES.clear()
    steps = inputs.get("steps", [])
    for step in steps:
        _check_route(adapter, step)
    with _globals_for_steps(inputs, namespace) as variables:
        builder = _Builder(adapter, inputs["storages"], variables, convert)
        for step in steps:
            builder.run(step)
        values = {name: builder.input(name, node) for name, node in inputs["values"].items()}
    namespace.update(values)
    # On another framework than the caller's, a module may well compute other settings.
    if adapter.name == "torch" and (path := snapshots.first_change(inputs.get("modules", {}))):
        raise Unchecked(
            f"{path} is not what a fresh import gives. Reload its module if the file has "
            "changed, and make any other change in the compared code"
        )
