"""The labels that name a case's values in tables, and the spellings that stand for one."""

from __future__ import annotations

import ast
import contextlib
import difflib
import math
import re
import types
from collections.abc import Collection
from typing import Any

from ..core.errors import UsageError
from ..preparing.inputs import pack
from . import wording

_BY_ADDRESS = re.compile(
    r"<(?:function |built-in method )?((?:\w|\.|<locals>|<lambda>){1,200})"
    r"[^<>]{0,200} at 0x[0-9a-fA-F]+>"
)
"""Python's default repr of a function or an object, which changes from run to run."""
_LIBRARY = re.compile(r"^(?:torch|paddle|numpy|np|math)\.(?=[\w.]+$)")
_SYNONYMS = {
    "half": "float16", "float": "float32", "double": "float64", "cfloat": "complex64",
    "cdouble": "complex128", "short": "int16", "int": "int32", "long": "int64",
    "bool_": "bool", "cuda": "gpu",
}  # fmt: skip


def label_of(value: Any) -> Any:
    """A plain, JSON-safe stand-in for a value in tables."""
    if isinstance(value, str):
        return str(value)
    packed = pack({"value": value})
    assert packed
    node = packed["values"]["value"]
    if node["kind"] == "tensor":
        return f"{node['dtype']}{node['shape']}"
    if node["kind"] in ("bool", "int", "dtype") or (
        node["kind"] == "float" and math.isfinite(value) and value
    ):
        return node["value"]
    if isinstance(value, types.ModuleType) or (callable(value) and hasattr(value, "__name__")):
        return value.__name__
    return wording.shorten(_BY_ADDRESS.sub(_name, " ".join(repr(value).split())), 60)


def _name(found: re.Match[str]) -> str:
    return found[1].rpartition(".")[2]


def usual_name(text: str) -> str:
    """ "int64" for "torch.long"."""
    name = _LIBRARY.sub("", text)
    return _SYNONYMS.get(name, name)


def _plain(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return [_plain(member) for member in value]
    if isinstance(value, float) and value.is_integer() and str(value) != "-0.0":
        return int(value)
    return usual_name(value) if isinstance(value, str) else value


def _meaning(label: str) -> str:
    """One text for the spellings of a value: (2, 3) and [2,3]; 1 and 1.0; long and torch.int64."""
    text = re.sub(r"^(?:torch|paddle)\.Size\((.*)\)$", r"\1", label.strip())
    with contextlib.suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return repr(_plain(ast.literal_eval(text)))
    return repr(usual_name("".join(text.split())))


def matching(value: Any, labels: Collection[str]) -> set[str]:
    """The labels that `value` stands for. One that is spelt exactly so wins."""
    spellings = [str(value)]
    if spellings[0] not in labels:
        with contextlib.suppress(UsageError):
            spellings.append(str(label_of(value)))
    if exact := [spelling for spelling in spellings if spelling in labels]:
        return {exact[0]}
    if value is int or value is float:  # as a dtype, not what torch.int and torch.float are
        spellings = [f"{value.__name__}64"]
    meant = set(map(_meaning, spellings))
    return {label for label in labels if _meaning(label) in meant}


def choices(given: object, known: Collection[str]) -> str:
    """What there is instead of `given`, with the likeliest first."""
    close = difflib.get_close_matches(usual_name(str(given)), known, 1)
    guess = f"Did you mean {close[0]}? " if close else ""
    return (
        f"{guess}There {'is' if len(known) == 1 else 'are'}: {wording.join(known or ['none'], 24)}."
    )
