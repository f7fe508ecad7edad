"""The catalogue: plain Paddle functions with torch's semantics, one file a topic.

These files are read as text, never imported by compatkit, and their definitions are copied into
the code that `fix()` emits. So a definition may use only Paddle, NumPy, the standard library and
other top-level definitions of this folder, whose names are therefore unique across its files.
"""

from collections.abc import Callable
from typing import Literal, TypeVar

_Definition = TypeVar("_Definition")
Kind = Literal["intended", "fault", "missing"]


def remedy(
    *apis: str,
    kind: Kind,
    link: str = "",
    when: Literal["", "mixed", "integer", "rough", "view"] = "",
    wraps: bool = False,
) -> Callable[[_Definition], _Definition]:
    """Marks a function or class as the stand-in for `apis`. Its docstring says what differs.

    Args:
        apis: Names under `torch`, separated by spaces: "F.pad"; "narrow", which covers the method too;
            "Tensor.repeat" or "Module.parameters" for a method or property alone; and
            "Tensor.__mul__", "Tensor.__iadd__" or "Tensor.__getitem__" for an operator; "*" for all.
        kind: Whether the difference looks intended, looks like a fault, or is a missing feature.
        link: The upstream report, where one exists.
        when: Apply it only where the snippet passes mixed dtypes, integers or bools, any dtype but
            float32 and float64 ("rough": Paddle lacks kernels), or an offset or strided view.
        wraps: It takes the function to call and returns a better one, and so combines with others.
    """
    return lambda definition: definition


def rename(spelling: str, *apis: str, why: str, kind: Kind, link: str = "") -> None:
    """Declares that Paddle already has `apis` with torch's semantics, under this `spelling`."""
