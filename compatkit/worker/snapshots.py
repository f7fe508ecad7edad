"""What the user's modules hold, to tell whether a fresh import gives what the caller has."""

from __future__ import annotations

import itertools
import sys
import types
import zlib
from collections.abc import Iterator
from typing import Any

from .frames import is_users
from .objects import own_attributes
from .values import children

Snapshot = dict[str, dict[str, int]]
"""By module, a checksum of each setting and function, under a path such as `config.LR`."""

_PLAIN = (bool, int, float, str, type(None))
_MAX_DEPTH, _MAX_MEMBERS = 3, 200


def take(names: list[str]) -> Snapshot:
    """Of these modules, and of the user's other modules that they use."""
    found: Snapshot = {}
    waiting = list(names)
    for name in waiting:
        module = sys.modules.get(name)
        if name in found or name == "__main__" or not (module and is_users(module)):
            continue
        # pytest compiles something other than the file.
        members = {} if "@pytest_ar" in vars(module) else dict(vars(module))
        found[name] = {
            path: zlib.crc32(ascii(value).encode())
            for key, member in members.items()
            if not key.startswith("_") or isinstance(member, types.FunctionType)
            for path, value in _plain_parts(member, f"{name}.{key}", 0)
        }
        for member in members.values():
            if isinstance(member, types.ModuleType):
                waiting.append(member.__name__)
            elif isinstance(member, (type, types.FunctionType)):
                waiting.append(member.__module__)
    return found


def first_change(theirs: Snapshot) -> str | None:
    """The path of something that this process has imported, and that is not as in `theirs`."""
    for name, ours in take(list(theirs)).items():
        for path, checksum in theirs.get(name, {}).items():
            if ours.get(path, checksum) != checksum:
                return path.partition(" ")[0]
    return None


def _plain_parts(value: Any, path: str, depth: int) -> Iterator[tuple[str, object]]:
    if type(value) in _PLAIN:
        yield path, value
    elif isinstance(value, types.FunctionType) and is_users(value):
        yield f"{path} in {sys.implementation.cache_tag}", _instructions(value.__code__)
        yield from _plain_parts(value.__defaults__, f"{path} defaults", depth)
        yield from _plain_parts(vars(value).get("__wrapped__", ()), f"{path} inner", depth)
    elif depth < _MAX_DEPTH:
        is_class = isinstance(value, type) and is_users(value)
        attributes = vars(value) if is_class else own_attributes(value)
        members = children(value) if type(value) in (list, tuple, dict) else None
        if members:  # an empty one is a cache, which may have been filled since
            yield f"{path} length", len(members)
        for key, member in itertools.islice(members or attributes.items(), _MAX_MEMBERS):
            if type(key) in _PLAIN and (not str(key).startswith("_") or callable(member)):
                yield from _plain_parts(member, f"{path}.{key}", depth + 1)


def _instructions(code: types.CodeType) -> object:
    """Without line numbers, so that a new comment changes nothing."""
    constants = [
        _instructions(each) if isinstance(each, types.CodeType) else each
        for each in code.co_consts
        if not isinstance(each, frozenset)  # its order is not the same in two processes
    ]
    return code.co_code, code.co_names, constants
