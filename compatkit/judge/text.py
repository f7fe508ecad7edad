"""Splits printed or saved text into its values and the words around them."""

from __future__ import annotations

import collections
import itertools
import re
from typing import NamedTuple

from ..core.messages import NONE, SLOT, Node
from ..views.wording import shorten

_VALUE = re.compile(
    rf"{SLOT}|\b(?:True|False)\b"
    r"|(?<![\w.])[-+]?(?:nan\b|inf\b|\d{1,300}(?:\.(\d{0,300}))?(?:e([-+]?\d{1,3}))?(?!\.?\d))"
)
_SPELLINGS = [
    (re.compile(r"(?<= at )0x[0-9a-fA-F]{9,}"), "address"),
    (re.compile(r"\b(?:torch|paddle)\.Size\(([^()]{0,200})\)"), r"\1"),
    (re.compile(r"\bpaddle\."), "torch."),
    (re.compile(r"Place\((?:cpu|gpu:\d+)\)|\b(?:cuda|gpu):\d+"), "cpu"),
]
"""What the frameworks write differently, and mean the same by."""
_GROUPED = re.compile(r"(?<![\d.,])\d{1,3}(?:[,_]\d{3}){3,}(?![.,]?\d)")
"""A long number, such as an address, in groups of three digits."""
_WORD = re.compile(r"[^\W\d]\w*")


class Text(NamedTuple):
    lines: list[str]
    """As they were written."""
    bare: list[str]
    """With a slot for each value, and no spaces."""
    words: list[set[str]]
    values: list[tuple[int, Node]]
    """Each with the number of its line."""
    users_words: set[str]


class Parting(NamedTuple):
    """The first lines whose words differ."""

    left: str
    right: str
    values: int
    """How many values come before them."""
    is_users: bool
    """Whether the user's code chose other words, rather than a framework its own."""


def _number(found: re.Match[str]) -> Node:
    if found[0] in ("True", "False"):
        return {"kind": "bool", "value": found[0] == "True", "step": 0}
    if found[0].lstrip("+-").isdigit():
        return {"kind": "int", "value": int(found[0]), "step": 0}
    digit = int(found[2] or 0) - len(found[1] or "")
    return {"kind": "float", "value": float(found[0]), "step": float(f"1e{digit}")}


def read(node: Node, version: str) -> Text:
    given = iter(node.get("values", ()))
    text = Text([], [], [], [], {"None", *node.get("words", ())})
    for number, line in enumerate(node["value"].split("\n"), 1):
        plain = line.replace(version, "version") if version else line
        for pattern, replacement in _SPELLINGS:
            plain = pattern.sub(replacement, plain)
        plain = _GROUPED.sub(lambda found: re.sub("[,_]", "", found[0]), plain)
        for found in _VALUE.finditer(plain):
            text.values.append((number, next(given, NONE) if found[0] == SLOT else _number(found)))
        if bare := _VALUE.sub(SLOT, plain).strip():
            text.lines.append(line)
            text.bare.append("".join(bare.split()))
            text.words.append(set(_WORD.findall(bare)))
    return text


def numbered(path: str, values: list[tuple[int, Node]]) -> dict[str, Node]:
    """A text's values by their paths: "print 3", and "print 3.2" for that line's second."""
    counts, found = collections.Counter[int](), {}
    for line, node in values:
        counts[line] += 1
        name = f"print {line}" if path == "print" else f"{path} line {line}"
        found[name if counts[line] == 1 else f"{name}.{counts[line]}"] = node
    return found


def parting(left: Text, right: Text) -> Parting | None:
    """None if they differ in spacing and values alone; a long list may wrap at other places."""
    if "".join(left.bare) == "".join(right.bare):
        return None
    pairs = itertools.zip_longest(left.bare, right.bare)
    at = next(at for at, (ours, theirs) in enumerate(pairs) if ours != theirs)
    lines = [shorten("".join(t.lines[at : at + 1]).replace(SLOT, "…"), 80) for t in (left, right)]
    words = [set[str]().union(*t.words[at : at + 1]) for t in (left, right)]
    is_users = words[0] - words[1] <= left.users_words or words[1] - words[0] <= right.users_words
    # One side may only have added a framework's words, or a notice of another package.
    if not (words[0] - words[1] and words[1] - words[0]):
        is_users = words[0] ^ words[1] <= left.users_words | right.users_words
    return Parting(lines[0], lines[1], "".join(left.bare[:at]).count(SLOT), is_users)


def without_extras(text: Text, model: Text) -> Text:
    """Without the lines of mere words that `model` lacks, if it then reads like `model`."""
    known = set(model.bare)
    kept = [line for line in text.bare if SLOT in line or line in known]
    return text._replace(bare=kept) if kept == model.bare else text


def rounds_to(a: Node, b: Node) -> bool:
    """Whether two numbers that were written with other digits may be the same number."""
    steps = a.get("step", 0), b.get("step", 0)
    if steps[0] == steps[1] or {a["kind"], b["kind"]} != {"float"}:
        return False
    return bool(1e-5 < abs(a["value"] - b["value"]) <= max(steps) / 2)
