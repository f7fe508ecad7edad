"""Pairs two captures, and gives the judge their runs under the reference's names."""

from __future__ import annotations

import dataclasses
import functools
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.arrays import numpy_dtype
from ..core.errors import UsageError
from ..judge.models.matching import Matcher, is_float, match_flattened
from ..judge.models.recording import (
    END_TO_END,
    HALVES,
    MODEL_OUTPUT,
    Boundary,
    Call,
    CallId,
    Correspondence,
    Recording,
    Run,
)
from ..views import wording
from .capture_file import Pass
from .captures import Capture
from .live import Training
from .names import parent
from .pairing import Given
from .steering import Steering
from .store import Lazy
from .weight_plan import Link, Plan


class Pair:
    """A reference and a port. It is what the judge knows as `recording.Models`.

    `say` is told of each run before it starts.
    """

    def __init__(
        self,
        sides: tuple[Capture, Capture],
        given: Given,
        copies_weights: bool,
        training: Sequence[Training],
        say: Callable[[str], None],
    ) -> None:
        self._sides, self._training, self._say = sides, training, functools.cache(say)
        self.conditions = sides[0].conditions, sides[1].conditions
        self.labels = _labels(sides)
        self.sees_layers = not any(side.is_exported for side in self.conditions)
        self.can_feed = self.sees_layers and sides[1].live is not None
        self._copies_weights = copies_weights and self.can_feed
        self.reference, self.port = functools.cache(self._reference), functools.cache(self._port)
        self.train = functools.cache(self._train)
        self.precision = self._common_precision()
        """The one in which both run, in the place of their own, or ""."""
        self.plan = Plan(sides[0].outline, sides[1].outline, given)
        if self._copies_weights:
            sides[0].keep_weights()
        self._give_weights()
        self._run_both()
        if self.plan.pairing.by_order:  # the order in which layers run says more than their listing
            order = [_running_order(self._recording(i, END_TO_END), sides[i]) for i in (0, 1)]
            links, self.plan = self.plan.links, Plan(*self.plan.outlines, given, order)
            if self._copies_weights and set(links) != set(self.plan.links):
                self._give_weights()
        self._layers, self.uneven = self._separate_layers()
        ours, theirs = (self._weights(side, {}, self.plan.links) for side in (0, 1))
        self.starts = ours, theirs
        self.correspondence = Correspondence(
            self._layers,
            [link.described() for link in self.plan.links],
            [link.described() for link in self.plan.misfits],
            self.plan.unpaired() if self.sees_layers else ([], []),
            self.plan.pairing.interchangeable,
            self._copies_weights,
        )

    def _common_precision(self) -> str:
        """Gives float32 if only one model has weights in half precision, and is no export."""
        halves = [side for side in self.conditions if not side.weight_dtypes.isdisjoint(HALVES)]
        have_weights = all(side.weight_dtypes for side in self.conditions)
        return "float32" if have_weights and len(halves) == 1 and not halves[0].is_exported else ""

    def _give_weights(self) -> None:
        """Has the port's copies start from the reference's weights, as the plan pairs them."""
        if self._copies_weights:
            sources, weights = self.plan.sources(), self._sides[1].outline.weights
            links = {each.key: sources[each.tied_to] for each in weights if each.tied_to in sources}
            self._sides[1].give_weights(Lazy(links, self.plan.filling))

    def _run_both(self) -> None:
        """Makes the plain runs, and in float32 if a half-precision kernel is lacking."""
        for at, side in enumerate(self._sides):
            error = self._recording(at, END_TO_END).error
            is_unsupported = error and error["kind"] == "unsupported"
            if is_unsupported and side.conditions.dtypes & HALVES and self.sees_layers:
                self.precision = "float32"
            if at == 0:
                side.check_it_runs(self._own(0, END_TO_END))

    def _separate_layers(self) -> tuple[dict[str, str], dict[str, tuple[int, int]]]:
        """Gives the pairs of layers that can be checked one by one, the models' own among them.

        And apart, with both counts, those that the models call unequally often.
        """
        reference, port = (self._recording(side, END_TO_END) for side in (0, 1))
        ours, theirs = (side.outline.layers for side in self._sides)
        counts, layers, uneven = (reference.counts(), port.counts()), {"": ""}, {}
        for name, other in self.plan.pairing.pairs.items():
            if not (name and other and name in ours and other in theirs):
                continue
            # torch's attention reads its projection's weights, and never calls it.
            owners = ours[parent(name)], theirs[parent(other)]
            left, right = counts[0][name], counts[1][other]
            if not (left and right) and any(e.base == "MultiheadAttention" for e in owners):
                continue
            if left < right or (left > right and not port.error):
                uneven[name] = left, right
            elif left:
                layers[name] = other
        return layers, uneven

    # Runs

    def _names(self, side: int) -> dict[str, str]:
        """Gives the reference's name for each of this side's layers that is checked by itself."""
        return {pair[side]: pair[0] for pair in self._layers.items()}

    def _own(self, side: int, run: Run) -> Run:
        """Gives the run as this side makes it. Of an export, only the inputs can be widened."""
        if self.conditions[side].is_exported:
            return run._replace(precision=self.precision if self._sides[side].live else "")
        return run._replace(precision=run.precision or self.precision)

    def _recording(self, side: int, run: Run, kind: Pass = "forward") -> Recording:
        self._announce(side, run, kind)
        return self._sides[side].recording(self._own(side, run), kind)

    def _announce(self, side: int, run: Run, kind: str) -> None:
        self._say(f"running {self.labels[side]} {kind}{run.precision and ' in '}{run.precision}")

    def _steered(self, side: int, run: Run) -> Recording:
        if not (live := self._sides[side].live):
            return Recording()
        reference = self.reference(run.of_reference) if side else Recording()
        self._announce(side, run, "layer by layer")
        steering = Steering(live.framework, run, reference, self._names(side))
        return live.forward(self._own(side, run), steering)

    def _reference(self, run: Run) -> Recording:
        return self._renamed(
            0, self._steered(0, run) if run.changed else self._recording(0, run), run
        )

    def _port(self, run: Run) -> Recording:
        plain = run.of_reference
        if run != plain:
            return (
                self._renamed(1, self._steered(1, run), run) if self.can_feed else self.port(plain)
            )
        reference, port = self.reference(run), self._renamed(1, self._recording(1, run), run)
        matcher = Matcher()
        for at, crossing in port.crossings.items():
            if at.end == "output" or not self.can_feed:  # or else the fed run compares the inputs
                crossing.matches = matcher.match(at, reference.values(at), crossing.values)
        if not self.sees_layers and (output := port.crossings.get(MODEL_OUTPUT)):
            output.matches = match_flattened(reference.values(MODEL_OUTPUT), output.values)
        return port

    def backward(self, run: Run, at_every_layer: bool) -> tuple[Recording, Recording]:
        kind: Pass = "backward at every layer" if at_every_layer else "backward"
        ours, theirs = (self._renamed(i, self._recording(i, run, kind), run) for i in (0, 1))
        return ours, theirs

    def _train(self, run: Run) -> tuple[Recording, Recording]:
        found = []
        for at, (side, training) in enumerate(zip(self._sides, self._training)):
            assert side.live
            self._announce(at, run, f"for {wording.count(training.steps, 'training step')}")
            own = side.live.train(self._own(at, run), training)
            if own.error and at == 0 and not run.precision:
                cause = wording.error_sentence(own.error)
                raise UsageError(f"the {self.labels[0]} model cannot take a step: {cause}")
            trained = [link for link in self.plan.links if link.is_trained]
            found.append(
                dataclasses.replace(own, weights=self._weights(at, own.weights, trained, run))
            )
        return found[0], found[1]

    # In the reference's terms

    def _renamed(self, side: int, own: Recording, run: Run) -> Recording:
        """Gives a run under the reference's names. An unpaired layer is a part of its caller."""
        names = self._names(side)
        nearest: dict[CallId | None, CallId | None] = {None: None}
        calls: dict[CallId, Call] = {}
        for call, (own_caller, _) in own.calls.items():
            nearest[call] = caller = nearest[own_caller]
            if call.layer in names:
                nearest[call] = renamed = call._replace(layer=names[call.layer])
                calls[renamed] = Call(caller, calls[caller].depth + 1 if caller else 0)

        def kept(call: CallId) -> CallId:
            return call._replace(layer=names[call.layer])

        links = self.plan.links
        with_gradients = {e.name: e for e in links if e.is_trained and e[side].key in own.gradients}
        return dataclasses.replace(
            own,
            calls=calls,
            crossings={
                Boundary(kept(at.call), at.end): dataclasses.replace(each)
                for at, each in own.crossings.items()
                if at.call.layer in names
            },
            other_layers={call.layer for call in own.calls} - names.keys(),
            random_calls={found for call in own.random_calls if (found := nearest[call])},
            unfinished=[kept(call) for call in own.unfinished if call.layer in names],
            weights=self._weights(side, own.weights, self._may_differ(), run),
            gradients=Lazy(with_gradients, lambda link: link.aligned(side, own.gradients)),
        )

    def _may_differ(self) -> list[Link]:
        """Lists the weights to compare after a forward pass."""
        written = [self._sides[i].recording(self._own(i, END_TO_END)).weights for i in (0, 1)]
        return [
            link
            for link in self.plan.links
            if not self._copies_weights
            or link.ours.key in written[0]
            or link.theirs.key in written[1]
        ]

    def _weights(
        self, side: int, written: Mapping[str, np.ndarray], links: list[Link], run: Run = END_TO_END
    ) -> Mapping[str, np.ndarray]:
        """Gives these weights as a run left them, by the reference's names and in its layout."""
        capture, precision = self._sides[side], self._own(side, run).precision
        given = capture.live.given_weights if capture.live else {}
        values: Any = ChainMap(written, given, capture.outline.values)  # type: ignore[arg-type]

        def load(link: Link) -> np.ndarray:
            array = link.aligned(side, values)
            dtype = precision if precision and is_float(array) else link[side].weight.dtype
            return (
                array if array.dtype.kind == "c" else array.astype(numpy_dtype(dtype), copy=False)
            )

        return Lazy({link.name: link for link in links}, load)


def _labels(sides: Sequence[Capture]) -> tuple[str, str]:
    """Names the sides by their frameworks, and if need be by their devices or their order too."""
    ours, theirs = (side.conditions for side in sides)
    if ours.framework != theirs.framework:
        return ours.framework, theirs.framework
    first, second = (f"{e.framework}{'' if e.device == 'cpu' else '@gpu'}" for e in (ours, theirs))
    return first, second if second != first else f"{second} #2"


def _running_order(recording: Recording, side: Capture) -> list[str]:
    """Lists the layers as they first run. One that never does, such as a list, keeps its place."""
    ran = {name: at for at, name in enumerate(recording.counts())}
    places, last = {}, 0
    for name in side.outline.layers:
        places[name] = last = ran.get(name, last)
    return sorted(places, key=places.__getitem__)
