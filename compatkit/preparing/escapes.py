"""Takes IPython's own syntax out of a cell: magics, `!` commands and `?`. No line moves."""

from __future__ import annotations

import re
from typing import NamedTuple

_WRAPPERS = {
    "time": "", "timeit": "nrpv", "prun": "DlsT", "lprun": "fmDTu", "mprun": "fT", "memit": "rti",
}  # fmt: skip
"""The magics that run the Python after them, each with its flags that take a value."""

_FOREIGN = {
    "!", "R", "answer", "bash", "cmd", "compare_cpp", "cython", "file", "html", "javascript", "js",
    "latex", "markdown", "perl", "pypy", "python", "python2", "python3", "ruby", "script", "sh",
    "shell", "sql", "svg", "sx", "system", "writefile",
}  # fmt: skip
"""The cell magics whose body the kernel does not run. Any other may wrap code that matters."""

_ESCAPE = re.compile(
    r"""(?P<indent>[ \t]*+)(?:
        %{0,2}[\w.*\[\]-]++\?\??[ \t]*+$ | \? | (?:pip|conda)\ ++(?:(?:un)?install|list|show)\b
        | %%(?P<cell>!|\w++)
        | (?P<target>[\w.,*\[\] \t]++=[ \t]*+)?(?:!(?!=)|%(?P<line>[^\W\d]\w*+))
    )""",
    re.X | re.M,
)
_REST = re.compile(r"(?:\\\n|[^\n])*+")
_TOKEN = re.compile(
    r"""\#[^\n]*+ | \\\n | [^\s'"]
    | (?P<long>'''|\"\"\")(?:\\.|(?!(?P=long)).)*+(?P=long)?
    | (?P<short>['"])(?:\\.|(?!(?P=short))[^\n])*+(?P=short)?
    | \n""",
    re.X | re.S,
)


class Escape(NamedTuple):
    """A magic or a command that was taken out of the code."""

    line: int
    text: str
    unwrapped: bool
    """Whether the Python that it wraps was kept."""


def _statement_end(code: str, start: int) -> tuple[int, str]:
    """Where the logical line at `start` ends, and its last token.

    `tokenize` cannot do this, as it gives up on the indentation of pasted code.
    """
    depth, last = 0, ""
    for token in _TOKEN.finditer(code, start):
        text = token[0]
        if text == "\n" and depth <= 0:
            return token.end(), last
        depth += (text in ("(", "[", "{")) - (text in (")", "]", "}"))
        if text[0] not in "#\n":
            last = text
    return len(code), last


def _after_flags(code: str, start: int, magic: str) -> int:
    """Where the Python begins that follows a magic and its flags."""
    valued = rf"-[a-z]*?[{flags}][ \t]*+\S++|" if (flags := _WRAPPERS[magic]) else ""
    plain = r"--no-raise-error" if magic == "time" else r"-[a-z]++(?!\S)"
    found = re.compile(rf"(?:[ \t]++(?:{valued}{plain}))*+[ \t]*+(?:\\\n[ \t]*+)?")
    return _end(found, code, start)


def _end(pattern: re.Pattern[str], code: str, start: int) -> int:
    found = pattern.match(code, start)
    return found.end() if found else start


def unescape(code: str) -> tuple[str, list[Escape]]:
    """`code` as plain Python, and what was taken out of it."""
    parts: list[str] = []
    escapes: list[Escape] = []
    at, line, last = 0, 1, ""
    while at < len(code):
        start, head = at, ""
        if found := _ESCAPE.match(code, at):
            magic, end = found["cell"] or found["line"], _end(_REST, code, at)
            if magic in _FOREIGN and found["cell"]:
                if last:  # among other pasted cells, nothing tells where this one ends
                    return "".join(parts) + code[at:], escapes
                end = len(code)
            at = _after_flags(code, found.end(), magic) if magic in _WRAPPERS else end
            if _ESCAPE.match(code, at) and at < end:
                at = end
            if at < end:
                # Only `%time` hands the value of its statement on.
                head = found["indent"] + (found["target"] or "" if magic == "time" else "")
            elif last == ":":
                head, last = found["indent"] + "pass", "pass"
            unwrapped = at < end or bool(found["cell"] and magic not in _FOREIGN)
            text = f"{'%%' if found['cell'] else '%'}{magic}" if unwrapped else code[start:end]
            escapes.append(Escape(line, text.strip().partition("\n")[0], unwrapped))
        end, token = _statement_end(code, at)
        last = token or last
        parts += [head, code[at:end], "\n" * code.count("\n", start, at)]
        at, line = end, line + code.count("\n", start, end)
    return "".join(parts), escapes
