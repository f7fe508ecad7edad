"""Checks the attributes that the program uses on layers, optimisers, loaders and the like."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from torch import nn
from torch.autograd.function import BackwardCFunction
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader, Dataset, Sampler
from torch.utils.weak import WeakIdKeyDictionary

from ..preparing.carry.layers import library_class
from ..worker.patches import Function, Patches
from . import layers, reads, training
from .frames import is_programs
from .ledger import Call, Entry, Kind, Ledger
from .places import Place, own_caller, site_of
from .spelling import Skip, is_torchs, public_name
from .writing import Writer

_REPLAYED = ("forward", "step", "zero_grad")
_OF_ANY_LAYER = frozenset(dir(nn.Module()))
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)
_ALIKE = (nn.Linear, nn.Embedding)
"""Their weights have the same names on Paddle. To build a large one would take long."""
_NAMED = {
    "state_dict": "state_dict",
    "load_state_dict": "state_dict",
    "named_parameters": "named_parameters",
    "named_buffers": "named_buffers",
}
"""The methods that go by the names of weights, each with the one that lists those names."""
_IN_CONTEXT = """\
class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.{name}
        return x * 2

Double.apply(torch.ones(1, requires_grad=True))"""
_NAMES = "Paddle's layer lists its weights under other names"
_SET = "it sets an attribute that Paddle lacks, which may then have no effect"
_ASKED = "Paddle lacks this attribute or has another value, and the program may allow for that"


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list):
        return len(value) < 10 and all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def _base(owner: Any) -> Any:
    return library_class(owner) if isinstance(owner, nn.Module) else training.torchs_class(owner)


@functools.lru_cache(4096)
def _may_be_torchs(kind: type, name: str) -> bool:
    """Whether one of torch's classes defines or mentions the name, and no subclass replaces it."""
    if definer := next((each for each in kind.__mro__ if name in vars(each)), None):
        member = vars(definer)[name]  # a package may have added it to torch's class
        return is_torchs(member if inspect.isfunction(member) else definer)
    return any(_mentions(each, name) for each in kind.__mro__ if is_torchs(each))


def _mentions(kind: type, name: str) -> bool:
    if issubclass(kind, nn.RNNBase) and name.startswith(("weight_", "bias_")):
        return True
    code = getattr(layers.constructor(kind), "__code__", None)
    return bool(code and name in (*code.co_names, *code.co_consts))


def _make(writer: Writer, owner: Any, name: str) -> tuple[str, str]:
    """The lines that make an object like `owner`, and its variable; or else only name its class."""
    if isinstance(owner, Optimizer):
        return training.optimizer_start(writer, owner), "optimizer"
    if isinstance(owner, LRScheduler):
        return training.scheduler_start(writer, owner), "scheduler"
    if isinstance(owner, nn.Module) and name in _OF_ANY_LAYER:
        return "layer = torch.nn.Module()", "layer"
    if isinstance(owner, _CONTAINERS):
        return f"layer = {public_name(_base(owner))}()", "layer"
    if isinstance(owner, nn.Module):
        return f"layer = {layers.built_small(writer, owner, name)}", "layer"
    if isinstance(owner, DataLoader):
        return "loader = torch.utils.data.DataLoader([0.0])", "loader"
    return f"kind = {public_name(_base(owner))}", ""


