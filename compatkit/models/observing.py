"""Puts two models' arrays before the judge, as the variables of a case."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..core.case import Case
from ..core.messages import Error
from ..core.observation import Observation
from ..core.record import Record
from ..core.targets import DEFAULT, parse_targets
from ..judge.layers import Seen, amend, compiled, rule
from ..judge.verdicts import doubt
from ..views import wording
from .arrays import PADDLE, TORCH, is_float, node

Paired = Mapping[str, Sequence[np.ndarray]]
"""By name, torch's array and the port's."""
Look = Callable[[str], tuple[Paired, Sequence[Error | None]]]
"""Gives the arrays in a precision, and each side's error."""
GRAD = "grad of "
NO_ERRORS = None, None


def judged(
    look: Look,
    code: str,
    may_drift: bool = False,
    closely: bool = False,
    eager: Record | None = None,
) -> Record:
    """`eager` is for compiled models: the record of the same check without the compilers."""
    look = functools.cache(look)

    @functools.cache
    def runs(precision: str) -> Seen:
        paired, errors = look(precision)
        seen = []
        for side, (adapter, error) in enumerate(zip((TORCH, PADDLE), errors)):
            nodes = {name: node(pair[side]) for name, pair in paired.items()}
            each = Observation(adapter.name, "raised" if error else "returned", error=error)
            each.version, each.device = adapter.lib.__version__.partition("+")[0], "cpu"
            if not error:
                each.result, each.computed = {"kind": "None", "value": None}, True
                each.variables = {k: v for k, v in nodes.items() if not k.startswith(GRAD)}
                each.grads = {k[len(GRAD) :]: v for k, v in nodes.items() if k.startswith(GRAD)}
            seen.append(each)
        return seen

    has_grads = bool(runs("")[0].grads)
    case = Case(code, parse_targets(DEFAULT), {"paddle": f"{code}  # the port's"}, grad=has_grads)
    record = rule(case, compiled(runs, eager.observations) if eager else runs, may_drift, closely)
    blank = [name for name, pair in look("")[0].items() if all(map(_is_all_nan, pair))]
    return amend(record, [], [doubt("all-nan", names=wording.join(blank, 3))] if blank else [])


def _is_all_nan(array: np.ndarray) -> bool:
    return bool(
        array.size and is_float(array) and np.isnan(array.flat[0]) and np.isnan(array).all()
    )
