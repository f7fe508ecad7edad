"""`compare_gtest`: each test of a googletest file is a case."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..core.case import Case
from ..core.errors import UsageError
from ..core.messages import Error, Json
from ..core.observation import Observation
from ..core.targets import DEFAULT, Target, Targets, labels, parse_targets
from ..judge.builds import blame_build
from ..preparing.make import make_case
from ..results import Results
from ..running.runner import stream
from ..views import wording
from . import cache, throws, toolchain
from .cell import Cell
from .compare import PathLike, Paths, absolute, built_at_once, check, is_built_for
from .outline import TEST, Outline
from .suite import Suite, SuiteBuild, SuiteBuilder, read

_MAKER = re.compile(r"#\s*define\s+(\w+)\((?:\\\n|[^\n])*\b(?:TYPED_)?TEST(?:_[FP])?\s*\(")
"""A macro that makes tests."""
_NO_TEST = r"(^|[./])DISABLED_|^GoogleTestVerification\."


class _Test(NamedTuple):
    name: str
    file: str
    line: int


def has_tests(text: str) -> bool:
    """Whether C++ text is a file of googletest tests, and not the body of a function."""
    return bool(TEST.search(Cell.of(text).bare))


def compare_gtest(
    path: PathLike,
    targets: Targets = DEFAULT,
    include: Paths = (),
    sources: Paths = (),
    variables: bool = False,
    **options: Any,
) -> Results:
    """Builds a googletest file against each target, and compares each test, labelled `test`.

    Args:
        path: The file, as it is.
        targets: Two or more of torch and paddle. A `Target` may have other headers.
        include: More folders of headers, for every side.
        sources: More files to build with it. One inside a target's `include` is for that side only.
        variables: Also compare the tensors that a test leaves in its variables.
        options: `rtol`, `atol`, `strict` and `timeout`, as for `compare`. Building is not timed.
    """
    if not isinstance(path, str | os.PathLike) or "\n" in os.fspath(path):
        raise UsageError("compare_gtest takes the path of a file; for text, use %%compare_cpp")
    (path,) = absolute(path)
    return compare_tests(read(path), path, targets, include, sources, variables, **options)


def compare_tests(
    text: str,
    path: Path,
    targets: Targets = DEFAULT,
    include: Paths = (),
    sources: Paths = (),
    variables: bool = False,
    **options: Any,
) -> Results:
    """Does what `compare_gtest` does, for text that need not be in the file at `path`."""
    targets, folders = parse_targets(DEFAULT if targets is None else targets), absolute(include)
    template = make_case("", targets, language="cpp", **check(targets, options))
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"include= takes folders, and {folder} is none")
    units = {path: text} | {each: read(each) for each in absolute(sources) if each != path}
    suite = Suite(units, (*folders, Path.cwd()))
    if variables:
        units = {each: Outline(own).watched() for each, own in units.items()}

    def build(target: Target, lease: cache.Lease, cancel: threading.Event) -> SuiteBuild:
        own = {p: t for p, t in units.items() if is_built_for(p, target, targets)}
        builder = SuiteBuilder(toolchain.find(target), lease, cancel)
        built = builder.build_suite(Suite({path: units[path], **own}, suite.folders))
        return {**built, "root": builder.tools.root}

    with built_at_once(targets, build) as built:
        builds = [
            each if isinstance(each, dict) else SuiteBuild(unavailable=each) for each in built
        ]
        return _Run(template.replace(path=str(path)), suite.texts(), builds).results()


class _Run:
    """Lists the tests of a file that has been built, and runs each as a case."""

    def __init__(self, template: Case, texts: dict[Path, str], builds: list[SuiteBuild]) -> None:
        self.template = template.replace(remarks=tuple(_remarks(template, builds)))
        self.builds = builds
        self.outlines = {str(path): Outline(text) for path, text in texts.items()}
        self.tests: dict[str, _Test] = {}
        self.listed: list[Observation] = []

    def _tool(self, case: Case, at: int) -> Json:
        outlines, test = self.outlines.values(), self.tests.get(case.labels.get("test", ""))
        return {
            **self.builds[at],
            "name": "cpp.probes.library",
            "code": "result",
            "bare": "\n".join(each.bare for each in outlines),
            "asserts": True,
            "by_order": False,
            "text": "\n".join(each.text for each in outlines),
            "calls": {},
            "branches": {file: each.branches for file, each in self.outlines.items()},
            "test": test.name if test else "",
            "file": test.file if test else "",
            "lines": (test.line if test else 0, case.code.count("\n") + 1),
        }

    def _list(self) -> None:
        """Asks each build for its tests, as they may have parameters or come from macros."""
        for at, target in enumerate(self.template.targets):
            listing = self.template.replace(targets=(target,))
            record = dict(stream([listing], tool=lambda case, _, at=at: self._tool(case, at)))[0]  # type: ignore[misc]
            self.listed += record.observations
        found = [
            _Test(*each) for seen in self.listed for each in (seen.extra or {}).get("tests", ())
        ]
        known = {(each.file, each.line) for each in found}
        for test in self._tests_in_the_text():
            if (test.file, test.line) not in known and (self._is_in_no_build(test) or not found):
                found.append(test)
        found.sort(key=lambda each: (each.file != self.template.path, each.file, each.line))
        self.tests = {t.name: t for t in found if not re.search(_NO_TEST, t.name)}

    def _tests_in_the_text(self) -> Iterator[_Test]:
        makers = _MAKER.findall("\n".join(each.cell.bare for each in self.outlines.values()))
        calls = re.compile("|".join([TEST.pattern, *(rf"\b{m}\s*\([^()]*\)" for m in makers)]))
        for file, outline in self.outlines.items():
            for call in calls.finditer(outline.bare):
                name = f"{call[1]}.{call[2]}" if call[1] else call[0]
                yield _Test(name, file, outline.line(call.start()))

    def _is_in_no_build(self, test: _Test) -> bool:
        return all(
            _gap(build, test.file, test.line) or "gaps" not in build or "error" in build
            for build in self.builds
        )

    def _case(self, test: _Test) -> Case:
        """The case for a test. Its code is the test's own, at the lines that it has in the file."""
        code, outline = "", self.outlines.get(test.file)
        if outline and (part := outline.at(test.line)):
            code = "\n" * (outline.line(part.start) - 1) + outline.text[part.start : part.end]
        named = TEST.search(code)
        if not named or f"{named[1]}.{named[2]}" != test.name:  # or a diff would mix them up
            code += f"  // {test.name}"
        return self.template.replace(code=code, labels={"test": test.name})

    def _amend(self, case: Case, observations: list[Observation]) -> list[Observation]:
        """Puts what the builds know of a test in place of what running it showed."""
        test = self.tests[case.labels["test"]]
        errors = [self._error(test, at, seen) for at, seen in enumerate(observations)]
        for at, (seen, error) in enumerate(zip(observations, errors)):
            throws.note_loops(seen, {file: each.cell for file, each in self.outlines.items()}.get)
            if "unavailable" in self.builds[at]:
                seen.status, seen.reason = "unavailable", self.builds[at]["unavailable"]
            elif error:
                seen.result = seen.variables = seen.output = None
                seen.printed, seen.files = "", {}
                blame_build(seen, error, at == 0, builds_elsewhere=not all(errors))
            elif why := _unsure(self.builds[at], test):
                seen.status, seen.reason, seen.error = "unchecked", why, None
            if seen.error:
                seen.error = _placed(seen.error, case, test)
        return observations

    def _error(self, test: _Test, at: int, seen: Observation) -> Error | None:
        """The build error that kept the test from running through."""
        build, listed = self.builds[at], self.listed[at].extra or {}
        for checks in (seen.extra or {}, listed):
            if "lacks" in checks:
                return build["gaps"][int(checks["lacks"])]["error"]
        if "error" in build or any(name == test.name for name, *_ in listed.get("tests", ())):
            return build.get("error")
        lines = [test.line]  # its own, and those that give its suite parameters
        if (outline := self.outlines.get(test.file)) and (own := re.search(r"(\w+)\.", test.name)):
            given = re.finditer(rf"\bINSTANTIATE_\w+\s*\([^,]*,\s*{own[1]}\b", outline.bare)
            lines += (outline.line(each.start()) for each in given)
        return next(filter(None, (_gap(build, test.file, line) for line in lines)), None)

    def results(self) -> Results:
        self._list()
        if not self.tests:
            errors = (each["error"] for each in self.builds if "error" in each)
            why = next((f": {wording.error_sentence(each)}" for each in errors), "")
            raise UsageError(f"found no test in {self.template.path}{why}")
        cases = [self._case(test) for test in self.tests.values()]
        with contextlib.closing(stream(cases, tool=self._tool, amend=self._amend)) as running:
            records = dict(running)
        return Results(records[at] for at in range(len(cases)))


