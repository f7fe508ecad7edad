"""`compare_models`: makes a capture of each model, has the judge check them, and reports."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..core.errors import UsageError
from ..judge.models.arrays import identical, relative_gap
from ..judge.models.check import Ruling, check_models
from ..judge.models.recording import END_TO_END, HALVES, MODEL_INPUT, Arrays
from ..views import wording
from ..views.progress import stages
from ..views.reasons import sentence, worded
from .captures import Capture, check_has_gradients
from .copies import Inputs
from .live import Training
from .names import parent
from .pair import Pair
from .pairing import Given
from .recorder import arrays_in, by_key
from .report import ModelComparison
from .sentences import SENTENCES, where_it_ran
from .weight_plan import checked_pairs


def compare_models(
    reference: Any,
    candidate: Any,
    /,
    *inputs: Any,
    grad: bool | None = None,
    train: bool | None = None,
    layers: Given | None = None,
    weights: str = "copy",
    optimizers: Sequence[Any] | None = None,
    loss: Any = None,
    steps: int = 10,
    kwargs: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> ModelComparison:
    """Runs copies of a model and its port, and names the first layer at fault.

    Args:
        reference, candidate: Each is a torch or Paddle model on any device, a model from
            `paddle.jit.load`, a capture, or the path of one.
        inputs, keywords: What the models are called with: torch or Paddle tensors, arrays and
            plain values, also in lists and dicts. `kwargs` holds any whose name is taken here.
            A capture brings its own.
        grad: Also compare the gradients of the parameters and the inputs. By default they are
            compared if the captures have them.
        train: Put both models in training (True) or evaluation (False) mode. By default each
            keeps the mode that it has.
        layers: From the reference's dotted names to the port's, where they differ. None leaves a
            layer unpaired.
        weights: "copy" gives the port the reference's weights, and "own" keeps its own and
            compares them. A capture or an export always keeps its own.
        optimizers: One for each model, to take `steps` training steps on these inputs.
        loss: A function of a model's output for those steps, or a pair with one for each side.
    """
    if weights not in ("copy", "own"):
        raise UsageError(f'weights= is "copy" or "own", not {weights!r}')
    sides = _captures((reference, candidate), (inputs, {**keywords, **(kwargs or {})}), train)
    training = _training(sides, optimizers, loss, steps)
    if grad is None:
        saved = [side.has_gradients for side in sides if not side.live]
        grad = bool(saved) and all(saved) and not any(s.conditions.is_exported for s in sides)
    for side in sides if grad or training else ():
        check_has_gradients(side)
    given = checked_pairs(layers)
    # Only a live model can be given the other's values, so it takes the port's place.
    is_swapped = bool(sides[0].live and not sides[1].live and not sides[0].conditions.is_exported)
    if is_swapped:
        sides, given = (sides[1], sides[0]), {b: a for a, b in given.items() if b is not None}
    with stages() as say:
        pair = Pair(sides, given, weights == "copy", training, say)
        return _report(pair, check_models(pair, grad), is_swapped)


def _captures(models: Sequence[Any], inputs: Inputs, train: bool | None) -> tuple[Capture, Capture]:
    """Reads the captures among the models, and starts one for each of the others."""
    models = [Capture.read(e) if isinstance(e, (str, os.PathLike)) else e for e in models]
    saved = [each for each in models if isinstance(each, Capture)]
    known: list[Arrays] = [each.recording(END_TO_END).values(MODEL_INPUT) for each in saved]
    if any(inputs):
        known.append(arrays_in(by_key(inputs), with_numbers=True))
    elif len(saved) == 1:
        inputs = saved[0].inputs()
    if not all(_are_equal(known[0], each) for each in known[1:]):
        advice = (
            "leave them out" if any(inputs) else "give both the same, as NumPy arrays from a file"
        )
        raise UsageError(f"a capture was made with other inputs; {advice}")
    if train is not None and any(each.is_training != train for each in saved):
        raise UsageError(f"the capture ran in the other mode; make it with train={train}")
    ours, theirs = (
        each
        if isinstance(each, Capture)
        else Capture.begin(each, f"the {place} model", inputs, train)
        for each, place in zip(models, ("first", "second"))
    )
    return ours, theirs


def _are_equal(ours: Arrays, theirs: Arrays) -> bool:
    return set(ours) == set(theirs) and all(identical(ours[keys], theirs[keys]) for keys in ours)


def _training(sides: Sequence[Capture], optimizers: Any, loss: Any, steps: Any) -> list[Training]:
    """Gives each side's training, if any is asked for. Raises UsageError for bad arguments."""
    if optimizers is None:
        if loss is not None:
            raise UsageError("loss= is for training steps, which need optimizers= too")
        return []
    if not (isinstance(optimizers, (tuple, list)) and len(optimizers) == 2):
        raise UsageError("optimizers= is a pair: the first model's optimiser, and the second's")
    losses = loss if isinstance(loss, (tuple, list)) else (loss, loss)
    if len(losses) != 2 or not all(each is None or callable(each) for each in losses):
        raise UsageError("loss= is a function of the model's output, or one for each side")
    if type(steps) is not int or steps < 1:
        raise UsageError(f"steps= must be a whole number above 0, not {steps!r}")
    for side, optimiser in zip(sides, optimizers):
        if not side.live:
            raise UsageError("a capture takes no training steps; optimizers= needs both models")
        side.live.note_optimiser(optimiser)
    return [Training(*each, steps) for each in zip(optimizers, losses)]


