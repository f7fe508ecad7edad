"""Short, repeatable words for values and errors. Nothing here depends on the machine."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import Any

from ..core.messages import SLOT, Error, Node

DIGITS = 5
"""Significant digits shown, few enough to hide float32's rounding noise."""

_NOISE = re.compile(
    r"(\[Hint:|\(at /|\(at \.\./|\nException raised from|\nC\+\+ Traceback).*", re.S
)


def number(value: Any, digits: int = DIGITS) -> str:
    """Writes a number to so many significant digits. A float always reads as one."""
    if isinstance(value, complex):
        imaginary = number(value.imag, digits).removesuffix(".0")
        sign = "" if imaginary.startswith("-") else "+"
        return f"{number(value.real, digits).removesuffix('.0')}{sign}{imaginary}j"
    if not isinstance(value, float):
        return str(value) if abs(value) < 10**40 else f"an int of {value.bit_length()} bits"
    if value.is_integer() and abs(value) < 1e7:
        return str(value)
    text = f"{value:.{digits}g}"
    return text + ".0" if text.lstrip("-").isdigit() else text


def exact(element: Any) -> str:
    """An array's element, with the digits that it takes to get the same element back."""
    return str(element if element.dtype.kind in "biufc" else float(element)).strip("()")


def digits_to_tell(a: Any, b: Any) -> int:
    """The fewest significant digits at which two differing numbers read differently."""
    return next((n for n in range(DIGITS, 17) if number(a, n) != number(b, n)), 17)


def shorten(text: str, width: int) -> str:
    """Cuts a text to this width, with an ellipsis."""
    return text if len(text) <= width else text[: width - 1] + "…"


def one_line(code: str, width: int = 100) -> str:
    """A snippet on one line. Its end is kept, since that is where the call is."""
    line = "; ".join(filter(None, map(str.strip, code.split("\n"))))
    return line if len(line) <= width else "…" + line[1 - width :]


def join(words: Iterable[str], most: int = 6, last: str = "and") -> str:
    """Lists words as "a, b and c", and only counts those beyond `most`."""
    *rest, final = listed = list(words)
    if len(listed) > most:
        return f"{', '.join(listed[:most])} {last} {len(listed) - most} more"
    return f"{', '.join(rest)} {last} {final}" if rest else final


def count(amount: int, noun: str) -> str:
    """Writes "1 case" or "1,200 cases"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def kind_of(node: Node) -> str:
    """Names a value's kind, such as "float32[2, 3]", "tuple of 2" or "int"."""
    kind = node["kind"]
    if kind == "tensor":
        return f"{node['sparse'] + ' ' if 'sparse' in node else ''}{node['dtype']}{node['shape']}"
    if kind in ("sequence", "dict"):
        return f"{node.get('container', 'dict')} of {len(node['items'])}"
    return str(node["value"] if kind == "opaque" else kind)


def plain(node: Node, digits: int = DIGITS) -> str:
    """The value of a node that is no tensor and no container."""
    if node["kind"] in ("int", "float", "complex"):
        return number(node["value"], digits)
    value = node.get("value", node["kind"])
    quoted = node["kind"] in ("str", "bytes", "text")
    return shorten((repr(value) if quoted else str(value)).replace(SLOT, "…"), 200)


def error_sentence(error: Error) -> str:
    """An error's type and its first sentence, without hints, paths and addresses."""
    return _sentence(error["type"], error["message"])


@functools.lru_cache(256)
def _sentence(kind: str, message: str) -> str:
    message = message.rpartition("Error Message Summary:\n----------------------")[2]
    message = " ".join(_NOISE.sub("", message).split())
    message = re.split(r"(?<=[\w)\]'`]{2}[.!?]) (?=[A-Z])", message, maxsplit=1)[0]
    message = re.sub(r"0x[0-9a-f]{6,}", "0x…", re.sub(r" \((/|[A-Z]:\\)[^)]{0,400}\)", "", message))
    return shorten(f"{kind}: {message}" if message else kind, 240)
