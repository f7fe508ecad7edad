"""What one target did with one snippet."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..worker.wire import Node
from .tensors import to_python


@dataclass
class Observation:
    target: str
    """The target's label."""
    status: str
    """returned, raised, crash, hang, unavailable, or unchecked (a limit, or unreadable)."""
    result: Node | None = None
    variables: dict[str, Node] | None = None
    """The public variables and printed values, if the last statement gave no value."""
    tensors: dict[str, Node] = field(default_factory=dict)
    """The named tensors after the last statement, each with `changed`."""
    weights: dict[str, Node] = field(default_factory=dict)
    """Modules' parameters and buffers: `label`, `drawn`, `value` and `grad`."""
    grads: dict[str, Node] = field(default_factory=dict)
    error: Node | None = None
    grad_error: Node | None = None
    reason: str = ""
    """Why there is neither a result nor an error."""
    log: str = ""
    """The last words of a process that died."""
    printed: str = ""
    text_checksum: int = 0
    """Of printed text whose values are not among the `variables`."""
    warnings: list[str] = field(default_factory=list)
    random: bool = False
    """Whether the values depend on numbers that the other sides do not share."""
    used_gpu: bool = False
    version: str = ""
    python: str = ""
    route: str = ""
    device: str = ""
    """Where the result's tensors really were."""
    code: str | None = None
    """What really ran, if the route translated the snippet."""
    extra: Any = None
    """What a worker tool, such as the tracer, added."""
    settings: dict[str, Node] = field(default_factory=dict)
    """Variables left out of `variables`, as a closing call left them at their literals."""
    untracked: list[str] = field(default_factory=list)
    """Variables with a use that `grads` does not cover, as a write in place came after it."""

    @property
    def value(self) -> Any:
        """The result as NumPy arrays and plain values; None if nothing was returned."""
        if self.variables is not None:
            return {name: to_python(node) for name, node in self.variables.items()}
        return to_python(self.result) if self.result else None
