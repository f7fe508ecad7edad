"""Converts each checkpoint that a program loads on torch into Paddle's format."""

from __future__ import annotations

import io
import os
import pickle
from typing import Any

import torch

from ...worker.files import FILES, TREE
from ...worker.patches import FOR_LIFE, Function


class _ForPaddle(pickle.Pickler):
    """Writes Paddle's format: a pickle in which each tensor is a name and an array."""

    count = 0

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            tensor, self.count = value.detach().cpu(), self.count + 1
            bits = tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor
            return tuple, ([f"tensor_{self.count}", bits.numpy()],)
        if isinstance(value, torch.Size):
            return tuple, (list(value),)
        if isinstance(value, (torch.device, torch.dtype)):
            return str, (str(value).removeprefix("torch."),)
        if isinstance(value, torch.nn.Module):
            raise TypeError("it holds a whole model. Save the model's state_dict()")
        if type(value).__module__.startswith("torch"):
            raise TypeError(f"it holds one of torch's {type(value).__name__} objects")
        return NotImplemented


def _converted(value: Any) -> bytes | str:
    """A checkpoint in Paddle's format, or why it cannot be."""
    try:
        _ForPaddle(data := io.BytesIO(), 4).dump(value)
    except Exception as error:
        return str(error)
    return data.getvalue()


def convert_what_is_loaded() -> dict[str, Any]:
    """Returns a dict that will have, by path, each file's bytes for Paddle, or why it has none."""
    found: dict[str, Any] = {}

    def converting(real: Function) -> Function:
        def load(f: Any, *args: Any, **kwargs: Any) -> Any:
            value = real(f, *args, **kwargs)
            path = TREE.original(f if isinstance(f, os.PathLike) else getattr(f, "name", f))
            # What the program has saved itself, its port will save too.
            if path and path not in found and TREE.to_read(path) not in FILES.stamps():
                found[path] = _converted(value)
            return value

        return load

    FOR_LIFE.wrap(torch, "load", converting)
    return found
