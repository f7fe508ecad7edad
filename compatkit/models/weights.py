"""`convert_weights`: weights from a model or a file, as a state dict for another model."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..core.arrays import numpy_dtype
from ..core.errors import UsageError
from ..core.wire import ITEMSIZE, is_inexact
from ..judge.models.arrays import identical
from ..views import wording
from ..views.blocks import Block, Either, Fold, Sentence, Span, Verbatim
from ..views.report import Report
from . import capture_file, checkpoints
from .captures import Capture
from .frameworks import framework_of_model, is_model
from .frameworks.base import Framework
from .outline import Outline, outline_of
from .pairing import Given
from .weight_plan import Link, Plan, checked_pairs

_SPELLED = {"torch": "torch", "paddle": "Paddle"}


class Converted(Report, dict[str, Any]):
    """A state dict, which displays as a report on how it was made."""

    def __init__(self, plan: Plan, framework: Framework, model: Any) -> None:
        links = plan.links
        self.missing: list[str] = list(plan.unfilled())
        """The model's keys that are not here, so they keep the values that they have."""
        self.left_over: list[str] = list(plan.unused())
        """The source's keys that were not used."""
        self.renamed = {e.theirs.key: e.ours.key for e in links if e.theirs.key != e.ours.key}
        """From the model's key to the source's."""
        turned = (e.theirs.key for e in links if e.ours.transposed != e.theirs.transposed)
        self.transposed = list(dict.fromkeys(turned))
        self.cast = {link.theirs.key: cast for link in links if (cast := _cast(link))}
        """From the model's key to both dtypes, where they differ."""
        self.guessed = plan.guessed
        """From the model's key to what was chosen for it, where names and shapes left a choice."""
        self._framework = _SPELLED[framework.name]
        self._misfits = [
            f"{e.ours.key} is {list(e.ours.shape)}, and the model needs {list(e.theirs.shape)}"
            for e in plan.misfits
        ]
        self.update(_state_dict(plan, framework, model))

    def _lists(self) -> dict[str, list[str]]:
        lists = {
            "missing": self.missing,
            "left over": self.left_over,
            "of another shape": self._misfits,
            "guessed": [f"{key} from {why}" for key, why in self.guessed.items()],
            "cast": [f"{key} from {dtypes}" for key, dtypes in self.cast.items()],
            "renamed": [f"{ours} → {theirs}" for theirs, ours in self.renamed.items()],
            "transposed": self.transposed,
        }
        return {title: items for title, items in lists.items() if items}

    def blocks(self) -> Iterator[Block]:
        counts = f"{len(self.missing) or 'none'} missing, {len(self.left_over) or 'none'} left over"
        weights = wording.count(len(self), "weight")
        yield Sentence(Span(f"{weights} for {self._framework}: {counts}", "bold"))
        for name, items in self._lists().items():
            title = f"{len(items)} {name}"
            fold = Fold(title, [Verbatim("\n".join(items))], opened=name == "missing")
            yield Either(text=[Sentence(wording.join(items, 4), title)], html=[fold])


def convert_weights(
    source: Any, model: Any, layers: Given | None = None, *, by_order: bool = False
) -> Converted:
    """Gives the weights of `source` as a state dict that `model` can load, in either framework.

    Neither changes. It raises UsageError where weights could be paired in several ways, and warns
    of every weight that is missing, left over or guessed, and of lossy casts.

    Args:
        source: A model, a state dict or a capture; a `.safetensors`, `.pt` or `.pdparams` file; or
            an index of shards, or a Hugging Face folder.
        model: Says which names, shapes and dtypes are needed.
        layers: From the source's dotted names to the model's, where they differ. A block stands
            for all that is in it, and a key of the state dict for one weight.
        by_order: Pair layers that names and shapes cannot tell apart in the order in which the
            models define them.
    """
    framework = framework_of_model(model, "the second argument")
    plan = Plan(_outline(source), outline_of(framework, model), checked_pairs(layers))
    if plan.ambiguous:
        raise _undecided(plan, plan.ambiguous[0], "Pair their keys in layers=.")
    if not by_order and (unsettled := plan.pairing.unsettled()):
        advice = "Pair them in layers=, or pass by_order=True if both define them in one order."
        raise _undecided(plan, unsettled, advice)
    converted = Converted(plan, framework, model)
    if converted.missing or converted.left_over or converted.guessed:
        advice = "layers= says which layers belong together."
        if by_order and not plan.outlines[0].is_ordered:
            advice += (
                " by_order= cannot: the file keeps no order. Load it into its own model first."
            )
        warnings.warn(f"{converted}\n{advice}", stacklevel=2)
    elif any(map(_may_lose_values, plan.links)):
        warnings.warn(str(converted), stacklevel=2)
    return converted


