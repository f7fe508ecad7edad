"""Results from a real GPU, for readers who have none. `benchmarks/check_gpu.py` made the file."""

from __future__ import annotations

from pathlib import Path

from ..loading import load
from ..results import Results


def recorded() -> Results:
    """The label `part` is `lesson` or `atlas`, and `about` names the GPU and the versions."""
    return load(Path(__file__).with_suffix(".jsonl.xz"))
