"""`compare_models`: a port checked layer by layer, end to end, backward, and in training."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from ..core.errors import UsageError
from ..core.outcome import Doubt
from ..core.record import Record
from ..judge import layers as judge
from ..judge.verdicts import doubt, withdraw
from ..views import wording
from ..views.progress import progress
from . import gradients, training, untested
from .alone import Alone, Row, widest
from .arrays import PADDLE, TORCH, gap, identical, is_parameter, read
from .compilers import is_static
from .observing import Paired, judged
from .pairing import Given
from .report import ModelComparison
from .taps import ROOT, Boundary, Pass
from .twins import FREE, Twins

_OUTPUT = Boundary(ROOT, "output")


def compare_models(
    torch_model: Any,
    paddle_model: Any,
    /,
    *inputs: Any,
    grad: bool = False,
    train: bool | None = None,
    layers: Given | None = None,
    weights: str = "copy",
    optimizers: Sequence[Any] | None = None,
    loss: Any = None,
    steps: int = 10,
    kwargs: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> ModelComparison:
    """Runs copies of a torch model and its Paddle port, and names the first layer at fault.

    Args:
        inputs, keywords: What the models are called with: torch or Paddle tensors, arrays and
            plain values, also in lists and dicts. `kwargs` holds any whose name is taken here.
        grad: Also compare the gradients of the parameters and the inputs.
        train: Put both models in training (True) or evaluation (False) mode. By default each
            keeps the mode that it has.
        layers: From torch's dotted names to Paddle's, where they differ. None leaves one unpaired.
        weights: "copy" gives the port torch's weights, and "own" keeps its own and compares them.
        optimizers: torch's and Paddle's, to take `steps` training steps on these inputs.
        loss: A function of a model's output for those steps, or a pair with one for each side.
    """
    if weights not in ("copy", "own"):
        raise UsageError(f'weights= is "copy" or "own", not {weights!r}')
    models = torch_model, paddle_model
    given = inputs, {**keywords, **(kwargs or {})}
    doubts = untested.in_the_callers_modes()
    # The caller's modes would act on torch's side alone.
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
        twins = Twins(models, given, layers, train, weights == "copy")
        return _check(twins, grad, training.plan(models, optimizers, loss, steps), doubts)


def _check(
    twins: Twins, grad: bool, steps_to_take: training.Training | None, doubts: list[Doubt]
) -> ModelComparison:
    alone = Alone(twins)
    whole, rows, later = _end_to_end(twins, alone), list[Row](), list[Row]()
    whole.labels["check"] = "end to end"
    layer = None
    try:
        keys = alone.reached()
        with progress(len(keys), "layer") as advance:
            for key in keys:
                rows.append(alone.row(key))
                advance(len(rows))
        _discount(whole, twins, alone)
        if why := untested.behind(twins.port("", FREE).error, twins.sides[1]):
            for record in (whole, *(row.record for row in rows)):
                judge.excuse_errors(record, why)
        layer = _first_at_fault(twins, rows, whole)
        is_sound = whole.verdict == "same" and all(
            r.record.verdict == "same" or r.when[0] for r in rows
        )
        for row in _backward(twins, alone, grad, steps_to_take, is_sound):
            later.append(row)
            layer = row.record.labels.get("layer", layer)
        if any(side.compilers for side in twins.sides):
            eager = [whole, *(row.record for row in later)]
            for row in _compiled(twins, alone, grad, steps_to_take, eager):
                later.append(row)
                layer = row.record.labels.get("layer") if layer is None else layer
    except KeyboardInterrupt:
        _discount(whole, twins, alone)
        judge.amend(whole, [], [doubt("interrupted")])
        layer = _first_at_fault(twins, rows, None) if layer is None else layer
    lost = (each for side in twins.sides for each in untested.in_the_forward_pass(side))
    judge.amend(whole, [], [*doubts, *lost])
    if all(row.record.verdict == "same" for row in rows):
        judge.amend(whole, [], _half_doubts(twins))
    rows += [
        Row(whole, (False, 0), {"drift": widest(twins.at(_OUTPUT, "", FREE).values())}),
        *later,
    ]
    about = {
        "tool": "models",
        "layer": layer,
        "unpaired": _unpaired(twins),
        "setup": _setup(twins),
        "rows": [row.figures for row in rows],
    }
    return ModelComparison([row.record for row in rows], about)


def _backward(
    twins: Twins,
    alone: Alone,
    grad: bool,
    steps_to_take: training.Training | None,
    locate: bool,
    eager: Sequence[Record] = (),
) -> Iterator[Row]:
    """The checks of gradients and of training, where they are asked for."""
    if twins.reference("").error or twins.port("", FREE).error or not (grad or steps_to_take):
        return
    hooks = [each for side in twins.sides for each in untested.in_the_backward_pass(side)]

    def row(record: Record, name: str, figures: dict[str, Any]) -> Row:
        _discount(record, twins, alone)
        for each in hooks:
            judge.set_aside(record, each)
        record.labels["check"] = name
        return Row(record, (False, 0), figures)

    if grad:
        record, layer = gradients.check(twins, locate, eager[0] if eager else None)
        made = row(record, "gradients", {})
        if layer is not None and record.verdict == "differs":
            record.labels["layer"] = layer
        yield made
    if steps_to_take:
        record, figures = training.check(twins, steps_to_take, eager[-1] if eager else None)
        yield row(record, "training", figures)


def _compiled(
    twins: Twins,
    alone: Alone,
    grad: bool,
    steps_to_take: training.Training | None,
    eager: list[Record],
) -> Iterator[Row]:
    """The checks of the whole model again, with `to_static` and `torch.compile` left on."""
    compiled = twins.compiled()
    whole = _end_to_end(compiled, alone, eager[0])
    _discount(whole, compiled, alone)
    if error := compiled.reference("").error:
        why = doubt("unchecked", side="the compiled torch model", why=wording.error_sentence(error))
        withdraw(whole.outcomes[0], why)
    elif why_not := untested.behind(compiled.port("", FREE).error, twins.sides[1]):
        judge.excuse_errors(whole, why_not)
    whole.labels["check"] = "form"
    first = Row(whole, (False, 0), {"drift": widest(compiled.at(_OUTPUT, "", FREE).values())})
    rest = _backward(compiled, alone, grad, steps_to_take, False, eager[1:])
    names = wording.join(sorted(name for side in twins.sides for name in side.compilers))
    static = [name for name, layer in twins.modules[1].items() if is_static(layer.forward)]
    port = dict(PADDLE.submodules(compiled.port("", FREE).model))
    has_no_backward = "to_static" in names and not all(port[n].training for n in static or [""])
    for before, row in zip(eager, itertools.chain([first], rest)):
        labels = row.record.labels
        labels["check"] = f"compiled {labels['check']}"
        if dropping := [side.adapter.name for side in twins.sides if side.dropped_out]:
            judge.discount(row.record, "random", sides=wording.join(dropping))
        if has_no_backward and row is not first:
            advice = "it has one in training mode only, so pass train=True"
            why = doubt("unchecked", side="a static graph's backward pass", why=advice)
            withdraw(row.record.outcomes[0], why)
        if (before.verdict, row.record.verdict) == ("same", "differs"):
            row.figures["causes"] = [f"the models agree without {names}"]
            labels["layer"] = twins.port_owner(static[0]) if len(static) == 1 else ""
        yield row


def _written(ours: Pass, theirs: Pass) -> Paired:
    """The inputs that either model has written to, as they were left."""
    left, right = ours.inputs_after(), theirs.inputs_after()

    def is_changed(path: str) -> bool:
        sides = (ours.inputs_before, left), (theirs.inputs_before, right)
        return any(path not in old or not identical(old[path], new[path]) for old, new in sides)

    paths = (path for path in left if path in right and is_changed(path))
    return {f"input{path} afterwards": (left[path], right[path]) for path in paths}


def _end_to_end(twins: Twins, alone: Alone, eager: Record | None = None) -> Record:
    def look(precision: str) -> tuple[Paired, Any]:
        runs = twins.reference(precision), twins.port(precision, FREE)
        paired = {f"output{path}": p[:2] for path, p in twins.at(_OUTPUT, precision, FREE).items()}
        return {**paired, **_written(*runs)}, [run.error for run in runs]

    record = judged(look, "model(...)", may_drift=True, eager=eager)
    for each in record.differences:
        if each.path.startswith("input") and each.aspect == "value":
            each.aspect = "mutation"
    ours, theirs = twins.reference(""), twins.port("", FREE)
    found, doubts = [], []
    if not (ours.error or theirs.error):
        held = [run.inputs_after().keys() for run in (ours, theirs)]
        for path in sorted(held[0] ^ held[1])[:1]:
            left, right = ("present" if path in each else "absent" for each in held)
            name = f"input{path} afterwards"
            found.append(judge.difference("mutation", "pair", name, left=left, right=right))
        paired = twins.at(_OUTPUT, "", FREE)
        arrays = [run.values(_OUTPUT) or {} for run in (ours, theirs)]
        is_moved = any(_is_moved(path, each[2].path) for path, each in paired.items())
        if is_moved or not len(paired) == len(arrays[0]) == len(arrays[1]):
            left, right = (
                wording.join([f"output{p}" for p in each] or ["nothing"]) for each in arrays
            )
            found.append(
                judge.difference("structure", "pair", "the result", left=left, right=right)
            )
        results = ours.result, theirs.result
        order = sorted if results[0].keys() == results[1].keys() else list
        rest = [[r[p] for p in order(r) if p not in a] for r, a in zip(results, arrays)]
        texts = [str([each for each in side if isinstance(each, str)]) for side in rest]
        if texts[0] != texts[1]:
            found.append(judge.difference("value", "pair", "text", left=texts[0], right=texts[1]))
        opaque = (
            each
            for adapter, side in zip((TORCH, PADDLE), rest)
            for each in side
            if not isinstance(each, (str, *adapter.dtype_types, *adapter.device_types))
        )
        doubts += [doubt("opaque", name="an output", kind=type(each).__name__) for each in opaque]
        doubts += [] if any(each[0].size for each in paired.values()) else [doubt("no-output")]
    if alone.port.error and not theirs.error:
        doubts.append(doubt("cut-short"))
    return judge.amend(record, found, doubts)


def _half_doubts(twins: Twins) -> list[Doubt]:
    """Where a pass in float64 has taken away more than rounding."""
    ours, theirs = (
        side.autocasts.union(*(each.halves for each in side.widened)) for side in twins.sides
    )
    if ours != theirs:
        left, right = (wording.join(sorted(each) or ["none"]) for each in (ours, theirs))
        return [doubt("other-halves", left=left, right=right)]
    has_guessed = any(each.has_guessed for side in twins.sides for each in side.widened)
    return [doubt("half-epsilon")] if has_guessed else []


def _is_moved(ours: str, theirs: str) -> bool:
    """A tuple may stand for a dict, but containers of one kind must use the same keys."""
    kinds = {re.sub(r"\[(')?.*?\]", r"[\1]", path) for path in (ours, theirs)}
    return ours != theirs and len(kinds) == 1


def _discount(record: Record, twins: Twins, alone: Alone) -> None:
    if any(call.drew for call in twins.reference("").calls.values()):
        judge.discount(record, "random", sides="torch")
    elif alone.strangers:
        names = (name for each in alone.strangers.values() for name in each)
        judge.discount(record, "unmatched", names=wording.join(names))
    elif alone.mix_up and twins.copies_weights:
        judge.set_aside(record, alone.mix_up)


def _first_at_fault(twins: Twins, rows: list[Row], whole: Record | None) -> str | None:
    faulty = [row for row in rows if row.record.verdict == "differs"]
    first = min(faulty, key=lambda row: row.when, default=None)
    if whole and whole.verdict == "differs" and (not first or first.when[0]):
        # Faults that are each too small to count can add up. In float64 they stand out.
        gaps = {
            key[0]: widest(twins.at(Boundary(key, "output"), "float64").values())
            for key in twins.reference("").calls
        }
        return max((name for name in gaps if gaps[name] > 1e-9), key=gaps.__getitem__, default="")
    return first and first.record.labels["layer"]


def _unpaired(twins: Twins) -> dict[str, list[str]]:
    pairs, plan = twins.plan.pairing.pairs, twins.plan
    leaves = [
        [name for name, layer in modules.items() if name and not any(layer.children())]
        for modules in twins.modules
    ]
    return {
        "torch": [*(name for name in leaves[0] if name not in pairs), *plan.unused()],
        "paddle": [*(name for name in leaves[1] if name not in pairs.values()), *plan.unfilled()],
    }


def _replaced_buffers(twins: Twins) -> list[str]:
    """A table that the port computes, such as of positions, is overwritten like any weight."""
    return [
        link.theirs.key
        for link in twins.plan.links
        if not is_parameter(link.theirs.tensor)
        and not gap(read(link.converted()), read(link.theirs.tensor)) < 1e-4
    ]


def _setup(twins: Twins) -> list[str]:
    """What the verdict rests on."""
    models = twins.reference("").model, twins.port("", FREE).model
    modes = ["training" if model.training else "evaluation" for model in models]
    lines = [
        "the port was given torch's weights"
        if twins.copies_weights
        else "the port kept its weights",
        f"both ran in {modes[0]} mode"
        if modes[0] == modes[1]
        else f"torch's model is in {modes[0]} mode and the port in {modes[1]}; train= sets both",
    ]
    if twins.copies_weights and (tables := _replaced_buffers(twins)):
        lines.append(f"torch's values replaced other ones in the port's {wording.join(tables)}")
    if any(side.dropped_out for side in twins.sides):
        lines.append("dropout scaled its values as usual, and drew nothing")
    if names := sorted(name for side in twins.sides for name in side.compilers):
        lines.append(f"the layers were checked without {wording.join(names)}, the whole also with")
    pairing = twins.plan.pairing
    if by_order := [f"{n} with {pairing.pairs[n]}" for n in twins.pairs if n in pairing.by_order]:
        lines.append(f"paired by order and shape: {wording.join(by_order)}")
    if uneven := [f"{n} ({a} in torch, {b} in paddle)" for n, (a, b) in twins.uneven.items()]:
        lines.append(f"checked within their callers, as their calls differ: {wording.join(uneven)}")
    return lines
