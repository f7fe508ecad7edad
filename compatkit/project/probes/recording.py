"""The first run on torch: what flows into each site, and the checkpoints and files of the run."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from torch.optim.optimizer import register_optimizer_step_post_hook

from ...fix.probes.checkpoints import convert_what_is_loaded
from ...fix.probes.operands import start_watching
from ...worker.files import FILES, TREE
from .launching import Launcher
from .messages import Launch, Recorded

if TYPE_CHECKING:
    from ...worker.execute import Run
    from ...worker.program import Program


def attach(run: Run, program: Program) -> None:
    """The tool is a `Launch`, and the run leaves a `Recorded`."""
    sites, checkpoints = start_watching(run), convert_what_is_loaded()
    shown = Launcher(run).shown
    recorded = Recorded(**shown, sites=sites, updates=0, checkpoints=checkpoints, written={})
    run.report["extra"] = recorded

    def count_update(*_: Any) -> None:
        recorded["updates"] += 1

    def note_files() -> None:
        keeps = cast(Launch, run.request["tool"])["keeps_files"]
        for path in filter(os.path.isfile, FILES.stamps()):
            content = Path(path).read_bytes() if keeps else b""
            recorded["written"][str(TREE.original(path))] = content

    register_optimizer_step_post_hook(count_update)
    run.at_end.append(note_files)
