"""Whether the cases so far have left this process as it was, so that it may take another."""

from __future__ import annotations

import os
import re
import sys
import threading
import types
from typing import Any

import numpy as np

from .adapters.base import Adapter
from .files import VARIABLES
from .frames import caller, is_users, owner, owner_of
from .means import means
from .patches import FOR_LIFE, Function

_SETTER = re.compile(r"_*(set|use|enable|disable|register|add_safe|install)(_|err|bufsize|rec|swi)")
_RESTORED = ("set_grad_enabled", "enable_grad", "set_rng_state", "set_default_dtype")
"""`settings` or the next case's start sees to these."""
_NEAR = re.compile(r"builtins|numpy(\.random)?|(torch|paddle)(\.(nn(\.functional)?|linalg|fft))?")
"""Checked always. Other modules are checked after code that has the means to change one."""
_STATELESS = re.compile(
    r"(torch|paddle|numpy|collections|os)(\.[a-z]\w*)*|__future__|abc|contextlib|copy|dataclasses"
    r"|enum|functools|io|itertools|math|numbers|operator|pathlib|random|re|string|time|typing|"
)
"""What a case may import and leave its worker in use. Others, such as logging, keep settings."""
_UNWATCHED = ("__main__", "sys", "tempfile", "warnings", "threading", "linecache")


class State:
    """Functions that change native settings are wrapped. All else is compared with a copy."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self.changed = False

    def install(self) -> None:
        for module in (np, sys, *self._adapter.settings_modules()):
            for name, value in list(vars(module).items()):
                is_function = isinstance(value, (types.FunctionType, types.BuiltinFunctionType))
                if is_function and _SETTER.match(name) and name not in _RESTORED:
                    FOR_LIFE.wrap(module, name, self._noting)

    def _noting(self, real: Function) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            frame = caller()
            # torch.backends turns the setting of an attribute into a call.
            by_user = (
                owner(frame) in ("user", "package") or ".backends" in frame.f_globals["__name__"]
            )
            self.changed |= by_user and not self._adapter.arranging
            return real(*args, **kwargs)

        return relay

    def remember(self) -> None:
        self.changed = False
        self._framework, self._python = self._adapter.state(), self._settings()
        self._copies: list[tuple[Any, dict[str, Any]]] = []
        self._remote: list[tuple[Any, dict[str, Any]]] = []
        self._reached_far = False
        self._watch(list(sys.modules.values()))
        classes = [kind for kind in self._adapter.classes() if isinstance(kind, type)]
        self._copies += [(vars(kind), dict(vars(kind))) for kind in classes]

    def _watch(self, modules: list[Any]) -> None:
        for module in {id(each): each for each in modules}.values():
            names = (
                getattr(module, "__dict__", None) if isinstance(module, types.ModuleType) else None
            )
            if names and names.get("__name__") not in _UNWATCHED and _owner(module) != "kit":
                is_near = _NEAR.fullmatch(module.__name__)
                (self._copies if is_near else self._remote).append((names, dict(names)))
                kinds = (each for each in list(names.values()) if issubclass(type(each), type))
                own = (vars(k) for k in kinds if vars(k).get("__module__") == module.__name__)
                self._remote += [(members, dict(members)) for members in own]

    def _settings(self) -> object:
        environment = dict(getattr(os.environ, "_data", os.environ))
        for name in VARIABLES:
            environment.pop(os.environ.encodekey(name), None)
        return (
            environment,
            np.geterr(),
            np.get_printoptions(),
            len(sys.meta_path),
            threading.active_count(),
            self._adapter.hooks(),
        )

    def after_case(self, imported: list[types.ModuleType], code: list[types.CodeType]) -> bool:
        """The quick check. True if the case's code may have set an attribute."""
        users = [each for each in imported if is_users(each)]
        try:
            code = code + [each.__loader__.get_code(each.__name__) for each in users]  # type: ignore
        except Exception:  # its file has gone, or was never Python
            self.changed = True
        known = {part for each in users for part in each.__name__.split(".")}
        wrote = False
        for each in map(means, code):
            wrote |= each.writes
            others = (name for name in each.imports if name.partition(".")[0] not in known)
            self.changed |= each.switches or not all(map(_STATELESS.fullmatch, others))
        self._reached_far |= wrote or bool(imported)
        imported = [each for each in imported if not is_users(each)]
        foreign = any(_owner(each) == "package" and not _is_ours(each) for each in imported)
        # What a case did to a module that it was the first to import cannot be seen.
        if foreign or (imported and (wrote or not self._adapter.imports_freely)):
            self.changed = True
        self._watch(imported)
        try:
            self.changed |= self._adapter.state() != self._framework
        except Exception:  # a GPU that no longer answers
            self.changed = True
        return wrote

    def is_as_it_was(self) -> bool:
        """The thorough check, which takes a few milliseconds."""
        copies = self._copies + self._remote if self._reached_far else self._copies
        self._reached_far = False
        try:
            if self._settings() == self._python:
                return all(now == then or _settle(now, then) for now, then in copies)
        except Exception:  # an array has taken the place of something
            pass
        return False


def _owner(module: types.ModuleType) -> str:
    return owner_of(str(vars(module).get("__file__") or "<built in>"), module.__name__)


def _is_ours(module: types.ModuleType) -> bool:
    """Whether it is a part of a package that every worker loads."""
    return module.__name__.partition(".")[0] in ("numpy", "ml_dtypes")


def _settle(now: Any, then: dict[str, Any]) -> bool:
    """Whether all that changed is bookkeeping, such as a submodule's arrival."""
    absent = object()
    for name in now.keys() | then.keys():
        value = now.get(name, absent)
        if value is not then.get(name, absent):
            arrived = name not in then and isinstance(value, types.ModuleType)
            if not (arrived and value.__name__.endswith(name) or name in _BOOKKEEPING):
                return False
    then.clear()
    then.update(now)
    return True


_BOOKKEEPING = ("__warningregistry__", "__slotnames__", "__spec__", "__annotations__", "_abc_impl")
