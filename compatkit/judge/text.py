"""Splits printed or saved text into its values and the words around them."""

from __future__ import annotations

import collections
import itertools
import re
from typing import NamedTuple

from ..core import paths
from ..core.messages import NONE, SLOT, Node
from .findings import MAX_EXCERPT

_VALUE = re.compile(
    rf"""{SLOT}
    | \b(?:True|False)\b
    | (?<![\w.]) [-+]? (?:
        nan\b | inf\b
        | \d{{1,300}} (?:\.(?P<decimals>\d{{0,300}}))? (?:e(?P<exponent>[-+]?\d{{1,3}}))? (?!\.?\d)
    )""",
    re.VERBOSE,
)
_SPELLINGS = [
    (re.compile(r"(?<= at )0x[0-9a-fA-F]{9,}"), "address"),
    (re.compile(r"\b(?:torch|paddle)\.Size\(([^()]{0,200})\)"), r"\1"),
    (re.compile(r"\bpaddle\."), "torch."),
    (re.compile(r"Place\((?:cpu|gpu:\d+)\)|\b(?:cuda|gpu):\d+"), "cpu"),
]
"""What the frameworks write differently, and mean the same by."""
_GROUPED = re.compile(r"(?<![\d.,])\d{1,3}(?:[,_]\d{3}){3,}(?![.,]?\d)")
"""A long number in groups of three digits."""
_WORD = re.compile(r"[^\W\d]\w*")


class Line(NamedTuple):
    """A line that is not blank."""

    written: str
    template: str
    """The line with a `SLOT` for each value, and without spaces."""
    words: set[str]


class Text(NamedTuple):
    """A text, taken apart."""

    lines: list[Line]
    values: list[tuple[int, Node]]
    """Each with the number of its line."""
    users_words: set[str]
    """The words that the user's code wrote itself."""


class Change(NamedTuple):
    """The first lines of two texts whose words differ."""

    left: str
    right: str
    values: int
    """How many values come before them."""
    is_users: bool
    """Whether the user's code chose other words, rather than a framework its own."""


_NO_LINE = Line("", "", set())


def read(node: Node, version: str) -> Text:
    """Takes a text apart. `version` is that of the framework, which may be printed."""
    formatted = iter(node.get("values", ()))
    text = Text([], [], {"None", *node.get("words", ())})
    for number, written in enumerate(node["value"].split("\n"), 1):
        line = _normalised(written, version)
        for found in _VALUE.finditer(line):
            value = next(formatted, NONE) if found[0] == SLOT else _number(found)
            text.values.append((number, value))
        if template := _VALUE.sub(SLOT, line).strip():
            words = set(_WORD.findall(template))
            text.lines.append(Line(written, "".join(template.split()), words))
    return text


def _normalised(line: str, version: str) -> str:
    if version:
        line = line.replace(version, "version")
    for pattern, replacement in _SPELLINGS:
        line = pattern.sub(replacement, line)
    return _GROUPED.sub(lambda found: re.sub("[,_]", "", found[0]), line)


def _number(found: re.Match[str]) -> Node:
    """Gives a number of a text as a node, with the size of its last digit as `step`."""
    if found[0] in ("True", "False"):
        return {"kind": "bool", "value": found[0] == "True", "step": 0}
    if found[0].lstrip("+-").isdigit():
        return {"kind": "int", "value": int(found[0]), "step": 0}
    last_digit = int(found["exponent"] or 0) - len(found["decimals"] or "")
    return {"kind": "float", "value": float(found[0]), "step": float(f"1e{last_digit}")}


def numbered(path: str, values: list[tuple[int, Node]]) -> dict[str, Node]:
    """Gives a text's values by their paths."""
    counts, found = collections.Counter[int](), {}
    for line, node in values:
        counts[line] += 1
        found[paths.in_text(path, line, counts[line])] = node
    return found


def first_change(left: Text, right: Text) -> Change | None:
    """Finds where the words of two texts first differ. Spacing and values do not count."""
    if _template(left) == _template(right):  # a long list may wrap at other places
        return None
    values = 0
    for ours, theirs in itertools.zip_longest(left.lines, right.lines, fillvalue=_NO_LINE):
        if ours.template != theirs.template:
            break
        values += ours.template.count(SLOT)
    only_ours, only_theirs = ours.words - theirs.words, theirs.words - ours.words
    if only_ours and only_theirs:
        is_users = only_ours <= left.users_words or only_theirs <= right.users_words
    else:  # one side may only have added a framework's words, or a notice of another package
        is_users = only_ours | only_theirs <= left.users_words | right.users_words
    return Change(ours.written[:MAX_EXCERPT], theirs.written[:MAX_EXCERPT], values, is_users)


def _template(text: Text) -> str:
    return "".join(line.template for line in text.lines)


def trimmed(port: Text, reference: Text) -> Text:
    """Drops a port's own lines that have no values, if it then reads like the reference."""
    wanted = [line.template for line in reference.lines]
    known = set(wanted)
    kept = [line for line in port.lines if SLOT in line.template or line.template in known]
    return port._replace(lines=kept) if [line.template for line in kept] == wanted else port


def differ_in_digits(a: Node, b: Node) -> bool:
    """Says whether two floats of texts may be one number, rounded to other digits."""
    steps = a.get("step", 0), b.get("step", 0)
    if steps[0] == steps[1] or {a["kind"], b["kind"]} != {"float"}:
        return False
    return bool(1e-5 < abs(a["value"] - b["value"]) <= max(steps) / 2)
