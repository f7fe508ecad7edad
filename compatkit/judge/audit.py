"""The rules of an audit, which replays each call of a program by itself."""

from __future__ import annotations

from collections.abc import Iterable

from .verdicts import together


def verdict(of_calls: Iterable[str], unchecked: int, was_stopped: bool) -> str:
    """An audit's verdict. Calls that went unchecked or were never reached might differ."""
    if unchecked or was_stopped:
        return together([*of_calls, "inconclusive"])
    return together(of_calls)
