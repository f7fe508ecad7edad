"""`compare_cpp`: builds every side at once, then hands the libraries to the one runner."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..comparison import Comparison
from ..core.case import Case, make_case
from ..core.errors import UsageError
from ..core.observation import Observation
from ..core.record import Record
from ..core.targets import DEFAULT, Target, Targets, parse_targets
from ..results import Results
from ..running.pool import source
from ..running.runner import stream
from ..running.workers import Unavailable
from ..worker.messages import Json
from ..worker.probes.cpp import Build, Tool
from . import cache, diagnostics, throws, toolchain
from .build import Builder
from .cell import Cell

_OPTIONS = ("rtol", "atol", "strict", "timeout")
_PYTHON_ONLY = {
    "grad": "call backward() in the cell and return the gradient",
    "numpy": "NumPy has no C++ side",
    "inputs": "make the tensors in the cell",
    "tf32": "they run on the CPU",
    "distribution": "compare a mean or a variance with a tolerance",
    "cuda_as_cpu": "they run on the CPU",
}


def compare_cpp(
    code: str | bytes, targets: Targets = DEFAULT, paddle: str | None = None, **options: Any
) -> Comparison:
    """Builds `code` against each target's wheel, runs it, and compares the rest with the first.

    Args:
        code: The body of a C++ function, which `#include` lines may lead. It returns a tensor,
            a number, or several of them: `return {x, x.sizes()};`.
        targets: Two or more of torch and paddle, each in any interpreter.
        paddle: A body for the Paddle side to build instead.
        options: `rtol`, `atol`, `strict` and `timeout`, as for `compare`. Building is not timed.
    """
    return compare_cpp_many([code], targets, [paddle], **options)[0]


def compare_cpp_many(
    codes: Iterable[str | bytes],
    targets: Targets = DEFAULT,
    paddle: Sequence[str | None] | None = None,
    **options: Any,
) -> Results:
    """`compare_cpp` for each body, much faster, as they share a build.

    `paddle` has one entry a body. A body that does not build leaves the others unaffected.
    """
    if isinstance(codes, (str, bytes)):
        raise UsageError("compare_cpp_many takes a list of bodies; for one, use compare_cpp")
    codes = list(codes)
    if paddle is not None and (isinstance(paddle, str) or len(paddle) != len(codes)):
        raise UsageError(
            f"paddle= must be a list with one entry for each of the {len(codes)} bodies"
        )
    targets = parse_targets(DEFAULT if targets is None else targets)
    options = _check(targets, options)
    cases = [
        make_case(code, targets, by_hand, language="cpp", **options)
        for code, by_hand in zip(codes, paddle or [None] * len(codes))
    ]
    return Results(_run(cases) if cases else ())


def _check(targets: tuple[Target, ...], options: dict[str, Any]) -> dict[str, Any]:
    for target in targets:
        if target.spec not in ("torch", "paddle"):
            raise UsageError(
                f"C++ cells run on the targets torch and paddle, on the CPU; not on {target.spec}"
            )
    for name, value in options.items():
        if name in _PYTHON_ONLY and value is not None and value is not False:
            raise UsageError(f"{name} does not apply to C++ cells: {_PYTHON_ONLY[name]}")
        if name not in (*_OPTIONS, *_PYTHON_ONLY):
            raise UsageError(f"unknown option {name!r}. Valid: {', '.join(_OPTIONS)}.")
    return {name: value for name, value in options.items() if name in _OPTIONS}


def _build_side(
    cases: list[Case], target: Target, lease: cache.Lease, cancel: threading.Event
) -> dict[str, Build]:
    texts = [case.code_for(target) for case in cases]
    try:
        tools = toolchain.find(target)
        built = Builder(tools, lease, cancel).build(texts)
    except Unavailable as reason:
        return {text: {"unavailable": str(reason)} for text in texts}
    except OSError as error:
        raise UsageError(
            f"cannot build in {lease.folder}: {error.strerror}. "
            "Set COMPATKIT_CACHE to another folder."
        ) from None
    return {text: {**each, "root": tools.root} for text, each in built.items()}


def _run(cases: list[Case]) -> list[Record]:
    targets, cancel = cases[0].targets, threading.Event()
    with cache.Lease() as lease:
        for target in targets:
            source(target).prepare()  # the frameworks load while the compilers work
        with ThreadPoolExecutor(len(targets)) as pool:
            try:
                jobs = [pool.submit(_build_side, cases, each, lease, cancel) for each in targets]
                sides = [job.result() for job in jobs]
            finally:
                cancel.set()

        def builds(case: Case) -> list[Build]:
            return [side[case.code_for(target)] for side, target in zip(sides, targets)]

        def tool(case: Case, at: int) -> Json:
            cell = Cell.of(case.code_for(targets[at]))
            about = Tool(name="cpp", code="result", bare=cell.bare, calls=cell.calls())
            return {**about, **builds(case)[at]}

        def amend(case: Case, observations: list[Observation]) -> list[Observation]:
            return _with_failures(case, _placed(case, observations), builds(case))

        with contextlib.closing(stream(cases, tool=tool, amend=amend)) as running:
            records = dict(running)
    return [records[at] for at in range(len(cases))]


def _placed(case: Case, observations: list[Observation]) -> list[Observation]:
    """With what only the text tells about the places where the sides threw."""
    for target, seen in zip(case.targets, observations):
        if seen.error:
            seen.error = throws.placed(seen.error, Cell.of(case.code_for(target)))
    return observations


def _with_failures(
    case: Case, observations: list[Observation], builds: list[Build]
) -> list[Observation]:
    """Puts each failed build in place of the observation that only says there was no library."""
    texts = [case.code_for(target) for target in case.targets]
    sound = {text for text, build in zip(texts, builds) if "library" in build}
    for at, (seen, build) in enumerate(zip(observations, builds)):
        if "library" in build or seen.status == "unavailable":
            continue
        if "unavailable" in build:
            seen.status, seen.reason = "unavailable", build["unavailable"]
        else:
            # Text that builds elsewhere lacks something here, whatever the compiler calls it.
            # Without that evidence, only a candidate is believed to lack a name.
            kind = "absent" if texts[at] in sound else build["error"]["kind"] if at else "broken"
            kind = "broken" if diagnostics.lacks_standard_header(build["error"]) else kind
            seen.status, seen.reason, seen.error = "raised", "", {**build["error"], "kind": kind}
    return observations
