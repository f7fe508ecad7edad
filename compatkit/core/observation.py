"""Holds what one target did with one snippet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from . import paths
from .messages import Error, Node, Start, Weight
from .tensors import leaves, to_python


@dataclass(slots=True)
class Observation:
    """The result or the error of one run, and all else that was seen of it.

    This is also the stored form, so the names of its fields are a format.
    """

    target: str
    """The target's label."""
    status: str
    """returned, raised, crash, hang, unavailable, or unchecked (a limit, or unreadable)."""
    result: Node | None = None
    """The value of the last expression."""
    variables: dict[str, Node] | None = None
    """The public variables, unless the code ended in a value that it computed."""
    tensors: dict[str, Node] = field(default_factory=dict)
    """The named tensors after the last statement, each with `changed`."""
    weights: dict[str, Weight] = field(default_factory=dict)
    """Modules' parameters and buffers."""
    grads: dict[str, Node] = field(default_factory=dict)
    """The gradients, by the name of their input."""
    error: Error | None = None
    """What the code raised."""
    grad_error: Error | None = None
    """What taking the gradients raised."""
    reason: str = ""
    """Why there is neither a result nor an error."""
    log: str = ""
    """The last words of a process that died."""
    printed: str = ""
    """The text that the code wrote, cut if it is long."""
    warnings: list[str] = field(default_factory=list)
    """The first few distinct warnings."""
    printed_layer: bool = False
    """Whether the text has a layer's description, which `output` leaves out."""
    random: bool = False
    """Whether the values depend on numbers that the other sides do not share."""
    used_gpu: bool = False
    """Whether anything ran on a GPU."""
    version: str = ""
    """The framework's version."""
    python: str = ""
    """Python's version."""
    route: str = ""
    """The target's route, such as `static`."""
    device: str = ""
    """Where the result's tensors really were."""
    code: str | None = None
    """What really ran, if the route translated the snippet."""
    extra: Any = None
    """What a worker tool, such as the tracer, added."""
    untracked: list[str] = field(default_factory=list)
    """The inputs for which no gradient could be taken."""
    output: Node | None = None
    """All that was printed, logged or displayed, with the values behind it."""
    files: dict[str, Node] = field(default_factory=dict)
    """What was written under the working directory, and drawn in figures."""
    private: dict[str, Node] = field(default_factory=dict)
    """With `variables`, those whose name starts with an underscore."""
    last: str = ""
    """With `variables`, the one that the last statement set."""
    computed: bool = False
    """With `variables`, whether a result was left behind, and not only inputs."""
    touched: bool = False
    """Whether the code reached the framework at all."""
    marked: list[str] = field(default_factory=list)
    """The inputs on which `grad=True` set `requires_grad`."""
    starts: dict[str, Start] = field(default_factory=dict)
    """If a side is hand-written, a summary of the values of each input in `marked`."""
    own_leaves: bool = False
    """Whether the code set `requires_grad` on any tensor itself."""
    own_backward: bool = False
    """With `grad=True`, whether the code called `backward()` itself."""
    refused: list[str] = field(default_factory=list)
    """The marked inputs that the framework has no derivative for."""
    draws: dict[str, int] = field(default_factory=dict)
    """For each kind of random tensor that we give every side alike, a checksum of the shapes."""
    clock: bool = False
    """Whether it read the made-up clock."""
    entropy: bool = False
    """Whether it hashed a tensor or, in a second run, used an unseeded generator or an address."""
    addresses: list[int] = field(default_factory=list)
    """In a second run, where the code found its tensors in memory."""
    halves: list[str] = field(default_factory=list)
    """In a run in float64, which of float16 and bfloat16 the code would have used."""
    as_arrays: list[str] = field(default_factory=list)
    """The inputs that arrived as tensors and were used as NumPy arrays."""
    downloaded: bool = False
    """Whether the code brought a result back from the GPU."""
    numpy: str = ""
    """NumPy's version, on which some of the frameworks' behaviour depends."""
    may_drop: bool = False
    """Whether a function used the framework, and its statement set no variable to show for it."""
    dropped: dict[str, Node] = field(default_factory=dict)
    """If the judge asked, what the variables of the user's functions held when they returned."""
    terminal: str = ""
    """What native code and child processes wrote to standard output."""
    bypassed: bool = False
    """Whether a result came before the code's own `backward()`, which did not pass through it."""
    first_draws: list[list[int]] = field(default_factory=list)
    """If a side is hand-written, the shapes of the first shared draws."""
    reshuffles: list[int] = field(default_factory=list)
    """The shuffles of a data loader that a seed would have made repeat an earlier one."""
    idle_copies: bool = False
    """Whether we reinitialised the layers of a Transformer stack, and the code never ran it."""
    doubtful_programs: list[str] = field(default_factory=list)
    """The programs that it started which failed, or were given a path outside its own folder."""
    lacks_gpu: bool = False
    """Whether it is unavailable because its GPU is not there."""
    other_fields: dict[str, Any] = field(default_factory=dict)
    """What another release stored and this one has no use for. Saving keeps it."""

    @property
    def has_value(self) -> bool:
        """Whether the code ended in a value, and not in a statement or a call without one."""
        if not self.result:
            return False
        is_nothing = self.result["kind"] in ("None", "module") or self.result.get("inert")
        return self.variables is None or not is_nothing

    @property
    def value(self) -> Any:
        """The result as NumPy arrays and plain values; None if nothing was returned."""
        if self.variables is None or self.has_value:
            return to_python(self.result) if self.result else None
        printed = self.output.get("values", []) if self.output else []
        nodes = {
            **self.variables,
            **{paths.in_text(paths.PRINT, at): n for at, n in enumerate(printed, 1)},
        }
        return {name: to_python(node) for name, node in nodes.items()}

    def named_values(self) -> Iterator[tuple[str, Node]]:
        """Every value that it holds, each under the path that a difference in it would have."""
        if self.result is not None:
            yield paths.RESULT, self.result
        if self.output is not None:
            yield "output", self.output
        for group in (self.variables or {}, self.private, self.dropped, self.tensors, self.files):
            yield from group.items()
        for name, node in self.grads.items():
            yield paths.of_gradient(name), node
        for weight in self.weights.values():
            yield weight["label"], weight["value"]
            yield paths.of_gradient(weight["label"]), weight["grad"]

    def returned_tensors(self) -> list[Node]:
        """The framework's tensors among the result, the variables and what was printed."""
        printed = self.output.get("values", []) if self.output else []
        trees = [*(self.variables or {}).values(), *([self.result] if self.result else [])]
        found = (node for tree in (*trees, *printed) for _, node in leaves(tree, ""))
        return [node for node in found if node["kind"] == "tensor" and not node.get("array")]
