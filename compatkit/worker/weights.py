"""Starts every side's layers from the same weights, and finds them again at the end.

A weight is known by its role and its layer's place in the order of construction: the second
Linear's is "linear 2.weight" on every side. What the default initialiser drew is overwritten from a
stream of that name. An initialiser that the user chose keeps its bounds, with the same stream.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import math
import re
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.messages import Report
from .adapters.base import Adapter
from .frames import framework_classes
from .numbers import Draw
from .patches import FOR_LIFE, Function, subclasses
from .randomness import Randomness
from .values import find

WRAPS_THE_FRAMEWORK = True

_STACKS = ("transformerencoder", "transformerdecoder")
_CONTAINERS = ("module", "layer", "parameterlist", "parameterdict")
"""The user made these layers' weights, with the shared factories or without."""
_WATCHED = 64
"""Whether layers are being trained is seen from about this many weights."""


@dataclasses.dataclass
class _Slot:
    """The place of one weight in a layer of the framework's."""

    layer: Any
    name: str
    """Torch's name for the layer's attribute."""
    part: int | None
    """Which third of torch's fused attention projection it is."""
    key: str
    seed: list[int]
    drawn: bool = False
    start: str = ""
    """As in `messages.Weight`."""
    moments: list[float] | None = None
    """The mean and standard deviation that the framework's initialiser gives it."""
    redraws: int = 0
    """How often the user's initialisers have drawn it."""
    last_element: complex | None = None
    """As we filled it."""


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


def _family(layer: Any) -> str:
    """A name for a kind of layer that both frameworks share, such as "conv" for Conv2D."""
    name = framework_classes(type(layer))[0].__name__.lower()
    return re.sub(r"\dd|nondynamicallyquantizable", "", name).replace("simplernn", "rnn")


def roles(family: str, name: str) -> list[tuple[str, int | None]]:
    """The roles that one tensor fills, each with its part of that tensor."""
    if family == "multiheadattention" and name.startswith("in_proj_"):
        role = name.removeprefix("in_proj_")
        return [(f"{letter}_proj.{role}", part) for part, letter in enumerate("qkv")]
    return [(name.replace("_proj_weight", "_proj.weight"), None)]


