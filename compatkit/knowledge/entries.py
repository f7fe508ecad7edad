"""Reads the entries in `topics/*.toml`: each API's spellings, samples and causes."""

from __future__ import annotations

import functools
import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import shipped
from .remedy import Remedy, apis_in
from .renames import counterpart
from .spellings import Spelling

TOPICS = Path(__file__).with_name("topics")


@dataclass
class Entry:
    """What is written down of one API."""

    spellings: list[Spelling] = field(default_factory=list)
    """Paddle's own ways to say a call, the best first."""
    names: list[Remedy] = field(default_factory=list)
    """Names in Paddle that take torch's arguments as they are."""
    samples: list[dict[str, Any]] = field(default_factory=list)
    """Calls for the atlas, beyond those of torch's own tests."""
    causes: dict[str, str] = field(default_factory=dict)
    """By a finding's key."""


def _add_spelling(entry: Entry, api: str, choice: str, written: dict[str, Any]) -> None:
    fields = dict(written)
    paddle = " ".join(re.sub(r"\{(n|name)\}", choice, fields.pop("paddle")).split())
    torch, only = " ".join(fields.pop("torch", "-").split()), fields.pop("only", "True")
    unless = tuple(name for name, _ in apis_in(fields.pop("unless", "")))
    remedy = Remedy(paddle, (api,), **fields)
    if torch == "-":
        entry.names.append(remedy)
    else:
        entry.spellings.append(Spelling(remedy, torch, paddle, only, unless))


@functools.cache
def entries() -> dict[str, Entry]:
    """Every entry, by its API's name under torch. A table may name several APIs."""
    found: dict[str, Entry] = defaultdict(Entry)
    for path in sorted(TOPICS.glob("*.toml")):
        for names, table in tomllib.loads(path.read_text("utf-8")).items():
            if unknown := table.keys() - {"spellings", "samples", "causes"}:
                raise ValueError(f"{path.name}: the entry {names!r} has the key {min(unknown)!r}")
            for api, choice in apis_in(names):
                for written in table.get("spellings", ()):
                    _add_spelling(found[api], api, choice, written)
                found[api].samples += table.get("samples", ())
                found[api].causes |= table.get("causes", {})
    return dict(found)


def entry(api: str) -> Entry:
    """An empty one if nothing is written down."""
    return entries().get(api) or Entry()


def spellings_of(api: str) -> list[Spelling]:
    """A method also has those of its function."""
    names = dict.fromkeys([api, api.removeprefix("Tensor.")])
    return [each for name in names for each in entry(name).spellings]


@functools.cache
def paddles_keywords(api: str, setting: str, value: Any) -> str:
    """What to write in Paddle's class for a setting of torch's, such as "exclusive=False"."""
    for spelling in entry(api).spellings:
        if found := spelling.keywords_for(setting, value):
            return ", ".join(found)
    name = shipped.names().get(api)
    theirs = [each.partition("=")[0] for each in name and name["signatures"][1] or ()]
    keyword = counterpart(api, setting, theirs)
    return f"{keyword}={value!r}" if keyword else ""
