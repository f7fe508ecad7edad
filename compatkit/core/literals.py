"""Writes plain values as Python source."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any


def literal(value: Any) -> str:
    """Source for a plain value that needs no import, NaN and the infinities included."""
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, dict):
        return dict_source((literal(key), literal(item)) for key, item in value.items())
    if isinstance(value, list):
        return list_source(map(literal, value))
    if isinstance(value, tuple):
        return tuple_source(map(literal, value))
    return repr(value)


def list_source(items: Iterable[str]) -> str:
    """A list of items that are source already."""
    return f"[{', '.join(items)}]"


def tuple_source(items: Iterable[str]) -> str:
    """A tuple of items that are source already."""
    texts = list(items)
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


def dict_source(pairs: Iterable[tuple[str, str]]) -> str:
    """A dict of keys and values that are source already."""
    return "{" + ", ".join(f"{key}: {value}" for key, value in pairs) + "}"
