"""Checks each layer by itself, on torch's inputs.

The port runs once, and at every boundary torch's values take the place of its own. So what
arrives at a boundary is the work of one layer's own code: its output, or what it passes to a layer
that it calls.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ..core.outcome import Difference, Doubt
from ..core.record import Record
from ..judge import layers as judge
from ..judge.verdicts import doubt, withdraw
from ..views import wording
from ..views.reasons import sentence
from . import masks, rivals, settings
from .arrays import PADDLE, TORCH, gap, is_float, is_parameter
from .observing import NO_ERRORS, Paired, judged
from .pairing import is_within, join
from .taps import ROOT, Boundary, Key
from .twins import FREE, GUIDED, Guidance, Twins
from .weights import Link

_LAYOUTS = ("batch_first", "channels_last")
_HEALED = 1e-5
"""How much of a gap may be left at a block's output, for the block to have made up for it."""
_WIDE_ROUNDING = 1e-12


class Row(NamedTuple):
    record: Record
    when: tuple[bool, float]
    """A sort key for finding the first layer at fault."""
    figures: dict[str, Any]


class Alone:
    def __init__(self, twins: Twins) -> None:
        self.twins, self.calls = twins, twins.reference("").calls
        self.port = twins.port("", GUIDED)
        self._work: dict[Key, list[Boundary]] = defaultdict(list)
        for key, call in self.calls.items():
            self._work[key].append(Boundary(key, "output"))
            if call.caller:
                self._work[call.caller].insert(-1, Boundary(key, "input"))
        self._links: dict[str, list[Link]] = defaultdict(list)
        for link in twins.plan.links:
            self._links[twins.owner(link.layer)].append(link)
        self._blamed: dict[Key, dict[Key, Difference]] = defaultdict(dict)
        """For a caller, the calls to which it passes the wrong layout or mask."""
        self.mix_up: Doubt | None = None
        """Is set if a fault may come from layers that were paired wrongly."""
        self.strangers, self._lone = self._strangers(), self._lone_parameters()

    def reached(self) -> list[Key]:
        """In the order in which they return, so that a caller comes after what it calls."""
        keys = (key for key in self.calls if key in self.port.calls)
        return sorted(keys, key=lambda key: self.calls[key].times.get("output", 0))

    def _strangers(self) -> dict[str, list[str]]:
        """By layer, the port's parameters that could not be given torch's values."""
        twins, found = self.twins, defaultdict(list)
        unused = [w for _, w in twins.plan.unused().values() if is_parameter(w.tensor)]
        for layer, weight in twins.plan.unfilled().values() if unused else ():
            if twins.copies_weights and is_parameter(weight.tensor):
                found[twins.port_owner(layer)].append(weight.key)
        return found

    def _lone_parameters(self) -> dict[str, list[tuple[str, str]]]:
        """By layer, each parameter that one side alone runs with. It may be zero as yet."""
        twins, plan, found = self.twins, self.twins.plan, defaultdict(list)
        known = {weight.key for link in plan.misfits for weight in (link.ours, link.theirs)}
        left = plan.unused().values(), plan.unfilled().values()
        may_be_fused = all(any(is_parameter(w.tensor) for _, w in each) for each in left)
        for at, run in enumerate((twins.reference(""), self.port)):
            adapter = run.side.adapter
            for layer, weight in left[at]:
                owner = twins.port_owner(layer) if at else twins.owner(layer)
                is_checked = layer == (twins.pairs.get(owner, "") if at else owner)
                if weight.key in known or not (
                    is_checked or (layer in run.untapped and not may_be_fused)
                ):
                    continue
                # Another frozen parameter may be a table that the other side computes.
                is_stock = not at and settings.is_library(twins.modules[0][layer])
                is_table = isinstance(twins.modules[0].get(layer), TORCH.lib.nn.Embedding)
                if adapter.requires_grad(weight.tensor) or (
                    is_stock and not is_table and is_parameter(weight.tensor)
                ):
                    found[owner].append((adapter.name, weight.key))
        return found

    def _values(self, key: Key, precision: str) -> dict[str, tuple[Boundary | None, Any]]:
        twins, found = self.twins, {}
        for at in self._work[key]:
            start = "output" if at.end == "output" else f"input of {title(at.call)}"
            paired = twins.at(at, precision)
            for path, pair in paired.items():
                found[start + (path if len(paired) > 1 else "")] = at, pair
        runs = twins.reference(precision), twins.port(precision, GUIDED)
        for link in self._links[key[0]] if key[1] == runs[0].counts[key[0]] else ():
            may_change = runs[0].model.training or not is_parameter(link.ours.tensor)
            if (may_change and not runs[1].error) or not twins.copies_weights:
                found[role(link, key[0])] = None, twins.weights(link, *runs)  # type: ignore[assignment]
        return found  # type: ignore[return-value]

    def _ruled(self, key: Key, without: set[Boundary], closely: bool) -> Record:
        def look(precision: str) -> tuple[Paired, Any]:
            runs = self.twins.reference(precision), self.twins.port(precision, GUIDED)
            if precision:
                errors = [
                    run.error if not run.values(Boundary(key, "output")) else None for run in runs
                ]
            else:
                errors = [None, runs[1].error if runs[1].open[-1:] == [key] else None]
            found = self._values(key, precision).items()
            return {name: pair[:2] for name, (at, pair) in found if at not in without}, errors

        return judged(look, f"{join('model', key[0])}(...)", closely=closely)

    def row(self, key: Key) -> Row:
        twins, name = self.twins, key[0]
        ours = dict(twins.reference("").model.named_modules())[name]
        theirs = dict(PADDLE.submodules(self.port.model))[twins.pairs.get(name, "")]
        apart = settings.differing(settings.of(ours, theirs))
        closely = any(isinstance(a, float) and k != "momentum" for k, (a, _) in apart.items())
        values, without = self._values(key, ""), set[Boundary]()
        record = self._ruled(key, without, closely)

        def faults() -> list[Boundary | None]:
            paths = (d.path for d in record.differences if d.counts(False))
            return [values[path][0] for path in paths if path in values]

        healed = {at: block for at in set(faults()) if at and (block := self._made_up_in(key, at))}
        turned = any(
            m.layout and not m.layout.is_plain
            for *_, m in twins.at(Boundary(key, "input")).values()
        )
        without.update(healed)
        output = Boundary(key, "output")
        if turned and output in faults() and not healed and self._is_right_upright(key):
            blame = judge.difference("value", "wrong-layout", f"input of {title(key)}")
            self._blamed[self.calls[key].caller or ROOT][key] = blame
            without.add(output)
        elif output in faults() and not healed and (mask := masks.fault(twins, key)):
            words = {"left": mask.left, "right": mask.right}
            blame = judge.difference("value", "pair", f"the mask of {title(key)}", **words)
            self._blamed[mask.caller][key] = blame
            without.add(output)
        if without:
            record = self._ruled(key, without, closely)
        record.outcomes[0].remarks += [
            sentence("rearranged", {"end": at.end, "name": title(at.call), "block": title(block)})
            for at, block in sorted(healed.items())
        ]
        self._add_findings(key, record)

        times = [self.calls[at.call].times[at.end] for at in filter(None, faults())]
        times += [self.calls[each].times["input"] for each in self._blamed[key]]
        if turned or record.verdict == "same":
            apart = {k: pair for k, pair in apart.items() if k not in _LAYOUTS}
        # Paddle's BatchNorm keeps another running variance however it is set up. That must not
        # hide a fault of the port's further on.
        wrong = {d.path.rpartition(".")[2] for d in record.differences if d.counts(False)}
        is_paddles = wrong == {"running_var"} and not apart and twins.copies_weights
        causes = [settings.words(k, *pair) for k, pair in apart.items()]
        causes += [sentence("running-variance", {})] if is_paddles else []
        if record.verdict == "differs":
            causes += self._one_sided_masks(key)
        end_to_end = twins.at(output, "", FREE).values()
        figures = {
            "kind": type(ours).__name__,
            "gap": widest(pair for at, pair in values.values() if at and at not in without),
            "drift": widest(end_to_end),
            "causes": causes,
        }
        record.labels.update(layer=name, paddle=twins.pairs.get(name, ""), call=key[1])
        return Row(
            record, (is_paddles, min(times, default=self.calls[key].times["output"])), figures
        )

    def _one_sided_masks(self, key: Key) -> list[str]:
        found = []
        for call in (key, *self._blamed[key]):
            ours, theirs = masks.given(self.twins, call)
            if ours != theirs:
                words = sentence("one-mask", {"side": "torch" if ours else "paddle"})
                found.append(words if call == key else f"{title(call)}: {words}")
        return found[:1]

    def _add_findings(self, key: Key, record: Record) -> None:
        twins, name, plan = self.twins, key[0], self.twins.plan
        if self.calls[key].drew:
            judge.discount(record, "random", sides="torch")
        elif name in self.strangers:
            judge.discount(record, "unmatched", names=wording.join(self.strangers[name]))
        elif self._may_be_mixed_up(key, record):
            assert self.mix_up
            withdraw(record.outcomes[0], self.mix_up)
        found = list(self._blamed[key].values())
        misfits = [link for link in plan.misfits if twins.owner(link.layer) == name]
        for link in misfits:
            shapes = {"left": str([*link.ours.shape]), "right": str([*link.theirs.shape])}
            found.append(judge.difference("shape", "pair", role(link, name), **shapes))
        found += [
            judge.difference("structure", "own-weight", "", side=side, name=key)
            for side, key in (self._lone[name] if name not in self.strangers else ())
        ]
        is_cut = key in self.port.open[:-1]
        judge.amend(record, found, [doubt("cut-short")] if is_cut else [])

    def _may_be_mixed_up(self, key: Key, record: Record) -> bool:
        pair = next(rivals.around(self.twins, key), None) if record.verdict == "differs" else None
        if pair:
            why = "only their order pairs them, which may be another in the port; use layers="
            self.mix_up = doubt(
                "unchecked", side=f"which is {pair[0]} and which {pair[1]}", why=why
            )
        return bool(pair)

    def _agrees(self, call: Key, guidance: Guidance, after: Boundary | None = None) -> bool:
        """With `after`, next to nothing of the gap at that boundary may be left."""
        twins, at = self.twins, Boundary(call, "output")

        def look(precision: str) -> tuple[Paired, Any]:
            return {k: v[:2] for k, v in twins.at(at, precision, guidance).items()}, NO_ERRORS

        pairs = look("")[0].values()
        if not any(is_float(pair[0]) for pair in pairs) or widest(pairs) > 0.1:
            return False

        def heals(precision: str) -> bool:
            assert after
            size = widest(twins.at(after, precision).values())
            if size < _WIDE_ROUNDING:  # a loss of precision, which only float64 makes up for
                return False
            return widest(look(precision)[0].values()) <= _HEALED * (size if size < 1 else 1)

        is_same = judged(look, "", may_drift=True).verdict == "same"
        return is_same and (not after or heals("") or heals("float64"))

    def _made_up_in(self, key: Key, at: Boundary) -> Key | None:
        """The block that reaches torch's output from other values here, as a port may.

        The output must depend on them: a branch that is scaled by zero makes up for nothing.
        """
        block = self.calls[key].caller if at.end == "output" else key
        while block:
            guidance = Guidance(self.calls[block].depth)
            if self._agrees(block, guidance, at):
                spoilt = self.twins.at(Boundary(block, "output"), "", guidance._replace(spoilt=at))
                return None if widest(spoilt.values()) < 1e-4 else block
            block = self.calls[block].caller
        return None

    def _is_right_upright(self, key: Key) -> bool:
        """Swapped axes are no fault until they reach a layer that wants torch's."""
        return len(self._work[key]) == 1 and self._agrees(key, Guidance(upright=key))


def title(key: Key) -> str:
    return (key[0] or "the model") + (f" (call {key[1]})" if key[1] > 1 else "")


def role(link: Link, within: str = "") -> str:
    name = join(link.layer, link.role)
    return name[len(within) :].lstrip(".") if is_within(link.layer, within) else name


def widest(pairs: Any) -> float:
    """NaN where there is nothing to measure, or shapes differ."""
    gaps = [gap(*pair[:2]) for pair in pairs]
    return float(np.max(gaps)) if gaps else math.nan
