"""What is recorded of a model's runs, as plain data, and how the judge asks for a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from ...core.messages import Error

Keys = tuple[Any, ...]
"""The indices and keys that lead to a value inside a call's arguments or its result."""
Arrays = Mapping[Keys, np.ndarray]
"""They may be on disk, and be read each time that they are asked for."""
End = Literal["input", "output"]

HALVES = frozenset(("float16", "bfloat16"))
TF32_PRODUCTS, TF32_CONVOLUTIONS = "TF32 in matrix products", "TF32 in convolutions"


class CallId(NamedTuple):
    """One call of a layer: the reference's dotted name for it, and which call, counted from 1."""

    layer: str
    number: int

    def __str__(self) -> str:
        return (self.layer or "the model") + (f" (call {self.number})" if self.number > 1 else "")


class Boundary(NamedTuple):
    """The place where values go into a call, or come out of it."""

    call: CallId
    end: End


MODEL = CallId("", 1)
MODEL_INPUT, MODEL_OUTPUT = Boundary(MODEL, "input"), Boundary(MODEL, "output")


class Layout(NamedTuple):
    """How a port's array becomes the reference's: batch first to time first, or NHWC to NCHW."""

    axes: tuple[int, ...]
    port_shape: tuple[int, ...]
    reference_shape: tuple[int, ...]

    @property
    def is_plain(self) -> bool:
        return self.port_shape == self.reference_shape and list(self.axes) == sorted(self.axes)

    def to_reference(self, array: np.ndarray) -> np.ndarray:
        return array.transpose(self.axes).reshape(self.reference_shape)

    def to_port(self, array: np.ndarray) -> np.ndarray:
        permuted = array.reshape([self.port_shape[axis] for axis in self.axes])
        return permuted.transpose([self.axes.index(axis) for axis in range(len(self.axes))])


class Match(NamedTuple):
    """The port's array for one of the reference's. With no layout, it stays as it is."""

    keys: Keys
    layout: Layout | None
    is_near: bool
    dtypes: tuple[str, str] = ("", "")
    """The reference's and the port's, inside the model."""

    def pick(self, port: Arrays) -> np.ndarray:
        """Gives that array, in the reference's layout."""
        return self.layout.to_reference(port[self.keys]) if self.layout else port[self.keys]


@dataclass
class Crossing:
    """What crossed one boundary in one run."""

    time: int
    """How many boundaries were crossed before."""
    values: Arrays
    """As they arrived, before any was replaced."""
    matches: dict[Keys, Match] = field(default_factory=dict)
    """In a run of the port: which of these values stands for each of the reference's."""
    gradients: Arrays = field(default_factory=dict)


class Call(NamedTuple):
    """Where a call stands among the others. The model's own has no caller, and a depth of 0."""

    caller: CallId | None
    depth: int


class Settings(NamedTuple):
    """What a layer or an optimiser is, in torch's terms."""

    kind: str
    """The name of its class."""
    family: str
    """A name that both frameworks' classes share, or "" if no framework wrote what it computes."""
    values: dict[str, Any]


@dataclass
class Recording:
    """One run of one model: forward, forward and backward, or some training steps."""

    calls: dict[CallId, Call] = field(default_factory=dict)
    crossings: dict[Boundary, Crossing] = field(default_factory=dict)
    other_layers: set[str] = field(default_factory=set)
    """The layers that ran and have no partner, by this model's own names."""
    settings: dict[str, Settings] = field(default_factory=dict)
    """Of every layer, by this model's own names."""
    random_calls: set[CallId] = field(default_factory=set)
    """The calls whose own code, outside the layers that they call, drew random numbers."""
    error: Error | None = None
    unfinished: list[CallId] = field(default_factory=list)
    """The calls that did not return. The error was raised in the last one."""
    unreadable: list[str] = field(default_factory=list)
    """The types of what the model's result holds beside arrays and numbers."""
    inputs_after: Arrays = field(default_factory=dict)
    """The model's inputs as it left them."""
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Those that may differ after the run. The judge gets these and the gradients with the
    reference's names, and in one layout."""
    gradients: Mapping[str, np.ndarray] = field(default_factory=dict)
    losses: list[np.ndarray] = field(default_factory=list)
    """One for each step, in a run of training."""

    def counts(self) -> Counter[str]:
        """Says how often each layer was called, in the order of their first calls."""
        return Counter(call.layer for call in self.calls)

    def values(self, at: Boundary) -> Arrays:
        """Gives what crossed a boundary, which is nothing if the run never came there."""
        return self.crossings[at].values if at in self.crossings else {}


