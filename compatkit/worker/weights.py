"""Starts every side's layers from the same weights, and reads them back in torch's layout.

A weight is known by its role and its layer's place in the order of construction: the second
Linear's is "linear 2.weight" on every side. What the default initialiser drew is overwritten from a
stream of that name. An initialiser that the user chose keeps its bounds, with the same stream.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import re
import types
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .adapters.base import Adapter
from .numbers import Draw
from .patches import FOR_LIFE, Function
from .randomness import Randomness
from .values import find

WRAPS_THE_FRAMEWORK = True

_STACKS = ("transformerencoder", "transformerdecoder")
_CONTAINERS = ("module", "layer", "parameterlist", "parameterdict")
"""The user made these layers' weights, with the shared factories or without."""


@dataclasses.dataclass
class _Slot:
    """One weight of a library layer."""

    layer: Any
    name: str
    part: int | None
    """Which third of torch's fused attention projection it is."""
    key: str
    seed: list[int]
    drawn: bool = False
    start: str = ""
    init: list[float] | None = None
    fills: int = 0
    last: complex | None = None
    """Its last element when we filled it."""


class Held(NamedTuple):
    """A weight as it is now."""

    key: str
    label: str
    tensor: Any
    transposed: bool
    slot: _Slot | None

    def part_of(self, tensor: Any) -> Any:
        """This weight's share of its tensor, or of that tensor's gradient."""
        if tensor is None or not self.slot or self.slot.part is None:
            return tensor
        return tensor.chunk(3)[self.slot.part]


def _family(module: Any) -> str:
    library = (k for k in type(module).__mro__ if k.__module__.startswith(("torch.", "paddle.")))
    name = re.sub(r"\dd|nondynamicallyquantizable", "", next(library).__name__.lower())
    return name.replace("simplernn", "rnn")


def _descendants(kind: Any) -> Iterator[type]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


def roles(family: str, name: str) -> list[tuple[str, int | None]]:
    """The roles that one tensor fills, each with its part of that tensor."""
    if family == "multiheadattention" and name.startswith("in_proj_"):
        return [(f"{each}_proj.{name[8:]}", part) for part, each in enumerate("qkv")]
    return [(name.replace("_proj_weight", "_proj.weight"), None)]


