"""What `operands.py` sends back of each site. It is apart so that reading it needs no torch."""

from __future__ import annotations

from typing import TypedDict

from ...calls.probes.messages import PlainTensor

WATCHER = "_watcher_"
"""The built-in name through which the rewritten program reports its operands."""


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
    calls: list[Operands]
    fed: list[Operands]
    """If it made a layer, what that was called with. A keyword's text starts with its name."""
