"""Runs and describes Paddle's models."""

from __future__ import annotations

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import paddle
from paddle.jit.dy2static.program_translator import ProgramTranslator, StaticFunction
from paddle.jit.pir_translated_layer import PirTranslatedLayer
from paddle.nn.layer.rnn import RNNBase

from ...core.errors import UsageError
from ...judge.models.recording import TF32_CONVOLUTIONS, TF32_PRODUCTS, Conditions, Settings
from ...worker.adapters.paddle import Paddle
from ...worker.patches import Patches
from ..names import is_within, join, of_rnn_weight
from .base import Framework

_EXPORTS = PirTranslatedLayer, paddle.jit.TranslatedLayer
_TORCH_NAMES = {
    "epsilon": "eps",
    "ksize": "kernel_size",
    "axis": "dim",
    "start_axis": "start_dim",
    "stop_axis": "end_dim",
    "normalize_before": "norm_first",
    "divisor": "divisor_override",
}
_DERIVED: dict[str, Callable[[Any], Any]] = {
    "momentum": lambda layer: round(1 - layer._momentum, 12),
    "approximate": lambda layer: "tanh" if layer._approximate in (True, "tanh") else "none",
    "count_include_pad": lambda layer: not layer.exclusive,
    "bidirectional": lambda layer: layer.num_directions == 2,
    "stride": lambda layer: layer.stride or layer.ksize,
    "padding": lambda layer: layer._padding,
    "padding_idx": lambda layer: layer._padding_idx % layer._num_embeddings,
    "batch_first": lambda layer: (
        type(layer).__name__ == "MultiHeadAttention" or not layer.time_major
    ),
}


