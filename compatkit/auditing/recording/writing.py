"""Writes a call as a `Call` whose inputs are copies of the real values, in their real layouts."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import torch

from ...calls.call import Call
from ...calls.probes import writing
from ...core.errors import UsageError
from ...core.messages import Inputs
from ...core.operators import ARITHMETIC
from ...core.wire import MAX_BYTES
from ...preparing.inputs import pack
from ..log import LOADER
from .apis import is_torchs
from .session import Skip

_MAX_OFFSET, _MAX_SPAN = 2**16, 2**22
"""In elements, how much memory before a view goes with it, and how much between its elements."""
_AUGMENTING = {f"__i{name}__" for name in ARITHMETIC}
_QUERIES = re.compile(r"shape|size|n?dim|numel|dtype|device|is_(?!nonzero|cont)\w+|__len__")
_LOADER_CODE = """\
def {name}(layer, weights=_given0):
    for path, (value, trained) in weights.items():
        owner, (*parts, name) = layer, path.split(".")
        for part in parts:
            owner = _Rebuild.part(owner, part)
        _Rebuild.load(owner, name, value, trained)"""


def is_query(member: str) -> bool:
    """Whether this member only describes a tensor, whatever that holds."""
    return bool(_QUERIES.fullmatch(member))


class Spelling(NamedTuple):
    """A running call as the program wrote it, with its live arguments."""

    api: str
    template: str = ""
    """Source with the arguments as {0}, {1}, {all}, {rest} or {index}; "" if there is none."""
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = {}
    owner: Any = None
    """The layer or optimiser whose call it is."""
    is_statement: bool = False
    """Whether it is a write that gives no value, so that the replay must end in its target."""

    @property
    def name(self) -> str:
        """The last part of `api`."""
        return self.api.rpartition(".")[2]

    @property
    def is_query(self) -> bool:
        return self.api.startswith("Tensor.") and is_query(self.name)

    @property
    def is_augmenting(self) -> bool:
        """Whether it is `+=` or the like."""
        return self.name in _AUGMENTING

    @property
    def first(self) -> Any:
        """The first argument, or None."""
        return next(iter(self.args or self.kwargs.values()), None)

    @property
    def target(self) -> Any:
        """The tensor that it writes into, or None."""
        is_in_place = (
            self.is_statement
            or (self.api.endswith("_") and not self.name.startswith("__"))
            or self.kwargs.get("inplace")
            or getattr(self.owner, "inplace", False)
        )
        found = self.kwargs.get("out", self.first if is_in_place else None)
        return found if isinstance(found, torch.Tensor) else None


def _snapshot(tensor: Any) -> Any:
    """The tensor in its layout, without the bulk of the data set that it may be a slice of."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise Skip("subclass", type(tensor).__name__)
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        raise Skip("sparse")
    if tensor.nbytes > MAX_BYTES:
        raise Skip("too-large", str(MAX_BYTES >> 20))
    tensor, places = tensor.detach(), span(tensor)
    if len(places) > max(_MAX_SPAN, 4 * tensor.numel()):
        return tensor.clone()
    if places.start <= max(_MAX_OFFSET, len(places)) or not tensor.numel():
        return tensor
    memory = tensor.as_strided([len(places) + 1], [1], places.start - 1).clone()
    return memory.as_strided(tensor.shape, tensor.stride(), 1)


def span(tensor: Any) -> range:
    """The places in its storage from a tensor's first element to its last."""
    length = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride()))
    return range(tensor.storage_offset(), tensor.storage_offset() + length)


class Writer(writing.Writer):
    """Sends tensors, and whatever else has no literal, beside the code."""

    longest = 32

    def __init__(self) -> None:
        super().__init__()
        self.remarks: list[str] = []
        self.differentiates = False
        """If so, what had no gradient in the program is kept from getting one here."""
        self.made: dict[int, str] = {}
        """By id, the source for each value that the snippet makes itself."""
        self.weights: dict[str, tuple[Any, bool]] = {}
        """For the `LOADER`, by dotted name: the value, and whether it is trained."""

    def keep(self, value: Any) -> Any:
        if torch.is_tensor(value):
            return _snapshot(value)
        if isinstance(value, torch.nn.Module) or (not callable(value) and is_torchs(type(value))):
            raise Skip("argument", type(value).__name__)
        return value

    def text(self, value: Any) -> str:
        if id(value) in self.made:
            return self.made[id(value)]
        if self.differentiates and torch.is_tensor(value) and not value.requires_grad:
            is_float = value.is_floating_point() or value.is_complex()
            return f"{self.name(value)}.detach()" if is_float else self.name(value)
        if isinstance(value, torch.Generator):
            return "torch.Generator().manual_seed(0)"
        if isinstance(value, torch.nn.utils.rnn.PackedSequence):
            raise Skip("packed")
        if any(value is each for each in (bool, int, float)):
            return str(value.__name__)
        if isinstance(value, type) and value.__module__ == "torch":
            return f"torch.{value.__name__}"
        return super().text(value)

    def fill(self, spelling: Spelling) -> str:
        """The call's template, with its arguments."""
        args, kwargs, template = spelling.args, spelling.kwargs, spelling.template
        texts = [self.text(each) if f"{{{at}}}" in template else "" for at, each in enumerate(args)]
        if "{1} **" in template and texts[1].startswith("-"):
            texts[1] = f"({texts[1]})"
        return template.format(
            *texts,
            all=self.arguments(args, kwargs) if "{all}" in template else "",
            rest=self.arguments(args[1:], kwargs) if "{rest}" in template else "",
            index=self.index(args[1]) if "{index}" in template else "",
        )

    def call(self, *lines: str) -> Call:
        """The Call of these lines, with a copy of all that they name."""
        values = dict(self.values)
        if self.weights:
            weights = self.weights.items()
            values[LOADER] = {name: [_snapshot(each), trained] for name, (each, trained) in weights}
        try:
            inputs = pack(values)
        except UsageError as error:
            raise Skip("unsendable", str(error)) from None
        for node in inputs["values"].values() if inputs else ():
            if node.get("numpy"):  # it stays an array
                node["array"] = True
        if inputs and self.weights:
            _make_loader(inputs)
        return Call("\n".join(lines), inputs=inputs)


def _make_loader(inputs: Inputs) -> None:
    """Moves the weights into a step, where `grad=True` does not take them for inputs."""
    steps = inputs.setdefault("steps", [])
    name, weights = f"_in{len(steps)}", {"_given0": inputs["values"][LOADER]}
    code = _LOADER_CODE.format(name=name)
    steps.append(
        {"kind": "data", "subject": name, "input": LOADER, "code": code, "values": weights}
    )
    inputs["values"][LOADER] = {"kind": "built", "value": name}


def autocast_dtype() -> Any:
    """The dtype to which torch now casts, or None."""
    devices = (each for each in ("cpu", "cuda") if torch.is_autocast_enabled(each))
    return next(map(torch.get_autocast_dtype, devices), None)


def default_dtype_lines() -> list[str]:
    """The line that sets the program's default dtype, if that is not float32."""
    dtype = torch.get_default_dtype()
    return [] if dtype is torch.float32 else [f"torch.set_default_dtype({dtype})"]


def under_autocast(*lines: str) -> list[str]:
    """The lines, in the autocast block that the program is in, if any."""
    if dtype := autocast_dtype():
        return [f'with torch.autocast("cpu", dtype={dtype}):', *(f"    {each}" for each in lines)]
    return list(lines)