class Weights:
    """One for a process. `begin` starts a case, and `release` lets go of its layers."""

    def __init__(self, adapter: Adapter, randomness: Randomness) -> None:
        self._adapter, self._randomness = adapter, randomness
        self._keep_default: Sequence[str] = ()
        self._slots: list[_Slot] = []
        self._known: dict[int, tuple[Any, list[_Slot]]] = {}
        """By its id, each tensor that a layer was built with, and the slots that it fills."""
        self._by_memory: dict[int, list[Any]] = collections.defaultdict(list)
        """Those tensors, by where they were when they were last indexed."""
        self._may_move = True
        """Whether the code is still running, and so can give a weight other memory."""
        self._counts: collections.Counter[str] = collections.Counter()
        self._unused_stacks: list[Any] = []
        """The Transformer stacks that have not been run, and whose copies were drawn afresh."""

    def install(self) -> None:
        """Wraps the constructors of the framework's layers."""
        for base in self._adapter.module_types:
            for kind in subclasses(base):
                if "nn" in kind.__module__.split(".") and "__init__" in vars(kind):
                    FOR_LIFE.wrap(kind, "__init__", self._wrap_constructor)
                    if kind.__name__.lower() in _STACKS:
                        FOR_LIFE.wrap(kind, "forward", self._wrap_stack)

    def begin(self, keep_default: Sequence[str]) -> None:
        """The weights with these keys are to keep what their default initialiser draws."""
        self._keep_default, self._may_move = keep_default, True

    def note_given(self) -> None:
        """Says that the layers built so far were given their weights by the user."""
        for slot in self._slots:
            slot.drawn, slot.start, slot.moments = False, "", None
        self._unused_stacks.clear()

    def add_to(self, report: Report) -> None:
        """Ends a case."""
        if not self._slots:
            return
        filled = [slot for slot in self._slots if slot.last_element is not None]
        if filled and all(slot.last_element == self._last_element(slot) for slot in filled):
            # The code has put no numbers of its own into them.
            report["draws"] = {**report.get("draws", {}), "weights": 0}
        if self._unused_stacks:
            report["idle_copies"] = True

    def release(self) -> None:
        if self._slots:
            self._slots, self._known, self._unused_stacks = [], {}, []
            self._by_memory.clear()
            self._counts.clear()

    # Building a layer

    def _wrap_constructor(self, original: Function) -> Function:
        def construct(module: Any, *args: Any, **kwargs: Any) -> None:
            if self._randomness.is_paused:
                original(module, *args, **kwargs)
                return
            with self._randomness.overwritten():
                original(module, *args, **kwargs)
                drew = self._adapter.drew()
            with self._randomness.or_give_up():
                if _family(module) in _STACKS:
                    drew |= self._follow_copies(module, [*args, *kwargs.values()])
                self._add_slots(module, drew)

        return construct

    def _wrap_stack(self, original: Function) -> Function:
        def forward(stack: Any, *args: Any, **kwargs: Any) -> Any:
            self._unused_stacks = [each for each in self._unused_stacks if each is not stack]
            return original(stack, *args, **kwargs)

        return forward

    def _follow_copies(self, stack: Any, arguments: list[Any]) -> bool:
        """Moves the slots of the layer that a Transformer stack was given to the stack's first.

        torch fills a stack with copies of that layer. Paddle starts it with the layer itself and
        draws the others afresh. True if they are to be drawn afresh here too.
        """
        adapter = self._adapter
        given = next(each for each in arguments if isinstance(each, adapter.module_types))
        pairs = zip(adapter.submodules(given), adapter.submodules(stack.layers[0]))
        copies = {id(layer): copy for (_, layer), (_, copy) in pairs}
        moved = [slot for slot in self._slots if id(slot.layer) in copies]
        for slot in moved:
            self._known.pop(id(self._tensor(slot)), None)
        for slot in moved:
            slot.layer = copies[id(slot.layer)]
            self._index(self._tensor(slot), [slot])
        afresh = any(slot.drawn for slot in moved) and all(slot.start != "own" for slot in moved)
        if afresh and len(stack.layers) > 1:
            self._unused_stacks.append(stack)
        return afresh

    def _add_slots(self, module: Any, drew: bool) -> None:
        """Gives a slot to each weight of a new module that has none yet."""
        for layer, family, prefix in self._layers_with_weights(module):
            for name, tensor, _ in self._adapter.own_weights(layer):
                if id(tensor) in self._known:
                    continue
                slots = [
                    self._new_slot(layer, name, family, prefix + role, part)
                    for role, part in roles(family, name)
                ]
                self._slots += slots
                self._index(tensor, slots)
                if drew and "norm" not in family and family != "prelu":
                    self._share_start(slots, family)

    def _layers_with_weights(self, module: Any) -> Iterator[tuple[Any, str, str]]:
        """Each layer, its family and the prefix of its roles. An attention owns its Linears."""
        layers = dict(self._adapter.submodules(module))
        for path, layer in layers.items():
            parent, _, name = path.rpartition(".")
            if path and _family(layers[parent]) == "multiheadattention":
                yield layer, "multiheadattention", f"{name}."
            elif (family := _family(layer)) not in _CONTAINERS:
                yield layer, family, ""

    def _new_slot(self, layer: Any, name: str, family: str, role: str, part: int | None) -> _Slot:
        kind = f"{family}.{role}"
        self._counts[kind] += 1
        key = f"{family} {self._counts[kind]}.{role}"
        return _Slot(layer, name, part, key, self._randomness.next_seed(kind))

    def _index(self, tensor: Any, slots: list[_Slot]) -> None:
        if id(tensor) not in self._known:
            self._known[id(tensor)] = tensor, []
            self._by_memory[self._adapter.memory_of(tensor)].append(tensor)
        self._known[id(tensor)][1].extend(slots)

    def _weight(self, layer: Any, wanted: str) -> tuple[Any, bool]:
        """A layer's weight, or None, and whether torch stores it the other way round."""
        for name, tensor, transposed in self._adapter.own_weights(layer):
            if name == wanted:
                return tensor, transposed
        return None, False

    def _tensor(self, slot: _Slot) -> Any:
        return self._weight(slot.layer, slot.name)[0]

    # Filling a weight

    def _share_start(self, slots: list[_Slot], family: str) -> None:
        """Replaces what a constructor drew for one tensor."""
        tensor = self._tensor(slots[0])
        values = self._adapter.as_floats(tensor)
        is_constant = bool(values.size) and values.min() == values.max()
        _, draw = self._randomness.recorded.get(id(tensor), (None, None))
        if is_constant and values.size > 1:  # it was set after it was drawn
            draw = None
        is_chosen = id(tensor) in self._randomness.chosen or slots[0].key in self._keep_default
        for slot in slots:
            slot.drawn, slot.start = True, "own" if is_chosen else "shared"
            if draw and values.size:
                slot.moments = draw.moments()
            elif is_constant:
                slot.moments = [float(values.flat[0].real), 0.0]
        if not is_chosen:
            draw = self._torchs_default(slots[0], family)
        if draw:
            padding = family.startswith("embedding") and ~values.any(1, keepdims=True)
            self._fill(slots, draw, zeros=padding)

    def _torchs_default(self, slot: _Slot, family: str) -> Draw:
        if family.startswith("embedding"):
            return Draw("normal")
        tensor, transposed = self._weight(slot.layer, "weight")
        if tensor is None:
            tensor, transposed = self._weight(slot.layer, slot.name)
        shape = _in_torchs_order(tensor.shape, transposed)
        fan_in = getattr(slot.layer, "hidden_size", None) or getattr(slot.layer, "embed_dim", None)
        bound = max(fan_in or math.prod(shape[1:] or shape), 1) ** -0.5
        return Draw("uniform", -bound, bound)

    def _fill(self, slots: list[_Slot], draw: Draw, zeros: Any = False) -> None:
        """Fills one tensor, a part for each slot. Where `zeros` is true, it stays zero."""
        tensor, transposed = self._weight(slots[0].layer, slots[0].name)
        first, *rest = _in_torchs_order(tensor.shape, transposed)
        shape, dtype = (first // len(slots), *rest), self._adapter.dtype_name(tensor.dtype)
        seeds = ([*slot.seed, slot.redraws] if slot.redraws else slot.seed for slot in slots)
        parts = [draw.numbers(np.random.default_rng(seed), shape, dtype) for seed in seeds]
        values = np.where(zeros, 0, np.concatenate(parts))
        self._adapter.fill(tensor, values.T if transposed else values)
        slots[0].last_element = self._last_element(slots[0])

    def _last_element(self, slot: _Slot) -> complex | None:
        with contextlib.suppress(Exception):  # it is empty, has no values, or has been removed
            tensor = self._tensor(slot).detach()
            return complex(self._adapter.as_floats(tensor[(-1,) * tensor.ndim]))
        return None

    def initialise(self, tensor: Any, draw: Draw | None) -> bool:
        """Follows the user's initialiser, which drew or set a constant. False if not a weight."""
        slots = self._slots_of(tensor)
        if slots and draw:
            self._fill(slots, draw)
        for slot in slots:
            slot.start = "own"
            if draw:
                slot.redraws += 1
        return bool(slots)

    # Recognising a weight

    def freeze(self) -> None:
        """Says that the code has ended, and indexes the weights as it has left them."""
        if not self._slots:
            return
        built, self._known, self._may_move = self._known, {}, False
        self._by_memory.clear()
        for slot in self._slots:  # the code may have tied two weights, or replaced one
            if id(tensor := self._tensor(slot)) in built:
                self._index(tensor, [slot])

    def _slots_of(self, value: Any) -> list[_Slot]:
        """Those whose tensor is `value`, or has it as its `.data`."""
        if not self._slots or not self._adapter.is_tensor(value):
            return []
        if id(value) not in self._known:
            value = self._weight_behind(value)
        _, slots = self._known.get(id(value), (None, []))
        return [slot for slot in slots if self._tensor(slot) is value]

    def _weight_behind(self, value: Any) -> Any:
        """The weight that has the same memory and layout, or None."""
        adapter = self._adapter
        if not (memory := adapter.memory_of(value)):
            return None
        candidates: Iterable[Any] = self._by_memory.get(memory, ())
        if self._may_move and adapter.is_leaf(value):
            candidates = itertools.chain(candidates, (tensor for tensor, _ in self._known.values()))
        shape = value.shape
        for each in candidates:
            if each.shape != shape or adapter.memory_of(each) != memory:
                continue
            if adapter.describe(each).get("strides") == adapter.describe(value).get("strides"):
                return each
        return None

    def is_weight(self, value: Any) -> bool:
        return bool(self._slots_of(value))

    def is_transposed(self, value: Any) -> bool:
        """Whether it is a weight that torch stores the other way round."""
        return any(self._weight(slot.layer, slot.name)[1] for slot in self._slots_of(value))

    def training(self) -> object:
        """Something that changes when a layer gets a gradient, or takes a step."""
        if not (known := self._known):
            return []
        oldest = itertools.islice(known.values(), _WATCHED // 2)
        newest = itertools.islice(reversed(known.values()), _WATCHED // 2)
        watched = {id(tensor): tensor for tensor, _ in (*oldest, *newest)}.values()
        trained = (each for each in watched if self._adapter.grad_of(each) is not None)
        return list(map(self._adapter.version_of, trained))

    def held(self, variables: dict[str, Any]) -> list[Held]:
        """The parameters and buffers of the layers built, and of the modules in `variables`."""
        if not (variables or self._slots):
            return []
        named, found = self._named_layers(variables), []
        for slot in self._slots:
            tensor, transposed = self._weight(slot.layer, slot.name)
            role = slot.name if slot.part is None else slot.key.partition(".")[2]
            label = f"{named[id(slot.layer)][0]}.{role}" if id(slot.layer) in named else slot.key
            if tensor is not None:
                found.append(Held(slot.key, label, tensor, transposed, slot))
        listed = {id(each.tensor) for each in found}
        unnamed = {id(s.layer): (s.key.partition(".")[0], s.layer) for s in self._slots}
        for path, layer in {**unnamed, **named}.values():
            for name, tensor, transposed in self._adapter.own_weights(layer):
                if id(tensor) not in listed:
                    found.append(Held(f"{path}.{name}", f"{path}.{name}", tensor, transposed, None))
        return found

    def _named_layers(self, variables: dict[str, Any]) -> dict[int, tuple[str, Any]]:
        """By its id, each layer that the variables lead to, with the first expression for it."""
        adapter = self._adapter
        named: dict[int, tuple[str, Any]] = {}
        for name, value in variables.items() if adapter.module_types else ():
            if not isinstance(value, (types.ModuleType, *adapter.tensor_types)):
                for root, module in find(adapter.module_types, value, name):
                    for path, layer in adapter.submodules(module):
                        named.setdefault(id(layer), (f"{root}.{path}".rstrip("."), layer))
        return named


def _in_torchs_order(shape: Sequence[int], transposed: bool) -> list[int]:
    return list(reversed(shape) if transposed else shape)
