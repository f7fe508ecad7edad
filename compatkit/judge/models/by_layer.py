"""The layer-by-layer check: each call of a layer by itself, on the reference's inputs.

The port runs once, and at every boundary the reference's values take the place of its own. So what
arrives at a boundary is the work of one layer's own code: its output, or what it passes to a layer
that it calls.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Collection, Container
from dataclasses import dataclass, field
from typing import Any

from ...core.outcome import Difference, Doubt, Remark
from ...core.record import Record
from ..findings import difference, doubt, remark
from ..verdicts import withdraw
from . import causes, experiments
from .arrays import (
    ArrayPair,
    Compared,
    amend,
    compare_arrays,
    difference_in_float64,
    identical,
    set_values_aside,
    widest_gap,
)
from .evidence import Check, both, differing_settings, is_standard, settings_of_call, values_at
from .matching import spelled
from .recording import (
    END_TO_END,
    LAYER_BY_LAYER,
    MODEL_OUTPUT,
    Boundary,
    CallId,
    Models,
    PairedWeight,
    UnpairedWeight,
)

_SUMS = re.compile(r"linear|conv(transpose)?\dd")
"""The families that only sum products, and have no setting that moves a value a little."""
_HEALED, _FAR_OFF = 1e-4, 1e-2
Values = dict[str, tuple[Boundary | None, ArrayPair]]
"""By name, both sides' values with the boundary at which they were seen. A weight has none."""


@dataclass
class LayerCheck(Check):
    """The check of one call."""

    time: int = 0
    """When its first wrong value was seen, or else when it returned. If the port goes on to the
    right values all the same, it counts as later than any other."""
    wrong: dict[str, Boundary] = field(default_factory=dict)
    """Where each of its values that differ was seen, by name."""
    is_exact_or_standard: bool = False
    """Whether it agrees, and any gap is between the frameworks' own layers."""

    @property
    def is_running_variance(self) -> bool:
        """Whether all that differs is BatchNorm's running variance, which no port can mend."""
        return any(cause.reason == "running-variance" for cause in self.causes)