class Members:
    def __init__(self, ledger: Ledger, quietly: Callable[[], Any]) -> None:
        """`quietly` gives a context in which nothing is recorded, or None if nothing is now."""
        self._ledger, self._quietly = ledger, quietly
        self._given = WeakIdKeyDictionary()
        """By object, the attributes that the program has set. Paddle's would have them too."""
        self._seen: set[tuple[Any, ...]] = set()
        self._watched = contextlib.ExitStack()
        self._latest: dict[type, tuple[Place, str]] = {}
        """By class of named tuple, where the last one was made."""
        self._calls: dict[tuple[Place, str], Call] = {}

    @contextlib.contextmanager
    def watching(self, patches: Patches) -> Iterator[None]:
        for kind in (nn.Module, Optimizer, LRScheduler, DataLoader, Dataset, Sampler):
            reads.watch(patches, kind, self._note)
        reads.watch(patches, BackwardCFunction, self._of_context)
        for name in ("parameters", "buffers"):
            patches.wrap(nn.Module, name, self._listing)
        with self._watched:
            yield

    def note_result(self, entry: Entry, calls: list[Call], result: Any) -> None:
        """Watches the fields of a named tuple, such as `values`. Paddle's may be a plain one."""
        if (kind := type(result)).__module__ != "torch.return_types":
            return
        if kind not in self._latest:
            fields = reads.watching_fields(kind, result.__match_args__, self._of_result)
            self._watched.enter_context(fields)
        self._latest[kind] = key = entry.place, entry.api
        if calls:
            self._calls[key] = calls[0]

    def _of_result(self, result: Any, name: str, frame: FrameType, new: Any) -> None:
        call = self._calls.get(self._latest[type(result)])
        if call and self._quietly() and self._is_new(frame, call.key, name):
            entry = self._entry(frame, f"{call.key[1]}.{name}")
            key, code = (entry.place, entry.api), f"{call.code}.{name}"
            self._ledger.keep(Call(key, code, call.inputs, member=True))

    def _of_context(self, context: Any, name: str, frame: FrameType, new: Any) -> None:
        is_built_in = new is reads.UNSET and hasattr(BackwardCFunction, name)
        if is_built_in and self._quietly() and self._is_new(frame, name):
            code = _IN_CONTEXT.format(name=name)
            doubt = "" if reads.is_written_out(frame) else _ASKED
            self._keep(frame, f"ctx.{name}", lambda _: code, doubt, None)

    def _listing(self, real: Function) -> Function:
        name = real.__name__
        code = f"layer = torch.nn.Module()\nnext(layer.{name}(), None) is None"

        def note(frame: FrameType) -> None:
            if is_programs(frame) and self._is_new(frame, "next", name) and self._quietly():
                self._keep(frame, f"torch.nn.Module.{name}", lambda _: code, "", None)

        def relay(*args: Any, **kwargs: Any) -> Any:
            items = functools.partial(real, *args, **kwargs)
            return layers.Weights(items, note) if is_programs(sys._getframe(1)) else items()

        return relay

    def _is_new(self, frame: FrameType, *what: Any) -> bool:
        key = frame.f_code.co_filename, frame.f_lineno, *what
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _note(self, owner: Any, name: str, frame: FrameType, new: Any) -> None:
        kind: type = type(owner)
        if name in _REPLAYED or not _may_be_torchs(kind, name):
            return
        if not (quietly := self._quietly()):
            return
        state = vars(owner)
        if hasattr(type(owner), name) and (name in state or name in state.get("_modules", ())):
            self._given.setdefault(owner, set()).add(name)  # it hides a method, such as `type`
        is_setting = name in state and name not in _OF_ANY_LAYER and _is_plain(state[name])
        doubt = "" if reads.is_written_out(frame) else _ASKED
        if new is not reads.UNSET:
            self._given.setdefault(owner, set()).add(name)
            if not is_setting or (_is_plain(new) and new == state[name]):
                return
            doubt = _SET
        elif name in self._given.get(owner, ()):
            return
        if self._is_new(frame, kind, name, doubt, is_setting and repr(state[name])[:80]):
            with quietly, contextlib.suppress(AttributeError):  # torch's lacks it too
                getattr(owner, name)
                self._check(owner, name, frame, doubt, is_setting and doubt != _SET)
                if name in _NAMED and isinstance(owner, nn.Module):
                    self._check_names(owner, _NAMED[name], frame)

    def _check_names(self, model: Any, method: str, frame: FrameType) -> None:
        """Once for each class of library layer in the model."""

        def write(layer: Any, writer: Writer) -> str:
            setup = f"layer = {layers.built_small(writer, layer, method)}"
            return f"{setup}\n' '.join(sorted(dict(layer.{method}())))"

        for layer in model.modules():
            if layers.is_whole(layer) and not isinstance(layer, (*_CONTAINERS, *_ALIKE)):
                api = f"{public_name(_base(layer))}.{method}"
                has_weights = _base(layer) is not nn.Module and layer.state_dict()
                if has_weights and (api,) not in self._seen:
                    self._seen.add((api,))
                    self._keep(frame, api, functools.partial(write, layer), _NAMES, layer)

    def _check(self, owner: Any, name: str, frame: FrameType, doubt: str, by_value: bool) -> None:
        is_layer = isinstance(owner, nn.Module)
        if isinstance(owner, _ALIKE) and name in ("weight", "bias"):
            return
        base = nn.Module if is_layer and name in _OF_ANY_LAYER else _base(owner)
        if (
            base not in (nn.Module, type(owner))
            and name in vars(owner)
            and owner not in layers.MADE
        ):
            doubt = doubt or _ASKED  # the subclass may have set it before the audit began

        def write(writer: Writer) -> str:
            setup, variable = _make(writer, owner, name)
            if not variable:
                return f"{setup}\nkind is not None"
            is_compared = by_value and is_layer
            return f"{setup}\n{variable}.{name}{'' if is_compared else ' is not None'}"

        api = f"{public_name(base)}.{name}"
        kind = self._ledger.kinds.setdefault((site_of(frame)[0], api, doubt), Kind())
        if self._ledger.wants(kind, kind.taken):
            self._keep(frame, api, write, doubt, None if base is nn.Module else owner)

    def _entry(self, frame: FrameType, api: str) -> Entry:
        entry = self._ledger.entry(site_of(frame)[0], api)
        entry.via = entry.via or own_caller(frame)
        return entry

    def _keep(
        self, frame: FrameType, api: str, write: Callable[[Writer], str], doubt: str, owner: Any
    ) -> None:
        entry, writer = self._entry(frame, api), Writer()
        try:
            code, key = write(writer), (entry.place, api)
            made_at = layers.made_at(owner)
            call = Call(key, code, writer.inputs(), made_at=made_at, member=True, doubt=doubt)
            self._ledger.keep(call)
        except Exception as error:
            entry.doubt(Skip.of(error).why)
