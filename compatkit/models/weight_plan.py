"""Finds which of torch's weights fills which of Paddle's, and whether it is transposed."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle
import torch

from ..core.errors import UsageError
from ..judge.models.recording import PairedWeight, UnpairedWeight
from ..worker.adapters.base import Adapter
from ..worker.weights import roles as parts
from . import checkpoints, roles
from .pairing import Given, Pairing, Tree, is_within, join, parent
from .settings import is_library
from .tensors import PADDLE, TORCH, build, is_parameter, read

RNN = paddle.nn.layer.rnn.RNNBase
_PARAMETRIZED = {"original": "_orig", "original0": "_g", "original1": "_v"}


class Weight(NamedTuple):
    """A parameter or a saved buffer, under torch's names for its layer and its role there."""

    layer: str
    role: str
    key: str
    """In its model's state dict."""
    tensor: Any
    shape: tuple[int, ...]
    """As torch would have it."""
    part: int | None = None
    """Which third of torch's fused attention projection it is."""
    transposed: bool = False
    """Whether it is stored the other way round than torch's."""


Layers = dict[str, dict[str, Weight]]
"""By layer, and then by role."""


class Link(NamedTuple):
    """A weight of torch's, and the one of Paddle's that it fills."""

    ours: Weight
    theirs: Weight

    @property
    def name(self) -> str:
        return join(self.ours.layer, self.ours.role)

    @property
    def is_trained(self) -> bool:
        return bool(self.ours.tensor.requires_grad or not self.theirs.tensor.stop_gradient)

    def described(self) -> PairedWeight:
        return PairedWeight(self.ours.layer, self.ours.role, (self.ours.shape, self.theirs.shape))

    def aligned(self, array: np.ndarray, adapter: Adapter) -> np.ndarray:
        """Gives this framework's values of the weight, or of its gradient, in torch's layout."""
        if adapter is PADDLE:
            return (array.T if self.theirs.transposed else array).reshape(self.ours.shape)
        return array if self.ours.part is None else np.split(array, 3)[self.ours.part]

    def converted(self) -> Any:
        """Gives torch's values as a tensor that Paddle's layer can load."""
        source, like = self.ours.tensor.detach().to_dense(), self.theirs.tensor
        source = source if self.ours.part is None else source.chunk(3)[self.ours.part]
        source = source.T if self.theirs.transposed else source
        made = build(PADDLE, read(source).reshape(like.shape))
        return made if made.dtype == like.dtype else made.astype(like.dtype)


def weights_of(model: Any, links: Sequence[Link]) -> list[Any]:
    """Finds each link's tensor in a copy of either model."""
    is_torch = isinstance(model, torch.nn.Module)
    state = model.state_dict(keep_vars=True) if is_torch else model.state_dict()
    return [state[link.ours.key if is_torch else link.theirs.key] for link in links]


def read_weights(model: Any, links: Sequence[Link]) -> dict[str, np.ndarray]:
    """Reads these weights from a copy of either model, with torch's names and layout."""
    adapter = TORCH if isinstance(model, torch.nn.Module) else PADDLE
    tensors = weights_of(model, links)
    return {link.name: link.aligned(read(each), adapter) for link, each in zip(links, tensors)}


def _fused(role: str) -> str:
    """Makes layers of the projections that attention keeps in bare tensors."""
    return re.sub(r"_proj_(weight|bias)$", r"_proj.\1", role)


def _torch_layers(state: Mapping[str, Any], split: bool) -> Layers:
    """Sorts a state dict by layer. With `split`, a fused attention projection counts as three."""
    layers: Layers = defaultdict(dict)
    for key, tensor in state.items():
        plain = re.sub(
            r"parametrizations\.(\w+)\.(original[01]?)$", lambda m: m[1] + _PARAMETRIZED[m[2]], key
        )
        owner, _, name = plain.rpartition(".")
        if name == "num_batches_tracked":  # Paddle's own layers keep no such count
            continue
        for role, part in parts("multiheadattention" if split else "", name):
            layer, _, role = join(owner, _fused(role)).rpartition(".")
            shape = (tensor if part is None else tensor.chunk(3)[part]).shape
            layers[layer][role] = Weight(layer, role, key, tensor, tuple(shape), part)
    return dict(layers)


def _cells(rnn: Any) -> Iterator[tuple[str, Any, bool]]:
    """Yields an RNN's weights by torch's names. Its own slip when it has a projection."""
    for key, tensor in rnn.state_dict().items():
        if found := re.fullmatch(r"(\d+)\.cell(_fw|_bw)?\.(\w+)", key):
            depth, way, role = found.groups()
            name = f"{role.replace('_ho', '_hr')}_l{depth}{'_reverse' if way == '_bw' else ''}"
            if not (role.startswith("bias") and tensor.stop_gradient and not read(tensor).any()):
                yield name, tensor, role == "weight_ho"


