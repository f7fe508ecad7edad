"""Reads both models' recordings side by side, for the checks that follow."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...core.outcome import Remark
from ...core.record import Record
from ...core.tensors import widen
from .arrays import ArrayPair
from .recording import (
    END_TO_END,
    MODEL,
    Boundary,
    CallId,
    Keys,
    Match,
    Models,
    Recording,
    Run,
    Settings,
)

LAYOUT_SETTINGS = frozenset(("batch_first", "channels_last"))


@dataclass
class Check:
    """One row of the report: a call of a layer, or a check of the whole model."""

    record: Record
    figures: dict[str, Any] = field(default_factory=dict)
    """A layer's `kind`, its `gap` by itself, its `drift` end to end, or both sides' `losses`."""
    causes: list[Remark] = field(default_factory=list)
    """What may explain a fault. A cause never changes a verdict."""


def both(models: Models, run: Run) -> tuple[Recording, Recording]:
    """Gives a run of the port, after the reference's run that it is compared with."""
    return models.reference(run.of_reference), models.port(run)


def values_at(models: Models, at: Boundary, run: Run) -> dict[Keys, ArrayPair]:
    """Gives both sides' values at a boundary, by the reference's keys and in its layout."""
    reference, port = both(models, run)
    matches = port.crossings[at].matches if at in port.crossings else {}
    return aligned(at, reference, port, matches)


def aligned(
    at: Boundary, reference: Recording, port: Recording, matches: dict[Keys, Match]
) -> dict[Keys, ArrayPair]:
    """Does what `values_at` does, for any two recordings."""
    found = {}
    for keys, match in matches.items():
        a, b = reference.values(at)[keys], match.pick(port.values(at))
        if at.call != MODEL and a.dtype != b.dtype and dtype_is_free(a, b):
            b = b.astype(a.dtype)
        found[keys] = a, b
    return found


def dtype_is_free(a: np.ndarray, b: np.ndarray) -> bool:
    """Says whether two dtypes change no value, as when Paddle's `one_hot` gives floats."""
    are_integers = a.dtype.kind in "iu" and b.dtype.kind in "iu"
    return are_integers or np.array_equal(widen(a), widen(b))


def differing_settings(reference: Settings, port: Settings, kind: str) -> dict[str, Any]:
    """Gives the settings that both have, with other values. `kind` is what to call a class."""
    found = {
        name: (value, port.values[name])
        for name, value in reference.values.items()
        if name in port.values and not _is_equal(value, port.values[name])
    }
    if reference.family and port.family and reference.family != port.family:
        found[kind] = reference.kind, port.kind
    return found


def settings_of_call(models: Models, call: CallId) -> tuple[Settings, Settings]:
    """Gives both sides' settings of the layer that is called."""
    reference, port = both(models, END_TO_END)
    return reference.settings[call.layer], port.settings[models.correspondence.layers[call.layer]]


def is_standard(models: Models, call: CallId) -> bool:
    """Says whether each side calls its framework's own layer, of one kind and with one setting."""
    ours, theirs = settings_of_call(models, call)
    return (
        bool(ours.family and theirs.family)
        and differing_settings(ours, theirs, "kind").keys() <= LAYOUT_SETTINGS
    )


def _is_equal(a: Any, b: Any) -> bool:
    return math.isclose(a, b) if isinstance(a, float) and isinstance(b, float) else bool(a == b)
