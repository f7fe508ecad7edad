"""`convert_weights`: which torch weight fills which of Paddle's, and how it is turned."""

from __future__ import annotations

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle
import torch

from ..core.errors import UsageError
from ..core.wire import is_inexact
from ..views import wording
from ..views.blocks import Block, Either, Fold, Sentence, Span, Verbatim
from ..views.report import Report
from ..worker.weights import roles as parts
from . import checkpoints, roles
from .arrays import PADDLE, TORCH, build, identical, is_parameter, read
from .pairing import Given, Pairing, Tree, is_within, join, parent

RNN = paddle.nn.layer.rnn.RNNBase
_PARAMETRIZED = {"original": "_orig", "original0": "_g", "original1": "_v"}


class Weight(NamedTuple):
    key: str
    """In its model's state dict."""
    tensor: Any
    shape: tuple[int, ...]
    """As torch would have it."""
    part: int | None = None
    """Which third of torch's fused attention projection it is."""
    turned: bool = False


Layers = dict[str, dict[str, Weight]]
"""By layer, and then by torch's name for the role."""


class Link(NamedTuple):
    layer: str
    role: str
    ours: Weight
    theirs: Weight
    turned: bool

    def from_torch(self, array: np.ndarray) -> np.ndarray:
        return array if self.ours.part is None else np.split(array, 3)[self.ours.part]

    def from_paddle(self, array: np.ndarray) -> np.ndarray:
        return (array.T if self.turned else array).reshape(self.ours.shape)

    def converted(self) -> Any:
        """torch's values, as a tensor that Paddle's layer can load."""
        source, like = self.ours.tensor.detach().to_dense(), self.theirs.tensor
        source = source if self.ours.part is None else source.chunk(3)[self.ours.part]
        made = build(PADDLE, read(source.T if self.turned else source).reshape(like.shape))
        return made if made.dtype == like.dtype else made.astype(like.dtype)


def _fused(role: str) -> str:
    """Attention keeps its projections in bare tensors, which count as layers here."""
    return re.sub(r"_proj_(weight|bias)$", r"_proj.\1", role)


def _torch_layers(state: Mapping[str, Any], split: bool) -> Layers:
    layers: Layers = defaultdict(dict)
    for key, tensor in state.items():
        plain = re.sub(
            r"parametrizations\.(\w+)\.(original[01]?)$", lambda m: m[1] + _PARAMETRIZED[m[2]], key
        )
        owner, _, name = plain.rpartition(".")
        if name == "num_batches_tracked":  # Paddle keeps no such count
            continue
        for role, part in parts("multiheadattention" if split else "", name):
            layer, _, role = join(owner, _fused(role)).rpartition(".")
            shape = (tensor if part is None else tensor.chunk(3)[part]).shape
            layers[layer][role] = Weight(key, tensor, tuple(shape), part)
    return dict(layers)


def _cells(rnn: Any) -> Iterator[tuple[str, Any, bool]]:
    """The names that an RNN itself gives its cells' weights slip when it has a projection."""
    for key, tensor in rnn.state_dict().items():
        if found := re.fullmatch(r"(\d+)\.cell(_fw|_bw)?\.(\w+)", key):
            depth, way, role = found.groups()
            name = f"{role.replace('_ho', '_hr')}_l{depth}{'_reverse' if way == '_bw' else ''}"
            if not (role.startswith("bias") and tensor.stop_gradient and not read(tensor).any()):
                yield name, tensor, role == "weight_ho"


def paddle_modules(model: Any) -> dict[str, Any]:
    """Without the cells of an RNN, which torch does not have."""
    modules = dict(PADDLE.submodules(model))
    rnns = [name for name, layer in modules.items() if isinstance(layer, RNN)]
    return {n: m for n, m in modules.items() if not any(is_within(n, r) and n != r for r in rnns)}


