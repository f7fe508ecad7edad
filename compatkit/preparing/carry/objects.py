"""Carries an instance as pickle would: by a call that makes it, and steps that give its state."""

from __future__ import annotations

import collections
import copyreg
import enum
import functools
import types
from typing import Any

from ...core.syntax import package
from .classes import is_users_method
from .imports import is_importable
from .steps import Refused, Steps, inside

_RUN_BY_PICKLE = ("__new__", "__reduce__", "__setstate__", "__setitem__", "append")


def _check_public(kind: type) -> None:
    """Refuses an object whose state is private to one framework, or to the kernel."""
    for base in kind.__mro__:
        is_private = package(base.__module__) in ("torch", "paddle", "IPython", "ipykernel")
        if is_private and base.__name__ not in ("Dataset", "IterableDataset", "Sampler"):
            raise Refused(
                f"a {kind.__name__} cannot be sent, as it holds state that is private to "
                f"{package(base.__module__)}. Make it in the compared code"
            )


def _reduce(value: Any) -> Any:
    """How to make `value` again, in the form of `__reduce__`."""
    kind = type(value)
    if isinstance(value, enum.Enum):
        return kind, (value.value,)
    if kind is property:
        return kind, (value.fget, value.fset, value.fdel)
    if kind is functools.cached_property:
        return kind, (value.func,), {"attrname": value.attrname}
    if kind is types.MethodType and not is_importable(value.__func__.__module__):
        return kind, (value.__func__, value.__self__)
    if kind in (set, frozenset):  # in an order that is the same in every process
        return kind, (sorted(value, key=repr),)
    _check_public(kind)
    try:
        reducer: Any = copyreg.dispatch_table.get(kind)
        return reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        raise Refused(
            f"a {kind.__name__} cannot be sent ({error}). Make it in the compared code"
        ) from None


def _write_state(steps: Steps, value: Any, name: str, state: Any) -> None:
    if hasattr(type(value), "__setstate__"):
        steps.add(name, f"{name}.__setstate__({steps.text(state)})")
        return
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    if attributes:
        steps.add(name, f"vars({name}).update({steps.text(attributes)})")
    for key, member in (slots or {}).items():
        steps.add(name, f"object.__setattr__({name}, {key!r}, {steps.text(member)})")


def carry_object(steps: Steps, value: Any, as_is: bool) -> str | None:
    """Writes an instance, and returns its variable; or None if it asks to be imported by name."""
    if isinstance(reduced := _reduce(value), str):
        return None
    maker, arguments = reduced[:2]
    state, items, pairs = (*reduced[2:], None, None, None)[:3]
    as_is = as_is or not isinstance(value, (tuple, list, dict, collections.deque))
    with inside(f"a {type(value).__name__}"):
        if getattr(maker, "__name__", "") == "__newobj__":
            maker_text = f"{steps.text(arguments[0])}.__new__"
        else:
            maker_text = steps.text(maker)
        texts = [steps.text(each, as_is) for each in arguments]
        if any(is_users_method(getattr(type(value), hook, None)) for hook in _RUN_BY_PICKLE):
            steps.write_postponed()
        if name := steps.expression_for(value):
            return name
        name = steps.make(value, f"{maker_text}({', '.join(texts)})")
        if state is not None:
            _write_state(steps, value, name, state)
        if items := list(items or ()):
            steps.add(name, f"for _item in {steps.text(items, as_is)}:\n    {name}.append(_item)")
        if pairs := list(pairs or ()):
            loop = f"for _key, _item in {steps.text(pairs, as_is)}:"
            steps.add(name, f"{loop}\n    {name}[_key] = _item")
    return name
