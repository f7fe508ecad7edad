"""Reads weights from a state dict, a file or a folder. No code in a file ever runs."""

from __future__ import annotations

import argparse
import codecs
import collections
import json
import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy._core import multiarray, numeric

from ..core.arrays import numpy_dtype
from ..core.errors import UsageError
from ..views import wording
from .frameworks import framework_of, is_tensor
from .names import by_number, of_rnn_weight, parent
from .outline import Outline, Weight, describe_tensors
from .store import Lazy

_SUFFIXES = (".safetensors", ".bin", ".pdparams", ".pt", ".pth", ".ckpt")
"""Of a folder's files, in the order in which they are preferred."""
_USUAL_STEMS = ("model", "pytorch_model", "diffusion_pytorch_model", "model_state")
_OPTIMISER_KEY = re.compile(r"\.[wb]_\d+_\w+_\d+$")
"""How Paddle's optimisers name their state, as in `linear_0.w_0_moment1_0`."""

NO_NAMES = (
    "Its weights have lost their names, so save the state dict of the model that it came from."
)

_PLAIN_DATA: dict[str, Any] = {
    "argparse.Namespace": argparse.Namespace,
    "collections.OrderedDict": collections.OrderedDict,
    **{
        f"pathlib{module}.{kind}Path": PurePath
        for module in ("", "._local")
        for kind in ("Posix", "Windows")
    },
    "numpy.dtype": np.dtype,
    "numpy.ndarray": np.ndarray,
    "_codecs.encode": codecs.encode,
    **{f"builtins.{kind.__name__}": kind for kind in (tuple, list, dict, set)},
    **{
        f"numpy.{core}.{name}": function
        for core in ("core", "_core")
        for name, function in {
            "multiarray._reconstruct": multiarray._reconstruct,
            "multiarray.scalar": multiarray.scalar,
            "numeric._frombuffer": numeric._frombuffer,  # type: ignore[attr-defined]
        }.items()
    },
}
"""All that a pickle may name, beside torch's tensors."""


def of_state(state: Mapping[Any, Any]) -> Outline:
    """Describes a state dict, or the one inside a training checkpoint. Arrays are Paddle's."""
    tensors = _the_weights(state)
    if framework := framework_of(next(iter(tensors.values()))):
        weights = list(describe_tensors(framework, tensors).values())
        found = Outline(framework.name, weights, Lazy(tensors, framework.to_array))
    else:
        values = Lazy(tensors, _from_paddle)
        weights = [Weight(k, k, each.dtype.name, each.shape, k) for k, each in values.items()]
        found = Outline("paddle", weights, values)
    found.is_ordered = list(tensors) != sorted(tensors) or "_metadata" in dir(state)
    return _arranged(found)


def _from_paddle(array: np.ndarray) -> np.ndarray:
    """Paddle saves bfloat16 as uint16."""
    return array.view(numpy_dtype("bfloat16")) if array.dtype == np.uint16 else array


def _the_weights(state: Mapping[Any, Any]) -> dict[str, Any]:
    """Picks the model's weights, which a training checkpoint keeps beside other things."""
    sets = {key: found for key, each in state.items() if (found := _tensors(each))}
    sets = {key: each for key, each in sets.items() if not any(map(_OPTIMISER_KEY.search, each))}
    # Beside a set of tensors, one of arrays is a history of losses or the like.
    sets = {key: each for key, each in sets.items() if any(map(is_tensor, each.values()))} or sets
    if len(sets) > 1:
        raise UsageError(
            f"there are several sets of weights here: {wording.join(map(repr, sets))}. "
            "Load the file yourself, and pass the one that you mean."
        )
    if not (tensors := max([_tensors(state), *sets.values()], key=len)):
        raise UsageError("there is no tensor or array among these weights")
    return tensors


def _tensors(value: Any) -> dict[str, Any]:
    """Gives a dict's tensors or, if it has none, its arrays."""
    items = list(value.items()) if isinstance(value, Mapping) else []
    # Inside a checkpoint, Paddle saves a tensor as its name and its array.
    items = [(k, v[1] if type(v) is tuple and len(v) == 2 else v) for k, v in items]
    tensors = {str(key): each for key, each in items if is_tensor(each)}
    return tensors or {str(key): each for key, each in items if isinstance(each, np.ndarray)}


def _arranged(found: Outline) -> Outline:
    """Sorts weights that have no order. Paddle saves an RNN's twice, and they are listed once."""
    if not found.is_ordered:
        found.weights.sort(key=lambda each: by_number(each.key))
    keys = {each.key for each in found.weights}
    renamed = {key: name for key in keys if (name := of_rnn_weight(key)) != key}
    rnns = {parent(name) for name in renamed.values() if name in keys}
    cells = {key: name for key, name in renamed.items() if parent(name) in rnns}
    found.weights = [
        each._replace(name=cells.get(each.key, each.key), transposed=each.key.endswith("weight_ho"))
        for each in found.weights
        if parent(each.key) not in rnns
    ]
    return found