def _paddle_layers(model: Any) -> Layers:
    keys = {id(tensor): key for key, tensor in reversed(model.state_dict().items())}
    layers: Layers = defaultdict(dict)
    for owner, module in paddle_modules(model).items():
        own = _cells(module) if isinstance(module, RNN) else PADDLE.own_weights(module)
        for name, tensor, turned in own:
            if tensor.is_sparse():
                raise UsageError(f"Paddle's {join(owner, name)} is sparse; make it dense")
            if id(tensor) in keys:
                layer, _, role = join(owner, _fused(name)).rpartition(".")
                shape = tuple(tensor.shape)[:: -1 if turned else 1]
                layers[layer][role] = Weight(keys[id(tensor)], tensor, shape, None, turned)
    return dict(layers)


def _tree(layers: Layers, names: Sequence[str]) -> Tree:
    """A bias says nothing that its weight does not, and a port may have forgotten it."""
    place = {name: at for at, name in enumerate(names)}
    shapes = {
        layer: tuple(sorted(w.shape for role, w in own.items() if not _is_bias(role)))
        for layer, own in layers.items()
    }
    order = sorted(shapes, key=lambda name: place.get(name, place.get(parent(name), 0)))
    return Tree({name: shapes[name] for name in order}, names)


def _is_bias(role: str) -> bool:
    return roles.meaning(role).startswith("bias")


def _by_key(layers: Layers) -> dict[str, tuple[str, str]]:
    """Each weight's layer and role, by its key in the state dict."""
    return {w.key: (layer, role) for layer, own in layers.items() for role, w in own.items()}


