"""Records what flows into each site, while a program that `fix.watching` has rewritten runs.

Only a run tells `x.split(2)` on a tensor from `x.split(2)` on a string.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from ...calls.probes.recorder import Recorder, coarse_kind
from ...calls.probes.writing import Unwritable, Writer, dtype_name
from ...worker.patches import FOR_LIFE, Function
from .checkpoints import convert_what_is_loaded
from .messages import MODES, USE, WATCHER, Operands, Seen, Watched
from .porting import give_files
from .using import Models, survive_an_exit

if TYPE_CHECKING:
    from ...worker.execute import Run
    from ...worker.program import Program

_OWNERS = ("Tensor", "Module", "Optimizer", "LRScheduler", "Distribution", "FunctionCtx")
_MOST_CALLS = 3
"""Of one site."""
_FIRST_VISITS, _THEN_EVERY, _MOST_MEMBERS = 100, 97, 32
_ALWAYS_KEPT, _MOST_ELEMENTS, _BUDGET = 20_000, 2_000_000, 20_000_000
"""A call of more elements than the first is kept up to the second, while the third lasts."""
_MOST_WEIGHTS = 20_000
"""A layer with more is slow to build for each trial."""


class _PortableWriter(Writer):
    """Writes only what means the same on Paddle, as the texts stand on both sides of a trial."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self.elements, self._most = 0, most

    def keep(self, value: Any) -> Any:
        self.elements += value.numel() if torch.is_tensor(value) else 0
        if self.elements > self._most:
            raise Unwritable("its tensors are too large")
        return super().keep(value)

    def text(self, value: Any) -> str:
        if isinstance(value, (torch.layout, torch.memory_format)):
            raise Unwritable("Paddle has no such setting")
        if isinstance(value, np.ndarray) and value.size <= self.longest:
            return f"np.array({self.text(value.tolist())}, {value.dtype.name!r})"
        if isinstance(value, torch.device):
            value = str(value)
        return super().text(tuple(value) if isinstance(value, torch.Size) else value)


def _tensors_in(value: Any, depth: int = 3) -> list[Any]:
    """Those at the start of containers. An operand may be a whole vocabulary or dataset."""
    if not (depth and isinstance(value, (list, tuple, dict))):
        return [value] if isinstance(value, torch.Tensor) else []
    members = itertools.islice(value.values() if isinstance(value, dict) else value, _MOST_MEMBERS)
    return [tensor for each in members for tensor in _tensors_in(each, depth - 1)]


def _written(writer: Writer, args: Any, kwargs: dict[str, Any]) -> Operands:
    texts = [writer.text(each) for each in args]
    texts += (f"{name}={writer.text(each)}" for name, each in kwargs.items())
    return Operands(texts=texts, tensors=writer.plain_tensors())


def _owner(value: Any) -> str:
    if value is np:
        return "numpy"
    names = [kind.__name__ for kind in type(value).__mro__ if kind.__module__.startswith("torch")]
    return next((name for name in _OWNERS if name in names), "")


def _words(value: Any) -> Iterator[str]:
    """Describes one operand, for `Seen.words`."""
    if type(value) in (int, float, complex):
        yield f"python {type(value).__name__}"
    if type(value) is torch.Tensor and value.requires_grad and value.is_leaf:
        yield "leaf"
    if torch.is_tensor(value):
        yield "a tensor"
    if isinstance(value, (np.ndarray, range)):
        yield "a range" if isinstance(value, range) else "an array"
    groups = value if type(value) in (list, tuple) and value and type(value[0]) is dict else ()
    if any(type(each) is dict and {*each} - {"params", "weight_decay"} for each in groups):
        yield "groups"  # of an optimiser, with options of their own
    if isinstance(value, torch.nn.Module):
        own = next(kind for kind in type(value).__mro__ if kind.__module__.startswith("torch."))
        yield f"is nn.{own.__name__}"
    for tensor in _tensors_in(value):
        yield f"dtype {dtype_name(tensor.dtype)}"
        if not torch.nn.parameter.is_lazy(tensor):  # it has no shape yet
            yield f"{tensor.ndim}-d"
            yield from ["long rows"] if _has_long_rows(tensor) else []


def _has_long_rows(value: Any) -> bool:
    return torch.is_tensor(value) and not value.is_nested and max(value.shape[1:], default=0) > 200


