"""One thing that a port could say at a site."""

from __future__ import annotations

import ast
import functools
from typing import NamedTuple

from ..knowledge.helpers import catalogue
from ..knowledge.remedy import Remedy


class Option(NamedTuple):
    """Source for a site, with the remedies that it uses."""

    text: str
    """With the site's placeholders."""
    remedies: tuple[Remedy, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    """The name and source of each helper that was written for it, and is not in the catalogue."""

    @property
    def names(self) -> list[str]:
        return _names(self.text)

    @property
    def helpers(self) -> dict[str, str]:
        """By name, the imports and definitions that it needs, each after those that it uses."""
        return catalogue().source(self.names, dict(self.defines))

    @property
    def cost(self) -> int:
        """The lines of the helpers that it needs."""
        return _cost(self)


@functools.lru_cache(4096)
def _names(text: str) -> list[str]:
    return [node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)]


@functools.lru_cache(4096)
def _cost(option: Option) -> int:
    texts = (text for text in option.helpers.values() if not text.startswith("import "))
    return sum(bool(line) for text in texts for line in text.split("\n"))
