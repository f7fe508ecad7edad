"""Finds the messages to translate in Markdown, and in the call of a quiz or an exercise.

Each function takes `say`, which gives a message's translation. A `say` that records what it is
asked lists the messages, so extracting and translating cannot disagree.
"""

from __future__ import annotations

import ast
import itertools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ..core.syntax import parse
from .files import SOLUTIONS

Say = Callable[[str], str]

_MARKDOWN = MarkdownIt("commonmark").enable("table")
_WORD = re.compile("[A-Za-z]{2}")
_PROSE_ARGUMENTS = ("question", "why", "choices", "task", "hints")


def _has_words(token: Token) -> bool:
    """Whether a piece of Markdown is more than code and numbers."""
    children = token.children or ()
    return any(each.type in ("text", "image") and _WORD.search(each.content) for each in children)


def headings(text: str) -> list[str]:
    """The headings of some Markdown, without their `#`."""
    tokens = itertools.pairwise(_MARKDOWN.parse(text))
    return [inside.content for opening, inside in tokens if opening.type == "heading_open"]


def in_markdown(text: str, say: Say) -> str:
    """Translates each heading, paragraph, list item and table cell. Code blocks stay."""
    starts = [0, *(newline.end() for newline in re.finditer("\n", text))]
    pieces: list[str] = []
    done = 0
    for token in _MARKDOWN.parse(text):
        if token.type != "inline" or not token.map:
            continue
        # The parser has taken out the marks of quotes, and a table's backslash before `|`.
        words = (re.escape(word).replace(r"\|", r"\\?\|") for word in token.content.split())
        found = re.compile(r"[\s>]+".join(words)).search(text, max(done, starts[token.map[0]]))
        if not found:
            continue
        message = " ".join(re.sub(r"\n[\s>]*", " ", found[0]).split())
        translation = say(message) if _has_words(token) else message
        pieces += text[done : found.start()], found[0] if translation == message else translation
        done = found.end()
    return "".join(pieces) + text[done:]


def _prose_arguments(tree: ast.AST) -> Iterator[ast.expr]:
    """The expressions that hold a quiz's or an exercise's own words, in the source's order."""
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and ast.unparse(call.func) in ("ck.quiz", "ck.exercise"):
            for value in (each.value for each in call.keywords if each.arg in _PROSE_ARGUMENTS):
                if isinstance(value, ast.Dict):
                    yield from filter(None, value.keys)
                elif isinstance(value, ast.List):
                    yield from value.elts
                else:
                    yield value


def read_message(path: Path) -> str:
    """The paragraph in one of the course's text files."""
    return " ".join(path.read_text("utf-8").split())


def _translated_argument(node: ast.expr, say: Say, language: str) -> str | None:
    """The source that gives an argument in another language, or None if it stays as it is."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and _WORD.search(node.value):
        translation = say(node.value)
        return json.dumps(translation, ensure_ascii=False) if translation != node.value else None
    named = re.fullmatch(r"ck\.SOLUTIONS / '(.*)'", ast.unparse(node))
    if named and (SOLUTIONS / named[1]).is_file():
        message = read_message(SOLUTIONS / named[1])
        if say(message) != message:  # it is looked up as the cell runs, to stay out of the source
            return f'ck.translated(ck.SOLUTIONS / "{named[1]}", "{language}")'
    return None


def in_code(source: str, say: Say, language: str) -> str:
    """Translates the question, choices, reason, task and hints in a cell. Other code stays."""
    tree, data = parse(source), source.encode()  # the tree counts bytes
    starts = [0, *(newline.end() for newline in re.finditer(b"\n", data))]
    edits = []
    for node in _prose_arguments(tree) if tree else ():
        new = _translated_argument(node, say, language)
        if new and node.end_lineno and node.end_col_offset:
            start = starts[node.lineno - 1] + node.col_offset
            edits.append((start, starts[node.end_lineno - 1] + node.end_col_offset, new))
    for start, end, new in sorted(edits, reverse=True):
        data = data[:start] + new.encode() + data[end:]
    return data.decode()
