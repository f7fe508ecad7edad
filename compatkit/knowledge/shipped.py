"""The findings that ship with compatkit. Only those that are asked for are decoded."""

from __future__ import annotations

import functools
import json
import lzma
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from ..core.record import Record

SHIPPED = Path(__file__).with_name("findings.jsonl.xz")
_OP = re.compile(rb'"labels":\{"op":"([^"]+)"')


class Name(TypedDict):
    """One public API. Its key is its name under torch, such as "nn.LSTM" or "Tensor.view"."""

    paddle: str | None
    """Paddle's name for it, under paddle."""
    signatures: list[list[str] | None]
    defaults: list[str]
    """A sentence for each default that differs."""
    rejected: NotRequired[list[str]]
    """The keywords in torch's signature that Paddle does not take, if it was measured."""
    memory: NotRequired[list[str]]
    """If it has no finding: how its result lies otherwise in memory."""
    near: NotRequired[str]
    """If it is absent, what PaConvert writes it with."""
    op: NotRequired[str]
    """The op under which it was measured."""
    exercise: NotRequired[list[str]]
    """Code, and the source of an axis over which its result changes."""


@functools.cache
def _file() -> tuple[dict[str, Any], dict[str, list[bytes]]]:
    header, *lines = lzma.decompress(SHIPPED.read_bytes()).split(b"\n")[:-1]
    by_op = defaultdict(list)
    for line in lines:
        by_op[_OP.search(line)[1].decode()].append(line)  # type: ignore[index]
    return {k: v for k, v in json.loads(header).items() if k not in ("format", "version")}, by_op


def about() -> dict[str, Any]:
    return _file()[0]


def names() -> dict[str, Name]:
    found: dict[str, Name] = about()["names"]
    return found


def op_of(api: str) -> str:
    """Empty if it was not measured."""
    return names()[api].get("op", "") if api in names() else ""


@functools.cache
def findings_of(op: str) -> list[Record]:
    return [Record.from_dict(json.loads(line)) for line in _file()[1].get(op, ())]
