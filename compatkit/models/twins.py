"""A torch model and its port, paired, and the passes through both that a check may ask for."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from ..core.errors import UsageError
from ..views import wording
from .arrays import PADDLE, TORCH, Values, build, is_float, read
from .matching import Habits, Match, match
from .pairing import Given, parent
from .sides import Side
from .taps import ROOT, Boundary, Call, Key, Pass, remasked
from .weights import Link, Plan, paddle_modules

EVERY = 1 << 30


class Guidance(NamedTuple):
    """How a pass through the port is kept on torch's track."""

    depth: int = EVERY
    """Layers down to this depth take torch's inputs and hand on its outputs. 0 is end to end."""
    spoilt: Boundary | None = None
    """Its values are changed, to see what depends on them."""
    upright: Key | None = None
    """This call takes its inputs in torch's layout, whichever the port has."""
    remasked: tuple[Key, Callable[[Any], Any]] | None = None
    """A call, and what is done to its masks."""


GUIDED, FREE = Guidance(), Guidance(0)


class Twins:
    def __init__(
        self, models: tuple[Any, Any], inputs: Any, given: Given | None, train: bool | None,
        copies_weights: bool,
    ) -> None:  # fmt: skip
        if not isinstance(models[0], torch.nn.Module):
            kind = f"{type(models[0]).__module__}.{type(models[0]).__name__}"
            raise UsageError(f"the first model must be a torch.nn.Module, and is a {kind}")
        if any(isinstance(layer, torch.jit.ScriptModule) for layer in models[0].modules()):
            raise UsageError("TorchScript hides its layers; pass the model that it was made from")
        self.copies_weights = copies_weights
        self._matched: dict[tuple[Call, str], dict[str, Match]] = {}
        self.plan = Plan(*models, given)
        self.modules = dict(models[0].named_modules()), paddle_modules(models[1])
        self.sides = Side(TORCH, models[0], inputs, train), Side(PADDLE, models[1], inputs, train)
        if self.plan.pairing.by_order:  # the order in which layers run says more than their listing
            self.plan = Plan(*models, given, list(map(_as_run, self.sides, self.modules)))
        if copies_weights:
            self.sides[1].load({id(e.theirs.tensor): e.converted() for e in self.plan.links[::-1]})
        self.pairs = {
            name: other
            for name, other in self.plan.pairing.pairs.items()
            if name
            and other
            and name in self.modules[0]
            and other in self.modules[1]
            # torch's attention reads its projection's weights, and never calls it.
            and not isinstance(self.modules[0].get(parent(name)), torch.nn.MultiheadAttention)
        }
        """The layers that are checked one by one."""
        self.reference, self.port = functools.cache(self._reference), functools.cache(self._port)
        self.state = functools.cache(lambda run: run.model.state_dict(**_kept(run)))
        ours, theirs = self.reference(""), self.port("", FREE)
        if ours.error:
            cause = wording.error_sentence(ours.error)
            raise UsageError(f"the torch model itself fails on these inputs: {cause}")
        self.uneven = {
            name: (ours.counts[name], theirs.counts[name])
            for name in self.pairs
            if ours.counts[name] != theirs.counts[name]
            and not (theirs.error and ours.counts[name] > theirs.counts[name])
        }
        """Layers that the sides call a different number of times count as part of their callers."""
        if self.uneven:
            self.pairs = {k: v for k, v in self.pairs.items() if k not in self.uneven}
            self.reference.cache_clear()
            self.port.cache_clear()

    def compiled(self) -> Twins:
        """The same models with their compilers left on, which hides their layers."""
        made = copy.copy(self)
        made.sides, made.pairs = (copy.copy(self.sides[0]), copy.copy(self.sides[1])), {}
        for side in made.sides:
            side.is_compiled = True
        made.reference, made.port = functools.cache(made._reference), functools.cache(made._port)
        return made

    def names(self, side: int) -> dict[str, str]:
        return {pair[side]: pair[0] for pair in self.pairs.items()}

    def _reference(self, precision: str) -> Pass:
        return Pass(self.sides[0], self.names(0), precision)

    def _port(self, precision: str, guidance: Guidance) -> Pass:
        reference, habits = self.reference(precision), Habits()

        def guide(at: Boundary, call: Call, tensors: dict[str, Any]) -> Mapping[str, Any]:
            ours, theirs = reference.values(at), call.values[at.end]
            new: Values = {}
            matched = match(at, ours, theirs, habits) if ours and theirs else {}
            self._matched[call, at.end] = matched
            if at == guidance.spoilt:
                new = {path: _spoilt(each) for path, each in theirs.items() if each.dtype != bool}
            elif ours and at == (guidance.upright, "input"):
                new = {each.path: ours[path] for path, each in matched.items()}
            elif ours and 0 < call.depth <= guidance.depth:
                for path, each in matched.items():
                    if each.layout:
                        new[each.path] = each.layout.to_paddle(ours[path])
            made = {
                path: build(PADDLE, each.astype(theirs[path].dtype, copy=False))
                for path, each in new.items()
            }
            if guidance.remasked and at == (guidance.remasked[0], "input"):
                made |= remasked(call, tensors, guidance.remasked[1])
            return made

        run = Pass(self.sides[1], self.names(1), precision, guide)
        if guidance not in (GUIDED, FREE):
            run.model = None  # there may be many such passes, each with its own weights
        return run

    def at(
        self, at: Boundary, precision: str = "", guidance: Guidance = GUIDED
    ) -> dict[str, tuple[np.ndarray, np.ndarray, Match]]:
        """By torch's path, both sides' values at a boundary, in torch's layout."""
        port = self.port(precision, guidance)
        ours, theirs = self.reference(precision).values(at), port.values(at)
        if not (ours and theirs):
            return {}
        found = {}
        for path, each in self._matched[port.calls[at.call], at.end].items():
            a, b = ours[path], each.seen(theirs)
            is_free = at.call != ROOT and _dtype_is_free(a, b)
            found[path] = a, b.astype(a.dtype) if is_free else b, each
        return found

    def owner(self, layer: str) -> str:
        """The nearest layer around this one that is checked by itself."""
        while layer and not (layer in self.pairs and self.reference("").counts[layer]):
            layer = parent(layer)
        return layer

    def port_owner(self, layer: str) -> str:
        """The same, from the port's name for a layer."""
        names = self.names(1)
        while layer and layer not in names:
            layer = parent(layer)
        return self.owner(names.get(layer, ""))

    def weights(self, link: Link, ours: Pass, theirs: Pass) -> tuple[np.ndarray, np.ndarray]:
        a, b = read(self.state(ours)[link.ours.key]), read(self.state(theirs)[link.theirs.key])
        return link.from_torch(a), link.from_paddle(b)


def _dtype_is_free(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Inside a model, whole numbers may have any dtype: Paddle's `one_hot` gives floats."""
    are_integers = [each.dtype.kind in "iu" for each in (ours, theirs)]
    if all(are_integers):
        return True
    return not (is_float(ours) and is_float(theirs)) and np.array_equal(ours, theirs)


def _kept(run: Pass) -> dict[str, bool]:
    return {"keep_vars": True} if run.side.adapter is TORCH else {}


def _as_run(side: Side, modules: Mapping[str, Any]) -> list[str]:
    """A layer that never ran, such as a list of layers, stands by its neighbour."""
    ran = {name: at for at, name in enumerate(Pass(side, {n: n for n in modules}).counts)}
    places, last = {}, 0
    for name in modules:
        places[name] = last = ran.get(name, last)
    return sorted(modules, key=places.__getitem__)


def _spoilt(array: np.ndarray) -> np.ndarray:
    if not is_float(array):
        return np.zeros_like(array)
    size = np.abs(array[np.isfinite(array)]).max(initial=0) or 1
    return np.asarray(array + np.random.default_rng(0).random(array.shape) * size)