class PaddleModels(Framework, Paddle):
    """Paddle, on any of its devices."""

    optimiser_state = ("_accumulators", "_learning_rate_map")

    def __init__(self) -> None:
        super().__init__()
        self._our_hooks: Counter[tuple[int, str]] = Counter()
        """For a parameter, how many of the hooks that it has had were ours."""

    def to_tensor(self, array: np.ndarray, device: str) -> Any:
        dtype = array.dtype.name  # Paddle reads a uint16 array as bfloat16
        raw = np.asarray(array, order="C").view(
            "uint16" if dtype == "bfloat16" else self.carrier(dtype)
        )
        return self.reinterpret(paddle.to_tensor(raw, place=device), dtype)

    def device_of(self, tensor: Any) -> str:
        return str(tensor.place).removeprefix("Place(").removesuffix(")")

    def is_sparse(self, tensor: Any) -> bool:
        return bool(tensor.is_sparse())

    def has_values(self, tensor: Any) -> bool:
        return bool(0 in tensor.shape or tensor._is_initialized())

    def is_parameter(self, tensor: Any) -> bool:
        return isinstance(tensor, paddle.base.framework.EagerParamBase)

    def parameter_like(self, old: Any, values: Any) -> Any:
        # Optimisers and static graphs know a parameter by its name.
        made = type(old).from_tensor(values, name=old.name, **vars(old))
        made.stop_gradient = old.stop_gradient
        return made

    def state_of(self, model: Any) -> dict[str, Any]:
        return dict(model.state_dict())

    def layers_of(self, model: Any) -> dict[str, Any]:
        """Leaves out the cells of an RNN, which torch does not have."""
        layers = super().layers_of(model)
        rnns = [name for name, layer in layers.items() if isinstance(layer, RNNBase)]
        return {
            n: e for n, e in layers.items() if not any(is_within(n, r) and n != r for r in rnns)
        }

    def weights_of(self, model: Any) -> Iterator[tuple[str, str, bool]]:
        keys = {id(tensor): key for key, tensor in reversed(model.state_dict().items())}
        for owner, layer in self.layers_of(model).items():
            has_cells = isinstance(layer, RNNBase) and len(layer)  # a port's has torch's weights
            for name, tensor, transposed in (self._cells if has_cells else self.own_weights)(layer):
                if tensor.is_sparse():
                    raise UsageError(f"Paddle's {join(owner, name)} is sparse; make it dense")
                if id(tensor) in keys:
                    yield keys[id(tensor)], join(owner, name), transposed

    def _cells(self, rnn: Any) -> Iterator[tuple[str, Any, bool]]:
        """Yields an RNN's weights by torch's names. Its own slip when it has a projection."""
        for key, tensor in rnn.state_dict().items():
            name = of_rnn_weight(key)
            # One that was made without biases still has some, of frozen zeros.
            is_void = "bias" in key and tensor.stop_gradient and not self.to_array(tensor).any()
            if name != key and not is_void:
                yield name, tensor, key.endswith("weight_ho")

    def settings_of(self, layer: Any, family: str) -> dict[str, Any]:
        own = {k: v for k, v in vars(layer).items() if k not in self.layer_attributes}
        given = {name: value for name, value in own.items() if value is not None}
        found = {name.removeprefix("_"): value for name, value in given.items()}
        found |= {name: value for name, value in given.items() if not name.startswith("_")}
        found = {_TORCH_NAMES.get(name, name): value for name, value in found.items()}
        for name, derive in _DERIVED.items():
            with contextlib.suppress(AttributeError, TypeError):
                found[name] = derive(layer)
        if isinstance(data_format := found.pop("data_format", None), str):
            found["channels_last"] = len(data_format) > 2 and data_format.endswith("C")
        return found | {"training": layer.training}

    def conditions_of(self, model: Any, device: str) -> Conditions:
        layers, is_gpu = self.submodules(model), device.startswith("gpu")
        return Conditions(
            framework=self.name,
            version=paddle.__version__,
            device=device,
            hardware=f"{paddle.device.cuda.get_device_name(device)}, CUDA {paddle.version.cuda()}"
            if is_gpu
            else "",
            flags=_gpu_flags() if is_gpu else {TF32_PRODUCTS: False, TF32_CONVOLUTIONS: False},
            static_layers=[name for name, e in layers if isinstance(e.forward, StaticFunction)],
            is_exported=self.is_exported(model),
            is_under_autocast=paddle.amp.is_autocast_enabled(),
        )

    def is_exported(self, model: Any) -> bool:
        return any(isinstance(layer, _EXPORTS) for _, layer in self.submodules(model))

    def has_gradient_hook(self, parameter: Any) -> bool:
        # Paddle does not list a tensor's hooks, but it numbers them.
        number = parameter._register_grad_hook(lambda gradient: gradient)
        parameter._remove_grad_hook(number)
        key = id(parameter), parameter.name
        self._our_hooks[key] += 1
        return bool(number >= self._our_hooks[key])

    def not_to_copy(self, layer: Any) -> Mapping[int, Any]:
        found: dict[int, Any] = {}
        for each in (*vars(layer).values(), *layer._buffers.values()):
            if isinstance(each, StaticFunction) and each.class_instance is None:
                found[id(each)] = each  # a copy of it would be the eager function
            elif self.is_tensor(each) and all(each.shape) and not each._is_initialized():
                found[id(each)] = each  # an RNN's scratch space
        if isinstance(layer, _EXPORTS):  # its graph cannot be copied, and holds no weights
            found[id(layer._program_holder_dict)] = layer._program_holder_dict
        if isinstance(layer, PirTranslatedLayer):
            found[id(layer._partial_program_layers)] = {}
        return found

    def prepare_copy(self, layers: list[Any], optimiser: Any, precision: str, grad: bool) -> None:
        if precision and optimiser:
            optimiser._dtype = self.dtype(precision)
        for layer in layers:
            if grad and isinstance(layer, RNNBase) and not layer.training:
                layer.training, layer.dropout = True, 0.0  # the same values, and a backward pass

    @contextlib.contextmanager
    def on_device(self, device: str) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            # Paddle computes on its current device, wherever the tensors are.
            stack.callback(paddle.set_device, paddle.get_device())
            paddle.set_device(device)
            if paddle.amp.is_autocast_enabled():
                stack.enter_context(paddle.amp.auto_cast(enable=False))
            for place in {"cpu", device}:
                stack.callback(paddle.set_rng_state, paddle.get_rng_state(place), place)
            self.device, self._seed = device if device.startswith("gpu") else "cpu", None
            yield

    def call(self, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        """An export takes its inputs by position only, but knows their names."""
        names = model._input_args_names[len(args) :] if isinstance(model, _EXPORTS) else ()
        if names and kwargs.keys() == set(names):
            return model(*args, *(kwargs[name] for name in names))
        return model(*args, **kwargs)

    def may_fork(self, device: str) -> bool:
        return sys.platform == "linux" and device == "cpu" and not self.has_gpu_build()

    def after_fork(self) -> None:
        paddle.disable_signal_handler()  # its handler turns an abort into a hang
        paddle.base.core.set_num_threads(1)  # the parent's threads are gone

    def uncover_layers(self, patches: Patches, conditions: Conditions) -> None:
        def call_eagerly(function: Any, *args: Any, **kwargs: Any) -> Any:
            if ProgramTranslator().enable_to_static:
                conditions.compilers.add("to_static")
            return function.dygraph_function(*args, **kwargs)

        patches.set(StaticFunction, "__call__", call_eagerly)

    def attention_modules(self) -> list[Any]:
        return [paddle.nn.functional, paddle.compat.nn.functional]

    def optimiser_groups(self, optimiser: Any) -> Any:
        return (
            optimiser._param_groups if isinstance(optimiser, paddle.optimizer.Optimizer) else None
        )

    def optimiser_settings(self, optimiser: Any) -> Settings:
        kind, has = type(optimiser).__name__, vars(optimiser)
        decay = has.get("_weight_decay", getattr(optimiser.regularization, "_coeff", 0.0))
        found = {
            "lr": optimiser.get_lr(),
            "betas": (has["_beta1"], has["_beta2"]) if "_beta2" in has else None,
            "eps": has.get("_epsilon"),
            "alpha": has.get("_rho"),
            "momentum": has.get("_momentum"),
            "nesterov": has.get("_use_nesterov"),
            "weight_decay": has.get("_regularization_coeff") or decay or 0.0,
        }
        values = {name: each for name, each in found.items() if each is not None}
        return Settings(kind, kind.lower().replace("momentum", "sgd"), values)

    def has_stepped(self, optimiser: Any) -> bool:
        return any(optimiser._accumulators.values())

    def clear_gradients(self, optimiser: Any) -> None:
        optimiser.clear_grad(False)


def _gpu_flags() -> dict[str, bool]:
    """Reads the switches that change what a GPU computes."""
    core, flags = paddle.base.core, paddle.base.core.globals()
    is_allowed = os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    # Releases differ in which of the two kinds of switch they have.
    products = core.get_cublas_switch() and flags.get("FLAGS_cublas_allow_tf32", True)
    convolutions = core.get_cudnn_switch() and flags.get("FLAGS_cudnn_allow_tf32", True)
    return {
        TF32_PRODUCTS: products and is_allowed,
        TF32_CONVOLUTIONS: convolutions and is_allowed,
        "deterministic cuDNN": flags.get("FLAGS_cudnn_deterministic", False),
        "cuDNN's search for the fastest kernel": flags.get("FLAGS_cudnn_exhaustive_search", False),
    }


FRAMEWORK = PaddleModels()
