"""Writes one call as a snippet, with a copy of the values that it was given."""

from __future__ import annotations

import itertools
import re
from typing import Any

import numpy as np
import torch

from ..core.errors import UsageError
from ..core.literals import literal
from ..core.messages import Inputs
from ..core.wire import MAX_BYTES
from ..preparing.inputs import pack
from .spelling import Skip, Spelt, is_torchs

_LONG, _SMALL, _LARGE = 32, 2**16, 2**22
"""In elements: a list that is not spelt out, and the memory around a view that goes with it."""
_PLAIN = (bool, int, float, complex, str, bytes, range, type(None))
_QUERIES = re.compile(
    r"Tensor\.(shape|size|n?dim|numel|dtype|device|is_(?!nonzero|cont)\w+|__len__)"
)
TOO_LARGE = f"its inputs are over {MAX_BYTES >> 20} MiB; use a smaller batch"


def is_query(api: str) -> bool:
    """Whether it only describes a tensor, whatever that holds."""
    return bool(_QUERIES.fullmatch(api))


def snapshot(tensor: Any) -> Any:
    """The tensor in its layout, without the bulk of the data set that it may be a slice of."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise Skip(f"a {type(tensor).__name__} is no plain tensor")
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        raise Skip("sparse, nested and quantised tensors are not replayed")
    if tensor.nbytes > MAX_BYTES:
        raise Skip(TOO_LARGE)
    tensor, offset = tensor.detach(), tensor.storage_offset()
    span = 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride()))
    if span > max(_LARGE, 4 * tensor.numel()):
        return tensor.clone()
    if offset <= max(_SMALL, span) or not tensor.numel():
        return tensor
    memory = tensor.as_strided([span + 1], [1], offset - 1).clone()
    return memory.as_strided(tensor.shape, tensor.stride(), 1)


class Writer:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.remarks: list[str] = []
        self.differentiates = False
        """If so, what had no gradient in the program is kept from getting one here."""
        self.spelt_as: dict[int, str] = {}
        """By id, the values that the snippet makes itself."""
        self.weights: dict[str, tuple[Any, bool]] = {}
        """For `load_weights`, by dotted name: the value, and whether it is trained."""
        self._given: dict[int, tuple[str, Any]] = {}
        self._names = itertools.chain("xyzuvw", (f"x{n}" for n in itertools.count(7)))

    def name(self, value: Any, name: str = "") -> str:
        if id(value) not in self._given:
            self._given[id(value)] = (name := name or next(self._names)), value
            self.values[name] = snapshot(value) if torch.is_tensor(value) else value
        return self._given[id(value)][0]

    def text(self, value: Any) -> str:
        if id(value) in self.spelt_as:
            return self.spelt_as[id(value)]
        if isinstance(value, torch.Tensor):
            is_float = value.is_floating_point() or value.is_complex()
            cut = self.differentiates and is_float and not value.requires_grad
            return f"{self.name(value)}.detach()" if cut else self.name(value)
        if isinstance(value, np.generic):
            return f"np.{value.dtype.name}({literal(value.item())})"
        if isinstance(value, _PLAIN):
            kind: Any = next(each for each in _PLAIN if isinstance(value, each))
            return literal(value if type(value) is kind else kind(value))  # such as an IntEnum
        if isinstance(value, (torch.dtype, torch.layout, torch.memory_format, torch.Size)):
            return repr(value)
        if isinstance(value, torch.device):
            return f"torch.device({str(value)!r})"
        if isinstance(value, torch.Generator):
            return "torch.Generator().manual_seed(0)"
        if isinstance(value, torch.nn.utils.rnn.PackedSequence):
            raise Skip("packed sequences are not replayed")
        if isinstance(value, (list, tuple)) and (len(value) <= _LONG or torch.is_tensor(value[0])):
            items = ", ".join(map(self.text, value))
            if isinstance(value, list):
                return f"[{items}]"
            return f"({items},)" if len(value) == 1 else f"({items})"
        if isinstance(value, slice):
            return f"slice({self.arguments((value.start, value.stop, value.step), {})})"
        if value is ... or any(value is each for each in (bool, int, float)):
            return getattr(value, "__name__", "...")
        if isinstance(value, type) and value.__module__ == "torch":
            return f"torch.{value.__name__}"
        if isinstance(value, torch.nn.Module) or (not callable(value) and is_torchs(type(value))):
            raise Skip(f"it takes a {type(value).__name__}, which cannot be replayed")
        return self.name(value)

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        return ", ".join(
            [*map(self.text, args), *(f"{k}={self.text(v)}" for k, v in kwargs.items())]
        )

    def _index(self, index: Any, nested: bool = False) -> str:
        if isinstance(index, slice):
            parts = [
                "" if n is None else self.text(n) for n in (index.start, index.stop, index.step)
            ]
            return ":".join(parts).removesuffix(":")
        if type(index) is tuple and index and not nested:
            items = ", ".join(self._index(each, True) for each in index)
            return f"{items}," if len(index) == 1 else items
        return self.text(index)

    def call(self, spelt: Spelt) -> str:
        args, form = spelt.args, spelt.form
        texts = [self.text(each) if f"{{{at}}}" in form else "" for at, each in enumerate(args)]
        if "{1} **" in form and texts[1].startswith("-"):
            texts[1] = f"({texts[1]})"
        return form.format(
            *texts,
            all=self.arguments(args, spelt.kwargs) if "{all}" in form else "",
            rest=self.arguments(args[1:], spelt.kwargs) if "{rest}" in form else "",
            target=self.text(spelt.target) if "{target}" in form else "",
            index=self._index(args[1]) if "{index}" in form else "",
        )

    def inputs(self) -> Inputs | None:
        """Weights go into a step, where `grad=True` does not take them for inputs of their own."""
        weights = {name: [snapshot(w), trained] for name, (w, trained) in self.weights.items()}
        try:
            packed = pack({**self.values, **({"load_weights": weights} if weights else {})})
        except UsageError as error:
            raise Skip(f"it cannot be sent to a worker: {error}") from None
        if not packed:
            return None
        for node in packed["values"].values():
            if node.get("numpy"):
                node["array"] = True
        if weights:
            steps = packed.setdefault("steps", [])
            name, values = f"_in{len(steps)}", {"_given0": packed["values"]["load_weights"]}
            code = _LOADER.format(name=name)
            steps.append(
                {
                    "kind": "data",
                    "subject": name,
                    "input": "load_weights",
                    "code": code,
                    "values": values,
                }
            )
            packed["values"]["load_weights"] = {"kind": "built", "value": name}
        return packed


_LOADER = """\
def {name}(layer, weights=_given0):
    for path, (value, trained) in weights.items():
        owner, (*parts, name) = layer, path.split(".")
        for part in parts:
            owner = _Rebuild.part(owner, part)
        _Rebuild.load(owner, name, value, trained)"""
