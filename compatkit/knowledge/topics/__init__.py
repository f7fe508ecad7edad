"""What is known of Paddle, by topic. docs/development/teaching-the-kit.md says how to add to it.

A topic's `.toml` has its APIs' entries, and its `.py` the helpers for what Paddle cannot say.

The helpers are read as text, never imported by compatkit, and are copied into the code that `fix()`
emits. So a definition may use only Paddle, NumPy, the standard library and other top-level
definitions of this folder, whose names are therefore unique across its files. Annotations are left
out of the copy, and only they may use a name from `from ... import`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

_Definition = TypeVar("_Definition")
When = Literal[
    "",
    "mixed",
    "mixed or number",
    "integer",
    "narrow",
    "view",
    "0-d",
    "out",
    "index",
    "leaf",
    "a tensor",
    "a generator",
]
Group = dict[str, Any]
Function = Callable[..., Any]
Sizes = int | Sequence[int]
Operand = Any
"""A tensor or plain numbers, told apart by `paddle.is_tensor`, which mypy cannot follow."""
DType = Any
"""One of Paddle's dtypes, or its name."""
Kind = Literal["intended", "fault", "missing", "runtime"]


def remedy(
    *apis: str,
    kind: Kind,
    link: str = "",
    when: When = "",
    wraps: bool = False,
    always: bool = False,
) -> Callable[[_Definition], _Definition]:
    """Marks a function or class as the stand-in for `apis`. Its docstring says what differs.

    Args:
        apis: Names under `torch`, separated by spaces: "F.pad"; "narrow", which covers the method
            too; "Tensor.repeat" or "Module.parameters" for a method alone; "Tensor.__mul__",
            "Tensor.__iadd__" or "Tensor.__getitem__" for an operator; "*" for all. With
            "F.max_pool{n}d" the definition takes n, from 1 to 3, as its first argument, or a
            class has it as `self.n`. What stands in for a class must be a class. One that has
            torch's own name is bound to that name wherever the program needs torch's interface.
            An op's remedies also serve its aliases.
        kind: Whether the difference looks intended, looks like a fault, or is a missing feature.
            With "runtime", only torch needs the API, and a statement that does no more is dropped.
        link: The upstream report, where one exists.
        when: Apply it only where the snippet passes mixed dtypes; those or a number; integers or
            bools; a dtype of 16 bits or fewer; an offset or strided view; a 0-d tensor; `out=`;
            an index that is not plain slicing; a tensor; `generator=`; or a tracked leaf that
            is no parameter.
        wraps: It takes the function to call and returns a better one, and so combines with others.
        always: Take it without trying Paddle's own, whose fault no single call shows. A
            wrapper is taken so only where the result is used.
    """
    return lambda definition: definition
