"""`load`: a results file as what it was when it was saved."""

from __future__ import annotations

import warnings
from typing import Any

from .core import storage
from .core.record import Record
from .results import Results


def _restore(records: list[Record], about: dict[str, Any], batches: list[Any]) -> Results:
    """Hands the records to the feature that saved them, which alone is imported.

    Raises ValueError if they do not fit the header.
    """
    if about.get("tool") == "atlas":
        from .atlas.saved import restore

        return restore(records, about, batches)
    if about.get("tool") == "models":
        from .models.report import ModelComparison

        if len(records) != len(about.get("rows", ())):
            raise ValueError("layers are missing")
        return ModelComparison(records, about)
    if about.get("tool") == "audit":
        from .auditing.report import Audit

        return Audit.restore(records, about, batches)
    if about.keys() >= {"axes", "total"}:
        from .explore.sweep import Sweep

        return Sweep.restore(records, about)
    return Results(records, about)


def load(path: storage.PathLike) -> Results:
    """Reads a results file: a sweep, an atlas, its findings, an audit, or plain Results.

    If it is cut or damaged, warns and gives the whole records.
    """
    about = storage.read_header(path)
    batches: list[Any] = []
    records = list(storage.read(path, batches=batches))
    try:
        return _restore(records, about, batches)
    except ValueError as damage:
        warnings.warn(
            f"{path}: its summary is cut or damaged ({damage}), so it was loaded as plain Results.",
            stacklevel=2,
        )
        return Results(records, about)
