"""Carries a class as it is now, attribute by attribute, and an instance as pickle would.

So no class statement is looked for, and a class that was changed or defined twice arrives right.
"""

from __future__ import annotations

import abc
import collections
import copyreg
import dataclasses
import enum
import functools
import inspect
import types
import typing
from typing import Any

from .imports import is_importable, package
from .steps import Refused, Steps, inside

_AUTOMATIC = {
    "__module__", "__dict__", "__weakref__", "__doc__", "__slots__", "__slotnames__",
    "__annotations__", "__annotate_func__", "__annotations_cache__", "__firstlineno__",
    "__static_attributes__", "__orig_bases__", "__parameters__", "__type_params__",
    "__abstractmethods__", "_abc_impl", "__dataclass_fields__", "__dataclass_params__",
    "__replace__", "_backward_cls",
}  # fmt: skip
_RUN_BY_PICKLE = ("__new__", "__reduce__", "__setstate__", "__setitem__", "append")
_FIELD_DEFAULTS = {"init": True, "repr": True, "hash": None, "compare": True, "kw_only": False}


def _is_written(member: Any) -> bool:
    """Whether a class attribute is a method that the user wrote, and not one generated for them."""
    function = inspect.unwrap(getattr(member, "__func__", member))
    if not isinstance(function, types.FunctionType):
        return False
    generated = function.__code__.co_filename == "<string>"
    return not generated and function.__globals__.get("__name__") not in ("enum", "collections")


def _members(kind: type, taken: Any) -> dict[str, Any]:
    """The attributes to copy. `taken` names an enum's members or a named tuple's fields."""
    members = {}
    for name, member in vars(kind).items():
        if name in _AUTOMATIC or isinstance(member, types.MemberDescriptorType):
            continue
        if taken is not None:
            generated = name in taken or (name[0] == "_" and not _is_written(member))
        else:
            generated = dataclasses.is_dataclass(kind) and name.startswith("__")
            generated = generated and inspect.isfunction(member) and not _is_written(member)
        if not generated:
            members[name] = member
    return members


def _empty_class(steps: Steps, kind: Any) -> tuple[str, Any]:
    if kind.__bases__ == (tuple,) and "_fields" in vars(kind):
        maker, defaults = steps.text(collections.namedtuple), [*kind._field_defaults.values()]
        rest = f"defaults={steps.text(defaults)}, rename=True, module='__main__'"
        return f"{maker}({kind.__name__!r}, {kind._fields}, {rest})", kind._fields
    inherited = type(kind) in map(type, kind.__bases__)
    if not (inherited or type(kind) is abc.ABCMeta) or not is_importable(type(kind).__module__):
        raise Refused(f"the class {kind.__name__} has a metaclass, {type(kind).__name__}")
    members = None
    if issubclass(kind, enum.Enum):
        if _is_written(vars(kind).get("__new_member__")):
            raise Refused(f"the enum {kind.__name__} has a __new__ of its own")
        members = {name: member.value for name, member in kind.__members__.items()}
    bases = steps.text(tuple(base for base in kind.__bases__ if base is not typing.Generic))
    meta = "" if inherited else f", metaclass={steps.text(abc.ABCMeta)}"
    body = steps.text(members or {})
    return f"_Rebuild.new_class({kind.__name__!r}, {bases}, {body}{meta})", members


