"""Runs and describes torch's models."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ...core.errors import UsageError
from ...judge.models.arrays import to_node
from ...judge.models.recording import TF32_CONVOLUTIONS, TF32_PRODUCTS, Conditions, Settings
from ...worker.adapters import torch_device
from ...worker.adapters.torch import Torch
from ...worker.patches import Function, Patches
from .base import Framework

_NO_SETTINGS = ("inplace", "normalized_shape", "mode", "dump_patches")


class TorchModels(Framework, Torch):
    """torch, on any of its devices."""

    optimiser_state = ("state",)
    _generator_device: torch.device | None = None
    """The device of this run, if it has a generator of its own."""

    def to_array(self, tensor: Any) -> np.ndarray:
        return super().to_array(tensor.detach())  # a plain tensor is read in one copy

    def to_tensor(self, array: np.ndarray, device: str) -> Any:
        return self.build(array.dtype.name, array.shape, to_node(array)["data"]).to(device)

    def device_of(self, tensor: Any) -> str:
        return str(tensor.device)

    def is_sparse(self, tensor: Any) -> bool:
        return bool(tensor.layout != torch.strided)

    def has_values(self, tensor: Any) -> bool:
        return not (torch.nn.parameter.is_lazy(tensor) or tensor.is_meta)

    def is_parameter(self, tensor: Any) -> bool:
        return isinstance(tensor, torch.nn.Parameter)

    def parameter_like(self, old: Any, values: Any) -> Any:
        made = torch.nn.Parameter(values, old.requires_grad)
        vars(made).update(vars(old))
        return made

    def state_of(self, model: Any) -> dict[str, Any]:
        return dict(model.state_dict(keep_vars=True))

    def weights_of(self, model: Any) -> Iterator[tuple[str, str, bool]]:
        state = self.state_of(model)
        return ((key, key, False) for key, each in state.items() if self.is_tensor(each))

    def settings_of(self, layer: Any, family: str) -> dict[str, Any]:
        found = {"training": layer.training}
        for name, value in vars(layer).items():
            if not (name in self.layer_attributes or name in _NO_SETTINGS or name.startswith("_")):
                found[name] = value
        if family:
            found["channels_last"] = False
        if family == "dropout":
            found["mode"] = "upscale_in_train"
        elif family.startswith("upsampl"):
            found["mode"] = layer.mode
        return found

    def conditions_of(self, model: Any, device: str) -> Conditions:
        if any(isinstance(layer, torch.jit.ScriptModule) for layer in model.modules()):
            raise UsageError("TorchScript hides its layers; pass the model that it was made from")
        is_gpu = torch.device(device).type == torch_device.KIND
        is_real = device.startswith("cuda")
        return Conditions(
            framework=self.name,
            version=torch.__version__.partition("+")[0],
            device=device,
            hardware=f"{torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}"
            if is_real
            else "",
            flags=_gpu_flags() if is_gpu else {TF32_PRODUCTS: False, TF32_CONVOLUTIONS: False},
            is_compiled_in_place=any(vars(e).get("_compiled_call_impl") for e in model.modules()),
            is_under_autocast=any(map(torch.is_autocast_enabled, _autocast_kinds(device))),
        )

    def has_gradient_hook(self, parameter: Any) -> bool:
        return bool(parameter._backward_hooks or parameter._post_accumulate_grad_hooks)

    @contextlib.contextmanager
    def on_device(self, device: str) -> Iterator[None]:
        place = torch.device(device)
        module: Any = getattr(torch, place.type)
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.inference_mode(False))
            for kind in filter(torch.is_autocast_enabled, _autocast_kinds(device)):
                stack.enter_context(torch.autocast(kind, enabled=False))
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            self._generator_device = place if hasattr(module, "get_rng_state") else None
            if self._generator_device:
                stack.callback(module.set_rng_state, module.get_rng_state(place), place)
            yield

    def _device_generator(self) -> bytes:
        place = self._generator_device
        return self.read(getattr(torch, place.type).get_rng_state(place)) if place else b""

    def seed(self, seed: int) -> None:
        super().seed(seed)
        self._device_seeded = self._device_generator()

    def drew(self) -> bool:
        return super().drew() or self._device_generator() != self._device_seeded

    def uncover_layers(self, patches: Patches, conditions: Conditions) -> None:
        def declining(real: Function) -> Function:
            def choose_compiler(wanted: Any) -> None:
                if real(wanted):
                    conditions.compilers.add("torch.compile")

            return choose_compiler

        def watching(real: Function) -> Function:
            def enter(region: Any) -> Any:
                entered = real(region)
                for kind in filter(torch.is_autocast_enabled, _autocast_kinds(conditions.device)):
                    conditions.half_dtypes.add(self.dtype_name(torch.get_autocast_dtype(kind)))
                return entered

            return enter

        # The fused kernel of a Transformer calls none of its layers.
        patches.set(torch.backends.mha, "_is_fastpath_enabled", False)
        patches.wrap(torch.autocast, "__enter__", watching)
        patches.wrap(
            sys.modules.get("torch._dynamo.eval_frame"), "_callback_from_stance", declining
        )

    def optimiser_groups(self, optimiser: Any) -> Any:
        return optimiser.param_groups if isinstance(optimiser, torch.optim.Optimizer) else None

    def optimiser_settings(self, optimiser: Any) -> Settings:
        kind, first = type(optimiser).__name__, optimiser.param_groups[0]
        values = {name: e for name, e in first.items() if e is not None and name != "params"}
        return Settings(kind, kind.lower(), values)

    def has_stepped(self, optimiser: Any) -> bool:
        return any(state.get("step", 1) for state in optimiser.state.values() if state)

    def clear_gradients(self, optimiser: Any) -> None:
        optimiser.zero_grad()


def _autocast_kinds(device: str) -> list[str]:
    """Lists the kind of this device, if autocast knows it."""
    kind = re.sub(r":\d+", "", device)
    return [kind] if torch.amp.is_autocast_available(kind) else []


def _gpu_flags() -> dict[str, bool]:
    """Reads the switches that change what a GPU computes."""
    products, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    if hasattr(cudnn, "conv"):  # since torch 2.9, after which `allow_tf32` may raise
        tf32 = [each.fp32_precision == "tf32" for each in (products, cudnn.conv)]
    else:
        tf32 = [products.allow_tf32, cudnn.allow_tf32]
    is_allowed = os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    return {
        TF32_PRODUCTS: tf32[0] and is_allowed,
        TF32_CONVOLUTIONS: tf32[1] and is_allowed,
        "deterministic cuDNN": cudnn.deterministic or torch.are_deterministic_algorithms_enabled(),
        "cuDNN's search for the fastest kernel": cudnn.benchmark,
        "summing in float16": bool(products.allow_fp16_reduced_precision_reduction),
        "summing in bfloat16": bool(products.allow_bf16_reduced_precision_reduction),
    }


FRAMEWORK = TorchModels()