def _paddle_modules(model: Any) -> dict[str, Any]:
    """Gives the layers by name, without the cells of an RNN, which torch does not have."""
    modules = dict(PADDLE.submodules(model))
    rnns = [name for name, layer in modules.items() if isinstance(layer, RNN)]
    return {n: m for n, m in modules.items() if not any(is_within(n, r) and n != r for r in rnns)}


def _paddle_layers(model: Any) -> Layers:
    keys = {id(tensor): key for key, tensor in reversed(model.state_dict().items())}
    layers: Layers = defaultdict(dict)
    for owner, module in _paddle_modules(model).items():
        has_cells = isinstance(module, RNN) and len(module)  # a port's has torch's weights instead
        own = _cells(module) if has_cells else PADDLE.own_weights(module)
        for name, tensor, transposed in own:
            if tensor.is_sparse():
                raise UsageError(f"Paddle's {join(owner, name)} is sparse; make it dense")
            if id(tensor) in keys:
                layer, _, role = join(owner, _fused(name)).rpartition(".")
                key, shape = keys[id(tensor)], tuple(tensor.shape)[:: -1 if transposed else 1]
                layers[layer][role] = Weight(layer, role, key, tensor, shape, None, transposed)
    return dict(layers)


def _tree(layers: Layers, names: Sequence[str]) -> Tree:
    """Describes layers for pairing, without their biases, which a port may have forgotten."""
    place = {name: at for at, name in enumerate(names)}
    shapes = {
        layer: tuple(sorted(w.shape for role, w in own.items() if not _is_bias(role)))
        for layer, own in layers.items()
    }
    order = sorted(shapes, key=lambda name: place.get(name, place.get(parent(name), 0)))
    return Tree({name: shapes[name] for name in order}, names)


def _is_bias(role: str) -> bool:
    return roles.meaning(role).startswith("bias")


def _all(layers: Layers) -> Iterator[Weight]:
    return (weight for own in layers.values() for weight in own.values())


