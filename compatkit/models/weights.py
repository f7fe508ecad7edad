"""`convert_weights`: torch's weights as a state dict for a Paddle model."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from typing import Any

from ..core.errors import UsageError
from ..core.wire import is_inexact
from ..judge.models.arrays import identical
from ..views import wording
from ..views.blocks import Block, Either, Fold, Sentence, Span, Verbatim
from ..views.report import Report
from .pairing import Given
from .tensors import PADDLE, TORCH, read
from .weight_plan import Link, Plan


class Converted(Report, dict[str, Any]):
    """A Paddle state dict, which displays as a report on how it was made."""

    def __init__(self, plan: Plan, model: Any) -> None:
        self.missing: list[str] = list(plan.unfilled())
        """Paddle's keys that are not here, so they keep the values that they have."""
        self.left_over: list[str] = list(plan.unused())
        """torch's keys that were not used."""
        self.renamed = {e.theirs.key: e.ours.key for e in plan.links if e.theirs.key != e.ours.key}
        """From Paddle's key to torch's."""
        self.transposed = [link.theirs.key for link in plan.links if link.theirs.transposed]
        self.cast = {link.theirs.key: cast for link in plan.links if (cast := _cast(link))}
        """From Paddle's key to both dtypes, where they differ."""
        self.guessed = plan.guessed
        """From Paddle's key to what was chosen for it, where names and shapes did not settle it."""
        self._misfits = [
            f"{e.ours.key} is {list(e.ours.shape)}, and Paddle's needs {list(e.theirs.shape)}"
            for e in plan.misfits
        ]
        values = {at: link.converted() for at, link in _sources(plan.links).items()}
        absent = {id(weight.tensor) for weight in plan.unfilled().values()}
        for key, tensor in model.state_dict().items():
            if id(tensor) not in absent:  # an RNN without biases still has some, of zeros
                self[key] = values[id(tensor)] if id(tensor) in values else tensor.detach().clone()
            if key in plan.counts:
                self[key].fill_(plan.counts[key])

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
        yield Sentence(Span(f"{wording.count(len(self), 'weight')} for Paddle: {counts}", "bold"))
        for name, items in self._lists().items():
            title = f"{len(items)} {name}"
            fold = Fold(title, [Verbatim("\n".join(items))], opened=name == "missing")
            yield Either(text=[Sentence(wording.join(items, 4), title)], html=[fold])


def convert_weights(
    torch_model: Any | str | os.PathLike[str],
    paddle_model: Any,
    layers: Given | None = None,
    *,
    by_order: bool = False,
) -> Converted:
    """Gives torch's weights as a state dict for `paddle_model.set_state_dict`.

    Neither model changes. It raises UsageError where weights could be paired in several ways, and
    warns of every weight that is missing, left over or guessed, and of lossy casts.

    Args:
        torch_model: A model, its state dict, or a `.pt` or `.safetensors` file.
        paddle_model: Says which names, shapes and dtypes are needed.
        layers: From torch's dotted names to Paddle's, where they differ. A block stands for all
            that is in it, and a key of the state dict for one weight.
        by_order: Pair layers that names and shapes cannot tell apart in the order in which the
            models define them.
    """
    plan = Plan(torch_model, paddle_model, layers)
    if plan.ambiguous:
        raise _undecided(*plan.ambiguous[0], "Pair them in layers=, from torch's key to Paddle's.")
    if not by_order and (unsettled := plan.pairing.unsettled()):
        advice = "Pair them in layers=, or pass by_order=True if both define them in one order."
        raise _undecided(*unsettled, advice)
    converted = Converted(plan, paddle_model)
    if converted.missing or converted.left_over or converted.guessed:
        warnings.warn(f"{converted}\nlayers= says which layers belong together.", stacklevel=2)
    elif any(map(_may_lose_values, plan.links)):
        warnings.warn(str(converted), stacklevel=2)
    return converted


def _undecided(ours: list[str], theirs: list[str], advice: str) -> UsageError:
    return UsageError(
        f"neither names nor shapes say how torch's {wording.join(ours)} and Paddle's "
        f"{wording.join(theirs)} belong together. {advice}"
    )


def _sources(links: list[Link]) -> dict[int, Link]:
    """Gives one link for each of Paddle's tensors, by its id. Tied ones must get equal values."""
    sources: dict[int, Link] = {}
    for link in links:
        first = sources.setdefault(id(link.theirs.tensor), link)
        if first is not link and not identical(read(first.converted()), read(link.converted())):
            raise UsageError(
                f"Paddle's {link.theirs.key} stands for both {first.ours.key} and "
                f"{link.ours.key}, which are not tied in torch"
            )
    return sources


def _cast(link: Link) -> str:
    """Words a change of dtype, such as "bfloat16 to float32", and gives "" for none."""
    old, new = TORCH.dtype_name(link.ours.tensor.dtype), PADDLE.dtype_name(link.theirs.tensor.dtype)
    return "" if old == new else f"{old} to {new}"


def _may_lose_values(link: Link) -> bool:
    ours, theirs = link.ours.tensor, link.theirs.tensor
    # Weights of one byte are quantised, and mean nothing without their scales.
    is_wider = 1 < ours.element_size() < theirs.element_size()
    keeps_kind = ours.is_floating_point() == is_inexact(PADDLE.dtype_name(theirs.dtype))
    return bool(_cast(link)) and not (is_wider and keeps_kind)
