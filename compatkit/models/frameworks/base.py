"""Declares what running and describing a model needs of a framework, beyond a worker's adapter."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...core import tensors
from ...core.errors import UsageError
from ...core.wire import Unchecked
from ...judge.models.recording import Conditions, Settings
from ...worker.adapters.base import Adapter
from ...worker.patches import Patches


class Framework(Adapter):
    """One framework. A device is named as that framework names it, and the CPU is "cpu"."""

    optimiser_state: tuple[str, ...] = ()
    """The attributes in which an optimiser keeps tensors."""

    # Tensors

    def to_array(self, tensor: Any) -> np.ndarray:
        """Copies a tensor's values into a read-only array."""
        try:
            return tensors.to_array({**self.describe(tensor), "data": self.read(tensor)})
        except Unchecked as error:
            raise UsageError(str(error)) from None

    def to_tensor(self, array: np.ndarray, device: str) -> Any:
        """Copies an array into a tensor on a device."""
        raise NotImplementedError

    def device_of(self, tensor: Any) -> str:
        raise NotImplementedError

    def is_sparse(self, tensor: Any) -> bool:
        raise NotImplementedError

    def has_values(self, tensor: Any) -> bool:
        """False for a weight that is still to be made or loaded."""
        raise NotImplementedError

    def is_parameter(self, tensor: Any) -> bool:
        """Says whether a tensor is a parameter, frozen or not, and no buffer."""
        raise NotImplementedError

    def parameter_like(self, old: Any, values: Any) -> Any:
        """Makes a parameter of a tensor, with the attributes of `old`."""
        raise NotImplementedError

    # Models

    def state_of(self, model: Any) -> dict[str, Any]:
        """Gives the state dict, with the model's own tensors in it."""
        raise NotImplementedError

    def layers_of(self, model: Any) -> dict[str, Any]:
        """Gives by dotted name the layers that the other framework's model may have too."""
        return dict(self.submodules(model))

    def weights_of(self, model: Any) -> Iterator[tuple[str, str, bool]]:
        """Yields each weight's key, its dotted name in torch's words, and if it is transposed."""
        raise NotImplementedError

    def settings_of(self, layer: Any, family: str) -> dict[str, Any]:
        """Gives a layer's attributes in torch's terms. `family` is as in `Settings`."""
        raise NotImplementedError

    def conditions_of(self, model: Any, device: str) -> Conditions:
        """Gives what is known before the model has run. Raises UsageError if it cannot be run."""
        raise NotImplementedError

    def is_exported(self, model: Any) -> bool:
        """Says whether the model is, or holds, a graph that was loaded from a file."""
        return False

    def has_gradient_hook(self, parameter: Any) -> bool:
        raise NotImplementedError

    # Copies

    def not_to_copy(self, layer: Any) -> Mapping[int, Any]:
        """Gives by id what stands in a copy for those attributes that `deepcopy` would spoil."""
        return {}

    def prepare_copy(self, layers: list[Any], optimiser: Any, precision: str, grad: bool) -> None:
        """Fits a copy's layers and optimiser for a run."""

    # Runs

    def on_device(self, device: str) -> contextlib.AbstractContextManager[None]:
        """Surrounds a run: none of the caller's modes is on, and no generator stays changed."""
        raise NotImplementedError

    def call(self, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        return model(*args, **kwargs)

    def may_fork(self, device: str) -> bool:
        """Says whether eager runs are to be made in a forked process, which may crash."""
        return False

    def after_fork(self) -> None:
        """Makes the framework safe to use in that process."""

    def uncover_layers(self, patches: Patches, conditions: Conditions) -> None:
        """Turns off what hides a model's layers, and notes each compiler that a run then meets."""
        raise NotImplementedError

    def attention_modules(self) -> list[Any]:
        """Gives the modules that have a `scaled_dot_product_attention`."""
        return [self.lib.nn.functional]

    # Optimisers

    def optimiser_groups(self, optimiser: Any) -> Any:
        """Gives a value that holds the parameters, or None if this is none of our optimisers."""
        raise NotImplementedError

    def optimiser_settings(self, optimiser: Any) -> Settings:
        raise NotImplementedError

    def has_stepped(self, optimiser: Any) -> bool:
        """Says whether an optimiser keeps something from earlier steps."""
        raise NotImplementedError

    def clear_gradients(self, optimiser: Any) -> None:
        raise NotImplementedError