class Weights:
    def __init__(self, adapter: Adapter, randomness: Randomness) -> None:
        self.adapter, self.randomness = adapter, randomness
        randomness.weights, randomness.is_turned = self._initialised, self.is_turned
        self.begin([])

    def install(self) -> None:
        """Wrap the constructors of the framework's layers."""
        for base in self.adapter.module_types:
            for kind in set(_descendants(base)):
                if "nn" in kind.__module__.split(".") and "__init__" in vars(kind):
                    FOR_LIFE.wrap(kind, "__init__", self._sharing)
                    if kind.__name__.lower() in _STACKS:
                        FOR_LIFE.wrap(kind, "forward", self._running)

    def begin(self, own: list[str]) -> None:
        """The weights with the keys `own` are to keep their default initialiser."""
        self._own = own
        self._slots: list[_Slot] = []
        self._known: dict[int, Any] = {}
        self._counts: Counter[str] = Counter()
        self._idle: list[Any] = []
        """The Transformer stacks that have not been run, and whose copies were drawn afresh."""

    def given(self) -> None:
        """Says that the layers built so far were given their weights by the user."""
        for slot in self._slots:
            slot.drawn, slot.start, slot.init = False, "", None
        self._idle.clear()

    @property
    def has_idle_copies(self) -> bool:
        return bool(self._idle)

    def _running(self, real: Function) -> Function:
        def relay(stack: Any, *args: Any, **kwargs: Any) -> Any:
            self._idle = [each for each in self._idle if each is not stack]
            return real(stack, *args, **kwargs)

        return relay

    def _sharing(self, real: Function) -> Function:
        def construct(module: Any, *args: Any, **kwargs: Any) -> None:
            if self.randomness.busy:
                real(module, *args, **kwargs)
                return
            with self.randomness.overwritten():
                real(module, *args, **kwargs)
                drew = self.adapter.drew()
            with self.randomness.our_part():
                self._adopt(module, self._follow_copies(module, [*args, *kwargs.values()]) or drew)

        return construct

    def _follow_copies(self, stack: Any, arguments: list[Any]) -> bool:
        """torch fills a Transformer stack with copies of a layer; Paddle starts it with that layer.

        Says whether the other copies are to be drawn afresh, as Paddle's are.
        """
        if _family(stack) not in _STACKS:
            return False
        model = next(each for each in arguments if isinstance(each, self.adapter.module_types))
        pairs = zip(*(self.adapter.submodules(each) for each in (model, stack.layers[0])))
        copies = {id(layer): copy for (_, layer), (_, copy) in pairs}
        moved = [slot for slot in self._slots if id(slot.layer) in copies]
        for slot in moved:
            slot.layer = copies[id(slot.layer)]
            self._known[id(self._tensor(slot)[0])] = self._tensor(slot)[0]
        afresh = any(slot.drawn for slot in moved) and all(slot.start != "own" for slot in moved)
        if afresh and len(stack.layers) > 1:
            self._idle.append(stack)
        return afresh

    def _adopt(self, module: Any, drew: bool) -> None:
        layers = dict(self.adapter.submodules(module))
        for path, layer in layers.items():
            family, prefix = _family(layer), ""
            above, _, child = path.rpartition(".")
            if path and _family(layers[above]) == "multiheadattention":
                family, prefix = "multiheadattention", f"{child}."
            for name, tensor, _ in () if family in _CONTAINERS else self.adapter.own_weights(layer):
                if id(tensor) in self._known:
                    continue
                self._known[id(tensor)] = tensor
                slots = [self._slot(layer, name, family, prefix + role, part)
                         for role, part in roles(family, name)]  # fmt: skip
                self._slots += slots
                if drew and "norm" not in family and family != "prelu":
                    self._start(slots, family)

    def _slot(self, layer: Any, name: str, family: str, role: str, part: int | None) -> _Slot:
        kind = f"{family}.{role}"
        self._counts[kind] += 1
        key = f"{family} {self._counts[kind]}.{role}"
        return _Slot(layer, name, part, key, self.randomness.entropy(kind))

    def _tensor(self, slot: _Slot) -> tuple[Any, bool]:
        own = self.adapter.own_weights(slot.layer)
        return next(((t, turned) for name, t, turned in own if name == slot.name), (None, False))

    def _start(self, slots: list[_Slot], family: str) -> None:
        """Replaces what the constructor drew for one tensor."""
        tensor, _ = self._tensor(slots[0])
        values = self.adapter.as_floats(tensor)
        draw = self.randomness.recorded.get(id(tensor), (None, None))[1]
        if values.size > 1 and values.min() == values.max():  # it was set after it was drawn
            draw = None
        chosen = id(tensor) in self.randomness.chosen or slots[0].key in self._own
        for slot in slots:
            slot.drawn, slot.start = True, "own" if chosen else "shared"
            if values.size and (draw or values.min() == values.max()):
                slot.init = draw.moments() if draw else [float(values.flat[0].real), 0.0]
        if draw := draw if chosen else self._torchs_default(slots[0], family):
            padding = family.startswith("embedding") and ~values.any(1, keepdims=True)
            self._fill(slots, draw, padding)

    def _torchs_default(self, slot: _Slot, family: str) -> Draw:
        if family.startswith("embedding"):
            return Draw("normal")
        weight = self._tensor(dataclasses.replace(slot, name="weight"))
        tensor, turned = self._tensor(slot) if weight[0] is None else weight
        shape = list(tensor.shape)[:: -1 if turned else 1]
        fan_in = getattr(slot.layer, "hidden_size", None) or getattr(slot.layer, "embed_dim", None)
        bound = max(fan_in or math.prod(shape[1:] or shape), 1) ** -0.5
        return Draw("uniform", -bound, bound)

    def _fill(self, slots: list[_Slot], draw: Draw, zeros: Any = False) -> None:
        tensor, turned = self._tensor(slots[0])
        first, *rest = list(tensor.shape)[:: -1 if turned else 1]
        shape, dtype = (first // len(slots), *rest), self.adapter.dtype_name(tensor.dtype)
        seeds = (slot.seed + [slot.fills] * bool(slot.fills) for slot in slots)
        parts = [draw.numbers(np.random.default_rng(seed), shape, dtype) for seed in seeds]
        values = np.where(zeros, 0, np.concatenate(parts))
        self.adapter.fill(tensor, values.T if turned else values)
        slots[0].last = self._last(slots[0])

    def _last(self, slot: _Slot) -> complex | None:
        with contextlib.suppress(Exception):  # it is empty, has no values, or has been removed
            tensor = self._tensor(slot)[0].detach()
            return complex(self.adapter.as_floats(tensor[(-1,) * tensor.ndim]))
        return None

    def are_as_filled(self) -> bool:
        """Whether there are shared weights, and the code has put no numbers of its own in them."""
        filled = [slot for slot in self._slots if slot.last is not None]
        return bool(filled) and all(slot.last == self._last(slot) for slot in filled)

    def _slots_of(self, value: Any) -> list[_Slot]:
        """Those whose tensor is `value`, or has it as its `.data`."""
        adapter = self.adapter
        if not self._slots or not adapter.is_tensor(value):
            return []
        same = (
            each
            for each in self._known.values()
            if each.shape == value.shape
            and adapter.shares(value, each)
            and adapter.describe(each).get("strides") == adapter.describe(value).get("strides")
        )
        tensor = value if id(value) in self._known else next(same, None)
        if tensor is None:
            return []
        return [slot for slot in self._slots if self._tensor(slot)[0] is tensor]

    def is_turned(self, value: Any) -> bool:
        """Whether it is a weight that torch stores the other way round."""
        return any(self._tensor(slot)[1] for slot in self._slots_of(value))

    def is_weight(self, value: Any) -> bool:
        return bool(self._slots_of(value))

    def _initialised(self, tensor: Any, draw: Draw | None) -> bool:
        slots = self._slots_of(tensor)
        if slots and draw:
            self._fill(slots, draw)
        for slot in slots:
            slot.start, slot.fills = "own", slot.fills + bool(draw)
        return bool(slots)

    def training(self) -> object:
        """Something that changes when a layer gets a gradient, or takes a step."""
        trained = (each for each in self._known.values() if self.adapter.grad_of(each) is not None)
        return list(map(self.adapter.version_of, trained))

    def held(self, variables: dict[str, Any]) -> list[Held]:
        """The parameters and buffers of the layers built, and of the modules in `variables`."""
        adapter = self.adapter
        paths: dict[int, tuple[str, Any]] = {}
        for name, value in variables.items() if adapter.module_types else ():
            if not isinstance(value, (types.ModuleType, *adapter.tensor_types)):
                for root, module in find(adapter.module_types, value, name):
                    for path, layer in adapter.submodules(module):
                        paths.setdefault(id(layer), (f"{root}.{path}".rstrip("."), layer))
        found = []
        for slot in self._slots:
            tensor, turned = self._tensor(slot)
            role = slot.key.partition(".")[2] if slot.part is not None else slot.name
            label = f"{paths[id(slot.layer)][0]}.{role}" if id(slot.layer) in paths else slot.key
            if tensor is not None:
                found.append(Held(slot.key, label, tensor, turned, slot))
        listed = {id(each.tensor) for each in found}
        unnamed = {id(s.layer): (s.key.partition(".")[0], s.layer) for s in self._slots}
        for path, layer in {**unnamed, **paths}.values():
            for name, tensor, turned in adapter.own_weights(layer):
                if id(tensor) not in listed:
                    found.append(Held(f"{path}.{name}", f"{path}.{name}", tensor, turned, None))
        return found
