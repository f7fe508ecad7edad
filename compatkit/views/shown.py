"""The base of everything that a notebook displays."""

from __future__ import annotations

from typing import Any


class Shown:
    """Subclasses give `__str__` and `_repr_html_`; the two say the same."""

    def _repr_html_(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))  # IPython would otherwise list a dataclass's fields
