"""What the probes of a project's runs are given, and what they send back."""

from __future__ import annotations

from typing import Any, TypedDict

from ...fix.probes.messages import Seen

RUN = "_run_the_program_"
CODE = f"{{**{RUN}()}}"
"""The snippet of every run. Its value is what `results.Results` has seen."""
LOSSES, WEIGHT, VARIABLE, CALL = "the losses", "the weight ", "the variable ", "call "
"""The keys of that value, or how they start."""


class Launch(TypedDict):
    """The tool of a run."""

    name: str
    """The probe."""
    program: str
    """The main program's source."""
    environment: dict[str, str]
    files: dict[str, str]
    """By path, the texts that the run finds in place of the project's."""
    copies: dict[str, str]
    """By path, the file whose content the run finds there."""
    helpers: str
    """The name of the port's module of helpers, if it has one. It is empty on torch."""
    stretch: int
    """The steps after which each model gets its first weights back; 0 for never."""
    steps: int
    """With a `stretch`, the most steps that the run may take."""
    keeps_files: bool
    """Whether to send back the files that the run writes."""


class Shown(TypedDict):
    """What every run reports beside its value."""

    losses: list[float]
    """What `backward` was called on, at each step."""
    places: dict[str, tuple[str, int]]
    """By its key in the value, the path and line of each call of a layer."""
    changes: list[str]
    """Which of the conditions in `launching` made a difference: "workers" or "dropout"."""
    is_cut: bool
    """Whether it was stopped after its most `steps`."""


class Recorded(Shown):
    """What the first run on torch reports."""

    sites: dict[int, Seen]
    updates: int
    """How many steps its optimisers took."""
    checkpoints: dict[str, Any]
    """By path, each file that `torch.load` read: its bytes for Paddle, or why it has none."""
    written: dict[str, bytes]
    """By path, the files that it wrote, with their content if that was asked for."""