@dataclass
class Conditions:
    """Where a model runs, what it has and its copies lack, and what its runs have met so far."""

    framework: str
    version: str
    device: str
    hardware: str
    """The name of a GPU, and CUDA's version."""
    flags: dict[str, bool]
    """The device's switches that change what it computes."""
    dtypes: set[str] = field(default_factory=set)
    """Those of its parameters and its inputs."""
    weight_dtypes: set[str] = field(default_factory=set)
    """Those of its parameters."""
    static_layers: list[str] = field(default_factory=list)
    """Those that `to_static` has compiled."""
    is_exported: bool = False
    """Whether it is a graph from `paddle.jit.load`, which has no layers and only one precision."""
    is_compiled_in_place: bool = False
    is_under_autocast: bool = False
    hooked_parameter: str | None = None
    """One that has a gradient hook. It is looked for only if there will be a backward pass."""
    optimiser: Settings | None = None
    optimiser_has_stepped: bool = False
    compilers: set[str] = field(default_factory=set)
    """Those that would have run, if they had not been turned off."""
    half_dtypes: set[str] = field(default_factory=set)
    """Those that the code casts to, or uses for autocast."""
    asks_half_epsilon: bool = False
    uses_dropout: bool = False

    def other_flags(self, other: Conditions) -> dict[str, tuple[bool, bool]]:
        """Gives the switches that both have, and that stand otherwise."""
        pairs = {name: (is_on, other.flags.get(name, is_on)) for name, is_on in self.flags.items()}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


class PairedWeight(NamedTuple):
    """A weight that both models have: the reference's layer, and its name in that layer."""

    layer: str
    role: str
    shapes: tuple[tuple[int, ...], tuple[int, ...]]

    @property
    def name(self) -> str:
        return f"{self.layer}.{self.role}".lstrip(".")

    def name_within(self, call: CallId) -> str:
        """Gives its name as seen from the layer that is called, which is or holds its own."""
        return self.name.removeprefix(f"{call.layer}.")


class UnpairedWeight(NamedTuple):
    """A weight that has no partner of its shape, by its own model's names."""

    key: str
    layer: str
    is_parameter: bool
    is_learned: bool
    """False for a buffer, and for a frozen table that the other side may compute instead."""
    is_misshapen: bool


@dataclass
class Correspondence:
    """Which parts of the port stand for which of the reference's."""

    layers: dict[str, str]
    """From the reference's names to the port's, for the layers that are checked one by one.
    The model itself is among them, as ""."""
    weights: list[PairedWeight]
    misshapen: list[PairedWeight]
    unpaired: tuple[list[UnpairedWeight], list[UnpairedWeight]]
    interchangeable: list[list[str]]
    """Sets of the reference's layers that nothing but their order has paired."""
    weights_are_copied: bool

    def owner(self, layer: str, side: int = 0) -> str:
        """Gives the nearest layer around this one that is checked by itself.

        `layer` is a name of the reference's (side 0) or the port's (1); the result the reference's.
        """
        names = {port: name for name, port in self.layers.items()} if side else self.layers
        while layer not in names:
            layer = layer.rpartition(".")[0]
        return names[layer] if side else layer


Change = Literal["reference-layout", "drop-masks", "invert-masks"]
EVERY_LAYER = 1 << 30


class Run(NamedTuple):
    """How to run a model. By default it runs end to end, in its own precision, uncompiled."""

    precision: str = ""
    compiled: bool = False
    """Whether `to_static` and `torch.compile` stay on, which hides the layers."""
    fed_depth: int = 0
    """The port's layers down to this depth take the reference's inputs, and hand on its outputs."""
    perturbed: Boundary | None = None
    """The port's values here are changed, to see what depends on them."""
    changed: tuple[CallId, Change] | None = None
    """A call, and what is done to its inputs."""

    @property
    def of_reference(self) -> Run:
        """The reference's run with which this run of the port is compared."""
        return Run(self.precision, self.compiled)


END_TO_END, LAYER_BY_LAYER = Run(), Run(fed_depth=EVERY_LAYER)


class Models(Protocol):
    """A reference and a port that can be run. Asking for a run twice gives the first again.

    Of two things in a tuple, the first is the reference's.
    """

    correspondence: Correspondence
    conditions: tuple[Conditions, Conditions]
    labels: tuple[str, str]
    starts: tuple[Mapping[str, np.ndarray], Mapping[str, np.ndarray]]
    """The paired weights before any run."""
    precision: str
    """The one that stands for the models' own, if they cannot both run in that; or else ""."""
    sees_layers: bool
    """False if either is an export."""
    can_feed: bool
    """Whether the port can be given other values. If not, each of its runs is one end to end."""

    def reference(self, run: Run) -> Recording:
        """Runs the reference forward."""

    def port(self, run: Run) -> Recording:
        """Runs the port forward, and matches its values with the reference's."""

    def backward(self, run: Run, at_every_layer: bool) -> tuple[Recording, Recording]:
        """Runs both forward and backward, for the gradients of the weights and of the inputs."""

    def train(self, run: Run) -> tuple[Recording, Recording]:
        """Takes the training steps on both."""
