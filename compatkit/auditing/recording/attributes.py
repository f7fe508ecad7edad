"""Writes a snippet for each attribute that the program uses on a layer, optimiser or the like."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from torch import nn
from torch.autograd.function import BackwardCFunction
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader, Dataset, Sampler
from torch.utils.weak import WeakIdKeyDictionary

from ...calls.call import Call
from ...calls.probes.writing import Unwritable
from ...judge.audit import Reason, Setup
from ...preparing.carry.layers import library_class
from ...worker.patches import Function
from ..log import Site, Snippet
from . import access, frames, layers, training
from .apis import is_torchs, public_name, torchs_class
from .constructors import BUILT, built_at
from .session import Session, reason_of
from .weights import Weights
from .writing import Writer

_REPLAYED = ("forward", "step", "zero_grad")
_OF_ANY_LAYER = frozenset(dir(nn.Module()))
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)
_NAMED_ALIKE = (nn.Linear, nn.Embedding)
"""Their weights have the same names on Paddle. To build a large one would take long."""
_BY_WEIGHT_NAMES = ("state_dict", "load_state_dict", "named_parameters", "named_buffers")
_IN_A_FUNCTION = """\
class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.{name}
        return x * 2

Double.apply(torch.ones(1, requires_grad=True))"""
_OPTIONAL, _SET = Reason("optional-attribute"), Reason("sets-attribute")

_Lines = Callable[[Writer], list[str]]
"""Writes the lines that build an object, and a last one that reads its attribute."""


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list):
        return len(value) < 10 and all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def _base(owner: Any) -> Any:
    return library_class(owner) if isinstance(owner, nn.Module) else torchs_class(owner)


@functools.lru_cache(4096)
def _may_be_torchs(kind: type, name: str) -> bool:
    """Whether one of torch's classes defines or sets the name, and no subclass replaces it."""
    if definer := next((each for each in kind.__mro__ if name in vars(each)), None):
        member = vars(definer)[name]  # a package may have added it to torch's class
        return is_torchs(member if inspect.isfunction(member) else definer)
    if issubclass(kind, nn.RNNBase) and name.startswith(("weight_", "bias_")):
        return True
    for base in filter(is_torchs, kind.__mro__):
        code = getattr(inspect.unwrap(vars(base).get("__init__", len)), "__code__", None)
        if code and name in (*code.co_names, *code.co_consts):
            return True
    return False


def _reading(owner: Any, name: str, by_value: bool, writer: Writer) -> list[str]:
    """Builds an object like `owner` and reads its attribute, or else only names its class."""
    if isinstance(owner, Optimizer):
        return [*training.new_optimizer(writer, owner), f"optimizer.{name} is not None"]
    if isinstance(owner, LRScheduler):
        return [*training.new_scheduler(writer, owner), f"scheduler.{name} is not None"]
    if isinstance(owner, DataLoader):
        return ["loader = torch.utils.data.DataLoader([0.0])", f"loader.{name} is not None"]
    if not isinstance(owner, nn.Module):
        return [f"kind = {public_name(_base(owner))}", "kind is not None"]
    if name in _OF_ANY_LAYER:
        layer = "torch.nn.Module()"
    elif isinstance(owner, _CONTAINERS):
        layer = f"{public_name(_base(owner))}()"
    else:
        layer = layers.small_constructor(writer, owner, name)
    return [f"layer = {layer}", f"layer.{name}" if by_value else f"layer.{name} is not None"]


def _listing_names(layer: Any, method: str, writer: Writer) -> list[str]:
    constructor = layers.small_constructor(writer, layer, method)
    return [f"layer = {constructor}", f"' '.join(sorted(dict(layer.{method}())))"]


