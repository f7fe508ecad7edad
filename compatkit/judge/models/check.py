"""Puts the checks of a port together, and names the first layer at fault."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..findings import doubt, remark
from ..verdicts import withdraw
from . import limits
from .arrays import amend, set_values_aside, widest_gap
from .by_layer import LayerCheck, LayerChecker
from .end_to_end import GradientCheck, check_result, check_training
from .evidence import Check, values_at
from .recording import END_TO_END, LAYER_BY_LAYER, Boundary, CallId, Models, Run

Track = Callable[[Sequence[CallId]], Iterable[CallId]]
"""Gives the calls one by one, and may show how many are done."""

_COMPILED = Run(compiled=True)
_BEYOND_FLOAT64_ROUNDING = 1e-9


class Ruling(NamedTuple):
    """Every check that was made, the layers' first, and the name of the first layer at fault."""

    checks: list[Check]
    layer: str | None


def check_models(models: Models, grad: bool, track: Track = iter) -> Ruling:
    """Checks a port layer by layer and end to end. An interrupt keeps the checks that are done."""
    return _Checks(models, grad).run(track)


class _Checks:
    """The checks of one port, as far as they have got."""

    def __init__(self, models: Models, grad: bool) -> None:
        self._models, self._grad = models, grad
        self._checker, self._gradients = LayerChecker(models), GradientCheck(models)
        self._layers: list[LayerCheck] = []
        self._whole = {"end to end": check_result(models, END_TO_END)}
        self._layer: str | None = None

    def run(self, track: Track) -> Ruling:
        models, result = self._models, self._whole["end to end"].record
        try:
            for call in track(self._checker.reached()):
                self._layers.append(self._checker.check(call))
                limits.excuse_the_ports_error(models, END_TO_END, self._layers[-1].record)
            self._qualify(self._whole["end to end"], END_TO_END)
            self._layer = self._first_at_fault(result.verdict == "differs")
            self._check_backward()
            if any(side.compilers for side in models.conditions):
                self._check_compiled()
        except KeyboardInterrupt:
            self._qualify(self._whole["end to end"], END_TO_END)
            amend(result, doubts=[doubt("interrupted")])
            if self._layer is None:
                self._layer = self._first_at_fault(result_differs=False)
        amend(result, doubts=limits.of_the_forward_pass(models))
        if all(each.record.verdict == "same" for each in self._layers):
            amend(result, doubts=limits.of_the_float64_runs(models))
        for name, check in self._whole.items():
            check.record.labels["check"] = name
        checks = [*self._layers, *self._whole.values()]
        for check in checks:
            for seen, side in zip(check.record.observations, models.conditions):
                seen.version = side.version
        return Ruling(checks, self._layer)

    def _qualify(self, check: Check, run: Run) -> None:
        """Takes back those differences in a check of the whole that may be no fault of the port."""
        if why := self._checker.doubt_about_all_values():
            set_values_aside(check.record, why)
        limits.excuse_the_ports_error(self._models, run, check.record)

    def _first_at_fault(self, result_differs: bool) -> str | None:
        faulty = [each for each in self._layers if each.record.verdict == "differs"]
        # A running variance, which always differs, must not hide a fault of the port's further on.
        first = min(faulty, key=lambda each: (each.is_running_variance, each.time), default=None)
        if result_differs and (not first or first.is_running_variance):
            return self._worst_in_float64()
        return first.record.labels["layer"] if first else None

    def _worst_in_float64(self) -> str:
        """Names the layer with the widest gap in float64, for faults that count only together."""
        run = LAYER_BY_LAYER._replace(precision="float64")
        gaps = {
            call: widest_gap(values_at(self._models, Boundary(call, "output"), run).values())
            for call in self._models.reference(END_TO_END).calls
        }
        wrong = [call for call, gap in gaps.items() if gap > _BEYOND_FLOAT64_ROUNDING]
        return max(wrong, key=gaps.__getitem__).layer if wrong else ""

    def _backward(self, run: Run) -> Iterator[tuple[str, Check]]:
        """Yields the checks of the gradients and of training, where they are asked for."""
        models = self._models
        if models.reference(run).error or models.port(run).error:
            return
        checks: dict[str, Callable[[Run], Check]] = {}
        if self._grad:
            checks["gradients"] = self._gradients.check
        if models.conditions[0].optimiser:
            checks["training"] = lambda run: check_training(models, run)
        for name, make in checks.items():
            check = make(run)
            self._qualify(check, run)
            for why in limits.of_the_backward_pass(models):
                set_values_aside(check.record, why)
            yield name, check

    def _check_backward(self) -> None:
        """Adds the backward checks. Gradients name a layer only if the way forward agrees."""
        forward_agrees = self._whole["end to end"].record.verdict == "same" and all(
            each.record.verdict == "same" or each.is_running_variance for each in self._layers
        )
        for name, check in self._backward(END_TO_END):
            self._whole[name] = check
            if name == "gradients" and forward_agrees and check.record.verdict == "differs":
                self._layer = check.record.labels["layer"] = self._gradients.layer_at_fault()

    def _check_compiled(self) -> None:
        """Checks the whole model again, with `to_static` and `torch.compile` left on."""
        models, port = self._models, self._models.conditions[1]
        form = check_result(models, _COMPILED)
        self._qualify(form, _COMPILED)
        self._add_compiled("form", form, self._whole["end to end"])
        settings = models.port(_COMPILED).settings
        is_training = all(settings[name].values["training"] for name in port.static_layers or [""])
        for name, check in self._backward(_COMPILED):
            if "to_static" in port.compilers and not is_training:
                withdraw(check.record.outcomes[0], doubt("no-static-backward"))
            self._add_compiled(name, check, self._whole.get(name))

    def _add_compiled(self, name: str, check: Check, eager: Check | None) -> None:
        sides, record = self._models.conditions, check.record
        # Compiled code calls the real dropout, which draws.
        if dropping := [side.framework for side in sides if side.uses_dropout]:
            set_values_aside(record, doubt("random", sides=dropping))
        if eager and eager.record.verdict == "same" and record.verdict == "differs":
            compilers = sorted(each for side in sides for each in side.compilers)
            check.causes = [remark("agrees-uncompiled", compilers=compilers)]
            static = sides[1].static_layers
            layer = self._models.correspondence.owner(static[0], 1) if len(static) == 1 else ""
            record.labels["layer"] = layer
            if self._layer is None:
                self._layer = layer
        self._whole[f"compiled {name}"] = check