def _outline(source: Any) -> Outline:
    if isinstance(source, Capture):
        return source.outline
    if is_model(source):
        framework = framework_of_model(source, "the source")
        if framework.is_exported(source):
            raise UsageError(f"the source is an export. {checkpoints.NO_NAMES}")
        return outline_of(framework, source)
    if isinstance(source, Mapping):
        return checkpoints.of_state(source)
    if isinstance(source, (str, os.PathLike)):
        path = Path(source).expanduser()
        is_capture = capture_file.is_capture(path)
        return capture_file.read(path).outline if is_capture else checkpoints.of_path(path)
    raise UsageError(
        "weights come from a model, a state dict, a capture, a file or a folder, "
        f"and not from a {type(source).__module__}.{type(source).__name__}"
    )


def _undecided(plan: Plan, names: tuple[list[str], list[str]], advice: str) -> UsageError:
    ours, theirs = (
        f"{_SPELLED[side.framework]}'s {wording.join(each)}"
        for side, each in zip(plan.outlines, names)
    )
    return UsageError(
        f"neither names nor shapes say how {ours} and {theirs} belong together. {advice}"
    )


def _state_dict(plan: Plan, framework: Framework, model: Any) -> Iterator[tuple[str, Any]]:
    """Yields the model's keys but for those that nothing fills, each with its new value."""
    source, state = plan.outlines[0].values, framework.state_of(model)
    ties = {id(state[each.key]): each.tied_to for each in plan.outlines[1].weights}
    absent = {each.weight.tied_to for each in plan.unfilled().values()}
    made = {}
    for tie, links in plan.sources().items():
        _check_ties(links, plan)
        dtype = numpy_dtype(links[0].theirs.weight.dtype)
        made[tie] = framework.to_tensor(plan.filling(links).astype(dtype, copy=False), "cpu")
    for key, value in state.items():
        tie = ties.get(id(value), "")
        if tie in made:
            yield key, made[tie]
        elif key.endswith("num_batches_tracked") and key in source:
            yield key, value.detach().clone().fill_(source[key].item())
        elif tie not in absent:  # such as the zeros of an RNN without biases
            yield key, value.detach().clone() if framework.is_tensor(value) else value


def _check_ties(links: list[Link], plan: Plan) -> None:
    """Raises UsageError if one tensor would have to take two values."""
    values, first = plan.outlines[0].values, links[0]
    for link in links[1:]:
        is_one = link.theirs.part == first.theirs.part
        if is_one and not identical(first.converted(values), link.converted(values)):
            raise UsageError(
                f"the model's {link.theirs.key} stands for both {first.ours.key} and "
                f"{link.ours.key}, which are not tied in the source"
            )


def _cast(link: Link) -> str:
    """Words a change of dtype, such as "bfloat16 to float32", and gives "" for none."""
    old, new = (each.weight.dtype for each in link)
    return "" if old == new else f"{old} to {new}"


def _may_lose_values(link: Link) -> bool:
    old, new = (each.weight.dtype for each in link)
    # Weights of one byte are quantised, and mean nothing without their scales.
    is_wider = 1 < ITEMSIZE[old] < ITEMSIZE[new]
    return old != new and not (is_wider and is_inexact(old) == is_inexact(new))
