"""Watches a program on real torch, and writes down the calls that are to be checked."""

from __future__ import annotations

import concurrent.futures.thread
import contextlib
import functools
import inspect
import multiprocessing.process
import os
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction, _is_tracing
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.weak import WeakIdKeyDictionary

from ..preparing.carry.layers import library_class
from ..worker.patches import Function, Patches
from ..worker.values import find
from . import frames, holders, snippets, spelling, training, weights
from .arrays import Arrays
from .layers import MADE, Made, is_whole, made_at
from .ledger import BY_NAME, IN_THREAD, Call, Entry, Kind, Ledger, traits
from .members import Members
from .missed import Missed
from .origins import Origins
from .places import drops_result, is_augmenting, keywords, own_caller, site_of
from .spelling import Skip, Spelt, is_torchs, public_name
from .writing import Writer, is_query

_HOUSEKEEPING = "torch's own work in loading, printing or keeping accounts"
_SCRIPTED = "TorchScript is not replayed"
_MARK = "<audit>"
"""Among the locals of one of torch's Python functions, which reports each call that it makes: the
entry that it was counted under. To keep the frame instead would keep its tensors alive."""
_STATE = {
    *("backward", "grad", "grad_fn", "is_leaf", "requires_grad", "requires_grad_", "retain_grad"),
    *("register_hook", "retains_grad", "register_post_accumulate_grad_hook", "detach_"),
    *("data_ptr", "untyped_storage", "storage", "share_memory_", "pin_memory", "layout"),
}
"""The members of a tensor that tell or set what an input does not carry."""


def _descendants(kind: type) -> set[type]:
    return {kind}.union(*map(_descendants, kind.__subclasses__()))


def _tensors(value: Any) -> list[Any]:
    return [each for _, each in find((Tensor,), value)]


def _name(func: Any) -> str:
    """Of a function, or of the attribute that it reads."""
    name = getattr(func, "__name__", "")
    return str(getattr(func.__self__, "__name__", "") if name == "__get__" else name)


def _has_torch_function(values: Any) -> bool:
    """As torch answers without our mode, for which its Transformers would leave their fast path."""
    others = (type(each) for each in values if type(each) not in (torch.Tensor, torch.nn.Parameter))
    return torch._C._len_torch_function_stack() > 1 or any(
        hasattr(each, "__torch_function__") for each in others
    )


torch.jit._builtins._register_builtin(_has_torch_function, "aten::has_torch_function")


class _InThread(torch.overrides.TorchFunctionMode):
    """Tells of the calls in a thread other than the program's main one."""

    def __init__(self, note: Function) -> None:
        super().__init__()
        self._note = note

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._note(func, args, *frames.split(sys._getframe(1)))
        return func(*args, **(kwargs or {}))


