"""Reads the arrays in a saved file, so that they are compared as values and not as bytes."""

from __future__ import annotations

import io
import json
import pickle
import sys
from typing import Any

import numpy as np

_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_PICKLED = {
    "numpy": ("ndarray", "dtype", "scalar", "_reconstruct", "_frombuffer"),
    "collections": ("OrderedDict", "defaultdict"),
    "builtins": ("list", "dict", "set", "int", "float", "complex"),
}
_SAFETENSORS = {
    "BOOL": "?", "U8": "u1", "I8": "i1", "U16": "u2", "I16": "i2", "U32": "u4", "I32": "i4",
    "U64": "u8", "I64": "i8", "F16": "f2", "F32": "f4", "F64": "f8", "C64": "c8",
}  # fmt: skip


def read(path: str, data: bytes) -> Any:
    """Returns the values in a file. None if the format is not known."""
    if data.startswith(b"\x93NUMPY") or path.endswith(".npz"):
        loaded = np.load(io.BytesIO(data))
        return dict(loaded) if hasattr(loaded, "files") else loaded
    if data[8:10] == b'{"' and int.from_bytes(data[:8], "little") < len(data):
        return _safetensors(data)
    if data.startswith(b"\x89HDF") and "h5py" in sys.modules:
        with sys.modules["h5py"].File(io.BytesIO(data)) as file:
            return _hdf5(file)
    if data.startswith(_PICKLES) and data.endswith(b"."):
        return _pickles(data)
    return _png(data) if data.startswith(b"\x89PNG") else None


class _DataOnly(pickle.Unpickler):
    """Makes plain values and arrays, and runs no other code."""

    def find_class(self, module: str, name: str) -> Any:
        if name not in _PICKLED.get(module.partition(".")[0], ()):
            raise pickle.UnpicklingError(name)
        return super().find_class(module, name)


def _pickles(data: bytes) -> Any:
    """Reads a pickle, or several that follow one another."""
    file, found = io.BytesIO(data), []
    while file.tell() < len(data):
        found.append(_DataOnly(file).load())
    return found[0] if len(found) == 1 else found


def _safetensors(data: bytes) -> dict[str, Any]:
    start = 8 + int.from_bytes(data[:8], "little")
    found = json.loads(data[8:start])
    for name in found.keys() - {"__metadata__"}:
        entry = found[name]
        begin, end = entry["data_offsets"]
        values = np.frombuffer(
            memoryview(data)[start + begin : start + end], _dtype(entry["dtype"])
        )
        found[name] = values.reshape(entry["shape"])
    return dict(sorted(found.items()))


def _dtype(name: str) -> Any:
    if name == "BF16":
        import ml_dtypes

        return ml_dtypes.bfloat16
    return _SAFETENSORS[name]


def _hdf5(item: Any) -> Any:
    if hasattr(item, "keys"):
        content = {name: _hdf5(member) for name, member in item.items()}
    else:
        content = item[()]
    return {"data": content, "attrs": dict(item.attrs)} if item.attrs else content


def _png(data: bytes) -> Any:
    from PIL import Image

    with Image.open(io.BytesIO(data)) as image:
        # Pillow would drop a palette, further frames, and half the bits of deep colour.
        is_whole = image.mode in ("L", "RGB", "RGBA") and not getattr(image, "is_animated", False)
        return np.asarray(image) if is_whole and data[24] == 8 else None