def _make_dataclass(steps: Steps, kind: Any, name: str) -> None:
    annotations: dict[str, Any] = {}
    for key in inspect.get_annotations(kind):
        field = kind.__dataclass_fields__.get(key)
        if not field or field._field_type.name == "_FIELD_CLASSVAR":
            continue
        if field._field_type.name == "_FIELD_INITVAR":
            annotations[key] = dataclasses.InitVar
        else:
            annotations[key] = field.type if field.type in (bool, int, float, str) else object
        defaults: dict[str, Any] = {**_FIELD_DEFAULTS, "metadata": {}}
        options = {k: getattr(field, k) for k, v in defaults.items() if getattr(field, k) != v}
        for option in ("default", "default_factory"):
            if getattr(field, option) is not dataclasses.MISSING:
                options[option] = getattr(field, option)
        steps.add(name, f"{name}.{key} = {steps.text(dataclasses.field)}(**{steps.text(options)})")
    steps.add(name, f"{name}.__annotations__ = {steps.text(annotations)}")
    flags = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")
    options = {flag: getattr(kind.__dataclass_params__, flag) for flag in flags}
    steps.add(name, f"{steps.text(dataclasses.dataclass)}({name}, **{options})")
    for key, member in _members(kind, None).items():
        if key in annotations and member is not kind.__dataclass_fields__[key].default:
            steps.add(name, f"{name}.{key} = {steps.text(member)}")


def carry_class(steps: Steps, kind: Any) -> str:
    if package(kind.__module__) in ("torch", "paddle", "builtins"):
        raise Refused(f"the class {kind.__name__} has no public name in {kind.__module__}")
    expression, taken = _empty_class(steps, kind)
    if name := steps.name_of(kind):
        return name
    name = steps.make(kind, expression)
    steps.add(name, f"{name}.__qualname__ = {kind.__qualname__!r}")
    for key, member in _members(kind, taken).items():
        with inside(f"{kind.__name__}.{key}"):
            code = f"setattr({name}, {key!r}, {steps.text(member)})"
        if key == "__init_subclass__":  # it has run for the subclasses that exist
            steps.last.append((name, code))
        else:
            steps.add(name, code)
    if "__dataclass_fields__" in vars(kind):
        _make_dataclass(steps, kind, name)
    for key in taken if isinstance(taken, dict) else ():
        if own := {k: v for k, v in vars(kind[key]).items() if k[0] != "_"}:
            steps.add(name, f"vars({name}[{key!r}]).update({steps.text(own)})")
    return name


def _reduce(value: Any) -> Any:
    """How to make `value` again, in the form of `__reduce__`."""
    kind = type(value)
    if isinstance(value, enum.Enum):
        return kind, (value.value,)
    if kind in (staticmethod, classmethod):
        return kind, (value.__func__,)
    if kind is property:
        return kind, (value.fget, value.fset, value.fdel)
    if kind is functools.cached_property:
        return kind, (value.func,), {"attrname": value.attrname}
    if kind is types.MethodType and not is_importable(value.__func__.__module__):
        return kind, (value.__func__, value.__self__)
    if kind in (set, frozenset):  # in an order that is the same in every process
        return kind, (sorted(value, key=repr),)
    for base in kind.__mro__:
        # These hold state that is private to one framework, or to the kernel.
        private = package(base.__module__) in ("torch", "paddle", "IPython", "ipykernel")
        if private and base.__name__ not in ("Dataset", "IterableDataset", "Sampler"):
            raise Refused(
                f"a {kind.__name__} cannot be sent, as it holds state that is private to "
                f"{package(base.__module__)}. Make it in the compared code"
            )
    try:
        reducer: Any = copyreg.dispatch_table.get(kind)
        return reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        raise Refused(
            f"a {kind.__name__} cannot be sent ({error}). Make it in the compared code"
        ) from None


def carry_object(steps: Steps, value: Any, as_is: bool) -> str | None:
    """None for an object that asks to be imported by name."""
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
        if any(_is_written(getattr(type(value), hook, None)) for hook in _RUN_BY_PICKLE):
            steps.catch_up()
        if name := steps.name_of(value):
            return name
        name = steps.make(value, f"{maker_text}({', '.join(texts)})")
        if state is not None or items or pairs:
            contents = (steps.text(list(each or ()), as_is) for each in (items, pairs))
            steps.add(name, f"_Rebuild.restore({name}, {steps.text(state)}, {', '.join(contents)})")
    return name
