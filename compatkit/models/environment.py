"""Sets the process up for one run of a model, and leaves it as it was afterwards."""

from __future__ import annotations

import contextlib
import functools
import inspect
import random
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..judge.models.recording import Conditions, Run
from ..worker.patches import Function, Patches
from ..worker.probes.calls import Calls
from ..worker.probes.precision import Precision
from .frameworks.base import Framework

_calls_of = functools.cache(Calls)
_DROPOUTS = "dropout", "dropout1d", "dropout2d", "dropout3d"


@contextlib.contextmanager
def running(framework: Framework, conditions: Conditions, run: Run, grad: bool) -> Iterator[None]:
    """Surrounds a run of a copy, and notes in the model's conditions what that run meets."""
    patches = Patches()
    with contextlib.ExitStack() as stack:
        stack.callback(patches.undo)
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(framework.lib.set_grad_enabled(grad))
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(random.setstate, random.getstate())
        for seed in (framework.seed, np.random.seed, random.seed):
            seed(0)
        if not run.compiled:  # a compiler would take in our wrappers too
            framework.uncover_layers(patches, conditions)
            _turn_dropout_off(patches, framework, conditions)
            if run.precision:
                stack.enter_context(_in_precision(framework, conditions, run.precision))
        yield


@contextlib.contextmanager
def _in_precision(framework: Framework, conditions: Conditions, precision: str) -> Iterator[None]:
    """Makes every float that the model computes one of this dtype."""
    calls, patches = _calls_of(framework), Patches()
    with framework.default_dtype(precision), contextlib.ExitStack() as stack:
        stack.callback(calls.set_hooks, None)
        calls.set_hooks([])  # its wrappers go on first, and come off last
        stack.callback(patches.undo)
        limits = precision if "float64" in conditions.dtypes else "float32"
        casts = Precision(framework, precision, patches, limits)
        calls.set_hooks([casts.relay])
        yield
    conditions.half_dtypes.update(casts.halves)
    conditions.asks_half_epsilon |= casts.has_guessed


def _turn_dropout_off(patches: Patches, framework: Framework, conditions: Conditions) -> None:
    without_draws = functools.partial(_without_draws, framework, conditions)
    for name in _DROPOUTS:
        patches.wrap(framework.lib.nn.functional, name, without_draws)
    for module in framework.attention_modules():
        patches.wrap(module, "scaled_dot_product_attention", without_draws)


def _without_draws(framework: Framework, conditions: Conditions, real: Function) -> Function:
    """Makes a dropout that scales as usual and draws nothing, so a wrong rate or mode still shows.

    The kinds that drop whole channels drop the first one.
    """
    names = ["query", "key", "value", "attn_mask", "dropout_p"]  # torch's has no signature
    if real.__name__ in _DROPOUTS or framework.name == "paddle":
        names = list(inspect.signature(real).parameters)
    rate = "p" if "p" in names else "dropout_p"

    def dropout(*args: Any, **kwargs: Any) -> Any:
        given = {**dict(zip(names, args)), **kwargs}
        p = given.get(rate, 0.5 if rate == "p" else 0)
        is_usual = given.get("axis") is None and given.get("data_format", "NC").startswith("NC")
        if not (is_usual and given.get("training", True) and 0 < p < 1):
            return real(*args, **kwargs)
        conditions.uses_dropout = True
        at = names.index(rate)
        if at < len(args):
            kept = real(*args[:at], 0.0, *args[at + 1 :], **kwargs)
        else:
            kept = real(*args, **{**kwargs, rate: 0.0})
        if real.__name__ in _DROPOUTS[1:]:
            kept = framework.lib.concat([kept[:, :1] * 0, kept[:, 1:]], 1)
        return kept if given.get("mode") == "downscale_in_infer" else kept * (1 / (1 - p))

    return dropout
