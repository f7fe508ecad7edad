"""Sets the process up for one run of a model, and leaves it as it was afterwards."""

from __future__ import annotations

import contextlib
import functools
import inspect
import random
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle
import torch
from paddle.jit.dy2static.program_translator import ProgramTranslator, StaticFunction

from ..judge.models.recording import Conditions, Run
from ..worker.patches import Function, Patches
from ..worker.probes.calls import Calls
from ..worker.probes.precision import Precision
from .copies import Original
from .tensors import PADDLE, TORCH

_CALLS = {adapter.name: Calls(adapter) for adapter in (TORCH, PADDLE)}
_DROPOUTS = "dropout", "dropout1d", "dropout2d", "dropout3d"


@contextlib.contextmanager
def running(original: Original, run: Run, grad: bool) -> Iterator[None]:
    """Surrounds a run of a copy, and notes in the model's conditions what that run meets."""
    adapter, patches = original.adapter, Patches()
    with contextlib.ExitStack() as stack:
        stack.callback(patches.undo)
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(adapter.lib.set_grad_enabled(grad))
        stack.callback(adapter.lib.set_rng_state, adapter.lib.get_rng_state())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(random.setstate, random.getstate())
        for seed in (adapter.seed, np.random.seed, random.seed):
            seed(0)
        # The fused kernel of torch's Transformer calls none of its layers.
        patches.set(torch.backends.mha, "_is_fastpath_enabled", False)
        if not run.compiled:  # a compiler would take in our wrappers too
            _turn_compilers_off(patches, original.conditions)
            _watch_autocast(patches, original.conditions)
            _turn_dropout_off(patches, original)
        if run.precision:
            stack.enter_context(_in_precision(original, run.precision))
        yield


@contextlib.contextmanager
def _in_precision(original: Original, precision: str) -> Iterator[None]:
    """Makes every float that the model computes one of this dtype."""
    adapter, conditions = original.adapter, original.conditions
    calls, patches = _CALLS[adapter.name], Patches()
    with adapter.default_dtype(precision), contextlib.ExitStack() as stack:
        stack.callback(calls.set_hooks, None)
        calls.set_hooks([])  # its wrappers go on first, and come off last
        stack.callback(patches.undo)
        limits = precision if "float64" in conditions.dtypes else "float32"
        casts = Precision(adapter, precision, patches, limits)
        calls.set_hooks([casts.relay])
        yield
    if precision == "float64":
        conditions.half_dtypes.update(casts.halves)
        conditions.asks_half_epsilon |= casts.has_guessed


def _turn_compilers_off(patches: Patches, conditions: Conditions) -> None:
    """Runs compiled code eagerly, so that its layers can be watched."""

    def call_eagerly(function: Any, *args: Any, **kwargs: Any) -> Any:
        if ProgramTranslator().enable_to_static:
            conditions.compilers.add("to_static")
        return function.dygraph_function(*args, **kwargs)

    def declining(real: Function) -> Function:
        def choose_compiler(wanted: Any) -> None:
            if real(wanted):
                conditions.compilers.add("torch.compile")

        return choose_compiler

    patches.set(StaticFunction, "__call__", call_eagerly)
    if dynamo := sys.modules.get("torch._dynamo.eval_frame"):
        patches.wrap(dynamo, "_callback_from_stance", declining)


def _watch_autocast(patches: Patches, conditions: Conditions) -> None:
    real = torch.autocast.__enter__

    def enter(region: Any) -> Any:
        entered = real(region)
        if torch.is_autocast_enabled("cpu"):
            conditions.half_dtypes.add(TORCH.dtype_name(torch.get_autocast_dtype("cpu")))
        return entered

    patches.set(torch.autocast, "__enter__", enter)


def _turn_dropout_off(patches: Patches, original: Original) -> None:
    functional = original.adapter.lib.nn.functional
    without_draws = functools.partial(_without_draws, original)
    for name in _DROPOUTS:
        patches.wrap(functional, name, without_draws)
    for module in (functional, paddle.compat.nn.functional):
        patches.wrap(module, "scaled_dot_product_attention", without_draws)


def _without_draws(original: Original, real: Function) -> Function:
    """Makes a dropout that scales as usual and draws nothing, so a wrong rate or mode still shows.

    The kinds that drop whole channels drop the first one.
    """
    names = ["query", "key", "value", "attn_mask", "dropout_p"]  # torch's has no signature
    if real.__name__ in _DROPOUTS or original.adapter is PADDLE:
        names = list(inspect.signature(real).parameters)
    rate = "p" if "p" in names else "dropout_p"

    def dropout(*args: Any, **kwargs: Any) -> Any:
        given = {**dict(zip(names, args)), **kwargs}
        p = given.get(rate, 0.5 if rate == "p" else 0)
        is_usual = given.get("axis") is None and given.get("data_format", "NC").startswith("NC")
        if not (is_usual and given.get("training", True) and 0 < p < 1):
            return real(*args, **kwargs)
        original.conditions.uses_dropout = True
        at = names.index(rate)
        if at < len(args):
            kept = real(*args[:at], 0.0, *args[at + 1 :], **kwargs)
        else:
            kept = real(*args, **{**kwargs, rate: 0.0})
        if real.__name__ in _DROPOUTS[1:]:
            kept = original.adapter.lib.concat([kept[:, :1] * 0, kept[:, 1:]], 1)
        return kept if given.get("mode") == "downscale_in_infer" else kept * (1 / (1 - p))

    return dropout
