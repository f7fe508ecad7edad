"""Reads and writes a capture's file: a ZIP archive of `capture.json`, and of each array's bytes.

docs/reference/models.md describes the format. Changing any type that `_Header` holds changes it.
"""

from __future__ import annotations

import dataclasses
import json
import weakref
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from ..core import storage
from ..core.errors import UsageError
from ..core.messages import Error
from ..core.wire import ITEMSIZE
from ..judge.models.recording import (
    END_TO_END,
    MODEL_OUTPUT,
    Boundary,
    Call,
    CallId,
    Conditions,
    Crossing,
    Recording,
    Settings,
)
from . import checkpoints
from .copies import is_numeric
from .frameworks import to_array
from .outline import Layer, Outline, Weight
from .store import Lazy, Store, Stored, TemporaryStore

FORMAT, VERSION = "compatkit-capture", 1
_HEADER = "capture.json"

Pass = Literal["forward", "backward", "backward at every layer"]


class Packed(msgspec.Struct, omit_defaults=True):
    """An input, or a part of one."""

    kind: Literal["tuple", "list", "dict", "tensor", "plain"]
    value: None | bool | int | float | str = None
    tensor: Stored | None = None
    keys: list[int | str] = []
    items: list[Packed] = []


@dataclasses.dataclass
class Contents:
    """All that a capture has. Its arrays are in `store`."""

    outline: Outline
    conditions: Conditions
    inputs: Packed | None
    """None if they hold something other than tensors, plain values and containers."""
    recordings: dict[tuple[Pass, str, bool], Recording]
    """By the kind of pass, the precision, and whether compilers were left on."""
    store: Store


def pack(value: Any, store: TemporaryStore) -> Packed | None:
    """Stores inputs, or gives None if they could not be made again without a pickle."""
    if is_numeric(value):
        return Packed("tensor", tensor=store.put(to_array(value)))
    if value is None or type(value) in (bool, int, float, str):
        return Packed("plain", value)
    is_dict = type(value) in (dict, OrderedDict) and all(type(key) in (int, str) for key in value)
    if not (is_dict or type(value) in (tuple, list)):
        return None
    items = [pack(each, store) for each in (value.values() if is_dict else value)]
    if not all(items):
        return None
    kind: Any = "dict" if is_dict else type(value).__name__
    return Packed(kind, keys=list(value) if is_dict else [], items=list(filter(None, items)))


def unpack(packed: Packed, store: Store) -> Any:
    """The inverse of `pack`, with arrays for tensors."""
    if packed.tensor:
        return store.load(packed.tensor)
    items = [unpack(each, store) for each in packed.items]
    made = {"tuple": tuple(items), "list": items, "dict": dict(zip(packed.keys, items))}
    return made.get(packed.kind, packed.value)


_Values = list[tuple[tuple[int | str, ...], Stored]]
_Setting = None | bool | int | float | str | tuple[int, ...]


class _Crossing(msgspec.Struct):
    at: Boundary
    values: _Values
    gradients: _Values


class _Run(msgspec.Struct):
    kind: Pass
    precision: str
    compiled: bool
    calls: list[tuple[CallId, Call]]
    crossings: list[_Crossing]
    settings: dict[str, tuple[str, str, dict[str, _Setting]]]
    random_calls: set[CallId]
    error: Error | None
    unfinished: list[CallId]
    unreadable: list[str]
    inputs_after: _Values
    weights: dict[str, Stored]
    gradients: dict[str, Stored]


class _Header(msgspec.Struct):
    format: str
    version: int
    conditions: Conditions
    layers: dict[str, Layer]
    weights: list[Weight]
    values: dict[str, Stored]
    inputs: Packed | None
    runs: list[_Run]

    def arrays(self) -> list[Stored]:
        found = [*self.values.values()]
        for run in self.runs:
            keyed = [e for at in run.crossings for e in (*at.values, *at.gradients)]
            found += [stored for _, stored in (*keyed, *run.inputs_after)]
            found += [*run.weights.values(), *run.gradients.values()]
        waiting = [self.inputs] if self.inputs else []
        for packed in waiting:
            waiting += packed.items
            found += [packed.tensor] if packed.tensor else []
        return [each for each in found if 0 not in each.shape]


def _entries(arrays: Mapping[Any, np.ndarray]) -> dict[Any, Stored]:
    return dict(arrays.entries) if isinstance(arrays, Lazy) else {}


