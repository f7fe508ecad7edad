"""Checks a caller's arguments, and makes a Case of them."""

from __future__ import annotations

import ast
import math
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..core.case import Case
from ..core.errors import UsageError
from ..core.syntax import package, parse
from ..core.targets import DEFAULT, Target, Targets, parse_targets
from . import sources
from .inputs import pack
from .sources import Code, Source


def _checked_number(name: str, value: Any, least: float) -> float:
    is_number = isinstance(value, (float, int, numbers.Real)) and not isinstance(value, bool)
    if not is_number or not least <= value < math.inf:
        wanted = "above 0" if least else "0 or more"
        raise UsageError(f"{name} must be a finite number, {wanted}, not {value!r}")
    return float(value)


def _absolute(path: object) -> str:
    if not isinstance(path, (str, os.PathLike)):
        raise UsageError(f"path= names the file that the code came from, and cannot be {path!r}")
    return os.path.abspath(os.path.expanduser(path))


def checked_args(args: Sequence[object]) -> tuple[str, ...]:
    """A script's arguments as text. One string would be taken apart letter by letter."""
    if isinstance(args, (str, bytes)) or not isinstance(args, Iterable):
        raise UsageError(f"args= is a list, such as ['--epochs', '1'], and not {args!r}")
    return tuple(map(str, args))


def _read_sides(code: Code, given: dict[str, Code | None], language: str) -> dict[str, Source]:
    """The snippet under "", and each hand-written side under its framework."""
    found = sources.read(code, language)
    if language == "cpp" and "numpy" in found:
        raise UsageError("NumPy has no C++ side")
    for name, side in given.items():
        if side is not None:
            if name in found and not isinstance(side, os.PathLike):
                raise UsageError(f"give {name}= or a '--- {name}' line, not both")
            found[name] = sources.read_side(side, name, language)
    return found


def _names_torch(code: str) -> bool:
    """Whether the code has `torch` as a variable, or imports from it."""
    nodes = ast.walk(parse(code) or ast.Pass())
    names = (
        getattr(n, "id", None) or getattr(n, "module", None) or getattr(n, "name", "")
        for n in nodes
    )
    return any(package(str(name)) == "torch" for name in names)


def _check_targets(case: Case) -> None:
    """Raises UsageError unless every target has code to run, and every side has a target."""
    for target in case.targets:
        if target.include and case.language != "cpp":
            raise UsageError("a target's include= names C++ headers, and does not apply to Python")
        if target.framework == "numpy" and "numpy" not in case.sides and _names_torch(case.code):
            raise UsageError("the numpy target cannot run torch code: give it its own, with numpy=")
    if "paddle" in case.sides and not any(
        target.framework == "paddle" and case.is_hand_written(target) for target in case.targets
    ):
        raise UsageError("paddle= needs 'paddle', or a static route of it, among the targets")


def make_case(
    code: Code,
    targets: Targets = DEFAULT,
    paddle: Code | None = None,
    numpy: Code | None = None,
    inputs: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    grad: bool = False,
    strict: bool = False,
    timeout: float = 20,
    tf32: bool = False,
    language: str = "python",
    path: str | os.PathLike[str] | None = None,
    cuda_as_cpu: bool = False,
    distribution: bool = False,
    args: Sequence[object] = (),
) -> Case:
    """Makes a Case of the arguments of `compare`, which documents them. Raises UsageError."""
    parsed = parse_targets(DEFAULT if targets is None else targets)
    found = _read_sides(code, {"paddle": paddle, "numpy": numpy}, language)
    sides = {name: source.code for name, source in found.items() if name}
    if "numpy" in sides and not any(target.framework == "numpy" for target in parsed):
        parsed += (Target("numpy"),)
    if path is None and isinstance(code, os.PathLike):
        path = code
    if distribution and (grad or (rtol, atol) != (None, None)):
        raise UsageError("distribution=True is a statistical test, and takes no grad, rtol or atol")
    case = Case(
        code=found[""].code,
        targets=parsed,
        sides=sides,
        rtol=None if rtol is None else _checked_number("rtol", rtol, 0),
        atol=None if atol is None else _checked_number("atol", atol, 0),
        timeout=_checked_number("timeout", timeout, 1e-9),
        inputs=pack(inputs, codes=[source.code for source in found.values()]),
        grad=bool(grad),
        strict=bool(strict),
        tf32=bool(tf32),
        language=language,
        path=None if path is None else _absolute(path),
        cuda_as_cpu=bool(cuda_as_cpu),
        distribution=bool(distribution),
        args=checked_args(args),
        remarks=sources.remarks(found),
        spans={name: source.spans for name, source in found.items() if source.spans},
    )
    _check_targets(case)
    return case


def make_cases(
    codes: Iterable[Code],
    targets: Targets = DEFAULT,
    paddle: Sequence[Code | None] | None = None,
    numpy: Sequence[Code | None] | None = None,
    inputs: Mapping[str, Any] | None = None,
    **options: Any,
) -> list[Case]:
    """`make_case` for each snippet. The targets are parsed, and the inputs packed, only once."""
    codes = list(codes)
    for name, side in (("paddle", paddle), ("numpy", numpy)):
        if side is not None and (isinstance(side, str) or len(side) != len(codes)):
            raise UsageError(
                f"{name}= must be a list with one entry for each of the {len(codes)} snippets"
            )
    parsed, nothing = parse_targets(DEFAULT if targets is None else targets), [None] * len(codes)
    cases = [
        make_case(code, parsed, by_paddle, by_numpy, **options)
        for code, by_paddle, by_numpy in zip(codes, paddle or nothing, numpy or nothing)
    ]
    texts = [text for case in cases for text in (case.code, *case.sides.values())]
    packed = pack(inputs, codes=texts)
    return [case.replace(inputs=packed) for case in cases] if packed else cases
