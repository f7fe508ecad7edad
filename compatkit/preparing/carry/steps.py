"""The program that rebuilds carried objects, while it is being written."""

from __future__ import annotations

import abc
import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from ...core.messages import InputNode, InputStep


class Refused(Exception):
    """A value cannot be carried. The text says why, and `trail` how the input leads to it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.trail: list[str] = []


@contextlib.contextmanager
def inside(place: str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        refusal.trail.insert(0, place)
        raise


class Steps(abc.ABC):
    """An object is made empty, named, and then filled, so that cycles need no special care."""

    def __init__(self, earlier: list[InputStep], notebook: dict[str, Any] | None) -> None:
        self.steps = list(earlier)
        self.notebook = notebook
        """The globals that functions share with the snippet, if any."""
        self.shared: dict[str, InputNode] = {}
        """Those of them that functions read."""
        self.input = ""
        self.owners: dict[int, Any] = {}
        """The library layer whose constructor makes each weight or sublayer, by the latter's id."""
        self.repack = False
        """Set when something is learnt that an earlier step should have known."""
        self.bound: set[tuple[str, str]] = set()
        self.last: list[tuple[str, str]] = []
        """The subject and code of steps that must follow all others."""
        self._later: list[tuple[str, Callable[[], None]]] = []
        self._names: dict[int, tuple[str, Any]] = {}  # holds the object, so that its id stays
        self._values: dict[str, InputNode] = {}
        self._count = 0

    @abc.abstractmethod
    def encode(self, value: Any, as_is: bool) -> InputNode:
        """With `as_is`, NumPy's arrays, numbers and dtypes are not turned into the framework's."""

    @abc.abstractmethod
    def has_met(self, value: Any) -> bool: ...

    def belongs(self, part: Any, owner: Any) -> None:
        """Only `owner` can make `part` in each side's own layout, so it must come first."""
        if id(part) not in self.owners:
            self.owners[id(part)] = owner
            self.repack |= self.has_met(part)

    def text(self, value: Any, as_is: bool = True) -> str:
        """An expression for `value`, to be used in one step."""
        node = self.encode(value, as_is)
        if node["kind"] == "built":
            return str(node["value"])
        if node["kind"] in ("None", "bool", "int"):
            return repr(node["value"])
        return self.data(node)

    def data(self, node: InputNode) -> str:
        self._count += 1
        self._values[name := f"_given{self._count}"] = node
        return name

    def name_of(self, value: Any) -> str | None:
        return self._names.get(id(value), (None,))[0]

    def call(self, value: Any, name: str) -> str:
        self._names[id(value)] = name, value
        return name

    def new_name(self, value: Any) -> str:
        """The variable for the very next step to assign."""
        return self.call(value, f"_in{len(self.steps)}")

    def make(self, value: Any, expression: str, kind: str = "data") -> str:
        """Writing `expression` may have led back to `value` and made it, and then that stands."""
        if not (name := self.name_of(value)):
            name = self.new_name(value)
            self.add(name, f"{name} = {expression}", kind)
        return name

    def add(self, subject: str, code: str, kind: str = "data") -> None:
        used = [name for name in re.findall(r"\b_given\d+", code) if name in self._values]
        values = {name: self._values.pop(name) for name in used}
        self.steps.append(
            InputStep(kind=kind, subject=subject, input=self.input, code=code, values=values)
        )

    def later(self, place: str, write: Callable[[], None]) -> None:
        """For what a function needs only once it is called: by then the classes are whole."""
        self._later.append((place, write))

    def catch_up(self) -> None:
        while self._later:
            place, write = self._later.pop(0)
            with inside(place):
                write()
