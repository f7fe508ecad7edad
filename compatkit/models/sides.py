"""Runs copies of the user's models, and leaves the models and the process as they were."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import random
import types
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle
import torch

from ..core.errors import UsageError
from ..worker.adapters.base import Adapter
from ..worker.patches import Function, Patches
from ..worker.probes.calls import Calls
from ..worker.probes.precision import Precision
from ..worker.values import children
from . import compilers
from .arrays import PADDLE, TORCH, build, flatten, is_sparse, read

_CALLS = {adapter.name: Calls(adapter) for adapter in (TORCH, PADDLE)}
_OPTIMISER_STATE = "state", "_accumulators", "_learning_rate_map"


class Side:
    def __init__(self, adapter: Adapter, model: Any, inputs: Any, train: bool | None) -> None:
        self.adapter, self.model, self.given, self._train = adapter, model, inputs, train
        self._loaded: dict[int, Any] = {}
        self.dropped_out = False
        self.widened: list[Precision] = []
        """What has watched each pass in float64."""
        self.autocasts: set[str] = set()
        """The dtypes of the autocast regions that the model has entered."""
        self.compilers: set[str] = set()
        """Those that the model would have run, if they had not been turned off."""
        self.is_compiled = False
        """Whether they are left on, for the passes in the model's own precision."""

    def load(self, tensors: dict[int, Any]) -> None:
        """Gives the copies other values for some of the model's tensors, by their ids."""
        self._loaded = tensors

    def _cast(self, tensor: Any, precision: str) -> Any:
        is_cast = precision and tensor.is_floating_point()
        return tensor.to(self.adapter.dtype(precision)) if is_cast else tensor

    def _fresh(self, old: Any, precision: str) -> Any:
        values = self._loaded.get(id(old), old).detach().cpu()
        cast = self._cast(values, precision)
        values = cast.clone() if cast.dtype == values.dtype else cast
        if isinstance(old, torch.nn.Parameter):
            made = torch.nn.Parameter(values, old.requires_grad)
            vars(made).update(vars(old))
            return made
        if not isinstance(old, paddle.base.framework.EagerParamBase):
            return values
        # Optimisers know a parameter by its name.
        made = type(old).from_tensor(values, name=old.name, **vars(old))
        made.stop_gradient = old.stop_gradient
        return made

    def copy(self, precision: str, grad: bool, optimiser: Any = None) -> tuple[Any, Any]:
        """Each has its own parameters, as a forward pass may write to them."""
        adapter, memo = self.adapter, {}
        layers = [layer for _, layer in adapter.submodules(self.model)]
        for layer in layers:
            for old in (
                *layer._parameters.values(),
                *layer._buffers.values(),
                *vars(layer).values(),
            ):
                if compilers.is_static(old) and old.class_instance is None:
                    memo[id(old)] = old  # a copy of it would be the eager function
                if not adapter.is_tensor(old) or id(old) in memo or not all(old.shape):
                    continue
                if adapter is PADDLE and not old._is_initialized():  # an RNN's scratch space
                    memo[id(old)] = old
                else:
                    memo[id(old)] = self._fresh(old, precision)
        kept = (vars(optimiser).get(name) for name in _OPTIMISER_STATE) if optimiser else ()
        for _, old in flatten(list(kept), ""):
            if adapter.is_tensor(old):
                memo[id(old)] = self._fresh(old, precision)
        try:
            model, optimiser = copy.deepcopy((self.model, optimiser), memo)
        except Exception as error:
            raise UsageError(
                f"the {adapter.name} model is checked on a copy, and copy.deepcopy fails: {error}"
            ) from error
        copies = [each for at, each in memo.items() if at != id(memo)]  # that has the originals
        for holder in (*(vars(memo[id(each)]) for each in layers), *copies):
            for key, member in children(holder) or () if isinstance(holder, (dict, list)) else ():
                if isinstance(member, types.FunctionType) and member.__closure__:
                    holder[key] = _closed_over(member, memo)
        if precision and optimiser and adapter is PADDLE:
            optimiser._dtype = adapter.dtype(precision)
        if self._train is not None:
            model.train() if self._train else model.eval()
        for layer in (memo[id(each)] for each in layers):
            if grad and isinstance(layer, paddle.nn.layer.rnn.RNNBase) and not layer.training:
                layer.training, layer.dropout = True, 0.0  # the same values, and a backward pass
        return model, optimiser

    def inputs(self, precision: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Copies throughout, as a model may fill a list or a cache that it is given."""
        new: dict[int, Any] = {}
        for _, old in flatten(self.given, ""):
            if is_sparse(old):
                raise UsageError("an input is sparse; pass it dense, and convert it in the models")
            is_numeric = isinstance(old, np.ndarray) and old.dtype.kind not in "OSUMm"
            if is_numeric or isinstance(old, (torch.Tensor, paddle.Tensor)):
                values = old if isinstance(old, np.ndarray) else read(old)
                new[id(old)] = self._cast(build(self.adapter, values), precision)
        try:
            args, kwargs = copy.deepcopy(self.given, new)
        except Exception as error:
            raise UsageError(
                f"each pass takes a copy of the inputs, and copy.deepcopy fails: {error}"
            ) from error
        return args, kwargs

    @contextlib.contextmanager
    def running(self, precision: str, grad: bool) -> Iterator[None]:
        adapter, patches = self.adapter, Patches()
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
            if self.is_compiled and not precision:  # a compiler would take in our wrappers too
                yield
                return
            compilers.turn_off(patches, self.compilers)
            patches.wrap(torch.autocast, "__enter__", self._noting_autocast)
            functional = adapter.lib.nn.functional
            for name in ("dropout", "dropout1d", "dropout2d", "dropout3d"):
                patches.wrap(functional, name, self._steady)
            for owner in (functional, paddle.compat.nn.functional):
                patches.wrap(owner, "scaled_dot_product_attention", self._steady)
            if precision:
                stack.enter_context(adapter.default_dtype(precision))
                stack.callback(_CALLS[adapter.name].set_hooks, None)
                given = [*self.model.parameters(), *(v for _, v in flatten(self.given, ""))]
                is_double = any("float64" in str(getattr(each, "dtype", "")) for each in given)
                _CALLS[adapter.name].set_hooks([])  # its wrappers go on first, and come off last
                stack.callback((own := Patches()).undo)
                casts = Precision(adapter, precision, own, precision if is_double else "float32")
                _CALLS[adapter.name].set_hooks([casts.relay])
                self.widened += [casts] * (precision == "float64")
            yield

    def _noting_autocast(self, real: Function) -> Function:
        def enter(region: Any) -> Any:
            entered = real(region)
            if torch.is_autocast_enabled("cpu"):
                self.autocasts.add(TORCH.dtype_name(torch.get_autocast_dtype("cpu")))
            return entered

        return enter

    def _steady(self, real: Function) -> Function:
        """Dropout that scales as usual and draws nothing, so a wrong rate or mode still shows.

        The kinds that drop whole channels drop the first one.
        """
        names = ["query", "key", "value", "attn_mask", "dropout_p"]
        if "dropout" in real.__name__ or self.adapter is PADDLE:
            names = list(inspect.signature(real).parameters)
        rate = "p" if "p" in names else "dropout_p"

        def relay(*args: Any, **kwargs: Any) -> Any:
            given = {**dict(zip(names, args)), **kwargs}
            p = given.get(rate, 0.5 if rate == "p" else 0)
            usual = given.get("axis") is None and given.get("data_format", "NC")[:2] == "NC"
            if not (usual and given.get("training", True) and 0 < p < 1):
                return real(*args, **kwargs)
            self.dropped_out = True
            at = names.index(rate)
            if at < len(args):
                kept = real(*args[:at], 0.0, *args[at + 1 :], **kwargs)
            else:
                kept = real(*args, **{**kwargs, rate: 0.0})
            if real.__name__.endswith(("1d", "2d", "3d")):
                kept = self.adapter.lib.concat([kept[:, :1] * 0, kept[:, 1:]], 1)
            return kept if given.get("mode") == "downscale_in_infer" else kept * (1 / (1 - p))

        return relay


def _closed_over(function: Any, memo: dict[int, Any]) -> Any:
    """deepcopy leaves a lambda or a hook pointing at the original's layers."""
    cells = list(function.__closure__)
    for at, cell in enumerate(cells):
        with contextlib.suppress(KeyError, ValueError):  # not of the model, or never assigned
            cells[at] = types.CellType(memo[id(cell.cell_contents)])
    made = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, tuple(cells)
    )
    made.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(made, function)
