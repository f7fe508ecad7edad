"""Turns text, a script or a notebook into the code that each side runs."""

from __future__ import annotations

import os
import textwrap
from pathlib import Path
from typing import NamedTuple

from ..core.errors import UsageError
from ..core.lines import Spans, place
from . import notebooks
from .escapes import Escape
from .snippets import decode, normalise, split_sides, tidy, unfence

Code = str | bytes | os.PathLike[str]
_MAX_LISTED, _MAX_WIDTH = 6, 40


class Source(NamedTuple):
    """The code for one side, and where it came from."""

    code: str
    spans: Spans
    escapes: list[tuple[int, Escape]]
    """The magics and commands that were taken out, each after the number of its cell."""


def read_bytes(path: os.PathLike[str]) -> bytes:
    """A file's content. Raises UsageError if it cannot be read."""
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _text(text: str | bytes, language: str) -> Source:
    if language == "cpp":
        return Source(textwrap.dedent("\n".join(unfence(normalise(text).split("\n")))), [], [])
    code, escapes = tidy(text)
    return Source(code, [], [(0, escape) for escape in escapes])


def _notebook(path: os.PathLike[str]) -> dict[str, Source]:
    """Reads a notebook. A `# ---` line divides only its own cell; other cells are common."""
    cells = notebooks.code_cells(read_bytes(path), path)
    split = {number: split_sides(text) for number, text in cells.items()}
    names = dict.fromkeys(["", *(name for _, sides in split.values() for name in sides)])
    return {
        name: Source(
            *notebooks.join({n: sides.get(name, code) for n, (code, sides) in split.items()})
        )
        for name in names
    }


def read(code: Code, language: str) -> dict[str, Source]:
    """The snippet under "", and each hand-written side in it under its framework."""
    if isinstance(code, os.PathLike):
        if Path(code).suffix.lower() == ".ipynb":
            return _notebook(code)
        code = decode(read_bytes(code), os.fspath(code))
    snippet, sides = split_sides(code)
    return {name: _text(text, language) for name, text in {"": snippet, **sides}.items()}


def read_side(code: Code, framework: str, language: str) -> Source:
    """The hand-written code for a framework. Of a file with several sides, it is that side."""
    if isinstance(code, os.PathLike):
        found = read(code, language)
        return found.get(framework, found[""])
    return _text(code, language)


def remarks(sources: dict[str, Source]) -> tuple[str, ...]:
    """Sentences on the magics and commands that did not run."""
    if not any(source.escapes for source in sources.values()):
        return ()
    groups: dict[bool, list[str]] = {False: [], True: []}
    common = set(sources[""].escapes)
    for name, source in sources.items():
        for cell, escape in source.escapes:
            if not name or (cell, escape) not in common:
                text = escape.text[:_MAX_WIDTH] + ("…" if escape.text[_MAX_WIDTH:] else "")
                side = f" of the {name} side" if name else ""
                where = place([[1, cell, 1]], escape.line)
                groups[escape.unwrapped].append(f"`{text}` ({where}{side})")
    sentences = []
    for found, words in (
        (groups[False], "Skipped as not Python, and never run: {}."),
        (groups[True], "Skipped the magic, and ran the Python that it wraps once: {}."),
    ):
        if found:
            more = f" and {len(found) - _MAX_LISTED} more" if found[_MAX_LISTED:] else ""
            sentences.append(words.format(", ".join(found[:_MAX_LISTED]) + more))
    return tuple(sentences)