class Attributes:
    """Watches torch's objects for attributes such as `in_features`, which make no call."""

    def __init__(self, session: Session, weights: Weights) -> None:
        self._session, self._weights = session, weights
        self._programs_own = WeakIdKeyDictionary()
        """By object, the attributes that the program has set. Paddle's would have them too."""
        self._seen: set[tuple[Any, ...]] = set()
        self._latest: dict[type, Site] = {}
        """By class of named tuple, where the last one was made."""
        self._calls: dict[Site, Call] = {}
        for kind in (nn.Module, Optimizer, LRScheduler, DataLoader, Dataset, Sampler):
            access.watch(session.patches, kind, self._on_object)
        access.watch(session.patches, BackwardCFunction, self._on_context)
        for name in ("parameters", "buffers"):
            session.patches.wrap(nn.Module, name, self._watching_next)

    def _is_new(self, frame: FrameType, *what: Any) -> bool:
        key = frame.f_code.co_filename, frame.f_lineno, *what
        if key in self._seen or not self._session.is_on:
            return False
        self._seen.add(key)
        return True

    def _keep(
        self, frame: FrameType, api: str, lines: _Lines, doubt: Reason | None, owner: Any = None
    ) -> None:
        usage = self._session.usage(frame, api)

        def write() -> Snippet:
            writer = Writer()
            written = lines(writer)
            call, setup = writer.call(*written), Setup(len(written) - 1)
            return Snippet(usage.site, call, "attribute", setup, built_at(owner), doubt=doubt)

        try:
            if snippet := self._session.recorder.record(usage.site, doubt, write, sizes=object()):
                self._session.log.keep(snippet)
        except Unwritable as error:
            usage.doubts.add(reason_of(error))

    def note_result(self, site: Site, snippets: Sequence[Snippet], result: Any) -> None:
        """Watches the fields of a named tuple, such as `values`. Paddle's may be a plain one."""
        if (kind := type(result)).__module__ != "torch.return_types":
            return
        if kind not in self._latest:
            fields = access.watching_fields(kind, result.__match_args__, self._on_result)
            self._session.at_end.enter_context(fields)
        self._latest[kind] = site
        if snippets:
            self._calls[site] = snippets[0].call

    def _on_result(self, result: Any, name: str, frame: FrameType, value: Any) -> None:
        site = self._latest[type(result)]
        if (call := self._calls.get(site)) and self._is_new(frame, site, name):
            usage = self._session.usage(frame, f"{site.api}.{name}")
            reading = call.replace(code=f"{call.code}.{name}")
            self._session.log.keep(Snippet(usage.site, reading, "attribute"))

    def _on_context(self, context: Any, name: str, frame: FrameType, value: Any) -> None:
        """Is told of the `ctx` of a custom autograd function."""
        if value is access.READ and hasattr(BackwardCFunction, name) and self._is_new(frame, name):
            doubt = None if frames.names_attribute(frame) else _OPTIONAL
            self._keep(frame, f"ctx.{name}", lambda _: [_IN_A_FUNCTION.format(name=name)], doubt)

    def _watching_next(self, real: Function) -> Function:
        """Notices `next(model.parameters())`."""
        name = real.__name__
        lines = ["layer = torch.nn.Module()", f"next(layer.{name}(), None) is None"]

        def on_next(frame: FrameType) -> None:
            if frames.is_programs(frame) and self._is_new(frame, "next", name):
                self._keep(frame, f"torch.nn.Module.{name}", lambda _: lines, None)

        def wrapped(*args: Any, **kwargs: Any) -> Any:
            if not frames.is_programs(sys._getframe(1)):
                return real(*args, **kwargs)
            return training.ParameterIterator(functools.partial(real, *args, **kwargs), on_next)

        return wrapped

    def _on_object(self, owner: Any, name: str, frame: FrameType, value: Any) -> None:
        kind: Any = type(owner)
        is_read = value is access.READ
        if not is_read and isinstance(owner, nn.Module):
            self._weights.check_assignment("torch.nn.Linear.weight", owner, name, value)
        if name in _REPLAYED or not _may_be_torchs(kind, name) or not self._session.is_on:
            return
        state = vars(owner)
        hides_a_method = hasattr(kind, name) and (
            name in state or name in state.get("_modules", ())
        )
        if hides_a_method or not is_read:
            self._programs_own.setdefault(owner, set()).add(name)
        is_setting = name in state and name not in _OF_ANY_LAYER and _is_plain(state[name])
        if is_read and name not in self._programs_own.get(owner, ()):
            doubt = None if frames.names_attribute(frame) else _OPTIONAL
        elif not is_read and is_setting and not (_is_plain(value) and value == state[name]):
            doubt = _SET
        else:
            return
        if self._is_new(frame, kind, name, doubt, is_setting and repr(state[name])[:80]):
            with self._session.paused(), contextlib.suppress(AttributeError):  # torch lacks it too
                getattr(owner, name)
                self._check(owner, name, frame, doubt, by_value=is_setting and is_read)

    def _check(
        self, owner: Any, name: str, frame: FrameType, doubt: Reason | None, by_value: bool
    ) -> None:
        if isinstance(owner, _NAMED_ALIKE) and name in ("weight", "bias"):
            return
        is_layer = isinstance(owner, nn.Module)
        base = nn.Module if is_layer and name in _OF_ANY_LAYER else _base(owner)
        if base not in (nn.Module, type(owner)) and name in vars(owner) and owner not in BUILT:
            doubt = doubt or _OPTIONAL  # the subclass may have set it before the audit began
        lines = functools.partial(_reading, owner, name, by_value)
        api = f"{public_name(base)}.{name}"
        self._keep(frame, api, lines, doubt, None if base is nn.Module else owner)
        if is_layer and name in _BY_WEIGHT_NAMES:
            self._check_weight_names(owner, name.removeprefix("load_"), frame)

    def _check_weight_names(self, model: Any, method: str, frame: FrameType) -> None:
        """Compares what `method` lists, once for each class of library layer in the model."""
        for layer in model.modules():
            if not layers.is_library_layer(layer) or isinstance(layer, _CONTAINERS + _NAMED_ALIKE):
                continue
            api = f"{public_name(_base(layer))}.{method}"
            if _base(layer) is not nn.Module and (api,) not in self._seen and layer.state_dict():
                self._seen.add((api,))
                lines = functools.partial(_listing_names, layer, method)
                self._keep(frame, api, lines, Reason("weight-names"), layer)
