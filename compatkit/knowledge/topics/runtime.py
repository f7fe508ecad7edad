"""What surrounds a model in a training script: settings, mixed precision, saving and logging."""

import contextlib
import io
import os
import pickle
import types
from typing import Any

import paddle
from paddle import Tensor

from . import DType, Group, remedy


@remedy(
    "backends.cudnn backends.cudnn.conv backends.cuda.matmul backends.mkldnn",
    "_dynamo.config _inductor.config",
    kind="runtime",
    always=True,
)
class Backend:
    """Paddle takes such settings from its FLAGS variables."""

    enabled, benchmark, deterministic, allow_tf32 = True, False, False, True


@remedy("autocast amp.autocast", kind="intended", always=True)
class autocast(contextlib.ContextDecorator):
    """Paddle's autocast takes other arguments, needs a GPU, and can be entered only once."""

    def __init__(
        self, device_type: str, dtype: DType = None, enabled: bool = True, cache_enabled: Any = None
    ) -> None:
        name = str(dtype or "float16").removeprefix("paddle.")
        is_on = enabled and "16" in name and device_type == "cuda" and paddle.cuda.is_available()
        self.options = dict(enable=is_on, dtype=name if is_on else "float16")
        self.entered: list[Any] = []

    def __enter__(self) -> None:
        self.entered.append(paddle.amp.auto_cast(**self.options))
        self.entered[-1].__enter__()

    def __exit__(self, *error: Any) -> None:
        self.entered.pop().__exit__(*error)


@remedy("GradScaler amp.GradScaler", kind="intended", always=True)
class GradScaler:
    """Paddle's GradScaler has other arguments, methods and state."""

    def __init__(
        self,
        device: Any = "cuda",
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self.enabled = enabled and (device == "cpu" or paddle.cuda.is_available())
        self.state: Group = dict(scale=init_scale, growth_factor=growth_factor)
        self.state.update(backoff_factor=backoff_factor, growth_interval=growth_interval)
        self.state["_growth_tracker"] = 0
        self.is_finite: dict[Any, bool] = {}  # by each optimiser that is unscaled

    def is_enabled(self) -> bool:
        return self.enabled

    def get_scale(self) -> float:
        return self.state["scale"] if self.enabled else 1.0

    def scale(self, loss: Tensor) -> Tensor:
        return loss * self.get_scale() if self.enabled else loss

    def unscale_(self, optimizer: Any) -> None:
        if self.enabled and optimizer not in self.is_finite:
            grads = [
                each.grad.detach() for each in optimizer._parameter_list if each.grad is not None
            ]
            finite = [each.scale_(1 / self.get_scale()).isfinite().all() for each in grads]
            self.is_finite[optimizer] = not finite or bool(paddle.stack(finite).all())

    def step(self, optimizer: Any) -> Any:
        self.unscale_(optimizer)
        return optimizer.step() if self.is_finite.get(optimizer, True) else None

    def update(self) -> None:
        state, is_finite, self.is_finite = self.state, all(self.is_finite.values()), {}
        count = (state["_growth_tracker"] + 1) % state["growth_interval"] if is_finite else 0
        state["_growth_tracker"] = count
        state["scale"] *= 1 if count else state["growth_factor" if is_finite else "backoff_factor"]

    def state_dict(self) -> Group:
        return dict(self.state) if self.enabled else {}

    def load_state_dict(self, state_dict: Group) -> None:
        self.state.update(state_dict)


@remedy("save", kind="intended", always=True)
def save_file(obj: Any, f: Any, *_: Any, **__: Any) -> None:
    """Paddle saves in a format of its own, to no Path or open file, and saves no whole model."""
    if isinstance(obj, paddle.nn.Layer):
        obj = types.SimpleNamespace(pickled_layer=pickle.dumps(obj))
    if hasattr(f, "write"):
        paddle.save(obj, data := io.BytesIO())
        f.write(data.getbuffer())
        return
    if os.path.islink(f):  # a ported project may link to the original's file
        os.remove(f)
    paddle.save(obj, os.fspath(f))


@remedy("load", kind="intended", always=True)
def load_file(f: Any, *_: Any, **__: Any) -> Any:
    """Paddle reads only its own format, from no Path or open file, and has no `weights_only`."""
    with contextlib.nullcontext(f) if hasattr(f, "read") else open(f, "rb") as file:
        if file.read(2) == b"PK":
            raise ValueError(f"{getattr(file, 'name', 'The file')} is still in torch's format")
        file.seek(-2, os.SEEK_CUR)
        found = paddle.load(io.BytesIO(file.read()) if file is f else os.fspath(f))
    return pickle.loads(found.pickled_layer) if hasattr(found, "pickled_layer") else found


@remedy(
    "utils.tensorboard.SummaryWriter utils.tensorboard.writer.SummaryWriter",
    kind="missing",
    always=True,
)
class SummaryWriter:
    """tensorboardX writes the same files without torch. It cannot draw a model's graph."""

    def __init__(self, log_dir: Any = None, *args: Any, **kwargs: Any) -> None:
        import tensorboardX

        self.writer = tensorboardX.SummaryWriter(log_dir and str(log_dir), *args, **kwargs)
        self.log_dir = self.writer.logdir

    def __getattr__(self, name: str) -> Any:
        return getattr(self.writer, name)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: Any) -> None:
        self.writer.close()

    def add_graph(self, *_: Any, **__: Any) -> None:
        pass


@remedy("_assert", kind="missing", always=True)
def asserted(condition: Any, message: str) -> None:
    """Paddle has no assertion that is a function."""
    assert condition, message