class Recorder(torch.overrides.TorchFunctionMode):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self.ledger, self._origins = ledger, Origins()
        self._arrays, self._missed = Arrays(), Missed()
        self._write: tuple[Any, list[Any]] | None = None
        """The running call's target and its relatives, if others should show what it writes."""
        self._members = Members(ledger, lambda: self._quietly() if self._is_on else None)
        self._is_over = False
        self._home = os.getpid(), threading.get_ident()
        self._busy = False
        self._steps = WeakIdKeyDictionary()
        self._schedules: list[tuple[Call, Writer, list[tuple[float, ...]]]] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        patches = Patches()
        for base in (torch.nn.Module, Optimizer, LRScheduler):
            for kind in filter(is_torchs, _descendants(base) - {torch.nn.Module, Optimizer}):
                if "__init__" in vars(kind) and kind.__module__.startswith(
                    ("torch.nn.modules", "torch.optim")
                ):
                    patches.wrap(kind, "__init__", functools.partial(self._around, self._built))
                if base is LRScheduler and "step" in vars(kind):
                    patches.wrap(kind, "step", functools.partial(self._around, self._stepped))
        patches.wrap(torch.autograd, "_engine_run_backward", self._watched)
        patches.wrap(multiprocessing.process.BaseProcess, "start", self._elsewhere)
        for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
            patches.wrap(kind, "__call__", self._scripted)
        patches.wrap(threading.Thread, "_bootstrap_inner", self._in_thread)
        patches.wrap(concurrent.futures.thread._WorkItem, "run", self._in_thread)
        patches.wrap(torch.nn.Module, "__setattr__", self._tying)
        patches.wrap(torch, "from_numpy", self._reported)
        patches.set(torch.overrides, "has_torch_function", _has_torch_function)
        hook = torch.nn.modules.module.register_module_forward_pre_hook(self._out_of_sight)
        try:
            # Compiled code would make no calls.
            eagerly = torch.compiler.set_stance("force_eager")
            with (
                hook,
                eagerly,
                self._members.watching(patches),
                weights.watching(self._doubt),
                self,
            ):
                yield
        finally:
            self._is_over = True
            patches.undo()
            self._arrays.finish()
            self._missed.finish()
            for call, writer, steps in self._schedules:
                code = training.scheduler_steps(writer, call.code, steps)
                self._keep(call._replace(code=code), writer)

    def _out_of_sight(self, layer: Any, args: Any) -> None:
        """Counts the layers whose work the mode does not see."""
        is_script = isinstance(layer, torch.jit.ScriptModule)
        if is_script or (self._home[1] != threading.get_ident() and is_whole(layer)):
            why = _SCRIPTED if is_script else IN_THREAD
            if caller := frames.split(sys._getframe(1))[0]:
                self._count(caller, public_name(library_class(layer))).skipped[why, False] += 1

    def _scripted(self, real: Function) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            caller, inside = frames.split(sys._getframe(1))
            if self._is_on and caller and not inside:
                self._count(caller, "torch.jit.script").skipped[_SCRIPTED, False] += 1
            return real(*args, **kwargs)

        return relay

    def _elsewhere(self, start: Function) -> Function:
        def relay(process: Any) -> Any:
            if self._is_on and (caller := frames.split(sys._getframe(1))[0]):
                why = "calls in another process, such as a DataLoader's worker, are not seen"
                self._count(caller, "multiprocessing.Process").skipped[why, False] += 1
            return start(process)

        return relay

    def _in_thread(self, run: Function) -> Function:
        """Wraps the start of a thread, and each task of a pool, whose threads may be older."""

        def note(func: Any, args: Any, caller: FrameType | None, inside: list[FrameType]) -> None:
            if caller and not self._is_over:
                api = _name(func)
                with contextlib.suppress(Exception):
                    api = spelling.compiled(func, args, {}, caller).api
                self._count(caller, api).skipped[IN_THREAD, False] += 1

        def relay(*args: Any, **kwargs: Any) -> Any:
            if torch._C._len_torch_function_stack():
                return run(*args, **kwargs)
            with _InThread(note):
                return run(*args, **kwargs)

        return relay

    def _doubt(self, api: str, why: str) -> None:
        """Lists the program's present line as unchecked."""
        frame: FrameType | None = sys._getframe(1)
        while frame and not frames.is_programs(frame):
            frame = frame.f_back
        if frame and not self._busy:
            entry = self.ledger.entry(site_of(frame)[0], api)
            entry.via = entry.via or own_caller(frame)
            entry.doubt(why)

    def _tying(self, real: Function) -> Function:
        def relay(layer: Any, name: str, value: Any) -> None:
            why = weights.crosses(layer, name, value)
            if why and frames.is_programs(sys._getframe(2)):  # past the wrapper of `reads.watch`
                self._doubt("torch.nn.Linear.weight", why)
            real(layer, name, value)

        return relay

    def _reported(self, real: Function) -> Function:
        """For a function of which torch does not tell a mode."""

        def handle_torch_function(*args: Any, **kwargs: Any) -> Any:  # a name that `split` passes
            if not (self._is_on and torch._C._is_torch_function_mode_enabled()):
                return real(*args, **kwargs)
            return torch.overrides.handle_torch_function(handle_torch_function, (), *args, **kwargs)

        return handle_torch_function

    def _watched(self, backward: Function) -> Function:
        """A mode is off while it handles a call, but hooks and custom functions run in this one."""

        def relay(*args: Any, **kwargs: Any) -> Any:
            is_off = self._is_on and self not in torch.overrides._get_current_function_mode_stack()
            with self if is_off else contextlib.nullcontext():
                result = backward(*args, **kwargs)
            if self._is_on and self._arrays:
                with DisableTorchFunction():
                    self._arrays.use(None)
            return result

        return relay

    def _keep(self, call: Call, writer: Writer) -> None:
        try:
            self.ledger.keep(call._replace(inputs=writer.inputs()))
        except Skip as skip:
            self.ledger.entries[call.key].skipped[str(skip), False] += 1

    @property
    def _is_on(self) -> bool:
        """Not so in a data loader's forked worker."""
        return not self._busy and self._home == (os.getpid(), threading.get_ident())

    @contextlib.contextmanager
    def _quietly(self) -> Iterator[None]:
        self._busy = True
        try:
            yield
        finally:
            self._busy = False

    # Constructors and schedulers, which need make no call that the mode would see

    def _around(self, note: Function, real: Function) -> Function:
        def relay(owner: Any, *args: Any, **kwargs: Any) -> Any:
            if not self._is_on:
                return real(owner, *args, **kwargs)
            with self._quietly():
                result = real(owner, *args, **kwargs)
                note(owner, args, kwargs, *frames.split(sys._getframe(1)))
                return result

        return relay

    def _built(self, owner: Any, args: Any, kwargs: Any, caller: Any, inside: Any) -> None:
        if caller and not inside:
            if not isinstance(owner, torch.nn.Module):  # without the parameters or the optimiser
                args = args[1:]
                kwargs = {k: v for k, v in kwargs.items() if k not in ("params", "optimizer")}
            MADE[owner] = Made(site_of(caller)[0], args, kwargs)

    def _stepped(self, owner: Any, args: Any, kwargs: Any, caller: Any, inside: Any) -> None:
        if not caller:
            return
        base = training.torchs_class(owner)
        entry = self._count(caller, public_name(base))
        kind = self.ledger.kinds.setdefault((entry.place, entry.api), Kind())
        with self._guard(entry, kind):
            if base is not type(owner):
                raise Skip(training.OWN_SCHEDULER)
            if owner not in self._steps and self.ledger.wants(kind, repr(MADE.get(owner))):
                writer, self._steps[owner] = Writer(), []
                call = Call((entry.place, entry.api), training.scheduler_start(writer, owner), None)
                self._schedules.append(
                    (call._replace(made_at=made_at(owner)), writer, self._steps[owner])
                )
            if len(steps := self._steps.setdefault(owner, [])) < training.MAX_STEPS:
                given = (*args, *kwargs.values())
                steps.append(tuple(float(getattr(each, "data", each)) for each in given))

    # Calls

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        caller, inside = frames.split(sys._getframe(1)) if self._is_on else (None, [])
        if not caller:
            return func(*args, **kwargs)
        if _is_tracing():  # whatever was done with a tensor would go into the trace
            self._count(caller, "torch.jit.trace").skipped[_SCRIPTED, False] += 1
            return func(*args, **kwargs)
        with DisableTorchFunction():
            held = 1
            if is_augmenting(caller) and torch.is_tensor(args[0]):
                in_flight = holders.IN_FLIGHT.get(holders.route(sys._getframe(1)))
                held = 0 if in_flight is None else self._origins.holders(args, caller) - in_flight
            if self._missed or self._arrays:
                self._note_reads(func, _tensors((args, kwargs)), caller)
            entry, spelt, calls = self._before(func, args, kwargs, caller, inside, min(held, 2))
            write, self._write = self._write, None
        try:
            result = func(*args, **kwargs)
        except Exception:
            for call in calls:
                self.ledger.keep(call._replace(raised=True))
            raise
        with DisableTorchFunction():
            made = [result] if isinstance(result, Tensor) else []
            if entry and made and result.is_meta and calls:
                entry.skipped["meta tensors hold no values", True] += 1
                return result
            for call in calls:
                self.ledger.keep(call)
            if not (entry and entry.api.startswith("torch.optim.")):  # its many calls stay inside
                with contextlib.suppress(Exception):  # as for a tensor without memory of its own
                    weights.follow(func, args, kwargs, result)
            with contextlib.suppress(Exception):
                if entry and write:
                    self._missed.note(entry, *write, caller)
                if self._arrays:
                    self._arrays.use(_tensors((args, kwargs)))
                if entry and spelt:
                    self._origins.note(spelt, result)
                    self._members.note_result(entry, calls, result)
                    if self._arrays and spelt.target is not None:
                        self._arrays.write(spelt.target)
                    self._arrays.note(entry, next(iter((*args, *kwargs.values())), None), result)
                if entry and not entry.has_gradient and torch.is_grad_enabled():
                    self._await_gradient(
                        entry, args[:1] if func.__name__ == "__setitem__" else result
                    )
        return result

    def _note_reads(self, func: Any, tensors: list[Any], caller: FrameType) -> None:
        with contextlib.suppress(Exception):  # as for a tensor without memory of its own
            if not is_query(f"Tensor.{_name(func)}"):
                self._missed.read(tensors, caller)
            self._arrays.use(tensors)

    def _await_gradient(self, entry: Entry, result: Any) -> None:
        for node in {each.grad_fn for each in _tensors(result)} - {None}:
            node.register_prehook(lambda _: setattr(entry, "has_gradient", True))

    def _count(self, caller: FrameType, api: str) -> Entry:
        entry = self.ledger.entry(site_of(caller)[0], api)
        entry.via = entry.via if entry.ran else own_caller(caller)
        entry.ran += 1
        return entry

    @contextlib.contextmanager
    def _guard(self, entry: Entry, kind: Kind) -> Iterator[None]:
        """Whatever goes wrong with recording a call, the program goes on."""
        try:
            yield
        except Exception as error:
            skip = Skip.of(error)
            kind.skip = skip.why, skip.harmless
            entry.skipped[kind.skip] += 1

    def _before(
        self,
        func: Any,
        args: Any,
        kwargs: Any,
        caller: FrameType,
        inside: list[FrameType],
        held: int,
    ) -> tuple[Entry | None, Spelt | None, list[Call]]:
        """The call's entry, its spelling if `func` gives its result, and what to keep of it."""
        frame = frames.anchor(inside) if inside else None
        if frame and not frame.f_code.co_flags & inspect.CO_OPTIMIZED:  # torch imports a module
            return None, None, []
        if frame and _MARK in frame.f_locals:
            return frame.f_locals[_MARK], None, []
        if frame and func.__name__.startswith(("_set_", "_record_function")):
            return None, None, []
        try:
            found = (
                frames.spell(frame, inside, caller, func)
                if frame
                else [spelling.compiled(func, args, kwargs, caller)]
            )
        except Exception:
            found, inside = [Spelt(str(getattr(func, "__name__", func)), "", (), {})], []
        calls, entry = [], None
        for spelt in found:
            entry = self._count(caller, spelt.api)
            with self._guard(entry, Kind()):
                weights.vet(_name(func), args)
                self._vet(entry, spelt, caller, inside)
                if spelt.target is not None and "\n" not in spelt.form and drops_result(caller):
                    spelt = spelt._replace(form=spelt.form + "\n{target}")
                calls += self._record(entry, spelt, caller, held)
        if frame and entry:
            frame.f_locals[_MARK] = entry
        is_direct = found and (not frame or frame.f_code.co_name == func.__name__)
        return entry, found[0] if is_direct else None, calls

    def _vet(self, entry: Entry, spelt: Spelt, caller: FrameType, inside: list[FrameType]) -> None:
        """Raises Skip for what is not replayed, whatever its arguments."""
        kind, _, name = spelt.api.rpartition(".")
        if inside and name in ("grad", "backward") and inside[0].f_locals.get("create_graph"):
            raise Skip("gradients of gradients are not checked")
        if name == "__array_wrap__":
            raise Skip("a NumPy function such as np.exp is given a tensor, which Paddle refuses")
        is_private = name[0] == "_" and f".{name}" in spelt.form and name != "__index__"
        if not (spelt.form or spelt.owner is not None):
            if why := frames.left_unchecked(inside):
                raise Skip(why)
        elif kind != "Tensor" or not (name in _STATE or is_private):
            return
        entry.by_name = "._" not in spelt.api and "<" not in spelt.api
        entry.module = spelling.module_of(spelt.api)
        entry.keywords |= keywords(site_of(caller)[1])
        raise Skip(BY_NAME if entry.by_name else _HOUSEKEEPING, harmless=True)

    def _record(self, entry: Entry, spelt: Spelt, caller: FrameType, held: int) -> list[Call]:
        is_layer, asks = isinstance(spelt.owner, torch.nn.Module), is_query(spelt.api)
        state = [*spelt.owner.parameters(), *spelt.owner.buffers()] if is_layer else []
        given = [spelt.args, list(spelt.kwargs.items()), state]
        tensors = _tensors(given)
        if any(each.is_meta for each in tensors):
            raise Skip("meta tensors hold no values", harmless=True)
        if "clip_grad" in spelt.api:
            given.append([each.grad for each in _tensors(given)])
        sizes: list[Any] = []
        setting = (
            (repr(spelt.owner), spelt.owner.training, made_at(spelt.owner)) if is_layer else ()
        )
        mode = torch.is_grad_enabled(), snippets.autocast(), torch.get_default_dtype()
        key = (
            entry.place,
            spelt.api,
            spelt.form,
            setting,
            mode,
            held,
            () if is_layer else weights.are_among(tensors),
            traits(given, sizes, not asks),
        )
        kind = self.ledger.kinds.setdefault(key, Kind())
        if not self.ledger.wants(kind, () if asks else tuple(sizes)):
            if kind.skip:
                raise Skip(*kind.skip)
            return []
        with self._guard(entry, kind):
            is_tracked = any(each.requires_grad for each in _tensors(given))
            where = entry.place, entry.api
            calls = [snippets.write(where, spelt, is_tracked)]
            if found := snippets.as_others_see_it(where, spelt, self._origins, caller, held):
                calls.append(found[0])
                self._write = spelt.target, found[1]
                entry.is_write_missed |= any(
                    map(self._origins.is_autograds, (spelt.target, *found[1]))
                )
            kind.skip = None
            return calls
        return []