class _Watcher:
    """The rewritten program calls its public methods, with the number of a site."""

    def __init__(self) -> None:
        self.sites: dict[int, Seen] = {}
        self._recorder = Recorder(repeats=1, most=_MOST_CALLS)
        self._budget = _BUDGET
        self._pending: dict[int, dict[int, Any]] = defaultdict(dict)
        """By site and position, the operands that have been evaluated so far."""
        self._made_at = WeakIdKeyDictionary()
        """By layer, the site that built it."""
        self._visits: dict[object, int] = {}

    def operand(self, site: int, at: int, count: int, value: Any, *target: Any) -> Any:
        """Passes on one of `count` operands. `target` is the left side of a `+=`."""
        pending = self._pending[site]
        pending[at] = value
        if target:  # it cannot be wrapped where it stands
            pending[0] = target[0]
        if len(pending) < count:
            return value
        self._pending[site] = {}
        if self._is_due(site):
            seen, given = self._seen(site), dict(sorted(pending.items()))
            values = list(given.values())
            tensors = ((at, each) for at, each in given.items() if torch.is_tensor(each))
            seen["dtypes"] = seen["dtypes"] or {at: dtype_name(each.dtype) for at, each in tensors}
            seen["owner"] = seen["owner"] or _owner(values[0])
            self._describe(site, *(word for each in values for word in _words(each)))
            self._note_sharing(site, values, is_augmented=bool(target))
            self._record(site, "calls", values, {})
        return value

    def reached(self, site: int, callee: Any) -> Any:
        """Passes on the function of a call that has only literals."""
        if self._is_due(site):
            self._record(site, "calls", [], {})
        return callee

    def named(self, site: int, value: Any) -> Any:
        """Passes on what a name of torch's stands for."""
        self._seen(site)
        return value

    def made(self, site: int, layer: Any) -> Any:
        """Passes on a new layer."""
        if isinstance(layer, torch.nn.Module):
            sized = (each for each in layer.parameters() if not torch.nn.parameter.is_lazy(each))
            if sum(each.numel() for each in sized) > _MOST_WEIGHTS:
                self._describe(site, "large")
            self._made_at[layer] = site
        return layer

    def noting_calls(self, real: Function) -> Function:
        """Records what each layer is called with. A hook would keep it from being saved."""

        def call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            if (site := self._made_at.get(layer)) is not None and self._is_due((site, "fed")):
                self._record(site, "fed", args, kwargs)
                self._describe(site, *["long rows"] * any(map(_has_long_rows, args)))
            return real(layer, *args, **kwargs)

        return call

    def _is_due(self, key: object) -> bool:
        """Counts a visit. In a long loop only a few are looked at."""
        visits = self._visits[key] = self._visits.get(key, 0) + 1
        return visits <= _FIRST_VISITS or not visits % _THEN_EVERY

    def _seen(self, site: int) -> Seen:
        if site not in self.sites:
            self.sites[site] = Seen(owner="", words=[], dtypes={}, calls=[], fed=[])
        return self.sites[site]

    def _describe(self, site: int, *words: str) -> None:
        seen = self._seen(site)
        seen["words"] = sorted({*seen["words"], *words})

    def _record(
        self, site: int, field: Literal["calls", "fed"], args: Any, kwargs: dict[str, Any]
    ) -> None:
        recorded = self._seen(site)[field]
        with contextlib.suppress(Exception):  # the program goes on if an operand cannot be written
            kind = coarse_kind(_tensors_in((args, kwargs)))
            is_first = not recorded and self._budget > 0
            writer = _PortableWriter(_MOST_ELEMENTS if is_first else _ALWAYS_KEPT)
            write = functools.partial(_written, writer, args, kwargs)
            if call := self._recorder.record((site, field), kind, write):
                recorded.append(call)
                self._budget -= writer.elements

    def _note_sharing(self, site: int, values: list[Any], is_augmented: bool) -> None:
        """Notes what makes a write to the first operand matter beyond that tensor.

        "shared": it is a `+=` on a parameter, or on a view whose base is used afterwards.
        "tracked view": it is a view, and autograd records the call.
        "float view": it is a view that autograd might record in another run.
        """
        first, tensors = values[0], _tensors_in(values)
        for writing_site in self._recorder.note_read(tensors):
            self._describe(writing_site, "shared")
        if is_augmented and isinstance(first, torch.nn.Parameter):
            self._describe(site, "shared")
        elif torch.is_tensor(first) and first._base is not None:
            if is_augmented:
                self._recorder.await_read(first._base, site)
            if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
                self._describe(site, "tracked view")
            elif torch.is_grad_enabled() and first.is_floating_point():
                self._describe(site, "float view")


def start_watching(run: Run) -> dict[int, Seen]:
    """Puts the rewritten files in place. Returns what they will report into."""
    give_files(run)
    watcher = vars(builtins)[WATCHER] = _Watcher()
    FOR_LIFE.wrap(torch.nn.Module, "__call__", watcher.noting_calls)
    torch.jit._state.disable()  # TorchScript could not compile the rewritten text
    run.leaky = True
    return watcher.sites


def attach(run: Run, program: Program) -> None:
    """Runs the rewritten files, whose last line calls `USE`, and leaves a `Watched`."""
    sites, checkpoints = start_watching(run), convert_what_is_loaded()
    models, watched = (
        Models(run),
        Watched(sites=sites, checkpoints=checkpoints, models=[], modes=[]),
    )
    run.report["extra"], run.namespace[USE] = watched, lambda: _use(models, watched)
    survive_an_exit(program)


def _use(models: Models, watched: Watched) -> list[Any]:
    """Uses the models as far as torch can, so that the lines which only training runs are seen."""
    watched["models"] = models.worth_using()
    for at, mode in enumerate(MODES if watched["models"] else ()):
        with contextlib.suppress(Exception):
            models.use(watched["models"], mode)
            watched["modes"] = list(MODES[at:])
            break
    return []