def _to_run(key: tuple[Pass, str, bool], run: Recording) -> _Run:
    crossings = [
        _Crossing(at, [*_entries(each.values).items()], [*_entries(each.gradients).items()])
        for at, each in run.crossings.items()
    ]
    return _Run(
        *key,
        calls=list(run.calls.items()),
        crossings=crossings,
        settings=dict(run.settings),
        random_calls=run.random_calls,
        error=run.error,
        unfinished=run.unfinished,
        unreadable=run.unreadable,
        inputs_after=list(_entries(run.inputs_after).items()),
        weights=_entries(run.weights),
        gradients=_entries(run.gradients),
    )


def _from_run(run: _Run, store: Store) -> Recording:
    def lazy(entries: Any) -> Lazy[Any]:
        return Lazy(dict(entries), store.load)

    return Recording(
        calls=dict(run.calls),
        crossings={
            each.at: Crossing(time, lazy(each.values), gradients=lazy(each.gradients))
            for time, each in enumerate(run.crossings)
        },
        settings={name: Settings(*each) for name, each in run.settings.items()},
        random_calls=run.random_calls,
        error=run.error,
        unfinished=run.unfinished,
        unreadable=run.unreadable,
        inputs_after=lazy(run.inputs_after),
        weights=lazy(run.weights),
        gradients=lazy(run.gradients),
    )


def is_capture(path: Path) -> bool:
    """Says whether a file starts as a capture does, even if it is cut."""
    try:
        with path.open("rb") as file:
            return _HEADER.encode() in file.read(64)
    except OSError:
        return False


def write(path: Path, contents: Contents) -> None:
    """Writes the file, one array at a time."""
    if path.is_file() and path.stat().st_size and not is_capture(path):
        raise UsageError(f"{path} exists, and is no capture; give another name")
    outline = contents.outline
    runs = [_to_run(key, each) for key, each in contents.recordings.items()]
    described = outline.layers, outline.weights, _entries(outline.values)
    header = _Header(FORMAT, VERSION, contents.conditions, *described, contents.inputs, runs)
    with storage.replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        text = json.dumps(msgspec.to_builtins(header))  # msgspec would write infinity as null
        archive.writestr(_HEADER, text, zipfile.ZIP_DEFLATED)
        for address, stored in {each.address: each for each in header.arrays()}.items():
            archive.writestr(f"arrays/{address}", contents.store.data(stored))


class _Archive(Store):
    """An open file, whose checksums are tested as its arrays are read."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        file = path.open("rb", buffering=0)  # a buffer would go stale as a forked child reads
        weakref.finalize(self, file.close)
        self.path, self.members = path, zipfile.ZipFile(file)

    def _read(self, stored: Stored) -> bytes:
        try:
            return self.members.read(f"arrays/{stored.address}")
        except (zipfile.BadZipFile, EOFError, OSError) as error:
            raise _damaged(self.path, error) from None


def _damaged(path: Path, error: object) -> UsageError:
    return UsageError(f"{path} is damaged ({error}). Copy it again, or make the capture again.")


def read(path: Path) -> Contents:
    """Opens a capture. Raises UsageError unless it is whole, and this release can read it."""
    checkpoints.check_is_data(path)
    if not zipfile.is_zipfile(path):
        raise _no_capture(path)
    try:
        archive = _Archive(path)
        header = _read_header(archive)
        if spoilt := archive.members.testzip():
            raise ValueError(f"{spoilt} has a wrong checksum")
        for each in header.arrays():
            size = archive.members.getinfo(f"arrays/{each.address}").file_size
            if each.dtype not in ITEMSIZE or each.size != size:
                raise ValueError("an array has the wrong size")
        runs = {(e.kind, e.precision, e.compiled): _from_run(e, archive) for e in header.runs}
        if MODEL_OUTPUT not in runs["forward", END_TO_END.precision, False].crossings:
            raise ValueError("it has no output")
    except UsageError:
        raise
    except Exception as error:
        raise _damaged(path, error) from None
    values = Lazy(header.values, archive.load)
    outline = Outline(header.conditions.framework, header.weights, values, header.layers)
    return Contents(outline, header.conditions, header.inputs, runs, archive)


def _no_capture(path: Path) -> UsageError:
    return UsageError(
        f"{path} is no capture, which ck.capture(model, *inputs).save(path) writes. "
        "Load a checkpoint into its model, and an export with paddle.jit.load."
    )


def _read_header(archive: _Archive) -> _Header:
    if _HEADER not in archive.members.namelist():
        raise _no_capture(archive.path)
    data = json.loads(archive.members.read(_HEADER))
    if (version := data["version"]) != VERSION:
        raise UsageError(
            f"{archive.path} has format version {version!r}, and this compatkit reads version "
            f"{VERSION}. Upgrade compatkit."
        )
    return msgspec.convert(data, _Header)
