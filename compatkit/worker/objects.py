"""The data inside an object that is neither a tensor nor a container."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import enum
import io
import os
import re
import subprocess
import threading
import types
from multiprocessing.process import BaseProcess
from typing import Any

import numpy as np

from .adapters.base import Adapter
from .files.python import Builtin
from .frames import is_users

_MACHINERY = re.compile(
    r"(logging|argparse|_?thread(ing)?|unittest|contextlib|tempfile|typing|weakref|tqdm|_?random"
    r"|numpy\.random|__future__|concurrent|_?io|(torch|paddle)\.(optim|amp|autograd)\w*"
    r"|_?socket|selectors|multiprocessing\.(pool|queues|connection|synchronize)"
    r"|h5py|sqlite3|shelve|cv2\.Video\w+|[\w.]+\.(safe_open|NpzFile))"
    r"(\.|$)"
)
"""The modules and classes of objects that steer a program and hold none of its results."""
_TASKS = (threading.Thread, BaseProcess, subprocess.Popen)
_CODE = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, type, types.ModuleType)
_DESCRIPTORS = (property, staticmethod, classmethod, types.GetSetDescriptorType, re.Pattern)


def is_frameworks(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] in ("torch", "paddle")


def is_machinery(value: Any) -> bool:
    kind = type(value)
    steers = _MACHINERY.match(f"{kind.__module__}.{kind.__name__}") or isinstance(value, _TASKS)
    return bool(steers) and kind is not argparse.Namespace


def _attributes(value: Any) -> dict[str, Any]:
    slots = (
        name
        for kind in type(value).__mro__
        for name, member in vars(kind).items()
        if isinstance(member, types.MemberDescriptorType) and "__slots__" in vars(kind)
    )
    found = {name: getattr(value, name, None) for name in slots}
    return {**found, **getattr(value, "__dict__", {})}


def own_attributes(value: Any) -> dict[str, Any]:
    """Those of a dataclass, a namespace, or an object of the user's own class that is no layer."""
    kind = type(value)
    if kind.__module__ == "builtins" or isinstance(value, (*_CODE, enum.Enum)):
        return {}
    if isinstance(value, (types.SimpleNamespace, argparse.Namespace)):
        return dict(vars(value))
    own = (is_users(kind) or dataclasses.is_dataclass(kind)) and not hasattr(kind, "forward")
    found = _attributes(value) if own else {}
    if isinstance(value, _TASKS):  # the user's subclass also has their private state
        return {name: each for name, each in found.items() if not name.startswith("_")}
    return found


def contents(value: Any, adapter: Adapter) -> dict[str, Any] | None:
    """Its data by name, which is empty if it has none. None if it cannot be read."""
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    if isinstance(value, _CODE):
        return _of_code(value) if is_users(value) else {}
    if isinstance(value, adapter.module_types):
        return _of_layer(value, adapter)
    if isinstance(value, (enum.Enum, os.PathLike, BaseException)):
        return {"text": str(value)}
    if isinstance(value, (io.StringIO, io.BytesIO)) and not value.closed:
        return {"text": value.getvalue()} if isinstance(value, io.StringIO) else None
    if isinstance(value, types.GeneratorType):  # running it on would be our doing
        return None if value.gi_frame else {}
    if found := own_attributes(value):
        return found
    if isinstance(value, (*_DESCRIPTORS, Builtin)) or is_machinery(value):
        return {}
    if is_frameworks(value):
        return _of_framework(value, adapter)
    if package in ("matplotlib", "mpl_toolkits"):
        return _of_plot(value)
    if package == "pandas" and hasattr(value, "index"):
        columns = value.items() if value.ndim == 2 else [("values", value)]
        named = {f"{at} {name}": each.to_numpy() for at, (name, each) in enumerate(columns)}
        return {"index": value.index.to_numpy(), **named}
    with contextlib.suppress(Exception):  # what pickle would save
        reduced = value.__reduce_ex__(4)
        parts = () if isinstance(reduced, str) else reduced[1:5]
        parts = [list(each) if at > 1 and each else each for at, each in enumerate(parts)]
        named = dict(zip(("arguments", "state", "items", "pairs"), parts))
        return {name: part for name, part in named.items() if part is not None}
    return None


def _of_code(value: Any) -> dict[str, Any]:
    """What a module, class or function of the user's has stored."""
    found = {name: each for name, each in vars(value).items() if not name.startswith("_")}
    if isinstance(value, types.FunctionType):
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or ()):
            with contextlib.suppress(ValueError):  # an empty cell
                found[name] = cell.cell_contents
    skipped = (*_CODE, types.MemberDescriptorType, enum.Enum)
    return {name: each for name, each in found.items() if not isinstance(each, skipped)}


def _of_layer(module: Any, adapter: Adapter) -> dict[str, Any]:
    """What the user's own layers keep beside their weights, which are compared by themselves."""
    apart = (*adapter.tensor_types, *adapter.module_types)
    return {
        f"{path}.{name}".lstrip("."): member
        for path, layer in adapter.submodules(module)
        if is_users(type(layer))
        for name, member in vars(layer).items()
        if name not in adapter.layer_attributes and not isinstance(member, apart)
    }


def _of_framework(value: Any, adapter: Adapter) -> dict[str, Any]:
    """The tensors of a distribution or a data set."""

    def is_data(member: Any) -> bool:
        if isinstance(member, (tuple, list)):
            return any(map(is_data, member[:1]))
        return isinstance(member, adapter.tensor_types)

    inside = getattr(value, "__dict__", {}).items()
    return {
        name: each
        for name, each in inside
        if not name.startswith("_") and (is_data(each) or name in ("dataset", "base_dist"))
    }


def _of_plot(artist: Any) -> dict[str, Any]:
    """The numbers and words that a matplotlib figure, or a part of one, was given to draw."""
    getters = ("get_xydata", "get_array", "get_offsets", "get_height", "get_text", "get_title")
    found: dict[str, Any] = {}
    for getter in getters:
        with contextlib.suppress(AttributeError, TypeError):
            if (data := getattr(artist, getter)()) is not None:
                found[getter[4:]] = np.asarray(data) if hasattr(data, "shape") else data
    if hasattr(artist, "get_paths"):
        found["paths"] = [each.vertices for each in artist.get_paths()]
    groups = ("lines", "images", "collections", "patches", "texts")
    for name in ("axes",) if hasattr(artist, "savefig") else groups:
        if parts := list(getattr(artist, name, ())):
            found[name] = parts
    return found
