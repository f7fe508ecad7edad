"""One call with the tensors that it was given."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..core.case import Case
from ..core.messages import InputNode, Inputs
from . import shrinking, varying
from .operand import Operand


@dataclass(frozen=True, eq=False)
class Call:
    """The code of a call, and the tensors that it names. It can be run, varied and cut down."""

    code: str
    """The call, as the last lines of a snippet."""
    tensors: Mapping[str, Operand] = field(default_factory=dict)
    """By name, those that are written as literals."""
    api: str = ""
    """The op's name under torch, such as "linalg.svd"."""
    side: str = ""
    """What Paddle runs in place of `code`, if not the same."""
    inputs: Inputs | None = None
    """The values that travel beside the code, in the layouts and shared memory that they had."""
    grad: bool = False
    """Whether to compare the gradients of the tracked tensors."""

    def replace(self, **changes: Any) -> Call:
        return dataclasses.replace(self, **changes)

    @property
    def size(self) -> int:
        """The number of elements in `tensors`."""
        return sum(operand.values.size for operand in self.tensors.values())

    def source(self) -> str:
        """A snippet: one line for each of the `tensors`, and then the code."""
        return self._setup(sent={}) + self.code

    def _setup(self, sent: Mapping[str, InputNode]) -> str:
        """The lines that build the tensors. The numbers of `x` may be `sent`, as `_x`."""
        lines = []
        for name, operand in self.tensors.items():
            numbers = f"np.ndarray(*_{name}).tolist()" if f"_{name}" in sent else ""
            lines.append(f"{name} = {operand.source(grad=self.grad, numbers=numbers)}\n")
        return "".join(lines)

    def case(self, template: Case, packed: bool = False, **changes: Any) -> Case:
        """A Case with the targets and options of `template`, and any further `changes`.

        `packed` gives `torch.tensor` the same lists, but sends their numbers beside the code.
        A worker otherwise spends half its time on compiling literals. Such a case is not to show.
        """
        is_converted = any(target.route == "convert" for target in template.targets)
        sent = self._packed() if packed and not is_converted and not self.inputs else {}
        setup = self._setup(sent)
        return template.replace(
            code=setup + self.code,
            sides={"paddle": setup.replace("torch.", "paddle.") + self.side} if self.side else {},
            inputs=Inputs(values=sent, storages=[]) if sent else self.inputs,
            grad=self.grad,
            **changes,
        )

    def _packed(self) -> dict[str, InputNode]:
        sent: dict[str, InputNode] = {}
        for name, operand in self.tensors.items():
            if operand.values.size and operand.is_written_exactly:
                memory = operand.memory
                numbers = memory.shape, memory.dtype.str, memory.tobytes()
                sent[f"_{name}"] = {"kind": "plain", "value": numbers}
        return sent

    def variants(self, names: Iterable[str] = varying.VARIANTS) -> Iterator[tuple[str, Call]]:
        """The same code on other tensors, each with its name in `varying.VARIANTS`.

        A variant that does not apply is left out, and one name may give several.
        """
        for name in names if self.tensors else ():
            for tensors in varying.VARIANTS[name].make(self):
                yield name, self.replace(tensors=tensors, grad=name == "grad")

    def smaller(self, thorough: bool = False) -> Iterator[Call]:
        """The same code on fewer numbers, the smallest first. Many are not valid, so run each."""
        if self.inputs:
            for inputs in shrinking.stand_ins(self.inputs, self.code):
                yield self.replace(inputs=inputs)
        for tensors in shrinking.corners(self.tensors, thorough):
            yield self.replace(tensors=tensors)
