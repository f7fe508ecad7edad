"""Turns an example into an exercise: code with an axis over which torch's result changes."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..core.case import Case
from ..core.literals import literal
from ..core.targets import Target
from ..running.runner import run_many

_LONG = 400


def _axes(code: str) -> Iterator[tuple[str, str, list[str]]]:
    """Code with a name in place of one of its literals, that name, and two values for it."""
    if first := re.match(r"\w+ = torch\.tensor\((\[.*\]), dtype=", code):
        values = np.array(eval(first[1]))
        changes = (np.flip, np.logical_not) if values.dtype == bool else (np.negative, np.abs)
        others = [*(change(values) for change in changes), np.concatenate([values, values])]
        others[:0] = [] if values.dtype == bool else [np.flip(values) * 2, values + 1]
        for other in others if len(first[1]) < _LONG else ():
            text = literal((other.round(3) if other.dtype.kind == "f" else other).tolist())
            yield code.replace(first[1], "values", 1), "values", [first[1], text]
    lines = code.split("\n")
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Constant) and type(node.value) in (int, float):
            line, number = lines[node.lineno - 1], float(node.value)  # type: ignore[arg-type]
            if not re.match(r"\w+ = torch\.tensor\(", line):
                new = f"{line[: node.col_offset]}n{line[node.end_col_offset :]}"
                changed = "\n".join([*lines[: node.lineno - 1], new, *lines[node.lineno :]])
                other = number / 2 if type(node.value) is float else int(number) + 1
                yield changed, "n", [repr(node.value), repr(other)]


def exercises(examples: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """For each key, the first of its examples that has such an axis: its code, and `name=[...]`."""
    waiting = {
        key: (axis for code in codes for axis in _axes(code)) for key, codes in examples.items()
    }
    found = {}
    while waiting:
        tries = {}
        for key, axes in waiting.items():
            with contextlib.suppress(StopIteration):
                tries[key] = next(axes)
        cases = [
            Case(f"{name} = {value}\n{code}", (Target("torch"),), timeout=5)
            for code, name, values in tries.values()
            for value in values
        ]
        seen = [record.observations[0] for record in run_many(cases)]
        for (key, (code, name, values)), a, b in zip(tries.items(), seen[::2], seen[1::2]):
            if a.result and b.result and a.result != b.result and not (a.random or b.random):
                found[key] = [code, f"{name}=[{', '.join(values)}]"]
        waiting = {key: waiting[key] for key in tries if key not in found}
    return found
