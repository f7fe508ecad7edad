"""Turns code as people paste or save it into plain Python, keeping every line's number."""

from __future__ import annotations

import ast
import codecs
import io
import re
import tokenize

from ..core.errors import UsageError
from ..core.syntax import parse
from .escapes import Escape, unescape

_MAY_BE_PASTED = re.compile(r"[\t\xa0\u3000\u200b\ufeff%!?]|>>>|```|~~~|In \[|pip |conda ")
"""Text without any of these is plain Python already, and need not be parsed."""
_STATEMENT = re.compile(r"^[^\S\n]*+[^\s#].*", re.M)
_FENCE = re.compile(r"\s*(```|~~~)")
_PROMPT = re.compile(r"\s*(>>>|\.\.\.:?|In \[\d*\]:)( |$)")
_DIVIDER = re.compile(r"[ \t]*+(?:#|//)?[ \t]*+---++[ \t]*+(paddle|numpy)[ \t-]*+", re.I)
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"), (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"),
)  # fmt: skip


def decode(data: bytes, name: str = "the snippet") -> str:
    """A file's text, by its byte-order mark, its coding line, or UTF-8."""
    encoding = next(
        (encoding for mark, encoding in _BYTE_ORDER_MARKS if data.startswith(mark)), None
    )
    try:
        lines = io.BytesIO(data.replace(b"\r", b"\n") if b"\n" not in data else data)
        return data.decode(encoding or tokenize.detect_encoding(lines.readline)[0])
    except (SyntaxError, UnicodeError) as error:
        raise UsageError(
            f"cannot read {name} ({error}). Save it as UTF-8, or start it with a line that "
            "names its encoding, such as '# coding: gbk'."
        ) from None


def normalise(code: str | bytes) -> str:
    """Text with one kind of line end and no byte-order mark, in any language."""
    if isinstance(code, bytes):
        code = decode(code)
    if not isinstance(code, str):
        raise UsageError(f"a snippet is source text, not {type(code).__name__}")
    return code.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def unfence(lines: list[str]) -> list[str]:
    """Blanks everything outside Markdown fences, if there are any."""
    if not any(map(_FENCE.match, lines)):
        return lines
    kept, inside = [], False
    for line in lines:
        fence = bool(_FENCE.match(line))
        kept.append(line if inside and not fence else "")
        inside ^= fence
    return kept if any(kept) else ["" if _FENCE.match(line) else line for line in lines]


def split_sides(text: str | bytes) -> tuple[str, dict[str, str]]:
    """The snippet, and the code under each `# --- paddle` or `# --- numpy` line.

    Each side is padded, so that its lines keep the numbers they have in the whole text.
    """
    text = normalise(text)
    if "---" not in text:
        return text, {}
    lines = text.split("\n")
    dividers = {
        at: m[1].lower() for at, line in enumerate(lines) if (m := _DIVIDER.fullmatch(line))
    }
    if not dividers:
        return text, {}
    strings = {
        range(node.lineno, node.end_lineno or 0)
        for node in ast.walk(parse(clean(text)) or ast.Pass())
        if isinstance(node, (ast.Constant, ast.JoinedStr))
    }
    starts = sorted(dividers.keys() - {at for string in strings for at in string})

    def between(start: int, end: int) -> str:
        return "\n".join(lines[start:end] + ([""] if end < len(lines) else []))

    sides: dict[str, str] = {}
    for at, end in zip(starts, [*starts[1:], len(lines)]):
        if (name := dividers[at]) in sides:
            raise UsageError(f"there are two '# --- {name}' lines")
        sides[name] = "\n" * (at + 1) + between(at + 1, end)
    return between(0, starts[0]) if starts else text, sides


def clean(code: str | bytes) -> str:
    """The code as plain Python, without prompts, fences, magics or an indent of the whole."""
    return tidy(code)[0]


def tidy(code: str | bytes) -> tuple[str, list[Escape]]:
    """What `clean` gives, and the magics that it took out. Code that parses is never changed."""
    code = normalise(code)
    first = _first_statement(code)
    if not _MAY_BE_PASTED.search(code) and not first.startswith(" "):
        return code, []
    if not _PROMPT.match(first):  # `In [1]: x = 1` parses, as an annotated assignment
        if parse(code):
            return code, []
        plain, escapes = unescape(code)
        if escapes and parse(plain):
            return plain, escapes
    return _tidy_pasted(code)


def _tidy_pasted(code: str) -> tuple[str, list[Escape]]:
    """Undoes what a web page or a terminal has done to the code, no more than it takes to parse."""
    lines = unfence(code.split("\n"))
    if _PROMPT.match(
        _first_statement("\n".join(lines))
    ):  # a transcript: the other lines are its output
        lines = [line[m.end() :] if (m := _PROMPT.match(line)) else "" for line in lines]
    text = "\n".join(lines)
    spaced = re.sub("[\xa0\u3000]", " ", re.sub("[\u200b\ufeff]", "", text))
    texts = (text, spaced, _expand_tabs(spaced, 4), _expand_tabs(spaced, 8))
    attempts = [(_dedent(plain), escapes) for plain, escapes in map(unescape, texts)]
    return next((attempt for attempt in attempts if parse(attempt[0])), attempts[1])


def _first_statement(text: str) -> str:
    """The first line that is neither blank nor a comment."""
    found = _STATEMENT.search(text)
    return found[0] if found else ""


def _expand_tabs(text: str, width: int) -> str:
    return re.sub(r"(?m)^[ \t]+", lambda match: match[0].expandtabs(width), text)


def _dedent(text: str) -> str:
    lines, first = text.split("\n"), _first_statement(text)
    margin = first[: len(first) - len(first.lstrip(" \t"))]
    return "\n".join(line.removeprefix(margin) for line in lines)


def torch_aliases(tree: ast.AST, *others: str) -> dict[str, str]:
    """The dotted name under torch, or under `others`, that each imported name stands for."""
    aliases, packages = {"torch": "torch"}, ("torch", *others)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            aliases.update({each.asname: each.name for each in node.names if each.asname})
        elif isinstance(node, ast.ImportFrom):
            aliases.update({n.asname or n.name: f"{node.module}.{n.name}" for n in node.names})
    return {name: full for name, full in aliases.items() if full.partition(".")[0] in packages}
