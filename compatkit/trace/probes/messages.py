"""What a traced program sends to the library."""

from __future__ import annotations

from typing import TypedDict

from ...core.messages import Node

Key = tuple[int, str, str]
"""Names a value: its frame's depth, its variable, and a member such as ".grad", ".mask" or ""."""
WEIGHTS = -1
"""The depth of modules' weights, which belong to no frame."""
GRAD = ".grad"


class Step(TypedDict, total=False):
    """What a traced program had done when it reached a probe."""

    site: int
    """The probe's number."""
    taken: bool
    """At a branch, the condition."""
    stop: str
    """Why nothing is traced from here on."""
    stack: list[tuple[str, int]]
    """The function and line of each of the snippet's frames, outermost first."""
    kept: int
    """How many of those frames were there at the last step."""
    changes: list[tuple[Key, Node]]
    """Each value that is new or has changed. A weight's node has its `label` and `drawn`."""
    value: Node
    """What is returned or yielded here, or the program's result."""
    size: int
    """The bytes of data in the step."""
