"""Finds the framework of a model or a tensor. It imports none that the user has not."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

import numpy as np

from ...core.errors import UsageError
from ...worker.frames import FRAMEWORKS
from .base import Framework


@functools.cache
def _framework(name: str) -> Framework:
    found: Framework = importlib.import_module(f".{name}", __name__).FRAMEWORK
    return found


def _loaded() -> list[Framework]:
    modules = (sys.modules.get(name) for name in FRAMEWORKS)
    # After `paddle.enable_compat()`, the module `torch` has Paddle's tensors.
    homes = {each.Tensor.__module__.partition(".")[0] for each in modules if each}
    return [_framework(name) for name in FRAMEWORKS if name in homes]


def framework_of(value: Any) -> Framework | None:
    """Gives the framework of a model or a tensor, and None for anything else."""
    for each in _loaded():
        if isinstance(value, (*each.module_types, *each.tensor_types)):
            return each
    return None


def is_model(value: Any) -> bool:
    return any(isinstance(value, each.module_types) for each in _loaded())


def is_tensor(value: Any) -> bool:
    return any(each.is_tensor(value) for each in _loaded())


def to_array(value: Any) -> np.ndarray:
    """Copies either framework's tensor, an array or a number into an array."""
    framework = framework_of(value)
    return framework.to_array(value) if framework else np.array(value)


def framework_of_model(model: Any, what: str) -> Framework:
    """Gives a model's framework. Raises UsageError, which calls it `what`, if it is no model."""
    framework = framework_of(model)
    if not (framework and is_model(model)):
        kind = f"{type(model).__module__}.{type(model).__name__}"
        raise UsageError(f"{what} must be a torch.nn.Module or a paddle.nn.Layer, and is a {kind}")
    return framework
