"""Replays a write for the other tensors that share its memory.

Where Paddle makes a copy and torch a view, only those show that a write was lost. Paddle's `+=`
makes a new tensor, so any other name for the same tensor misses that too.
"""

from __future__ import annotations

import gc
import itertools
import weakref
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ...calls.probes.recorder import tensors_in
from ..log import OTHER_NAME, Snippet, Usage
from ..places import Place
from . import frames
from .session import Session, Skip, reason_of
from .writing import Spelling, Writer, default_dtype_lines, span, under_autocast

_MAX_STEPS, _MAX_OTHERS, _MAX_BYTES = 6, 8, 2**24
_FETCHING = ("Tensor.__getitem__", "Tensor.data", "Tensor.grad")


class _Recipe(NamedTuple):
    """How a view was made. It holds no tensor, which would keep autograd's graph alive."""

    base: weakref.ref[Any]
    base_layout: tuple[Any, ...]
    steps: tuple[Spelling, ...]
    layout: tuple[Any, ...]
    """The view's own, which `t_()` and the like may change afterwards."""


def _layout(tensor: Any) -> tuple[Any, ...]:
    return tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride()


def _may_overlap(a: Any, b: Any) -> bool:
    return bool(torch._C._is_alias_of(a, b)) and (
        span(a).start < span(b).stop and span(b).start < span(a).stop
    )


def count_names(tensor: Any, *ours: Any) -> int:
    """How many variables, attributes and containers hold a tensor, but for the containers `ours`.

    It looks through the whole heap, so it is only asked for a call that is being recorded.
    """
    scopes, values = {}, []
    for frame in frames.stack():  # the garbage collector does not know a running frame's variables
        scope, cells = frame.f_locals, frame.f_code.co_cellvars + frame.f_code.co_freevars
        if id(scope) not in scopes:
            scopes[id(scope)] = scope
            values += [value for name, value in scope.items() if name not in cells]
    for holder in gc.get_referrers(tensor):
        if id(holder) not in scopes and not any(holder is each for each in (values, *ours)):
            values += gc.get_referents(holder)
    return list(map(id, values)).count(id(tensor))