def of_path(path: Path) -> Outline:
    """Describes a file of weights, the shards that an index lists, or the weights in a folder."""
    path = _in_folder(path) if path.is_dir() else path
    check_is_data(path)
    if path.suffix.lower() == ".pdiparams":
        raise UsageError(f"{path} is of an export. {NO_NAMES}")
    try:
        if path.suffix.lower() == ".json":
            return _of_index(path)
        if path.suffix.lower() == ".safetensors":
            return _of_safetensors(path)
        state = _unpickled(path)
    except UsageError:
        raise
    except Exception as error:
        cause = wording.shorten(str(error).partition("\n")[0] or type(error).__name__, 160)
        raise UsageError(f"{path} is cut or damaged, or holds no weights: {cause}") from error
    if not isinstance(state, Mapping):
        raise UsageError(f"{path} holds a {type(state).__name__}, and no state dict")
    return of_state(state)


def check_is_data(path: Path) -> None:
    """Raises UsageError for a file that is absent, or is what a failed download leaves."""
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if not start:
        raise UsageError(f"{path} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise UsageError(f"{path} is a Git LFS pointer, and not the data. Run `git lfs pull`.")
    if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        raise UsageError(f"{path} is a web page, and not the data. Download it again.")
    if start.startswith(b"PK\x03\x04") and not zipfile.is_zipfile(path):
        raise UsageError(f"{path} is cut: its end is missing. Copy or download it again.")


def _in_folder(folder: Path) -> Path:
    """Picks a folder's index or file of weights, as Hugging Face and PaddleNLP name them."""
    usual = (
        folder / f"{stem}{suffix}{index}"
        for suffix in _SUFFIXES
        for stem in _USUAL_STEMS
        for index in (".index.json", "")
    )
    if found := next(filter(Path.exists, usual), None):
        return found
    files = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    options = [each for each in files if each.name.endswith(".index.json")]
    options = options or [each for each in files if each.suffix.lower() in _SUFFIXES]
    if not options:
        raise UsageError(f"{folder} has no file of weights: {wording.join(_SUFFIXES, last='or')}")
    if len(options) > 1:
        names = wording.join(each.name for each in options)
        raise UsageError(f"{folder} has several files of weights, and no index: {names}. Pass one.")
    return options[0]


def _of_index(path: Path) -> Outline:
    places = json.loads(path.read_bytes()).get("weight_map")
    if not places:
        raise UsageError(f"{path} is no index of shards: it has no weight_map. Pass its folder.")
    shards = {name: of_path(path.parent / name) for name in dict.fromkeys(places.values())}
    if absent := [key for key, name in places.items() if key not in shards[name].values]:
        raise UsageError(f"{path} lists {wording.join(absent)}, which its shards lack")
    weights = [
        e for name, shard in shards.items() for e in shard.weights if places.get(e.key) == name
    ]
    values = Lazy({key: key for key in places}, lambda key: shards[places[key]].values[key])
    framework = next(iter(shards.values())).framework
    is_ordered = all(shard.is_ordered for shard in shards.values())
    return _arranged(Outline(framework, weights, values, is_ordered=is_ordered))


def _of_safetensors(path: Path) -> Outline:
    from safetensors import safe_open

    numpy_dtype("bfloat16")  # which safetensors then finds by its name
    file = safe_open(path, "np")
    is_paddles = (file.metadata() or {}).get("format") in ("np", "pd", "paddle")
    slices = {key: file.get_slice(key) for key in list(file.keys())}
    values = Lazy(dict(zip(slices, slices)), lambda key: _from_paddle(file.get_tensor(key)))
    examples = {each.get_dtype(): key for key, each in slices.items()}
    dtypes = {code: values[key].dtype.name for code, key in examples.items()}
    weights = [
        Weight(k, k, dtypes[e.get_dtype()], tuple(e.get_shape()), k) for k, e in slices.items()
    ]
    return _arranged(
        Outline("paddle" if is_paddles else "torch", weights, values, is_ordered=False)
    )


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module.replace('__builtin__', 'builtins')}.{name}"
        if full_name == "builtins.eval":  # Paddle saves a static tensor as eval("data", {...})
            return lambda key, names: names[key]
        if full_name not in _PLAIN_DATA:
            raise pickle.UnpicklingError(f"GLOBAL {full_name}")
        return _PLAIN_DATA[full_name]


def _unpickled(path: Path) -> Any:
    """Reads Paddle's pickle of arrays, or torch's file: a ZIP archive, or several pickles."""
    try:
        if zipfile.is_zipfile(path):
            return _by_torch(path, mmap=True)
        with path.open("rb") as file:
            first = _PlainData(file, encoding="latin1").load()
        return _by_torch(path, mmap=False) if type(first) is int else first
    except pickle.UnpicklingError as error:
        if not (named := re.search(r"GLOBAL ([\w.]+)", str(error))):
            raise
        raise UsageError(
            f"{path} holds a {named[1]} as well as weights, and reading that could run code. "
            "If you trust the file, load it yourself and pass its state dict."
        ) from None


def _by_torch(path: Path, mmap: bool) -> Any:
    try:
        import torch
    except ImportError:
        raise UsageError(
            f"{path} is in torch's format. Install torch, or pass a .safetensors file."
        ) from None
    dtypes = [type(np.dtype(code)) for code in np.typecodes["All"] if code != "O"]
    named = [
        (value, name)
        for name, value in _PLAIN_DATA.items()
        if name.startswith(("argparse", "numpy", "pathlib"))
    ]
    with torch.serialization.safe_globals([*dtypes, *named]):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
