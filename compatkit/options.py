"""The flags and the cell layout that the magics and the command line share."""

from __future__ import annotations

import argparse
import re
from typing import Any

from .model.errors import UsageError
from .model.snippets import normalise

_DIVIDER = re.compile(r"^[ \t]*(?:#|//)?[ \t]*---+[ \t]*(paddle|numpy)[ \t-]*$", re.M | re.I)
_PASSED = ("rtol", "atol", "grad", "strict", "timeout", "tf32")


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-t",
        "--targets",
        action="append",
        help="such as torch,paddle:static,paddle=/env/bin/python",
    )
    add("--rtol", type=float, help="relative tolerance for floats")
    add("--atol", type=float, help="absolute tolerance for floats")
    add("--timeout", type=float, help="seconds after which a side counts as hanging")
    for flag, words in {
        "--grad": "compare gradients too",
        "--strict": "let notes count as differences",
        "--tf32": "allow TF32 on a GPU",
    }.items():
        add(flag, action="store_true", default=None, help=words)


def read_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `compare`: only those that were given."""
    options = {name: value for name in _PASSED if (value := getattr(arguments, name)) is not None}
    if arguments.targets:
        options["targets"] = [
            name for each in arguments.targets for name in each.split(",") if name
        ]
    return options


def split_sides(text: str | bytes) -> tuple[str, dict[str, str]]:
    """The snippet, and the code under each `# --- paddle` or `# --- numpy` line.

    Each side is padded, so that its lines keep the numbers they have in the whole text.
    """
    text = normalise(text)
    dividers = list(_DIVIDER.finditer(text))
    starts = [*(divider.start() for divider in dividers), len(text)]
    sides: dict[str, str] = {}
    for divider, end in zip(dividers, starts[1:]):
        if (name := divider[1].lower()) in sides:
            raise UsageError(f"there are two '# --- {name}' lines")
        sides[name] = "\n" * text.count("\n", 0, divider.end()) + text[divider.end() : end]
    return text[: starts[0]], sides
