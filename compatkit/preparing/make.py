"""Checks a caller's arguments, and makes a Case of them."""

from __future__ import annotations

import ast
import math
import numbers
import os
from collections.abc import Mapping
from typing import Any

from ..core.case import Case
from ..core.errors import UsageError
from ..core.targets import DEFAULT, Target, Targets, parse_targets
from . import sources
from .inputs import pack
from .snippets import parse
from .sources import Code


def _check_number(name: str, value: object, least: float) -> None:
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not number or not least <= float(value) < math.inf:  # type: ignore[arg-type]
        wanted = "above 0" if least else "0 or more"
        raise UsageError(f"{name} must be a finite number, {wanted}, not {value!r}")


def _names_torch(code: str) -> bool:
    nodes = ast.walk(parse(code) or ast.Pass())
    names = (
        getattr(n, "id", None) or getattr(n, "module", None) or getattr(n, "name", "")
        for n in nodes
    )
    return any(str(name).partition(".")[0] == "torch" for name in names)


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
) -> Case:
    """Checks a caller's arguments; `compare` documents them."""
    parsed = parse_targets(DEFAULT if targets is None else targets)
    found = sources.read(code, language)
    if language == "cpp" and "numpy" in found:
        raise UsageError("NumPy has no C++ side")
    if language != "cpp" and any(target.include for target in parsed):
        raise UsageError("a target's include= names C++ headers, and does not apply to Python")
    for name, side in (("paddle", paddle), ("numpy", numpy)):
        if side is not None:
            if name in found and not isinstance(side, os.PathLike):
                raise UsageError(f"give {name}= or a '--- {name}' line, not both")
            found[name] = sources.read_side(side, name, language)
    if path is None and isinstance(code, os.PathLike):
        path = code
    if not isinstance(path, (str, os.PathLike, type(None))):
        raise UsageError(f"path= names the file that the code came from, and cannot be {path!r}")
    sides = {name: source.code for name, source in found.items() if name}
    has_numpy = any(target.framework == "numpy" for target in parsed)
    if "numpy" in sides and not has_numpy:
        parsed += (Target("numpy"),)
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None:
            _check_number(name, value, 0)
    _check_number("timeout", timeout, 1e-9)
    if distribution and (grad or (rtol, atol) != (None, None)):
        raise UsageError("distribution=True is a statistical test, and takes no grad, rtol or atol")
    code = found[""].code
    case = Case(
        code,
        parsed,
        sides,
        pack(inputs, codes=[code, *sides.values()]),
        None if rtol is None else float(rtol),
        None if atol is None else float(atol),
        bool(grad),
        bool(strict),
        float(timeout),
        bool(tf32),
        language,
        path=None if path is None else os.path.abspath(os.path.expanduser(path)),
        cuda_as_cpu=bool(cuda_as_cpu),
        distribution=bool(distribution),
        remarks=sources.remarks(found),
        spans={name: source.spans for name, source in found.items() if source.spans},
    )
    if has_numpy and "numpy" not in sides and _names_torch(code):
        raise UsageError("the numpy target cannot run torch code: give it its own, with numpy=")
    if "paddle" in sides and not any(
        target.framework == "paddle" and case.is_hand_written(target) for target in parsed
    ):
        raise UsageError("paddle= needs 'paddle' or 'paddle:static' among the targets")
    return case
