"""Carries a class as a `class` statement, with the methods and attributes that it has now.

Python keeps no source for a notebook's class, so the statement is put together from the source of
each method. A class that was changed or defined twice then arrives right too.
"""

from __future__ import annotations

import abc
import collections
import dataclasses
import enum
import inspect
import types
import typing
from typing import Any

from ...core.syntax import package
from .functions import Definition, has_own_def
from .imports import is_importable
from .steps import Refused, Steps, inside, is_variable_name

_AUTOMATIC = {
    "__module__", "__dict__", "__weakref__", "__doc__", "__slots__", "__slotnames__",
    "__annotations__", "__annotate_func__", "__annotations_cache__", "__firstlineno__",
    "__static_attributes__", "__orig_bases__", "__parameters__", "__type_params__",
    "__abstractmethods__", "_abc_impl", "__dataclass_fields__", "__dataclass_params__",
    "__match_args__", "__replace__", "_backward_cls",
}  # fmt: skip
"""The attributes that Python or a metaclass gives a class."""
_PLAIN = (bool, int, float, str, type(None))
_DATACLASS_DEFAULTS = dict(
    init=True, repr=True, eq=True, order=False, unsafe_hash=False, frozen=False
)
_FIELD_DEFAULTS = dict(
    default=dataclasses.MISSING, default_factory=dataclasses.MISSING, init=True, repr=True,
    hash=None, compare=True, kw_only=False,
)  # fmt: skip


def is_users_method(member: Any) -> bool:
    """Whether a class attribute is a method that the user wrote, and not one generated for them."""
    function = inspect.unwrap(getattr(member, "__func__", member))
    if not isinstance(function, types.FunctionType):
        return False
    is_generated = function.__code__.co_filename == "<string>"
    return not is_generated and function.__globals__.get("__name__") not in ("enum", "collections")


def _is_named_tuple(kind: type) -> bool:
    return kind.__bases__ == (tuple,) and "_fields" in vars(kind)


def _is_generated(kind: Any, name: str, member: Any) -> bool:
    """Whether running the class statement makes this attribute."""
    if name in _AUTOMATIC or isinstance(member, types.MemberDescriptorType):
        return True
    if issubclass(kind, enum.Enum) or _is_named_tuple(kind):
        listed = kind._fields if _is_named_tuple(kind) else kind.__members__
        return name in listed or (name.startswith("_") and not is_users_method(member))
    if name == "__hash__" and member is None:
        return "__eq__" in vars(kind)
    if name in _dataclass_fields(kind):
        return member is kind.__dataclass_fields__[name].default
    is_special = name.startswith("__") and inspect.isfunction(member)
    return is_special and dataclasses.is_dataclass(kind) and not is_users_method(member)


def _bases(steps: Steps, kind: Any) -> list[str]:
    """What stands in the brackets of the class statement."""
    if _is_named_tuple(kind):
        defaults = steps.text([*kind._field_defaults.values()])
        arguments = f"{kind.__name__!r}, {kind._fields}, defaults={defaults}, rename=True"
        return [f"{steps.text(collections.namedtuple)}({arguments})"]
    is_inherited = type(kind) in map(type, kind.__bases__)
    if not (is_inherited or type(kind) is abc.ABCMeta) or not is_importable(type(kind).__module__):
        raise Refused(f"the class {kind.__name__} has a metaclass, {type(kind).__name__}")
    bases = [steps.text(base) for base in kind.__bases__ if base not in (object, typing.Generic)]
    return bases if is_inherited else [*bases, f"metaclass={steps.text(abc.ABCMeta)}"]


def _enum_lines(steps: Steps, kind: Any) -> list[str]:
    if not issubclass(kind, enum.Enum):
        return []
    if is_users_method(vars(kind).get("__new_member__")):
        raise Refused(f"the enum {kind.__name__} has a __new__ of its own")
    return [f"    {name} = {steps.text(each.value)}" for name, each in kind.__members__.items()]


def _dataclass_fields(kind: Any) -> dict[str, Any]:
    """The fields that this class declares itself, if it is a dataclass."""
    if not (fields := vars(kind).get("__dataclass_fields__")):
        return {}
    own = (fields[name] for name in inspect.get_annotations(kind) if name in fields)
    return {field.name: field for field in own if field._field_type.name != "_FIELD_CLASSVAR"}


