"""Reads torch's weights from a model, a state dict or a file."""

from __future__ import annotations

import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ..core.errors import UsageError
from ..views import wording
from .pairing import by_number


def load(source: Any) -> tuple[dict[str, Any], bool]:
    """Gives the tensors by name, and says whether they are in the order of the model's layers."""
    ordered, is_live = True, isinstance(source, torch.nn.Module)
    if is_live:
        source = source.state_dict(keep_vars=True)
    elif isinstance(source, (str, os.PathLike)):
        source, ordered = _read(Path(source).expanduser())
    if not isinstance(source, Mapping):
        raise UsageError(
            "torch's weights come from a torch.nn.Module, a state dict, or a .pt or .safetensors "
            f"file, and not from a {type(source).__module__}.{type(source).__name__}"
        )
    tensors = _tensors(source)
    # A training checkpoint keeps the model beside the optimiser and the epoch.
    if nested := {key: found for key, each in source.items() if (found := _tensors(each))}:
        if len(nested) > 1:
            raise UsageError(
                f"there are several sets of weights here: {wording.join(map(repr, nested))}. "
                "Pass the one that you mean, as in torch.load(path)[key]."
            )
        tensors = max(tensors, *nested.values(), key=len)
    if not (tensors or is_live):
        raise UsageError("there is no torch tensor among these weights")
    if empty := [k for k, v in tensors.items() if torch.nn.parameter.is_lazy(v) or v.is_meta]:
        raise UsageError(f"{wording.join(empty)} hold no values yet; load or run the model first")
    if not ordered or list(tensors) == sorted(tensors) and "_metadata" not in dir(source):
        return {key: tensors[key] for key in sorted(tensors, key=by_number)}, False
    return tensors, True


def _tensors(value: Any) -> dict[str, Any]:
    items = value.items() if isinstance(value, Mapping) else ()
    return {str(key): each for key, each in items if isinstance(each, torch.Tensor)}


def _read(path: Path) -> tuple[Any, bool]:
    from safetensors.torch import load_file

    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path), False
        return torch.load(path, map_location="cpu", weights_only=True), True
    except pickle.UnpicklingError:
        raise UsageError(
            f"{path} is not a file of weights only, and reading more could run code. "
            "Save it with torch.save(model.state_dict(), path)."
        ) from None
    except Exception as error:
        cause = wording.shorten(str(error).partition("\n")[0] or "it is empty", 200)
        raise UsageError(f"{path} cannot be read as torch weights: {cause}") from error
