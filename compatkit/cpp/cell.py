"""A cell's text: its leading directives, its body, and the C++ file that holds many cells."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

_STRING, _CHARACTER = r'"(?:\\.|[^"\\\n])*', r"'(?:\\.|[^'\\\n])*"
_RAW = r'R"([^\s()\\]{0,16})\('
_NOT_CODE = re.compile(
    rf"""//(?:\\\n|[^\n])*|/\*.*?\*/|{_RAW}.*?\)\1"|{_STRING}"|{_CHARACTER}'|\b\d\w*(?:'\w+)+"""
    # What is never closed matches too, or each opening inside it would be searched to the end.
    rf"|(?P<unclosed>/\*.*|{_RAW}.*|{_STRING}|{_CHARACTER})",
    re.S,
)
_DIRECTIVE = re.compile(r"\s*#[ \t]*(\w*)(?:\\\n|[^\n])*")
INCLUDE = re.compile(r"""#\s*include\s*(?:"([^"\n]+)"|<([^<>\n]+)>)""")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def _blanked(found: re.Match[str]) -> str:
    return found["unclosed"] or re.sub(r"[^\n]", " ", found[0])


@dataclass(frozen=True)
class Cell:
    """The text of a C++ cell or file, with what can be read from it without a compiler."""

    text: str
    bare: str
    """The text with comments and literals blanked, so that offsets stay."""
    start: int
    """Where the body begins, after the leading directives."""

    @classmethod
    def of(cls, text: str) -> Cell:
        bare = _NOT_CODE.sub(_blanked, text)
        start = at = depth = 0
        while directive := _DIRECTIVE.match(bare, at):
            depth += directive[1].startswith("if") - (directive[1] == "endif")
            at = directive.end()
            if not depth:  # an #if that is still open belongs to the body
                start = at
        # A comment that starts on the last directive's line may end on a later one.
        closed = (found for found in _NOT_CODE.finditer(text) if not found["unclosed"])
        return cls(text, bare, max([start, *(m.end() for m in closed if m.start() < start)]))

    @property
    def asserts(self) -> bool:
        """Whether it needs googletest."""
        defined = set(re.findall(r"#\s*define\s+(\w+)", self.bare))
        used = re.findall(r"\b((?:ASSERT|EXPECT)_[A-Z0-9_]+|FAIL|ADD_FAILURE)\s*\(", self.bare)
        return bool({*used} - defined)

    @property
    def lead(self) -> str:
        """What goes above the function. Cells share a file only if this is equal."""
        # Not precompiled, as it would slow down every cell that does not need it.
        types = "#include <torch/types.h>\n" if re.search(r"\btorch\s*(::|;)", self.bare) else ""
        if self.asserts:
            types += "#define COMPATKIT_CELLS\n#include <assertions.h>\n"
        return f'{types}#line 1 "lead"\n{self.text[: self.start]}\n'

    def closers(self) -> dict[int, int] | None:
        """The offset of each opening bracket's partner; None unless they all pair up."""
        pairs, open_ = {}, []
        for found in re.finditer(r"[(\[{}\])]", self.bare):
            if found[0] in _CLOSERS:
                open_.append(found)
            elif open_ and _CLOSERS[open_[-1][0]] == found[0]:
                pairs[open_.pop().start()] = found.start()
            else:
                return None
        return None if open_ else pairs

    @property
    def can_share(self) -> bool:
        """False if the body could change the meaning of the cells after it."""
        spills = re.search(r"""[#"'\\]|/\*|%[:>]|<%|_Pragma""", self.bare[self.start :])
        return not spills and self.closers() is not None

    @property
    def reads_own_headers(self) -> bool:
        """Whether it includes a file of the user's, which may change while the cell does not."""
        return any(
            os.path.exists(quoted) if quoted else os.path.isabs(angled)
            for quoted, angled in INCLUDE.findall(self.text)
        )

    def calls(self) -> dict[tuple[int, int], tuple[int, int]]:
        """The line and column of each ")" by those of its "(".

        The compiler places a call at the one, and calls run in the order of the other.
        """
        pairs = self.closers() or {}
        return {self._place(at): self._place(end) for at, end in pairs.items()}

    def offset(self, line: int, column: int) -> int:
        """The offset in the text of a place as the compiler gives it."""
        *before, own = self.text.split("\n")[:line]
        start = own.encode(errors="replace")[: max(column - 1, 0)].decode(errors="ignore")
        return sum(len(each) + 1 for each in before) + len(start)

    def _place(self, offset: int) -> tuple[int, int]:
        """The line, and the column in bytes, as the compiler counts them."""
        before = self.text[self.text.rfind("\n", 0, offset) + 1 : offset]
        return self.text.count("\n", 0, offset) + 1, len(before.encode(errors="replace")) + 1


def translation_unit(cells: Mapping[str, Cell]) -> str:
    """One C++ file for cells with one lead. Messages name `cell_KEY` and the user's own lines."""
    parts = [next(iter(cells.values())).lead]
    for key, cell in cells.items():
        padding = re.sub(r"[^\n]", " ", cell.text[: cell.start])
        parts += [
            f'#line 1 "entry"\nstatic compatkit::Result body_{key}();',
            f"COMPATKIT_EXPORT int64_t cell_{key}(compatkit::Sink sink) "
            f"{{ return compatkit::run(body_{key}, sink); }}",
            f'static compatkit::Result body_{key}() {{\n#line 1 "cell_{key}"',
            padding + cell.text[cell.start :].rstrip(),
            "\nreturn compatkit::NoReturn{}; }",
        ]
    return "\n".join(parts) + "\n"
