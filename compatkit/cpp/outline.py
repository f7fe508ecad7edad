"""Finds the declarations in a C++ file, so that one can be taken out or watched.

Every edit keeps the lines where they are.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from .cell import Cell

_DIRECTIVE = re.compile(r"(?m)^[ \t]*#[ \t]*(\w*)(?:\\\n|[^\n])*")
_SCOPE = re.compile(
    r"\s*(template\s*<.*>\s*)?(inline\s+)?(namespace|class|struct|union|extern\s*$)", re.S
)
_CLASS = re.compile(r"\b(class|struct|union)\b")
_ACCESS = re.compile(r"\s*(public|protected|private)\s*:(?!:)")
_FUNCTION = re.compile(
    r"(\s*template\s*<.*?>)?[^=]*(operator\W+)?\(.*\)[\w\s&]*(->[^=]*|:.*[)}]\s*)?", re.S
)
_MACRO = re.compile(r"\s*(?!decltype|alignas)([A-Z][A-Z0-9_]+|[a-z]\w*)\s*")
_BLOCK = re.compile(r"\s*($|(if|else|for|while|do|try|catch|switch|case|default)\b)")
TEST = re.compile(r"\b(?:GTEST_|TYPED_)?TEST(?:_[FP])?\s*\(\s*(\w+)\s*,\s*(\w+)\s*\)")
_DECLARED = re.compile(
    r"\s*(?:\[\[\w+\]\]\s*)?"
    r"(?!(?:return|else|delete|throw|using|goto|case|do|typedef|struct|class|enum|union|namespace)\b)"
    r"(?![^(=]*\boperator\b)(?:\w+\s+)*(?:auto(?:\s+const)?[\s&]*\[([\w\s,]+)\]\s*=|"
    r"(?:decltype\([^;=]*\)|[\w:]+(?:<[^;=]*>)?)(?:\s+const)?[\s&]+(\w+)(?:\[\d*\])*\s*[=({;,])"
)
_NO_OBJECT = re.compile(
    r"(using|typedef|extern|template|class|struct|union|enum|namespace|friend)\b|[^=(]*\bconstexpr\b"
)
_FURTHER = re.compile(r",\s*(\w+)\s*(?=[=;])")


class Declaration(NamedTuple):
    """The offsets of a function, a class or a statement outside any function."""

    start: int
    end: int
    body: int | None = None
    """Where a function's body begins, with a constructor's initialisers."""
    scope: str = ""
    """What leads the class or namespace that it is in."""


def blanked(text: str) -> str:
    """Spaces in place of all but the line ends."""
    return re.sub(r"[^\n]", " ", text)


class Outline:
    """A C++ file's declarations, and the branches of its #if directives."""

    def __init__(self, text: str) -> None:
        self.text, self.cell = text, Cell.of(text)
        self.bare = _DIRECTIVE.sub(lambda found: blanked(found[0]), self.cell.bare)
        self.branches: list[tuple[int, int]] = []
        """The lines around each branch of an #if."""
        opened, are_odd = list[re.Match[str]](), Cell(text, self.bare, 0).closers() is None
        for each in _DIRECTIVE.finditer(self.cell.bare):
            if opened and each[1].startswith(("el", "endif")):
                start, end = (last := opened.pop()).end(), each.start()
                self.branches.append((self.line(start), self.line(end)))
                if are_odd and last[1].startswith("el"):  # each branch may open the same block
                    self.bare = self.bare[:start] + blanked(self.bare[start:end]) + self.bare[end:]
            if each[1].startswith(("if", "el")):
                opened.append(each)
        self._pairs = Cell(text, self.bare, 0).closers() or {}

    def hollow(self, start: int, end: int) -> str:
        """That part, blank but for the directives that the rest of the file depends on."""
        kept = blanked(self.text[start:end])
        for each in _DIRECTIVE.finditer(self.cell.bare, start, end):
            if each[1].startswith(("if", "el", "endif", "define", "undef")):
                first, last = each.span()
                kept = kept[: first - start] + self.text[first:last] + kept[last - start :]
        return kept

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
                if _CLASS.search(head):
                    yield Declaration(at - len(head.lstrip()), close + 1, None, scope)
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
        """A class comes after its members. Empty if the brackets do not pair up."""
        return list(self._declarations(0, len(self.bare), "")) if self._pairs else []

    def at(self, line: int, column: int | None = None) -> Declaration | None:
        """The innermost declaration at this place."""
        if column:
            offset = self.cell.offset(line, column)
            found = (each for each in self.declarations if each.start <= offset < each.end)
        else:
            found = (d for d in self.declarations if self.line(d.start) <= line <= self.line(d.end))
        return next(found, None)

    def kind(self, part: Declaration) -> str:
        """`function`, `method`, `field`, `global` (one that runs code as it is made), or ""."""
        text, in_class = self.bare[part.start : part.end], bool(_CLASS.search(part.scope))
        if re.match(r"[A-Z][A-Z0-9_]+\w*\s*\(|static_assert", text):  # a macro, such as TEST
            return ""
        named = re.match(r"[^=({]*?(\w+)\s*\((\s*\))?", text)
        is_called = named and len(re.findall(rf"\b{named[1]}\s*\(", self.bare)) > 1
        if part.body or (named and (in_class or named[2] or is_called or text.startswith("void"))):
            return "method" if in_class else "function"
        if _NO_OBJECT.match(text) or not text.endswith(";"):
            return ""
        if in_class and not re.match(r"(inline\s+)?static\b", text):
            return "field"
        return "" if re.fullmatch(r"[^(]*=[^(]*", text) else "global"

    def _statements(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Those that end in a semicolon, in this block and the blocks inside it."""
        at = start
        while at < stop:
            close, head = self._pairs.get(at, at), self.bare[start:at]
            if self.bare[at] == "{" and _BLOCK.match(head):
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

    def watched(self) -> str:
        """The text, in which each test tells what its variables and its fixture's end up with."""
        inserts: list[tuple[int, str]] = []
        # Of every class, as a fixture may inherit them. The compiler picks those that it has.
        fields = (d for d in self.declarations if _CLASS.search(d.scope) and not d.body)
        names = {name for each in fields for name in self._names(each.start, each.end)}
        members = "".join(f" COMPATKIT_MEMBER({name})" for name in sorted(names))
        for each in self.declarations:
            if each.body and TEST.match(self.bare, each.start):
                inserts.append((each.body + 1, members))
                for start, end in self._statements(each.body + 1, each.end - 1):
                    inserts += ((end, f" COMPATKIT_LEFT({n})") for n in self._names(start, end))
        text = self.text
        for at, added in reversed(inserts):
            text = text[:at] + added + text[at:]
        return text