class Plan:
    """The links between torch's weights and a Paddle model's.

    `order` has each side's layers in the order in which to pair them, if not as they are defined.
    """

    def __init__(
        self, source: Any, model: Any, given: Given | None, order: Sequence[Sequence[str]] = ()
    ) -> None:
        if not isinstance(model, paddle.nn.Layer):
            kind = f"{type(model).__module__}.{type(model).__name__}"
            raise UsageError(f"the second model must be a paddle.nn.Layer, and is a {kind}")
        if not isinstance(given := given or {}, Mapping):
            raise UsageError("layers= is a dict from torch's names to Paddle's")
        state, ordered = checkpoints.load(source)
        is_live = isinstance(source, torch.nn.Module)
        self.counts = {k: int(v) for k, v in state.items() if k.endswith("num_batches_tracked")}
        """By key, how many batches each BatchNorm has seen."""
        self.modules = dict(source.named_modules()) if is_live else {}, _paddle_modules(model)
        names = order or [list(each) for each in self.modules]
        self._theirs = _paddle_layers(model)
        self._given_weights = {key: other for key, other in given.items() if key in state}
        given = {name: other for name, other in given.items() if name not in state}
        # The port's attention may have three projections, or a fused one as torch's has.
        options = []
        for split in (True, False) if any("in_proj_" in key for key in state) else (False,):
            layers = _torch_layers(state, split)
            trees = _tree(layers, names[0]), _tree(self._theirs, names[1])
            try:
                options.append((layers, Pairing(*trees, given, ordered)))
            except UsageError:
                if not (split or options):
                    raise
        self._ours, self.pairing = min(options, key=lambda o: len(o[0].keys() - o[1].pairs.keys()))
        self.guessed: dict[str, str] = {}
        """From Paddle's key to what was chosen for it, where names and shapes did not settle it."""
        self.ambiguous: list[tuple[list[str], list[str]]] = []
        """For a layer, each side's keys that neither names nor shapes can pair."""
        self.links: list[Link] = []
        self.misfits: list[Link] = []
        """The links whose shapes disagree."""
        self._orient([*self._given_links(), *self._found_links()])

    def _given_links(self) -> Iterator[Link]:
        """Yields the weights that `layers=` pairs."""
        ours, theirs = ({w.key: w for w in _all(each)} for each in (self._ours, self._theirs))
        for key, other_key in self._given_weights.items():
            if other_key is None or key not in ours:
                continue
            if not isinstance(other_key, str) or other_key not in theirs:
                raise UsageError(
                    f"layers= pairs the weight {key!r} with {other_key!r}, "
                    "which is no weight of the Paddle model"
                )
            if ours[key].part is not None:
                raise UsageError(f"layers= names {key!r}, which is three weights; name its layer")
            yield Link(ours[key], theirs[other_key])

    def _found_links(self) -> Iterator[Link]:
        """Yields the other weights of the paired layers, paired by their roles."""
        taken = set(self._given_weights.values())
        for layer, weights in self._ours.items():
            if layer not in self.pairing.pairs:
                continue
            own = {role: w for role, w in weights.items() if w.key not in self._given_weights}
            others = self._theirs.get(self.pairing.pairs[layer], {})
            others = {role: w for role, w in others.items() if w.key not in taken}
            found = roles.pair(*({r: w.shape for r, w in side.items()} for side in (own, others)))
            left, right = found.ambiguous
            if left:
                self.ambiguous.append(([own[r].key for r in left], [others[r].key for r in right]))
            for role in filter(found.pairs.get, own):
                link = Link(own[role], others[found.pairs[role]])
                if layer in self.pairing.by_order:
                    self.guessed[link.theirs.key] = f"{link.ours.key}, by order and shape"
                elif role in found.by_shape:
                    self.guessed[link.theirs.key] = f"{link.ours.key}, by shape"
                yield link

    def _matrix_kind(self, link: Link) -> object:
        """Gives what matrices that are stored alike have in common, or None for the usual way."""
        ours = self.modules[0].get(link.ours.layer)
        theirs = self.modules[1].get(link.theirs.layer)
        if ours is None:
            if "_proj_" in link.ours.key or self.modules[0]:
                return None
            return "file" if _extends(theirs, "paddle.") else type(theirs)
        is_usual = _extends(ours, "torch.nn") and _extends(theirs, "paddle.")
        return None if is_usual else (type(ours), type(theirs))

    def _orient(self, links: list[Link]) -> None:
        """Settles which way round each matrix goes, and sets aside the links that do not fit.

        GPT-2 keeps its matrices as Paddle does. Shapes show that, but for square ones, which
        follow the others of their kind.
        """
        kinds = [(self._matrix_kind(link), link.theirs.transposed) for link in links]
        flips: dict[object, set[bool]] = defaultdict(set)
        for link, kind in zip(links, kinds):
            ours, theirs = link.ours.shape, link.theirs.shape
            if kind[0] and len(set(ours)) == len(ours) == 2 and ours in (theirs, theirs[::-1]):
                flips[kind].add(ours != theirs)
                flips[kind, parent(link.ours.layer)].add(ours != theirs)
        for link, kind in zip(links, kinds):
            ours, theirs = link.ours.shape, link.theirs.shape
            flip = bool(kind[0]) and len(ours) == 2 and ours != theirs and ours == theirs[::-1]
            if kind[0] and len(ours) == 2 and ours[0] == ours[1] > 1 and ours == theirs:
                seen = flips[kind, parent(link.ours.layer)] or flips[kind]
                flip = seen == {True}
                is_unknown = not seen and kind[0] != "file" and is_parameter(link.theirs.tensor)
                if True in seen or is_unknown:
                    how = "transposed" if link.theirs.transposed != flip else "not transposed"
                    self.guessed[link.theirs.key] = f"{link.ours.key}, which is square, {how}"
            oriented = link.theirs._replace(transposed=link.theirs.transposed != flip)
            fits = flip or roles.fits(ours, theirs)
            (self.links if fits else self.misfits).append(Link(link.ours, oriented))

    def unfilled(self) -> dict[str, Weight]:
        """Gives by key Paddle's weights that nothing fills."""
        filled = {link.theirs.key for link in self.links}
        return {each.key: each for each in _all(self._theirs) if each.key not in filled}

    def unused(self) -> dict[str, Weight]:
        """Gives by key torch's weights that go nowhere, and are not tied to one that does."""
        used = {_memory(link.ours) for link in self.links}
        return {each.key: each for each in _all(self._ours) if _memory(each) not in used}

    def unpaired(self) -> tuple[list[UnpairedWeight], list[UnpairedWeight]]:
        """Describes the unused weights and the unfilled ones for the judge."""
        misshapen = {weight.key for link in self.misfits for weight in link}

        def described(weight: Weight, is_learned: bool) -> UnpairedWeight:
            kinds = is_parameter(weight.tensor), is_learned, weight.key in misshapen
            return UnpairedWeight(weight.key, weight.layer, *kinds)

        return (
            [described(each, self._is_learned(each)) for each in self.unused().values()],
            [described(each, not each.tensor.stop_gradient) for each in self.unfilled().values()],
        )

    def _is_learned(self, weight: Weight) -> bool:
        """Says whether a weight of torch's is more than a table that a port might compute."""
        layer = self.modules[0].get(weight.layer)
        is_standard = layer is not None and is_library(layer)
        is_table = not is_standard or isinstance(layer, torch.nn.Embedding)
        return bool(weight.tensor.requires_grad or (is_parameter(weight.tensor) and not is_table))


def _extends(layer: Any, package: str) -> bool:
    """Says whether a layer extends a class of this package, other than the base of all layers."""
    bases = set(type(layer).__mro__) - {torch.nn.Module, paddle.nn.Layer}
    return any(base.__module__.startswith(package) for base in bases)


def _memory(weight: Weight) -> object:
    """Gives what tied weights have in common."""
    tensor = weight.tensor
    if tensor.layout != torch.strided:
        return id(tensor), weight.part
    return tensor.data_ptr(), tuple(tensor.shape), tensor.stride(), weight.part
