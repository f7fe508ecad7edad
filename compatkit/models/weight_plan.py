"""Finds which weight of one model fills which of another, and whether it is transposed."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core.errors import UsageError
from ..core.wire import is_inexact
from ..judge.models.recording import PairedWeight, UnpairedWeight
from ..worker.weights import roles as parts
from . import roles
from .names import join, parent
from .outline import Outline, Weight
from .pairing import Given, Pairing, Tree

_PARAMETRIZED = {"original": "_orig", "original0": "_g", "original1": "_v"}


class Piece(NamedTuple):
    """A weight, or a third of torch's fused attention projection, under its layer and its role."""

    weight: Weight
    layer: str
    role: str
    part: int | None
    transposed: bool
    """Whether it is stored the other way round than it is compared."""

    @property
    def key(self) -> str:
        return self.weight.key

    @property
    def stored_shape(self) -> tuple[int, ...]:
        shape = self.weight.shape
        return shape if self.part is None else (shape[0] // 3, *shape[1:])

    @property
    def shape(self) -> tuple[int, ...]:
        """As it is compared."""
        return self.stored_shape[:: -1 if self.transposed else 1]

    def within(self, array: np.ndarray) -> np.ndarray:
        """Gives its share of the weight's values, as it is compared."""
        array = array if self.part is None else np.split(array, 3)[self.part]
        return array.T if self.transposed else array


Layers = dict[str, dict[str, Piece]]
"""By layer, and then by role."""


class Link(NamedTuple):
    """A weight of the first model's, and the one of the second's that it fills."""

    ours: Piece
    theirs: Piece

    @property
    def name(self) -> str:
        return join(self.ours.layer, self.ours.role)

    @property
    def is_trained(self) -> bool:
        return any(each.weight.is_trained for each in self)

    def described(self) -> PairedWeight:
        return PairedWeight(self.ours.layer, self.ours.role, (self.ours.shape, self.theirs.shape))

    def aligned(self, side: int, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Picks one side's values of the weight, or its gradient, in the layout that both share."""
        return self[side].within(values[self[side].key]).reshape(self.ours.shape)

    def converted(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Picks the first model's values, and lays them out as the second stores them."""
        array = self.ours.within(values[self.ours.key])
        return (array.T if self.theirs.transposed else array).reshape(self.theirs.stored_shape)


def _layers(outline: Outline, split: bool, turn_linears: bool = False) -> Layers:
    """Sorts weights by layer. With `split`, a fused attention projection counts as three."""
    layers: Layers = defaultdict(dict)
    for weight in outline.weights:
        plain = re.sub(
            r"parametrizations\.(\w+)\.(original[01]?)$",
            lambda found: found[1] + _PARAMETRIZED[found[2]],
            weight.name,
        )
        owner, _, name = plain.rpartition(".")
        if name == "num_batches_tracked":  # Paddle's own layers keep no such count
            continue
        is_linear = owner in outline.layers and outline.layers[owner].base.endswith("Linear")
        for role, part in parts("multiheadattention" if split else "", name):
            is_turned = turn_linears and (is_linear or role.endswith("_proj.weight"))
            transposed = weight.transposed != (is_turned and len(weight.shape) == 2)
            # Attention keeps its projections in bare tensors, which count as layers.
            fused = re.sub(r"_proj_(weight|bias)$", r"_proj.\1", role)
            layer, _, role = join(owner, fused).rpartition(".")
            layers[layer][role] = Piece(weight, layer, role, part, transposed)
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


def _all(layers: Layers) -> Iterator[Piece]:
    return (piece for own in layers.values() for piece in own.values())


class Plan:
    """The links between the weights of a model or a checkpoint, and those of a second model.

    `order` has each side's layers in the order in which to pair them, if not as they are defined.
    """

    def __init__(
        self, ours: Outline, theirs: Outline, given: Given, order: Sequence[Sequence[str]] = ()
    ) -> None:
        self.outlines = ours, theirs
        self._given_weights = {key: other for key, other in given.items() if key in ours.values}
        given = {name: other for name, other in given.items() if name not in ours.values}
        given = {**self._owners_of_given_weights(given), **given}
        options = self._pairings(given, order or [list(each.layers) for each in self.outlines])
        self._ours, self._theirs, self.pairing = min(
            options, key=lambda each: len(each[0].keys() - each[2].pairs.keys())
        )
        self.guessed: dict[str, str] = {}
        """From the second's key to what was chosen for it, where names and shapes left a choice."""
        self.ambiguous: list[tuple[list[str], list[str]]] = []
        """For a layer, each side's keys that neither names nor shapes can pair."""
        self.links: list[Link] = []
        self.misfits: list[Link] = []
        """The links whose shapes disagree."""
        links = [*self._given_links(), *self._found_links()]
        self._orient([*links, *self._stray_links(links)])

    def _owners_of_given_weights(self, given: Given) -> dict[str, str]:
        """Pairs the layers whose weights `layers=` pairs with those of each other alone."""
        known = self.outlines[1].values
        named = (
            (a, b) for a, b in self._given_weights.items() if isinstance(b, str) and b in known
        )
        owners = {(parent(ours), parent(theirs)) for ours, theirs in named}
        counts = [Counter(pair[side] for pair in owners) for side in (0, 1)]
        return {
            ours: theirs
            for ours, theirs in owners
            if ours
            and theirs
            and counts[0][ours] == counts[1][theirs] == 1
            and theirs not in given.values()
        }

    def _pairings(
        self, given: Given, names: Sequence[Sequence[str]]
    ) -> list[tuple[Layers, Layers, Pairing]]:
        """Pairs the layers with attention's projections fused, and with either side's split."""
        ours, theirs = self.outlines
        # Paddle's file does not say which of its matrices are a Linear's, but the model does.
        turn_linears = ours.framework == "paddle" and not ours.layers
        choices = [
            (False, True) if any("in_proj_" in each.name for each in side.weights) else (False,)
            for side in self.outlines
        ]
        options, errors = [], []
        for splits in itertools.filterfalse(all, itertools.product(*choices)):
            layers = _layers(ours, splits[0]), _layers(theirs, splits[1], turn_linears)
            try:
                first, second = map(_tree, layers, names)
                options.append((*layers, Pairing(first, second, given, ours.is_ordered)))
            except UsageError as error:
                errors.append(error)
        if not options:
            raise errors[0]
        return options

    def _given_links(self) -> Iterator[Link]:
        """Yields the weights that `layers=` pairs."""
        ours, theirs = ({w.key: w for w in _all(each)} for each in (self._ours, self._theirs))
        for key, other_key in self._given_weights.items():
            if other_key is None or key not in ours:
                continue
            if not isinstance(other_key, str) or other_key not in theirs:
                raise UsageError(
                    f"layers= pairs the weight {key!r} with {other_key!r}, "
                    "which is no weight of the second model"
                )
            link = Link(ours[key], theirs[other_key])
            if fused := next((each.key for each in link if each.part is not None), None):
                raise UsageError(f"layers= names {fused!r}, which is three weights; name its layer")
            yield link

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

    def _stray_links(self, links: list[Link]) -> Iterator[Link]:
        """Yields the bare weights that each model keeps at another level, such as of positions.

        They are paired by a shape that no other has, or else by name, shape and order.
        """
        taken = [{link[side].weight.tied_to for link in links} for side in (0, 1)]
        taken[0] |= self._given_weights.keys()
        by_shape: dict[object, tuple[list[Piece], list[Piece]]] = defaultdict(lambda: ([], []))
        for side, layers in enumerate((self._ours, self._theirs)):
            for each in _all(layers):
                is_bare = not roles.is_known(each.role) and each.layer not in self.pairing.barred
                if is_bare and each.weight.tied_to not in taken[side]:
                    by_shape[each.shape, is_inexact(each.weight.dtype)][side].append(each)
        for ours, theirs in by_shape.values():
            has_one_name = len({each.role for each in (*ours, *theirs)}) == 1
            is_in_order = has_one_name and self.outlines[0].is_ordered
            is_learned = all(each.weight.is_parameter for each in theirs)
            if len(ours) == len(theirs) and (is_in_order or (len(ours) == 1 and is_learned)):
                for link in map(Link, ours, theirs):
                    self.guessed[link.theirs.key] = f"{link.ours.key}, by shape"
                    yield link

    def _matrix_kind(self, link: Link) -> object:
        """Gives what matrices that are stored alike have in common, or None for the usual way."""
        ours, theirs = (side.layers.get(each.layer) for side, each in zip(self.outlines, link))
        if not theirs or "_proj_" in link.ours.key:
            return None
        if not self.outlines[0].layers:
            return "file" if theirs.base else theirs.kind
        if not ours or (ours.base and theirs.base) or ours.kind == theirs.kind and self._is_alike:
            return None
        return ours.kind, theirs.kind

    @property
    def _is_alike(self) -> bool:
        return self.outlines[0].framework == self.outlines[1].framework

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
                is_unknown = not seen and kind[0] != "file" and link.theirs.weight.is_parameter
                if True in seen or is_unknown:
                    is_turned = (link.ours.transposed != link.theirs.transposed) != flip
                    how = "transposed" if is_turned else "not transposed"
                    self.guessed[link.theirs.key] = f"{link.ours.key}, which is square, {how}"
            oriented = link.theirs._replace(transposed=link.theirs.transposed != flip)
            fits = flip or roles.fits(ours, theirs)
            (self.links if fits else self.misfits).append(Link(link.ours, oriented))

    def sources(self) -> dict[str, list[Link]]:
        """Gives the links that fill each of the second model's tensors, by its `tied_to`."""
        found = defaultdict(list)
        for link in self.links:
            found[link.theirs.weight.tied_to].append(link)
        return dict(found)

    def filling(self, links: Sequence[Link]) -> np.ndarray:
        """Gives the values for one tensor of `sources`. Of tied weights, the first stands."""
        ours, theirs = (side.values for side in self.outlines)
        by_part = {link.theirs.part: link for link in reversed(links)}
        if None in by_part:
            return by_part[None].converted(ours)
        own = np.split(theirs[links[0].theirs.key], 3)
        return np.concatenate(
            [by_part[i].converted(ours) if i in by_part else own[i] for i in range(3)]
        )

    def _left(self, side: int) -> dict[str, Piece]:
        def memory(piece: Piece) -> object:
            return piece.weight.tied_to, piece.part

        linked = {memory(link[side]) for link in self.links}
        pieces = _all((self._ours, self._theirs)[side])
        return {each.key: each for each in pieces if memory(each) not in linked}

    def unused(self) -> dict[str, Piece]:
        """Gives by key the first model's weights that go nowhere, nor are tied to one that does."""
        return self._left(0)

    def unfilled(self) -> dict[str, Piece]:
        """Gives by key the second model's weights that nothing fills."""
        return self._left(1)

    def unpaired(self) -> tuple[list[UnpairedWeight], list[UnpairedWeight]]:
        """Describes the unused weights and the unfilled ones for the judge."""

        def described(side: int, piece: Piece) -> UnpairedWeight:
            layer, weight = self.outlines[side].layers.get(piece.layer), piece.weight
            # A frozen weight of an Embedding, or of the user's own, may be a computed table.
            is_table = not (layer and layer.is_library) or layer.base == "Embedding"
            is_learned = weight.is_trained or (side == 0 and weight.is_parameter and not is_table)
            is_misshapen = any(link[side].key == piece.key for link in self.misfits)
            return UnpairedWeight(
                piece.key, piece.layer, weight.is_parameter, is_learned, is_misshapen
            )

        ours, theirs = ([described(side, e) for e in self._left(side).values()] for side in (0, 1))
        return ours, theirs


def checked_pairs(given: Given | None) -> Given:
    """Checks the `layers=` of a caller."""
    if not isinstance(given or {}, Mapping):
        raise UsageError("layers= is a dict from the first model's names to the second's")
    return given or {}
