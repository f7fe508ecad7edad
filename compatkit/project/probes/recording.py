"""The first run on torch: what flows into each site, and the checkpoints and files of the run."""

from __future__ import annotations

import io
import os
import pickle
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from ...fix.probes.operands import start_watching
from ...worker.files import FILES, TREE
from ...worker.patches import FOR_LIFE, Function
from .launching import Launcher
from .messages import Launch, Recorded

if TYPE_CHECKING:
    from ...worker.execute import Run
    from ...worker.program import Program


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


def attach(run: Run, program: Program) -> None:
    """The tool is a `Launch`, and the run leaves a `Recorded`."""
    sites = start_watching(run)
    shown = Launcher(run).shown
    recorded = Recorded(**shown, sites=sites, updates=0, checkpoints={}, written={})
    run.report["extra"] = recorded

    def converting(real: Function) -> Function:
        def load(f: Any, *args: Any, **kwargs: Any) -> Any:
            value = real(f, *args, **kwargs)
            path = TREE.original(f if isinstance(f, os.PathLike) else getattr(f, "name", f))
            is_own = not path or TREE.to_read(path) in FILES.stamps()  # the port will write its own
            if path and not is_own and path not in recorded["checkpoints"]:
                recorded["checkpoints"][path] = _converted(value)
            return value

        return load

    def count_update(*_: Any) -> None:
        recorded["updates"] += 1

    def note_files() -> None:
        keeps = cast(Launch, run.request["tool"])["keeps_files"]
        for path in filter(os.path.isfile, FILES.stamps()):
            content = Path(path).read_bytes() if keeps else b""
            recorded["written"][str(TREE.original(path))] = content

    FOR_LIFE.wrap(torch, "load", converting)
    register_optimizer_step_post_hook(count_update)
    run.at_end.append(note_files)