class Plan:
    """`order` has each side's layers in the order in which to pair them, if not as defined."""

    def __init__(
        self, source: Any, model: Any, given: Given | None, order: Sequence[Sequence[str]] = ()
    ) -> None:
        if not isinstance(model, paddle.nn.Layer):
            kind = f"{type(model).__module__}.{type(model).__name__}"
            raise UsageError(f"the second model must be a paddle.nn.Layer, and is a {kind}")
        if not isinstance(given or {}, Mapping):
            raise UsageError("layers= is a dict from torch's names to Paddle's")
        state, ordered = checkpoints.load(source)
        is_live = isinstance(source, torch.nn.Module)
        self._modules = dict(source.named_modules()) if is_live else {}, paddle_modules(model)
        names = order or [list(each) for each in self._modules]
        self.theirs = _paddle_layers(model)
        self._named = {key: other for key, other in (given or {}).items() if key in state}
        given = {name: other for name, other in (given or {}).items() if name not in state}
        options = []
        for split in (True, False) if any("in_proj_" in key for key in state) else (False,):
            layers = _torch_layers(state, split)
            trees = _tree(layers, names[0]), _tree(self.theirs, names[1])
            try:
                options.append((layers, Pairing(*trees, given, ordered)))
            except UsageError:
                if not (split or options):
                    raise
        self.ours, self.pairing = min(options, key=lambda o: len(o[0].keys() - o[1].pairs.keys()))
        self.links: list[Link] = []
        self.misfits: list[Link] = []
        """Those whose shapes disagree."""
        self.guessed: dict[str, str] = {}
        self.rivals: list[tuple[list[str], list[str]]] = []
        """For a layer, each side's keys that neither names nor shapes can pair."""
        self._link()

    def _named_matches(self) -> Iterator[Link]:
        """The weights that `layers=` pairs."""
        ours, theirs = _by_key(self.ours), _by_key(self.theirs)
        for key, other_key in self._named.items():
            if other_key is None or key not in ours:
                continue
            if not isinstance(other_key, str) or other_key not in theirs:
                raise UsageError(
                    f"layers= pairs the weight {key!r} with {other_key!r}, "
                    "which is no weight of the Paddle model"
                )
            (layer, role), (other_layer, other_role) = ours[key], theirs[other_key]
            weight, other = self.ours[layer][role], self.theirs[other_layer][other_role]
            if weight.part is not None:
                raise UsageError(f"layers= names {key!r}, which is three weights; name its layer")
            yield Link(layer, role, weight, other, other.turned)

    def _matches(self) -> Iterator[Link]:
        yield from self._named_matches()
        taken = set(self._named.values())
        for layer, weights in self.ours.items():
            if layer not in self.pairing.pairs:
                continue
            own = {role: w for role, w in weights.items() if w.key not in self._named}
            others = self.theirs.get(self.pairing.pairs[layer], {})
            others = {role: w for role, w in others.items() if w.key not in taken}
            found = roles.pair(*({r: w.shape for r, w in side.items()} for side in (own, others)))
            if found.rivals[0]:
                left, right = found.rivals
                self.rivals.append(([own[r].key for r in left], [others[r].key for r in right]))
            for role, weight in own.items():
                if role not in found.pairs:
                    continue
                other = others[found.pairs[role]]
                if layer in self.pairing.by_order:
                    self.guessed[other.key] = f"{weight.key}, by order and shape"
                elif role in found.by_shape:
                    self.guessed[other.key] = f"{weight.key}, by shape"
                yield Link(layer, role, weight, other, other.turned)

    def _kind(self, link: Link) -> object:
        """Matrices of one kind are stored the same way round. None if it is the usual way."""
        ours = self._modules[0].get(link.layer)
        theirs = self._modules[1].get(self.pairing.pairs.get(link.layer, parent(link.theirs.key)))
        known = [
            any(kind.__module__.startswith(top) and kind.__name__ not in ("Module", "Layer")
                for kind in type(layer).__mro__)
            for layer, top in ((ours, "torch.nn"), (theirs, "paddle."))
        ]  # fmt: skip
        if ours is None:
            if "_proj_" in link.ours.key or self._modules[0]:
                return None
            return "file" if known[1] else type(theirs)
        return None if all(known) else (type(ours), type(theirs))

    def _link(self) -> None:
        """GPT-2 keeps its matrices as Paddle does. Square ones follow the others of their kind."""
        matches = [(link, self._kind(link)) for link in self._matches()]
        flips: dict[object, set[bool]] = defaultdict(set)
        for link, kind in matches:
            ours, theirs = link.ours.shape, link.theirs.shape
            if kind and len(set(ours)) == len(ours) == 2 and ours in (theirs, theirs[::-1]):
                flips[kind, link.turned].add(ours != theirs)
                flips[kind, link.turned, parent(link.layer)].add(ours != theirs)
        for link, kind in matches:
            ours, theirs = link.ours.shape, link.theirs.shape
            flip = bool(kind) and len(ours) == 2 and ours != theirs and ours == theirs[::-1]
            if kind and len(ours) == 2 and ours[0] == ours[1] > 1 and ours == theirs:
                seen = flips[kind, link.turned, parent(link.layer)] or flips[kind, link.turned]
                flip = seen == {True}
                if True in seen or (
                    not seen and kind != "file" and is_parameter(link.theirs.tensor)
                ):
                    how = "transposed" if link.turned != flip else "not transposed"
                    self.guessed[link.theirs.key] = f"{link.ours.key}, which is square, {how}"
            fits = flip or roles.fits(ours, theirs)
            (self.links if fits else self.misfits).append(link._replace(turned=link.turned != flip))

    def unfilled(self) -> dict[str, tuple[str, Weight]]:
        """Paddle's weights that nothing fills, each with its layer."""
        filled = {link.theirs.key for link in self.links}
        weights = ((layer, each) for layer, own in self.theirs.items() for each in own.values())
        return {each.key: (layer, each) for layer, each in weights if each.key not in filled}

    def unused(self) -> dict[str, tuple[str, Weight]]:
        """torch's weights that go nowhere, and are not tied to one that does."""
        used = {(_place(link.ours.tensor), link.ours.part) for link in self.links}
        weights = ((layer, each) for layer, own in self.ours.items() for each in own.values())
        return {w.key: (layer, w) for layer, w in weights if (_place(w.tensor), w.part) not in used}


def _place(tensor: Any) -> object:
    if tensor.layout != torch.strided:
        return id(tensor)
    return tensor.data_ptr(), tuple(tensor.shape), tensor.stride()


