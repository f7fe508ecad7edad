"""`compare_models`: has a port checked by the judge, and makes the report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from ..core.errors import UsageError
from ..judge.models.arrays import relative_gap
from ..judge.models.check import Ruling, check_models
from ..judge.models.recording import END_TO_END, CallId
from ..views import wording
from ..views.progress import progress
from ..views.reasons import sentence, worded
from .backward import checked_training
from .live import LiveModels
from .pairing import Given
from .report import ModelComparison
from .sentences import SENTENCES
from .tensors import is_parameter, read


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
    if not isinstance(torch_model, torch.nn.Module):
        kind = f"{type(torch_model).__module__}.{type(torch_model).__name__}"
        raise UsageError(f"the first model must be a torch.nn.Module, and is a {kind}")
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in torch_model.modules()):
        raise UsageError("TorchScript hides its layers; pass the model that it was made from")
    pair, given = (torch_model, paddle_model), (inputs, {**keywords, **(kwargs or {})})
    is_under_autocast = torch.is_autocast_enabled("cpu")
    # The caller's modes would act on torch's side only.
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
        models = LiveModels(pair, given, layers, train, copies_weights=weights == "copy")
        models.conditions[0].is_under_autocast = is_under_autocast
        training = checked_training(pair, optimizers, loss, steps)
        if grad or training:
            models.prepare_backward(training)
        return _report(models, check_models(models, grad, _with_progress))


def _with_progress(calls: Sequence[CallId]) -> Iterator[CallId]:
    with progress(len(calls), "layer") as advance:
        for done, call in enumerate(calls, 1):
            yield call
            advance(done)


def _report(models: LiveModels, ruling: Ruling) -> ModelComparison:
    rows = []
    for check in ruling.checks:
        causes = [sentence(c.reason, c.data, ("torch", "paddle"), SENTENCES) for c in check.causes]
        rows.append({**check.figures, "causes": causes})
    about = {
        "tool": "models",
        "layer": ruling.layer,
        "unpaired": dict(zip(("torch", "paddle"), _unpaired(models))),
        "setup": list(_setup(models)),
        "rows": rows,
    }
    return ModelComparison([worded(check.record, SENTENCES) for check in ruling.checks], about)


def _unpaired(models: LiveModels) -> Iterator[list[str]]:
    """Yields for each side its innermost layers and its weights that have no partner."""
    plan = models.plan
    paired = plan.pairing.pairs.keys(), set(plan.pairing.pairs.values())
    for layers, taken, weights in zip(plan.modules, paired, (plan.unused(), plan.unfilled())):
        innermost = [name for name, layer in layers.items() if name and not any(layer.children())]
        yield [*(name for name in innermost if name not in taken), *weights]


def _setup(models: LiveModels) -> Iterator[str]:
    """Yields what the verdict rests on."""
    is_copied, pairing = models.correspondence.weights_are_copied, models.plan.pairing
    yield "the port was given torch's weights" if is_copied else "the port kept its weights"
    ours, theirs = (
        "training" if recording.settings[""].values["training"] else "evaluation"
        for recording in (models.reference(END_TO_END), models.port(END_TO_END))
    )
    if ours == theirs:
        yield f"both ran in {ours} mode"
    else:
        yield f"torch's model is in {ours} mode and the port in {theirs}; train= sets both"
    if is_copied and (tables := _replaced_buffers(models)):
        yield f"torch's values replaced other ones in the port's {wording.join(tables)}"
    if any(side.uses_dropout for side in models.conditions):
        yield "dropout scaled its values as usual, and drew nothing"
    if names := sorted(name for side in models.conditions for name in side.compilers):
        yield f"the layers were checked without {wording.join(names)}, the whole also with"
    layers = models.correspondence.layers.items()
    if by_order := [f"{name} with {other}" for name, other in layers if name in pairing.by_order]:
        yield f"paired by order and shape: {wording.join(by_order)}"
    if uneven := [f"{n} ({a} in torch, {b} in paddle)" for n, (a, b) in models.uneven.items()]:
        yield f"checked within their callers, as their calls differ: {wording.join(uneven)}"


def _replaced_buffers(models: LiveModels) -> list[str]:
    """Lists the tables that the port computes itself, such as of positions, and gets otherwise."""
    return [
        link.theirs.key
        for link in models.plan.links
        if not is_parameter(link.theirs.tensor)
        and not relative_gap(read(link.converted()), read(link.theirs.tensor)) < 1e-4
    ]
