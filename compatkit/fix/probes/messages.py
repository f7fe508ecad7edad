"""What `operands.py` sends back of each site. It is apart so that reading it needs no torch."""

from __future__ import annotations

from typing import Any, TypedDict

from ...calls.probes.messages import PlainTensor

WATCHER = "_watcher_"
"""The built-in name through which the rewritten program reports its operands."""
USE = "_use_the_models_"
"""The name of the function that a last line calls to use the program's models."""
RTOL, ATOL = 1e-3, 1e-4
"""For that use, which piles up rounding. The program's own run compares to the last digits."""
MODES = ("training", "gradients", "evaluation")
"""How far to use a model, the furthest first: with a training step, with such a step in evaluation
mode, or only to evaluate it."""


class Operands(TypedDict):
    """What one call at a site was given."""

    texts: list[str]
    """Each operand that is no literal, as source."""
    tensors: dict[str, PlainTensor]
    """Those that the texts name."""


class Seen(TypedDict):
    """What came to one site."""

    owner: str
    """The class of torch's that its first operand belongs to, such as "Tensor"; or else ""."""
    words: list[str]
    """What a remedy's `when` may ask for, such as "dtype float16" or "2-d"."""
    dtypes: dict[int, str]
    """By position, those of the operands that are tensors."""
    calls: list[Operands]
    fed: list[Operands]
    """If it made a layer, what that was called with. A keyword's text starts with its name."""


class Watched(TypedDict):
    """What a run on torch has shown."""

    sites: dict[int, Seen]
    """By number, those that ran."""
    checkpoints: dict[str, Any]
    """As `checkpoints.convert_what_is_loaded` gives them."""
    models: list[int]
    """Of the modules that the program called itself, the positions of those to use."""
    modes: list[str]
    """The `MODES` in which torch can use them."""
