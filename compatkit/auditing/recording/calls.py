"""Is told by torch of each call, counts it, and has those written down that are to be checked."""

from __future__ import annotations

import contextlib
import inspect
import sys
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch._C import DisableTorchFunction, _is_tracing

from ...calls.probes.recorder import fine_kind, tensors_in
from ...judge.audit import Reason
from ...worker.patches import Function
from ..log import Snippet, Usage
from . import apis, frames, snippets, spelling
from .arrays import Arrays
from .attributes import Attributes
from .constructors import built_at
from .session import Session, Skip, reason_of
from .views import Views, count_names
from .weights import Weights
from .writing import Spelling, autocast_dtype, is_query

_COUNTED = "<audit>"
"""Among the locals of one of torch's Python functions, which reports each call that it makes: the
Usage that it was counted under. To keep the frame instead would keep its tensors alive."""
_STATE = {
    *("backward", "grad", "grad_fn", "is_leaf", "requires_grad", "requires_grad_", "retain_grad"),
    *("register_hook", "retains_grad", "register_post_accumulate_grad_hook", "detach_"),
    *("data_ptr", "untyped_storage", "storage", "share_memory_", "pin_memory", "layout"),
}
"""The members of a tensor that tell or set what an input does not carry."""


class _Running(NamedTuple):
    """What is known of a reported call before it runs."""

    usage: Usage | None = None
    spelling: Spelling | None = None
    """Only if the reported call gives the result of the program's, and is not a part of that."""
    snippets: tuple[Snippet, ...] = ()


def _has_torch_function(values: Any) -> bool:
    """As torch answers without our mode, for which its Transformers would leave their fast path."""
    others = (type(each) for each in values if type(each) not in (torch.Tensor, torch.nn.Parameter))
    return torch._C._len_torch_function_stack() > 1 or any(
        hasattr(each, "__torch_function__") for each in others
    )


torch.jit._builtins._register_builtin(_has_torch_function, "aten::has_torch_function")


