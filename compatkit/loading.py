"""`load`: a results file as what it was when it was saved."""

from __future__ import annotations

import warnings
from typing import Any

from .atlas.saved import restore
from .auditing.report import Audit
from .core import storage
from .explore.sweep import Sweep
from .models.report import ModelComparison
from .results import Results


def load(path: storage.PathLike) -> Results:
    """Reads a results file: a sweep, an atlas, its findings, an audit, or plain Results.

    If it is cut or damaged, warns and gives the whole records.
    """
    about = storage.read_header(path)
    batches: list[Any] = []
    records = list(storage.read(path, batches=batches))
    try:
        if about.get("tool") == "atlas":
            return restore(records, about, batches)
        if about.get("tool") == "models":
            if len(records) != len(about.get("rows", ())):
                raise ValueError("layers are missing")
            return ModelComparison(records, about)
        if about.get("tool") == "audit":
            return Audit.restore(records, about, batches)
        if about.keys() >= {"axes", "total"}:
            return Sweep.restore(records, about)
    except ValueError as damage:
        warnings.warn(
            f"{path}: its summary is cut or damaged ({damage}), so it was loaded as plain Results.",
            stacklevel=2,
        )
    return Results(records, about)