def _report(pair: Pair, ruling: Ruling, is_swapped: bool) -> ModelComparison:
    rows, layer = [], ruling.layer
    for check in ruling.checks:
        causes = [sentence(c.reason, c.data, pair.labels, SENTENCES) for c in check.causes]
        rows.append({**check.figures, "causes": causes})
    if is_swapped:  # layers go by the names of the model that the caller put first
        names = pair.correspondence.layers
        for labels in (check.record.labels for check in ruling.checks):
            labels.update({"layer": names[labels["layer"]]} if "layer" in labels else {})
        layer = layer and names[layer]
    about = {
        "tool": "models",
        "layer": layer,
        "unpaired": dict(zip(pair.labels, _unpaired(pair))),
        "precision": pair.precision,
        "setup": list(_setup(pair)),
        "rows": rows,
    }
    return ModelComparison([worded(check.record, SENTENCES) for check in ruling.checks], about)


def _unpaired(pair: Pair) -> Iterator[list[str]]:
    """Yields for each side its innermost layers and its weights that have no partner."""
    plan = pair.plan
    paired = plan.pairing.pairs.keys(), set(plan.pairing.pairs.values())
    for outline, taken, weights in zip(plan.outlines, paired, (plan.unused(), plan.unfilled())):
        parents = set(map(parent, outline.layers))
        innermost = [name for name in outline.layers if name not in parents and name not in taken]
        yield [*innermost, *weights] if pair.sees_layers else []


def _setup(pair: Pair) -> Iterator[str]:
    """Yields what the verdict rests on."""
    first, second = pair.labels
    if not pair.sees_layers:
        yield "an export hides its layers, so it was checked end to end, forward only"
        yield "an export has no float64 run, so a fault as small as rounding would pass"
    elif not pair.can_feed:
        yield "both are captures, so each layer had its own side's weights and inputs"
    elif pair.correspondence.weights_are_copied:
        yield f"the port was given {first}'s weights"
    else:
        yield "the port kept its weights"
    yield from _how_they_ran(pair)
    if pair.correspondence.weights_are_copied and (tables := _replaced_buffers(pair)):
        yield f"{first}'s values replaced other ones in the port's {wording.join(tables)}"
    layers, guessed = pair.correspondence.layers.items(), pair.plan.pairing.by_order
    if by_order := [f"{name} with {other}" for name, other in layers if name in guessed]:
        yield f"paired by order and shape: {wording.join(by_order)}"
    if uneven := [f"{n} ({a} in {first}, {b} in {second})" for n, (a, b) in pair.uneven.items()]:
        yield f"checked within their callers, as their calls differ: {wording.join(uneven)}"


def _how_they_ran(pair: Pair) -> Iterator[str]:
    sides, first = pair.conditions, pair.labels[0]
    ours, theirs = (
        "training" if recording.settings[""].values["training"] else "evaluation"
        for recording in (pair.reference(END_TO_END), pair.port(END_TO_END))
    )
    if ours == theirs:
        yield f"both ran in {ours} mode"
    else:
        yield f"{first}'s model is in {ours} mode and the port in {theirs}; train= sets both"
    if pair.precision:
        halves = wording.join(sorted({*sides[0].dtypes, *sides[1].dtypes} & HALVES))
        lacks_kernels = sides[0].weight_dtypes == sides[1].weight_dtypes
        why = "a kernel is lacking in" if lacks_kernels else "only one of them is in"
        yield f"both were checked in {pair.precision}, as {why} {halves}"
    if any(side.device != "cpu" for side in sides):
        yield f"the reference ran on {where_it_ran(sides[0])}; the port on {where_it_ran(sides[1])}"
    for name, (left, right) in sides[0].other_flags(sides[1]).items():
        yield sentence("flag", {"name": name, "left": left, "right": right}, pair.labels, SENTENCES)
    if any(side.uses_dropout for side in sides):
        yield "dropout scaled its values as usual, and drew nothing"
    if names := sorted(name for side in sides for name in side.compilers):
        yield f"the layers were checked without {wording.join(names)}, the whole also with"


def _replaced_buffers(pair: Pair) -> list[str]:
    """Lists the tables that the port computes itself, such as of positions, and gets otherwise."""
    ours, theirs = (side.values for side in pair.plan.outlines)
    return [
        link.theirs.key
        for link in pair.plan.links
        if not link.theirs.weight.is_parameter
        and not link.name.endswith(("running_mean", "running_var"))
        and not relative_gap(link.aligned(0, ours), link.aligned(1, theirs)) < 1e-4
    ]