class Views:
    """Remembers how views were made, and which of them the program reads after a write."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._recipes = WeakIdKeyDictionary()
        self._fetched = WeakIdKeyDictionary()
        """By tensor, the line on which `x[i]`, `x.data` or `x.grad` last gave it."""
        self._gradients = WeakIdKeyDictionary()
        self._numbers = itertools.count(1)
        session.at_end.callback(self._note_unread)

    def note_result(self, spelling: Spelling, place: Place, result: Any) -> None:
        """Is told of each call's result, which may be views of its first argument."""
        if spelling.api in _FETCHING and torch.is_tensor(result):
            self._fetched[result] = place
            if spelling.api == "Tensor.grad":
                self._gradients[result] = True
        if not (spelling.template and spelling.args and torch.is_tensor(spelling.args[0])):
            return
        if type(result) is not tuple:
            self._note_view(result, spelling, spelling.template)
            return
        for at, view in enumerate(result):
            self._note_view(view, spelling, f"{spelling.template}[{at}]")

    def _note_view(self, view: Any, spelling: Spelling, template: str) -> None:
        parent, *args = spelling.args
        if view is parent or not (torch.is_tensor(view) and torch._C._is_alias_of(view, parent)):
            return
        if tensors_in((args, spelling.kwargs)):
            return
        recipe = self._recipe(parent)
        if not recipe or len(recipe.steps) == _MAX_STEPS:
            recipe = _Recipe(weakref.ref(parent), _layout(parent), (), ())
        step = spelling._replace(template=template, args=tuple(args))
        self._recipes[view] = recipe._replace(steps=(*recipe.steps, step), layout=_layout(view))

    def _recipe(self, view: Any) -> _Recipe | None:
        recipe: _Recipe | None = self._recipes.get(view)
        return recipe if recipe and recipe.layout == _layout(view) else None

    def note_reads(self, tensors: list[Any]) -> None:
        """Is told of the tensors of each call that depends on their values."""
        for write, name in self._session.recorder.note_read(tensors):
            self._session.log.aliases[write][name] = True

    def _note_unread(self) -> None:
        """What the program still holds may be read after the audit."""
        recorder = self._session.recorder
        tensors = recorder.awaited
        for tensor in tensors:
            for write, name in recorder.note_read([tensor]) if count_names(tensor, tensors) else ():
                self._session.log.aliases[write].setdefault(name, False)

    def _is_autograds(self, tensor: Any) -> bool:
        """Whether autograd goes on using this very tensor, as it does a weight or its gradient."""
        return tensor in self._gradients or bool(tensor.is_leaf and tensor.requires_grad)

    def is_stored_back(self, spelling: Spelling, caller: FrameType) -> bool:
        """Whether this is `x[i] += y` or `x.data -= y`, which go on to assign their result."""
        return (
            spelling.is_augmenting
            and frames.next_operation(caller) == "SWAP"
            and self._fetched.get(spelling.target) == frames.place_of(caller)
        )

    def write(self, usage: Usage, spelling: Spelling, is_named_twice: bool) -> list[Snippet]:
        """The snippet of a write, but for its last line; none if nothing else could show it."""
        writer, target = Writer(), spelling.target
        try:
            lines, aliases = self._set_up(writer, target)
        except Skip as skip:  # the call itself can still be checked
            usage.doubts.add(reason_of(skip))
            return []
        is_rebound = spelling.is_augmenting and (is_named_twice or self._is_autograds(target))
        if is_rebound:
            lines.append(f"{OTHER_NAME} = {writer.text(target)}")
        elif not aliases:
            return []
        call = writer.call(*default_dtype_lines(), *lines, *under_autocast(writer.fill(spelling)))
        number = next(self._numbers)
        is_read = self._session.log.aliases[number] = {}
        if is_rebound:  # there is no telling by which name a tensor is read
            is_read[OTHER_NAME] = self._is_autograds(target)
        for name, tensor in aliases:
            if self._is_autograds(tensor):
                is_read[name] = True
            self._session.recorder.await_read(tensor, (number, name))
        return [Snippet(usage.site, call, "write", write=number)]

    def _set_up(self, writer: Writer, target: Any) -> tuple[list[str], list[tuple[str, Any]]]:
        """The lines that make the target from its base, and its living aliases by variable."""
        own = self._recipe(target)
        base_layout = own.base_layout if own else _layout(target)
        bases = [each for each in (target._base, own.base() if own else None) if each is not None]
        aliases = [("base", each) for each in bases]
        recipes = {"view": own} if own else {}
        for view in list(self._recipes.keys()):
            if view is target or any(view is each for each in bases):
                continue
            recipe = _may_overlap(view, target) and self._recipe(view)
            if recipe and recipe.base_layout == base_layout:
                name = f"other{len(aliases) - len(bases) + 1}"
                recipes[name] = recipe
                aliases.append((name, view))
        if not aliases:
            return [], []
        memory = target.untyped_storage()
        if len(recipes) > _MAX_OTHERS or memory.nbytes() > max(_MAX_BYTES, 4 * target.nbytes):
            raise Skip("views")
        if not recipes:  # the view is older than the audit, and travels with its base
            writer.name(target._base, "base")
            return [], aliases
        dtype, *view_of_memory = base_layout
        writer.name(target.new_empty(0, dtype=dtype).set_(memory, *view_of_memory), "base")
        writer.made[id(target)] = "view" if own else "base"
        return [f"{name} = {_source(writer, each)}" for name, each in recipes.items()], aliases


def _source(writer: Writer, recipe: _Recipe) -> str:
    """The expression that makes a view from `base`."""
    source = "base"
    for step in recipe.steps:
        writer.made[id(recipe)] = source  # any object will do to stand for the step's tensor
        source = writer.fill(step._replace(args=(recipe, *step.args)))
    return source