class Calls(torch.overrides.TorchFunctionMode):
    """While this mode is entered, the program's calls go into the session's log."""

    def __init__(self, session: Session, attributes: Attributes, weights: Weights) -> None:
        super().__init__()
        self._session, self._attributes, self._weights = session, attributes, weights
        self._views, self._arrays = Views(session), Arrays(session)
        session.patches.wrap(torch.autograd, "_engine_run_backward", self._watching_backward)
        session.patches.wrap(torch, "from_numpy", self._reporting)
        session.patches.set(torch.overrides, "has_torch_function", _has_torch_function)

    def _reporting(self, real: Function) -> Function:
        """Has torch report a function that it otherwise does not."""

        def wrapped(*args: Any, **kwargs: Any) -> Any:
            if self._session.is_on and torch._C._is_torch_function_mode_enabled():
                return torch.overrides.handle_torch_function(wrapped, (), *args, **kwargs)
            return real(*args, **kwargs)

        return wrapped

    def _watching_backward(self, backward: Function) -> Function:
        """A mode is off while it handles a call, but hooks and custom functions run in this one."""

        def wrapped(*args: Any, **kwargs: Any) -> Any:
            if not self._session.is_on:
                return backward(*args, **kwargs)
            is_entered = self in torch.overrides._get_current_function_mode_stack()
            with contextlib.nullcontext() if is_entered else self:
                result = backward(*args, **kwargs)
            self._arrays.note_use(None)
            return result

        return wrapped

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, session = kwargs or {}, self._session
        caller, inside = frames.split(sys._getframe(1)) if session.is_on else (None, [])
        if not caller:
            return func(*args, **kwargs)
        if _is_tracing():  # whatever we did with a tensor would go into the trace
            session.skip(caller, "torch.jit.trace", "torchscript")
            return func(*args, **kwargs)
        with DisableTorchFunction():
            if self._arrays or session.recorder.awaited:
                self._note_reads(func, tensors_in((args, kwargs)))
            running = self._before(func, args, kwargs, caller, inside)
        try:
            result = func(*args, **kwargs)
        except Exception:
            for snippet in running.snippets[:1]:
                session.log.keep(snippet._replace(raised=True))
            raise
        with DisableTorchFunction():
            self._after(running, func, args, kwargs, result)
        return result

    def _note_reads(self, func: Any, tensors: list[Any]) -> None:
        with contextlib.suppress(Exception):  # as for a tensor without memory of its own
            if not is_query(spelling.name_of(func)):
                self._views.note_reads(tensors)
            self._arrays.note_use(tensors)

    def _before(
        self, func: Any, args: Any, kwargs: Any, caller: FrameType, inside: list[FrameType]
    ) -> _Running:
        """Counts the program's call when torch first reports a part of it, and writes it down."""
        frame = spelling.main_frame(inside) if inside else None
        if frame and _is_bookkeeping(frame, func):
            return _Running()
        if frame and _COUNTED in frame.f_locals:
            return _Running(frame.f_locals[_COUNTED])
        try:
            if frame:
                spellings = spelling.of_python_call(func, frame, inside[0], caller)
            else:
                spellings = [spelling.of_native_call(func, args, kwargs, caller)]
        except Exception:
            spellings, inside = [Spelling(spelling.name_of(func))], []
        usage, written = None, []
        for each in spellings:
            usage = self._session.count(caller, each.api)
            try:
                self._weights.check_method(spelling.name_of(func), args)
                _check_replayable(usage, each, caller, inside)
                written += self._record(usage, each, caller)
            except Exception as error:  # whatever goes wrong here, the program goes on
                usage.skipped[reason_of(error)] += 1
        if frame and usage:
            frame.f_locals[_COUNTED] = usage
        gives_result = spellings and (not frame or frame.f_code.co_name == func.__name__)
        return _Running(usage, spellings[0] if gives_result else None, tuple(written))

    def _record(self, usage: Usage, call: Spelling, caller: FrameType) -> list[Snippet]:
        """The call's snippets, unless enough of its kind have been recorded."""
        given, layer = [call.args, list(call.kwargs.items())], None
        if isinstance(owner := call.owner, torch.nn.Module):
            given.append([*owner.parameters(), *owner.buffers()])
            layer = repr(owner), owner.training, built_at(owner)
        tensors = tensors_in(given)
        if any(each.is_meta for each in tensors):
            raise Skip("meta")
        if "clip_grad" in call.api:
            given.append([each.grad for each in tensors])
        is_write = call.target is not None
        if is_write and frames.next_operation(caller) == "POP_TOP":  # its result is dropped
            call = call._replace(is_statement=True)
        may_be_shared = is_write and owner is None and not self._views.is_stored_back(call, caller)

        sizes: list[Any] = []
        kind = (
            call.template,
            fine_kind(given, sizes, by_values=not call.is_query),
            layer or self._weights.layouts(tensors),
            (torch.is_grad_enabled(), autocast_dtype(), torch.get_default_dtype()),
            is_write and (call.is_statement, may_be_shared, call.target._base is None),
            # A `+=` is no repeat of an earlier one if its tensor has gained a name since.
            call.is_augmenting and sys.getrefcount(call.target),
        )

        def write() -> list[Snippet]:
            is_tracked = any(each.requires_grad for each in tensors)
            written = [snippets.write(usage.site, call, self._weights, is_tracked)]
            if may_be_shared:
                names = count_names(call.target, call.args, tensors) if call.is_augmenting else 0
                written += self._views.write(usage, call, is_named_twice=names > 1)
            return written

        recorder = self._session.recorder
        return recorder.record(usage.site, kind, write, () if call.is_query else tuple(sizes)) or []

    def _after(self, running: _Running, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        """Keeps the snippets, and tells the other watchers of the result."""
        usage, call, written = running
        if usage and written and torch.is_tensor(result) and result.is_meta:
            usage.skipped[Reason("meta")] += 1
            return
        for snippet in written:
            self._session.log.keep(snippet)
        if not (usage and usage.site.api.startswith("torch.optim.")):  # its results stay inside
            with contextlib.suppress(Exception):  # as for a tensor without memory of its own
                self._weights.follow(func, spelling.name_of(func), args, kwargs, result)
        with contextlib.suppress(Exception):
            if self._arrays:
                self._arrays.note_use(tensors_in((args, kwargs)))
            if usage and call:
                self._note_result(usage, call, written, result)
            if usage and not usage.has_gradient and torch.is_grad_enabled():
                _await_gradient(usage, args[:1] if func.__name__ == "__setitem__" else result)

    def _note_result(self, usage: Usage, call: Spelling, written: Any, result: Any) -> None:
        self._views.note_result(call, usage.site.place, result)
        self._attributes.note_result(usage.site, written, result)
        if self._arrays and call.target is not None:
            self._arrays.note_write(call.target)
        self._arrays.note_result(usage, call.first, result)


def _is_bookkeeping(frame: FrameType, func: Any) -> bool:
    """Whether torch is importing a module, registering a weight or switching a setting."""
    code = frame.f_code
    if not code.co_flags & inspect.CO_OPTIMIZED or code.co_qualname == "Module.__setattr__":
        return True
    return bool(func.__name__.startswith(("_set_", "_record_function")))


def _await_gradient(usage: Usage, result: Any) -> None:
    for node in {each.grad_fn for each in tensors_in(result)} - {None}:
        node.register_prehook(lambda _: setattr(usage, "has_gradient", True))


def _check_replayable(
    usage: Usage, call: Spelling, caller: FrameType, inside: list[FrameType]
) -> None:
    """Raises Skip for what is not replayed, whatever its arguments."""
    name = call.name
    if inside and name in ("grad", "backward") and inside[0].f_locals.get("create_graph"):
        raise Skip("second-order")
    if name == "__array_wrap__":
        raise Skip("ufunc")
    if call.template or call.owner is not None:
        is_private = name[0] == "_" and f".{name}" in call.template and name != "__index__"
        if not (call.api.startswith("Tensor.") and (name in _STATE or is_private)):
            return
    elif spelling.computes_values(inside):
        raise Skip("unsupported")
    usage.by_name = "._" not in call.api and "<" not in call.api
    usage.module = apis.module_of(call.api)
    usage.keywords |= frames.keywords(frames.syntax_of(caller))
    raise Skip("name-only" if usage.by_name else "housekeeping")
