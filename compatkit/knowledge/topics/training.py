"""A model's weights and their gradients."""

from typing import Any

import paddle
from paddle import Tensor

from . import Function, Operand, remedy


@remedy("Module.state_dict", kind="intended")
def detached_state(module: paddle.nn.Layer, prefix: str = "") -> dict[str, Tensor]:
    """Paddle's state_dict holds the parameters themselves, and torch's holds them detached."""
    return {prefix + name: each.detach() for name, each in module.state_dict().items()}


@remedy("Module.to", kind="intended")
def layer_to(module: paddle.nn.Layer, dtype: Any) -> Any:
    """Paddle reads the first argument of a layer's `to` as a device, even if it is a dtype."""
    return module.to(dtype=dtype) if isinstance(dtype, paddle.dtype) else module.to(dtype)


@remedy(
    "nn.init.constant_ nn.init.ones_ nn.init.zeros_ nn.init.eye_ nn.init.dirac_ nn.init.normal_",
    "nn.init.uniform_ nn.init.trunc_normal_ nn.init.orthogonal_",
    "nn.init.xavier_normal_ nn.init.xavier_uniform_",
    "nn.init.kaiming_normal_ nn.init.kaiming_uniform_",
    kind="intended",
    always=True,
    wraps=True,
)
def returning(initialise: Function) -> Function:
    """Paddle's initialisers fill the tensor and return None, where torch's return it."""

    def call(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        initialise(tensor, *args, **kwargs)
        return tensor

    return call


def with_torch_fans(
    kaiming: Function, tensor: Tensor, a: float = 0, mode: str = "fan_in", *args: Any, **kwargs: Any
) -> Tensor:
    swapped = {"fan_in": "fan_out", "fan_out": "fan_in"}[mode]
    kaiming(tensor, a, swapped if tensor.ndim == 2 else mode, *args, **kwargs)
    return tensor


@remedy("nn.utils.get_total_norm", kind="missing")
def get_total_norm(tensors: Operand, norm_type: float = 2.0) -> Tensor:
    """Paddle has no get_total_norm."""
    given = [tensors] if paddle.is_tensor(tensors) else tensors
    norms = [paddle.linalg.vector_norm(each.detach(), float(norm_type)) for each in given]
    return paddle.linalg.vector_norm(paddle.stack(norms or [paddle.zeros([])]), float(norm_type))


class ComputedWeight:
    computed: Any = None

    def __init__(self, module: paddle.nn.Layer, name: str, parts: dict[str, Tensor]) -> None:
        self.name, self.parts = name, list(parts)
        del module._parameters[name]
        for part, value in parts.items():
            module.add_parameter(name + part, value)
        module.register_forward_pre_hook(self)

    def __call__(self, module: paddle.nn.Layer, inputs: Any = None) -> None:
        parts = (getattr(module, self.name + part) for part in self.parts)
        vars(module)[self.name] = self.computed(module, *parts)


class WeightNorm(ComputedWeight):
    def __init__(self, module: paddle.nn.Layer, name: str, dim: int | None) -> None:
        self.dim, weight = dim, getattr(module, name)
        sizes = paddle.nn.Parameter(self.norm(weight.detach()))
        super().__init__(module, name, {"_g": sizes, "_v": weight})

    def norm(self, v: Tensor) -> Tensor:
        if self.dim in (None, -1):
            return v.square().sum().sqrt()
        return v.square().sum([d for d in range(v.ndim) if d != self.dim], keepdim=True).sqrt()

    def computed(self, module: paddle.nn.Layer, g: Tensor, v: Tensor) -> Tensor:
        return v * (g / self.norm(v))


@remedy("nn.utils.weight_norm nn.utils.parametrizations.weight_norm", kind="intended", always=True)
def weight_norm(module: paddle.nn.Layer, name: str = "weight", dim: int | None = 0) -> Any:
    """Paddle's weight_norm keeps `weight_g` flat, and adds an epsilon to the norm."""
    WeightNorm(module, name, dim)(module)
    return module


@remedy("nn.utils.remove_weight_norm nn.utils.remove_spectral_norm", kind="intended", always=True)
def remove_weight_norm(module: paddle.nn.Layer, name: str = "weight") -> Any:
    """Paddle's only removes the hook of its own weight_norm."""
    for key, hook in list(module._forward_pre_hooks.items()):
        if isinstance(hook, ComputedWeight) and hook.name == name:
            hook(module)
            del module._forward_pre_hooks[key]
            for part in hook.parts:
                delattr(module, name + part)
            module.add_parameter(name, paddle.nn.Parameter(vars(module).pop(name).detach()))
            return module
    raise ValueError(f"{name} is not normalised")


class SpectralNorm(ComputedWeight):
    def __init__(
        self, module: paddle.nn.Layer, name: str, rounds: int, eps: float, dim: int
    ) -> None:
        self.rounds, self.eps, self.dim, weight = rounds, eps, dim, getattr(module, name)
        super().__init__(module, name, {"_orig": weight})
        vars(module)[name] = weight.detach()
        for part, size in (("_u", weight.shape[dim]), ("_v", weight.size // weight.shape[dim])):
            module.register_buffer(name + part, self.unit(paddle.randn([size], weight.dtype)))

    def unit(self, vector: Tensor) -> Tensor:
        return vector / vector.norm().clip(self.eps)

    def computed(self, module: paddle.nn.Layer, weight: Tensor) -> Tensor:
        matrix = weight.moveaxis(self.dim, 0).reshape([weight.shape[self.dim], -1])
        u, v = (getattr(module, self.name + part) for part in ("_u", "_v"))
        for _ in range(self.rounds if module.training else 0):
            v.data = self.unit(u @ matrix.detach())
            u.data = self.unit(matrix.detach() @ v)
        return weight / (u.clone() @ matrix @ v.clone())


@remedy("nn.utils.spectral_norm", kind="intended", always=True)
def spectral_norm(
    module: paddle.nn.Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Any:
    """Paddle's spectral_norm takes a Linear's weight for transposed, and draws other vectors."""
    dim = int("Transpose" in type(module).__name__) if dim is None else dim
    SpectralNorm(module, name, n_power_iterations, eps, dim)
    return module


@remedy("nn.init._calculate_fan_in_and_fan_out", kind="intended", always=True)
def fans(tensor: Tensor) -> tuple[int, int]:
    """Paddle takes a matrix's fan_in from its first axis, and torch from its second."""
    return tensor.size // tensor.shape[0], tensor.size // tensor.shape[1]


@remedy("nn.init._calculate_correct_fan", kind="missing", always=True)
def correct_fan(tensor: Tensor, mode: str) -> int:
    """Paddle takes a matrix's fan_in from its first axis, and torch from its second."""
    return fans(tensor)[mode.lower() == "fan_out"]
