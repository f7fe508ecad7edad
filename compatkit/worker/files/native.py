"""Native code opens files without Python's help. This leads it to the private tree.

A relative path gets there by itself, once the working directory has been filled. An absolute path
gets there only through the functions that are listed here.
"""

from __future__ import annotations

import builtins
import ctypes
import importlib.machinery
import os
import sys
import types
from typing import Any

from ..frames import owner, owner_of
from ..patches import FOR_LIFE, Function
from .python import redirected
from .tree import TREE


def _like(lead: Function) -> Function:
    """Native functions are strict about types, so a path that was bytes stays bytes."""
    return lambda path: os.fsencode(lead(path)) if isinstance(path, bytes) else lead(path)


_READS, _UPDATES = _like(TREE.to_read), _like(TREE.to_write)
_REPLACES = _like(lambda path: TREE.to_write(path, keep=False))
_PATH_ARGUMENTS: dict[str, list[tuple[str, Function, int, str]]] = {
    # By module: the function, what it does to the file, and its argument's position and keyword.
    "torch._C": [
        ("PyTorchFileWriter.__init__", _REPLACES, 1, "file_name"),
        ("PyTorchFileReader.__init__", _READS, 1, ""),
        ("ScriptModule.save", _REPLACES, 1, "filename"),
        ("ScriptFunction.save", _REPLACES, 1, "filename"),
        ("import_ir_module", _READS, 1, ""),
    ],
    "torch": [
        ("UntypedStorage.from_file", _READS, 0, "filename"),
        ("from_file", _UPDATES, 0, "filename"),
    ],
    "paddle.base.libpaddle": [
        ("serialize_pir_program", _REPLACES, 1, "file_path"),
        ("deserialize_pir_program", _READS, 0, "file_path"),
        ("save_func", _REPLACES, 2, ""),
        ("load_func", _READS, 0, ""),
        ("save_combine_func", _REPLACES, 2, ""),
        ("load_combine_func", _READS, 0, ""),
        ("save_dense_tensor", _REPLACES, 1, ""),
        ("load_dense_tensor", _READS, 1, ""),
        ("AnalysisConfig.__init__", _READS, 1, ""),
        ("AnalysisConfig.__init__", _READS, 2, ""),
    ],
    "paddle": [("vision.ops.read_file", _READS, 0, "filename")],
    "safetensors._safetensors_rust": [
        ("serialize_file", _REPLACES, 1, "filename"),
        ("safe_open", _READS, 0, "filename"),
    ],
    "tokenizers.tokenizers": [
        ("Tokenizer.save", _REPLACES, 1, "path"),
        ("Tokenizer.from_file", _READS, 0, "path"),
    ],
    "cv2": [
        ("imwrite", _REPLACES, 0, "filename"),
        ("imread", _READS, 0, "filename"),
        ("VideoWriter", _REPLACES, 0, "filename"),
        ("VideoCapture", _READS, 0, "filename"),
    ],
    "h5py.h5f": [("create", _REPLACES, 0, "name")],
    "_gdbm": [("open", _UPDATES, 0, "")],
    "pyarrow.lib": [("memory_map", _READS, 0, "path")],
}
_native_packages: set[str] = set()


def install() -> None:
    FOR_LIFE.wrap(importlib.machinery.ExtensionFileLoader, "exec_module", _importing)
    FOR_LIFE.wrap(ctypes.CDLL, "__init__", redirected(_loading, 1, "name"))


def redirect(name: str, module: types.ModuleType) -> None:
    """Wraps the module's functions that take a path."""
    for dotted, lead, position, keyword in _PATH_ARGUMENTS.get(name, ()):
        *above, function = dotted.split(".")
        holder: Any = module
        for each in above:
            holder = getattr(holder, each, None)
        _wrap(holder, function, redirected(lead, position, keyword))
    if name in ("torch", "paddle") and _native_packages:
        FOR_LIFE.wrap(builtins, "__import__", _importing_again)
    if name == "h5py.h5f":
        _wrap(module, "open", _opening_hdf5)


def _wrap(holder: Any, name: str, around: Function) -> None:
    if isinstance(real := getattr(holder, name, None), type):  # a name for annotations, too
        relay = around(real)
        members = {each: getattr(real, each) for each in dir(real) if each[0] != "_"}
        members["__new__"] = lambda kind, *args, **kwargs: relay(*args, **kwargs)
        FOR_LIFE.set(holder, name, type(name, (), members))
    else:
        FOR_LIFE.wrap(holder, name, around)


def _opening_hdf5(real: Function) -> Function:
    def relay(name: Any, flags: int = 1, *args: Any, **kwargs: Any) -> Any:
        return real((_UPDATES if flags & 1 else _READS)(name), flags, *args, **kwargs)

    return relay


def _importing(real: Function) -> Function:
    def relay(loader: Any, module: types.ModuleType) -> None:
        real(loader, module)
        redirect(loader.name, module)
        is_loaded_by_all = loader.name.partition(".")[0] in ("numpy", "ml_dtypes")
        if owner_of(loader.path, loader.name) in ("user", "package") and not is_loaded_by_all:
            _native_packages.add(loader.name.partition(".")[0])
            TREE.fill()

    return relay


def _importing_again(real: Function) -> Function:
    """A framework may have loaded a native package before the run, as Paddle loads OpenCV."""

    def relay(name: str, *args: Any, **kwargs: Any) -> Any:
        if name.partition(".")[0] in _native_packages and owner(sys._getframe(1)) == "user":
            TREE.fill()
        return real(name, *args, **kwargs)

    return relay


def _loading(library: Any) -> Any:
    if library is not None:
        TREE.fill()
    return TREE.to_read(library) if os.sep in str(library) else library
