"""Finds the data inside an object that is neither a tensor nor a container."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import enum
import io
import os
import re
import subprocess
import sys
import threading
import types
from multiprocessing.process import BaseProcess
from typing import Any

from .adapters.base import Adapter
from .files.python import Builtin
from .frames import FRAMEWORKS, is_layer_class, is_users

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
    return type(value).__module__.partition(".")[0] in FRAMEWORKS


def figure_of(value: Any) -> Any:
    """The matplotlib figure that a value is, or is a part of. None for anything else."""
    artists = sys.modules.get("matplotlib.artist")
    return value.figure if artists and isinstance(value, artists.Artist) else None


def is_machinery(value: Any) -> bool:
    """Whether it steers a program and holds none of its results, as a logger or a file does."""
    kind = type(value)
    if isinstance(value, _TASKS):
        return True
    is_listed = _MACHINERY.match(f"{kind.__module__}.{kind.__name__}")
    return bool(is_listed) and kind is not argparse.Namespace and not is_users(kind)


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
    """The attributes of a dataclass, a namespace, or a user's object that is no layer."""
    kind = type(value)
    if kind.__module__ == "builtins" or isinstance(value, (*_CODE, enum.Enum)):
        return {}
    if isinstance(value, (types.SimpleNamespace, argparse.Namespace)):
        return dict(vars(value))
    own = (is_users(kind) or dataclasses.is_dataclass(kind)) and not is_layer_class(kind)
    found = _attributes(value) if own else {}
    if isinstance(value, _TASKS):  # the user's subclass also has their private state
        return {name: each for name, each in found.items() if not name.startswith("_")}
    return found


def contents(value: Any, adapter: Adapter) -> dict[str, Any] | None:
    """An object's data by name, which is empty if it has none. None if it cannot be read."""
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
    if type(value).__module__.partition(".")[0] == "pandas" and hasattr(value, "index"):
        return _of_table(value)
    with contextlib.suppress(Exception):
        return _as_pickled(value)
    return None


def _of_table(table: Any) -> dict[str, Any]:
    """The index and columns of a DataFrame or a Series."""
    columns = table.items() if table.ndim == 2 else [("values", table)]
    named = {f"{at} {name}": each.to_numpy() for at, (name, each) in enumerate(columns)}
    return {"index": table.index.to_numpy(), **named}


def _as_pickled(value: Any) -> dict[str, Any]:
    """What pickle would save of an object."""
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):  # it is saved by its name
        return {}
    parts = zip(("arguments", "state", "items", "pairs"), reduced[1:])
    return {
        name: list(part) if name in ("items", "pairs") else part
        for name, part in parts
        if part is not None
    }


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