class LayerChecker:
    """Checks calls in the order of `reached`, since a call may pass its fault on to its caller."""

    def __init__(self, models: Models) -> None:
        self._models, self._pairs = models, models.correspondence
        self._reference, self._port = both(models, LAYER_BY_LAYER)
        self._boundaries: dict[CallId, list[Boundary]] = defaultdict(list)
        """For each call, those at which the work of its own code arrives."""
        for call, (caller, _) in self._reference.calls.items():
            self._boundaries[call].append(Boundary(call, "output"))
            if caller:
                self._boundaries[caller].insert(-1, Boundary(call, "input"))
        self._weights: dict[str, list[PairedWeight]] = defaultdict(list)
        for weight in self._pairs.weights:
            self._weights[self._pairs.owner(weight.layer)].append(weight)
        self._wrong_inputs: dict[CallId, list[experiments.WrongInput]] = defaultdict(list)
        """By the call that passes them."""
        self._unfilled, self._lone = self._unfilled_parameters(), self._lone_parameters()
        self._swap: Doubt | None = None

    def reached(self) -> list[CallId]:
        """Gives the calls that the port came to, in the order in which they return."""
        ends = (at.call for at in self._reference.crossings if at.end == "output")
        return [call for call in ends if call in self._port.calls]

    def check(self, call: CallId) -> LayerCheck:
        """Compares what one call's own code gives, and finds whose fault a difference is."""
        port_name, output = self._pairs.layers[call.layer], Boundary(call, "output")
        layer, other = settings_of_call(self._models, call)
        settings = differing_settings(layer, other, "the kind of layer")
        values = self._values(call, "")
        record = self._compare(call, settings, values)
        excused, remarks = self._excuse(call, list(_wrong_boundaries(record, values).values()))
        if excused:
            record = self._compare(call, settings, values, excused)
        record.outcomes[0].remarks += remarks
        self._add_doubts(call, record)
        amend(record, self._structural_faults(call))
        framework = self._models.conditions[1].framework
        record.labels.update({"layer": call.layer, framework: port_name, "call": call.number})
        gap = widest_gap(pair for at, pair in values.values() if at and at not in excused)
        drift = widest_gap(values_at(self._models, output, END_TO_END).values())
        # Without the reference's inputs, no gap is a layer's own.
        figures = {
            "kind": layer.kind,
            "gap": gap if self._models.can_feed else math.nan,
            "drift": drift,
        }
        wrong = _wrong_boundaries(record, values)
        seen = [*wrong.values(), *(Boundary(e.call, "input") for e in self._wrong_inputs[call])]
        lasting = [at for at in seen if not self._heals(at)]
        time = min(self._reference.crossings[at].time for at in [*(lasting or seen), output])
        if seen and not lasting:
            time += self._reference.crossings[MODEL_OUTPUT].time
        found = causes.of_layer(self._models, call, record, self._weights[call.layer])
        is_plain = gap == 0 or is_standard(self._models, call)
        is_plain &= (
            record.verdict == "same" and not excused and all(at for at, _ in values.values())
        )
        return LayerCheck(record, figures, list(found), time, wrong, is_plain)

    def doubt_about_all_values(self) -> Doubt | None:
        """Says why the values that come through all the layers show nothing, if that is so."""
        if self._reference.random_calls:
            return self._random()
        if self._unfilled:
            return doubt("unmatched", names=[k for keys in self._unfilled.values() for k in keys])
        return self._swap if self._pairs.weights_are_copied else None

    # Values

    def _values(self, call: CallId, precision: str, wanted: Container[str] = ()) -> Values:
        """Gives the values that are the call's work. Equal weights are left out unless `wanted`."""
        run = LAYER_BY_LAYER._replace(precision=precision)
        found: Values = {}
        for at in self._boundaries[call]:
            name = "output" if at.end == "output" else f"input of {at.call}"
            pairs = values_at(self._models, at, run)
            for keys, pair in pairs.items():
                found[name + spelled(keys) if len(pairs) > 1 else name] = at, pair
        reference, port = both(self._models, run)
        is_last = CallId(call.layer, call.number + 1) not in reference.calls
        is_cut_short = port.error and self._pairs.weights_are_copied
        for weight in self._weights[call.layer] if is_last and not is_cut_short else ():
            if weight.name in reference.weights and weight.name in port.weights:
                pair = reference.weights[weight.name], port.weights[weight.name]
                if not identical(*pair) or weight.name_within(call) in wanted:
                    found[weight.name_within(call)] = None, pair
        return found

    def _compare(
        self,
        call: CallId,
        settings: dict[str, Any],
        plain: Values,
        without: Collection[Boundary] = (),
    ) -> Record:
        def source(precision: str) -> Compared:
            values = self._values(call, precision, plain) if precision else plain
            arrays = {name: pair for name, (at, pair) in values.items() if at not in without}
            runs = both(self._models, LAYER_BY_LAYER._replace(precision=precision))
            if precision:  # an error before the call returned leaves it with no second run
                output = Boundary(call, "output")
                return Compared(arrays, [None if e.values(output) else e.error for e in runs])
            is_raised_here = runs[1].unfinished[-1:] == [call]
            return Compared(arrays, (None, runs[1].error if is_raised_here else None))

        code = f"model.{call.layer}(...)" if call.layer else "model(...)"
        models, family = self._models, self._reference.settings[call.layer].family
        is_a_sum = bool(_SUMS.fullmatch(family)) and is_standard(models, call)
        has_one_start = models.can_feed and all(at for at, _ in plain.values())
        record = compare_arrays(models, source, code, rounds=is_a_sum and has_one_start)
        # A float setting that differs may move the values by less than float32 shows.
        floats = {name for name, (value, _) in settings.items() if isinstance(value, float)}
        if record.verdict == "same" and floats - {"momentum"}:
            return difference_in_float64(models, source, code) or record
        return record

    def _excuse(self, call: CallId, wrong: list[Boundary]) -> tuple[set[Boundary], list[Remark]]:
        """Finds the boundaries at which other values are no fault of this call, and says why."""
        if not self._models.can_feed:
            return set(), []
        blocks = {at: experiments.block_that_makes_up(self._models, at) for at in sorted({*wrong})}
        made_up = {at: block for at, block in blocks.items() if block}
        output = Boundary(call, "output")
        is_unexplained = output in wrong and not made_up
        if is_unexplained and (found := experiments.wrong_input(self._models, call)):
            self._wrong_inputs[found.culprit].append(found)
            return {output}, []
        return set(made_up), [
            remark("rearranged", end=at.end, name=str(at.call), block=str(block))
            for at, block in made_up.items()
        ]

    def _heals(self, at: Boundary) -> bool:
        """Says whether values are far off here, and yet the next output is right end to end.

        The port has then moved a step, or reshaped an extra. A fault further on in the same block
        keeps `_excuse` from showing that, and must not lose its place as the first.
        """
        crossings = self._reference.crossings
        outputs = (each for each in crossings if each.end == "output")
        following = next(each for each in outputs if crossings[each].time >= crossings[at].time)
        first = list(values_at(self._models, following, END_TO_END).values())[:1]
        gap = widest_gap(values_at(self._models, at, LAYER_BY_LAYER).values())
        return widest_gap(first) < _HEALED and not gap < _FAR_OFF

    def _add_doubts(self, call: CallId, record: Record) -> None:
        if call in self._reference.random_calls:
            set_values_aside(record, self._random())
        elif call.layer in self._unfilled:
            set_values_aside(record, doubt("unmatched", names=self._unfilled[call.layer]))
        elif record.verdict == "differs" and (pair := experiments.swappable(self._models, call)):
            self._swap = doubt("paired-by-order", first=pair[0], second=pair[1])
            withdraw(record.outcomes[0], self._swap)
        if call in self._port.unfinished[:-1]:
            amend(record, doubts=[doubt("cut-short")])

    def _random(self) -> Doubt:
        return doubt("random", sides=[self._models.labels[0]])

    # Weights

    def _structural_faults(self, call: CallId) -> list[Difference]:
        """Gives the faults that need no values to show: in what the call passes, and in weights."""
        found = [
            difference("value", each.reason, f"input of {each.call}", call=str(each.call))
            for each in self._wrong_inputs[call]
        ]
        for weight in self._pairs.misshapen:
            if self._pairs.owner(weight.layer) == call.layer:
                left, right = map(list, weight.shapes)
                name = weight.name_within(call)
                found.append(difference("shape", "pair", name, left=left, right=right))
        if call.layer not in self._unfilled:
            for side, key in self._lone[call.layer]:
                found.append(difference("structure", "own-weight", side=side, name=key))
        return found

    def _unfilled_parameters(self) -> dict[str, list[str]]:
        """Gives by layer the parameters that the other side may have in another form."""
        found = defaultdict(list)
        if self._pairs.weights_are_copied and self._may_be_fused():
            for side, weights in enumerate(self._pairs.unpaired):
                for weight in weights:
                    if weight.is_parameter and (side or self._is_bare(weight, side)):
                        found[self._pairs.owner(weight.layer, side)].append(weight.key)
        return found

    def _is_bare(self, weight: UnpairedWeight, side: int) -> bool:
        """Says whether a user's layer holds it, so that the other side may keep it elsewhere."""
        layer = (self._reference, self._port)[side].settings.get(weight.layer)
        return bool(layer and not layer.family)

    def _may_be_fused(self) -> bool:
        """Says whether both sides have parameters left over, as when one fuses two Linears."""
        return all(any(each.is_parameter for each in side) for side in self._pairs.unpaired)

    def _lone_parameters(self) -> dict[str, list[tuple[str, str]]]:
        """Gives by layer the side and key of each parameter that only one side runs with.

        It counts whatever its values are, since they may be zero only until it is trained.
        """
        found = defaultdict(list)
        for side, recording in enumerate((self._reference, self._port)):
            in_use = {pair[side] for pair in self._pairs.layers.items()}
            if not self._may_be_fused():
                in_use |= recording.other_layers
            label = self._models.labels[side]
            for weight in self._pairs.unpaired[side]:
                if self._may_be_fused() and self._is_bare(weight, side):
                    continue
                if weight.is_learned and weight.layer in in_use and not weight.is_misshapen:
                    found[self._pairs.owner(weight.layer, side)].append((label, weight.key))
        return found


def _wrong_boundaries(record: Record, values: Values) -> dict[str, Boundary]:
    names = (each.path for each in record.differences if each.counts(False))
    return {name: at for name in names if name in values and (at := values[name][0])}
