"""Builds a file of googletest tests, leaving out only what a side cannot build.

A function that does not compile or link gets a body that says so when it runs. So exactly the tests
that reach it are affected.
"""

from __future__ import annotations

import os
import re
import subprocess
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from ..core.messages import Error
from ..preparing.snippets import decode
from ..preparing.sources import read_bytes
from ..running.workers import Unavailable
from . import cache, diagnostics
from .build import Builder, gist
from .cell import INCLUDE
from .outline import TEST, Declaration, Outline
from .probes.messages import Build

_MAX_HEADERS = 200
_LACKS = "::compatkit::lacks"


def read(path: Path) -> str:
    """A source file's text, with one kind of line end."""
    return re.sub(r"\r\n?", "\n", decode(read_bytes(path), str(path)))


@dataclass(frozen=True)
class Suite:
    """The user's files, by absolute path. The tests' own comes first among the `units`."""

    units: dict[Path, str]
    folders: tuple[Path, ...]
    """Where headers are looked for."""

    def texts(self) -> dict[Path, str]:
        """The units, and every header of the user's that they include."""
        found, waiting = dict(self.units), list(self.units)
        while waiting and len(found) < _MAX_HEADERS:
            path = waiting.pop()
            for quoted, angled in INCLUDE.findall(found[path]):
                homes = (path.parent, *self.folders) if quoted else self.folders
                if (quoted or angled).startswith("paddle/"):  # the wheel's, in a checkout too
                    homes = ()
                paths = (Path(os.path.abspath(home / (quoted or angled))) for home in homes)
                if (header := next(filter(Path.is_file, paths), None)) and header not in found:
                    found[header] = read(header)
                    waiting.append(header)
        return found


class Gap(TypedDict):
    """What was left out."""

    file: str
    lines: list[int]
    """Its first and last."""
    error: Error
    include: str
    """The header, if it was an #include."""


class Unsure(TypedDict):
    """Tests that were built, and may act otherwise for what was left out."""

    file: str
    """Empty for every test."""
    line: int
    why: str


class SuiteBuild(Build, total=False):
    """A built file of tests, and what was left out of it."""

    gaps: list[Gap]
    unsure: list[Unsure]


