"""Remembers how each view was made, so that a write into it can be replayed from its base.

Where Paddle makes a copy and torch a view, only the other tensors show that a write was lost.
"""

from __future__ import annotations

import weakref
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..worker.values import find
from . import holders
from .spelling import Spelt
from .writing import Writer

_MAX_STEPS, _MAX_OTHERS, _MAX_BYTES = 6, 3, 2**24


class _Origin(NamedTuple):
    """It holds no tensor, which would keep memory and autograd's graph alive."""

    dtype: Any
    base: tuple[Any, ...]
    steps: tuple[Spelt, ...]
    layout: tuple[Any, ...]
    """The view's own, which `t_()` and the like may change afterwards."""
    root: weakref.ref[Any]


class Shared(NamedTuple):
    """How to replay a write for the tensors that share its memory."""

    lines: list[str]
    """They make the written tensor and its relatives from `base`."""
    compared: str
    relatives: list[Any]


def _layout(tensor: Any) -> tuple[Any, ...]:
    return tensor.storage_offset(), tensor.shape, tensor.stride()


class Origins:
    def __init__(self) -> None:
        self._known = WeakIdKeyDictionary()
        self._gradients = WeakIdKeyDictionary()
        """Each is held by its tensor, in a way that Python does not count."""

    def holders(self, box: Any, caller: FrameType) -> int:
        """How many of the program's objects hold the tensor that is first in `box`."""
        return holders.count(box, caller) + self.is_autograds(box[0])

    def is_autograds(self, tensor: Any) -> bool:
        """Whether autograd goes on using this very tensor."""
        return tensor in self._gradients or bool(tensor.is_leaf and tensor.requires_grad)

    def _of(self, view: Any) -> _Origin | None:
        origin: _Origin | None = self._known.get(view)
        return origin if origin and origin.layout == _layout(view) else None

    def note(self, spelt: Spelt, result: Any) -> None:
        if not (spelt.form and spelt.args and torch.is_tensor(parent := spelt.args[0])):
            return
        if spelt.api == "Tensor.grad" and result is not None:
            self._gradients[result] = True
        is_many = type(result) is tuple
        for at, view in enumerate(result if is_many else [result]):
            if view is parent or not (
                torch.is_tensor(view) and torch._C._is_alias_of(view, parent)
            ):
                return
            if any(True for _ in find((torch.Tensor,), (spelt.args[1:], spelt.kwargs))):
                return
            step = spelt._replace(
                form=f"{spelt.form}[{at}]" if is_many else spelt.form, args=spelt.args[1:]
            )
            before = self._of(parent)
            if not before or len(before.steps) == _MAX_STEPS:
                before = _Origin(parent.dtype, _layout(parent), (), (), weakref.ref(parent))
            self._known[view] = before._replace(steps=(*before.steps, step), layout=_layout(view))

    def _make(self, writer: Writer, origin: _Origin) -> str:
        source = "base"
        for step in origin.steps:
            writer.spelt_as[id(self)] = source
            source = writer.call(step._replace(args=(self, *step.args)))
        return source

    def _held(self, found: list[Any], target: Any, caller: FrameType) -> list[Any]:
        """Those that the program can still reach. It empties `found`, which must not count."""
        distinct = list({id(t): t for t in found if t is not None and t is not target}.values())
        found.clear()
        held = []
        while distinct:
            if self.holders(distinct, caller) > 0:
                held.append(distinct[0])
            del distinct[0]
        return held

    def write(self, writer: Writer, target: Any, caller: FrameType) -> Shared | None:
        """None if `target` shares its memory with no tensor that the program holds."""
        if target.untyped_storage().nbytes() > _MAX_BYTES:
            return None
        own = self._of(target)
        root = own[:2] if own else (target.dtype, _layout(target))
        bases = self._held([target._base, own.root() if own else None], target, caller)
        relatives = [
            each for each in list(self._known.keys()) if torch._C._is_alias_of(each, target)
        ]
        held = self._held(relatives, target, caller)
        others = [origin for view in held if (origin := self._of(view)) and origin[:2] == root]
        others = others[:_MAX_OTHERS]
        if not (bases or others):
            return None
        if not (own or others):
            return Shared([], writer.name(target._base, "base"), bases)
        base = target.new_empty(0, dtype=root[0]).set_(target.untyped_storage(), *root[1])
        writer.name(base, "base")
        views = {f"other{at}": each for at, each in enumerate(others, 1)}
        compared = ", ".join(["base", *views] if bases else views)
        writer.spelt_as[id(target)] = "view" if own else "base"
        views |= {"view": own} if own else {}
        lines = [f"{name} = {self._make(writer, each)}" for name, each in views.items()]
        return Shared(lines, compared, [*bases, *held])
