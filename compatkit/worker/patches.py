"""Replaces attributes of modules and classes, and can put them back."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .frames import wrapper

Function = Callable[..., Any]
_INHERITED = object()


class Patches:
    """A group of replacements that are undone together."""

    def __init__(self) -> None:
        self._undo: list[tuple[Any, str, Any]] = []

    def __bool__(self) -> bool:
        return bool(self._undo)

    def set(self, owner: Any, name: str, value: Any) -> None:
        """Sets an attribute. A function of ours is marked as a `frames.wrapper`."""
        old = owner.__defaults__ if name == "__defaults__" else vars(owner).get(name, _INHERITED)
        self._undo.append((owner, name, old))
        setattr(owner, name, wrapper(value))

    def wrap(self, owner: Any, name: str, around: Callable[[Function], Function]) -> None:
        """Puts `around(original)` in the place of a function, if `owner` has it."""
        if (original := getattr(owner, name, None)) is not None:
            self.set(owner, name, functools.wraps(original)(around(original)))

    def undo(self) -> None:
        """Puts back what was there, the latest first."""
        while self._undo:
            owner, name, old = self._undo.pop()
            if old is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, old)


def subclasses(kind: Any) -> list[type]:
    """Every class that inherits from `kind`, at any remove, once each."""
    found: dict[type, None] = {}
    children: list[type] = type.__subclasses__(kind)  # which also works for a metaclass
    for child in children:
        found.update(dict.fromkeys([child, *subclasses(child)]))
    return list(found)


FOR_LIFE = Patches()
"""What every case needs, installed as the process loads and never undone."""