class Converted(Report, dict[str, Any]):
    """A Paddle state dict, which displays as a report on how it was made."""

    def __init__(self, plan: Plan, model: Any) -> None:
        for ours_keys, their_keys in plan.rivals[:1]:
            raise UsageError(
                f"neither names nor shapes say how torch's {wording.join(ours_keys)} and Paddle's "
                f"{wording.join(their_keys)} belong together. Pair them in layers=, from torch's "
                "key to Paddle's."
            )
        sources: dict[int, Link] = {}
        for link in plan.links:
            first = sources.setdefault(id(link.theirs.tensor), link)
            if first is not link and not identical(read(first.converted()), read(link.converted())):
                raise UsageError(
                    f"Paddle's {link.theirs.key} stands for both {first.ours.key} and "
                    f"{link.ours.key}, which are not tied in torch"
                )
        values = {at: link.converted() for at, link in sources.items()}
        self.missing: list[str] = list(plan.unfilled())
        """Paddle's keys that are not here, so they keep the values that they have."""
        self.left_over: list[str] = list(plan.unused())
        """torch's keys that were not used."""
        self.renamed = {e.theirs.key: e.ours.key for e in plan.links if e.theirs.key != e.ours.key}
        """From Paddle's key to torch's."""
        self.transposed = [link.theirs.key for link in plan.links if link.turned]
        self.cast: dict[str, str] = {}
        """From Paddle's key to both dtypes, where they differ."""
        self._lossy = False
        for link in plan.links:
            ours, theirs = link.ours.tensor, link.theirs.tensor
            dtypes = TORCH.dtype_name(ours.dtype), PADDLE.dtype_name(theirs.dtype)
            if dtypes[0] != dtypes[1]:
                self.cast[link.theirs.key] = " to ".join(dtypes)
                # Quantised weights mean nothing without their scales.
                is_wider = 1 < ours.element_size() < theirs.element_size()
                self._lossy |= not is_wider or ours.is_floating_point() != is_inexact(dtypes[1])
        self.guessed = plan.guessed
        """From Paddle's key to what was chosen for it, where names and shapes did not settle it."""
        self._misfits = [
            f"{e.ours.key} is {list(e.ours.shape)}, and Paddle's needs {list(e.theirs.shape)}"
            for e in plan.misfits
        ]
        absent = {id(weight.tensor) for _, weight in plan.unfilled().values()}
        for key, tensor in model.state_dict().items():
            if id(tensor) not in absent:  # an RNN without biases still has some, of zeros
                self[key] = values[id(tensor)] if id(tensor) in values else tensor.detach().clone()

    def _lists(self) -> dict[str, list[str]]:
        lists = {
            "missing": self.missing,
            "left over": self.left_over,
            "of another shape": self._misfits,
            "guessed": [f"{key} from {why}" for key, why in self.guessed.items()],
            "cast": [f"{key} from {dtypes}" for key, dtypes in self.cast.items()],
            "renamed": [f"{ours} → {theirs}" for theirs, ours in self.renamed.items()],
            "transposed": self.transposed,
        }
        return {title: items for title, items in lists.items() if items}

    def blocks(self) -> Iterator[Block]:
        counts = f"{len(self.missing) or 'none'} missing, {len(self.left_over) or 'none'} left over"
        yield Sentence(Span(f"{wording.count(len(self), 'weight')} for Paddle: {counts}", "bold"))
        for name, items in self._lists().items():
            title = f"{len(items)} {name}"
            fold = Fold(title, [Verbatim("\n".join(items))], opened=name == "missing")
            yield Either(text=[Sentence(wording.join(items, 4), title)], html=[fold])


def convert_weights(
    torch_model: Any | str | os.PathLike[str], paddle_model: Any, layers: Given | None = None
) -> Converted:
    """torch's weights as a state dict for `paddle_model.set_state_dict`. Neither model changes.

    It warns of every weight that is missing, left over or guessed, and of lossy casts.

    Args:
        torch_model: A model, its state dict, or a `.pt` or `.safetensors` file.
        paddle_model: Says which names, shapes and dtypes are needed.
        layers: From torch's dotted names to Paddle's, where they differ. A block stands for all
            that is in it, and a key of the state dict for one weight.
    """
    converted = Converted(Plan(torch_model, paddle_model, layers), paddle_model)
    if converted.missing or converted.left_over or converted.guessed:
        warnings.warn(f"{converted}\nlayers= says which layers belong together.", stacklevel=2)
    elif converted._lossy:
        warnings.warn(str(converted), stacklevel=2)
    return converted
