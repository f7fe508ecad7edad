"""Finds what may explain a layer's difference. A cause never changes a verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ...core.outcome import Remark
from ...core.record import Record
from ..findings import remark
from . import experiments
from .arrays import identical, relative_gap
from .evidence import LAYOUT_SETTINGS, both, differing_settings, dtype_is_free, settings_of_call
from .matching import spelled
from .recording import LAYER_BY_LAYER, MODEL, Boundary, CallId, Models, PairedWeight

_A_CAST = 1e-2
"""The most that a cast to another float dtype moves a weight, in proportion."""


def of_layer(
    models: Models, call: CallId, record: Record, weights: Sequence[PairedWeight]
) -> Iterator[Remark]:
    """Yields what may explain a difference, or would make one with other inputs."""
    wrong = {each.path for each in record.differences if each.counts(False)}
    has_padding_row = bool(wrong) and _gives_its_padding_row(models, call, weights)
    settings = list(of_settings(models, call, hides_layout=not wrong))
    yield from settings
    yield from _inner_dtypes(models, call)
    if has_padding_row:
        yield remark("padding-row")
    if not settings and _is_running_variance(models, call, wrong, weights):
        yield remark("running-variance")
    for weight in weights:
        if weight.name_within(call) in wrong and _is_transposed(models, weight):
            yield remark("transposed", name=weight.name_within(call))
    if "output" in {path.partition("[")[0] for path in wrong}:
        yield from _masks(models, call)
    yield from of_precision(models, record)


def of_settings(models: Models, call: CallId, hides_layout: bool) -> Iterator[Remark]:
    """Yields the layer's settings that differ; those of its layout only if they may be to blame."""
    ours, theirs = settings_of_call(models, call)
    hides_layout = hides_layout or experiments.has_other_layout(models, call)
    about = {
        "classes": [ours.kind, theirs.family and theirs.kind],
        "frameworks": [side.framework for side in models.conditions],
    }
    for name, (left, right) in differing_settings(ours, theirs, "the kind of layer").items():
        if not (hides_layout and name in LAYOUT_SETTINGS):
            yield remark("setting", name=name, left=left, right=right, **about)


def of_precision(models: Models, record: Record) -> Iterator[Remark]:
    """Yields the devices' switches that differ, for a gap that vanishes in float64."""
    if any(each.data.get("second_run") == "precision" for each in record.differences):
        for name, (left, right) in models.conditions[0].other_flags(models.conditions[1]).items():
            yield remark("flag", name=name, left=left, right=right)


def _inner_dtypes(models: Models, call: CallId) -> Iterator[Remark]:
    reference, port = both(models, LAYER_BY_LAYER)
    for at in (Boundary(call, "input"), Boundary(call, "output")) if call != MODEL else ():
        for keys, match in port.crossings[at].matches.items() if at in port.crossings else ():
            if match.dtypes[0] != match.dtypes[1] and dtype_is_free(
                reference.values(at)[keys], match.pick(port.values(at))
            ):
                left, right = match.dtypes
                yield remark(
                    "inner-dtype", name=f"its {at.end}{spelled(keys)}", left=left, right=right
                )


def _gives_its_padding_row(models: Models, call: CallId, weights: Sequence[PairedWeight]) -> bool:
    """Says whether Paddle's Embedding gives zeros in the place of a row that torch's gives."""
    frameworks = [side.framework for side in models.conditions]
    if sorted(frameworks) != ["paddle", "torch"]:
        return False
    layer = settings_of_call(models, call)[frameworks.index("paddle")]
    row = layer.values.get("padding_idx") if layer.family == "embedding" else None
    tables = (models.starts[frameworks.index("torch")][each.name] for each in weights)
    return row is not None and any(table[row : row + 1].any() for table in tables)


def _is_running_variance(
    models: Models, call: CallId, wrong: set[str], weights: Sequence[PairedWeight]
) -> bool:
    """Says whether only a running variance has come to differ, as in Paddle's BatchNorm."""
    ours, theirs = models.starts
    variances = {
        each.name_within(call)
        for each in weights
        if wrong and each.role == "running_var" and identical(ours[each.name], theirs[each.name])
    }
    are_two = models.conditions[0].framework != models.conditions[1].framework
    return bool(wrong) and wrong <= variances and are_two


def _is_transposed(models: Models, weight: PairedWeight) -> bool:
    ours, theirs = (np.asarray(side[weight.name]) for side in models.starts)
    return ours.ndim == 2 and relative_gap(ours, theirs.T) < _A_CAST < relative_gap(ours, theirs)


def _masks(models: Models, call: CallId) -> Iterator[Remark]:
    masks = experiments.masks_given(models, call)
    if models.can_feed and experiments.agrees_if_inverted(models, call):
        yield remark("agrees-inverted")
    elif masks[0] != masks[1]:
        yield remark("one-mask", side=models.labels[masks.index(True)])
