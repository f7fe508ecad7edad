"""Finds out whether code without a final value has left a result behind, or only its inputs.

Two sides agree on their inputs whatever they go on to do with them, so that is no agreement. For
each top-level statement we note whether it reaches the framework, and what it changes or shows.
"""

from __future__ import annotations

import contextlib
import enum
import io
import itertools
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from . import bytecode
from .adapters.base import Adapter
from .frames import FRAMEWORKS, is_users, is_users_module, owner
from .objects import own_attributes
from .values import children, find

_PLAIN = (bool, int, str, bytes, type(None))
"""A value of these types may be a counter or a label, and so is no sign of a result."""
_SCALARS = (*_PLAIN, float, complex)
_CODE = (types.FunctionType, types.BuiltinFunctionType, types.ModuleType, type)
_NEWEST = 64
"""A statement is checked for changes to the variables that it names, and to this many new ones."""


class _Left(enum.IntEnum):
    """What the statements so far have left to compare."""

    NOTHING = 0
    INPUTS = 1
    """Tensors that were built, and not used since."""
    RESULTS = 2
    OUTPUT = 3
    """Results that were printed, saved or trained, which no later statement can take away."""


class Evidence:
    """Follows the top-level statements of one run.

    `shown` gives something that changes when a value is printed or saved, or a layer is trained.
    """

    def __init__(
        self, adapter: Adapter, namespace: dict[str, Any], shown: Callable[[], object]
    ) -> None:
        self._adapter, self._namespace, self._shown = adapter, namespace, shown
        self._left = _Left.NOTHING
        self._statement: types.CodeType | None = None
        self._stamps: dict[str, object] | None = None
        self._in_function = False
        """Whether the present statement reaches the framework inside a function of the user's."""
        self.uses = False
        """Whether the present statement reaches the framework."""
        self.reads = False
        """Whether the present statement reaches a tensor that existed before it."""
        self.touched = False
        """Whether any statement has reached the framework."""
        self.may_drop = False
        """Whether one has done so inside a function, and set no variable but a plain one."""
        self.last = ""
        """The one variable that the latest statement set, if it set just one."""

    @property
    def computed(self) -> bool:
        """Whether there is something to compare."""
        return self._left is not _Left.NOTHING

    # Before a statement, and while it runs

    def begin(self, statement: types.CodeType) -> None:
        """Starts to watch a statement. The one before must have had its `end`."""
        self._statement, self._shown_before = statement, self._shown()
        self._names = bytecode.names_outside_defs(statement)
        self.uses = self.reads = self._in_function = False
        if self._stamps is None:
            self._stamps = self._stamp_variables(self._namespace)
        elif len(self._namespace) > _NEWEST:
            self._stamps.update(self._stamp_variables(self._names))
        may_run_users_code = _imports_beyond_frameworks(statement)
        for value in self._values_named(self._names, self._namespace):
            if value is self._adapter.lib:
                self.uses = True
            else:
                self._note_reach([value])
                may_run_users_code = may_run_users_code or self._may_run_users_code(value)
        if may_run_users_code:
            sys.setprofile(self._on_call)

    def _values_named(self, names: Iterable[str], namespace: dict[str, Any]) -> list[Any]:
        """What these names stand for in a namespace, and in the user's modules that it holds."""
        values = []
        for name in namespace.keys() & names:
            values.append(value := namespace[name])
            if value is not self._adapter.lib and is_users_module(value):
                values += [vars(value)[each] for each in vars(value).keys() & names]
        return values

    def _may_run_users_code(self, value: Any) -> bool:
        if isinstance(value, types.ModuleType):
            return not (value is np or self._is_frameworks(value))
        return not isinstance(value, (*_SCALARS, *self._adapter.tensor_types))

    def _is_frameworks(self, code: Any) -> bool:
        module = code.__name__ if isinstance(code, types.ModuleType) else str(code.__module__)
        return module.partition(".")[0] == self._adapter.name

    def _holds_tensors(self, value: Any) -> bool:
        kinds = (*self._adapter.tensor_types, *self._adapter.module_types)
        return any(find(kinds, vars(value) if is_users_module(value) else value))

    def _note_reach(self, values: Iterable[Any]) -> bool:
        """Notes whether these values give access to the framework, and to existing tensors."""
        uses = False
        for value in values:
            if isinstance(value, _CODE):
                uses = uses or self._is_frameworks(value)
            elif not isinstance(value, _SCALARS) and self._holds_tensors(value):
                uses = self.reads = True
        self.uses |= uses
        return uses

    def _on_call(self, frame: types.FrameType, event: str, argument: Any) -> None:
        """Looks into each function of the user's that is called, until one uses the framework."""
        code = frame.f_code
        if event != "call" or code.co_name.endswith("comp>") or owner(frame) != "user":
            return
        if frame.f_locals is self._namespace:
            return
        values = [*frame.f_locals.values(), *self._values_named(code.co_names, frame.f_globals)]
        imported = {name.partition(".")[0] for name in bytecode.imports(code)}
        if self._note_reach(values) or not imported.isdisjoint(FRAMEWORKS):
            self.uses = self._in_function = True
            sys.setprofile(None)

    # After a statement

    def end(self) -> None:
        """Takes stock after the present statement, if there is one."""
        if (statement := self._statement) is None:
            return
        sys.setprofile(None)
        self._statement = None
        changed = self._changed_variables(statement)
        self.last = next(iter(changed)) if len(changed) == 1 else ""
        if not self.uses:
            return
        self.touched = True
        shown = self._shown() != self._shown_before
        if _defines(statement) and not (shown or any(map(self._holds_tensors, changed.values()))):
            return  # or it would matter where a helper is written
        if self._in_function and all(type(value) in _PLAIN for value in changed.values()):
            self.may_drop = True
        self._left = self._left_after(bool(changed), shown)

    def stop(self) -> None:
        """Stands for `end` where the run has a value or an error, and so needs no evidence."""
        if self._statement:
            sys.setprofile(None)
            self._statement = None
            self.touched |= self.uses
            self.may_drop |= self._in_function

    def _left_after(self, changed: bool, shown: bool) -> _Left:
        """What is left after a statement that has used the framework."""
        had_results = self._left is _Left.RESULTS
        if self._left is _Left.OUTPUT or (shown and (self._in_function or had_results)):
            return _Left.OUTPUT
        if shown or (changed and self.reads):
            return _Left.RESULTS
        if changed:
            return max(self._left, _Left.INPUTS)
        # It dropped what it computed. At the top level, that is a check such as an `assert`.
        return _Left.RESULTS if had_results and not self._in_function else _Left.NOTHING

    def _changed_variables(self, statement: types.CodeType) -> dict[str, Any]:
        assert self._stamps is not None
        namespace, before = self._namespace, self._stamps
        newest = itertools.islice(reversed(namespace), _NEWEST)
        after = self._stamp_variables({*newest, *self._names})
        changed = {
            name: namespace[name]
            for name, stamp in after.items()
            if stamp is not None and stamp != before.get(name)
        }
        counters = [n for n in changed if n not in before and type(changed[n]) in _PLAIN]
        if counters and self.uses and bytecode.has_loop(statement):
            changed = {name: value for name, value in changed.items() if name not in counters}
        before.update(after)
        return changed

    def _stamp_variables(self, names: Iterable[str]) -> dict[str, object]:
        variables = public_variables(names, self._namespace, self._adapter)
        return {name: _stamp(value, self._adapter) for name, value in variables.items()}


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """Pauses the hook that watches calls, which would double the time of work that has many."""
    hook = sys.getprofile()
    sys.setprofile(None)
    try:
        yield
    finally:
        sys.setprofile(hook)


