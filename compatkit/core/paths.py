"""Spells the paths by which differences and pictures name a value: "grad of x", "print 3"."""

from __future__ import annotations

RESULT = "result"
"""The value that the code ends in."""
PRINT = "print"
"""All that the code printed."""
_GRADIENT = "grad of "


def of_gradient(name: str) -> str:
    """Gives the path of the gradient of a leaf or a weight."""
    return _GRADIENT + name


def gradient_owner(path: str) -> str | None:
    """Gives the leaf or the weight whose gradient has this path, if it is a gradient's."""
    return path.removeprefix(_GRADIENT) if path.startswith(_GRADIENT) else None


def in_text(path: str, line: int, position: int = 1) -> str:
    """Gives the path of a value in a text: "print 3", and "print 3.2" for that line's second."""
    name = f"{PRINT} {line}" if path == PRINT else f"{path} line {line}"
    return name if position == 1 else f"{name}.{position}"
