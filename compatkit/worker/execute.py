"""Runs one snippet and reports what happened, as the fields of an Observation."""

from __future__ import annotations

import importlib
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

from . import failures, turns
from .adapters.base import Adapter
from .gradients import Gradients
from .inputs import build_inputs
from .modules import Modules, Weight
from .printing import Output, Prints
from .program import Program, may_leak
from .randomness import Randomness
from .values import Encoder, byte_size, digest, find, holds_data
from .wire import ITEMSIZE, MAX_BYTES, Node, Unchecked

_SMALL = 4096
"""An unchanged tensor is sent whole up to this many bytes, and as a digest beyond."""


class Run:
    """One case in this process.

    A request may name a `tool`: a module of this package whose `attach(run, program)` is called
    before the snippet is compiled. It may rewrite `program.tree`, add to `run.namespace`, and
    leave plain data in `run.report["extra"]`. A `code` in the tool replaces the request's.
    """

    def __init__(self, modules: Modules, request: Node, send: Callable[[Node], None]) -> None:
        self.adapter: Adapter = modules.adapter
        self.randomness: Randomness = modules.randomness
        self.modules, self.request, self.send = modules, request, send
        self.at_end: list[Callable[[], None]] = []
        self.encoder = Encoder(self.adapter, self.phase)
        self.report: Node = {"status": "returned"}
        self.leaky = False
        self.namespace: dict[str, Any] = {}
        self._source: str = {**request, **(request["tool"] or {})}["code"]
        self.prints = Prints(self.adapter)
        self._turns = turns.Turns()

    def phase(self, name: str) -> None:
        """Says that a death from now on is not the snippet's doing; "" takes that back."""
        self.send({"phase": name})

    def observe(self) -> Node:
        printed = Output()
        streams = sys.stdout, sys.stderr
        sys.stdout = sys.stderr = printed
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("default")
                with self.adapter.session(self.request["tf32"]):
                    self._run()
        except Unchecked as reason:
            self._end(status="unchecked", reason=str(reason))
        except BaseException as error:
            described = failures.describe(error, self._source)
            if loops := self._turns.around(described["sites"]):
                described["turns"] = loops
            self._end(status="raised", error=described)
        finally:
            sys.stdout, sys.stderr = streams
        for finish in self.at_end:
            finish()
        self.report["random"] = self._survives(lambda: self.randomness.unshared(last=True), True)
        self.report["printed"] = self._survives(printed.getvalue, "")
        texts = (f"{each.category.__name__}: {str(each.message)[:500]}" for each in caught[:100])
        self.report["warnings"] = list(dict.fromkeys(texts))[:10]
        self.namespace.clear()
        self.encoder.named.clear()
        self.modules.begin()
        return self.report

    @staticmethod
    def _survives(read: Callable[[], Any], otherwise: Any) -> Any:
        try:
            return read()
        except Exception:  # a closed stream, or a GPU that no longer answers
            return otherwise

    def _end(self, **fields: Any) -> None:
        self.report = {**{k: v for k, v in self.report.items() if k in ("code", "extra")}, **fields}

    def variables(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.namespace.items()
            if not name.startswith("_") and not isinstance(value, types.ModuleType)
        }

    def _run(self) -> None:
        adapter, request = self.adapter, self.request
        translated = adapter.translate(self._source, (request["inputs"] or {}).get("values", {}))
        if translated != self._source:
            self.report["code"] = self._source = translated
        program = Program(self._source, stepwise=request["grad"])
        self.randomness.begin(program, request["salt"])
        gradients = Gradients(adapter, program) if request["grad"] else None
        # A real module, so that dataclasses and `if __name__ == "__main__"` work.
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        namespace = self.namespace = vars(main)
        namespace.update(adapter.bindings(request["native"]))
        namespace["__construct__"] = self.randomness.construct
        namespace["__leaf__"] = gradients.note if gradients else lambda tensor: tensor
        if "print" in self._source:
            namespace.update(print=self.prints.print, __field__=self.prints.field)
        if request["inputs"]:
            self._build_inputs()
        if tool := request["tool"]:
            self.leaky = True
            importlib.import_module(f".probes.{tool['name']}", __package__).attach(self, program)
        if self._turns.watch(program):  # after the tool, which must see the user's own tree
            namespace[turns.NAME] = self._turns
        *steps, last = program.compile()
        self.leaky |= any(map(may_leak, (*steps, last)))

        if gradients:
            gradients.collect(self.variables(), inputs=True)
        for done, step in enumerate(steps, 1):
            exec(step, namespace)
            if gradients:
                gradients.collect(self.variables(), done=done)
        named = self._named_tensors()
        before = {name: self._fingerprint(tensor)[0] for name, tensor in named.items()}
        result = eval(last, namespace)

        # `loss.backward()` and `print(x)` give None; what they leave behind is the result.
        silent = not program.ends_in_expression or (result is None and program.ends_in_call)
        variables = self.variables()
        if silent and program.ends_in_call:  # settings say nothing of what `main()` has done
            literals = program.constants()
            settings = [name for name, value in variables.items() if _is(value, literals.get(name))]
            self.report["settings"] = self._encode_variables(
                {n: variables.pop(n) for n in settings}
            )
        weights = self.modules.weights({**variables, "result": result})
        grads: dict[str, Any] = {}
        if gradients:
            gradients.collect(variables)
            self.report["untracked"] = sorted(gradients.untracked)
            try:
                outputs = variables if silent else result
                grads = gradients.compute(outputs, {w.key: w.tensor for w in weights})
            except Exception as error:
                self.report["grad_error"] = failures.describe(error, self._source)
        everything = [result, variables, named, grads]
        adapter.settle(
            [] if adapter.eager else [t for _, t in find(adapter.tensor_types, everything)]
        )
        try:
            self._read(result, variables if silent else None, named, before, weights, grads)
        except Unchecked:
            raise
        except Exception as error:
            raise Unchecked(f"its result could not be read: {error!r:.300}") from None

    def _build_inputs(self) -> None:
        inputs = self.request["inputs"]
        if inputs["storages"]:  # only tensors can crash
            self.phase("building the inputs")
        try:
            build_inputs(self.adapter, inputs, self.namespace)
        except Exception as error:
            raise Unchecked(f"the inputs could not be built: {error!s:.300}") from None
        if inputs["storages"]:
            self.phase("")
        self.leaky |= any(node["kind"] == "module" for node in inputs["values"].values())

    def _named_tensors(self) -> dict[str, Any]:
        kinds = self.adapter.tensor_types
        return {k: t for name, v in self.variables().items() for k, t in find(kinds, v, name)}

    def _fingerprint(self, tensor: Any) -> tuple[object, Node | None]:
        """Something that changes when the tensor does, and the node that stands for it until then.

        One that cannot be read has its write counter, and no node.
        """
        adapter = self.adapter
        if not adapter.eager:
            return None, None
        try:
            node = adapter.describe(tensor)
            dtype, shape, size = node["dtype"], node["shape"], byte_size(node)
            if "sparse" not in node and dtype in ITEMSIZE and size <= MAX_BYTES:
                data = adapter.read(tensor)
                if size <= _SMALL:
                    return (dtype, shape, data), {**node, "kind": "tensor", "data": data}
                node = {"kind": "tensor", "dtype": dtype, "shape": shape, "digest": digest(data)}
                return node, node
        except Unchecked:
            pass
        return adapter.version_of(tensor), None

    def _read(
        self,
        result: Any,
        variables: dict[str, Any] | None,
        named: dict[str, Any],
        before: dict[str, object],
        weights: list[Weight],
        grads: dict[str, Any],
    ) -> None:
        adapter, encoder, report = self.adapter, self.encoder, self.report
        report["tensors"] = {}
        for name, tensor in named.items():
            after, node = self._fingerprint(tensor)
            changed = after != before[name]
            if changed or after is None:
                node = encoder.encode(tensor)
            elif node is None:
                continue
            elif "data" in node:
                encoder.admit(node)
            report["tensors"][name] = {**node, "changed": changed if adapter.eager else None}
        report["weights"] = {
            weight.key: {
                "label": weight.label,
                "drawn": weight.drawn,
                "value": encoder.upright(weight.tensor, weight.transposed),
                "grad": encoder.upright(
                    grads.pop(weight.key, adapter.grad_of(weight.tensor)), weight.transposed
                ),
            }
            for weight in weights
        }
        report["grads"] = {name: encoder.encode(grad) for name, grad in grads.items()}
        if variables is not None:
            report["variables"] = {**self._encode_variables(variables), **self.prints.values}
            report["text_checksum"] = self.prints.checksum
        encoder.named = {name: named[name] for name in report["tensors"]}
        is_module = isinstance(result, adapter.module_types) and weights
        report["result"] = (
            {"kind": "module", "value": "module"} if is_module else encoder.encode(result)
        )
        report["used_gpu"] = adapter.used_gpu()

    def _encode_variables(self, variables: dict[str, Any]) -> dict[str, Node]:
        nodes = {}
        for name, value in variables.items():
            if holds_data(node := self.encoder.encode(value)):
                nodes[name] = node
            is_tensor = isinstance(value, self.adapter.tensor_types)
            if is_tensor and (grad := self.adapter.grad_of(value)) is not None:
                nodes[f"{name}.grad"] = self.encoder.encode(grad)
        return nodes


def _is(value: Any, constant: str | None) -> bool:
    return constant is not None and type(value).__module__ == "builtins" and repr(value) == constant