def public_variables(
    names: Iterable[str], namespace: dict[str, Any], adapter: Adapter
) -> dict[str, Any]:
    """Those of `names` that are set, and are not private, NumPy or the framework."""
    found = {}
    for name in names:
        if name[0] != "_" and name in namespace:
            value = namespace[name]
            if value is not np and value is not adapter.lib:
                found[name] = value
    return found


def _imports_beyond_frameworks(code: types.CodeType) -> bool:
    imported = bytecode.imports(code)
    return bool(imported) and any(n.split(".")[0] not in (*FRAMEWORKS, "numpy") for n in imported)


def _defines(statement: types.CodeType) -> bool:
    """Whether it is an `import`, a `def` or a `class`."""
    has_a_body = any(each.co_name.isidentifier() for each in bytecode.inner(statement))
    return bool(has_a_body or bytecode.imports(statement)) and not bytecode.has_loop(statement)


def _stamp(value: Any, adapter: Adapter, depth: int = 0) -> object:
    """Something small that changes when the value does. None if it holds no data."""
    if isinstance(value, _SCALARS):
        return type(value), value if value == value else "nan"
    if isinstance(value, np.ndarray):
        return id(value), value.flat[:64].tobytes()
    if isinstance(value, adapter.tensor_types) and adapter.eager:
        return id(value), adapter.version_of(value), adapter.grad_of(value) is None
    if isinstance(value, io.StringIO):
        return id(value), value.closed or value.tell()
    if depth == 0 and is_users_module(value):
        public = (each for name, each in vars(value).items() if name[0] != "_")
        return id(value), [_stamp(each, adapter, 2) for each in public]
    if isinstance(value, _CODE):
        return id(value) if getattr(value, "__closure__", None) and is_users(value) else None
    if depth > 3 or isinstance(value, adapter.tensor_types):
        return id(value)
    count, last = _last_members(value, adapter)
    return id(value), count, [_stamp(each, adapter, depth + 1) for each in last]


def _last_members(value: Any, adapter: Adapter) -> tuple[int, Iterable[Any]]:
    """How many members a value has, and the last few, which are the likeliest to change."""
    if type(value) in (list, tuple):
        return len(value), value[-8:]
    if type(value) is dict:
        return len(value), itertools.islice(reversed(value.values()), 40)
    if isinstance(value, adapter.module_types):
        members = [each for name, each in vars(value).items() if name != "training"]
    else:
        members = [each for _, each in children(value) or ()]
        members += own_attributes(value).values()
    return len(members), members[-40:]