def _gap(build: SuiteBuild, file: str, line: int) -> Error | None:
    """The error for which this line was left out of the build, if it was."""
    gaps = (each for each in build.get("gaps", ()) if each["file"] == file)
    return next((g["error"] for g in gaps if g["lines"][0] <= line <= g["lines"][1]), None)


def _unsure(build: SuiteBuild, test: _Test) -> str:
    """Why this test may act otherwise for what the build has left out, if it may."""
    for each in build.get("unsure", ()):
        if not each["file"] or (each["file"], each["line"]) == (test.file, test.line):
            return each["why"]
    return ""


def _placed(error: Error, case: Case, test: _Test) -> Error:
    """An error outside the test's own lines says where it is."""
    file, line, lines = error.pop("source", test.file), error["line"], case.code.split("\n")
    if not line or (file == test.file and "".join(lines[line - 1 : line]).strip()):
        return error
    return {**error, "line": None, "source": f"{os.path.basename(file)}, line {line}"}


def _remarks(case: Case, builds: list[SuiteBuild]) -> Iterator[str]:
    """A sentence for each header that some side was built without."""
    lacking: dict[str, list[str]] = {}
    names = [name for name, build in zip(labels(case.targets), builds) if "gaps" in build]
    for name, build in zip(labels(case.targets), builds):
        for gap in (each for each in build.get("gaps", ()) if each["include"]):
            lacking.setdefault(gap["include"], []).append(name)
    for header, sides in lacking.items():
        if having := [name for name in names if name not in sides]:
            yield f"Only {wording.join(having)} can include {header}. It was left out elsewhere."
        else:
            yield f"No side can include {header}. If it is yours, name its folder with -I."
