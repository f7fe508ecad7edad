"""Maps the lines of the code that runs to the lines that the user's editor shows."""

from __future__ import annotations

Spans = list[list[int]]
"""Stretches of code in order, each as its first line, its cell and that line's number there.

Cell 0 is text outside a notebook, and number 0 marks lines that compatkit put in. With no spans,
each line has its own number.
"""


def locate(spans: Spans, line: int) -> tuple[int, int]:
    """The cell that a line of the code is in, and its number there."""
    start, cell, shown = next((span for span in reversed(spans) if span[0] <= line), (1, 0, 1))
    return cell, shown + line - start if shown else 0


def place(spans: Spans, line: int) -> str:
    """Names a line of the code for the user, as in "cell 2, line 5"."""
    cell, shown = locate(spans, line)
    if not shown:
        return "the setup before line 1"
    return f"cell {cell}, line {shown}" if cell else f"line {shown}"


def prepend(lines: list[str], code: str, spans: Spans) -> tuple[str, Spans]:
    """`code` with `lines` in place of its leading empty lines, and the spans of that text."""
    added = sum(line.count("\n") + 1 for line in lines)
    dropped = len(code) - len(code.lstrip("\n"))
    moved = [[1, 0, 0]] if added else []
    moved.append([added + 1, *locate(spans, dropped + 1)])
    moved += [[start - dropped + added, *rest] for start, *rest in spans if start > dropped + 1]
    return "\n".join([*lines, code.strip("\n")]), moved
