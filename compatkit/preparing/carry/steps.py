"""The program that rebuilds carried values, while it is being written."""

from __future__ import annotations

import abc
import collections
import contextlib
import keyword
import re
from collections.abc import Callable, Iterator
from typing import Any

from ...core.messages import InputNode, InputStep
from .variables import Variables


class Refused(Exception):
    """A value cannot be carried. The text says why, and `trail` how the input leads to it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.trail: list[str] = []


@contextlib.contextmanager
def inside(place: str) -> Iterator[None]:
    """Adds `place` to the trail of a value that is refused in this block."""
    try:
        yield
    except Refused as refusal:
        refusal.trail.insert(0, place)
        raise


def is_variable_name(name: object) -> bool:
    """Whether Python code can use `name` for a variable or an attribute."""
    return isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)


class Steps(abc.ABC):
    """A list of statements. An object is made, named and then filled, so that cycles work."""

    def __init__(self, earlier: list[InputStep], variables: Variables) -> None:
        self.steps, self.variables = list(earlier), variables
        self.input = ""
        """The input that is being written."""
        self.assigned: set[str] = set()
        """The variables of functions that have been given their value."""
        self.from_notebook: list[str] = []
        """The notebook's variables that functions read, other than modules."""
        self.final: list[tuple[str, str]] = []
        """The subject and code of steps that must follow all others."""
        self.makers: dict[int, Any] = {}
        """The library layer whose constructor makes each weight or sublayer, by the latter's id."""
        self.needs_second_pass = False
        """Set when something is learnt that an earlier step should have known."""
        self._postponed = collections.deque[tuple[str, Callable[[], None]]]()
        self._expressions: dict[int, tuple[str, Any]] = {}  # holds the object, so that its id stays
        self._data: dict[str, InputNode] = {}
        self._data_count = 0

    @abc.abstractmethod
    def encode(self, value: Any, as_is: bool) -> InputNode:
        """The node for `value`. With `as_is`, NumPy's values do not become the framework's."""

    @abc.abstractmethod
    def has_met(self, value: Any) -> bool:
        """Whether `value` has been encoded already."""

    def made_by(self, part: Any, layer: Any) -> None:
        """Notes that only `layer` can make `part` in each side's own layout, so it comes first."""
        if id(part) not in self.makers:
            self.makers[id(part)] = layer
            self.needs_second_pass |= self.has_met(part)

    def text(self, value: Any, as_is: bool = True) -> str:
        """An expression for `value`, to be used in one step."""
        node = self.encode(value, as_is)
        if node["kind"] == "built":
            return str(node["value"])
        if node["kind"] in ("None", "bool", "int"):
            return repr(node["value"])
        return self.data(node)

    def data(self, node: InputNode) -> str:
        """A name under which one step can read `node`. A script has its source in that place."""
        self._data_count += 1
        name = f"_given{self._data_count}"
        self._data[name] = node
        return name

    def expression_for(self, value: Any) -> str | None:
        """How steps refer to `value`, if it has been made."""
        return self._expressions.get(id(value), (None,))[0]

    def remember(self, value: Any, expression: str) -> str:
        """Makes later steps refer to `value` by `expression`, and returns that."""
        self._expressions[id(value)] = expression, value
        return expression

    def variable_for(self, value: Any, own_name: str | None = None) -> str:
        """The variable that a step is about to give `value`. `own_name` is a definition's."""
        if own_name and is_variable_name(own_name):
            return self.remember(value, self.variables.claim(own_name, id(value)))
        suggested = self.variables.suggestion(value)
        return self.remember(value, suggested or self.variables.claim(self._unnamed(), id(value)))

    def _unnamed(self) -> str:
        return f"_in{len(self.steps)}"

    def make(self, value: Any, expression: str, kind: str = "data") -> str:
        """Assigns `expression` to a variable for `value`, and returns the variable.

        Writing `expression` may have led back to `value` and made it, and then that stands.
        """
        if not (name := self.expression_for(value)):
            name = self.variable_for(value)
            self.add(name, f"{name} = {expression}", kind)
        return name

    def set_attribute(self, subject: str, name: str, expression: str) -> None:
        """Adds a step that sets an attribute of the variable `subject`."""
        if is_variable_name(name):
            self.add(subject, f"{subject}.{name} = {expression}")
        else:
            self.add(subject, f"setattr({subject}, {name!r}, {expression})")

    def add(
        self, subject: str, code: str, kind: str = "data", places: dict[str, str] | None = None
    ) -> None:
        """Adds a statement that makes or completes the variable `subject`."""
        used = [name for name in re.findall(r"\b_given\d+", code) if name in self._data]
        values = {name: self._data.pop(name) for name in used}
        self.steps.append(
            InputStep(kind=kind, subject=subject, input=self.input, code=code, values=values)
        )
        if places:
            self.steps[-1]["places"] = places

    def postpone(self, place: str, write: Callable[[], None]) -> None:
        """Puts off what a function needs only once it is called, when the classes are whole."""
        self._postponed.append((place, write))

    def write_postponed(self) -> None:
        """Writes all that has been put off."""
        while self._postponed:
            place, write = self._postponed.popleft()
            with inside(place):
                write()
