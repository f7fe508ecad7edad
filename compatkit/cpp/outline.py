"""Finds the declarations in a C++ file, so that one can be taken out or watched.

Every edit keeps the lines where they are. No verdict rests on this: a wrong guess fails to compile.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from .cell import Cell

_DIRECTIVE = re.compile(r"(?m)^[ \t]*#(?:\\\n|[^\n])*")
_SCOPE = re.compile(
    r"\s*(template\s*<.*>\s*)?(inline\s+)?(namespace|class|struct|union|extern\s*$)", re.S
)
_ACCESS = re.compile(r"\s*(public|protected|private)\s*:(?!:)")
_FUNCTION = re.compile(r"[^=]*(operator\W+)?\(.*\)[\w\s&]*(->[^=]*|:.*[)}]\s*)?", re.S)
_MACRO = re.compile(r"\s*[A-Z][A-Z0-9_]+\s*")
TEST = re.compile(r"\b(?:GTEST_|TYPED_)?TEST(?:_[FP])?\s*\(\s*(\w+)\s*,\s*(\w+)\s*\)")
_TYPE = (
    r"(?!(?:return|else|delete|throw|using|goto|case|do|typedef)\b)(?:\w+\s+)*[\w:]+(?:<[^;=]*>)?"
)
_DECLARED = re.compile(
    rf"\s*{_TYPE}(?:\s+const)?(?:[\s&]+(\w+)\s*[=({{;,]|[\s&]*\[([\w\s,]+)\]\s*=)"
)
_FURTHER = re.compile(r",\s*(\w+)\s*(?=[=;])")


class Declaration(NamedTuple):
    start: int
    end: int
    body: int | None = None
    """Where a function's body begins, with a constructor's initialisers."""
    scope: str = ""
    """What leads the class or namespace that it is in."""


def blanked(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


class Outline:
    def __init__(self, text: str) -> None:
        self.text, self.cell = text, Cell.of(text)
        self.bare = _DIRECTIVE.sub(lambda found: blanked(found[0]), self.cell.bare)
        self._pairs = Cell(text, self.bare, 0).closers() or {}

    def line(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def _declarations(self, start: int, stop: int, scope: str) -> Iterator[Declaration]:
        at, bare = start, self.bare
        while at < stop:
            start = access.end() if (access := _ACCESS.match(bare, start, at + 1)) else start
            head, close = bare[start:at], self._pairs.get(at, at)
            after = bare[close + 1 : close + 200].lstrip()[:1]
            if bare[at] == "{" and _SCOPE.match(head) and "(" not in head:
                yield from self._declarations(at + 1, close, head)
                start = close + 1
            elif bare[at] == "{" and after not in ("{", ",") and _FUNCTION.fullmatch(head):
                initialisers = re.search(r"\)\s*(:)(?!:)", head)
                body = start + initialisers.start(1) if initialisers else at
                yield Declaration(at - len(head.lstrip()), close + 1, body, scope)
                start = close + 1
            elif bare[at] == ";" or (bare[at] == "(" and _MACRO.fullmatch(head) and after != "{"):
                yield Declaration(at - len(head.lstrip()), close + 1, None, scope)
                start = close + 1
            at = close + 1

    @functools.cached_property
    def declarations(self) -> list[Declaration]:
        """Of the file, its namespaces and its classes. Empty if the brackets do not pair up."""
        return list(self._declarations(0, len(self.bare), "")) if self._pairs else []

    def at(self, line: int, column: int | None = None) -> Declaration | None:
        if column:
            offset = self.cell.offset(line, column)
            found = (each for each in self.declarations if each.start <= offset < each.end)
        else:
            found = (d for d in self.declarations if self.line(d.start) <= line <= self.line(d.end))
        return next(found, None)

    def _statements(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Those that end in a semicolon, in this block and the blocks inside it."""
        at = start
        while at < stop:
            close, head = self._pairs.get(at, at), self.bare[start:at]
            if self.bare[at] == "{" and re.match(
                r"\s*($|(if|else|for|while|do|try|catch)\b)", head
            ):
                yield from self._statements(at + 1, close)
                start = close + 1
            elif self.bare[at] == ";":
                yield start, at + 1
                start = at + 1
            at = close + 1

    def _names(self, start: int, end: int) -> list[str]:
        if not (found := _DECLARED.match(self.bare, start, end)):
            return []
        outside = self.bare[start:end]
        while (shorter := re.sub(r"\([^()]*\)|\{[^{}]*\}", "", outside)) != outside:
            outside = shorter
        return [*re.findall(r"\w+", found[1] or found[2]), *_FURTHER.findall(outside)]

    def _members(self, fixture: str) -> Iterator[str]:
        for each in self.declarations:
            text = self.bare[each.start : each.end]
            is_own = re.match(rf"\s*(class|struct)\s+{fixture}\b", each.scope)
            access = re.findall(
                r"\b(public|protected|private|class|struct)\b\s*(?::|\w+\s*:)",
                self.bare[: each.start],
            )
            is_function = each.body or "(" in text.partition("=")[0]
            if is_own and not is_function and access[-1] not in ("private", "class"):
                yield from self._names(each.start, each.end)

    def watched(self) -> str:
        """The text, in which each test tells what its variables and its fixture's end up with."""
        inserts: list[tuple[int, list[str]]] = []
        for each in self.declarations:
            if each.body and (test := TEST.match(self.bare, each.start)):
                inserts.append(
                    (each.body + 1, [f"this->{name}" for name in self._members(test[1])])
                )
                inside = self._statements(each.body + 1, each.end - 1)
                inserts += ((end, self._names(start, end)) for start, end in inside)
        text = self.text
        for at, names in reversed(inserts):
            added = "".join(
                f' ::compatkit::Left left_{at}_{n}{{{name}, "{name.removeprefix("this->")}", '
                "__FILE__, __LINE__};"
                for n, name in enumerate(names)
            )
            text = text[:at] + added + text[at:]
        return text
