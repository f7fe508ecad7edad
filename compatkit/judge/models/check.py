"""Puts the checks of a port together, and names the first layer at fault."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...core.record import Record
from ..findings import doubt, remark
from ..verdicts import withdraw
from . import causes, limits
from .arrays import amend, set_values_aside, widest_gap
from .by_layer import LayerCheck, LayerChecker
from .end_to_end import GradientCheck, check_result, check_training, unchecked
from .evidence import Check, both, values_at
from .recording import END_TO_END, LAYER_BY_LAYER, Boundary, CallId, Models, Run
from .two_captures import keep_the_first_fault

_COMPILED = Run(compiled=True)
_BEYOND_FLOAT64_ROUNDING = 1e-9


class Ruling(NamedTuple):
    """Every check that was made, the layers' first, and the name of the first layer at fault."""

    checks: list[Check]
    layer: str | None


def check_models(models: Models, grad: bool) -> Ruling:
    """Checks a port layer by layer and end to end. An interrupt keeps the checks that are done."""
    return _Checks(models, grad).run()


class _Checks:
    """The checks of one port, as far as they have got."""

    def __init__(self, models: Models, grad: bool) -> None:
        self._models, self._grad = models, grad
        self._checker, self._gradients = LayerChecker(models), GradientCheck(models)
        self._layers: list[LayerCheck] = []
        self._whole = {"end to end": unchecked(models, "model(...)", doubt("interrupted"))}
        self._layer: str | None = None

    def run(self) -> Ruling:
        models = self._models
        try:
            self._check_forward()
            self._check_backward()
            if any(side.compilers for side in models.conditions):
                self._check_compiled()
            self._add_what_the_runs_lacked(self._whole["end to end"].record)
        except KeyboardInterrupt:
            amend(self._whole["end to end"].record, doubts=[doubt("interrupted")])
            if self._layer is None:
                self._layer = self._first_at_fault(result_differs=False)
        for name, check in self._whole.items():
            check.record.labels["check"] = name
            check.causes += causes.of_precision(models, check.record)
        checks = [*self._layers, *self._whole.values()]
        for check in checks:
            for seen, side in zip(check.record.observations, models.conditions):
                seen.version = side.version
        return Ruling(checks, self._layer)

    def _check_forward(self) -> None:
        models, layers = self._models, []
        for call in self._checker.reached() if models.sees_layers else ():
            layers.append(self._checker.check(call))
            limits.excuse_the_ports_error(models, layers[-1].record)
            self._layers = layers if models.can_feed else []
        if not models.can_feed:
            keep_the_first_fault(models.reference(END_TO_END), layers)
        self._layers = layers
        rounds = models.can_feed and all(each.is_exact_or_standard for each in layers)
        result = check_result(models, END_TO_END, rounds)
        self._qualify(result)
        self._whole["end to end"] = result
        if models.sees_layers:
            self._layer = self._first_at_fault(result.record.verdict == "differs")

    def _add_what_the_runs_lacked(self, result: Record) -> None:
        models = self._models
        amend(result, limits.other_precision(models), limits.of_the_forward_pass(models))
        if all(each.record.verdict == "same" for each in self._layers):
            amend(result, doubts=limits.of_the_float64_runs(models))

    def _qualify(self, check: Check) -> None:
        """Takes back those differences in a check of the whole that may be no fault of the port."""
        if why := self._checker.doubt_about_all_values():
            set_values_aside(check.record, why)
        limits.excuse_the_ports_error(self._models, check.record)

    def _first_at_fault(self, result_differs: bool) -> str | None:
        faulty = [each for each in self._layers if each.record.verdict == "differs"]
        # A running variance, which always differs, must not hide a fault of the port's further on.
        first = min(faulty, key=lambda each: (each.is_running_variance, each.time), default=None)
        if result_differs and self._models.can_feed and (not first or first.is_running_variance):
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
            self._qualify(check)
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
                check.causes += causes.of_settings(self._models, CallId(self._layer, 1), True)

    def _check_compiled(self) -> None:
        """Checks the whole model again, with `to_static` and `torch.compile` left on."""
        models = self._models
        form = check_result(models, _COMPILED)
        self._qualify(form)
        self._add_compiled("form", form, self._whole["end to end"])
        lacks_backward = any(
            "to_static" in side.compilers and not recording.settings[name].values["training"]
            for side, recording in zip(models.conditions, both(models, END_TO_END))
            for name in side.static_layers or [""]
            if name in recording.settings
        )
        for name, check in self._backward(_COMPILED):
            if lacks_backward:
                withdraw(check.record.outcomes[0], doubt("no-static-backward"))
            self._add_compiled(name, check, self._whole.get(name))

    def _add_compiled(self, name: str, check: Check, eager: Check | None) -> None:
        sides, record = self._models.conditions, check.record
        # Compiled code calls the real dropout, which draws.
        if dropping := [
            name for name, side in zip(self._models.labels, sides) if side.uses_dropout
        ]:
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
