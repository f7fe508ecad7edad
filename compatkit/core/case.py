"""A snippet together with everything that decides how it is run and judged."""

from __future__ import annotations

import math
import numbers
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..worker.wire import Node
from .errors import UsageError
from .inputs import pack
from .snippets import clean, normalise, split_sides, unfence
from .targets import DEFAULT, Target, Targets, parse_targets


@dataclass(frozen=True)
class Case:
    code: str
    targets: tuple[Target, ...]
    sides: dict[str, str] = field(default_factory=dict)
    """Hand-written code, by framework."""
    inputs: Node | None = None
    rtol: float | None = None
    atol: float | None = None
    grad: bool = False
    strict: bool = False
    timeout: float = 20
    tf32: bool = False
    language: str = "python"
    labels: dict[str, Any] = field(default_factory=dict)
    """Where the case stands in a sweep or the atlas. Plain values; they change nothing."""
    path: str | None = None
    """The file that the code came from. It is `__file__`, and modules beside it can be imported."""
    remarks: tuple[str, ...] = ()
    """What was done to the code before it ran, in sentences that the picture shows."""

    def place(self, line: int) -> str:
        """A line of `code`, as the user's editor shows it."""
        return f"line {line}"

    def is_hand_written(self, target: Target) -> bool:
        """The compat and convert routes exist to run torch's text, so they always do."""
        return target.framework in self.sides and target.route in ("", "static")

    def code_for(self, target: Target) -> str:
        return self.sides[target.framework] if self.is_hand_written(target) else self.code

    def replace(self, **changes: Any) -> Case:
        return Case(**{**vars(self), **changes})


def _check_number(name: str, value: object, least: float) -> None:
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not number or not least <= float(value) < math.inf:  # type: ignore[arg-type]
        wanted = "above 0" if least else "0 or more"
        raise UsageError(f"{name} must be a finite number, {wanted}, not {value!r}")


def _clean_cpp(code: str | bytes) -> str:
    return textwrap.dedent("\n".join(unfence(normalise(code).split("\n"))))


def make_case(
    code: str | bytes,
    targets: Targets = DEFAULT,
    paddle: str | None = None,
    numpy: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    grad: bool = False,
    strict: bool = False,
    timeout: float = 20,
    tf32: bool = False,
    language: str = "python",
) -> Case:
    """Checks a caller's arguments; `compare` documents them."""
    tidy = _clean_cpp if language == "cpp" else clean
    parsed = parse_targets(DEFAULT if targets is None else targets)
    given = {"paddle": paddle, "numpy": numpy}
    code, divided = split_sides(code)
    if twice := [name for name in divided if given[name] is not None]:
        raise UsageError(f"give {twice[0]}= or a '--- {twice[0]}' line, not both")
    if language == "cpp" and "numpy" in divided:
        raise UsageError("NumPy has no C++ side")
    given.update(divided)
    sides = {name: tidy(text) for name, text in given.items() if text is not None}
    has_numpy = any(target.framework == "numpy" for target in parsed)
    if "numpy" in sides and not has_numpy:
        parsed += (Target("numpy"),)
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None:
            _check_number(name, value, 0)
    _check_number("timeout", timeout, 1e-9)
    code = tidy(code)
    case = Case(
        code,
        parsed,
        sides,
        pack(inputs, code),
        None if rtol is None else float(rtol),
        None if atol is None else float(atol),
        bool(grad),
        bool(strict),
        float(timeout),
        bool(tf32),
        language,
    )
    if has_numpy and "numpy" not in sides and re.search(r"\btorch\b", code):
        raise UsageError("the numpy target cannot run torch code: give it its own, with numpy=")
    if "paddle" in sides and not any(
        target.framework == "paddle" and case.is_hand_written(target) for target in parsed
    ):
        raise UsageError("paddle= needs 'paddle' or 'paddle:static' among the targets")
    return case