class SuiteBuilder(Builder):
    """Builds a file of tests, again and again, until what is left of it compiles."""

    def build_suite(self, suite: Suite) -> SuiteBuild:
        """Builds the suite, or finds it in the cache. It has an `error` if nothing builds."""
        texts = suite.texts()
        is_hidden = len(texts) >= _MAX_HEADERS or any(
            re.search(r"#\s*include\s+\w", text) for text in texts.values()
        )
        key = cache.key(
            self.key, self.tools.gtest, suite, texts, uuid.uuid4() if is_hidden else None
        )
        if (entry := self._recall(key)) is None:
            self._gaps: list[Gap] = []
            self._names: dict[str, Error] = {}
            """The names whose declarations were left out, each with the reason."""
            self._unsure: list[Unsure] = []
            self._functions: dict[str, str] = {}
            """For each function that was left out, a pattern for its calls."""
            error = self._compile_all(suite, texts, is_hidden) or self._link_all(len(suite.units))
            entry = {"error": error} if error else self._publish()
            entry.update(gaps=self._gaps, unsure=[*self._unsure, *self._other_overloads(texts)])
            self._remember(key, entry)
        built = self._as_build(entry, "compatkit_tests")
        return SuiteBuild(**built, gaps=entry["gaps"], unsure=entry["unsure"])

    def _other_overloads(self, texts: dict[Path, str]) -> Iterator[Unsure]:
        """A call that still compiles, though its function was left out, has found another."""
        for name, pattern in self._functions.items():
            why = f"one {name}() does not compile, and another may have been called in its place"
            for path, outline in ((path, Outline(text)) for path, text in texts.items()):
                for part in outline.declarations:
                    if part.body and re.search(pattern, outline.bare[part.body : part.end]):
                        file = str(path) if TEST.match(outline.bare, part.start) else ""
                        yield Unsure(file=file, line=outline.line(part.start), why=why)

    def _mirror(self, path: Path) -> Path:
        """Where the edited copy of a file of the user's is."""
        return self._scratch / "tree" / path.relative_to(path.anchor)

    def _compile_all(self, suite: Suite, texts: dict[Path, str], is_hidden: bool) -> Error | None:
        """Compiles each unit, leaving what fails out of `texts`. Returns an error that stays.

        `is_hidden` says that there may be other headers of the user's than the `texts`.
        """
        flags: list[str | Path] = ["-include", self._prelude, "-include", "assertions.h"]
        flags += ["-DUSE_PADDLE_API=1"] if "with_paddle" in self.tools.prelude else []
        flags += ["-fdiagnostics-column-unit=byte", "-fno-diagnostics-show-caret"]
        for folder in suite.folders:
            flags += ["-I", self._mirror(folder)]
            if is_hidden:
                flags.append(f"-idirafter{folder}")
        for number, unit in enumerate(suite.units):
            while True:
                for path, text in texts.items():
                    ending = "\n#include <suite.h>\n" if path == unit and not number else "\n"
                    self._mirror(path).parent.mkdir(parents=True, exist_ok=True)
                    named = str(path).replace("\\", "\\\\").replace('"', '\\"')
                    self._mirror(path).write_text(f'#line 1 "{named}"\n{text}{ending}', "utf-8")
                output = self._assemble(f"{number}.s", *flags, "-xc++", self._mirror(unit))
                if output is None:
                    break
                if not (found := list(diagnostics.errors_in(output, map(str, texts)))):
                    raise Unavailable(f"the compiler failed: {gist(output)}")
                if not self._leave_out(found, texts):
                    return found[0].error
        return None

    def _leave_out(self, found: list[diagnostics.Found], texts: dict[Path, str]) -> bool:
        """Edits out of `texts` what the errors are blamed on. False if there is no such part."""
        outlines = {
            path: Outline(texts[path]) for path in {Path(each.file) for each in found if each.file}
        }
        edits: dict[tuple[Path, int], tuple[int, str]] = {}
        for each in found:
            if not each.file:
                continue
            outline = outlines[path := Path(each.file)]
            start = outline.cell.offset(each.line, 1)
            if include := INCLUDE.search(line := outline.text[start:].partition("\n")[0]):
                edits = {(path, start): (start + len(line), "")}  # the rest may follow from it
                self._gaps.append(self._gap(each, [each.line] * 2, include[1] or include[2]))
                break
            part = outline.at(each.line, each.column) or outline.at(each.line)
            if not part or any(
                own == path and first < part.end and part.start < last
                for (own, first), (last, _) in edits.items()
            ):
                continue
            gap = self._gap(each, [outline.line(part.start), outline.line(part.end)])
            is_inside = part.body and outline.cell.offset(each.line, each.column) >= part.body
            lacks, text = f"{_LACKS}({len(self._gaps)})", outline.bare[part.start : part.end]
            if part.body and is_inside and each.only_if and each.only_if not in text:
                edits[path, part.body] = (
                    part.body,
                    f"{{ if constexpr ({each.only_if}) {lacks}; else ",
                )
                edits[path, part.end - 1] = part.end - 1, "}"
            elif part.body and is_inside and f"{{ {_LACKS}" not in text:
                edits[path, part.body] = part.end, f"{{ {lacks}; }}"
            else:
                edits[path, part.start] = part.end, self._stand_in(outline, part, gap, lacks)
            self._gaps.append(gap)
        for (path, start), (end, text) in sorted(edits.items(), reverse=True):
            text += outlines[path].hollow(start, end)
            texts[path] = texts[path][:start] + text + texts[path][end:]
        return bool(edits)

    def _stand_in(self, outline: Outline, part: Declaration, gap: Gap, lacks: str) -> str:
        """What takes the place of a declaration that is left out."""
        head = outline.bare[part.start : part.body or part.end]
        name = "".join(re.findall(r"(\w+)\s*(?:[=;({\[]|(?<!:):(?!:))", head)[:1])
        self._names[name] = gap["error"]
        if used := re.fullmatch(r"using\s+[\w:]*::(\w+);", head):
            return f"extern struct Lacks {used[1]};"  # or an outer function would be called
        kind = outline.kind(part)
        if kind == "field":  # whatever makes an object of that class reaches it
            return f"int compatkit_field_{len(self._gaps)} = ({lacks}, 0);"
        if kind == "global":
            why = f"the global {name} does not compile, and making it may have side effects"
            self._unsure.append(Unsure(file="", line=0, why=why))
        elif kind in ("function", "method") and name:
            self._functions[name] = rf"{'' if kind == 'method' else '(?<![.>])'}\b{name}\s*\("
        return ""

    def _gap(self, found: diagnostics.Found, lines: list[int], include: str = "") -> Gap:
        named = re.findall(r"'(?:\w+::)*(\w+)'", found.error["message"])
        cause = next((self._names[name] for name in named if name in self._names), found.error)
        return Gap(file=found.file, lines=lines, error=cause, include=include)

    def _link_all(self, count: int) -> Error | None:
        """Links the units. A function that is nowhere defined gets a body that says so."""
        inputs = [*(f"{number}.o" for number in range(count)), self.tools.gtest]
        for number in range(count):
            if failure := self._run("-c", f"{number}.s"):
                raise Unavailable(f"the compiler failed: {gist(failure)}")
        link = *inputs, *self.tools.link, "-o", "cells.so"
        if not (failure := self._run(*link, "-Wl,-z,defs,--no-demangle")):
            return None
        symbols = list(dict.fromkeys(diagnostics.undefined(failure)))
        lines = ['extern "C" void compatkit_lacks(int);']
        for symbol, name in zip(symbols, _demangled(self.tools.program("c++filt"), symbols)):
            error = diagnostics.link_error(name)
            if "(" not in name:  # a variable can have no stand-in
                return error
            at = len(self._gaps)
            lines.append(f'void f{at}() asm("{symbol}"); void f{at}() {{ compatkit_lacks({at}); }}')
            self._gaps.append(Gap(file="", lines=[0, 0], error=error, include=""))
        (self._scratch / "lacking.cpp").write_text("\n".join(lines))
        failure = self._run("-fPIC", "-fvisibility=hidden", "lacking.cpp", *link)
        return diagnostics.link_error(gist(failure), whole=True) if failure else None


def _demangled(program: str, symbols: list[str]) -> Iterator[str]:
    said = subprocess.run([program, *symbols], input="", capture_output=True, text=True)
    return iter(said.stdout.splitlines())
