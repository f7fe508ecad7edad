"""`compare_cpp`: builds every side at once, then hands the libraries to the one runner."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from ..comparison import Comparison
from ..core.case import Case
from ..core.errors import UsageError
from ..core.messages import Json
from ..core.observation import Observation
from ..core.record import Record
from ..core.targets import DEFAULT, Target, Targets, parse_targets
from ..judge.builds import blame_build
from ..preparing.make import make_cases
from ..results import Results
from ..running.pool import source
from ..running.runner import stream
from ..running.workers import Unavailable
from . import cache, throws, toolchain
from .build import Builder
from .cell import Cell
from .probes.messages import Build, Tool

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
_Built = TypeVar("_Built")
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
    code: str | bytes,
    targets: Targets = DEFAULT,
    paddle: str | None = None,
    sources: Paths = (),
    **options: Any,
) -> Comparison:
    """Builds `code` against each target's wheel, runs it, and compares the rest with the first.

    Args:
        code: The body of a C++ function, which `#include` lines may lead. It returns a tensor,
            a number, or several of them: `return {x, x.sizes()};`.
        targets: Two or more of torch and paddle, each in any interpreter.
        paddle: A body for the Paddle side to build instead.
        sources: Files to build with it. One inside a target's `include` is for that side only.
        options: `rtol`, `atol`, `strict` and `timeout`, as for `compare`. Building is not timed.
    """
    return compare_cpp_many([code], targets, [paddle], sources, **options)[0]


def compare_cpp_many(
    codes: Iterable[str | bytes],
    targets: Targets = DEFAULT,
    paddle: Sequence[str | None] | None = None,
    sources: Paths = (),
    **options: Any,
) -> Results:
    """`compare_cpp` for each body, much faster, as they share a build.

    `paddle` has one entry a body. A body that does not build leaves the others unaffected.
    """
    if isinstance(codes, (str, bytes)):
        raise UsageError("compare_cpp_many takes a list of bodies; for one, use compare_cpp")
    targets = parse_targets(DEFAULT if targets is None else targets)
    cases = make_cases(codes, targets, paddle, language="cpp", **check(targets, options))
    files = absolute(sources)
    if absent := next((each for each in files if not each.is_file()), None):
        raise UsageError(f"sources= takes files, and {absent} is none")
    return Results(_run(cases, files) if cases else ())


def absolute(given: Paths) -> list[Path]:
    """One path or several, as a list of absolute ones."""
    many = [given] if isinstance(given, str | os.PathLike) else given
    return [Path(os.path.abspath(os.path.expanduser(each))) for each in many]


def is_built_for(path: Path, target: Target, targets: Sequence[Target]) -> bool:
    """Whether a source is this side's: it is, unless it lies among another side's headers."""
    others = {folder for each in targets for folder in each.include} - {*target.include}
    return not any(map(path.is_relative_to, others))


def check(targets: tuple[Target, ...], options: dict[str, Any]) -> dict[str, Any]:
    """Returns the options that apply to C++. Raises UsageError for a target or one that cannot."""
    for target in targets:
        if target.spec not in ("torch", "paddle"):
            raise UsageError(
                f"C++ cells run on the targets torch and paddle, on the CPU; not on {target.spec}"
            )
        for folder in target.include:
            if not os.path.isdir(folder):
                raise UsageError(f"{target}'s include= takes folders, and {folder} is none")
    for name, value in options.items():
        if name in _PYTHON_ONLY and value is not None and value is not False:
            raise UsageError(f"{name} does not apply to C++ cells: {_PYTHON_ONLY[name]}")
        if name not in (*_OPTIONS, *_PYTHON_ONLY):
            raise UsageError(f"unknown option {name!r}. Valid: {', '.join(_OPTIONS)}.")
    return {name: value for name, value in options.items() if name in _OPTIONS}


@contextlib.contextmanager
def built_at_once(
    targets: Sequence[Target], build: Callable[[Target, cache.Lease, threading.Event], _Built]
) -> Iterator[list[_Built | str]]:
    """What `build` gives for each target, or why that is unavailable. It stays in the cache."""
    cancel = threading.Event()

    def attempt(target: Target) -> _Built | str:
        try:
            return build(target, lease, cancel)
        except Unavailable as reason:
            return str(reason)
        except OSError as error:
            raise UsageError(
                f"cannot build in {lease.folder}: {error.strerror}. "
                "Set COMPATKIT_CACHE to another folder."
            ) from None

    with cache.Lease() as lease:
        for target in targets:
            source(target).prepare()  # the frameworks load while the compilers work
        with ThreadPoolExecutor(len(targets)) as pool:
            try:
                sides = list(pool.map(attempt, targets))
            finally:
                cancel.set()
        yield sides


def _run(cases: list[Case], sources: list[Path]) -> list[Record]:
    targets = cases[0].targets

    def build(target: Target, lease: cache.Lease, cancel: threading.Event) -> dict[str, Build]:
        tools = toolchain.find(target)
        own = [each for each in sources if is_built_for(each, target, targets)]
        built = Builder(tools, lease, cancel, own).build(case.code_for(target) for case in cases)
        return {text: {**each, "root": tools.root} for text, each in built.items()}

    with built_at_once(targets, build) as sides:

        def builds(case: Case) -> list[Build]:
            return [
                Build(unavailable=side) if isinstance(side, str) else side[case.code_for(target)]
                for side, target in zip(sides, targets)
            ]

        def tool(case: Case, at: int) -> Json:
            return {**_tool(case, targets[at]), **builds(case)[at]}

        def amend(case: Case, observations: list[Observation]) -> list[Observation]:
            return _with_failures(case, _placed(case, observations), builds(case))

        with contextlib.closing(stream(cases, tool=tool, amend=amend)) as running:
            records = dict(running)
    return [records[at] for at in range(len(cases))]


def _tool(case: Case, target: Target) -> Tool:
    cell = Cell.of(case.code_for(target))
    return Tool(
        name="cpp.probes.library",
        code="result",
        text=cell.text,
        bare=cell.bare,
        asserts=cell.asserts,
        by_order=bool(case.sides),
        calls=cell.calls(),
    )


def _placed(case: Case, observations: list[Observation]) -> list[Observation]:
    """Adds what only the text tells about the sides' exceptions."""
    for target, seen in zip(case.targets, observations):
        cell = Cell.of(case.code_for(target))
        throws.note_loops(seen, lambda _, cell=cell: cell)  # type: ignore[misc]
        if seen.error:
            seen.error = throws.placed(seen.error, cell)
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
            blame_build(seen, build["error"], at == 0, builds_elsewhere=texts[at] in sound)
    return observations
