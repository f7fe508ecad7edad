"""Leads native code, which opens files without Python's help, to the private tree.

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

from ..frames import owner, owner_of, wrapper
from ..patches import FOR_LIFE, Function
from .python import redirected
from .tree import TREE


def _keeping_bytes(lead: Function) -> Function:
    """Has a path that was bytes stay bytes, as native functions are strict about types."""
    return lambda path: os.fsencode(lead(path)) if isinstance(path, bytes) else lead(path)


_READS, _UPDATES = _keeping_bytes(TREE.to_read), _keeping_bytes(TREE.to_write)
_REPLACES = _keeping_bytes(lambda path: TREE.to_write(path, keep=False))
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
_FRAMEWORKS = ("torch", "paddle")
_native_packages: set[str] = set()
"""The packages with native code that are loaded, other than NumPy and the frameworks."""


def install() -> None:
    """Watches for native code being loaded."""
    FOR_LIFE.wrap(importlib.machinery.FileFinder, "find_spec", _finding)
    FOR_LIFE.wrap(importlib.machinery.ExtensionFileLoader, "exec_module", _importing)
    FOR_LIFE.wrap(ctypes.CDLL, "__init__", redirected(_loading, 1, "name"))


def _redirect(name: str, module: types.ModuleType) -> None:
    """Wraps the module's functions that take a path."""
    for dotted, lead, position, keyword in _PATH_ARGUMENTS.get(name, ()):
        *above, function = dotted.split(".")
        holder: Any = module
        for each in above:
            holder = getattr(holder, each, None)
        _wrap(holder, function, redirected(lead, position, keyword))
    if name in _FRAMEWORKS and _native_packages:
        FOR_LIFE.wrap(builtins, "__import__", _importing_again)
    if name == "h5py.h5f":
        _wrap(module, "open", _opening_hdf5)


def _wrap(holder: Any, name: str, around: Function) -> None:
    """Wraps a function, or a class, which stays a class for the sake of annotations."""
    if isinstance(function := getattr(holder, name, None), type):
        make = around(function)
        members = {each: getattr(function, each) for each in dir(function) if each[0] != "_"}
        members["__new__"] = lambda kind, *args, **kwargs: make(*args, **kwargs)
        FOR_LIFE.set(holder, name, type(name, (), members))
    else:
        FOR_LIFE.wrap(holder, name, around)


def _opening_hdf5(function: Function) -> Function:
    @wrapper
    def wrapped(name: Any, flags: int = 1, *args: Any, **kwargs: Any) -> Any:
        return function((_UPDATES if flags & 1 else _READS)(name), flags, *args, **kwargs)

    return wrapped


def _finding(function: Function) -> Function:
    """Treats the import of a framework as that of a native module."""

    @wrapper
    def wrapped(finder: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        spec = function(finder, name, *args, **kwargs)
        if name in _FRAMEWORKS and spec and spec.loader:
            load = _importing(type(spec.loader).exec_module)
            spec.loader.exec_module = types.MethodType(load, spec.loader)
        return spec

    return wrapped


def _importing(function: Function) -> Function:
    """Redirects a module once it is loaded. An unknown one has the working directory filled."""

    @wrapper
    def wrapped(loader: Any, module: types.ModuleType) -> None:
        function(loader, module)
        _redirect(loader.name, module)
        is_loaded_by_all = loader.name.partition(".")[0] in ("numpy", "ml_dtypes")
        if owner_of(loader.path, loader.name) in ("user", "package") and not is_loaded_by_all:
            _native_packages.add(loader.name.partition(".")[0])
            TREE.fill()

    return wrapped


def _importing_again(function: Function) -> Function:
    """Notices the import of a package that was loaded before the run, as OpenCV is by Paddle."""

    @wrapper
    def wrapped(name: str, *args: Any, **kwargs: Any) -> Any:
        if name.partition(".")[0] in _native_packages and owner(sys._getframe(1)) == "user":
            TREE.fill()
        return function(name, *args, **kwargs)

    return wrapped


def _loading(library: Any) -> Any:
    """Says where ctypes finds a library, for which the working directory is filled."""
    if library is not None:
        TREE.fill()
    return TREE.to_read(library) if os.sep in str(library) else library
