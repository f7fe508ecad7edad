"""Reads the arrays in a saved file, so that they are compared as values and not as bytes."""

from __future__ import annotations

import io
import json
import pickle
import sys
from typing import Any

import numpy as np

from . import EVENTS

_UNREAD = ("image", "histo", "audio")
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
    if EVENTS in path:
        return _events(data)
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


def _events(data: bytes) -> dict[str, Any] | None:
    """Reads the scalars and texts of a TensorBoard log. None if it has images or the like."""
    names = "tensorboard.compat.proto.event_pb2", "tensorboardX.proto.event_pb2"
    kind = next(sys.modules[name] for name in names if name in sys.modules).Event
    found: dict[str, list[Any]] = {}
    texts: dict[str, Any] = {}
    at = 0
    while at < len(data):  # a record is its length, a checksum, an event, and a checksum
        end = at + 12 + int.from_bytes(data[at : at + 8], "little")
        event, at = kind.FromString(data[at + 12 : end]), end + 4
        if any(each.WhichOneof("value") in _UNREAD for each in event.summary.value):
            return None
        for each in (each for each in event.summary.value if each.HasField("simple_value")):
            found.setdefault(each.tag, []).append((event.step, each.simple_value))
        for each in (each for each in event.summary.value if each.HasField("tensor")):
            if not each.tensor.string_val:
                return None
            said = (text.decode(errors="replace") for text in each.tensor.string_val)
            texts.setdefault(each.tag, []).append((event.step, *said))
    return dict(sorted(texts.items())) | {
        tag: ([step for step, _ in rows], np.array([value for _, value in rows], np.float32))
        for tag, rows in sorted(found.items())
    }


def _png(data: bytes) -> Any:
    from PIL import Image

    with Image.open(io.BytesIO(data)) as image:
        # Pillow would drop further frames, and half the bits of deep colour.
        if getattr(image, "is_animated", False) or data[24] > 8:
            return None
        return np.asarray(image.convert("RGBA") if image.mode == "P" else image)
