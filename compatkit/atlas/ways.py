"""Picks a few small cases that cover the ways to call an API, for its unit tests."""

from __future__ import annotations

import ast
import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..core.record import Record
from ..core.targets import DEFAULT
from ..knowledge import shipped
from ..knowledge.graphs import writes_in_place
from ..running.runner import run_many
from .plan import Plan
from .samples import Sample, Trial

_DTYPES = ("float32", "int64")
_NOT_WAYS = ("sizes", "mixed")
"""These forms only give the same call other tensors."""
_TRIED, _ENOUGH = 4, 4
"""How many samples are tried for each case, and how many elements make one telling."""
_MOST_ERRORS, _MOST_ELEMENTS = 3, 50
"""How many of the calls that torch rejects are kept, and how large one may be."""


def _by_keywords(trial: Trial) -> Trial | None:
    """The trial with every argument under torch's name for it, if those are known."""
    name = shipped.names().get(trial.api)
    parameters = [each.partition("=")[0] for each in name and name["signatures"][0] or ()]
    call = ast.parse(trial.call.code).body[-1]
    if not (isinstance(call, ast.Expr) and isinstance(node := call.value, ast.Call)):
        return None
    names = parameters[: len(node.args)]
    if not node.args or len(names) < len(node.args) or not all(map(str.isidentifier, names)):
        return None
    node.args, node.keywords = [], [*map(ast.keyword, names, node.args), *node.keywords]
    changed = trial.call.replace(code=ast.unparse(node))
    return dataclasses.replace(trial, form=f"{trial.form} by keywords", call=changed)


def _ways(samples: Sequence[Sample], api: str) -> dict[tuple[object, ...], list[Trial]]:
    """Groups the trials by what a test of one would show. A first way comes first."""
    name, found = api.removeprefix("Tensor.").rstrip("_"), defaultdict(list)
    alias = name if any(each.alias == name for each in samples) else ""
    for sample in (each for each in samples if each.alias == alias):
        for trial in sample.plain_trials():
            if trial.form in _NOT_WAYS or writes_in_place(trial.api) != writes_in_place(api):
                continue
            is_first = trial.form == sample.first_form
            if sample.invalid:
                key: tuple[object, ...] = ("error", sample.name)
            elif trial.form == "own":
                key = (trial.form, sample.name)
            else:
                key = (trial.form, sample.dtype, trial.odd_shape, sample.distribution)
            is_plain = sample.dtype == samples[0].dtype and not (trial.odd_shape or sample.invalid)
            if is_plain or (is_first and trial.form in ("function", "method", "layer", "in place")):
                found[key].append(trial)
            if is_plain and trial.form in ("function", "method") and (named := _by_keywords(trial)):
                found[named.form,].append(named)
    return found


def _candidates(trials: list[Trial]) -> Iterator[Trial]:
    """The smallest trials of a way and their corners, from the smallest that is still telling."""
    chosen = sorted(trials, key=lambda each: (each.call.size < _ENOUGH, each.call.size))[:_TRIED]
    cut = [each for trial in chosen if not trial.sample.invalid for each in trial.smaller(False)]
    telling = [each for each in cut if each.call.size >= _ENOUGH]
    yield from sorted([*chosen, *telling], key=lambda e: (e.call.size < _ENOUGH, e.call.size))


def _rank(trial: Trial, record: Record) -> tuple[bool, bool]:
    """Says whether torch takes the case otherwise than it should, and whether it gives nothing."""
    seen = record.observations[0]
    is_empty = any(0 in each["shape"] for each in seen.returned_tensors())
    is_expected = seen.status == ("raised" if trial.sample.invalid else "returned")
    return not is_expected, is_empty and not trial.odd_shape


def _size(sample: Sample) -> int:
    return sample.trial(sample.first_form).call.size


def ways_to_call(op: str, api: str) -> list[Record]:
    """Runs one small case for each way to call `api`, which is a spelling of `op`."""
    plan = Plan.of(None, None, False, DEFAULT)
    if not (entry := plan.catalog()["ops"].get(op)) or not (dtypes := plan.dtypes_of(entry)):
        return []
    dtypes = [each for each in _DTYPES if each in dtypes] or dtypes[:1]
    samples = [each for dtype in dtypes for each in plan.samples(op, dtype).samples]
    errors = [each for each in plan.errors(op).samples if _size(each) <= _MOST_ELEMENTS]
    errors.sort(key=_size)
    groups = [list(_candidates(e)) for e in _ways(samples + errors[:_MOST_ERRORS], api).values()]
    records = iter(run_many([trial.case(plan.template) for group in groups for trial in group]))
    found = []
    for group in groups:
        trial, record = min([(each, next(records)) for each in group], key=lambda e: _rank(*e))
        if not _rank(trial, record)[0]:
            trial.review(record)
            found.append(record)
    return found