def _options(steps: Steps, holder: Any, defaults: dict[str, Any]) -> dict[str, str]:
    """The source of each attribute of `holder` that is not its default."""
    values = {name: getattr(holder, name) for name in defaults}
    return {name: steps.text(v) for name, v in values.items() if v is not defaults[name]}


def _call(function: str, options: dict[str, str]) -> str:
    return f"{function}({', '.join(f'{name}={text}' for name, text in options.items())})"


def _field_line(steps: Steps, field: Any) -> str:
    annotation = field.type if field.type in (bool, int, float, str) else object
    if field._field_type.name == "_FIELD_INITVAR":
        annotation = dataclasses.InitVar
    line = f"    {field.name}: {steps.text(annotation)}"
    options = _options(steps, field, _FIELD_DEFAULTS)
    if field.metadata:
        options["metadata"] = steps.text(dict(field.metadata))
    if options.keys() == {"default"}:
        return f"{line} = {options['default']}"
    if not options:
        return line
    # By its module, as an earlier field may be named `field`.
    return f"{line} = {steps.text(dataclasses)}.{_call('field', options)}"


def _header(steps: Steps, kind: Any, name: str, bases: list[str]) -> list[str]:
    line = f"class {name}({', '.join(bases)}):" if bases else f"class {name}:"
    if "__dataclass_fields__" not in vars(kind):
        return [line]
    options = _options(steps, kind.__dataclass_params__, _DATACLASS_DEFAULTS)
    return [f"@{_call(steps.text(dataclasses.dataclass), options)}", line]


def carry_class(steps: Steps, kind: Any) -> str:
    """Writes a class that no module holds. Returns its variable."""
    if package(kind.__module__) in ("torch", "paddle", "builtins"):
        raise Refused(f"the class {kind.__name__} has no public name in {kind.__module__}")
    bases = _bases(steps, kind)
    if name := steps.expression_for(kind):  # an attribute of a base has led back to it
        return name
    name = steps.variable_for(kind, kind.__name__)
    fields = _dataclass_fields(kind)
    body = [*_enum_lines(steps, kind), *(_field_line(steps, each) for each in fields.values())]
    methods: dict[str, Definition] = {}
    texts: dict[str, str] = {}
    later: dict[str, Any] = {}
    for key, member in list(vars(kind).items()):
        if _is_generated(kind, key, member):
            continue
        fits_in_body = is_variable_name(key) and key not in fields
        with inside(f"{kind.__name__}.{key}"):
            if fits_in_body and has_own_def(member) and not steps.expression_for(member):
                methods[key] = Definition(steps, member)
                texts[key] = methods[key].text(key, kind)
                body += ("", texts[key])
            elif fits_in_body and type(member) in _PLAIN and not issubclass(kind, enum.Enum):
                body.append(f"    {key} = {steps.text(member)}")
            else:  # it may lead back to the class
                later[key] = member
    text = "\n".join(body).lstrip("\n") or "    pass"
    statement = "\n".join([*_header(steps, kind, name, bases), text])
    places: dict[str, str] = {}
    for key, method in methods.items():
        places |= method.places(texts[key], statement.partition(texts[key])[0].count("\n"))
    steps.add(name, statement, "code" if methods else "data", places)
    for key, method in methods.items():
        if vars(kind)[key] is method.function:
            steps.remember(method.function, f"{name}.{key}")
        method.finish(name, f"{name}.{key}")
    _complete(steps, kind, name, later)
    return name


def _complete(steps: Steps, kind: Any, name: str, attributes: dict[str, Any]) -> None:
    """Gives the class what its statement could not hold."""
    if name != kind.__name__:
        steps.set_attribute(name, "__name__", repr(kind.__name__))
    for key, member in attributes.items():
        with inside(f"{kind.__name__}.{key}"):
            steps.set_attribute(name, key, steps.text(member))
    if "__init_subclass__" in vars(kind):  # it has run already for the subclasses that exist
        steps.add(name, f"{name}._put_aside = vars({name})['__init_subclass__']")
        steps.add(name, f"del {name}.__init_subclass__")
        steps.final.append((name, f"{name}.__init_subclass__ = vars({name})['_put_aside']"))
